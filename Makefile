# Each target sets up what it needs in .venv.
PYTHON ?= python$(shell cat .python-version)
# The newest for which DUFOMap, a peer in the benchmarks, has a build
DUFOMAP_PYTHON ?= python3.12
BIN := .venv/bin

.PHONY: demo test lint wheel-check kernel-manifest benchmark

demo: .venv/has-core
	$(BIN)/movesift demo --overwrite

# The workers already use every core, so BLAS threads would only spin. glibc keeps freed arrays for reuse,
# in one heap of huge pages, which avoids most page faults and TLB misses.
test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456 \
	MALLOC_ARENA_MAX=1 MALLOC_TOP_PAD_=67108864 GLIBC_TUNABLES=glibc.malloc.hugetlb=1 \
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check:
	.ci/check-install $(PYTHON)

kernel-manifest: .venv/has-core
	$(BIN)/python -m benchmarks.kernel_manifest

benchmark: .venv/has-benchmark .venv/has-dufomap
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.segment
	$(BIN)/python -m benchmarks.objects
	$(BIN)/python -m benchmarks.counts
	$(BIN)/python -m benchmarks.poses
	$(BIN)/python -m benchmarks.formats
	$(BIN)/python -m benchmarks.background
	$(BIN)/python -m benchmarks.long
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.scanners
	$(BIN)/python -m benchmarks.sofer docs/figure-7.png
	$(BIN)/python -m benchmarks.editor
	$(BIN)/python -m benchmarks.bodies
	$(BIN)/python -m benchmarks.held_objects
	$(BIN)/python -m benchmarks.cameras
	$(BIN)/python -m benchmarks.mechanisms
	$(BIN)/python -m benchmarks.picture docs/picture.jpg

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/has-dufomap: | $(BIN)/python
	$(DUFOMAP_PYTHON) -m venv .venv/dufomap
	.venv/dufomap/bin/python -m pip install --quiet dufomap==1.1.1 numpy
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	touch $@

"""The disk cache of kernels, and the manifest from which worker processes fill it."""

import inspect
import json
import subprocess
import sys
from importlib import import_module
from typing import NamedTuple

import numba
import numpy as np
import pytest

from movesift.runtime import precompilation
from movesift.runtime.jit import define_block
from movesift.runtime.kernel_signatures import decode_type, encode_type
from movesift.runtime.ownership import view_read_only
from movesift.runtime.precompilation import compile_on_idle_cores, read_manifest, watch_cache_misses

KERNEL_SOURCE = """
from movesift.runtime.jit import kernel

@kernel
def add_offset(value):
    return value + {offset}
"""


class Limits(NamedTuple):
    count: int
    weights: tuple


@pytest.fixture
def call_kernel(tmp_path, monkeypatch):
    """Return a function that calls a new dispatcher, and returns the result and whether it was compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def call_kernel(offset, value):
        (tmp_path / "offset_kernel.py").write_text(KERNEL_SOURCE.format(offset=offset))
        sys.modules.pop("offset_kernel", None)
        misses = []
        with watch_cache_misses(lambda: misses.append(True)):
            return import_module("offset_kernel").add_offset(value), bool(misses)

    yield call_kernel
    del sys.modules["offset_kernel"]


def test_each_signature_is_compiled_once_for_each_version_of_the_source(call_kernel):
    assert call_kernel(1, 2) == (3, True)
    assert call_kernel(1, 0.5) == (1.5, True)
    assert call_kernel(1, 2) == (3, False)
    assert call_kernel(1, 0.5) == (1.5, False)
    assert call_kernel(10, 2) == (12, True)


def test_a_new_kernel_is_linked_with_a_cached_one(call_kernel):
    call_kernel(1, 2)
    assert call_kernel(1, 2) == (3, False)
    add_offset = sys.modules["offset_kernel"].add_offset
    add_twice = numba.njit(lambda value: add_offset(add_offset(value)))
    assert add_twice(2) == 4
    lines = [
        line for line in add_twice.inspect_llvm(add_twice.signatures[0]).splitlines() if "add_offset" in line
    ]
    assert not any(line.startswith("declare") for line in lines)


def test_an_empty_cache_file_is_replaced(call_kernel, tmp_path):
    call_kernel(1, 2)
    (path,) = (tmp_path / "cache").rglob("*.nbc")
    path.write_bytes(b"")
    assert call_kernel(1, 2) == (3, True)
    assert call_kernel(1, 2) == (3, False)


@pytest.mark.parametrize(
    "value",
    [
        True,
        np.float32(1),
        (1, 2.0),
        view_read_only(np.zeros((3, 4), np.uint16)[:, :3]),
        Limits(1, (0.5, 0.5)),
        define_block(f4="x corners*4", u4="node")(),
    ],
)
def test_argument_types_survive_json(value):
    numba_type = numba.typeof(value)
    assert decode_type(json.loads(json.dumps(encode_type(numba_type)))) == numba_type


def test_the_manifest_matches_the_kernels():
    """If this fails, run `make kernel-manifest`."""
    entries = read_manifest(["segment", "bodies"])
    assert {entry.job for entry in entries} == {"segment", "bodies"}
    for entry in entries:
        kernel = getattr(import_module(entry.module_name), entry.kernel_name)
        assert len(inspect.signature(kernel.py_func).parameters) == len(entry.argument_types), entry[:3]
        decoded_types = [*map(decode_type, entry.argument_types)]
        for numba_type in decoded_types:
            if isinstance(numba_type, numba.types.BaseNamedTuple):
                assert len(numba_type.fields) == len(numba_type.types), entry[:3]


def test_a_worker_fills_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    entries = read_manifest(["segment"])
    last_index = str(len(entries) - 1)  # This worker's only entry is the first.
    command = [sys.executable, "-m", precompilation.__name__, last_index, str(len(entries)), "segment"]
    subprocess.run(command, check=True)
    assert any(entries[0].kernel_name in path.name for path in tmp_path.rglob("*.nbc"))


def test_workers_start_on_a_cache_miss_and_end_with_the_block(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(precompilation, "get_core_count", lambda: 3)
    workers, start_process = [], subprocess.Popen

    def record_process(*arguments, **options):
        workers.append(start_process(*arguments, **options))
        return workers[-1]

    monkeypatch.setattr(subprocess, "Popen", record_process)
    with compile_on_idle_cores(["segment"]):
        assert not workers
        precompilation.report_cache_miss()
        precompilation.report_cache_miss()
        assert [worker.poll() for worker in workers] == [None, None]
    assert None not in [worker.poll() for worker in workers]

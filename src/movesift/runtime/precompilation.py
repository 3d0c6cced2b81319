"""Compiling kernels on the idle cores, when a command finds the kernel cache empty.

Numba compiles one kernel at a time in each process. So while the command compiles its kernels in the order of
their first use, worker processes compile them in reverse order into the same cache. `kernel_manifest.jsonl`
lists them; `make kernel-manifest` regenerates it. An outdated entry costs time, and changes no result.
"""

import gc
import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from movesift.runtime.executors import get_core_count

MANIFEST_PATH = Path(__file__).with_name("kernel_manifest.jsonl")
_MAX_WORKER_COUNT = 3  # Each takes 300 MB, and a second to start.

_cache_miss_callbacks: list[Callable[[], None]] = []


class ManifestEntry(NamedTuple):
    """One signature of a kernel that a job calls."""

    job: str  # "segment" or "bodies"
    module_name: str
    kernel_name: str
    argument_types: list[Any]  # From `encode_type`


def read_manifest(jobs: Sequence[str]) -> list[ManifestEntry]:
    """Return the entries of `jobs`, in the order of their first use."""
    entries = (ManifestEntry(*json.loads(line)) for line in MANIFEST_PATH.read_text().splitlines())
    return [entry for entry in entries if entry.job in jobs]


@contextmanager
def watch_cache_misses(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once, before the first kernel in the block is compiled."""
    _cache_miss_callbacks.append(callback)
    try:
        yield
    finally:
        with suppress(ValueError):
            _cache_miss_callbacks.remove(callback)


def report_cache_miss() -> None:
    """Run the pending callbacks of `watch_cache_misses`. The caller holds Numba's compiler lock."""
    while _cache_miss_callbacks:
        _cache_miss_callbacks.pop()()


@contextmanager
def compile_on_idle_cores(jobs: Sequence[str]) -> Iterator[None]:
    """On the first cache miss in the block, start workers for the kernels of `jobs`. They end with it."""
    workers: list[subprocess.Popen[bytes]] = []

    def start_workers() -> None:
        count = min(get_core_count() - 1, _MAX_WORKER_COUNT) if jobs else 0
        for index in range(count):
            # -P keeps the working directory, which may hold a user's files, out of `sys.path`.
            command = [sys.executable, "-P", "-m", __name__, str(index), str(count), *jobs]
            with suppress(OSError):
                null = subprocess.DEVNULL
                workers.append(subprocess.Popen(command, stdin=null, stdout=null, stderr=null))

    try:
        with watch_cache_misses(start_workers):
            yield
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def compile_entry(entry: ManifestEntry) -> None:
    """Compile a kernel into the cache, or load it if it is there."""
    from movesift.runtime.kernel_signatures import decode_type

    kernel = getattr(import_module(entry.module_name), entry.kernel_name)
    kernel.compile(tuple(map(decode_type, entry.argument_types)))


def _run_worker(index: int, count: int, jobs: Sequence[str]) -> None:
    gc.disable()  # Collections take a tenth of the compilation time.
    for entry in read_manifest(jobs)[::-1][index::count]:
        with suppress(Exception):  # The entry is outdated.
            compile_entry(entry)


if __name__ == "__main__":
    _run_worker(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])

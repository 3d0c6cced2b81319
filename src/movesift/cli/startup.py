"""Process-wide optimisations of start-up and exit, which dominate a short run. Only for the CLI."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # Parameters of `mallopt`, from malloc.h
_MAX_HEAP_ARRAY_BYTES = 32 << 20  # The largest value that glibc accepts
_MAX_FREE_HEAP_BYTES = 64 << 20
_SWITCH_INTERVAL_S = 0.0005
_JOB_COLLECTION_THRESHOLD = 250_000  # The imports create half as many objects, and a job few cycles.


def tune_process() -> None:
    """Collect less often, reuse freed arrays without page faults, and hand over the GIL sooner."""
    gc.set_threshold(_JOB_COLLECTION_THRESHOLD)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_ARRAY_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _MAX_FREE_HEAP_BYTES)


@contextmanager
def reduce_garbage_collection() -> Iterator[None]:
    """Raise the collection thresholds, and skip the collection at exit. Each traverses every module."""
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        if "velodyne_decoder" not in sys.modules:  # Its bindings report uncollected objects as leaks.
            gc.freeze()

"""Containers that spill to disk, so that intermediate results take bounded memory."""

import ctypes
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, Any, Protocol

from movesift.runtime.array_exchange import find_mapped_file
from movesift.runtime.arrays import LazySequence
from movesift.runtime.errors import MovesiftError, report_full_disk

MEMORY_BYTES = 64 << 20  # The default memory budget of one container
_LOCK_STRIPE_COUNT = 64
_FULL_DISK_FIX = "Free some space, or set TMPDIR to a larger disk"


class SpillList[T]:
    """An append-only, thread-safe list. Beyond its memory budget, all its items move to a temporary file.

    So the lists of a long run do not add up to the sum of their budgets. The file is anonymous and private to
    this process, so it is safe to unpickle.

    Args:
        memory_fraction: The memory budget, as a multiple of `MEMORY_BYTES`.
    """

    def __init__(self, items: Iterable[T] = (), *, memory_fraction: float = 1) -> None:
        self._memory_fraction = memory_fraction
        self._free_bytes = memory_fraction * MEMORY_BYTES
        self._memory_items: list[T] = []
        self._file: IO[bytes] | None = None
        self._file_offsets = [0]  # The start of each spilled item, and the end of the last
        self._lock = threading.Lock()
        for item in items:
            self.append(item)

    def __reduce__(self) -> tuple[Any, ...]:
        """The items are pickled one at a time, and appended to a new list."""
        return partial(SpillList, memory_fraction=self._memory_fraction), (), None, iter(self.get_items())

    def append(self, item: T) -> int:
        """Store `item`, and return its index."""
        with self._lock, report_full_disk(tempfile.gettempdir(), _FULL_DISK_FIX):
            if self._free_bytes > 0:
                self._free_bytes -= count_bytes(item)
                self._memory_items.append(item)
            else:
                if self._memory_items:
                    self._spill_memory_items()
                self._spill_item(item)
            return self._count_items() - 1

    def get(self, index: int) -> T:
        """Return the item for which `append` returned `index`."""
        memory_items = self._memory_items  # Another thread may replace the attribute.
        if memory_items or self._file is None:
            return memory_items[index]
        with self._lock:
            start = self._file.seek(self._file_offsets[index])
            content = self._file.read(self._file_offsets[index + 1] - start)
        return pickle.loads(content)

    def get_items(self) -> LazySequence[T]:
        """Return a sequence of the items that are stored so far."""
        return LazySequence(self.get, self._count_items())

    def _count_items(self) -> int:
        return max(len(self._memory_items), len(self._file_offsets) - 1)

    def _spill_memory_items(self) -> None:
        for index in range(len(self._file_offsets) - 1, len(self._memory_items)):
            self._spill_item(self._memory_items[index])
        self._memory_items = []
        trim_heap()

    def _spill_item(self, item: T) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            weakref.finalize(self, trim_heap).atexit = False  # Its stage has ended.
        self._file.seek(self._file_offsets[-1])
        content = memoryview(pickle.dumps(item, protocol=5))
        while content:  # An unbuffered write may be partial.
            content = content[self._file.write(content) :]
        self._file_offsets.append(self._file.tell())


class SpillCache[T]:
    """A cache by index, without eviction. Beyond `max_bytes`, or on a full disk, new items are not stored.

    Args:
        memory_fraction: The first items stay in memory, up to this multiple of `MEMORY_BYTES`.
    """

    def __init__(self, max_bytes: int, *, memory_fraction: float = 1) -> None:
        self._free_bytes = max_bytes
        self._free_memory_bytes = memory_fraction * MEMORY_BYTES
        self._memory_items: dict[int, T] = {}
        self._items = SpillList[T](memory_fraction=0)
        self._list_indices: dict[int, int] = {}
        self._locks = [threading.Lock() for _ in range(_LOCK_STRIPE_COUNT)]

    @property
    def is_full(self) -> bool:
        """Whether new items are no longer stored."""
        return self._free_bytes <= 0

    def __contains__(self, index: int) -> bool:
        return index in self._memory_items or index in self._list_indices

    def get(self, index: int, compute_item: Callable[[], T]) -> T:
        """Return the item, and compute it on a miss. Waits while another thread computes the same item."""
        with self._locks[index % _LOCK_STRIPE_COUNT]:
            if index in self._memory_items:
                return self._memory_items[index]
            if index in self._list_indices:
                return self._items.get(self._list_indices[index])
            item = compute_item()
            if self.is_full:
                return item
            byte_count = count_bytes(item)
            self._free_bytes -= byte_count
            if self._free_memory_bytes > 0:
                self._free_memory_bytes -= byte_count
                self._memory_items[index] = item
            else:
                try:
                    self._list_indices[index] = self._items.append(item)
                except MovesiftError:  # The disk is full.
                    self._free_bytes = 0
            return item


class StageStore[T](Protocol):
    """The results of one stage. It may already hold those of an interrupted run."""

    def append(self, item: T) -> int: ...
    def get_items(self) -> LazySequence[T]: ...


# From a stage's name and the type of its results to its store
StageStoreFactory = Callable[[str, type[Any]], StageStore[Any]]


def create_spill_store(*_: object) -> SpillList[Any]:
    """Return an empty store. This is the `StageStoreFactory` of a run without checkpoints."""
    return SpillList()


def trim_heap() -> None:
    """Return freed pages to the system. glibc keeps them in an arena for each thread, so they add up."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def count_bytes(item: object) -> int:
    """Return the size of an array, or of those in nested tuples. Mapped arrays and other types count 0."""
    if isinstance(item, tuple):
        return sum(map(count_bytes, item))
    return 0 if find_mapped_file(item) else getattr(item, "nbytes", 0)

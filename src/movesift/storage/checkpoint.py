"""Checkpoints: the intermediate results of a long run on disk, from which it resumes after an interruption.

Each stage is one append-only file of records. A record is a header, a JSON line with the dtypes and shapes of
its arrays, and their bytes. The first truncated or corrupt record ends the stage.
"""

import io
import json
import re
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from movesift.runtime.array_exchange import find_mapped_file
from movesift.runtime.arrays import AnyArray, LazySequence
from movesift.runtime.errors import report_full_disk
from movesift.storage.locking import hold_lock

_LOCK_NAME = ".movesift-checkpoint-lock"
_RECORD_HEADER = struct.Struct("<QI")  # The payload's length and CRC-32


class StageLog[T]:
    """A `StageStore` in a file. `item_type` is a named tuple of arrays and of other such named tuples."""

    def __init__(self, file: IO[bytes], item_type: type[T]) -> None:
        self._file = file
        self._item_type = item_type
        self._lock = threading.Lock()
        self._offsets = [0]  # The start of each record, and the end of the last
        self._mapped_items: dict[int, T] = {}  # They take no memory, and need not be read again.
        file_size = file.seek(0, io.SEEK_END)
        while self._read_payload(self._offsets[-1], file_size) is not None:
            self._offsets.append(file.tell())
        file.truncate(self._offsets[-1])

    def append(self, item: T) -> int:
        """Store `item`, and return its index."""
        arrays = list(_flatten_item(item))
        layout = json.dumps([(array.dtype.str, array.shape) for array in arrays]).encode()
        payload = b"".join([layout, b"\n", *(array.tobytes() for array in arrays)])
        with self._lock, report_full_disk(Path(self._file.name).parent):
            self._file.write(_RECORD_HEADER.pack(len(payload), zlib.crc32(payload)) + payload)
            self._file.flush()
            self._offsets.append(self._offsets[-1] + _RECORD_HEADER.size + len(payload))
            index = len(self._offsets) - 2
        if any(map(find_mapped_file, arrays)):
            self._mapped_items[index] = item
        return index

    def get_items(self) -> LazySequence[T]:
        """Return a sequence of the items that are stored so far."""
        return LazySequence(self._read_item, len(self._offsets) - 1)

    def _read_item(self, index: int) -> T:
        if index in self._mapped_items:
            return self._mapped_items[index]
        with self._lock:
            payload = io.BytesIO(self._read_payload(self._offsets[index], self._offsets[index + 1]) or b"")
        arrays = [np.empty(shape, dtype) for dtype, shape in json.loads(payload.readline())]
        for array in arrays:
            payload.readinto(array.reshape(-1).view(np.uint8).data)  # NumPy rejects this view of objects.
        return _build_item(self._item_type, iter(arrays))

    def _read_payload(self, start: int, end: int) -> bytes | None:
        """Return the payload of the record at offset `start`, or None if it is truncated or corrupt."""
        if start + _RECORD_HEADER.size >= end:
            return None
        self._file.seek(start)
        length, checksum = _RECORD_HEADER.unpack(self._file.read(_RECORD_HEADER.size))
        payload = self._file.read(min(length, end - start))
        return payload if length == len(payload) > 0 and zlib.crc32(payload) == checksum else None


class CheckpointStore:
    """A `StageStoreFactory` whose stages persist in a directory.

    Attributes:
        resumed: The number of frames that an interrupted run had completed.
    """

    def __init__(self, directory: Path, open_files: ExitStack) -> None:
        self._directory = directory
        self._open_files = open_files
        self._run_key = ""
        self.resumed = 0

    def select_run(self, run_key: str) -> None:
        """Use the stages with this hash of the input and settings, and delete those of other runs."""
        self._run_key = run_key
        for path in _list_stage_files(self._directory):
            if not path.name.startswith(run_key):
                path.unlink()

    def __call__[T](self, stage_name: str, item_type: type[T]) -> StageLog[T]:
        """Open a stage, with the items that an interrupted run has stored."""
        path = self._directory / f"{self._run_key}-{stage_name}.stage"
        stage = StageLog(self._open_files.enter_context(path.open("a+b")), item_type)
        self.resumed = max(self.resumed, len(stage.get_items()))
        return stage


@contextmanager
def resumable(folder: str | PathLike[str]) -> Iterator[CheckpointStore]:
    """Yield a checkpoint store for `segment(shelf=)`. Its files are deleted only if the block succeeds."""
    directory = Path(folder)
    directory.mkdir(parents=True, exist_ok=True)
    busy_message = f"{directory.parent}: another run is writing it. Choose another output directory."
    with hold_lock(directory / _LOCK_NAME, busy_message=busy_message):
        with report_full_disk(directory), ExitStack() as open_files:
            yield CheckpointStore(directory, open_files)
        for path in _list_stage_files(directory):
            path.unlink()
    with suppress(OSError):
        directory.rmdir()


def _list_stage_files(directory: Path) -> list[Path]:
    """The directory is the user's choice, and may hold other files."""
    return [path for path in directory.iterdir() if re.fullmatch(r"[0-9a-f]{24}-\w+\.stage", path.name)]


def _flatten_item(item: object) -> Iterator[AnyArray]:
    if isinstance(item, tuple):
        for value in item:
            yield from _flatten_item(value)
    else:
        yield np.asarray(item, order="C")


def _build_item(item_type: Any, arrays: Iterator[AnyArray]) -> Any:
    """The inverse of `_flatten_item`. The annotations of a named tuple give its nesting."""
    if isinstance(item_type, type) and issubclass(item_type, tuple):
        values = [_build_item(field_type, arrays) for field_type in item_type.__annotations__.values()]
        return item_type(*values)
    return next(arrays)

"""Passing arrays between processes as files in a directory that they share.

A message is a pickle without the contents of its large arrays. Those are in files of raw bytes, which the
receiver maps into memory. So it reads only the arrays that it uses, and forwards the others by reference.
"""

import mmap
import os
import pickle
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from movesift.runtime.errors import report_full_disk

_MIN_SHARED_BYTES = 4096  # A smaller array is copied faster than it is located.
_ALIGNMENT_BYTES = 64


class MappedFile(mmap.mmap):
    """A copy-on-write mapping of a file of arrays. A receiver that forwards them must not modify them."""

    directory: str
    name: str
    address: int


class Message(NamedTuple):
    """A pickled object, and the file name, the offset and the size of each of its out-of-band buffers."""

    content: bytes
    buffers: list[tuple[str, int, int]]
    new_file_name: str | None  # The file that was written for this message


def encode_message(value: object, directory: Path, *, forward: bool) -> Message:
    """Pickle `value`, and write its large arrays to one new file in `directory`.

    Args:
        forward: Refer to the arrays that are mapped from `directory`. Their files must outlive the message.
    """
    directory_name, name = str(directory), uuid.uuid4().hex
    locations: list[tuple[str, int, int]] = []
    new_parts: list[bytes | memoryview] = []
    file_size = 0

    def locate_buffer(buffer: pickle.PickleBuffer) -> bool:
        nonlocal file_size
        view = buffer.raw()
        if view.nbytes < _MIN_SHARED_BYTES:
            return True  # In-band
        if forward and (file := find_mapped_file(view)) and file.directory == directory_name:
            locations.append((file.name, _get_address(view) - file.address, view.nbytes))
        else:
            locations.append((name, file_size, view.nbytes))
            new_parts.extend([view, padding := bytes(-view.nbytes % _ALIGNMENT_BYTES)])
            file_size += view.nbytes + len(padding)
        return False

    content = pickle.dumps(value, 5, buffer_callback=locate_buffer)
    if new_parts:
        with report_full_disk(directory.parent), (directory / name).open("xb") as new_file:
            new_file.writelines(new_parts)
    return Message(content, locations, name if new_parts else None)


def decode_message(message: Message, directory: Path, *, owns_file: bool) -> Any:
    """Return the encoded value. With `owns_file`, the message's new file is deleted with its last array."""
    files = {name: _map_file(directory / name) for name in {name for name, _, _ in message.buffers}}
    if owns_file and message.new_file_name:
        weakref.finalize(files[message.new_file_name], _delete_file, directory / message.new_file_name)
    views = (memoryview(files[name])[offset : offset + size] for name, offset, size in message.buffers)
    return pickle.loads(message.content, buffers=views)


def delete_message_file(message: Message, directory: Path) -> None:
    """Delete the file that was written for `message`, if there is one."""
    if message.new_file_name:
        _delete_file(directory / message.new_file_name)


def find_mapped_file(buffer: object) -> MappedFile | None:
    """Return the file that holds an array or a memory view, if it came from `decode_message`."""
    while isinstance(buffer, (np.ndarray, memoryview)):
        buffer = buffer.base if isinstance(buffer, np.ndarray) else buffer.obj
    return buffer if isinstance(buffer, MappedFile) else None


def _map_file(path: Path) -> MappedFile:
    with path.open("rb") as source:
        # With a descriptor for each mapping, a long run would exceed the limit on open files.
        options: dict[str, Any] = {"trackfd": False} if os.name == "posix" else {}
        file = MappedFile(source.fileno(), 0, access=mmap.ACCESS_COPY, **options)
    file.directory, file.name, file.address = str(path.parent), path.name, _get_address(file)
    return file


def _get_address(buffer: memoryview | mmap.mmap) -> int:
    return np.frombuffer(buffer, np.uint8).ctypes.data


def _delete_file(path: Path) -> None:
    with suppress(OSError):  # The directory's owner removes what remains.
        path.unlink()

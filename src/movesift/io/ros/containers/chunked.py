"""What ROS 1 bags and MCAP share: a sequence of records, some of which are chunks of further records.

The records are scanned from the start, because the libraries need the index at the end of the file, which an
interrupted recording lacks. A chunk is decompressed at that stage only if no index records follow it.
"""

import bz2
import io
import struct
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import numpy as np

from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.ros.containers.base import LOCATION_DTYPE, Buffer, Connection

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": zstd.ZstdDecompressor,
}
_RECORD_ERRORS = (EOFError, struct.error, LookupError, UnicodeDecodeError)
_DECOMPRESSION_STEP_BYTES = 1 << 24  # lz4 allocates this much before it knows the size.
_BUFFER_BYTES = 512  # Holds a record's header. Most payloads are skipped.


class Chunk(NamedTuple):
    """The byte range of a chunk's data in the file."""

    start: int
    stop: int
    compression: str  # Empty if there is none


class MessageRecord(NamedTuple):
    """A message, with the offset of its record."""

    connection: int
    log_time_ns: int
    offset: int


class ChunkIndex(NamedTuple):
    """Messages of the preceding chunk, with offsets into its decompressed data."""

    messages: list[MessageRecord]


type Record = Chunk | MessageRecord | ChunkIndex | None


class ChunkedContainer(ABC):
    """A `Container` whose subclass parses single records."""

    magic: bytes

    def __init__(self, path: Path) -> None:
        self.path = path
        self.connections: dict[int, Connection] = {}
        self.damage: str | None = None
        self._chunks: list[Chunk] = []
        self._rows = array("q")
        self._size = path.stat().st_size
        with self._open_file() as file:
            if file.read(len(self.magic)) != self.magic:
                raise ValueError(f"it does not begin with {self.magic!r}")
            self._scan_file(file)
        locations = np.frombuffer(self._rows, LOCATION_DTYPE)
        self._find_connections(set(np.unique(locations["connection"]).tolist()))
        self.locations = locations[np.isin(locations["connection"], list(self.connections))]

    def read_data(self, chunk: int, offset: int, byte_limit: int | None = None) -> Buffer:
        """See `Container`."""
        with self.open_record(chunk, offset) as (stream, stop):
            length = self.seek_payload(stream, stop)
            return read_exactly(stream, min(length, byte_limit or length), stop)

    @contextmanager
    def open_record(self, chunk: int, offset: int) -> Iterator[tuple[BinaryIO, int]]:
        """Yield a stream at a record's location, and the offset at which the stream ends."""
        with self._open_chunk(self._chunks[chunk] if chunk >= 0 else Chunk(0, self._size, "")) as (
            stream,
            stop,
        ):
            stream.seek(offset)
            yield stream, stop

    @abstractmethod
    def parse_record(self, stream: BinaryIO, stop: int) -> Record:
        """Consume one record, and add a connection that it defines. Only a chunk may extend beyond `stop`."""

    @abstractmethod
    def seek_payload(self, stream: BinaryIO, stop: int) -> int:
        """Advance from the start of a message's record to its serialised data, and return their length."""

    @abstractmethod
    def is_closed(self) -> bool:
        """Return whether the records that were parsed include everything that a writer adds on closing."""

    def _scan_file(self, file: BinaryIO) -> None:
        indexed_messages: list[MessageRecord] = []  # Of the latest chunk
        end = file.tell()
        for record, end in self._iterate_records(file, self._size):  # noqa: B007
            if isinstance(record, MessageRecord):
                self._add_messages([record], -1, 0)
            elif isinstance(record, ChunkIndex):
                indexed_messages += record.messages
            elif isinstance(record, Chunk):
                self._add_latest_chunk(indexed_messages)
                self._chunks.append(record)
                indexed_messages = []
        is_closed = self.is_closed()
        unread_count = self._size - end
        # The index of the last chunk may be incomplete.
        parsed_count = self._add_latest_chunk(indexed_messages if is_closed else [])
        if is_closed:
            return
        if self._chunks and (chunk := self._chunks[-1]).stop == self._size:
            if chunk.compression:
                self.damage = "any incomplete block at the end of its last compressed chunk is lost"
                return
            unread_count = chunk.stop - chunk.start - parsed_count
        self.damage = (
            f"its last {unread_count:,} bytes are no complete record, and are ignored"
            if unread_count
            else "its index is missing, but every record is complete"
        )

    def _add_latest_chunk(self, indexed_messages: list[MessageRecord]) -> int:
        """Parse the chunk if `indexed_messages` is empty. Return the number of bytes that were parsed."""
        if not self._chunks:
            return 0
        chunk = self._chunks[-1]
        messages, parsed_count = (indexed_messages, 0) if indexed_messages else self._parse_chunk(chunk)
        if chunk.compression:
            self._add_messages(messages, len(self._chunks) - 1, 0)
        else:
            self._add_messages(messages, -1, chunk.start)
        return parsed_count

    def _add_messages(self, messages: Iterable[MessageRecord], chunk_index: int, base_offset: int) -> None:
        for connection, log_time_ns, offset in messages:
            self._rows.extend((connection, log_time_ns, chunk_index, base_offset + offset))

    def _find_connections(self, connection_ids: set[int]) -> None:
        """Without a summary at the end of the file, connections are defined only inside the chunks."""
        for chunk in self._chunks:
            if connection_ids <= self.connections.keys():
                return
            self._parse_chunk(chunk)

    def _parse_chunk(self, chunk: Chunk) -> tuple[list[MessageRecord], int]:
        """Return the complete messages, and the offset at which the last complete record ends."""
        messages = []
        with self._open_chunk(chunk) as (stream, stop):
            start = end = stream.tell()
            for record, end in self._iterate_records(stream, stop):  # noqa: B007
                if isinstance(record, MessageRecord):
                    messages.append(record._replace(offset=record.offset - start))
        return messages, end - start

    def _iterate_records(self, stream: BinaryIO, stop: int) -> Iterator[tuple[Record, int]]:
        """Yield each record with its end offset, until one is incomplete or malformed."""
        with suppress(*_RECORD_ERRORS):
            while stream.tell() < stop:
                record = self.parse_record(stream, stop)
                yield record, stream.tell()

    @contextmanager
    def _open_chunk(self, chunk: Chunk) -> Iterator[tuple[BinaryIO, int]]:
        """Yield a stream at the chunk's first record, and the offset of its end."""
        if chunk.compression:
            content = _decompress_chunk(self, chunk)
            yield io.BytesIO(content), len(content)
        else:
            with self._open_file() as file:
                file.seek(chunk.start)
                yield file, chunk.stop

    def _open_file(self) -> BinaryIO:
        return self.path.open("rb", _BUFFER_BYTES)


def read_exactly(stream: BinaryIO, byte_count: int, stop: int) -> bytes:
    """Read `byte_count` bytes. Raise EOFError, before allocating them, if they extend beyond `stop`."""
    start = stream.tell()
    if not 0 <= byte_count <= stop - start or len(data := stream.read(byte_count)) < byte_count:
        raise EOFError(f"truncated in the record at byte {start}")
    return data


def skip_bytes(stream: BinaryIO, byte_count: int, stop: int) -> None:
    """Like `read_exactly`, without reading."""
    if not 0 <= byte_count <= stop - stream.tell():
        raise EOFError(f"truncated in the record at byte {stream.tell()}")
    stream.seek(byte_count, io.SEEK_CUR)


@lru_cache(maxsize=CONFIG.cached_chunk_count)
def _decompress_chunk(container: ChunkedContainer, chunk: Chunk) -> bytes:
    """A truncated chunk gives its complete blocks."""
    if chunk.compression not in _DECOMPRESSORS:
        raise ValueError(f"its compression is {chunk.compression!r}, not {', '.join(_DECOMPRESSORS)}")
    with container.path.open("rb") as file:
        file.seek(chunk.start)
        data = file.read(chunk.stop - chunk.start)
    return decompress_data(data, chunk.compression)


def decompress_data(data: Buffer, compression: str) -> bytes:
    """Return the content of one or more "bz2", "lz4" or "zstd" frames, of which the last may be truncated."""
    parts = []
    remaining_count = CONFIG.max_decompressed_bytes
    while data:
        decompressor = _DECOMPRESSORS[compression]()
        while remaining_count and not decompressor.eof:
            parts.append(decompressor.decompress(data, min(remaining_count, _DECOMPRESSION_STEP_BYTES)))
            remaining_count -= len(parts[-1])
            data = b""
            if not parts[-1]:
                break
        if not remaining_count:
            raise ValueError(f"a record expands to over {CONFIG.max_decompressed_bytes >> 30} GB")
        data = decompressor.unused_data
    return b"".join(parts)

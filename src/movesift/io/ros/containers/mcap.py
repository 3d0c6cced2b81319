"""The records of an MCAP file, by https://mcap.dev/spec."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Metadata, Schema

from movesift.io.ros.containers.base import Connection
from movesift.io.ros.containers.chunked import (
    Chunk,
    ChunkedContainer,
    ChunkIndex,
    MessageRecord,
    Record,
    read_exactly,
    skip_bytes,
)

_RECORD_PREFIX = struct.Struct("<BQ")  # The opcode and the length
_MESSAGE_PREFIX = struct.Struct("<H4xq8x")  # The channel and the log time
_PUBLICATION = struct.Struct(
    "<11xI8xQ"
)  # From the start of a message's record: its sequence and publish time
_CHUNK_PREFIX = struct.Struct("<28xI")  # The length of the compression's name


class McapContainer(ChunkedContainer):
    """An `.mcap` file, with or without chunks, indices and a summary."""

    magic = b"\x89MCAP0\r\n"

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, Schema] = {}
        self._auxiliary_offsets: list[int] = []
        self._has_footer = False
        super().__init__(path)

    def parse_record(self, stream: BinaryIO, stop: int) -> Record:
        offset = stream.tell()
        opcode, length = _read_struct(stream, _RECORD_PREFIX, stop)
        match opcode:
            case 0:
                raise EOFError("the file is padded with zeros")
            case Opcode.MESSAGE:
                channel_id, log_time_ns = _read_struct(stream, _MESSAGE_PREFIX, stop)
                skip_bytes(stream, length - _MESSAGE_PREFIX.size, stop)
                return MessageRecord(channel_id, log_time_ns, offset)
            case Opcode.CHUNK:
                (name_length,) = _read_struct(stream, _CHUNK_PREFIX, stop)
                name, data_length = _read_struct(stream, struct.Struct(f"<{name_length}sQ"), stop)
                start = stream.tell()
                end = stream.seek(min(max(offset + _RECORD_PREFIX.size + length, start), stop))
                return Chunk(start, min(start + data_length, end), name.decode())
            case Opcode.MESSAGE_INDEX:
                data = read_exactly(stream, length, stop)
                channel_id, byte_count = struct.unpack_from("<HI", data)
                entries = struct.iter_unpack("<qq", data[6 : 6 + byte_count])
                return ChunkIndex([MessageRecord(channel_id, *entry) for entry in entries])
            case Opcode.SCHEMA | Opcode.CHANNEL:
                try:
                    self._add_definition(opcode, read_exactly(stream, length, stop))
                except EndOfFile:
                    raise EOFError("a definition is truncated") from None
            case _:
                skip_bytes(stream, length, stop)
                self._has_footer |= opcode == Opcode.FOOTER
                if opcode in (Opcode.ATTACHMENT, Opcode.METADATA):
                    self._auxiliary_offsets.append(offset)
        return None

    def seek_payload(self, stream: BinaryIO, stop: int) -> int:
        _, length = _read_struct(stream, _RECORD_PREFIX, stop)
        skip_bytes(stream, _MESSAGE_PREFIX.size, stop)
        return length - _MESSAGE_PREFIX.size

    def is_closed(self) -> bool:
        return self._has_footer

    def read_publication(self, chunk: int, offset: int) -> tuple[int, ...]:
        """Return the sequence number of a message, and its publish time in nanoseconds."""
        with self.open_record(chunk, offset) as (stream, stop):
            return _read_struct(stream, _PUBLICATION, stop)

    def iterate_auxiliary_records(self) -> Iterator[Attachment | Metadata]:
        """Yield the records that belong to no topic."""
        for offset in self._auxiliary_offsets:
            with self.open_record(-1, offset) as (stream, stop):
                opcode, length = _read_struct(stream, _RECORD_PREFIX, stop)
                content = ReadDataStream(io.BytesIO(read_exactly(stream, length, stop)))
            yield Attachment.read(content) if opcode == Opcode.ATTACHMENT else Metadata.read(content)

    def _add_definition(self, opcode: int, data: bytes) -> None:
        stream = ReadDataStream(io.BytesIO(data))
        if opcode == Opcode.SCHEMA:
            definition = Schema.read(stream)
            self._schemas[definition.id] = definition
            return
        channel = Channel.read(stream)
        schema = self._schemas.get(channel.schema_id)
        if schema or not channel.schema_id:  # Else its schema is in a chunk, which defines the channel too.
            schema = schema or Schema(0, b"", "", "")
            self.connections[channel.id] = Connection(
                channel.topic,
                schema.name,
                channel.message_encoding,
                schema.encoding,
                schema.data,
                channel.metadata,
            )


def _read_struct(stream: BinaryIO, layout: struct.Struct, stop: int) -> tuple[Any, ...]:
    return layout.unpack(read_exactly(stream, layout.size, stop))

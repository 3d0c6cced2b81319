"""The records of a ROS 1 bag, by http://wiki.ros.org/Bags/Format/2.0."""

import re
import struct
from enum import IntEnum
from typing import BinaryIO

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


class _Opcode(IntEnum):
    MESSAGE = 2
    BAG_HEADER = 3
    INDEX = 4
    CHUNK = 5
    CHUNK_INFO = 6
    CONNECTION = 7


class Rosbag1Container(ChunkedContainer):
    """A `.bag` or `.bag.active` file."""

    magic = b"#ROSBAG V2.0\n"
    _has_index_offset = False
    _missing_chunk_info_count = 0

    def parse_record(self, stream: BinaryIO, stop: int) -> Record:
        offset = stream.tell()
        header, length = _read_header(stream, stop)
        match header["op"][0]:
            case _Opcode.CHUNK:
                # The recorder fills in the length when it completes the chunk.
                is_open = not length and not self._has_index_offset
                start, compression = stream.tell(), header["compression"].decode()
                end = stream.seek(stop if is_open else min(start + length, stop))
                return Chunk(start, end, "" if compression == "none" else compression)
            case _Opcode.INDEX:
                connection = _parse_integer(header["conn"])
                entries = struct.iter_unpack("<III", read_exactly(stream, length, stop))
                return ChunkIndex([MessageRecord(connection, s * 10**9 + ns, at) for s, ns, at in entries])
            case _Opcode.CONNECTION:
                fields = _parse_fields(read_exactly(stream, length, stop))
                self.connections[_parse_integer(header["conn"])] = _make_connection(header["topic"], fields)
                return None
        skip_bytes(stream, length, stop)
        match header["op"][0]:
            case _Opcode.MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header["time"])
                return MessageRecord(_parse_integer(header["conn"]), seconds * 10**9 + nanoseconds, offset)
            case _Opcode.BAG_HEADER:
                if header.get("encryptor", b"") not in (b"", b"rosbag/NoEncryptor"):
                    raise ValueError("it is encrypted")
                self._has_index_offset = any(header["index_pos"])
                self._missing_chunk_info_count = _parse_integer(header["chunk_count"])
            case _Opcode.CHUNK_INFO:
                self._missing_chunk_info_count -= 1
        return None

    def seek_payload(self, stream: BinaryIO, stop: int) -> int:
        header, length = _read_header(stream, stop)
        while header["op"][0] == _Opcode.CONNECTION:  # An index entry may point at the preceding definition.
            skip_bytes(stream, length, stop)
            header, length = _read_header(stream, stop)
        return length

    def is_closed(self) -> bool:
        return self._has_index_offset and self._missing_chunk_info_count <= 0


def _read_header(stream: BinaryIO, stop: int) -> tuple[dict[str, bytes], int]:
    """Return the fields of a record's header, and the length of its data."""
    data = read_exactly(stream, _parse_integer(read_exactly(stream, 4, stop)) + 4, stop)
    return _parse_fields(data[:-4]), _parse_integer(data[-4:])


def _parse_fields(data: bytes) -> dict[str, bytes]:
    fields = {}
    start = 0
    while start < len(data):
        end = start + 4 + _parse_integer(data[start : start + 4])
        name, _, value = data[start + 4 : end].partition(b"=")
        fields[name.decode()] = value
        start = end
    return fields


def _parse_integer(data: bytes) -> int:
    return int.from_bytes(data[:4], "little")


def _make_connection(topic: bytes, fields: dict[str, bytes]) -> Connection:
    metadata: dict[str, str] = {
        name: fields[name].decode(errors="replace")
        for name in ("md5sum", "callerid", "latching")
        if name in fields
    }
    name = re.sub("/+", "/", topic.decode(errors="replace")).removesuffix("/")
    definition = fields.get("message_definition", b"")
    return Connection(name, fields["type"].decode(), "ros1", "ros1msg", definition, metadata)

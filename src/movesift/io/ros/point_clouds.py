"""Decoding point cloud messages: PointCloud2, Livox's CustomMsg and Foxglove's PointCloud."""

import base64
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.core.fields import require_point_count
from movesift.core.frame_content import Cloud
from movesift.io.clouds.pcd import PcdWriter
from movesift.io.clouds.rows import make_cloud, make_truncation_error, translate_parse_errors
from movesift.io.ros import foxglove
from movesift.io.ros.bag import Bag, MessageAddress
from movesift.io.ros.containers.base import Buffer, Connection
from movesift.io.ros.serialisation import ROS_ENCODINGS, get_byte_order, parse_header
from movesift.runtime.arrays import Records

POINT_CLOUD_2_TYPE = "sensor_msgs/msg/PointCloud2"

# By PointField.datatype. The last is BOOL.
_FIELD_TYPE_CODES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1"], 1))
_LIVOX_FIELDS = {"offset_time": "u4", "x": "f4", "y": "f4", "z": "f4"} | dict.fromkeys(
    ("reflectivity", "tag", "line"), "u1"
)
_CDR_ORIGIN = 4  # Alignment is relative to the end of the encapsulation header.


class _Field(NamedTuple):
    name: str
    offset: int
    type_code: str | None  # None for an unknown type
    length: int = 1


class LivoxLayout(NamedTuple):
    """The structure of a serialised CustomMsg."""

    prefix: struct.Struct  # timebase, point_num, lidar_id with rsvd, and the length of `points`
    prefix_offset: int
    point_dtype: np.dtype[np.void]
    padding: int  # Bytes at the end of `point_dtype`, which the last point lacks


def is_point_cloud(connection: Connection) -> bool:
    """Return whether the messages of `connection` are point clouds of a known type."""
    return connection.message_type in (POINT_CLOUD_2_TYPE, *foxglove.CLOUD_TYPES) or is_livox(connection)


def is_livox(connection: Connection) -> bool:
    """Return whether the type is CustomMsg, which Livox's drivers and their forks define in many packages."""
    package, _, name = connection.message_type.split("/")
    has_definition = "livox" in package or (b"timebase" in connection.schema and b"rsvd" in connection.schema)
    return name == "CustomMsg" and has_definition and connection.encoding in ROS_ENCODINGS


def read_point_cloud(bag: Bag, address: MessageAddress) -> Cloud:
    """Return the points of a message in its own coordinate frame, as a view of its data if possible."""
    connection, source = bag.get_connection(address), bag.describe_message(address)
    with translate_parse_errors(source, "point cloud", struct.error, AttributeError):
        if is_livox(connection):
            rows = view_livox_points(connection, bag.read_data(address))
        elif connection.message_type in foxglove.CLOUD_TYPES:
            rows = view_foxglove_points(bag.read_message(address))
        else:
            message = bag.read_message(address)
            require_point_count(message.width * message.height, source)
            rows = view_point_cloud_2(message)
        return make_cloud(rows, source, PcdWriter()) if len(rows) else Cloud(np.empty((0, 3), np.float32))


def view_point_cloud_2(message: Any) -> Records:
    """Return the (N,) points of a PointCloud2, row by row."""
    if not message.width * message.height:
        return np.empty(0, [])
    fields = (
        _Field(field.name, field.offset, _FIELD_TYPE_CODES.get(field.datatype), field.count)
        for field in message.fields
    )
    dtype = _make_dtype(fields, message.point_step, ">" if message.is_bigendian else "<")
    rows = view_rows(message.data, message.height, message.width * message.point_step, message.row_step)
    return np.ascontiguousarray(rows).view(dtype).ravel()


def view_foxglove_points(message: Any) -> Records:
    """Return the (N,) points of a foxglove.PointCloud, relative to its `pose`."""
    data = message.data
    if not len(data := base64.b64decode(data) if isinstance(data, str) else data):
        return np.empty(0, [])
    fields = (
        _Field(field.name, getattr(field, "offset", 0), foxglove.FIELD_TYPE_CODES.get(field.type))
        for field in message.fields
    )
    return np.frombuffer(data, _make_dtype(fields, message.point_stride, "<"))


def get_livox_layout(connection: Connection, data: Buffer) -> LivoxLayout:
    """Return the layout of a serialised CustomMsg, whose points are too many to deserialise one by one."""
    byte_order, is_cdr = get_byte_order(connection, data), connection.encoding == "cdr"
    offset = parse_header(connection, data).end_offset
    offset += -(offset - _CDR_ORIGIN) % 8 if is_cdr else 0
    dtype = np.dtype([(name, byte_order + code) for name, code in _LIVOX_FIELDS.items()], align=is_cdr)
    return LivoxLayout(struct.Struct(byte_order + "QI4sI"), offset, dtype, int(is_cdr))


def view_livox_points(connection: Connection, data: Buffer) -> Records:
    """Return the (N,) points of a serialised CustomMsg. `offset_time` is in nanoseconds."""
    layout = get_livox_layout(connection, data)
    point_count = layout.prefix.unpack_from(data, layout.prefix_offset)[-1]
    point_data = bytes(data[layout.prefix_offset + layout.prefix.size :]) + bytes(layout.padding)
    if point_count * layout.point_dtype.itemsize > len(point_data):
        raise make_truncation_error(point_count, "points")
    return np.frombuffer(point_data, layout.point_dtype, point_count)


def view_rows(data: NDArray[np.uint8], row_count: int, row_bytes: int, stride: int) -> NDArray[np.uint8]:
    """Return (row_count, row_bytes). Some drivers declare a wrong stride, which the data's size reveals."""
    if stride < row_bytes or stride * row_count > len(data):
        stride = row_bytes
    if stride * row_count > len(data):
        raise make_truncation_error(row_count * row_bytes, "bytes")
    return data[: stride * row_count].reshape(row_count, stride)[:, :row_bytes]


def _make_dtype(fields: Iterable[_Field], point_bytes: int, byte_order: str) -> np.dtype[np.void]:
    """Padding is omitted, as is a field of unknown type, with a repeated name, or outside the point."""
    layout: dict[str, Any] = {}
    for name, offset, type_code, length in fields:
        is_named = name not in ("", "_", *layout)
        if type_code and is_named and offset + max(length, 1) * np.dtype(type_code).itemsize <= point_bytes:
            layout[name] = (byte_order + type_code, (length,) if length > 1 else ()), offset
    return np.dtype(
        {
            "names": list(layout),
            "formats": [field_format for field_format, _ in layout.values()],
            "offsets": [offset for _, offset in layout.values()],
            "itemsize": point_bytes,
        }
    )

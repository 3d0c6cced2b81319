"""Serialisation of the message types that are read, in ROS 1, CDR, Protobuf or JSON."""

import json
import struct
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from movesift.io.ros.containers.base import Buffer, Connection

ROS_ENCODINGS = ("ros1", "cdr")
HEADER_BYTE_LIMIT = 1024  # Holds a std_msgs/Header with any realistic frame ID.

_TRANSFORMS = "geometry_msgs/TransformStamped[] transforms"
_EXTRA_DEFINITIONS = {
    "tf2_msgs/msg/TFMessage": _TRANSFORMS,
    "tf/msg/tfMessage": _TRANSFORMS,
    # librealsense appends a field to sensor_msgs/Image, and keeps the name of the type.
    "librealsense/msg/Image": "std_msgs/Header header\nuint32 height\nuint32 width\nstring encoding\n"
    "uint8 is_bigendian\nuint32 step\nuint8[] data\nfloat32 depth_units",
    "foxglove_msgs/msg/PackedElementField": "string name\nuint32 offset\nuint8 type",
    "foxglove_msgs/msg/PointCloud": "builtin_interfaces/Time timestamp\nstring frame_id\n"
    "geometry_msgs/Pose pose\nuint32 point_stride\nfoxglove_msgs/PackedElementField[] fields\nuint8[] data",
    "foxglove_msgs/msg/FrameTransform": "builtin_interfaces/Time timestamp\nstring parent_frame_id\n"
    "string child_frame_id\ngeometry_msgs/Vector3 translation\ngeometry_msgs/Quaternion rotation",
    "foxglove_msgs/msg/FrameTransforms": "foxglove_msgs/FrameTransform[] transforms",
}


class Header(NamedTuple):
    """A std_msgs/Header."""

    stamp: float  # Seconds
    frame_id: str
    end_offset: int  # Of the header, in the serialised message


def deserialise_message(connection: Connection, data: Buffer) -> Any:
    """Deserialise a message. ROS types use their standard definitions, because older bags embed none."""
    from rosbags.serde import SerdeError

    message_type = connection.message_type
    match connection.encoding:
        case "cdr":
            return load_typestore(False).deserialize_cdr(memoryview(data), message_type)
        case "ros1":
            try:
                return load_typestore(True).deserialize_ros1(memoryview(data), message_type)
            except SerdeError:
                if message_type != "sensor_msgs/msg/Image":
                    raise
                return load_typestore(True).deserialize_ros1(memoryview(data), "librealsense/msg/Image")
        case "protobuf":
            return _load_protobuf_class(connection.type_name, connection.schema).FromString(bytes(data))
        case "json":
            return json.loads(bytes(data), object_hook=lambda fields: SimpleNamespace(**fields))
    raise ValueError(f"its encoding is {connection.encoding!r}, not ros1, cdr, protobuf or json")


def serialise_message(connection: Connection, message: Any) -> Buffer:
    """The inverse of `deserialise_message`, except for JSON."""
    if connection.encoding == "protobuf":
        return message.SerializeToString()
    typestore = load_typestore(connection.encoding == "ros1")
    serialise = typestore.serialize_ros1 if connection.encoding == "ros1" else typestore.serialize_cdr
    return serialise(message, message.__msgtype__)


def parse_header(connection: Connection, data: Buffer) -> Header:
    """Return the header with which a ROS message begins, without deserialising the rest."""
    # It follows the sequence number in ROS 1, or the encapsulation header in CDR.
    layout = struct.Struct(get_byte_order(connection, data) + "4xiII")
    seconds, nanoseconds, length = layout.unpack_from(data)
    frame_id = bytes(data[layout.size : layout.size + length]).rstrip(b"\0").decode(errors="replace")
    return Header(seconds + 1e-9 * nanoseconds, normalise_frame_id(frame_id), layout.size + length)


def get_byte_order(connection: Connection, data: Buffer) -> str:
    """Return "<" or ">" for a serialised ROS message."""
    return "<" if connection.encoding == "ros1" or data[1] & 1 else ">"


def normalise_frame_id(frame_id: str) -> str:
    """Return `frame_id` without the leading slash that ROS 1 allows."""
    return frame_id.lstrip("/")


@cache
def load_typestore(is_ros1: bool) -> Any:
    """Return the rosbags typestore with the definitions of every type that is read."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name, definition in _EXTRA_DEFINITIONS.items():
        if name not in typestore.types:
            typestore.register(get_types_from_msg(definition, name))
    return typestore


@cache
def _load_protobuf_class(type_name: str, schema: bytes) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    files = descriptor_pb2.FileDescriptorSet.FromString(schema).file
    return message_factory.GetMessages(files, descriptor_pool.DescriptorPool())[type_name]

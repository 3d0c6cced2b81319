"""Writes MCAP files with Foxglove's schemas, in JSON or Protobuf."""

import base64
import json

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from mcap.writer import Writer

from movesift.geometry.poses import poses_to_quaternions

_FIELD_TYPES = {"u1": 1, "u2": 3, "f4": 7}
_MESSAGES = {
    "Timestamp": "int64:seconds int32:nanos",
    "Vector3": "double:x double:y double:z",
    "Quaternion": "double:x double:y double:z double:w",
    "Pose": "Vector3:position Quaternion:orientation",
    "PackedElementField": "string:name fixed32:offset int32:type",
    "PointCloud": "Timestamp:timestamp string:frame_id Pose:pose fixed32:point_stride "
    "PackedElementField:fields bytes:data",
    "FrameTransform": "Timestamp:timestamp string:parent_frame_id string:child_frame_id Vector3:translation "
    "Quaternion:rotation",
}


def write_foxglove_file(path, encoding, clouds, base_from_cloud, odom_from_bases):
    """Write the structured arrays `clouds` in the frame `base` at 10 Hz, with a transform for each."""
    descriptors = _make_descriptors()
    classes = message_factory.GetMessages(descriptors.file, descriptor_pool.DescriptorPool())
    is_json = encoding == "json"
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        schema = ("jsonschema", b"{}") if is_json else ("protobuf", descriptors.SerializeToString())
        channel_ids = {
            name: writer.register_channel(topic, encoding, writer.register_schema(name, *schema))
            for topic, name in (("/points", "foxglove.PointCloud"), ("/tf", "foxglove.FrameTransform"))
        }
        for index, (records, odom_from_base) in enumerate(zip(clouds, odom_from_bases, strict=True)):
            stamp_names = ("sec", "nsec") if is_json else ("seconds", "nanos")
            stamp = dict(zip(stamp_names, divmod(5 * 10**9 + index * 10**8, 10**9), strict=True))
            cloud = {
                "frame_id": "base",
                "pose": _describe_pose(base_from_cloud, "position", "orientation"),
                "point_stride": records.itemsize,
                "fields": [
                    {"name": name, "offset": offset, "type": _FIELD_TYPES[dtype.str[1:]]}
                    for name, (dtype, offset) in records.dtype.fields.items()
                ],
                "data": base64.b64encode(records.tobytes()).decode(),
            }
            transform = _describe_pose(odom_from_base, "translation", "rotation")
            transform |= {"parent_frame_id": "odom", "child_frame_id": "base"}
            for name, values in zip(channel_ids, (cloud, transform), strict=True):
                text = json.dumps(values | {"timestamp": stamp})
                data = (
                    text.encode() if is_json else json_format.Parse(text, classes[name]()).SerializeToString()
                )
                writer.add_message(channel_ids[name], index + 1, data, index + 1)
        writer.finish()


def _describe_pose(pose, position_name, orientation_name):
    return {
        position_name: dict(zip("xyz", pose[:3, 3].tolist(), strict=True)),
        orientation_name: dict(zip("xyzw", poses_to_quaternions(pose[None])[0].tolist(), strict=True)),
    }


def _make_descriptors():
    descriptors = descriptor_pb2.FileDescriptorSet()
    file = descriptors.file.add(name="foxglove.proto", package="foxglove", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, field in enumerate(fields.split(), start=1):
            type_name, name = field.split(":")
            type_values = {"type": f"TYPE_{type_name.upper()}"}
            if type_name in _MESSAGES:
                type_values = {"type": "TYPE_MESSAGE", "type_name": f".foxglove.{type_name}"}
            label = "LABEL_REPEATED" if name == "fields" else "LABEL_OPTIONAL"
            message.field.add(name=name, number=number, label=label, **type_values)
    return descriptors

"""Foxglove's schemas, whose fields have the same names in every encoding."""

from typing import Any

CLOUD_TYPES = ("foxglove/msg/PointCloud", "foxglove_msgs/msg/PointCloud")
TRANSFORM_TYPES = tuple(
    f"{package}/msg/{name}"
    for package in ("foxglove", "foxglove_msgs")
    for name in ("FrameTransform", "FrameTransforms")
)
# By PackedElementField.NumericType. Unlike in PointField, the unsigned types come first.
FIELD_TYPE_CODES = dict(enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"], start=1))


def get_timestamp(message: Any) -> float:
    """Return `timestamp` in seconds, or 0 if it is unset. Its fields differ in ROS, JSON and Protobuf."""
    stamp = getattr(message, "timestamp", None)
    seconds = sum(getattr(stamp, name, 0) for name in ("sec", "seconds"))
    return float(seconds + 1e-9 * sum(getattr(stamp, name, 0) for name in ("nanosec", "nsec", "nanos")))


def get_pose_row(position: Any, orientation: Any) -> list[float]:
    """Return x, y, z, qx, qy, qz, qw. Both arguments are optional in the schemas, and default to identity."""
    quaternion = [getattr(orientation, axis, 0.0) for axis in "xyzw"]
    return [
        *(getattr(position, axis, 0.0) for axis in "xyz"),
        *(quaternion if any(quaternion) else [0, 0, 0, 1]),
    ]

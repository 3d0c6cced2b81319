"""The conventions of the RealSense SDK's recorder, by librealsense's src/media.

Its topics are /device_N/sensor_N/STREAM_N/..., and its frame IDs identify no coordinate frame.
"""

import re
from types import SimpleNamespace
from typing import Any

import numpy as np

from movesift.geometry.poses import invert_pose, make_pose, rows_to_poses
from movesift.io.clouds.rows import translate_parse_errors
from movesift.io.ros.bag import Bag
from movesift.io.ros.tf import extract_pose_row
from movesift.runtime.arrays import Pose

STRING_TYPE = "std_msgs/msg/String"
_STREAM = re.compile(r"(?P<sensor>/?device_\d+/sensor_\d+)/(?P<type>[A-Za-z_ ]+)_\d+(?=/)")


def get_stream_name(topic: str) -> str | None:
    """Return the prefix that the topics of one stream share, or None for a topic of another recorder."""
    return match[0] if (match := _STREAM.match(topic)) else None


def is_depth_stream(topic: str) -> bool | None:
    """Return None for a topic of another recorder. The SDK stores depth as mono16, and infrared as 16UC1."""
    return match["type"] == "Depth" if (match := _STREAM.match(topic)) else None


def read_depth_unit(bag: Bag, depth_topic: str, image: Any) -> tuple[float, str] | None:
    """Return the metres per count and where they are stored, or None if the bag does not state them."""
    if getattr(image, "depth_units", 0) > 0:
        return image.depth_units, "the images' depth_units"
    if match := _STREAM.match(depth_topic):
        for name in ("Depth_Units", "Depth Units"):
            if (topic := f"{match['sensor']}/option/{name}/value") in bag.topics:
                with translate_parse_errors(f"{bag}, {topic}", "depth unit", AttributeError):
                    if (metres := float(bag.read_first_message(topic).data)) > 0:  # A Float32 or a String
                        return metres, topic
    return None


def parse_camera_info(text: str) -> Any:
    """Return the fields of a CameraInfo, from the String that a .db3 recording has in its place."""
    values = _parse_values(text)
    fx, fy, cx, cy = (float(values[name]) for name in ("fx", "fy", "ppx", "ppy"))
    return SimpleNamespace(
        width=int(values["width"]),
        height=int(values["height"]),
        k=np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1]),
        p=np.zeros(12),
        d=np.array(values["coeffs"].split(","), float),
        distortion_model=values["model"],
        binning_x=0,
        binning_y=0,
        roi=SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0),
    )


def read_colour_from_depth(bag: Bag, depth_topic: str, colour_topic: str) -> Pose | None:
    """Return None unless both streams have a transform from the device's reference frame."""
    depth_from_reference = _read_stream_from_reference(bag, depth_topic)
    colour_from_reference = _read_stream_from_reference(bag, colour_topic)
    if depth_from_reference is None or colour_from_reference is None:
        return None
    return colour_from_reference @ invert_pose(depth_from_reference)


def _read_stream_from_reference(bag: Bag, image_topic: str) -> Pose | None:
    topics = bag.find_topics_by_type("geometry_msgs/msg/Transform", STRING_TYPE)
    prefix = f"{get_stream_name(image_topic)}/tf/"
    if (topic := next((topic for topic in topics if topic.startswith(prefix)), None)) is None:
        return None
    message = bag.read_first_message(topic)
    if bag.topics[topic].message_type != STRING_TYPE:
        return rows_to_poses(np.array([extract_pose_row(message)]))[0]
    with translate_parse_errors(f"{bag}, {topic}", "transform"):
        values = _parse_values(message.data)
        pose = make_pose(np.array(values["translation"].split(","), float))
        pose[:3, :3] = np.array(values["rotation"].split(","), float).reshape(3, 3).T  # Column-major
    return pose


def _parse_values(text: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=([^;]*)", text))

"""Finding a camera's CameraInfo, and the calibration that it gives an image topic."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from movesift.geometry.camera import Intrinsics, parse_intrinsics
from movesift.geometry.distortion import Distortion
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.images import ImageSize
from movesift.io.ros import realsense
from movesift.io.ros.bag import Bag
from movesift.io.ros.names import (
    count_shared_components,
    get_namespace,
    is_in_namespace,
    split_words,
    strip_transport,
)
from movesift.io.ros.tf import get_frame_id
from movesift.runtime.arrays import FloatArray
from movesift.runtime.errors import MovesiftError

# No field marks an image as rectified. image_proc names such topics image_rect and image_rect_color.
_RECTIFIED_WORDS = frozenset({"rect", "rectified", "undistorted"})
_POLYNOMIAL_MODEL_WORDS = frozenset({"plumb", "rational", "radtan", "brown"})
_FISHEYE_MODEL_WORDS = frozenset({"equidistant", "fisheye", "kannala"})
_MAX_COEFFICIENT_COUNT = 8  # Further ones are OpenCV's thin prism and tilt.


class CameraInfo(NamedTuple):
    """The first message of a CameraInfo topic."""

    topic: str
    frame_id: str
    message: Any


class Calibration(NamedTuple):
    """The camera model of an image topic."""

    intrinsics: Intrinsics
    distortion: Distortion | None = None
    description: str = ""


def get_camera_frame_id(topic: str, message: Any) -> str:
    """Return what identifies the camera of an image or a CameraInfo. It may be empty."""
    return realsense.get_stream_name(topic) or get_frame_id(message)


def read_camera_infos(bag: Bag) -> list[CameraInfo]:
    """Return those that are readable and calibrated. By the definition of the type, others have K[0] = 0."""
    text_topics = [
        topic
        for topic in bag.find_topics_by_type(realsense.STRING_TYPE)
        if topic == f"{realsense.get_stream_name(topic)}/camera_info"
    ]
    infos = []
    for topic in (*bag.find_topics_by_type("sensor_msgs/msg/CameraInfo"), *text_topics):
        with suppress(MovesiftError, LookupError, ValueError):
            message = bag.read_first_message(topic)
            message = realsense.parse_camera_info(message.data) if topic in text_topics else message
            if _get_array(message, "k")[0] or _get_array(message, "p")[0]:
                infos.append(CameraInfo(topic, get_camera_frame_id(topic, message), message))
    return infos


def find_camera_info(topic: str, frame_ids: Mapping[str, str], infos: list[CameraInfo]) -> CameraInfo | None:
    """Return the CameraInfo of an image topic's own camera: one with its frame ID or in its namespace.

    Args:
        frame_ids: Of every image topic.
    """
    base_topic, frame_id = strip_transport(topic), frame_ids[topic]

    def is_same_camera(info: CameraInfo) -> bool:
        namespace = get_namespace(info.topic)
        if not (frame_id and info.frame_id):
            return is_in_namespace(base_topic, namespace)
        sibling_frame_ids = [
            value for name, value in frame_ids.items() if get_namespace(strip_transport(name)) == namespace
        ]
        is_unclaimed_sibling = (
            get_namespace(base_topic) == namespace and info.frame_id not in sibling_frame_ids
        )
        return info.frame_id == frame_id or is_unclaimed_sibling

    def rank_info(info: CameraInfo) -> tuple[bool, int, int]:
        shared_words = set(split_words(info.topic)) & set(split_words(topic))
        is_sibling = get_namespace(info.topic) == get_namespace(base_topic)
        return is_sibling, count_shared_components(base_topic, info.topic), len(shared_words)

    return max(filter(is_same_camera, infos), key=rank_info, default=None)


def decode_calibration(info: CameraInfo, image_topic: str, size: ImageSize, bag: Bag) -> Calibration:
    """Return P for a rectified topic, else K and D, adjusted to the region of interest and to `size`."""
    message, source = info.message, f"{bag}, {info.topic}"
    camera_matrix, projection = _get_array(message, "k"), _get_array(message, "p")
    is_rectified = not _RECTIFIED_WORDS.isdisjoint(split_words(image_topic))
    uses_projection = projection[0] and (is_rectified or not camera_matrix[0])
    intrinsics = parse_intrinsics(
        projection.reshape(3, 4)[:, :3] if uses_projection else camera_matrix, source
    )
    distortion = None if is_rectified or uses_projection else _decode_distortion(message, source)
    description = f"{'P' if uses_projection else 'K'} of {info.topic}"
    if is_rectified:
        description += ", because the topic is rectified"
    elif distortion:
        description += f", whose {message.distortion_model} distortion is removed"
    return Calibration(_adjust_to_image(intrinsics, message, size), distortion, description)


def have_same_camera_matrix(info: CameraInfo, other_info: CameraInfo) -> bool:
    """Return whether K is equal in both, as it is if depth is registered to colour."""
    matrix, other_matrix = (_get_array(item.message, "k") for item in (info, other_info))
    return np.allclose(matrix, other_matrix, atol=CONFIG.same_intrinsics_tolerance_px)


def _adjust_to_image(intrinsics: Intrinsics, message: Any, size: ImageSize) -> Intrinsics:
    """The calibration is for the full resolution. The driver crops to `roi` first, and then bins."""
    roi, width, height = message.roi, message.width, message.height
    if 0 < roi.width <= width - roi.x_offset and 0 < roi.height <= height - roi.y_offset:
        intrinsics = intrinsics._replace(cx=intrinsics.cx - roi.x_offset, cy=intrinsics.cy - roi.y_offset)
        width, height = roi.width, roi.height
    x_factor, y_factor = max(message.binning_x, 1), max(message.binning_y, 1)
    if (width // x_factor, height // y_factor) != size:  # Resized, without a declaration
        has_same_aspect_ratio = width and width * size.height == height * size.width
        x_factor = y_factor = width / size.width if has_same_aspect_ratio else 1
    if x_factor == y_factor == 1:
        return intrinsics
    horizontal, vertical = intrinsics.downscale(x_factor), intrinsics.downscale(y_factor)
    return horizontal._replace(fy=vertical.fy, cy=vertical.cy)


def _decode_distortion(message: Any, source: str) -> Distortion | None:
    coefficients = _get_array(message, "d")
    words = split_words(message.distortion_model)
    is_fisheye = not _FISHEYE_MODEL_WORDS.isdisjoint(words)
    if not (is_fisheye or coefficients.any()) or words == ["none"]:
        return None
    is_known = is_fisheye or not words or not _POLYNOMIAL_MODEL_WORDS.isdisjoint(words)
    if not is_known or coefficients[_MAX_COEFFICIENT_COUNT:].any() or not np.isfinite(coefficients).all():
        raise MovesiftError(
            f"{source}: the distortion model {message.distortion_model!r} with D = {coefficients.tolist()} "
            "is not supported. Record rectified images, or pass --intrinsics to ignore the distortion."
        )
    return Distortion(tuple(coefficients.tolist()), is_fisheye)


def _get_array(message: Any, name: str) -> FloatArray:
    """ROS 1 spells the matrices in upper case."""
    return np.asarray(getattr(message, name if hasattr(message, name) else name.upper()), float)

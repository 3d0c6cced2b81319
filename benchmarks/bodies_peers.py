"""Single-body RGB-D odometry baselines."""

import time
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from movesift import Frame
from movesift.runtime.arrays import AnyArray, FloatArray, Pose, Poses


class OdometryRun(NamedTuple):
    """A camera trajectory, and the duration of each step that estimated it."""

    world_from_camera: Poses
    durations_s: list[float]


def run_open3d_odometry(frames: Sequence[Frame]) -> OdometryRun:
    """Run `rgbd_odometry_multi_scale`, with its hybrid term and its default iteration counts."""
    import open3d as o3d

    def convert_image(pixels: AnyArray) -> Any:
        return o3d.t.geometry.Image(o3d.core.Tensor(pixels))

    def register_pair(current: Any, previous: Any) -> Pose:
        result = o3d.t.pipelines.odometry.rgbd_odometry_multi_scale(
            current, previous, camera_matrix, depth_scale=1, depth_max=5
        )
        return result.transformation.numpy()

    camera_matrix = o3d.core.Tensor(_make_camera_matrix(frames[0]))
    images = [
        o3d.t.geometry.RGBDImage(convert_image(frame.colour), convert_image(frame.depth)) for frame in frames
    ]
    return _run_odometry(register_pair, images)


def run_opencv_odometry(frames: Sequence[Frame]) -> OdometryRun:
    """Run `cv2.Odometry` on depth and intensity. A failed registration counts as zero motion."""
    import cv2

    settings = cv2.OdometrySettings()
    settings.setCameraMatrix(_make_camera_matrix(frames[0]).astype(np.float32))
    odometry = cv2.Odometry(cv2.OdometryType_RGB_DEPTH, settings, cv2.OdometryAlgoType_COMMON)

    def register_pair(current: Any, previous: Any) -> Pose:
        has_converged, previous_from_current = odometry.compute(*current, *previous)
        return previous_from_current if has_converged else np.eye(4)

    images = [
        (np.where(frame.depth > 0, frame.depth, np.nan), cv2.cvtColor(frame.colour, cv2.COLOR_RGB2GRAY))
        for frame in frames
    ]
    return _run_odometry(register_pair, images)


def _run_odometry[Image](
    register_pair: Callable[[Image, Image], Pose], images: Sequence[Image]
) -> OdometryRun:
    """Time and compose `register_pair(current, previous)`, which returns previous_from_current."""
    relative_poses: list[Pose] = [np.eye(4)]
    durations_s = []
    for previous, current in pairwise(images):
        start_time = time.perf_counter()
        relative_poses.append(register_pair(current, previous))
        durations_s.append(time.perf_counter() - start_time)
    return OdometryRun(np.array(list(accumulate(relative_poses, np.matmul))), durations_s)


def _make_camera_matrix(frame: Frame) -> FloatArray:
    fx, fy, cx, cy = frame.intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

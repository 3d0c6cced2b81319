"""The alternative conventions in which a recording's poses may have been written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.poses import invert_pose, roll_quaternions
from movesift.runtime.arrays import Poses

# Optical axes are x right, y down and z forward. Body axes are x forward and z up.
_OPTICAL_FROM_BODY = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
_OPENGL_AXIS_SIGNS = (1, -1, -1, 1)
_TRANSLATION_FACTORS = {"millimetres": 1e-3, "centimetres": 1e-2, "a unit 1000 times that of the points": 1e3}
_MIN_FRAMES_FOR_TIME_OFFSET = 4


class PoseHypothesis(NamedTuple):
    """A possible error in the poses, and its repair."""

    cause: str
    action: str
    repaired: Recording
    world_from_sensor: Poses  # (F, 4, 4) under the hypothesis, for the points as they are currently read


def propose_point_frame_swap(recording: Recording) -> PoseHypothesis:
    """Propose that points which are read as in the sensor frame are in the world frame, or the reverse."""
    poses = recording.get_poses_or_identity()
    description = recording.source.pose_description
    if recording.is_stored_in_world_frame:
        return PoseHypothesis(
            f"The points are in the sensor frame, although {description} declare the world frame.",
            "The poses are applied to them.",
            recording.with_sensor_frame_points(),
            poses @ poses,
        )
    return PoseHypothesis(
        "The points are already in the world frame.",
        f"They are not transformed, and {description} only locate the sensor.",
        recording.with_world_frame_points(poses),
        np.tile(np.eye(4), (len(poses), 1, 1)),
    )


def propose_pose_hypotheses(recording: Recording, *, is_depth_video: bool) -> Iterator[PoseHypothesis]:
    """Yield the errors that the poses of a recording may have, the most likely first."""
    poses = recording.get_poses_or_identity()
    description = recording.source.pose_description
    subject = description[0].upper() + description[1:]
    camera_from_lidar = recording.source.camera_from_lidar

    def propose_poses(predicate: str, action: str, corrected: Poses) -> PoseHypothesis:
        return PoseHypothesis(
            f"{subject} {predicate}.", action, replace(recording, poses=corrected), corrected
        )

    if not is_depth_video:
        yield propose_point_frame_swap(recording)
    if recording.is_stored_in_world_frame:
        return

    inverted = np.linalg.inv(poses)
    if camera_from_lidar is not None:
        lidar_from_camera = invert_pose(camera_from_lidar)
        if recording.source.is_calibration_applied:
            stored = camera_from_lidar @ poses @ lidar_from_camera
            inverted = lidar_from_camera @ np.linalg.inv(stored) @ camera_from_lidar
            yield propose_poses("are LiDAR poses", "The Tr of calib.txt is not applied.", stored)
        else:
            calibrated = lidar_from_camera @ poses @ camera_from_lidar
            yield propose_poses("are camera poses", "The Tr of calib.txt is applied.", calibrated)
    yield propose_poses("are world-to-sensor transforms", "They are inverted.", inverted)

    if shift := recording.source.quaternion_shift:
        body_from_sensor = recording.source.body_from_sensor
        body_from_sensor = np.eye(4) if body_from_sensor is None else body_from_sensor
        reordered = roll_quaternions(poses @ invert_pose(body_from_sensor), shift) @ body_from_sensor
        order = "qw qx qy qz" if shift < 0 else "qx qy qz qw"
        yield propose_poses(f"have quaternions in the order {order}", "They are reordered.", reordered)

    if len(poses) >= _MIN_FRAMES_FOR_TIME_OFFSET:
        before_first = poses[0] @ invert_pose(poses[1]) @ poses[0]
        after_last = poses[-1] @ invert_pose(poses[-2]) @ poses[-1]
        advanced = np.array([*poses[1:], after_last])
        delayed = np.array([before_first, *poses[:-1]])
        yield propose_poses("are one frame late", "Each frame uses the next pose.", advanced)
        yield propose_poses("are one frame early", "Each frame uses the previous pose.", delayed)

    if is_depth_video:
        action = "They are converted to the camera's optical axes."
        yield propose_poses("use body axes (x forward, z up)", action, poses @ _OPTICAL_FROM_BODY.T)
        yield propose_poses("use OpenGL axes (y up, z backward)", action, poses * _OPENGL_AXIS_SIGNS)
    elif (
        camera_from_lidar is None
    ):  # A guessed extrinsic would be too imprecise for distant reference frames.
        yield PoseHypothesis(
            f"{subject} are camera poses, and no Tr in a calib.txt gives the extrinsic calibration.",
            "Poses are estimated instead.",
            replace(recording, poses=None),
            poses @ _OPTICAL_FROM_BODY,
        )

    for unit, factor in _TRANSLATION_FACTORS.items():
        scaled = poses.copy()
        scaled[:, :3, 3] *= factor
        yield propose_poses(f"are in {unit}", f"Their translations are multiplied by {factor:g}.", scaled)

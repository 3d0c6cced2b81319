"""The level frame of a result of `bodies`, which the report and the editor share."""

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.ground import CAMERA_UP, estimate_up_direction
from movesift.geometry.points import subsample_rows
from movesift.geometry.poses import invert_pose, make_level_pose
from movesift.runtime.arrays import Pose

_PLANE_FIT_POINT_COUNT = 1500
_PLANE_TOLERANCE_M = 0.02  # Of the depth noise


def estimate_level_from_first_camera(recording: Recording) -> Pose:
    """Return the rotation from the first camera's frame to one whose z is normal to the floor or table."""
    points = recording[0].points
    points = subsample_rows(points[points[:, 2] > 0], _PLANE_FIT_POINT_COUNT)
    up = estimate_up_direction(points, _PLANE_TOLERANCE_M, CAMERA_UP) if len(points) > 3 else CAMERA_UP
    return invert_pose(make_level_pose(np.zeros(3), up / np.linalg.norm(up)))

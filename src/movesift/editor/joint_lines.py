"""The joints of a result of `bodies`, as lines in the scene."""

import numpy as np
import viser

from movesift.api.body_motion import BodyMotion
from movesift.core.frame import STATIC_BODY_ID
from movesift.editor import colours
from movesift.editor.browser_script import OVERLAY_NODE
from movesift.editor.shapes import LineSegments, add_lines, path_to_segments
from movesift.geometry.poses import make_level_pose, transform_points
from movesift.rigid.joints import Joint
from movesift.runtime.arrays import FloatArray, Pose

_AXIS_HALF_LENGTH_M = 0.25  # Longer than a link is thick
_MARKER_RADIUS_M = 0.06
_ARC_POINT_COUNT = 48


def draw_joints(scene: viser.SceneApi, motion: BodyMotion, frame_index: int, scene_from_world: Pose) -> None:
    """Draw each joint in its child's colour. It is hidden while its parent is out of view."""
    world_poses = {STATIC_BODY_ID: np.eye(4), **motion.frames[frame_index].bodies}
    for joint in motion.joints:
        segments: FloatArray = np.empty((0, 3))
        if joint.parent in world_poses:
            scene_from_parent = scene_from_world @ world_poses[joint.parent]
            segments = transform_points(scene_from_parent, compute_joint_segments(joint).reshape(-1, 3))
        add_lines(
            scene, f"{OVERLAY_NODE}/joint_{joint.child}", segments, colours.get_body_colour(joint.child)
        )


def compute_joint_segments(joint: Joint) -> LineSegments:
    """Return (N, 2, 3) in the parent's frame: the axis, and its range as a sector or as two cross bars."""
    low, high = joint.range
    if joint.type == "revolute":
        angles = np.linspace(low, high, _ARC_POINT_COUNT)
        arc = np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)]) * _MARKER_RADIUS_M
        markers = path_to_segments(np.pad(arc, [(1, 1), (0, 0)]) + np.array([0, 0, _AXIS_HALF_LENGTH_M]))
        low = high = 0
    else:
        bars = _MARKER_RADIUS_M * np.array([[(-1, 0, 0), (1, 0, 0)], [(0, -1, 0), (0, 1, 0)]])
        markers = np.concatenate([bars + np.array([0, 0, position]) for position in joint.range])
    axis = [[(0, 0, low - _AXIS_HALF_LENGTH_M), (0, 0, high + _AXIS_HALF_LENGTH_M)]]
    parent_from_joint = make_level_pose(np.array(joint.origin), np.array(joint.axis))
    return transform_points(parent_from_joint, np.concatenate([axis, markers]).reshape(-1, 3)).reshape(
        -1, 2, 3
    )

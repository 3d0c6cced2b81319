"""The read-only page of a result of `bodies`: coloured bodies, their trajectories and the camera's."""

from functools import lru_cache

import numpy as np

from movesift.api.body_motion import BodyMotion
from movesift.core.frame import NON_RIGID_ID, STATIC_BODY_ID
from movesift.editor import colours
from movesift.editor.browser_script import OVERLAY_NODE
from movesift.editor.config import EditorConfig
from movesift.editor.joint_lines import draw_joints
from movesift.editor.server import LoopbackServer
from movesift.editor.shapes import LabelSet, add_lines, path_to_segments
from movesift.editor.viewer import FrameMode, Viewer
from movesift.geometry.points import subsample_rows
from movesift.geometry.poses import invert_pose, transform_points, transform_points_f32
from movesift.report.levelling import estimate_level_from_first_camera
from movesift.runtime.arrays import BoolArray, Indices, IntArray, Points, Pose, Poses, Vector
from movesift.runtime.executors import ProgressCallback, WorkerPool

_MAX_POINTS_PER_FRAME = 80_000
_MAX_CACHED_FRAMES = 400
_AXIS_LENGTH_DIAGONALS = 0.04
_AXIS_COLOURS = np.array([[255, 0, 0], [0, 110, 0], [0, 0, 255]], np.uint8)  # x, y and z
_FRUSTUM_VERTICES = np.array([[0, 0, 0], [-3, -2, 5], [3, -2, 5], [3, 2, 5], [-3, 2, 5]]) / 150  # Diagonals
_FRUSTUM_EDGES = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1)]


class BodiesPage:
    """A `Page`, and its viewer's `CloudSource`. The scene is in the level frame, whose z axis points up."""

    has_unsaved_edits = False

    def __init__(
        self, server: LoopbackServer, motion: BodyMotion, workers: WorkerPool, config: EditorConfig
    ) -> None:
        self._motion = motion
        self._get_frame = lru_cache(_MAX_CACHED_FRAMES)(self._load_frame)
        self._level_from_world = estimate_level_from_first_camera(motion.recording) @ invert_pose(
            motion.camera[0]
        )
        self.viewer = viewer = Viewer(server, self, workers, motion.recording, config)

        legend = [
            *((f"body {body_id}", colours.get_body_colour(body_id)) for body_id in motion.bodies),
            ("non-rigid", colours.UNTRACKED_COLOUR),
            ("static", colours.STATIC_COLOUR),
            ("camera", colours.LINE_COLOUR),
        ]
        with viewer.display_tab:
            server.gui.add_html(colours.render_legend(legend))
        self._body_labels = LabelSet(server.scene, "/body_ids")
        self._draw_trajectory("/path_camera", motion.camera, colours.LINE_COLOUR)
        for body_id, body in motion.bodies.items():
            self._draw_trajectory(
                f"{OVERLAY_NODE}/path_{body_id}", body.poses, _darken_colour(colours.get_body_colour(body_id))
            )

        viewer.on_redraw = self._draw_poses
        viewer.frame_mode = FrameMode.SINGLE
        viewer.submit_task(viewer.redraw_points)
        viewer.set_status(f"{len(self):,} frames, {len(motion.bodies)} rigid bodies. Select Play to animate.")

    def __len__(self) -> int:
        return len(self._motion.recording)

    def save_edits(self, progress: ProgressCallback | None) -> None:
        """Do nothing, as this page makes no edits."""

    def get_cloud(self, index: int) -> tuple[Points, BoolArray]:
        """Return a subsample of a frame's points, and which of them are moving."""
        points, body_ids = self._get_frame(index)
        return points, body_ids > STATIC_BODY_ID

    def get_sensor_position(self, index: int) -> Vector:
        """Return the camera's position for a frame."""
        return self._get_level_from_camera(index)[:3, 3]

    def colour_points(self, index: int, rows: Indices, point_colours: colours.PointColours) -> IntArray:
        """Give each moving body its colour, and return the body IDs."""
        body_ids = self._get_frame(index)[1].take(rows).astype(np.int32)
        moving = np.flatnonzero(body_ids > STATIC_BODY_ID)
        body_ids *= (body_ids > STATIC_BODY_ID) & (body_ids != NON_RIGID_ID)
        colours.tint_objects(point_colours, moving, np.maximum(body_ids[moving] - STATIC_BODY_ID, 0))
        return body_ids

    def _get_level_from_camera(self, index: int) -> Pose:
        return self._level_from_world @ self._motion.camera[index]

    def _load_frame(self, index: int) -> tuple[Points, IntArray]:
        body_ids = self._motion.masks[index].ravel()
        rows = subsample_rows(np.flatnonzero(body_ids), _MAX_POINTS_PER_FRAME)
        points = self._motion.recording[index].points.take(rows, axis=0)
        return transform_points_f32(self._get_level_from_camera(index), points), body_ids[rows]

    def _draw_trajectory(self, node_name: str, world_from_body: Poses, colour: colours.Colour) -> None:
        positions = transform_points(self._level_from_world, world_from_body[:, :3, 3])
        add_lines(self.viewer.server.scene, node_name, path_to_segments(positions), colour)

    def _draw_poses(self) -> None:
        """Draw the camera, and the ID and the axes of each body that the current frame observes."""
        self._draw_camera()
        world_poses = self._motion.frames[self.viewer.frame_index].bodies
        poses = self._level_from_world @ np.reshape(list(world_poses.values()), (-1, 4, 4))
        axis_length = _AXIS_LENGTH_DIAGONALS * self.viewer.renderer.scene_diagonal
        origins = poses[:, None, :3, 3].repeat(3, axis=1)
        segments = np.stack([origins, origins + axis_length * poses[:, :3, :3].mT], axis=2).reshape(-1, 2, 3)
        axis_colours = np.tile(_AXIS_COLOURS[:, None], (len(poses), 2, 1))
        add_lines(self.viewer.server.scene, f"{OVERLAY_NODE}/body_axes", segments, axis_colours)
        label_positions = poses[:, :3, 3] + (0, 0, axis_length)
        self._body_labels.set_labels(dict(zip(map(str, world_poses), label_positions, strict=True)))

    def _draw_camera(self) -> None:
        level_from_camera = self._get_level_from_camera(self.viewer.frame_index)
        vertices = transform_points(
            level_from_camera, _FRUSTUM_VERTICES * self.viewer.renderer.scene_diagonal
        )
        add_lines(self.viewer.server.scene, "/camera", vertices[_FRUSTUM_EDGES], colours.LINE_COLOUR)
        draw_joints(self.viewer.server.scene, self._motion, self.viewer.frame_index, self._level_from_world)


def _darken_colour(colour: colours.Colour) -> colours.Colour:
    """A path must be distinct from its body's points. viser takes the colours of lines as linear."""
    red, green, blue = colour
    return red // 6, green // 6, blue // 6

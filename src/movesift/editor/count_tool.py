"""The tool that counts the tracks that cross a line, which is drawn with two clicks."""

import numpy as np

from movesift.analysis.floor_plan import project_to_plan
from movesift.api.counting import count_tracks
from movesift.api.editor import Editor
from movesift.editor import colours
from movesift.editor.browser_script import OVERLAY_NODE
from movesift.editor.picking import ScreenPosition, ViewCamera
from movesift.editor.shapes import add_lines
from movesift.editor.track_tools import TimeRange
from movesift.editor.viewer import Viewer
from movesift.geometry.poses import transform_points
from movesift.runtime.arrays import Vector
from movesift.runtime.errors import MovesiftError

LINE_NODE = f"{OVERLAY_NODE}/counting_line"


class CountTool:
    """Counts on the result with its current edits. The line is not an edit, and is not saved."""

    def __init__(self, viewer: Viewer, editor: Editor) -> None:
        self._viewer = viewer
        self._editor = editor
        self._start: Vector | None = None  # In the local frame

    def cancel_line(self) -> None:
        """Forget the first click."""
        self._start = None

    def add_point(self, camera: ViewCamera, position: ScreenPosition, _: TimeRange) -> None:
        """The first click starts the line, and the second shows its counts."""
        viewer = self._viewer
        if (index := viewer.pick_displayed_point(camera, position)) is None:
            raise MovesiftError("There is no point under that click.")
        start, point = self._start, viewer.displayed_points.points[index]
        self._start = point if start is None else None
        if start is None:
            viewer.set_status("Click the other end of the line.")
            return
        segment, result = np.array([start, point]), self._editor.result()
        world_points = transform_points(self._editor.edit_stack.scans.profile.world_from_local, segment)
        coordinates = project_to_plan(world_points, result.level).round(2).view(float)
        (count,) = count_tracks(result, lines=[coordinates]).lines
        add_lines(viewer.server.scene, LINE_NODE, segment, colours.LOCKED_COLOUR)
        option = ",".join(f"{value:.2f}" for value in coordinates)
        viewer.set_status(f"{count.forward} forward, {count.backward} backward: --line={option}")

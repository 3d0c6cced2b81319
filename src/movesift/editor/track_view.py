"""The numbers of the tracks in the scene, and the highlight of the track under the pointer."""

import numpy as np

from movesift.editor import colours
from movesift.editor.browser_script import report_pointer_moves
from movesift.editor.picking import ScreenPosition, ViewCamera
from movesift.editor.shapes import LabelSet
from movesift.editor.viewer import Viewer
from movesift.runtime.arrays import TrackId

_HIGHLIGHT_NAME = "highlighted_track"


class TrackView:
    """Follows the viewer's displayed points.

    Attributes:
        highlighted_track_id: The track under the pointer, or 0.
    """

    def __init__(self, viewer: Viewer) -> None:
        self.highlighted_track_id: TrackId = 0
        self._viewer = viewer
        self._numbers = LabelSet(viewer.server.scene, "/track_numbers")
        self._pointer: tuple[ViewCamera, ScreenPosition | None] | None = None
        self._caption = viewer.server.gui.add_html(colours.render_paragraph("&nbsp;"))
        report_pointer_moves(viewer.server, self._on_pointer_move)

    def draw_numbers(self, *, is_visible: bool) -> None:
        """Number the largest displayed tracks, above their last displayed position."""
        displayed = self._viewer.displayed_points
        rows = np.flatnonzero(displayed.object_ids * is_visible)
        track_ids = displayed.object_ids.take(rows)
        counts = np.bincount(track_ids)
        positions = {}
        for track_id in np.argsort(-counts)[: self._viewer.config.max_track_number_count].tolist():
            if counts[track_id]:
                track_rows = rows[track_ids == track_id]
                frame_indices = displayed.frame_indices[track_rows]
                points = displayed.points[track_rows[frame_indices == frame_indices.max()]]
                positions[str(track_id)] = np.append(points[:, :2].mean(axis=0), points[:, 2].max())
        self._numbers.set_labels(positions)
        if self.highlighted_track_id:
            self._highlight_track(self._pick_track())

    def _on_pointer_move(self, camera: ViewCamera, position: ScreenPosition | None) -> None:
        self._pointer = camera, position
        self._viewer.submit_task(self._update_highlight, self._pointer)

    def _update_highlight(self, pointer: object) -> None:
        """An event that a later one has superseded is dropped."""
        if pointer is self._pointer and (track_id := self._pick_track()) != self.highlighted_track_id:
            self._highlight_track(track_id)

    def _pick_track(self) -> TrackId:
        if self._pointer is None or self._pointer[1] is None:
            return 0
        index = self._viewer.pick_displayed_point(self._pointer[0], self._pointer[1])
        return 0 if index is None else int(self._viewer.displayed_points.object_ids[index])

    def _highlight_track(self, track_id: TrackId) -> None:
        displayed = self._viewer.displayed_points
        points = displayed.points[displayed.object_ids == track_id] if track_id else displayed.points[:0]
        self._viewer.draw_overlay_points(_HIGHLIGHT_NAME, points, colours.HIGHLIGHT_COLOUR)
        self._caption.content = (
            colours.render_legend(
                [(f"Track {track_id} is under the pointer.", colours.get_track_colour(track_id))]
            )
            if track_id
            else colours.render_paragraph("&nbsp;")
        )
        self.highlighted_track_id = track_id

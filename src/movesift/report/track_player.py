"""The player of `segment`: the moving points and the tracks' boxes, over the floor plan."""

import numpy as np

from movesift.analysis.floor_plan import project_box_centres
from movesift.core.recording import Recording
from movesift.geometry.points import select_spaced_indices, subsample_rows
from movesift.report.floor_plan import PlanView, project_local_points, render_floor_plan
from movesift.report.page import PALETTE
from movesift.report.player import PlayerFrame, describe_frame, render_player
from movesift.runtime.arrays import Points, Records
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.track_table import compute_local_headings

_MAX_FRAME_COUNT = 1000
_MAX_POINT_COUNT = 500_000  # Of all frames. Each takes 8 bytes.
_MAX_POINTS_PER_FRAME = 3000
_CAPTION = (
    "Moving points and tracks, over the static map. Click two points to get a line for movesift count. "
    '<code style="user-select: all"></code>'
)


def render_track_player(recording: Recording, state: SegmentationState, map_sample: Points) -> str:
    """Return the HTML. `map_sample` has (N, 3) points of the static map, in the local frame."""
    svg, view = render_floor_plan(state, map_sample)
    indices = select_spaced_indices(len(recording), _MAX_FRAME_COUNT)
    max_point_count = min(_MAX_POINT_COUNT // len(indices), _MAX_POINTS_PER_FRAME)
    frame_starts = np.searchsorted(state.boxes["frame"], np.arange(len(recording) + 1))
    frames = [
        PlayerFrame(
            describe_frame(recording, index),
            b"",
            _encode_points(view, state, state.point_labels[index], max_point_count),
            *_outline_boxes(view, state, state.boxes[frame_starts[index] : frame_starts[index + 1]]),
        )
        for index in indices
    ]
    return render_player(recording, frames, view.size, PALETTE, _CAPTION, svg)


def _encode_points(view: PlanView, state: SegmentationState, labels: PointLabels, max_count: int) -> bytes:
    rows = subsample_rows(np.flatnonzero(labels.is_moving), max_count)
    pixels = view.project(project_local_points(state, labels.points[rows]))
    track_ids = labels.track_ids[rows]
    colour_numbers = np.where(track_ids > 0, (track_ids - 1) % len(PALETTE) + 1, 0)
    return (
        np.column_stack([pixels.real, pixels.imag, colour_numbers])[view.contains(pixels)]
        .astype("<u2")
        .tobytes()
    )


def _outline_boxes(
    view: PlanView, state: SegmentationState, boxes: Records
) -> tuple[list[list[int]], list[tuple[int, float, float]]]:
    """Return the `boxes` and the `labels` of a `PlayerFrame`."""
    centres = project_box_centres(boxes, state.profile.level_from_world)
    is_visible = view.contains(view.project(centres))
    boxes, centres = boxes[is_visible], centres[is_visible]
    offsets = np.outer(boxes["length"], [1, 1, -1, -1]) + 1j * np.outer(boxes["width"], [1, -1, -1, 1])
    directions = np.exp(1j * compute_local_headings(boxes, state.profile.world_from_local))
    corners = view.project(centres[:, None] + offsets / 2 * directions[:, None])
    outlines = np.column_stack([boxes["track"], corners.view(float).round().astype(int)])
    width, height = view.size
    columns, rows = corners.real.mean(axis=1) / width, (corners.imag.min(axis=1) - 4) / height
    labels = zip(boxes["track"].tolist(), columns.round(3).tolist(), rows.round(3).tolist(), strict=True)
    return outlines.tolist(), list(labels)

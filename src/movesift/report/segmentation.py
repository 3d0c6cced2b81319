"""The report of `segment`: top views with and without the moving points, and a timeline of the tracks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from movesift.analysis.track_summary import summarise_tracks
from movesift.core.recording import Recording
from movesift.geometry.points import subsample_rows
from movesift.geometry.poses import transform_points
from movesift.preprocessing.sensor_profile import SensorMotion
from movesift.report import top_view
from movesift.report.charts import TimelineRow, render_timeline_chart
from movesift.report.masks import render_mask_samples
from movesift.report.page import format_length, render_figure, render_page, render_row, render_table
from movesift.report.track_player import render_track_player
from movesift.runtime.arrays import IntArray, LazySequence, Points, Records, TrackId, TrackIds
from movesift.segmentation.editing.edits import Edit, get_edit_name
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import labels_to_mask

_MAX_LISTED_TRACKS = 30
_MOVING_SAMPLE_COUNT = 400_000  # Moving points that are drawn, from all frames


class MapFigures(NamedTuple):
    """The HTML of the figures that show the static map. They take most of a report's time."""

    top_views: str
    track_player: str


def render_map_figures(recording: Recording, state: SegmentationState, map_sample: Points) -> MapFigures:
    """Return the figures for `map_sample`: (N, 3) points of the static map, in the local frame."""
    return MapFigures(
        _render_top_views(recording, state, map_sample, _select_largest_tracks(state.boxes)),
        render_track_player(recording, state, map_sample),
    )


def render_segmentation_report(
    run: Mapping[str, Any],
    recording: Recording,
    state: SegmentationState,
    figures: MapFigures,
    point_counts: IntArray,
    suspect_count: int,
    review_section: str,
    edit_summary: str,
) -> str:
    """Return the HTML page.

    Args:
        run: The content of `run.json`.
        point_counts: (F, 2) valid and moving points in each frame.
        suspect_count: The rows of `review.csv`.
        review_section: From `render_review_section`.
        edit_summary: From `describe_edits`.
    """
    time_unit = "s" if recording.has_timestamps else "frame"
    tracks = _select_largest_tracks(state.boxes)
    moving_percentages = 100 * point_counts[:, 1] / np.maximum(point_counts[:, 0], 1)
    timeline_rows = [
        TimelineRow(f"track {track_id}", track_id, boxes["frame"], boxes["moving_now"])
        for track_id, boxes in tracks.items()
    ]
    sections = []
    if image_shape := state.profile.image_shape:
        masks = LazySequence(
            lambda index: labels_to_mask(state.point_labels[index].encode_labels()).reshape(image_shape),
            len(recording),
        )
        sections += ["<h2>Masks</h2>", render_mask_samples(recording, masks, of_tracks=True)]
    sections += [
        "<h2>Before and after</h2>",
        figures.top_views,
        review_section,
        "<h2>Floor plan</h2>",
        figures.track_player,
        "<h2>Timeline</h2>",
        render_timeline_chart(
            recording.times, time_unit, "% of points moving", moving_percentages, timeline_rows
        ),
    ]
    if tracks:
        note = "A bar is pale while its object is stationary."
        if run["tracks"] > _MAX_LISTED_TRACKS:
            note += f" These are the largest {_MAX_LISTED_TRACKS} tracks; tracks.csv has all."
        header = ("Track", "Frames", "Observed size (m)", f"Median speed (m/{time_unit})", "Points")
        table = render_table([_describe_track(track_id, boxes) for track_id, boxes in tracks.items()], header)
        sections += [f'<p class="note">{note}</p>', table]
    summary = " ".join(filter(None, [summarise_segmentation(run), describe_method(run), edit_summary]))
    if suspect_count:
        summary += f" Suspects to review: {suspect_count}."
    return render_page(f"Moving objects in {recording.title}", summary, run, sections)


def summarise_segmentation(run: Mapping[str, Any]) -> str:
    """Return the outcome in one sentence, from the content of `run.json`."""
    moving_count, track_count = run["moving_points"], run["tracks"]
    total = f"{run['points']:,} points in {run['input']['frames']:,} frames"
    if not moving_count:
        return f"Nothing moves among the {total}."
    tracks = {0: "", 1: ", on 1 track"}.get(track_count, f", on {track_count} tracks")
    return f"{moving_count:,} of {total} are moving ({moving_count / run['points']:.1%}){tracks}."


def describe_method(run: Mapping[str, Any]) -> str:
    """Return sentences on the sensor's motion and the kind of evidence, from the content of `run.json`."""
    if run["settings"]["paper"]:
        return "Method: the paper preset."
    sensor_motion, pose_source = run["input"]["sensor"], run["input"]["poses"]
    poses = "" if pose_source == "none" else f", with poses {pose_source}"
    if correction := run["input"]["pose_correction"]:
        poses += f" by up to {correction['translation_m']:.2f} m and {correction['rotation_deg']:.2f} degrees"
    evidence = "ray visibility" if run["settings"]["see_through"] else "occupancy differences"
    return f"The sensor is {sensor_motion}{poses}. Evidence: {evidence}."


def describe_edits(edits: Sequence[Edit], unedited_state: SegmentationState, state: SegmentationState) -> str:
    """Return sentences on the kinds of the edits and on their net effect, or "" if there are none."""
    if not edits:
        return ""
    moving_count = static_count = 0
    for old, new in zip(unedited_state.point_labels, state.point_labels, strict=True):
        moving_count += int((new.compute_moving_mask() & ~old.compute_moving_mask()).sum())
        static_count += int((new.compute_static_mask() & ~old.compute_static_mask()).sum())
    kinds = ", ".join(f"{name}: {count}" for name, count in Counter(map(get_edit_name, edits)).items())
    effect = f"{moving_count:,} points became moving, and {static_count:,} became static"
    return f"Edited by hand ({kinds}): {effect}."


def _select_largest_tracks(boxes: Records) -> dict[TrackId, Records]:
    """Return the boxes of the tracks with the most points, in the order of their IDs."""
    point_counts = np.bincount(boxes["track"], boxes["points"])
    listed_count = min(_MAX_LISTED_TRACKS, np.count_nonzero(point_counts))
    track_ids = np.sort(np.argsort(-point_counts, kind="stable")[:listed_count])
    return {int(track_id): boxes[boxes["track"] == track_id] for track_id in track_ids}


def _render_top_views(
    recording: Recording, state: SegmentationState, map_sample: Points, tracks: Mapping[TrackId, Records]
) -> str:
    moving_points, track_ids = _sample_moving_points(state)
    view = top_view.fit_view(map_sample if len(map_sample) else moving_points, state.profile.cell_size / 2)
    map_image = top_view.render_background(view, map_sample)
    palette_indices = top_view.get_palette_indices(np.maximum(track_ids, 1))
    overlay_image = top_view.overlay_points(map_image, view, moving_points, palette_indices)

    world_paths = {
        str(track_id): np.column_stack([boxes[axis] for axis in "xyz"])[-1:]
        for track_id, boxes in tracks.items()
    }
    if state.profile.sensor_motion == SensorMotion.TRAVELLING:
        world_paths["sensor"] = recording.get_poses_or_identity()[:, :3, 3]
    local_from_world = np.linalg.inv(state.profile.world_from_local)
    paths = [
        top_view.Polyline(label, transform_points(local_from_world, points))
        for label, points in world_paths.items()
    ]
    top_view.draw_polylines(overlay_image, view, paths)
    figures = [
        render_figure(
            overlay_image, "Before: all frames accumulated. Each track has a colour, and its ID at its end."
        ),
        render_figure(map_image, "After: the static map, which is in static_map.ply."),
    ]
    return render_row(figures, 1000)


def _sample_moving_points(state: SegmentationState) -> tuple[Points, TrackIds]:
    count_per_frame = _MOVING_SAMPLE_COUNT // len(state.point_labels) + 1
    points, track_ids = [], []
    for labels in state.point_labels:
        rows = subsample_rows(np.flatnonzero(labels.is_moving), count_per_frame)
        points.append(labels.points[rows])
        track_ids.append(labels.track_ids[rows])
    return np.concatenate(points), np.concatenate(track_ids)


def _describe_track(track_id: TrackId, boxes: Records) -> tuple[object, ...]:
    frame_range = f"{boxes['frame'][0]} to {boxes['frame'][-1]}"
    (summary,) = summarise_tracks(boxes)
    size = " x ".join(format_length(summary[side]) for side in ("length", "width", "height"))
    return track_id, frame_range, size, format_length(summary["median_speed"]), f"{boxes['points'].sum():,}"

"""Which track the points join that an edit labels moving: one for each object, and none for stray points."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from movesift.geometry.ground import GroundModel
from movesift.geometry.points import (
    compute_bounds,
    compute_group_bounds,
    find_rows_in_box,
    select_spaced_indices,
    subsample_rows,
)
from movesift.runtime.arrays import BoolArray, Indices, IntArray, Points, TrackId, TrackIds, Vector
from movesift.segmentation.editing.config import EditingConfig
from movesift.segmentation.editing.label_store import EditableFrame, LabelStore, PointFlag, has_flag
from movesift.segmentation.labels import assign_nearest_track
from movesift.segmentation.review.grouping import label_connected_samples
from movesift.segmentation.review.keyframes import compute_heights, estimate_frame_ground


class Stroke(NamedTuple):
    """The moving points without a track that an edit selected."""

    rows_by_frame: dict[int, Indices]  # Not empty
    viewpoint: Vector | None  # In the local frame, if the edit selects at any depth
    is_one_object: bool  # Even if its points are not connected


class TrackAssignment(NamedTuple):
    """The tracks of a `Stroke`."""

    track_ids_by_frame: dict[int, TrackIds]  # For `Stroke.rows_by_frame`; 0 for a stray point
    new_track_ids: list[TrackId]
    merged_track_ids: dict[
        TrackId, TrackId
    ]  # From an earlier stroke's track on the same object, to its new ID


def assign_stroke_tracks(
    label_store: LabelStore,
    stroke: Stroke,
    next_track_id: TrackId,
    stroke_track_ids: Collection[TrackId],
    config: EditingConfig,
) -> TrackAssignment:
    """Give each object that a stroke aims at the track that it already has, or else a new one.

    The ground, and what is only grazed or is seen through the stroke, join no track.

    Args:
        stroke_track_ids: The tracks that earlier strokes started.
    """
    profile = label_store.scans.profile
    rows_by_frame = stroke.rows_by_frame
    counts = [len(rows) for rows in rows_by_frame.values()]
    frame_indices = np.repeat(list(rows_by_frame), counts)
    points = np.concatenate([label_store[i].points.take(rows, axis=0) for i, rows in rows_by_frame.items()])
    densest_frame = list(rows_by_frame)[np.argmax(counts)]
    ground = estimate_frame_ground(label_store.scans, densest_frame, label_store[densest_frame].points)
    is_elevated = _is_above_ground(label_store, ground, points, config)
    elevated_points, elevated_frames = points.compress(is_elevated, axis=0), frame_indices[is_elevated]

    components: IntArray = np.zeros(len(elevated_points), np.int32)
    if not stroke.is_one_object:
        components = label_connected_samples(elevated_points, config.link_distance_cells * profile.cell_size)
    sizes = _measure_components(elevated_points, components, stroke.viewpoint, config)
    component_track_ids = np.zeros(components.max(initial=0) + 1, np.int32)
    assignment = TrackAssignment({}, [], {})
    targets = np.flatnonzero(sizes >= config.min_target_size_ratio * sizes.max(initial=1))
    for component in targets[np.argsort(-sizes[targets], kind="stable")][: config.max_target_count]:
        is_member = components == component
        track_ids = _find_object_tracks(
            label_store, elevated_points[is_member], elevated_frames[is_member], ground, config
        )
        if not track_ids:
            track_ids = [next_track_id + len(assignment.new_track_ids)]
            assignment.new_track_ids.extend(track_ids)
        # An automatic track is preferred, so that the numbers of the report stay valid.
        survivor = min(track_ids, key=lambda track_id: track_id in stroke_track_ids)
        component_track_ids[component] = survivor
        for track_id in track_ids:
            if track_id != survivor and track_id in stroke_track_ids:
                assignment.merged_track_ids[track_id] = survivor

    point_track_ids = np.zeros(len(points), np.int32)
    point_track_ids[is_elevated] = component_track_ids[components]
    reach = config.link_distance_cells * profile.cell_size
    for frame_index, stop, count in zip(rows_by_frame, np.cumsum(counts), counts, strict=True):
        part = slice(stop - count, stop)
        frame_track_ids = assignment.track_ids_by_frame[frame_index] = point_track_ids[part]
        indices = np.flatnonzero(is_elevated[part])
        frame = label_store[frame_index]
        join_nearest_tracks(frame, points[part], indices, reach, frame_track_ids, stroke_track_ids)
    return assignment


def join_nearest_tracks(
    frame: EditableFrame,
    points: Points,
    indices: Indices,
    max_distance: float,
    track_ids: TrackIds,
    excluded_track_ids: Collection[TrackId] = (),
) -> None:
    """Set `track_ids[indices]` to the frame's track whose box is nearest, if within `max_distance` metres."""
    rows = np.flatnonzero(frame.track_ids != 0)
    rows = rows[has_flag(frame.flags.take(rows), PointFlag.MOVING)]
    row_track_ids = frame.track_ids.take(rows)
    box_track_ids = np.setdiff1d(np.flatnonzero(np.bincount(row_track_ids)), list(excluded_track_ids))
    if len(box_track_ids):
        low, high = compute_group_bounds(
            frame.points.take(rows, axis=0), row_track_ids, row_track_ids.max() + 1
        )
        boxes = low[box_track_ids], high[box_track_ids], box_track_ids.astype(np.int32)
        assign_nearest_track(points, indices, *boxes, max_distance, track_ids)


def _is_above_ground(
    label_store: LabelStore, ground: GroundModel | None, points: Points, config: EditingConfig
) -> BoolArray:
    profile = label_store.scans.profile
    threshold = config.track_ground_height_cells * profile.cell_size + config.ground_sigmas * profile.noise
    return compute_heights(ground, points) > threshold


def _measure_components(
    points: Points, components: IntArray, viewpoint: Vector | None, config: EditingConfig
) -> IntArray:
    """Return each component's point count, or from a viewpoint, the pixels in which it is the nearest."""
    if viewpoint is None or not len(points):
        return np.bincount(components)
    rows = subsample_rows(np.arange(len(points)), config.max_visibility_point_count)
    rays = points[rows] - viewpoint
    distances = np.linalg.norm(rays, axis=1) + 1e-9
    directions = rays / distances[:, None]
    pixel_size = np.ptp(directions, axis=0).max() / config.visibility_image_size_px + 1e-9
    order = np.argsort(distances, kind="stable")
    nearest = np.unique(np.floor(directions[order] / pixel_size), axis=0, return_index=True)[1]
    return np.bincount(components[rows[order[nearest]]])


def _find_object_tracks(
    label_store: LabelStore,
    points: Points,
    frame_indices: Indices,
    ground: GroundModel | None,
    config: EditingConfig,
) -> list[TrackId]:
    """Return the tracks that are connected to the points in at least half of a few frames, commonest first.

    Static points connect too, because two strokes on one object need not touch. They do not if they extend
    beyond an object's size, as a wall does.
    """
    cell_size = label_store.scans.profile.cell_size
    margin = config.max_object_size_cells * cell_size
    link_distance = config.link_distance_cells * cell_size
    frames = np.flatnonzero(np.bincount(frame_indices))
    probe_frames = frames[select_spaced_indices(len(frames), config.track_probe_frame_count)].tolist()
    votes = Counter[TrackId]()
    for frame_index in probe_frames:
        frame, seeds = label_store[frame_index], points[frame_indices == frame_index]
        min_corner, max_corner = compute_bounds(seeds)
        rows = find_rows_in_box(frame.points, min_corner - margin, max_corner + margin)
        rows = rows[_is_above_ground(label_store, ground, frame.points.take(rows, axis=0), config)]
        rows = _select_connected_rows(frame, rows, seeds, link_distance)
        low, high = compute_bounds(frame.points.take(rows, axis=0))
        moving_rows = rows[has_flag(frame.flags.take(rows), PointFlag.MOVING)]
        if np.max([min_corner - low, high - max_corner]) > margin - link_distance:
            moving_rows = _select_connected_rows(frame, moving_rows, seeds, link_distance)
        votes.update(set(np.unique(frame.track_ids.take(moving_rows)).tolist()) - {0})
    return [track_id for track_id, count in votes.most_common() if 2 * count >= len(probe_frames)]


def _select_connected_rows(
    frame: EditableFrame, rows: Indices, seeds: Points, link_distance: float
) -> Indices:
    components = label_connected_samples(
        np.concatenate([seeds, frame.points.take(rows, axis=0)]), link_distance
    )
    return rows[np.isin(components[len(seeds) :], components[: len(seeds)])]

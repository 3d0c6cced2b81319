"""Find the walls that have glass, from a moving object and its mirror image.

Symmetry of static structure is no evidence: adjacent rooms and rows of racks are symmetric too.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.preprocessing.glass import GlassWall
from movesift.runtime.arrays import Indices, Points, TrackIds, Vector
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.tracking.accumulation import TrackedFrames, split_elevated_samples
from movesift.segmentation.tracking.cluster_labels import ClusterLabels
from movesift.segmentation.tracking.config import GlassConfig
from movesift.segmentation.tracking.vertical_planes import extract_vertical_planes


class TrackedBoxes(NamedTuple):
    """The C clusters on translating tracks in consecutive frames, in metres of the local frame."""

    min_corners: Points  # (C, 3)
    max_corners: Points
    track_ids: TrackIds  # (C,)
    frame_indices: Indices  # (C,) ascending


def find_glass_walls(
    frames: TrackedFrames, workers: WorkerPool, config: GlassConfig
) -> tuple[GlassWall, ...]:
    """Return the walls that reflect a track in any window of frames."""
    windows = np.array_split(np.arange(len(frames)), -(-len(frames) // config.window_frames))
    boxes_by_frame = {  # By the middle frame of each window
        int(window[len(window) // 2]): boxes
        for window in windows
        if len((boxes := _collect_boxes(frames, window.tolist())).track_ids) >= 2 * config.min_frame_count
    }
    list_walls = partial(_list_walls, frames.scans.profile.cell_size, config)
    candidates = frames.map_selected_frames(workers, "Glass", list_walls, list(boxes_by_frame))
    walls: list[GlassWall] = []
    for (index, boxes), frame_walls in zip(boxes_by_frame.items(), candidates, strict=True):
        sensor_position = frames.scans.get_sensor_position(index)
        for wall in frame_walls:
            is_known = any(_contains_wall(other, wall, config.match_tolerance_m) for other in walls)
            if not is_known and has_mirrored_track(wall, boxes, sensor_position, config):
                walls.append(wall)
    return tuple(walls)


def has_mirrored_track(
    wall: GlassWall, boxes: TrackedBoxes, sensor_position: Vector, config: GlassConfig
) -> bool:
    """Return whether a track behind `wall` is the mirror image of moving clusters in front of it."""
    centres = (boxes.min_corners + boxes.max_corners) / 2
    is_behind = wall.find_points_behind(centres, sensor_position, config.min_depth_m)
    rows = np.flatnonzero(is_behind)
    if len(rows) < config.min_frame_count:
        return False
    frame_indices, track_ids = boxes.frame_indices[rows], boxes.track_ids[rows]
    reflected = wall.reflect_points(centres[rows])

    # Each cluster behind the wall is paired with every cluster of its frame.
    starts, stops = boxes.frame_indices.searchsorted([frame_indices, frame_indices + 1])
    queries = np.repeat(np.arange(len(rows)), stops - starts)
    others = np.arange(len(queries)) + (stops - np.cumsum(stops - starts))[queries]
    gaps = np.maximum(
        boxes.min_corners[others] - reflected[queries], reflected[queries] - boxes.max_corners[others]
    )
    is_match = (gaps < config.match_tolerance_m).all(axis=1) & ~is_behind[others]
    is_matched = np.bincount(queries, is_match) > 0
    for track_id in np.unique(track_ids[is_matched]):
        is_member = track_ids == track_id
        matches = np.flatnonzero(is_member & is_matched)
        if (
            len(matches) >= config.min_match_fraction * is_member.sum()
            and len(np.unique(frame_indices[matches])) >= config.min_frame_count
            and np.hypot(*(reflected[matches[-1], :2] - reflected[matches[0], :2])) > config.min_travel_m
        ):
            return True
    return False


def _collect_boxes(frames: TrackedFrames, frame_indices: Sequence[int]) -> TrackedBoxes:
    parts = []
    for index in frame_indices:
        clusters, labels = frames.packed_clusters[index].clusters, frames.cluster_labels[index]
        rows = np.flatnonzero(labels.is_translating)
        columns = clusters.min_corners, clusters.max_corners, labels.track_ids
        parts.append((*(column[rows] for column in columns), np.full(len(rows), index)))
    return TrackedBoxes(*map(np.concatenate, zip(*parts, strict=True)))


def _list_walls(
    cell_size: float, config: GlassConfig, frame: ClusteredFrame, labels: ClusterLabels
) -> list[GlassWall]:
    """Return each run, without a gap wider than a pane, of the frame's largest static planes."""
    walls = []
    rows = subsample_rows(split_elevated_samples(frame, labels)[0], config.max_sample_count)
    points, is_high = frame.points[rows], frame.heights[rows] * cell_size > config.min_wall_height_m
    planes = extract_vertical_planes(points, frame.cluster_indices[rows], cell_size, config.planes)
    for members, (x, y) in planes:
        direction = complex(x, y)
        aligned = (points[members, 0] + 1j * points[members, 1]) / direction
        order = np.argsort(aligned.real)
        for run in np.split(
            order, np.flatnonzero(np.diff(aligned.real[order]) > config.max_pane_width_m) + 1
        ):
            ends = aligned.real[run[[0, -1]]]
            if (
                is_high[members[run]].sum() >= config.planes.min_sample_count
                and np.ptp(ends) > config.min_travel_m
            ):
                walls.append(GlassWall(*(complex(end, aligned.imag.mean()) * direction for end in ends)))
    return walls


def _contains_wall(wall: GlassWall, other: GlassWall, tolerance_m: float) -> bool:
    ends = wall.align_points(np.array([(end.real, end.imag, 0) for end in other]))
    return bool((np.abs(ends - np.clip(ends.real, 0, abs(wall.end - wall.start))) < tolerance_m).all())

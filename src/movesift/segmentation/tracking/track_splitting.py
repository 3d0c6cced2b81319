"""Vehicles in a queue or in adjacent lanes may share a track, as one another's fragments."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from movesift.runtime.arrays import Indices
from movesift.segmentation.tracking.detection_table import (
    NO_TRACK,
    BoxTrajectory,
    DetectionTable,
    build_box_trajectory,
)
from movesift.segmentation.tracking.object_config import DisplacementConfig


def split_shared_tracks(
    table: DetectionTable, tracklets: Sequence[Indices], config: DisplacementConfig
) -> None:
    """Start a track for each vehicle-sized tracklet that stays apart from a longer one on its track.

    Args:
        tracklets: The clusters of each moving tracklet, in ascending order.
    """
    trajectories_by_track: dict[int, list[BoxTrajectory]] = defaultdict(list)
    next_id = table.track_ids.max(initial=NO_TRACK) + 1
    for members in sorted(tracklets, key=len, reverse=True):
        trajectory = build_box_trajectory(table, members)
        diagonals = np.hypot(*(trajectory.max_corners - trajectory.min_corners).T[:2])
        if np.median(diagonals) < config.min_vehicle_size_cells:
            continue
        track_ids, counts = np.unique(table.track_ids[members], return_counts=True)
        if (track_id := int(track_ids[counts.argmax()])) == NO_TRACK:
            continue
        if any(_are_apart(trajectory, other, config) for other in trajectories_by_track[track_id]):
            table.track_ids[members[table.track_ids[members] == track_id]] = next_id
            next_id += 1
        else:
            trajectories_by_track[track_id].append(trajectory)


def _are_apart(first: BoxTrajectory, second: BoxTrajectory, config: DisplacementConfig) -> bool:
    _, rows, other_rows = np.intersect1d(first.frame_indices, second.frame_indices, return_indices=True)
    gaps = np.maximum(
        first.min_corners[rows] - second.max_corners[other_rows],
        second.min_corners[other_rows] - first.max_corners[rows],
    )
    is_apart = gaps[:, :2].max(axis=1) > config.min_vehicle_gap_cells
    return bool(is_apart.sum() >= max(config.min_detection_count, len(rows) / 2))

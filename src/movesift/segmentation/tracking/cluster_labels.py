"""Stage 2 over a whole recording: link the clusters into tracks, and label each cluster by its track."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, IntArray, Points, Times, TrackIds
from movesift.runtime.executors import submit_background
from movesift.runtime.spill import SpillList
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.tracking.config import DEFAULT_TRACKING_CONFIG, KinematicsConfig, TrackingConfig
from movesift.segmentation.tracking.detection_table import (
    NO_TRACK,
    DetectionTable,
    EvidenceClass,
    build_detection_table,
    group_clusters_by_track,
)
from movesift.segmentation.tracking.displacement import (
    ClusterProbe,
    add_displaced_tracks,
    find_candidates,
    measure_tracked_motion,
)
from movesift.segmentation.tracking.stray_returns import find_small_clusters
from movesift.segmentation.tracking.track_initiation import initiate_tracks
from movesift.segmentation.tracking.vehicles import reassign_vehicle_tracks

_LABEL_MEMORY_FRACTION = 0.1  # Of `MEMORY_BYTES`: about 250,000 clusters


class MotionClass(IntEnum):
    """What evidence and tracks decide for a cluster. The decision function labels the uncertain ones."""

    STATIC = 0
    UNCERTAIN = 1
    MOVING = 2


class ClusterLabels(NamedTuple):
    """The result of stage 2 for C clusters. Directions are in the local frame."""

    motion_classes: IntArray  # (C,) uint8 `MotionClass` values
    track_ids: TrackIds  # (C,) from 1, or `NO_TRACK`
    velocities: FloatArray  # (C, 3) of its track, in metres per unit of time
    headings: FloatArray  # (C,) radians: the track's current direction, or else its last, or else its first
    is_moving_now: BoolArray  # (C,)
    is_translating: BoolArray  # (C,) its track goes further than a limb could

    def slice_clusters(self, start: int, stop: int) -> ClusterLabels:
        """Return views of the labels from cluster `start` up to `stop`."""
        return ClusterLabels._make(column[start:stop] for column in self)


def track_clusters(
    frames: Iterable[ClusterStatistics],
    times: Times,
    cell_size: float,
    *,
    is_scene_in_view: bool,
    probe: ClusterProbe | None = None,
    config: TrackingConfig = DEFAULT_TRACKING_CONFIG,
) -> Sequence[ClusterLabels]:
    """Find the tracks in F frames with (F,) `times`, and return the labels of each frame's clusters.

    Args:
        cell_size: In metres.
        is_scene_in_view: The sensor observes the whole scene at all times, so no object leaves unobserved.
        probe: Detection by displacement needs it, and is skipped without it.
    """
    table, clusters = build_detection_table(
        frames, times, cell_size, config.classification, is_scene_in_view=is_scene_in_view
    )
    is_tracked = np.zeros(len(table.track_ids), bool)
    if config.link_clusters:
        search = (
            submit_background(
                find_candidates, table, clusters, probe.measure_sensor_steps(), config.displacement
            )
            if probe
            else None
        )
        # Raindrops line up by chance. Displacement finds an object that is as small.
        can_seed = (
            ~find_small_clusters(clusters, config.stray_returns)
            if probe
            else np.ones(len(table.track_ids), bool)
        )
        initiate_tracks(table, clusters, can_seed, first_track_id=1, config=config)
        if probe and search:
            candidates, motion = search.result()
            add_displaced_tracks(table, clusters, candidates, probe, config.displacement)
        else:
            motion = measure_tracked_motion(table, clusters, config.displacement)
        is_tracked = table.track_ids != NO_TRACK
        table.track_ids[:] = reassign_vehicle_tracks(
            table, clusters.sample_count, motion, cell_size, config.vehicles
        )
    labels = compute_cluster_labels(table, clusters, times, cell_size, config)
    labels.motion_classes[is_tracked] = MotionClass.MOVING.value  # Also a cluster that fits no vehicle
    frame_labels = (labels.slice_clusters(start, stop) for start, stop in pairwise(table.frame_starts))
    return SpillList(frame_labels, memory_fraction=_LABEL_MEMORY_FRACTION).get_items()


def compute_cluster_labels(
    table: DetectionTable, clusters: ClusterStatistics, times: Times, cell_size: float, config: TrackingConfig
) -> ClusterLabels:
    """Label all clusters of a table whose tracks are complete, and number the tracks in order of appearance.

    A track makes all its clusters moving, including those without evidence of their own. Evidence that leads
    to no track is left to the classifier.
    """
    count = len(table.track_ids)
    labels = ClusterLabels(
        motion_classes=_classify_motion(table, clusters, config),
        track_ids=np.full(count, NO_TRACK, np.int32),
        velocities=np.zeros((count, 3), np.float32),
        headings=np.zeros(count, np.float32),
        is_moving_now=np.zeros(count, bool),
        is_translating=np.zeros(count, bool),
    )
    if not (tracks := group_clusters_by_track(table)):
        return labels
    # The tracks' trajectories are concatenated, so that the number of NumPy calls does not grow with them.
    members = np.concatenate(tracks)
    track_indices = np.repeat(np.arange(len(tracks)), [*map(len, tracks)])
    is_first = np.diff(track_indices * len(times) + table.frame_indices[members], prepend=-1) != 0
    starts, rows = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    low = np.minimum.reduceat(table.boxes[members, 0], starts)
    high = np.maximum.reduceat(table.boxes[members, 1], starts)
    box_times = times[table.frame_indices[members[starts]]]
    velocities, headings, is_moving = _estimate_kinematics(
        low, high, box_times, track_indices[starts], cell_size, config.kinematics
    )
    corners = np.stack([low[:, :2], high[:, :2]], axis=1)
    track_starts = track_indices[starts].searchsorted(np.arange(len(tracks)))
    extents = np.maximum.reduceat(corners, track_starts) - np.minimum.reduceat(corners, track_starts)
    translations = extents.max(axis=2).min(axis=1) * cell_size
    labels.track_ids[members] = track_indices + 1
    labels.velocities[members] = velocities[rows]
    labels.headings[members] = headings[rows]
    labels.is_moving_now[members] = is_moving[rows]
    labels.is_translating[members] = (translations > config.kinematics.min_translation_m)[track_indices]
    return labels


def _classify_motion(table: DetectionTable, clusters: ClusterStatistics, config: TrackingConfig) -> IntArray:
    if config.link_clusters:
        is_moving = table.track_ids != NO_TRACK
    else:
        is_moving = table.evidence_classes == EvidenceClass.DYNAMIC.value
    is_static = (table.evidence_classes <= EvidenceClass.LIKELY_STATIC.value) & (
        clusters.motion_sum < config.classification.certain_static_max_motion_ratio * clusters.static_sum
    )
    motion_classes = np.full(len(is_moving), MotionClass.UNCERTAIN.value, np.uint8)
    motion_classes[is_static] = MotionClass.STATIC.value
    motion_classes[is_moving] = MotionClass.MOVING.value
    return motion_classes


def _estimate_kinematics(
    low: Points,
    high: Points,
    times: Times,
    track_indices: IntArray,
    cell_size: float,
    config: KinematicsConfig,
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return for each box its velocity, its heading, and whether both corners move over a cell per window.

    The B boxes have (B, 3) corners in cells, and are sorted by their (B,) `track_indices` and then `times`.
    """
    rows = np.arange(len(times))
    first_rows = track_indices.searchsorted(track_indices)
    before = np.maximum(rows - config.velocity_half_window, first_rows)
    after = np.minimum(
        rows + config.velocity_half_window, track_indices.searchsorted(track_indices, "right") - 1
    )
    corner_shifts = np.stack([low[after] - low[before], high[after] - high[before]])
    shifts = corner_shifts.mean(axis=0)
    durations = times[after] - times[before]

    min_distances = np.hypot(corner_shifts[..., 0], corner_shifts[..., 1]).min(axis=0)
    is_moving = min_distances > (after - before) / (2 * config.velocity_half_window)
    velocities = shifts * cell_size * (is_moving / np.where(durations > 0, durations, 1))[:, None]

    # The box of a waiting object changes with the view, so a heading is updated only by a clear translation.
    agreed_distances = np.sqrt(np.maximum((corner_shifts[0, :, :2] * corner_shifts[1, :, :2]).sum(axis=1), 0))
    is_clear = np.minimum(min_distances, agreed_distances) > config.min_heading_shift_cells
    has_moved, has_clear_shift = (
        np.bincount(track_indices, mask)[track_indices] > 0 for mask in (is_moving, is_clear)
    )
    heading_rows = np.flatnonzero(np.where(has_clear_shift, is_clear, is_moving) | ~has_moved)
    ranks = np.maximum(heading_rows.searchsorted(rows, "right") - 1, heading_rows.searchsorted(first_rows))
    directions = shifts[heading_rows[ranks]]
    return velocities, np.arctan2(directions[:, 1], directions[:, 0]), is_moving

"""The clusters of consecutive frames as one table of boxes, each with a class of evidence and a track."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import compute_group_bounds
from movesift.runtime.arrays import FloatArray, Indices, IntArray, Times, TrackIds
from movesift.runtime.jit import inline
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.tracking.config import ClassificationConfig

type Box = FloatArray  # (2, 3) minimum and maximum corner, in cells of the local frame
type Boxes = FloatArray  # (C, 2, 3)

NO_TRACK = 0
CLUSTERS_PER_BLOCK = 8


class EvidenceClass(IntEnum):
    """What a cluster's own evidence indicates. Association uses the values as weights."""

    ALWAYS_STATIC = -1  # No reference found its position empty.
    LIKELY_STATIC = 0
    INCONCLUSIVE = 1
    LIKELY_DYNAMIC = 2
    DYNAMIC = 3


class DetectionTable(NamedTuple):
    """The C clusters of F frames, in the order of the frames. Tracking modifies only `track_ids`."""

    boxes: Boxes
    evidence_classes: IntArray  # (C,) `EvidenceClass` values
    frame_indices: Indices  # (C,)
    frame_starts: Indices  # (F + 1,) each frame's first cluster
    normalised_times: Times  # (F,) in frame periods
    track_ids: TrackIds  # (C,) or `NO_TRACK`
    block_boxes: Boxes  # Of each `CLUSTERS_PER_BLOCK` consecutive clusters, which a scan makes neighbours


class BoxTrajectory(NamedTuple):
    """A track's clusters, merged into one box for each of the D frames that have any, in cells."""

    frame_indices: Indices  # (D,)
    min_corners: FloatArray  # (D, 3)
    max_corners: FloatArray
    cluster_rows: Indices  # The row of each of the track's clusters


def build_detection_table(
    frames: Iterable[ClusterStatistics],
    times: Times,
    cell_size: float,
    config: ClassificationConfig,
    *,
    is_scene_in_view: bool,
) -> tuple[DetectionTable, ClusterStatistics]:
    """Concatenate the clusters of F frames, with (F,) `times`, into a table without tracks.

    Args:
        is_scene_in_view: See `classify_clusters`.

    Returns:
        The table, and the statistics of its rows.
    """
    columns = [list(column) for column in zip(*frames, strict=True)]
    cluster_counts = [len(corners) for corners in columns[0]]
    # Popping releases each column as soon as it is copied.
    clusters = ClusterStatistics(*(np.concatenate(columns.pop(0)) for _ in ClusterStatistics._fields))
    time_steps = np.sort(np.diff(times))
    frame_period = time_steps[len(time_steps) // 2] if len(time_steps) else 1
    boxes = np.stack([clusters.min_corners, clusters.max_corners], axis=1) / np.float32(cell_size)
    table = DetectionTable(
        boxes=boxes,
        evidence_classes=classify_clusters(clusters, config, is_scene_in_view=is_scene_in_view),
        frame_indices=np.repeat(np.arange(len(cluster_counts), dtype=np.int32), cluster_counts),
        frame_starts=np.cumsum([0, *cluster_counts]),
        normalised_times=(times - times[0]) / frame_period,
        track_ids=np.full(sum(cluster_counts), NO_TRACK, np.int32),
        block_boxes=_compute_block_boxes(boxes),
    )
    return table, clusters


def _compute_block_boxes(boxes: Boxes) -> Boxes:
    blocks = np.arange(2 * len(boxes), dtype=np.int32) // (2 * CLUSTERS_PER_BLOCK)
    block_count = len(boxes) // CLUSTERS_PER_BLOCK + 1
    return np.stack(compute_group_bounds(boxes.reshape(-1, 3), blocks, block_count), axis=1)


def classify_clusters(
    clusters: ClusterStatistics, config: ClassificationConfig, *, is_scene_in_view: bool
) -> IntArray:
    """Return the (C,) int8 `EvidenceClass` values of the clusters.

    Args:
        is_scene_in_view: The references cover the whole scene at all times, so no object leaves unobserved.
    """
    size, motion, static = clusters.sample_count, clusters.motion_sum, clusters.static_sum
    is_large = size >= config.min_sample_count
    is_dynamic = (motion > static + config.dynamic_min_margin) & (
        motion > config.dynamic_min_motion_fraction * size
    )
    is_static = (static > config.static_min_fraction * size) & (static > motion)
    is_never_free = clusters.free_vote_margin <= config.always_static_max_free_fraction * size
    has_weak_motion = (
        motion + clusters.absence_sum
        > config.likely_dynamic_static_weight * static + config.likely_dynamic_min_fraction * size
    )
    rules = {  # The first that holds applies.
        EvidenceClass.DYNAMIC.value: is_dynamic,
        EvidenceClass.ALWAYS_STATIC.value: is_static & is_scene_in_view & is_never_free & is_large,
        EvidenceClass.LIKELY_STATIC.value: is_static,
        EvidenceClass.LIKELY_DYNAMIC.value: has_weak_motion & is_large,
    }
    return np.select(list(rules.values()), list(rules), EvidenceClass.INCONCLUSIVE.value).astype(np.int8)


def build_box_trajectory(table: DetectionTable, members: Indices) -> BoxTrajectory:
    """Merge the clusters `members`, which are in ascending order, into one box per frame."""
    frame_indices, boxes = table.frame_indices[members], table.boxes[members]
    is_first = np.concatenate([[True], frame_indices[1:] != frame_indices[:-1]])
    starts = np.flatnonzero(is_first)
    return BoxTrajectory(
        frame_indices[starts],
        np.minimum.reduceat(boxes[:, 0], starts),
        np.maximum.reduceat(boxes[:, 1], starts),
        np.cumsum(is_first) - 1,
    )


@inline
def compute_agreed_shift(low_shift: float, high_shift: float) -> float:
    """Return the shift that both ends of a box agree on, since either may be occluded."""
    return max(min(low_shift, high_shift), 0.0) + min(max(low_shift, high_shift), 0.0)


def group_clusters_by_track(table: DetectionTable) -> list[Indices]:
    """Return the clusters of each track in ascending order, with the tracks in order of appearance."""
    tracked = np.flatnonzero(table.track_ids)
    if not len(tracked):
        return []
    tracked = tracked[np.argsort(table.track_ids[tracked], kind="stable")]
    tracks = np.split(tracked, np.flatnonzero(np.diff(table.track_ids[tracked])) + 1)
    return sorted(tracks, key=lambda members: members[0])

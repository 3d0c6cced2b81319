"""Isolated raindrops: a few returns in space that the other scans found empty."""

import numpy as np

from movesift.runtime.arrays import NO_ROWS, BoolArray, Indices, TrackIds, Vector
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.tracking.detection_table import NO_TRACK
from movesift.segmentation.tracking.object_config import StrayReturnConfig


def find_small_clusters(clusters: ClusterStatistics, config: StrayReturnConfig) -> BoolArray:
    """Return which clusters are as small as drops. If all are one sample, they were not pooled: none is."""
    return (clusters.sample_count <= config.max_point_count) & (clusters.sample_count > 1).any()


def find_stray_points(
    frame: ClusteredFrame, track_ids: TrackIds, sensor_position: Vector, config: StrayReturnConfig
) -> tuple[Indices, TrackIds]:
    """Return the stray returns' ascending indices among the valid points, and `track_ids` without them.

    Drops line up by chance, so a track does not exempt a return unless its object is next to it.
    """
    clusters = frame.clusters
    is_small = find_small_clusters(clusters, config)
    is_stray = is_small & (clusters.static_sum == 0)
    is_stray &= clusters.motion_sum > config.min_motion_score * clusters.sample_count
    low, high = clusters.min_corners, clusters.max_corners
    rows = np.flatnonzero(is_stray)
    is_stray[rows] = np.linalg.norm(low[rows] - sensor_position, axis=1) < config.max_range_m
    if len(rows := np.flatnonzero(is_stray & (track_ids != NO_TRACK))):
        objects = np.flatnonzero((track_ids != NO_TRACK) & ~is_small)
        gaps = np.maximum(low[objects] - high[rows, None], low[rows, None] - high[objects]).max(axis=2)
        is_fragment = (gaps < config.max_fragment_gap_m) & (track_ids[objects] == track_ids[rows, None])
        is_stray[rows] = ~is_fragment.any(axis=1)
    if not is_stray.any():
        return NO_ROWS, track_ids
    is_selected = np.append(is_stray, False).take(frame.cluster_indices)
    indices = np.flatnonzero(is_selected.take(frame.sample_indices))
    owners = frame.cluster_indices[frame.sample_indices[indices]]
    is_stray &= np.bincount(owners, minlength=len(is_stray)) == clusters.sample_count  # A point per sample
    return indices[is_stray[owners]], np.where(is_stray, np.int32(NO_TRACK), track_ids)

"""Grouping samples into objects, measuring whether an object travels, and turning objects into suspects."""

from collections.abc import Iterator

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.geometry.voxels import compute_voxel_keys, find_adjacent_voxels, index_voxels
from movesift.runtime.arrays import FloatArray, IntArray, Points
from movesift.segmentation.review.config import ReviewConfig
from movesift.segmentation.review.keyframes import KeyframeSamples, Window
from movesift.segmentation.review.suspects import Reason, Suspect


def label_connected_samples(points: Points, link_distance: float) -> IntArray:
    """Return (N,) component IDs, from 0, of (N, 3) float32 points in adjacent voxels of `link_distance`."""
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(points, link_distance))
    return label_components(find_adjacent_voxels(table), np.zeros(len(table.keys), bool)).take(voxel_indices)


def measure_motion_trends(samples: KeyframeSamples, groups: IntArray) -> tuple[FloatArray, IntArray]:
    """Return for each group the fraction of its horizontal variance that time explains, and its keyframes.

    The fraction is the adjusted R^2 of one mean position per keyframe: 0 at rest, and near 1 for a trail.
    """
    keyframe_limit = int(samples.keyframes.max(initial=0)) + 1
    _, cells, first_rows = index_voxels(groups.astype(np.int64) * keyframe_limit + samples.keyframes)
    sample_counts, keyframe_counts = np.bincount(groups), np.bincount(groups.take(first_rows))

    def sum_squared_deviations(partition: IntArray) -> FloatArray:
        counts = np.bincount(partition)
        squares = sum(
            (values - (np.bincount(partition, values) / counts).take(partition)) ** 2
            for values in samples.points.T[:2]
        )
        return np.bincount(groups, squares)

    within = sum_squared_deviations(cells) / np.maximum(sample_counts - keyframe_counts, 1)
    total = sum_squared_deviations(groups) / np.maximum(sample_counts - 1, 1)
    ratios = np.where(sample_counts > keyframe_counts, 1 - within / (total + 1e-30), 0)
    return np.clip(ratios, 0, 1), keyframe_counts


def build_suspects(
    reason: Reason,
    window: Window,
    samples: KeyframeSamples,
    groups: IntArray,
    confidences: FloatArray | float,
    config: ReviewConfig,
) -> Iterator[Suspect]:
    """Yield the groups whose score reaches `min_score`. `confidences` are the probabilities of an error."""
    point_counts = np.bincount(groups, samples.weights)
    scores = point_counts * confidences
    listed = np.argsort(-scores, kind="stable")[: config.max_suspect_count]
    listed = listed[scores[listed] >= config.min_score]
    candidate_rows = np.flatnonzero(np.isin(groups, listed))
    candidate_groups = groups.take(candidate_rows)
    for group in listed:
        rows = candidate_rows[candidate_groups == group]
        yield Suspect(
            reason,
            float(scores[group]),
            round(point_counts[group]),
            samples.points.take(rows, axis=0),
            window.frame_indices.take(samples.keyframes.take(rows)),
            int(samples.track_ids[rows[0]]),
        )

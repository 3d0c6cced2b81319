"""Group a frame's samples into clusters, and pool their evidence."""

from typing import NamedTuple

import numpy as np

from movesift.geometry.graphs import label_components, smooth_node_values
from movesift.geometry.points import compute_group_bounds
from movesift.geometry.voxels import compute_voxel_keys, find_adjacent_voxels, index_voxels
from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points, Vector
from movesift.runtime.jit import kernel
from movesift.segmentation.evidence.config import ClusteringConfig
from movesift.segmentation.evidence.votes import Evidence, compute_free_vote_margin

_f32 = np.float32


class ClusterStatistics(NamedTuple):
    """The float32 summaries of C clusters, from which tracks are built."""

    min_corners: Points  # (C, 3) of the bounding boxes, in the local frame
    max_corners: Points
    ground_clearance: FloatArray  # (C,) cells between the ground and the lowest sample
    sample_count: FloatArray  # (C,)
    motion_sum: FloatArray  # (C,) sums of the samples' scores
    static_sum: FloatArray
    absence_sum: FloatArray
    free_vote_margin: FloatArray  # (C,) see `compute_free_vote_margin`


def normalise_point_spacing(
    points: Points,
    sensor_position: Vector,
    profile: SensorProfile,
    config: ClusteringConfig,
    tilt_sine: float = 0.0,
) -> FloatArray:
    """Map (N, 3) local points to coordinates in which those of one object are at most about 1 apart.

    Horizontal distances are compressed logarithmically with range, and vertical ones by the beam spacing.

    Args:
        tilt_sine: Of the scanner's axis from the vertical. Tilted beams are apart horizontally.
    """
    pattern = profile.scan_pattern
    column_gap, beam_gap = (pattern.column_gap, pattern.beam_gap) if pattern else (0, 0)
    link_distance = config.link_distance_cells * profile.cell_size
    link_angle = max(
        config.link_angle_rad,
        config.link_column_gaps * column_gap,
        config.link_beam_gaps * beam_gap * tilt_sine,
    )
    rates = np.array([link_distance, link_angle / link_distance, config.link_beam_gaps * beam_gap], _f32)
    normalised_points = np.empty((len(points), 3), _f32)
    _compress_by_range(points, sensor_position.astype(_f32), rates, normalised_points)
    return normalised_points


def cluster_samples(normalised_points: FloatArray, evidence: Evidence, config: ClusteringConfig) -> Indices:
    """Return the (S,) cluster of each sample, given its (S, 3) coordinates from `normalise_point_spacing`.

    A cluster is a connected set of unit voxels. Where a moving object touches a static one, the scores are
    smoothed over the voxels, and the cluster is cut where they change sign. Along the cut, a sample with a
    high score stays with the moving object.
    """
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(normalised_points, 1))
    edges = find_adjacent_voxels(table)
    voxel_count = len(table.keys)
    components = label_components(edges, np.zeros(voxel_count, bool))

    sample_scores = config.motion_weight * evidence.motion_score - evidence.static_score
    voxel_scores = np.bincount(voxel_indices, sample_scores, voxel_count).astype(float, copy=False)
    # The more static a component is, the higher the threshold, so that flicker does not cut it.
    thresholds = -np.minimum(np.bincount(components, voxel_scores) / np.bincount(components), 0)
    smoothed_scores = smooth_node_values(edges, voxel_scores, config.smoothing_iterations)
    is_moving = smoothed_scores > thresholds.take(components)

    cluster_indices = np.empty(len(voxel_indices), np.int32)
    _assign_clusters(
        edges,
        is_moving,
        label_components(edges, is_moving),
        voxel_indices,
        sample_scores,
        config.min_boundary_score,
        np.zeros((2, voxel_count), np.int32),
        cluster_indices,
    )
    return cluster_indices


def summarise_clusters(
    points: Points, heights: FloatArray, cluster_indices: Indices, evidence: Evidence
) -> ClusterStatistics:
    """Pool (S, 3) local `points`, their (S,) `heights` in cells and their evidence by `cluster_indices`."""
    cluster_count = cluster_indices.max(initial=-1) + 1
    ground_clearance = np.full(cluster_count, np.inf, _f32)
    sums = np.zeros((4, cluster_count), _f32)
    scores = evidence.motion_score, evidence.static_score, evidence.absence_score
    _accumulate_statistics(cluster_indices, heights, *scores, ground_clearance, sums)
    min_corners, max_corners = compute_group_bounds(points, cluster_indices, cluster_count)
    sample_count, motion_sum, static_sum, absence_sum = sums
    margin = compute_free_vote_margin(evidence.votes, cluster_indices, cluster_count)
    return ClusterStatistics(
        min_corners, max_corners, ground_clearance, sample_count, motion_sum, static_sum, absence_sum, margin
    )


@kernel
def _compress_by_range(points: Points, sensor: Vector, rates: FloatArray, normalised: FloatArray) -> None:
    link_distance, link_growth, vertical_angle = rates
    for i in range(len(points)):
        x, y, z = points[i, 0] - sensor[0], points[i, 1] - sensor[1], points[i, 2] - sensor[2]
        distance = np.sqrt(x * x + y * y)
        growth = distance * link_growth
        scale = ((_f32(1) + np.log(growth)) / growth if growth > 1 else _f32(1)) / link_distance
        normalised[i, 0], normalised[i, 1] = x * scale, y * scale
        normalised[i, 2] = z / max(distance * vertical_angle, link_distance)


@kernel
def _assign_clusters(
    edges: Indices,
    is_moving: BoolArray,
    voxel_clusters: Indices,
    voxel_indices: Indices,
    sample_scores: FloatArray,
    min_boundary_score: float,
    scratch: IntArray,
    cluster_indices: Indices,
) -> None:
    """Give each sample its voxel's cluster or the one across a cut, and renumber the clusters densely."""
    opposite_clusters, ranks = scratch[0], scratch[1]
    for voxel in range(len(voxel_clusters)):
        opposite_clusters[voxel] = voxel_clusters[voxel]
    for edge in range(len(edges)):
        first, second = edges[edge, 0], edges[edge, 1]
        if is_moving[first] != is_moving[second]:
            opposite_clusters[first], opposite_clusters[second] = (
                voxel_clusters[second],
                voxel_clusters[first],
            )
    for i in range(len(voxel_indices)):
        voxel = voxel_indices[i]
        crosses_cut = sample_scores[i] > min_boundary_score and not is_moving[voxel]
        cluster_indices[i] = opposite_clusters[voxel] if crosses_cut else voxel_clusters[voxel]
        ranks[cluster_indices[i]] = 1
    for cluster in range(1, len(ranks)):
        ranks[cluster] += ranks[cluster - 1]
    for i in range(len(voxel_indices)):
        cluster_indices[i] = ranks[cluster_indices[i]] - 1


@kernel
def _accumulate_statistics(
    cluster_indices: Indices,
    heights: FloatArray,
    motion: FloatArray,
    static: FloatArray,
    absence: FloatArray,
    min_heights: FloatArray,
    sums: FloatArray,
) -> None:
    for i in range(len(cluster_indices)):
        cluster = np.uint32(cluster_indices[i])
        min_heights[cluster] = min(min_heights[cluster], heights[i])
        sums[0, cluster] += 1
        sums[1, cluster] += motion[i]
        sums[2, cluster] += static[i]
        sums[3, cluster] += absence[i]

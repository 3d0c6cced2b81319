"""Objects that move although most of their points appear static: the paper's future work on propagation.

Each gets the region that it occupies in any frame. The samples there, above the ground, are moving in all
frames.
"""

from typing import NamedTuple

import numpy as np

from movesift.geometry.points import compute_group_bounds
from movesift.geometry.voxels import VoxelTable, compute_voxel_keys, dilate_voxels, find_voxels, index_voxels
from movesift.preprocessing.sensor_profile import SensorMotion
from movesift.runtime.arrays import FloatArray, Points
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.evidence.config import ClusteringConfig
from movesift.segmentation.evidence.detection import NO_CLUSTER, ClusteredFrame, PackedClusters
from movesift.segmentation.tracking.accumulation import (
    TrackedFrames,
    accumulate_frames,
    split_elevated_samples,
)
from movesift.segmentation.tracking.cluster_labels import ClusterLabels
from movesift.segmentation.tracking.config import PropagationConfig
from movesift.segmentation.tracking.limb_detection import detect_articulated_objects
from movesift.segmentation.tracking.sliding_objects import detect_sliding_objects, detect_sliding_panels


class PropagationRegions(NamedTuple):
    """The voxels of each object, in the local frame."""

    voxel_tables: list[VoxelTable]
    voxel_size: float  # Metres


def find_propagation_regions(
    frames: TrackedFrames, clustering: ClusteringConfig, config: PropagationConfig
) -> PropagationRegions:
    """Return the regions of the objects that slide along their own surface, and of those that wave a limb."""
    profile = frames.scans.profile
    accumulation = accumulate_frames(frames, clustering, config)
    cloud, components, _ = accumulation
    sliding_objects = list(detect_sliding_objects(cloud, components, profile.cell_size, config))
    if profile.sensor_motion != SensorMotion.FIXED:
        max_sample_count = config.max_scene_fraction * len(cloud.points)
        sliding_objects = [rows for rows in sliding_objects if len(rows) < max_sample_count]
    is_remaining = np.ones(len(cloud.points), bool)
    for rows in sliding_objects:
        is_remaining[rows] = False
    has_visibility = profile.scan_pattern is not None
    panels = []
    if profile.sensor_motion == SensorMotion.FIXED:  # A turning sensor's field of view slides along a wall.
        # A depth camera's range tolerance exceeds the gap between a panel and its wall.
        requires_evidence = has_visibility and not profile.has_quadratic_noise
        for rows in detect_sliding_panels(
            accumulation, profile.cell_size, config.panels, requires_evidence=requires_evidence
        ):
            if is_remaining[rows].any():
                panels.append(rows)
                is_remaining[rows] = False
    other_points = cloud.points[is_remaining] if panels else cloud.points
    for rows in panels:  # A forearm also slides in a plane, and must remain for its body to be found.
        is_remaining[rows] |= np.ptp(cloud.points[rows], axis=0).max() < config.limbs.reach_m
    remainder = cloud if is_remaining.all() else cloud.select_samples(is_remaining)
    bodies = detect_articulated_objects(
        remainder, profile.cell_size, config.limbs, has_visibility=has_visibility
    )
    voxel_size = config.voxel_size_cells * profile.cell_size
    tables = [  # Where regions overlap, the later one applies.
        *(dilate_voxels(compute_voxel_keys(cloud.points[rows], voxel_size)) for rows in sliding_objects),
        *(_build_panel_region(cloud.points[rows], other_points, voxel_size) for rows in panels),
        *(dilate_voxels(compute_voxel_keys(points, voxel_size)) for points in bodies),
    ]
    return PropagationRegions(tables, voxel_size)


def _build_panel_region(points: Points, other_points: Points, voxel_size: float) -> VoxelTable:
    """Dilate the voxels of `points`, and omit those with more of `other_points`, such as a wall's."""
    table = dilate_voxels(compute_voxel_keys(points, voxel_size))
    own_counts, other_counts = (
        np.bincount(
            find_voxels(table, compute_voxel_keys(part, voxel_size)) + 1, minlength=len(table.keys) + 1
        )
        for part in (points, other_points)
    )
    return index_voxels(table.keys[own_counts[1:] >= other_counts[1:]])[0]


def propagate_labels(
    regions: PropagationRegions, frame: ClusteredFrame, labels: ClusterLabels
) -> PackedClusters:
    """Return the frame's clusters, with the samples of each region as one cluster that certainly moves."""
    original = frame.clusters
    cluster_indices = frame.cluster_indices.copy()
    candidates, _ = split_elevated_samples(frame, labels)
    keys = compute_voxel_keys(frame.points.take(candidates, axis=0), regions.voxel_size)
    for cluster, voxel_table in enumerate(regions.voxel_tables, start=len(original.sample_count)):
        cluster_indices[candidates[find_voxels(voxel_table, keys) >= 0]] = cluster

    rows = np.flatnonzero(cluster_indices != NO_CLUSTER)
    kept_clusters, cluster_indices[rows] = np.unique(cluster_indices[rows], return_inverse=True)
    min_corners, max_corners = compute_group_bounds(
        frame.points.take(rows, axis=0), cluster_indices[rows], len(kept_clusters)
    )
    sample_count = np.bincount(cluster_indices[rows]).astype(np.float32)

    def append_regions(values: FloatArray, region_value: float) -> FloatArray:
        return np.append(values, np.full(len(regions.voxel_tables), region_value, np.float32))[kept_clusters]

    def rescale_sums(sums: FloatArray, region_mean: float) -> FloatArray:
        return sample_count * append_regions(sums / original.sample_count, region_mean)

    clusters = ClusterStatistics(
        min_corners=min_corners,
        max_corners=max_corners,
        ground_clearance=append_regions(original.ground_clearance, 0),
        sample_count=sample_count,
        motion_sum=rescale_sums(original.motion_sum, 1),
        static_sum=rescale_sums(original.static_sum, 0),
        absence_sum=rescale_sums(original.absence_sum, 0),
        free_vote_margin=rescale_sums(original.free_vote_margin, 1),
    )
    return PackedClusters.pack_clusters(frame.is_intermittent, cluster_indices, clusters)

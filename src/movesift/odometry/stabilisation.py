"""Poses of a scanner that is shaken about one position: each scan is registered to the static background."""

from functools import cache, partial

import numpy as np

from movesift.geometry.points import select_spaced_indices, subsample_rows
from movesift.geometry.poses import transform_points_f32
from movesift.geometry.registration import MIN_REGISTRATION_POINTS, SurfaceCloud, downsample_points
from movesift.geometry.voxels import (
    compute_voxel_keys,
    compute_voxel_means,
    compute_voxel_overlap,
    index_voxels,
)
from movesift.odometry.config import DEFAULT_STABILISATION_CONFIG, StabilisationConfig
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import Points, Pose, Poses
from movesift.runtime.executors import WorkerPool


def is_motion_bounded(scans: ScanLoader, config: StabilisationConfig = DEFAULT_STABILISATION_CONFIG) -> bool:
    """Return whether distant frames overlap the middle one, when they are registered from the identity.

    Less overlap suffices if the frames around the middle one jitter, and none if they advance steadily.
    """
    cell_size = scans.profile.cell_size
    middle_index = (len(scans) - 1) // 2
    target = _load_target(scans, config, middle_index)
    target_points = scans.get_samples(middle_index).get_elevated_points()
    if target is None:
        return False

    @cache
    def register_frame(index: int) -> Pose:
        return _register_source(target, _load_source(scans, config, index), np.eye(4), cell_size, config)

    def compute_overlap(index: int) -> float:
        points = transform_points_f32(register_frame(index), scans.get_samples(index).get_elevated_points())
        return compute_voxel_overlap(points, target_points, config.overlap_voxel_size_cells * cell_size)

    radius = config.window_radius_frames
    window = range(max(middle_index - radius, 0), min(middle_index + radius + 1, len(scans)))
    positions = np.array([register_frame(index)[:3, 3] for index in window])
    step = _compute_median_difference(positions, order=1)
    has_jitter = len(positions) > 2 and _compute_median_difference(positions, order=2) > step
    if step > config.max_steady_step_cells * cell_size and not has_jitter:
        return False
    min_overlap = config.min_overlap_ratio
    if step <= config.strong_jitter_step_cells * cell_size:
        min_overlap = max(min_overlap, config.min_relative_overlap_ratio * compute_overlap(middle_index + 1))
    probe_indices = select_spaced_indices(len(scans), config.probe_count)
    return all(compute_overlap(index) > min_overlap for index in probe_indices)


def register_to_background(
    scans: ScanLoader,
    initial_poses: Poses,
    workers: WorkerPool,
    config: StabilisationConfig = DEFAULT_STABILISATION_CONFIG,
) -> Poses:
    """Register each scan to the surfaces that many frames contain.

    Args:
        initial_poses: (F, 4, 4) transforms from each scan to any common frame.

    Returns:
        (F, 4, 4) background_from_scan transforms. The background's frame is that of the middle scan.
    """
    middle_index = (len(scans) - 1) // 2
    initial_poses = np.linalg.inv(initial_poses[middle_index]) @ initial_poses
    if (middle_scan := _load_target(scans, config, middle_index)) is None:
        return initial_poses
    background = _build_background(scans, middle_scan, initial_poses, config) or middle_scan
    sources = workers.map_frames("Registration", partial(_load_source, scans, config), range(len(scans)))
    return np.array(
        [
            _register_source(background, source, initial_pose, scans.profile.cell_size, config)
            for source, initial_pose in zip(sources, initial_poses, strict=True)
        ]
    )


def _build_background(
    scans: ScanLoader, target: SurfaceCloud, initial_poses: Poses, config: StabilisationConfig
) -> SurfaceCloud | None:
    """Merge frames that are registered to `target`, and keep the persistent points; None if too few are."""
    cell_size = scans.profile.cell_size
    clouds = []
    for index in select_spaced_indices(len(scans), config.background_frame_count):
        source = _load_source(scans, config, index)
        pose = _register_source(target, source, initial_poses[index], cell_size, config)
        clouds.append(transform_points_f32(pose, downsample_points(scans.load_scan(index).points, cell_size)))
    points = np.concatenate(clouds)
    _, voxel_indices, _ = index_voxels(
        compute_voxel_keys(points, config.overlap_voxel_size_cells * cell_size)
    )
    indices_by_cloud = np.split(voxel_indices, np.cumsum([len(cloud) for cloud in clouds])[:-1])
    frame_counts = np.bincount(np.concatenate([np.unique(indices) for indices in indices_by_cloud]))
    persistent = points[frame_counts[voxel_indices] > len(clouds) / config.background_frame_divisor]
    if len(persistent) < MIN_REGISTRATION_POINTS:
        return None
    return SurfaceCloud(compute_voxel_means([persistent], config.target_voxel_size_cells * cell_size))


def _load_target(scans: ScanLoader, config: StabilisationConfig, index: int) -> SurfaceCloud | None:
    voxel_size = config.target_voxel_size_cells * scans.profile.cell_size
    points = downsample_points(scans.load_scan(index).points, voxel_size)
    return SurfaceCloud(points) if len(points) >= MIN_REGISTRATION_POINTS else None


def _load_source(scans: ScanLoader, config: StabilisationConfig, index: int) -> Points:
    voxel_size = config.source_voxel_size_cells * scans.profile.cell_size
    points = downsample_points(scans.load_scan(index).points, voxel_size)
    return subsample_rows(points, config.max_source_points)


def _register_source(
    target: SurfaceCloud, source: Points, initial_pose: Pose, cell_size: float, config: StabilisationConfig
) -> Pose:
    distances = np.array(config.correspondence_distances_cells) * cell_size
    return target.align_points(source, initial_pose, distances)


def _compute_median_difference(positions: Points, order: int) -> float:
    """Return the median norm of the finite differences: steps for `order` 1, their changes for 2."""
    return float(np.median(np.linalg.norm(np.diff(positions, order, axis=0), axis=1)))

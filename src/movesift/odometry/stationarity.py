"""Testing whether a sensor without poses is stationary.

A moving object changes a part of the scene, whereas a moving sensor changes all of it.
"""

from collections.abc import Iterator

import numpy as np

from movesift.geometry.points import compute_spread, select_spaced_indices, subsample_rows
from movesift.geometry.poses import transform_points
from movesift.geometry.registration import MIN_REGISTRATION_POINTS, SurfaceCloud, downsample_points
from movesift.odometry.bev_alignment import (
    FULL_YAW_RANGE_DEG,
    BevImage,
    estimate_planar_motion,
    find_displaced_pair,
    render_bev_image,
)
from movesift.odometry.config import DEFAULT_STATIONARITY_CONFIG, StationarityConfig
from movesift.odometry.observability import (
    ObservedMotion,
    UnobservableMotionError,
    classify_motion_by_surfels,
)
from movesift.odometry.parallax import is_foreground_motion
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.runtime.arrays import FloatArray, Points, Pose
from movesift.runtime.executors import submit_background


def is_sensor_stationary(scans: ScanLoader, config: StationarityConfig = DEFAULT_STATIONARITY_CONFIG) -> bool:
    """Decide by surfels if they are conclusive, and else by points.

    Raises:
        UnobservableMotionError: The scans would look the same at rest and in motion.
    """
    match classify_motion_by_surfels(scans, config):
        case ObservedMotion.STATIONARY:
            return True
        case ObservedMotion.MOVING:
            return False
        case ObservedMotion.UNOBSERVABLE:
            raise UnobservableMotionError(scans.recording.path)
        case ObservedMotion.INCONCLUSIVE:
            return _are_points_stationary(scans, config)


def _are_points_stationary(scans: ScanLoader, config: StationarityConfig) -> bool:
    """Test a few frames: for large motion by their bird's-eye views, and for small motion by registration."""
    probe_indices = select_spaced_indices(len(scans), config.probe_count)
    probes = {index: scans.load_scan(index).points for index in probe_indices}

    def render_frame(index: int) -> BevImage:
        points = probes[index] if index in probes else scans.load_scan(index).points
        return render_bev_image(points, scans.profile.cell_size, config.bev)

    large_motion = submit_background(
        find_displaced_pair, render_frame, probe_indices, config.min_spread_ratio, config.bev
    )
    has_small_motion = not all(
        is_foreground_motion(scans, *candidate, config)
        for candidate in _generate_small_motions(probes, scans.profile, config)
    )
    if not (pair := large_motion.result()) or has_small_motion:
        return not has_small_motion
    target, source = (scans.load_scan(index).points for index in pair)
    motion = estimate_planar_motion(source, target, scans.profile.cell_size, FULL_YAW_RANGE_DEG, config.bev)
    return is_foreground_motion(scans, *pair, motion, config)


def _generate_small_motions(
    probes: dict[int, Points], profile: SensorProfile, config: StationarityConfig
) -> Iterator[tuple[int, int, Pose]]:
    """Yield the middle probe's index, that of each probe that is displaced from it, and their motion."""
    voxel_size = config.voxel_size_cells * profile.cell_size
    clouds = {index: downsample_points(points, voxel_size) for index, points in probes.items()}
    indices = [index for index, cloud in clouds.items() if len(cloud) >= MIN_REGISTRATION_POINTS]
    if len(indices) < 2:
        return
    target_index = indices.pop(len(indices) // 2)
    target = SurfaceCloud(subsample_rows(clouds[target_index], config.max_target_points))
    distances = np.array(config.correspondence_distances_cells) * profile.cell_size
    for index in indices:
        source = subsample_rows(clouds[index], config.max_source_points)
        motion = target.align_points(source, np.eye(4), distances)
        if _is_displaced(target, source, transform_points(motion, source), profile, config):
            yield target_index, index, motion


def _is_displaced(
    target: SurfaceCloud, source: Points, aligned: Points, profile: SensorProfile, config: StationarityConfig
) -> bool:
    """Return whether registration gains significantly many inliers, from all over the scene."""
    cell_size = profile.cell_size
    tolerance = max(config.max_displacement_cells * cell_size, profile.noise)
    if np.median(np.linalg.norm(aligned - source, axis=1)) < tolerance:
        return False

    def compute_residuals(points: Points) -> FloatArray:
        to_point, to_plane = target.compute_distances(points)
        return np.where(to_point < config.max_plane_extent_cells * cell_size, to_plane, to_point)

    before, after = compute_residuals(source), compute_residuals(aligned)
    outlier_distance = config.outlier_to_inlier_distance_ratio * tolerance
    is_gained = (after < tolerance) & (before > outlier_distance)
    is_lost = (before < tolerance) & (after > outlier_distance)
    gained_count, lost_count = is_gained.sum(), is_lost.sum()
    return bool(
        gained_count - lost_count > config.min_gain_sigmas * np.sqrt(gained_count + lost_count)
        and compute_spread(source[is_gained]) > config.min_spread_ratio * compute_spread(source)
    )

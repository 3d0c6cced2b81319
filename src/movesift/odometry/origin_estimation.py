"""Recovering the sensor's positions from scans that are stored in the world frame.

Consecutive points of a scan have almost the same azimuth. Where they are far apart, as across a silhouette,
the horizontal line through them passes the sensor. The sensor's height is where the rays form a lattice.
"""

from functools import partial

import numpy as np

from movesift.geometry.points import select_spaced_indices, select_valid_points, subsample_rows
from movesift.geometry.poses import make_pose, transform_points
from movesift.geometry.scan_pattern import measure_scan_pattern
from movesift.odometry.config import DEFAULT_ORIGIN_ESTIMATION_CONFIG, OriginEstimationConfig
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import Points, Vector
from movesift.runtime.executors import WorkerPool

_CENTROID_SAMPLE_SIZE = 1000
_GROUND_SAMPLE_SIZE = 2000


def measure_centroid_drift(
    scans: ScanLoader, config: OriginEstimationConfig = DEFAULT_ORIGIN_ESTIMATION_CONFIG
) -> float:
    """Return how far the scans' centroids, as 10% trimmed means, are apart along any axis, in cells.

    A scan is densest around its sensor, so this reveals travel even if the scene is stationary.
    """
    centroids = []
    for index in select_spaced_indices(len(scans), config.drift_probe_count):
        coordinates = np.sort(subsample_rows(scans.load_scan(index).points, _CENTROID_SAMPLE_SIZE), axis=0)
        if (count := len(coordinates)) >= config.min_centroid_points:
            centroids.append(coordinates[count // 10 : -count // 10].mean(axis=0))
    return float(np.ptp(centroids, axis=0).max() / scans.profile.cell_size) if centroids else 0.0


def estimate_sensor_origins(
    scans: ScanLoader, workers: WorkerPool, config: OriginEstimationConfig = DEFAULT_ORIGIN_ESTIMATION_CONFIG
) -> Points | None:
    """Return the (F, 3) sensor positions in the world frame; None unless the scan pattern confirms them."""
    if (height := _estimate_sensor_height(scans, config)) is None:
        return None
    estimate_position = partial(_estimate_ground_position, scans, config)
    positions = np.array(list(workers.map_frames("Localisation", estimate_position, range(len(scans)))))
    is_solved = np.isfinite(positions).all(axis=1)
    if is_solved.mean() < config.min_solved_frame_ratio:
        return None
    times = scans.recording.times
    positions = np.column_stack([np.interp(times, times[is_solved], axis[is_solved]) for axis in positions.T])
    world_from_local = scans.profile.world_from_local
    return transform_points(world_from_local, positions) + height * world_from_local[:3, 2]


def _estimate_sensor_height(scans: ScanLoader, config: OriginEstimationConfig) -> float | None:
    """Return the metres above the ground from which every probed scan has a confirmed pattern, or None."""
    world_from_local = scans.profile.world_from_local
    clouds = []  # With the world's axes, and the origin on the ground under the sensor
    for index in select_spaced_indices(len(scans), config.probe_count):
        position = _estimate_ground_position(scans, config, index)
        if np.isfinite(position).all():
            centred_from_world = make_pose(-transform_points(world_from_local, position[None])[0])
            clouds.append(select_valid_points(scans.recording[index].points, centred_from_world)[1])
    if len(clouds) < 2:
        return None
    up = world_from_local[:3, 2]

    def score_height(height: float) -> float:
        return measure_scan_pattern(height * up, clouds[0]).compute_score()

    cell_size = scans.profile.cell_size
    height = max(cell_size * np.array(config.heights_cells), key=score_height)
    height = max(height + cell_size * np.array(config.height_corrections_cells), key=score_height)
    return (
        height if all(measure_scan_pattern(height * up, cloud).is_confirmed() for cloud in clouds) else None
    )


def _estimate_ground_position(scans: ScanLoader, config: OriginEstimationConfig, index: int) -> Vector:
    """Return the point on the ground under the sensor, in the local frame; NaN if the lines do not meet."""
    points = scans.load_scan(index).points
    cell_size = scans.profile.cell_size
    steps = np.diff(points[:, :2], axis=0)
    lengths = np.hypot(*steps.T)
    jumps = subsample_rows(np.flatnonzero(lengths > config.min_jump_cells * cell_size), config.max_line_count)
    if len(jumps) < config.min_line_count:
        return np.full(3, np.nan)

    # Intersect the lines `normals @ xy = offsets` by iteratively reweighted least squares.
    normals = steps[jumps, ::-1] * [1, -1] / lengths[jumps, None]
    offsets = (normals * points[jumps, :2]).sum(axis=1)
    sample = subsample_rows(points, _GROUND_SAMPLE_SIZE)
    xy = np.median(sample[:, :2], axis=0)
    for scale in cell_size * np.geomspace(config.initial_scale_cells, 1, config.iteration_count):
        residuals = offsets - normals @ xy
        weighted_normals = normals.T / (1 + (residuals / scale) ** 2) ** 2
        xy = xy + np.linalg.solve(weighted_normals @ normals + 1e-6 * np.eye(2), weighted_normals @ residuals)
    if np.mean(np.abs(residuals) < config.inlier_distance_cells * cell_size) < config.min_inlier_ratio:
        return np.full(3, np.nan)

    nearest_third = np.argsort(np.hypot(*(sample[:, :2] - xy).T))[: len(sample) // 3]
    return np.append(xy, np.quantile(sample[nearest_third, 2], config.ground_quantile))

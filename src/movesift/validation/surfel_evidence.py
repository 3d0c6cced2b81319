"""A second opinion on a scanner's poses, from surfels, which degenerate geometry cannot mislead.

In a tunnel or on an open road the points overlap best at zero motion, because the rings move with the sensor.
"""

from collections.abc import Iterator

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.points import select_valid_points
from movesift.odometry.config import DEFAULT_REGISTRATION_CONFIG
from movesift.odometry.surfel_registration import SurfelMap, measure_displacement
from movesift.odometry.surfels import Surfels, extract_surfels
from movesift.preprocessing.config import DEFAULT_SENSOR_PROFILE_CONFIG
from movesift.preprocessing.sensor_profile import estimate_cell_size
from movesift.runtime.arrays import Pose, Poses
from movesift.validation.config import PoseValidationConfig
from movesift.validation.overlap import FramePair
from movesift.validation.pose_conventions import PoseHypothesis


def is_repair_supported(
    recording: Recording, hypothesis: PoseHypothesis, pairs: list[FramePair], config: PoseValidationConfig
) -> bool:
    """Return whether the scans refute the given poses, or surfaces facing the difference favour a repair."""
    net_support = 0.0
    for pair, target, source in _load_surfel_pairs(recording, pairs):
        given_pose = _compute_relative_pose(pair, recording.get_poses_or_identity())
        if (
            target.measure_inlier_areas(source, given_pose).sum()
            < config.min_plausible_inlier_ratio * source.areas.sum()
        ):
            return True
        repaired_pose = _compute_relative_pose(pair, hypothesis.world_from_sensor)
        repair_support, given_support = target.compare_poses(source, repaired_pose, given_pose)
        net_support += repair_support - given_support
    return net_support > DEFAULT_REGISTRATION_CONFIG.strong_support_cells2 * len(pairs)


def is_refinement_possible(
    recording: Recording, pairs: list[FramePair], config: PoseValidationConfig
) -> bool:
    """Return whether a small correction of the given poses aligns most pairs."""
    aligned_count = 0
    for pair, target, source in _load_surfel_pairs(recording, pairs):
        given_pose = _compute_relative_pose(pair, recording.get_poses_or_identity())
        pose = target.register_scan(source, given_pose).map_from_scan
        correction = measure_displacement(source, given_pose, pose)
        if correction <= config.max_refinement_cells * target.cell_size:
            inlier_areas = target.measure_inlier_areas(source, pose)
            _, areas, total_areas = target.measure_support(source, pose, inlier_areas)
            is_observable = total_areas >= target.config.max_traffic_area_cells2
            is_confirmed = areas >= config.min_plausible_inlier_ratio * total_areas
            aligned_count += bool(is_observable.any() and is_confirmed[is_observable].all())
    return 2 * aligned_count > len(pairs)


def _load_surfel_pairs(
    recording: Recording, pairs: list[FramePair]
) -> Iterator[tuple[FramePair, SurfelMap, Surfels]]:
    """Yield each pair with the surfels of its target and its source, in their sensor frames."""
    for pair in pairs:
        cell_size = estimate_cell_size(
            min(pair.target.radius, DEFAULT_SENSOR_PROFILE_CONFIG.max_radius_m), 0, None
        )
        target, source = (
            extract_surfels(select_valid_points(recording[index].points, np.eye(4))[1], cell_size)
            for index in (pair.target_index, pair.source_index)
        )
        yield pair, SurfelMap(target, cell_size), source


def _compute_relative_pose(pair: FramePair, world_from_sensor: Poses) -> Pose:
    return np.linalg.inv(world_from_sensor[pair.target_index]) @ world_from_sensor[pair.source_index]

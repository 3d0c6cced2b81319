"""Testing whether given poses fit the scans closely enough to be used unchanged.

Poses in this module are local_from_scan. Under the given poses, that is the translation to the viewpoint.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import compute_rotation_angle, invert_pose, make_pose
from movesift.odometry.config import RefinementConfig
from movesift.odometry.surfel_registration import SurfelMap, measure_displacement
from movesift.odometry.surfels import Surfels, get_viewpoint, load_surfels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.runtime.arrays import Pose, Poses
from movesift.runtime.executors import WorkerPool, map_cooperatively
from movesift.runtime.spill import SpillList


class PoseCorrection(NamedTuple):
    """The largest differences between given and refined poses."""

    translation_m: float
    rotation_deg: float


class Probes(NamedTuple):
    """The frames on which poses are tested, and revisits are registered."""

    frame_indices: list[int]
    given_poses: Poses  # Of all frames
    surfels: Sequence[Surfels]


def is_refinable(profile: SensorProfile) -> bool:
    """Return whether the sensor is a scanner that moves. A camera's evidence comes from its own tracker."""
    return not profile.image_shape and profile.sensor_motion != SensorMotion.FIXED


def load_probes(scans: ScanLoader, workers: WorkerPool, config: RefinementConfig) -> Probes:
    """Load evenly spaced frames, and that of the largest acceleration: an error may last one frame."""
    poses = scans.local_from_sensor
    accelerations = np.linalg.norm(np.diff(poses[:, :3], 2, axis=0), axis=(1, 2))
    indices = sorted(
        {
            *range(0, len(poses), config.probe_stride_frames),
            len(poses) - 1,
            *(np.argsort(accelerations)[-1:] + 1).tolist(),
        }
    )
    return Probes(
        indices,
        np.array([make_pose(get_viewpoint(scans, index)) for index in range(len(scans))]),
        SpillList(workers.map_frames("Pose check", partial(load_surfels, scans), indices)).get_items(),
    )


def do_poses_fit(probes: Probes, cell_size: float, config: RefinementConfig) -> bool:
    """Return whether the given poses align consecutive probes, distant ones and revisits."""
    poses = probes.given_poses[probes.frame_indices]
    pairs = [
        *pairwise(range(len(poses))),
        *pairwise(range(0, len(poses), config.long_pair_stride_probes)),
        *find_revisits(poses, cell_size, config),
    ]

    def check_pair(pair: tuple[int, int]) -> bool:
        target, source = pair
        target_from_source = invert_pose(poses[target]) @ poses[source]
        target_map = SurfelMap(probes.surfels[target], cell_size)
        return is_misfit(target_map, probes.surfels[source], target_from_source, config)

    return not any(map_cooperatively(check_pair, pairs))


def is_misfit(target: SurfelMap, source: Surfels, target_from_source: Pose, config: RefinementConfig) -> bool:
    """Return whether registration moves a scan beyond the evidence's tolerance, and clearly improves it."""
    given_area = target.measure_inlier_areas(source, target_from_source).sum()
    if given_area >= config.min_inlier_fraction * source.areas.sum():
        return False
    registration = target.register_scan(source, target_from_source)
    tolerance = config.max_displacement_cells * target.cell_size
    tolerance += config.max_drift_ratio * float(np.linalg.norm(target_from_source[:3, 3]))
    displacement = measure_displacement(source, target_from_source, registration.map_from_scan)
    return bool(
        displacement > tolerance and given_area < config.min_inlier_fraction * registration.inlier_area
    )


def find_revisits(poses: Poses, cell_size: float, config: RefinementConfig) -> Iterator[tuple[int, int]]:
    """Yield the index of the nearest pose of an earlier pass, and that of each pose that has one."""
    positions = poses[:, :3, 3] / cell_size
    path_lengths = np.cumsum(np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1))
    for index, position in enumerate(positions):
        earlier_count = np.searchsorted(path_lengths, path_lengths[index] - config.min_revisit_path_cells)
        distances = np.linalg.norm(positions[:earlier_count] - position, axis=1)
        if distances.min(initial=np.inf) < config.revisit_distance_cells:
            yield int(distances.argmin()), index


def measure_pose_correction(given: Poses, refined: Poses) -> PoseCorrection:
    """Compare two (F, 4, 4) world_from_sensor trajectories."""
    translation = np.linalg.norm(refined[:, :3, 3] - given[:, :3, 3], axis=1).max()
    return PoseCorrection(float(translation), float(np.degrees(compute_rotation_angle(given, refined).max())))

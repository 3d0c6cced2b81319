"""Refinement of given poses from the past alone. Poses are local_from_scan, as in `pose_check`.

The given poses are used unchanged, and tested on a few frames, until one test fails. From then on every scan
is registered, and the path is steered slowly back to the given one.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose, make_pose, pose_to_twist, twist_to_pose
from movesift.odometry.config import DEFAULT_REFINEMENT_CONFIG, RefinementConfig
from movesift.odometry.pose_check import is_misfit
from movesift.odometry.scan_matcher import ScanMatcher
from movesift.odometry.surfel_registration import SurfelMap, measure_displacement
from movesift.odometry.surfels import Surfels, get_viewpoint, load_surfels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import Pose, Vector


class _Probe(NamedTuple):
    surfel_map: SurfelMap
    given_pose: Pose


@dataclass(frozen=True)
class OnlineRefiner:
    """The state after a frame. It is a value, so a caller may discard a step.

    Attributes:
        matcher: None while the given poses fit.
        local_from_map: Where steering has moved the matcher's map.
        verified_velocity_change: The largest difference between two steps that proved to be real motion, in
            metres. Only a larger one is tested at once; the next probe tests the others.
    """

    given_pose: Pose
    given_step: Pose  # previous_sensor_from_sensor
    probes: tuple[_Probe, ...]  # The oldest first
    config: RefinementConfig
    frame_count: int = 0
    matcher: ScanMatcher | None = None
    local_from_map: Pose = field(default_factory=make_pose)
    verified_velocity_change: float = 0.0

    @classmethod
    def start_at(
        cls, scans: ScanLoader, index: int, config: RefinementConfig = DEFAULT_REFINEMENT_CONFIG
    ) -> OnlineRefiner:
        """Begin with a frame whose given pose defines the world frame."""
        pose = make_pose(get_viewpoint(scans, index))
        probe = _Probe(SurfelMap(load_surfels(scans, index), scans.profile.cell_size), pose)
        return cls(pose, np.eye(4), (probe,), config)

    def refine_pose(self, scans: ScanLoader, index: int) -> OnlineRefiner:
        """Return the state after frame `index`. `scans` holds it and its predecessor, at the given poses."""
        pose = make_pose(get_viewpoint(scans, index))
        step = invert_pose(scans.local_from_sensor[index - 1]) @ scans.local_from_sensor[index]
        refiner = replace(self, given_pose=pose, given_step=step, frame_count=self.frame_count + 1)
        if self.matcher:
            return refiner._track_scan(self.matcher, load_surfels(scans, index), self.given_pose)
        is_probe = refiner.frame_count % self.config.probe_stride_frames == 0
        velocity_change = measure_displacement(self.probes[-1].surfel_map.surfels, step, self.given_step)
        tolerance = self.config.max_displacement_cells * scans.profile.cell_size
        is_jump = velocity_change > max(tolerance, self.verified_velocity_change)
        if not (is_probe or refiner.frame_count in (2, 4) or is_jump):
            return refiner
        scan, cell_size = load_surfels(scans, index), scans.profile.cell_size
        # Drift shows best against the oldest probe, and a jump is corrected best from the newest.
        newest = self.probes[-1]
        for probe in [newest, self.probes[0]][: len(self.probes)]:
            if is_misfit(probe.surfel_map, scan, invert_pose(probe.given_pose) @ pose, self.config):
                matcher = ScanMatcher.start_map(
                    newest.surfel_map.surfels, newest.given_pose, cell_size, self.config.matcher
                )
                return refiner._track_scan(matcher, scan, newest.given_pose)
        if refiner.frame_count > 1:  # The first step follows none.
            refiner = replace(
                refiner, verified_velocity_change=max(velocity_change, self.verified_velocity_change)
            )
        if not is_probe:
            return refiner
        probes = (*self.probes, _Probe(SurfelMap(scan, cell_size), pose))
        return replace(refiner, probes=probes[-self.config.long_pair_stride_probes :])

    def get_world_from_sensor(self, scans: ScanLoader, index: int) -> Pose:
        """Return the refined (4, 4) pose of the latest frame, which is frame `index` of `scans`."""
        local_from_scan = (
            self.local_from_map @ self.matcher.last.map_from_scan if self.matcher else self.given_pose
        )
        scan_from_sensor = invert_pose(self.given_pose) @ scans.local_from_sensor[index]
        return scans.profile.world_from_local @ local_from_scan @ scan_from_sensor

    def _track_scan(self, matcher: ScanMatcher, scan: Surfels, previous_given_pose: Pose) -> OnlineRefiner:
        previous_position = (self.local_from_map @ matcher.last.map_from_scan)[:3, 3]
        matcher = matcher.track_scan(scan, invert_pose(previous_given_pose) @ self.given_pose)
        pose = self.local_from_map @ matcher.last.map_from_scan
        steering = compute_steering(
            pose, self.given_pose, pose[:3, 3] - previous_position, matcher.cell_size, self.config
        )
        return replace(self, matcher=matcher, local_from_map=steering @ self.local_from_map, probes=())


def compute_steering(
    pose: Pose, given_pose: Pose, travel: Vector, cell_size: float, config: RefinementConfig
) -> Pose:
    """Return a small motion that bends the path towards the given one, after a step of `travel` metres.

    Heading and pitch follow the error of position, critically damped, because the given attitude may have a
    mounting error. Only the roll about the path follows that attitude.
    """
    distance = float(np.linalg.norm(travel))
    direction = travel / (distance + 1e-30)
    steering_distance = config.steering_distance_cells * cell_size
    error = pose_to_twist(given_pose @ invert_pose(pose), pose[:3, 3]) / steering_distance
    rotation = np.cross(direction, error[3:]) / steering_distance + direction * (direction @ error[:3])
    rates = [
        _limit_length(rotation, config.max_steering_rad_per_cell / cell_size),
        _limit_length(2 * error[3:], config.max_steering_translation_ratio),
    ]
    return twist_to_pose(distance * np.concatenate(rates), pose[:3, 3])


def _limit_length(vector: Vector, max_length: float) -> Vector:
    return vector * min(1, max_length / (float(np.linalg.norm(vector)) + 1e-30))

"""LiDAR odometry: scan matching whose prior is a constant velocity."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.geometry.deskew import deskew_points
from movesift.geometry.poses import invert_pose, make_pose, pose_to_twist, twist_to_pose
from movesift.odometry.config import DEFAULT_MATCHER_CONFIG, DEFAULT_REGISTRATION_CONFIG, ScanMatcherConfig
from movesift.odometry.observability import UnobservableMotionError
from movesift.odometry.scan_matcher import ScanMatcher, search_pose
from movesift.odometry.surfel_registration import SurfelMap
from movesift.odometry.surfels import Surfels, get_viewpoint, load_surfels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import Indices, Pose, Poses, Twist
from movesift.runtime.executors import WorkerPool

_ORIGIN = np.zeros(3)


class Trajectory(NamedTuple):
    """The estimated motion of a sensor."""

    poses: Poses  # (F, 4, 4) map_from_scan, where a scan is in the local frame as `ScanLoader` returns it
    lost_frames: Indices  # Frames whose pose is unreliable


@dataclass(frozen=True)
class LidarOdometry:
    """The state after a scan. The map frame is the scan frame of the first one.

    Attributes:
        velocity: The twist per unit of time. Directions that a scan does not determine keep it.
    """

    matcher: ScanMatcher
    velocity: Twist

    @classmethod
    def start_at(
        cls,
        scan: Surfels,
        cell_size: float,
        velocity: Twist | None = None,
        config: ScanMatcherConfig = DEFAULT_MATCHER_CONFIG,
    ) -> LidarOdometry:
        """Begin with one scan, at rest unless its `velocity` is known."""
        velocity = np.zeros(6) if velocity is None else velocity
        return cls(
            ScanMatcher.start_map(_deskew_surfels(scan, velocity), np.eye(4), cell_size, config), velocity
        )

    @property
    def map_from_scan(self) -> Pose:
        """The (4, 4) pose of the latest scan."""
        return self.matcher.last.map_from_scan

    @property
    def is_reliable(self) -> bool:
        """Whether the latest scan determined every direction of its pose."""
        return not self.matcher.last.degenerate_count

    def register_scan(self, scan: Surfels, elapsed_time: float) -> LidarOdometry:
        """Return the state after a scan that is `elapsed_time` later, and not yet deskewed."""
        predicted_step = twist_to_pose(self.velocity * elapsed_time, _ORIGIN)
        matcher = self.matcher.track_scan(_deskew_surfels(scan, self.velocity), predicted_step)
        return replace(self, matcher=matcher, velocity=pose_to_twist(matcher.step, _ORIGIN) / elapsed_time)


def estimate_trajectory(
    scans: ScanLoader, workers: WorkerPool, config: ScanMatcherConfig = DEFAULT_MATCHER_CONFIG
) -> Trajectory:
    """Run the odometry over a whole recording that has no poses.

    Raises:
        UnobservableMotionError: Too few frames determine their whole pose.
    """
    velocity = _estimate_initial_velocity(scans, config)
    surfels = workers.map_frames("Odometry", partial(load_surfels, scans), range(len(scans)))
    odometry = LidarOdometry.start_at(next(surfels), scans.profile.cell_size, velocity, config)
    poses = [odometry.map_from_scan]
    is_reliable = [True]
    observed_count = 0
    for scan, elapsed_time in zip(surfels, np.diff(scans.recording.times), strict=True):
        odometry = odometry.register_scan(scan, elapsed_time)
        poses.append(odometry.map_from_scan)
        is_reliable.append(odometry.is_reliable)
        observed_count += (
            odometry.matcher.last.min_support >= DEFAULT_REGISTRATION_CONFIG.strong_support_cells2
        )
    if observed_count < config.min_observed_frame_ratio * (len(scans) - 1):
        raise UnobservableMotionError(scans.recording.path)
    local_from_map = make_pose(get_viewpoint(scans, 0))
    local_poses = local_from_map @ np.array(poses) @ invert_pose(local_from_map)
    return Trajectory(local_poses, np.flatnonzero(np.logical_not(is_reliable)))


def _estimate_initial_velocity(scans: ScanLoader, config: ScanMatcherConfig) -> Twist | None:
    """The velocity at the earliest probe that determines it. A drive may begin in degenerate geometry."""
    times = scans.recording.times
    for index in np.unique(np.geomspace(1, len(scans) - 1, config.velocity_probe_count).round().astype(int)):
        target = SurfelMap(load_surfels(scans, index - 1), scans.profile.cell_size)
        registration = search_pose(target, load_surfels(scans, index), np.eye(4), config=config)
        if registration.min_support >= target.config.strong_support_cells2:
            return pose_to_twist(registration.map_from_scan, _ORIGIN) / (times[index] - times[index - 1])
    return None


def _deskew_surfels(scan: Surfels, velocity: Twist) -> Surfels:
    return scan._replace(centres=deskew_points(scan.centres, scan.time_offsets, velocity, _ORIGIN))

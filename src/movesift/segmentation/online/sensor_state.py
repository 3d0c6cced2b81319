"""What the online segmenter has measured of the sensor, and how each frame updates it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from movesift.core.frame import Frame, check_depth_unit, find_valid_rows
from movesift.geometry.ground import GroundModel
from movesift.geometry.poses import invert_pose, transform_points
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import (
    SensorMotion,
    SensorProfile,
    classify_sensor_motion,
    estimate_sensor_profile,
)
from movesift.runtime.arrays import Pose
from movesift.runtime.executors import open_worker_pool
from movesift.segmentation.config import Settings
from movesift.segmentation.online.config import SensorMotionConfig
from movesift.segmentation.online.ego_estimator import OnlineEgoEstimator
from movesift.segmentation.online.frame_pair import build_pose_pair
from movesift.segmentation.online.pose_estimator import OnlinePoseEstimator

_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass
class SensorState:
    """The sensor's profile and pose. Only `pose_estimator` is modified in place."""

    profile: SensorProfile
    pose_estimator: OnlinePoseEstimator
    ground: GroundModel | None  # Of the first frame. It applies until the sensor travels.
    recent_poses: tuple[Pose, ...] = ()  # world_from_sensor. Empty if the next frame is at the current pose.
    # Of the frame that was measured. None once a background is established, which is never measured again.
    measured_point_count: int | None = None
    ego: OnlineEgoEstimator = OnlineEgoEstimator()  # noqa: RUF009 - immutable

    @classmethod
    def measure_first_frame(cls, frame: Frame, settings: Settings, *, is_moving: bool) -> Self:
        """Estimate the profile and the ground from one frame. `is_moving` skips the tests for motion."""
        check_depth_unit(frame)
        pose = np.eye(4) if frame.pose is None else frame.pose
        profile = _estimate_profile(frame, pose, pose, settings)
        ground = ScanLoader(build_pose_pair(frame, pose, pose), profile).with_shared_ground().shared_ground
        return cls(
            profile,
            OnlinePoseEstimator(frame, pose, is_moving=is_moving),
            ground,
            (),
            _count_valid_points(frame),
        )

    def is_first_frame_incomplete(self, frame: Frame, frame_count: int, config: SensorMotionConfig) -> bool:
        """Return whether `frame` shows that the stream began within a sweep, so that the profile is wrong."""
        if self.measured_point_count is None or frame_count > config.startup_frames:
            return False
        return self.measured_point_count < config.min_complete_ratio * _count_valid_points(frame)

    def create_checkpoint(self) -> Self:
        """Return a copy that a rejected frame leaves unchanged."""
        return replace(self, pose_estimator=self.pose_estimator.create_checkpoint())

    def restart_pose_estimator(self, *, is_moving: bool) -> None:
        """Discard the odometry, and estimate the next pose from the latest frame."""
        pose = self.pose_estimator.world_from_sensor
        self.pose_estimator = OnlinePoseEstimator(self.pose_estimator.anchor_frame, pose, is_moving=is_moving)
        self.recent_poses += (pose,)
        self.measured_point_count = None

    def change_world_frame(self, world_from_sensor: Pose) -> None:
        """Adopt the world frame in which the sensor has this pose now. The local frame is unaffected."""
        world_from_old_world = world_from_sensor @ invert_pose(self.pose_estimator.world_from_sensor)
        self.profile = self.profile._replace(
            world_from_local=world_from_old_world @ self.profile.world_from_local
        )
        self.pose_estimator = OnlinePoseEstimator(self.pose_estimator.anchor_frame, world_from_sensor)
        self.recent_poses = ()

    def update_profile(self, frame: Frame, settings: Settings, config: SensorMotionConfig) -> None:
        """Classify the sensor's motion up to `frame`, whose pose is estimated. It never reverts to fixed."""
        pose = self.pose_estimator.world_from_sensor
        self.recent_poses = (*self.recent_poses, pose)[-config.pose_window_frames :]
        if self.profile.sensor_motion == SensorMotion.TRAVELLING:
            return
        scene_centre = self.profile.world_from_local[None, :3, 3]
        centre = transform_points(invert_pose(self.recent_poses[0]), scene_centre)[0]
        motion = classify_sensor_motion(
            np.array(self.recent_poses), centre, self.profile.cell_size, is_online=True
        )
        if motion != SensorMotion.FIXED:
            self.profile = self.profile._replace(sensor_motion=motion)
        if motion == SensorMotion.TRAVELLING and not self.profile.scan_pattern and settings.see_through:
            # A travelling sensor needs rays, even from an unconfirmed origin. A half turn marks it as such.
            travelling = _estimate_profile(frame, _HALF_TURN @ pose, pose, settings)
            if travelling.scan_pattern:
                self.profile = self.profile._replace(
                    scan_pattern=travelling.scan_pattern, is_dense=travelling.is_dense, noise=0.0
                )


def _count_valid_points(frame: Frame) -> int:
    return int(np.count_nonzero(find_valid_rows(frame.points)))


def _estimate_profile(
    frame: Frame, world_from_previous: Pose, world_from_current: Pose, settings: Settings
) -> SensorProfile:
    pair = build_pose_pair(frame, world_from_previous, world_from_current)
    with open_worker_pool(None) as workers:
        return estimate_sensor_profile(pair, workers, cell_size=settings.cell, use_rays=settings.see_through)

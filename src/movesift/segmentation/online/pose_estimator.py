"""The sensor's pose, frame by frame: given and perhaps refined, fixed, or estimated by odometry."""

from copy import copy
from typing import NamedTuple, Protocol, Self

from movesift.core.frame import Frame
from movesift.geometry.poses import invert_pose, make_pose
from movesift.odometry.lidar import LidarOdometry
from movesift.odometry.observability import UnobservableMotionError
from movesift.odometry.online_refinement import OnlineRefiner
from movesift.odometry.pose_check import is_refinable
from movesift.odometry.stationarity import is_sensor_stationary
from movesift.odometry.surfels import get_viewpoint, load_surfels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.runtime.arrays import LabelImage, Pose
from movesift.segmentation.online.config import SensorMotionConfig
from movesift.segmentation.online.frame_pair import CURRENT_INDEX, build_frame_pair, build_pose_pair


class _PoseEstimate(NamedTuple):
    world_from_sensor: Pose
    is_reliable: bool
    motion_mask: LabelImage | None = None


class _Odometry(Protocol):
    def register_frame(self, frame: Frame, time_step: float) -> _PoseEstimate:
        """Estimate the pose of the next frame."""

    def create_checkpoint(self) -> Self:
        """Return an odometry that a rejected frame leaves unchanged."""


class OnlinePoseEstimator:
    """A sensor without poses is assumed fixed until a test shows motion, and is then tracked by odometry.

    Attributes:
        anchor_frame: A copy of a frame that was taken at `world_from_sensor`.
        world_from_sensor: (4, 4) the latest pose.
        is_moving: Poses are estimated for the frames that have none.
        is_reliable: False if the odometry failed, and the latest pose is extrapolated.
    """

    def __init__(self, anchor_frame: Frame, world_from_sensor: Pose, *, is_moving: bool = False) -> None:
        self.anchor_frame = _copy_frame(anchor_frame)
        self.world_from_sensor = world_from_sensor
        self.is_moving = is_moving
        self.is_reliable = True
        self._refiner: OnlineRefiner | None = None  # Started when given poses first move
        self._frame_count = 0
        self._last_test_frame = 0
        self._odometry: _Odometry | None = None  # Started when the sensor first moves

    @property
    def has_refined_poses(self) -> bool:
        """Whether the given poses have stopped fitting the scans, so that they are being refined."""
        return bool(self._refiner and self._refiner.matcher)

    @property
    def is_estimating(self) -> bool:
        """Whether the latest pose comes from odometry or refinement, and is neither given nor fixed."""
        return bool(self._odometry) or self.has_refined_poses

    def update_pose(
        self,
        frame: Frame,
        profile: SensorProfile,
        time_step: float,
        config: SensorMotionConfig,
        *,
        has_scene_changed: bool,
        refine_poses: bool,
    ) -> LabelImage | None:
        """Advance to `frame`, and return its (H, W) motion mask if the sensor is a moving camera.

        Args:
            has_scene_changed: Much of the previous frame appeared to move, so the sensor is tested sooner.
            refine_poses: Treat given poses as a prior.
        """
        is_test_due = self._is_test_due(frame, has_scene_changed, config)
        self._frame_count += 1
        if is_test_due:
            self.is_moving = self._has_sensor_moved(frame, profile, time_step)
            self._last_test_frame = self._frame_count

        self._odometry = self._odometry or self._start_odometry(frame, profile)
        motion_mask = None
        if self._odometry:
            self.world_from_sensor, self.is_reliable, motion_mask = self._odometry.register_frame(
                frame, time_step
            )
        if frame.pose is not None:
            self.world_from_sensor = frame.pose
            self.is_reliable = True
            if refine_poses and is_refinable(profile):
                self._refine_pose(frame, frame.pose, profile, time_step)
        if self._odometry or frame.pose is not None:
            self.anchor_frame = _copy_frame(frame)
        return motion_mask

    def predict_pose(
        self,
        frame: Frame,
        profile: SensorProfile,
        config: SensorMotionConfig,
        *,
        has_scene_changed: bool,
        refine_poses: bool,
    ) -> Pose | None:
        """Return the pose of `frame` if `update_pose` would only test it, which is slow. Else return None."""
        if self.is_estimating or not self.is_reliable:
            return None
        if frame.pose is not None:
            return frame.pose if refine_poses and is_refinable(profile) else None
        is_tested = profile.sensor_motion == SensorMotion.FIXED or frame.depth is None
        is_tested &= self._is_test_due(frame, has_scene_changed, config)
        return self.world_from_sensor if is_tested else None

    def create_checkpoint(self) -> Self:
        """Return a cheap copy to continue from if the frame of the next `update_pose` is rejected."""
        checkpoint = copy(self)
        checkpoint._odometry = self._odometry and self._odometry.create_checkpoint()
        return checkpoint

    def _has_sensor_moved(self, frame: Frame, profile: SensorProfile, time_step: float) -> bool:
        pose = self.world_from_sensor
        pair = build_frame_pair(self.anchor_frame, frame, pose, pose, time_step)
        try:
            return not is_sensor_stationary(ScanLoader(pair, profile))
        except UnobservableMotionError:
            if not self._last_test_frame:
                raise
            return False  # It was seen to be fixed, and what showed that is hidden for now.

    def _refine_pose(self, frame: Frame, given_pose: Pose, profile: SensorProfile, time_step: float) -> None:
        previous_pose = given_pose if self.anchor_frame.pose is None else self.anchor_frame.pose
        scans = ScanLoader(
            build_frame_pair(self.anchor_frame, frame, previous_pose, given_pose, time_step), profile
        )
        self._refiner = (self._refiner or OnlineRefiner.start_at(scans, 0)).refine_pose(scans, CURRENT_INDEX)
        if self._refiner.matcher:
            self.world_from_sensor = self._refiner.get_world_from_sensor(scans, CURRENT_INDEX)
            self.is_reliable = not self._refiner.matcher.is_lost

    def _is_test_due(self, frame: Frame, has_scene_changed: bool, config: SensorMotionConfig) -> bool:
        """Return whether `frame`, which is not yet counted, tests that the sensor is still fixed."""
        if frame.pose is not None or self.is_moving:
            return False
        if self._last_test_frame < config.urgent_test_interval_frames:
            interval = self._last_test_frame  # It doubles at the start.
        else:
            interval = (
                config.urgent_test_interval_frames if has_scene_changed else config.test_interval_frames
            )
        return self._frame_count + 1 - self._last_test_frame >= interval

    def _start_odometry(self, frame: Frame, profile: SensorProfile) -> _Odometry | None:
        """A moving camera is tracked even if its poses are given, because its motion masks are needed."""
        if frame.depth is not None and (self.is_moving or profile.sensor_motion != SensorMotion.FIXED):
            return _CameraOdometry(self.anchor_frame, self.world_from_sensor)
        if self.is_moving and frame.pose is None:
            return _ScanOdometry(self.anchor_frame, self.world_from_sensor, profile)
        return None


class _ScanOdometry:
    def __init__(self, anchor_frame: Frame, world_from_anchor: Pose, profile: SensorProfile) -> None:
        self._world_from_anchor = world_from_anchor
        self._profile = profile._replace(sensor_motion=SensorMotion.FIXED)  # The odometry deskews.
        scans = self._create_loader(anchor_frame, 1)
        self._world_from_map = profile.world_from_local @ make_pose(get_viewpoint(scans, CURRENT_INDEX))
        self._odometry = LidarOdometry.start_at(load_surfels(scans, CURRENT_INDEX), profile.cell_size)

    def register_frame(self, frame: Frame, time_step: float) -> _PoseEstimate:
        scan = load_surfels(self._create_loader(frame, time_step), CURRENT_INDEX)
        self._odometry = self._odometry.register_scan(scan, time_step)
        world_motion = self._world_from_map @ self._odometry.map_from_scan @ invert_pose(self._world_from_map)
        return _PoseEstimate(world_motion @ self._world_from_anchor, self._odometry.is_reliable)

    def create_checkpoint(self) -> Self:
        return copy(self)

    def _create_loader(self, frame: Frame, time_step: float) -> ScanLoader:
        pose = self._world_from_anchor
        return ScanLoader(build_pose_pair(frame, pose, pose, time_step), self._profile)


class _CameraOdometry:
    def __init__(self, anchor_frame: Frame, world_from_anchor: Pose) -> None:
        from movesift.rigid.tracker import BodyTracker

        self._tracker = BodyTracker()
        self._time = 0.0
        self._tracker.push(_copy_images(anchor_frame, self._time, world_from_anchor))

    def register_frame(self, frame: Frame, time_step: float) -> _PoseEstimate:
        result = self._tracker.push(_copy_images(frame, self._time + time_step, frame.pose))
        self._time += time_step
        return _PoseEstimate(result.camera, not result.lost, result.mask)

    def create_checkpoint(self) -> Self:
        """Share the tracker: its `push` is atomic, and a frame that it accepts fails no later check."""
        return self


def _copy_frame(frame: Frame) -> Frame:
    """Copy the measurements, since the caller may reuse its buffers."""
    if frame.depth is None:
        return Frame(frame.points, pose=frame.pose, stamps=frame.stamps, scanners=frame.scanners)
    return _copy_images(frame, None, frame.pose)


def _copy_images(frame: Frame, time: float | None, world_from_camera: Pose | None) -> Frame:
    return Frame(
        time=time, pose=world_from_camera, depth=frame.depth, colour=frame.colour, intrinsics=frame.intrinsics
    )

"""The step of sequential EM that finds the camera's pose, and calibrates the sensor on the static world."""

import math

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.data_term import WORLD_TRACK_ID
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.registration.depth_noise import DepthNoise, update_depth_noise
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.registration.rolling_shutter import RollingShutterEstimator
from movesift.rigid.tracks import shutter_calibration
from movesift.rigid.tracks.camera_tracking import (
    CameraUpdate,
    hold_fixed_camera,
    track_camera,
)
from movesift.rigid.tracks.pose_tracking import compute_image_shift
from movesift.rigid.tracks.stillness import StillnessAnchor, create_anchor
from movesift.rigid.tracks.track import TrackState
from movesift.rigid.tracks.track_manager import TrackManager
from movesift.runtime.arrays import Pose


class CameraStep:
    """Tracks or holds the camera's pose, and measures its depth noise and shutter delays."""

    def __init__(self, manager: TrackManager) -> None:
        self.shutter_estimator = RollingShutterEstimator()
        self._manager = manager
        self._noise = DepthNoise()
        self._anchor: StillnessAnchor | None = None
        self._first_held_index = self._reassignment_count = 0
        self._peak_speed_px = self._recovery_drift_ratio = 0.0

    def track_frame(self, pyramid: RgbdPyramid, motion_prior: Pose | None) -> FrameState:
        """Commit the world's pose, and return the unlabelled frame with the measured noise."""
        manager = self._manager
        if self._reassignment_count != manager.reassignment_count:  # The noise was measured on a mover.
            self._noise, self._reassignment_count = DepthNoise(), manager.reassignment_count
        pyramid = self._noise.apply_to(pyramid)._replace(peak_speed_px=self._peak_speed_px)
        update = self._estimate_pose(pyramid, motion_prior)
        manager.commit_camera(update)
        if update.is_doubtful:
            manager.discard_references()
        frame, config = update.frame, manager.config.camera_tracking
        speed_px = math.hypot(*frame.angular_velocity.tolist()) * pyramid.levels[0].intrinsics.fx
        self._peak_speed_px = max(speed_px, config.peak_speed_decay * self._peak_speed_px)
        self._recovery_drift_ratio *= config.recovery_drift_decay
        if manager.world_track.state is TrackState.LOST:
            self._recovery_drift_ratio = config.recovery_drift_ratio
        if not frame.is_camera_fixed:  # A slow camera that fits badly has a mover in view instead.
            misfit = max(config.exact_fit_quality - manager.world_track.fit.mean_quality, 0)
            frame.drift_ratio = min(config.drift_per_misfit * misfit, config.max_drift_ratio)
            frame.drift_ratio *= float(np.interp(self._peak_speed_px, config.drift_speeds_px, [0, 1]))
            frame.drift_ratio = max(frame.drift_ratio, self._recovery_drift_ratio)
        if manager.world_track.is_tracked and manager.is_forward_pass:
            if self._noise.is_measurement_due(frame.index):
                self._measure_noise(frame)
            frame.pyramid = self._noise.apply_to(frame.pyramid)
            frame.rectified_pyramid = self._noise.apply_to(frame.rectified_pyramid)
        return frame

    def calibrate_shutter(self, frame: FrameState) -> None:
        """Measure the delays on the previous frame, whose angular velocity is now known from both sides."""
        manager, estimator, config = (
            self._manager,
            self.shutter_estimator,
            self._manager.config.camera_tracking,
        )
        if manager.world_track.fit.mean_quality <= config.min_shutter_fit_quality:
            return
        estimator.update_delays()
        if not manager.history.frames or not shutter_calibration.can_calibrate_with(
            manager.history.frames[0]
        ):
            return
        previous, *earlier_frames = manager.history.frames
        manager.commit_angular_velocity(
            previous, shutter_calibration.compute_central_velocity(previous, frame)
        )
        reference = shutter_calibration.select_calibration_reference(previous, earlier_frames, config)
        focal_length = previous.pyramid.levels[0].intrinsics.fx
        if reference and estimator.is_informative_pair(
            previous.angular_velocity, reference.angular_velocity, focal_length
        ):
            estimator.start_measurement(
                shutter_calibration.build_residual_function(previous, reference, config)
            )

    def _estimate_pose(self, pyramid: RgbdPyramid, motion_prior: Pose | None) -> CameraUpdate:
        world, clock = self._manager.world_track, self._manager.clock
        config = self._manager.config.stillness
        is_first = world.state is TrackState.UNINITIALISED
        held = None
        if self._anchor and not is_first:
            held = hold_fixed_camera(world, pyramid, clock, self._anchor)
        if held and clock.frame_index >= self._first_held_index:
            return held
        update = track_camera(world, pyramid, clock, motion_prior)
        if not held:
            pose = update.pose_update.camera_from_body
            is_slow = (
                is_first
                or compute_image_shift(world, pyramid, pose, world.camera_from_body)
                < config.max_anchor_step_px
            )
            self._anchor = create_anchor(pyramid, pose, config) if is_slow else None
            self._first_held_index = 0 if is_first else clock.frame_index + config.min_frame_count
        return update

    def _measure_noise(self, frame: FrameState) -> None:
        """Compare with the previous frame, in which the pose's error and an undetected mover's are least.

        A fixed camera may filter its depth over time, so it is compared with a frame about three earlier.
        """
        frames = self._manager.history.select_reference_frames()[: 2 if frame.is_camera_fixed else 1]
        if earlier := next((old for old in frames[::-1] if WORLD_TRACK_ID in old.camera_from_body), None):
            self._noise = update_depth_noise(
                self._noise,
                earlier.rectified_pyramid,
                earlier.rectified_track_id_image == WORLD_TRACK_ID,
                frame.rectified_pyramid,
                self._manager.world_track.camera_from_body
                @ invert_pose(earlier.camera_from_body[WORLD_TRACK_ID]),
            )

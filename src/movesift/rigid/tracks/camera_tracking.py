"""Estimating the camera's motion by registering the static world."""

from itertools import product
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import (
    invert_pose,
    pose_to_twist,
    twist_to_pose,
)
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.registration.direct_alignment import RegistrationResult, align_template
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.registration.rolling_shutter import compute_apparent_rotation, rectify_rolling_shutter
from movesift.rigid.tracks.frame_clock import FrameClock
from movesift.rigid.tracks.pose_tracking import (
    InitialGuess,
    PoseUpdate,
    build_pose_update,
    compute_fit_quality,
    compute_image_shift,
    extrapolate_pose,
    find_best_registration,
    is_reliable_world_fit,
    search_pose,
)
from movesift.rigid.tracks.stillness import StillnessAnchor, is_image_still
from movesift.rigid.tracks.track import RigidTrack, TrackState
from movesift.runtime.arrays import Pose, Vector

_CAMERA_CENTRE = np.zeros(3)


class CameraUpdate(NamedTuple):
    """The world's pose in a new frame, and that frame, rectified but not labelled."""

    pose_update: PoseUpdate
    frame: FrameState
    is_doubtful: bool = False  # The world was found again, but too poorly to compare with earlier frames.


def track_camera(
    world: RigidTrack, pyramid: RgbdPyramid, clock: FrameClock, motion_prior: Pose | None
) -> CameraUpdate:
    """Register the world to a new frame.

    Args:
        motion_prior: (4, 4) from the previous camera frame to the current one, if another sensor gives it.
    """
    config = world.config.camera_tracking
    prior_pose = world.camera_from_body if motion_prior is None else motion_prior @ world.camera_from_body
    if world.state is TrackState.UNINITIALISED:
        frame = FrameState(clock.frame_index, pyramid, pyramid)
        return CameraUpdate(PoseUpdate(world.state, prior_pose, world.fit), frame)
    coasting = _predict_coasting_poses(world, clock.time)
    predictions = (
        [*coasting, prior_pose] if motion_prior is None else [prior_pose, *coasting, world.camera_from_body]
    )

    # A distorted frame is rectified again once its rotation is known, and only then needs its finest level.
    coarse_level = min(len(pyramid.levels) - 1, 1)
    frame = _rectify_frame(world, pyramid, clock, predictions[0], coarse_level)
    finest_level = 0 if frame.rectification_map is None else coarse_level
    result = _register_from_predictions(world, frame.rectified_pyramid, predictions, finest_level)
    result = _recover_from_large_motion(world, pyramid, result, prior_pose)
    frame = _rectify_frame(world, pyramid, clock, result.camera_from_body, 0)
    if finest_level or frame.rectification_map is not None:
        result = find_best_registration(
            world, frame.rectified_pyramid, [InitialGuess(result.camera_from_body, 0)]
        )

    min_inlier_ratio = max(config.min_inlier_ratio, config.min_inlier_fraction * result.visible_ratio)
    if is_reliable_world_fit(result, world.config.pose_tracking) or (
        result.inlier_ratio > min_inlier_ratio and not _is_false_match(world, pyramid, result)
    ):
        is_doubtful = not world.is_tracked and not is_reliable_world_fit(result, world.config.pose_tracking)
        return CameraUpdate(build_pose_update(world, result, prior_pose), frame, is_doubtful)
    is_short_gap = abs(clock.time - world.pose_history[-1].time) < config.max_coasting_frames * clock.period
    return CameraUpdate(
        PoseUpdate(TrackState.LOST, predictions[0] if is_short_gap else prior_pose, world.fit), frame
    )


def hold_fixed_camera(
    world: RigidTrack, pyramid: RgbdPyramid, clock: FrameClock, anchor: StillnessAnchor
) -> CameraUpdate | None:
    """Return the pose of `anchor`, or None if the camera has moved since then."""
    config, pose = world.config.stillness, anchor.camera_from_world
    has_still_image = is_image_still(anchor, pyramid, config)
    if not has_still_image and pyramid.has_colour and len(anchor.tiles) >= config.min_tile_count:
        return None
    frame = FrameState(clock.frame_index, pyramid, pyramid, is_camera_fixed=True)
    is_verification_due = (
        not world.fit.mean_quality or not clock.frame_index % config.verification_interval_frames
    )
    if has_still_image and not is_verification_due and np.array_equal(world.camera_from_body, pose):
        fit = world.fit._replace(is_keyframe_stale=False)
        return CameraUpdate(PoseUpdate(TrackState.TRACKED, pose, fit), frame)
    template = world.build_alignment_template(pose)
    result = align_template(template, pyramid, pose, coarsest_level=0)
    shift_px = compute_image_shift(world, pyramid, result.camera_from_body, pose)
    if shift_px > (config.max_registration_shift_px if has_still_image else config.max_shift_px):
        return None
    if not result.inlier_ratio > world.config.camera_tracking.min_inlier_ratio:
        return None
    update = build_pose_update(world, result, pose)._replace(camera_from_body=pose)
    return CameraUpdate(update, frame)


def compute_angular_velocity(world: RigidTrack, clock: FrameClock) -> Vector:
    """Return the (3,) rotation of the world over its last step, in radians per frame; 0 after a gap."""
    if len(world.pose_history) == 2:
        before, last = world.pose_history
        elapsed_frames = (last.time - before.time) / clock.period
        if abs(elapsed_frames) < world.config.camera_tracking.max_velocity_gap_frames:
            motion = last.camera_from_body @ invert_pose(before.camera_from_body)
            return pose_to_twist(motion, _CAMERA_CENTRE)[:3] / elapsed_frames
    return np.zeros(3)


def needs_initialisation(world: RigidTrack, clock: FrameClock) -> bool:
    """Whether the world has no keyframe yet, or has been lost for too long to be recovered."""
    if world.state is TrackState.LOST:
        timeout = world.config.camera_tracking.reinitialisation_timeout_frames * clock.period
        return abs(clock.time - world.pose_history[-1].time) > timeout
    return world.state is TrackState.UNINITIALISED


def _is_false_match(world: RigidTrack, pyramid: RgbdPyramid, result: RegistrationResult) -> bool:
    """Whether a registration fits unusually badly after a jump. It would make the static scene a mover."""
    config, quality = world.config.camera_tracking, compute_fit_quality(result, world.config.pose_tracking)
    shift_px = compute_image_shift(world, pyramid, result.camera_from_body, world.camera_from_body)
    return (
        (shift_px > config.min_jump_px or not world.is_tracked)
        and result.inlier_area_ratio < config.min_jump_inlier_area_ratio
        and quality < config.min_jump_quality_fraction * world.fit.mean_quality
    )


def _predict_coasting_poses(world: RigidTrack, time: float) -> list[Pose]:
    if len(world.pose_history) < 2:
        return []
    times = [record.time for record in world.pose_history]
    poses = [record.camera_from_body for record in world.pose_history]
    return [extrapolate_pose(times, poses, time, _CAMERA_CENTRE)]


def _rectify_frame(
    world: RigidTrack, pyramid: RgbdPyramid, clock: FrameClock, camera_from_world: Pose, finest_level: int
) -> FrameState:
    """Undo the rolling shutter for the angular velocity that `camera_from_world` implies."""
    last = world.pose_history[-1]
    elapsed_frames = (clock.time - last.time) / clock.period
    angular_velocity: Vector = np.zeros(3)
    if abs(elapsed_frames) < world.config.camera_tracking.max_velocity_gap_frames:
        motion = camera_from_world @ invert_pose(last.camera_from_body)
        angular_velocity = compute_apparent_rotation(motion, world.compute_centroid()) / elapsed_frames
    rectified_pyramid, rectification_map = rectify_rolling_shutter(
        pyramid, angular_velocity, world.shutter_delays, finest_level=finest_level
    )
    return FrameState(clock.frame_index, pyramid, rectified_pyramid, rectification_map, angular_velocity)


def _register_from_predictions(
    world: RigidTrack, pyramid: RgbdPyramid, predictions: list[Pose], finest_level: int
) -> RegistrationResult:
    """Refine the prediction, and prefer a coarse-to-fine result only if it is clearly better.

    Coarse levels see little texture. A mover, or a sensor's fixed depth pattern, then pulls them into another
    minimum, from which the fine levels do not return.
    """
    config, pose_config = world.config.camera_tracking, world.config.pose_tracking
    fine = find_best_registration(world, pyramid, [InitialGuess(predictions[0], 1)], finest_level)
    shift_px = compute_image_shift(world, pyramid, fine.camera_from_body, predictions[0])
    min_quality = (world.fit.mean_quality or pose_config.initial_quality) - config.fine_quality_tolerance
    if shift_px < config.max_fine_shift_px and compute_fit_quality(fine, pose_config) > min_quality:
        return fine
    coarse = find_best_registration(world, pyramid, map(InitialGuess, predictions), finest_level)
    if coarse.visible_ratio < config.occlusion_visibility_drop * world.fit.visible_ratio:
        return max(coarse, fine, key=lambda fit: fit.visible_ratio * fit.inlier_area_ratio)
    return coarse if coarse.score > fine.score + config.coarse_score_margin else fine


def _recover_from_large_motion(
    world: RigidTrack, pyramid: RgbdPyramid, result: RegistrationResult, prior_pose: Pose
) -> RegistrationResult:
    """If `result` is poor, search over pans, tilts and keyframe poses for a clearly better one."""
    config, pose_config = world.config.camera_tracking, world.config.pose_tracking
    is_poor = not is_reliable_world_fit(result, pose_config) and (
        compute_fit_quality(result, pose_config) < config.search_quality_fraction * world.fit.mean_quality
        or result.visible_ratio < config.search_visible_ratio
    )
    if not is_poor:
        return result
    angles = np.arange(-config.search_step_count, config.search_step_count + 1) * config.search_step_rad
    twists = np.array([[tilt, pan, 0, 0, 0, 0] for tilt, pan in product(angles, repeat=2) if tilt or pan])
    poses: list[Pose] = [twist_to_pose(twist, _CAMERA_CENTRE) @ prior_pose for twist in twists]
    poses += [invert_pose(keyframe.body_from_camera) for keyframe in world.keyframes]
    candidate = search_pose(world, pyramid, poses)
    is_better = (
        candidate.score > max(result.score, config.min_search_score) + config.search_score_margin
        and compute_fit_quality(candidate, pose_config)
        > config.min_search_quality_fraction * world.fit.mean_quality
    )
    return candidate if is_better else result

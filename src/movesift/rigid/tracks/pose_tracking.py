"""Registering a track to a new frame: from its predicted poses, and otherwise by a search."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose, make_pose, scale_motion, transform_points, twist_to_pose
from movesift.rigid.registration.direct_alignment import (
    COARSEST_LEVEL,
    RegistrationResult,
    align_template,
    remove_degenerate_motion,
)
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.tracks.config import PoseTrackingConfig
from movesift.rigid.tracks.track import FitSummary, RigidTrack, TrackState
from movesift.runtime.arrays import Pose, Vector

get_score = attrgetter("score")


class InitialGuess(NamedTuple):
    """The pose and the pyramid level at which a registration starts."""

    camera_from_body: Pose
    level: int = COARSEST_LEVEL


class PoseUpdate(NamedTuple):
    """The result of tracking in one frame, for `TrackManager.commit_pose`."""

    state: TrackState
    camera_from_body: Pose
    fit: FitSummary


def track_body(
    track: RigidTrack, pyramid: RgbdPyramid, time: float, camera_from_world: Pose, known_pose: Pose | None
) -> PoseUpdate:
    """Register a body to a new frame.

    Args:
        known_pose: Its `camera_from_body` from the forward pass, if any. It is the first initial guess, and
            the result if the registration fails.
    """
    config = track.config.pose_tracking
    stationary_pose = predict_stationary_pose(track, camera_from_world)
    predictions = [*predict_coasting_poses(track, time, camera_from_world), stationary_pose]
    if known_pose is not None:
        predictions.insert(0, known_pose)
    if track.state is TrackState.TRACKED:
        result = _register_tracked_body(track, pyramid, predictions)
        is_accepted = _has_enough_inliers(result, config.min_tracked_inlier_fraction, config)
    else:
        result = find_best_registration(track, pyramid, map(InitialGuess, predictions))
        was_followed = track.fit.followed_frame_count > 0
        min_ratio = config.min_followed_inlier_ratio if was_followed else config.min_recovered_inlier_ratio
        is_accepted = _is_recognised(result, min_ratio, config) and _has_usual_precision(track, result)
    if is_accepted:
        return build_pose_update(track, result, stationary_pose)
    if known_pose is None:
        return PoseUpdate(TrackState.LOST, predictions[0], track.fit)
    template = track.build_alignment_template(known_pose)
    visible_ratio = align_template(template, pyramid, known_pose, finest_level=COARSEST_LEVEL).visible_ratio
    return PoseUpdate(TrackState.TRACKED, known_pose, track.fit._replace(visible_ratio=visible_ratio))


def relocalise_body(
    track: RigidTrack, pyramid: RgbdPyramid, position: Vector, camera_from_world: Pose
) -> RegistrationResult | None:
    """Search for a lost body around `position`, in the camera frame. Return None unless it is recognised.

    The orientations tried are its last one, those of its keyframes, and perturbations of them.
    """
    config = track.config.pose_tracking
    largest = track.largest_keyframe
    base_poses = [predict_stationary_pose(track, camera_from_world), invert_pose(largest.body_from_camera)]
    rotations = config.relocalisation_rotation_rad * np.concatenate([np.eye(3, 6), -np.eye(3, 6)])
    keyframe_stride = len(track.keyframes) // config.relocalisation_keyframe_count + 1
    orientations = [
        track.camera_from_body,
        *base_poses,
        *(twist_to_pose(rotation, position) @ pose for pose in base_poses for rotation in rotations),
        *(invert_pose(keyframe.body_from_camera) for keyframe in track.keyframes[::-keyframe_stride]),
    ]
    centroid = largest.template.centroid[None]
    poses = [make_pose(position - transform_points(pose, centroid)[0]) @ pose for pose in orientations]
    step = config.relocalisation_step_radii * largest.template.rms_radius
    result = search_pose(track, pyramid, poses + generate_translated_poses(poses[0], step))
    return result if _is_recognised(result, config.min_relocalised_inlier_ratio, config) else None


def predict_stationary_pose(track: RigidTrack, camera_from_world: Pose) -> Pose:
    """Return `camera_from_body` if the body has not moved in the world since its last measured pose."""
    last = track.pose_history[-1]
    return camera_from_world @ invert_pose(last.camera_from_world) @ last.camera_from_body


def predict_coasting_poses(track: RigidTrack, time: float, camera_from_world: Pose) -> list[Pose]:
    """Return `camera_from_body` at constant velocity in the world and in the camera frame, likelier first.

    The list is empty if the velocity is unknown or outdated.
    """
    config = track.config.pose_tracking
    times = [record.time for record in track.pose_history]
    if len(times) < 2 or abs(time - times[1]) > config.max_coasting_periods * abs(times[1] - times[0]):
        return []
    in_camera = [record.camera_from_body for record in track.pose_history]
    in_world = [
        invert_pose(record.camera_from_world) @ record.camera_from_body for record in track.pose_history
    ]
    centroid = track.largest_template.centroid
    pivots = [poses[0][:3, :3] @ centroid + poses[0][:3, 3] for poses in (in_world, in_camera)]
    predictions = [
        camera_from_world @ extrapolate_pose(times, in_world, time, pivots[0]),
        extrapolate_pose(times, in_camera, time, pivots[1]),
    ]
    camera_step, world_step = (
        math.dist(*map(track.compute_centroid, poses)) for poses in (in_camera, in_world)
    )
    return predictions[::-1] if camera_step < world_step * config.camera_attachment_ratio else predictions


def extrapolate_pose(times: Sequence[float], poses: Sequence[Pose], time: float, pivot: Vector) -> Pose:
    """Return the pose at `time`, at the velocity between two `poses`, rotating about the point `pivot`."""
    fraction = (time - times[0]) / (times[1] - times[0])
    return scale_motion(poses[1] @ invert_pose(poses[0]), fraction, pivot) @ poses[0]


def generate_translated_poses(pose: Pose, step: float) -> list[Pose]:
    """Return the 26 neighbours of `pose` on a grid of translations with a spacing of `step` metres."""
    offsets = (offset for offset in product((0, -1, 1), repeat=3) if any(offset))
    return [make_pose(np.array(offset) * step) @ pose for offset in offsets]


def search_pose(track: RigidTrack, pyramid: RgbdPyramid, poses: Iterable[Pose]) -> RegistrationResult:
    """Register from each of `poses` at the coarsest level, refine the best few, and return the best."""
    coarse_results = [
        align_template(track.select_keyframes(pose)[0].template, pyramid, pose, finest_level=COARSEST_LEVEL)
        for pose in poses
    ]
    coarse_results.sort(key=get_score, reverse=True)
    candidates = coarse_results[: track.config.pose_tracking.refined_candidate_count]
    return find_best_registration(
        track, pyramid, (InitialGuess(result.camera_from_body) for result in candidates)
    )


def find_best_registration(
    track: RigidTrack, pyramid: RgbdPyramid, guesses: Iterable[InitialGuess], finest_level: int = 0
) -> RegistrationResult:
    """Register from each of `guesses` until a result has the track's usual quality, and return the best."""
    config = track.config.pose_tracking
    tolerance = config.world_quality_tolerance if track.is_world else config.body_quality_tolerance
    sufficient_quality = (track.fit.mean_quality or config.initial_quality) - tolerance
    results: list[RegistrationResult] = []
    tried: list[InitialGuess] = []

    def is_same_pose(pose: Pose, other_pose: Pose) -> bool:
        return compute_image_shift(track, pyramid, pose, other_pose) < config.same_minimum_px

    for pose, level in guesses:
        if any(level == other.level and is_same_pose(pose, other.camera_from_body) for other in tried):
            continue
        tried.append(InitialGuess(pose, level))
        template = track.build_alignment_template(pose)
        result = align_template(template, pyramid, pose, finest_level=finest_level, coarsest_level=level)
        results.append(result)
        if compute_fit_quality(result, config) > sufficient_quality or (
            not track.is_world
            and any(is_same_pose(result.camera_from_body, other.camera_from_body) for other in results[:-1])
            and _has_enough_inliers(result, config.min_tracked_inlier_fraction, config)
        ):
            break
    return max(
        results, key=lambda result: (track.is_world and is_reliable_world_fit(result, config), result.score)
    )


def build_pose_update(track: RigidTrack, result: RegistrationResult, stationary_pose: Pose) -> PoseUpdate:
    """Accept `result`, without the motion since `stationary_pose` that the data does not constrain."""
    config = track.config.pose_tracking
    template = track.select_keyframes(result.camera_from_body)[0].template
    if len(track.fit.degenerate_twists) and not track.is_world:
        floor = config.degeneracy_hysteresis * result.information_noise_floor
        result = result._replace(information_noise_floor=floor)
    camera_from_body, degenerate_twists = remove_degenerate_motion(result, template, stationary_pose)
    is_stale = result.free_space_ratio > config.stale_free_space_fraction * result.visible_ratio or (
        track.is_world and result.visible_ratio < config.stale_world_visible_ratio
    )
    mean_quality = track.fit.mean_quality
    gain = config.quality_gain if mean_quality else 1
    mean_quality += gain * (compute_fit_quality(result, config) - mean_quality)
    fit = FitSummary(mean_quality, result.visible_ratio, is_stale, degenerate_twists, result.information)
    return PoseUpdate(TrackState.TRACKED, camera_from_body, fit)


def compute_image_shift(track: RigidTrack, pyramid: RgbdPyramid, pose: Pose, other_pose: Pose) -> float:
    """Return about how many pixels the track moves between two poses `camera_from_body`."""
    distance = math.hypot(*track.compute_centroid(pose).tolist())
    return track.compute_displacement(pose, other_pose) / distance * pyramid.levels[0].intrinsics.fx


def is_reliable_world_fit(result: RegistrationResult, config: PoseTrackingConfig) -> bool:
    """Whether a registration of the world matches most of the visible surface area."""
    return (
        result.inlier_area_ratio > config.min_world_inlier_area_ratio
        and result.visible_ratio > config.min_world_visible_ratio
    )


def compute_fit_quality(result: RegistrationResult, config: PoseTrackingConfig) -> float:
    """Return the score per visible point, which occlusion does not lower."""
    return result.score / (result.visible_ratio + config.quality_regulariser)


def _register_tracked_body(
    track: RigidTrack, pyramid: RgbdPyramid, predictions: list[Pose]
) -> RegistrationResult:
    config = track.config.pose_tracking
    fine_guess = InitialGuess(predictions[0], level=1)  # Coarse levels can mislead a small body.
    result = find_best_registration(track, pyramid, [fine_guess, *map(InitialGuess, predictions)])
    has_failed = not _has_enough_inliers(result, config.min_tracked_inlier_fraction, config)
    if has_failed and result.visible_ratio > config.min_search_visible_ratio:
        step = config.search_step_per_depth * abs(track.compute_centroid()[2])
        search_result = search_pose(track, pyramid, generate_translated_poses(predictions[0], step))
        return max(result, search_result, key=get_score)
    return result


def _has_usual_precision(track: RigidTrack, result: RegistrationResult) -> bool:
    """False for a loose fit of a body that used to fit precisely: it has matched a similar face."""
    config, usual_quality = track.config.pose_tracking, track.fit.mean_quality
    return (
        usual_quality <= track.config.classification.precise_fit_quality
        or compute_fit_quality(result, config) > usual_quality - config.recovery_quality_tolerance
    )


def _has_enough_inliers(result: RegistrationResult, min_fraction: float, config: PoseTrackingConfig) -> bool:
    return result.inlier_ratio > max(config.min_inlier_ratio, min_fraction * result.visible_ratio)


def _is_recognised(result: RegistrationResult, min_inlier_ratio: float, config: PoseTrackingConfig) -> bool:
    return (
        _has_enough_inliers(result, config.min_recognised_inlier_fraction, config)
        and result.inlier_ratio > min_inlier_ratio
        and result.silhouette_match_ratio > config.min_silhouette_fraction * result.inlier_ratio
    )

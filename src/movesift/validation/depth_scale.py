"""Checking the depth scale: the depth images must show the camera translating as far as its poses do."""

from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.poses import compute_rotation_angle, make_pose
from movesift.runtime.arrays import Pose, Poses
from movesift.validation.config import DEFAULT_VALIDATION_CONFIG, DepthScaleConfig
from movesift.validation.overlap import FramePair
from movesift.validation.repair_policy import apply_repair, reject_recording
from movesift.validation.units import find_median_depth, get_depth_scale, replace_depth_scale

# Counts per metre that cameras and data sets use, the most common first
_COMMON_DEPTH_SCALES = (1000, 5000, 10_000, 4000, 6553.5, 256, 100, 1)


class Interval(NamedTuple):
    """Lower and upper bounds on a value."""

    low: float
    high: float


def validate_depth_scale(
    recording: Recording,
    pairs: list[FramePair],
    *,
    prior: bool,
    config: DepthScaleConfig = DEFAULT_VALIDATION_CONFIG.depth_scale,
) -> Recording:
    """Replace a depth scale that contradicts the poses. Return `recording` itself if none is found wrong.

    Only distances are compared, because poses that are slightly late have a different orientation.

    Args:
        prior: The poses are only a prior, so a contradiction without a repair gives only a warning.
    """
    poses = recording.get_poses_or_identity()
    ratios = [ratio for pair in pairs if (ratio := _bound_translation_ratio(pair, poses, config))]
    scale = get_depth_scale(recording)
    if (bounds := bound_corrected_scale(scale, ratios, config)) is None:
        return recording

    cause = f"The depth scale {scale:g} is inconsistent with {recording.source.pose_description}."
    median_counts = find_median_depth(recording) * scale
    for candidate in _COMMON_DEPTH_SCALES:
        is_plausible = config.min_median_depth_m < median_counts / candidate < config.max_median_depth_m
        if is_plausible and bounds.low <= candidate <= bounds.high:
            action = f"The consistent scale {candidate:g} is used."
            return apply_repair(recording, replace_depth_scale(recording, candidate), cause, action)
    limit = f"above {bounds.low:.0f}" if bounds.low > scale else f"below {bounds.high:.0f}"
    advice = f"The poses imply a scale {limit}. Set --depth-scale, or check the unit of the poses."
    return recording.with_note(f"{cause} {advice}") if prior else reject_recording(recording, cause, advice)


def bound_corrected_scale(scale: float, ratios: list[Interval], config: DepthScaleConfig) -> Interval | None:
    """Return bounds on the true counts per metre, or None unless `ratios` reliably contradict `scale`.

    Args:
        ratios: For each frame pair, bounds on its translation by the images over that by the poses.
    """
    inconsistent_count = sum(
        ratio.low > config.max_consistent_ratio or ratio.high < config.min_consistent_ratio
        for ratio in ratios
    )
    if inconsistent_count < config.min_inconsistent_pairs:
        return None
    low = scale * max(ratio.low for ratio in ratios)
    high = scale * min(ratio.high for ratio in ratios)
    if low > high:  # The pairs contradict each other, so the error is not in the scale.
        return None
    error_factor = config.wide_bounds_error_factor
    if high > config.wide_bounds_factor * low and low / error_factor < scale < high * error_factor:
        return None
    return Interval(low, high)


def _bound_translation_ratio(pair: FramePair, poses: Poses, config: DepthScaleConfig) -> Interval | None:
    """Bound the camera's translation by the images over that by the poses; None if registration fails."""

    def convert_to_camera_motion(target_from_source: Pose) -> Pose:
        centred_from_sensor = np.linalg.inv(pair.source.sensor_from_centred)
        return pair.target.sensor_from_centred @ target_from_source @ centred_from_sensor

    given_pose = pair.compute_relative_pose(poses)
    given_motion = convert_to_camera_motion(given_pose)
    given_translation = given_motion[:3, 3]
    registrations = []
    for factor in config.initial_translation_factors:
        pose = pair.estimate_relative_pose(make_pose((factor - 1) * given_translation) @ given_pose)
        registrations.append((pair.score_points(pose), convert_to_camera_motion(pose)[:3, 3]))
    scores, translation = max(registrations, key=lambda registration: pair.average_scores(registration[0]))

    given_distance, distance = np.linalg.norm([given_translation, translation], axis=1)
    is_registered = (
        pair.average_scores(scores) > config.min_overlap_score
        and pair.is_gain_widespread(scores - pair.score_points(given_pose))
        and translation @ given_translation > config.min_direction_cosine * given_distance * distance
    )
    if not is_registered:
        return None
    registration_error = config.registration_error_radii * pair.target.radius
    rotation = float(compute_rotation_angle(given_motion, np.eye(4)))
    pose_error = config.pose_error_m + config.max_lever_arm_m * rotation
    return Interval(
        (distance - registration_error) / (given_distance + pose_error),
        (distance + registration_error) / max(given_distance - pose_error, 1e-9),
    )

"""Checking that the given poses align the frames, and repairing their convention if they do not."""

from dataclasses import replace

import numpy as np

from movesift.core.recording import Recording
from movesift.odometry.pose_estimation import UnposedMotion, classify_unposed_recording
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import estimate_sensor_profile
from movesift.runtime.executors import WorkerPool
from movesift.validation.config import DEFAULT_VALIDATION_CONFIG, PoseValidationConfig, ValidationConfig
from movesift.validation.depth_scale import validate_depth_scale
from movesift.validation.overlap import FramePair, build_coarse_scan
from movesift.validation.pair_selection import load_frame_pairs, select_pose_pairs, select_scale_pairs
from movesift.validation.pose_conventions import propose_point_frame_swap, propose_pose_hypotheses
from movesift.validation.pose_scoring import (
    are_frames_misaligned,
    has_scan_pattern_at_origin,
    measure_centre_drift,
    select_best_hypothesis,
)
from movesift.validation.repair_policy import apply_repair, reject_recording
from movesift.validation.surfel_evidence import is_refinement_possible, is_repair_supported


def validate_given_poses(
    recording: Recording,
    workers: WorkerPool,
    *,
    prior: bool,
    repair_count: int = 0,
    config: ValidationConfig = DEFAULT_VALIDATION_CONFIG,
) -> Recording:
    """Repair the poses one error at a time, and reject the recording if its frames remain misaligned.

    Args:
        prior: The poses are only a prior, so misaligned frames give only a warning.
        repair_count: The repairs that have been applied so far.
    """
    if recording.poses is None or recording.source.pose_description == "fixed" or len(recording) < 2:
        return recording
    if np.abs(recording.poses - recording.poses[0]).max() < 1e-6:
        return _validate_constant_pose(recording, workers, config.poses)
    if not (pairs := load_frame_pairs(recording, select_pose_pairs, config.poses)):
        return recording
    if recording.is_stored_in_world_frame and _are_viewpoints_inverted(recording, pairs, config.poses):
        return _invert_viewpoints(recording)

    is_depth_video = recording[0].depth is not None
    if repair_count < config.poses.max_repair_count:
        hypotheses = propose_pose_hypotheses(recording, is_depth_video=is_depth_video)
        best = select_best_hypothesis(recording, hypotheses, pairs, config.poses)
        if best and (is_depth_video or is_repair_supported(recording, best, pairs, config.poses)):
            result = apply_repair(recording, best.repaired, best.cause, best.action)
            if not recording.repair:
                return result
            return validate_given_poses(
                result, workers, prior=prior, repair_count=repair_count + 1, config=config
            )
        if is_depth_video:
            scale_pairs = load_frame_pairs(recording, select_scale_pairs, config.poses)
            result = validate_depth_scale(recording, scale_pairs, prior=prior, config=config.depth_scale)
            if result is not recording:
                return result

    if are_frames_misaligned(recording.poses, pairs, config.poses) and (
        is_depth_video or not is_refinement_possible(recording, pairs, config.poses)
    ):
        # With depth video, the rigid-body tracker decides what moves, and does not depend on the poses.
        return _report_misalignment(recording, is_fatal=not (prior or is_depth_video))
    return recording


def _report_misalignment(recording: Recording, *, is_fatal: bool) -> Recording:
    cause = (
        f"The frames are misaligned under {recording.source.pose_description}: "
        "registration gives far more overlap."
    )
    if not is_fatal:
        return recording.with_note(
            f"{cause} Check the poses' sensor, unit and timestamps, and the depth scale."
        )
    advice = (
        "Set --extrinsic if the poses are another sensor's, check their unit and timestamps, "
        "or use --poses estimate."
    )
    return reject_recording(recording, cause, advice)


def _are_viewpoints_inverted(
    recording: Recording, pairs: list[FramePair], config: PoseValidationConfig
) -> bool:
    """World-frame points overlap under any poses, but they are centred only on the correct ones."""
    poses = recording.get_poses_or_identity()
    given_drift = measure_centre_drift(pairs, np.broadcast_to(np.eye(4), poses.shape))
    inverted_drift = measure_centre_drift(pairs, poses @ poses)
    margin = pairs[0].source.radius / config.inversion_radius_to_margin_ratio
    if given_drift < config.max_drift_factor * inverted_drift + margin:
        return False
    return not are_frames_misaligned(poses, pairs, config)


def _invert_viewpoints(recording: Recording) -> Recording:
    inverted = np.linalg.inv(recording.get_poses_or_identity())
    return apply_repair(
        recording,
        recording.with_sensor_frame_points().with_world_frame_points(inverted),
        f"The scans are centred on the inverses of {recording.source.pose_description}.",
        "The inverses are used.",
    )


def _validate_constant_pose(
    recording: Recording, workers: WorkerPool, config: PoseValidationConfig
) -> Recording:
    """A constant pose gives the same overlap under every convention, but the rays may locate the sensor."""
    if not build_coarse_scan(recording[len(recording) // 2], config.overlap):
        return recording
    if np.allclose(recording.get_poses_or_identity()[0], np.eye(4)):
        return _validate_identity_poses(recording, workers)
    swap = propose_point_frame_swap(recording)
    if (
        recording[0].depth is None
        and not has_scan_pattern_at_origin(recording, config)
        and has_scan_pattern_at_origin(swap.repaired, config)
    ):
        return apply_repair(recording, swap.repaired, swap.cause, swap.action)
    return recording


def _validate_identity_poses(recording: Recording, workers: WorkerPool) -> Recording:
    """Discard identity poses, unless the sensor is fixed."""
    unposed = replace(recording, poses=None)
    scans = ScanLoader(unposed, estimate_sensor_profile(unposed, workers))
    motion, _ = classify_unposed_recording(scans, workers, use_rays=True)
    match motion:
        case UnposedMotion.FIXED:
            return recording
        case UnposedMotion.CENTROID_DRIFT:
            return unposed
        case UnposedMotion.SENSOR_FRAME_MOTION:
            finding = "the sensor moves"
        case UnposedMotion.WORLD_FRAME_MOTION:
            finding = "the points are in the world frame and the sensor travels"
    cause = f"All of {recording.source.pose_description} are the identity, but {finding}."
    return apply_repair(recording, unposed, cause, "They are ignored, and the trajectory is estimated.")

"""Statistical tests of a recording's poses, on the overlap of a few frame pairs."""

from collections.abc import Iterable

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.points import select_valid_points
from movesift.geometry.scan_pattern import measure_scan_pattern
from movesift.runtime.arrays import FloatArray, Pose, Poses
from movesift.validation.config import PoseValidationConfig
from movesift.validation.overlap import FramePair
from movesift.validation.pose_conventions import PoseHypothesis


def select_best_hypothesis(
    recording: Recording,
    hypotheses: Iterable[PoseHypothesis],
    pairs: list[FramePair],
    config: PoseValidationConfig,
) -> PoseHypothesis | None:
    """Return the hypothesis that improves overlap most, the earlier of equals; None if none is reliable."""
    poses = recording.get_poses_or_identity()
    given_poses = [pair.compute_relative_pose(poses) for pair in pairs]
    given_scores = [pair.score_points(pose) for pair, pose in zip(pairs, given_poses, strict=True)]
    best = None
    best_gain = 0.0
    for hypothesis in hypotheses:
        gain = _compute_significant_gain(hypothesis, pairs, given_poses, given_scores, config)
        if gain > config.tie_break_factor * best_gain and _keeps_scans_centred(
            hypothesis, recording, pairs, config
        ):
            best, best_gain = hypothesis, gain
    return best if best and _matches_free_registration(best, poses, pairs, config) else None


def are_frames_misaligned(poses: Poses, pairs: list[FramePair], config: PoseValidationConfig) -> bool:
    """Return whether registration beats the (F, 4, 4) poses by far on most pairs, at the widest tolerance."""
    identity_poses = np.tile(np.eye(4), (len(poses), 1, 1))
    misaligned_count = 0
    for pair in pairs:
        given_pose = pair.compute_relative_pose(poses)
        given_scores = pair.score_points_coarsely(given_pose)
        if pair.average_scores(given_scores) < config.max_misaligned_score:
            initial_poses = given_pose, pair.compute_relative_pose(identity_poses)
            registered_poses = map(pair.estimate_relative_pose, initial_poses)
            best_scores = max(map(pair.score_points_coarsely, registered_poses), key=pair.average_scores)
            excess = pair.average_scores(best_scores - config.misaligned_score_factor * given_scores)
            if excess > config.misaligned_score_margin and pair.is_gain_widespread(
                best_scores - given_scores
            ):
                misaligned_count += 1
    return 2 * misaligned_count > len(pairs)


def measure_centre_drift(pairs: list[FramePair], transforms: Poses) -> float:
    """Return how many metres the scans' centres are apart along any axis, after (F, 4, 4) `transforms`."""
    centres = [
        (transforms[index] @ scan.sensor_from_centred)[:3, 3]
        for pair in pairs
        for index, scan in ((pair.source_index, pair.source), (pair.target_index, pair.target))
    ]
    return float(np.ptp(centres, axis=0).max())


def has_scan_pattern_at_origin(recording: Recording, config: PoseValidationConfig) -> bool:
    """Return whether the points are rays from the origin of the frame in which they are read.

    The frame furthest from the world's origin is tested, because the two origins differ most there.
    """
    index = int(np.linalg.norm(recording.get_poses_or_identity()[:, :3, 3], axis=1).argmax())
    _, points = select_valid_points(recording[index].points, np.eye(4))
    if len(points) < config.min_scan_pattern_points:
        return False
    return measure_scan_pattern(np.zeros(3), points).is_confirmed()


def _compute_significant_gain(
    hypothesis: PoseHypothesis,
    pairs: list[FramePair],
    given_poses: list[Pose],
    given_scores: list[FloatArray],
    config: PoseValidationConfig,
) -> float:
    """Return the overlap gain, summed over the pairs that `hypothesis` changes; 0 if not significant."""
    gains: list[float] = []
    variance = 0.0
    baseline = 0.0
    widespread_count = 0
    for pair, given_pose, scores in zip(pairs, given_poses, given_scores, strict=True):
        pose = pair.compute_relative_pose(hypothesis.world_from_sensor)
        if pair.measure_displacement(pose, given_pose) > config.min_displacement_voxels:
            point_gains = pair.score_points(pose) - scores
            weighted_gains = pair.source.weights * point_gains
            pair_variance = (weighted_gains**2).sum()
            gains.append(weighted_gains.sum())
            if gains[-1] < -config.min_gain_sigmas * np.sqrt(pair_variance):
                return 0.0
            variance += pair_variance
            baseline += pair.average_scores(scores)
            widespread_count += pair.is_gain_widespread(point_gains)
    min_improved_count = max(config.min_improved_pair_ratio * len(gains), min(2, len(pairs)))
    is_consistent = sum(gain > 0 for gain in gains) >= min_improved_count and 2 * widespread_count >= len(
        gains
    )
    min_gain = max(config.min_gain_sigmas * variance**0.5, config.min_gain_ratio * baseline)
    return sum(gains) if is_consistent and sum(gains) > min_gain else 0.0


def _keeps_scans_centred(
    hypothesis: PoseHypothesis, recording: Recording, pairs: list[FramePair], config: PoseValidationConfig
) -> bool:
    """Return False if `hypothesis` puts the points in the world frame, although they stay around the origin.

    In a tunnel or in traffic, scans in the sensor frame also overlap well without any poses.
    """
    if recording.is_stored_in_world_frame or not hypothesis.repaired.is_stored_in_world_frame:
        return True
    stored_drift = measure_centre_drift(pairs, hypothesis.world_from_sensor)
    implied_drift = measure_centre_drift(pairs, np.linalg.inv(recording.get_poses_or_identity()))
    margin = pairs[0].source.radius / config.world_frame_radius_to_margin_ratio
    if implied_drift < config.max_drift_factor * stored_drift + margin:
        return True
    return not has_scan_pattern_at_origin(recording, config)


def _matches_free_registration(
    hypothesis: PoseHypothesis, poses: Poses, pairs: list[FramePair], config: PoseValidationConfig
) -> bool:
    """Return whether `hypothesis` achieves most of the gain over `poses` that registration does."""
    scores = []  # For each pair: given, hypothesis, and registered from each of those
    for pair in pairs:
        candidates = [
            pair.compute_relative_pose(poses),
            pair.compute_relative_pose(hypothesis.world_from_sensor),
        ]
        candidates += [pair.estimate_relative_pose(pose) for pose in candidates]
        scores.append([pair.average_scores(pair.score_points(pose)) for pose in candidates])
    given_score, hypothesis_score = np.sum(scores, axis=0)[:2]
    best_score = np.max(scores, axis=1).sum()
    return bool(hypothesis_score - given_score > config.min_achieved_gain_ratio * (best_score - given_score))

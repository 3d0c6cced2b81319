"""Testing against the scans whether poses that the bag does not attribute to the sensor are its path."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from movesift.core.recording import Recording
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import Poses
from movesift.validation.config import DEFAULT_VALIDATION_CONFIG
from movesift.validation.overlap import FramePair
from movesift.validation.pair_selection import load_frame_pairs, select_pose_pairs
from movesift.validation.pose_conventions import propose_pose_hypotheses
from movesift.validation.pose_scoring import (
    are_frames_misaligned,
    measure_centre_drift,
    select_best_hypothesis,
)

_POSE_CONFIG = DEFAULT_VALIDATION_CONFIG.poses


class Refutation(StrEnum):
    """Why poses are not the sensor's."""

    FIXED = "the scans overlap at least as well without them"
    MISALIGNED = "the scans are misaligned under them"
    NOT_CENTRED = "the scans are not centred on them"


def select_best_aligned(recordings: Sequence[Recording]) -> Recording:
    """Return the first of the same frames under different poses, unless another overlaps clearly better."""
    if len(recordings) == 1 or not (pairs := _load_pairs(recordings[0])):
        return recordings[0]
    scores = np.array([_score_overlap(recording.get_poses_or_identity(), pairs) for recording in recordings])
    scores[0] *= _POSE_CONFIG.tie_break_factor
    return recordings[int(scores.argmax())]


def refute_poses(recording: Recording) -> Refutation | None:
    """Return None if the scans agree with the recording's poses, or are too sparse to decide."""
    if not (pairs := _load_pairs(recording)):
        return None
    poses = recording.get_poses_or_identity()
    identity_poses = np.broadcast_to(np.eye(4), poses.shape)
    if recording.is_stored_in_world_frame:  # Such scans overlap under any poses.
        margin_m = pairs[0].source.radius / _POSE_CONFIG.inversion_radius_to_margin_ratio
        max_drift_m = _POSE_CONFIG.max_drift_factor * measure_centre_drift(pairs, poses) + margin_m
        return Refutation.NOT_CENTRED if measure_centre_drift(pairs, identity_poses) > max_drift_m else None
    fixed_score = _score_overlap(identity_poses, pairs)
    if fixed_score >= max(_score_overlap(poses, pairs), CONFIG.min_fixed_overlap_score):
        refutation = Refutation.FIXED
    elif are_frames_misaligned(poses, pairs, _POSE_CONFIG):
        refutation = Refutation.MISALIGNED
    else:
        return None
    # They may be the sensor's in another convention, which validation repairs.
    hypotheses = propose_pose_hypotheses(recording, is_depth_video=recording[0].depth is not None)
    best = select_best_hypothesis(recording, hypotheses, pairs, _POSE_CONFIG)
    min_score = (1 + _POSE_CONFIG.min_gain_ratio) * fixed_score
    return None if best and _score_overlap(best.world_from_sensor, pairs) > min_score else refutation


def _load_pairs(recording: Recording) -> list[FramePair]:
    return load_frame_pairs(recording, select_pose_pairs, _POSE_CONFIG) if len(recording) > 1 else []


def _score_overlap(poses: Poses, pairs: list[FramePair]) -> float:
    scores = [pair.average_scores(pair.score_points(pair.compute_relative_pose(poses))) for pair in pairs]
    return round(float(np.mean(scores)), 6)  # So that a constant pose ties with the identity

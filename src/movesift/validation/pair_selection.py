"""Selecting the frame pairs on which an error in the poses or in the depth scale is most visible."""

from collections.abc import Callable, Iterable

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.points import select_spaced_indices
from movesift.geometry.poses import compute_rotation_angle
from movesift.runtime.arrays import FloatArray, Poses
from movesift.runtime.executors import map_cooperatively
from movesift.validation.config import PairSelectionConfig, PoseValidationConfig
from movesift.validation.overlap import CoarseScan, FramePair, build_coarse_scan

type IndexPair = tuple[int, int]
# Takes (F, 4, 4) world_from_sensor poses and the scan radius in metres.
type PairSelector = Callable[[Poses, float, PairSelectionConfig], list[IndexPair]]


def load_frame_pairs(
    recording: Recording, select_pairs: PairSelector, config: PoseValidationConfig
) -> list[FramePair]:
    """Load the pairs that `select_pairs` chooses, except those in which a frame has too few points."""

    def load_scan(index: int) -> CoarseScan | None:
        return build_coarse_scan(recording[index], config.overlap)

    probe_indices = select_spaced_indices(len(recording), config.pair_selection.radius_probe_count)
    if (probe := next(filter(None, map(load_scan, probe_indices)), None)) is None:
        return []
    index_pairs = select_pairs(recording.get_poses_or_identity(), probe.radius, config.pair_selection)
    indices = sorted({index for pair in index_pairs for index in pair})
    loaded = zip(indices, map_cooperatively(load_scan, indices), strict=True)
    scans = {index: scan for index, scan in loaded if scan}
    return [
        FramePair(i, j, scans[i], scans[j], config.overlap)
        for i, j in index_pairs
        if i in scans and j in scans
    ]


def select_pose_pairs(poses: Poses, radius: float, config: PairSelectionConfig) -> list[IndexPair]:
    """Return, for each part of the recording, the overlapping pair whose motion changes most."""

    def score_motions(motions: Poses, _gap: int) -> FloatArray:
        changes = _compute_magnitudes(np.linalg.inv(motions[:-1]) @ motions[1:], radius)
        return np.append(changes, 0) + config.motion_magnitude_weight * _compute_magnitudes(motions, radius)

    return _select_best_pairs(poses, radius, config.frame_gaps, score_motions, config)


def select_scale_pairs(poses: Poses, radius: float, config: PairSelectionConfig) -> list[IndexPair]:
    """Return, for each part, distant overlapping frames with little rotation between them or at either."""
    rotation_rates = np.pad(compute_rotation_angle(poses[1:], poses[:-1]), (0, 1), mode="edge")

    def score_motions(motions: Poses, gap: int) -> FloatArray:
        rate_penalties = config.rotation_rate_weight_frames * (rotation_rates[gap:] + rotation_rates[:-gap])
        rotations = compute_rotation_angle(motions, np.eye(4)) + rate_penalties
        return np.linalg.norm(motions[:, :3, 3], axis=1) / radius / (config.rotation_offset_rad + rotations)

    gaps = range(1, config.scale_gap_limit_frames, 1 + len(poses) // config.frames_per_gap_stride)
    return _select_best_pairs(poses, radius, gaps, score_motions, config)


def _select_best_pairs(
    poses: Poses,
    radius: float,
    gaps: Iterable[int],
    score_motions: Callable[[Poses, int], FloatArray],
    config: PairSelectionConfig,
) -> list[IndexPair]:
    """Return each part's best pair. Pairs whose motion is too large rank last, by their gap and motion."""
    inverse_poses = np.linalg.inv(poses)
    pairs: list[IndexPair] = []
    scores: list[float] = []
    for gap in gaps:
        if gap >= len(poses):
            break
        motions = inverse_poses[:-gap] @ poses[gap:]
        magnitudes = _compute_magnitudes(motions, radius)
        is_overlapping = magnitudes < config.max_motion_magnitude
        pairs += [(index, index + gap) for index in range(len(motions))]
        scores += np.where(is_overlapping, score_motions(motions, gap), -gap - np.tanh(magnitudes)).tolist()
    part_indices = [index * config.pair_count // max(len(poses) - 1, 1) for index, _ in pairs]
    best_by_part = {part_indices[i]: pairs[i] for i in np.argsort(scores)}  # A higher score overwrites.
    return list(best_by_part.values())


def _compute_magnitudes(motions: Poses, radius: float) -> FloatArray:
    return np.linalg.norm(motions[:, :3, 3], axis=1) / radius + compute_rotation_angle(motions, np.eye(4))

"""Checks of every frame: too few points, stray points, duplicates, pose order and point timestamps."""

import zlib
from dataclasses import replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.core.point_filter import PointFilter
from movesift.core.recording import Recording
from movesift.geometry.points import compute_bounds, select_valid_points, subsample_rows
from movesift.preprocessing.sensor_profile import compute_centre_and_radius
from movesift.runtime.arrays import AnyArray, BoolArray, FloatArray, IntArray, Points
from movesift.runtime.executors import WorkerPool
from movesift.validation.config import DEFAULT_VALIDATION_CONFIG, FrameValidationConfig
from movesift.validation.repair_policy import apply_repair

_CHECKSUM_ROW_COUNT = 2000


class TimestampStatus(StrEnum):
    """The condition of a frame's point timestamps. The values appear in warnings."""

    VALID = "valid"
    MISSING = "missing"
    CONSTANT = "all equal"
    INCOMPLETE = "partly missing"
    NEGATIVE = "negative"


_TIMESTAMP_ACTIONS = {
    TimestampStatus.MISSING: "These frames are not deskewed.",
    TimestampStatus.CONSTANT: "These frames are not deskewed.",
    TimestampStatus.INCOMPLETE: "The missing timestamps are interpolated.",
    TimestampStatus.NEGATIVE: "They are read as offsets from the frame's time.",
}


class _FrameSummary(NamedTuple):
    valid_count: int
    checksum: int
    stray_distance: float  # Metres from the centre beyond which points are strays; 0 if it has none
    timestamp_status: TimestampStatus


def validate_frames(
    recording: Recording,
    workers: WorkerPool,
    config: FrameValidationConfig = DEFAULT_VALIDATION_CONFIG.frames,
) -> Recording:
    """Warn of faulty frames, and repair what can be. No frame is dropped or reordered: each needs labels."""
    summarise = partial(_summarise_frame, recording, config)
    summaries = list(workers.map_frames("Validation", summarise, range(len(recording))))
    valid_counts, checksums, stray_distances, statuses = map(np.array, zip(*summaries, strict=True))

    is_sparse = valid_counts <= np.median(valid_counts) / config.min_sparse_count_ratio
    recording = _warn_of_frames(recording, is_sparse, "with few or no valid points")
    recording = _repair_stray_points(recording, stray_distances)
    recording = _repair_duplicates(recording, checksums, is_sparse, config)
    is_out_of_order = find_out_of_order_poses(recording.get_poses_or_identity()[:, :3, 3], config)
    consequence = "If their files are out of order too, tracks may break there."
    recording = _warn_of_frames(recording, is_out_of_order, "whose pose is out of order", consequence)
    if (statuses != TimestampStatus.MISSING).any():
        for status, action in _TIMESTAMP_ACTIONS.items():
            is_affected = (statuses == status) & ~is_sparse
            recording = _warn_of_frames(
                recording, is_affected, f"whose point timestamps are {status}", action
            )
    return recording


def classify_timestamps(stamps: AnyArray, config: FrameValidationConfig) -> TimestampStatus:
    """Classify the (V,) timestamps of a frame's valid points, which are NaN where missing."""
    known = stamps[np.isfinite(stamps)]
    if len(known) < len(stamps):
        return TimestampStatus.INCOMPLETE if len(known) else TimestampStatus.MISSING
    if not len(known) or known.min() == known.max():
        return TimestampStatus.CONSTANT
    if known.min() < 0 and known.max() < -config.max_positive_timestamp_ratio * float(known.min()):
        return TimestampStatus.NEGATIVE
    return TimestampStatus.VALID


def find_out_of_order_poses(positions: Points, config: FrameValidationConfig) -> BoolArray:
    """Return an (F,) mask of the frames after which a smooth trajectory steps back, and then continues."""
    steps = np.diff(positions, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    cosines = (steps[1:] * steps[:-1]).sum(axis=1) / (lengths[1:] * lengths[:-1] + 1e-12)
    is_out_of_order = np.zeros(len(positions), bool)
    if len(cosines) < config.min_step_pairs:
        return is_out_of_order
    if np.mean(cosines > config.min_step_cosine) > config.min_continuing_ratio:
        is_reversal = cosines < -config.min_step_cosine
        is_long = lengths[1:-1] > config.min_reversal_length_ratio * np.median(lengths)
        is_out_of_order[1:-2] = is_reversal[1:] & is_reversal[:-1] & is_long
    return is_out_of_order


def find_stray_distance(points: Points, config: FrameValidationConfig) -> float:
    """Return the metres from their centre beyond which (N, 3) float32 points are strays, or 0 if none is."""
    min_distance = config.min_stray_distance_m
    # The range over all axes at once is a fast upper bound on the extent.
    if len(points) < config.min_stray_test_points or np.ptp(points) <= min_distance:
        return 0.0
    low, high = compute_bounds(points)
    if (high - low).max() <= min_distance:
        return 0.0
    centre, radius = compute_centre_and_radius(points)
    distance = max(min_distance, config.min_stray_distance_radii * radius)
    return distance if np.linalg.norm(points - centre, axis=1).max() > distance else 0.0


def _summarise_frame(recording: Recording, config: FrameValidationConfig, index: int) -> _FrameSummary:
    frame = recording[index]
    rows, points = select_valid_points(frame.points, np.eye(4))
    stored_rows = subsample_rows(frame.points if frame.fields is None else frame.fields, _CHECKSUM_ROW_COUNT)
    return _FrameSummary(
        len(rows),
        zlib.crc32(np.ascontiguousarray(stored_rows).tobytes()),
        find_stray_distance(points, config),
        TimestampStatus.MISSING if frame.stamps is None else classify_timestamps(frame.stamps[rows], config),
    )


def _repair_stray_points(recording: Recording, stray_distances: FloatArray) -> Recording:
    if not (distance := float(stray_distances.max())):
        return recording
    point_filter = replace(recording.point_filter or PointFilter(), max_stray_distance=distance)
    condition = f"with outliers over {distance:,.0f} m from the scan centre"
    cause = _describe_frames(recording, stray_distances > 0, condition)
    action = "Those points are treated as invalid."
    return apply_repair(recording, replace(recording, point_filter=point_filter), cause, action)


def _repair_duplicates(
    recording: Recording, checksums: IntArray, is_sparse: BoolArray, config: FrameValidationConfig
) -> Recording:
    """Give a scan that was stored twice the pose of its first copy."""
    is_duplicate = np.append(False, checksums[1:] == checksums[:-1]) & ~is_sparse
    if not 0 < is_duplicate.sum() <= config.max_duplicate_ratio * len(is_duplicate):
        return recording
    cause = _describe_frames(recording, is_duplicate, "that duplicate the previous frame")
    if recording.poses is None or recording.is_stored_in_world_frame:
        return recording.with_note(cause)
    original_indices = np.maximum.accumulate(np.where(is_duplicate, 0, np.arange(len(is_duplicate))))
    poses = recording.poses[original_indices]
    if np.allclose(poses, recording.poses, rtol=0, atol=1e-6):
        return recording.with_note(cause)
    return apply_repair(recording, replace(recording, poses=poses), cause, "Each uses that frame's pose.")


def _warn_of_frames(
    recording: Recording, is_affected: BoolArray, condition: str, consequence: str = ""
) -> Recording:
    if not is_affected.any():
        return recording
    return recording.with_note(
        f"{_describe_frames(recording, is_affected, condition)} {consequence}".rstrip()
    )


def _describe_frames(recording: Recording, is_affected: BoolArray, condition: str) -> str:
    return (
        f"Frames {condition}: {is_affected.sum()}. The first is {recording.names[int(is_affected.argmax())]}."
    )

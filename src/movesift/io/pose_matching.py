"""Assigning the rows of a pose file to frames: by order, by frame index or by timestamp."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.listing import extract_numbers
from movesift.io.pose_files import PoseTable
from movesift.io.time_units import TimeUnit, compute_median_step, convert_times_to_seconds
from movesift.io.trajectories import Trajectory, interpolate_poses, is_covered, is_in_gap
from movesift.runtime.arrays import BoolArray, FloatArray, Poses, Times
from movesift.runtime.errors import MovesiftError

_TIMESTAMP_NAME = re.compile(r"\d+\.\d+|[1-9]\d{9,}")


class MatchedPoses(NamedTuple):
    """A pose for each frame."""

    poses: Poses  # (F, 4, 4), extrapolated where `is_covered` is False
    is_covered: BoolArray  # (F,)
    is_in_gap: BoolArray  # (F,) interpolated between poses that are far apart


class _Timeline(NamedTuple):
    """The poses and the frames on one axis, which is seconds or frame indices."""

    trajectory: Trajectory
    pose_keys: FloatArray  # (K,)
    frame_keys: FloatArray  # (F,)

    @property
    def coverage(self) -> float:
        return float(is_covered(self.trajectory, self.frame_keys).mean())

    @property
    def is_close_fit(self) -> bool:
        """Whether the trajectory covers most frames, and is not much longer."""
        max_span = CONFIG.max_trajectory_span_ratio * np.ptp(self.frame_keys)
        return self.coverage >= CONFIG.min_pose_coverage and bool(np.ptp(self.pose_keys) <= max_span)


def match_poses(
    table: PoseTable, recording: Recording, time_unit: TimeUnit | None, path: Path
) -> MatchedPoses:
    """Return the poses of the frames of `recording`. Errors name `path`."""
    timeline = _select_timeline(table, recording, time_unit, path)
    trajectory, pose_keys, frame_keys = timeline
    if np.array_equal(pose_keys, frame_keys):
        return MatchedPoses(trajectory.poses, np.ones(len(frame_keys), bool), np.zeros(len(frame_keys), bool))
    is_frame_covered = is_covered(trajectory, frame_keys)
    is_interpolated = is_in_gap(trajectory, frame_keys) & is_frame_covered & ~np.isin(frame_keys, pose_keys)
    return MatchedPoses(interpolate_poses(trajectory, frame_keys), is_frame_covered, is_interpolated)


def _select_timeline(
    table: PoseTable, recording: Recording, time_unit: TimeUnit | None, path: Path
) -> _Timeline:
    row_numbers = np.arange(len(table.poses), dtype=float)
    has_row_per_frame = len(table.poses) == len(recording)
    if table.keys is None:
        row_count = len(recording) + recording.source.truncated_frame_count
        if len(table.poses) != row_count:
            recording.require_one_per_frame(table.poses, "pose", path)
        return _make_timeline(table, row_numbers, row_numbers[: len(recording)])

    keys = table.keys[table.is_valid]
    by_order = _make_timeline(table, row_numbers, row_numbers[: len(recording)])
    by_index = _match_by_index(table, table.keys, recording)
    frame_times = _find_frame_times(recording, time_unit, has_row_per_frame)
    by_time = None
    if frame_times is not None and not table.has_index_keys:
        by_time = _match_by_time(table, table.keys, frame_times, time_unit)

    if has_row_per_frame:
        if not by_time or (by_time.coverage < 1 and table.is_valid.all()):  # The clocks differ.
            return by_order
        are_indices = by_index and ((np.diff(table.keys) == 1).all() or not by_time.is_close_fit)
        return by_order if are_indices else by_time
    if by_time and (not by_index or by_time.is_close_fit or time_unit):
        return by_time
    if by_index and (not by_time or by_index.is_close_fit):
        return by_index
    if by_time and by_index:
        raise MovesiftError(
            f"{path}: its first column, from {keys.min():g} to {keys.max():g}, may be frame indices or "
            "times. For times set --time-unit; for indices add a header that names the column 'frame'."
        )
    if len(table.poses) == len(recording) + recording.source.truncated_frame_count:
        return by_order
    cause = "the frames have no timestamps. Add a times.txt, or give one pose for each frame"
    if frame_times is not None:
        cause = (
            f"its times, {keys.min():.3f} to {keys.max():.3f}, do not overlap those of the frames, "
            f"{frame_times.min():.3f} to {frame_times.max():.3f} s. Use one clock for both"
        )
    raise MovesiftError(f"{path}: {len(table.poses)} poses for {len(recording)} scans, and {cause}.")


def _make_timeline(table: PoseTable, pose_keys: FloatArray, frame_keys: FloatArray) -> _Timeline:
    pose_keys = pose_keys[table.is_valid]
    return _Timeline(Trajectory(table.poses[table.is_valid], pose_keys), pose_keys, frame_keys)


def _match_by_index(table: PoseTable, keys: FloatArray, recording: Recording) -> _Timeline | None:
    """A frame's index is the last number in its name, or else its position in the recording."""
    valid_keys = keys[table.is_valid]
    if table.key_unit or (valid_keys % 1).any() or valid_keys.max() > CONFIG.max_frames_per_file:
        return None
    numbers = np.array([(-1, *extract_numbers(name))[-1] for name in recording.names], float)
    if numbers[0] < 0 or (np.diff(numbers) <= 0).any() or numbers[-1] > CONFIG.max_frames_per_file:
        numbers = np.arange(len(recording), dtype=float)
    timeline = _make_timeline(table, keys, numbers)
    is_dense = compute_median_step(valid_keys) == 1 and timeline.coverage >= CONFIG.min_pose_coverage
    return timeline if table.has_index_keys or is_dense or timeline.is_close_fit else None


def _match_by_time(
    table: PoseTable, keys: FloatArray, frame_times: Times, time_unit: TimeUnit | None
) -> _Timeline | None:
    """Return the timeline in the unit under which the poses cover the frames, or None if there is none."""
    step = compute_median_step(keys)
    max_period_s = max(CONFIG.max_stream_period_s, CONFIG.min_gap_periods * compute_median_step(frame_times))
    # Times from zero cover the frames in every longer unit too, so the shortest has priority.
    units = [
        unit
        for unit in reversed(TimeUnit)
        if CONFIG.min_pose_period_s <= step / unit.ticks_per_second <= max_period_s
    ]
    units = [table.key_unit] if table.key_unit else [*filter(None, [time_unit]), *units]
    timelines = [_make_timeline(table, keys / unit.ticks_per_second, frame_times) for unit in units]
    timelines = [timeline for timeline in timelines if timeline.coverage]
    sufficient = (timeline for timeline in timelines if timeline.coverage >= CONFIG.min_pose_coverage)
    return next(sufficient, max(timelines, key=lambda timeline: timeline.coverage, default=None))


def _find_frame_times(
    recording: Recording, time_unit: TimeUnit | None, has_row_per_frame: bool
) -> Times | None:
    """File names serve as timestamps only if the poses cannot be paired with the frames one to one."""
    if recording.has_timestamps:
        return recording.times
    if not has_row_per_frame and all(map(_TIMESTAMP_NAME.fullmatch, recording.names)):
        return convert_times_to_seconds(np.array(recording.names, float), time_unit, recording.path)
    return None

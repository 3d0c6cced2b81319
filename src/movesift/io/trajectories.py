"""Trajectories: their interpolation in time, and writing them in the TUM format."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import poses_to_quaternions, rows_to_poses
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import BoolArray, FloatArray, Poses, Times


class PoseMode(StrEnum):
    """The values of the `poses` option that name neither a file nor a topic."""

    FIXED = "fixed"
    ESTIMATE = "estimate"


class Trajectory(NamedTuple):
    """(F, 4, 4) poses, and their (F,) times in seconds if the source has any."""

    poses: Poses
    times: Times | None = None


def write_trajectory(path: Path, times: Times, poses: Poses, *, append: bool = False) -> None:
    """Write (F,) times and (F, 4, 4) poses in the TUM format."""
    path.parent.mkdir(exist_ok=True)
    with path.open("ab" if append else "wb") as file:
        np.savetxt(file, np.column_stack([times, _convert_to_rows(poses)]), fmt=["%.6f"] * 4 + ["%.9f"] * 4)


def is_covered(trajectory: Trajectory, times: Times) -> BoolArray:
    """Return (F,) whether each time is in or near the trajectory's span. One without times covers all."""
    if trajectory.times is None:
        return np.ones(len(times), bool)
    pose_times = np.unique(trajectory.times)
    margin_s = 0.0
    if len(pose_times) > 1:
        margin_s = max(float(np.median(np.diff(pose_times))) / 2, CONFIG.min_extrapolation_s)
    return (times >= pose_times[0] - margin_s) & (times <= pose_times[-1] + margin_s)


def is_in_gap(trajectory: Trajectory, times: Times) -> BoolArray:
    """Return (F,) whether each time falls between two poses that are unusually far apart in time."""
    if trajectory.times is None or len(pose_times := np.unique(trajectory.times)) < 3:
        return np.zeros(len(times), bool)
    steps_s = np.diff(pose_times)
    step_indices = (np.searchsorted(pose_times, times) - 1).clip(0, len(steps_s) - 1)
    return steps_s[step_indices] > max(CONFIG.min_gap_s, CONFIG.min_gap_periods * np.median(steps_s))


def interpolate_poses(trajectory: Trajectory, times: Times) -> Poses:
    """Return (F, 4, 4) poses at `times`. Translation and quaternion are inter- or extrapolated linearly."""
    if trajectory.times is None or not np.ptp(trajectory.times):
        return np.tile(trajectory.poses[0], (len(times), 1, 1))
    pose_times, pose_indices = np.unique(trajectory.times, return_index=True)
    after = np.searchsorted(pose_times, times).clip(1, len(pose_times) - 1)
    before = after - 1
    start = _convert_to_rows(trajectory.poses[pose_indices[before]])
    end = _convert_to_rows(trajectory.poses[pose_indices[after]])
    end[:, 3:] *= np.copysign(1, (start[:, 3:] * end[:, 3:]).sum(axis=1))[:, None]  # The shorter arc
    fractions = (times - pose_times[before]) / (pose_times[after] - pose_times[before])
    return rows_to_poses(start + fractions[:, None] * (end - start))


def _convert_to_rows(poses: Poses) -> FloatArray:
    """Return (F, 7) rows of x, y, z, qx, qy, qz, qw."""
    return np.column_stack([poses[:, :3, 3], poses_to_quaternions(poses)])

"""Timestamps and poses from the sidecar files that accompany the frames."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.poses import invert_pose, roll_quaternions
from movesift.io.clouds.kitti import read_camera_from_lidar
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.kitti_raw import read_drive_poses
from movesift.io.pose_files import PoseTable, read_pose_table
from movesift.io.pose_matching import match_poses
from movesift.io.tables import read_table
from movesift.io.time_units import TimeUnit, compute_median_step, convert_times_to_seconds, find_header_unit
from movesift.io.trajectories import PoseMode
from movesift.runtime.arrays import FloatArray
from movesift.runtime.errors import MovesiftError

type Sidecars = Mapping[str, Path]  # By lower-case file name


class PosedInput(NamedTuple):
    """A recording with its poses attached."""

    recording: Recording
    uncovered_names: frozenset[str] = frozenset()  # The frames outside the span of the trajectory


def attach_times(recording: Recording, path: Path, time_unit: TimeUnit | None) -> Recording:
    """Return `recording` with the timestamps of a file that has one per line. They may be unsorted."""
    table = read_table(path, (1,), "one timestamp per line")
    times = table.values[:, 0]
    if len(times) == len(recording) + recording.source.truncated_frame_count:
        times = times[: len(recording)]
    recording.require_one_per_frame(times, "time", path)
    time_unit = time_unit or find_header_unit(table.header)
    if time_unit is None and _is_survey_in_seconds(recording, times):
        time_unit = TimeUnit.SECOND
        recording = recording.with_note(
            f"The timestamps in {path.name} are read as seconds: a survey with scans "
            f"{compute_median_step(times):g} s apart. Set --time-unit if they are in another unit."
        )
    times = convert_times_to_seconds(times, time_unit, path)
    return replace(recording, times=times, has_timestamps=True)


def attach_poses(
    recording: Recording,
    poses: str | None,
    sidecars: Sidecars,
    drive: Path | None,
    time_unit: TimeUnit | None,
) -> PosedInput:
    """Attach the poses that `poses` selects: a `PoseMode`, a file, or None for the input's.

    Args:
        drive: The directory of the KITTI raw drive that contains the frames, if any.
    """
    if poses == PoseMode.FIXED:
        source = recording.source._replace(pose_description=PoseMode.FIXED.value)
        return PosedInput(replace(recording, poses=recording.get_poses_or_identity(), source=source))
    if poses == PoseMode.ESTIMATE:
        return PosedInput(replace(recording, force_pose_estimation=True))
    if path := sidecars.get("poses.txt") if poses is None else Path(poses):
        if not path.is_file():
            raise MovesiftError(f"{path}: no such file. Set --poses to a pose file, 'fixed' or 'estimate'.")
        return _attach_pose_file(recording, path, sidecars.get("calib.txt"), time_unit)
    if drive and (drive_poses := read_drive_poses(drive)):
        table, notes = drive_poses
        recording = replace(recording, notes=(*recording.notes, *notes))
        return _attach_pose_table(recording, table, drive / "oxts", None)
    return PosedInput(recording)


def drop_uncovered_frames(recording: Recording, uncovered_names: frozenset[str]) -> Recording:
    """Drop the frames that have no pose, with a warning. Raise if that is most of them."""
    is_covered = np.array([name not in uncovered_names for name in recording.names], bool)
    if is_covered.all():
        return recording
    description = recording.source.pose_description
    if is_covered.mean() < CONFIG.min_pose_coverage:
        raise MovesiftError(
            f"{recording.path}: {description} cover only {is_covered.sum()} of {len(recording)} frames: the "
            "trajectory starts late or ends early. Select those with --frames, or use --poses estimate."
        )
    return recording.select_frames(np.flatnonzero(is_covered)).with_note(
        f"Frames dropped because {description} start after them or end before them: {(~is_covered).sum()}. "
        f"The first is {recording.names[int(is_covered.argmin())]}. --poses estimate keeps all frames."
    )


def _is_survey_in_seconds(recording: Recording, times: FloatArray) -> bool:
    """Return whether a few scans, in KITTI's layout or denser than a stream's, have `times` minutes apart."""
    step = compute_median_step(times)
    is_survey_period = CONFIG.min_survey_period_s <= step <= CONFIG.max_survey_period_s
    if len(recording) > CONFIG.max_survey_scan_count or not is_survey_period:
        return False
    if np.abs(times).max() > CONFIG.unix_time_range_s[1]:
        return False
    is_kitti_layout = any(
        file.suffix.lower() == ".bin" and file.parent.name.lower() == "velodyne"
        for file in recording.source.files
    )
    return is_kitti_layout or len(recording[0].points) >= CONFIG.min_survey_scan_points


def _attach_pose_file(
    recording: Recording, path: Path, calibration_path: Path | None, time_unit: TimeUnit | None
) -> PosedInput:
    table = read_pose_table(path)
    camera_from_lidar = read_camera_from_lidar(calibration_path) if calibration_path else None
    is_scalar_first = table.has_unnamed_quaternions and _starts_at_scalar_first_identity(table, recording)
    if is_scalar_first:
        table = table._replace(poses=roll_quaternions(table.poses, -1))
        recording = recording.with_note(
            f"The quaternions in {path.name} are read as qw qx qy qz, so that the first is the identity."
        )
    is_calibration_applied = table.keys is None and camera_from_lidar is not None
    if is_calibration_applied and camera_from_lidar is not None:  # KITTI's poses are those of its camera.
        table = table._replace(poses=invert_pose(camera_from_lidar) @ table.poses @ camera_from_lidar)
    has_unknown_order = table.has_unnamed_quaternions and not is_calibration_applied
    source = recording.source._replace(
        camera_from_lidar=camera_from_lidar,
        is_calibration_applied=is_calibration_applied,
        quaternion_shift=(1 if is_scalar_first else -1) * has_unknown_order,
    )
    return _attach_pose_table(replace(recording, source=source), table, path, time_unit)


def _starts_at_scalar_first_identity(table: PoseTable, recording: Recording) -> bool:
    """Read as qx qy qz qw, it is a half turn, which no overlap test refutes on a straight drive.

    A depth camera that looks down has that orientation, so it must also start at the origin.
    """
    first_pose = roll_quaternions(table.poses[table.is_valid][:1], -1)[0]
    is_identity = np.abs(first_pose - np.eye(4)) < CONFIG.identity_pose_tolerance
    return bool(is_identity[:, :3].all() and (is_identity.all() or recording[0].depth is None))


def _attach_pose_table(
    recording: Recording, table: PoseTable, path: Path, time_unit: TimeUnit | None
) -> PosedInput:
    matched = match_poses(table, recording, time_unit, path)
    source = recording.source._replace(pose_description=f"the poses in {path.name}")
    recording = replace(recording.with_poses(matched.poses, path), source=source)
    if invalid_count := np.count_nonzero(~table.is_valid):
        recording = recording.with_note(
            f"Poses in {path.name} that contain NaN, and are interpolated or omitted: {invalid_count}. "
            f"The first is pose {table.is_valid.argmin() + 1}."
        )
    if gap_count := np.count_nonzero(matched.is_in_gap):
        recording = recording.with_note(
            f"Frames whose pose is interpolated across a long gap in {path.name}: {gap_count}."
        )
    return PosedInput(recording, frozenset(compress(recording.names, ~matched.is_covered)))

"""KITTI's raw drives: velodyne_points/, and the poses of the OXTS navigation unit in oxts/."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.poses import invert_pose, make_pose, validate_poses
from movesift.io.listing import list_directory_entries, select_frame_files
from movesift.io.pose_files import PoseTable
from movesift.io.tables import make_line_error, parse_table, read_lines, read_table
from movesift.io.time_units import TimeUnit
from movesift.runtime.arrays import FloatArray, Pose, Poses, Times
from movesift.runtime.errors import MovesiftError

DRIVE_DIRECTORY_NAMES = ("velodyne_points", "oxts")
_CALIBRATION_NAME = "calib_imu_to_velo.txt"
_NOMINAL_LIDAR_POSITION_M = (0.81, -0.32, 0.80)  # In the OXTS frame, from KITTI's drawing of its vehicle
_EARTH_RADIUS_M = 6378137.0  # As in KITTI's development kit
_OXTS_COLUMN_COUNT = 30
_DATE_FORMAT = "a date and time such as 2011-09-26 13:02:25.964389445"


def find_scan_directory(path: Path) -> Path | None:
    """Return velodyne_points/data, if `path` is a drive or its velodyne_points/."""
    directory = (path if path.name == "velodyne_points" else path / "velodyne_points") / "data"
    return directory if directory.is_dir() else None


def find_drive(scan_file: Path) -> Path | None:
    """Return the drive's directory, if `scan_file` is in its velodyne_points/data."""
    is_in_drive = scan_file.parent.parts[-2:] == ("velodyne_points", "data") and scan_file.stem.isdecimal()
    return scan_file.parents[2] if is_in_drive else None


def list_drive_files(drive: Path) -> list[Path]:
    """Return the files of a drive that are read, other than its scans."""
    timestamp_files = [drive / name / "timestamps.txt" for name in DRIVE_DIRECTORY_NAMES]
    files = [*timestamp_files, *_list_calibration_paths(drive), *_list_oxts_files(drive)]
    return list(filter(Path.is_file, files))


def attach_drive_times(recording: Recording, drive: Path) -> Recording:
    """Return `recording` with the times in velodyne_points/timestamps.txt, if that exists."""
    if not (path := drive / "velodyne_points" / "timestamps.txt").is_file():
        return recording
    return replace(recording, times=_read_dates(path, list(recording.names)), has_timestamps=True)


def read_drive_poses(drive: Path) -> tuple[PoseTable, list[str]] | None:
    """Return world_from_lidar with east, north and up as the world's axes, and warnings; or None."""
    if not (files := _list_oxts_files(drive)):
        return None
    expected = f"one OXTS record of {_OXTS_COLUMN_COUNT} numbers"
    records = np.array([read_table(file, (_OXTS_COLUMN_COUNT,), expected).values[0] for file in files])
    notes = []
    if calibration_path := next(filter(Path.is_file, _list_calibration_paths(drive)), None):
        imu_from_lidar = invert_pose(_read_lidar_from_imu(calibration_path))
    else:
        imu_from_lidar = make_pose(_NOMINAL_LIDAR_POSITION_M)
        notes.append(f"No {_CALIBRATION_NAME} is beside the drive, so KITTI's nominal mounting is used.")
    poses = validate_poses(_convert_oxts_records(records) @ imu_from_lidar, drive / "oxts")
    table = PoseTable(poses, np.ones(len(poses), bool))

    # A synchronised drive has a record for each scan. An unsynchronised one has ten.
    names = [file.stem for file in files]
    time_paths = [drive / name / "timestamps.txt" for name in DRIVE_DIRECTORY_NAMES]
    scan_count = len(list_directory_entries(drive / "velodyne_points" / "data"))
    if len(files) != scan_count and all(map(Path.is_file, time_paths)):
        return table._replace(keys=_read_dates(time_paths[1], names), key_unit=TimeUnit.SECOND), notes
    return table._replace(keys=np.array(names, float), has_index_keys=True), notes


def _list_oxts_files(drive: Path) -> list[Path]:
    files = select_frame_files(list_directory_entries(drive / "oxts" / "data").values(), (".txt",))
    return [file for file in files if file.stem.isdecimal()]


def _list_calibration_paths(drive: Path) -> list[Path]:
    return [drive / _CALIBRATION_NAME, drive.resolve().parent / _CALIBRATION_NAME]


def _read_dates(path: Path, names: list[str]) -> Times:
    """Return the Unix time of each file. Its name is its line index; a missing file has a blank line."""
    lines = read_lines(path)
    if len(dated_indices := [index for index, line in enumerate(lines) if line.strip()]) == len(names):
        indices = dated_indices
    else:
        indices = list(map(int, names))
    times = []
    for index in indices:
        text = lines[index].strip() if index < len(lines) else ""
        try:
            times.append(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())
        except ValueError:
            raise make_line_error(path, index, text, _DATE_FORMAT) from None
    return np.array(times)


def _read_lidar_from_imu(path: Path) -> Pose:
    entries = {key.strip(): text for key, _, text in (line.partition(":") for line in read_lines(path))}
    if not {"R", "T"} <= entries.keys():
        raise MovesiftError(f"{path}: it has no 'R:' or no 'T:' line. Copy it again from KITTI.")
    rotation = parse_table([entries["R"]], path, (9,), "9 numbers after 'R:'").values.reshape(3, 3)
    translation = parse_table([entries["T"]], path, (3,), "3 numbers after 'T:'").values.T
    return validate_poses([np.hstack([rotation, translation])], path)[0]


def _convert_oxts_records(records: FloatArray) -> Poses:
    """Return world_from_imu in a Mercator projection that has its origin and true scale at the start."""
    from scipy.spatial.transform import Rotation

    latitudes, longitudes = np.radians(records[:, :2].T)
    radius_m = _EARTH_RADIUS_M * np.cos(latitudes[0])
    positions = np.column_stack(
        [radius_m * longitudes, radius_m * np.arcsinh(np.tan(latitudes)), records[:, 2]]
    )
    poses = np.tile(np.eye(4), (len(records), 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("xyz", records[:, 3:6]).as_matrix()
    poses[:, :3, 3] = positions - positions[0]
    return poses

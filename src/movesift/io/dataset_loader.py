"""`load`: from a path to a recording, with its poses, timestamps and coordinate conventions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.core.point_filter import PointFilter
from movesift.core.recording import Recording
from movesift.io.cameras import CameraOptions
from movesift.io.clouds.files import load_clouds
from movesift.io.clouds.formats import FORMATS_BY_SUFFIX
from movesift.io.depth_video import IMAGE_DIRECTORY_NAMES, is_depth_video, load_depth_video
from movesift.io.kitti_raw import DRIVE_DIRECTORY_NAMES, attach_drive_times, find_drive, list_drive_files
from movesift.io.layouts import (
    BAG_SUFFIXES,
    CAPTURE_SUFFIX,
    SCAN_DIRECTORY_NAMES,
    SIDECAR_FILE_NAMES,
    find_bags,
    find_depth_images,
    find_sidecar_directory,
    list_candidate_files,
    require_cloud_files,
)
from movesift.io.length_units import convert_to_metres
from movesift.io.listing import list_directory_entries
from movesift.io.ordering import sort_frames_by_time
from movesift.io.pose_files import load_pose
from movesift.io.sidecars import Sidecars, attach_poses, attach_times, drop_uncovered_frames
from movesift.io.tables import NumericInput, load_numeric_input
from movesift.io.time_units import TimeUnit, parse_time_unit
from movesift.io.velodyne_capture import load_capture
from movesift.runtime.errors import MovesiftError


class _OpenedInput(NamedTuple):
    recording: Recording
    sidecars: Sidecars
    pending_poses: str | None  # The `poses` argument, or None if a bag's topic has satisfied it
    drive: Path | None = None  # The KITTI raw drive that contains the frames


def load(
    path: str | PathLike[str],
    *,
    topic: str | Sequence[str] = (),
    poses: str | PathLike[str] | None = None,
    extrinsic: NumericInput | None = None,
    world_frame: bool = False,
    frames: slice | None = None,
    rate: float | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
    min_range: float = 0.0,
    max_range: float | None = None,
    ego_box: NumericInput | None = None,
    intrinsics: NumericInput | None = None,
    depth_scale: float | None = None,
    colour_intrinsics: NumericInput | None = None,
    colour_extrinsic: NumericInput | None = None,
    repair: bool = True,
) -> Recording:
    """Open a recording. Frames are read lazily.

    A calibration is a file, text such as "1,2,3", or numbers. A pose is a matrix or x,y,z,qx,qy,qz,qw.

    Args:
        path: A file, directory or glob pattern in one of the layouts of docs/inputs.md.
        topic: For a bag: one or more point cloud topics, or a depth topic and optionally a colour topic.
        poses: A pose file, a bag's topic, "fixed" or "estimate". By default the input's poses, if any.
        extrinsic: The sensor's pose in the coordinate frame that `poses` describes.
        world_frame: The points are already in the world frame, and the poses locate the sensor.
        frames: Selects frames by their index in the input, before those outside a pose file are dropped.
        rate: The frame rate in Hz. By default timestamps come from the layout, if it has any.
        time_unit: Of the timestamps in files: "s", "ms", "us" or "ns". Required if they do not determine it.
        unit: Of clouds and their poses: "m", "cm", "mm" or "ft". By default that of a LAS file's coordinate
            system; otherwise `segment` detects m or mm.
        min_range: Points nearer to the sensor than this, in metres, are invalid.
        max_range: Points farther from the sensor than this, in metres, are invalid.
        ego_box: Points within xmin,ymin,zmin,xmax,ymax,zmax, in metres in the sensor frame, are invalid.
        intrinsics: For depth images: fx,fy,cx,cy in pixels, or a 3x3 matrix.
        depth_scale: For depth images: counts per metre.
        colour_intrinsics: Those of the colour camera, if its images are not registered to the depth.
        colour_extrinsic: The transform from the depth camera's frame to the colour camera's.
        repair: False disables every automatic correction of the input.
    """
    if rate is not None and not 0 < rate < np.inf:
        raise MovesiftError(f"rate is {rate}. Expected a finite frame rate in Hz, above zero.")
    point_filter = _make_point_filter(min_range, max_range, ego_box)
    path = Path(path).absolute()
    if path.name == "metadata.yaml" and path.is_file():  # It stands for its ROS 2 bag.
        path = path.parent
    topics = [name for names in ([topic] if isinstance(topic, str) else topic) for name in names.split(",")]
    camera_options = CameraOptions(intrinsics, depth_scale, colour_intrinsics, colour_extrinsic)
    poses = None if poses is None else str(poses)
    stated_time_unit = parse_time_unit(time_unit)

    recording, sidecars, poses, drive = _open_input(
        path, topics, camera_options, poses, rate, stated_time_unit, has_extrinsic=extrinsic is not None
    )
    file_options: tuple[object, ...] = (
        poses,
        extrinsic,
        ego_box,
        intrinsics,
        colour_intrinsics,
        colour_extrinsic,
    )
    file_options += tuple(list_drive_files(drive)) if drive else ()
    recording = _register_input_files(replace(recording, path=path, repair=repair), file_options, sidecars)

    time_source = sidecars.get("depth.txt", path)
    if rate is None and not recording.has_timestamps and "times.txt" in sidecars:
        time_source = sidecars["times.txt"]
        recording = attach_times(recording, time_source, stated_time_unit)
    elif drive and not recording.has_timestamps:
        recording = attach_drive_times(recording, drive)
    recording, uncovered_names = attach_poses(recording, poses, sidecars, drive, stated_time_unit)
    if extrinsic is not None or world_frame:
        recording = _convert_to_sensor_frame(recording, extrinsic, world_frame)
    recording = convert_to_metres(recording, unit)
    if rate is not None:
        recording = recording.with_times(np.arange(len(recording)) / rate)
    recording = sort_frames_by_time(recording, time_source)
    recording = drop_uncovered_frames(recording if frames is None else recording[frames], uncovered_names)
    return replace(recording, point_filter=point_filter)


def is_read_as_input(path: Path, directory: Path, relative_paths: Iterable[str]) -> bool:
    """Return whether creating `directory`, with these files in it, would change what `load(path)` reads."""
    path, directory = path.resolve(), directory.resolve()
    if not path.exists():  # A glob pattern
        return any((directory / name).full_match(path) for name in ("", *relative_paths))
    if not path.is_dir() or not directory.is_relative_to(path) or directory == path:
        return False
    entry = path / directory.relative_to(path).parts[0]
    if entry.exists() and entry != directory:  # Directories are not searched recursively.
        return False
    layout_names = (
        *SCAN_DIRECTORY_NAMES,
        *IMAGE_DIRECTORY_NAMES,
        *DRIVE_DIRECTORY_NAMES,
        *SIDECAR_FILE_NAMES,
    )
    return entry.name.lower() in layout_names or entry.suffix.lower() in (*FORMATS_BY_SUFFIX, *BAG_SUFFIXES)


def _make_point_filter(
    min_range: float, max_range: float | None, ego_box: NumericInput | None
) -> PointFilter | None:
    """Return None if no point would be excluded."""
    bounds = None
    if ego_box is not None:
        table, _ = load_numeric_input(ego_box, (6,), "six numbers: xmin,ymin,zmin,xmax,ymax,zmax", "box")
        bounds = tuple(table.values.ravel().tolist())
    point_filter = PointFilter(min_range, max_range, bounds)
    return None if point_filter == PointFilter() else point_filter


def _open_input(
    path: Path,
    topics: list[str],
    camera_options: CameraOptions,
    poses: str | None,
    rate: float | None,
    time_unit: TimeUnit | None,
    *,
    has_extrinsic: bool,
) -> _OpenedInput:
    """Detect the layout of `path`, and open its frames with the matching loader."""
    files = list_candidate_files(path)
    directory = find_sidecar_directory(path, files)
    sidecars = list_directory_entries(directory)
    if {"run.json", "static_map.ply"} <= list_directory_entries(path).keys():
        raise MovesiftError(
            f"{path}: this is a result directory, not a recording. Pass its input, or its static/ directory."
        )
    if bags := find_bags(path, files):
        from movesift.io.ros.loading import load_bag

        recording, pending_poses = load_bag(bags, topics, camera_options, poses, has_extrinsic=has_extrinsic)
        return _OpenedInput(recording, {}, pending_poses)
    if topics:
        raise MovesiftError(f"{path}: not a ROS bag, so it has no topic {topics[0]}. Omit --topic.")
    if path.is_file() and path.suffix.lower() == CAPTURE_SUFFIX:
        return _OpenedInput(load_capture(path), {}, poses)
    if is_depth_video(path):
        return _OpenedInput(load_depth_video(path, camera_options, time_unit), sidecars, poses)
    if depth_files := find_depth_images(directory, files):
        return _OpenedInput(
            load_depth_video(directory, camera_options, time_unit, depth_files), sidecars, poses
        )
    use_embedded_poses = poses is None and "poses.txt" not in sidecars
    files = require_cloud_files(path, files)
    recording = load_clouds(files, rate, time_unit, use_embedded_poses=use_embedded_poses)
    if len(recording) < 2:
        return _OpenedInput(recording, {}, poses)
    return _OpenedInput(recording, sidecars, poses, find_drive(files[0]))


def _register_input_files(recording: Recording, options: Iterable[object], sidecars: Sidecars) -> Recording:
    """Add the sidecars, and the options that may name a file, to the files that no output may replace."""
    option_files = [Path(option) for option in options if isinstance(option, str | PathLike)]
    sidecar_files = [sidecars[name] for name in SIDECAR_FILE_NAMES if name in sidecars]
    files = (*recording.source.files, *option_files, *sidecar_files)
    return replace(recording, source=recording.source._replace(files=files))


def _convert_to_sensor_frame(
    recording: Recording, extrinsic: NumericInput | None, world_frame: bool
) -> Recording:
    if recording.poses is None:
        if extrinsic is not None:
            raise MovesiftError(
                f"{recording.path}: --extrinsic needs poses, and the input has none. Pass them with --poses."
            )
        return replace(recording, source=recording.source._replace(pose_description="world"))
    body_from_sensor = np.eye(4) if extrinsic is None else load_pose(extrinsic, "extrinsic")
    world_from_sensor = recording.poses @ body_from_sensor
    source = recording.source._replace(body_from_sensor=body_from_sensor)
    recording = replace(recording, poses=world_from_sensor, source=source)
    if recording.sensor_from_stored is not None:
        sensor_from_stored = np.linalg.inv(body_from_sensor) @ recording.sensor_from_stored
        return replace(recording, sensor_from_stored=sensor_from_stored)
    return recording.with_world_frame_points(world_from_sensor) if world_frame else recording

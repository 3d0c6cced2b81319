"""A recording from point cloud files: one per frame, or one for all frames."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from movesift.core.recording import Recording, SourceInfo
from movesift.io.clouds.formats import (
    FORMATS_BY_SUFFIX,
    CloudFormat,
    get_cloud_format,
    is_las_file,
    read_cloud,
)
from movesift.io.clouds.frame_splitting import load_single_file
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.listing import drop_non_frame_files, get_frame_names, is_numbered, select_frame_files
from movesift.io.time_units import TimeUnit
from movesift.runtime.arrays import Poses
from movesift.runtime.errors import MovesiftError

# Text files with these prefixes are metadata, not clouds.
_SIDECAR_PREFIXES = (
    "pose",
    "time",
    "calib",
    "readme",
    "licen",
    "groundtruth",
    "cam_k",
    "traj",
    "note",
    "info",
)
_SLOW_ENCODING = re.compile(rb"(?i)(format|data) +(ascii|binary_compressed)")  # In a PLY or PCD header
_HEADER_PROBE_BYTES = 4096
_MIN_FRAME_COUNT = 2  # Of a job


def select_cloud_files(candidates: Sequence[Path]) -> list[Path]:
    """Return the frames among a directory's files, in order: the files of the most frequent format."""
    groups = sorted(
        _group_by_format(candidates), key=lambda files: (len(files), is_numbered(files[0])), reverse=True
    )
    if not groups:
        return []
    if len(groups) > 1 and (any(map(is_numbered, groups[1])) or len(groups[1]) == len(groups[0])):
        directory = groups[0][0].parent
        suffix, other_suffix = groups[0][0].suffix, groups[1][0].suffix
        raise MovesiftError(
            f"{directory}: contains both {suffix} and {other_suffix} files. Keep one format per directory, "
            f"or select one with a quoted glob pattern, such as '{directory.name}/*{suffix}'."
        )
    return groups[0]


def load_clouds(
    files: Sequence[Path], rate: float | None, time_unit: TimeUnit | None, *, use_embedded_poses: bool
) -> Recording:
    """Return a recording of files in one format.

    Args:
        rate: In Hz. Splits a single file whose points have individual timestamps.
        time_unit: Of the timestamps in a single file, or None to infer it.
        use_embedded_poses: Use PCD viewpoints or E57 scan poses, unless all are the identity.
    """
    all_files = tuple(files)
    notes = _check_last_file(files)
    files = files[: len(files) - len(notes)]
    cloud_format = get_cloud_format(files[0])
    is_e57 = cloud_format is CloudFormat.E57
    poses = None
    if is_e57:
        recording, poses = _load_e57_scans(files)
    elif len(files) == 1:
        recording = load_single_file(files[0], rate, time_unit)
    else:
        readers = [partial(read_cloud, file) for file in files]
        recording = Recording.from_readers(readers, get_frame_names(files))
    is_split = len(files) < len(recording) and not is_e57
    if cloud_format is CloudFormat.PCD and use_embedded_poses and not is_split:
        from movesift.io.clouds.pcd import read_viewpoint

        poses = np.array([read_viewpoint(file) for file in files])
    source = SourceInfo(
        f"{cloud_format} {'files' if len(files) > 1 else 'file'}",
        load_options={"rate": rate} if is_split and rate else {},
        pose_description="the scans' poses" if is_e57 else "the viewpoints",
        has_known_unit=cloud_format.has_known_unit,
        is_slow_to_decode=is_e57 or (len(files) > 1 and _is_text_or_compressed(files[0])),
        truncated_frame_count=len(notes),
        files=all_files,
    )
    recording = replace(recording, source=source, notes=notes or _check_last_file_size(files))
    if use_embedded_poses and poses is not None and (poses != np.eye(4)).any():
        return recording.with_world_frame_points(poses)
    return recording


def restore_withheld_points(recording: Recording) -> Recording | None:
    """Return LAS frames with their withheld points valid, as results up to 0.4.0 have them; else None."""
    files = {file.stem: file for file in recording.source.files if is_las_file(file)}
    if not files.keys() >= set(recording.names):
        return None
    from movesift.io.clouds.las import read_las

    readers = [partial(read_las, files[name], keep_withheld=True) for name in recording.names]
    return replace(recording, readers=readers)


def _check_last_file(files: Sequence[Path]) -> tuple[str, ...]:
    """Return a warning if the last file is unreadable, as an interrupted recorder leaves it."""
    if len(files) <= _MIN_FRAME_COUNT:
        return ()
    try:
        read_cloud(files[-1])
    except MovesiftError as error:
        read_cloud(files[-2])  # If this fails too, the cause is not an interruption.
        cause = str(error).removeprefix(f"{files[-1]}: ").partition(". ")[0]
        return (f"The last file, {files[-1].name}, is truncated or damaged, and its frame is lost: {cause}.",)
    return ()


def _check_last_file_size(files: Sequence[Path]) -> tuple[str, ...]:
    """Without a point count, a file that is truncated between two rows is readable. Its size shows it."""
    if len(files) <= _MIN_FRAME_COUNT or get_cloud_format(files[0]) not in (
        CloudFormat.KITTI,
        CloudFormat.TEXT,
    ):
        return ()
    *sizes, last_size = (file.stat().st_size for file in files[-CONFIG.size_probe_file_count :])
    if last_size >= CONFIG.min_last_file_size_ratio * min(sizes):
        return ()
    return (
        f"The last file, {files[-1].name}, has {last_size / min(sizes):.0%} of the size of those before it, "
        "and may be truncated. --frames :-1 omits it.",
    )


def _group_by_format(candidates: Sequence[Path]) -> list[list[Path]]:
    """Next to another format, text files count only if they are the only sequence of several files."""
    files_by_format = defaultdict[CloudFormat, list[Path]](list)
    for file in select_frame_files(candidates, FORMATS_BY_SUFFIX):
        cloud_format = get_cloud_format(file)
        if cloud_format is not CloudFormat.TEXT or not file.stem.lower().startswith(_SIDECAR_PREFIXES):
            files_by_format[cloud_format].append(file)
    groups = {cloud_format: drop_non_frame_files(files) for cloud_format, files in files_by_format.items()}
    sequence_formats = [cloud_format for cloud_format, files in groups.items() if len(files) > 1]
    if len(groups) > 1 and sequence_formats != [CloudFormat.TEXT]:
        groups.pop(CloudFormat.TEXT, None)
    return list(groups.values())


def _is_text_or_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEADER_PROBE_BYTES)
    return (
        bool(_SLOW_ENCODING.search(header))
        or get_cloud_format(path) is CloudFormat.TEXT
        or path.suffix.lower() in (".laz", ".npz")
    )


def _load_e57_scans(files: Sequence[Path]) -> tuple[Recording, Poses]:
    """Return a frame for each scan of each file, and their (F, 4, 4) world_from_sensor."""
    from movesift.io.clouds.e57 import read_e57, read_scan_poses

    poses_by_file = [read_scan_poses(file) for file in files]
    readers = [
        partial(read_e57, file, scan_index)
        for file, poses in zip(files, poses_by_file, strict=True)
        for scan_index in range(len(poses))
    ]
    if not readers:
        raise MovesiftError(f"{files[0]}: the E57 file contains no scans. Export it with its points.")
    names = get_frame_names(files) if all(len(poses) == 1 for poses in poses_by_file) else None
    return Recording.from_readers(readers, names), np.concatenate(poses_by_file)

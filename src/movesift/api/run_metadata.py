"""The record of a result's input in `run.json`, and reopening the input from that record."""

import hashlib
import os
import zlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from movesift._version import __version__
from movesift.core.frame_content import RgbdImages
from movesift.core.point_filter import PointFilter
from movesift.core.recording import Recording
from movesift.io.clouds.files import restore_withheld_points
from movesift.io.dataset_loader import load
from movesift.io.frame_cache import cache_decoded_frames
from movesift.io.layouts import NO_COLOUR_TOPIC
from movesift.io.listing import expand_path_pattern
from movesift.io.time_units import TimeUnit
from movesift.runtime.arrays import Times
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool, open_worker_pool
from movesift.storage.conversions import encode_options
from movesift.storage.output_guard import Inputs
from movesift.storage.schemas import InputRecord, LoadOptionsRecord, PointFilterRecord

NO_TIMESTAMPS_WARNING = (
    "The input has no timestamps, so times are frame indices and speeds are per frame. --rate sets them."
)
_INPUT_FIX = "Give its current path with --input."


def get_inputs(recording: Recording) -> Inputs:
    """Return the paths that a result of `recording` must not replace."""
    return Inputs(recording.path, recording.source.files)


def describe_input(
    recording: Recording, pose_source: str, directory: Path, workers: WorkerPool
) -> InputRecord:
    """Return the `input` of `run.json`, for a result that will be saved in `directory`."""
    point_filter = recording.point_filter
    return InputRecord(
        path=make_relative_path(recording.path, directory),
        fingerprint=compute_fingerprint(recording, workers),
        frame_count=len(recording),
        time_unit="second" if recording.has_timestamps else "frame",
        load_options=_get_load_options(recording),
        point_filter=PointFilterRecord(**asdict(point_filter)) if point_filter else None,
        pose_source=pose_source,
    )


def iterate_input_readings(path: str | os.PathLike[str], record: InputRecord) -> Iterator[Recording]:
    """Yield the frames at `path` in each reading that `record` leaves open. Pose files are not read.

    A result stores its times and lengths after conversion, and not their units. The time unit also decides
    how a file is split and how colour is paired, so each is tried. Raise if none loads.
    """
    options = msgspec.to_builtins(record.load_options)
    if "topic" in options:  # The stored topics are complete, and a bag's unit is known.
        options["topic"] = [*options["topic"], NO_COLOUR_TOPIC]
    elif "intrinsics" not in options:
        options["unit"] = "m"
    errors = []
    yielded_times: list[Times] = []
    for time_unit in (None, *TimeUnit):
        try:
            recording = load(path, poses="fixed", time_unit=time_unit, **options)
        except MovesiftError as error:
            errors.append(error)
            continue
        if not any(np.array_equal(recording.times, times) for times in yielded_times):
            yielded_times.append(recording.times)
            yield recording
            yield from filter(None, [restore_withheld_points(recording)])
    if not yielded_times:
        raise errors[0]


def reopen_input(
    saved: Recording, record: InputRecord, directory: Path, path: str | os.PathLike[str] | Recording | None
) -> Recording:
    """Return a saved recording with readers for its frames. Raise if their fingerprint has changed.

    Args:
        saved: The recording of a loaded result, which has names, times and poses.
        record: The `input` of its `run.json`.
        directory: The result directory, which errors name.
        path: The current location of the input, or its frames. None for the original one.
    """
    if isinstance(path, Recording):
        return _attach_readers(saved, path, record, directory, path.title)
    if (path := path or saved.path) is None:
        raise MovesiftError(f"{directory}: its input was frames in memory. Save it as files. {_INPUT_FIX}")
    if not expand_path_pattern(Path(path)):
        raise MovesiftError(f"{path}: the input of {directory} is no longer here. {_INPUT_FIX}")
    errors = []
    for loaded in iterate_input_readings(path, record):
        try:
            return _attach_readers(saved, loaded, record, directory, path)
        except MovesiftError as error:
            errors.append(error)
    raise errors[0]


def make_relative_path(path: Path | None, directory: Path) -> str | None:
    """Return `path` relative to `directory`, or absolute if they are on different Windows drives."""
    if path is None:
        return None
    path, directory = path.resolve(), directory.resolve()
    return Path(os.path.relpath(path, directory) if path.drive == directory.drive else path).as_posix()


def resolve_input_path(record: InputRecord, directory: Path) -> Path | None:
    """Return the absolute input path of the result in `directory`, or None for frames in memory."""
    return None if record.path is None else (directory / record.path).resolve()


def compute_fingerprint(recording: Recording, workers: WorkerPool) -> str:
    """Return a hash of the name and the stored content of every frame."""
    compute_checksums = partial(_compute_frame_checksums, recording.without_conversions())
    checksums = workers.map_frames("Fingerprint", compute_checksums, range(len(recording)))
    return hashlib.sha256(repr(list(checksums)).encode()).hexdigest()


def compute_run_key(recording: Recording, settings: object, workers: WorkerPool) -> str:
    """Return a hash of everything that a result depends on, which identifies its checkpoints."""
    arrays = (recording.times, recording.poses, recording.sensor_from_stored, recording.mounts)
    dependencies = (
        __version__,
        settings,
        compute_fingerprint(recording, workers),
        recording.point_filter,
        _get_load_options(recording),
        recording.has_timestamps,
        recording.force_pose_estimation,
        recording.source.pose_description,
        [array is None or array.tobytes() for array in arrays],
    )
    return hashlib.sha256(repr(dependencies).encode()).hexdigest()[:24]


def _attach_readers(
    saved: Recording, loaded: Recording, record: InputRecord, directory: Path, path: object
) -> Recording:
    readers = dict(zip(loaded.names, loaded.readers, strict=True))
    if missing_names := [name for name in saved.names if name not in readers]:
        raise MovesiftError(f"{path}: frame {missing_names[0]} of {directory} is missing. {_INPUT_FIX}")
    filter_record = record.point_filter
    recording = replace(
        loaded,
        source=loaded.source._replace(
            has_earlier_frames=loaded.names[0] != saved.names[0],
            has_later_frames=loaded.names[-1] != saved.names[-1],
        ),
        readers=[readers[name] for name in saved.names],
        names=saved.names,
        times=saved.times,
        has_timestamps=saved.has_timestamps,
        poses=saved.poses,
        sensor_from_stored=saved.sensor_from_stored,
        point_filter=PointFilter(**msgspec.structs.asdict(filter_record)) if filter_record else None,
    )
    recording = cache_decoded_frames(recording)
    with open_worker_pool(None) as workers:
        if compute_fingerprint(recording, workers) != record.fingerprint:
            raise MovesiftError(
                f"{path}: its frames are not those that {directory} was computed from. Give the original "
                "with --input, or run segment again with --edits."
            )
    return recording


def _get_load_options(recording: Recording) -> LoadOptionsRecord:
    options: dict[str, object] = {}
    if isinstance(content := recording.readers[0](), RgbdImages):
        options |= {"intrinsics": list(content.intrinsics), "depth_scale": content.depth_scale}
    if colour_camera := recording.colour_camera:
        options |= {
            "colour_intrinsics": list(colour_camera.intrinsics),
            "colour_extrinsic": colour_camera.colour_from_depth.tolist(),
        }
    return encode_options(options | dict(recording.source.load_options), LoadOptionsRecord)


def _compute_frame_checksums(recording: Recording, index: int) -> tuple[str, int, list[int]]:
    frame = recording[index]
    arrays = list(frame.points.T) if frame.depth is None else [frame.depth, frame.colour]
    checksums = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays if array is not None]
    return frame.name, len(frame.points if frame.depth is None else frame.depth), checksums

"""Splitting one point cloud file into frames, by a frame index field or by timestamps."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from movesift.core.fields import find_column
from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording
from movesift.io.clouds.formats import read_cloud
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.time_units import TimeUnit, convert_times_to_seconds, infer_point_unit
from movesift.runtime.arrays import AnyArray, Indices, Times
from movesift.runtime.errors import MovesiftError

_FRAME_FIELD_CHOICES = (
    "_frame",
    "frame",
    "frame_id",
    "frame_index",
    "frame_idx",
    "frame_number",
    "frameid",
    "scan_index",
)
_SLICE_EPSILON = 1e-6  # Keeps a timestamp on a slice boundary from being rounded into the previous slice.


class _Partition(NamedTuple):
    frame_rows: list[Indices]  # For each frame, its rows in the file's order. Empty if nothing splits it.
    frame_times: Times | None = None  # (N,) for each point, in the file's unit. A frame takes its first.
    keeps_point_stamps: bool = False
    time_unit: TimeUnit | None = None  # Of `frame_times`, if they are already converted


class _SplitFile:
    """A file's points, held once for all frames. A pickled copy, in another process, rereads the file."""

    def __init__(self, path: Path, rate: float | None, time_unit: TimeUnit | None) -> None:
        self._path = path
        self._rate = rate
        self._time_unit = time_unit
        self.cloud = read_cloud(path)
        self.partition = _partition_cloud(self.cloud, rate, time_unit, path)
        if (frame_count := len(self.partition.frame_rows)) > CONFIG.max_frames_per_file:
            raise MovesiftError(
                f"{path}: it splits into {frame_count:,} frames, over the limit of "
                f"{CONFIG.max_frames_per_file:,}. Check its frame field and --rate."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_file, (self._path, self._rate, self._time_unit, self._path.stat().st_mtime_ns)

    def read_frame(self, index: int) -> Cloud:
        rows = self.partition.frame_rows[index]
        parts: list[Any] = [part[rows] if isinstance(part, np.ndarray) else part for part in self.cloud]
        cloud = Cloud(*parts)
        return cloud if self.partition.keeps_point_stamps else cloud._replace(stamps=None)


@lru_cache(maxsize=1)
def _reopen_file(path: Path, rate: float | None, time_unit: TimeUnit | None, _mtime_ns: int) -> _SplitFile:
    """Read the file once per process. `_mtime_ns` invalidates the cache."""
    return _SplitFile(path, rate, time_unit)


def load_single_file(path: Path, rate: float | None, time_unit: TimeUnit | None) -> Recording:
    """Return the frames in a file, or the file as one frame if nothing splits it. `rate` is in Hz."""
    file = _SplitFile(path, rate, time_unit)
    if not len(file.cloud.points):
        raise MovesiftError(f"{path}: the file contains no points. Copy or export it again.")
    frame_rows, frame_times, _, converted_unit = file.partition
    time_unit = converted_unit or time_unit
    if len(frame_rows) < 2:
        return Recording.from_readers([partial(Cloud, *file.cloud)], [path.stem])
    recording = Recording.from_readers([partial(file.read_frame, index) for index in range(len(frame_rows))])
    if frame_times is None:
        return recording
    times = np.array([frame_times[rows[0]] for rows in frame_rows], float)
    steps = np.diff(times)
    are_frame_indices = (steps == 1).all() and not time_unit
    if not (steps > 0).all() or are_frame_indices:
        return recording
    try:
        return recording.with_times(convert_times_to_seconds(times, time_unit, path), path)
    except MovesiftError:
        if rate is None:
            raise
        return recording  # `rate` defines the times.


def are_frame_timestamps(stamps: Times) -> bool:
    """Return whether (N,) timestamps are shared by whole frames, not by firings or packets of one sweep."""
    times = np.unique(stamps).astype(float)
    points_per_time = len(stamps) / len(times)
    has_frame_spacing = (
        len(times) > 1
        and CONFIG.min_frame_period_s < np.median(np.diff(times)) <= CONFIG.max_frame_period_s
        and times[-1] - times[0] > CONFIG.min_multi_frame_duration_s
    )
    return bool(
        points_per_time >= CONFIG.min_points_per_timestamp
        or points_per_time >= CONFIG.min_points_to_timestamps_ratio * len(times)
        or (has_frame_spacing and points_per_time >= CONFIG.min_points_per_spaced_timestamp)
    )


def _partition_cloud(cloud: Cloud, rate: float | None, time_unit: TimeUnit | None, path: Path) -> _Partition:
    if cloud.fields is None or not len(cloud.points):
        return _Partition([])
    stamps = cloud.stamps if cloud.stamps is not None and np.isfinite(cloud.stamps).all() else None
    if (frame_indices := find_column(cloud.fields, _FRAME_FIELD_CHOICES)) is not None:
        if not (is_finite := np.isfinite(frame_indices)).all():
            raise MovesiftError(
                f"{path}: point {is_finite.argmin() + 1} has no finite frame index. Give every point one."
            )
        return _Partition(_group_rows(frame_indices), stamps, keeps_point_stamps=True)
    if stamps is None:
        return _Partition([])
    if are_frame_timestamps(stamps.astype(float) / (time_unit or TimeUnit.SECOND).ticks_per_second):
        return _Partition(_group_rows(stamps), stamps)
    if rate is None:
        return _Partition([])
    return _partition_by_rate(stamps, rate, time_unit or infer_point_unit(stamps.astype(float), rate, path))


def _partition_by_rate(stamps: Times, rate: float, time_unit: TimeUnit) -> _Partition:
    seconds = stamps.astype(float) / time_unit.ticks_per_second
    start_s = seconds.min()
    slice_indices = np.floor((seconds - start_s) * rate + _SLICE_EPSILON)
    centre_times = start_s + (slice_indices + 0.5) / rate
    return _Partition(_group_rows(slice_indices), centre_times, True, TimeUnit.SECOND)


def _group_rows(keys: AnyArray) -> list[Indices]:
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)

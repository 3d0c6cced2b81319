"""The input of both methods: a lazy sequence of frames."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import Frame, validate_vectors
from movesift.core.frame_content import (
    Cloud,
    FrameContent,
    FrameReader,
    RgbdImages,
    convert_images,
    copy_to_reader,
    get_frame_content,
    transform_cloud,
)
from movesift.core.point_filter import PointFilter
from movesift.geometry.camera import ColourCamera
from movesift.geometry.poses import validate_poses
from movesift.runtime.arrays import FloatArray, Pose, Poses, Times
from movesift.runtime.errors import MovesiftError
from movesift.runtime.ownership import copy_read_only, view_read_only

TOO_FEW_FRAMES_MESSAGE = (
    "Motion detection needs two or more frames. "
    "A single file is split into frames by a field 'frame', or by its per-point times with --rate."
)


class SourceInfo(NamedTuple):
    """Metadata about the origin of a recording."""

    kind: str = "frames in memory"
    load_options: Mapping[str, Any] = {}  # The arguments of `load` that define the frames
    pose_description: str = "the given poses"  # Names the origin of the poses in messages
    has_known_unit: bool = False  # The format or the user states the length unit.
    is_slow_to_decode: bool = False  # Decoding a frame takes longer than copying it.
    camera_from_lidar: Pose | None = None  # KITTI's calibration, if the dataset has one
    is_calibration_applied: bool = False
    quaternion_shift: int = 0  # For `roll_quaternions`, to get the other order; 0 if the order is known
    body_from_sensor: Pose | None = None  # The user's extrinsic calibration, which the poses include
    truncated_frame_count: int = 0  # Unreadable files after the last frame. Sidecars may have rows for them.
    files: tuple[Path, ...] = ()  # Every file that is read: frames, poses, times and calibrations
    has_earlier_frames: bool = False  # The input continues before the first selected frame.
    has_later_frames: bool = False
    bag_paths: tuple[Path, ...] = ()  # The files or the directory of the bag, if the input is one
    selections: tuple[str, ...] = ()  # The topics and tf frames that were chosen, each with its reason


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Frames in time order. A frame is read when it is indexed, and a slice is a recording.

    Attributes:
        readers: For each frame, the function that reads it.
        names: For each frame, the stem of its file names.
        times: (F,) seconds if `has_timestamps`, else frame indices.
        poses: (F, 4, 4) world_from_sensor, or None if unknown.
        path: The path that was loaded, or None for arrays.
        sensor_from_stored: (F, 4, 4) from stored coordinates to metres in the sensor frame, if those differ.
        force_pose_estimation: Estimate poses even if the sensor appears stationary.
        mounts: (K, 4, 4) from each scanner's frame to the first scanner's, if there are several.
        colour_camera: Its calibration, if the colour images are not registered to the depth images.
        point_filter: The points to exclude.
        repair: Correct the errors in the input that the data identifies unambiguously.
        is_validated: The input has been checked for such errors.
        notes: The problems that validation found, and the repairs that it made.
    """

    readers: Sequence[FrameReader]
    names: Sequence[str]
    times: Times
    has_timestamps: bool = False
    poses: Poses | None = None
    path: Path | None = None
    sensor_from_stored: Poses | None = None
    force_pose_estimation: bool = False
    mounts: Poses | None = None
    colour_camera: ColourCamera | None = None
    point_filter: PointFilter | None = None
    source: SourceInfo = field(default_factory=SourceInfo)
    repair: bool = True
    is_validated: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        points: Iterable[ArrayLike],
        poses: ArrayLike | Iterable[ArrayLike] | None = None,
        normals: Iterable[ArrayLike] | None = None,
        *,
        times: ArrayLike | Iterable[float] | None = None,
        repair: bool = True,
    ) -> Recording:
        """Build a recording of scans in memory. Each array is copied when yielded, so buffers can be reused.

        Args:
            points: For each frame, (N, 3) metres in the sensor frame.
            poses: (F, 4, 4) or (F, 3, 4) world_from_sensor. None if unknown.
            normals: For each frame, (N, 3) in the sensor frame.
            times: (F,) seconds, increasing.
            repair: If False, the poses are used unchanged even if they contradict the scans.
        """
        clouds = [Cloud(vectors) for vectors in _copy_vectors(points, "points")]
        if normals is not None:
            frame_normals = _copy_vectors(normals, "normals")
            if list(map(len, frame_normals)) != [len(cloud.points) for cloud in clouds]:
                raise MovesiftError("normals: give one normal for each point of each frame.")
            clouds = [
                Cloud(cloud.points, vectors) for cloud, vectors in zip(clouds, frame_normals, strict=True)
            ]
        recording = replace(cls.from_readers([partial(Cloud, *cloud) for cloud in clouds]), repair=repair)
        recording = recording if poses is None else recording.with_poses(poses)
        return recording if times is None else recording.with_times(times)

    @classmethod
    def from_clouds(cls, contents: Iterable[FrameContent]) -> Recording:
        """Build a recording without poses or times from copies of `contents`."""
        return cls.from_readers([copy_to_reader(content) for content in contents])

    @classmethod
    def from_readers(cls, readers: Sequence[FrameReader], names: Sequence[str] | None = None) -> Recording:
        """Build a recording without poses or times. `names` defaults to six-digit indices."""
        names = [f"{index:06d}" for index in range(len(readers))] if names is None else names
        return cls(readers, names, np.arange(len(readers), dtype=float))

    @classmethod
    def from_frames(cls, frames: Iterable[Frame]) -> Recording:
        """Build a recording of frames in memory. Each is copied when yielded, so its buffers can be reused.

        Either all frames have a `time` or none has. The same holds for `pose`.
        """
        readers: list[FrameReader] = []
        poses: list[Pose] = []
        times: list[float] = []
        mounts = None
        has_index_times = True
        for frame in frames:
            if not readers and frame.mounts is not None:
                mounts = copy_read_only(frame.mounts)
            readers.append(copy_to_reader(get_frame_content(frame)))
            if frame.pose is not None:
                poses.append(np.array(frame.pose))
            if frame.time is not None:
                times.append(float(frame.time))
                has_index_times &= frame.has_index_time
        recording = replace(cls.from_readers(readers), mounts=mounts)
        recording = recording.with_poses(poses) if poses else recording
        return (
            replace(recording.with_times(times), has_timestamps=not has_index_times) if times else recording
        )

    def with_poses(self, poses: ArrayLike | Iterable[ArrayLike], source: object = "poses") -> Recording:
        """Return a copy with these (F, 4, 4) or (F, 3, 4) world_from_sensor. Errors name `source`."""
        world_from_sensor = view_read_only(validate_poses(_copy_floats(poses), source))
        self.require_one_per_frame(world_from_sensor, "pose", source)
        return replace(self, poses=world_from_sensor, is_validated=False)

    def with_times(self, times: ArrayLike | Iterable[float], source: object = "times") -> Recording:
        """Return a copy with these (F,) timestamps, in seconds. Errors name `source`."""
        seconds = view_read_only(_copy_floats(times).ravel())
        self.require_one_per_frame(seconds, "time", source)
        is_invalid = ~np.isfinite(seconds) | (np.diff(seconds, prepend=-np.inf) <= 0)
        if is_invalid.any():
            raise MovesiftError(
                f"{source}: time {is_invalid.argmax() + 1} is not later than the one before. "
                "Times must increase."
            )
        return replace(self, times=seconds, has_timestamps=True)

    def with_length_unit(self, metres: float) -> Recording:
        """Return a copy whose points and poses are scaled by `metres` per unit."""
        scale = np.diag([metres, metres, metres, 1])
        sensor_from_stored = self.sensor_from_stored
        if sensor_from_stored is None:
            sensor_from_stored = self._repeat_per_frame(np.eye(4))
        return replace(
            self,
            sensor_from_stored=scale @ sensor_from_stored,
            poses=None if self.poses is None else scale @ self.poses @ np.linalg.inv(scale),
            source=self.source._replace(has_known_unit=True),
        )

    def with_world_frame_points(self, poses: Poses) -> Recording:
        """Return a copy that treats the stored points as world coordinates, given world_from_sensor."""
        sensor_from_stored = np.linalg.inv(poses)
        if self.sensor_from_stored is not None:
            sensor_from_stored = sensor_from_stored @ self.sensor_from_stored
        return replace(self, sensor_from_stored=sensor_from_stored, poses=poses)

    def with_sensor_frame_points(self) -> Recording:
        """Return a copy that reverts `with_world_frame_points`, and keeps the length unit and the poses."""
        assert self.sensor_from_stored is not None
        metres = round(float(np.linalg.norm(self.sensor_from_stored[0, 0, :3])), 9)
        scales = None if metres == 1 else self._repeat_per_frame(np.diag([metres, metres, metres, 1]))
        return replace(self, sensor_from_stored=scales)

    def with_note(self, note: str) -> Recording:
        """Return a copy with `note` appended to `notes`."""
        return replace(self, notes=(*self.notes, note))

    def with_selection(self, selection: str) -> Recording:
        """Return a copy with `selection` appended to `source.selections`."""
        return replace(self, source=self.source._replace(selections=(*self.source.selections, selection)))

    def select_frames(self, indices: Iterable[int]) -> Recording:
        """Return a recording of the frames at `indices`, in that order."""
        indices = list(indices)
        source = self.source._replace(
            has_earlier_frames=self.source.has_earlier_frames or 0 not in indices,
            has_later_frames=self.source.has_later_frames or len(self) - 1 not in indices,
        )
        return replace(
            self,
            source=source,
            readers=[self.readers[index] for index in indices],
            names=[self.names[index] for index in indices],
            times=self.times[indices],
            poses=None if self.poses is None else self.poses[indices],
            sensor_from_stored=None if self.sensor_from_stored is None else self.sensor_from_stored[indices],
        )

    def without_conversions(self) -> Recording:
        """Return a copy that reads the points as stored: not transformed, scaled or filtered."""
        return replace(self, sensor_from_stored=None, point_filter=None)

    @cached_property
    def is_stored_in_world_frame(self) -> bool:
        """Whether the origin of the stored points differs from the sensor's."""
        return self.sensor_from_stored is not None and bool(self.sensor_from_stored[:, :3, 3].any())

    @property
    def title(self) -> str:
        """A short name, which discloses only the last two components of the path."""
        return "/".join(self.path.parts[1:][-2:]) if self.path else "frames in memory"

    def get_poses_or_identity(self) -> Poses:
        """Return (F, 4, 4) world_from_sensor, which is the identity if the poses are unknown."""
        return self._repeat_per_frame(np.eye(4)) if self.poses is None else self.poses

    def require_one_per_frame(self, values: Sized, noun: str, source: object) -> None:
        """Raise unless there are as many `values` as frames. The message calls each value a `noun`."""
        if len(values) != len(self):
            raise MovesiftError(
                f"{source}: {len(values)} {noun}s for {len(self)} scans. Give one {noun} for each scan."
            )

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> Recording: ...
    def __getitem__(self, index: int | slice) -> Frame | Recording:
        if isinstance(index, slice):
            return self.select_frames(range(len(self))[index])
        index = operator.index(index)
        arguments = self._read_content(index)._asdict()
        arguments.pop("writer", None)
        frame = Frame(
            time=float(self.times[index]), name=self.names[index], mounts=self.mounts, copy=False, **arguments
        )
        frame.has_index_time = not self.has_timestamps
        frame.pose = None if self.poses is None else self.poses[index].copy()  # Already validated
        return frame

    def __repr__(self) -> str:
        duration = f" over {np.ptp(self.times):.1f} s" if self.has_timestamps and len(self) else ""
        poses = "no poses" if self.poses is None else "with poses"
        return f"<Recording of {self.path or 'arrays'}: {len(self)} frames{duration}, {poses}>"

    def _read_content(self, index: int) -> FrameContent:
        """Read a frame, convert it to the sensor frame, and filter it."""
        content = self.readers[index]()
        if isinstance(content, RgbdImages):
            return convert_images(content, self.colour_camera, self.point_filter)
        if self.sensor_from_stored is not None:
            content = transform_cloud(content, self.sensor_from_stored[index])
        if self.is_stored_in_world_frame:  # Points in the world frame are already deskewed.
            content = content._replace(stamps=None)
        if self.point_filter:
            is_excluded = self.point_filter.find_excluded(content.points)
            content = content._replace(points=np.where(is_excluded[:, None], np.nan, content.points))
        return content

    def _repeat_per_frame(self, transform: Pose) -> Poses:
        return np.tile(transform, (len(self), 1, 1))


def require_frames(recording: Recording, function_name: str) -> None:
    """Raise unless `recording` is a `Recording` of at least two frames."""
    if not isinstance(recording, Recording):
        raise MovesiftError(
            f"{function_name} takes a Recording: see movesift.load, Recording.from_arrays and from_frames."
        )
    if len(recording) < 2:
        actual = "a single frame" if len(recording) else "no frames"
        raise MovesiftError(f"{recording.path or function_name}: {actual}. {TOO_FEW_FRAMES_MESSAGE}")


def _copy_vectors(arrays: Iterable[ArrayLike], name: str) -> list[FloatArray]:
    return [copy_read_only(validate_vectors(array, f"{name}[{index}]")) for index, array in enumerate(arrays)]


def _copy_floats(values: ArrayLike | Iterable[ArrayLike]) -> FloatArray:
    """Return a float64 copy. An iterator's items are copied one at a time, as they may share a buffer."""
    if isinstance(values, Iterator):
        values = [np.array(item, dtype=float) for item in values]
    return np.array(values, dtype=float)

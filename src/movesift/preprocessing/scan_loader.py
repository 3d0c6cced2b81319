"""Loading frames as scans: valid, deskewed points in the local frame, and their cached samples."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from movesift.core.frame import STATIC_BODY_ID, Frame
from movesift.core.recording import Recording
from movesift.geometry.deskew import compute_time_offsets, deskew_points
from movesift.geometry.ground import GroundModel, estimate_ground
from movesift.geometry.points import select_spaced_indices, select_valid_points
from movesift.geometry.poses import invert_pose, pose_to_twist, rotate_vectors, transform_points
from movesift.preprocessing.config import DEFAULT_SCAN_LOADER_CONFIG, ScanLoaderConfig
from movesift.preprocessing.downsampling import Samples, downsample_scan
from movesift.preprocessing.ego_mask import (
    EgoMask,
    EgoProbe,
    build_ego_probe,
    estimate_ego_mask,
    select_probe_indices,
)
from movesift.preprocessing.glass import GlassWall
from movesift.preprocessing.outliers import find_outliers
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.runtime.arrays import (
    NO_ROWS,
    FloatArray,
    Indices,
    LabelImage,
    Normals,
    Points,
    Times,
    Twist,
    Vector,
)
from movesift.runtime.caching import SharedPerProcess
from movesift.runtime.executors import map_cooperatively
from movesift.runtime.jit import kernel
from movesift.runtime.spill import SpillCache

_SAMPLE_CACHE_DISK_BYTES = 4 << 30  # Samples beyond this are recomputed.
_SAMPLE_CACHE_MEMORY_FACTOR = 3
_LONG_RECORDING_FRAMES = 250  # So few of its samples would fit in memory that all are kept on disk.
_FRAMES_PER_STRIDE_STEP = 10  # A recording has at least about this many keyframes for the outlier test.


class ReturnFilter(NamedTuple):
    """Makes a `ScanLoader` exclude spurious returns, and those inside `ego_mask`."""

    ego_mask: EgoMask | None
    glass_walls: tuple[GlassWall, ...] = ()  # Mirror images behind them are spurious.


class _OutlierResult(NamedTuple):
    outlier_indices: Indices  # Into the unfiltered scan
    ground: GroundModel | None  # Is kept so that it is estimated once. None if the ground is shared.


class Scan(NamedTuple):
    """A frame's valid points, without those that a `ReturnFilter` excludes."""

    points: Points  # (V, 3) float32, in the local frame
    rows: Indices  # (V,) ascending, into `frame.points`
    frame: Frame  # As it was read, with its invalid rows
    ego_rows: Indices = NO_ROWS  # Ascending: returns from the sensor's own vehicle or operator
    outlier_rows: Indices = NO_ROWS  # Ascending: spurious returns

    @property
    def row_count(self) -> int:
        """The number of rows in the frame, valid or not."""
        return len(self.frame.points)

    def delete_points(self, indices: Indices) -> Scan:
        """Return this scan without the points at distinct ascending int32 `indices`. Works in place."""
        count = _delete_points(indices, self.points.reshape(-1), self.rows)
        return self._replace(points=self.points[:count], rows=self.rows[:count])

    def find_invalid_rows(self) -> Indices:
        """Return the ascending int32 indices of the rows without a measurement."""
        if len(self.rows) + len(self.ego_rows) + len(self.outlier_rows) == self.row_count:
            return np.empty(0, np.int32)
        preceding_missing_counts = self.rows - np.arange(len(self.rows), dtype=np.int32)
        ranks = np.arange(self.row_count - len(self.rows), dtype=np.int32)
        missing_rows = (ranks + preceding_missing_counts.searchsorted(ranks, side="right")).astype(np.int32)
        excluded_rows = np.concatenate([self.ego_rows, self.outlier_rows], dtype=np.int32)
        return np.delete(missing_rows, missing_rows.searchsorted(excluded_rows))


class ScanLoader(SharedPerProcess):
    """Loads the scans of a recording. Threads share its cache, and so do all its copies in another process.

    Attributes:
        shared_ground: The ground model of all frames, or None to estimate one for each frame.
        local_from_sensor: (F, 4, 4) transforms, in metres.
        viewpoint_from_local: (F, K, 4, 4) transforms to the range image of each of K scanners. K is 0 if the
            profile has no scan pattern.
        angular_grids: The K grids of those range images.
        return_filter: None to load every valid point.
    """

    def __init__(
        self,
        recording: Recording,
        profile: SensorProfile,
        shared_ground: GroundModel | None = None,
        config: ScanLoaderConfig = DEFAULT_SCAN_LOADER_CONFIG,
        return_filter: ReturnFilter | None = None,
    ) -> None:
        super().__init__()
        self.recording = recording
        self.profile = profile
        self.shared_ground = shared_ground
        self._config = config
        self.return_filter = return_filter

        poses = recording.get_poses_or_identity().copy()
        poses[:, :3, 3] -= profile.world_from_local[:3, 3]
        poses[:, :3] = profile.level_from_world @ poses[:, :3]
        self.local_from_sensor = poses

        patterns = [profile.scan_pattern, *profile.other_scan_patterns] if profile.scan_pattern else []
        viewpoint_from_sensor = np.reshape(
            [pattern.viewpoint_from_sensor for pattern in patterns], (-1, 4, 4)
        )
        self.viewpoint_from_local: FloatArray = viewpoint_from_sensor @ np.linalg.inv(poses)[:, None]
        is_fixed = profile.sensor_motion == SensorMotion.FIXED
        min_pixel_rad = config.min_fixed_pixel_rad if is_fixed else config.min_moving_pixel_rad
        self.angular_grids = [
            pattern.build_grid(min_pixel_rad if profile.is_dense else 0.0) for pattern in patterns
        ]

        self._frame_period = float(np.median(np.diff(recording.times))) if recording.has_timestamps else None
        memory_fraction = _SAMPLE_CACHE_MEMORY_FACTOR if len(recording) < _LONG_RECORDING_FRAMES else 0
        self._sample_cache = SpillCache[Samples](_SAMPLE_CACHE_DISK_BYTES, memory_fraction=memory_fraction)
        self._ego_cache = SpillCache[Indices](_SAMPLE_CACHE_DISK_BYTES, memory_fraction=memory_fraction)
        self._outlier_cache = SpillCache[_OutlierResult](
            _SAMPLE_CACHE_DISK_BYTES, memory_fraction=memory_fraction
        )

    def get_constructor_arguments(self) -> tuple[Any, ...]:
        """Return the arguments that build a copy in another process."""
        return self.recording, self.profile, self.shared_ground, self._config, self.return_filter

    def __len__(self) -> int:
        return len(self.recording)

    def get_sensor_position(self, index: int) -> Vector:
        """Return the viewpoint of frame `index` in the local frame; if unknown, the scan's centre."""
        if self.profile.scan_pattern:
            viewpoint_from_local = self.viewpoint_from_local[index, 0]
            return -viewpoint_from_local[:3, :3].T @ viewpoint_from_local[:3, 3]
        return self.local_from_sensor[index, :3, 3] - self.local_from_sensor[0, :3, 3]

    def load_scan(self, index: int) -> Scan:
        """Read frame `index`, and deskew it if the sensor travels and the points have timestamps."""
        scan = self._load_unfiltered_scan(index)
        if not self.return_filter:
            return scan
        outlier_indices = self._get_outlier_indices(index, scan)
        ego_indices = NO_ROWS
        if ego_mask := self.return_filter.ego_mask:
            ego_rows = self._ego_cache.get(index, partial(ego_mask.find_rows, scan.frame.points))
            ego_indices = scan.rows.searchsorted(ego_rows)
            outlier_indices = np.setdiff1d(outlier_indices, ego_indices, assume_unique=True)
        if not (len(ego_indices) or len(outlier_indices)):
            return scan
        ego_rows, outlier_rows = scan.rows[ego_indices], scan.rows[outlier_indices]
        excluded_indices = np.sort(np.concatenate([ego_indices, outlier_indices], dtype=np.int32))
        return scan.delete_points(excluded_indices)._replace(ego_rows=ego_rows, outlier_rows=outlier_rows)

    def _load_unfiltered_scan(self, index: int) -> Scan:
        frame = self.recording[index]
        self.profile.require_compatible_frame(frame)
        rows, points = select_valid_points(frame.points, self.local_from_sensor[index])
        scan = Scan(points, rows, frame)
        if self.profile.sensor_motion != SensorMotion.TRAVELLING:
            return scan
        if (time_offsets := self.compute_time_offsets(index, scan)) is None:
            return scan
        centre = self.get_sensor_position(index)
        velocity = self.compute_velocity(index, centre)
        return scan._replace(points=deskew_points(points, time_offsets, velocity, centre))

    def compute_time_offsets(self, index: int, scan: Scan) -> Times | None:
        """Return the (V,) times of the points relative to their frame's, or None if they are unknown."""
        if scan.frame.stamps is None:
            return None
        stamps = scan.frame.stamps.take(scan.rows)
        return compute_time_offsets(stamps, self.recording.times[index], self._frame_period)

    def compute_normals(self, index: int, scan: Scan) -> Normals | None:
        """Return (V, 3) unit normals in the local frame, NaN where missing, or None if the frame has none."""
        if scan.frame.normals is None:
            return None
        with np.errstate(all="ignore"):
            normals = scan.frame.normals.take(scan.rows, axis=0)
            normals = rotate_vectors(self.local_from_sensor[index], normals)
            return normals / np.sqrt(np.einsum("nk,nk->n", normals, normals))[:, None]

    def compute_velocity(self, index: int, centre: Vector) -> Twist:
        """Return the sensor's twist about `centre` per unit of time, in the local frame."""
        previous_index = max(index - 1, 0)
        next_index = min(index + 1, len(self) - 1)
        sensor_from_local = invert_pose(self.local_from_sensor[index])
        backward = pose_to_twist(self.local_from_sensor[previous_index] @ sensor_from_local, centre)
        forward = pose_to_twist(self.local_from_sensor[next_index] @ sensor_from_local, centre)
        times = self.recording.times
        return (forward - backward) / (times[next_index] - times[previous_index])

    def get_samples(self, index: int, mask: LabelImage | None = None) -> Samples:
        """Return the cached samples of frame `index`. Moving bodies in its `mask` get separate samples."""
        return self._sample_cache.get(index, partial(self._compute_samples, index, mask))

    def prefetch_samples(self, index: int, scan: Scan) -> None:
        """Cache the unmasked samples of frame `index` from its `scan`, which saves loading that again."""
        if not (self._sample_cache.is_full or index in self._sample_cache):
            self._sample_cache.get(index, partial(self._compute_samples, index, None, scan))

    def with_shared_ground(self) -> ScanLoader:
        """Return a loader with one ground model for all frames, which is more stable, unless they travel."""
        ground = None
        if self.profile.sensor_motion != SensorMotion.TRAVELLING:
            indices = select_spaced_indices(len(self), self._config.shared_ground_frame_count)
            ground = self._estimate_ground(np.concatenate([self.load_scan(i).points for i in indices]), 0)
        return ScanLoader(self.recording, self.profile, ground, self._config, self.return_filter)

    def with_return_filter(self) -> ScanLoader:
        """Return a loader that excludes spurious returns and the ego body, if the profile allows that."""
        if not is_filter_supported(self.profile):
            return self
        scans = ScanLoader(self.recording, self.profile, self.shared_ground, self._config, ReturnFilter(None))
        if self.profile.sensor_motion == SensorMotion.TRAVELLING:
            probes = map_cooperatively(
                scans.build_ego_probe, select_probe_indices(self.local_from_sensor[:, :3, 3])
            )
            # Nothing that is cached so far depends on the mask.
            scans.return_filter = ReturnFilter(
                estimate_ego_mask(probes, self.local_from_sensor, self.get_viewpoint())
            )
        return scans

    def with_glass_walls(self, glass_walls: tuple[GlassWall, ...]) -> ScanLoader:
        """Return a loader that also excludes the mirror images behind `glass_walls`."""
        return_filter = (self.return_filter or ReturnFilter(None))._replace(glass_walls=glass_walls)
        return ScanLoader(self.recording, self.profile, self.shared_ground, self._config, return_filter)

    def get_viewpoint(self) -> Vector:
        """Return the origin of the first scanner's rays in the sensor frame."""
        return transform_points(invert_pose(self.local_from_sensor[0]), self.get_sensor_position(0)[None])[0]

    def build_ego_probe(self, index: int) -> EgoProbe:
        """Summarise frame `index` for `estimate_ego_mask`, without outliers such as the dust around it."""
        scan = self._load_unfiltered_scan(index)
        rows = np.delete(scan.rows, self._get_outlier_indices(index, scan))
        points = scan.frame.points.take(rows, axis=0)
        return build_ego_probe(points, self.local_from_sensor[index], self.get_viewpoint())

    def _is_outlier_test_needed(self, index: int) -> bool:
        """Keyframes are always tested. The frames between two are, if either has outliers."""
        if not self.return_filter:
            return False
        stride = min(self._config.outlier_keyframe_stride_frames, 1 + len(self) // _FRAMES_PER_STRIDE_STEP)
        previous_index = index - index % stride
        keyframes = (previous_index, min(previous_index + stride, len(self) - 1))
        if index in keyframes or self.return_filter.glass_walls:
            return True
        return any(len(self._get_outlier_result(i).outlier_indices) for i in keyframes)

    def _get_outlier_indices(self, index: int, scan: Scan) -> Indices:
        is_needed = self._is_outlier_test_needed(index)
        return self._get_outlier_result(index, scan).outlier_indices if is_needed else NO_ROWS

    def _get_outlier_result(self, index: int, scan: Scan | None = None) -> _OutlierResult:
        """`scan` is the unfiltered scan of frame `index`, if it is already loaded."""
        return self._outlier_cache.get(index, partial(self._detect_outliers, index, scan))

    def _detect_outliers(self, index: int, scan: Scan | None) -> _OutlierResult:
        scan = scan or self._load_unfiltered_scan(index)
        points, scanners = scan.points, scan.frame.scanners
        ground = self.shared_ground or self._estimate_ground(points, index)
        heights = _compute_heights(ground, points)
        outlier_indices = [NO_ROWS]
        glass_walls = self.return_filter.glass_walls if self.return_filter else ()
        patterns = filter(None, [self.profile.scan_pattern, *self.profile.other_scan_patterns])
        for scanner, pattern in enumerate(patterns):
            members = slice(None) if scanners is None else np.flatnonzero(scanners.take(scan.rows) == scanner)
            viewpoint_from_local = self.viewpoint_from_local[index, scanner]
            outliers = find_outliers(
                points[members], heights[members], viewpoint_from_local, pattern, glass_walls=glass_walls
            )
            outlier_indices.append(outliers if isinstance(members, slice) else members[outliers])
        return _OutlierResult(
            np.sort(np.concatenate(outlier_indices)), None if self.shared_ground else ground
        )

    def _get_ground(self, index: int, scan: Scan) -> GroundModel | None:
        if self.shared_ground or not self._is_outlier_test_needed(index):
            return self.shared_ground or self._estimate_ground(scan.points, index)
        return self._get_outlier_result(index).ground

    def _estimate_ground(self, points: Points, index: int) -> GroundModel | None:
        centre = self.get_sensor_position(index)
        return estimate_ground(points, centre, self.profile.cell_size, self.profile.noise)

    def _compute_samples(self, index: int, mask: LabelImage | None, scan: Scan | None = None) -> Samples:
        scan = scan or self.load_scan(index)
        normals = self.compute_normals(index, scan) if self.profile.noise else None
        is_masked = None
        if mask is not None and self.angular_grids:
            is_masked = mask.ravel().take(scan.rows) > STATIC_BODY_ID
        return downsample_scan(
            scan.points,
            _compute_heights(self._get_ground(index, scan), scan.points),
            None if normals is None else normals[:, 2],
            is_masked,
            self.profile,
            self.get_sensor_position(index),
            self._config.downsampling,
        )


def is_filter_supported(profile: SensorProfile) -> bool:
    """Return whether a `ReturnFilter` applies: the input is point clouds, and their rays are known."""
    return profile.scan_pattern is not None and not profile.image_shape and not profile.noise


def _compute_heights(ground: GroundModel | None, points: Points) -> FloatArray:
    return ground.compute_heights(points) if ground else np.full(len(points), np.inf, np.float32)


@kernel
def _delete_points(indices: Indices, coordinates: FloatArray, rows: Indices) -> int:
    """Delete the points at ascending `indices` in place, and return how many remain."""
    for k in range(len(indices)):
        stop = indices[k + 1] if k + 1 < len(indices) else len(rows)
        for i in range(indices[k] + 1, stop):
            source, target = i, i - k - 1
            rows[np.uint64(target)] = rows[np.uint64(source)]
            for axis in range(3):
                coordinates[np.uint64(3 * target + axis)] = coordinates[np.uint64(3 * source + axis)]
    return len(rows) - len(indices)

"""The samples of a window of keyframes, and in which keyframes each position is occupied."""

from collections.abc import Mapping
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.ground import GroundModel, estimate_ground
from movesift.geometry.points import subsample_rows
from movesift.geometry.voxels import VoxelTable, compute_voxel_keys, find_voxels, index_voxels
from movesift.preprocessing.scan_loader import Scan, ScanLoader
from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points, TrackIds
from movesift.runtime.executors import map_cooperatively
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.review.config import ReviewConfig


class KeyframeSamples(NamedTuple):
    """Downsampled points of one class."""

    points: Points  # (N, 3) float32, in the local frame
    keyframes: IntArray  # (N,) indices into `Window.frame_indices`
    weights: FloatArray  # (N,) how many points of the recording each one represents
    heights: FloatArray  # (N,) metres above the ground
    track_ids: TrackIds  # (N,)

    def select_rows(self, rows: Indices) -> KeyframeSamples:
        """Return the samples at `rows`."""
        return KeyframeSamples._make(column.take(rows, axis=0) for column in self)


class FrameProbe(NamedTuple):
    """A uniform subsample of a frame, of any label."""

    points: Points
    point_count: int  # Of the whole frame


# A keyframe's share of the fields of `Window`, from `grounds` to `moving`
type _SampledKeyframe = tuple[GroundModel | None, FrameProbe, KeyframeSamples, Points, KeyframeSamples]


class Window(NamedTuple):
    """Consecutive frames, which are reviewed together."""

    frames: range
    frame_indices: Indices  # (K,) of its keyframes
    grounds: list[GroundModel | None]  # For each keyframe
    probes: list[FrameProbe]  # For each keyframe
    static: KeyframeSamples  # Above the ground
    ground_points: Points  # A subsample of the static points on the ground
    moving: KeyframeSamples  # Without the ego body


class Occupancy(NamedTuple):
    """For each voxel, a bit mask of the keyframes that have a sample in it."""

    table: VoxelTable
    masks: IntArray  # (V + 1,) the last is 0, for a voxel that is absent.
    voxel_indices: Indices  # (N,) of the samples that it was built from
    first_rows: Indices  # (V,) one sample of each voxel
    scale: FloatArray  # (3,) voxels per metre
    offset: float  # Of the grid, in voxels

    def find_voxel_indices(self, points: Points) -> Indices:
        """Return the voxel of each of (N, 3) float32 points, or -1."""
        return find_voxels(self.table, _compute_keys(points, self.scale, self.offset))


def compute_keyframe_stride(recording: Recording, config: ReviewConfig) -> int:
    """Return the number of frames from one keyframe to the next."""
    period_s = np.median(np.diff(recording.times)) if recording.has_timestamps else None
    stride = round(config.keyframe_period_s / (period_s or config.assumed_frame_period_s))
    return max(min(stride, len(recording) // config.min_keyframe_count), 1)


def compute_ground_threshold(profile: SensorProfile, config: ReviewConfig) -> float:
    """Return the height in metres up to which a point is ground."""
    return max(config.ground_height_cells * profile.cell_size, config.ground_height_sigmas * profile.noise)


def estimate_frame_ground(scans: ScanLoader, frame_index: int, points: Points) -> GroundModel | None:
    """Return the ground under the (N, 3) local `points` of a frame, or None if it has none."""
    profile = scans.profile
    return estimate_ground(points, scans.get_sensor_position(frame_index), profile.cell_size, profile.noise)


def compute_heights(ground: GroundModel | None, points: Points) -> FloatArray:
    """Return the (N,) heights in metres of (N, 3) float32 points. Without a ground they are infinite."""
    return ground.compute_heights(points) if ground else np.full(len(points), np.inf, np.float32)


def probe_scan(scan: Scan, config: ReviewConfig) -> FrameProbe:
    """Return the subsample by which a frame's alignment is tested."""
    return FrameProbe(subsample_rows(scan.points, config.alignment_sample_count), len(scan.rows))


def select_keyframes(frames: range, stride: int) -> list[int]:
    """Return about every `stride`-th of `frames`, including the first and the last."""
    keyframe_count = -(-(len(frames) - 1) // stride) + 1
    return np.linspace(frames[0], frames[-1], keyframe_count).round().astype(int).tolist()


def sample_window(
    scans: ScanLoader, frames: range, point_labels: Mapping[int, PointLabels], config: ReviewConfig
) -> Window:
    """Load and downsample the keyframes of `frames`, which are the ascending keys of `point_labels`."""
    frame_indices = np.array(list(point_labels))
    groups = list(batched(enumerate(frame_indices.tolist()), config.keyframes_per_ground_model, strict=False))
    sample_group = partial(_sample_keyframes, scans, point_labels, len(frames) / len(frame_indices), config)
    keyframes = [keyframe for group in map_cooperatively(sample_group, groups) for keyframe in group]
    grounds, probes, static, ground_points, moving = zip(*keyframes, strict=True)
    return Window(
        frames,
        frame_indices,
        list(grounds),
        list(probes),
        KeyframeSamples._make(map(np.concatenate, zip(*static, strict=True))),
        np.concatenate(ground_points),
        KeyframeSamples._make(map(np.concatenate, zip(*moving, strict=True))),
    )


def build_occupancy(samples: KeyframeSamples, voxel_sizes: FloatArray, offset: float = 0) -> Occupancy:
    """Index the samples in voxels with (3,) `voxel_sizes` in metres, on a grid shifted by `offset` voxels."""
    scale = (1 / voxel_sizes).astype(np.float32)
    table, voxel_indices, first_rows = index_voxels(_compute_keys(samples.points, scale, offset))
    masks = np.zeros(len(first_rows) + 1, np.int64)
    np.bitwise_or.at(masks, voxel_indices, 1 << samples.keyframes)
    return Occupancy(table, masks, voxel_indices, first_rows, scale, offset)


def find_transient_samples(samples: KeyframeSamples, occupancy: Occupancy, config: ReviewConfig) -> BoolArray:
    """Return which samples lie where no distant keyframe has one. `occupancy` is that of `samples`."""
    radius = config.transient_radius_keyframes
    distant_bits = ~(((1 << 2 * radius + 1) - 1) << samples.keyframes >> radius)
    # A second, shifted grid finds the surfaces that lie on a boundary of the first.
    shifted = build_occupancy(samples, 1 / occupancy.scale, offset=0.5)
    masks = occupancy.masks.take(occupancy.voxel_indices) | shifted.masks.take(shifted.voxel_indices)
    return masks & distant_bits == 0


def _compute_keys(points: Points, scale: FloatArray, offset: float) -> IntArray:
    scaled = np.empty_like(points)
    for axis in range(3):  # Broadcasting over rows of three is several times slower.
        scaled[:, axis] = points[:, axis] * scale[axis] + np.float32(offset)
    return compute_voxel_keys(scaled, 1)


def _sample_keyframes(
    scans: ScanLoader,
    point_labels: Mapping[int, PointLabels],
    frames_per_keyframe: float,
    config: ReviewConfig,
    keyframes: tuple[tuple[int, int], ...],
) -> list[_SampledKeyframe]:
    """`keyframes` are pairs of an index in the window and a frame index. They share a ground model."""
    cell_size = scans.profile.cell_size
    _, middle_index = keyframes[len(keyframes) // 2]
    ground = estimate_frame_ground(scans, middle_index, scans.load_scan(middle_index).points)

    def downsample_points(
        keyframe: int, points: Points, heights: FloatArray, track_ids: TrackIds, weight: float
    ) -> KeyframeSamples:
        _, voxel_indices, rows = index_voxels(compute_voxel_keys(points, cell_size))
        weights = np.bincount(voxel_indices) * (weight * frames_per_keyframe)
        return KeyframeSamples(
            points.take(rows, axis=0),
            np.full(len(rows), keyframe),
            weights,
            heights.take(rows),
            track_ids.take(rows),
        )

    def sample_keyframe(keyframe: int, frame_index: int) -> _SampledKeyframe:
        scan, labels = scans.load_scan(frame_index), point_labels[frame_index]
        static_rows = np.flatnonzero(labels.compute_static_mask()[scan.rows])
        points = scan.points.take(subsample_rows(static_rows, config.max_frame_point_count), axis=0)
        heights = compute_heights(ground, points)
        is_elevated: BoolArray = heights > compute_ground_threshold(scans.profile, config)
        static = downsample_points(
            keyframe,
            points.compress(is_elevated, axis=0),
            heights.compress(is_elevated),
            np.zeros(len(points), np.int32),
            len(static_rows) / max(len(points), 1),
        )
        moving_points = labels.points.compress(labels.is_moving, axis=0)
        moving_heights = compute_heights(ground, moving_points)
        moving = downsample_points(
            keyframe, moving_points, moving_heights, labels.track_ids[labels.is_moving], 1
        )
        ground_rows = subsample_rows(np.flatnonzero(~is_elevated), config.max_frame_point_count // 8)
        return ground, probe_scan(scan, config), static, points.take(ground_rows, axis=0), moving

    return [sample_keyframe(*keyframe) for keyframe in keyframes]

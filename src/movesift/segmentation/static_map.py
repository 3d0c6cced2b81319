"""The static map: the static points of all frames, downsampled to one measured point per voxel."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.tiles import TileStore, concatenate_chunks, split_into_tiles
from movesift.geometry.voxel_set import VoxelSet
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import FloatArray, Indices, LazySequence
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.point_labels import PointLabels

DEFAULT_VOXEL_SIZE_CELLS = 0.5
_TILE_SIZE_VOXELS = 256
_MAX_FRAMES_PER_GROUP = 16
_MAX_BATCH_POINTS = 1 << 21  # Bounds the temporary arrays, whatever the size of a frame
_CHUNKS_PER_BATCH = 16  # A tile's chunks that are held in memory and downsampled together

type _FrameJob = tuple[int, Indices]  # A frame's index and its non-static rows


def get_appearance_dtypes(recording: Recording) -> dict[str, np.dtype[np.generic]]:
    """Return the name and dtype of each colour and intensity channel of the first non-empty frame."""
    frame = next((frame for frame in recording if len(frame.points)), recording[0])
    return {name: values.dtype for name, values in frame.get_appearance(np.arange(0)).items()}


def build_static_map(
    scans: ScanLoader,
    point_labels: Sequence[PointLabels],
    voxel_size: float | None,
    channel_names: list[str],
    workers: WorkerPool,
) -> Iterator[FloatArray]:
    """Yield the static map, one tile at a time.

    Args:
        point_labels: One for each frame.
        voxel_size: In metres. None selects `DEFAULT_VOXEL_SIZE_CELLS`.
        channel_names: The C appearance channels to include. A frame that lacks one contributes zeros.

    Yields:
        (M, 3 + C) float32: the position in metres in the local frame, followed by the channels.
    """
    default_voxel_size = DEFAULT_VOXEL_SIZE_CELLS * scans.profile.cell_size
    voxel_size = voxel_size or default_voxel_size
    group_size = min(workers.get_frames_per_task(len(scans)) // 2, _MAX_FRAMES_PER_GROUP)

    def create_job(index: int) -> _FrameJob:
        return index, point_labels[index].list_non_static_rows()

    tiles = TileStore(_TILE_SIZE_VOXELS * max(voxel_size, default_voxel_size))
    collect = partial(_collect_static_points, scans, voxel_size, tiles.size, channel_names)
    jobs = LazySequence(create_job, len(scans))
    for chunks in workers.map_groups("Static points", collect, jobs, group_size):
        tiles.add_chunks(chunks)
    with workers.use_workers_with_files() as pool:
        downsample = partial(_downsample_tile, voxel_size)
        yield from pool.map_tiles("Static map", downsample, map(tiles.get_chunks, tiles), len(tiles))


def _collect_static_points(
    scans: ScanLoader,
    voxel_size: float,
    tile_size: float,
    channel_names: list[str],
    jobs: Sequence[_FrameJob],
) -> dict[int, FloatArray]:
    """Return the (M, 3 + C) static map of a group of frames, by tile."""
    voxels = VoxelSet(voxel_size)
    batches = [batch for job in jobs for batch in _iterate_static_rows(scans, channel_names, voxels, job)]
    return split_into_tiles(np.concatenate(batches), tile_size)


def _iterate_static_rows(
    scans: ScanLoader, channel_names: list[str], voxels: VoxelSet, job: _FrameJob
) -> Iterator[FloatArray]:
    """Yield a frame's first static point in each new voxel, in one or more (N, 3 + C) batches."""
    frame_index, omitted_rows = job
    scan = scans.load_scan(frame_index)
    indices = scan.rows.searchsorted(np.sort(omitted_rows).astype(np.int32)).astype(np.int32)
    scan = scan.delete_points(indices[np.diff(indices, prepend=-1) > 0])
    for start in range(0, len(scan.rows) or 1, _MAX_BATCH_POINTS):
        batch = slice(start, start + _MAX_BATCH_POINTS)
        appearance = scan.frame.get_appearance(scan.rows[batch]) if channel_names else {}
        selected = voxels.add_points(scan.points[batch])
        rows = np.zeros((len(selected), 3 + len(channel_names)), np.float32)
        for column, values in enumerate(scan.points[batch].take(selected, axis=0).T):
            rows[:, column] = values
        for column, name in enumerate(channel_names, start=3):
            if name in appearance:
                rows[:, column] = appearance[name].take(selected)
        yield rows


def _downsample_tile(voxel_size: float, chunks: Sequence[FloatArray]) -> FloatArray:
    """Return the first row in each voxel."""
    voxels = VoxelSet(voxel_size)
    batches = concatenate_chunks(chunks, _CHUNKS_PER_BATCH)
    return np.concatenate([rows.take(voxels.add_points(rows), axis=0) for rows in batches])

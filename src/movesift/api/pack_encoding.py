"""Encoding a pack: static points are quantised to shared voxels, and moving points to a fine grid."""

import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.tiles import TileStore
from movesift.geometry.voxels import compute_voxel_keys, decode_voxel_keys, index_voxels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import FloatArray, IntArray, Points
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels
from movesift.storage.pack_file import (
    BACKGROUND_MEMBER,
    MOVERS_MEMBER,
    GridPoints,
    encode_grid_points,
    write_manifest,
)
from movesift.storage.schemas import PACK_VERSION, PackManifest

_TILE_SIZE_VOXELS = 2048
_BLOCKS_PER_BATCH = 16  # Blocks of one tile that are in memory at a time
_ERROR_BIN_COUNT = 200  # Of the histogram of static errors, from 0 to one voxel
_MAX_OFFSET_VOXELS = 0.75  # From a point to its voxel's centre. It is 0.5 unless a voxel key has overflowed.


@dataclass(frozen=True)
class PackConfig:
    """The trade-off between the size and the error of a pack."""

    # In cells, so that the default follows the scale of the scene
    default_tolerance_cells: float = 0.25
    # 99.7% of the points in a uniformly filled cube of this size are within one tolerance of its centre.
    voxel_size_tolerances: float = 1.22
    # The grid spacing of moving points, which bounds their error at 1.91 mm
    mover_step_m: float = 0.0022
    # The frames of a block share one background. A longer block adds more points to each unpacked frame.
    block_length_frames: int = 16


DEFAULT_PACK_CONFIG = PackConfig()


class PackStatistics(NamedTuple):
    """The size of a pack, and the distances in metres from the original points to the stored ones."""

    bytes: int
    points: int
    static_error_p99: float
    static_error_max: float
    moving_error_max: float


class _EncodedBlock(NamedTuple):
    static_voxels: IntArray  # (V, 3)
    static_error_histogram: IntArray
    encoded_movers: bytes
    moving_count: int
    max_moving_error_m: float


def encode_pack(
    path: Path,
    recording: Recording,
    state: SegmentationState,
    tolerance_m: float | None,
    workers: WorkerPool,
    config: PackConfig = DEFAULT_PACK_CONFIG,
) -> PackStatistics:
    """Write a pack to `path`. See `pack` for `tolerance_m`."""
    tolerance_m = tolerance_m or config.default_tolerance_cells * state.profile.cell_size
    voxel_size = config.voxel_size_tolerances * tolerance_m
    starts = range(0, len(recording), config.block_length_frames)
    jobs = ((start, state.point_labels[start : start + config.block_length_frames]) for start in starts)
    encode_block = partial(
        _encode_block, ScanLoader(recording, state.profile), voxel_size, config.mover_step_m
    )

    tiles = TileStore(_TILE_SIZE_VOXELS)
    histogram = np.zeros(_ERROR_BIN_COUNT, int)
    moving_count = 0
    max_moving_error_m = 0.0
    with zipfile.ZipFile(path, "w") as archive:
        for block_index, block in enumerate(workers.map("Packing", encode_block, jobs, len(starts))):
            archive.writestr(MOVERS_MEMBER.format(block_index), block.encoded_movers)
            block_indices = np.full(len(block.static_voxels), block_index)
            tiles.add_rows(np.column_stack([block.static_voxels, block_indices]).astype(np.float32))
            histogram += block.static_error_histogram
            moving_count += block.moving_count
            max_moving_error_m = max(max_moving_error_m, block.max_moving_error_m)
        manifest = PackManifest(
            version=PACK_VERSION,
            frame_names=list(recording.names),
            times=recording.times.tolist(),
            has_timestamps=recording.has_timestamps,
            world_from_sensor=recording.get_poses_or_identity()[:, :3].reshape(-1, 12).tolist(),
            world_from_local=state.profile.world_from_local[:3].ravel().tolist(),
            voxel_size=voxel_size,
            mover_step=config.mover_step_m,
            block_length=config.block_length_frames,
            tile_block_ranges=_write_background(archive, tiles, workers),
        )
        write_manifest(archive, manifest)
    return PackStatistics(
        bytes=path.stat().st_size,
        points=int(histogram.sum()) + moving_count,
        static_error_p99=compute_error_quantile(histogram, 0.99, voxel_size),
        static_error_max=compute_error_quantile(histogram, 1, voxel_size),
        moving_error_max=max_moving_error_m,
    )


def compute_error_quantile(histogram: IntArray, quantile: float, voxel_size: float) -> float:
    """Return the upper edge of the bin that holds `quantile`, for bins from 0 to `voxel_size` metres."""
    if not histogram.any():
        return 0.0
    bin_index = np.argmax(np.cumsum(histogram) / histogram.sum() >= quantile)
    return float((bin_index + 1) * voxel_size / len(histogram))


def _encode_block(
    scans: ScanLoader, voxel_size: float, mover_step_m: float, job: tuple[int, list[PointLabels]]
) -> _EncodedBlock:
    first_index, block_labels = job
    voxel_keys = []
    mover_rows = []
    histogram = np.zeros(_ERROR_BIN_COUNT, int)
    for frame_offset, labels in enumerate(block_labels):
        scan = scans.load_scan(first_index + frame_offset)
        static_points = scan.points.compress(labels.compute_static_mask().take(scan.rows), axis=0)
        frame_keys, frame_histogram = _quantise_static_points(static_points, voxel_size)
        voxel_keys.append(frame_keys)
        histogram += frame_histogram
        moving_indices = np.flatnonzero(labels.compute_moving_mask().take(scan.rows))
        track_ids = labels.encode_labels()[scan.rows[moving_indices]] >> 16
        frame_offsets = np.full(len(track_ids), frame_offset)
        mover_rows.append(np.column_stack([scan.points[moving_indices], frame_offsets, track_ids]))

    movers: FloatArray = np.concatenate(mover_rows).astype(float)
    steps = np.round(movers[:, :3] / mover_step_m)
    return _EncodedBlock(
        static_voxels=decode_voxel_keys(index_voxels(np.concatenate(voxel_keys))[0].keys),
        static_error_histogram=histogram,
        encoded_movers=encode_grid_points(GridPoints(steps, movers[:, 3], movers[:, 4])),
        moving_count=len(movers),
        max_moving_error_m=float(np.linalg.norm(steps * mover_step_m - movers[:, :3], axis=1).max(initial=0)),
    )


def _quantise_static_points(points: Points, voxel_size: float) -> tuple[IntArray, IntArray]:
    """Return the keys of the occupied voxels, and the histogram of the distances to their centres."""
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(points, voxel_size))
    centres = (decode_voxel_keys(table.keys) + 0.5).astype(np.float32)
    offsets = points / np.float32(voxel_size) - centres.take(voxel_indices, axis=0)
    if np.abs(offsets).max(initial=0) > _MAX_OFFSET_VOXELS:
        raise MovesiftError(
            "The scene's extent exceeds a million times the tolerance. Give a larger --tolerance."
        )
    bin_indices = (np.sqrt(np.einsum("nk,nk->n", offsets, offsets)) * _ERROR_BIN_COUNT).astype(int)
    return table.keys.copy(), np.bincount(bin_indices, minlength=_ERROR_BIN_COUNT)[:_ERROR_BIN_COUNT]


def _write_background(
    archive: zipfile.ZipFile, tiles: TileStore, workers: WorkerPool
) -> list[tuple[int, int]]:
    """Return the first and the last block of each tile."""
    block_ranges = []
    encoded_tiles = workers.map("Background", partial(_encode_tile, tiles), tiles, len(tiles))
    for tile_index, (content, block_range) in enumerate(encoded_tiles):
        archive.writestr(BACKGROUND_MEMBER.format(tile_index), content)
        block_ranges.append(block_range)
    return block_ranges


def _encode_tile(tiles: TileStore, tile_key: int) -> tuple[bytes, tuple[int, int]]:
    """Encode each voxel once, with the first and the last block that has it. Also return the tile's range."""
    keys: IntArray = np.empty(0, np.int64)
    first_blocks: FloatArray = np.empty(0)
    last_blocks: FloatArray = np.empty(0)
    for rows in tiles.iterate_batches(tile_key, _BLOCKS_PER_BATCH):
        table, voxel_indices, first_rows = index_voxels(
            np.append(keys, compute_voxel_keys(rows[:, :3] + 0.5, 1))
        )
        keys = table.keys
        first_blocks = np.append(first_blocks, rows[:, 3])[first_rows]
        row_blocks = np.append(last_blocks, rows[:, 3])
        last_blocks = np.zeros(len(first_rows))
        np.maximum.at(last_blocks, voxel_indices, row_blocks)
    order = np.argsort(keys)
    points = GridPoints(decode_voxel_keys(keys[order]), first_blocks[order], last_blocks[order])
    return encode_grid_points(points), (int(first_blocks.min()), int(last_blocks.max()))

"""Decoding a pack into one PLY file per frame."""

import os
import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from movesift.core.fields import XYZ, Columns, name_columns
from movesift.geometry.poses import transform_points, validate_poses
from movesift.io.clouds.ply import rename_for_cloudcompare, write_ply
from movesift.io.clouds.rows import translate_parse_errors
from movesift.io.clouds.writing import select_coordinate_dtype
from movesift.runtime.arrays import Points, Poses, TrackIds
from movesift.runtime.executors import ProgressCallback, open_worker_pool
from movesift.storage.output_guard import Inputs
from movesift.storage.pack_file import BACKGROUND_MEMBER, MOVERS_MEMBER, GridPoints, PackReader
from movesift.storage.result_writer import open_result_writer
from movesift.storage.schemas import UnpackRun


class _DecodedFrame(NamedTuple):
    """Points are in the local frame."""

    frame_index: int
    background: Points
    movers: Points
    track_ids: TrackIds  # Of `movers`


def write_unpacked_frames(
    reader: PackReader, directory: Path, progress: ProgressCallback | None, *, overwrite: bool
) -> None:
    """Write the frames, in the sensor frame, with their poses and times."""
    manifest = reader.manifest
    with translate_parse_errors(reader.path, "pack"):
        world_from_sensor = validate_poses(np.reshape(manifest.world_from_sensor, (-1, 3, 4)), reader.path)
        world_from_local = validate_poses(np.reshape(manifest.world_from_local, (-1, 3, 4)), reader.path)[0]
    sensor_from_local = np.linalg.inv(world_from_sensor) @ world_from_local
    with (
        open_result_writer(directory, Inputs(files=[reader.path]), overwrite=overwrite) as writer,
        open_worker_pool(None, progress) as workers,  # Its tasks must end before the writer's clean-up.
    ):
        staging_directory = writer.staging_directory
        write_frame = partial(_write_frame, staging_directory, manifest.frame_names, sensor_from_local)
        deque(workers.map("Unpacking", write_frame, _decode_frames(reader), len(world_from_sensor)), maxlen=0)
        np.savetxt(staging_directory / "poses.txt", world_from_sensor[:, :3].reshape(-1, 12), fmt="%.12f")
        if manifest.has_timestamps:
            np.savetxt(staging_directory / "times.txt", manifest.times, fmt="%s")
        writer.commit(UnpackRun())


def escape_file_name(name: str, system: str = os.name) -> str:
    """Percent-encode the characters that this operating system does not allow in a file name."""
    if system != "nt":
        return name
    return re.sub(r'[\x00-\x1f"*:<>?\\|]', lambda match: f"%{ord(match[0]):02X}", name)


def _decode_frames(reader: PackReader) -> Iterator[_DecodedFrame]:
    manifest = reader.manifest
    frame_count = len(manifest.frame_names)
    tiles: dict[int, GridPoints] = {}  # Only those of the current block are in memory.
    for block_index, start in enumerate(range(0, frame_count, manifest.block_length)):
        tiles = {
            index: tiles.get(index) or reader.read_grid_points(BACKGROUND_MEMBER.format(index))
            for index, (first_block, last_block) in enumerate(manifest.tile_block_ranges)
            if first_block <= block_index <= last_block
        }
        block_voxels = [
            voxels[(first_blocks <= block_index) & (block_index <= last_blocks)]
            for voxels, first_blocks, last_blocks in tiles.values()
        ]
        background = (np.concatenate([np.empty((0, 3)), *block_voxels]) + 0.5) * manifest.voxel_size
        steps, frame_offsets, track_ids = reader.read_grid_points(MOVERS_MEMBER.format(block_index))
        for offset in range(min(manifest.block_length, frame_count - start)):
            is_in_frame = frame_offsets == offset
            movers = steps[is_in_frame] * manifest.mover_step
            yield _DecodedFrame(start + offset, background, movers, track_ids[is_in_frame])


def _write_frame(directory: Path, names: list[str], sensor_from_local: Poses, frame: _DecodedFrame) -> None:
    index = frame.frame_index
    points = transform_points(sensor_from_local[index], np.concatenate([frame.background, frame.movers]))
    columns = name_columns(XYZ, points.astype(select_coordinate_dtype(sensor_from_local[index])))
    labels: Columns = {
        "moving": (np.arange(len(points)) >= len(frame.background)).astype(np.uint8),
        "track": np.pad(frame.track_ids.astype(np.int32), (len(frame.background), 0)),
    }
    write_ply(
        directory / f"{escape_file_name(names[index])}.ply", [columns | rename_for_cloudcompare(labels)]
    )

"""The point clouds of a result of `segment`: per frame, per track, and the static map."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from movesift.api.outputs import Outputs
from movesift.core.fields import XYZ, Columns, name_columns, pack_columns
from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording
from movesift.geometry.points import PointReservoir
from movesift.geometry.poses import transform_points
from movesift.io.clouds.map_files import write_map_files
from movesift.io.clouds.writing import select_coordinate_dtype, write_rows
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import FloatArray, LazySequence, Points
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.classifier.decision_function import DecisionFunction
from movesift.segmentation.labels import compute_confidences
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.static_map import build_static_map, get_appearance_dtypes

MAP_SAMPLE_COUNT = 500_000  # Points of the static map that the report draws


def write_frame_clouds(
    directory: Path, recording: Recording, state: SegmentationState, outputs: Outputs, workers: WorkerPool
) -> None:
    """Write `static/`, `moving/` and `tracks/`, if `outputs` selects them. Labels 0 and 1 are omitted."""
    if not (outputs.clouds or outputs.track_clouds):
        return
    if outputs.track_clouds:
        (directory / "tracks").mkdir()
    decision_function = state.decision_function._replace(tile_samples=(), edit_samples=())
    write_frame = partial(_write_frame, directory, recording, decision_function, outputs)
    jobs = LazySequence(lambda index: (index, state.point_labels[index]), len(recording))
    with workers.use_workers_with_files() as pool:
        deque(pool.map_frames("Clouds", write_frame, jobs), maxlen=0)


def write_static_map(
    directory: Path, recording: Recording, state: SegmentationState, outputs: Outputs, workers: WorkerPool
) -> Points:
    """Write the static map as PLY and in `outputs.map_format`. Return a sample of it, in the local frame."""
    reservoir = PointReservoir(MAP_SAMPLE_COUNT)
    tiles = iterate_map_tiles(recording, state, outputs.map_voxel, workers, reservoir)
    world_from_stored = recording.get_poses_or_identity()
    if recording.sensor_from_stored is not None:
        world_from_stored = world_from_stored @ recording.sensor_from_stored
    content = recording.readers[0]() if outputs.map_format == "laz" else None
    template = content.writer if isinstance(content, Cloud) else None
    write_map_files(directory, tiles, outputs.map_format, template, world_from_stored)
    return reservoir.get_sample()


def iterate_map_tiles(
    recording: Recording,
    state: SegmentationState,
    voxel_size: float | None,
    workers: WorkerPool,
    reservoir: PointReservoir,
) -> Iterator[Columns]:
    """Yield the columns of the static map by tile, in the world frame. The first tile is empty.

    Args:
        voxel_size: Metres. None for the default.
        reservoir: Receives the points, in the local frame.
    """
    scans = ScanLoader(recording, state.profile)
    coordinate_dtype = select_world_dtype(recording, state)
    appearance_dtypes = get_appearance_dtypes(recording)

    def convert_tile(rows: FloatArray) -> Columns:
        reservoir.add(rows[:, :3])
        points = transform_points(state.profile.world_from_local, rows[:, :3]).astype(coordinate_dtype)
        return name_columns(XYZ, points) | {
            name: rows[:, column].astype(dtype)
            for column, (name, dtype) in enumerate(appearance_dtypes.items(), start=3)
        }

    yield convert_tile(np.empty((0, 3 + len(appearance_dtypes)), np.float32))
    tiles = build_static_map(scans, state.point_labels, voxel_size, list(appearance_dtypes), workers)
    yield from map(convert_tile, tiles)


def select_world_dtype(recording: Recording, state: SegmentationState) -> type[np.floating]:
    """Return the float type that is precise enough for the result's world coordinates."""
    return select_coordinate_dtype(
        np.array([*recording.get_poses_or_identity(), state.profile.world_from_local])
    )


def _write_frame(
    directory: Path,
    recording: Recording,
    decision_function: DecisionFunction,
    outputs: Outputs,
    job: tuple[int, PointLabels],
) -> None:
    index, labels = job
    is_moving = labels.compute_moving_mask()
    is_static = labels.compute_static_mask()
    track_ids = np.zeros(labels.row_count, np.int32)
    track_ids[labels.rows] = labels.track_ids * labels.is_moving
    confidences = compute_confidences(labels, decision_function)

    masks = {"static": is_static, "moving": is_moving} if outputs.clouds else {}
    if outputs.track_clouds:
        masks |= {
            f"tracks/{track_id}": track_ids == track_id for track_id in np.unique(track_ids[track_ids > 0])
        }
    cloud = _read_stored_cloud(recording, index)
    suffix = outputs.cloud_format and f".{outputs.cloud_format}"
    for subdirectory, mask in masks.items():
        (directory / subdirectory).mkdir(exist_ok=True)
        extra_columns = {"track": track_ids[mask], "confidence": confidences[mask]}
        path = directory / subdirectory / recording.names[index]
        write_rows(path, cloud, np.flatnonzero(mask), extra_columns, suffix)


def _read_stored_cloud(recording: Recording, index: int) -> Cloud:
    """The cloud has `fields`, even for a depth image or a frame in memory."""
    if isinstance(content := recording.readers[index](), Cloud) and content.fields is not None:
        return content
    frame = recording.without_conversions()[index]
    return Cloud(frame.points, fields=pack_columns(frame.get_columns()))

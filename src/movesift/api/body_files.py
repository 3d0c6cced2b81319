"""Writing the result directory of `bodies`. See docs/results.md."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from movesift._version import __version__
from movesift.api.run_metadata import describe_input, get_inputs
from movesift.core.fields import RGB, XYZ, Columns, name_columns
from movesift.core.frame import NON_RIGID_ID, STATIC_BODY_ID
from movesift.core.recording import Recording
from movesift.geometry.poses import transform_points
from movesift.io.clouds.map_files import LOCAL_MAP_PATHS, write_map_files
from movesift.io.clouds.ply import write_ply
from movesift.io.clouds.writing import select_coordinate_dtype
from movesift.io.images import write_masks
from movesift.rigid.fusion import FusedClouds
from movesift.rigid.joints import Joint
from movesift.rigid.meshing import build_body_mesh
from movesift.rigid.tracker import TrackingResult
from movesift.rigid.tracks.reidentification import BodyModel
from movesift.runtime.arrays import BodyId, FloatArray, LabelImage, Poses, Times
from movesift.runtime.executors import ProgressCallback, WorkerPool, open_worker_pool
from movesift.storage.body_models import write_model
from movesift.storage.body_state import (
    JOINTS_PATH,
    MESH_PATH_TEMPLATE,
    append_trajectory,
    write_body_state,
    write_joints,
    write_mesh,
)
from movesift.storage.codec import Document, convert_to_builtins
from movesift.storage.conversions import encode_options
from movesift.storage.result_writer import check_before_run, open_result_writer
from movesift.storage.schemas import BodiesRun, BodiesSettingsRecord, InputRecord

_FIXED_PATHS = (
    "static_map.ply",
    *LOCAL_MAP_PATHS,
    "trajectories/camera.txt",
    "models/",
    JOINTS_PATH,
    "unfixed.csv",
    "states.csv",
    "state/",
    "report.html",
)
_NON_RIGID_SAMPLE_COUNT = 20  # Masks that are searched for non-rigid motion


class BodiesContent(NamedTuple):
    """What is saved of a `BodyMotion`, which documents the fields."""

    recording: Recording
    frames: Sequence[TrackingResult]
    masks: Sequence[LabelImage]
    world_from_camera: Poses
    trajectories: Mapping[BodyId, tuple[Times, Poses]]
    models: Mapping[BodyId, BodyModel]
    joints: Sequence[Joint]
    settings: dict[str, Any]
    timings: dict[str, float]
    warnings: list[str]
    run_id: str


def check_bodies_output(directory: Path, recording: Recording, *, overwrite: bool) -> None:
    """Raise unless the result for `recording` may be written to `directory`."""
    paths = [*map("masks/{}.png".format, recording.names), *_FIXED_PATHS]
    check_before_run(directory, paths, get_inputs(recording), overwrite=overwrite)


def save_bodies(
    directory: Path, content: BodiesContent, *, overwrite: bool, progress: ProgressCallback | None
) -> Document:
    """Write a result directory, and return its `run.json`."""
    recording = content.recording
    check_bodies_output(directory, recording, overwrite=overwrite)
    with (
        open_result_writer(directory, get_inputs(recording), overwrite=overwrite) as writer,
        open_worker_pool(None, progress) as workers,
    ):
        pose_source = "none" if recording.poses is None else "a prior"
        input_record = describe_input(recording, pose_source, directory, workers)
        clouds = FusedClouds(recording, content.frames, content.masks, workers)
        _write_data_files(writer.staging_directory, content, clouds, workers)
        run = _build_run_record(content, input_record, workers.timings)
        _write_report(writer.staging_directory / "report.html", run, content, clouds)
        return writer.commit(run)


def iterate_world_map_tiles(clouds: FusedClouds, world_from_camera: Poses) -> Iterator[FloatArray]:
    """Yield the static map by tile, as (N, 6) rows of position in the world frame and colour."""
    for rows in clouds.iterate_tiles(STATIC_BODY_ID):
        yield np.column_stack([transform_points(world_from_camera[0], rows[:, :3]), rows[:, 3:]])


def _write_data_files(
    directory: Path, content: BodiesContent, clouds: FusedClouds, workers: WorkerPool
) -> None:
    recording = content.recording
    write_masks(directory / "masks", recording.names, content.masks, workers)
    tiles = iterate_world_map_tiles(clouds, content.world_from_camera)
    write_map_files(directory, _name_tile_columns(tiles, select_coordinate_dtype(content.world_from_camera)))
    append_trajectory(directory, STATIC_BODY_ID, recording.times, content.world_from_camera)
    (model_directory := directory / "models").mkdir()
    for body_id, (times, poses) in content.trajectories.items():
        append_trajectory(directory, body_id, times, poses)
        parts = _name_tile_columns(clouds.iterate_tiles(body_id), np.float32)
        write_ply(model_directory / f"body_{body_id}.ply", parts)
    body_ids = list(content.trajectories)
    build_mesh = partial(build_body_mesh, recording, content.frames, content.masks)
    for body_id, mesh in zip(
        body_ids, workers.map("Meshing", build_mesh, body_ids, len(body_ids)), strict=True
    ):
        write_mesh(directory / MESH_PATH_TEMPLATE.format(body_id), mesh)
    write_joints(directory / JOINTS_PATH, content.joints)
    for body_id, model in content.models.items():
        write_model(model_directory / f"body_{body_id}.npz", body_id, model)
    write_body_state(directory, recording, content.frames)


def _name_tile_columns(tiles: Iterable[FloatArray], dtype: type[np.floating]) -> Iterator[Columns]:
    """Each tile has (N, 6) rows of position and colour. An empty first tile defines the columns."""
    return (
        name_columns(XYZ, rows[:, :3].astype(dtype)) | name_columns(RGB, rows[:, 3:].astype(np.uint8))
        for rows in chain([np.empty((0, 6))], tiles)
    )


def _build_run_record(
    content: BodiesContent, input_record: InputRecord, save_timings: dict[str, float]
) -> BodiesRun:
    stride = len(content.masks) // _NON_RIGID_SAMPLE_COUNT + 1
    # Excluded pixels have the same mask value as non-rigid motion.
    has_non_rigid = not content.settings["exclude"] and any(
        NON_RIGID_ID in mask for mask in content.masks[::stride]
    )
    return BodiesRun(
        release=__version__,
        run_id=content.run_id,
        input=input_record,
        body_count=len(content.trajectories),
        has_non_rigid=has_non_rigid,
        settings=encode_options(content.settings, BodiesSettingsRecord),
        timings=content.timings | save_timings,
        warnings=content.warnings,
    )


def _write_report(path: Path, run: BodiesRun, content: BodiesContent, clouds: FusedClouds) -> None:
    from movesift.report.bodies import render_bodies_report

    map_tiles = clouds.iterate_tiles(STATIC_BODY_ID)
    page = render_bodies_report(
        convert_to_builtins(run), content.recording, content.frames, content.masks, map_tiles
    )
    path.write_text(page, encoding="utf-8", errors="replace")

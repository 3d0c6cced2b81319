"""Writing the result directory of `segment`. See docs/results.md."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from movesift._version import __version__
from movesift.analysis.track_summary import summarise_tracks
from movesift.api.cloud_files import select_world_dtype, write_frame_clouds, write_static_map
from movesift.api.outputs import Outputs
from movesift.api.review_file import REVIEW_FILE, write_review
from movesift.api.run_metadata import describe_input, get_inputs
from movesift.api.static_bag import require_bag_input, write_static_bag
from movesift.core.fields import XYZ, Columns, name_columns
from movesift.core.recording import Recording
from movesift.geometry.poses import transform_points
from movesift.io.clouds.kitti import write_frame_labels
from movesift.io.clouds.map_files import LOCAL_MAP_PATHS
from movesift.io.clouds.ply import write_ply
from movesift.io.images import write_image
from movesift.io.trajectories import write_trajectory
from movesift.odometry.pose_check import PoseCorrection
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.report.review import render_review_section
from movesift.report.segmentation import (
    MapFigures,
    describe_edits,
    render_map_figures,
    render_segmentation_report,
)
from movesift.runtime.arrays import IntArray, LazySequence, Records
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool, submit_long_background
from movesift.runtime.spill import SpillList, trim_heap
from movesift.segmentation.classifier.marching_cubes import Mesh
from movesift.segmentation.classifier.surface import extract_decision_surface
from movesift.segmentation.config import Settings
from movesift.segmentation.editing.active_learning import start_open_suspect_search
from movesift.segmentation.editing.edits import Edit
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels, labels_to_mask
from movesift.storage.codec import Document, convert_to_builtins
from movesift.storage.conversions import encode_options
from movesift.storage.edit_log import EDITS_FILE, compute_edits_digest, read_edit_log, write_edit_log
from movesift.storage.locking import share_with_workers
from movesift.storage.result_writer import ResultWriter, check_before_run
from movesift.storage.schemas import (
    InputRecord,
    OutputsRecord,
    PoseCorrectionRecord,
    SegmentInputRecord,
    SegmentRun,
    SettingsRecord,
)
from movesift.storage.segmentation_state import (
    EDITED_STATE_DIRECTORY,
    STATE_DIRECTORY,
    create_state_directory,
    write_point_labels,
    write_segmentation_state,
)

type _FrameJob = tuple[int, str, list[PointLabels]]  # A frame's index, its name and its labels in each state

_FIXED_PATHS = (
    "static_map.ply",
    *LOCAL_MAP_PATHS,
    "surface.ply",
    "tracks.csv",
    REVIEW_FILE,
    "track_summary.csv",
    "trajectories/camera.txt",
    "state/",
    "report.html",
)


class SegmentationContent(NamedTuple):
    """What is saved of a `Segmentation`, which documents the fields."""

    recording: Recording
    state: SegmentationState
    unedited_state: SegmentationState | None
    edits: Sequence[Edit]
    point_counts: IntArray  # (F, 2) valid and moving points
    pose_source: str
    pose_correction: PoseCorrection | None
    settings: Settings
    timings: dict[str, float]
    warnings: list[str]
    run_id: str


def check_edit_log(directory: Path, edits: Sequence[Edit]) -> None:
    """Raise if `directory` has an `edits.json` that differs from `edits`, because it is never replaced."""
    path = directory / EDITS_FILE
    if edits and path.exists() and read_edit_log(path).edits != list(edits):
        raise MovesiftError(f"{path}: it holds other edits. Move it, or choose another output directory.")


def check_segment_output(directory: Path, recording: Recording, outputs: Outputs, *, overwrite: bool) -> None:
    """Raise unless the result for `recording` may be written to `directory`."""
    if outputs.bag:
        require_bag_input(recording)
    pattern = "labels/{}.label" if recording[0].depth is None else "masks/{}.png"
    paths = [*map(pattern.format, recording.names), *_FIXED_PATHS, *outputs.list_paths()]
    check_before_run(directory, paths, get_inputs(recording), overwrite=overwrite)


def write_segmentation(
    writer: ResultWriter, content: SegmentationContent, outputs: Outputs, workers: WorkerPool
) -> Document:
    """Write and commit all files of a result. Return its `run.json`."""
    with share_with_workers(workers.executor, writer.directory):
        run = _write_staged_files(writer, content, outputs, workers)
        with workers.use_workers_with_files() as pool:
            document = writer.commit(run, pool)
    if content.edits and not (writer.directory / EDITS_FILE).exists():
        write_edit_log(writer.directory / EDITS_FILE, content.edits)
    return document


def iterate_surface_parts(state: SegmentationState, workers: WorkerPool) -> Iterator[Mesh]:
    """Yield the decision surface in parts, with vertices in metres in the world frame."""
    for vertices, faces in extract_decision_surface(state.decision_function, workers):
        yield Mesh(transform_points(state.profile.world_from_local, vertices), faces)


def _write_staged_files(
    writer: ResultWriter, content: SegmentationContent, outputs: Outputs, workers: WorkerPool
) -> SegmentRun:
    """The workers run one stage after another, while a background thread does what cannot be divided."""
    recording, state = content.recording, content.state
    directory = writer.staging_directory.resolve()  # A worker has another working directory.
    scans = ScanLoader(recording, state.profile)
    collect_suspects = start_open_suspect_search(scans, state, content.edits, workers)
    for state_directory in _get_states(directory, content):
        create_state_directory(state_directory)
    with ExitStack() as cleanup:  # Background calls must end before the staging directory is removed.
        summaries = submit_long_background(_write_summaries, directory, content)
        cleanup.callback(wait, [summaries])
        input_record = describe_input(recording, content.pose_source, writer.directory, workers)
        trim_heap()  # Pages that the review has freed would add to the static map's peak.
        map_sample = write_static_map(directory, recording, state, outputs, workers)
        figures = submit_long_background(render_map_figures, recording, state, map_sample)
        cleanup.callback(wait, [figures])
        write_frame_clouds(directory, recording, state, outputs, workers)
        if outputs.bag:
            warnings = [*content.warnings, *write_static_bag(directory, recording, state, workers)]
            content = content._replace(warnings=list(dict.fromkeys(warnings)))
        suspects = collect_suspects()
        review_section = submit_long_background(render_review_section, suspects, state.profile.cell_size)
        _write_surface(directory / "surface.ply", recording, state, workers)
        write_review(directory / REVIEW_FILE, scans, suspects)
        _write_frame_files(directory, content, workers)
        summaries.result()
    run = _build_run_record(content, input_record, outputs, workers.timings)
    _write_report(
        directory / "report.html", run, content, figures.result(), len(suspects), review_section.result()
    )
    return run


def _write_surface(path: Path, recording: Recording, state: SegmentationState, workers: WorkerPool) -> None:
    """In a PLY file the faces follow all vertices, so they are buffered."""
    dtype = select_world_dtype(recording, state)
    faces = SpillList[IntArray](memory_fraction=0.25)

    def iterate_vertices() -> Iterator[Columns]:
        for mesh in iterate_surface_parts(state, workers):
            faces.append(mesh.faces)
            yield name_columns(XYZ, mesh.vertices.astype(dtype))

    write_ply(path, iterate_vertices(), faces.get_items)


def _get_states(directory: Path, content: SegmentationContent) -> dict[Path, SegmentationState]:
    """Return the stored states by their directory. The last includes the edits."""
    states = {directory / STATE_DIRECTORY: content.unedited_state or content.state}
    return states | ({directory / EDITED_STATE_DIRECTORY: content.state} if content.unedited_state else {})


def _write_frame_files(directory: Path, content: SegmentationContent, workers: WorkerPool) -> None:
    states, names = _get_states(directory, content), content.recording.names
    image_shape = content.state.profile.image_shape
    (label_directory := directory / ("masks" if image_shape else "labels")).mkdir()

    def create_job(index: int) -> _FrameJob:
        return index, names[index], [state.point_labels[index] for state in states.values()]

    write_frame = partial(_write_frame, list(states), label_directory, image_shape)
    with workers.use_workers_with_files() as pool:
        deque(pool.map_frames("Files", write_frame, LazySequence(create_job, len(names))), maxlen=0)


def _write_frame(
    state_directories: list[Path], label_directory: Path, image_shape: tuple[int, ...] | None, job: _FrameJob
) -> None:
    index, name, state_labels = job
    for state_directory, point_labels in zip(state_directories, state_labels, strict=True):
        write_point_labels(state_directory, index, point_labels)
    labels = state_labels[-1].encode_labels()
    if image_shape:
        write_image(label_directory / f"{name}.png", labels_to_mask(labels).reshape(image_shape))
    else:
        write_frame_labels(label_directory, name, labels)


def _write_table(path: Path, rows: Records) -> None:
    names = rows.dtype.names or ()
    formats = [
        "%.6f" if name.endswith("time") else "%.4f" if rows.dtype[name].kind == "f" else "%d"
        for name in names
    ]
    np.savetxt(path, rows, formats, ",", header=",".join(names), comments="")


def _write_summaries(directory: Path, content: SegmentationContent) -> None:
    """Write the tables, and the parts of the states that do not belong to one frame."""
    recording, boxes = content.recording, content.state.boxes
    for state_directory, state in _get_states(directory, content).items():
        write_segmentation_state(state_directory, recording, state)
    if content.unedited_state:
        write_edit_log(directory / EDITED_STATE_DIRECTORY / EDITS_FILE, content.edits)
    _write_table(directory / "tracks.csv", boxes)
    _write_table(directory / "track_summary.csv", summarise_tracks(boxes))
    poses = recording.get_poses_or_identity()
    write_trajectory(directory / "trajectories" / "camera.txt", recording.times, poses)


def _build_run_record(
    content: SegmentationContent, input_record: InputRecord, outputs: Outputs, save_timings: dict[str, float]
) -> SegmentRun:
    profile = content.state.profile
    valid_count, moving_count = content.point_counts.sum(axis=0).tolist()
    return SegmentRun(
        release=__version__,
        run_id=content.run_id,
        input=SegmentInputRecord(
            **msgspec.structs.asdict(input_record),
            sensor_motion=profile.sensor_motion.value,
            pose_correction=PoseCorrectionRecord(*content.pose_correction)
            if content.pose_correction
            else None,
        ),
        point_count=valid_count,
        moving_point_count=moving_count,
        track_count=len(np.unique(content.state.boxes["track"])),
        level=profile.level_from_world.round(6).tolist(),
        settings=encode_options(content.settings, SettingsRecord),
        outputs=encode_options(outputs, OutputsRecord),
        timings=content.timings | save_timings,
        warnings=content.warnings,
        edits_digest=compute_edits_digest(content.edits),
    )


def _write_report(
    path: Path,
    run: SegmentRun,
    content: SegmentationContent,
    figures: MapFigures,
    suspect_count: int,
    review_section: str,
) -> None:
    edit_summary = describe_edits(content.edits, content.unedited_state or content.state, content.state)
    page = render_segmentation_report(
        convert_to_builtins(run),
        content.recording,
        content.state,
        figures,
        content.point_counts,
        suspect_count,
        review_section,
        edit_summary,
    )
    path.write_text(page, encoding="utf-8", errors="replace")

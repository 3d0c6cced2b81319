"""A result of `segment`, read from its directory."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from movesift.api.cloud_files import MAP_SAMPLE_COUNT
from movesift.api.outputs import Outputs
from movesift.api.result_copy import copy_result
from movesift.api.run_metadata import reopen_input, resolve_input_path
from movesift.api.segmentation_result import Segmentation
from movesift.core.frame import Frame
from movesift.geometry.points import subsample_rows
from movesift.geometry.poses import invert_pose, transform_points
from movesift.io.clouds.kitti import read_labels
from movesift.io.clouds.ply import read_ply
from movesift.io.images import read_mask
from movesift.odometry.pose_check import PoseCorrection
from movesift.runtime.arrays import BoolArray, IntArray, Points
from movesift.runtime.executors import ProgressCallback
from movesift.segmentation.config import Settings
from movesift.segmentation.editing.edits import Edit
from movesift.segmentation.point_labels import SemanticLabel, mask_to_labels
from movesift.storage.conversions import decode_options
from movesift.storage.edit_log import EDITS_FILE, compute_edits_digest, read_edit_log
from movesift.storage.result_reader import ResultReader
from movesift.storage.schemas import SegmentRun
from movesift.storage.segmentation_state import (
    EDITED_STATE_DIRECTORY,
    STATE_DIRECTORY,
    read_segmentation_state,
)


@dataclass(frozen=True, eq=False, repr=False)
class SavedSegmentation(Segmentation):
    """A result whose files are read on demand. Only new outputs need the input."""

    reader: ResultReader = field(kw_only=True)
    run: SegmentRun = field(kw_only=True)

    def _get_moving(self, index: int) -> BoolArray:
        return self._get_labels(index) & 0xFFFF >= SemanticLabel.MOVING

    def _get_labels(self, index: int) -> IntArray:
        name = self.recording.names[index]
        if self.state.profile.image_shape:
            return mask_to_labels(self.reader.read_file(f"masks/{name}.png", read_mask))
        return self.reader.read_file(f"labels/{name}.label", read_labels)

    def static_map(self, voxel: float | None = None) -> Points:
        if voxel:
            return self.with_input().static_map(voxel)
        return self.reader.read_file("static_map.ply", read_ply).points.astype(float)

    def _sample_local_map(self) -> Points:
        points = subsample_rows(self.static_map(), MAP_SAMPLE_COUNT)
        return transform_points(invert_pose(self.state.profile.world_from_local), points)

    def save(
        self,
        folder: str | PathLike[str],
        outputs: Outputs | None = None,
        *,
        overwrite: bool = False,
        executor: Executor | None = None,
        progress: ProgressCallback | None = None,
    ) -> dict[str, Any]:
        if outputs:
            return self.with_input().save(
                folder, outputs, overwrite=overwrite, executor=executor, progress=progress
            )
        return copy_result(self.reader, self.run, Path(folder), overwrite=overwrite)

    def filled(self, index: int) -> Frame:
        return self._result_with_input.filled(index)

    @cached_property
    def _result_with_input(self) -> Segmentation:
        return self.with_input()

    def with_input(self, path: str | PathLike[str] | None = None) -> Segmentation:
        """Return this result with readable frames, from `path` or by default from their original location."""
        values = {attribute.name: getattr(self, attribute.name) for attribute in fields(Segmentation)}
        recording = reopen_input(self.recording, self.run.input, self.reader.directory, path)
        return replace(Segmentation(**values), recording=recording)


def load_segmentation(reader: ResultReader, run: SegmentRun) -> SavedSegmentation:
    """Load the result that `reader` has open, whose `run.json` is `run`."""
    saved = load_automatic_segmentation(reader, run)
    if run.edits_digest == compute_edits_digest([]):
        return saved
    edited_state = read_segmentation_state(reader, run, EDITED_STATE_DIRECTORY)[1]
    return replace(saved, state=edited_state, edits=read_saved_edits(reader, run), unedited_state=saved.state)


def load_automatic_segmentation(reader: ResultReader, run: SegmentRun) -> SavedSegmentation:
    """Like `load_segmentation`, with the state before any edit."""
    recording, state = read_segmentation_state(reader, run, STATE_DIRECTORY)
    correction = run.input.pose_correction
    return SavedSegmentation(
        replace(recording, path=resolve_input_path(run.input, reader.directory)),
        state,
        decode_options(run.settings, Settings),
        run.timings,
        run.warnings,
        run.input.pose_source,
        PoseCorrection(correction.translation_m, correction.rotation_deg) if correction else None,
        run_id=run.run_id,
        reader=reader,
        run=run,
    )


def read_saved_edits(reader: ResultReader, run: SegmentRun) -> list[Edit]:
    """Return the edits that the result's labels include."""
    if run.edits_digest == compute_edits_digest([]):
        return []
    return reader.read_file(f"{EDITED_STATE_DIRECTORY}/{EDITS_FILE}", read_edit_log).edits

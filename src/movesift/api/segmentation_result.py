"""The result of `segment`."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from movesift.api.outputs import Outputs
from movesift.core.fields import XYZ
from movesift.core.frame import Frame
from movesift.core.recording import Recording
from movesift.geometry.points import PointReservoir
from movesift.odometry.pose_check import PoseCorrection
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, FloatArray, IntArray, LabelImage, LazySequence, Points, Records
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback, open_worker_pool
from movesift.segmentation.classifier.marching_cubes import Mesh
from movesift.segmentation.config import Settings
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels, labels_to_mask
from movesift.segmentation.static_map import DEFAULT_VOXEL_SIZE_CELLS, build_static_map

if (
    TYPE_CHECKING
):  # The modules for saving and editing are imported on use, which shortens the first `segment`.
    from movesift.segmentation.editing.edits import Edit
    from movesift.storage.result_writer import ResultWriter

_PREVIEW_FRAME_COUNT = 20  # Frames that are read for the picture in a notebook


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """The moving and the static points of a recording.

    Attributes:
        settings: With the values that were resolved from the data.
        timings: Seconds, by stage.
        poses_from: "given", "refined", "estimated", "found from the rays", or "none".
        pose_correction: By how much the given poses were refined, if they were.
        edits: The user's corrections that `state` includes.
        unedited_state: The state before `edits`, if there are any.
        run_id: Identifies the computation.
    """

    recording: Recording
    state: SegmentationState
    settings: Settings
    timings: dict[str, float]
    warnings: list[str]
    poses_from: str
    pose_correction: PoseCorrection | None = None
    edits: "Sequence[Edit]" = ()
    unedited_state: SegmentationState | None = None
    run_id: str = field(default_factory=lambda: uuid4().hex)

    @property
    def sensor(self) -> str:
        """The sensor's motion: "fixed", "shaken" or "travelling"."""
        return self.state.profile.sensor_motion.value

    @property
    def level(self) -> FloatArray:
        """(3, 3) rotation from the world frame to a frame whose z is up, for a top view of the tracks."""
        return self.state.profile.level_from_world

    @property
    def moving(self) -> Sequence[BoolArray]:
        """For each frame, (N,) bool in input order."""
        return LazySequence(self._get_moving, len(self.recording))

    @property
    def labels(self) -> Sequence[IntArray]:
        """For each frame, (N,) uint32: 9 static, 251 moving, 1 outlier, 0 invalid; plus track ID << 16."""
        return LazySequence(self._get_labels, len(self.recording))

    @property
    def masks(self) -> Sequence[LabelImage]:
        """For each frame of depth video, (H, W) uint16: 0 no depth, 1 static, else 2 plus the track ID."""
        if not self.state.profile.image_shape:
            raise MovesiftError("masks: only depth video has masks. For point clouds, use labels.")
        return LazySequence(self._get_mask, len(self.recording))

    @property
    def tracks(self) -> Records:
        """A structured array with the columns and rows of `tracks.csv`."""
        return self.state.boxes

    @property
    def track_summary(self) -> Records:
        """A structured array with the columns and rows of `track_summary.csv`."""
        from movesift.analysis.track_summary import summarise_tracks

        return summarise_tracks(self.tracks)

    def surface(self) -> Mesh:
        """Return the decision surface, with vertices in metres in the world frame."""
        from movesift.api.segmentation_files import iterate_surface_parts

        with open_worker_pool(None) as workers:
            vertices, faces = zip(*iterate_surface_parts(self.state, workers), strict=True)
        return Mesh(np.concatenate(vertices), np.concatenate(faces))

    def static_map(self, voxel: float | None = None) -> Points:
        """Return the background of all frames: (N, 3) metres in the world frame, one point per voxel.

        Args:
            voxel: The voxel size in metres. By default half a cell.
        """
        from movesift.api.cloud_files import iterate_map_tiles

        with open_worker_pool(None) as workers:
            tiles = iterate_map_tiles(self.recording, self.state, voxel, workers, PointReservoir(1))
            points = [np.column_stack([tile[axis] for axis in XYZ]) for tile in tiles]
        return np.concatenate(points, dtype=float)

    def filled(self, index: int) -> Frame:
        """Return a frame whose moving points are replaced by the background that other frames observed.

        A cloud has its static points first, then the inpainted ones. A depth image is 0 where it is unknown.
        """
        from movesift.api.inpainting import inpaint_frame

        index = range(len(self.recording))[index]
        scans = ScanLoader(self.recording, self.state.profile)
        voxel_size = DEFAULT_VOXEL_SIZE_CELLS * self.state.profile.cell_size
        return inpaint_frame(scans, index, self.state.point_labels[index], self._local_map, voxel_size)

    def save(
        self,
        folder: str | PathLike[str],
        outputs: Outputs | None = None,
        *,
        overwrite: bool = False,
        executor: Executor | None = None,
        progress: ProgressCallback | None = None,
    ) -> dict[str, Any]:
        """Write a result directory, and return its `run.json`. Replacing a result needs `overwrite`."""
        from movesift.api.run_metadata import get_inputs
        from movesift.api.segmentation_files import check_edit_log, check_segment_output
        from movesift.storage.result_writer import open_result_writer

        directory = Path(folder)
        outputs = outputs or Outputs()
        check_edit_log(directory, self.edits)
        check_segment_output(directory, self.recording, outputs, overwrite=overwrite)
        with open_result_writer(directory, get_inputs(self.recording), overwrite=overwrite) as writer:
            return self.write_files(writer, outputs, executor, progress)

    def write_files(
        self,
        writer: "ResultWriter",
        outputs: Outputs,
        executor: Executor | None,
        progress: ProgressCallback | None,
    ) -> dict[str, Any]:
        """Like `save`, for a caller that already holds the directory's lock through `writer`."""
        from movesift.api.segmentation_files import SegmentationContent, write_segmentation

        content = SegmentationContent(
            recording=self.recording,
            state=self.state,
            unedited_state=self.unedited_state,
            edits=self.edits,
            point_counts=count_points(self.state),
            pose_source=self.poses_from,
            pose_correction=self.pose_correction,
            settings=self.settings,
            timings=self.timings,
            warnings=self.warnings,
            run_id=self.run_id,
        )
        with open_worker_pool(executor, progress) as workers:
            return write_segmentation(writer, content, outputs, workers)

    def __repr__(self) -> str:
        valid_count, moving_count = count_points(self.state).sum(axis=0)
        track_count = len(set(self.tracks["track"]))
        summary = (
            f"Segmentation of {len(self.recording)} frames from a {self.sensor} sensor: "
            f"{moving_count:,} of {valid_count:,} points moving, on {track_count} tracks"
        )
        return f"<{'\n  '.join([summary, *self.warnings])}>"

    def _repr_html_(self) -> str:
        """Return the summary and the floor plan, for a notebook."""
        from movesift.report.notebook import render_segmentation_html

        return render_segmentation_html(repr(self)[1:-1], self.state, self._sample_local_map())

    def _sample_local_map(self) -> Points:
        """Return the static map of a few frames, in the local frame."""
        frames = slice(None, None, len(self.recording) // _PREVIEW_FRAME_COUNT + 1)
        return _build_local_map(self.recording[frames], self.state, self.state.point_labels[frames])

    def _get_moving(self, index: int) -> BoolArray:
        return self.state.point_labels[index].compute_moving_mask()

    def _get_labels(self, index: int) -> IntArray:
        return self.state.point_labels[index].encode_labels()

    def _get_mask(self, index: int) -> LabelImage:
        return labels_to_mask(self._get_labels(index)).reshape(self.state.profile.image_shape)

    @cached_property
    def _local_map(self) -> Points:
        """The static map in the local frame."""
        return _build_local_map(self.recording, self.state, self.state.point_labels)


def _build_local_map(
    recording: Recording, state: SegmentationState, point_labels: Sequence[PointLabels]
) -> Points:
    with open_worker_pool(None) as workers:
        tiles = build_static_map(ScanLoader(recording, state.profile), point_labels, None, [], workers)
        return np.concatenate([np.empty((0, 3), np.float32), *tiles])


def count_points(state: SegmentationState) -> IntArray:
    """Return (F, 2): the number of valid points and of moving points, without the ego body, per frame."""
    return np.array(
        [
            (labels.row_count - len(labels.invalid_rows), labels.is_moving.sum())
            for labels in state.point_labels
        ]
    )

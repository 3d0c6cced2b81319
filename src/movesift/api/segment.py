"""`segment`: validate a recording, select a method, run it and wrap its result."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from movesift.api.run_metadata import NO_TIMESTAMPS_WARNING, compute_run_key
from movesift.api.segmentation_result import Segmentation, count_points
from movesift.core.presets import Preset
from movesift.core.recording import Recording, require_frames
from movesift.io.frame_cache import cache_decoded_frames
from movesift.odometry.pose_estimation import PosedRecording, resolve_poses
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion
from movesift.runtime.executors import ProgressCallback, WorkerPool, open_worker_pool
from movesift.runtime.spill import StageStoreFactory, create_spill_store
from movesift.segmentation.config import Paper, Settings
from movesift.segmentation.pipeline import SegmentationState, segment_scans, segment_with_paper_method
from movesift.validation.pipeline import validate_recording
from movesift.validation.scene_consistency import require_consistent_scene

if TYPE_CHECKING:
    from movesift.segmentation.online.segmenter import OnlineSegmenter
    from movesift.storage.checkpoint import CheckpointStore

# These only trigger warnings.
_MIN_RECOMMENDED_FRAMES = 8
_SPARSE_DEPTH_RATIO = 5  # The median count of valid pixels, over that of a sparse frame


class SegmentationMethod(Protocol):
    """A way to label a whole recording."""

    @property
    def settings(self) -> Settings:
        """The settings that the method runs with."""

    def segment_recording(
        self, recording: Recording, workers: WorkerPool
    ) -> tuple[PosedRecording, SegmentationState]:
        """Return the poses and the labels of a validated recording."""

    def list_warnings(self, state: SegmentationState) -> list[str]:
        """Return the warnings about its result that are specific to this method."""


def segment(
    recording: Recording,
    settings: Settings | None = None,
    *,
    preset: Preset = "default",
    online: "bool | OnlineSegmenter" = False,
    executor: Executor | None = None,
    shelf: "CheckpointStore | None" = None,
    progress: ProgressCallback | None = None,
) -> Segmentation:
    """Decide for every point whether it lies on an object that moves at some time in the recording.

    Args:
        preset: "paper" runs only the published method, with `settings.paper` or its default parameters.
        online: Use past frames only. It may be the `LiveSegmenter` to push them to, with its own settings.
        executor: Runs the work; by default a thread for each core. The result does not depend on it.
        shelf: From `movesift.resumable`: checkpoints the slow stages on disk, and resumes from them.
        progress: Is called with a stage's name, its completed steps and its total steps.
    """
    require_frames(recording, "segment")
    settings = (settings or Settings()).with_preset(preset)
    method = _select_method(settings, online, shelf)
    with open_worker_pool(executor, progress) as workers:
        recording = validate_recording(prepare_recording(recording, settings), workers)
        posed, state = method.segment_recording(recording, workers)
    warnings = [
        *posed.recording.notes,
        *_generate_warnings(posed, method.settings, state),
        *method.list_warnings(state),
    ]
    resolved_settings = replace(
        method.settings, cell=posed.profile.cell_size, see_through=posed.profile.scan_pattern is not None
    )
    return Segmentation(
        posed.recording,
        state,
        resolved_settings,
        workers.timings,
        warnings,
        posed.pose_source.value,
        posed.pose_correction,
    )


def prepare_recording(recording: Recording, settings: Settings) -> Recording:
    """Return the recording with a cache of decoded frames. If `settings.cell` is set, its unit is trusted."""
    source = recording.source._replace(has_known_unit=recording.source.has_known_unit or bool(settings.cell))
    return cache_decoded_frames(replace(recording, source=source))


def _select_method(
    settings: Settings, online: "bool | OnlineSegmenter", checkpoints: "CheckpointStore | None"
) -> SegmentationMethod:
    if online:
        from movesift.api.online import OnlineMethod
        from movesift.segmentation.online.segmenter import OnlineSegmenter

        return OnlineMethod(
            online if isinstance(online, OnlineSegmenter) else OnlineSegmenter(settings, None)
        )
    if settings.paper:
        return _PaperMethod(settings, settings.paper, checkpoints)
    return _BatchMethod(settings, checkpoints)


@dataclass(frozen=True)
class _BatchMethod:
    """The default `SegmentationMethod`."""

    settings: Settings
    checkpoints: "CheckpointStore | None"

    def segment_recording(
        self, recording: Recording, workers: WorkerPool
    ) -> tuple[PosedRecording, SegmentationState]:
        settings = self.settings
        create_store = _open_stage_stores(self.checkpoints, recording, settings, workers)
        posed = resolve_poses(
            recording, workers, create_store, cell_size=settings.cell, use_rays=settings.see_through
        )
        scans = ScanLoader(posed.recording, posed.profile)
        state = segment_scans(scans, settings, workers, posed.motion_masks, create_store)
        return require_consistent_scene(posed, state.point_labels), state

    def list_warnings(self, state: SegmentationState) -> list[str]:
        return []


@dataclass(frozen=True)
class _PaperMethod:
    """The published `SegmentationMethod`, which assumes a fixed sensor and uses no ray visibility."""

    settings: Settings
    paper: Paper
    checkpoints: "CheckpointStore | None"

    def segment_recording(
        self, recording: Recording, workers: WorkerPool
    ) -> tuple[PosedRecording, SegmentationState]:
        create_store = _open_stage_stores(self.checkpoints, recording, self.settings, workers)
        posed = resolve_poses(
            recording, workers, create_store, cell_size=self.settings.cell, use_rays=False, assume_fixed=True
        )
        return posed, segment_with_paper_method(
            ScanLoader(posed.recording, posed.profile), self.paper, workers
        )

    def list_warnings(self, state: SegmentationState) -> list[str]:
        valid_count, moving_count = count_points(state).sum(axis=0)
        if moving_count <= valid_count / 2:
            return []
        return ["Most points are moving. The paper's method needs a stationary sensor: try --poses estimate."]


def _open_stage_stores(
    checkpoints: "CheckpointStore | None", recording: Recording, settings: Settings, workers: WorkerPool
) -> StageStoreFactory:
    if not checkpoints:
        return create_spill_store
    checkpoints.select_run(compute_run_key(recording, settings, workers))
    return checkpoints


def _generate_warnings(posed: PosedRecording, settings: Settings, state: SegmentationState) -> Iterator[str]:
    recording, profile = posed.recording, posed.profile
    if not recording.has_timestamps:
        yield NO_TIMESTAMPS_WARNING
    if len(recording) < _MIN_RECOMMENDED_FRAMES and not profile.is_survey:
        yield f"With only {len(recording)} frames there is little evidence, and moving objects may be missed."
    if profile.sensor_motion == SensorMotion.TRAVELLING and settings.see_through and not profile.scan_pattern:
        yield (
            "The sensor travels, but the origin of its rays cannot be estimated from the scans, so occluded "
            "surfaces may be labelled moving. Give the points in the sensor frame."
        )
    if posed.pose_correction:
        yield "The given poses did not align the scans, so they were refined. --no-repair disables this."
    if posed.has_centroid_drift:
        yield "The sensor seems fixed, but its scans shift. If it travels, give its poses and --world-frame."
    point_filter = recording.point_filter
    uses_origin = point_filter and (point_filter.min_range or point_filter.max_range or point_filter.ego_box)
    if uses_origin and recording.poses is None and not profile.scan_pattern:
        yield "The sensor's position is unknown, so range limits and the ego box refer to the clouds' origin."
    if posed.lost_frames:
        first_name = recording.names[posed.lost_frames[0]]
        yield f"Frames with an unreliable pose: {len(posed.lost_frames)}. The first is {first_name}."
    if profile.image_shape:
        valid_counts = count_points(state)[:, 0]
        sparse_frames = np.flatnonzero(valid_counts <= np.median(valid_counts) / _SPARSE_DEPTH_RATIO)
        if len(sparse_frames):
            first_name = recording.names[sparse_frames[0]]
            yield f"Frames with little or no depth: {len(sparse_frames)}. The first is {first_name}."

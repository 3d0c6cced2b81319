"""`segment(online=True)`: push a recording through an online segmenter, and collect one result."""

from dataclasses import dataclass, replace

import numpy as np

from movesift.core.recording import Recording
from movesift.odometry.pose_estimation import PosedRecording, PoseSource, adopt_refined_poses
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool
from movesift.runtime.spill import SpillList
from movesift.segmentation.classifier.decision_function import (
    build_decision_function,
    train_from_point_labels,
)
from movesift.segmentation.config import Settings
from movesift.segmentation.online.segmenter import OnlineSegmenter
from movesift.segmentation.pipeline import LabelledFrame, SegmentationState, collect_segmentation_state
from movesift.validation.scene_consistency import require_consistent_scene


@dataclass(frozen=True)
class OnlineMethod:
    """The `SegmentationMethod` that uses past frames only."""

    segmenter: OnlineSegmenter

    @property
    def settings(self) -> Settings:
        """The settings of the segmenter."""
        return self.segmenter.settings

    def segment_recording(
        self, recording: Recording, workers: WorkerPool
    ) -> tuple[PosedRecording, SegmentationState]:
        """Return the poses and labels of each push. The classifier is trained on them, and changes none."""
        with self.segmenter.lock, workers.use_local_threads() as threads:
            posed, frames = self._push_frames(recording, threads)
            untrained = build_decision_function([], posed.profile.cell_size)
            state = collect_segmentation_state(posed.profile, untrained, frames.get_items())
            posed = require_consistent_scene(posed, state.point_labels)
            if not self.settings.field:
                return posed, state
            scans = ScanLoader(posed.recording, posed.profile)
            trained = train_from_point_labels(
                scans, state.point_labels, threads, refine=self.settings.refinement
            )
            return posed, state._replace(decision_function=trained)

    def list_warnings(self, state: SegmentationState) -> list[str]:
        """Return the limitation of every online result."""
        return [
            "Only past frames were used, so objects are static, also in the map, until their motion shows."
        ]

    def _push_frames(
        self, recording: Recording, workers: WorkerPool
    ) -> tuple[PosedRecording, SpillList[LabelledFrame]]:
        segmenter = self.segmenter
        segmenter.force_pose_estimation = recording.force_pose_estimation
        segmenter.refine_poses &= recording.repair
        first_frame_index = segmenter.state.frame_count
        labelled_frames = SpillList[LabelledFrame]()
        poses = []
        lost_frames = []
        frames = workers.map("Labels", recording.__getitem__, range(len(recording)), len(recording))
        for index, frame in enumerate(frames):
            result = segmenter.push(frame)
            result.tracks["frame"] -= first_frame_index
            labelled_frames.append(LabelledFrame(result.point_labels, result.tracks))
            poses.append(result.pose)
            if result.lost:
                lost_frames.append(index)

        if not (sensor := segmenter.state.sensor):
            raise MovesiftError(f"{recording.path or 'points'}: no frame has enough valid points.")
        if sensor.pose_estimator.has_refined_poses:
            return adopt_refined_poses(
                recording, sensor.profile, np.array(poses), lost_frames
            ), labelled_frames
        if recording.poses is not None:
            pose_source = PoseSource.GIVEN
        elif sensor.pose_estimator.is_moving:
            pose_source = PoseSource.ESTIMATED
            recording = replace(recording, poses=np.array(poses))
        else:
            pose_source = PoseSource.NONE
        return PosedRecording(recording, sensor.profile, pose_source, lost_frames), labelled_frames

"""Stage 2 over the most recent frames, with track IDs that persist beyond them."""

from collections import deque
from copy import copy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Points, TrackId, TrackIds, Vector
from movesift.segmentation.evidence.clustering import ClusterStatistics, summarise_clusters
from movesift.segmentation.evidence.detection import NO_CLUSTER, ClusteredFrame
from movesift.segmentation.evidence.references import FramePose, ReferenceFrame
from movesift.segmentation.evidence.strategies import EvidenceStrategy
from movesift.segmentation.evidence.votes import Evidence
from movesift.segmentation.online.config import OnlineConfig
from movesift.segmentation.online.displacement import OnlineDisplacement
from movesift.segmentation.tracking.association import extend_track
from movesift.segmentation.tracking.cluster_labels import ClusterLabels, compute_cluster_labels
from movesift.segmentation.tracking.detection_table import (
    NO_TRACK,
    Box,
    Boxes,
    BoxTrajectory,
    DetectionTable,
    EvidenceClass,
    build_box_trajectory,
    build_detection_table,
)
from movesift.segmentation.tracking.object_tracker import create_empty_tracklets
from movesift.segmentation.tracking.track_initiation import initiate_tracks


class _WindowFrame(NamedTuple):
    """A frame's C clusters, and the S samples that are in one."""

    pose: FramePose
    time: float
    clusters: ClusterStatistics
    track_ids: TrackIds  # (C,)
    points: Points  # (S, 3)
    heights: FloatArray  # (S,)
    cluster_indices: Indices  # (S,)
    evidence: Evidence


@dataclass
class _Track:
    """Lengths are in cells, and times in frame periods. The arrays are replaced, and never modified."""

    box: Box
    first_box: Box
    velocity: Vector
    size: Vector
    match_count: int  # Detections after the first
    missed_frames: int  # Since the last match
    frames_without_evidence: int = 0
    has_translated: bool = False  # Until it has, it takes only clusters with evidence of their own.


class SlidingWindowTracker:
    """The clusters of the recent frames, and the tracks that continue from them.

    Attributes:
        last_track_id: The highest ID so far. IDs are never reused.
    """

    def __init__(self, last_track_id: TrackId, config: OnlineConfig) -> None:
        self.last_track_id = last_track_id
        self._config = config
        self._frames = deque[_WindowFrame](maxlen=config.window.length_frames)
        self._tracks: dict[TrackId, _Track] = {}
        self._displacement = OnlineDisplacement(create_empty_tracklets(config.tracking.displacement.tracker))

    def create_checkpoint(self) -> Self:
        """Return an independent tracker in the same state. It copies no array."""
        checkpoint = copy(self)
        checkpoint._frames = self._frames.copy()
        checkpoint._tracks = {track_id: replace(track) for track_id, track in self._tracks.items()}
        return checkpoint

    def revise_past_evidence(self, strategy: EvidenceStrategy, reference: ReferenceFrame) -> None:
        """Add the votes of the newest frame, `reference`, to the evidence of some recent frames.

        A receding object had occluded its new position, so only its old one shows motion.
        """
        for index, frame in enumerate(list(self._frames)):
            offset = reference.pose.frame_index - frame.pose.frame_index
            if offset not in self._config.window.revision_offsets_frames:
                continue
            evidence = strategy.revise_evidence(
                frame.evidence, frame.pose, frame.points, reference, self._config.evidence
            )
            if evidence is not frame.evidence:
                clusters = summarise_clusters(frame.points, frame.heights, frame.cluster_indices, evidence)
                self._frames[index] = frame._replace(evidence=evidence, clusters=clusters)

    def label_clusters(
        self, frame: ClusteredFrame, evidence: Evidence, pose: FramePose, time: float, profile: SensorProfile
    ) -> ClusterLabels:
        """Append a frame and label its clusters: extend the existing tracks, and then start new ones.

        Args:
            evidence: On the samples of `frame` that are in a cluster.
        """
        config, cell_size = self._config.tracking, profile.cell_size
        self._append_frame(frame, evidence, pose, time)
        times = np.array([past.time for past in self._frames])
        statistics = (past.clusters for past in self._frames)
        table, clusters = build_detection_table(
            statistics, times, cell_size, config.classification, is_scene_in_view=False
        )
        if config.link_clusters:
            table.track_ids[:] = np.concatenate([past.track_ids for past in self._frames])
            self._extend_tracks(table)
            initiate_tracks(
                table, clusters, self._select_seeds(table, clusters), self.last_track_id + 1, config
            )
            self._register_new_tracks(table)
            if profile.is_lidar:
                self._add_displaced_objects(table, clusters)
            for index, (start, stop) in enumerate(pairwise(table.frame_starts)):
                track_ids = table.track_ids[start:stop].copy()
                self._frames[index] = self._frames[index]._replace(track_ids=track_ids)
        labels = compute_cluster_labels(table, clusters, times, cell_size, config)
        return labels._replace(track_ids=table.track_ids).slice_clusters(*table.frame_starts[-2:])

    def _append_frame(self, frame: ClusteredFrame, evidence: Evidence, pose: FramePose, time: float) -> None:
        rows = np.flatnonzero(frame.cluster_indices != NO_CLUSTER)
        self._frames.append(
            _WindowFrame(
                pose=pose,
                time=time,
                clusters=frame.clusters,
                track_ids=np.full(len(frame.clusters.sample_count), NO_TRACK, np.int32),
                points=frame.points.take(rows, axis=0),
                heights=frame.heights.take(rows),
                cluster_indices=frame.cluster_indices.take(rows),
                evidence=evidence,
            )
        )

    def _extend_tracks(self, table: DetectionTable) -> None:
        """Match the tracks in the newest frame, the largest first. End those that have timed out."""
        config = self._config.window
        is_recent = table.frame_indices >= len(self._frames) - config.evidence_frames
        is_dynamic = table.evidence_classes >= EvidenceClass.LIKELY_DYNAMIC.value
        ids_with_evidence = set(table.track_ids[is_recent & is_dynamic].tolist())
        for track_id, track in sorted(self._tracks.items(), key=lambda item: -item[1].size.sum()):
            has_evidence = track_id in ids_with_evidence
            track.frames_without_evidence = 0 if has_evidence else track.frames_without_evidence + 1
            if max(track.frames_without_evidence, track.missed_frames) > config.length_frames:
                del self._tracks[track_id]
            elif len(members := self._match_track(table, track)):
                table.track_ids[members] = track_id
                boxes = table.boxes[members]
                matched_size = boxes[:, 1].max(axis=0) - boxes[:, 0].min(axis=0)
                track.size = np.maximum(config.size_decay * track.size, matched_size)
                track.match_count += 1
                track.missed_frames = 0
            elif track.match_count:
                track.missed_frames += 1
            else:  # Its only detection may still start a better track.
                table.track_ids[table.track_ids == track_id] = NO_TRACK
                del self._tracks[track_id]

    def _add_displaced_objects(self, table: DetectionTable, clusters: ClusterStatistics) -> None:
        newest_ids = table.track_ids[table.frame_starts[-2] :]
        displacement = self._displacement.add_frame(table, clusters, self._config)
        displacement.label_moving_objects(newest_ids, self.last_track_id + 1, self._config)
        self.last_track_id = max(self.last_track_id, int(newest_ids.max(initial=0)))
        self._displacement = displacement.record_tracks(newest_ids)

    def _match_track(self, table: DetectionTable, track: _Track) -> Indices:
        """Advance the track's box and velocity, and return its clusters in the newest frame."""
        last_times = table.normalised_times[-2:]
        elapsed = last_times[-1] - last_times[0] + track.missed_frames
        track.box, track.velocity = track.box.copy(), track.velocity.copy()
        members = extend_track(
            table,
            track.box,
            track.velocity,
            track.size,
            elapsed,
            track.match_count,
            self._config.tracking.association,
        )
        translation = np.abs(track.box - track.first_box)[:, :2].min(axis=0).max()
        track.has_translated |= bool(translation > self._config.window.min_translation_cells)
        if track.has_translated and track.missed_frames <= track.match_count:
            return members
        is_dynamic = table.evidence_classes[members] == EvidenceClass.DYNAMIC.value
        return members[is_dynamic & self._find_wide_boxes(table.boxes[members])]

    def _select_seeds(self, table: DetectionTable, clusters: ClusterStatistics) -> BoolArray:
        config = self._config.window
        is_new = table.frame_indices >= len(self._frames) - config.new_seed_frames
        min_sample_counts = np.where(is_new, config.min_new_seed_samples, config.min_old_seed_samples)
        return (clusters.sample_count >= min_sample_counts) & self._find_wide_boxes(table.boxes)

    def _find_wide_boxes(self, boxes: Boxes) -> BoolArray:
        return (
            np.maximum(boxes[:, 1, 0] - boxes[:, 0, 0], boxes[:, 1, 1] - boxes[:, 0, 1])
            > self._config.window.min_width_cells
        )

    def _register_new_tracks(self, table: DetectionTable) -> None:
        """Drop the tracks that were merged into others, and give the new ones consecutive IDs."""
        present_ids = np.unique(table.track_ids)
        present = set(present_ids.tolist())
        self._tracks = {
            track_id: track
            for track_id, track in self._tracks.items()
            if track_id in present or track.missed_frames
        }
        # In ascending order, no final ID exceeds its provisional one, so none collides with a later one.
        for provisional_id in present_ids[present_ids > self.last_track_id]:
            members = np.flatnonzero(table.track_ids == provisional_id)
            trajectory = build_box_trajectory(table, members)
            track = self._create_track(table, trajectory)
            if track.missed_frames and not track.match_count:
                table.track_ids[members] = NO_TRACK
            else:
                self.last_track_id += 1
                self._tracks[self.last_track_id] = track
                table.track_ids[members] = self.last_track_id

    def _create_track(self, table: DetectionTable, trajectory: BoxTrajectory) -> _Track:
        frames, low, high, _ = trajectory
        times = table.normalised_times[frames]
        first = max(len(frames) - self._config.window.velocity_detection_count, 0)
        velocity = (low[-1] + high[-1] - low[first] - high[first]) / 2 / max(times[-1] - times[first], 1)
        velocity[2] = 0
        return _Track(
            box=np.array([low[-1], high[-1]], float),
            first_box=np.array([low[0], high[0]], float),
            velocity=velocity,
            size=(high - low).max(axis=0).astype(float),
            match_count=len(frames) - 1,
            missed_frames=len(self._frames) - 1 - int(frames[-1]),
        )

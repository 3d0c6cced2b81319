"""Detection by displacement from the past alone. See `tracking/displacement.py`."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import FloatArray, Indices, Times, TrackId, TrackIds
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.online.config import OnlineConfig
from movesift.segmentation.tracking.detection_table import NO_TRACK, Boxes, DetectionTable
from movesift.segmentation.tracking.displacement import has_motion_evidence, score_displacement
from movesift.segmentation.tracking.object_table import NO_OBJECT, build_object_table
from movesift.segmentation.tracking.object_tracker import Tracklets, advance_tracklets


class _Detections(NamedTuple):
    """D objects of recent frames, the oldest first."""

    tracklet_ids: Indices
    times: Times  # In frame periods
    boxes: Boxes
    sample_count: FloatArray
    motion_sum: FloatArray
    track_ids: TrackIds


@dataclass(frozen=True)
class OnlineDisplacement:
    """The tracklets of all objects after a frame. It is a value, so a caller may discard a step."""

    tracklets: Tracklets
    history: tuple[_Detections, ...] = ()  # Of each frame
    cluster_objects: Indices = field(default_factory=lambda: np.arange(0))  # Of the newest frame
    next_id: int = 0
    time: float = 0.0

    def add_frame(
        self, table: DetectionTable, clusters: ClusterStatistics, config: OnlineConfig
    ) -> OnlineDisplacement:
        """Return the state after the newest frame of `table`."""
        start = table.frame_starts[-2]
        newest = table._replace(
            boxes=table.boxes[start:],
            frame_indices=table.frame_indices[start:],
            track_ids=table.track_ids[start:],
        )
        statistics = ClusterStatistics._make(column[start:] for column in clusters)
        objects = build_object_table(newest, statistics, config.tracking.displacement.grouping)
        elapsed = float(np.ptp(table.normalised_times[-2:]))
        tracklets, ids = advance_tracklets(
            self.tracklets,
            objects.boxes,
            objects.sample_count,
            self.next_id,
            elapsed,
            config.tracking.displacement.tracker,
        )
        time = self.time + elapsed
        detections = _Detections(
            ids,
            np.full(len(ids), time),
            objects.boxes,
            objects.sample_count,
            objects.motion_sum,
            np.zeros(len(ids), np.int32),
        )
        history = (*self.history, detections)[-config.window.displacement_frames :]
        state = OnlineDisplacement(tracklets, history, objects.cluster_objects, self.next_id + len(ids), time)
        return state.record_tracks(newest.track_ids)

    def record_tracks(self, track_ids: TrackIds) -> OnlineDisplacement:
        """Return the state in which the newest frame's clusters are on these (C,) tracks."""
        object_track_ids = np.zeros(len(self.history[-1].track_ids) + 1, np.int32)  # Last: `NO_OBJECT`
        tracked = np.flatnonzero(track_ids)
        object_track_ids[self.cluster_objects[tracked]] = track_ids[tracked]
        return replace(
            self, history=(*self.history[:-1], self.history[-1]._replace(track_ids=object_track_ids[:-1]))
        )

    def label_moving_objects(self, track_ids: TrackIds, first_new_id: TrackId, config: OnlineConfig) -> None:
        """Give each moving object's untracked clusters a track, in the newest frame's (C,) `track_ids`."""
        displacement, tracklets = config.tracking.displacement, self.tracklets
        is_tested = (tracklets.match_counts >= displacement.min_detection_count) & (
            tracklets.miss_counts == 0
        )
        is_tested &= np.hypot(*tracklets.velocities.T) > config.window.min_tested_speed_cells
        untracked = np.flatnonzero((track_ids == NO_TRACK) & (self.cluster_objects != NO_OBJECT))
        untracked_tracklets = self.history[-1].tracklet_ids[self.cluster_objects[untracked]]
        tested_ids = np.intersect1d(tracklets.ids[is_tested], untracked_tracklets)
        past = _Detections._make(map(np.concatenate, zip(*self.history, strict=True)))
        tested_rows = np.flatnonzero(np.isin(past.tracklet_ids, tested_ids, kind="table"))
        tested_rows = tested_rows[np.argsort(past.tracklet_ids[tested_rows], kind="stable")]
        starts = np.append(past.tracklet_ids[tested_rows].searchsorted(tested_ids), len(tested_rows))
        past = _Detections._make(column.take(tested_rows, axis=0) for column in past)
        all_lengths = np.hypot(*(past.boxes[:, 1, :2] - past.boxes[:, 0, :2]).T).tolist()
        for tracklet_id, (start, stop) in zip(tested_ids.tolist(), pairwise(starts.tolist()), strict=True):
            rows, lengths = slice(start, stop), all_lengths[start:stop]
            has_merged = lengths[-1] > median_high(lengths) + config.window.max_growth_cells
            if has_merged or len(lengths) < displacement.min_detection_count:
                continue
            score = score_displacement(past.boxes[rows], past.times[rows], displacement)
            if score >= config.window.min_displacement_score or (
                score >= displacement.min_supported_score
                and has_motion_evidence(past.sample_count[rows], past.motion_sum[rows], displacement)
            ):
                known_ids = past.track_ids[rows][past.track_ids[rows] != NO_TRACK]
                # A track that has moved on to another object is not taken back.
                is_available = len(known_ids) and (past.track_ids[stop - 1] or known_ids[-1] not in track_ids)
                track_id = known_ids[-1] if is_available else max(first_new_id, track_ids.max() + 1)
                track_ids[untracked[untracked_tracklets == tracklet_id]] = track_id

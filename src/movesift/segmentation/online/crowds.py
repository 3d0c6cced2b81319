"""One track for each person in a crowd, from the past alone. See `segmentation/crowds.py`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Pose, Records, TrackId
from movesift.segmentation.crowds import (
    People,
    assign_nearest_person,
    find_plausible_boxes,
    relabel_people,
    select_track_points,
)
from movesift.segmentation.pipeline import LabelledFrame
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.tracking.object_config import PedestrianConfig
from movesift.segmentation.tracking.object_tracker import Tracklets, advance_tracklets, create_empty_tracklets
from movesift.segmentation.tracking.pedestrians import (
    TIME_UNIT_S,
    build_torso_boxes,
    count_torso_samples,
    find_torsos,
    get_tracker_config,
)


class FrameTiming(NamedTuple):
    """In the unit of the frames' times."""

    time_step: float
    frame_period: float
    seconds_per_unit: float


class _TrackCounts(NamedTuple):
    """Sums over the frames of a track of stage 2."""

    box_count: int = 0
    plausible_box_count: int = 0
    torso_sample_count: float = 0.0
    upper_sample_count: float = 0.0
    missed_frames: int = 0
    is_id_taken: bool = False  # A person has inherited its ID.


class _Person(NamedTuple):
    track_id: TrackId
    heading: float = 0.0


@dataclass(frozen=True)
class OnlineCrowd:
    """The torsos' tracklets after a frame. It is a value, so a caller may discard a step."""

    tracklets: Tracklets | None = None
    next_tracklet_id: int = 0
    tracks: Mapping[TrackId, _TrackCounts] = field(default_factory=dict)
    people: Mapping[int, _Person] = field(default_factory=dict)  # By tracklet ID

    def separate_people(
        self,
        frame: LabelledFrame,
        timing: FrameTiming,
        last_track_id: TrackId,
        world_from_local: Pose,
        config: PedestrianConfig,
    ) -> tuple[OnlineCrowd, LabelledFrame]:
        """Return the next state, and `frame` with a track per person. New IDs exceed `last_track_id`."""
        period_s = timing.frame_period * timing.seconds_per_unit
        if period_s > config.max_frame_period_s or not (len(frame.boxes) or self.tracks or self.people):
            return self, frame
        labels, boxes = frame
        tracker = get_tracker_config(period_s, config)
        tracks = self._count_tracks(labels, boxes, timing.seconds_per_unit, tracker.max_missed_frames, config)
        is_pedestrian = np.zeros(boxes["track"].max(initial=0) + 1, bool)
        is_pedestrian[boxes["track"]] = [_is_pedestrian(tracks[i], config) for i in boxes["track"].tolist()]
        if not (is_pedestrian.any() or self.people):
            return replace(self, tracks=tracks, tracklets=None), frame

        torsos = find_torsos(*select_track_points(labels, is_pedestrian), config)
        tracklets, _ = advance_tracklets(
            self.tracklets or create_empty_tracklets(tracker),
            build_torso_boxes(torsos, config),
            np.ones(len(torsos), np.float32),
            self.next_tracklet_id,
            timing.time_step * timing.seconds_per_unit / TIME_UNIT_S,
            tracker,
        )
        # A person whose ID is again that of a track which is not a person gets a new one.
        other_ids = set(boxes["track"][~is_pedestrian[boxes["track"]]].tolist())
        live_ids = set(tracklets.ids.tolist())
        people = {
            tracklet_id: person
            for tracklet_id, person in self.people.items()
            if tracklet_id in live_ids and person.track_id not in other_ids
        }
        positions = tracklets.boxes[:, 0, :2] @ np.array([1, 1j]) * config.voxel_size_m
        rows = _select_present_tracklets(tracklets, positions, period_s, config)
        state = OnlineCrowd(tracklets, self.next_tracklet_id + len(torsos), tracks, people)
        if not len(rows):
            return state, frame

        members, nearest = assign_nearest_person(labels, is_pedestrian, positions[rows], config)
        velocities = tracklets.velocities[rows] @ np.array([1, 1j]) * (config.voxel_size_m / TIME_UNIT_S)
        velocities *= np.abs(velocities) > config.min_speed_m_per_s
        ids, headings = np.zeros(len(rows), np.int32), np.zeros(len(rows))
        tracklet_ids, parent_ids = tracklets.ids[rows].tolist(), labels.track_ids[members]
        point_counts = np.bincount(nearest, minlength=len(rows))
        for index in np.argsort(-point_counts, kind="stable")[: np.count_nonzero(point_counts)].tolist():
            if not (person := people.get(tracklet_ids[index])):
                track_id = int(parent_ids[nearest == index].min())
                holders = [key for key, other in people.items() if other.track_id == track_id]
                is_alone = (nearest[parent_ids == track_id] == index).all()
                is_held = np.isin(holders, tracklets.ids[rows[point_counts > 0]]).any()
                if tracks[track_id].is_id_taken and (is_held or not is_alone):
                    track_id = last_track_id = last_track_id + 1
                else:  # The largest part of a group inherits its ID, and a lone person keeps it.
                    tracks[track_id] = tracks[track_id]._replace(is_id_taken=True)
                    for key in holders:
                        del people[key]
                person = _Person(track_id)
            if velocities[index]:
                person = person._replace(heading=float(np.angle(velocities[index])))
            ids[index], headings[index] = people[tracklet_ids[index]] = person
        present = People(ids, velocities * timing.seconds_per_unit, headings)
        return state, LabelledFrame._make(
            relabel_people(labels, boxes, is_pedestrian, members, nearest, present, world_from_local)
        )

    def _count_tracks(
        self,
        labels: PointLabels,
        boxes: Records,
        seconds_per_unit: float,
        max_missed_frames: int,
        config: PedestrianConfig,
    ) -> dict[TrackId, _TrackCounts]:
        """Return the counts with this frame added, without the tracks that have ended."""
        held_ids = {person.track_id for person in self.people.values()}
        tracks = {
            track_id: counts._replace(missed_frames=counts.missed_frames + 1)
            for track_id, counts in self.tracks.items()
            if counts.missed_frames < max_missed_frames or track_id in held_ids
        }
        is_plausible: BoolArray = np.zeros(boxes["track"].max(initial=0) + 1, bool)
        is_plausible[boxes["track"]] = find_plausible_boxes(boxes, seconds_per_unit, config)
        sample_counts: FloatArray = np.zeros((2, len(is_plausible)))
        if is_plausible.any():
            points, track_ids = select_track_points(labels, is_plausible)
            sample_counts = count_torso_samples(points, track_ids, len(is_plausible), config)
        for track_id in boxes["track"].tolist():
            counts = tracks.get(track_id, _TrackCounts())
            tracks[track_id] = counts._replace(
                box_count=counts.box_count + 1,
                plausible_box_count=counts.plausible_box_count + int(is_plausible[track_id]),
                torso_sample_count=counts.torso_sample_count + sample_counts[0, track_id],
                upper_sample_count=counts.upper_sample_count + sample_counts[1, track_id],
                missed_frames=0,
            )
        return tracks


def _is_pedestrian(counts: _TrackCounts, config: PedestrianConfig) -> bool:
    return (
        counts.box_count >= config.online_min_frame_count
        and 2 * counts.plausible_box_count > counts.box_count
        and counts.torso_sample_count > config.min_torso_fraction * counts.upper_sample_count
    )


def _select_present_tracklets(
    tracklets: Tracklets, positions: FloatArray, period_s: float, config: PedestrianConfig
) -> Indices:
    """Return the tracklets that take points. A new one within reach of an established one may be an arm."""
    is_established = tracklets.match_counts * period_s > config.min_duration_s
    is_established &= tracklets.miss_counts * period_s < config.min_duration_s
    distances = np.abs(positions[:, None] - positions[is_established]).min(axis=1, initial=np.inf)
    return np.flatnonzero(is_established | ((tracklets.miss_counts == 0) & (distances > config.reach_m)))

"""Stage 5: the points on people's tracks are divided again, into one track for each person."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import (
    NO_ROWS,
    BoolArray,
    FloatArray,
    Indices,
    LazySequence,
    Points,
    Pose,
    Records,
    Times,
    TrackIds,
)
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.track_table import compute_track_boxes
from movesift.segmentation.tracking.cluster_labels import ClusterLabels, MotionClass
from movesift.segmentation.tracking.object_config import PedestrianConfig
from movesift.segmentation.tracking.pedestrians import (
    Trajectory,
    count_torso_samples,
    find_torsos,
    track_torsos,
)

# A frame's labels, its boxes, and the ID, the position, the velocity and the heading of each person
type _FrameJob = tuple[PointLabels, Records, list[tuple[int, complex, complex, float]]]


class People(NamedTuple):
    """The P people of one frame, in the local frame."""

    track_ids: TrackIds  # (P,)
    velocities: FloatArray  # (P,) x + iy, in metres per unit of time
    headings: FloatArray  # (P,) radians


def find_plausible_boxes(boxes: Records, seconds_per_unit: float, config: PedestrianConfig) -> BoolArray:
    """Return which boxes have the height and the speed of people."""
    speeds = np.sqrt(boxes["vx"] ** 2 + boxes["vy"] ** 2 + boxes["vz"] ** 2) / seconds_per_unit
    has_height = (boxes["height"] > config.height_range_m[0]) & (boxes["height"] < config.height_range_m[1])
    return has_height & (speeds < config.max_speed_m_per_s)


def find_pedestrian_tracks(
    point_labels: Sequence[PointLabels], boxes: Records, seconds_per_unit: float, config: PedestrianConfig
) -> BoolArray:
    """Return for each track ID whether it is one or more people, by its boxes and then by its points.

    Within a crowd a track may be brief, jump between people or hold only heads, so there its boxes are not
    tested.
    """
    track_ids = boxes["track"]
    box_counts = np.bincount(track_ids, minlength=1)
    is_plausible = find_plausible_boxes(boxes, seconds_per_unit, config)
    is_candidate = 2 * np.bincount(track_ids, is_plausible, 1) > box_counts
    is_candidate &= box_counts >= config.min_frame_count
    torso_counts, sample_counts = _probe_tracks(point_labels, is_candidate, config)
    is_pedestrian = torso_counts > config.min_torso_fraction * sample_counts
    is_adjacent = _find_adjacent_boxes(boxes, is_pedestrian[track_ids], config.reach_m)
    is_in_crowd = 2 * np.bincount(track_ids, is_adjacent | is_plausible, 1) > box_counts
    is_candidate = is_in_crowd & ~is_candidate & (np.bincount(track_ids, is_adjacent, 1) > 0)
    torso_counts, sample_counts = _probe_tracks(point_labels, is_candidate, config)
    return is_pedestrian | (is_candidate & (torso_counts >= config.min_torso_fraction * sample_counts))


def _probe_tracks(
    point_labels: Sequence[PointLabels], is_candidate: BoolArray, config: PedestrianConfig
) -> FloatArray:
    """Return `count_torso_samples` of the candidate tracks, summed over the probed frames."""
    counts = np.zeros((2, len(is_candidate)))
    for index in range(0, len(point_labels) * is_candidate.any(), config.probe_stride_frames):
        counts += count_torso_samples(
            *select_track_points(point_labels[index], is_candidate), len(is_candidate), config
        )
    return counts


def _find_adjacent_boxes(boxes: Records, is_reference: BoolArray, max_gap_m: float) -> BoolArray:
    """Return which boxes' centres are within `max_gap_m` of a reference box's circumcircle in their frame."""
    centres = np.column_stack([boxes[axis] for axis in "xyz"])
    max_distances = np.hypot(boxes["length"], boxes["width"]) / 2 + max_gap_m
    is_adjacent = np.zeros(len(boxes), bool)
    frames = np.unique(boxes["frame"][is_reference])
    for start, stop in np.searchsorted(boxes["frame"], [frames, frames + 1]).T.tolist():
        references = start + np.flatnonzero(is_reference[start:stop])
        distances = np.linalg.norm(centres[start:stop, None] - centres[references], axis=2)
        is_adjacent[start:stop] = (distances < max_distances[references]).any(axis=1)
    return is_adjacent


def separate_pedestrians(
    point_labels: Sequence[PointLabels],
    boxes: Records,
    is_pedestrian: BoolArray,
    times: Times,
    seconds_per_unit: float,
    world_from_local: Pose,
    workers: WorkerPool,
    config: PedestrianConfig,
) -> Iterator[tuple[PointLabels, Records]]:
    """Yield each frame's labels and boxes, with all tracks numbered again in order of appearance.

    Args:
        is_pedestrian: From `find_pedestrian_tracks`.
        times: (F,) in the recording's unit, which is `seconds_per_unit` long.
    """
    torsos = workers.map_frames("Torsos", partial(_find_frame_torsos, is_pedestrian, config), point_labels)
    people = track_torsos(torsos, times * seconds_per_unit, config)
    other_ids, person_ids = _number_tracks(boxes, is_pedestrian, people)
    people_by_frame = defaultdict(list)
    for person_id, (first_frame, *states) in zip(person_ids, people, strict=True):
        for frame, state in enumerate(zip(*states, strict=True), start=first_frame):
            people_by_frame[frame].append((person_id, *state))

    frame_starts = np.searchsorted(boxes["frame"], np.arange(len(point_labels) + 1))

    def create_job(index: int) -> _FrameJob:
        rows = boxes[frame_starts[index] : frame_starts[index + 1]]
        return point_labels[index], rows, people_by_frame.pop(index, [])

    relabel = partial(_relabel_frame, is_pedestrian, other_ids, seconds_per_unit, world_from_local, config)
    results = workers.map_frames("Crowds", relabel, LazySequence(create_job, len(point_labels)))
    for labels, (track_ids, rows) in zip(point_labels, results, strict=True):
        yield labels._replace(track_ids=track_ids), rows


def _find_frame_torsos(is_pedestrian: BoolArray, config: PedestrianConfig, labels: PointLabels) -> FloatArray:
    return find_torsos(*select_track_points(labels, is_pedestrian), config)


def _relabel_frame(
    is_pedestrian: BoolArray,
    other_ids: TrackIds,
    seconds_per_unit: float,
    world_from_local: Pose,
    config: PedestrianConfig,
    job: _FrameJob,
) -> tuple[TrackIds, Records]:
    labels, boxes, states = job
    members = nearest = NO_ROWS
    people = People(NO_ROWS, np.empty(0), np.empty(0))
    if states:
        ids, positions, velocities, headings = map(np.array, zip(*states, strict=True))
        members, nearest = assign_nearest_person(labels, is_pedestrian, positions, config)
        people = People(ids, velocities * seconds_per_unit, headings)
    labels, boxes = relabel_people(
        labels, boxes, is_pedestrian, members, nearest, people, world_from_local, other_ids
    )
    return labels.track_ids, boxes


def assign_nearest_person(
    labels: PointLabels, is_pedestrian: BoolArray, positions: FloatArray, config: PedestrianConfig
) -> tuple[Indices, Indices]:
    """Return the points on people's tracks within reach of (P,) `positions`, and the nearest of each."""
    members = np.flatnonzero(is_pedestrian[labels.track_ids])
    distances = np.abs((labels.points[members, :2] @ [1, 1j])[:, None] - positions)
    is_reached = distances.min(axis=1) < config.reach_m
    return members[is_reached], distances.argmin(axis=1)[is_reached]


def relabel_people(
    labels: PointLabels,
    boxes: Records,
    is_pedestrian: BoolArray,
    members: Indices,
    nearest: Indices,
    people: People,
    world_from_local: Pose,
    other_ids: TrackIds | None = None,
) -> tuple[PointLabels, Records]:
    """Replace a frame's pedestrian tracks by `people`, given the result of `assign_nearest_person`.

    Args:
        other_ids: The new ID for each old one, and 0 for a pedestrian track. By default IDs are kept.
    """
    if other_ids is None:
        other_ids = np.arange(len(is_pedestrian), dtype=np.int32) * ~is_pedestrian
    rows = boxes[~is_pedestrian[boxes["track"]]]
    rows["track"] = other_ids[rows["track"]]
    person_ids = np.zeros(len(labels.track_ids), np.int32)
    if len(members):
        person_ids[members] = people.track_ids[nearest]
        visible = np.flatnonzero(np.bincount(nearest))
        motion = _describe_motion(People._make(column[visible] for column in people))
        person_labels = labels._replace(track_ids=person_ids)
        frame_index, time = boxes["frame"][0], boxes["time"][0]
        rows = np.append(
            rows, compute_track_boxes(frame_index, time, person_labels, motion, world_from_local)
        )
    return labels._replace(track_ids=other_ids[labels.track_ids] + person_ids), rows[
        np.argsort(rows["track"])
    ]


def select_track_points(labels: PointLabels, is_selected_track: BoolArray) -> tuple[Points, TrackIds]:
    """Return the (N, 3) points on the tracks that a mask by ID selects, and their (N,) track IDs."""
    rows = np.flatnonzero(is_selected_track[labels.track_ids])
    return labels.points.take(rows, axis=0), labels.track_ids.take(rows)


def _number_tracks(
    boxes: Records, is_pedestrian: BoolArray, people: list[Trajectory]
) -> tuple[TrackIds, TrackIds]:
    """Return the new ID for each old one, which is 0 for a pedestrian track, and the ID of each person."""
    kept = boxes[~is_pedestrian[boxes["track"]]]
    old_ids, first_rows = np.unique(kept["track"], return_index=True)
    first_frames = [*kept["frame"][first_rows], *(person.first_frame for person in people)]
    new_ids = 1 + np.argsort(np.argsort(first_frames, kind="stable")).astype(np.int32)
    other_ids = np.zeros(len(is_pedestrian), np.int32)
    other_ids[old_ids] = new_ids[: len(old_ids)]
    return other_ids, new_ids[len(old_ids) :]


def _describe_motion(people: People) -> ClusterLabels:
    """Return one cluster for each person."""
    ids, velocities, headings = people
    return ClusterLabels(
        motion_classes=np.full(len(ids), MotionClass.MOVING.value, np.uint8),
        track_ids=ids,
        velocities=np.column_stack([velocities.real, velocities.imag, np.zeros(len(ids))]),
        headings=headings,
        is_moving_now=velocities != 0,
        is_translating=np.ones(len(ids), bool),
    )

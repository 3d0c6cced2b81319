"""Which cluster continues a box."""

import numpy as np
import pytest

from movesift.segmentation.tracking.association import (
    NO_MATCH,
    associate_from_seed,
    extend_track,
    find_tracked_neighbours,
)
from movesift.segmentation.tracking.config import AssociationConfig
from tests.support.detections import Cube, build_table, create_static_cube


def follow_seed(frames, seed=0, *, allow_stops=False):
    table, _ = build_table(frames)
    return associate_from_seed(
        table, seed, np.zeros(3), AssociationConfig(), allow_stops=allow_stops
    ).tolist()


@pytest.mark.parametrize(
    ("candidate", "is_matched"),
    [
        pytest.param(Cube(40), True, id="dynamic, at the top speed"),
        pytest.param(Cube(45), False, id="dynamic, too fast"),
        pytest.param(Cube(2, motion=0), True, id="inconclusive, close"),
        pytest.param(Cube(4, motion=0), False, id="inconclusive, outside the narrow gate"),
        pytest.param(Cube(side=12), True, id="dynamic, much larger"),
        pytest.param(Cube(side=12, motion=0), False, id="inconclusive, much larger"),
        pytest.param(create_static_cube(), False, id="static"),
    ],
)
def test_the_first_match_of_a_seed(candidate, is_matched):
    assert follow_seed([[Cube()], [candidate]]) == ([0, 1] if is_matched else [0])


@pytest.mark.parametrize(
    ("detection_count", "gap_frames", "is_bridged"),
    [(1, 1, True), (1, 2, False), (4, 9, True), (4, 10, False)],
)
def test_a_confirmed_track_survives_a_longer_gap(detection_count, gap_frames, is_bridged):
    frames = [[Cube(3 * frame)] for frame in range(detection_count)]
    frames += [[]] * gap_frames + [[Cube(3 * (detection_count + gap_frames))]]
    assert follow_seed(frames) == list(range(detection_count + is_bridged))


def test_a_track_keeps_to_one_of_two_passing_objects_and_continues_into_a_stop():
    frames = [
        [Cube(3 * frame) if frame <= 20 else create_static_cube(60), Cube(60 - 3 * frame, 9)]
        for frame in range(30)
    ]
    assert follow_seed(frames, 10) == list(range(0, 42, 2))
    assert follow_seed(frames, 10, allow_stops=True) == list(range(0, 60, 2))


@pytest.mark.parametrize(
    ("other", "is_fragment"),
    [(Cube(1, side=2), True), (Cube(9, side=2), False), (create_static_cube(1, side=2), False)],
)
def test_fragments_touch_the_box_and_are_not_static(other, is_fragment):
    assert follow_seed([[Cube(), other]]) == ([0, 1] if is_fragment else [0])


@pytest.mark.parametrize(
    ("x", "expected_members", "expected_x", "expected_speed"), [(4, [0], 4, 3.5), (30, [], 0, 3)]
)
def test_extending_a_track_updates_it_only_on_a_match(x, expected_members, expected_x, expected_speed):
    table, _ = build_table([[], [Cube(x)]])
    box = np.array([[0.0, 0, 0], [5, 5, 5]])
    velocity = np.array([3.0, 0, 0])
    members = extend_track(table, box, velocity, np.full(3, 5.0), 1.0, 5, AssociationConfig())
    assert members.tolist() == expected_members
    assert (box[0, 0], velocity[0]) == (expected_x, expected_speed)


def test_neighbours_are_tracked_clusters_within_the_gap():
    table, _ = build_table([[Cube(), Cube(x, 9)] for x in (0, 20, 0)])
    table.track_ids[[1, 3]] = 1
    assert find_tracked_neighbours(table, np.array([0, 2, 4]), 5.0).tolist() == [1, NO_MATCH, NO_MATCH]

"""Which static clusters are a tracked object that stands still."""

import numpy as np
import pytest

from movesift.segmentation.tracking.config import DEFAULT_TRACKING_CONFIG, StationaryConfig
from movesift.segmentation.tracking.detection_table import NO_TRACK, EvidenceClass
from movesift.segmentation.tracking.stationary_intervals import add_stationary_intervals, fill_track_gaps
from tests.support.detections import Cube, build_table, create_static_cube

DRIVE = [[Cube(3 * step)] for step in range(10)]  # From x = 0 to x = 27


def count_added_clusters(frames):
    table, clusters = build_table(frames)
    members = np.flatnonzero(table.evidence_classes == EvidenceClass.DYNAMIC)
    extended = add_stationary_intervals(table, clusters, int(members[4]), members, DEFAULT_TRACKING_CONFIG)
    return len(np.setdiff1d(extended, members))


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        pytest.param([[create_static_cube(0)]] * 5 + DRIVE, 5, id="before the drive"),
        pytest.param(DRIVE + [[create_static_cube(27)]] * 5, 5, id="after the drive"),
        pytest.param(DRIVE + [[create_static_cube(50)]] * 5, 0, id="elsewhere"),
        pytest.param(
            [[*frame, create_static_cube(27)] for frame in DRIVE + [[]] * 5],
            0,
            id="background, there throughout",
        ),
    ],
)
def test_stops(frames, expected):
    assert count_added_clusters(frames) == expected


@pytest.mark.parametrize(
    ("height", "free_margin", "expected"),
    [
        pytest.param(5, 0.5, 5, id="same height, vacated"),
        pytest.param(5, 0.3, 0, id="never vacated"),
        pytest.param(9, 0.5, 0, id="another height"),
    ],
)
def test_an_object_that_is_entirely_visible_only_while_it_waits(height, free_margin, expected):
    table, clusters = build_table(DRIVE + [[create_static_cube(27, free_margin=free_margin)]] * 5)
    table.boxes[10:, 1] = 47, 5, height  # Four times as long, so that association rejects it
    extended = add_stationary_intervals(table, clusters, 4, np.arange(10), DEFAULT_TRACKING_CONFIG)
    assert len(set(extended)) == 10 + expected


@pytest.mark.parametrize(
    ("cube", "later_track_id", "expected"),
    [
        pytest.param(create_static_cube(sample_count=200), 3, 3, id="enclosed"),
        pytest.param(create_static_cube(sample_count=200), 4, NO_TRACK, id="between two tracks"),
        pytest.param(create_static_cube(sample_count=90), 3, NO_TRACK, id="small"),
        pytest.param(create_static_cube(sample_count=200, free_margin=0.8), 3, NO_TRACK, id="partly vacated"),
        pytest.param(create_static_cube(6, sample_count=200), 3, NO_TRACK, id="protruding"),
    ],
)
def test_gap_filling(cube, later_track_id, expected):
    table, clusters = build_table([[Cube()], [cube], [Cube()]])
    table.track_ids[:] = 3, NO_TRACK, later_track_id
    fill_track_gaps(table, clusters, 1, StationaryConfig())
    assert table.track_ids[1] == expected


@pytest.mark.parametrize(("first_new_id", "expected"), [(1, 3), (4, 3), (6, 5)])
def test_a_gap_prefers_the_latest_existing_track_and_then_the_first_new_one(first_new_id, expected):
    table, clusters = build_table(
        [[Cube(), Cube()], [create_static_cube(sample_count=200)], [Cube(), Cube()]]
    )
    table.track_ids[:] = 3, 5, NO_TRACK, 3, 5
    fill_track_gaps(table, clusters, first_new_id, StationaryConfig())
    assert table.track_ids[2] == expected

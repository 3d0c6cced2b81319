"""Which chains of clusters become tracks."""

import numpy as np
import pytest

from movesift.segmentation.online.config import DEFAULT_ONLINE_CONFIG
from movesift.segmentation.tracking.config import DEFAULT_TRACKING_CONFIG, InitiationConfig
from movesift.segmentation.tracking.detection_table import NO_TRACK
from movesift.segmentation.tracking.track_initiation import (
    find_parent_track,
    initiate_tracks,
    is_translating,
    score_chain,
)
from tests.support.detections import Cube, build_table, create_static_cube


def find_track_ids(frames, config=DEFAULT_TRACKING_CONFIG, *, can_seed=True, first_track_id=1):
    table, clusters = build_table(frames)
    initiate_tracks(table, clusters, np.full(len(table.track_ids), can_seed), first_track_id, config)
    return table.track_ids


@pytest.mark.parametrize(
    ("speed", "cube", "is_batch_track", "is_online_track"),
    [
        pytest.param(2, Cube(motion=0.2), True, True, id="translating, weak evidence"),
        pytest.param(2, Cube(motion=0, absence=0.4), True, True, id="translating, absence only"),
        pytest.param(2, Cube(motion=0.2, sample_count=5), False, False, id="translating, few samples"),
        pytest.param(2, Cube(motion=0.2, clearance=9), False, False, id="translating, floating"),
        pytest.param(2, Cube(motion=0), False, False, id="translating, no evidence"),
        pytest.param(0, Cube(motion=0.2), False, False, id="in place, weak evidence"),
        pytest.param(0, Cube(motion=0.3), False, True, id="in place, moderate evidence"),
        pytest.param(0, Cube(motion=0.5), True, True, id="in place, strong evidence"),
        pytest.param(0, Cube(motion=0, absence=0.9), False, False, id="in place, absence only"),
    ],
)
def test_the_evidence_that_starts_a_track(speed, cube, is_batch_track, is_online_track):
    frames = [[cube._replace(x=speed * frame)] for frame in range(10)]
    assert find_track_ids(frames).astype(bool).tolist() == [is_batch_track] * 10
    assert (
        find_track_ids(frames, DEFAULT_ONLINE_CONFIG.tracking).astype(bool).tolist() == [is_online_track] * 10
    )


def test_only_permitted_clusters_are_seeds_and_new_ids_start_at_the_given_one():
    frames = [[Cube(2 * frame)] for frame in range(10)]
    assert not find_track_ids(frames, can_seed=False).any()
    assert find_track_ids(frames, first_track_id=50).min() >= 50


def test_only_the_batch_config_labels_a_past_stop():
    frames = [[create_static_cube()]] * 5 + [[Cube(2 * step)] for step in range(1, 11)]
    assert find_track_ids(frames).all()
    assert (
        find_track_ids(frames, DEFAULT_ONLINE_CONFIG.tracking).astype(bool).tolist()
        == [False] * 5 + [True] * 10
    )


@pytest.mark.parametrize(("side", "sample_count", "track_count"), [(2, 50, 1), (5, 400, 2)])
def test_a_much_smaller_track_nearby_is_merged(side, sample_count, track_count):
    frames = [[Cube(2 * i, sample_count=400), Cube(2 * i, 15, side, sample_count)] for i in range(10)]
    track_ids = find_track_ids(frames)
    assert track_ids.all()
    assert len(set(track_ids)) == track_count


@pytest.mark.parametrize(
    ("positions", "frame_stride", "expected"),
    [
        pytest.param([0, 2, 4, 6], 1, True, id="straight"),
        pytest.param([0, 5, 10], 1, False, id="too few detections"),
        pytest.param([0, 1, 2, 3], 1, False, id="too short"),
        pytest.param([0, 6, 0, 6], 1, False, id="oscillating"),
        pytest.param([0, 2, 4, 6], 2, False, id="detected in half of the frames"),
        pytest.param([0.25 * i for i in range(30)], 1, True, id="slow but long"),
    ],
)
def test_translation(positions, frame_stride, expected):
    table, _ = build_table([frame for x in positions for frame in [[Cube(x)]] + [[]] * (frame_stride - 1)])
    assert is_translating(table, np.arange(len(positions)), InitiationConfig()) == expected


@pytest.mark.parametrize(
    ("cube", "frame_count", "expected"),
    [(Cube(), 1, 0.5), (Cube(), 4, 0.675), (Cube(clearance=9), 4, 0.525), (Cube(sample_count=4), 1, -0.3)],
)
def test_chain_scores(cube, frame_count, expected):
    table, clusters = build_table([[cube]] * frame_count)
    score = score_chain(table, clusters, np.arange(frame_count), clusters.motion_sum, InitiationConfig())
    assert score == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("adjacent_frames", "sample_count", "expected"),
    [(10, 40, 7), (8, 40, 7), (6, 40, NO_TRACK), (10, 60, NO_TRACK)],
)
def test_a_part_is_smaller_than_its_parent_and_mostly_adjacent(adjacent_frames, sample_count, expected):
    table, clusters = build_table(
        [
            [Cube(), Cube(8 if frame < adjacent_frames else 30, sample_count=sample_count)]
            for frame in range(10)
        ]
    )
    table.track_ids[::2] = 7
    assert find_parent_track(table, clusters, np.arange(1, 20, 2), InitiationConfig().part_rule) == expected

"""Tracking every object, and deciding by displacement which of them move."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.tracking.config import DEFAULT_TRACKING_CONFIG
from movesift.segmentation.tracking.displacement import (
    add_displaced_tracks,
    find_candidates,
    score_displacement,
)
from movesift.segmentation.tracking.false_ground import attach_false_ground
from movesift.segmentation.tracking.object_table import NO_OBJECT, build_object_table
from movesift.segmentation.tracking.object_tracker import link_objects
from movesift.segmentation.tracking.persistence import NO_OWNER, FrameVoxels, compute_persistence
from movesift.segmentation.tracking.shape_matching import DetectionSamples
from tests.support.detections import Cube, build_statistics, build_table

CONFIG = DEFAULT_TRACKING_CONFIG.displacement
FRAME_COUNT = 30

make_cluster = partial(Cube, size=(20, 9, 7), sample_count=50, motion=0, static=0.7, free_margin=0)


def sample_car(x, y=0.0):
    """Return the samples on the rear and on one side of a car."""
    rear = [(0, across, z) for across in range(9) for z in (1, 3, 5)]
    return np.float32(rear + [(along, 0, 3) for along in range(1, 8)]) + np.float32([x, y, 0])


def make_voxels(query_keys=(), static_keys=(), owner=NO_OWNER):
    """Return a reference frame with one cluster."""
    clusters = np.zeros(len(query_keys), np.int32)
    return FrameVoxels(np.int64(query_keys), clusters, np.int32([owner]), np.int64(static_keys), True)


def find_tracks(frames, persistence=0.0, track_ids=0, sensor_step=0.0, samples=()):
    table, clusters = build_table(frames)
    table.track_ids[:] = track_ids
    probe = SimpleNamespace(
        measure_persistence=lambda _starts, is_query, *_: is_query * np.array(persistence),
        collect_samples=lambda *_: [
            {0: DetectionSamples(points, np.array([-200, 0, 0]))} for points in samples
        ],
        map_candidates=map,
    )
    candidates, _ = find_candidates(table, clusters, np.full(len(frames), sensor_step), CONFIG)
    add_displaced_tracks(table, clusters, candidates, probe, CONFIG)
    return table.track_ids


def test_fragments_join_an_object_and_a_wall_is_none():
    body, roof = make_cluster(0), make_cluster(5, z=8, size=(8, 8, 1), sample_count=5)
    next_car, wall = make_cluster(21, sample_count=40), make_cluster(0, 10, size=(200, 1, 15))
    objects = build_object_table(*build_table([[roof, body, next_car, wall]]), CONFIG.grouping)
    assert objects.cluster_objects.tolist() == [0, 0, 1, NO_OBJECT]
    assert objects.boxes[0].tolist() == [[0, 0, 0], [20, 9, 9]]


def test_a_tracklet_passes_a_parked_car_and_an_occlusion():
    frames = [[make_cluster(70, 13), *[make_cluster(5 * f)] * (not 12 <= f < 18)] for f in range(FRAME_COUNT)]
    table, clusters = build_table(frames)
    objects = build_object_table(table, clusters, CONFIG.grouping)
    tracklet_ids = link_objects(objects, table.normalised_times, CONFIG.tracker)
    np.testing.assert_array_equal(tracklet_ids, objects.boxes[:, 0, 1] == 0)


def test_a_box_that_only_grows_has_no_displacement():
    times = np.arange(FRAME_COUNT, dtype=float)
    boxes = np.zeros((FRAME_COUNT, 2, 3), "f4")
    boxes[:, 1, 0] = 20 + 3 * times
    assert score_displacement(boxes, times, CONFIG) == 0
    boxes[:, 0, 0] = 3 * times
    assert score_displacement(boxes, times, CONFIG) == pytest.approx(3 * 29 * (30 / 12) ** 0.5)


@pytest.mark.parametrize(
    ("speed", "motion", "persistence", "is_moving"),
    [
        (3, 0, 0, True),  # A distant car
        (3, 0, 0.3, False),  # A wall that is seen through a gap
        (0.25, 0.2, 0.3, True),  # A car in a queue
        (0.25, 0, 0, False),  # A changing view of a parked car
        (0, 0.2, 0, False),  # Foliage
    ],
)
def test_displacement_needs_a_vacant_path_or_free_space(speed, motion, persistence, is_moving):
    frames = [[make_cluster(speed * frame, motion=motion)] for frame in range(FRAME_COUNT)]
    assert find_tracks(frames, persistence).astype(bool).tolist() == [is_moving] * FRAME_COUNT


def test_a_car_that_arrives_and_stops_is_one_track():
    positions = np.cumsum(np.clip(np.linspace(5, -5, 80), 0, 3))
    assert set(find_tracks([[make_cluster(x)] for x in positions])) == {1}


@pytest.mark.parametrize(
    ("distance", "sensor_step", "is_moving"),
    [(8, 0, True), (8, 5, True), (5, 0, True), (5, 6, False)],  # The last is a scan's motion distortion.
)
def test_a_short_approach_with_free_space_moves_a_waiting_car(distance, sensor_step, is_moving):
    positions = np.minimum(np.arange(80) * distance / 10, distance)
    frames = [[make_cluster(x, motion=0.2 * (x < distance), sample_count=200)] for x in positions]
    assert find_tracks(frames, sensor_step=sensor_step).astype(bool).tolist() == [is_moving] * len(frames)


@pytest.mark.parametrize(
    ("velocity", "sample_velocity", "persistence", "is_moving"),
    [
        ((0.8, 0), (0.8, 0), 0, True),  # A distant car that recedes slowly
        ((0.8, 0), (0.8, 0), 0.3, False),  # A beam that slides along a wall
        ((0.8, 0), (0, 0), 0, False),  # A changing view of a parked car
        ((0, 2), (0, 2), 0, False),  # A tree that is seen through a gap
    ],
)
def test_a_low_score_needs_a_shape_that_moves_along_the_ray(
    velocity, sample_velocity, persistence, is_moving
):
    times = np.arange(12)[:, None]
    frames = [[make_cluster(*position)] for position in times * velocity]
    samples = [sample_car(*position) for position in times * sample_velocity]
    assert find_tracks(frames, persistence, samples=samples).astype(bool).tolist() == [is_moving] * len(
        frames
    )


@pytest.mark.parametrize(
    ("clearance", "persistence", "is_kept"), [(12, 0.8, False), (12, 0, True), (1, 0.8, True)]
)
def test_a_floating_track_along_static_structure_is_removed(clearance, persistence, is_kept):
    frames = [[make_cluster(3 * frame, clearance=clearance)] for frame in range(6)]
    assert find_tracks(frames, persistence, track_ids=1).tolist() == [is_kept] * len(frames)


@pytest.mark.parametrize(("gap", "track_count"), [(9, 2), (3, 1)])
def test_vehicles_in_a_queue_do_not_share_a_track(gap, track_count):
    frames = [[make_cluster(3 * frame), make_cluster(3 * frame + 20 + gap)] for frame in range(FRAME_COUNT)]
    track_ids = find_tracks(frames, track_ids=1).reshape(-1, 2)
    assert (track_ids == track_ids[0]).all()
    assert len(set(track_ids[0])) == track_count


def test_pieces_of_a_track_are_joined():
    frames = [[make_cluster(3 * frame)] for frame in range(FRAME_COUNT)]
    assert set(find_tracks(frames, track_ids=np.repeat([4, 0, 7], [12, 10, 8]))) == {4}


def test_background_that_a_moving_object_touches_stays_static():
    frames = [[make_cluster(3 * frame, motion=0.3)] for frame in range(FRAME_COUNT)]
    frames[-1].append(make_cluster(90, 10, size=(1, 1, 7), sample_count=5))
    assert find_tracks(frames, [0] * FRAME_COUNT + [0.9]).astype(bool).tolist() == [True] * FRAME_COUNT + [
        False
    ]


@pytest.mark.parametrize(("static_frame", "expected"), [(0, 0.5), (79, 0.5), (80, 0)])
def test_persistence_counts_static_voxels_of_neighbouring_blocks(static_frame, expected):
    frames = [make_voxels()] * 100
    frames[static_frame] = make_voxels(static_keys=[5, 9])
    frames[3] = make_voxels(query_keys=[5, 6])
    assert compute_persistence(frames, CONFIG.persistence)[3] == expected


@pytest.mark.parametrize(("other_owner", "expected"), [(0, 0), (1, 0.5), (NO_OWNER, 0)])
def test_a_tentative_tracklet_is_static_structure_only_to_others(other_owner, expected):
    frames = [make_voxels([5, 6], owner=0), make_voxels([5], owner=other_owner)]
    assert compute_persistence(frames, CONFIG.persistence)[0] == expected


@pytest.mark.parametrize(("ground_y", "expected"), [([2, 4, 6], [0, 0, 0]), ([2, 6, 15], [-1, -1, -1])])
def test_ground_under_a_track_is_attached_unless_it_continues(ground_y, expected):
    points = np.float32([(5, y, -1) for y in ground_y])
    layers, cluster_indices = np.zeros(3, "u1"), np.full(3, -1, "i4")
    clusters = build_statistics([make_cluster(0)])
    frame = ClusteredFrame(
        0, np.arange(3), points, layers, np.zeros(3), layers > 0, cluster_indices, clusters
    )
    attached = attach_false_ground(frame, np.int32([1]), 1.0, DEFAULT_TRACKING_CONFIG.false_ground)
    assert attached.cluster_indices.tolist() == expected

"""One track for each vehicle. Lengths are in metres, and the frame rate is 10 Hz."""

import numpy as np
import pytest

from movesift.segmentation.tracking.cluster_labels import MotionClass, track_clusters
from movesift.segmentation.tracking.object_config import VehicleConfig
from movesift.segmentation.tracking.object_tracker import ClusterMotion
from movesift.segmentation.tracking.vehicles import reassign_vehicle_tracks
from tests.support.detections import Cube, build_statistics, build_table

FRAME_COUNT = 60
LORRY, CAR, CYCLIST = (9, 2.5, 3.5), (4.3, 1.8, 1.5), (1.8, 0.6, 1.7)


def make_cluster(x, y, size, heading=0.0):
    """Return the axis-aligned box of an object centred at (x, y) on a road with this `heading`."""
    centre = complex(x, y) * np.exp(1j * heading)
    cosine, sine = abs(np.cos(heading)), abs(np.sin(heading))
    sides = size[0] * cosine + size[1] * sine, size[0] * sine + size[1] * cosine, size[2]
    sample_count = int(20 * size[0] * size[2])
    return Cube(centre.real - sides[0] / 2, centre.imag - sides[1] / 2, size=sides, sample_count=sample_count)


def label_frames(frames):
    times = np.arange(len(frames)) / 10
    return track_clusters(map(build_statistics, frames), times, 0.2, is_scene_in_view=False)


def assert_one_track_per_object(frames):
    """`frames` holds for each frame the clusters by object name."""
    labels = label_frames([list(clusters.values()) for clusters in frames])
    pairs = {
        (name, track_id)
        for clusters, frame_labels in zip(frames, labels, strict=True)
        for name, track_id in zip(clusters, frame_labels.track_ids.tolist(), strict=True)
    }
    names, track_ids = map(set, zip(*pairs, strict=True))
    assert len(pairs) == len(names) == len(track_ids - {0}), sorted(pairs)


@pytest.mark.parametrize("heading", [0, 0.5, np.pi / 2])
@pytest.mark.parametrize("car_step", [1.0, 1.2, -1.0])
def test_a_car_in_the_lane_beside_a_lorry_keeps_its_track(heading, car_step):
    assert_one_track_per_object(
        [
            {
                "lorry": make_cluster(offset, 0, LORRY, heading),
                "car": make_cluster(car_step * offset, 2.8, CAR, heading),
            }
            for offset in range(-FRAME_COUNT // 2, FRAME_COUNT // 2)
        ]
    )


def test_a_car_keeps_its_track_through_an_occlusion_of_two_seconds():
    frames = [
        {"first": make_cluster(index, 0, CAR), "second": make_cluster(index - 15, 0, CAR)}
        for index in range(FRAME_COUNT)
    ]
    for clusters in frames[20:40]:
        del clusters["first"]
    assert_one_track_per_object(frames)


@pytest.mark.parametrize("size", [CAR, LORRY])
def test_a_vehicle_keeps_its_track_through_a_right_angle_turn(size):
    radius, step = 12, 0.6
    frames = []
    for distance in np.arange(-20, 40, step):
        angle = np.clip(distance / radius, 0, np.pi / 2)
        offset = (distance - angle * radius + 1j * radius) * np.exp(-1j * angle)
        frames.append({"vehicle": make_cluster(offset.real, offset.imag, size, angle)})
    assert_one_track_per_object(frames)


def test_cyclists_within_one_footprint_keep_their_tracks():
    assert_one_track_per_object(
        [
            {"left": make_cluster(0.5 * index, 1.8, CYCLIST), "right": make_cluster(0.5 * index, 0, CYCLIST)}
            for index in range(FRAME_COUNT)
        ]
    )


def test_a_mostly_slow_track_is_unchanged():
    frames = [[make_cluster(0.1 * index, y, (1, 1, 1.7)) for y in (0, 5)] for index in range(FRAME_COUNT)]
    table, clusters = build_table(frames)
    table.track_ids[:] = 1
    rows = np.arange(2 * FRAME_COUNT)
    motion = ClusterMotion(rows % 2, np.full(len(rows), FRAME_COUNT), np.where(rows < 12, 0.5 + 0j, 0.1))
    track_ids = reassign_vehicle_tracks(table, clusters.sample_count, motion, 1.0, VehicleConfig())
    assert track_ids.tolist() == [1] * len(rows)


def test_a_cluster_outside_every_footprint_is_moving_without_a_track():
    frames = [[make_cluster(index, 0, LORRY)] for index in range(FRAME_COUNT)]
    frames[30].append(make_cluster(30, 3.2, (0.4, 0.4, 0.4)))
    labels = label_frames(frames)[30]
    assert labels.track_ids.tolist() == [1, 0]
    assert labels.motion_classes.tolist() == [MotionClass.MOVING] * 2

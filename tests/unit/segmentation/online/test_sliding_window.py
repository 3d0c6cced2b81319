"""Track IDs over a stream of clusters."""

import numpy as np
import pytest

from movesift.geometry.scan_pattern import ScanPattern
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.online.config import DEFAULT_ONLINE_CONFIG
from movesift.segmentation.online.sliding_window import SlidingWindowTracker
from tests.support.detections import Cube, build_statistics, create_static_cube

DRIVE = [[Cube(2 * step)] for step in range(6)]
PROFILE = SensorProfile(1.0, np.eye(4), None, SensorMotion.FIXED)


def push_frames(tracker, frames, first_time=0, profile=PROFILE):
    """Return the track IDs of each frame. Samples, evidence and poses matter only to revisions."""
    empty = np.empty(0, int)
    track_ids = []
    for time, cubes in enumerate(frames, start=first_time):
        frame = ClusteredFrame(time, *[empty] * 6, build_statistics(cubes))
        track_ids.append(tracker.label_clusters(frame, None, None, float(time), profile).track_ids.tolist())
    return track_ids


@pytest.mark.parametrize(
    ("frames", "expected_last_ids"),
    [
        pytest.param([[Cube(2 * step)] for step in range(30)], [8], id="beyond the window"),
        pytest.param([*DRIVE, [Cube(12, 90), Cube(12)]], [9, 8], id="a second object"),
        pytest.param([*DRIVE, [], [], [Cube(16)]], [8], id="after a short occlusion"),
        pytest.param(DRIVE + [[]] * 12 + [[Cube(36)]], [9], id="after the timeout"),
        pytest.param(DRIVE + [[create_static_cube(10)]] * 3, [8], id="a short stop"),
        pytest.param(DRIVE + [[create_static_cube(10)]] * 25, [0], id="a long stop"),
        pytest.param([[Cube(2 * step, side=1)] for step in range(6)], [0], id="too narrow"),
    ],
)
def test_track_ids(frames, expected_last_ids):
    assert push_frames(SlidingWindowTracker(7, DEFAULT_ONLINE_CONFIG), frames)[-1] == expected_last_ids


def test_a_checkpoint_is_independent_of_later_frames():
    tracker = SlidingWindowTracker(0, DEFAULT_ONLINE_CONFIG)
    push_frames(tracker, DRIVE)
    checkpoint = tracker.create_checkpoint()
    push_frames(tracker, [[Cube(2 * step), Cube(0, 90)] for step in range(6, 30)], first_time=6)
    assert push_frames(checkpoint, [[Cube(12)]], first_time=6) == [[1]]
    assert checkpoint.last_track_id == 1


@pytest.mark.parametrize(("speed", "expected_ids"), [(0, {0}), (4, {0, 8})])
def test_a_lidar_finds_a_distant_object_by_its_displacement(speed, expected_ids):
    profile = PROFILE._replace(scan_pattern=ScanPattern(np.eye(4), 0, 1, 0.003, 0.01, -0.4, 0.1, 100))
    frames = [[create_static_cube(speed * frame, free_margin=0)] for frame in range(30)]
    track_ids = np.ravel(push_frames(SlidingWindowTracker(7, DEFAULT_ONLINE_CONFIG), frames, 0, profile))
    assert set(track_ids) == expected_ids
    assert set(track_ids[15:]) == {max(expected_ids)}

"""Frame order and stream synchronisation."""

from dataclasses import replace

import numpy as np
import pytest

from movesift import MovesiftError, Recording
from movesift.geometry.poses import make_pose
from movesift.io.ordering import match_colour_frames, sort_frames_by_time


def make_recording(times, positions=None):
    poses = None if positions is None else [make_pose((x, 0, 0)) for x in positions]
    recording = Recording.from_arrays([np.ones((1, 3))] * len(times), poses)
    return replace(recording, times=np.array(times, float), has_timestamps=True)


def test_frames_are_sorted_unless_their_poses_contradict_the_times():
    recording = sort_frames_by_time(make_recording([0, 2, 1, 3], [0, 2, 1, 3]), "times.txt")
    assert recording.poses[:, 0, 3].tolist() == [0, 1, 2, 3]
    with pytest.raises(MovesiftError, match="frame 000002 is earlier"):
        sort_frames_by_time(make_recording([0, 2, 1, 3], [0, 1, 2, 3]), "times.txt")


def test_duplicate_timestamps_are_interpolated_unless_they_are_the_majority():
    assert sort_frames_by_time(make_recording([0, 1, 1, 2]), "times.txt").times.tolist() == [0, 1, 1.5, 2]
    with pytest.raises(MovesiftError, match="5 frames have only 2 distinct"):
        sort_frames_by_time(make_recording([0, 0, 0, 1, 1]), "times.txt")


@pytest.mark.parametrize(
    ("period_s", "offset_s", "expected"),
    [
        (0.1, 0.059, 1),
        (0.1, 0.061, None),
        (1, 0.099, 1),
        (1, 0.101, None),
        (0.01, 0.019, 1),
        (0.01, 0.021, None),
    ],
)
def test_colour_tolerance_follows_the_period_within_bounds(period_s, offset_s, expected):
    depth_times = np.arange(4) * period_s
    colour_times = np.array([0, depth_times[-1] - offset_s])
    assert match_colour_frames(depth_times, colour_times, "rgb.txt")[-1] == expected

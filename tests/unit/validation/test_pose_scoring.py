import numpy as np
import pytest

from movesift import Recording
from movesift.geometry.poses import make_pose
from movesift.validation.config import PoseValidationConfig
from movesift.validation.pair_selection import load_frame_pairs
from movesift.validation.pose_conventions import PoseHypothesis
from movesift.validation.pose_scoring import are_frames_misaligned, select_best_hypothesis

CONFIG = PoseValidationConfig()


def make_poses(yaw_error_rad):
    return np.array([make_pose(), make_pose(yaw=yaw_error_rad)])


def load_identical_frames(simulation, yaw_error_rad):
    recording = Recording.from_arrays([simulation.recording[0].points] * 2, make_poses(yaw_error_rad))
    return recording, load_frame_pairs(recording, lambda *_: [(0, 1)], CONFIG)


@pytest.mark.parametrize(("yaw_error_rad", "expected"), [(0, False), (0.005, False), (0.8, True)])
def test_only_a_large_error_is_a_misalignment(short_street_simulation, yaw_error_rad, expected):
    recording, pairs = load_identical_frames(short_street_simulation, yaw_error_rad)
    assert are_frames_misaligned(recording.poses, pairs, CONFIG) is expected


@pytest.mark.parametrize(
    ("given_error_rad", "hypothesis_errors_rad", "expected_index"),
    [
        pytest.param(0, [0.1], None, id="worse"),
        pytest.param(0.3, [0.1, 0], 1, id="best"),
        pytest.param(0.3, [0, 0], 0, id="earlier of equals"),
        pytest.param(0.3, [0.05], None, id="better but wrong"),
    ],
)
def test_best_hypothesis(short_street_simulation, given_error_rad, hypothesis_errors_rad, expected_index):
    recording, pairs = load_identical_frames(short_street_simulation, given_error_rad)
    hypotheses = [PoseHypothesis("", "", recording, make_poses(error)) for error in hypothesis_errors_rad]
    expected = None if expected_index is None else hypotheses[expected_index]
    assert select_best_hypothesis(recording, hypotheses, pairs, CONFIG) is expected

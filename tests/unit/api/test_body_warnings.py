"""The thresholds of the warnings of `bodies`."""

from types import SimpleNamespace

import numpy as np
import pytest

from movesift import Recording
from movesift.api.body_warnings import generate_body_warnings


def list_warnings(*, prior_extent_m=0, deviation_m=0, degenerate_count=0):
    """Return the warnings for 30 frames, in the last of which the prior moves along x."""
    poses = np.tile(np.eye(4), (30, 1, 1))
    poses[-1, 0, 3] = prior_extent_m
    recording = Recording.from_arrays(np.ones((30, 1, 3)), poses, times=range(30))
    poses[0, 1, 3] = deviation_m
    frames = [
        SimpleNamespace(lost=False, dropped=False, unfixed=[2] if index < degenerate_count else [])
        for index in range(30)
    ]
    return list(generate_body_warnings(recording, frames, poses, [2]))


@pytest.mark.parametrize(
    ("prior_extent_m", "deviation_m", "expected_count"),
    [(0, 0.04, 0), (0, 0.06, 1), (1, 0.34, 0), (1, 0.36, 1)],
)
def test_the_tolerated_deviation_grows_with_the_trajectory(prior_extent_m, deviation_m, expected_count):
    assert len(list_warnings(prior_extent_m=prior_extent_m, deviation_m=deviation_m)) == expected_count


def test_degeneracy_is_reported_above_a_tenth_of_the_frames():
    assert list_warnings(degenerate_count=3) == []
    (warning,) = list_warnings(degenerate_count=4)
    assert "In 4 frames, part of body 2's motion" in warning

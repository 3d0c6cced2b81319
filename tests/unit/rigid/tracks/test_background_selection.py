"""The vote by surface area that selects the motion of the static world."""

import numpy as np
import pytest

from movesift.rigid.tracks.background_selection import is_background_candidate, wins_area_vote
from movesift.rigid.tracks.lifecycle_config import BackgroundConfig

CONFIG = BackgroundConfig()


@pytest.mark.parametrize(
    ("areas", "depths", "is_track", "expected"),
    [
        pytest.param([10, 100], [3, 1], [True, False], True, id="behind the world"),
        pytest.param([500, 100], [1, 3], [True, False], False, id="in front of the world"),
        pytest.param([2, 100], [3, 1], [True, False], False, id="too small"),
        pytest.param([10, 100], [3, 1], [False, False], False, id="no surfels"),
        pytest.param([10, 100], [3, 1], [True, True], False, id="no world"),
    ],
)
def test_is_background_candidate(areas, depths, is_track, expected):
    is_track = np.array(is_track)
    assert is_background_candidate(np.array(areas), np.array(depths), is_track, ~is_track, CONFIG) is expected


@pytest.mark.parametrize(
    ("areas", "cost_margins", "can_vote", "expected"),
    [
        pytest.param([20, 10], [0.5, -0.5], [True, True], True, id="twice the area"),
        pytest.param([14, 10], [0.5, -0.5], [True, True], False, id="within the hysteresis"),
        pytest.param([10, 10], [0.8, -0.4], [True, True], True, id="twice the margin"),
        pytest.param([900, 10], [0.05, -0.5], [True, True], False, id="area that fits both abstains"),
        pytest.param([20, 10], [0.5, -0.5], [False, True], False, id="another body abstains"),
        pytest.param([1000, 1], [0.5, -0.5], [True, True], False, id="no evidence of a second motion"),
    ],
)
def test_wins_area_vote(areas, cost_margins, can_vote, expected):
    assert wins_area_vote(np.array(areas), np.array(cost_margins), np.array(can_vote), CONFIG) is expected

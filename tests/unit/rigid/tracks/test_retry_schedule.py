"""The limits on proposals."""

import numpy as np
import pytest

from movesift.rigid.tracks.lifecycle_config import RetryConfig
from movesift.rigid.tracks.retry_schedule import (
    Attempt,
    add_failure,
    charge_budget,
    is_delayed,
    refill_budget,
)

CONFIG = RetryConfig()
FIRST = Attempt(frame_index=0, world_position=np.zeros(3), depth=1, unexplained_px=100)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"frame_index": 3}, True),
        ({"frame_index": 4}, False),
        ({"world_position": (0.07, 0, 0)}, True),
        ({"world_position": (0.09, 0, 0)}, False),
        ({"world_position": (0.09, 0, 0), "depth": 2}, True),
        ({"unexplained_px": 140}, True),
        ({"unexplained_px": 160}, False),
    ],
)
def test_only_a_repetition_is_delayed(changes, expected):
    assert is_delayed(FIRST._replace(**changes), add_failure(FIRST, (), CONFIG), CONFIG) is expected


def test_each_repeated_failure_doubles_the_delay_up_to_a_limit_until_it_expires():
    failures, delays = (), []
    for frame_index in (0, 4, 12, 28, 60):
        failures = add_failure(FIRST._replace(frame_index=frame_index), failures, CONFIG)
        delays.append(failures[-1].delay_frames)
    assert delays == [4, 8, 16, 16, 4]
    assert len(failures) == 1


@pytest.mark.parametrize(("region_px", "expected"), [(10, 1.4), (1125, 1.25), (9000, 1)])
def test_a_small_region_costs_a_fraction_of_a_proposal(region_px, expected):
    assert charge_budget(2, region_px, CONFIG) == expected


def test_the_budget_allows_a_burst_and_then_one_proposal_in_five_frames():
    budget, proposal_indices = refill_budget(100, CONFIG), []
    for frame_index in range(100):
        if budget >= 1:
            budget -= 1
            proposal_indices.append(frame_index)
        budget = refill_budget(budget, CONFIG)
    assert proposal_indices[:5] == [0, 1, 2, 3, 4]
    assert np.diff(proposal_indices[6:]).mean() == pytest.approx(5, abs=0.1)

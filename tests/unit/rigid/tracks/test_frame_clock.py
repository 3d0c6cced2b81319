"""The estimate of the frame period."""

import math

import pytest

from movesift.rigid.tracks.config import FrameConfig
from movesift.rigid.tracks.frame_clock import FrameClock, advance_clock


@pytest.mark.parametrize(
    ("times", "expected_period"),
    [
        pytest.param([5], math.inf, id="one frame"),
        pytest.param([5, 7, 9], 2, id="regular"),
        pytest.param([9, 7, 5], 2, id="backwards"),
        pytest.param([0, 3, 4], 1, id="dropped frames at the start"),
        pytest.param([0, 1, 50], 1.03, id="long gap"),
    ],
)
def test_advance_clock(times, expected_period):
    clock = FrameClock()
    for time in times:
        clock = advance_clock(clock, time, FrameConfig())
    assert clock == pytest.approx((len(times), times[-1], expected_period))

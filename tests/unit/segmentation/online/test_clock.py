"""The time of a stream."""

import pytest

from movesift import MovesiftError
from movesift.segmentation.online.clock import StreamClock
from movesift.segmentation.online.config import ClockConfig


def run_clock(times):
    clock = StreamClock()
    for time in times:
        clock = clock.advance_to(time, ClockConfig())
    return clock


@pytest.mark.parametrize(
    ("times", "expected_time", "expected_period", "expected_elapsed"),
    [
        pytest.param([None] * 3, 2, 1, 3, id="no timestamps"),
        pytest.param([50, 50.5, 51], 51, 0.5, 2, id="regular"),
        pytest.param([0, 0.5, 1, 2], 2, 0.5, 3, id="dropped frame"),
        pytest.param([0, 0.5, 1, 900], 900, 0.5, 7, id="a pause counts as ten periods"),
    ],
)
def test_period_and_elapsed_time(times, expected_time, expected_period, expected_elapsed):
    clock = run_clock(times)
    assert clock.frame_time == expected_time
    assert clock.frame_period == expected_period
    assert clock.elapsed_time == expected_elapsed  # The first frame counts as 1.


def test_time_must_increase():
    with pytest.raises(MovesiftError, match="must increase"):
        run_clock([1, 1])

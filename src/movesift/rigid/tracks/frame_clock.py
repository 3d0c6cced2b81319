"""The index and time of the current frame, and an estimate of the frame period."""

import math
from typing import NamedTuple

from movesift.rigid.tracks.config import FrameConfig


class FrameClock(NamedTuple):
    """Times are in seconds, or in frames if the recording has no timestamps."""

    frame_index: int = 0  # 0 before the first frame
    time: float = 0.0
    period: float = math.inf  # Infinite until the second frame


def advance_clock(clock: FrameClock, time: float, config: FrameConfig) -> FrameClock:
    """Return the clock at the next frame. `time` decreases in the backward pass."""
    time_step = abs(time - clock.time)
    period = clock.period
    if clock.frame_index and time_step < config.period_reset_ratio * period:
        period = time_step
    elif clock.frame_index:
        period += config.period_gain * min(time_step - period, config.max_period_error_ratio * period)
    return FrameClock(clock.frame_index + 1, time, period)

"""The time of a stream of frames, in seconds, or in frames if they have none."""

from statistics import median_low
from typing import NamedTuple

from movesift.core.frame import require_increasing_time
from movesift.segmentation.online.config import ClockConfig


class StreamClock(NamedTuple):
    """The times as of the latest frame."""

    elapsed_time: float = 0.0  # Since the start, without pauses
    frame_period: float = 1.0  # The median of `recent_steps`
    frame_time: float | None = None  # None before the first frame, and after a restart
    time_step: float = 1.0  # From the previous frame
    recent_steps: tuple[float, ...] = ()
    has_timestamps: bool = False  # The times are seconds, and not frame indices.

    def advance_to(self, time: float | None, config: ClockConfig, *, is_index: bool = False) -> StreamClock:
        """Return the clock at the next frame. Without a `time`, that is one unit after the previous frame.

        Args:
            is_index: `time` is a frame index.

        Raises:
            MovesiftError: `time` does not exceed `frame_time`.
        """
        has_timestamps = time is not None and not is_index
        if time is None:
            time = 0 if self.frame_time is None else self.frame_time + 1
        require_increasing_time(time, self.frame_time)
        time_step = frame_period = self.frame_period
        recent_steps = self.recent_steps
        if self.frame_time is not None:
            time_step = time - self.frame_time
            recent_steps = (*recent_steps, time_step)[-config.period_window_frames :]
            frame_period = median_low(recent_steps)
        elapsed_time = self.elapsed_time + min(time_step, config.max_step_periods * frame_period)
        return StreamClock(elapsed_time, frame_period, time, time_step, recent_steps, has_timestamps)

"""The unit of timestamps: the one that is stated, or the only one that the values allow."""

import re
from enum import StrEnum

import numpy as np

from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import FloatArray, Times
from movesift.runtime.errors import MovesiftError

_HEADER_UNIT = re.compile(r"(?:time|stamp|\bt) ?[\[(_ ](?:in )?(s|ms|us|µs|ns)(?:ec)?\b", re.IGNORECASE)


class TimeUnit(StrEnum):
    """The values of the `time_unit` option, from the longest to the shortest."""

    SECOND = "s"
    MILLISECOND = "ms"
    MICROSECOND = "us"
    NANOSECOND = "ns"

    @property
    def ticks_per_second(self) -> float:
        """The divisor that converts values in this unit to seconds."""
        return float(1000 ** list(TimeUnit).index(self))


def parse_time_unit(text: str | None) -> TimeUnit | None:
    """Validate the `time_unit` option."""
    if text is not None and text not in TimeUnit:
        raise MovesiftError(f"--time-unit is {text!r}. Use one of {', '.join(TimeUnit)}.")
    return None if text is None else TimeUnit(text)


def find_header_unit(header: str) -> TimeUnit | None:
    """Return the unit in a column name such as `time [ms]` or `stamp_ns`, if `header` has exactly one."""
    units = {unit.lower().replace("µ", "u") for unit in _HEADER_UNIT.findall(header)}
    return TimeUnit(units.pop()) if len(units) == 1 and units <= set(TimeUnit) else None


def compute_median_step(times: FloatArray) -> float:
    """Return the median difference between the distinct finite values of (N,) `times`, or 0."""
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    return float(np.median(steps)) if len(steps) else 0.0


def convert_times_to_seconds(times: FloatArray, unit: TimeUnit | None, source: object) -> Times:
    """Convert the (F,) timestamps of frames to seconds.

    Raises:
        MovesiftError: `unit` is None, and the values do not determine it. The message names `source`.
    """
    return times / (unit or _infer_frame_unit(times[np.isfinite(times)], source)).ticks_per_second


def infer_pose_unit(times: FloatArray) -> TimeUnit:
    """Return the unit of a trajectory of a result or its ground truth: seconds, unless it is in Unix time."""
    return _find_unix_unit(times[np.isfinite(times)]) or TimeUnit.SECOND


def infer_point_unit(stamps: FloatArray, rate: float, source: object) -> TimeUnit:
    """Return the unit of the (N,) timestamps of a file's points, whose frames are at `rate` Hz."""
    span = float(np.ptp(stamps))

    def is_plausible(unit: TimeUnit) -> bool:
        duration_s = span / unit.ticks_per_second
        return (
            duration_s * rate > 1
            and CONFIG.min_points_per_spaced_timestamp * duration_s * rate <= len(stamps)
            and len(stamps) <= CONFIG.max_point_rate_hz * duration_s
        )

    units = list(filter(is_plausible, TimeUnit))
    if (unix_unit := _find_unix_unit(stamps)) and (unix_unit in units or not units):
        return unix_unit
    if len(units) == 1:
        return units[0]
    if span * rate <= 1:  # A single frame in every unit
        return TimeUnit.SECOND
    raise _make_unit_error(source, "the point timestamps span", span, units)


def _infer_frame_unit(times: FloatArray, source: object) -> TimeUnit:
    """A stream of frames may be in any unit. A time lapse is in seconds, or in Unix time."""
    step = compute_median_step(times)
    unix_unit = _find_unix_unit(times)
    default_unit = unix_unit or TimeUnit.SECOND
    has_fractions = bool((times % 1).any())  # A counter of ticks since boot has none.
    if step / default_unit.ticks_per_second <= CONFIG.max_stream_period_s or (unix_unit and has_fractions):
        return default_unit

    def is_plausible(unit: TimeUnit) -> bool:
        period_s = step / unit.ticks_per_second
        is_stream = CONFIG.min_frame_period_s <= period_s <= CONFIG.max_stream_period_s
        is_uptime = np.abs(times).max() / unit.ticks_per_second <= CONFIG.max_uptime_s
        return unit is unix_unit or (is_uptime and (is_stream or unit is TimeUnit.SECOND))

    if len(units := list(filter(is_plausible, TimeUnit))) == 1:
        return units[0]
    raise _make_unit_error(source, "the timestamps advance by", step, units)


def _find_unix_unit(times: FloatArray) -> TimeUnit | None:
    """Return the unit in which the median of `times` is a recent Unix time."""
    value = np.median(times) if len(times) else 0
    low, high = CONFIG.unix_time_range_s
    return next((unit for unit in TimeUnit if low <= value / unit.ticks_per_second <= high), None)


def _make_unit_error(source: object, subject: str, value: float, units: list[TimeUnit]) -> MovesiftError:
    readings = (f"{value / unit.ticks_per_second:g} s in {unit}" for unit in units or TimeUnit)
    return MovesiftError(
        f"{source}: {subject} {value:g}, which does not determine their unit: {', or '.join(readings)}. "
        f"Set --time-unit to one of {', '.join(TimeUnit)}."
    )

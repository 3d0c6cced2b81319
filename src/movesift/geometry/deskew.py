"""Motion compensation: removing the sensor's motion during a sweep, by the points' timestamps."""

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.runtime.arrays import AnyArray, BoolArray, Points, Times, Twist, Vector

_TIMESTAMP_UNITS_S = np.array([1, 1e-3, 1e-6, 1e-9])
# A unit is plausible if the duration that it gives the sweep is within these limits.
_MAX_SWEEPS_PER_PERIOD = 50
_MAX_PERIODS_PER_SWEEP = 2.2
# A frame's time lies within its whole sweep, of which a cropped scan holds only a part. With a margin, it is
# this many sweeps from the midpoint of a whole sweep, and this many periods from either end of a cropped one.
_MAX_FRAME_TIME_OFFSET_SWEEPS = 0.6
_MAX_FRAME_TIME_OFFSET_PERIODS = 1.05
# Drivers leave zeros or garbage in a few stamps. This ratio at either end does not define the sweep.
_MAX_STRAY_RATIO = 0.02


def compute_time_offsets(stamps: AnyArray, frame_time: float, frame_period: float | None) -> Times | None:
    """Return the (N,) float32 times of points relative to `frame_time`, or None if they are all equal.

    Args:
        stamps: (N,) timestamps in any unit, absolute or relative to the frame, NaN where missing. Missing and
            stray ones are interpolated. If they are on another clock, `frame_time` is taken to be the
            midpoint of the sweep.
        frame_period: Seconds between frames. If it is None, or no unit makes the sweep fit it, the sweep is
            taken to last one period.
    """
    stamps = stamps.astype(float)
    is_valid = _find_valid_stamps(stamps)
    valid_stamps = stamps if is_valid.all() else stamps[is_valid]
    if not len(valid_stamps) or (span := np.ptp(valid_stamps)) == 0:
        return None
    unit = _infer_timestamp_unit(span, frame_period)
    midpoint = valid_stamps.min() + span / 2
    max_offset = max(
        _MAX_FRAME_TIME_OFFSET_SWEEPS * span,
        _MAX_FRAME_TIME_OFFSET_PERIODS * (frame_period or 0) / unit - span / 2,
    )
    epoch = next((epoch for epoch in (0, frame_time / unit) if abs(epoch - midpoint) < max_offset), midpoint)
    if len(valid_stamps) < len(stamps):  # Points are stored in scan order.
        stamps = np.interp(np.arange(len(stamps)), np.flatnonzero(is_valid), valid_stamps)
    return ((stamps - epoch) * unit).astype(np.float32)


def deskew_points(points: Points, time_offsets: Times, velocity: Twist, centre: Vector) -> Points:
    """Return (N, 3) float32 points as if all were measured at time offset 0, to first order.

    Args:
        velocity: The sensor's twist about `centre` per unit of time, in the frame of the points.
    """
    angular, linear, centre = (vector.astype(np.float32) for vector in (velocity[:3], velocity[3:], centre))
    return points + time_offsets[:, None] * (np.cross(angular, points - centre) + linear)


def _find_valid_stamps(stamps: Times) -> BoolArray:
    """Return which stamps are finite, and within a quarter of a sweep of the bulk of them."""
    sample = subsample_rows(stamps, 1000)
    if not len(sample := np.sort(sample[np.isfinite(sample)])):
        return np.zeros(len(stamps), bool)
    stray_count = int(_MAX_STRAY_RATIO * len(sample))
    first, last = sample[stray_count], sample[-1 - stray_count]
    return (stamps >= first - (last - first) / 4) & (stamps <= last + (last - first) / 4)


def _infer_timestamp_unit(span: float, frame_period: float | None) -> float:
    """Return the duration of one timestamp count, for a sweep of `span` counts."""
    if not frame_period:
        return 1 / span
    for unit in _TIMESTAMP_UNITS_S:
        if frame_period / _MAX_SWEEPS_PER_PERIOD < span * unit < _MAX_PERIODS_PER_SWEEP * frame_period:
            return unit
    return frame_period / span

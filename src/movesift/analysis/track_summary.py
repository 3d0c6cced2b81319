"""The table of `track_summary.csv`: one row for each track."""

import numpy as np

from movesift.analysis.config import DEFAULT_SUMMARY_CONFIG, SummaryConfig
from movesift.analysis.floor_plan import split_by_track
from movesift.analysis.smoothing import compute_running_median
from movesift.runtime.arrays import Records

_SIDES = ("length", "width", "height")
TRACK_SUMMARY_DTYPE = np.dtype(
    [("track", "<i8")]
    + [
        (name, "<f8")
        for name in ("first_time", "last_time", "distance", "median_speed", "max_speed", *_SIDES)
    ]
)


def summarise_tracks(boxes: Records, config: SummaryConfig = DEFAULT_SUMMARY_CONFIG) -> Records:
    """Return a `TRACK_SUMMARY_DTYPE` row for each track in `boxes`, which are rows of `tracks.csv`."""
    return np.array([_summarise_track(rows, config) for rows in split_by_track(boxes)], TRACK_SUMMARY_DTYPE)


def _summarise_track(boxes: Records, config: SummaryConfig) -> tuple[float, ...]:
    """The distance is the integral of the speed, because jitter lengthens the path of the centres."""
    times, is_moving = boxes["time"], boxes["moving_now"]
    speeds = np.sqrt(boxes["vx"] ** 2 + boxes["vy"] ** 2 + boxes["vz"] ** 2) * is_moving
    median_speed = 0.0
    if is_moving.any():
        median_speed = float(np.median(speeds[is_moving]))
        speeds[is_moving] = compute_running_median(speeds[is_moving], config.speed_window_rows)
    distance, max_speed = float(np.trapezoid(speeds, times)), max(speeds.max(), median_speed)
    size = np.quantile([boxes[side] for side in _SIDES], config.size_quantile, axis=1)
    return boxes["track"][0], times[0], times[-1], distance, median_speed, max_speed, *size

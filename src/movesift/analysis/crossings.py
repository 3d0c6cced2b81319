"""Where and when paths cross a line segment."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from movesift.analysis.config import DEFAULT_CROSSING_CONFIG, CrossingConfig
from movesift.analysis.paths import ObjectPath
from movesift.runtime.arrays import Records

CROSSING_DTYPE = np.dtype([("time", "<f8"), ("track", "<i8"), ("x", "<f8"), ("y", "<f8"), ("forward", "?")])


class _Crossing(NamedTuple):
    """It begins with the columns of `CROSSING_DTYPE`."""

    time: float
    track_id: int
    x: float
    y: float
    is_forward: bool
    path: ObjectPath
    heading: float  # Radians


def find_crossings(
    paths: Iterable[ObjectPath],
    start: complex,
    end: complex,
    config: CrossingConfig = DEFAULT_CROSSING_CONFIG,
) -> Records:
    """Return a `CROSSING_DTYPE` row for each crossing of the segment from `start` to `end`, in order of time.

    A forward crossing is from left to right, looking from `start` to `end`.
    """
    crossings = [crossing for path in paths for crossing in _iterate_path_crossings(path, start, end)]
    rows = []
    concurrent: list[_Crossing] = []  # Counted crossings whose paths have not ended
    for crossing in sorted(crossings, key=lambda crossing: crossing.time):
        concurrent = [earlier for earlier in concurrent if earlier.path.times[-1] >= crossing.time]
        if not any(_is_same_object(earlier, crossing, config) for earlier in concurrent):
            concurrent.append(crossing)
            rows.append(crossing[:5])
    return np.array(rows, CROSSING_DTYPE)


def _is_same_object(earlier: _Crossing, later: _Crossing, config: CrossingConfig) -> bool:
    """Return whether the two paths overlap at both crossings, and in most frames around them."""
    if earlier.path is later.path or earlier.is_forward != later.is_forward:
        return False
    larger = max(earlier, later, key=lambda crossing: abs(crossing.path.footprint))
    shared_times = np.intersect1d(earlier.path.times, later.path.times)
    nearest_times = shared_times[np.argsort(np.abs(shared_times - later.time))[: config.compared_frame_count]]
    first, second = (
        np.interp([earlier.time, later.time, *nearest_times], path.times, path.positions)
        for path in (earlier.path, later.path)
    )
    offsets = (second - first) * np.exp(-1j * larger.heading)
    is_inside = np.abs(offsets.real) < config.duplicate_length_fraction * larger.path.footprint.real
    is_inside &= np.abs(offsets.imag) < config.duplicate_width_fraction * larger.path.footprint.imag
    return bool(is_inside[:2].all() and is_inside.mean() > config.min_overlap_fraction)


def _iterate_path_crossings(path: ObjectPath, start: complex, end: complex) -> Iterator[_Crossing]:
    """Apply hysteresis: a path is on a side where it is a radius from the line, and at its two ends."""
    length = abs(end - start)
    aligned = (
        (path.positions - start) * length / (end - start)
    )  # The line is on the real axis; left is above.
    if np.abs(aligned - aligned[0]).max() < path.radius:  # It stays at one position.
        return
    is_left = aligned.imag > 0
    is_decided = np.abs(aligned.imag) > path.radius
    is_decided[[0, -1]] = True
    decided_rows = np.flatnonzero(is_decided)
    for index in np.flatnonzero(np.diff(is_left[decided_rows])):
        first, last = decided_rows[index : index + 2]
        steps = first + np.flatnonzero(np.diff(is_left[first : last + 1]))
        fractions = aligned.imag[steps] / (aligned.imag[steps] - aligned.imag[steps + 1])
        offsets = np.interp(steps + fractions, np.arange(len(aligned)), aligned.real)
        is_on_segment = (offsets >= 0) & (offsets <= length)
        # The steps alternate in direction. Those on the segment must add up to a crossing.
        if is_on_segment[::2].sum() > is_on_segment[1::2].sum():
            chosen = 2 * is_on_segment[::2].argmax()
            step, position = steps[chosen], start + (end - start) * offsets[chosen] / length
            time = path.times[step] + fractions[chosen] * (path.times[step + 1] - path.times[step])
            heading = float(np.angle(path.positions[last] - path.positions[first]))
            yield _Crossing(
                time, path.track_ids[step], position.real, position.imag, is_left[first], path, heading
            )

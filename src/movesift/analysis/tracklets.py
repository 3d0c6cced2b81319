"""Tracklets: the parts of a track between the jumps and gaps at which its object may have changed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from movesift.analysis.config import PathConfig
from movesift.analysis.floor_plan import PlanVectors, project_box_centres
from movesift.analysis.smoothing import compute_running_median
from movesift.runtime.arrays import FloatArray, Records, Times


class Tracklet(NamedTuple):
    """Two or more observations of one object, in order of time."""

    boxes: Records  # (K,) rows of `tracks.csv`
    times_s: Times  # (K,)
    positions: PlanVectors  # (K,)
    velocities: PlanVectors  # (K - 1,) of the steps, in metres per second
    radius: float  # Metres: half the largest side of its median box
    footprint: complex  # Metres: length + i width, of its least occluded boxes


def cut_track(
    boxes: Records, level_from_world: FloatArray, seconds_per_unit: float, config: PathConfig
) -> Iterator[Tracklet]:
    """Yield the tracklets of one track's `boxes`, except for the short ones of a track that is cut."""
    sides = _get_largest_sides(boxes)
    boxes = boxes[sides <= config.max_size_ratio * np.median(sides)]
    if len(boxes) < config.min_observation_count:
        return
    times_s, positions = boxes["time"] * seconds_per_unit, project_box_centres(boxes, level_from_world)
    track = _build_tracklet(boxes, times_s, positions, config)
    predicted_steps = track.velocities * np.diff(times_s)
    tolerances = track.radius + config.step_tolerance * np.abs(predicted_steps)
    is_jump = np.abs(np.diff(positions) - predicted_steps) > tolerances
    is_cut = is_jump | (np.diff(boxes["frame"]) > config.max_missed_frames + 1)
    if not is_cut.any():
        yield track
        return
    is_erratic = is_jump.mean() > config.max_jump_fraction
    min_duration_s = config.min_erratic_duration_s if is_erratic else config.min_duration_s
    for rows in np.split(np.arange(len(boxes)), np.flatnonzero(is_cut) + 1):
        if len(rows) >= config.min_observation_count and np.ptp(times_s[rows]) >= min_duration_s:
            yield _build_tracklet(boxes[rows], times_s[rows], positions[rows], config)


def merge_tracklets(tracklets: Sequence[Tracklet], config: PathConfig) -> Tracklet:
    """Return one tracklet with the observations of all. In a shared frame, the first tracklet's is kept."""
    if len(tracklets) == 1:
        return tracklets[0]
    times_s, rows = np.unique(np.concatenate([part.times_s for part in tracklets]), return_index=True)
    boxes = np.concatenate([part.boxes for part in tracklets])[rows]
    positions = np.concatenate([part.positions for part in tracklets])[rows]
    return _build_tracklet(boxes, times_s, positions, config)


def _get_largest_sides(boxes: Records) -> FloatArray:
    return np.max([boxes[side] for side in ("length", "width", "height")], axis=0)


def _build_tracklet(boxes: Records, times_s: Times, positions: PlanVectors, config: PathConfig) -> Tracklet:
    steps = np.diff(positions) / np.diff(times_s)
    x, y = (compute_running_median(part, config.velocity_window_steps) for part in (steps.real, steps.imag))
    is_vehicle = np.median(np.hypot(x, y)) > config.min_vehicle_speed_m_per_s
    size = np.quantile(_get_largest_sides(boxes), config.vehicle_size_quantile if is_vehicle else 0.5)
    radius = max(float(size) / 2, 1e-6)
    sides = np.quantile([boxes["length"], boxes["width"]], config.footprint_quantile, axis=1)
    length, width = np.minimum(sides, config.max_footprint_m)
    # From ahead or behind, a vehicle's boxes bound only its bumper or its windscreen.
    footprint = complex(max(length, width) if is_vehicle else length, width)
    return Tracklet(boxes, times_s, positions, x + 1j * y, radius, footprint)

"""When paths are inside a polygon."""

from collections.abc import Iterable

import numpy as np
from skimage.measure import points_in_poly

from movesift.analysis.floor_plan import PlanVectors
from movesift.analysis.paths import ObjectPath
from movesift.runtime.arrays import FloatArray, IntArray, Records, Times

VISIT_DTYPE = np.dtype([("track", "<i8"), ("first_time", "<f8"), ("last_time", "<f8"), ("dwell_time", "<f8")])


def find_visits(paths: Iterable[ObjectPath], vertices: PlanVectors, times: Times) -> tuple[Records, IntArray]:
    """Return a `VISIT_DTYPE` row for each visit to a polygon, and its occupancy at (F,) `times`.

    An occluded object's position is interpolated. A visit ends when the object is a radius outside.
    """
    frame_durations = np.diff(np.concatenate([times[:1], (times[:-1] + times[1:]) / 2, times[-1:]]))
    occupancy, visits = np.zeros(len(times), int), []
    for path in paths:
        frames = np.arange(
            np.searchsorted(times, path.times[0]), np.searchsorted(times, path.times[-1], "right")
        )
        positions = np.interp(times[frames], path.times, path.positions)
        is_inside = points_in_poly(*(np.column_stack([xy.real, xy.imag]) for xy in (positions, vertices)))
        if not is_inside.any():
            continue
        occupancy[frames] += is_inside
        is_far_outside = ~is_inside & (_compute_boundary_distances(positions, vertices) > path.radius)
        visit_numbers = np.cumsum(is_far_outside)[is_inside]
        for visit in np.split(frames[is_inside], np.flatnonzero(np.diff(visit_numbers)) + 1):
            track_id = path.track_ids[np.searchsorted(path.times, times[visit[0]])]
            visits.append((track_id, times[visit[0]], times[visit[-1]], frame_durations[visit].sum()))
    return np.sort(np.array(visits, VISIT_DTYPE), order="first_time"), occupancy


def _compute_boundary_distances(positions: PlanVectors, vertices: PlanVectors) -> FloatArray:
    edges = np.roll(vertices, -1) - vertices
    offsets = (positions[:, None] - vertices[edges != 0]) / edges[edges != 0]  # An edge is from 0 to 1.
    return np.abs((offsets - offsets.real.clip(0, 1)) * edges[edges != 0]).min(axis=1)

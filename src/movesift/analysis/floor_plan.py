"""The floor plan: the world frame, rotated by `level` so that z is up. Its vectors are x + iy, in metres."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from movesift.runtime.arrays import FloatArray, Points, Records

type PlanVectors = NDArray[np.complex128]


def project_to_plan(world_vectors: Points, level_from_world: FloatArray) -> PlanVectors:
    """Return the (N,) plan coordinates of (N, 3) positions or directions in the world frame."""
    return np.einsum("nj,j->n", world_vectors, level_from_world[0] + 1j * level_from_world[1])


def project_box_centres(boxes: Records, level_from_world: FloatArray) -> PlanVectors:
    """Return the (N,) plan coordinates of rows of `tracks.csv`."""
    return project_to_plan(np.column_stack([boxes[axis] for axis in "xyz"]), level_from_world)


def split_by_track(boxes: Records) -> Iterator[Records]:
    """Yield the rows of each track in order of time, and the tracks in order of ID."""
    ordered = boxes[np.lexsort((boxes["frame"], boxes["track"]))]
    if len(ordered):
        yield from np.split(ordered, np.flatnonzero(np.diff(ordered["track"])) + 1)

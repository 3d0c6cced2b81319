"""Fixed-radius neighbour search: points are sorted by cell, so a query's candidates are nine index ranges."""

from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import Indices, Points
from movesift.runtime.jit import inline, kernel

# Each line of cells along x is hashed to consecutive slots. The hash is linear, so the nine lines around a
# query never share a slot, and no candidate is listed twice.
_CELLS_PER_LINE = 4096
_HASH_STRIDE_Y, _HASH_STRIDE_Z = 157, 24847
_MIN_HASH_SIZE = 1 << 13
_EXTRA_SLOTS = _CELLS_PER_LINE + 4  # For the line that starts at the last hash value, and its neighbour cells


class NeighbourGrid(NamedTuple):
    """A spatial hash of points, whose cell size is the query radius."""

    points: Points  # (N, 3) float32, sorted by slot
    order: Indices  # (N,) the input row of each point
    starts: Indices  # The first point of each slot
    radius: float
    origin_x: float  # Of the first cell of each line


def build_neighbour_grid(points: Points, radius: float) -> NeighbourGrid:
    """Index (N, 3) float32 points for queries within `radius`, in the same unit."""
    hash_size = max(_MIN_HASH_SIZE, 1 << len(points).bit_length())
    starts = np.zeros(hash_size + _EXTRA_SLOTS, np.uint32)
    order = np.empty(len(points), np.int32)
    origin_x = float(points[len(points) // 2, 0]) - radius * _CELLS_PER_LINE / 2 if len(points) else 0.0
    _sort_by_slot(points, 1 / radius, origin_x, starts, order)
    return NeighbourGrid(points.take(order, axis=0), order, starts, radius, origin_x)


def find_candidate_ranges(grid: NeighbourGrid, queries: Points) -> Indices:
    """Return (Q, 9, 2) starts and stops in `grid.points`: a superset of each float32 query's neighbours."""
    ranges = np.empty((len(queries), 9, 2), np.uint32)
    _fill_ranges(queries, 1 / grid.radius, grid.origin_x, grid.starts, ranges)
    return ranges


@inline
def compute_min_squared_distance(y: float, z: float, run: int, radius: float, scale: float) -> float:
    """Return a lower bound of the squared distance from a query at `y`, `z` to the points of its `run`.

    `scale` is `1 / radius`, rounded as in `find_candidate_ranges`.
    """
    offset_y, offset_z = y - np.floor(y * scale) * radius, z - np.floor(z * scale) * radius
    gap_y = (0.0, radius - offset_y, offset_y)[run % 3]
    gap_z = (0.0, radius - offset_z, offset_z)[run // 3]
    return gap_y * gap_y + gap_z * gap_z


@inline
def _locate_cell(points: Points, i: int, scale: float, origin_x: float) -> tuple[int, int]:
    """Return the unmasked hash of a point's line, and its cell's offset along the line."""
    y, z = int(np.floor(points[i, 1] * scale)), int(np.floor(points[i, 2] * scale))
    offset = int(min(max((points[i, 0] - origin_x) * scale, 0.0), _CELLS_PER_LINE - 1.0)) + 1
    return y * _HASH_STRIDE_Y + z * _HASH_STRIDE_Z, offset


@kernel
def _sort_by_slot(points: Points, scale: float, origin_x: float, starts: Indices, order: Indices) -> None:
    """A stable counting sort."""
    mask = len(starts) - _EXTRA_SLOTS - 1
    for i in range(len(points)):
        line, offset = _locate_cell(points, i, scale, origin_x)
        starts[(line & mask) + offset] += 1
    for slot in range(1, len(starts)):
        starts[slot] += starts[slot - 1]
    for i in range(len(points) - 1, -1, -1):
        line, offset = _locate_cell(points, i, scale, origin_x)
        slot = (line & mask) + offset
        starts[slot] -= 1
        order[starts[slot]] = i


@kernel
def _fill_ranges(queries: Points, scale: float, origin_x: float, starts: Indices, ranges: Indices) -> None:
    mask = len(starts) - _EXTRA_SLOTS - 1
    for i in range(len(queries)):
        line, offset = _locate_cell(queries, i, scale, origin_x)
        for k in range(9):  # The query's own line comes first, for searches that stop early.
            dy, dz = (k + 1) % 3 - 1, (k // 3 + 1) % 3 - 1
            slot = ((line + dy * _HASH_STRIDE_Y + dz * _HASH_STRIDE_Z) & mask) + offset
            ranges[i, k, 0], ranges[i, k, 1] = starts[slot - 1], starts[slot + 2]

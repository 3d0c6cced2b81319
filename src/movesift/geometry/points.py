"""Point arrays: selecting the valid rows as the packed float32 that kernels take, subsampling and bounds."""

from functools import lru_cache

import numpy as np

from movesift.runtime.arrays import (
    MAX_COORDINATE,
    AnyArray,
    BoolArray,
    FloatArray,
    Indices,
    Points,
    Pose,
    Vector,
)
from movesift.runtime.jit import kernel
from movesift.runtime.ownership import view_read_only

_INVERSE_GOLDEN_RATIO = 0.6180339887498949


def select_valid_points(points: Points, target_from_source: Pose) -> tuple[Indices, Points]:
    """Return the (V,) indices of the valid rows, and those points in the target frame as (V, 3) float32.

    The transform is applied in double precision, so that georeferenced coordinates lose no accuracy.
    """
    rows = np.empty(len(points), np.int32)
    transformed = np.empty((len(points), 3), np.float32)
    # Numba specialises on writability, so read-only and writable input share one signature this way.
    count = _transform_valid_points(view_read_only(points), target_from_source[:3].ravel(), rows, transformed)
    return rows[:count], transformed[:count]


def subsample_rows(values: AnyArray, max_count: int) -> AnyArray:
    """Return at most `max_count` evenly spread rows. Jitter avoids aliasing with a scanner's beam count."""
    if len(values) <= max_count:
        return values
    return take_rows(values, (_get_jittered_range(max_count) * (len(values) / max_count)).astype(np.intp))


def take_rows(values: AnyArray, rows: Indices) -> AnyArray:
    """Return `values[rows]`. `take` is faster, but first copies an array that is not contiguous."""
    is_copy_costly = not values.flags.c_contiguous and 4 * len(rows) < len(values)
    return values[rows] if is_copy_costly else values.take(rows, axis=0)


def select_spaced_indices(length: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices, from 0 to `length - 1`."""
    return np.unique(np.linspace(0, length - 1, max_count).astype(int)).tolist()


def compute_spread(points: AnyArray) -> float:
    """Return the median distance of (N, K) points from their median, or 0 if there are none."""
    if not len(points):
        return 0.0
    return float(np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1)))


def compute_bounds(points: Points) -> tuple[Vector, Vector]:
    """Return the minimum and maximum corners of (N, 3) float32 points; +inf and -inf if there are none."""
    low, high = compute_group_bounds(points, np.zeros(len(points), np.int32), 1)
    return low[0], high[0]


def compute_group_bounds(points: Points, group_indices: Indices, group_count: int) -> tuple[Points, Points]:
    """Return the (G, 3) minimum and maximum corners of (N, 3) float32 points, by their (N,) int32 groups."""
    low = np.full((group_count, 3), np.inf, np.float32)
    high = np.full((group_count, 3), -np.inf, np.float32)
    _expand_bounds(points, group_indices, low, high)
    return low, high


def find_rows_in_box(points: Points, min_corner: Vector, max_corner: Vector) -> Indices:
    """Return the indices of the (N, 3) float32 points in an axis-aligned box, boundary included."""
    rows = np.empty(len(points) + 1, np.int32)
    row_count = _collect_rows_in_box(
        points, min_corner.astype(np.float32), max_corner.astype(np.float32), rows
    )
    return rows[:row_count]


def find_group_members(is_selected: BoolArray, group_indices: Indices) -> Indices:
    """Return the ascending rows whose (N,) int32 group is selected by a (G,) mask. A group of -1 is not."""
    rows = np.empty(len(group_indices) + 1, np.int32)
    return rows[: _collect_group_members(np.append(False, is_selected), group_indices, rows)].astype(np.intp)


class PointReservoir:
    """A uniform sample, of at most `capacity` rows, of points that arrive in batches."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._stride = 1
        self._count = 0
        self._batches = [np.empty((0, 3), np.float32)]

    def add(self, points: Points) -> None:
        """Sample from (N, 3) points. Whenever the reservoir overflows, the sampling rate is halved."""
        self._batches.append(subsample_rows(points, len(points) // self._stride + 1))
        self._count += len(self._batches[-1])
        while self._count > self._capacity:
            self._count //= 2
            self._stride *= 2
            self._batches = [subsample_rows(self.get_sample(), max(self._count, 1))]

    def get_sample(self) -> Points:
        """Return the (M, 3) points that are currently held."""
        return np.concatenate(self._batches)


@lru_cache(maxsize=8)
def _get_jittered_range(count: int) -> FloatArray:
    """Return 0 to `count - 1`, each plus a low-discrepancy offset below 1."""
    phases = np.arange(count) * _INVERSE_GOLDEN_RATIO
    return np.arange(count) + (phases - np.floor(phases))


@kernel
def _transform_valid_points(points: Points, flat_pose: FloatArray, rows: Indices, transformed: Points) -> int:
    xx, xy, xz, xt, yx, yy, yz, yt, zx, zy, zz, zt = flat_pose
    count = np.uint64(0)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        magnitude = abs(x) + abs(y) + abs(z)
        rows[count] = i
        transformed[count, 0] = xx * x + xy * y + xz * z + xt
        transformed[count, 1] = yx * x + yy * y + yz * z + yt
        transformed[count, 2] = zx * x + zy * y + zz * z + zt
        count += np.uint64((magnitude > 0) & (magnitude < np.float32(MAX_COORDINATE)))
    return int(count)


@kernel
def _collect_group_members(shifted_mask: BoolArray, group_indices: Indices, rows: Indices) -> int:
    count = np.uint64(0)
    for i in range(len(group_indices)):
        rows[count] = i
        count += np.uint64(shifted_mask[np.uint32(group_indices[i] + 1)])
    return int(count)


@kernel
def _expand_bounds(points: Points, groups: Indices, low: Points, high: Points) -> None:
    for i in range(len(points)):
        for axis in range(3):
            low[groups[i], axis] = min(low[groups[i], axis], points[i, axis])
            high[groups[i], axis] = max(high[groups[i], axis], points[i, axis])


@kernel
def _collect_rows_in_box(points: Points, min_corner: Vector, max_corner: Vector, rows: Indices) -> int:
    x_min, y_min, z_min = min_corner
    x_max, y_max, z_max = max_corner
    count = np.uint32(0)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        rows[count] = i
        is_inside = (x >= x_min) & (x <= x_max) & (y >= y_min) & (y <= y_max) & (z >= z_min) & (z <= z_max)
        count = np.uint32(count + is_inside)
    return int(count)

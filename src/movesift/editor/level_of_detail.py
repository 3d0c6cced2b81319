"""Level of detail: sampling points within a budget, more densely near the camera's target and where moving.

A point is drawn with the probability `density * weight / (1 + (distance / falloff_distance)^2)`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Points, Vector
from movesift.runtime.jit import kernel

_BISECTION_STEPS = 40
_RANDOM_TABLE_SIZE = 1 << 16
_FRAME_STRIDE = 7919  # A prime offset into the random table, so that frames draw different rows


class SamplingWeights(NamedTuple):
    """Which points to prefer."""

    target: Vector  # Where the camera looks
    falloff_distance: float  # In metres from `target`, at which the weight halves
    moving_weight: float  # Relative to a static point


def compute_sampling_density(
    points: Points, is_moving: BoolArray, fraction: float, weights: SamplingWeights
) -> float:
    """Return the density at which `select_rows_to_draw` keeps `fraction` of a cloud.

    `points` (N, 3) and `is_moving` (N,) are a uniform sample of that cloud.
    """
    if fraction >= 1:
        return np.inf
    attenuations = 1 + ((points - weights.target) ** 2).sum(axis=1) / weights.falloff_distance**2
    point_weights = np.where(is_moving, weights.moving_weight, 1) / attenuations
    low, high = 0.0, 1 / point_weights.min(initial=1)
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if np.minimum(middle * point_weights, 1).mean() < fraction:
            low = middle
        else:
            high = middle
    return high


def select_rows_to_draw(
    points: Points, is_moving: BoolArray, frame_index: int, density: float, weights: SamplingWeights
) -> Indices:
    """Return the rows to draw of a frame's (N, 3) float32 points.

    Each row has a fixed random number, so that the selection does not flicker as the camera moves.
    """
    rows = np.empty(len(points) + 1, np.int32)
    row_count = _sample_rows(
        points,
        is_moving,
        _get_random_table(),
        frame_index * _FRAME_STRIDE,
        np.float32(density),
        np.float32(weights.moving_weight),
        weights.target.astype(np.float32),
        np.float32(weights.falloff_distance**-2),
        rows,
    )
    return rows[:row_count].copy()


@cache
def _get_random_table() -> FloatArray:
    return np.random.default_rng(0).random(_RANDOM_TABLE_SIZE, np.float32)


@kernel
def _sample_rows(
    points: Points,
    is_moving: BoolArray,
    random_table: FloatArray,
    table_offset: int,
    density: np.float32,
    moving_weight: np.float32,
    target: Vector,
    inverse_squared_falloff: np.float32,
    rows: Indices,
) -> int:
    x, y, z = target[0], target[1], target[2]
    count = 0
    for i in range(len(points)):
        squared_distance = (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 + (points[i, 2] - z) ** 2
        attenuation = np.float32(1) + squared_distance * inverse_squared_falloff
        weight = moving_weight if is_moving[i] else np.float32(1)
        rows[count] = i
        count += random_table[(table_offset + i) & (_RANDOM_TABLE_SIZE - 1)] * attenuation < density * weight
    return count

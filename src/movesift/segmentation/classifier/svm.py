"""An RBF-SVM on position (Eq. 3 of Sofer et al.), with a compactly supported kernel.

The kernel is Wendland's (1 - d)^4 (4d + 1), where d is the distance divided by the kernel radius. It is
positive definite and close to a Gaussian, and its matrix is sparse. The bias is fixed, not learned: that
makes the space far from all samples static, and lets the dual problem be solved by coordinate descent.
"""

from typing import NamedTuple

import numpy as np

from movesift.geometry.neighbours import NeighbourGrid, build_neighbour_grid, find_candidate_ranges
from movesift.runtime.arrays import FloatArray, IntArray, Points, Vector
from movesift.runtime.jit import inline, kernel

BIAS = -1.0
_SWEEP_STRIDE = 7  # A sweep visits every 7th sample, as neighbours visited in turn each take a small step.
_f32 = np.float32

type _CandidateRanges = IntArray  # (N, 9, 2) the start and stop of each run of candidate neighbours


class SvmModel(NamedTuple):
    """Support vectors, sorted for neighbour search. The grid's radius is the kernel radius."""

    support_grid: NeighbourGrid
    support_columns: FloatArray  # (4, N) float32: x, y, z and the signed weight

    @property
    def support_vectors(self) -> Points:
        """(N, 3) float32 positions."""
        return self.support_grid.points

    @property
    def weights(self) -> FloatArray:
        """(N,) signed dual weights, positive for the moving class."""
        return self.support_columns[3]

    @property
    def kernel_radius(self) -> float:
        """In metres."""
        return self.support_grid.radius


def build_svm_model(points: Points, weights: FloatArray, kernel_radius: float) -> SvmModel:
    """Return the model of (N, 3) float32 samples and their signed weights, omitting those of zero weight."""
    support_indices = np.flatnonzero(weights)
    grid = build_neighbour_grid(points.take(support_indices, axis=0), kernel_radius)
    columns = np.vstack([grid.points.T, weights[support_indices[grid.order]]])
    return SvmModel(grid, columns.astype(_f32, order="C"))


def evaluate_svm(
    model: SvmModel, points: Points, *, with_gradients: bool = True
) -> tuple[FloatArray, FloatArray]:
    """Evaluate the model at (Q, 3) float32 points.

    Returns:
        The (Q,) decision values, positive for moving, and the (Q,) norms of their gradients, per metre. The
        latter is empty unless `with_gradients` is set.
    """
    values, gradient_norms = np.zeros(len(points), _f32), np.zeros(len(points) * with_gradients, _f32)
    if len(model.support_vectors):
        ranges = find_candidate_ranges(model.support_grid, points)
        inverse_radius = _f32(1 / model.kernel_radius)
        _sum_kernels(model.support_columns, ranges, points, inverse_radius, values, gradient_norms)
    return values + _f32(BIAS), gradient_norms


def train_svm(
    points: Points,
    signs: FloatArray | IntArray,
    initial_weights: FloatArray,
    kernel_radius: float,
    *,
    cost: float,
    tolerance: float,
    max_sweeps: int,
    bias: float | FloatArray = BIAS,
) -> FloatArray:
    """Solve the dual problem by coordinate descent, and return the (N,) signed weights.

    Args:
        points: (N, 3) float32, in metres.
        signs: (N,) 1 for moving and -1 for static.
        initial_weights: (N,) signed weights for a warm start.
        kernel_radius: In metres.
        cost: The SVM's C, which bounds each weight.
        tolerance: The solver stops once no weight would change by more than this.
        max_sweeps: The maximum number of passes over the samples.
        bias: The decision value without these samples: a scalar, or (N,).
    """
    grid = build_neighbour_grid(points, kernel_radius)
    sorted_weights = initial_weights[grid.order].astype(_f32)
    _run_coordinate_descent(
        np.ascontiguousarray(grid.points.T),
        find_candidate_ranges(grid, grid.points),
        _f32(1 / kernel_radius),
        signs[grid.order].astype(_f32),
        sorted_weights,
        np.full(len(points), bias, _f32)[grid.order],
        _f32(cost),
        tolerance,
        max_sweeps,
    )
    weights = np.empty_like(sorted_weights)
    weights[grid.order] = sorted_weights
    return weights


def accumulate_kernel_values(
    centres: Points, weights: FloatArray, kernel_radius: float, first_node: Vector, block: FloatArray
) -> None:
    """Add the weighted kernels at (N, 3) `centres` to an (X, Y, Z) `block` of node values, in place.

    All lengths are in units of the node spacing, and `block[0, 0, 0]` is at `first_node`.
    """
    _splat_kernels(centres, weights, _f32(kernel_radius), first_node, block)


@inline
def _evaluate_wendland(squared_distance: np.float32) -> np.float32:
    distance = np.sqrt(squared_distance)
    falloff = max(_f32(1) - distance, _f32(0))
    return falloff * falloff * falloff * falloff * (_f32(4) * distance + _f32(1))


@kernel
def _add_kernel_column(
    columns: FloatArray,
    ranges: _CandidateRanges,
    i: int,
    inverse_radius: np.float32,
    factor: np.float32,
    values: FloatArray,
) -> None:
    """Add `factor` times column `i` of the kernel matrix to `values`."""
    xs, ys, zs = columns[0], columns[1], columns[2]
    x, y, z = xs[i], ys[i], zs[i]
    for run in range(9):
        for j in range(ranges[i, run, 0], ranges[i, run, 1]):
            values[j] += factor * _evaluate_wendland(
                ((xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2) * inverse_radius * inverse_radius
            )


@kernel
def _run_coordinate_descent(
    columns: FloatArray,
    ranges: _CandidateRanges,
    inverse_radius: np.float32,
    signs: FloatArray,
    weights: FloatArray,
    values: FloatArray,
    cost: np.float32,
    tolerance: float,
    max_sweeps: int,
) -> None:
    """The decision `values` are updated incrementally, so an unchanged weight costs nothing."""
    for i in range(len(weights)):
        if weights[i] != 0:
            _add_kernel_column(columns, ranges, i, inverse_radius, weights[i], values)
    for _ in range(max_sweeps):
        has_converged = True
        for offset in range(_SWEEP_STRIDE):
            for i in range(offset, len(weights), _SWEEP_STRIDE):
                optimum = signs[i] * min(max(signs[i] * (weights[i] - values[i]) + _f32(1), _f32(0)), cost)
                if abs(optimum - weights[i]) > tolerance:
                    _add_kernel_column(columns, ranges, i, inverse_radius, optimum - weights[i], values)
                    weights[i] = optimum
                    has_converged = False
        if has_converged:
            break


@kernel
def _sum_kernels(
    columns: FloatArray,
    ranges: _CandidateRanges,
    points: Points,
    inverse_radius: np.float32,
    values: FloatArray,
    gradient_norms: FloatArray,
) -> None:
    """The kernel's derivative is -20 d (1 - d)^3. It is skipped if `gradient_norms` is empty."""
    xs, ys, zs, weights = columns[0], columns[1], columns[2], columns[3]
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        value = gx = gy = gz = _f32(0)
        for run in range(9):
            for j in range(ranges[i, run, 0], ranges[i, run, 1]):
                dx = (xs[j] - x) * inverse_radius
                dy = (ys[j] - y) * inverse_radius
                dz = (zs[j] - z) * inverse_radius
                squared_distance = dx * dx + dy * dy + dz * dz
                value += weights[j] * _evaluate_wendland(squared_distance)
                if len(gradient_norms):
                    factor = weights[j] * max(_f32(1) - np.sqrt(squared_distance), _f32(0)) ** 3
                    gx, gy, gz = gx + factor * dx, gy + factor * dy, gz + factor * dz
        values[i] = value
        if len(gradient_norms):
            gradient_norms[i] = 20 * inverse_radius * np.sqrt(gx**2 + gy**2 + gz**2)


@kernel
def _splat_kernels(
    centres: Points, weights: FloatArray, radius: np.float32, first_node: Vector, block: FloatArray
) -> None:
    scale = _f32(1) / (radius * radius)
    for n in range(len(centres)):
        x, y, z = centres[n, 0] - first_node[0], centres[n, 1] - first_node[1], centres[n, 2] - first_node[2]
        for i in range(max(int(np.ceil(x - radius)), 0), min(int(np.ceil(x + radius)), block.shape[0])):
            for j in range(max(int(np.ceil(y - radius)), 0), min(int(np.ceil(y + radius)), block.shape[1])):
                squared_xy = _f32((i - x) ** 2 + (j - y) ** 2)
                if squared_xy < radius * radius:
                    for k in range(
                        max(int(np.ceil(z - radius)), 0), min(int(np.ceil(z + radius)), block.shape[2])
                    ):
                        block[i, j, k] += weights[n] * _evaluate_wendland(
                            (squared_xy + _f32(k - z) ** 2) * scale
                        )

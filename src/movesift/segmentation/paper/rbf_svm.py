"""Eq. 3: an SVM with a Gaussian kernel and a learned bias.

The dual problem is solved by sequential minimal optimisation (SMO), with libSVM's working set selection (Fan,
Chen and Lin, 2005). Kernel rows are computed on demand, which in three dimensions is faster than a cache.
"""

from typing import NamedTuple

import numpy as np

from movesift.geometry.volumes import ScalarVolume
from movesift.runtime.arrays import FloatArray, Points, Vector
from movesift.runtime.jit import inline, kernel
from movesift.segmentation.paper.config import DEFAULT_PAPER_SOLVER_CONFIG, PaperSolverConfig

_f32 = np.float32
_LIBSVM_TOLERANCE = 1e-3
_MAX_ITERATIONS_PER_SAMPLE = 100
_MIN_CURVATURE = 1e-5  # Avoids a division by zero for coincident samples.
_SCORE_OFFSET = 64  # Makes residuals positive, as `_find_argmax` requires.
_MAX_EXPONENT = 25  # Keeps a product of three Gaussian factors in the normal range of float32.


class RbfSvmModel(NamedTuple):
    """A trained SVM."""

    points: Points  # (N, 3) the training samples
    weights: FloatArray  # (N,) y times alpha; zero for a sample that is not a support vector
    bias: float
    gamma: float  # Per square metre


def train_rbf_svm(points: Points, signs: FloatArray, costs: FloatArray, gamma: float) -> RbfSvmModel:
    """Train an SVM. With fewer than two classes, its decision value is constant.

    Args:
        points: (N, 3) in metres.
        signs: (N,) 1 for foreground and -1 for background.
        costs: (N,) the bound C on each sample's weight.
        gamma: The kernel is exp(-gamma d^2), for d in metres.
    """
    weights = np.zeros(len(points), _f32)
    if len(np.unique(signs)) < 2:
        return RbfSvmModel(points, weights, float(signs[0]) if len(signs) else -1.0, gamma)
    signed_costs = (signs * costs).astype(_f32)
    bias = _run_smo(
        np.ascontiguousarray(points.T * np.sqrt(gamma), _f32),
        np.minimum(signed_costs, 0),
        np.maximum(signed_costs, 0),
        weights,
        signs.astype(_f32),
        np.empty((3, len(points)), _f32),
    )
    return RbfSvmModel(points, weights, bias, gamma)


def evaluate_grid(
    model: RbfSvmModel,
    min_corner: Vector,
    max_corner: Vector,
    config: PaperSolverConfig = DEFAULT_PAPER_SOLVER_CONFIG,
) -> ScalarVolume:
    """Return the decision value on a grid that covers a box, padded with -1 so that the surface is closed.

    The Gaussian is separable, so each slice of the grid is one matrix product.
    """
    sigma = (2 * model.gamma) ** -0.5
    extent = float((max_corner - min_corner).max())
    spacing = max(sigma / config.nodes_per_sigma, extent / config.max_nodes_per_axis)
    origin = min_corner - spacing
    support_indices = np.flatnonzero(model.weights)

    def compute_axis_factors(axis: int) -> FloatArray:
        nodes = np.arange(origin[axis], max_corner[axis] + 2 * spacing, spacing)
        exponents = model.gamma * (nodes[:, None] - model.points[support_indices, axis]) ** 2
        return np.exp(-np.minimum(exponents, _MAX_EXPONENT)).astype(_f32)

    x_factors, y_factors, z_factors = map(compute_axis_factors, range(3))
    z_factors *= model.weights[support_indices]
    values = np.array([(row * y_factors) @ z_factors.T for row in x_factors]) + _f32(model.bias)
    return ScalarVolume(np.pad(values, 1, constant_values=-1), origin - spacing, spacing)


@kernel
def _compute_kernel_row(columns: FloatArray, i: int, row: FloatArray) -> None:
    """exp(-d^2) to four digits, as the 32nd power of a Taylor polynomial, so that the loop vectorises."""
    xs, ys, zs = columns[0], columns[1], columns[2]
    x, y, z = xs[i], ys[i], zs[i]
    for j in range(len(row)):
        t = min((xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2, _f32(16)) * _f32(-1 / 32)
        value = _f32(1) + t * (_f32(1) + t * (_f32(1 / 2) + t * (_f32(1 / 6) + t * _f32(1 / 24))))
        for _ in range(5):
            value *= value
        row[j] = value


@inline
def _find_argmax(scores: FloatArray) -> int:
    """At least one score must be positive. Positive floats are ordered like their bits, which vectorises."""
    bits = scores.view(np.int32)
    max_bits = np.int32(0)
    for j in range(len(bits)):
        max_bits = max(max_bits, bits[j])
    for j in range(len(bits)):
        if bits[j] == max_bits:
            return j
    return 0


@kernel
def _run_smo(
    columns: FloatArray,
    lower_bounds: FloatArray,
    upper_bounds: FloatArray,
    weights: FloatArray,
    residuals: FloatArray,
    scratch: FloatArray,
) -> float:
    """Optimise `weights` in place, and return the bias. A residual is a sign minus its unbiased value."""
    row_i, row_j, scores = scratch[0], scratch[1], scratch[2]
    max_residual = _f32(0)
    for _ in range(_MAX_ITERATIONS_PER_SAMPLE * len(weights)):
        for k in range(len(weights)):
            scores[k] = (residuals[k] + _f32(_SCORE_OFFSET)) * _f32(weights[k] < upper_bounds[k])
        i = _find_argmax(scores)
        max_residual = residuals[i]
        _compute_kernel_row(columns, i, row_i)

        for k in range(len(weights)):
            excess = max(max_residual - residuals[k] - _f32(_LIBSVM_TOLERANCE), _f32(0))
            violation = excess * _f32(weights[k] > lower_bounds[k])
            scores[k] = violation * violation / max(_f32(1) - row_i[k], _f32(_MIN_CURVATURE))
        j = _find_argmax(scores)
        if scores[j] <= 0:
            break

        step = min(
            (max_residual - residuals[j]) / max(_f32(2) - _f32(2) * row_i[j], _f32(_MIN_CURVATURE)),
            upper_bounds[i] - weights[i],
            weights[j] - lower_bounds[j],
        )
        weights[i] = min(weights[i] + step, upper_bounds[i])
        weights[j] = max(weights[j] - step, lower_bounds[j])
        _compute_kernel_row(columns, j, row_j)
        for k in range(len(weights)):
            residuals[k] -= step * (row_i[k] - row_j[k])
    return float(max_residual)

"""Fitting a motion with one degree of freedom to poses that have covariances."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import FloatArray, Points, Poses, Twist, Vector

_MAX_ITERATION_COUNT = 8
_CONVERGENCE_TOLERANCE = 0.03  # Relative change of the cost
_INITIAL_DAMPING = 1e-5  # It also fixes the scale and the offset of the coordinates, which are arbitrary.
_MAX_REFINED_VARIANCE = 30  # After one step from the closed form, more would not make such a fit plausible.
_DAMPING_FACTOR = 30
_DIFFERENCE_STEP = 1e-6
_POSE_DIMENSION_COUNT = 6


class CurveType(Enum):
    """How a body's rotation and the path of its origin depend on one coordinate."""

    PRISMATIC = auto()  # No rotation, on a straight line
    REVOLUTE = auto()  # Rotation about a fixed axis
    SPINNING = auto()  # The same, with the origin on the axis
    UNIFORM = auto()  # Rotation about the origin, on a straight line: a free body with constant velocities


_FREE_PARAMETERS = {  # Indices into the reference pose's twist, followed by the curve's twist
    CurveType.PRISMATIC: np.r_[:6, 9:12],
    CurveType.REVOLUTE: np.r_[:12],
    CurveType.SPINNING: np.r_[:9],
    CurveType.UNIFORM: np.r_[:12],
}


class PoseSamples(NamedTuple):
    """Measured poses of a body."""

    poses: Poses  # (N, 4, 4)
    # (N, 6, 6) maps an error, as a rotation about the body's origin and a translation, to unit variance
    whitening: FloatArray


class MotionCurve(NamedTuple):
    """A pose as a function of a coordinate. The fields may have leading batch dimensions."""

    curve_type: CurveType
    rotation: FloatArray  # (3, 3) at coordinate 0
    position: Vector  # At coordinate 0
    twist: Twist  # The rotation vector and the origin's velocity, per unit of the coordinate

    def compute_poses(self, coordinates: FloatArray) -> tuple[FloatArray, Points]:
        """Return the (..., N, 3, 3) rotations and (..., N, 3) positions at (..., N) coordinates."""
        angular, linear = self.twist[..., None, :3], self.twist[..., None, 3:]
        rotations = _compute_rotations(coordinates[..., None] * angular)
        if self.curve_type is CurveType.REVOLUTE:
            radius = np.cross(linear, angular) / (angular * angular).sum(axis=-1, keepdims=True)
            offsets = np.matvec(rotations, radius) - radius
        else:
            offsets = coordinates[..., None] * linear
        return rotations @ self.rotation[..., None, :, :], self.position[..., None, :] + offsets


class CurveFit(NamedTuple):
    """A curve, and the nearest point on it for each of N samples."""

    curve: MotionCurve
    coordinates: FloatArray  # (N,)
    squared_errors: FloatArray  # (N,) in variances, as a mean over the dimensions of a pose

    def compute_variance(self, outlier_variance: float) -> float:
        """Return the mean of `squared_errors` under the Cauchy loss."""
        return float(outlier_variance * np.expm1(np.log1p(self.squared_errors / outlier_variance).mean()))


def fit_curve(curve_type: CurveType, samples: PoseSamples, outlier_variance: float) -> CurveFit:
    """Fit by Levenberg-Marquardt, with the Cauchy loss. An error of `outlier_variance` has half weight."""
    fit = project_samples(*_initialise_curve(curve_type, samples), samples)
    cost, damping = fit.compute_variance(outlier_variance), _INITIAL_DAMPING
    for _ in range(_MAX_ITERATION_COUNT):
        candidate = project_samples(*_compute_step(fit, samples, outlier_variance, damping), samples)
        candidate_cost = candidate.compute_variance(outlier_variance)
        is_converged = abs(candidate_cost - cost) <= _CONVERGENCE_TOLERANCE * cost
        if candidate_cost < cost:
            fit, cost = candidate, candidate_cost
        else:
            damping *= _DAMPING_FACTOR
        if is_converged or cost > _MAX_REFINED_VARIANCE:
            break
    return fit


def compute_motion_variance(samples: PoseSamples) -> float:
    """Return the spread of the poses about their mean, in the unit of `CurveFit.squared_errors`."""
    rotations, positions = samples.poses[:, :3, :3], samples.poses[:, :3, 3]
    errors = rotations @ _average_rotations(rotations, np.ones(len(rotations))).T
    sines = (errors - errors.mT)[:, [2, 0, 1], [1, 2, 0]] / 2  # Bounded, unlike a Gibbs vector
    residuals = np.matvec(samples.whitening, np.hstack([sines, positions - positions.mean(axis=0)]))
    return float(np.vecdot(residuals, residuals).mean()) / (_POSE_DIMENSION_COUNT - 1)


def project_samples(curve: MotionCurve, initial_coordinates: FloatArray, samples: PoseSamples) -> CurveFit:
    """Return each sample's coordinate and error after one Gauss-Newton step along the curve."""
    tangents = _compute_tangents(curve, initial_coordinates, samples)
    residuals = _compute_residuals(curve, initial_coordinates, samples)
    coordinates = initial_coordinates - np.vecdot(residuals, tangents) / np.vecdot(tangents, tangents)
    residuals = _compute_residuals(curve, coordinates, samples)
    return CurveFit(curve, coordinates, np.vecdot(residuals, residuals) / (_POSE_DIMENSION_COUNT - 1))


def _compute_step(
    fit: CurveFit, samples: PoseSamples, outlier_variance: float, damping: float
) -> tuple[MotionCurve, FloatArray]:
    """Return the curve and the coordinates after one damped Gauss-Newton step."""
    basis = np.eye(12)[_FREE_PARAMETERS[fit.curve.curve_type]]
    curves = _perturb_curve(fit.curve, np.vstack([np.zeros(12), _DIFFERENCE_STEP * basis]))
    residuals = _compute_residuals(curves, fit.coordinates, samples)
    jacobians = (residuals[1:] - residuals[0]) / _DIFFERENCE_STEP
    weights = 1 / (1 + fit.squared_errors / outlier_variance)
    curvatures = np.vecdot(jacobians, jacobians) @ weights
    # Each sample's coordinate is eliminated: it absorbs the component along the curve.
    tangents = _compute_tangents(fit.curve, fit.coordinates, samples)
    along = np.vecdot(jacobians, tangents) / np.vecdot(tangents, tangents)
    jacobians -= along[..., None] * tangents
    weighted = jacobians * weights[:, None]
    hessian = np.einsum("ink,jnk->ij", weighted, jacobians) + damping * np.diag(curvatures + 1)
    step = -np.linalg.solve(hessian, np.einsum("ink,nk->i", weighted, residuals[0]))
    return _perturb_curve(fit.curve, step @ basis), fit.coordinates - step @ along


def _initialise_curve(curve_type: CurveType, samples: PoseSamples) -> tuple[MotionCurve, FloatArray]:
    """Return a closed-form fit and its coordinates, which are angles unless the curve is prismatic."""
    rotations, positions = samples.poses[:, :3, :3], samples.poses[:, :3, 3]
    # Relative to the median, so that no single sample dominates
    precisions = np.linalg.svdvals(samples.whitening[:, :, :3])[:, 0] ** 2
    weights = np.minimum(precisions / np.median(precisions), 1)
    weights /= weights.sum()
    twist = np.zeros(6)
    if curve_type is CurveType.PRISMATIC:
        centre = positions.mean(axis=0)
        twist[3:] = np.linalg.eigh((positions - centre).T @ (positions - centre)).eigenvectors[:, -1]
        rotation = _average_rotations(rotations, weights)
        return MotionCurve(curve_type, rotation, centre, twist), (positions - centre) @ twist[3:]

    # The axis is the direction that is constant in the body's frame too.
    mean_rotation = np.einsum("n,nij->ij", weights, rotations)
    directions = np.linalg.svd(mean_rotation).U
    twist[:3] = axis = directions[:, 0]
    turned = rotations @ (rotations[weights.argmax()].T @ directions[:, 1])
    angles = np.unwrap(np.arctan2(turned @ np.cross(axis, directions[:, 1]), turned @ directions[:, 1]))
    turns = _compute_rotations(angles[:, None] * axis)
    rotation = _average_rotations(turns.mT @ rotations, weights)
    identities = np.broadcast_to(np.eye(3), turns.shape)
    offsets_per_velocity = angles[:, None, None] * identities
    if curve_type is CurveType.REVOLUTE:
        offsets_per_velocity = (turns - identities) @ np.cross(np.eye(3), axis).T
    design = np.concatenate(
        [identities, offsets_per_velocity * (curve_type is not CurveType.SPINNING)], axis=2
    )
    scales = np.sqrt(weights)[:, None]
    solution = np.linalg.lstsq(
        (scales[..., None] * design).reshape(-1, 6), (scales * positions).ravel(), 1e-9
    )[0]
    twist[3:] = solution[3:]
    return MotionCurve(curve_type, rotation, solution[:3], twist), angles


def _average_rotations(rotations: FloatArray, weights: FloatArray) -> FloatArray:
    left, _, right = np.linalg.svd(np.einsum("n,nij->ij", weights, rotations))
    return left * [1, 1, np.linalg.det(left @ right)] @ right


def _perturb_curve(curve: MotionCurve, steps: FloatArray) -> MotionCurve:
    rotation = _compute_rotations(steps[..., :3]) @ curve.rotation
    return MotionCurve(
        curve.curve_type, rotation, curve.position + steps[..., 3:6], curve.twist + steps[..., 6:]
    )


def _compute_residuals(curve: MotionCurve, coordinates: FloatArray, samples: PoseSamples) -> FloatArray:
    """Return (..., N, 6) whitened errors of the curve. A rotation's is its Gibbs vector, doubled."""
    rotations, positions = curve.compute_poses(coordinates)
    errors = rotations @ samples.poses[:, :3, :3].mT
    scales = 2 / np.maximum(1 + np.linalg.trace(errors), 1e-9)
    rotation_errors = scales[..., None] * (errors - errors.mT)[..., [2, 0, 1], [1, 2, 0]]
    return np.matvec(
        samples.whitening, np.concatenate([rotation_errors, positions - samples.poses[:, :3, 3]], axis=-1)
    )


def _compute_tangents(curve: MotionCurve, coordinates: FloatArray, samples: PoseSamples) -> FloatArray:
    """Return the (N, 6) whitened derivatives of the curve's pose by its coordinate."""
    twists = np.tile(curve.twist, (len(coordinates), 1))
    if curve.curve_type is CurveType.REVOLUTE:
        angular, linear = curve.twist[:3], curve.twist[3:]
        linear = linear - angular * (angular @ linear) / (angular @ angular)
        twists[:, 3:] = _compute_rotations(coordinates[:, None] * angular) @ linear
    return np.matvec(samples.whitening, twists)


def _compute_rotations(rotation_vectors: FloatArray) -> FloatArray:
    """Return (..., 3, 3) matrices for (..., 3) rotation vectors."""
    angles = np.maximum(np.linalg.norm(rotation_vectors, axis=-1), 1e-9)[..., None, None]
    skew = np.zeros((*rotation_vectors.shape, 3))
    skew[..., [2, 0, 1], [1, 2, 0]], skew[..., [1, 2, 0], [2, 0, 1]] = rotation_vectors, -rotation_vectors
    return np.eye(3) + np.sin(angles) / angles * skew + 2 * (np.sin(angles / 2) / angles) ** 2 * skew @ skew

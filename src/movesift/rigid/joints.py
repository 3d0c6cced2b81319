"""Revolute and prismatic joints, from a Bayesian comparison of motion models. See docs/bodies.md."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from movesift.core.frame import STATIC_BODY_ID
from movesift.rigid.config import DEFAULT_JOINT_CONFIG, JointConfig
from movesift.rigid.frame_selection import find_constrained_frames, select_spread_poses
from movesift.rigid.motion_curves import (
    CurveFit,
    CurveType,
    PoseSamples,
    compute_motion_variance,
    fit_curve,
    project_samples,
)
from movesift.rigid.tracker import TrackingResult
from movesift.runtime.arrays import BodyId, FloatArray, Indices, Poses

# Beyond the reference pose. A free body on a table has as many as a hinge, so neither is favoured.
_PARAMETER_COUNTS = {
    CurveType.PRISMATIC: 2,
    CurveType.SPINNING: 2,
    CurveType.REVOLUTE: 4,
    CurveType.UNIFORM: 4,
}
_JOINT_CURVE_TYPES = (CurveType.PRISMATIC, CurveType.SPINNING, CurveType.REVOLUTE)
_PROJECTION_COUNT = 3


class Joint(NamedTuple):
    """A joint with one degree of freedom.

    Attributes:
        parent: A body's ID, or 1 for the world.
        axis: A unit vector in the parent's frame. A revolute joint follows the right-hand rule.
        origin: In metres in the parent's frame: the point of the axis that is nearest to the child's origin.
        range: The observed positions, in radians or metres, relative to the first.
        residual_m: The RMS distance between the child's tracked origin and where the joint puts it.
    """

    parent: BodyId
    child: BodyId
    type: Literal["revolute", "prismatic"]
    axis: tuple[float, float, float]
    origin: tuple[float, float, float]
    range: tuple[float, float]
    residual_m: float


class _Track(NamedTuple):
    """The measured poses of a body, or those of the camera, from which the world's uncertainty comes."""

    frame_indices: Indices
    poses: Poses
    covariances: FloatArray  # (K, 6, 6) as in `PoseEstimate`
    is_camera: bool


class _Candidate(NamedTuple):
    parent: BodyId
    child: BodyId
    fit: CurveFit
    fitted_frame_indices: Indices
    cost: float  # The negative log posterior of the joint
    free_cost: float  # That of free motion


def find_joints(frames: Sequence[TrackingResult], config: JointConfig = DEFAULT_JOINT_CONFIG) -> list[Joint]:
    """Return the joints among the tracked bodies and the world. They form trees, with parents first."""
    body_ids = sorted({body_id for frame in frames for body_id in frame.bodies})
    tracks = {body_id: _collect_track(frames, body_id, config) for body_id in [STATIC_BODY_ID, *body_ids]}
    # A joint to the world comes first, because a link at rest would explain another's motion equally well.
    candidates = [_fit_joint(tracks, STATIC_BODY_ID, child, config) for child in body_ids]
    accepted = _reject_uniform_motions(tracks, candidates, config)
    unattached = set(body_ids) - {candidate.child for candidate in accepted}
    candidates = []
    for first, second in combinations(body_ids, 2):
        if {first, second} & unattached and (forward := _fit_joint(tracks, first, second, config)):
            candidates += [forward, _fit_joint(tracks, second, first, config)]
    links = _reject_uniform_motions(tracks, candidates, config)
    while links := [link for link in links if link.child in unattached]:
        if extensions := [link for link in links if link.parent not in unattached]:
            accepted.append(max(extensions, key=lambda link: link.free_cost - link.cost))
            unattached.remove(accepted[-1].child)
        else:  # The base of a mechanism that moves as a whole is the link with the simplest motion.
            costs = {
                parent: _compute_uniform_cost(tracks, parent, tracks[parent].frame_indices, config)
                for parent in sorted({link.parent for link in links})
            }
            unattached.remove(min(costs, key=costs.__getitem__))
    return [_describe_joint(tracks, candidate, config) for candidate in accepted]


def _collect_track(frames: Sequence[TrackingResult], body_id: BodyId, config: JointConfig) -> _Track:
    indices = find_constrained_frames(frames, body_id, config.selection)
    estimates = [frames[index].estimates[body_id] for index in indices]
    poses = np.reshape([estimate.pose for estimate in estimates], (-1, 4, 4))
    covariances = np.reshape([estimate.covariance for estimate in estimates], (-1, 6, 6))
    covariances[~np.isfinite(covariances).all(axis=(1, 2))] = np.diag(
        np.repeat(config.unknown_deviations, 3) ** 2
    )
    covariances += np.diag(np.repeat(config.min_deviations, 3) ** 2)
    return _Track(indices, poses, covariances, body_id == STATIC_BODY_ID)


def _compute_relative_samples(parent: _Track, child: _Track, frame_indices: Indices) -> PoseSamples:
    """Return parent_from_child in frames that both tracks have."""
    parent_rows, child_rows = (
        np.searchsorted(track.frame_indices, frame_indices) for track in (parent, child)
    )
    parent_poses, child_poses = parent.poses[parent_rows], child.poses[child_rows]
    adjoints = np.tile(np.eye(6), (len(frame_indices), 1, 1))  # From the parent's origin to the child's
    adjoints[:, 3:, :3] = np.cross(np.eye(3), (parent_poses - child_poses)[:, None, :3, 3])
    covariances = child.covariances[child_rows] + adjoints @ parent.covariances[parent_rows] @ adjoints.mT
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    if parent.is_camera:
        return PoseSamples(child_poses, whitening)
    whitening = (whitening.reshape(-1, 12, 3) @ parent_poses[:, :3, :3]).reshape(-1, 6, 6)
    return PoseSamples(np.linalg.inv(parent_poses) @ child_poses, whitening)


def _select_shared_frames(parent: _Track, child: _Track, config: JointConfig) -> Indices:
    shared, parent_rows, child_rows = np.intersect1d(
        parent.frame_indices, child.frame_indices, return_indices=True
    )
    poses = child.poses[child_rows]
    if not parent.is_camera:
        poses = np.linalg.inv(parent.poses[parent_rows]) @ poses
    return shared[select_spread_poses(poses, config.max_sample_count, config.selection)]


def _fit_joint(
    tracks: dict[BodyId, _Track], parent: BodyId, child: BodyId, config: JointConfig
) -> _Candidate | None:
    """Return the best joint, if it explains the poses better than a motion that deviates from it freely."""
    frame_indices = _select_shared_frames(tracks[parent], tracks[child], config)
    if len(frame_indices) < config.min_sample_count:
        return None
    samples = _compute_relative_samples(tracks[parent], tracks[child], frame_indices)
    motion_variance = compute_motion_variance(samples)
    fits = [fit_curve(curve_type, samples, config.outlier_variance) for curve_type in _JOINT_CURVE_TYPES]
    costs = [_compute_cost(fit, motion_variance, config) - config.prior_log_odds for fit in fits]
    fit, joint_cost = fits[np.argmin(costs)], min(costs)
    free_variance = _estimate_noise_variance(fit, config) + config.free_variance_fraction * motion_variance
    free_cost = _compute_cost(fit, motion_variance, config, free_variance)
    return (
        _Candidate(parent, child, fit, frame_indices, joint_cost, free_cost)
        if joint_cost < free_cost
        else None
    )


def _reject_uniform_motions(
    tracks: dict[BodyId, _Track], candidates: Sequence[_Candidate | None], config: JointConfig
) -> list[_Candidate]:
    """Over a short arc, a free body with constant velocities deviates little from a joint."""
    return [
        candidate
        for candidate in candidates
        if candidate
        and candidate.cost
        < _compute_uniform_cost(tracks, candidate.child, candidate.fitted_frame_indices, config)
    ]


def _compute_uniform_cost(
    tracks: dict[BodyId, _Track], body_id: BodyId, frame_indices: Indices, config: JointConfig
) -> float:
    """Return the cost of a straight path with a proportional rotation, in the world."""
    frame_indices = np.intersect1d(frame_indices, tracks[STATIC_BODY_ID].frame_indices)
    if len(frame_indices) < config.min_sample_count:
        return np.inf
    frame_indices = frame_indices[:: -(-len(frame_indices) // config.max_sample_count)]
    samples = _compute_relative_samples(tracks[STATIC_BODY_ID], tracks[body_id], frame_indices)
    fit = fit_curve(CurveType.UNIFORM, samples, config.outlier_variance)
    return _compute_cost(fit, compute_motion_variance(samples), config)


def _compute_cost(
    fit: CurveFit, motion_variance: float, config: JointConfig, variance: float | None = None
) -> float:
    """Return the negative log evidence, if the poses scatter about the curve with `variance`, or with noise.

    Each parameter has a prior that is as wide as the motion.
    """
    noise_variance = variance or _estimate_noise_variance(fit, config)
    misfit = np.log(noise_variance) + max(fit.compute_variance(config.outlier_variance) / noise_variance, 1)
    occam_term = _PARAMETER_COUNTS[fit.curve.curve_type] * np.log1p(motion_variance / noise_variance)
    return float(config.independent_value_count * misfit + occam_term) / 2


def _estimate_noise_variance(fit: CurveFit, config: JointConfig) -> float:
    """In units of the reported covariances, which bound the noise and may overstate it."""
    return float(np.clip(fit.compute_variance(config.outlier_variance), *config.noise_variance_range))


def _describe_joint(tracks: dict[BodyId, _Track], candidate: _Candidate, config: JointConfig) -> Joint:
    """The range and the residual come from all shared frames that are not outliers."""
    parent, child, fit = tracks[candidate.parent], tracks[candidate.child], candidate.fit
    frame_indices = np.intersect1d(parent.frame_indices, child.frame_indices)
    samples = _compute_relative_samples(parent, child, frame_indices)
    curve, coordinates = fit.curve, np.interp(frame_indices, candidate.fitted_frame_indices, fit.coordinates)
    for _ in range(_PROJECTION_COUNT):
        _, coordinates, squared_errors = project_samples(curve, coordinates, samples)
    is_inlier = squared_errors <= max(config.outlier_variance, float(np.median(squared_errors)))
    coordinates = coordinates[is_inlier]
    _, positions = curve.compute_poses(coordinates)
    residual_m = np.sqrt(((positions - samples.poses[is_inlier, :3, 3]) ** 2).sum(axis=1).mean())

    is_prismatic = curve.curve_type is CurveType.PRISMATIC
    direction = curve.twist[3:] if is_prismatic else curve.twist[:3]
    travel = (coordinates - coordinates[0]) * np.linalg.norm(direction)
    sign = 1 if travel.max() >= -travel.min() else -1
    origin = (
        positions[0]
        if is_prismatic
        else curve.position + np.cross(direction, curve.twist[3:]) / (direction @ direction)
    )
    return Joint(
        parent=candidate.parent,
        child=candidate.child,
        type="prismatic" if is_prismatic else "revolute",
        axis=tuple((sign * direction / np.linalg.norm(direction)).tolist()),
        origin=tuple(origin.tolist()),
        range=(float((sign * travel).min()) + 0.0, float((sign * travel).max())),
        residual_m=float(residual_m),
    )

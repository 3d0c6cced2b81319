"""The M step: coarse-to-fine alignment of a template, by geometric, photometric and silhouette residuals."""

from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose, orthonormalise_pose, pose_to_twist, twist_to_pose
from movesift.rigid.registration import gauss_newton
from movesift.rigid.registration.config import DEFAULT_ALIGNMENT_CONFIG, AlignmentConfig
from movesift.rigid.registration.gauss_newton import ACCUMULATOR_COUNT, TERM_COUNT, Accumulator, Term
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.registration.templates import Template
from movesift.runtime.arrays import FloatArray, Pose

COARSEST_LEVEL = 9  # Beyond any pyramid. Level indices are clamped to the levels that exist.


class RegistrationResult(NamedTuple):
    """A pose and its quality. Ratios are of the template's surface points, unless stated otherwise."""

    camera_from_body: Pose
    visible_ratio: float  # Neither occluded nor outside the image
    inlier_ratio: float
    inlier_area_ratio: float  # Of the visible surface area
    free_space_ratio: float  # In space that the frame observes to be empty
    silhouette_match_ratio: float  # Of the silhouette points: those near a depth edge
    information: FloatArray  # (6, 6) of a Gauss-Newton step
    information_noise_floor: float  # The information that noise alone would give
    log_residual: float  # The sum of the logarithms of the mean geometric and photometric residuals

    @property
    def score(self) -> float:
        """A ranking of the registrations of one template. Higher is better."""
        penalty = DEFAULT_ALIGNMENT_CONFIG.outlier_penalty * (self.visible_ratio - self.inlier_ratio)
        return self.inlier_ratio - self.free_space_ratio - penalty


def align_template(
    template: Template,
    pyramid: RgbdPyramid,
    initial_camera_from_body: Pose,
    *,
    finest_level: int = 0,
    coarsest_level: int = COARSEST_LEVEL,
    config: AlignmentConfig = DEFAULT_ALIGNMENT_CONFIG,
) -> RegistrationResult:
    """Refine a (4, 4) pose from `coarsest_level` to `finest_level`, as far as both inputs have the levels."""
    last_level = min(len(template.levels), len(pyramid.levels)) - 1
    depth_weight = config.body_depth_weight
    if not template.is_body:
        depth_weight = np.interp(pyramid.peak_speed_px, config.blur_speeds_px, config.world_depth_weights)
    normal_gain = config.body_normal_gain * template.is_body
    pose = initial_camera_from_body.copy()
    scales = np.array([*config.initial_scales, 1.0])
    block = gauss_newton.allocate_block()
    system = np.empty((7, 7))
    sums = np.empty(ACCUMULATOR_COUNT)
    for index in range(min(coarsest_level, last_level), min(finest_level, last_level) - 1, -1):
        pixels, intrinsics = pyramid.levels[index]
        parameters = np.array(
            [*intrinsics, pyramid.depth_noise, pyramid.depth_noise_floor, depth_weight, normal_gain],
            np.float32,
        )
        target = (pixels, parameters, pyramid.has_colour)
        gauss_newton.optimise_pose(
            template.levels[index],
            target,
            template.centroid,
            template.rms_radius,
            config.body_converged_step_px if template.is_body else config.world_converged_step_px,
            pose,
            scales,
            block,
            system,
            sums,
        )
        scales[:TERM_COUNT] *= config.level_scale_growth
    return _build_result(orthonormalise_pose(pose), system[:6, :6], sums.tolist(), template.is_body, config)


def remove_degenerate_motion(
    result: RegistrationResult,
    template: Template,
    prior_camera_from_body: Pose,
    config: AlignmentConfig = DEFAULT_ALIGNMENT_CONFIG,
) -> tuple[Pose, FloatArray]:
    """Undo the motion since `prior_camera_from_body` in the directions that the data does not constrain.

    Returns:
        camera_from_body: (4, 4) transform, in metres.
        degenerate_twists: (K, 6) unit twists about the template's centroid, in the camera's axes.
    """
    directions = _find_degenerate_directions(result, template, config)
    if not len(directions):
        return result.camera_from_body, directions
    step_from_twist = np.repeat([template.rms_radius, 1], 3)
    centre = prior_camera_from_body[:3, :3] @ template.centroid + prior_camera_from_body[:3, 3]
    motion = result.camera_from_body @ invert_pose(prior_camera_from_body)
    step = pose_to_twist(motion, centre) * step_from_twist

    has_rotation = np.linalg.norm(directions[:, :3]) > config.min_degenerate_rotation
    weights = np.repeat([config.rotation_penalty if has_rotation else 1, 1], 3)
    step -= directions.T @ np.linalg.lstsq((directions * weights).T, step * weights)[0]
    camera_from_body = twist_to_pose(step / step_from_twist, centre) @ prior_camera_from_body
    twists = directions / step_from_twist
    return camera_from_body, twists / np.linalg.norm(twists, axis=1, keepdims=True)


def _find_degenerate_directions(
    result: RegistrationResult, template: Template, config: AlignmentConfig
) -> FloatArray:
    """Return the (K, 6) step directions whose information does not exceed the noise floor."""
    # Noise gives a direction information in proportion to how far it displaces the points.
    rotation = result.camera_from_body[:3, :3]
    covariance = rotation @ template.covariance @ rotation.T / template.rms_radius**2
    displacement_metric = np.eye(6)
    displacement_metric[:3, :3] = (1 + config.metric_regularisation) * np.eye(3) - covariance
    whitening = np.linalg.inv(np.linalg.cholesky(displacement_metric))
    eigenvalues, eigenvectors = np.linalg.eigh(whitening @ result.information @ whitening.T)
    return eigenvectors[:, eigenvalues <= result.information_noise_floor].T @ whitening


def _build_result(
    camera_from_body: Pose, information: FloatArray, sums: list[float], is_body: bool, config: AlignmentConfig
) -> RegistrationResult:
    """Convert the solver's `sums` to ratios."""
    surface_count = max(sums[Accumulator.SURFACE_COUNT], 1e-9)
    geometric_count, photometric_count, silhouette_count = sums[Accumulator.RESIDUAL_COUNT :]
    untextured = max(1 - config.points_per_textured_point * photometric_count / (geometric_count + 1), 0)
    noise_gain = 1 + config.untextured_noise_gain * untextured * is_body
    mean_residuals = [
        (sums[Accumulator.RESIDUAL_SUM + term] + 1e-3) / (sums[Accumulator.RESIDUAL_COUNT + term] + 1)
        for term in (Term.GEOMETRIC, Term.PHOTOMETRIC)
    ]
    return RegistrationResult(
        camera_from_body=camera_from_body,
        visible_ratio=sums[Accumulator.VISIBLE_COUNT] / surface_count,
        inlier_ratio=sums[Accumulator.INLIER_COUNT] / surface_count,
        inlier_area_ratio=sums[Accumulator.INLIER_AREA] / (sums[Accumulator.VISIBLE_AREA] + 1e-9),
        free_space_ratio=sums[Accumulator.FREE_SPACE_COUNT] / surface_count,
        silhouette_match_ratio=(silhouette_count + 1) / (sums[Accumulator.SILHOUETTE_COUNT] + 1),
        information=information,
        information_noise_floor=sums[Accumulator.NOISE_INFORMATION] * noise_gain,
        log_residual=float(np.log(mean_residuals).sum()),
    )

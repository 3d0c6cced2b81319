"""The tuned thresholds of registration. Those of the solver are in `gauss_newton.GaussNewtonConfig`.

A `noise_ratio` is a multiple of the measured depth noise, `RgbdPyramid.depth_noise`. Luminance is in [0, 1].
"""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class PyramidConfig:
    """Thresholds for building an RGB-D pyramid and for estimating its depth noise."""

    # Approximate size of level 0, so that run time and pixel thresholds do not depend on the sensor.
    working_pixel_count: int = 320 * 240
    # Shorter side of the coarsest level. A smaller image has too few points to constrain a pose.
    min_level_size_px: int = 24
    # Metres of depth per lateral metre. Steeper neighbours are on different surfaces, and are not averaged.
    max_depth_slope: float = 7.0
    # Added to that limit for raw depth, so that noise is not taken for a discontinuity.
    filter_noise_ratio: float = 4.0
    # The same for normals, which are computed from smoothed depth.
    normal_noise_ratio: float = 3.0

    # Image rows that are sampled for the noise estimate, which bounds its cost.
    noise_row_count: int = 24
    # Fewer second differences than this give no usable estimate.
    min_noise_sample_count: int = 10
    # Fraction of the second differences that is averaged. The largest are depth edges.
    noise_inlier_fraction: float = 0.8
    # That trimmed mean, in standard deviations of the noise.
    trimmed_mean_noise_ratio: float = 1.4
    # At a depth of 1 m. Noise-free input would otherwise make the tolerances zero.
    min_depth_noise_m: float = 3e-4


DEFAULT_PYRAMID_CONFIG = PyramidConfig()


@dataclass(frozen=True)
class DepthNoiseConfig:
    """Measuring the depth noise between frames."""

    sample_step_px: int = 8  # Bounds the cost of a measurement.
    min_sample_count: int = 50  # With fewer, a median is unreliable.
    max_luminance_change: float = 0.006  # Of a sample, which is then unlikely to have moved
    near_fraction: float = 0.25  # Of the samples. The nearest give the noise floor.
    quantile: float = 0.3  # Of absolute differences. It is low, since undetected movers add large ones.
    # With it, noise that is independent between pixels is about what one image shows.
    noise_to_quantile_ratio: float = 1.7
    max_floor_m: float = 0.0015  # More than any sensor's. A larger floor is an undetected near mover.
    averaged_frame_count: int = 10  # So that one badly registered frame does not set the noise
    interval_frames: int = 5  # Between later measurements. The noise changes only with the scene.


DEFAULT_DEPTH_NOISE_CONFIG = DepthNoiseConfig()


class TemplateConfig(NamedTuple):
    """Thresholds for selecting the points of a template."""

    # At level 0. Fewer surface points do not constrain a pose.
    min_point_count: int = 25
    # At the other levels, which are optional and can misdirect the search if they are sparse.
    min_coarse_point_count: int = 50
    # The point budget halves with each level, down to this, so that coarse levels stay well constrained.
    min_point_budget: int = 300
    # Surface points per silhouette point in the budget. A silhouette point costs a line search.
    surface_points_per_silhouette_point: int = 4
    # World points are weighted by (depth / median depth)**2, up to this: the farthest are the noisiest.
    max_depth_weight: float = 1.5

    # Metres of depth per lateral metre at a silhouette. A lower limit would include steep surfaces.
    silhouette_depth_slope: float = 2 * DEFAULT_PYRAMID_CONFIG.max_depth_slope
    # Added to that limit, so that noise is not taken for a silhouette.
    silhouette_noise_ratio: float = 6.0
    # No silhouette within 1/n of the image size from its border, where the sensor's coverage may end.
    border_margin_divisor: int = 16
    # Of the summed offsets to the background pixels in a 5x5 window. A shorter sum has no clear direction.
    min_outward_length_px: float = 8.0

    # Luminance per pixel. A weaker gradient may be noise, which would be taken for texture.
    min_texture_gradient: float = 0.007
    # Added per unit of luminance and of normal change: shading on a curved body does not rotate with it.
    shading_gradient_gain: float = 0.06


DEFAULT_TEMPLATE_CONFIG = TemplateConfig()


@dataclass(frozen=True)
class AlignmentConfig:
    """Thresholds for coarse-to-fine alignment and for detecting degenerate motion."""

    # Robust scales in depth sigmas, luminance and pixels. They are wide, as the initial pose is inexact.
    initial_scales: tuple[float, float, float] = (4.0, 0.08, 1.5)
    # Factor on the scales between levels, because residuals are larger at a finer resolution.
    level_scale_growth: float = 1.5
    # Of depth residuals relative to photometric ones. A wide scene's depth distortion does not average out,
    # and shifts the camera along a wall by centimetres. So depth counts for more only as colour blurs.
    world_depth_weights: tuple[float, float] = (0.15, 0.5)
    blur_speeds_px: tuple[float, float] = (6, 9)
    # The same for a body, over whose small extent the distortion matters less.
    body_depth_weight: float = 0.6
    # Widens the normal distance of a match, per squared depth noise in pixel widths, so that noise does not
    # make a body fit as badly as a person. The world has none: wrong poses of a floor would match too.
    body_normal_gain: float = 2.0
    # A smaller step is not worth another iteration. The world's errors add up over its keyframes.
    world_converged_step_px: float = 0.03
    body_converged_step_px: float = 0.08
    # Score lost per visible outlier, where an inlier gains 1. Occluded points are then preferred to outliers.
    outlier_penalty: float = 0.3

    # Relative increase of an untextured body's noise floor. A small curved body's normals are also biased.
    untextured_noise_gain: float = 1.7
    # That increase falls to zero when one in this many points is textured, since texture then fixes the pose.
    points_per_textured_point: float = 4.0
    # Unitless. Keeps the displacement metric positive definite for collinear points.
    metric_regularisation: float = 0.01
    # Norm of the degenerate directions' rotational part. Below it they count as pure translations.
    min_degenerate_rotation: float = 0.5
    # Cost of rotation relative to translation. A cylinder that slides would otherwise be reported to roll.
    rotation_penalty: float = 10.0


DEFAULT_ALIGNMENT_CONFIG = AlignmentConfig()


@dataclass(frozen=True)
class RollingShutterConfig:
    """Thresholds for estimating and rectifying the readout time and the colour lag."""

    # A smaller distortion is not worth resampling the pyramid.
    min_distortion_px: float = 0.4
    # Lower bound on |normal . ray| in depth extrapolation, which diverges at grazing incidence.
    min_incidence: float = 0.2

    # Difference in image speed between two frames. With less, both are distorted alike and show no delay.
    min_flow_difference_px_per_frame: float = 3.0
    # Of the finite differences. With a small step, the noise of the residual would dominate them.
    probe_step_frames: float = 0.3
    # Weight of the prior of zero delay, in log residual per frame squared. It damps the first updates.
    prior_curvature: float = 0.3
    # Factor on the accumulated curvature at each update, so that early, poor measurements lose weight.
    curvature_decay: float = 0.9
    # A measurement costs five alignments and the delays are constant, so estimation stops after this many.
    max_measurement_count: int = 40
    # With fewer measurements, the estimate is too uncertain to be reported as significant.
    min_measurement_count: int = 20
    # A shorter delay does not justify processing frames again.
    min_significant_delay_frames: float = 0.2


DEFAULT_ROLLING_SHUTTER_CONFIG = RollingShutterConfig()

"""The tuned thresholds of labelling. Those in `residuals` and `masks` are defined next to their kernels.

A cost is per pixel, on a scale from 0 for a match to 1 for a free-space violation. A `noise_ratio` is a
multiple of the measured depth noise, `RgbdPyramid.depth_noise`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from movesift.rigid.registration.config import DEFAULT_PYRAMID_CONFIG


class SurfelConfig(NamedTuple):
    """Thresholds for the edges of the surfel graph. A normal distance is |n1 - n2|^2."""

    # Metres of depth per lateral metre. Steeper neighbours are on different surfaces, and get no edge.
    max_depth_slope: float = DEFAULT_PYRAMID_CONFIG.max_depth_slope
    # Added to that limit, so that noise is not taken for a discontinuity.
    discontinuity_noise_ratio: float = 4.0

    # Stereo depth has holes within surfaces. A wider gap may be one between objects.
    max_hole_px: int = 6

    # Normal distance that halves the affinity at a concave crease, where separate objects meet.
    concave_normal_distance: float = 0.06
    # Error of a normal per unit of relative depth noise. It widens that distance, as noise mimics creases.
    normal_noise_ratio: float = 60.0
    # The same at a convex crease, which is usually within one object.
    convex_normal_distance: float = 4.0
    # Factor on the affinity at the sharpest crease, so that no cut is free.
    min_crease_affinity: float = 0.05
    # Luminance difference that counts as an edge. It is wide, because shading changes luminance.
    luminance_scale: float = 0.25
    # The same for the squared chroma difference, which shading does not change.
    squared_chroma_scale: float = 0.01
    # Factor on the affinity at the strongest colour edge. It is high, because texture has edges too.
    min_colour_affinity: float = 0.5
    # Above this an edge is within one smooth patch. Colour alone cannot bring an affinity below it.
    min_smooth_affinity: float = 0.3


DEFAULT_SURFEL_CONFIG = SurfelConfig()


@dataclass(frozen=True)
class DataTermConfig:
    """Thresholds for combining the residuals against several reference frames into unary costs."""

    # Of the outlier label. It is between a match and a violation, so it wins only where no motion fits.
    outlier_cost: float = 0.5
    # Of the world label where no reference observes a surfel. New surface defaults to the world.
    unobserved_world_cost: float = 0.25
    # The same for a body. It exceeds `outlier_cost`, so that a body does not grow without evidence.
    unobserved_body_cost: float = 0.55
    # Weight of that cost, in reference frames. It decides only where observations are lacking.
    prior_weight: float = 0.2
    # Upper bound on the adaptive depth tolerance of the world, so that real motion cannot inflate it.
    max_world_tolerance_sigmas: float = 12.0
    # A body's is tighter, or one motion could explain two bodies.
    max_body_tolerance_sigmas: float = 6.0

    # The sampling lattice may miss a surfel with fewer pixels, so it gets an extra sample.
    small_surfel_pixel_count: int = 14
    # For fewer samples, a second core saves less than the handover costs.
    min_parallel_sample_count: int = 5000


DEFAULT_DATA_TERM_CONFIG = DataTermConfig()


@dataclass(frozen=True)
class GraphCutConfig:
    """Thresholds for inference in the Markov random field."""

    # Passes over all pairs of labels. Bounds the time if swaps keep changing labels.
    max_sweeps: int = 3
    # Natural logarithm of the smallest relative weight. Keeps float32 weights from underflowing.
    min_log_weight: float = -30.0


DEFAULT_GRAPH_CUT_CONFIG = GraphCutConfig()


@dataclass(frozen=True)
class MotionBlurConfig:
    """The tolerances for the blur and the drift of a moving camera."""

    # In frame periods. The true exposure time is not recorded.
    exposure_periods: float = 0.1
    # A wider tolerance would hide the motion of bodies.
    max_blur_px: float = 3
    # Keyframes bound the error of the camera's position.
    max_drift_m: float = 0.02


DEFAULT_MOTION_BLUR_CONFIG = MotionBlurConfig()

"""The depth tolerances and the exposure gain between two frames, from quantiles of a subsample's errors."""

from typing import NamedTuple

from numpy import float32 as f32

from movesift.runtime.arrays import FloatArray
from movesift.runtime.jit import kernel


class CalibrationConfig(NamedTuple):
    """A sigma is the expected depth error; luminance is in [0, 1]."""

    sample_count: int = 256  # Bounds the cost of calibration
    min_match_count: int = 20  # With fewer, the medians are unreliable.
    max_match_sigmas: float = 12.0  # A larger error is a mismatch, and would bias the medians.
    default_tolerance_sigmas: float = 4.0  # Without calibration
    min_tolerance_sigmas: float = 3.0  # Less would reject ordinary noise.
    tolerance_to_median_ratio: float = 4.5  # About three standard deviations of a normal distribution
    max_exposure_gain: float = 2.0  # A larger factor, either way, is a mismatch rather than exposure.
    unchanged_luminance: float = 0.012  # Where luminance has changed less, depth errors are noise...
    unchanged_quantile: float = 0.9  # ...so this quantile of them is measured,
    tolerance_to_quantile_ratio: float = 2.5  # which sets their tolerance,
    max_unchanged_tolerance_ratio: float = 6.0  # up to this multiple of the usual one.
    bisection_count: int = 12  # Resolves a quantile to 1/4096 of its range


CALIBRATION_CONFIG = CalibrationConfig()


@kernel
def calibrate_errors(errors: FloatArray, count: int, max_tolerance: float) -> tuple[float, float, float]:
    """Return the depth tolerance in sigmas, that for unchanged colour, and the reference's exposure gain.

    Args:
        errors: (4, N) rows of depth errors in sigmas, luminance ratios, luminances, and scratch space.
        count: The number of valid columns.
        max_tolerance: Upper bound on the first tolerance.
    """
    config = CALIBRATION_CONFIG
    depth_errors, ratios, luminances, weights = errors[0], errors[1], errors[2], errors[3]
    match_count = 0
    for i in range(count):
        weights[i] = depth_errors[i] < config.max_match_sigmas
        match_count += depth_errors[i] < config.max_match_sigmas
    if match_count < config.min_match_count:
        return config.default_tolerance_sigmas, config.default_tolerance_sigmas, 1.0
    median_error = _find_quantile(depth_errors, weights, count, 0.5, config.max_match_sigmas)
    tolerance = max(config.min_tolerance_sigmas, config.tolerance_to_median_ratio * median_error)
    tolerance = min(tolerance, max_tolerance)
    gain = _find_quantile(ratios, weights, count, 0.5, config.max_exposure_gain)
    gain = max(gain, 1 / config.max_exposure_gain)

    for i in range(count):
        weights[i] = abs(ratios[i] / gain - 1) * luminances[i] < config.unchanged_luminance
    max_tail = config.max_unchanged_tolerance_ratio * tolerance / config.tolerance_to_quantile_ratio
    tail = _find_quantile(depth_errors, weights, count, config.unchanged_quantile, max_tail)
    return tolerance, max(config.tolerance_to_quantile_ratio * tail, tolerance), gain


@kernel
def _find_quantile(
    values: FloatArray, weights: FloatArray, count: int, fraction: float, upper: float
) -> float:
    """Return a weighted quantile, clipped to [0, `upper`]. Bisection compiles far faster than a sort."""
    lower = 0.0
    for _ in range(CALIBRATION_CONFIG.bisection_count):
        middle, balance = (lower + upper) / 2, f32(0)
        for i in range(count):
            balance += weights[i] * (f32(values[i] < f32(middle)) - f32(fraction))
        lower, upper = (middle, upper) if balance < 0 else (lower, middle)
    return (lower + upper) / 2

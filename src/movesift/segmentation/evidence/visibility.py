"""Ray visibility votes: did a ray of a reference frame end at a point's position, or pass through it?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.geometry.points import subsample_rows
from movesift.geometry.range_image import NO_RETURN, UNSCANNED, RangeImage, project_to_grid
from movesift.runtime.arrays import FloatArray, Indices, Points, Pose
from movesift.runtime.jit import inline, kernel
from movesift.segmentation.evidence.config import VisibilityConfig
from movesift.segmentation.evidence.votes import Vote, Votes

type _Pixels = NDArray[np.uint32]  # Each holds a direct range and a clear range, in `AngularGrid.range_unit`

_DIRECT_SHIFT = 0
_CLEAR_SHIFT = 16
_RANGE_MASK = 0xFFFF
_NOISE_SAMPLE_COUNT = 500
_f32 = np.float32


class VisibilityTolerance(NamedTuple):
    """How far two frames may disagree about a static surface."""

    range_m: float  # Along a ray
    lateral_m: float = 0.0  # Across it. Zero if the sensor has not moved, and so repeats its rays.
    angle_rad: float = 0.0  # Across it
    has_quadratic_noise: bool = False  # Noise grows with the squared range, at a rate that is measured.


class PosedRangeImage(NamedTuple):
    """The range image of one scanner in one frame."""

    image: RangeImage
    viewpoint_from_local: Pose


def classify_visibility(
    range_images: Sequence[PosedRangeImage],
    points: Points,
    tolerance: VisibilityTolerance,
    votes: Votes,
    config: VisibilityConfig,
) -> None:
    """Write one reference frame's vote on each point. An occupied vote of any scanner overrides the others.

    Args:
        range_images: One for each scanner of the reference frame.
        points: (N, 3) float32, in the local frame.
        votes: (N,) output.
    """
    _classify_by_image(range_images[0], points, tolerance, votes, config)
    for range_image in range_images[1:]:
        other_votes = np.empty_like(votes)
        _classify_by_image(range_image, points, tolerance, other_votes, config)
        is_occupied = (votes == Vote.OCCUPIED.value) | (other_votes == Vote.OCCUPIED.value)
        votes[:] = np.where(is_occupied, Vote.OCCUPIED.value, np.maximum(votes, other_votes))


def _classify_by_image(
    range_image: PosedRangeImage,
    points: Points,
    tolerance: VisibilityTolerance,
    votes: Votes,
    config: VisibilityConfig,
) -> None:
    image, viewpoint_from_local = range_image
    grid = image.grid
    pixel_indices, ranges = project_to_grid(grid, points, viewpoint_from_local)
    linear, quadratic = config.range_tolerance_fraction, 0.0
    if tolerance.has_quadratic_noise:
        linear += config.depth_drift_fraction
        quadratic = _estimate_quadratic_noise(image, pixel_indices, ranges, config)
    _vote_on_points(
        image.pixels,
        pixel_indices,
        ranges,
        (tolerance.range_m / grid.range_unit, linear, quadratic),
        (tolerance.lateral_m / grid.range_unit, tolerance.angle_rad, grid.column_count / (2 * np.pi)),
        config.max_search_radius_pixels,
        config.reliable_range_fraction * image.max_range,
        np.empty(len(pixel_indices), np.uint32),
        votes,
    )


def _estimate_quadratic_noise(
    image: RangeImage, pixel_indices: Indices, ranges: FloatArray, config: VisibilityConfig
) -> float:
    """Return the margin per squared range, from the points that lie roughly on the image's surface."""
    pixels = image.pixels.take(subsample_rows(pixel_indices, _NOISE_SAMPLE_COUNT))
    ranges = subsample_rows(ranges, len(pixels))
    residuals = np.abs((pixels & _RANGE_MASK) - ranges)
    errors = np.sort((residuals / (ranges**2 + 1))[residuals < config.max_noise_residual_fraction * ranges])
    # Two thirds of normally distributed errors are within about one standard deviation.
    return float(config.noise_multiplier * errors[len(errors) * 2 // 3] if len(errors) else 0)


@kernel
def _vote_on_points(
    image: _Pixels,
    pixel_indices: Indices,
    ranges: FloatArray,
    margin_coefficients: tuple[float, float, float],
    lateral_terms: tuple[float, float, float],
    max_search_radius: int,
    reliable_range: float,
    pixels: _Pixels,
    votes: Votes,
) -> None:
    """Vote on each projected point. Lengths are in range units, and `pixels` is scratch space."""
    for i in range(len(pixel_indices)):
        pixels[i] = image[min(np.uint32(pixel_indices[i]), np.uint32(len(image) - 1))]
    constant, linear, quadratic = margin_coefficients
    lateral = lateral_terms[0]
    polynomial = np.float32(constant), np.float32(linear), np.float32(quadratic)
    shift = _CLEAR_SHIFT if lateral else _DIRECT_SHIFT
    _compare_ranges(pixels, ranges, shift, polynomial, np.float32(reliable_range), votes)
    if lateral:
        count = np.uint32(0)
        for i in range(len(votes)):  # `pixels` now lists the points whose vote is free or unmatched.
            pixels[count] = i
            count = np.uint32(count + (votes[i] >= Vote.UNMATCHED.value))
        _retract_near_misses(
            image,
            pixel_indices,
            ranges,
            pixels[:count],
            polynomial[0],
            lateral_terms,
            max_search_radius,
            votes,
        )


@inline
def _compare_ranges(
    pixels: _Pixels,
    ranges: FloatArray,
    shift: int,
    polynomial: tuple[np.float32, ...],
    reliable_range: np.float32,
    votes: Votes,
) -> None:
    """`shift` selects the half of a pixel that bounds free space. The margin is a `polynomial` in range."""
    for i in range(len(pixels)):
        free_bits = np.int32(pixels[i] >> np.uint32(shift & 31) & _RANGE_MASK)
        hit_range, free_range = np.float32(np.int32(pixels[i] & _RANGE_MASK)), np.float32(free_bits)
        distance = ranges[i]
        margin = polynomial[0] + (polynomial[1] + polynomial[2] * distance) * distance
        residual = min(abs(hit_range - distance), abs(free_range - distance))
        is_occupied = (residual < margin) & (hit_range != _f32(UNSCANNED))
        is_occupied &= distance + margin < _f32(NO_RETURN)  # Larger ranges saturate at that code.
        is_free = (free_range > distance + margin) & (free_bits & 1 == 0)
        is_unmatched = (hit_range > distance + margin) & (distance < reliable_range)
        vote = _f32(Vote.UNMATCHED.value) if is_unmatched else _f32(Vote.UNOBSERVED.value)
        vote = _f32(Vote.FREE.value) if is_free else vote  # Floats keep all vector lanes 32 bits wide.
        votes[i] = np.int32(_f32(Vote.OCCUPIED.value) if is_occupied else vote)


@inline
def _retract_near_misses(
    image: _Pixels,
    pixel_indices: Indices,
    ranges: FloatArray,
    point_indices: Indices,
    range_tolerance: np.float32,
    lateral_terms: tuple[float, float, float],
    max_search_radius: int,
    votes: Votes,
) -> None:
    """Retract a free or unmatched vote if a return lies next to the point, within the error of the poses."""
    lateral, angle, pixels_per_radian = _f32(lateral_terms[0]), _f32(lateral_terms[1]), _f32(lateral_terms[2])
    for i in point_indices:
        radius = int(
            min((lateral / (ranges[i] + _f32(1)) + angle) * pixels_per_radian, _f32(max_search_radius))
        )
        margin = range_tolerance + _f32(2) * (lateral + angle * ranges[i])
        low, high = np.int32(ranges[i] - margin) + 1, np.int32(ranges[i] + margin)
        width = np.uint32(max(int(high - low), 0))
        for j in range(max(pixel_indices[i] - radius, 0), min(pixel_indices[i] + radius + 1, len(image))):
            if np.uint32(np.int64(image[np.uint64(j)] >> _CLEAR_SHIFT) - low) < width:  # Wraps below `low`
                votes[i] = Vote.UNOBSERVED.value
                break

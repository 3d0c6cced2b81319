"""Coarse alignment of two scans without an initial guess, by correlating bird's-eye-view (BEV) images.

A BEV image marks the pixels that hold vertical structure. Moving objects change a part of it. A travelling
sensor shifts or rotates all of it, so that some alignment of two images scores better than the identity.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import compute_spread, subsample_rows
from movesift.geometry.poses import make_pose
from movesift.odometry.config import DEFAULT_BEV_CONFIG, BevConfig
from movesift.runtime.arrays import BoolArray, IntArray, Points, Pose

FULL_YAW_RANGE_DEG = 180
_IMAGE_SIZE = 192  # Pixels along each side
_MAX_POINTS = 40_000


class BevImage(NamedTuple):
    """A scan from above. The first axis is x, and the origin is at the centre."""

    is_occupied: BoolArray  # The pixels that hold vertical structure
    spread: float  # Of all pixels that hold a point, in pixels


class _Alignment(NamedTuple):
    is_shared: BoolArray  # The target's occupied pixels that the aligned source covers
    yaw_rad: float
    shift: IntArray  # (2,) pixels, modulo the image size


def render_bev_image(points: Points, cell_size: float, config: BevConfig = DEFAULT_BEV_CONFIG) -> BevImage:
    """Render (N, 3) points in metres, which lie around the origin of a frame whose z is up."""
    points = subsample_rows(points, _MAX_POINTS)
    pixel_size = config.pixel_size_cells * cell_size
    x, y = (np.floor(points[:, axis] / pixel_size + _IMAGE_SIZE / 2) for axis in range(2))
    is_inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < _IMAGE_SIZE)
    pixels = (x * _IMAGE_SIZE + y)[is_inside].astype(np.intp)
    heights = points[is_inside, 2]
    min_heights = np.full(_IMAGE_SIZE**2, np.inf, np.float32)
    max_heights = np.full(_IMAGE_SIZE**2, -np.inf, np.float32)
    np.minimum.at(min_heights, pixels, heights)
    np.maximum.at(max_heights, pixels, heights)
    spans = (max_heights - min_heights).reshape(_IMAGE_SIZE, _IMAGE_SIZE)
    return BevImage(spans > config.min_height_span_cells * cell_size, compute_spread(np.argwhere(spans >= 0)))


def find_displaced_pair(
    render_frame: Callable[[int], BevImage],
    probe_indices: list[int],
    min_spread_ratio: float,
    config: BevConfig = DEFAULT_BEV_CONFIG,
) -> tuple[int, int] | None:
    """Return the two frames that overlap least, if the whole scene shifts or rotates between them.

    Args:
        render_frame: Returns the image of a frame index. It is also called for frames between the probes.
        min_spread_ratio: The fraction of the scene's spread over which the alignment must gain pixels.
    """
    get_image = cache(render_frame)

    def compute_overlap(pair: tuple[int, int]) -> float:
        first, second = (get_image(index).is_occupied for index in pair)
        return ((first & second).sum() + 1) / (min(first.sum(), second.sum()) + 1)

    pair = min(combinations(probe_indices, 2), key=compute_overlap)
    # Bisect, because frames that are closer in time are easier to align.
    while compute_overlap(pair) < config.min_overlap_ratio and pair[1] - pair[0] > 1:
        middle = sum(pair) // 2
        pair = min((pair[0], middle), (middle, pair[1]), key=compute_overlap)
    has_low_overlap = compute_overlap(pair) < config.min_overlap_ratio
    yaw_range_deg = FULL_YAW_RANGE_DEG if has_low_overlap else config.narrow_yaw_range_deg

    source, target = map(get_image, pair)
    was_shared = source.is_occupied & target.is_occupied
    is_shared = _align_images(source, target, yaw_range_deg, config).is_shared
    baseline = was_shared.sum()
    min_gain = max(
        config.min_gain_ratio * baseline, config.min_gain_sigmas * np.sqrt(baseline), config.min_gain_pixels
    )
    is_displaced = (
        is_shared.sum() > baseline + min_gain
        and compute_spread(np.argwhere(is_shared & ~was_shared)) > min_spread_ratio * source.spread
    )
    return pair if is_displaced else None


def estimate_planar_motion(
    source: Points,
    target: Points,
    cell_size: float,
    yaw_range_deg: float,
    config: BevConfig = DEFAULT_BEV_CONFIG,
) -> Pose:
    """Return target_from_source for two level clouds: a shift in x and y, and a yaw within the range."""
    source_image = render_bev_image(source, cell_size, config)
    target_image = render_bev_image(target, cell_size, config)
    alignment = _align_images(source_image, target_image, yaw_range_deg, config)
    signed_shift = (alignment.shift + _IMAGE_SIZE // 2) % _IMAGE_SIZE - _IMAGE_SIZE // 2
    return make_pose((*(signed_shift * config.pixel_size_cells * cell_size), 0), alignment.yaw_rad)


def _align_images(source: BevImage, target: BevImage, yaw_range_deg: float, config: BevConfig) -> _Alignment:
    """Maximise the shared pixels: over yaw by enumeration, and over shifts by FFT cross-correlation."""
    positions = (np.argwhere(source.is_occupied) + 0.5 - _IMAGE_SIZE / 2) @ [1, 1j]
    target_spectrum = np.fft.rfft2(target.is_occupied.astype(np.float32))
    best = _Alignment(source.is_occupied & target.is_occupied, 0.0, np.zeros(2, int))
    for yaw_rad in np.radians(np.arange(-yaw_range_deg, yaw_range_deg + 1, config.yaw_step_deg)):
        rotated = positions * np.exp(1j * yaw_rad) + (1 + 1j) * _IMAGE_SIZE / 2
        image = np.zeros((_IMAGE_SIZE, _IMAGE_SIZE), np.float32)
        image[rotated.real.astype(int) % _IMAGE_SIZE, rotated.imag.astype(int) % _IMAGE_SIZE] = 1
        shared_counts = np.fft.irfft2(target_spectrum * np.fft.rfft2(image).conj())
        if shared_counts.max() > best.is_shared.sum() + 0.5:  # The margin absorbs the FFT's rounding.
            shift = divmod(int(shared_counts.argmax()), _IMAGE_SIZE)
            is_shared = target.is_occupied & (np.roll(image, shift, axis=(0, 1)) > 0)
            best = _Alignment(is_shared, yaw_rad, np.array(shift))
    return best

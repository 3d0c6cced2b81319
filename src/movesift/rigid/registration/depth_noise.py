"""Measuring how much the depth of the static scene changes from frame to frame.

One image shows only noise that is independent between pixels. That of stereo and active stereo is smooth in
space, and up to ten times larger. That of time of flight does not vanish near the camera.
"""

from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import transform_points
from movesift.rigid.registration.config import DEFAULT_DEPTH_NOISE_CONFIG, DepthNoiseConfig
from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, LUMINANCE_CHANNEL, NORMAL_CHANNEL, RgbdPyramid
from movesift.runtime.arrays import BoolArray, Pose


class DepthNoise(NamedTuple):
    """The noise at depth z is coefficient * z**2 + floor, in metres."""

    coefficient: float = 0.0
    floor: float = 0.0
    measurement_count: int = 0

    def is_measurement_due(
        self, frame_index: int, config: DepthNoiseConfig = DEFAULT_DEPTH_NOISE_CONFIG
    ) -> bool:
        """Whether to measure in this frame: in each one at first, and then at an interval."""
        return (
            self.measurement_count < config.averaged_frame_count or not frame_index % config.interval_frames
        )

    def apply_to(self, pyramid: RgbdPyramid) -> RgbdPyramid:
        """Return `pyramid` with this noise, unless its own image shows more."""
        return pyramid._replace(
            depth_noise=max(pyramid.depth_noise, self.coefficient), depth_noise_floor=self.floor
        )


def update_depth_noise(
    noise: DepthNoise,
    earlier: RgbdPyramid,
    is_static: BoolArray,
    current: RgbdPyramid,
    current_from_earlier: Pose,
    config: DepthNoiseConfig = DEFAULT_DEPTH_NOISE_CONFIG,
) -> DepthNoise:
    """Return `noise` averaged with the differences between two frames.

    Args:
        is_static: (H, W) the pixels of the first level of `earlier` to compare.
    """
    pixels, (fx, fy, cx, cy) = earlier.levels[0]
    step = config.sample_step_px
    rows, columns = (step * indices for indices in np.nonzero(is_static[::step, ::step]))
    samples = pixels[rows, columns]
    depths = samples[:, DEPTH_CHANNEL]
    points = np.column_stack([(columns - cx) / fx * depths, (rows - cy) / fy * depths, depths])
    points = transform_points(current_from_earlier, points)
    in_front = (depths > 0) & (points[:, 2] > 0)
    samples, points = samples[in_front], points[in_front]
    current_pixels, intrinsics = current.levels[0]
    rows, columns = (np.rint(values).astype(int) for values in intrinsics.project_points(points))
    in_image = (rows >= 0) & (rows < pixels.shape[0]) & (columns >= 0) & (columns < pixels.shape[1])
    matches = current_pixels[rows * in_image, columns * in_image]
    # A mover that fills the image would otherwise pass for noise.
    is_unchanged = np.abs(matches - samples)[:, LUMINANCE_CHANNEL] < config.max_luminance_change
    is_match = in_image & (matches[:, DEPTH_CHANNEL] > 0) & is_unchanged
    if is_match.sum() < config.min_sample_count:
        return noise
    matches, depths = matches[is_match], points[is_match, 2]
    # The distance along the normal, since rounding to a pixel changes the depth of an inclined surface
    errors = np.abs((matches[:, DEPTH_CHANNEL] - depths) * matches[:, NORMAL_CHANNEL + 2])
    nearest = np.argsort(depths)[: int(config.near_fraction * len(depths))]
    ratio, quantile = config.noise_to_quantile_ratio, config.quantile
    coefficient = ratio * np.quantile(errors / depths**2, quantile)
    near_noise = ratio * np.quantile(errors[nearest], quantile)
    floor = np.clip(near_noise - coefficient * np.median(depths[nearest]) ** 2, 0, config.max_floor_m)
    measured = np.array([coefficient, floor])
    count = noise.measurement_count + 1
    coefficient, floor = noise[:2] + (measured - noise[:2]) / min(count, config.averaged_frame_count)
    return DepthNoise(float(coefficient), float(floor), count)

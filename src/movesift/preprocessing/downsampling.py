"""Voxel downsampling of a scan: one sample for each height layer of each voxel."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.geometry.points import subsample_rows
from movesift.geometry.voxels import KEY_TAG_STRIDE, compute_voxel_keys, index_voxels
from movesift.preprocessing.config import DEFAULT_DOWNSAMPLING_CONFIG, DownsamplingConfig
from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Points, Vector

type Layers = NDArray[np.uint8]  # (N,) `Layer` values

_SIGMA_PER_MAD = 1.48  # Of a normal distribution; MAD is the median absolute deviation
_SIGMA_SAMPLE_SIZE = 2000


class Layer(IntEnum):
    """A sample's height class. A voxel has one sample for each layer that it holds."""

    GROUND = 0  # Within the noise of the ground
    LOW = 1  # As high as a kerb or a foot
    ELEVATED = 2
    MASKED = 3  # Moving according to a motion mask, at any height


class Samples(NamedTuple):
    """A downsampled scan."""

    sample_indices: Indices  # (V,) the sample of each valid point
    points: Points  # (S, 3) float32, in the local frame
    layers: Layers  # (S,)
    heights: FloatArray  # (S,) cells above the ground

    def get_elevated_points(self) -> Points:
        """Return the (M, 3) points of the `ELEVATED` layer."""
        return self.points.compress(self.layers == Layer.ELEVATED, axis=0)


def downsample_scan(
    points: Points,
    heights: FloatArray,
    normal_z: FloatArray | None,
    is_masked: BoolArray | None,
    profile: SensorProfile,
    sensor_position: Vector,
    config: DownsamplingConfig = DEFAULT_DOWNSAMPLING_CONFIG,
) -> Samples:
    """Assign each point a layer, and keep the first point of each layer in each voxel.

    Args:
        points: (V, 3) float32 metres, in the local frame.
        heights: (V,) metres above the ground.
        normal_z: (V,) z components of the unit normals, NaN where unknown.
        is_masked: (V,) whether a motion mask marks the point as moving.
        sensor_position: (3,) metres, in the local frame.
    """
    cell_size = profile.cell_size
    if profile.is_dense:
        layers = _classify_camera_heights(points, heights, sensor_position, cell_size, config)
    else:
        layers = _classify_heights(heights, cell_size, profile.noise, config)
    max_ground_offset = config.max_ground_offset_to_noise_ratio * profile.noise
    if normal_z is not None:
        verticality = np.abs(normal_z)
        layers[(verticality > config.min_ground_normal_z) & (heights < max_ground_offset)] = Layer.GROUND
        layers[verticality <= config.min_ground_normal_z] = Layer.ELEVATED
    if not profile.scan_pattern:  # Eq. 2 excludes the ground, but must include surfaces far below it.
        layers[heights < -max(config.max_depth_cells * cell_size, max_ground_offset)] = Layer.ELEVATED
    if is_masked is not None:
        layers[is_masked] = Layer.MASKED

    keys = compute_voxel_keys(points, cell_size) + layers * np.int64(KEY_TAG_STRIDE)
    _, sample_indices, first_rows = index_voxels(keys)
    return Samples(
        sample_indices,
        points.take(first_rows, axis=0),
        layers.take(first_rows),
        heights.take(first_rows) / np.float32(cell_size),
    )


def _classify_heights(
    heights: FloatArray, cell_size: float, noise: float, config: DownsamplingConfig
) -> Layers:
    low_height = config.low_height_cells * cell_size
    ground_height = max(
        config.ground_height_sigmas * _estimate_sigma(heights, cell_size),
        cell_size / config.max_cell_to_ground_height_ratio,
    )
    ground_top = max(min(ground_height, low_height), config.min_ground_height_to_noise_ratio * noise)
    low_top = max(low_height, config.min_low_height_to_noise_ratio * noise)
    return (heights > ground_top).view(np.uint8) + (heights > low_top)


def _classify_camera_heights(
    points: Points, heights: FloatArray, sensor_position: Vector, cell_size: float, config: DownsamplingConfig
) -> Layers:
    """Classify by height over range, because a camera's depth noise grows with range."""
    x, y = (points[:, axis] - np.float32(sensor_position[axis]) for axis in range(2))
    slopes = heights / np.sqrt(x * x + y * y + np.float32(config.camera_near_range_cells * cell_size) ** 2)
    sigma = _estimate_sigma(slopes, 1 / config.camera_near_range_cells)
    is_above_ground = slopes > config.camera_ground_sigmas * sigma
    is_elevated = (slopes > config.camera_low_sigmas * sigma) & (
        heights > config.low_height_cells * cell_size
    )
    return is_above_ground.view(np.uint8) + is_elevated


def _estimate_sigma(residuals: FloatArray, max_residual: float) -> float:
    """Return the robust standard deviation of the residuals within `max_residual` of zero; 0 if none is."""
    magnitudes = np.sort(np.abs(subsample_rows(residuals, _SIGMA_SAMPLE_SIZE)))
    inlier_count = magnitudes.searchsorted(np.float32(max_residual))
    return _SIGMA_PER_MAD * float(magnitudes[inlier_count // 2]) if inlier_count else 0.0

"""Estimating the scatter of a point cloud about its surfaces."""

from dataclasses import dataclass

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.runtime.arrays import Points


@dataclass(frozen=True)
class NoiseConfig:
    """The plane fits from which noise is estimated."""

    # Subsampling, which bounds the size of the distance matrix.
    max_points: int = 8000
    patch_count: int = 48
    # Points in a patch, tried in turn. A patch that is narrower than the noise is a sphere, not a plane.
    patch_sizes: tuple[int, ...] = (16, 48, 144, 432)
    # A patch that holds a larger part of the cloud would span several surfaces.
    min_cloud_to_patch_ratio: int = 8
    # Patches count as planar below this ratio of thickness to width.
    max_thickness_ratio: float = 0.3
    # Below the median, because patches on edges and corners are thicker than the noise.
    patch_quantile: float = 0.35


DEFAULT_NOISE_CONFIG = NoiseConfig()


def estimate_surface_noise(points: Points, config: NoiseConfig = DEFAULT_NOISE_CONFIG) -> float:
    """Return the standard deviation of (N, 3) points across the smallest planar patches, in metres."""
    sample = subsample_rows(points, config.max_points).astype(float)
    sample = (sample - sample[0]).astype(np.float32)
    centres = subsample_rows(sample, config.patch_count)
    squared_distances = sum((centres[:, axis, None] - sample[:, axis]) ** 2 for axis in range(3))
    thickness = 0.0
    for size in config.patch_sizes:
        if config.min_cloud_to_patch_ratio * size > len(sample):
            break
        patches = sample[np.argpartition(squared_distances, size, axis=1)[:, :size]]
        patches -= patches.mean(axis=1, keepdims=True)
        covariances = patches.mT @ patches / (size - 3)  # A plane has three degrees of freedom.
        sigmas = np.sqrt(np.maximum(np.linalg.eigvalsh(covariances), 1e-20))
        thickness = float(np.quantile(sigmas[:, 0], config.patch_quantile))
        if np.quantile(sigmas[:, 0] / sigmas[:, 2], config.patch_quantile) < config.max_thickness_ratio:
            break
    return thickness

"""Lens distortion, and resampling an image to the pinhole model."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from movesift.geometry.camera import Intrinsics
from movesift.runtime.arrays import AnyArray, BoolArray, FloatArray, Indices


class Distortion(NamedTuple):
    """OpenCV's distortion models.

    Attributes:
        coefficients: k1, k2, p1, p2, k3, k4, k5, k6; or k1 to k4 if `is_fisheye`. Missing ones are zero.
    """

    coefficients: tuple[float, ...]
    is_fisheye: bool = False

    def distort_coordinates(self, x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return where the lens images the normalised pinhole coordinates `x` and `y`."""
        values = (*self.coefficients, *[0.0] * 8)
        r2 = x * x + y * y
        if self.is_fisheye:
            radius = np.maximum(np.sqrt(r2), 1e-12)
            angle = np.arctan(radius)
            scale = angle * np.polyval([*values[3::-1], 1], angle * angle) / radius
            return x * scale, y * scale
        k1, k2, p1, p2, k3, k4, k5, k6 = values[:8]
        scale = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        return (
            x * scale + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * scale + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        )


def undistort_image(image: AnyArray, intrinsics: Intrinsics, distortion: Distortion) -> AnyArray:
    """Return the (H, W, ...) image of a pinhole camera with the same intrinsics, 0 where it is unknown.

    The nearest pixel is taken, because interpolation would invent depths between surfaces.
    """
    height, width = image.shape[:2]
    sources, is_outside = _compute_source_pixels(intrinsics, distortion, height, width)
    undistorted = image.reshape(height * width, *image.shape[2:]).take(sources, axis=0)
    undistorted[is_outside] = 0
    return undistorted


@lru_cache(maxsize=4)
def _compute_source_pixels(
    intrinsics: Intrinsics, distortion: Distortion, height: int, width: int
) -> tuple[Indices, BoolArray]:
    """Return the (H, W) flat index of each pixel's source, and whether that is outside the image."""
    fx, fy, cx, cy = intrinsics
    rows, columns = np.indices((height, width))
    with np.errstate(all="ignore"):
        x, y = distortion.distort_coordinates((columns - cx) / fx, (rows - cy) / fy)
        rows, columns = np.rint(y * fy + cy), np.rint(x * fx + cx)
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return np.where(is_inside, rows * width + columns, 0).astype(np.intp), ~is_inside

"""Scalar fields on a regular 3D grid, with trilinear interpolation."""

from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import FloatArray, Points, Vector
from movesift.runtime.jit import kernel


class ScalarVolume(NamedTuple):
    """A scalar field that is sampled at the nodes of a grid."""

    values: FloatArray  # (X, Y, Z) float32, at least 2 along each axis
    corner: Vector  # The position of `values[0, 0, 0]`, in metres
    spacing: float  # Metres between nodes

    def interpolate(self, points: Points) -> FloatArray:
        """Return the (N,) values at (N, 3) float32 points. A point outside is clamped to the nearest face."""
        results = np.empty(len(points), np.float32)
        _interpolate_trilinear(self.values, self.corner.astype(float), 1 / self.spacing, points, results)
        return results


@kernel
def _interpolate_trilinear(
    values: FloatArray, corner: Vector, scale: float, points: Points, results: FloatArray
) -> None:
    for n in range(len(points)):
        # Clamped to just inside the last node, so that the next node exists.
        x = min(max((points[n, 0] - corner[0]) * scale, 0.0), values.shape[0] - 1.001)
        y = min(max((points[n, 1] - corner[1]) * scale, 0.0), values.shape[1] - 1.001)
        z = min(max((points[n, 2] - corner[2]) * scale, 0.0), values.shape[2] - 1.001)
        total = 0.0
        for i in range(int(x), int(x) + 2):
            for j in range(int(y), int(y) + 2):
                below, above = values[i, j, int(z)], values[i, j, int(z) + 1]
                total += (1 - abs(x - i)) * (1 - abs(y - j)) * (below + (z - int(z)) * (above - below))
        results[n] = total

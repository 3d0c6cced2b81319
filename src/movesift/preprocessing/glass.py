"""A wall whose glass reflects rays. Horizontal vectors are x + iy, in metres of the local frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.runtime.arrays import BoolArray, Points, Vector


class GlassWall(NamedTuple):
    """A vertical plane between two positions."""

    start: complex
    end: complex

    def align_points(self, points: Points) -> NDArray[np.complexfloating]:
        """Return the (N,) distances of (N, 3) points along the wall from `start`, + i those to its left."""
        direction = (self.end - self.start) / abs(self.end - self.start)
        return (points[:, 0] + 1j * points[:, 1] - self.start) * direction.conjugate()

    def reflect_points(self, points: Points) -> Points:
        """Return the mirror images of (N, 3) points."""
        shifts = -2j * self.align_points(points).imag * (self.end - self.start) / abs(self.end - self.start)
        return points + np.column_stack([shifts.real, shifts.imag, np.zeros(len(points))]).astype(
            points.dtype
        )

    def find_points_behind(self, points: Points, sensor_position: Vector, min_depth_m: float) -> BoolArray:
        """Return which of (N, 3) points are over `min_depth_m` behind the wall, on a ray that crosses it."""
        aligned, sensor = self.align_points(points), self.align_points(sensor_position[None])[0]
        is_behind = aligned.imag * np.sign(sensor.imag) < -min_depth_m
        rays = aligned[is_behind] - sensor
        crossings = sensor.real - rays.real * sensor.imag / rays.imag
        is_behind[is_behind] = (crossings > 0) & (crossings < abs(self.end - self.start))
        return is_behind

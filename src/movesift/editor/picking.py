"""Picking: from a screen position to a ray, and from the ray to the first point that it hits."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import viser

from movesift.geometry.poses import quaternions_to_rotations
from movesift.runtime.arrays import FloatArray, Points, Vector
from movesift.runtime.jit import kernel

type ScreenPosition = tuple[float, float]  # From (0, 0) at the top left to (1, 1) at the bottom right


class ViewCamera(NamedTuple):
    """A snapshot of a browser tab's camera, in the scene's coordinate frame."""

    position: Vector
    axes: FloatArray  # (3, 3) columns: right and down, to the edge of the view at unit depth; and forward

    @classmethod
    def from_camera_handle(cls, camera: viser.CameraHandle) -> Self:
        """Return the current state of a viser camera."""
        half_height = np.tan(camera.fov / 2)
        rotation = quaternions_to_rotations(np.roll(camera.wxyz, -1)[None])[0]
        return cls(camera.position, rotation * [half_height * camera.aspect, half_height, 1])

    def compute_rays(self, screen_positions: Sequence[ScreenPosition]) -> Points:
        """Return the (N, 3) directions through screen positions, each scaled to unit depth."""
        normalised_positions = 2 * np.asarray(screen_positions) - 1
        return np.column_stack([normalised_positions, np.ones(len(screen_positions))]) @ self.axes.T

    def pick_point(
        self, points: Points, screen_position: ScreenPosition, cone_angles_rad: Sequence[float]
    ) -> int | None:
        """Return the index of the nearest of (N, 3) points in the first cone that holds any, or None."""
        ray = self.compute_rays([screen_position])[0]
        ray /= np.linalg.norm(ray)
        for angle in cone_angles_rad:
            if (index := _find_nearest_in_cone(points, self.position.astype(float), ray, angle)) >= 0:
                return index
        return None


@kernel
def _find_nearest_in_cone(points: Points, apex: Vector, axis: Vector, half_angle: float) -> int:
    nearest_index = -1
    min_depth = np.inf
    for i in range(len(points)):
        x, y, z = points[i, 0] - apex[0], points[i, 1] - apex[1], points[i, 2] - apex[2]
        depth = x * axis[0] + y * axis[1] + z * axis[2]
        if 0 < depth < min_depth and x * x + y * y + z * z < depth * depth * (1 + half_angle * half_angle):
            nearest_index = i
            min_depth = depth
    return nearest_index

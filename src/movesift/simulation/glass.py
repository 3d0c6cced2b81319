"""Panes of glass, which reflect some of a LiDAR's rays and transmit the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from movesift.geometry.poses import transform_points
from movesift.runtime.arrays import BoolArray, FloatArray, Points
from movesift.simulation.primitives import Solid, cast_rays

_UNIT_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5


@dataclass(frozen=True)
class GlassPane:
    """A vertical rectangle that gives no return of its own. Lengths are in metres of the world frame.

    Attributes:
        start: The (x, y) of one end.
        end: That of the other.
        z_range: Its bottom and top.
        reflectance: The probability that a ray is reflected.
    """

    start: tuple[float, float]
    end: tuple[float, float]
    z_range: tuple[float, float] = (0.0, 3.0)
    reflectance: float = 0.4

    def reflect_rays(
        self,
        solids: Sequence[Solid],
        origins: Points,
        directions: FloatArray,
        ranges: FloatArray,
        rng: np.random.Generator,
    ) -> tuple[BoolArray, FloatArray]:
        """Return which rays of `cast_rays` it reflects, and the (P, R) lengths of their whole paths."""
        start, side = np.append(self.start, 0), np.append(np.subtract(self.end, self.start), 0)
        normal = np.cross(side, (0, 0, 1)) / np.linalg.norm(side)
        normal *= np.sign((origins[0] - start) @ normal)  # Towards the sensor
        distances, cosines = (origins - start) @ normal, directions @ normal
        pane_ranges = distances[:, None] / np.maximum(-cosines, 1e-9)
        hits = origins[:, None] - start + pane_ranges[..., None] * directions
        fractions = hits @ side / (side @ side)
        is_reflected = (pane_ranges < ranges) & (fractions > 0) & (fractions < 1)
        is_reflected &= (hits[..., 2] > self.z_range[0]) & (hits[..., 2] < self.z_range[1])
        is_reflected &= rng.random(ranges.shape) < self.reflectance

        # A reflected ray is a straight one from the sensor's mirror image, which ignores what is behind.
        front_solids = [
            solid
            for solid in solids
            if (
                (transform_points(solid.parent_from_solid, _UNIT_CORNERS * solid.size) - start) @ normal > 0
            ).any()
        ]
        path_lengths, _ = cast_rays(
            front_solids,
            origins - 2 * distances[:, None] * normal,
            directions - 2 * cosines[..., None] * normal,
            rng,
        )
        return is_reflected, path_lengths

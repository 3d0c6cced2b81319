"""Exclusion of points by range, by the ego vehicle's bounding box, or as distant outliers."""

from dataclasses import dataclass
from math import inf

import numpy as np

from movesift.core.frame import find_valid_rows
from movesift.runtime.arrays import BoolArray, Points
from movesift.runtime.errors import MovesiftError

_MEDIAN_SAMPLE_COUNT = 1000  # Points from which a frame's median position is estimated


@dataclass(frozen=True)
class PointFilter:
    """Limits in metres, in the sensor frame. Excluded points become invalid.

    Attributes:
        min_range: 0 for no limit.
        max_range: None for no limit.
        ego_box: xmin, ymin, zmin, xmax, ymax, zmax of a box whose interior is excluded.
        max_stray_distance: From the median position of the point's frame.
    """

    min_range: float = 0.0
    max_range: float | None = None
    ego_box: tuple[float, ...] | None = None
    max_stray_distance: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.min_range < (inf if self.max_range is None else self.max_range):
            raise MovesiftError(
                f"min_range is {self.min_range} and max_range is {self.max_range}. "
                "Give metres, with 0 <= min_range < max_range."
            )
        if self.ego_box and not (len(self.ego_box) == 6 and all(np.less(self.ego_box[:3], self.ego_box[3:]))):
            raise MovesiftError(f"ego_box is {self.ego_box}. Give xmin,ymin,zmin,xmax,ymax,zmax in metres.")

    def find_excluded(self, points: Points) -> BoolArray:
        """Return the (N,) mask of the excluded rows among (N, 3) points in the sensor frame."""
        with np.errstate(all="ignore"):
            squared_ranges = np.einsum("nk,nk->n", points, points)
            is_excluded = (squared_ranges < self.min_range**2) | (
                squared_ranges > (self.max_range or inf) ** 2
            )
            if self.ego_box:
                is_excluded |= _find_inside_box(points, self.ego_box)
            if self.max_stray_distance:
                is_excluded |= _find_outliers(points, self.max_stray_distance)
        return is_excluded


def _find_inside_box(points: Points, box: tuple[float, ...]) -> BoolArray:
    x, y, z = ((values > box[axis]) & (values < box[axis + 3]) for axis, values in enumerate(points.T))
    return x & y & z


def _find_outliers(points: Points, max_distance: float) -> BoolArray:
    sample = points[find_valid_rows(points)][:: len(points) // _MEDIAN_SAMPLE_COUNT + 1]
    if not len(sample):
        return np.zeros(len(points), bool)
    offsets = points - np.median(sample, axis=0)
    return np.einsum("nk,nk->n", offsets, offsets) > max_distance**2

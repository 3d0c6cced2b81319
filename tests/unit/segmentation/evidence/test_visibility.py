"""Visibility votes, against plain NumPy."""

import numpy as np
import pytest

from movesift.geometry.range_image import AngularGrid, RangeImage, project_to_grid, render_range_image
from movesift.segmentation.evidence.config import VisibilityConfig
from movesift.segmentation.evidence.visibility import (
    PosedRangeImage,
    VisibilityTolerance,
    classify_visibility,
)
from movesift.segmentation.evidence.votes import Vote


def cast_votes(image, points, tolerance):
    votes = np.full(len(points), 255, "u1")
    classify_visibility([PosedRangeImage(image, np.eye(4))], points, tolerance, votes, VisibilityConfig())
    return votes


@pytest.mark.parametrize("lateral_m", [0, 0.25])
def test_votes_by_line_of_sight(rng, lateral_m):
    grid = AngularGrid(
        column_count=400, row_count=20, min_elevation=-0.3, row_step=0.03, beam_gap=0.06, range_unit=0.01
    )
    direct, clear = rng.integers(300, 2000, (2, 8000))
    image = RangeImage(grid, (clear << 16 | direct).astype("u4"), 2000)
    points = rng.normal(0, (8, 8, 1), (4000, 3)).astype("f4")

    pixels, ranges = project_to_grid(grid, points, np.eye(4))
    hit, free = direct[pixels], (clear if lateral_m else direct)[pixels]
    margin = 50 + 0.01 * ranges
    is_occupied = np.minimum(np.abs(hit - ranges), np.abs(free - ranges)) < margin
    is_free = (free > ranges + margin) & (free % 2 == 0)
    is_unmatched = (hit > ranges + margin) & (ranges < 1200)
    expected = np.select(
        [is_occupied, is_free, is_unmatched], [Vote.OCCUPIED, Vote.FREE, Vote.UNMATCHED], Vote.UNOBSERVED
    )
    for i in np.flatnonzero(expected >= Vote.UNMATCHED) if lateral_m else ():
        radius = int(min(25 / (ranges[i] + 1) * 400 / (2 * np.pi), 40))
        adjacent = clear[max(pixels[i] - radius, 0) : pixels[i] + radius + 1]
        if ((adjacent > int(ranges[i] - 100)) & (adjacent < int(ranges[i] + 100))).any():
            expected[i] = Vote.UNOBSERVED
    np.testing.assert_array_equal(cast_votes(image, points, VisibilityTolerance(0.5, lateral_m)), expected)


def test_a_point_far_beyond_the_maximum_range_is_unobserved():
    azimuths = np.arange(0, 6.28, 0.002)
    ring = np.array([[np.cos(a), np.sin(a), -0.2 * (i % 2)] for i, a in enumerate(azimuths)], "f4")
    image = render_range_image(AngularGrid(600, 60, -0.3, 0.01, 0.02, 1 / 30000), ring, np.eye(4))
    votes = cast_votes(image, np.float32([[9, 0, -0.9]]), VisibilityTolerance(0.01))
    assert votes.tolist() == [Vote.UNOBSERVED]

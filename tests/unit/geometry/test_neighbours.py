import numpy as np
from hypothesis import given
from scipy.spatial.distance import cdist

from movesift.geometry.neighbours import build_neighbour_grid, find_candidate_ranges
from tests.support.point_strategies import point_clouds


@given(point_clouds)
def test_candidate_ranges_contain_each_neighbour_once(points):
    grid = build_neighbour_grid(points, 0.7)
    for ranges, distances in zip(
        find_candidate_ranges(grid, points), cdist(points, grid.points), strict=True
    ):
        candidates = [row for start, stop in ranges for row in range(start, stop)]
        assert len(candidates) == len(set(candidates))
        assert set(np.flatnonzero(distances < 0.7)) <= set(candidates)

"""The lower bound by which a nearest-neighbour search skips runs of candidates."""

import numpy as np

from movesift.geometry.neighbours import (
    build_neighbour_grid,
    compute_min_squared_distance,
    find_candidate_ranges,
)


def test_the_bound_holds_for_every_candidate_and_is_tight():
    points, queries = np.split(
        np.random.default_rng(0).uniform(-2, 2, (20_020, 3)).astype(np.float32), [20_000]
    )
    radius = 0.7
    grid = build_neighbour_grid(points, radius)
    slacks = []
    for query, ranges in zip(queries / 2, find_candidate_ranges(grid, queries / 2), strict=True):
        for run, (start, stop) in enumerate(ranges):
            bound = compute_min_squared_distance.py_func(query[1], query[2], run, radius, 1 / radius)
            slacks.append(np.linalg.norm(grid.points[start:stop] - query, axis=1).min() - np.sqrt(bound))
    assert 0 <= min(slacks) <= max(slacks) < radius / 2

import numpy as np
import pytest

from movesift.geometry.points import PointReservoir, compute_group_bounds, select_valid_points
from movesift.geometry.poses import make_pose


def test_placeholders_are_dropped_and_valid_points_are_transformed(rng):
    points = rng.normal(size=(50, 3))
    points[[0, 7, 8, 49]] = [[0, 0, 0], [np.nan, 1, 1], [1, -np.inf, 1], [3e38, 3e38, 3e38]]
    pose = make_pose((1, 2, 3), 0.4, 0.2)
    rows, transformed = select_valid_points(points, pose)
    assert rows.tolist() == sorted(set(range(50)) - {0, 7, 8, 49})
    np.testing.assert_allclose(transformed, points[rows] @ pose[:3, :3].T + pose[:3, 3], atol=1e-6)


def test_group_bounds_match_numpy(rng):
    points = rng.normal(size=(99, 3)).astype("f4")
    groups = rng.integers(4, size=99, dtype="i4")
    low, high = compute_group_bounds(points, groups, 4)
    np.testing.assert_array_equal(low, [points[groups == k].min(0) for k in range(4)])
    np.testing.assert_array_equal(high, [points[groups == k].max(0) for k in range(4)])


def test_reservoir_is_bounded_and_uniform():
    reservoir = PointReservoir(1000)
    for batch_index in range(50):
        reservoir.add(np.full((900, 3), batch_index, "f4"))
    assert 400 < len(reservoir.get_sample()) <= 1000
    assert reservoir.get_sample().mean() == pytest.approx(24.5, abs=1.5)

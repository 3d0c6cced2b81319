import numpy as np
import pytest
from hypothesis import given
from scipy.spatial.distance import cdist

from movesift.geometry import voxels
from tests.support.point_strategies import point_clouds


@given(point_clouds)
def test_voxels_are_indexed_by_first_appearance(points):
    keys = voxels.compute_voxel_keys(points, 0.5)
    np.testing.assert_array_equal(voxels.decode_voxel_keys(keys), np.floor(points * 2))
    table, voxel_indices, first_rows = voxels.index_voxels(keys)
    np.testing.assert_array_equal(first_rows, np.sort(np.unique(keys, return_index=True)[1]))
    np.testing.assert_array_equal(table.keys[voxel_indices], keys)
    np.testing.assert_array_equal(voxels.find_voxels(table, keys), voxel_indices)
    np.testing.assert_array_equal(voxels.find_voxels(table, keys + 1) >= 0, np.isin(keys + 1, keys))


@given(point_clouds)
def test_each_adjacent_pair_is_listed_once(points):
    table = voxels.index_voxels(voxels.compute_voxel_keys(points, 1))[0]
    corners = voxels.decode_voxel_keys(table.keys)
    expected = np.argwhere(np.triu(cdist(corners, corners, "chebyshev") == 1))
    assert sorted(np.sort(voxels.find_adjacent_voxels(table), axis=1).tolist()) == expected.tolist()


def test_voxel_means_do_not_depend_on_the_batches(rng):
    rows = rng.uniform(0, 3, (900, 5)).astype("f4")
    cells = np.floor(rows[:, :3])
    expected = [rows[(cells == cell).all(axis=1)].mean(axis=0) for cell in np.unique(cells, axis=0)]
    means = voxels.compute_voxel_means(np.split(rows, [10, 10, 700]), 1)
    assert means[np.lexsort(np.floor(means[:, 2::-1]).T)] == pytest.approx(np.array(expected), abs=1e-5)

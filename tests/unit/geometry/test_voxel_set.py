"""The set of voxels that downsamples a stream of points."""

import numpy as np
import pytest

from movesift.geometry.voxel_set import VoxelSet


@pytest.mark.parametrize("extent", [3, 30, 3000], ids=["dense", "one growth", "two growths"])
def test_batches_yield_the_first_point_of_each_voxel(extent):
    points = np.random.default_rng(0).uniform(-extent, extent, (90_000, 3)).astype(np.float32)
    points = np.concatenate([points, points[::7]])
    voxels = VoxelSet(0.5)
    starts = range(0, len(points), 10_000)
    indices = [start + voxels.add_points(points[start : start + 10_000]) for start in starts]
    expected = np.sort(np.unique(np.floor(2 * points), axis=0, return_index=True)[1])
    np.testing.assert_array_equal(np.concatenate(indices), expected)
    assert len(voxels.add_points(points[:0])) == 0

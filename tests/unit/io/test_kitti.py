"""KITTI scans."""

import numpy as np
import pytest

from movesift import load


@pytest.mark.parametrize("width", [3, 4, 5, 6])
@pytest.mark.parametrize("shuffled", [False, True])
def test_column_count_is_inferred(short_street_simulation, tmp_path, rng, width, shuffled):
    points = short_street_simulation.recording[0].points
    points = rng.permutation(points) if shuffled else points
    attributes = [rng.uniform(0, 1, len(points)), np.arange(len(points)) % 32, np.zeros(len(points))]
    np.column_stack([points, *attributes])[:, :width].astype("f4").tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(load(tmp_path / "a.bin")[0].points, points)

"""Picking points under the pointer."""

import numpy as np
import pytest

from movesift.editor.picking import ViewCamera


@pytest.mark.parametrize(
    ("points", "expected_index"),
    [
        ([(0, 0, 5), (0, 0, 2), (0, 0, -1)], 1),
        ([(0.05, 0, 1), (0, 0, 5)], 1),
        ([(0.5, 0, 1), (0.05, 0, 1)], 1),
        ([(0.5, 0, 1)], None),
    ],
    ids=["nearest in front", "narrow cone first", "wide cone as fallback", "outside all cones"],
)
def test_pick_point(points, expected_index):
    camera = ViewCamera(np.zeros(3), np.eye(3))
    assert camera.pick_point(np.float32(points), (0.5, 0.5), [0.01, 0.1]) == expected_index

"""Which points an edit's region contains."""

import numpy as np
import pytest

from movesift import Answer, Box, Brush, Lasso
from movesift.geometry.points import find_rows_in_box
from movesift.segmentation.editing.config import DEFAULT_EDITING_CONFIG
from movesift.segmentation.editing.regions import build_edit_region

# The local point (x, y, z) is at (10 - y, x, z) in the world.
WORLD_FROM_LOCAL = np.array([[0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])
LOCAL_POINTS = np.float32([[0, 0, 0], [2, 0, 0], [0, 2, 0], [0, 0, -50], [0, 0, 9]])


@pytest.mark.parametrize(
    ("edit", "expected_rows"),
    [
        (Box((11, 3, 1), (9, -1, -1), "static"), [0, 1]),
        (Brush([(10, 0, 0), (8, 0, 0)], 0.5, "static"), [0, 2]),
        (Answer((10, 2, 0), 1, "static"), [1]),
        (Lasso((10, 0, 5), [(9, -1, 0), (11, -1, 0), (10, 1, 0)], "static"), [0, 3]),
    ],
)
def test_region_contains_the_expected_local_points(edit, expected_rows):
    region = build_edit_region(edit, WORLD_FROM_LOCAL, DEFAULT_EDITING_CONFIG)
    rows = find_rows_in_box(LOCAL_POINTS, region.min_corner, region.max_corner)
    assert rows[region.contains(LOCAL_POINTS[rows])].tolist() == expected_rows

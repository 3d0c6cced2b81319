"""Inpainting in front of a wall."""

import numpy as np
import pytest

from movesift.geometry.camera import Intrinsics
from movesift.segmentation.inpainting import find_unobserved_background, inpaint_depth


@pytest.mark.parametrize(
    ("wall_depths", "expected_depth"),
    [([3], 3), ([3, 5], 3), ([1], 0)],
    ids=["wall behind", "nearest wall", "wall in front"],
)
def test_hole_is_filled_with_the_visible_surface_behind_it(wall_depths, expected_depth):
    x, y = np.mgrid[-1:1:0.05, -1:1:0.05].reshape(2, -1)
    walls = np.concatenate([np.column_stack([x, y, np.full_like(x, depth)]) for depth in wall_depths])
    is_hole = np.zeros((21, 21), bool)
    is_hole[9:12, 9:12] = True
    depth = np.full((21, 21), 2, "f4")
    inpainted = inpaint_depth(walls.astype("f4"), is_hole, depth, Intrinsics(100, 100, 10, 10), 0.05)
    np.testing.assert_array_equal(inpainted, np.where(is_hole, expected_depth, 2))


def test_map_point_is_unobserved_without_a_static_point_nearby():
    map_points = np.float32([[0.06, 0.05, 0.05], [0.15, 0.05, 0.05], [0.35, 0.05, 0.05]])
    assert find_unobserved_background(map_points, np.float32([[0.05, 0.05, 0.05]]), 0.3).tolist() == [2]

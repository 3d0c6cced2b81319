import numpy as np
import pytest

from movesift.geometry.poses import make_pose, transform_points
from movesift.odometry.bev_alignment import estimate_planar_motion, find_displaced_pair, render_bev_image


@pytest.fixture
def poles(rng):
    """The bases and the tops of 300 vertical poles."""
    bases = np.column_stack([rng.uniform(-25, 25, (300, 2)), np.zeros(300)])
    return np.concatenate([bases, bases + np.array([0, 0, 2])])


@pytest.mark.parametrize(("yaw_deg", "yaw_range_deg"), [(0, 12), (-6, 12), (120, 180)])
def test_planar_motion_is_recovered(poles, yaw_deg, yaw_range_deg):
    expected = make_pose((3, -2, 0), np.radians(yaw_deg))
    motion = estimate_planar_motion(poles, transform_points(expected, poles), 0.2, yaw_range_deg)
    np.testing.assert_allclose(motion, expected, atol=1e-9)


@pytest.mark.parametrize(("moving_radius_m", "expected"), [(0, False), (10, False), (50, True)])
def test_scene_motion_needs_the_whole_scene_to_move(poles, moving_radius_m, expected):
    is_moving = np.hypot(*poles[:, :2].T) < moving_radius_m
    clouds = poles, poles + is_moving[:, None] * [3, 0, 0]
    pair = find_displaced_pair(lambda index: render_bev_image(clouds[index], 0.2), [0, 1], 0.45)
    assert pair == ((0, 1) if expected else None)

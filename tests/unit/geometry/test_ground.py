import numpy as np

from movesift.geometry.ground import UP, estimate_ground, estimate_up_direction
from movesift.geometry.points import subsample_rows
from movesift.geometry.poses import make_pose, transform_points
from tests.support.crowd_scenes import simulate_hall


def test_heights_follow_a_curved_ground_under_a_roof(rng):
    xy = rng.uniform(-30, 30, (40_000, 2))
    expected = np.where(np.abs(xy - 8).max(axis=1) < 2, 1.5, 0)
    points = np.column_stack([xy, 0.05 * xy[:, 0] + 0.3 * np.sin(xy[:, 1] / 10) + expected]).astype("f4")
    heights = estimate_ground(points, np.zeros(3), 0.2).compute_heights(points)
    assert np.quantile(np.abs(heights - expected), 0.99) < 0.06


def test_noisy_ground_is_the_lowest_dense_plane(rng):
    points = rng.uniform(-5, 5, (8000, 3)).astype("f4")
    points[:, 2] = np.repeat([-1, 2], 4000) + rng.normal(0, 0.1, 8000)
    heights = estimate_ground(points, np.zeros(3), 0.1, noise=0.1).compute_heights(points)
    np.testing.assert_allclose(heights, points[:, 2] + 1, atol=0.05)


def test_up_direction_of_a_tilted_sensor(street_simulation):
    tilt = make_pose(pitch=0.4)
    up = estimate_up_direction(
        transform_points(tilt, street_simulation.recording[0].points[::20]).astype("f4"), 0.1
    )
    assert up @ tilt[:3, 2] > 0.9995


def test_up_direction_without_a_plane_is_the_prior(rng):
    assert estimate_up_direction(rng.normal(size=(2000, 3)).astype("f4"), 0.001) is UP


def test_a_small_floor_beside_a_near_wall_is_found():
    for frame in simulate_hall(frame_count=12, person_count=3).recording:
        up = estimate_up_direction(subsample_rows(frame.points, 1500), 0.1)
        np.testing.assert_allclose(up, UP, atol=0.02)

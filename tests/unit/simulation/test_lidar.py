"""The spinning LiDAR, on a wall at a known distance."""

import numpy as np
import pytest

from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene
from movesift.simulation.primitives import intersect_box, make_solid

SPEED_M_S = 10
SCENE = Scene(
    [make_solid(intersect_box, (20.5, 0, 0), (1, 500, 50))],
    [],
    PlanarTrajectory([(-1, -SPEED_M_S, 0), (1, SPEED_M_S, 0)]),
)


@pytest.mark.parametrize("has_motion_distortion", [False, True])
def test_motion_distortion_shifts_each_point_by_speed_times_timestamp(has_motion_distortion):
    lidar = SpinningLidar(
        (-1, 1), noise_std=0, has_motion_distortion=has_motion_distortion, has_point_timestamps=True
    )
    frame = lidar.record_scene(SCENE, 1).recording[0]
    expected_x = 20 - has_motion_distortion * SPEED_M_S * frame.stamps
    np.testing.assert_allclose(frame.points[:, 0], expected_x, atol=1e-4)
    assert np.ptp(frame.stamps) > 0.04  # The wall covers almost half of a sweep of 0.1 s.


def test_returns_end_at_max_range():
    frame = SpinningLidar((-1, 1), max_range=30, noise_std=0).record_scene(SCENE, 1).recording[0]
    assert 29.5 < np.linalg.norm(frame.points, axis=1).max() < 30

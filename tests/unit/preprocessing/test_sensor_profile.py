import numpy as np
import pytest

from movesift import MovesiftError
from movesift.geometry.poses import make_pose
from movesift.preprocessing.sensor_profile import SensorMotion, classify_sensor_motion, estimate_cell_size


@pytest.mark.parametrize(
    ("radius_m", "noise_m", "expected_m"),
    [(7, 0, 0.1), (70, 0, 0.2), (7, 0.2, 0.17), (70, 1, 0.85)],
)
def test_cell_size_follows_the_radius_within_limits(radius_m, noise_m, expected_m):
    assert estimate_cell_size(radius_m, noise_m, "scan") == pytest.approx(expected_m)


def test_excessive_radius_is_rejected():
    with pytest.raises(MovesiftError, match=r"scan: the scan radius of 600 m.*--unit.*--cell"):
        estimate_cell_size(600, 0, "scan")


@pytest.mark.parametrize(
    ("positions_cells", "final_yaw_rad", "is_online", "expected"),
    [
        ([0, 0.1, 0.2], 0, False, SensorMotion.FIXED),
        ([0, 0, 0], 0.01, False, SensorMotion.SHAKEN),
        ([0, 0, 0], 0.3, False, SensorMotion.TRAVELLING),
        ([0, 2, 4], 0, False, SensorMotion.SHAKEN),
        ([0, 2, 4], 0, True, SensorMotion.TRAVELLING),
        ([0, 5, 10], 0, False, SensorMotion.TRAVELLING),
        ([0, 10, 0, 10, 0], 0, False, SensorMotion.SHAKEN),
        ([0, 40, 0, 40, 0], 0, False, SensorMotion.TRAVELLING),
    ],
)
def test_sensor_motion_class(positions_cells, final_yaw_rad, is_online, expected):
    yaws = np.linspace(0, final_yaw_rad, len(positions_cells))
    poses = np.array([make_pose((0.1 * x, 0, 0), yaw) for x, yaw in zip(positions_cells, yaws, strict=True)])
    assert classify_sensor_motion(poses, np.zeros(3), 0.1, is_online=is_online) is expected

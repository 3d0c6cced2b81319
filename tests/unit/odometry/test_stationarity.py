import pytest

from movesift.odometry.stationarity import is_sensor_stationary


@pytest.mark.parametrize(("offset_m", "expected"), [(0, True), (0.01, True), (0.3, False), (5, False)])
def test_sensor_is_stationary_below_a_fraction_of_a_cell(make_scans, offset_m, expected):
    assert is_sensor_stationary(make_scans([0, offset_m])) is expected

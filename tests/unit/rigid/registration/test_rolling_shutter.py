"""Rectification of a rolling shutter, and estimation of its delays."""

import numpy as np
import pytest

from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, build_pyramid
from movesift.rigid.registration.rolling_shutter import RollingShutterEstimator, rectify_rolling_shutter
from tests.support.planes import FRAME_SHAPE, INTRINSICS, build_wall_pyramid


def measure_shear(pyramid):
    """Return the range of columns, in pixels, of the left edge of a bar at a depth of 1 m."""
    is_bar = np.abs(pyramid.levels[0].pixels[2:-2, :, DEPTH_CHANNEL] - 1) < 0.1
    return np.ptp(is_bar.argmax(axis=1))


def run_estimator(true_delays, measurement_count):
    estimator = RollingShutterEstimator()
    for _ in range(measurement_count):
        estimator.start_measurement(lambda delays: np.sum((delays - true_delays) ** 2))
        estimator.update_delays()
    return estimator


def test_rectification_removes_the_shear():
    rows, columns = np.indices(FRAME_SHAPE)
    offsets = columns - INTRINSICS.cx - INTRINSICS.fx * 0.06 * (rows / FRAME_SHAPE[0] - 0.5)
    pyramid = build_pyramid(np.where(np.abs(offsets) < 20, 1, 2).astype("f4"), None, INTRINSICS)
    rectified, _ = rectify_rolling_shutter(pyramid, np.array([0, 0.06, 0]), np.array([1.0, 0]))
    assert measure_shear(pyramid) > 12
    assert measure_shear(rectified) <= 2


# At a focal length of 250 pixels, half a frame at 0.003 radians per frame is 0.375 pixels.
@pytest.mark.parametrize(
    ("yaw_rate", "always", "expected"), [(0.003, False, False), (0.004, False, True), (0.003, True, True)]
)
def test_a_negligible_distortion_is_not_rectified(yaw_rate, always, expected):
    _, source_map = rectify_rolling_shutter(
        build_wall_pyramid(), np.array([0, yaw_rate, 0]), np.array([1.0, 0]), always=always
    )
    assert (source_map is not None) == expected


@pytest.mark.parametrize(
    ("true_delays", "expected"),
    [((0.7, -0.3), (0.7, -0.3)), ((-0.5, 2), (0, 1))],
    ids=["feasible", "clipped"],
)
def test_delays_converge_to_the_minimum_of_the_residual(true_delays, expected):
    np.testing.assert_allclose(run_estimator(true_delays, 30).delays, expected, atol=0.01)


@pytest.mark.parametrize(
    ("true_delays", "measurement_count", "expected"),
    [((0.7, 0), 19, False), ((0.7, 0), 20, True), ((0, -0.3), 20, True), ((0.1, 0.1), 20, False)],
)
def test_significant_delays_are_long_and_well_measured(true_delays, measurement_count, expected):
    assert run_estimator(true_delays, measurement_count).has_significant_delays == expected


@pytest.mark.parametrize(
    ("yaw_rate", "measurement_count", "expected"), [(0.011, 0, False), (0.013, 39, True), (0.013, 40, False)]
)
def test_an_informative_pair_differs_in_flow(yaw_rate, measurement_count, expected):
    estimator = run_estimator((0, 0), measurement_count)
    assert estimator.is_informative_pair(np.array([0, yaw_rate, 0]), np.zeros(3), 250) == expected

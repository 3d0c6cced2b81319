import numpy as np
import pytest

from movesift.geometry.deskew import compute_time_offsets


@pytest.mark.parametrize(
    ("stamps", "frame_period", "expected"),
    [
        ([0, 0.05, 0.1], 0.1, [0, 0.05, 0.1]),
        ([-1e8, -5e7, 0], 0.1, [-0.1, -0.05, 0]),
        ([7, 7.05, 7.1], 0.1, [0, 0.05, 0.1]),
        ([900, 900.05, 900.1], 0.1, [-0.05, 0, 0.05]),
        ([0, 0.5, 1], 0.2, [0, 0.1, 0.2]),
        ([0, 50, 100], None, [0, 0.5, 1]),
        ([0, 0.02, np.nan, 0.1], 0.1, [0, 0.02, 0.06, 0.1]),
    ],
)
def test_timestamps_in_any_unit_and_on_any_clock(stamps, frame_period, expected):
    np.testing.assert_allclose(compute_time_offsets(np.array(stamps), 7.0, frame_period), expected, atol=1e-6)
    assert compute_time_offsets(np.full(3, stamps[1]), 7.0, frame_period) is None


@pytest.mark.parametrize("stray_stamp", [0, -1e9, 4.3e9])
def test_stray_timestamps_do_not_define_the_sweep(stray_stamp):
    expected = np.linspace(0, 0.1, 2000)
    stamps = 1.7e9 + expected
    stamps[100::300] = stray_stamp
    np.testing.assert_allclose(compute_time_offsets(stamps, 1.7e9, 0.1), expected, atol=1e-5)


@pytest.mark.parametrize("sweep_degrees", [(0, 300), (30, 330), (120, 240), (270, 360)])
@pytest.mark.parametrize("first_offset", [0, -0.1])
def test_a_cropped_sweep_keeps_the_epoch_of_its_frame(sweep_degrees, first_offset):
    expected = first_offset + np.linspace(*sweep_degrees, 500) / 3600
    for stamps in (expected, 1e9 * expected, 7 + expected):
        np.testing.assert_allclose(compute_time_offsets(stamps, 7.0, 0.1), expected, atol=1e-6)

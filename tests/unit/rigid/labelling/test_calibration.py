import numpy as np
import pytest

from movesift.rigid.labelling.calibration import calibrate_errors


def run_calibration(depth_errors, luminance_ratios, max_tolerance=12.0):
    errors = np.array(np.broadcast_arrays(depth_errors, luminance_ratios, 0.5, 0), np.float32)
    return calibrate_errors(errors, errors.shape[1], max_tolerance)


def test_the_tolerance_and_the_gain_follow_the_medians_of_the_matches():
    depth_errors = np.r_[np.linspace(0, 3, 201), np.full(50, 100)]
    ratios = np.r_[np.linspace(1, 1.4, 201), np.full(50, 0.2)]
    tolerance, _, gain = run_calibration(depth_errors, ratios)
    assert (tolerance, gain) == pytest.approx((4.5 * 1.5, 1.2), rel=0.01)
    assert run_calibration(depth_errors, ratios, max_tolerance=6.0)[0] == 6


def test_a_heavy_tail_widens_only_the_tolerance_for_unchanged_colour():
    tolerance, unchanged_tolerance, _ = run_calibration(np.r_[np.full(160, 0.1), np.full(40, 5)], 1)
    assert (tolerance, unchanged_tolerance) == pytest.approx((3, 2.5 * 5), rel=0.01)


def test_too_few_matches_give_the_defaults():
    assert run_calibration(np.r_[np.ones(19), np.full(100, 50)], 1.5) == (4, 4, 1)

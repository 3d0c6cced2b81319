import numpy as np
import pytest

from movesift.validation.config import FrameValidationConfig
from movesift.validation.frames import (
    TimestampStatus,
    classify_timestamps,
    find_out_of_order_poses,
    find_stray_distance,
)

CONFIG = FrameValidationConfig()


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([0, 0.1], TimestampStatus.VALID),
        ([-0.05, 0.05], TimestampStatus.VALID),
        ([-0.1, 0], TimestampStatus.NEGATIVE),
        ([3, 3], TimestampStatus.CONSTANT),
        ([0, np.nan, 0.1], TimestampStatus.INCOMPLETE),
        ([np.nan, np.nan], TimestampStatus.MISSING),
    ],
)
def test_timestamp_status(stamps, expected):
    assert classify_timestamps(np.array(stamps), CONFIG) is expected


@pytest.mark.parametrize(
    ("x", "expected_indices"),
    [
        (range(12), []),
        ([0, 1, 2, 3, 5, 4, 6, 7, 8, 9, 10, 11], [4]),
        ([0, 1, 2, 3, 4, 3.9, 5, 6, 7, 8, 9, 10], []),
        ([0, 1] * 6, []),
        ([0, 2, 1, 3], []),
    ],
)
def test_only_a_long_reversal_of_a_smooth_trajectory_is_out_of_order(x, expected_indices):
    assert (
        np.flatnonzero(find_out_of_order_poses(np.outer(x, [1.0, 0, 0]), CONFIG)).tolist() == expected_indices
    )


@pytest.mark.parametrize(
    ("radius_m", "outlier_m", "expected_m"),
    [(5, 900, 0), (5, 1200, 1000), (40, 1200, 0), (40, 3000, 2000)],
)
def test_stray_is_beyond_one_kilometre_and_fifty_radii(radius_m, outlier_m, expected_m):
    angles = np.radians(np.arange(360))
    points = radius_m * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(360)])
    points[0] = outlier_m, 0, 0
    assert find_stray_distance(points.astype("f4"), CONFIG) == pytest.approx(expected_m, rel=0.01)

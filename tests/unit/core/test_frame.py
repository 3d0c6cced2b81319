"""The validity of points and of depth readings."""

import numpy as np
import pytest

from movesift.core.frame import convert_depth_to_metres, find_valid_rows


def test_zero_non_finite_and_placeholder_points_are_invalid():
    points = np.array([[0, 0, 1], [0, 0, 0], [np.nan, 1, 1], [1, np.inf, 1], [3.4e38, 3.4e38, 0]], "f4")
    assert find_valid_rows(points).tolist() == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("values", "dtype", "scale", "expected"),
    [
        ([1500, 0, 65535], "u2", None, [1.5, 0, 0]),
        ([1500, 5000], "u2", 5000, [0.3, 1]),
        ([1.5, np.nan, -1, np.inf], "f4", None, [1.5, 0, 0, 0]),
    ],
)
def test_depth_is_converted_to_metres(values, dtype, scale, expected):
    np.testing.assert_allclose(
        convert_depth_to_metres(np.array([values], dtype), scale), [expected], rtol=1e-6
    )

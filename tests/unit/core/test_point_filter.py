"""Which points a filter excludes."""

import numpy as np
import pytest

from movesift import MovesiftError
from movesift.core.point_filter import PointFilter

POINTS = np.array([[1.0, 0, 0], [2, 0, 0], [3, 0, 0], [4, 0, 0], [50, 0, 0]])


@pytest.mark.parametrize(
    ("options", "expected_rows"),
    [
        ({}, []),
        ({"min_range": 2}, [0]),
        ({"max_range": 3}, [3, 4]),
        ({"ego_box": (1, -1, -1, 3.5, 1, 1)}, [1, 2]),
        ({"max_stray_distance": 1.5}, [0, 4]),
    ],
)
def test_excluded_rows(options, expected_rows):
    assert np.flatnonzero(PointFilter(**options).find_excluded(POINTS)).tolist() == expected_rows


def test_a_frame_without_valid_points_has_no_outliers():
    assert not PointFilter(max_stray_distance=1).find_excluded(np.full((3, 3), np.nan)).any()


@pytest.mark.parametrize(
    "options", [{"min_range": -1}, {"max_range": 0}, {"ego_box": (0, 1)}, {"ego_box": (1, 0, 0, 0, 1, 1)}]
)
def test_the_error_names_the_invalid_option(options):
    with pytest.raises(MovesiftError, match=next(iter(options))):
        PointFilter(**options)

"""The gap between two vehicles side by side."""

import numpy as np
import pytest

from movesift.segmentation.lanes import find_lane_gap
from movesift.segmentation.tracking.object_config import LaneConfig


def sample_footprint(x_range, y_range):
    low, high = np.transpose([x_range, y_range, (0, 1)])
    return np.random.default_rng(0).uniform(low, high, (200, 3)).astype(np.float32)


@pytest.mark.parametrize("heading_error", [0, 0.15])
def test_the_gap_separates_two_vehicles(heading_error):
    points = np.concatenate([sample_footprint((0, 9), (0, 2.5)), sample_footprint((2, 6), (3, 4.8))])
    gap = find_lane_gap(points, heading_error, LaneConfig())
    assert gap.find_left_points(points).tolist() == [False] * 200 + [True] * 200
    np.testing.assert_allclose(gap.centres, [4.5 + 1.25j, 4 + 3.9j], atol=0.1)


@pytest.mark.parametrize(
    "other_part",
    [((0, 9), (2.5, 4)), ((4, 4.3), (3, 3.3)), ((0, 9), (3, 8))],
    ids=["no gap", "a mirror", "wider than a vehicle"],
)
def test_one_object_has_no_gap(other_part):
    points = np.concatenate([sample_footprint((0, 9), (0, 2.5)), sample_footprint(*other_part)])
    assert find_lane_gap(points, 0, LaneConfig()) is None

import pytest

from movesift.validation.config import DepthScaleConfig
from movesift.validation.depth_scale import Interval, bound_corrected_scale


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [
        pytest.param([(0.9, 1.1), (0.95, 1.2)], None, id="consistent"),
        pytest.param([(4.5, 5.5)], None, id="one pair"),
        pytest.param([(4.5, 5.5), (4.75, 6)], (4750, 5500), id="too small"),
        pytest.param([(0.125, 0.25), (0.1875, 0.5)], (187.5, 250), id="too large"),
        pytest.param([(2, 3), (4, 5)], None, id="contradictory"),
        pytest.param([(1.5, 4), (1.5, 5)], None, id="wide and close"),
        pytest.param([(3, 8), (3, 9)], (3000, 8000), id="wide and distant"),
    ],
)
def test_bounds_on_the_corrected_scale(ratios, expected):
    assert bound_corrected_scale(1000, [Interval(*ratio) for ratio in ratios], DepthScaleConfig()) == expected

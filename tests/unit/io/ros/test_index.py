"""Choosing between header stamps and log times."""

import numpy as np
import pytest

from movesift.io.ros.index import are_stamps_usable


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([5, 5.1, 5.2], True),
        ([5], True),
        ([0], False),
        ([5, 5], False),
        ([5, 5, 6, 6], True),
        ([5, 5, 5, 6, 6], False),
    ],
)
def test_zero_constant_or_coarse_stamps_are_unusable(stamps, expected):
    assert are_stamps_usable(np.array(stamps, float), np.arange(len(stamps)) / 10) is expected

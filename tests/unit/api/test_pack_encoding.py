"""The error statistics of a pack."""

import numpy as np
import pytest

from movesift.api.pack_encoding import compute_error_quantile


@pytest.mark.parametrize(
    ("histogram", "quantile", "expected"),
    [([0, 0, 0, 0], 1, 0), ([99, 0, 1, 0], 0.99, 0.5), ([98, 1, 1, 0], 0.99, 1), ([99, 0, 1, 0], 1, 1.5)],
)
def test_a_quantile_is_the_upper_edge_of_its_bin(histogram, quantile, expected):
    assert compute_error_quantile(np.array(histogram), quantile, voxel_size=2) == expected

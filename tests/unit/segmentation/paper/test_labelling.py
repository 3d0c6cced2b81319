"""Eq. 2, against SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from movesift import Paper
from movesift.segmentation.paper.labelling import (
    OrientedPoints,
    SampleLabel,
    label_by_neighbour_distance,
    select_comparison_index,
)


@pytest.mark.parametrize("has_signed_normals", [True, False])
def test_labels_match_a_brute_force_search(rng, has_signed_normals):
    points = rng.uniform(0, 0.8, (2, 900, 3)).astype("f4")
    axes = np.eye(3, dtype="f4")[rng.integers(3, size=(2, 900))]
    normals = axes * rng.choice(np.float32([-1, 1]), (2, 900, 1))
    query, reference = (
        OrientedPoints(*pair, has_signed_normals) for pair in zip(points, normals, strict=True)
    )
    cosines = normals[0] @ normals[1].T
    is_similar = (cosines if has_signed_normals else np.abs(cosines)) > 0.9
    distances = np.where(is_similar, cdist(*points), 9).min(axis=1)
    expected = np.select(
        [distances > 0.1, distances < 0.05],
        [SampleLabel.FOREGROUND, SampleLabel.BACKGROUND],
        SampleLabel.UNKNOWN,
    )
    labels = label_by_neighbour_distance(query, np.arange(900), reference, Paper())
    np.testing.assert_array_equal(labels, expected)
    assert set(labels) == set(SampleLabel)


def test_comparison_frame_is_later_or_else_earlier_or_else_the_far_end():
    assert [select_comparison_index(index, 50, 11) for index in (0, 38, 39, 49)] == [11, 49, 28, 38]
    assert [select_comparison_index(index, 4, 11) for index in range(4)] == [3, 3, 0, 0]
    assert select_comparison_index(0, 1, 11) == 0

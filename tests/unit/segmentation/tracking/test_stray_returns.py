"""Isolated raindrops."""

import numpy as np
import pytest

from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.tracking.object_config import StrayReturnConfig
from movesift.segmentation.tracking.stray_returns import find_stray_points
from tests.support.detections import Cube, build_statistics

DROP = Cube(x=5, side=0, sample_count=1, motion=0.9)


@pytest.mark.parametrize(
    ("cube", "track_id", "point_count", "expected"),
    [
        (DROP, 0, 1, [1]),
        (DROP, 2, 1, [1]),  # On a track of drops
        (DROP._replace(x=8), 3, 1, [1]),  # Far from the object of its track
        (DROP, 3, 1, []),  # A fragment of that object
        (DROP, 0, 2, []),  # A small surface
        (DROP._replace(static=0.1), 0, 1, []),  # A twig that another scan hit
        (DROP._replace(motion=0.5), 0, 1, []),  # One free vote
        (DROP._replace(x=40), 0, 1, []),  # A distant object
    ],
)
def test_only_a_single_near_return_in_free_space_is_stray(cube, track_id, point_count, expected):
    sample_indices, unused = np.repeat([0, 1], [1, point_count]), np.zeros(2)
    clusters = build_statistics([Cube(), cube])
    frame = ClusteredFrame(
        0, sample_indices, clusters.min_corners, unused, unused, unused, np.arange(2), clusters
    )
    indices, track_ids = find_stray_points(frame, np.int32([3, track_id]), np.zeros(3), StrayReturnConfig())
    assert track_ids.tolist() == [3, 0 if expected else track_id]
    assert indices.tolist() == expected

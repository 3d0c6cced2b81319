"""Occupancy votes, against plain NumPy."""

import numpy as np
from scipy.spatial.distance import cdist

from movesift.segmentation.evidence.config import OccupancyConfig
from movesift.segmentation.evidence.occupancy import build_occupancy_hash, classify_occupancy
from movesift.segmentation.evidence.votes import Vote


def test_boxes_widen_where_points_are_sparse(rng):
    config = OccupancyConfig()
    reference_points, points = (rng.normal(size=(2, 900, 3)) * (1, 1, 0.1)).astype("f4")
    votes = np.empty(900, "u1")
    classify_occupancy(
        build_occupancy_hash(reference_points, 0.05, config),
        build_occupancy_hash(points, 0.05, config),
        votes,
    )

    def count_in_boxes(cloud):
        sizes = 0.05 * np.array(config.voxel_sizes_cells)
        return np.array(
            [(cdist(np.round(points / s), cloud / s, "chebyshev") < 1).sum(axis=1) for s in sizes]
        )

    counts = count_in_boxes(points)
    boxes = np.where((counts >= 4).any(axis=0), (counts >= 4).argmax(axis=0), 2), np.arange(900)
    expected = np.select(
        [count_in_boxes(reference_points)[boxes] > 0, counts[boxes] >= 3],
        [Vote.OCCUPIED, Vote.UNMATCHED],
        Vote.UNOBSERVED,
    )
    assert np.mean(votes == expected) > 0.96  # The rest are hash collisions.
    assert set(votes) == {Vote.UNOBSERVED, Vote.OCCUPIED, Vote.UNMATCHED}

"""The track IDs of labelled points."""

import numpy as np

from movesift.segmentation.labels import assign_nearest_track


def test_points_join_the_nearest_box(rng):
    points = rng.uniform(0, 9, (300, 3)).astype("f4")
    low = rng.uniform(0, 8, (4, 3)).astype("f4")
    track_ids = np.zeros(300, "i4")
    assign_nearest_track(points, np.arange(300), low, low + 1, np.int32([5, 6, 7, 8]), 2.0, track_ids)
    gaps = np.maximum(np.maximum(low - points[:, None], points[:, None] - low - 1).max(axis=2), 0)
    np.testing.assert_array_equal(track_ids, np.where(gaps.min(axis=1) < 2, 5 + gaps.argmin(axis=1), 0))

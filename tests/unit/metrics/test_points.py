"""Per-point metrics."""

import numpy as np
import pytest

from movesift import MovesiftError
from movesift.metrics.points import score_moving_points


def test_metrics_match_a_known_confusion_matrix():
    """Three of four static points and one of two moving points are correct. Two points are not scored."""
    truth = np.array([0, 1, 9, 9, 40, 250, 251, 252 | 7 << 16])
    moving = np.array([1, 1, 0, 0, 0, 1, 1, 0], bool)
    expected = {"accuracy": 0.6667, "iou": 0.3333, "sa": 0.75, "da": 0.5, "aa": 0.6124}
    assert score_moving_points([moving], [truth]) == expected


def test_truth_without_scored_points_is_rejected():
    with pytest.raises(MovesiftError, match="no scored point"):
        score_moving_points([np.ones(2, bool)], [np.array([0, 1])])

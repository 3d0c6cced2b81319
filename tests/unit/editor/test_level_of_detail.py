"""Sampling points within a budget."""

import numpy as np
import pytest

from movesift.editor.level_of_detail import SamplingWeights, compute_sampling_density, select_rows_to_draw

WEIGHTS = SamplingWeights(target=np.array([30, 0, 0]), falloff_distance=5, moving_weight=4)


def test_budget_is_met_and_points_near_the_target_are_kept(rng):
    points = rng.uniform(-50, 50, (500_000, 3)).astype("f4")
    is_moving = np.zeros(500_000, bool)
    density = compute_sampling_density(points[:20_000], is_moving[:20_000], 0.1, WEIGHTS)
    rows = select_rows_to_draw(points, is_moving, 0, density, WEIGHTS)
    assert len(rows) == pytest.approx(50_000, rel=0.05)
    is_near = np.linalg.norm(points - WEIGHTS.target, axis=1) < 5
    assert is_near[rows].sum() == is_near.sum()


@pytest.mark.parametrize(
    ("x", "is_moving", "expected_fraction"), [(30, False, 0.1), (35, False, 0.05), (30, True, 0.4)]
)
def test_probability_depends_on_distance_and_label(x, is_moving, expected_fraction):
    points = np.tile(np.float32([x, 0, 0]), (60_000, 1))
    rows = select_rows_to_draw(points, np.full(60_000, is_moving), 0, 0.1, WEIGHTS)
    assert len(rows) / 60_000 == pytest.approx(expected_fraction, rel=0.05)

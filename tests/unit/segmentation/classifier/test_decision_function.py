"""Base terms, incremental retraining, and the memory of tiled training."""

import weakref

import numpy as np
import pytest

from movesift.geometry.volumes import ScalarVolume
from movesift.runtime import spill
from movesift.runtime.executors import open_worker_pool
from movesift.segmentation.classifier.base_terms import ConstantBias, SampledVolume
from movesift.segmentation.classifier.config import DEFAULT_CLASSIFIER_CONFIG
from movesift.segmentation.classifier.decision_function import _train_tiles, build_decision_function

CONSTANT_VOLUME = SampledVolume(ScalarVolume(np.full((2, 2, 2), 0.25, "f4"), np.zeros(3), 1.0))
ORIGIN = np.zeros((1, 3), "f4")


@pytest.mark.parametrize(("base_term", "base_value"), [(ConstantBias(), -1), (CONSTANT_VOLUME, 0.25)])
def test_kernels_are_added_to_the_base_term(base_term, base_value):
    function = build_decision_function([np.float32([[0, 0, 0, 1, 2]])], 1.0)._replace(base_term=base_term)
    # At 0, 0.5 and over 1 kernel radius, Wendland's kernel is 1, 3 / 16 and 0.
    values = function.evaluate_points(np.float32([[0, 0, 0], [1.75, 0, 0], [4, 0, 0]]))
    np.testing.assert_allclose(values, base_value + 2 * np.array([1, 3 / 16, 0]), atol=1e-5)
    grid = function.evaluate_grid(-np.ones(3), np.ones(3))
    assert grid.interpolate(ORIGIN)[0] == pytest.approx(base_value + 2, abs=1e-4)


@pytest.mark.parametrize(("needs_full_margin", "expected_value"), [(True, 1), (False, -1)])
def test_retraining_moves_only_samples_that_need_the_full_margin(needs_full_margin, expected_value):
    function = build_decision_function([], 1.0)
    retrained = function.retrain_with_samples(ORIGIN, np.array([1]), np.array([needs_full_margin]))
    assert retrained.evaluate_points(ORIGIN)[0] == pytest.approx(expected_value)
    assert function.evaluate_points(ORIGIN)[0] == -1


def test_tile_samples_of_half_the_memory_budget_are_spilled_without_changing_the_model(rng, monkeypatch):
    points = rng.uniform((0, 0, 0), (100, 1, 1), (2000, 3))
    samples = np.column_stack([points, np.sign(points[:, 2] - 0.5)]).astype("f4")

    def train_function():
        with open_worker_pool(None) as workers:
            return _train_tiles([samples], 0.1, workers, True, DEFAULT_CLASSIFIER_CONFIG)

    def count_resident_tiles(function):
        references = list(map(weakref.ref, function.tile_samples))
        return sum(reference() is not None for reference in references)

    expected = train_function()
    assert count_resident_tiles(expected) == len(expected.tile_samples) > 4
    monkeypatch.setattr(spill, "MEMORY_BYTES", 2 * sum(tile.nbytes for tile in expected.tile_samples))
    spilled = train_function()
    assert count_resident_tiles(spilled) == 0
    np.testing.assert_array_equal(np.vstack(spilled.tile_samples), np.vstack(expected.tile_samples))
    np.testing.assert_array_equal(spilled.model.support_columns, expected.model.support_columns)

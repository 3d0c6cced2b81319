"""The decision surface, against the sign of the decision function and an analytic sphere."""

import numpy as np
import pytest
import trimesh

from movesift.geometry.volumes import ScalarVolume
from movesift.runtime.executors import open_worker_pool
from movesift.segmentation.classifier import surface, svm
from movesift.segmentation.classifier.base_terms import SampledVolume
from movesift.segmentation.classifier.decision_function import DecisionFunction, build_decision_function
from movesift.segmentation.classifier.marching_cubes import Mesh
from movesift.segmentation.classifier.surface import extract_decision_surface
from tests.support.measures import find_enclosed_points


def extract_mesh(decision_function):
    with open_worker_pool(None) as workers:
        parts = list(extract_decision_surface(decision_function, workers))
    return Mesh(*map(np.concatenate, zip(*parts, strict=True)))


def test_surface_is_watertight_across_blocks_and_encloses_positive_values(rng):
    centres = rng.uniform((-9, -2, -1), (9, 2, 1), (400, 3)).astype("f4")
    model = svm.build_svm_model(centres, rng.uniform(-2, 6, 400), 1.0)
    mesh = extract_mesh(DecisionFunction(model, []))
    solid = trimesh.Trimesh(*mesh, process=False)
    assert solid.is_watertight
    assert solid.volume > 0
    queries = rng.uniform((-10, -3, -2), (10, 3, 2), (20_000, 3)).astype("f4")
    assert np.mean(find_enclosed_points(mesh, queries) == (svm.evaluate_svm(model, queries)[0] > 0)) > 0.99


def test_surface_of_a_sampled_volume_needs_no_support_vectors():
    nodes = np.moveaxis(np.indices((41, 41, 41)), 0, -1) * 0.1 - 2
    values = (5 * (1 - np.linalg.norm(nodes, axis=-1))).astype("f4")
    unit_sphere = SampledVolume(ScalarVolume(values, np.full(3, -2.0), 0.1))
    mesh = extract_mesh(build_decision_function([], 0.1)._replace(base_term=unit_sphere))
    assert trimesh.Trimesh(*mesh, process=False).volume == pytest.approx(4 / 3 * np.pi, rel=0.03)


def test_constant_bias_has_no_surface():
    assert len(extract_mesh(build_decision_function([], 0.1)).faces) == 0


def test_the_surface_does_not_depend_on_the_blocks_per_search(rng, monkeypatch):
    centres = rng.uniform((-9, -2, -1), (9, 2, 1), (100, 3)).astype("f4")
    decision_function = DecisionFunction(svm.build_svm_model(centres, rng.uniform(-2, 6, 100), 1.0), [])
    expected = extract_mesh(decision_function)
    monkeypatch.setattr(surface, "_BLOCKS_PER_SEARCH", 3)
    for actual_array, expected_array in zip(extract_mesh(decision_function), expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)

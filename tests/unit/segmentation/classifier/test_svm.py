"""The solver against scikit-learn's, and the kernel sums against plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from movesift.segmentation.classifier import svm


def compute_wendland_matrix(a, b, radius):
    distance = np.minimum(cdist(a, b) / radius, 1)
    return (1 - distance) ** 4 * (4 * distance + 1)


@pytest.mark.parametrize(("seed", "cost"), [(0, 0.5), (1, 10), (2, 100)])
def test_solution_matches_scikit_learn(seed, cost):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (300, 3)).astype("f4")
    signs = np.where(np.linalg.norm(points, axis=1) + rng.normal(0, 0.1, 300) < 0.8, 1, -1)
    gram = compute_wendland_matrix(points, points, 0.9)
    reference = SVC(C=cost, kernel="precomputed", tol=1e-6).fit(gram, signs)
    bias = reference.intercept_[0]
    weights = svm.train_svm(
        points, signs, np.zeros(300), 0.9, cost=cost, bias=bias, tolerance=1e-4, max_sweeps=5000
    )
    np.testing.assert_allclose(gram @ weights + bias, reference.decision_function(gram), atol=5e-3)


def test_warm_start_at_the_solution_changes_no_weight(rng):
    points = rng.uniform(-1, 1, (200, 3)).astype("f4")
    solution = svm.train_svm(
        points, np.sign(points[:, 0]), np.zeros(200), 0.6, cost=10, tolerance=1e-3, max_sweeps=999
    )
    warm_solution = svm.train_svm(
        points, np.sign(points[:, 0]), solution, 0.6, cost=10, tolerance=1e-2, max_sweeps=1
    )
    assert solution.any()
    np.testing.assert_array_equal(warm_solution, solution)


def test_values_and_gradient_norms_match_numpy(rng):
    centres, queries = rng.uniform(0, 3, (2, 200, 3)).astype("f4")
    weights = rng.normal(size=200)

    def compute_expected_values(points):
        return compute_wendland_matrix(points, centres, 0.8) @ weights + svm.BIAS

    values, gradient_norms = svm.evaluate_svm(svm.build_svm_model(centres, weights, 0.8), queries)
    gradient = [
        (compute_expected_values(queries + step) - compute_expected_values(queries - step)) / 2e-5
        for step in np.eye(3) * 1e-5
    ]
    np.testing.assert_allclose(values, compute_expected_values(queries), atol=1e-4)
    np.testing.assert_allclose(gradient_norms, np.linalg.norm(gradient, axis=0), atol=1e-3)


def test_block_values_match_numpy(rng):
    centres = rng.uniform(0, 12, (40, 3)).astype("f4")
    weights = rng.normal(size=40).astype("f4")
    block = np.zeros((5, 6, 7), "f4")
    first_node = np.array([2.0, 3.0, 1.0])
    svm.accumulate_kernel_values(centres, weights, 3.5, first_node, block)
    nodes = np.indices(block.shape).reshape(3, -1).T + first_node
    np.testing.assert_allclose(
        block.ravel(), compute_wendland_matrix(nodes, centres, 3.5) @ weights, atol=1e-5
    )

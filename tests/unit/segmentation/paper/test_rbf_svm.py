"""The Gaussian SVM, against libSVM."""

import numpy as np
import pytest
from sklearn.svm import SVC

from movesift.segmentation.paper import rbf_svm


@pytest.mark.parametrize(("gamma", "cost"), [(8, 1), (32, 1), (8, 30)])
def test_decision_values_match_libsvm(rng, gamma, cost):
    points, queries = rng.uniform(-1, 1, (2, 1500, 3)).astype("f4")
    signs = np.where(np.linalg.norm(points + rng.normal(0, 0.1, points.shape), axis=1) < 0.6, 1, -1)
    model = rbf_svm.train_rbf_svm(points, signs, np.full(1500, cost), gamma)
    values = rbf_svm.evaluate_grid(model, -np.ones(3), np.ones(3)).interpolate(queries)
    expected = SVC(C=cost, gamma=gamma).fit(points, signs).decision_function(queries)
    np.testing.assert_allclose(values, expected, atol=0.03, rtol=0.01)


@pytest.mark.parametrize(("signs", "expected_bias"), [([], -1), ([-1, -1], -1), ([1, 1], 1)])
def test_fewer_than_two_classes_give_a_constant(signs, expected_bias):
    model = rbf_svm.train_rbf_svm(np.zeros((len(signs), 3)), np.array(signs), np.ones(len(signs)), 8)
    assert model.bias == expected_bias
    assert not model.weights.any()

"""Energy minimisation against brute force."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from movesift.rigid.labelling.graph_cut import (
    FORBIDDEN_COST,
    MrfEnergy,
    compute_mean_field_weights,
    compute_total_energy,
    evaluate_label_removal,
    minimise_energy,
)

SEEDS = st.integers(0, 10_000)
SURFEL_COUNT = 7


def make_random_energy(seed, label_count):
    rng = np.random.default_rng(seed)
    unary_costs = rng.random((label_count, SURFEL_COUNT), "f4")
    unary_costs[-1, 0] = FORBIDDEN_COST
    edges = np.array(list(combinations(range(SURFEL_COUNT), 2)), "u4")[::2].copy()
    conflicts = np.array(
        [
            np.c_[rng.permutation(SURFEL_COUNT)[:2], rng.permutation(label_count)[:2]].ravel()
            for _ in range(8)
        ],
        "i4",
    )
    return MrfEnergy(unary_costs, edges, 0.25 * rng.random(len(edges), "f4"), conflicts, rng.random(8, "f4"))


@given(SEEDS)
def test_two_labels_reach_the_global_minimum(seed):
    energy = make_random_energy(seed, 2)
    labellings = np.array(list(product(range(2), repeat=SURFEL_COUNT)))
    expected = min(compute_total_energy(energy, labels) for labels in labellings)
    assert compute_total_energy(energy, minimise_energy(energy)) == pytest.approx(expected, abs=1e-5)


@given(SEEDS)
def test_no_swap_improves_the_labelling(seed):
    energy = make_random_energy(seed, 4)
    labels = minimise_energy(energy, minimise_energy(energy))
    for pair in combinations(range(4), 2):
        is_swappable = np.isin(labels, pair)
        for assignment in product(pair, repeat=is_swappable.sum()):
            swapped = labels.copy()
            swapped[is_swappable] = assignment
            assert compute_total_energy(energy, swapped) > compute_total_energy(energy, labels) - 1e-5


@given(SEEDS)
def test_mean_field_weights_are_the_local_conditionals(seed):
    energy = make_random_energy(seed, 3)
    labels = minimise_energy(energy)
    surfels = np.arange(SURFEL_COUNT)
    costs = np.array(
        [
            [compute_total_energy(energy, np.where(surfels == i, label, labels)) for i in surfels]
            for label in range(3)
        ]
    )
    expected = np.exp(costs.min(axis=0) - costs)
    weights = compute_mean_field_weights(energy, labels, np.ones(SURFEL_COUNT))
    np.testing.assert_allclose(weights, expected / expected.sum(axis=0), atol=1e-5)


def test_label_removal_returns_the_increase_in_energy():
    unary_costs = np.float32([[1, 1, 1], [0, 0, 2], [3, 3, 0.25]])
    energy = MrfEnergy(unary_costs, np.uint32([[0, 1], [1, 2]]), np.float32([0.5, 0.5]))
    labels, increase = evaluate_label_removal(energy, minimise_energy(energy), 2)
    assert (labels.tolist(), increase) == ([1, 1, 0], 0.75)

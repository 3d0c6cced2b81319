"""Minimum cuts against brute force and SciPy."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

from movesift.rigid.labelling.maxflow import compute_minimum_cut

SEEDS = st.integers(0, 10_000)


def make_random_graph(seed, node_count, edge_count):
    rng = np.random.default_rng(seed)
    edges = rng.integers(node_count, size=(edge_count, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]
    return rng.integers(-20, 21, node_count), edges, rng.integers(0, 12, (len(edges), 2))


def compute_cut_cost(is_sink_side, terminals, edges, capacities):
    first, second = is_sink_side[edges.T]
    terminal_cost = np.maximum(np.where(is_sink_side, terminals, -terminals), 0).sum()
    return terminal_cost + capacities[~first & second, 0].sum() + capacities[first & ~second, 1].sum()


@given(SEEDS)
def test_the_cut_equals_the_brute_force_minimum(seed):
    graph = make_random_graph(seed, 8, 16)
    expected = min(compute_cut_cost(np.array(sides), *graph) for sides in product([False, True], repeat=8))
    assert compute_cut_cost(compute_minimum_cut(*graph), *graph) == expected


@given(SEEDS)
def test_the_cut_equals_scipys_maximum_flow(seed):
    terminals, edges, capacities = graph = make_random_graph(seed, 600, 2000)
    source, sink = 600, 601
    nodes = np.arange(600)
    tails = np.r_[edges.T.ravel(), np.full(600, source), nodes]
    heads = np.r_[edges[:, ::-1].T.ravel(), nodes, np.full(600, sink)]
    arc_capacities = np.r_[capacities.T.ravel(), np.maximum(terminals, 0), np.maximum(-terminals, 0)]
    matrix = coo_array((arc_capacities, (tails, heads)), (602, 602)).tocsr()
    expected = maximum_flow(matrix, source, sink).flow_value
    assert compute_cut_cost(compute_minimum_cut(*graph), *graph) == expected

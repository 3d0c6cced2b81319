"""Algorithms on undirected graphs that are stored as edge lists."""

import numpy as np

from movesift.runtime.arrays import AnyArray, FloatArray, Indices, IntArray
from movesift.runtime.jit import inline, kernel

type Edges = IntArray  # (E, 2) uint32 node indices


def label_components(edges: Edges, node_classes: AnyArray) -> IntArray:
    """Return (N,) connected-component IDs, from 0. An edge joins only nodes of equal (N,) classes."""
    parents = np.arange(len(node_classes), dtype=np.uint32)
    component_ids = np.empty(len(node_classes), np.int32)
    _run_union_find(edges, node_classes, parents, component_ids)
    return component_ids


def find_cut_edges(edges: Edges, labels: AnyArray) -> Indices:
    """Return the indices of the edges whose two nodes have different (N,) labels."""
    edge_indices = np.empty(len(edges), np.intp)
    return edge_indices[: _collect_cut_edges(edges, labels, edge_indices)]


def sum_neighbourhoods(edges: Edges, values: AnyArray) -> FloatArray:
    """Return the (N,) sum of each node's value and its neighbours' values."""
    values = values.astype(float)
    sums = values.copy()
    _add_neighbour_values(edges, values, sums)
    return sums


def smooth_node_values(edges: Edges, values: FloatArray, iteration_count: int) -> FloatArray:
    """Return (N,) values after each has repeatedly been replaced by the mean of itself and its neighbours."""
    means, sums, neighbourhood_sizes = np.ones((3, len(values)))
    _smooth_values(edges, values, iteration_count, means, sums, neighbourhood_sizes)
    return means


@kernel
def _smooth_values(
    edges: Edges,
    values: FloatArray,
    iteration_count: int,
    means: FloatArray,
    sums: FloatArray,
    neighbourhood_sizes: FloatArray,
) -> None:
    _add_neighbour_values(edges, means, neighbourhood_sizes)  # Both arrays start as ones.
    for node in range(len(values)):
        means[node] = sums[node] = values[node]
    for _ in range(iteration_count):
        _add_neighbour_values(edges, means, sums)
        for node in range(len(values)):
            means[node] = sums[node] = sums[node] / neighbourhood_sizes[node]


@kernel
def _add_neighbour_values(edges: Edges, values: FloatArray, sums: FloatArray) -> None:
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        sums[a] += values[b]
        sums[b] += values[a]


@kernel
def _collect_cut_edges(edges: Edges, labels: AnyArray, edge_indices: Indices) -> int:
    count = 0
    for edge in range(len(edges)):
        edge_indices[np.uint32(count)] = edge
        count += labels[edges[edge, 0]] != labels[edges[edge, 1]]
    return count


@inline
def _find_root(parents: Indices, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _run_union_find(edges: Edges, node_classes: AnyArray, parents: Indices, component_ids: IntArray) -> None:
    for edge in range(len(edges)):
        a, b = parents[edges[edge, 0]], parents[edges[edge, 1]]
        if (a != b) & (node_classes[edges[edge, 0]] == node_classes[edges[edge, 1]]):
            a, b = _find_root(parents, a), _find_root(parents, b)
            parents[max(a, b)] = parents[edges[edge, 0]] = parents[edges[edge, 1]] = min(a, b)
    count = 0
    for node in range(len(parents)):  # A parent precedes its children, so its ID is already assigned.
        component_ids[node] = count if parents[node] == node else component_ids[parents[node]]
        count += parents[node] == node

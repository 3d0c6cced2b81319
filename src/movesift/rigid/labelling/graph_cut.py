"""The E step: the minimum-energy labelling of the surfels by graph cuts, and soft weights around it."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.geometry.graphs import find_cut_edges
from movesift.rigid.labelling.config import DEFAULT_GRAPH_CUT_CONFIG, GraphCutConfig
from movesift.rigid.labelling.maxflow import compute_minimum_cut
from movesift.runtime.arrays import FloatArray, Indices, IntArray
from movesift.runtime.jit import kernel

OUTLIER_LABEL = 0  # The label that has no motion
FORBIDDEN_COST = 1e6  # A unary cost that rules a label out

type Labels = NDArray[np.intp]  # (S,) each surfel's row of `MrfEnergy.unary_costs`


class MrfEnergy(NamedTuple):
    """The negative log potentials of a Markov random field with L labels over S surfels."""

    unary_costs: FloatArray  # (L, S) float32
    edges: Indices  # (E, 2) uint32 neighbours
    potts_weights: FloatArray  # (E,) float32: the cost if an edge's labels differ
    # (C, 4) int32: two (surfel, label) pairs that are both associated with one reference surfel
    association_conflicts: IntArray = np.empty((0, 4), np.int32)
    conflict_costs: FloatArray = np.empty(0, np.float32)  # (C,) the cost if both pairs are chosen


def compute_total_energy(energy: MrfEnergy, labels: Labels) -> float:
    """Return the sum of the unary, Potts and conflict costs of a labelling."""
    unary = energy.unary_costs.take(labels * len(labels) + np.arange(len(labels)))
    potts = energy.potts_weights[find_cut_edges(energy.edges, labels)]
    surfel, label, other_surfel, other_label = energy.association_conflicts.T
    conflicts = energy.conflict_costs * ((labels[surfel] == label) & (labels[other_surfel] == other_label))
    return float(unary.sum(dtype=float) + potts.sum(dtype=float) + conflicts.sum(dtype=float))


def minimise_energy(
    energy: MrfEnergy,
    labels: Labels | None = None,
    changed_label: int | None = None,
    config: GraphCutConfig = DEFAULT_GRAPH_CUT_CONFIG,
) -> Labels:
    """Return (S,) labels improved by alpha-beta swaps, under which the conflicts are submodular too.

    Args:
        labels: The initial labelling. By default, each surfel's cheapest label.
        changed_label: If `labels` is a minimum but for the costs of one label, that label.
    """
    labels = energy.unary_costs.argmin(axis=0) if labels is None else labels.copy()
    pairs = list(combinations(range(len(energy.unary_costs)), 2))[::-1]
    pending = {pair for pair in pairs if changed_label is None or changed_label in pair}
    for _ in range(config.max_sweeps):
        for pair in pairs:
            if pair in pending and _apply_swap_move(energy, labels, *pair):
                pending |= {other for other in pairs if pair[0] in other or pair[1] in other}
            pending.discard(pair)
    return labels


def evaluate_label_removal(
    energy: MrfEnergy, labels: Labels, label: int, config: GraphCutConfig = DEFAULT_GRAPH_CUT_CONFIG
) -> tuple[Labels, float]:
    """Return the (S,) labelling without `label`, and that label's benefit: the increase in energy."""
    unary_costs = energy.unary_costs.copy()
    unary_costs[label] = FORBIDDEN_COST
    initial_labels = np.where(labels == label, unary_costs.argmin(axis=0), labels)
    new_labels = minimise_energy(energy._replace(unary_costs=unary_costs), initial_labels, config=config)
    return new_labels, compute_total_energy(energy, new_labels) - compute_total_energy(energy, labels)


def compute_mean_field_weights(
    energy: MrfEnergy,
    labels: Labels,
    temperature: FloatArray,
    config: GraphCutConfig = DEFAULT_GRAPH_CUT_CONFIG,
) -> FloatArray:
    """Return the (L, S) probabilities of each surfel's labels, given its neighbours' `labels`.

    Args:
        temperature: (S,) or a scalar array, in units of energy.
    """
    costs = energy.unary_costs.copy()
    _add_pairwise_costs(energy, labels, costs)
    weights = np.exp(np.maximum((costs.min(axis=0) - costs) / temperature, config.min_log_weight))
    return weights / weights.sum(axis=0)


def _apply_swap_move(energy: MrfEnergy, labels: Labels, alpha: int, beta: int) -> bool:
    """Redistribute the surfels of two labels optimally, in place, and return whether any changed."""
    surfel_nodes = np.empty(len(labels), np.int32)
    node_surfels = np.empty(len(labels), np.intp)
    terminals = np.empty(len(labels))
    max_edge_count = len(energy.edges) + len(energy.association_conflicts)
    edges = np.empty((max_edge_count, 2), np.int32)
    capacities = np.empty((max_edge_count, 2))
    node_count, edge_count = _build_swap_graph(
        energy, labels, alpha, beta, surfel_nodes, node_surfels, terminals, edges, capacities
    )
    if not node_count:
        return False
    is_sink_side = compute_minimum_cut(terminals[:node_count], edges[:edge_count], capacities[:edge_count])
    surfels = node_surfels[:node_count]
    new_labels = np.where(is_sink_side, beta, alpha)
    has_changed = bool((labels[surfels] != new_labels).any())
    labels[surfels] = new_labels
    return has_changed


@kernel
def _build_swap_graph(
    energy: MrfEnergy,
    labels: Labels,
    alpha: int,
    beta: int,
    surfel_nodes: Indices,
    node_surfels: Indices,
    terminals: FloatArray,
    edges: Indices,
    capacities: FloatArray,
) -> tuple[int, int]:
    """Fill the arguments of `compute_minimum_cut`, and return the counts of nodes and edges.

    The source side takes `alpha`. A surfel for which the other label is forbidden gets no node.
    """
    unary, conflicts = energy.unary_costs, energy.association_conflicts
    node_count = edge_count = 0
    for i in range(len(labels)):
        surfel_nodes[i] = -1
        is_swappable = labels[i] == alpha or labels[i] == beta
        if is_swappable and unary[alpha + beta - labels[i], i] < FORBIDDEN_COST:
            surfel_nodes[i], node_surfels[node_count] = node_count, i
            terminals[node_count] = unary[beta, i] - unary[alpha, i]
            node_count += 1
    for edge in range(len(energy.edges) if node_count else 0):
        i, j = energy.edges[edge, 0], energy.edges[edge, 1]
        node, other_node = surfel_nodes[i], surfel_nodes[j]
        cost = energy.potts_weights[edge]
        if node >= 0 and other_node >= 0:
            edges[edge_count, 0], edges[edge_count, 1] = node, other_node
            capacities[edge_count, 0] = capacities[edge_count, 1] = cost
            edge_count += 1
        elif node >= 0 or other_node >= 0:
            fixed_label = labels[j] if node >= 0 else labels[i]
            terminals[max(node, other_node)] += cost * (int(fixed_label == alpha) - int(fixed_label == beta))
    for conflict in range(len(conflicts)):
        cost = energy.conflict_costs[conflict]
        for side in range(0, 4, 2):
            i, label = conflicts[conflict, side], conflicts[conflict, side + 1]
            j, other_label = conflicts[conflict, 2 - side], conflicts[conflict, 3 - side]
            node, other_node = surfel_nodes[i], surfel_nodes[j]
            if node >= 0 and other_node < 0 and labels[j] == other_label:
                terminals[node] += cost * (int(label == beta) - int(label == alpha))
            elif node >= 0 and other_node >= 0 and label == alpha and other_label == beta:
                edges[edge_count, 0], edges[edge_count, 1] = node, other_node
                capacities[edge_count, 0], capacities[edge_count, 1] = cost, 0
                edge_count += 1
    return node_count, edge_count


@kernel
def _add_pairwise_costs(energy: MrfEnergy, labels: Labels, costs: FloatArray) -> None:
    """Add the Potts and conflict costs given the neighbours' labels, up to a constant for each surfel."""
    for edge in range(len(energy.edges)):
        i, j = energy.edges[edge, 0], energy.edges[edge, 1]
        costs[labels[j], i] -= energy.potts_weights[edge]
        costs[labels[i], j] -= energy.potts_weights[edge]
    conflicts = energy.association_conflicts
    for conflict in range(len(conflicts)):
        for side in range(0, 4, 2):
            if labels[conflicts[conflict, 2 - side]] == conflicts[conflict, 3 - side]:
                costs[conflicts[conflict, side + 1], conflicts[conflict, side]] += energy.conflict_costs[
                    conflict
                ]

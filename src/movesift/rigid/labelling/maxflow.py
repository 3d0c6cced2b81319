"""The minimum s-t cut of a sparse graph, by Boykov and Kolmogorov's two search trees (2004).

Arc `a` runs from `tails[a]` to `tails[a ^ 1]`, so `a ^ 1` is its reverse. A node's outgoing arcs are a linked
list: `first_arcs[node]`, then `next_arcs[arc]` until -1. `trees[node]` is 1 in the source's tree, -1 in the
sink's, and 0 for a free node. `parents[node]` is the arc to its parent, or one of the sentinels below.
"""

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray
from movesift.runtime.jit import kernel

_FREE, _ROOT, _ORPHAN = -1, -2, -3
_EPSILON = 1e-6  # A smaller residual capacity counts as saturated.


def compute_minimum_cut(terminals: FloatArray, edges: Indices, capacities: FloatArray) -> BoolArray:
    """Return the (N,) mask of the nodes on the sink side of a minimum cut.

    Args:
        terminals: (N,) a node's cost on the sink side, minus its cost on the source side.
        edges: (E, 2) nodes.
        capacities: (E, 2) the cost if only the edge's second node is on the sink side, and if only its first.
    """
    tails = edges.astype(np.int32, copy=False).ravel()
    residuals = capacities.astype(float).ravel()
    next_arcs = np.empty(len(tails), np.int32)
    trees = np.zeros(len(terminals), np.int8)
    node_arrays = np.full((7, len(terminals) + 1), -1, np.int32)
    smaller_tree = -1 if 2 * np.count_nonzero(terminals < 0) <= len(terminals) else 1
    _maximise_flow(terminals.astype(float), smaller_tree, tails, residuals, next_arcs, trees, *node_arrays)
    return trees < 0 if smaller_tree < 0 else trees <= 0


@kernel
def _maximise_flow(
    terminals: FloatArray,
    smaller_tree: int,
    tails: Indices,
    residuals: FloatArray,
    next_arcs: Indices,
    trees: IntArray,
    first_arcs: Indices,
    parents: Indices,
    timestamps: IntArray,
    depths: IntArray,
    queue: Indices,
    queued: IntArray,
    orphans: Indices,
) -> None:
    """Grow, augment and adopt until no node is active. `queue` is a ring buffer of the active nodes.

    Only the roots of `smaller_tree` start active: once that tree cannot grow, its boundary is a minimum cut.
    """
    for arc in range(len(tails)):
        next_arcs[arc], first_arcs[tails[arc]] = first_arcs[tails[arc]], arc
    front = back = timestamp = 0
    for node in range(len(terminals)):
        if abs(terminals[node]) > _EPSILON:
            trees[node], parents[node] = np.sign(terminals[node]), _ROOT
            timestamps[node], depths[node] = 0, 1
        if trees[node] == smaller_tree:
            queue[back], queued[node] = node, 1
            back += 1
    while front != back:
        # Growth: extend the node's tree until an arc connects it to the other tree.
        node = queue[front]
        connecting_arc = -1
        arc = first_arcs[node] if trees[node] else -1
        in_sink_tree = int(trees[node] < 0)
        while arc >= 0 and connecting_arc < 0:
            neighbour = tails[arc ^ 1]
            if residuals[arc ^ in_sink_tree] > _EPSILON and trees[neighbour] == -trees[node]:
                connecting_arc = arc ^ in_sink_tree
            elif residuals[arc ^ in_sink_tree] > _EPSILON and not trees[neighbour]:
                trees[neighbour], parents[neighbour] = trees[node], arc ^ 1
                timestamps[neighbour], depths[neighbour] = timestamps[node], depths[node] + 1
                if queued[neighbour] < 0:
                    queue[back], queued[neighbour] = neighbour, 1
                    back = (back + 1) % len(queue)
            arc = next_arcs[arc]
        if connecting_arc < 0:
            queued[node] = -1
            front = (front + 1) % len(queue)
            continue

        timestamp += 1
        orphan_count = _augment_path(connecting_arc, terminals, tails, residuals, parents, orphans)
        while orphan_count:
            orphan_count -= 1
            orphan = orphans[orphan_count]
            if _adopt_orphan(
                orphan, timestamp, tails, residuals, next_arcs, trees, first_arcs, parents, timestamps, depths
            ):
                continue
            # The node becomes free: its children become orphans, and its neighbours may grow into it again.
            arc = first_arcs[orphan]
            in_source_tree = int(trees[orphan] > 0)
            while arc >= 0:
                neighbour = tails[arc ^ 1]
                if trees[neighbour] == trees[orphan]:
                    if residuals[arc ^ in_source_tree] > _EPSILON and queued[neighbour] < 0:
                        queue[back], queued[neighbour] = neighbour, 1
                        back = (back + 1) % len(queue)
                    if parents[neighbour] == arc ^ 1:
                        parents[neighbour], orphans[orphan_count] = _ORPHAN, neighbour
                        orphan_count += 1
                arc = next_arcs[arc]
            trees[orphan], parents[orphan] = 0, _FREE


@kernel
def _augment_path(
    connecting_arc: int,
    terminals: FloatArray,
    tails: Indices,
    residuals: FloatArray,
    parents: Indices,
    orphans: Indices,
) -> int:
    """Saturate the path through `connecting_arc`, list the nodes that it orphans, and return their count."""
    flow = residuals[connecting_arc]
    for to_sink in range(2):
        node = tails[connecting_arc ^ to_sink]
        while parents[node] != _ROOT:
            flow = min(flow, residuals[parents[node] ^ 1 ^ to_sink])
            node = tails[parents[node] ^ 1]
        flow = min(flow, abs(terminals[node]))
    residuals[connecting_arc] -= flow
    residuals[connecting_arc ^ 1] += flow
    orphan_count = 0
    for to_sink in range(2):
        node = tails[connecting_arc ^ to_sink]
        while node >= 0:
            arc = parents[node]
            if arc == _ROOT:
                terminals[node] += flow if to_sink else -flow
                remainder = abs(terminals[node])
            else:
                residuals[arc ^ to_sink] += flow
                residuals[arc ^ to_sink ^ 1] -= flow
                remainder = residuals[arc ^ to_sink ^ 1]
            if remainder <= _EPSILON:
                parents[node], orphans[orphan_count] = _ORPHAN, node
                orphan_count += 1
            node = -1 if arc == _ROOT else tails[arc ^ 1]
    return orphan_count


@kernel
def _adopt_orphan(
    orphan: int,
    timestamp: int,
    tails: Indices,
    residuals: FloatArray,
    next_arcs: Indices,
    trees: IntArray,
    first_arcs: Indices,
    parents: Indices,
    timestamps: IntArray,
    depths: IntArray,
) -> bool:
    """Attach an orphan to the neighbour closest to its tree's root; return False if none reaches a root."""
    best_arc, min_depth = -1, 1 << 30
    arc = first_arcs[orphan]
    in_source_tree = int(trees[orphan] > 0)
    while arc >= 0:
        neighbour = tails[arc ^ 1]
        if trees[neighbour] == trees[orphan] and residuals[arc ^ in_source_tree] > _EPSILON:
            ancestor, depth = neighbour, 0
            while timestamps[ancestor] != timestamp and parents[ancestor] >= 0:
                ancestor, depth = tails[parents[ancestor] ^ 1], depth + 1
            if parents[ancestor] != _ORPHAN:
                depth += depths[ancestor] if timestamps[ancestor] == timestamp else 1
                if depth < min_depth:
                    best_arc, min_depth = arc, depth
                while neighbour != ancestor:  # Cache the depths along the path for later searches.
                    timestamps[neighbour], depths[neighbour] = timestamp, depth
                    neighbour, depth = tails[parents[neighbour] ^ 1], depth - 1
        arc = next_arcs[arc]
    if best_arc >= 0:
        parents[orphan], timestamps[orphan], depths[orphan] = best_arc, timestamp, min_depth + 1
    return best_arc >= 0

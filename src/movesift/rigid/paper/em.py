"""Expectation-maximisation over an unknown number of rigid motions between two surfel maps."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.geometry.poses import twist_to_pose
from movesift.rigid.labelling import graph_cut
from movesift.rigid.labelling.graph_cut import OUTLIER_LABEL, Labels, MrfEnergy
from movesift.rigid.paper.config import DEFAULT_EM_CONFIG, EmConfig
from movesift.rigid.paper.registration import SurfelMatches, match_surfels, register_surfel_maps
from movesift.rigid.paper.surfel_map import SurfelMap
from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, PyramidLevel
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points, Pose


class EmResult(NamedTuple):
    """Motions and the leaves' labels. Label 0 is the outlier, and label k has motion k - 1."""

    reference_from_source: list[Pose]
    labels: Labels  # (S,)
    input_indices: list[int]  # Each motion's index among the initial motions; past their end if it is new


class _Associations(NamedTuple):
    """The leaves under one motion."""

    costs: FloatArray  # (S,) per unit of weight
    reference_cells: Indices  # (S,) or -1 without a good match


def estimate_motions(
    source: SurfelMap,
    reference: SurfelMap,
    initial_motions: list[Pose],
    iterations: int,
    config: EmConfig = DEFAULT_EM_CONFIG,
) -> EmResult:
    """Refine the motions and their number: each iteration adds at most one, and removes the redundant.

    Args:
        initial_motions: (4, 4) reference_from_source transforms, in metres. The first is the background's,
            and is never removed.
    """
    motions = initial_motions
    input_indices = list(range(len(motions)))
    next_index = len(motions)
    total_weight = _compute_leaf_weights(source, config).sum()
    associations = [_associate_leaves(source, reference, motion, config) for motion in motions]
    energy = _build_energy(source, reference, associations, config)
    labels = graph_cut.minimise_energy(energy)
    for _ in range(iterations):
        beliefs = graph_cut.compute_mean_field_weights(energy, labels, np.array(config.temperature))[1:]
        motions = [
            register_surfel_maps(source, q, reference, motion, coarsest_level=0, config=config.registration)
            for q, motion in zip(beliefs, motions, strict=True)
        ]
        new_motion = _propose_motion(source, reference, motions[0], energy, labels, config)
        if new_motion is not None:
            motions.append(new_motion)
            input_indices.append(next_index)
            next_index += 1

        associations = [_associate_leaves(source, reference, motion, config) for motion in motions]
        energy = _build_energy(source, reference, associations, config)
        labels = graph_cut.minimise_energy(energy, labels)
        for label in range(len(motions), 1, -1):
            is_new = input_indices[label - 1] >= len(initial_motions)
            new_labels, benefit = _evaluate_label_removal(energy, labels, label)
            if benefit < (config.label_cost if is_new else config.kept_label_cost) * total_weight:
                del motions[label - 1], input_indices[label - 1], associations[label - 1]
                energy = _build_energy(source, reference, associations, config)
                labels = new_labels - (new_labels > label)
    return EmResult(motions, labels, input_indices)


def search_background_motion(
    source: SurfelMap, reference: SurfelMap, config: EmConfig = DEFAULT_EM_CONFIG
) -> Pose:
    """Return the `reference_from_source` that fits the most surfels, from several rotations of the camera."""
    weights = _compute_leaf_weights(source, config)
    rotations = config.search_rotation_rad * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    registration_config = replace(config.registration, round_count=config.search_round_count)
    guesses = [twist_to_pose(np.append(rotation, np.zeros(3)), np.zeros(3)) for rotation in rotations]
    motions = [
        register_surfel_maps(source, np.ones(len(weights)), reference, guess, config=registration_config)
        for guess in guesses
    ]
    return min(
        motions, key=lambda motion: weights @ _associate_leaves(source, reference, motion, config).costs
    )


def _evaluate_label_removal(energy: MrfEnergy, labels: Labels, label: int) -> tuple[Labels, float]:
    """Like `graph_cut.evaluate_label_removal`, but faster: only the leaves that have `label` may change."""
    is_allowed = (labels == label) | (labels == np.arange(len(energy.unary_costs))[:, None])
    unary_costs = np.where(is_allowed, energy.unary_costs, np.float32(graph_cut.FORBIDDEN_COST))
    return graph_cut.evaluate_label_removal(energy._replace(unary_costs=unary_costs), labels, label)


def _propose_motion(
    source: SurfelMap,
    reference: SurfelMap,
    background_motion: Pose,
    energy: MrfEnergy,
    labels: Labels,
    config: EmConfig,
) -> Pose | None:
    """Return the motion of the largest unexplained region, or None unless it fits that much better."""
    costs = energy.unary_costs[labels, np.arange(len(labels))]
    seed = _find_seed_region(source, costs, labels, config)
    leaves = np.flatnonzero(seed)
    weights = _compute_leaf_weights(source, config)
    min_benefit = config.seed_benefit_ratio * config.label_cost * weights.sum()
    if costs[leaves].sum() <= min_benefit:
        return None
    # A slow body moves nearly with the background, and one that the camera follows nearly with the camera.
    motions = [
        register_surfel_maps(
            source,
            seed.astype(float),
            reference,
            guess,
            config=config.registration,
        )
        for guess in (background_motion, np.eye(4))
    ]
    new_costs = [
        weights[leaves]
        @ (_associate_leaves(source, reference, motion, config, leaves).costs + config.foreground_cost)
        for motion in motions
    ]
    return motions[np.argmin(new_costs)] if costs[leaves].sum() - min(new_costs) > min_benefit else None


def _find_seed_region(source: SurfelMap, costs: FloatArray, labels: Labels, config: EmConfig) -> BoolArray:
    """Return (S,): the largest region that no motion fits, given the leaves' `costs`, with its neighbours."""
    edges = source.leaf_surfels.edges
    weights = _compute_leaf_weights(source, config)
    is_unexplained = (labels == OUTLIER_LABEL) | (
        costs > config.seed_cost_ratio * config.outlier_cost * weights
    )
    regions = label_components(edges, is_unexplained)
    region_weights = np.bincount(regions, is_unexplained * weights, minlength=1)
    seed = is_unexplained & (regions == region_weights.argmax())
    seed[edges[seed[edges].any(axis=1) & (source.leaf_surfels.affinities > config.min_seed_affinity)]] = True
    return seed


def _compute_leaf_weights(source: SurfelMap, config: EmConfig) -> FloatArray:
    return source.leaf_surfels.pixel_counts / config.pixels_per_weight


def _build_energy(
    source: SurfelMap, reference: SurfelMap, associations: list[_Associations], config: EmConfig
) -> MrfEnergy:
    leaves = source.leaf_surfels
    weights = _compute_leaf_weights(source, config)
    costs, reference_cells = zip(*associations, strict=True)
    outlier_costs = np.full(len(weights), config.outlier_cost)
    foreground_costs = np.array(costs[1:]) + config.foreground_cost
    unary_costs = np.array([outlier_costs, costs[0], *foreground_costs]) * weights
    potts_weights = config.potts_cost * leaves.affinities * leaves.boundary_lengths / config.potts_length_px
    conflicts = _find_association_conflicts(reference_cells, len(reference.cell_sizes))
    conflict_costs = config.conflict_cost * np.minimum(weights[conflicts[:, 0]], weights[conflicts[:, 2]])
    return MrfEnergy(
        unary_costs=unary_costs.astype(np.float32),
        edges=leaves.edges,
        potts_weights=potts_weights.astype(np.float32),
        association_conflicts=conflicts,
        conflict_costs=conflict_costs.astype(np.float32),
    )


def _find_association_conflicts(associations: Sequence[Indices], cell_count: int) -> IntArray:
    """Return (C, 4) int32 rows (leaf, label, other leaf, other label) that share a reference cell.

    Args:
        associations: For each motion, the (S,) reference cell of each leaf, or -1.
    """
    conflicts = [np.empty((0, 4), int)]
    for (label, cells), (other_label, other_cells) in combinations(enumerate(associations, start=1), 2):
        leaves = np.arange(len(cells))
        leaf_of_cell = np.full(cell_count + 1, -1)  # The extra entry absorbs the index -1.
        leaf_of_cell[cells] = leaves
        competitors = leaf_of_cell[other_cells]
        others = np.flatnonzero((other_cells >= 0) & (competitors >= 0) & (competitors != leaves))
        conflicts.append(
            np.column_stack(np.broadcast_arrays(competitors[others], label, others, other_label))
        )
    return np.concatenate(conflicts).astype(np.int32)


def _associate_leaves(
    source: SurfelMap,
    reference: SurfelMap,
    reference_from_source: Pose,
    config: EmConfig,
    leaves: Indices | None = None,
) -> _Associations:
    """Return the cost and the match under a motion of each of `leaves`, by default all."""
    leaves = source.ancestor_cells[0] if leaves is None else leaves
    sizes = source.cell_sizes[leaves]
    matching_config = config.registration.matching
    matches = match_surfels(source, leaves, reference, reference_from_source, matching_config)
    costs = _compute_match_costs(matches, config)
    reference_depths = _sample_depths(reference.pyramid.levels[0], matches.positions)

    # Try the parent too if the reference is too far away for so fine a cell, or the leaf has too few points.
    _, depth_coefficient, depth_exponent = reference.octree.resolution
    is_too_fine = depth_coefficient * (reference_depths + sizes) ** depth_exponent > sizes
    lacks_counterpart = (matches.reference_cells < 0) | is_too_fine | ~source.has_enough_points[leaves]
    retried = np.flatnonzero((costs > config.unobserved_cost) & lacks_counterpart)
    parents, parent_indices = np.unique(source.ancestor_cells[1, leaves[retried]], return_inverse=True)
    parent_matches = match_surfels(source, parents, reference, reference_from_source, matching_config)
    costs[retried] = np.minimum(costs[retried], _compute_match_costs(parent_matches, config)[parent_indices])

    is_unobserved = reference_depths < matches.positions[:, 2] - sizes
    costs = np.minimum(costs, np.where(is_unobserved, config.unobserved_cost, 1))
    return _Associations(costs, np.where(costs < config.unobserved_cost, matches.reference_cells, -1))


def _sample_depths(level: PyramidLevel, points: Points) -> FloatArray:
    """Return the (N,) depths at the projections of `points`, or 0 outside the image."""
    height, width = level.pixels.shape[:2]
    rows, columns = (np.round(values).astype(int) for values in level.intrinsics.project_points(points))
    in_image = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(in_image, level.pixels[rows * in_image, columns * in_image, DEPTH_CHANNEL], 0)


def _compute_match_costs(matches: SurfelMatches, config: EmConfig) -> FloatArray:
    distances = np.einsum("nk->n", np.minimum(matches.squared_distances, config.max_squared_distances))
    return np.where(matches.reference_cells >= 0, distances / config.unit_cost_squared_distance, 1)

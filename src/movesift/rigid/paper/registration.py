"""Association of the surfels of two maps, and the maximum-likelihood rigid motion between them."""

from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import orthonormalise_pose, transform_points, twist_to_pose
from movesift.rigid.paper.config import (
    DEFAULT_SURFEL_REGISTRATION_CONFIG,
    MatchingConfig,
    SurfelRegistrationConfig,
)
from movesift.rigid.paper.moments import COUNT_COLUMN, Cue, compare_surfels, sum_normal_equations
from movesift.rigid.paper.surfel_map import SurfelMap
from movesift.runtime.arrays import FloatArray, Indices, Points, Pose


class SurfelMatches(NamedTuple):
    """The associations of M source cells under one motion."""

    reference_cells: Indices  # (M,) or -1 without a match
    positions: Points  # (M, 3) of the source cells, in the reference frame
    squared_distances: FloatArray  # (M, 3) in position, normal and colour, in squared sigmas
    residuals: FloatArray  # (M, 6, 4) as `compare_surfels` defines them


def match_surfels(
    source: SurfelMap,
    cells: Indices,
    reference: SurfelMap,
    reference_from_source: Pose,
    config: MatchingConfig,
) -> SurfelMatches:
    """Compare each of the (M,) source `cells` with the reference's surfel of the same size where it lands."""
    positions = transform_points(reference_from_source, source.positions.take(cells, axis=0))
    surfels, reference_cells = reference.octree.interpolate_surfels(positions, source.cell_levels[cells])
    sources = source.surfels.take(cells, axis=0)
    reference_cells[surfels[:, COUNT_COLUMN] < config.min_count_ratio * sources[:, COUNT_COLUMN]] = -1
    distances = np.empty((len(cells), len(Cue)))
    residuals = np.empty((len(cells), 6, 4))
    use_colour = source.pyramid.has_colour and reference.pyramid.has_colour
    sizes = source.cell_sizes[cells]
    compare_surfels(sources, surfels, sizes, reference_from_source, use_colour, config, distances, residuals)
    return SurfelMatches(reference_cells, positions, distances, residuals)


def register_surfel_maps(
    source: SurfelMap,
    leaf_weights: FloatArray,
    reference: SurfelMap,
    reference_from_source: Pose,
    *,
    coarsest_level: int = 2,
    config: SurfelRegistrationConfig = DEFAULT_SURFEL_REGISTRATION_CONFIG,
) -> Pose:
    """The M step: minimise the surfels' robust Mahalanobis distances, weighted by q, from coarse to fine.

    Args:
        leaf_weights: (S,) each source leaf's weight q.
        reference_from_source: (4, 4) initial transform, in metres.
        coarsest_level: The number of levels above the leaves at which to start.

    Returns:
        The refined `reference_from_source`.
    """
    counts = source.leaf_surfels.pixel_counts
    for ancestors in source.ancestor_cells[coarsest_level::-1]:
        weights = np.bincount(ancestors, leaf_weights * counts) / np.maximum(
            np.bincount(ancestors, counts), 1
        )
        cells = np.flatnonzero((weights > config.min_cell_weight) & source.has_enough_points[: len(weights)])
        cells = cells[:: len(cells) // config.max_cell_count + 1]
        cell_weights = weights[cells] * source.cell_sizes[cells] ** config.size_exponent
        for _ in range(config.round_count):
            matches = match_surfels(source, cells, reference, reference_from_source, config.matching)
            if np.count_nonzero(matches.reference_cells >= 0) < config.min_match_count:
                break
            correction, displacement_m = _solve_step(matches, cell_weights, config)
            reference_from_source = correction @ reference_from_source
            if displacement_m < config.min_step_cells * source.cell_sizes[cells].mean():
                break
    return orthonormalise_pose(reference_from_source)


def _solve_step(
    matches: SurfelMatches, weights: FloatArray, config: SurfelRegistrationConfig
) -> tuple[Pose, float]:
    """Return a Gauss-Newton correction of the motion, and about how far it moves the surfels, in metres."""
    distances = np.einsum("nk->n", matches.squared_distances)
    robust_weights = (matches.reference_cells >= 0) * weights / (1 + distances / config.cauchy_squared_scale)
    centre = robust_weights @ matches.positions / robust_weights.sum()
    system = np.zeros((6, 7))
    sum_normal_equations(matches.residuals, matches.positions, robust_weights, centre, system)
    hessian = system[:, :6]
    twist = np.linalg.solve(hessian + config.damping * np.diag(np.diag(hessian) + 1e-9), -system[:, 6])
    radius = np.linalg.norm(matches.positions[0] - centre)
    return twist_to_pose(twist, centre), float(np.linalg.norm(twist[3:]) + radius * np.linalg.norm(twist[:3]))

"""Recognising a patch of a static surface that only appears to move.

A shadow, or an occluder that gave no depth, changes its colour, and a reflection its depth. Unlike an object,
it continues smoothly into a larger surface that is known to be still.
"""

from dataclasses import replace

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.rigid.labelling.data_term import OUTLIER_COST, WORLD_TRACK_ID, compute_unary_costs
from movesift.rigid.labelling.surfels import MIN_SMOOTH_AFFINITY
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.runtime.arrays import BoolArray, FloatArray, Indices


def find_static_patches(problem: LabellingProblem, is_candidate: BoolArray) -> BoolArray:
    """Return (S,) the surfels of `is_candidate` in smooth patches of one label that belong to the world.

    The more of its outline a patch shares smoothly with the world, the more of it may be in free space.
    """
    surfels, config = problem.surfels, problem.config.energy
    patches, areas, flush_ratios = _measure_patches(problem, is_candidate, problem.labels)
    max_fractions = np.interp(
        flush_ratios, config.flush_length_ratios, config.max_violating_fractions, left=0
    )
    if not (is_flush := (max_fractions > 0)[patches]).any():
        return is_flush
    max_fractions[patches[~_find_surfels_on_still_surfaces(problem, is_flush)]] = 0
    if (is_undecided := ((max_fractions > 0) & (max_fractions < 1))[patches]).any():
        is_violating = is_undecided & (_compute_depth_costs(problem, is_undecided) > OUTLIER_COST)
        max_fractions -= np.bincount(patches, surfels.pixel_counts * is_violating) / areas
    return (max_fractions > 0)[patches]


def find_attached_shadows(problem: LabellingProblem, is_outlier: BoolArray) -> BoolArray:
    """Return (S,) the surfels of `is_outlier` that continue a still surface, and have its earlier depth.

    The shadow under a hand on a table is in one patch with the hand, so `find_static_patches` misses it.
    """
    min_ratio = problem.config.energy.min_shadow_flush_ratio
    patches, _, flush_ratios = _measure_patches(problem, is_outlier, problem.labels)
    is_shadow = (flush_ratios > min_ratio / 2)[patches]
    if is_shadow.any():
        is_shadow &= _compute_depth_costs(problem, is_shadow) < problem.config.energy.max_still_cost
        patches, _, flush_ratios = _measure_patches(problem, is_shadow, is_shadow)
        is_shadow = (flush_ratios > min_ratio)[patches]
    return is_shadow & _find_surfels_on_still_surfaces(problem, is_shadow) if is_shadow.any() else is_shadow


def _measure_patches(
    problem: LabellingProblem, is_candidate: BoolArray, keys: BoolArray | Indices
) -> tuple[Indices, FloatArray, FloatArray]:
    """Return (S,) the smooth patches of equal `keys`, their (P,) areas, and their (P,) flush ratios.

    That ratio is the length along which candidates meet the world smoothly, over the root of the area.
    """
    surfels = problem.surfels
    boundary = problem.find_boundary_edges()
    boundary = boundary[surfels.affinities[boundary] > MIN_SMOOTH_AFFINITY]
    edges = surfels.edges[boundary]
    candidate_ends = is_candidate[edges] & (problem.labels[edges[:, ::-1]] == WORLD_LABEL)
    if not candidate_ends.any():  # All surfels then count as one patch.
        return np.zeros(len(keys), np.intp), np.ones(1), np.zeros(1)
    patches = label_components(surfels.smooth_edges, keys).astype(np.intp)
    areas = np.bincount(patches, surfels.pixel_counts)
    lengths = surfels.boundary_lengths[boundary][candidate_ends.any(axis=1)]
    return patches, areas, np.bincount(patches[edges[candidate_ends]], lengths, len(areas)) / np.sqrt(areas)


def _find_surfels_on_still_surfaces(problem: LabellingProblem, is_flush: BoolArray) -> BoolArray:
    """Return (S,) the smooth segments whose matched static area is much larger than that of `is_flush`."""
    config, is_static = problem.config.energy, problem.labels == WORLD_LABEL
    segments = label_components(problem.surfels.smooth_edges, is_flush | is_static)
    is_still = is_static & (problem.costs[WORLD_LABEL] < config.max_matched_cost)
    votes = is_still - config.min_still_to_patch_ratio * is_flush
    return (np.bincount(segments, problem.surfels.pixel_counts * votes) >= 0)[segments]


def _compute_depth_costs(problem: LabellingProblem, region: BoolArray) -> FloatArray:
    """Return (S,) the world's costs in `region`, without colour and without the labels of earlier frames."""
    unlabelled_image = np.zeros_like(problem.surfels.index_image)
    references = [
        replace(
            frame, track_id_image=unlabelled_image, rectification_map=None, labelled_track_ids=frozenset()
        )
        for frame in problem.reference_frames
    ]
    samples = problem.rectified_samples.select_region(region)
    return compute_unary_costs(
        samples, len(region), problem.frame, WORLD_TRACK_ID, references, is_world=True, use_colour=False
    )

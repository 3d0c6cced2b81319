"""Correcting the labels of whole regions, which a cost for each surfel and its neighbours cannot decide."""

from dataclasses import replace

import numpy as np

from movesift.geometry.graphs import find_cut_edges, label_components
from movesift.rigid.labelling.data_term import OUTLIER_COST
from movesift.rigid.labelling.graph_cut import OUTLIER_LABEL
from movesift.rigid.labelling.surfels import MIN_SMOOTH_AFFINITY
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.static_patches import find_attached_shadows, find_static_patches
from movesift.rigid.tracks.track import TrackState
from movesift.rigid.tracks.track_classification import TrackClass, has_moved


def relabel_regions(problem: LabellingProblem) -> LabellingProblem:
    """Return the labelled `problem` with each of this module's corrections."""
    for correct in (
        _release_detached_parts,
        _absorb_attached_segments,
        _absorb_enclosed_parts,
        _complete_movers,
        _release_static_patches,
    ):
        problem = correct(problem)
    return problem


def _release_detached_parts(problem: LabellingProblem) -> LabellingProblem:
    """Make outliers of the regions that have a body's colour, but neither touch it nor fit its motion."""
    if not problem.body_tracks:
        return problem
    surfels, labels = problem.surfels, problem.labels.copy()
    parts = label_components(surfels.edges, labels).astype(np.intp)
    for track in problem.body_tracks:
        label = problem.get_label(track)
        pixel_counts = surfels.pixel_counts * (labels == label)
        areas = np.bincount(parts, pixel_counts)
        is_detached = np.bincount(parts, pixel_counts * problem.costs[label]) > OUTLIER_COST * areas
        is_detached[areas.argmax()] &= False
        if track.state is TrackState.TRACKED:
            labels[is_detached[parts]] = np.where(
                problem.costs[WORLD_LABEL] < OUTLIER_COST, WORLD_LABEL, OUTLIER_LABEL
            )[is_detached[parts]]
    return replace(problem, labels=labels)


def _absorb_attached_segments(problem: LabellingProblem) -> LabellingProblem:
    """Give a moving body each smooth world segment that is attached to it and fits its motion about as well.

    A chair's seat slides in its own plane, so its earlier labels would otherwise keep it with the world.
    """
    body_labels = [
        problem.get_label(track)
        for track in problem.body_tracks
        if track.track_class is TrackClass.RIGID_BODY
        and has_moved(track.statistics, problem.config.classification)
    ]
    if not body_labels:
        return problem
    surfels, config = problem.surfels, problem.config.energy
    boundary = problem.find_boundary_edges()
    boundary = boundary[surfels.affinities[boundary] > MIN_SMOOTH_AFFINITY]
    edges, lengths = surfels.edges[boundary], surfels.boundary_lengths[boundary]
    end_labels = problem.labels[edges]
    world_ends_by_label = {
        label: world_ends
        for label in body_labels
        if (world_ends := (end_labels == WORLD_LABEL) & (end_labels[:, ::-1] == label)).any()
    }
    if not world_ends_by_label:
        return problem

    is_static = problem.labels == WORLD_LABEL
    segments = label_components(surfels.smooth_edges, is_static).astype(np.intp)
    pixel_counts = surfels.pixel_counts * is_static
    areas = np.bincount(segments, pixel_counts)
    labels, costs = problem.labels.copy(), list(problem.costs)
    for label, world_ends in world_ends_by_label.items():
        contact_lengths = np.bincount(
            segments[edges[world_ends]], lengths[world_ends.any(axis=1)], len(areas)
        )
        is_attached = config.attachment_contact_factor * contact_lengths > np.sqrt(areas)
        if is_attached.any():
            excess_costs = np.bincount(segments, pixel_counts * (costs[label] - costs[WORLD_LABEL]))
            is_absorbed = (is_attached & (excess_costs < config.label_persistence_cost * areas))[
                segments
            ] & is_static
            labels[is_absorbed] = label
            costs[label] = np.where(is_absorbed, np.minimum(costs[label], costs[WORLD_LABEL]), costs[label])
    return replace(problem, labels=labels, costs=tuple(costs))


def _absorb_enclosed_parts(problem: LabellingProblem) -> LabellingProblem:
    """Give each body the unlabelled patches of one colour that mainly border on it, such as a logo."""
    surfels, config = problem.surfels, problem.config.energy
    if not problem.body_tracks:
        return problem
    is_free = (problem.labels <= WORLD_LABEL) & ~problem.is_excluded
    parts = label_components(problem.uniform_edges, np.where(is_free, 0, problem.labels + 1)).astype(np.intp)
    boundary = find_cut_edges(surfels.edges, parts)
    ends = surfels.edges[boundary].ravel()
    lengths = surfels.boundary_lengths[boundary].repeat(2)
    neighbour_labels = problem.labels[surfels.edges[boundary][:, ::-1].ravel()]
    is_smooth = surfels.affinities[boundary].repeat(2) > MIN_SMOOTH_AFFINITY
    areas = np.bincount(parts, surfels.pixel_counts)
    perimeters = np.bincount(parts[ends], lengths, len(areas))
    labels = problem.labels.copy()
    for label in range(WORLD_LABEL + 1, len(problem.costs)):
        shared_lengths = np.bincount(
            parts[ends], lengths * (is_smooth & (neighbour_labels == label)), len(areas)
        )
        costs = np.bincount(parts, surfels.pixel_counts * problem.costs[label])
        is_enclosed = (
            (shared_lengths > config.min_enclosed_fraction * perimeters)
            & (costs < config.max_enclosed_cost * areas)
            & (config.attachment_contact_factor * shared_lengths > np.sqrt(areas))
        )
        # A finger on an established body is enclosed too, but has a colour that is known to be foreign.
        is_allowed = problem.prior_costs[problem.tracks[label - WORLD_LABEL].track_id] < OUTLIER_COST
        labels[is_enclosed[parts] & is_free & is_allowed] = label
    return replace(problem, labels=labels)


def _release_static_patches(problem: LabellingProblem) -> LabellingProblem:
    """Give the world its patches that have the label of an outlier, or of an unconfirmed track."""
    is_unconfirmed = np.array([True, False, *(not track.is_confirmed for track in problem.body_tracks)])
    is_candidate = is_unconfirmed[problem.labels] & ~problem.is_excluded
    config = problem.config.energy
    if problem.surfels.pixel_counts @ is_candidate < config.min_outlier_region_px:
        return problem
    is_static = find_static_patches(problem, is_candidate) & is_candidate
    is_static |= find_attached_shadows(problem, is_candidate & ~is_static & (problem.labels == OUTLIER_LABEL))
    return replace(problem, labels=np.where(is_static, WORLD_LABEL, problem.labels))


def _complete_movers(problem: LabellingProblem) -> LabellingProblem:
    """Make an outlier of each smooth segment that is partly one, unless the rest of it is exactly still.

    A torso that sways shows its motion only along its outline and its limbs.
    """
    surfels, config = problem.surfels, problem.config.energy
    is_outlier = (problem.labels == OUTLIER_LABEL) & ~problem.is_excluded
    if surfels.pixel_counts @ is_outlier < config.min_outlier_region_px:
        return problem
    is_static = problem.labels == WORLD_LABEL
    segments = label_components(surfels.smooth_edges, is_outlier | is_static).astype(np.intp)
    outlier_areas = np.bincount(segments, surfels.pixel_counts * is_outlier)
    static_counts = surfels.pixel_counts * is_static
    static_areas = np.bincount(segments, static_counts)
    is_mover = (outlier_areas > config.min_outlier_to_static_ratio * static_areas) & (
        np.bincount(segments, static_counts * problem.costs[WORLD_LABEL])
        > config.max_still_cost * static_areas
    )
    return replace(problem, labels=np.where(is_mover[segments] & is_static, OUTLIER_LABEL, problem.labels))

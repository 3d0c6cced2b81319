"""The E-step: the cost of each surfel under each track, and the labelling of least energy."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from movesift.rigid.labelling import graph_cut
from movesift.rigid.labelling.data_term import OUTLIER_COST, WORLD_TRACK_ID, compute_unary_costs
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.labelling.graph_cut import FORBIDDEN_COST, OUTLIER_LABEL
from movesift.rigid.labelling.surfels import POSITION_COLUMNS
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.region_labels import relabel_regions
from movesift.rigid.tracks.track import RigidTrack, TrackState
from movesift.rigid.tracks.track_classification import TrackClass
from movesift.rigid.tracks.track_metrics import is_stationary
from movesift.runtime.arrays import BoolArray, FloatArray


def solve_labels(problem: LabellingProblem, tracks: Sequence[RigidTrack]) -> LabellingProblem:
    """Return `problem` labelled with `tracks`: the world, then bodies. Its frame must hold their poses."""
    world_costs = compute_world_costs(problem, problem.reference_frames)
    problem = replace(problem, tracks=(tracks[0],), costs=(problem.costs[OUTLIER_LABEL], world_costs))
    for track in tracks[1:]:
        problem = problem.with_track(track, *compute_body_costs(problem, track))
    problem = replace(problem, labels=graph_cut.minimise_energy(problem.build_energy()))
    return relabel_regions(problem)


def relabel_with_track(problem: LabellingProblem, track: RigidTrack) -> LabellingProblem:
    """Return the labelled `problem` with new costs for `track`, which need not be among its tracks yet."""
    problem = problem.with_track(track, *compute_body_costs(problem, track))
    labels = graph_cut.minimise_energy(problem.build_energy(), problem.labels, problem.get_label(track))
    return replace(problem, labels=labels)


def compute_world_costs(problem: LabellingProblem, references: Iterable[FrameState]) -> FloatArray:
    """Return (S,) costs per pixel if every surfel is static."""
    return compute_unary_costs(
        problem.rectified_samples,
        len(problem.labels),
        problem.frame,
        WORLD_TRACK_ID,
        references,
        is_world=True,
    )


def compute_body_costs(problem: LabellingProblem, track: RigidTrack) -> tuple[FloatArray, FloatArray]:
    """Return (S,) costs per pixel if every surfel moves with `track`, and those of its appearance.

    Only surfels near the body, and those that fit the world badly, are evaluated. The others are forbidden.
    """
    config = problem.config.energy
    is_near = problem.find_nearby_surfels(track)
    log_ratios = problem.compute_colour_log_ratios(track)
    if track.state is TrackState.FOLLOWED:
        is_candidate = is_near
        costs = np.full(len(is_near), problem.config.appearance.followed_cost, np.float32)
    else:
        is_candidate = is_near | (problem.costs[WORLD_LABEL] > config.distant_candidate_cost)
        costs = _compute_motion_costs(problem, is_candidate, track)
        costs += np.float32(config.distant_cost) * ~is_near
    prior_costs = _compute_appearance_costs(problem, track, costs, log_ratios, is_near)
    return np.where(is_candidate, costs, np.float32(FORBIDDEN_COST)), prior_costs


def _compute_appearance_costs(
    problem: LabellingProblem,
    track: RigidTrack,
    costs: FloatArray,
    log_ratios: FloatArray,
    is_near: BoolArray,
) -> FloatArray:
    """Return (S,) what to add to the motion's `costs`: more for a neighbour's colour, less for its own."""
    config = problem.config.appearance
    foreign_cost = config.trusted_foreign_cost if track.trusts_appearance else config.foreign_cost
    prior_costs = np.interp(log_ratios, config.foreign_log_ratios, [foreign_cost, 0])
    if track.statistics.observation_count or track.statistics.body_id:
        prior_costs -= is_near * np.maximum(costs - _compute_max_costs(problem, track, costs, log_ratios), 0)
    return prior_costs.astype(np.float32)


def _compute_max_costs(
    problem: LabellingProblem, track: RigidTrack, costs: FloatArray, log_ratios: FloatArray
) -> FloatArray:
    """Return (S,) the most that each surfel's colour lets it cost, however badly it fits the motion."""
    config, world_costs = problem.config.appearance, problem.costs[WORLD_LABEL]
    ownness = np.interp(log_ratios, config.own_log_ratios, [0, 1])
    if track.is_precise:  # What it does not fit is then another link of the same colour.
        ownness *= costs < config.min_misfit_cost
    is_rigid = track.track_class is TrackClass.RIGID_BODY
    if not is_rigid:  # A false track must not spread over a static surface of its colour.
        ownness *= world_costs > config.min_claimed_world_cost
    max_costs = costs + ownness * (config.own_cost - costs)
    if is_rigid:
        is_unique = track.appearance.find_unique_colours(problem.colour_bins)
        max_costs[(ownness == 1) & (is_unique | (costs < OUTLIER_COST))] = config.unique_cost
        is_not_static = is_unique & (log_ratios > config.min_unique_log_ratio)
        winning_costs = np.maximum(world_costs - config.unique_margin, config.unique_cost)
        np.minimum(max_costs, winning_costs, out=max_costs, where=is_not_static)
    if track.state is TrackState.FOLLOWED or (is_rigid and not (track.is_precise or track.is_arm_like)):
        return np.minimum(
            max_costs, np.interp(log_ratios, config.ambiguous_log_ratios, config.ambiguous_costs)
        )
    return max_costs


def _compute_motion_costs(problem: LabellingProblem, region: BoolArray, track: RigidTrack) -> FloatArray:
    config = problem.config.energy
    is_at_rest = is_stationary(problem, track)
    references = _select_body_references(problem, track, is_at_rest=is_at_rest)
    costs = _compute_region_costs(problem, region, track, references) + np.float32(config.body_cost)
    if is_at_rest and track.statistics.body_id is not None:
        costs -= np.float32(config.named_body_gain) * track.find_points_on_model(
            problem.surfels.means[:, POSITION_COLUMNS], track.camera_from_body, problem.focal_length
        )
    return costs


def compute_cost_margin(
    problem: LabellingProblem, track: RigidTrack, other: RigidTrack, frames: Iterable[FrameState]
) -> float:
    """Return how much more the surfels of `track` cost per pixel under the motion of `other`.

    The labels of `frames` are ignored. The margin is 1 if none of them holds the poses of both tracks.
    """
    references = [
        replace(frame, labelled_track_ids=frozenset())
        for frame in frames
        if track.track_id in frame.camera_from_body and other.track_id in frame.camera_from_body
    ]
    if not references:
        return 1.0
    region = problem.labels == problem.get_label(track)
    other_costs = _compute_region_costs(problem, region, other, references)
    track_costs = _compute_region_costs(problem, region, track, references)
    pixel_counts = problem.surfels.pixel_counts * region
    return float((other_costs - track_costs) @ pixel_counts / (pixel_counts.sum() + 1))


def _select_body_references(
    problem: LabellingProblem, track: RigidTrack, *, is_at_rest: bool
) -> list[FrameState]:
    # At rest, only earlier labels separate a body from the world, and a keyframe would only add to its cost.
    keyframe_references = [] if is_at_rest else track.get_keyframe_references()
    # Its pose in the world's old keyframe is rough, and serves only until it has keyframes of its own.
    shared_references = [
        frame for frame in problem.reference_frames if frame.is_recent or not track.is_confirmed
    ]
    references = {frame.index: frame for frame in (*keyframe_references, *shared_references)}
    return [frame for index, frame in references.items() if index != problem.frame.index]


def _compute_region_costs(
    problem: LabellingProblem, region: BoolArray, track: RigidTrack, references: Iterable[FrameState]
) -> FloatArray:
    samples = problem.samples.select_region(region)
    return compute_unary_costs(
        samples, len(region), problem.frame, track.track_id, references, is_world=False
    )

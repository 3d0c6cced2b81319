"""Detecting that a new track is a part of another, because both have the same motion."""

from collections.abc import Iterable

import numpy as np

from movesift.rigid.labelling.data_term import OUTLIER_COST
from movesift.rigid.labelling.surfels import MIN_SMOOTH_AFFINITY
from movesift.rigid.tracks.label_assignment import compute_cost_margin
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.track import RigidTrack
from movesift.rigid.tracks.track_classification import TrackClass, is_established, is_initiation_candidate
from movesift.rigid.tracks.track_metrics import compute_max_displacement
from movesift.runtime.arrays import BoolArray


def find_containing_track(problem: LabellingProblem, track: RigidTrack) -> RigidTrack | None:
    """Return the first other body of `problem` that `track` is a part of."""
    others = (other for other in problem.body_tracks if other is not track)
    return next((other for other in others if _is_part_of(problem, track, other)), None)


def find_predecessor(track: RigidTrack, body_tracks: Iterable[RigidTrack]) -> RigidTrack | None:
    """Return the rigid body of the size and colours of `track` that was lost when `track` began.

    Two objects that are alike are seen together, and an object that turns an unknown side is not.
    """
    config = track.config.duplicates
    min_missed_count = track.statistics.observation_count - config.max_succession_overlap_frames
    for other in body_tracks:
        size_ratio = other.largest_template.rms_radius / track.largest_template.rms_radius
        if (
            other.track_class is TrackClass.RIGID_BODY
            and other.statistics.body_id is None  # A named body keeps its body frame.
            and other.statistics.missed_frame_count > max(min_missed_count, 0)
            and 1 / config.max_succession_size_ratio < size_ratio < config.max_succession_size_ratio
            and other.appearance.compute_similarity(track.appearance) > config.min_succession_similarity
        ):
            return other
    return None


def _is_part_of(problem: LabellingProblem, track: RigidTrack, other: RigidTrack) -> bool:
    config, statistics = problem.config.duplicates, track.statistics
    distance = np.linalg.norm(track.compute_centroid() - other.compute_centroid())
    max_distance = config.max_separation * (track.bounding_radius + other.bounding_radius)
    if is_established(statistics, problem.config.classification) and other.track_id > track.track_id:
        return False
    if distance > max_distance and statistics.observation_count:
        return False

    recent_frames = [frame for frame in problem.reference_frames if frame.is_recent]
    has_same_colour = _is_mostly(problem, track, other.appearance.find_main_colours(problem.colour_bins))
    if other.track_class is TrackClass.RIGID_BODY and _is_mostly(
        problem, track, other.appearance.find_arm_colours(problem.colour_bins)
    ):
        return False
    if other.is_arm_like and not has_same_colour:
        return False
    is_separate_object = track.is_confirmed and not has_same_colour
    if (
        other.largest_template.pixel_count
        > config.min_parent_to_part_area_ratio * track.largest_template.pixel_count
    ) and not is_separate_object:
        return (
            compute_cost_margin(problem, track, other, recent_frames) < config.max_part_margin
            and compute_max_displacement(problem, other, problem.world_track) > 1
        )
    if other.track_id > track.track_id:
        return _is_remnant(problem, track, other)
    shared_ratio, other_contact_ratio = _measure_contact(problem, track, other)
    # With a precise pose, a small margin may be a slow joint.
    if (
        not other.is_precise
        and shared_ratio > config.min_shared_ratio
        and (has_same_colour or shared_ratio > config.min_shared_to_contact_ratio * other_contact_ratio)
    ):
        max_margin = config.max_surface_margin if has_same_colour else config.max_part_margin
        if compute_cost_margin(problem, track, other, recent_frames) < max_margin:
            return True
    if track.is_confirmed:
        return False

    # A slow joint shows only against the old keyframe.
    margin = compute_cost_margin(problem, track, other, recent_frames + other.get_keyframe_references())
    observation = statistics.last_observation
    is_in_contact = observation is not None and observation.contact_ratio > config.min_contact_ratio
    if (
        observation
        and observation.competing_track_id == other.track_id
        and is_initiation_candidate(observation, problem.config.classification)
        and observation.normalised_displacement > 1
    ):
        return False
    if is_in_contact and has_same_colour and margin < config.max_contact_margin:
        return True
    if statistics.observation_count > config.joint_timeout_frames or margin < config.max_similar_margin:
        common_displacement = compute_max_displacement(problem, track, problem.world_track)
        max_displacement = min(1, common_displacement / config.min_common_motion_ratio)
        return compute_max_displacement(problem, track, other) < max_displacement
    return False


def _is_remnant(problem: LabellingProblem, track: RigidTrack, other: RigidTrack) -> bool:
    """Whether `track` spanned several links, which now have tracks of their own, and is left on `other`."""
    config, observation = problem.config.duplicates, track.statistics.last_observation
    return (
        observation is not None
        and observation.pixel_count < config.max_remnant_area_ratio * track.statistics.max_pixel_count
        and other.is_confirmed
        and other.is_precise
        and _measure_contact(problem, track, other)[0] > config.min_shared_ratio
    )


def _is_mostly(problem: LabellingProblem, track: RigidTrack, condition: BoolArray) -> bool:
    """Whether most pixels of `track` meet the (S,) `condition`."""
    pixel_counts = problem.surfels.pixel_counts * (problem.labels == problem.get_label(track))
    return bool(2 * pixel_counts @ condition >= pixel_counts.sum())


def _measure_contact(problem: LabellingProblem, track: RigidTrack, other: RigidTrack) -> tuple[float, float]:
    """Return the lengths along which `track` meets `other` smoothly, and movers that `other` does not fit.

    Both are divided by the root of the smaller track's area.
    """
    surfels, label, other_label = problem.surfels, problem.get_label(track), problem.get_label(other)
    boundary = problem.find_boundary_edges()
    end_labels = problem.labels[surfels.edges[boundary]]
    lengths = surfels.boundary_lengths[boundary] * (end_labels == label).any(axis=1)
    neighbour_labels = end_labels.sum(axis=1) - label
    is_shared = (neighbour_labels == other_label) & (surfels.affinities[boundary] > MIN_SMOOTH_AFFINITY)
    is_contact = (neighbour_labels != other_label) & (neighbour_labels != WORLD_LABEL)
    is_contact &= problem.costs[other_label][surfels.edges[boundary]].max(axis=1) > OUTLIER_COST
    size = np.sqrt(min(surfels.pixel_counts @ (problem.labels == each) for each in (label, other_label))) + 1
    return float(lengths @ is_shared / size), float(lengths @ is_contact / size)

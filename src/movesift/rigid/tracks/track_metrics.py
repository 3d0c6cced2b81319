"""Measuring a track in a labelled frame: its costs, boundary, displacement and shape."""

from collections.abc import Mapping

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.surfels import CHROMA_COLUMNS, MIN_SMOOTH_AFFINITY
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.track import RigidTrack
from movesift.rigid.tracks.track_classification import TrackObservation, is_mostly_truncated
from movesift.runtime.arrays import BoolArray, Pose, TrackId


def compute_track_observation(problem: LabellingProblem, track: RigidTrack) -> TrackObservation | None:
    """Measure the label of `track`. Return None if it has too few pixels.

    The competing track is the world or, until `track` is confirmed, the older track that fits best.
    """
    surfels, config = problem.surfels, problem.config.observation
    label = problem.get_label(track)
    region = problem.labels == label
    pixel_counts = surfels.pixel_counts[region]
    if pixel_counts.sum() < config.min_pixel_count:
        return None

    def compute_mean_cost(candidate: RigidTrack) -> float:
        costs = problem.costs[problem.get_label(candidate)][region]
        if candidate is not track and candidate.trusts_appearance:  # A hand moves exactly as what it holds.
            costs += np.maximum(problem.prior_costs[candidate.track_id][region], 0)
        return float(np.minimum(costs, 1) @ pixel_counts / pixel_counts.sum())

    mean_cost = compute_mean_cost(track)
    older_tracks = [other for other in problem.tracks if other.track_id < track.track_id]
    competitor = problem.world_track if track.is_confirmed else min(older_tracks, key=compute_mean_cost)

    boundary = problem.find_boundary_edges()
    edges = surfels.edges[boundary]
    end_labels = problem.labels[edges]
    # Contact with an excluded gripper is not a joint.
    is_incident = (end_labels == label).any(axis=1) & ~problem.is_excluded[edges].any(axis=1)
    boundary = boundary[is_incident]
    neighbour_labels = end_labels[is_incident].sum(axis=1) - label
    lengths = surfels.boundary_lengths[boundary]
    ratios = lengths / (lengths.sum() + surfels.silhouette_lengths[region].sum() + 1)
    is_smooth = (neighbour_labels == WORLD_LABEL) & (surfels.affinities[boundary] > MIN_SMOOTH_AFFINITY)
    is_contact = neighbour_labels != WORLD_LABEL
    if track.is_precise:  # Where it meets another track is probably a joint between two links.
        ratios = np.where(neighbour_labels > WORLD_LABEL, config.joint_contact_weight * ratios, ratios)
    neighbours = np.where(end_labels[:, 0] == label, edges[:, 1], edges[:, 0])[is_incident]
    has_same_colour = track.appearance.find_main_colours(problem.colour_bins[neighbours])
    return TrackObservation(
        pixel_count=int(pixel_counts.sum()),
        mean_cost=mean_cost,
        cost_margin=compute_mean_cost(competitor) - mean_cost,
        normalised_displacement=compute_max_displacement(problem, track, competitor),
        competing_track_id=competitor.track_id,
        fit_quality=track.fit.mean_quality,
        contact_ratio=float(ratios[is_contact].sum()),
        continuation_ratio=float(ratios[is_contact & has_same_colour].sum()),
        smooth_boundary_ratio=float(ratios[is_smooth].sum()),
        is_truncated=_is_truncated(problem, track, region),
        has_arm_colours=problem.frame.pyramid.has_colour
        and any(
            arm.compute_similarity(track.appearance) > config.min_arm_similarity for arm in problem.known_arms
        ),
        is_limb=_is_limb(problem, region),
        rms_radius=track.largest_template.rms_radius,
        chroma=problem.compute_mean_surfel(region)[CHROMA_COLUMNS],
        is_camera_fixed=problem.frame.is_camera_fixed,
    )


def compute_max_displacement(problem: LabellingProblem, track: RigidTrack, other: RigidTrack) -> float:
    """Return the largest displacement of `track` against `other`, since any reference frame or its start.

    The unit is what noise could explain, which is much more where even the world fits loosely. A track
    that fits precisely under a slow camera shows that the images are sharp, unless it is at the image's
    border: a static surface there can fit precisely, and appear to move with the sensor's distortion.
    """
    config = problem.config.observation
    shows_sharpness = track.is_precise and not is_mostly_truncated(track.statistics)
    is_sharp = problem.frame.is_camera_fixed or (shows_sharpness and not problem.frame.drift_ratio)
    unsteadiness = 0 if is_sharp else max(config.steady_fit_quality - problem.world_track.fit.mean_quality, 0)
    displacements = [
        _compute_displacement(problem, track, other, track.initial_poses, problem.frame.motion_blur_px)
    ]
    displacements += [
        _compute_displacement(problem, track, other, frame.camera_from_body, frame.motion_blur_px)
        for frame in (*problem.reference_frames, *track.get_keyframe_references())
        if frame.is_recent or not unsteadiness
    ]
    return max(displacements) / (1 + config.unsteadiness_factor * unsteadiness)


def is_stationary(problem: LabellingProblem, track: RigidTrack) -> bool:
    """Whether a confirmed track has moved less than the noise since the recent frames labelled with it."""
    displacements = (
        _compute_displacement(
            problem, track, problem.world_track, frame.camera_from_body, frame.motion_blur_px
        )
        for frame in problem.reference_frames
        if frame.is_recent and track.track_id in frame.labelled_track_ids
    )
    return track.is_confirmed and max(displacements, default=1) < 1


def _compute_displacement(
    problem: LabellingProblem,
    track: RigidTrack,
    other: RigidTrack,
    earlier_poses: Mapping[TrackId, Pose],
    earlier_blur_px: float,
) -> float:
    """Return how far `track` has moved against `other` since `earlier_poses`, in multiples of the noise."""
    if track.track_id not in earlier_poses or other.track_id not in earlier_poses:
        return 0.0
    config = problem.config.energy
    attached_pose = (
        other.camera_from_body @ invert_pose(earlier_poses[other.track_id]) @ earlier_poses[track.track_id]
    )
    centroid = track.compute_centroid()
    displacement_m = track.compute_displacement(attached_pose, track.camera_from_body)
    blur_px = problem.frame.motion_blur_px + earlier_blur_px
    noise_px = config.registration_noise_px + config.motion_blur_factor * blur_px
    lateral_noise_m = noise_px * abs(centroid[2]) / problem.focal_length
    depth_noise_m = config.depth_noise_factor * problem.frame.pyramid.depth_noise * centroid[2] ** 2
    drift_m = other.is_world * problem.frame.compute_camera_drift(
        other.camera_from_body, earlier_poses[other.track_id]
    )
    return float(displacement_m / (lateral_noise_m + depth_noise_m + drift_m))


def _is_truncated(problem: LabellingProblem, track: RigidTrack, region: BoolArray) -> bool:
    """Whether the track's (S,) `region` continues out of the depth image."""
    config, border = problem.config.observation, problem.border
    has_colour = problem.frame.pyramid.has_colour
    continues = border.is_at_edge | (
        has_colour & track.appearance.find_main_colours(border.outer_colour_bins)
    )
    length = np.count_nonzero(region[border.surfel_indices] & continues)
    return bool(length > config.min_truncation_ratio * np.sqrt(problem.surfels.pixel_counts @ region))


def _is_limb(problem: LabellingProblem, region: BoolArray) -> bool:
    """Whether the (S,) `region` is elongated, and adjacent to another mover."""
    config = problem.config.observation
    positions, pixel_counts = problem.surfels.positions, problem.surfels.pixel_counts
    indices = np.flatnonzero(region)
    mover_indices = np.flatnonzero(~region & (problem.labels != WORLD_LABEL) & ~problem.is_excluded)
    weights, mover_weights = pixel_counts.take(indices), pixel_counts.take(mover_indices)
    area = weights.sum()
    if len(indices) < 3 or mover_weights.sum() < area * config.min_limb_mover_fraction:
        return False
    points = positions.take(indices, axis=1).astype(float)
    centroid = (points @ weights / area)[:, None]
    variances, axes = np.linalg.eigh((points - centroid) * weights @ (points - centroid).T / area)
    if variances[2] <= config.min_limb_elongation**2 * variances[1]:
        return False
    offsets = (positions.take(mover_indices, axis=1) - centroid).T @ axes
    is_adjacent = (np.abs(offsets) < np.sqrt(variances[2]) * np.array(config.limb_neighbourhood)).all(axis=1)
    return bool(mover_weights[is_adjacent].sum() > area / config.max_limb_to_neighbour_ratio)

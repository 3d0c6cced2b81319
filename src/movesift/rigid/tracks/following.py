"""Locating a body by its colours, when too little of its known shape is in view to register it."""

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.geometry.poses import make_pose
from movesift.rigid.labelling.surfels import POSITION_COLUMNS
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.pose_tracking import PoseUpdate, predict_stationary_pose
from movesift.rigid.tracks.track import RigidTrack, TrackState


def has_own_colours(problem: LabellingProblem, track: RigidTrack) -> bool:
    """Whether the track has a label, mostly not of its neighbours' colours. A hand may fit its shape."""
    if track not in problem.tracks:
        return False
    pixel_counts = problem.surfels.pixel_counts * (problem.labels == problem.get_label(track))
    is_foreign = problem.compute_colour_log_ratios(track) < np.mean(
        problem.config.appearance.foreign_log_ratios
    )
    return bool(2 * pixel_counts @ is_foreign < pixel_counts.sum())


def follow_colours(problem: LabellingProblem, track: RigidTrack, elapsed_frames: float) -> PoseUpdate | None:
    """Return a pose at the largest region of the track's distinctive colours, or None if there is none.

    The region must be near the track, be a mover that it can have reached in the `elapsed_frames` since
    its last pose, or have a colour that nothing static has. `problem` must be labelled.
    """
    config, surfels = problem.config.appearance, problem.surfels
    is_own = problem.compute_colour_log_ratios(track) > config.min_follow_log_ratio
    pose = predict_stationary_pose(track, problem.world_track.camera_from_body)
    reach = track.bounding_radius * (1 + config.follow_radii_per_frame * elapsed_frames)
    is_reachable = problem.find_surfels_in_sphere(track.compute_centroid(pose), reach)
    is_own &= (
        (is_reachable & (problem.labels != WORLD_LABEL))
        | problem.find_nearby_surfels(track)
        | track.appearance.find_unique_colours(problem.colour_bins)
    )
    for other in problem.body_tracks:
        if other is not track and other.track_class is track.track_class:
            is_own &= (problem.labels != problem.get_label(other)) | (
                problem.compute_colour_log_ratios(other) < 0
            )
    if surfels.pixel_counts @ is_own < config.min_follow_px:
        return None
    regions = label_components(surfels.edges, is_own)
    areas = np.bincount(regions, surfels.pixel_counts * is_own)
    if areas.max() < config.min_follow_px:
        return None
    positions = surfels.positions[:, region := regions == areas.argmax()]
    if positions.var(axis=1).sum() > (config.max_follow_size_ratio * track.largest_template.rms_radius) ** 2:
        return None
    offset = problem.compute_mean_surfel(region)[POSITION_COLUMNS] - track.compute_centroid(pose)
    # The centroid of a partial view may be up to about a radius from the body's, without any motion.
    hidden_fraction = max(1 - areas.max() / track.statistics.max_pixel_count, 0)
    slack = hidden_fraction * track.largest_template.rms_radius
    offset *= max(1 - slack / (np.linalg.norm(offset) + 1e-9), 0)
    fit = track.fit._replace(
        degenerate_twists=np.eye(3, 6), followed_frame_count=track.fit.followed_frame_count + 1
    )
    return PoseUpdate(TrackState.FOLLOWED, make_pose(offset) @ pose, fit)

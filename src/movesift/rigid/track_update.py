"""The step of sequential EM that updates the tracks' statistics and keyframes from a labelled frame."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.data_term import (
    NO_DEPTH_TRACK_ID,
    OUTLIER_COST,
    OUTLIER_TRACK_ID,
    WORLD_TRACK_ID,
)
from movesift.rigid.labelling.residuals import UNKNOWN_TRACK_ID
from movesift.rigid.labelling.surfels import POSITION_COLUMNS
from movesift.rigid.registration.pyramid import find_pixels_in_sphere
from movesift.rigid.tracks.camera_tracking import needs_initialisation
from movesift.rigid.tracks.keyframes import crop_world_keyframes, is_keyframe_needed, prune_world_keyframes
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.pose_tracking import PoseUpdate, relocalise_body
from movesift.rigid.tracks.reidentification import has_chroma
from movesift.rigid.tracks.track import RigidTrack, TrackState
from movesift.rigid.tracks.track_classification import (
    TrackObservation,
    accumulate_miss,
    accumulate_observation,
    has_significant_motion,
    is_established,
)
from movesift.rigid.tracks.track_manager import TrackManager
from movesift.rigid.tracks.track_metrics import compute_track_observation
from movesift.runtime.arrays import LabelImage, TrackId


def update_tracks(
    manager: TrackManager, problem: LabellingProblem, initialised_tracks: Collection[RigidTrack]
) -> LabelImage:
    """Update all tracks but `initialised_tracks`, which are already up to date.

    Returns:
        The (H, W) track ID image to report: without small outlier regions and unconfirmed tracks.
    """
    image = problem.frame.track_id_image
    reported_image = image.copy()
    if (is_noise := problem.find_small_outlier_regions()).any():
        reported_image[(problem.map_to_pixels(is_noise) > 0) & (image == OUTLIER_TRACK_ID)] = WORLD_TRACK_ID
    for track in manager.body_tracks:
        if track in initialised_tracks:
            continue
        if track not in problem.tracks:
            _record_miss(manager, track)
        elif (reported_id := _update_body_track(manager, problem, track)) != track.track_id:
            reported_image[image == track.track_id] = reported_id
    _update_world_track(manager, problem, reported_image)
    return reported_image


def remove_body_from_background(manager: TrackManager, problem: LabellingProblem, track: RigidTrack) -> None:
    """Remove a body from the world in the frames and keyframes that were stored before it was known."""
    world = manager.world_track
    world_from_body = invert_pose(world.camera_from_body) @ track.camera_from_body
    for frame in manager.get_stored_frames():
        poses = frame.camera_from_body
        if track.track_id not in frame.labelled_track_ids and WORLD_TRACK_ID in poses:
            centroid = track.compute_centroid(
                poses.get(track.track_id, poses[WORLD_TRACK_ID] @ world_from_body)
            )
            is_near = find_pixels_in_sphere(frame.pyramid.levels[0], centroid, track.bounding_radius)
            manager.reassign_pixels(
                frame, is_near & (frame.track_id_image == WORLD_TRACK_ID), UNKNOWN_TRACK_ID
            )
    keyframes, is_complete = crop_world_keyframes(
        world, track.track_id, track.compute_centroid(world_from_body), track.bounding_radius
    )
    manager.commit_keyframes(world, keyframes)
    if not is_complete:
        _add_keyframe(manager, problem, world, replace_all=True)


def _update_world_track(manager: TrackManager, problem: LabellingProblem, reported_image: LabelImage) -> None:
    """What is not confirmed to move stays in the keyframes. It may be all that fixes the pose."""
    world, frame = manager.world_track, problem.frame
    is_static = reported_image == WORLD_TRACK_ID
    if needs_initialisation(world, manager.clock):  # Tracking starts from the predicted pose.
        if manager.add_keyframe(world, frame, is_static.astype(np.float32), replace_all=True):
            manager.restart_trajectory(world)
            manager.discard_references()
    elif world.is_tracked:
        if frame.index % manager.config.keyframes.pruning_interval_frames == 1:
            is_mover = frame.remap_image(True, ~is_static & (reported_image != NO_DEPTH_TRACK_ID))
            manager.commit_keyframes(world, prune_world_keyframes(world, frame, is_mover))
        if is_keyframe_needed(world, frame):
            weights = problem.compute_label_weights(world)
            weights = np.where(
                frame.track_id_image == WORLD_TRACK_ID,
                np.maximum(weights, manager.config.keyframes.min_pixel_weight),
                np.float32(1),
            )
            manager.add_keyframe(world, frame, weights * is_static)


def _update_body_track(manager: TrackManager, problem: LabellingProblem, track: RigidTrack) -> TrackId:
    """Return the track ID under which its pixels are reported."""
    frame = problem.frame
    observation = compute_track_observation(problem, track)
    if observation is None or _is_chance_match(track, observation):
        _record_miss(manager, track)
        manager.mark_lost(track, frame)  # It was registered to another surface, such as a wall.
        return WORLD_TRACK_ID
    if track.state is TrackState.FOLLOWED:
        _update_followed_track(manager, problem, track, observation.pixel_count)
        return track.track_id
    is_moving = has_significant_motion(observation, manager.config.classification)
    is_due = (frame.index + track.track_id) % manager.config.appearance.update_interval_frames == 0
    if is_due or not is_established(track.statistics, manager.config.classification):
        _update_appearance(manager, problem, track, is_moving=is_moving)
    was_tentative = not track.is_confirmed
    _record_observation(manager, track, observation)
    if not track.has_low_visibility and track.pose_history[-1].time != manager.clock.time:
        manager.record_pose(track)
    if was_tentative and track.statistics.observation_count <= manager.config.keyframes.growth_frame_count:
        _add_keyframe(manager, problem, track, replace_all=True)
        manager.reset_initial_poses(track, frame)
    elif is_keyframe_needed(track, frame):
        _add_keyframe(manager, problem, track)
    if not was_tentative:
        return track.track_id

    if is_moving:
        remove_body_from_background(manager, problem, track)
    if track.is_confirmed:
        _split_from_parent(manager, problem, track, observation.competing_track_id)
        return track.track_id
    is_unexplained = track.is_from_outliers or observation.mean_cost + observation.cost_margin > OUTLIER_COST
    if (is_moving or is_unexplained) and observation.competing_track_id == WORLD_TRACK_ID:
        return OUTLIER_TRACK_ID
    return observation.competing_track_id


def _is_chance_match(track: RigidTrack, observation: TrackObservation) -> bool:
    """Whether a lost body was registered to a surface of another colour."""
    was_lost = track.statistics.missed_frame_count > 0 and track.is_confirmed
    return was_lost and track.state is TrackState.TRACKED and not has_chroma(track, observation.chroma)


def _update_appearance(
    manager: TrackManager, problem: LabellingProblem, track: RigidTrack, *, is_moving: bool
) -> None:
    """Leave out of the surroundings what may be a side of the body that is not tracked yet.

    A surfel of the body's colours is known to be static only if it stays behind while the body moves.
    """
    label, config = problem.get_label(track), manager.config.appearance
    is_main_colour = track.appearance.find_main_colours(problem.colour_bins)
    log_ratios = problem.compute_colour_log_ratios(track)
    margins = problem.costs[label] - problem.costs[WORLD_LABEL]
    is_near = problem.find_nearby_surfels(track)
    is_left_behind = (margins > config.min_static_margin) & (is_moving | ~is_near)
    is_own_colour = is_main_colour | (log_ratios > config.min_follow_log_ratio)
    is_static = (problem.labels == WORLD_LABEL) & (~is_own_colour | is_left_behind)
    is_body = problem.labels == label
    is_mover = (problem.labels != WORLD_LABEL) & ~is_body
    is_mover = problem.find_arms(is_mover, is_near) | (
        is_mover & ~is_main_colour & (problem.costs[label] > config.min_misfit_cost)
    )
    # A surfel that only its colour gave to the body must not confirm that colour.
    min_log_ratio = config.foreign_log_ratios[track.trusts_appearance]
    is_body &= log_ratios > min_log_ratio
    is_body &= problem.costs[label] < config.max_counted_cost
    manager.commit_appearance(track, problem.measure_appearance(track, is_body, is_mover, is_static))


def _update_followed_track(
    manager: TrackManager, problem: LabellingProblem, track: RigidTrack, pixel_count: int
) -> None:
    """Resume registration once the body is in plain view, from a new keyframe if it shows an unknown side.

    That loses the body frame's orientation, so a body that the user has named waits for a known side, and a
    precisely tracked one does for some frames.
    """
    config = manager.config.appearance
    manager.commit_statistics(track, replace(track.statistics, missed_frame_count=0))
    is_in_view = pixel_count > config.min_keyframe_area_ratio * track.largest_template.pixel_count
    if is_in_view and track.fit.followed_frame_count % config.keyframe_delay_frames == 0:
        position = problem.compute_mean_surfel(problem.labels == problem.get_label(track))[POSITION_COLUMNS]
        result = relocalise_body(track, problem.frame.pyramid, position, manager.world_track.camera_from_body)
        was_precise = track.fit.mean_quality > manager.config.classification.precise_fit_quality
        is_waiting = was_precise and track.fit.followed_frame_count < config.precise_timeout_frames
        if result or not (is_waiting or track.statistics.body_id):
            pose = result.camera_from_body if result else track.camera_from_body
            fit = track.fit._replace(followed_frame_count=0)
            manager.commit_pose(track, PoseUpdate(TrackState.TRACKED, pose, fit))
            manager.commit_active_poses(problem.frame)
            if not result:
                _add_keyframe(manager, problem, track, replace_all=True)
    manager.restart_trajectory(track)


def _record_miss(manager: TrackManager, track: RigidTrack) -> None:
    if manager.is_forward_pass:
        manager.commit_statistics(track, accumulate_miss(track.statistics))


def _record_observation(manager: TrackManager, track: RigidTrack, observation: TrackObservation) -> None:
    if manager.is_forward_pass:
        statistics = accumulate_observation(track.statistics, observation, manager.config.classification)
        manager.commit_statistics(track, statistics)


def _split_from_parent(
    manager: TrackManager, problem: LabellingProblem, track: RigidTrack, parent_id: TrackId
) -> None:
    """The keyframes of a body that turns out to be two describe both, and are restarted."""
    manager.detach_from_parent(track)
    for parent in problem.body_tracks:
        if parent.track_id == parent_id:
            _add_keyframe(manager, problem, parent, replace_all=True)


def _add_keyframe(
    manager: TrackManager, problem: LabellingProblem, track: RigidTrack, *, replace_all: bool = False
) -> bool:
    """Add a keyframe of the track's mask, weighted by the probability of its label."""
    weights = np.maximum(problem.compute_label_weights(track), manager.config.keyframes.min_pixel_weight)
    mask = problem.frame.track_id_image == track.track_id
    return manager.add_keyframe(track, problem.frame, weights * mask, replace_all=replace_all)

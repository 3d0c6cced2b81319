"""The step of sequential EM that labels a frame with the active tracks."""

from dataclasses import replace

from movesift.rigid.labelling.data_term import NO_DEPTH_TRACK_ID, OUTLIER_TRACK_ID, WORLD_TRACK_ID
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.labelling.masks import refine_label_boundaries
from movesift.rigid.tracks.following import follow_colours, has_own_colours
from movesift.rigid.tracks.label_assignment import relabel_with_track, solve_labels
from movesift.rigid.tracks.labelling_problem import LabellingProblem, SampledSurfels, build_labelling_problem
from movesift.rigid.tracks.proposals import register_to_earlier_frames
from movesift.rigid.tracks.track import RigidTrack, TrackState
from movesift.rigid.tracks.track_classification import TrackClass
from movesift.rigid.tracks.track_manager import TrackManager


def create_problem(
    manager: TrackManager, frame: FrameState, sampled_surfels: SampledSurfels
) -> LabellingProblem:
    """Return the unlabelled problem of `frame`. It has no reference frames unless the world is tracked.

    Nor has it in a backward pass through a static scene, which only corrects the camera's poses.
    """
    world, history = manager.world_track, manager.history
    is_static = not (manager.is_forward_pass or manager.has_confirmed_mover or manager.body_tracks)
    if not world.is_tracked or not history.frames or is_static:
        return build_labelling_problem(frame, [], [], sampled_surfels, manager.config)
    # Very slow motion shows only against a keyframe that is older than the history.
    keyframe = world.select_keyframes(world.camera_from_body)[-1].frame_state
    is_older = (
        keyframe is not None and manager.reference_start_index <= keyframe.index < history.frames[-1].index
    )
    old_frames = [keyframe] if keyframe and is_older and manager.is_forward_pass else []
    reference_frames = history.select_reference_frames() + old_frames
    earlier_frames = [*history.frames, *old_frames]
    return build_labelling_problem(frame, reference_frames, earlier_frames, sampled_surfels, manager.config)


def label_surfels(manager: TrackManager, problem: LabellingProblem) -> LabellingProblem:
    """Return `problem` labelled with the active tracks."""
    frames = select_registered_frames(problem)
    for track in manager.body_tracks:
        was_absent = frames and track.track_id not in frames[0].labelled_track_ids
        if track.state is TrackState.TRACKED and was_absent and track.statistics.observation_count:
            _register_recovered_track(manager, track, problem.frame, frames)
    manager.commit_active_poses(problem.frame)
    bodies = tuple(track for track in manager.body_tracks if track.track_class is TrackClass.RIGID_BODY)
    return solve_labels(
        replace(problem, known_bodies=bodies, known_arms=manager.arm_appearances), manager.get_active_tracks()
    )


def follow_lost_bodies(manager: TrackManager, problem: LabellingProblem) -> LabellingProblem:
    """Add a label for each rigid body that has none, but whose colours are in view."""
    for track in manager.body_tracks if problem.reference_frames else ():
        is_likely_rigid = track.track_class is TrackClass.RIGID_BODY or (
            track.is_confirmed and track.statistics.rigidity > 0
        )
        if not is_likely_rigid or has_own_colours(problem, track):
            continue
        elapsed_frames = abs(manager.clock.time - track.pose_history[-1].time) / manager.clock.period
        if update := follow_colours(problem, track, elapsed_frames):
            manager.commit_pose(track, update)
            manager.commit_active_poses(problem.frame)
            problem = relabel_with_track(problem, track)
        elif track.track_id in problem.get_labelled_track_ids():
            manager.mark_lost(track, problem.frame)
            problem = label_surfels(manager, problem)
    return problem


def label_pixels(manager: TrackManager, problem: LabellingProblem) -> None:
    """Commit the frame's track ID image: the surfels' labels, with boundaries refined to the pixel."""
    pyramid = problem.frame.pyramid
    image = refine_label_boundaries(pyramid, problem.surfels, problem.get_surfel_track_ids())
    if pyramid.exclusion_mask is not None:
        image[pyramid.exclusion_mask & (image != NO_DEPTH_TRACK_ID)] = OUTLIER_TRACK_ID
    manager.commit_labels(problem.frame, image, problem.get_labelled_track_ids())


def select_registered_frames(problem: LabellingProblem) -> list[FrameState]:
    """Return the earlier frames that hold a world pose. Some lose it when the background is reassigned."""
    return [frame for frame in problem.earlier_frames if WORLD_TRACK_ID in frame.camera_from_body]


def _register_recovered_track(
    manager: TrackManager, track: RigidTrack, frame: FrameState, earlier_frames: list[FrameState]
) -> None:
    """Give a track that was lost poses in `earlier_frames`, so that its costs can be computed."""
    trusted_poses = {  # In a frame that was not labelled with it, its pose may be a false registration.
        earlier.index: earlier.camera_from_body[track.track_id]
        for earlier in earlier_frames
        if track.track_id in earlier.labelled_track_ids and track.track_id in earlier.camera_from_body
    }
    poses = register_to_earlier_frames(track, manager.world_track, frame, earlier_frames, trusted_poses)
    manager.commit_earlier_poses(track, earlier_frames, poses)

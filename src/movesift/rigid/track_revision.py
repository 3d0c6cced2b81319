"""The step of sequential EM that checks whether a new track is really the world, or a known body."""

from movesift.rigid.surfel_labelling import label_surfels
from movesift.rigid.track_initiation import TrackInitiator
from movesift.rigid.tracks.background_selection import propose_background
from movesift.rigid.tracks.duplicates import find_containing_track, find_predecessor
from movesift.rigid.tracks.labelling_problem import LabellingProblem
from movesift.rigid.tracks.reidentification import relocalise_in_region
from movesift.rigid.tracks.track import RigidTrack
from movesift.rigid.tracks.track_classification import TrackClass
from movesift.rigid.tracks.track_manager import TrackManager


def revise_tracks(
    manager: TrackManager, initiator: TrackInitiator, problem: LabellingProblem
) -> LabellingProblem:
    """Commit at most one background reassignment or merge. Return the relabelled problem."""
    if not manager.is_forward_pass or not problem.reference_frames:
        return problem
    config = manager.config.lifecycle
    for track in problem.body_tracks:
        age = track.statistics.observation_count
        if _can_succeed(problem, track) and (original := find_predecessor(track, manager.body_tracks)):
            manager.succeed_track(track, original, problem.earlier_frames)
            return label_surfels(manager, problem)
        if age >= config.duplicate_window_frames or track.statistics.body_id is not None:
            continue
        if age < config.background_window_frames and (
            reassignment := propose_background(problem, track, manager.body_tracks)
        ):
            manager.commit_background(reassignment, problem)
            initiator.clear_failed_attempts()
            return initiator.initiate_tracks(label_surfels(manager, problem))
        if original := find_containing_track(problem, track) or _resume_lost_original(
            manager, problem, track
        ):
            manager.merge_tracks(track, original, problem.earlier_frames)
            return label_surfels(manager, problem)
    return problem


def _can_succeed(problem: LabellingProblem, track: RigidTrack) -> bool:
    """Whether `track` is probably rigid, and has no body ID yet. Only colour shows what it succeeds."""
    config = problem.config.classification
    return (
        problem.frame.pyramid.has_colour
        and track.track_class is not TrackClass.RIGID_BODY
        and track.statistics.rigidity >= config.succession_rigidity
    )


def _resume_lost_original(
    manager: TrackManager, problem: LabellingProblem, track: RigidTrack
) -> RigidTrack | None:
    """Resume and return a body that has the shape of `track`, and has been lost since about its start."""
    interval = manager.config.lifecycle.reidentification_interval_frames
    age = track.statistics.observation_count
    region = problem.labels == problem.get_label(track)
    if age % interval != 1 or not region.any():
        return None
    if relocalisation := relocalise_in_region(problem, region, manager.body_tracks, max(age - interval, 0)):
        manager.commit_relocalisation(relocalisation)
        return relocalisation.track
    return None

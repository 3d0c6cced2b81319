"""The step of sequential EM that labels bodies which need not move: seeded ones, and stored models."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.data_term import OUTLIER_TRACK_ID, WORLD_TRACK_ID
from movesift.rigid.labelling.surfels import POSITION_COLUMNS
from movesift.rigid.track_update import remove_body_from_background
from movesift.rigid.tracks.labelling_problem import LabellingProblem
from movesift.rigid.tracks.reidentification import (
    compute_body_mask,
    detect_static_body,
    is_search_due,
    search_static_scene,
)
from movesift.rigid.tracks.seeds import BodySeed, compute_median_surfel, create_track_from_seed, matches_track
from movesift.rigid.tracks.track import RigidTrack
from movesift.rigid.tracks.track_manager import TrackManager
from movesift.runtime.arrays import BoolArray

type MaskedTrack = tuple[RigidTrack, BoolArray]  # The mask is (H, W) over the pyramid's first level.


def label_named_bodies(
    manager: TrackManager, problem: LabellingProblem, seeds: Iterable[BodySeed]
) -> Collection[RigidTrack]:
    """Add the named bodies that the frame was labelled without, and return them."""
    masks = dict(_apply_seeds(manager, problem, seeds))
    if manager.is_forward_pass:
        masks.update(_search_for_named_bodies(manager, problem))
    for track, mask in masks.items():
        _initialise_track(manager, problem, track, mask)
    return masks.keys()


def _apply_seeds(
    manager: TrackManager, problem: LabellingProblem, seeds: Iterable[BodySeed]
) -> Iterator[MaskedTrack]:
    for seed in seeds:
        if match := _match_seed(manager, problem, seed):
            track, _ = match
            seed = seed._replace(body_id=seed.candidate_body_ids[track.track_id])
            if seed.camera_from_body is None:  # The track keeps its body frame and its keyframes.
                manager.assign_body_id(track, seed.body_id)
                if track.track_id not in problem.frame.labelled_track_ids:
                    yield match
                continue
        track = create_track_from_seed(seed, problem, manager.next_track_id)
        manager.add_track(track, filter(seed.has_id_of, manager.body_tracks))
        yield track, seed.mask


def _match_seed(manager: TrackManager, problem: LabellingProblem, seed: BodySeed) -> MaskedTrack | None:
    """Return the known body under `seed`. One that the frame was labelled without is searched for there."""
    frame = problem.frame
    position = compute_median_surfel(seed, problem)[POSITION_COLUMNS]
    candidates = [track for track in manager.body_tracks if track.track_id in seed.candidate_body_ids]
    for track in sorted(candidates, key=lambda track: not track.is_tracked):
        if track.track_id in frame.labelled_track_ids:
            mask = frame.track_id_image == track.track_id
        elif detection := detect_static_body(problem, track, position):
            manager.commit_pose(track, detection.pose_update)
            mask = detection.mask
        else:
            continue
        if matches_track(seed, track, mask, frame.track_id_image, manager.config.reidentification):
            return track, mask
    return None


def _search_for_named_bodies(manager: TrackManager, problem: LabellingProblem) -> Iterator[MaskedTrack]:
    for track in manager.body_tracks:
        is_missing = (
            track.statistics.body_id is not None and track.track_id not in problem.frame.labelled_track_ids
        )
        if is_missing and is_search_due(track) and (detection := search_static_scene(problem, track)):
            manager.commit_pose(track, detection.pose_update)
            yield track, detection.mask


def _initialise_track(
    manager: TrackManager, problem: LabellingProblem, track: RigidTrack, mask: BoolArray
) -> None:
    """Give `track` the pixels of `mask`, here and in the stored frames that show it at that position."""
    frame, world = problem.frame, manager.world_track
    mask = mask & (frame.track_id_image > OUTLIER_TRACK_ID)
    manager.commit_statistics(track, replace(track.statistics, missed_frame_count=0))
    manager.restart_trajectory(track)
    manager.add_track_to_frame(track, frame, mask, track.camera_from_body)
    manager.reset_initial_poses(track, frame)
    manager.add_keyframe(track, frame, mask.astype(np.float32))
    remove_body_from_background(manager, problem, track)
    world_from_body = invert_pose(world.camera_from_body) @ track.camera_from_body
    for stored in manager.get_stored_frames():
        if WORLD_TRACK_ID in stored.camera_from_body and track.track_id not in stored.labelled_track_ids:
            camera_from_body = stored.camera_from_body[WORLD_TRACK_ID] @ world_from_body
            stored_mask = compute_body_mask(track, stored.pyramid, camera_from_body)
            if stored_mask.sum() > mask.sum() / 2:
                manager.add_track_to_frame(track, stored, stored_mask, camera_from_body)

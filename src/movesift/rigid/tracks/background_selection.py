"""Selecting the motion of the static world: the one that explains the most surface area, not most pixels.

A mover close to the camera can fill most of the image, so that the camera is tracked against it. The true
world then appears as a new body.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.data_term import WORLD_TRACK_ID, compute_unary_costs
from movesift.rigid.tracks.label_assignment import compute_world_costs
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.lifecycle_config import BackgroundConfig
from movesift.rigid.tracks.track import RigidTrack
from movesift.rigid.tracks.track_metrics import compute_max_displacement
from movesift.runtime.arrays import BoolArray, FloatArray, Pose


class BackgroundReassignment(NamedTuple):
    """A track whose motion becomes the world's, for `TrackManager.commit_background`."""

    track: RigidTrack
    body_from_world: Pose  # Keeps the world frame as it was in the oldest frame that holds both poses
    static_surfels: BoolArray  # (S,) for the world's new keyframe
    absorbed_tracks: tuple[RigidTrack, ...]  # `track`, and the new tracks that may be parts of it


def propose_background(
    problem: LabellingProblem, track: RigidTrack, body_tracks: Sequence[RigidTrack]
) -> BackgroundReassignment | None:
    """Return the reassignment if `track`, one of `body_tracks`, is likelier to be the static world."""
    if (static_surfels := find_background_surfels(problem, track)) is None:
        return None
    oldest_poses = next(
        frame.camera_from_body
        for frame in reversed((problem.frame, *problem.earlier_frames))
        if {track.track_id, WORLD_TRACK_ID} <= frame.camera_from_body.keys()
    )
    body_from_world = invert_pose(oldest_poses[track.track_id]) @ oldest_poses[WORLD_TRACK_ID]
    absorbed_tracks = tuple(other for other in body_tracks if not _is_independent(problem, other, track))
    return BackgroundReassignment(track, body_from_world, static_surfels, absorbed_tracks)


def find_background_surfels(problem: LabellingProblem, track: RigidTrack) -> BoolArray | None:
    """Return (S,) the surfels that fit `track`, if its motion wins the vote by area against the world's."""
    config = problem.config.background
    depths = problem.surfels.means[:, 2]
    areas = (
        problem.surfels.pixel_counts * np.minimum(depths, config.max_depth_to_median * np.median(depths)) ** 2
    )
    is_track, is_static = problem.labels == problem.get_label(track), problem.labels == WORLD_LABEL
    if not is_background_candidate(areas, depths, is_track, is_static, config):
        return None
    references = [frame for frame in problem.reference_frames if track.track_id in frame.camera_from_body]
    track_costs = compute_unary_costs(
        problem.samples, len(areas), problem.frame, track.track_id, references, is_world=False
    )
    cost_margins = compute_world_costs(problem, references) - track_costs
    if not wins_area_vote(areas, cost_margins, is_track | is_static, config):
        return None
    return is_track | (is_static & (track_costs < config.max_static_cost) & (cost_margins >= 0))


def is_background_candidate(
    areas: FloatArray, depths: FloatArray, is_track: BoolArray, is_static: BoolArray, config: BackgroundConfig
) -> bool:
    """Whether a track is large enough, and no nearer than the current world. All arrays are (S,)."""
    return bool(
        is_track.any()
        and is_static.any()
        and areas[is_track].sum() >= config.min_area_fraction * areas[is_static].sum()
        and depths[is_track].mean() >= depths[is_static].mean()
    )


def wins_area_vote(
    areas: FloatArray, cost_margins: FloatArray, can_vote: BoolArray, config: BackgroundConfig
) -> bool:
    """Whether a track explains clearly more area than the world.

    Args:
        cost_margins: (S,) each surfel's cost under the world minus its cost under the track.
    """
    votes = np.where(can_vote, areas * cost_margins, 0) * (np.abs(cost_margins) > config.min_cost_difference)
    supporting, opposing = votes[votes > 0].sum(), -votes[votes < 0].sum()
    return bool(
        supporting > config.min_vote_ratio * opposing
        and opposing > config.min_opposing_fraction * areas.sum()
    )


def _is_independent(problem: LabellingProblem, track: RigidTrack, background: RigidTrack) -> bool:
    """Whether `track` remains a mover when `background` becomes the world."""
    return (
        track.statistics.observation_count >= problem.config.lifecycle.background_window_frames
        or track.statistics.body_id is not None
        or (track.is_confirmed and compute_max_displacement(problem, track, background) > 1)
    )

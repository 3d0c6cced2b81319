"""Seeds: masks with which the user names a body before it moves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from movesift.rigid.labelling.data_term import NO_DEPTH_TRACK_ID
from movesift.rigid.labelling.surfels import CHROMA_COLUMNS, POSITION_COLUMNS
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.registration.templates import has_enough_surface_points
from movesift.rigid.tracks.config import KeyframeConfig
from movesift.rigid.tracks.keyframes import build_keyframe
from movesift.rigid.tracks.labelling_problem import LabellingProblem
from movesift.rigid.tracks.lifecycle_config import ReidentificationConfig
from movesift.rigid.tracks.proposals import make_body_pose
from movesift.rigid.tracks.track import RigidTrack
from movesift.rigid.tracks.track_classification import TrackStatistics
from movesift.runtime.arrays import BodyId, BoolArray, FloatArray, LabelImage, Pose, TrackId, Vector
from movesift.runtime.errors import MovesiftError


class BodySeed(NamedTuple):
    """A body that the user names."""

    body_id: BodyId
    mask: BoolArray  # (H, W) over the pyramid's first level
    camera_from_body: Pose | None  # If the user defines the body frame
    candidate_body_ids: Mapping[TrackId, BodyId]  # The known bodies that it may refer to

    def has_id_of(self, track: RigidTrack) -> bool:
        """Whether `track` is the known body with this seed's ID."""
        return self.candidate_body_ids.get(track.track_id) == self.body_id


def can_create_body(seed: BodySeed, pyramid: RgbdPyramid, config: KeyframeConfig) -> bool:
    """Whether `create_track_from_seed` succeeds. That depends on no state of the tracker."""
    weights = seed.mask.astype(np.float32, order="C")
    return has_enough_surface_points(pyramid, weights, config.max_body_point_count, is_body=True)


def create_seed_error(seed: BodySeed) -> MovesiftError:
    """Return the error for a seed that neither matches a known body nor has enough depth for a new one."""
    return MovesiftError(f"seed: body {seed.body_id} has too few pixels with depth. Enlarge its mask.")


def compute_median_surfel(seed: BodySeed, problem: LabellingProblem) -> FloatArray:
    """Return the (9,) median surfel under the seed. Raise MovesiftError if none of its pixels has depth."""
    indices = problem.surfels.index_image[seed.mask]
    if not (indices >= 0).any():
        raise create_seed_error(seed)
    return np.median(problem.surfels.means[indices[indices >= 0]], axis=0).astype(float)


def matches_track(
    seed: BodySeed,
    track: RigidTrack,
    track_mask: BoolArray,
    track_id_image: LabelImage,
    config: ReidentificationConfig,
) -> bool:
    """Whether the seed's pixels with depth overlap the (H, W) `track_mask` enough to be the same body."""
    seed_mask = seed.mask & (track_id_image != NO_DEPTH_TRACK_ID)
    smaller_area, larger_area = sorted([track_mask.sum(), seed_mask.sum()])
    min_larger_overlap = (
        config.min_named_seed_overlap if seed.has_id_of(track) else config.min_unnamed_seed_overlap
    )
    min_overlap = max(config.min_smaller_mask_overlap * smaller_area, min_larger_overlap * larger_area)
    return bool((track_mask & seed_mask).sum() > min_overlap)


def create_track_from_seed(seed: BodySeed, problem: LabellingProblem, track_id: TrackId) -> RigidTrack:
    """Return a confirmed track with one keyframe. Raise MovesiftError if the seed has too little depth."""
    median = compute_median_surfel(seed, problem)
    statistics = TrackStatistics(is_force_confirmed=True, body_id=seed.body_id, chroma=median[CHROMA_COLUMNS])
    camera_from_body = _select_body_frame(seed, problem, median[POSITION_COLUMNS])
    track = RigidTrack(track_id, camera_from_body, problem.config, statistics=statistics)
    if (keyframe := build_keyframe(track, problem.frame, seed.mask.astype(np.float32))) is None:
        raise create_seed_error(seed)
    return replace(track, keyframes=(keyframe._replace(frame_state=None),))  # Its labels lack the track.


def _select_body_frame(seed: BodySeed, problem: LabellingProblem, position: Vector) -> Pose:
    """Return the user's pose, else that of the body with the same ID under the seed, else a new one."""
    if seed.camera_from_body is not None:
        return seed.camera_from_body
    image = problem.frame.track_id_image
    covered_ids = image[seed.mask & (image != NO_DEPTH_TRACK_ID)]
    for track in problem.tracks:
        if seed.has_id_of(track) and 2 * (covered_ids == track.track_id).sum() > len(covered_ids):
            return track.camera_from_body
    return make_body_pose(position, problem.world_track.camera_from_body)

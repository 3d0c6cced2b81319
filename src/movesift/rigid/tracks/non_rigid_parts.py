"""Remembering the parts of movers that are not rigid, so that no time is spent on proposing them again."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from movesift.rigid.labelling.graph_cut import OUTLIER_LABEL
from movesift.rigid.labelling.surfels import POSITION_COLUMNS
from movesift.rigid.tracks.appearance import Appearance
from movesift.rigid.tracks.labelling_problem import LabellingProblem
from movesift.rigid.tracks.track import RigidTrack
from movesift.runtime.arrays import BoolArray, Vector


class NonRigidPart(NamedTuple):
    """A former track. It has no pose, and follows the outliers of its colours."""

    appearance: Appearance
    centroid: Vector  # (3,) in the camera frame, in metres
    radius: float  # Metres
    expiry_frame_index: int


def create_part(track: RigidTrack, frame_index: int) -> NonRigidPart:
    """Return the part that replaces a non-rigid `track`."""
    config, observation = track.config.retries, track.statistics.last_observation
    may_be_held = (
        observation
        and not (observation.is_truncated or observation.is_limb)
        and observation.rms_radius < track.config.classification.max_held_radius_m
    )
    expiry_index = frame_index + (
        config.held_timeout_frames if may_be_held else config.non_rigid_timeout_frames
    )
    return NonRigidPart(track.appearance, track.compute_centroid(), track.bounding_radius, expiry_index)


def follow_parts(
    problem: LabellingProblem, parts: Iterable[NonRigidPart]
) -> tuple[list[NonRigidPart], BoolArray]:
    """Return the unexpired `parts` at their new centroids, and (S,) the surfels that they account for."""
    is_covered = np.zeros(len(problem.labels), bool)
    followed_parts = []
    for part in parts:
        if problem.frame.index < part.expiry_frame_index:
            region = problem.find_surfels_in_sphere(part.centroid, part.radius)
            region &= part.appearance.find_main_colours(problem.colour_bins)
            region &= part.appearance.compute_log_ratios(problem.colour_bins) > 0
            is_covered |= region
            if (region := region & (problem.labels == OUTLIER_LABEL)).any():
                part = part._replace(centroid=problem.compute_mean_surfel(region)[POSITION_COLUMNS])
            followed_parts.append(part)
    return followed_parts, is_covered

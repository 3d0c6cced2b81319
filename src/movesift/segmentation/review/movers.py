"""Suspects among the moving points: objects that do not travel, and tracks at a cut of the recording."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.runtime.arrays import FloatArray, IntArray, Records
from movesift.segmentation.review.config import ReviewConfig
from movesift.segmentation.review.grouping import (
    build_suspects,
    label_connected_samples,
    measure_motion_trends,
)
from movesift.segmentation.review.keyframes import (
    Window,
    build_occupancy,
    compute_ground_threshold,
    find_transient_samples,
)
from movesift.segmentation.review.suspects import Reason, Suspect


class TrackConfidences(NamedTuple):
    """By track ID, the probability that a point of the track is wrong, for each reason."""

    stationary: FloatArray
    truncated: FloatArray


def assess_tracks(boxes: Records, recording: Recording, config: ReviewConfig) -> TrackConfidences:
    """Judge each track over the whole recording, because a vehicle may wait throughout one window."""
    track_ids = boxes["track"]
    stationary, truncated = np.zeros((2, track_ids.max(initial=0) + 1))
    order = np.argsort(track_ids, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(track_ids[order])) + 1) if len(order) else ():
        track = boxes[rows]
        travel = np.linalg.norm([np.ptp(track[axis]) for axis in "xyz"])
        size = np.hypot(track["length"], track["width"]).max()
        is_at_cut = (track["frame"] == 0) & recording.source.has_earlier_frames
        is_at_cut |= (track["frame"] == len(recording) - 1) & recording.source.has_later_frames
        if travel < config.max_stationary_travel_ratio * size:
            stationary[track["track"][0]] = config.stationary_track_confidence
        elif is_at_cut.any():
            fraction = track["points"][is_at_cut].sum() / track["points"].sum()
            truncated[track["track"][0]] = config.truncated_track_confidence * fraction
    return TrackConfidences(stationary, truncated)


def find_doubtful_movers(
    window: Window, track_confidences: TrackConfidences, profile: SensorProfile, config: ReviewConfig
) -> Iterator[Suspect]:
    """Yield the tracks that `track_confidences` doubts, and the untracked objects that do not travel."""
    moving = window.moving
    tracked = moving.select_rows(np.flatnonzero(moving.track_ids))
    groups: IntArray
    track_ids, groups = np.unique(tracked.track_ids, return_inverse=True)
    for reason, confidences in zip((Reason.STATIONARY, Reason.TRUNCATED), track_confidences, strict=True):
        yield from build_suspects(reason, window, tracked, groups, confidences[track_ids], config)

    is_ground = moving.heights <= compute_ground_threshold(profile, config)
    for is_in_layer in (is_ground, ~is_ground):  # A mover must not join the ground that it passes over.
        samples = moving.select_rows(np.flatnonzero(is_in_layer & (moving.track_ids == 0)))
        groups = label_connected_samples(samples.points, config.link_distance_cells * profile.cell_size)
        variance_ratios, keyframe_counts = measure_motion_trends(samples, groups)
        confidences = np.maximum(1 - variance_ratios / config.max_stationary_variance_ratio, 0)
        confidences *= (keyframe_counts - 1) / len(window.frame_indices)
        # Objects that cross have a fixed centre too, but they occupy each position only briefly.
        occupancy = build_occupancy(samples, np.multiply(config.occupancy_voxel_cells, profile.cell_size))
        is_transient = find_transient_samples(samples, occupancy, config)
        confidences *= np.maximum(1 - 2 * np.bincount(groups, is_transient) / np.bincount(groups), 0)
        yield from build_suspects(Reason.STATIONARY, window, samples, groups, confidences, config)

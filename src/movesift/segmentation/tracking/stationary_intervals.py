"""The frames in which a moving object stands still. It appears static there, so only its track labels it."""

import numpy as np

from movesift.geometry.points import select_spaced_indices
from movesift.runtime.arrays import Indices, TrackId, Vector
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.tracking.association import associate_from_seed
from movesift.segmentation.tracking.config import StationaryConfig, TrackingConfig
from movesift.segmentation.tracking.detection_table import (
    NO_TRACK,
    BoxTrajectory,
    DetectionTable,
    EvidenceClass,
    build_box_trajectory,
)


def add_stationary_intervals(
    table: DetectionTable, clusters: ClusterStatistics, seed: int, members: Indices, config: TrackingConfig
) -> Indices:
    """Return `members`, a translating chain through `seed`, and the clusters of its stops, with repeats.

    A stop may lie within the chain, before it or after it.
    """
    trajectory = build_box_trajectory(table, members)

    def associate_with_stops(start: int, size: Vector) -> Indices:
        chain = associate_from_seed(table, start, size.astype(float), config.association, allow_stops=True)
        return _remove_background(table, chain, trajectory, config.stationary)

    sizes = trajectory.max_corners - trajectory.min_corners
    chains = [
        members,
        associate_with_stops(seed, np.quantile(sizes, config.stationary.size_quantile, axis=0)),
    ]
    for direction in (-1, 1):
        stop = _find_terminal_stop(table, clusters, trajectory, direction, config.stationary)
        if stop is not None:
            chains.append(associate_with_stops(stop, table.boxes[stop, 1] - table.boxes[stop, 0]))
    return np.concatenate(chains)


def fill_track_gaps(
    table: DetectionTable, clusters: ClusterStatistics, first_new_id: TrackId, config: StationaryConfig
) -> None:
    """Assign each large untracked cluster that was once entirely free to a track that encloses it in time.

    The track's boxes must contain the cluster both shortly before and shortly after. Of several such tracks,
    the latest that existed before `first_new_id` is preferred, and then the new one with the lowest ID.
    """
    min_margins = np.maximum(config.gap_min_free_fraction * clusters.sample_count, config.gap_min_free_votes)
    is_candidate = (clusters.free_vote_margin > min_margins) & (table.track_ids == NO_TRACK)
    tracked = np.flatnonzero(table.track_ids)
    frames, boxes = table.frame_indices[tracked], table.boxes[tracked]
    margin = config.gap_margin_cells
    for cluster in np.flatnonzero(is_candidate).tolist():
        frame = table.frame_indices[cluster]
        low, high = table.boxes[cluster]
        window = slice(
            *np.searchsorted(frames, [frame - config.search_frames, frame + config.search_frames + 1])
        )
        contains = ((boxes[window, 0] - margin < low) & (boxes[window, 1] + margin > high)).all(axis=1)
        track_ids = table.track_ids[tracked[window]]
        enclosing_ids = np.intersect1d(
            track_ids[contains & (frames[window] < frame)], track_ids[contains & (frames[window] > frame)]
        )
        if len(enclosing_ids):
            existing_ids = enclosing_ids[enclosing_ids < first_new_id]
            table.track_ids[cluster] = existing_ids[-1] if len(existing_ids) else enclosing_ids[0]


def _find_terminal_stop(
    table: DetectionTable,
    clusters: ClusterStatistics,
    trajectory: BoxTrajectory,
    direction: int,
    config: StationaryConfig,
) -> int | None:
    """Return the static cluster that a trajectory starts from (`direction` -1) or ends in (1), if any.

    An object is often entirely visible while it waits and only partly while it moves, so association by box
    size fails. The cluster's position must be empty while the object is elsewhere.
    """
    # These are ordered from that end of the trajectory inwards.
    frames = trajectory.frame_indices[::-direction]
    min_corners, max_corners = trajectory.min_corners[::-direction], trajectory.max_corners[::-direction]

    candidates = _find_untracked_static(
        table, frames[0] + direction, frames[0] + direction * config.search_frames
    )
    boxes = table.boxes[candidates]
    top = max_corners[: config.height_detection_count, 2].max()
    candidates = candidates[
        ((boxes[:, 0] < max_corners[0]) & (boxes[:, 1] > min_corners[0])).all(axis=1)
        & (np.abs(boxes[:, 1, 2] - top) < config.height_tolerance_cells)
        & (table.evidence_classes[candidates] == EvidenceClass.LIKELY_STATIC.value)
        & (
            clusters.free_vote_margin[candidates]
            > config.min_free_fraction * clusters.sample_count[candidates]
        )
    ]
    if not len(candidates):
        return None
    stop = int(candidates[clusters.sample_count[candidates].argmax()])

    low, high = table.boxes[stop]
    absent_frames = frames[((min_corners > high) | (max_corners < low)).any(axis=1)][: config.search_frames]
    if not len(absent_frames):
        return None
    others = _find_untracked_static(table, absent_frames[0], absent_frames[-1])
    centres = table.boxes[others].mean(axis=1)
    remaining_count = clusters.sample_count[others[((centres > low) & (centres < high)).all(axis=1)]].sum()
    max_count = config.max_remaining_fraction * clusters.sample_count[stop] * len(absent_frames)
    return stop if remaining_count < max_count else None


def _find_untracked_static(table: DetectionTable, frame: int, other_frame: int) -> Indices:
    """Return the untracked static clusters of these two frames and of all between them."""
    bounds = np.clip([min(frame, other_frame), max(frame, other_frame) + 1], 0, len(table.normalised_times))
    start, stop = table.frame_starts[bounds]
    is_static = table.evidence_classes[start:stop] <= EvidenceClass.LIKELY_STATIC.value
    return start + np.flatnonzero(is_static & (table.track_ids[start:stop] == NO_TRACK))


def _remove_background(
    table: DetectionTable, members: Indices, trajectory: BoxTrajectory, config: StationaryConfig
) -> Indices:
    """Remove the static `members` whose position held a similar box while the object was elsewhere."""
    is_static = table.evidence_classes[members] == EvidenceClass.LIKELY_STATIC.value
    if not is_static.any():
        return members
    boxes = table.boxes[members[is_static]]
    search_low = boxes[:, 0].min(axis=0) - config.background_search_margin_cells
    search_high = boxes[:, 1].max(axis=0) + config.background_search_margin_cells
    background_scores = np.zeros(len(boxes))
    for row in select_spaced_indices(len(trajectory.frame_indices), config.background_probe_count):
        frame = trajectory.frame_indices[row]
        others = table.boxes[_find_untracked_static(table, frame, frame)]
        others = others[((others[:, 0] < search_high) & (others[:, 1] > search_low)).all(axis=1)]
        is_object_elsewhere = (
            (boxes[:, 0] > trajectory.max_corners[row] + config.object_margin_cells)
            | (boxes[:, 1] < trajectory.min_corners[row] - config.object_margin_cells)
        ).any(axis=1)
        corner_distances = np.abs(boxes[:, None, :, :2] - others[:, :, :2]).max(axis=(2, 3))
        has_similar_box = (corner_distances < config.background_tolerance_cells).any(axis=1)
        background_scores += is_object_elsewhere * (has_similar_box - config.min_background_fraction)
    is_background = np.zeros(len(members), bool)
    is_background[is_static] = background_scores > 0
    return members[~is_background]

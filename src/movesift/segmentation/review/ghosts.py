"""Suspects among the static points: trails, vacated space, and the remainders of tracks."""

from collections.abc import Iterator

import numpy as np

from movesift.geometry.points import select_spaced_indices
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, FloatArray, IntArray
from movesift.segmentation.evidence.config import DEFAULT_EVIDENCE_CONFIG
from movesift.segmentation.evidence.references import ReferenceFrame, compute_frame_pose, render_range_images
from movesift.segmentation.evidence.tolerances import estimate_tolerances
from movesift.segmentation.evidence.visibility import classify_visibility
from movesift.segmentation.evidence.votes import Vote
from movesift.segmentation.review.config import ReviewConfig
from movesift.segmentation.review.grouping import (
    build_suspects,
    label_connected_samples,
    measure_motion_trends,
)
from movesift.segmentation.review.keyframes import KeyframeSamples, Occupancy, Window, find_transient_samples
from movesift.segmentation.review.suspects import Reason, Suspect


def find_ghosts(
    scans: ScanLoader, window: Window, occupancy: Occupancy, is_travelling: BoolArray, config: ReviewConfig
) -> Iterator[Suspect]:
    """Yield the objects in the map that may move.

    Args:
        occupancy: That of `window.static`.
        is_travelling: By track ID. What lies next to a stationary track is not its remainder.
    """
    static, cell_size = window.static, scans.profile.cell_size
    link_distance = config.link_distance_cells * cell_size
    is_transient = find_transient_samples(static, occupancy, config)

    track_ids = _find_sweeping_tracks(window, occupancy, is_transient)
    track_ids *= is_travelling[track_ids]
    is_vacated = _find_vacated_samples(scans, window, occupancy, config)
    rows = np.flatnonzero(is_transient | is_vacated | (track_ids > 0))
    samples, track_ids, is_vacated = static.select_rows(rows), track_ids.take(rows), is_vacated.take(rows)

    # Where the evidence on a connected object is strong, all of it is one suspect.
    groups = label_connected_samples(samples.points, link_distance)
    trail_confidences = _compute_trail_confidences(samples, groups, cell_size, config)
    vacated_fractions = np.bincount(groups, samples.weights * is_vacated) / np.bincount(
        groups, samples.weights
    )
    is_trail = trail_confidences >= config.min_whole_object_evidence
    is_whole = ~is_trail & (vacated_fractions >= config.min_whole_object_evidence)
    yield from build_suspects(Reason.TRAIL, window, samples, groups, trail_confidences * is_trail, config)
    yield from build_suspects(
        Reason.VACATED, window, samples, groups, config.vacated_confidence * is_whole, config
    )

    # Elsewhere the object may touch other structure, so each kind of evidence is grouped by itself.
    is_left = ~(is_trail | is_whole).take(groups)
    part = samples._replace(track_ids=track_ids).select_rows(np.flatnonzero(is_left & (track_ids > 0)))
    groups = np.unique(part.track_ids, return_inverse=True)[1]
    yield from build_suspects(Reason.REMAINDER, window, part, groups, config.remainder_confidence, config)

    is_left &= track_ids == 0
    part = samples.select_rows(np.flatnonzero(is_left & is_vacated))
    groups = label_connected_samples(part.points, link_distance)
    yield from build_suspects(Reason.VACATED, window, part, groups, config.vacated_confidence, config)

    part = samples.select_rows(np.flatnonzero(is_left & ~is_vacated))
    groups = label_connected_samples(part.points, link_distance)
    trail_confidences = _compute_trail_confidences(part, groups, cell_size, config)
    yield from build_suspects(Reason.TRAIL, window, part, groups, trail_confidences, config)


def _find_sweeping_tracks(window: Window, occupancy: Occupancy, is_transient: BoolArray) -> IntArray:
    """Return a track that occupies each static sample's voxel, unless the voxel is mostly static; else 0."""
    tracked = window.moving.select_rows(np.flatnonzero(window.moving.track_ids))
    voxel_indices = occupancy.find_voxel_indices(tracked.points)
    masks, track_ids = np.zeros_like(occupancy.masks), np.zeros(len(occupancy.masks), np.int32)
    np.bitwise_or.at(masks, voxel_indices, 1 << tracked.keyframes)
    track_ids[voxel_indices] = tracked.track_ids
    is_mostly_moving = np.bitwise_count(masks) >= np.bitwise_count(occupancy.masks)
    is_swept = is_mostly_moving.take(occupancy.voxel_indices) | is_transient
    return track_ids.take(occupancy.voxel_indices) * is_swept


def _find_vacated_samples(
    scans: ScanLoader, window: Window, occupancy: Occupancy, config: ReviewConfig
) -> BoolArray:
    """Return which static samples lie where rays pass before or after their voxel is occupied."""
    if not scans.angular_grids:
        return np.zeros(len(occupancy.voxel_indices), bool)
    keyframes = select_spaced_indices(len(window.frame_indices), config.reference_count)
    references = [
        ReferenceFrame(compute_frame_pose(scans, index), render_range_images(scans, index))
        for index in window.frame_indices[keyframes].tolist()
    ]
    visibility = DEFAULT_EVIDENCE_CONFIG.visibility
    pose = compute_frame_pose(scans, window.frames[len(window.frames) // 2 - 1])
    tolerances = estimate_tolerances(scans.profile, pose, references, visibility)
    masks = occupancy.masks[:-1]
    free_counts = np.zeros(len(masks), np.uint8)
    for keyframe, reference, tolerance in zip(keyframes, references, tolerances, strict=True):
        voxels = np.flatnonzero((masks >> keyframe == 0) | (masks & (2 << keyframe) - 1 == 0))
        points = window.static.points.take(occupancy.first_rows.take(voxels), axis=0)
        votes = np.zeros(len(points), np.uint8)
        classify_visibility(reference.range_images, points, tolerance, votes, visibility)
        free_counts[voxels[votes == Vote.FREE.value]] += 1
    return (free_counts >= config.min_free_vote_count).take(occupancy.voxel_indices)


def _compute_trail_confidences(
    samples: KeyframeSamples, groups: IntArray, cell_size: float, config: ReviewConfig
) -> FloatArray:
    variance_ratios, keyframe_counts = measure_motion_trends(samples, groups)
    clearances = np.full(len(keyframe_counts), np.inf, np.float32)
    np.minimum.at(clearances, groups, samples.heights)
    is_elevated = np.isfinite(clearances) & (clearances > config.max_trail_clearance_cells * cell_size)
    return (
        variance_ratios**config.trail_exponent
        * np.minimum((keyframe_counts - 1) / (config.confident_keyframe_count - 1), 1) ** 2
        * np.where(is_elevated, config.elevated_trail_confidence, 1)
    )

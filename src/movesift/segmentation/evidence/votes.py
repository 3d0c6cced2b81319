"""The vote of one reference frame on one point, and the scores that many votes aggregate to."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray
from movesift.runtime.jit import kernel
from movesift.segmentation.evidence.config import VoteConfig

type Votes = NDArray[np.uint8]  # `Vote` values

_f32 = np.float32


class Vote(IntEnum):
    """What a reference frame measured at a point's position. Kernels rely on the order."""

    UNOBSERVED = 0  # Occluded, out of view or ambiguous: UN in Eq. 2
    OCCUPIED = 1  # A return at the same position: BG in Eq. 2
    UNMATCHED = 2  # No return, though the position may have been occluded or dark: FG in Eq. 2
    FREE = 3  # A ray passed through the position.


_MARGIN_BY_VOTE = np.array([0, -1, 1, 1], np.int32)


class Evidence(NamedTuple):
    """Scores from 0 to 1 for S samples. All are near 0 for a sample that no reference observed."""

    motion_score: FloatArray  # (S,) the position was free at another time
    static_score: FloatArray  # (S,) it was occupied at distant times
    absence_score: FloatArray  # (S,) it gave no return, which is weak evidence of motion
    is_intermittent: BoolArray  # (S,) it is often empty, as that of a waving hand is
    votes: Votes  # (R, S) from which the scores were computed
    frame_offsets: IntArray  # (R,) frames from the samples' frame to each reference

    def select_samples(self, indices: Indices) -> Evidence:
        """Return the evidence on the samples at `indices`."""
        votes = np.empty((len(self.votes), len(indices)), np.uint8)
        _gather_columns(self.votes, indices.astype(np.uint32), votes)
        return Evidence._make([*(values.take(indices) for values in self[:-2]), votes, self.frame_offsets])


class _VoteCounts(NamedTuple):
    """(S,) each. Weighted counts discount the references at small offsets."""

    free: FloatArray
    unmatched: FloatArray
    weighted_unmatched: FloatArray
    persistent: FloatArray  # Weighted occupied votes that are closer in time than any free vote on their side
    reoccupied: FloatArray  # The other weighted occupied votes


def aggregate_visibility_votes(
    votes: Votes, frame_offsets: IntArray, config: VoteConfig, *, is_dense: bool, is_travelling: bool
) -> Evidence:
    """Score the samples from votes that were cast by ray visibility.

    Args:
        votes: (R, S) of R references on S samples.
        frame_offsets: (R,) frames from the samples' frame to each reference, the nearest first.
        is_dense: The rays are a camera's.
        is_travelling: The sensor travels.
    """
    counts = _count_votes(votes, frame_offsets, config)
    motion, static, absence = np.empty((3, votes.shape[1]), _f32)
    is_intermittent = np.empty(votes.shape[1], bool)
    arrival_votes = config.travelling_arrival_free_votes if is_travelling else config.arrival_free_votes
    _compute_scores(counts, is_dense, _f32(arrival_votes), config, motion, static, absence, is_intermittent)
    return Evidence(motion, static, absence, is_intermittent, votes, frame_offsets)


def aggregate_occupancy_votes(votes: Votes, frame_offsets: IntArray, config: VoteConfig) -> Evidence:
    """Score the samples from (R, S) votes without ray visibility, where only absence shows motion."""
    counts = _count_votes(votes, frame_offsets, config)
    unmatched = counts.weighted_unmatched
    occupied = counts.persistent + counts.reoccupied
    slope = config.occupancy_score_slope
    score = np.clip(slope * unmatched / (unmatched + occupied + 1e-6) - slope / 2, -1, 1)
    return Evidence(
        motion_score=np.maximum(score, 0),
        static_score=np.maximum(-score, 0) * (occupied > 0),
        absence_score=np.zeros_like(score),
        is_intermittent=score > config.min_intermittent_occupancy_score,
        votes=votes,
        frame_offsets=frame_offsets,
    )


def compute_free_vote_margin(votes: Votes, cluster_indices: Indices, cluster_count: int) -> FloatArray:
    """Return for each cluster the largest excess, in one reference, of empty over occupied votes.

    Args:
        votes: (R, S). Free and unmatched votes count as empty.
        cluster_indices: (S,) each sample's cluster.

    Returns:
        (C,) in samples, and at least 0.
    """
    margins = np.zeros(cluster_count, _f32)
    run_stops = np.append(np.flatnonzero(np.diff(cluster_indices)) + 1, len(cluster_indices)).astype(
        np.uint32
    )
    if len(cluster_indices):
        sums = np.zeros(len(cluster_indices) + 1, np.int32), np.zeros(cluster_count, np.int32)
        _maximise_margins(votes, run_stops, cluster_indices.take(run_stops - 1), *sums, margins)
    return margins


def _count_votes(votes: Votes, frame_offsets: IntArray, config: VoteConfig) -> _VoteCounts:
    was_free, *counts = np.zeros((1 + len(_VoteCounts._fields), votes.shape[1]), _f32)
    _accumulate_counts(votes, frame_offsets, config.full_weight_offset_frames, was_free, *counts)
    return _VoteCounts(*counts)


@kernel
def _gather_columns(votes: Votes, indices: Indices, selected: Votes) -> None:
    for reference in range(len(votes)):
        for i in range(len(indices)):
            selected[reference, i] = votes[reference, indices[i]]


@kernel
def _maximise_margins(
    votes: Votes,
    run_stops: Indices,
    run_clusters: Indices,
    prefix_sums: IntArray,
    cluster_sums: IntArray,
    margins: FloatArray,
) -> None:
    """A run is consecutive samples of one cluster. Both sums are scratch space, and start at zero."""
    for reference in range(len(votes)):
        row, total = votes[reference], 0
        for i in range(len(row)):
            total += _MARGIN_BY_VOTE[row[i]]
            prefix_sums[i + 1] = total
        previous = 0
        for run in range(len(run_stops)):
            current = prefix_sums[run_stops[run]]
            cluster_sums[np.uint32(run_clusters[run])] += current - previous
            previous = current
        for cluster in range(len(margins)):
            margins[cluster] = max(margins[cluster], _f32(cluster_sums[cluster]))
            cluster_sums[cluster] = 0


@kernel
def _accumulate_counts(
    votes: Votes,
    frame_offsets: IntArray,
    full_weight_offset: float,
    was_free: FloatArray,
    free: FloatArray,
    unmatched: FloatArray,
    weighted_unmatched: FloatArray,
    persistent: FloatArray,
    reoccupied: FloatArray,
) -> None:
    """Count outwards in time, into the past and then into the future. `was_free` is scratch space."""
    for direction in range(-1, 2, 2):
        for i in range(len(was_free)):
            was_free[i] = 0
        for reference in range(len(votes)):
            row = votes[reference]
            weight = _f32(min(direction * frame_offsets[reference] / full_weight_offset, 1))
            if weight <= 0:
                continue
            for i in range(len(row)):
                vote = _f32(row[i])  # Floats keep all vector lanes 32 bits wide.
                occupied = weight if vote == _f32(Vote.OCCUPIED.value) else _f32(0)
                is_free = _f32(1) if vote == _f32(Vote.FREE.value) else _f32(0)
                is_unmatched = _f32(1) if vote == _f32(Vote.UNMATCHED.value) else _f32(0)
                free[i] += is_free
                unmatched[i] += is_unmatched
                weighted_unmatched[i] += weight * is_unmatched
                was_free[i] = has_been_free = min(was_free[i] + is_free, _f32(1))
                persistent[i] += occupied * (_f32(1) - has_been_free)
                reoccupied[i] += occupied * has_been_free


@kernel
def _compute_scores(
    counts: _VoteCounts,
    is_dense: bool,
    arrival_votes: np.float32,
    config: VoteConfig,
    motion: FloatArray,
    static: FloatArray,
    absence: FloatArray,
    is_intermittent: BoolArray,
) -> None:
    reoccupied_weight, persistent_weight = _f32(config.reoccupied_weight), _f32(config.persistent_weight)
    free_weight, occupied_weight = _f32(config.free_weight), _f32(config.occupied_weight)
    for i in range(len(motion)):
        free, unmatched = counts.free[i], counts.unmatched[i]
        persistent, reoccupied = counts.persistent[i], counts.reoccupied[i]
        free = max(free, _f32(config.dense_free_weight) * (free - _f32(1))) if is_dense else free
        persistent = _f32(0) if (free >= arrival_votes) & (reoccupied == 0) else persistent
        occupied = persistent + reoccupied
        motion[i] = free / (free + reoccupied_weight * reoccupied + persistent_weight * persistent + _f32(1))
        static[i] = occupied / (occupied + free_weight * free + _f32(1))
        absence[i] = unmatched / (unmatched + occupied_weight * occupied + _f32(config.absence_prior))
        # A camera's dark surfaces flicker, so its missing returns do not count.
        is_intermittent[i] = motion[i] + _f32(not is_dense) * absence[i] > _f32(config.min_intermittent_score)

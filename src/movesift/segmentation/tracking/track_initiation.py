"""Track initiation: which chains of clusters are moving objects, and which are flicker on static ones."""

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, TrackId
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.tracking.association import NO_MATCH, associate_from_seed, find_tracked_neighbours
from movesift.segmentation.tracking.config import (
    DEFAULT_TRACKING_CONFIG,
    InitiationConfig,
    PartRule,
    TrackingConfig,
)
from movesift.segmentation.tracking.detection_table import (
    NO_TRACK,
    DetectionTable,
    EvidenceClass,
    build_box_trajectory,
    group_clusters_by_track,
)
from movesift.segmentation.tracking.stationary_intervals import add_stationary_intervals, fill_track_gaps


def initiate_tracks(
    table: DetectionTable,
    clusters: ClusterStatistics,
    can_seed: BoolArray,
    first_track_id: TrackId,
    config: TrackingConfig = DEFAULT_TRACKING_CONFIG,
) -> None:
    """Start tracks on the untracked clusters, and write them to `table.track_ids`.

    A chain that translates needs `min_translating_score`, and also gets the clusters of its stops. Any other
    needs the higher `min_non_translating_score`, and gets only its dynamic clusters.

    Args:
        can_seed: (C,) the clusters that may start a track if their evidence allows it.
        first_track_id: Exceeds every existing track ID. New IDs are at least this, and not consecutive.
    """
    in_place_chains = _start_translating_tracks(table, clusters, can_seed, first_track_id, config)
    _start_non_translating_tracks(table, clusters, in_place_chains, first_track_id, config.initiation)
    _merge_fragment_tracks(table, clusters, config.initiation.fragment_rule)
    fill_track_gaps(table, clusters, first_track_id, config.stationary)


def score_chain(
    table: DetectionTable,
    clusters: ClusterStatistics,
    members: Indices,
    evidence_sums: FloatArray,
    config: InitiationConfig,
) -> float:
    """Return the (C,) `evidence_sums` per sample of `members`, minus penalties for few samples or frames."""
    sample_count = clusters.sample_count[members].sum()
    frame_count = len(set(table.frame_indices[members].tolist()))
    is_floating = clusters.ground_clearance[members] > config.floating_clearance_cells
    return float(
        evidence_sums[members].sum() / sample_count
        - config.sample_count_penalty / sample_count**0.5
        - config.frame_count_penalty / frame_count
        - config.floating_penalty * (np.count_nonzero(is_floating) / len(members))
    )


def is_translating(table: DetectionTable, members: Indices, config: InitiationConfig) -> bool:
    """Return whether in enough windows the box is mostly detected, and both its corners move straight."""
    frames, low, high, _ = build_box_trajectory(table, members)
    if len(frames) < config.min_detection_count:
        return False
    corners = np.stack([low[:, 0] + 1j * low[:, 1], high[:, 0] + 1j * high[:, 1]])  # Horizontal, as x + iy
    path_lengths = np.cumsum(np.abs(np.diff(corners, prepend=corners[:, :1])), axis=1)
    for window in {min(length, len(frames) - 1) for length in config.window_lengths}:
        displacement = np.abs(corners[:, window:] - corners[:, :-window])
        path_length = path_lengths[:, window:] - path_lengths[:, :-window]
        is_straight = (
            (displacement > config.min_displacement_cells)
            & (displacement > config.min_straightness * path_length)
        ).all(axis=0)
        is_detected = window >= config.min_detection_rate * (frames[window:] - frames[:-window])
        is_active = (path_length > window).all(axis=0)
        if (is_straight & is_detected).sum() > config.min_translating_window_ratio * is_active.sum():
            return True
    return False


def find_parent_track(
    table: DetectionTable, clusters: ClusterStatistics, members: Indices, rule: PartRule
) -> TrackId:
    """Return the track of a larger object that the clusters `members` stay close to, or `NO_TRACK`."""
    min_count = rule.min_adjacent_fraction * len(members)
    neighbours = find_tracked_neighbours(table, members, rule.max_gap_cells)
    neighbours = neighbours[neighbours != NO_MATCH]
    if len(neighbours) < min_count:
        return NO_TRACK
    track_id = np.sort(table.track_ids[neighbours])[len(neighbours) // 2]  # A majority includes the median.
    neighbours = neighbours[table.track_ids[neighbours] == track_id]
    sizes = clusters.sample_count
    is_larger = sizes[neighbours].mean() > rule.min_size_ratio * sizes[members].mean()
    return int(track_id) if is_larger and len(neighbours) >= min_count else NO_TRACK


def _start_translating_tracks(
    table: DetectionTable,
    clusters: ClusterStatistics,
    can_seed: BoolArray,
    first_track_id: TrackId,
    config: TrackingConfig,
) -> list[Indices]:
    """Follow each seed, the strongest first, and return the chains that got no track."""
    initiation = config.initiation
    net_motion = clusters.motion_sum - clusters.static_sum
    weak_motion = net_motion + initiation.absence_weight * clusters.absence_sum
    seeds = np.flatnonzero((table.evidence_classes >= EvidenceClass.LIKELY_DYNAMIC.value) & can_seed)
    is_visited = np.zeros(len(net_motion), bool)
    remaining_chains = []
    for seed in seeds[np.argsort(-net_motion[seeds], kind="stable")].tolist():
        if is_visited[seed] or table.track_ids[seed]:
            continue
        members = associate_from_seed(table, seed, np.zeros(3), config.association, allow_stops=False)
        is_visited[members] = True
        if parent_id := find_parent_track(table, clusters, members, initiation.part_rule):
            table.track_ids[members] = parent_id
            continue
        score = score_chain(table, clusters, members, weak_motion, initiation)
        if score > initiation.min_translating_score and is_translating(table, members, initiation):
            if initiation.include_stationary_intervals:
                members = add_stationary_intervals(table, clusters, seed, members, config)
            table.track_ids[members] = first_track_id + seed
        else:
            remaining_chains.append(members)
    return remaining_chains


def _start_non_translating_tracks(
    table: DetectionTable,
    clusters: ClusterStatistics,
    chains: list[Indices],
    first_track_id: TrackId,
    config: InitiationConfig,
) -> None:
    """Start a track for each chain that moves without translating, such as a waving arm."""
    net_motion = clusters.motion_sum - clusters.static_sum
    for chain in chains:
        is_dynamic = table.evidence_classes[chain] == EvidenceClass.DYNAMIC.value
        members = chain[is_dynamic & (table.track_ids[chain] == NO_TRACK)]
        if not len(members):
            continue
        if score_chain(table, clusters, members, net_motion, config) > config.min_non_translating_score:
            parent_id = find_parent_track(table, clusters, members, config.part_rule)
            table.track_ids[members] = parent_id or first_track_id + members[0]


def _merge_fragment_tracks(table: DetectionTable, clusters: ClusterStatistics, rule: PartRule) -> None:
    """Merge each track, the smallest first, into a much larger one that it stays close to."""
    tracks = {int(table.track_ids[members[0]]): members for members in group_clusters_by_track(table)}
    for track_id in sorted(tracks, key=lambda track_id: clusters.sample_count[tracks[track_id]].sum()):
        if parent_id := find_parent_track(table, clusters, tracks[track_id], rule):
            table.track_ids[tracks[track_id]] = parent_id
            tracks[parent_id] = np.union1d(tracks[parent_id], tracks[track_id])

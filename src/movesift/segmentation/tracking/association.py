"""Data association: follow an object through the frames, as a box that keeps its velocity or stops.

Lengths are in cells, and times in frame periods.
"""

import numpy as np

from movesift.runtime.arrays import Indices, Vector
from movesift.runtime.jit import inline, kernel
from movesift.segmentation.tracking.config import AssociationConfig
from movesift.segmentation.tracking.detection_table import (
    CLUSTERS_PER_BLOCK,
    Box,
    Boxes,
    DetectionTable,
    EvidenceClass,
    compute_agreed_shift,
)

NO_MATCH = -1


def associate_from_seed(
    table: DetectionTable, seed: int, size: Vector, config: AssociationConfig, *, allow_stops: bool
) -> Indices:
    """Follow the object of cluster `seed` forwards and backwards, and return its clusters in ascending order.

    Args:
        size: (3,) the object's known extent, up to which fragments are added; zeros if unknown.
        allow_stops: Also follow the object into clusters that appear static.
    """
    members = np.empty(len(table.evidence_classes) + 1, np.int32)
    member_count = match_count = 0
    initial_velocity = np.zeros(3)
    for direction in (1, -1):
        member_count, match_count = _follow_box(
            table,
            seed,
            direction,
            min(match_count, config.confirmed_match_count),
            allow_stops,
            size,
            table.boxes[seed].astype(float),
            initial_velocity.copy(),
            initial_velocity,
            members,
            member_count,
            config,
        )
    return np.array(sorted(set(members[:member_count].tolist())), np.int32)  # Faster than np.unique for a few


def extend_track(
    table: DetectionTable,
    box: Box,
    velocity: Vector,
    size: Vector,
    elapsed: float,
    match_count: int,
    config: AssociationConfig,
) -> Indices:
    """Return the untracked clusters of the last frame that continue a track.

    Args:
        box: At the track's last match. It is updated in place if there is a new one, and so is `velocity`.
        size: (3,) the object's known extent.
        elapsed: The time since the last match.
        match_count: The track's matches so far.
    """
    frame = len(table.normalised_times) - 1
    members = np.empty(table.frame_starts[-1] - table.frame_starts[-2] + 1, np.int32)
    allow_stops = match_count >= config.confirmed_match_count
    match, has_stopped = _find_match(table, frame, box, velocity, elapsed, match_count, allow_stops, config)
    if match == NO_MATCH:
        return members[:0]
    velocity[:2] *= not has_stopped
    gain = max(1 / (match_count + 1), config.min_velocity_gain)
    _update_box(box, velocity, table.boxes[match], elapsed, gain, config.shrink_fraction)
    return members[: _append_fragments(table, match, box, size, False, members, 0, config)]


def find_tracked_neighbours(table: DetectionTable, members: Indices, max_gap: float) -> Indices:
    """Return for each of `members` the longest cluster of another track within `max_gap`, or `NO_MATCH`."""
    neighbours = np.full(len(members), NO_MATCH)
    _find_neighbours(table, members.astype(np.intp), max_gap, neighbours)
    return neighbours


@inline
def _compute_shift(box: Box, other: Box, axis: int, predicted_shift: float) -> float:
    """Return the agreed offset of `other` from the predicted box."""
    low = other[0, axis] - box[0, axis] - predicted_shift
    high = other[1, axis] - box[1, axis] - predicted_shift
    return compute_agreed_shift(low, high)


@inline
def _compute_length(box: Box) -> float:
    return max(box[1, 0] - box[0, 0], box[1, 1] - box[0, 1], box[1, 2] - box[0, 2])


@inline
def _compute_gap(box: Box, other: Box, axis: int) -> float:
    return max(box[0, axis] - other[1, axis], other[0, axis] - box[1, axis])


@inline
def _is_distant_along_x(boxes: Boxes, cluster: int, box: Box, max_gap: float) -> bool:
    """A cheap test that excludes most of a frame."""
    return max(box[0, 0] - boxes[cluster, 1, 0], boxes[cluster, 0, 0] - box[1, 0]) > max_gap


@inline
def _skip_distant_blocks(blocks: Boxes, cluster: int, stop: int, box: Box, gap_x: float, gap_y: float) -> int:
    """Return the first cluster from `cluster` on that is not in a block beyond these gaps from `box`."""
    while cluster < stop and cluster % CLUSTERS_PER_BLOCK == 0:
        index = np.uint32(cluster // CLUSTERS_PER_BLOCK)
        is_near_x = max(box[0, 0] - blocks[index, 1, 0], blocks[index, 0, 0] - box[1, 0]) <= gap_x
        if is_near_x & (max(box[0, 1] - blocks[index, 1, 1], blocks[index, 0, 1] - box[1, 1]) <= gap_y):
            break
        cluster += CLUSTERS_PER_BLOCK
    return cluster


@kernel
def _compute_cost(
    box: Box,
    other: Box,
    evidence_class: int,
    velocity: Vector,
    elapsed: float,
    gate: float,
    config: AssociationConfig,
) -> float:
    """Return the cost of continuing `box` with `other`, which is infinite outside the gates."""
    squared_distance = growth = size_change = size = 0.0
    for axis in range(3):
        shift = _compute_shift(box, other, axis, velocity[axis] * elapsed)
        squared_distance += (shift / (gate if axis < 2 else config.vertical_gate_cells)) ** 2
        side, other_side = box[1, axis] - box[0, axis], other[1, axis] - other[0, axis]
        growth = max(growth, other_side - side)
        size_change += abs(other_side - side)
        size += max(other_side, side) + 1
    max_growth = config.max_growth_cells + config.max_growth_length_fraction * _compute_length(box)
    if (
        squared_distance > 1
        or (evidence_class < EvidenceClass.DYNAMIC.value and growth > max_growth)
        or (
            evidence_class == EvidenceClass.LIKELY_STATIC.value
            and size_change > config.max_static_size_change * size
        )
    ):
        return np.inf
    size_cost = config.size_change_cost * size_change / size
    return np.sqrt(squared_distance) + size_cost - config.reward_per_class * evidence_class


@kernel
def _find_match(
    table: DetectionTable,
    frame: int,
    box: Box,
    velocity: Vector,
    elapsed: float,
    match_count: int,
    allow_stops: bool,
    config: AssociationConfig,
) -> tuple[int, bool]:
    """Return the cluster of `frame` with the lowest cost, or `NO_MATCH`, and whether it implies a stop."""
    speed = np.hypot(velocity[0], velocity[1])
    gate_growth = config.gate_growth_cells_per_frame + config.gate_growth_speed_fraction * speed
    narrow_gate = config.gate_cells + min(abs(elapsed), config.max_missed_frames) * gate_growth
    if match_count == 0:
        wide_gate = narrow_gate + config.max_speed_cells_per_frame
    elif match_count == 1:
        wide_gate = narrow_gate + config.second_match_gate_cells
    else:
        wide_gate = narrow_gate + config.gate_length_fraction * _compute_length(box)
    max_gap = wide_gate + abs(velocity[0] * elapsed)
    stop_gate = config.stationary_gate_cells

    boxes = table.boxes
    match, has_stopped, min_cost = NO_MATCH, False, np.inf
    max_gap_y = wide_gate + abs(velocity[1] * elapsed)
    cluster, stop = table.frame_starts[frame] - 1, table.frame_starts[frame + 1]
    while True:
        cluster = _skip_distant_blocks(table.block_boxes, cluster + 1, stop, box, max_gap, max_gap_y)
        if cluster >= stop:
            break
        if (
            _is_distant_along_x(boxes, cluster, box, max_gap)
            or table.track_ids[cluster]
            or table.evidence_classes[cluster] == EvidenceClass.ALWAYS_STATIC.value
        ):
            continue
        other = boxes[cluster]
        evidence_class = int(np.intp(table.evidence_classes[cluster]))
        moving_cost = stopped_cost = np.inf
        if evidence_class > EvidenceClass.LIKELY_STATIC.value and abs(elapsed) <= config.max_missed_frames:
            gate = wide_gate if evidence_class >= EvidenceClass.LIKELY_DYNAMIC.value else narrow_gate
            moving_cost = _compute_cost(box, other, evidence_class, velocity, elapsed, gate, config)
        if allow_stops and abs(_compute_shift(box, other, 1, 0.0)) < stop_gate:
            static_class = min(evidence_class, EvidenceClass.LIKELY_STATIC.value)
            stopped_cost = (
                _compute_cost(box, other, static_class, velocity, 0.0, stop_gate, config)
                + config.stop_cost
                - config.reward_per_class * evidence_class
            )
        if min(moving_cost, stopped_cost) < min_cost:
            match, has_stopped, min_cost = cluster, stopped_cost < moving_cost, min(moving_cost, stopped_cost)
    return match, has_stopped


@kernel
def _update_box(
    box: Box, velocity: Vector, matched_box: Box, elapsed: float, gain: float, shrink_fraction: float
) -> None:
    """Move `box` to its match and correct `velocity`. The box shrinks slowly where it is now occluded."""
    for axis in range(3):
        predicted_shift = velocity[axis] * elapsed
        shift = _compute_shift(box, matched_box, axis, predicted_shift)
        shrinkage = shrink_fraction * (box[1, axis] - box[0, axis])
        box[0, axis] = min(box[0, axis] + predicted_shift + shift + shrinkage, matched_box[0, axis])
        box[1, axis] = max(box[1, axis] + predicted_shift + shift - shrinkage, matched_box[1, axis])
        if axis < 2:
            velocity[axis] += gain * shift / elapsed


@kernel
def _append_fragments(
    table: DetectionTable,
    match: int,
    box: Box,
    size: Vector,
    allow_stops: bool,
    members: Indices,
    member_count: int,
    config: AssociationConfig,
) -> int:
    """Append `match` and the object's other fragments to `members`, and return the new count.

    A fragment touches the box, and their union does not exceed the object's known size. Both tolerances grow
    with the fragment's evidence of motion. With `allow_stops`, the box grows to hold the fragments.
    """
    boxes = table.boxes
    frame = table.frame_indices[match]
    length = _compute_length(box)
    min_class = EvidenceClass.LIKELY_STATIC.value if allow_stops else EvidenceClass.INCONCLUSIVE.value
    reach = config.fragment_gap_cells + length  # `box` contains `match`, so its block is never skipped.
    cluster, stop = table.frame_starts[frame] - 1, table.frame_starts[frame + 1]
    while True:
        cluster = _skip_distant_blocks(table.block_boxes, cluster + 1, stop, box, reach, reach)
        if cluster >= stop:
            break
        if cluster != match and _is_distant_along_x(boxes, cluster, box, reach):
            continue
        other = boxes[cluster]
        evidence_class = table.evidence_classes[cluster]
        max_gap = config.fragment_gap_cells + config.fragment_gap_per_class * evidence_class * length
        extra_growth = config.fragment_growth_per_class * evidence_class * length
        is_fragment = not table.track_ids[cluster] and evidence_class >= min_class
        for axis in range(3):
            union_side = max(box[1, axis], other[1, axis]) - min(box[0, axis], other[0, axis])
            max_side = (
                max(box[1, axis] - box[0, axis], size[axis]) + config.fragment_growth_cells + extra_growth
            )
            is_fragment = is_fragment and _compute_gap(box, other, axis) < max_gap and union_side < max_side
        if (is_fragment or cluster == match) and member_count < len(members):
            members[member_count] = cluster
            member_count += 1
            for axis in range(3 if allow_stops else 0):
                low, high = min(box[0, axis], other[0, axis]), max(box[1, axis], other[1, axis])
                if high - low < size[axis] + config.fragment_growth_cells:
                    box[0, axis], box[1, axis] = low, high
    return member_count


@kernel
def _follow_box(
    table: DetectionTable,
    seed: int,
    direction: int,
    match_count: int,
    allow_stops: bool,
    size: Vector,
    box: Box,
    velocity: Vector,
    initial_velocity: Vector,
    members: Indices,
    member_count: int,
    config: AssociationConfig,
) -> tuple[int, int]:
    """Append the matches in one direction of time, and return the member count and the match count.

    The velocity near the seed is written to `initial_velocity`, for the opposite direction.
    """
    last_frame = table.frame_indices[seed]
    is_stationary = False
    member_count = _append_fragments(table, seed, box, size, allow_stops, members, member_count, config)
    for frame in range(
        last_frame + direction, len(table.normalised_times) if direction > 0 else -1, direction
    ):
        if match_count < config.confirmed_match_count:
            max_missed = config.max_missed_frames_tentative
        else:
            max_missed = config.max_missed_frames_stationary if is_stationary else config.max_missed_frames
        if abs(frame - last_frame) > max_missed:
            break
        elapsed = table.normalised_times[frame] - table.normalised_times[last_frame]
        match, has_stopped = _find_match(
            table, frame, box, velocity, elapsed, match_count, allow_stops, config
        )
        if match == NO_MATCH:
            continue
        match_count += 1
        last_frame = frame
        if has_stopped:
            velocity[0] = velocity[1] = 0.0
        gain = max(1 / match_count, config.min_velocity_gain)
        _update_box(box, velocity, table.boxes[match], elapsed, gain, config.shrink_fraction)
        if match_count <= config.initial_velocity_match_count:
            initial_velocity[0], initial_velocity[1] = velocity[0], velocity[1]
        speed = np.hypot(velocity[0], velocity[1])
        is_stationary = allow_stops and speed < config.stationary_speed_fraction * _compute_length(box)
        member_count = _append_fragments(table, match, box, size, allow_stops, members, member_count, config)
    return member_count, match_count


@kernel
def _find_neighbours(table: DetectionTable, members: Indices, max_gap: float, neighbours: Indices) -> None:
    track_ids = table.track_ids
    for i in range(len(members)):
        box, frame = table.boxes[members[i]], table.frame_indices[members[i]]
        max_length = -1.0
        for cluster in range(table.frame_starts[frame], table.frame_starts[frame + 1]):
            if not track_ids[cluster] or track_ids[cluster] == track_ids[members[i]]:
                continue
            other = table.boxes[cluster]
            is_adjacent = True
            for axis in range(3):
                is_adjacent = is_adjacent and _compute_gap(box, other, axis) < max_gap
            if is_adjacent and _compute_length(other) > max_length:
                neighbours[i], max_length = cluster, _compute_length(other)

"""The identity of vehicles: each is a rigid footprint, at most a lorry wide, that moves along its heading.

Association decides which clusters move. Its tolerances grow with an object's length in every direction, and
it joins whole chains, so in dense traffic a track collects several vehicles. Here the clusters of vehicles
are associated again. Horizontal vectors are x + iy, in metres, and times are in frame periods.
"""

from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Times, TrackIds
from movesift.runtime.jit import inline, kernel
from movesift.segmentation.tracking.detection_table import (
    NO_TRACK,
    DetectionTable,
    build_box_trajectory,
    compute_agreed_shift,
    group_clusters_by_track,
)
from movesift.segmentation.tracking.object_config import VehicleConfig
from movesift.segmentation.tracking.object_tracker import ClusterMotion


class _Detections(NamedTuple):
    """The D clusters of vehicles, by frame and then by descending sample count."""

    centres: FloatArray  # (D,) of the axis-aligned boxes
    sides: FloatArray  # (D,)
    velocities: FloatArray  # (D,) of the tracklet, or 0 if it is not fast
    frame_indices: Indices  # (D,)
    frame_starts: Indices  # (F + 1,)
    times: Times  # (F,)
    vehicle_ids: TrackIds  # (D,) from 1, or `NO_TRACK`


def reassign_vehicle_tracks(
    table: DetectionTable,
    sample_count: FloatArray,
    motion: ClusterMotion,
    cell_size: float,
    config: VehicleConfig,
) -> TrackIds:
    """Return the (C,) track IDs, with one for each vehicle and `NO_TRACK` for a cluster that fits none."""
    members = np.flatnonzero(table.track_ids)
    members = members[np.lexsort((-sample_count[members], table.frame_indices[members]))]
    low, high = (table.boxes[members, :, :2] @ np.array([cell_size, 1j * cell_size])).T
    velocities = motion.velocities[members] * cell_size
    is_fast = (np.abs(velocities) > config.min_speed_m_per_frame) & (
        motion.detection_counts[members] >= config.min_detection_count
    )
    diagonals = np.zeros(len(table.track_ids))  # Of the track's box in each cluster's frame, in cells
    for clusters in group_clusters_by_track(table):
        _, min_corners, max_corners, rows = build_box_trajectory(table, clusters)
        diagonals[clusters] = np.hypot(*(max_corners - min_corners).T[:2])[rows]
    is_large = diagonals[members] * cell_size > config.min_size_m
    tracks, weights = np.unique(table.track_ids[members], return_inverse=True)[1], sample_count[members]
    track_weights = np.bincount(tracks, weights)
    is_used = (np.bincount(tracks, weights * is_fast) > config.min_fast_fraction * track_weights)[tracks]
    is_vehicle = is_used & (np.bincount(tracks, is_fast & is_large) >= config.min_detection_count)[tracks]
    track_ids = table.track_ids.copy()
    if not is_vehicle.any():
        return track_ids
    members, tracks = members[is_used], tracks[is_used]
    weights, is_vehicle = weights[is_used], is_vehicle[is_used]
    frames = table.frame_indices[members]
    detections = _Detections(
        centres=(low + high)[is_used] / 2,
        sides=(high - low)[is_used],
        velocities=(velocities * is_fast)[is_used],
        frame_indices=frames,
        frame_starts=frames.searchsorted(np.arange(len(table.frame_starts))),
        times=table.normalised_times,
        vehicle_ids=np.zeros(len(members), np.int32),
    )
    _follow_seeds(detections, weights, motion.tracklet_ids[members], is_vehicle, config)
    # A smaller track is a fragment of a vehicle if most of it joins one, and is otherwise left unchanged.
    joined_weights = np.bincount(tracks, weights * (detections.vehicle_ids != NO_TRACK), len(track_weights))
    is_reassigned = is_vehicle | (joined_weights > config.min_tracklet_fraction * track_weights)[tracks]
    detections.vehicle_ids[~is_reassigned] = NO_TRACK
    vehicle_ids = detections.vehicle_ids.copy()
    _attach_fragments(detections, config.max_fragment_gap_m, vehicle_ids)
    vehicle_ids[vehicle_ids != NO_TRACK] += track_ids.max()
    track_ids[members[is_reassigned]] = vehicle_ids[is_reassigned]
    return track_ids


def _follow_seeds(
    detections: _Detections,
    sample_count: FloatArray,
    tracklet_ids: Indices,
    can_seed: BoolArray,
    config: VehicleConfig,
) -> None:
    """Follow each fast detection that `can_seed`, the largest first, and write `detections.vehicle_ids`."""
    is_fast = detections.velocities != 0
    tracklets = np.unique(tracklet_ids, return_inverse=True)[1]
    votes = config.min_tracklet_fraction * sample_count * is_fast
    min_counts = np.bincount(tracklets, votes)  # Of the unassigned detections
    is_wide = np.zeros(len(is_fast), bool)
    _mark_wide_detections(detections, config.max_width_m, is_wide)
    order = np.lexsort((-sample_count, is_wide))
    rows = np.empty(2 * len(is_fast), np.intp)
    is_visited = np.zeros(len(is_fast), bool)
    for seed in order[(is_fast & can_seed)[order]].tolist():
        if is_visited[seed]:
            continue
        count = 0
        for direction in (1, -1):
            count = _follow_footprint(detections, seed, direction, rows, count, config)
        chain = np.unique(rows[:count])
        # A tracklet that is mostly outside the footprint is another vehicle, which passes this one.
        chain_tracklets, positions = np.unique(tracklets[chain], return_inverse=True)
        chain = chain[(np.bincount(positions, sample_count[chain]) >= min_counts[chain_tracklets])[positions]]
        is_visited[chain] = True
        if len(np.unique(detections.frame_indices[chain])) >= config.min_detection_count:
            detections.vehicle_ids[chain] = seed + 1
            np.subtract.at(min_counts, tracklets[chain], votes[chain])


@inline
def _project_sides(sides: complex, heading: complex) -> tuple[float, float]:
    """Return an upper bound of the length, and a lower bound of the width, of a rectangle along `heading`."""
    cosine, sine = abs(heading.real), abs(heading.imag)
    width = (sides.imag * cosine - sides.real * sine) * (1 if cosine > sine else -1)
    return sides.real * cosine + sides.imag * sine, max(width, 0.0)


@kernel
def _mark_wide_detections(detections: _Detections, max_width: float, is_wide: BoolArray) -> None:
    """A cluster that is wider than `max_width` holds two vehicles, so it seeds after all others."""
    for row in range(len(is_wide)):
        velocity = detections.velocities[row]
        if velocity != 0:
            _, width = _project_sides(detections.sides[row], velocity / abs(velocity))
            is_wide[row] = width > max_width


@inline
def _compute_union(low: float, high: float, offset: float, side: float) -> tuple[float, float]:
    """Return the ends of the union of an interval and one of length `side` around `offset`."""
    return min(low, offset - side / 2), max(high, offset + side / 2)


@inline
def _fit_interval(
    side: float, low: float, high: float, retained_fraction: float
) -> tuple[float, float, float]:
    """Shift an interval around 0 by what both observed ends agree on, and then extend it to contain them.

    Returns:
        The shift, the new centre and the new side.
    """
    shift = compute_agreed_shift(low + side / 2, high - side / 2)
    low, high = _compute_union(low, high, shift, side * retained_fraction)
    return shift, (low + high) / 2, high - low


@kernel
def _follow_footprint(
    detections: _Detections, seed: int, direction: int, rows: Indices, count: int, config: VehicleConfig
) -> int:
    """Append to `rows` the unassigned detections of one direction of time, and return the new count."""
    centre, velocity = detections.centres[seed], detections.velocities[seed]
    heading = velocity / abs(velocity)
    length, width = _project_sides(detections.sides[seed], heading)
    width = min(width, config.max_width_m)
    max_length = config.car_length_m  # Fragments add up to a car, or to the longest connected cluster.
    last_frame = first_frame = detections.frame_indices[seed]
    max_missed_frames = config.initial_missed_frames
    for frame in range(first_frame, len(detections.times) if direction > 0 else -1, direction):
        if abs(frame - last_frame) > max_missed_frames:
            break
        elapsed = detections.times[frame] - detections.times[last_frame]
        predicted, distance = centre + velocity * elapsed, abs(velocity * elapsed)
        along_gate = config.along_gate_m + config.along_gate_fraction * distance
        across_gate = config.across_gate_m + min(
            config.across_gate_fraction * distance, config.max_across_error_m
        )
        rear = right = np.inf
        front = left = -np.inf
        first_count, measured_velocity = count, 0j
        for row in range(detections.frame_starts[frame], detections.frame_starts[frame + 1]):
            is_oncoming = (detections.velocities[row] / heading).real < -config.min_speed_m_per_frame
            if detections.vehicle_ids[row] != NO_TRACK or is_oncoming:
                continue
            offset = (detections.centres[row] - predicted) / heading
            other_length, other_width = _project_sides(detections.sides[row], heading)
            if abs(offset.real) - (length + other_length) / 2 > along_gate:
                continue
            low, high = _compute_union(rear, front, offset.real, other_length)
            if high - low > max(max_length + config.along_gate_m, other_length, front - rear):
                continue
            union_right, union_left = _compute_union(
                min(right, -width / 2), max(left, width / 2), offset.imag, other_width
            )
            is_touching = abs(offset.imag) - (width + other_width) / 2 < across_gate
            is_inside = abs(offset.imag) - width / 2 < across_gate - config.across_gate_m
            if union_left - union_right > max(config.max_width_m, other_width) + is_inside * across_gate:
                continue
            rows[count] = row
            count += 1
            if is_touching:
                rear, front = low, high
                if other_width < config.max_width_m + across_gate:
                    right, left = _compute_union(right, left, offset.imag, other_width)
                    max_length = max(max_length, other_length)
                    if measured_velocity == 0 and other_length > config.min_size_m:
                        measured_velocity = detections.velocities[row]
        if rear > front:  # Only a detection that touches the footprint is a match, and corrects it.
            count = first_count
            continue
        if right > left:  # Each match holds two vehicles.
            right = left = 0.0
        along_shift, along, length = _fit_interval(length, rear, front, config.retained_fraction)
        across_shift, across, width = _fit_interval(width, right, left, config.retained_fraction)
        centre = predicted + complex(along, across) * heading
        length, width = min(length, max_length), min(width, config.max_width_m)
        velocity += heading * complex(
            along_shift / (elapsed + direction * config.along_filter_frames),
            across_shift / (elapsed + direction * config.across_filter_frames),
        )
        if (
            measured_velocity != 0
        ):  # The tracklet's velocity is a central difference, so it has no lag in a turn.
            velocity += config.velocity_gain * (measured_velocity - velocity)
        if abs(velocity) > config.min_speed_m_per_frame:
            heading = velocity / abs(velocity)
        last_frame = frame
        max_missed_frames = min(max_missed_frames + config.missed_frames_per_match, config.max_missed_frames)
    return count


@kernel
def _attach_fragments(detections: _Detections, max_gap: float, nearest_ids: TrackIds) -> None:
    """Give each unassigned detection the vehicle of the nearest one in its frame, within `max_gap`."""
    for row in range(len(nearest_ids)):
        if detections.vehicle_ids[row] != NO_TRACK:
            continue
        frame, min_gap = detections.frame_indices[row], max_gap
        for other in range(detections.frame_starts[frame], detections.frame_starts[frame + 1]):
            offset = detections.centres[row] - detections.centres[other]
            reach = detections.sides[other] / 2
            gap = np.hypot(max(abs(offset.real) - reach.real, 0), max(abs(offset.imag) - reach.imag, 0))
            if detections.vehicle_ids[other] != NO_TRACK and gap < min_gap:
                min_gap, nearest_ids[row] = gap, detections.vehicle_ids[other]

"""Multi-object tracking of every object, static ones too, with a constant-velocity Kalman filter.

Because a parked car has a tracklet of its own, that of a passing car cannot jump to it. Lengths are in cells,
and times in frame periods.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Times
from movesift.runtime.jit import inline, kernel
from movesift.segmentation.tracking.detection_table import Box, Boxes, compute_agreed_shift
from movesift.segmentation.tracking.object_config import ObjectTrackerConfig
from movesift.segmentation.tracking.object_table import NO_OBJECT, ObjectTable

_NO_MATCH = -1
_CANDIDATES_PER_TRACKLET = 3
_OBJECTS_PER_BATCH = 4096  # Bounds the temporary arrays of `measure_cluster_motion`.


class Tracklets(NamedTuple):
    """The filter states of K live tracklets. Both horizontal axes share one covariance."""

    ids: Indices  # (K,) the first object of each
    boxes: Boxes
    velocities: FloatArray  # (K, 2)
    covariances: FloatArray  # (K, 3) of position, between position and velocity, and of velocity
    sample_count: FloatArray  # (K,) at the last match
    match_counts: Indices  # (K,)
    miss_counts: Indices  # (K,) frames since the last match


class ClusterMotion(NamedTuple):
    """The tracklet of each of C clusters. A cluster that is in no object has no detections."""

    tracklet_ids: Indices  # (C,)
    detection_counts: Indices  # (C,) of the tracklet
    velocities: FloatArray  # (C,) x + iy, around the cluster's frame


def measure_cluster_motion(
    objects: ObjectTable, tracklet_ids: Indices, times: Times, half_window: int
) -> ClusterMotion:
    """Differentiate each tracklet over `half_window` detections to either side. Both box ends must agree."""
    order = np.argsort(tracklet_ids, kind="stable")
    counts = np.bincount(tracklet_ids)
    tracklet_stops = counts.cumsum()
    velocities = np.zeros(len(order) + 1, complex)  # The last entry is for `NO_OBJECT`.
    for first_rank in range(0, len(order), _OBJECTS_PER_BATCH):
        rows = order[first_rank : first_rank + _OBJECTS_PER_BATCH]
        ranks, ids = first_rank + np.arange(len(rows)), tracklet_ids.take(rows)
        before = order[np.maximum(ranks - half_window, tracklet_stops[ids] - counts[ids])]
        after = order[np.minimum(ranks + half_window, tracklet_stops[ids] - 1)]
        low, high = (objects.boxes[after] - objects.boxes[before]).T[:2].swapaxes(0, 1)
        x, y = np.clip(0, np.minimum(low, high), np.maximum(low, high))
        durations = times[objects.frame_indices[after]] - times[objects.frame_indices[before]]
        velocities[rows] = (x + 1j * y) / np.where(durations > 0, durations, 1)
    columns = np.append(tracklet_ids, NO_OBJECT), np.append(counts.take(tracklet_ids), 0), velocities
    return ClusterMotion._make(column[objects.cluster_objects] for column in columns)


def link_objects(objects: ObjectTable, times: Times, config: ObjectTrackerConfig) -> Indices:
    """Return the (O,) tracklet of each object, as the index of its first one. `times` is (F,)."""
    tracklet_ids = np.empty(len(objects.boxes), np.intp)
    tracklets = create_empty_tracklets(config)
    starts = np.searchsorted(objects.frame_indices, np.arange(len(times) + 1))
    for (start, stop), elapsed in zip(pairwise(starts), np.diff(times, prepend=times[0]), strict=True):
        boxes, sample_count = objects.boxes[start:stop], objects.sample_count[start:stop]
        tracklets, tracklet_ids[start:stop] = advance_tracklets(
            tracklets, boxes, sample_count, start, elapsed, config
        )
    return tracklet_ids


def create_empty_tracklets(config: ObjectTrackerConfig) -> Tracklets:
    """Return the state before the first frame."""
    return _start_tracklets(np.arange(0), np.empty((0, 2, 3), np.float32), np.empty(0, np.float32), config)


def advance_tracklets(
    previous: Tracklets,
    boxes: Boxes,
    sample_count: FloatArray,
    first_id: int,
    elapsed: float,
    config: ObjectTrackerConfig,
) -> tuple[Tracklets, Indices]:
    """Return the state after a frame with D detections, and the (D,) tracklet of each.

    Args:
        first_id: A detection that starts a tracklet gives it this ID plus its own index.
    """
    live = np.flatnonzero(previous.miss_counts < np.minimum(previous.match_counts, config.max_missed_frames))
    tracklets = Tracklets._make(column.take(live, axis=0) for column in previous)
    _predict_states(tracklets, elapsed, config)
    order = np.argsort(boxes[:, 0, 0], kind="stable")
    sorted_detections = boxes.take(order, axis=0), sample_count.take(order)
    matches = _match_detections(tracklets, *sorted_detections, config)
    _correct_states(tracklets, matches, *sorted_detections, config)

    ids = first_id + np.arange(len(boxes))
    is_matched = matches != _NO_MATCH
    ids[order[matches[is_matched]]] = tracklets.ids[is_matched]
    new = np.flatnonzero(ids >= first_id)
    started = _start_tracklets(ids[new], boxes[new], sample_count[new], config)
    return Tracklets._make(map(np.concatenate, zip(tracklets, started, strict=True))), ids


def _start_tracklets(
    ids: Indices, boxes: Boxes, sample_count: FloatArray, config: ObjectTrackerConfig
) -> Tracklets:
    covariance = [config.measurement_variance, 0.0, config.initial_velocity_variance]
    return Tracklets(
        ids=ids,
        boxes=boxes,
        velocities=np.zeros((len(ids), 2)),
        covariances=np.full((len(ids), 3), covariance),
        sample_count=sample_count,
        match_counts=np.ones(len(ids), np.intp),
        miss_counts=np.zeros(len(ids), np.intp),
    )


def _predict_states(tracklets: Tracklets, elapsed: float, config: ObjectTrackerConfig) -> None:
    tracklets.boxes[:, :, :2] += elapsed * tracklets.velocities[:, None]
    position, cross, velocity = tracklets.covariances.T
    noise = config.acceleration_variance * elapsed
    position += elapsed * (2 * cross + elapsed * velocity) + noise * elapsed**2 / 3
    cross += elapsed * velocity + noise * elapsed / 2
    velocity += noise


def _match_detections(
    tracklets: Tracklets, boxes: Boxes, sample_count: FloatArray, config: ObjectTrackerConfig
) -> Indices:
    """Return each tracklet's detection or `_NO_MATCH`, by ascending cost. `boxes` ascend in their low x."""
    radii = config.gate_sigmas * np.sqrt(tracklets.covariances[:, 0] + config.measurement_variance)
    starts = np.searchsorted(np.maximum.accumulate(boxes[:, 1, 0]), tracklets.boxes[:, 0, 0] - radii)
    stops = np.searchsorted(boxes[:, 0, 0], tracklets.boxes[:, 1, 0] + radii)
    costs = np.full((len(radii), _CANDIDATES_PER_TRACKLET), config.max_cost)
    candidates = np.full(costs.shape, _NO_MATCH)
    _find_candidates(tracklets, boxes, sample_count, starts, stops, config, costs, candidates)
    pairs = np.flatnonzero(candidates != _NO_MATCH)
    pairs = pairs[np.argsort(costs.take(pairs), kind="stable")]
    matches = np.full(len(radii), _NO_MATCH)
    _assign_greedily(
        pairs // _CANDIDATES_PER_TRACKLET, candidates.take(pairs), np.zeros(len(boxes), bool), matches
    )
    return matches


@inline
def _compare_sides(box: Box, other: Box, axis: int) -> tuple[float, float, float]:
    """Return the agreed shift of both ends, their mean shift, and the difference of their shifts."""
    low, high = other[0, axis] - box[0, axis], other[1, axis] - box[1, axis]
    return compute_agreed_shift(low, high), (low + high) / 2, abs(low - high)


@kernel
def _find_candidates(
    tracklets: Tracklets,
    boxes: Boxes,
    sample_count: FloatArray,
    starts: Indices,
    stops: Indices,
    config: ObjectTrackerConfig,
    costs: FloatArray,
    candidates: Indices,
) -> None:
    """Keep each tracklet's cheapest detections. A cost is a negative log-likelihood."""
    for k in range(len(starts)):
        box, variance = tracklets.boxes[k], tracklets.covariances[k, 0] + config.measurement_variance
        radius = config.gate_sigmas * np.sqrt(variance)
        prior_cost = (
            np.log(variance / config.measurement_variance) + config.miss_cost * tracklets.miss_counts[k]
        )
        for d in range(starts[k], stops[k]):
            if max(box[0, 1] - boxes[d, 1, 1], boxes[d, 0, 1] - box[1, 1]) > radius:
                continue
            squared_distance = size_change = size = 0.0
            for axis in range(3):
                shift, _, growth = _compare_sides(box, boxes[d], axis)
                squared_distance += shift * shift / (variance if axis < 2 else config.vertical_variance)
                size_change += growth if axis < 2 else 2 * growth  # The height is occluded less often.
                size += max(box[1, axis] - box[0, axis], boxes[d, 1, axis] - boxes[d, 0, axis]) + 2
            if squared_distance > config.gate_sigmas**2:
                continue
            cost = prior_cost + squared_distance / 2 + config.size_change_cost * size_change / size
            cost += abs(np.log((sample_count[d] + 2) / (tracklets.sample_count[k] + 2)))
            worst = 0
            for slot in range(1, _CANDIDATES_PER_TRACKLET):
                worst = slot if costs[k, slot] > costs[k, worst] else worst
            if cost < costs[k, worst]:
                costs[k, worst], candidates[k, worst] = cost, d


@kernel
def _assign_greedily(rows: Indices, detections: Indices, is_taken: BoolArray, matches: Indices) -> None:
    for i in range(len(rows)):
        if matches[rows[i]] == _NO_MATCH and not is_taken[detections[i]]:
            matches[rows[i]], is_taken[detections[i]] = detections[i], True


@kernel
def _correct_states(
    tracklets: Tracklets,
    matches: Indices,
    boxes: Boxes,
    sample_count: FloatArray,
    config: ObjectTrackerConfig,
) -> None:
    """A box whose size has changed is partly occluded, so its position is trusted less."""
    for k in range(len(matches)):
        if matches[k] == _NO_MATCH:
            tracklets.miss_counts[k] += 1
            continue
        box, detection, covariance = tracklets.boxes[k], boxes[matches[k]], tracklets.covariances[k]
        growth = _compare_sides(box, detection, 0)[2] ** 2 + _compare_sides(box, detection, 1)[2] ** 2
        total_variance = covariance[0] + config.measurement_variance + config.growth_variance_ratio * growth
        position_gain, velocity_gain = covariance[0] / total_variance, covariance[1] / total_variance
        for axis in range(3):
            agreed_shift, mean_shift, _ = _compare_sides(box, detection, axis)
            innovation = 0.0
            if axis < 2:
                innovation = (agreed_shift + mean_shift) / 2
                tracklets.velocities[k, axis] += velocity_gain * innovation
            for end in range(2):
                box[end, axis] = (box[end, axis] + position_gain * innovation + detection[end, axis]) / 2
        covariance[2] -= velocity_gain * covariance[1]
        covariance[0] *= 1 - position_gain
        covariance[1] *= 1 - position_gain
        tracklets.sample_count[k] = sample_count[matches[k]]
        tracklets.match_counts[k] += 1
        tracklets.miss_counts[k] = 0

"""One path on the floor plan for each object, from tracks whose IDs may be broken, swapped or duplicated."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from movesift.analysis.config import DEFAULT_PATH_CONFIG, PathConfig
from movesift.analysis.floor_plan import PlanVectors, project_to_plan, split_by_track
from movesift.analysis.occlusions import (
    Occluders,
    compute_lane_link_cost,
    estimate_travel_velocities,
    extrapolate_occluded_ends,
)
from movesift.analysis.tracklets import Tracklet, cut_track, merge_tracklets
from movesift.core.recording import Recording
from movesift.runtime.arrays import FloatArray, IntArray, Records, Times


class ObjectPath(NamedTuple):
    """The positions of one object, in order of time."""

    times: Times  # (K,) in the recording's unit
    positions: PlanVectors  # (K,)
    track_ids: IntArray  # (K,)
    radius: float  # Metres: half the largest side of its median box
    footprint: complex  # Metres: length + i width


def build_paths(
    boxes: Records,
    level_from_world: FloatArray,
    recording: Recording,
    config: PathConfig = DEFAULT_PATH_CONFIG,
) -> list[ObjectPath]:
    """Return the paths of the objects in `boxes`, which are the rows of `tracks.csv` for `recording`."""
    seconds_per_unit = 1 if recording.has_timestamps else config.assumed_frame_period_s
    tracklets = [
        tracklet
        for rows in split_by_track(boxes)
        for tracklet in cut_track(rows, level_from_world, seconds_per_unit, config)
    ]
    # Tracklets have duplicates; and so have chains, whose gaps may span another tracklet of their object.
    for _ in range(2):
        tracklets = list(_link_short_gaps(list(_merge_duplicates(tracklets, config)), config))
    tracklets = _link_vehicles(list(_merge_duplicates(tracklets, config)), config)
    origins = recording.get_poses_or_identity()[:, :3, 3]
    occluders = Occluders(
        tracklets, recording.times * seconds_per_unit, project_to_plan(origins, level_from_world)
    )
    paths = []
    for tracklet in tracklets:
        path = _extend_to_recording(tracklet, recording.times, seconds_per_unit, config)
        for end, frame, position in extrapolate_occluded_ends(tracklet, occluders, config):
            path = _extend_path(path, end, recording.times[frame], position)
        paths.append(path)
    return paths


def _is_duplicate(primary: Tracklet, other: Tracklet, config: PathConfig) -> bool:
    """Return whether `other` is within the object's footprint at most of the times that they share."""
    is_shared = (other.times_s >= primary.times_s[0]) & (other.times_s <= primary.times_s[-1])
    if np.count_nonzero(is_shared) < config.min_observation_count:
        return False
    times_s = other.times_s[is_shared]
    offsets = other.positions[is_shared] - np.interp(times_s, primary.times_s, primary.positions)
    velocities = np.interp(times_s, primary.times_s[1:], primary.velocities)
    offsets *= np.exp(-1j * np.angle(velocities))
    is_inside = np.abs(offsets.real) < config.duplicate_length_fraction * primary.footprint.real
    is_inside &= np.abs(offsets.imag) < config.duplicate_width_fraction * primary.footprint.imag
    if np.count_nonzero(is_inside) / len(is_inside) <= config.min_duplicate_fraction:
        return False  # As for most pairs, so their velocities are not compared.
    other_velocities = np.interp(times_s, other.times_s[1:], other.velocities)
    is_inside &= _compute_velocity_change(velocities, other_velocities, primary.radius) < 1
    return bool(is_inside.mean() > config.min_duplicate_fraction)


def _merge_duplicates(tracklets: Sequence[Tracklet], config: PathConfig) -> Iterator[Tracklet]:
    """Yield the tracklets, each merged with its duplicates that have fewer observations."""
    tracklets = sorted(tracklets, key=lambda tracklet: -len(tracklet.boxes))
    starts, ends = np.reshape([tracklet.times_s[[0, -1]] for tracklet in tracklets], (-1, 2)).T
    is_pending = np.ones(len(tracklets), bool)
    for index, primary in enumerate(tracklets):
        if is_pending[index]:
            is_pending[index] = False
            candidates = np.flatnonzero(is_pending & (starts < ends[index]) & (ends > starts[index]))
            duplicates = [other for other in candidates if _is_duplicate(primary, tracklets[other], config)]
            is_pending[duplicates] = False
            yield merge_tracklets([primary, *(tracklets[other] for other in duplicates)], config)


def _compute_velocity_change(first: PlanVectors, second: PlanVectors, radius: float) -> FloatArray:
    """Return 1 for a stop and 2 for a reversal. Below a radius per second, a velocity is mostly noise."""
    return np.abs(second - first) / np.maximum(np.maximum(np.abs(first), np.abs(second)), radius)


def _compute_link_cost(earlier: Tracklet, later: Tracklet, config: PathConfig) -> float:
    """Return how poorly `later` continues `earlier`, or infinity beyond `config.max_link_error`."""
    gap_s = later.times_s[0] - earlier.times_s[-1]
    exit_velocity, entry_velocity = earlier.velocities[-1], later.velocities[0]
    radius = max(earlier.radius, later.radius)
    faster_velocity = max(exit_velocity, entry_velocity, key=abs)
    distance = abs(faster_velocity * gap_s)
    # The speed may have changed at any time in the gap, so any distance between those of both speeds fits.
    rotation = np.exp(-1j * np.angle(faster_velocity))
    offsets = (
        later.positions[0] - earlier.positions[-1] - np.array([exit_velocity, entry_velocity]) * gap_s
    ) * rotation
    offset = complex(np.clip(0, offsets.real.min(), offsets.real.max()), offsets.imag.mean())
    sigmas = np.multiply(config.sigma_radii, radius) + np.multiply(config.sigma_fractions, distance)
    error = np.sum(([offset.real, offset.imag] / sigmas) ** 2)
    error += _compute_velocity_change(exit_velocity, entry_velocity, radius) ** 2
    if earlier.boxes["track"][-1] == later.boxes["track"][0]:
        error *= config.same_track_error_factor
    # As in a Gaussian's likelihood, the logarithm favours the shorter gap.
    return error + 2 * np.log(sigmas / radius).sum() if error < config.max_link_error else np.inf


def _link_short_gaps(tracklets: Sequence[Tracklet], config: PathConfig) -> Iterator[Tracklet]:
    """Yield the chains of objects of any kind, which may change their velocity in a gap."""
    tracklets = sorted(tracklets, key=lambda tracklet: tracklet.times_s[0])
    return _link_tracklets(
        tracklets,
        lambda earlier, later: _compute_link_cost(tracklets[earlier], tracklets[later], config),
        config.max_gap_s,
        config,
    )


def _link_vehicles(tracklets: Sequence[Tracklet], config: PathConfig) -> list[Tracklet]:
    """Return `tracklets`, with the vehicles that continue one another's lane merged."""
    vehicles, velocities, others = [], [], []
    for tracklet in sorted(tracklets, key=lambda tracklet: tracklet.times_s[0]):
        if travel_velocities := estimate_travel_velocities(tracklet, config):
            vehicles.append(tracklet)
            velocities.append(travel_velocities)
        else:
            others.append(tracklet)

    def compute_cost(earlier: int, later: int) -> float:
        return compute_lane_link_cost(
            vehicles[earlier],
            vehicles[later],
            velocities[earlier][-1],
            velocities[later][0],
            config.occlusion,
        )

    chains = list(_link_tracklets(vehicles, compute_cost, config.occlusion.max_gap_s, config))
    # A new link may span another tracklet of its vehicle.
    return [*(_merge_duplicates(chains, config) if len(chains) < len(vehicles) else chains), *others]


def _link_tracklets(
    tracklets: Sequence[Tracklet],
    compute_cost: Callable[[int, int], float],
    max_gap_s: float,
    config: PathConfig,
) -> Iterator[Tracklet]:
    """Yield each chain of consecutive tracklets, merged. The cheapest links are made first.

    `tracklets` are in order of their first time, and `compute_cost` takes an earlier and a later index.
    """
    start_times = np.array([tracklet.times_s[0] for tracklet in tracklets])
    first_track_ids = np.array([tracklet.boxes["track"][0] for tracklet in tracklets])
    links = []
    for index, tracklet in enumerate(tracklets):
        end_time = tracklet.times_s[-1]
        start, stop = np.searchsorted(start_times, [end_time - config.max_overlap_s, end_time + max_gap_s])
        resumptions = stop + np.flatnonzero(first_track_ids[stop:] == tracklet.boxes["track"][-1])
        for later_index in (*range(max(start, index + 1), stop), *resumptions[:1].tolist()):
            if (
                tracklets[later_index].times_s[-1] > end_time
                and (cost := compute_cost(index, later_index)) < np.inf
            ):
                links.append((cost, index, later_index))
    successors: dict[int, int] = {}
    chain_starts = set(range(len(tracklets)))
    for _, index, later_index in sorted(links):
        if index not in successors and later_index in chain_starts:
            successors[index] = later_index
            chain_starts.remove(later_index)
    for index in sorted(chain_starts):
        indices = [index]
        while indices[-1] in successors:
            indices.append(successors[indices[-1]])
        yield merge_tracklets([tracklets[member] for member in indices], config)


def _extend_to_recording(
    tracklet: Tracklet, frame_times: Times, seconds_per_unit: float, config: PathConfig
) -> ObjectPath:
    """Extrapolate to the first and the last frame, if they are near: no link can span an occlusion there."""
    rows = np.concatenate([[0], np.arange(len(tracklet.boxes)), [-1]])
    times, positions = tracklet.boxes["time"][rows], tracklet.positions[rows]
    for end in (0, -1):
        gap_s = (frame_times[end] - times[end]) * seconds_per_unit
        if abs(gap_s) < config.max_extrapolation_s:
            times[end] = frame_times[end]
            positions[end] += tracklet.velocities[end] * gap_s
    is_new = np.diff(times, prepend=-np.inf) > 0
    return ObjectPath(
        times[is_new],
        positions[is_new],
        tracklet.boxes["track"][rows[is_new]],
        tracklet.radius,
        tracklet.footprint,
    )


def _extend_path(path: ObjectPath, end: int, time: float, position: complex) -> ObjectPath:
    """Add a row at `end`, which is 0 or -1, unless `path` already includes `time`."""
    if path.times[0] <= time <= path.times[-1]:
        return path
    row = len(path.times) if end else 0
    return path._replace(
        times=np.insert(path.times, row, time),
        positions=np.insert(path.positions, row, position),
        track_ids=np.insert(path.track_ids, row, path.track_ids[end]),
    )

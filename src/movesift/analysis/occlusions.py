"""A vehicle that is occluded stays in its lane: how it is linked across a long gap, or extrapolated."""

from collections.abc import Iterator, Sequence

import numpy as np

from movesift.analysis.config import OcclusionConfig, PathConfig
from movesift.analysis.floor_plan import PlanVectors
from movesift.analysis.tracklets import Tracklet
from movesift.runtime.arrays import Indices, Times


def estimate_travel_velocities(tracklet: Tracklet, config: PathConfig) -> tuple[complex, complex] | None:
    """Return the first and the last velocity at a vehicle's speed, or None if too few steps are that fast."""
    fast = tracklet.velocities[np.abs(tracklet.velocities) > config.min_vehicle_speed_m_per_s]
    if len(fast) < config.occlusion.min_fast_step_count:
        return None
    window_size = config.occlusion.velocity_window_steps
    windows = np.array([fast[:window_size], fast[-window_size:]])
    first, last = np.median(windows.real, axis=1) + 1j * np.median(windows.imag, axis=1)
    return (first, last) if min(abs(first), abs(last)) > config.min_vehicle_speed_m_per_s else None


def compute_lane_link_cost(
    earlier: Tracklet,
    later: Tracklet,
    exit_velocity: complex,
    entry_velocity: complex,
    config: OcclusionConfig,
) -> float:
    """Return how poorly `later` continues the lane of `earlier`: infinity beyond `config.max_link_error`."""
    gap_s = later.times_s[0] - earlier.times_s[-1]
    velocity = (exit_velocity + entry_velocity) / 2
    if gap_s <= 0 or velocity == 0:
        return np.inf
    offset = (later.positions[0] - earlier.positions[-1]) * abs(velocity) / velocity
    radius = max(earlier.radius, later.radius, config.min_radius_m)
    if offset.real < -radius:
        return np.inf
    distance = abs(velocity) * gap_s
    error = ((offset.real - distance) / (2 * radius + config.along_sigma_fraction * distance)) ** 2
    if offset.real < distance:
        error = min(error, config.stop_error)
    error += (offset.imag / (config.across_sigma_m + config.across_sigma_fraction * abs(offset))) ** 2
    error += abs((entry_velocity - exit_velocity) / (config.velocity_sigma_fraction * velocity)) ** 2
    return error + config.gap_cost_per_s * gap_s if error < config.max_link_error else np.inf


class Occluders:
    """The tracklets of a recording with (F,) `frame_times_s`, as seen from (F,) `sensor_positions`."""

    def __init__(
        self, tracklets: Sequence[Tracklet], frame_times_s: Times, sensor_positions: PlanVectors
    ) -> None:
        self.frame_times_s = frame_times_s
        self._tracklets = tracklets
        self._sensor_positions = sensor_positions
        self._starts_s, self._ends_s = np.reshape([part.times_s[[0, -1]] for part in tracklets], (-1, 2)).T

    def count_occluded_positions(
        self, frames: Indices, positions: PlanVectors, velocity: complex, config: OcclusionConfig
    ) -> int:
        """Return how many of a vehicle's predicted `positions` in `frames`, from the first, are occluded.

        A position within another vehicle's footprint ends the count: the tracklet may be a part of that one.
        """
        times_s, sensor_positions = self.frame_times_s[frames], self._sensor_positions[frames]
        rays = positions - sensor_positions
        ray_rotations, lane_rotation = np.exp(-1j * np.angle(rays)), abs(velocity) / velocity
        is_occluded, is_occupied = np.zeros((2, len(frames)), bool)
        for index in np.flatnonzero(
            (self._starts_s <= times_s.max()) & (self._ends_s >= times_s.min())
        ).tolist():
            other = self._tracklets[index]
            centres = np.interp(times_s, other.times_s, other.positions, np.nan, np.nan)
            radius = max(other.footprint.real / 2, config.min_radius_m)
            offsets = (centres - sensor_positions) * ray_rotations
            is_occluded |= (offsets.real > 0) & (offsets.real < abs(rays)) & (abs(offsets.imag) < radius)
            offsets = (centres - positions) * lane_rotation
            is_in_lane = abs(offsets.imag) < config.min_lane_distance_m
            is_occupied |= is_in_lane & (abs(offsets.real) < radius + config.min_radius_m)
        is_plausible = ~is_occupied & (np.cumsum(~is_occluded) <= config.max_exposed_frames)
        return int(np.flatnonzero(np.logical_and.accumulate(is_plausible) & is_occluded).max(initial=-1)) + 1


def extrapolate_occluded_ends(
    tracklet: Tracklet, occluders: Occluders, config: PathConfig
) -> Iterator[tuple[int, int, complex]]:
    """Yield each end (0 or -1) at which a vehicle is occluded, with the furthest such frame and position."""
    velocities, limits = estimate_travel_velocities(tracklet, config), config.occlusion
    if velocities is None:
        return
    for end, direction in ((0, -1), (-1, 1)):
        velocity, end_time_s = velocities[end], tracklet.times_s[end]
        if abs(tracklet.velocities[end] / velocity - 1) > limits.max_velocity_deviation:
            continue
        first_s, last_s = sorted([end_time_s, end_time_s + direction * limits.max_extrapolation_s])
        times_s = occluders.frame_times_s
        frames = np.arange(times_s.searchsorted(first_s, "right"), times_s.searchsorted(last_s))[::direction]
        positions = tracklet.positions[end] + velocity * (times_s[frames] - end_time_s)
        if len(frames) and (count := occluders.count_occluded_positions(frames, positions, velocity, limits)):
            yield end, frames[count - 1], positions[count - 1]

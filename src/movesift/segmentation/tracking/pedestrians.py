"""One trajectory for each person in a crowd. People who pass each other share a cluster, but not a torso."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.geometry.points import compute_group_bounds
from movesift.geometry.voxels import (
    compute_voxel_keys,
    find_adjacent_voxels,
    index_voxels,
    select_first_per_voxel,
)
from movesift.runtime.arrays import FloatArray, Indices, Points, Times
from movesift.runtime.jit import kernel
from movesift.segmentation.tracking.detection_table import Boxes
from movesift.segmentation.tracking.object_config import ObjectTrackerConfig, PedestrianConfig
from movesift.segmentation.tracking.object_table import ObjectTable
from movesift.segmentation.tracking.object_tracker import link_objects

TIME_UNIT_S = 0.1  # Of `PedestrianConfig.tracker`


class Trajectory(NamedTuple):
    """A person in consecutive frames, with interpolation where occluded. Horizontal vectors are x + iy."""

    first_frame: int
    positions: FloatArray  # (D,) metres in the local frame
    velocities: FloatArray  # (D,) metres per second; 0 at rest
    headings: FloatArray  # (D,) radians: the current direction, or else the last, or else the first


def count_torso_samples(
    points: Points, track_ids: Indices, id_count: int, config: PedestrianConfig
) -> FloatArray:
    """Return (2, `id_count`): for each track ID its upper samples on torsos, and all its upper ones."""
    upper, track_ids = _project_upper_halves(points, track_ids, config)
    table, columns, _ = index_voxels(compute_voxel_keys(upper, config.link_distance_m))
    parts = label_components(find_adjacent_voxels(table), np.zeros(len(table.keys), bool))[columns]
    low, high = compute_group_bounds(upper, parts.astype(np.int32), len(table.keys))
    widths = (high - low).max(axis=1)[parts]
    is_torso = (widths > config.torso_width_range_m[0]) & (widths < config.torso_width_range_m[1])
    return np.array([np.bincount(track_ids, weights, id_count) for weights in (is_torso, None)], float)


def find_torsos(points: Points, track_ids: Indices, config: PedestrianConfig) -> FloatArray:
    """Return the (P, 2) horizontal density modes of the upper halves of (N, 3) points on people's tracks."""
    upper, _ = _project_upper_halves(points, track_ids, config)
    _, columns, first_rows = index_voxels(compute_voxel_keys(upper, config.voxel_size_m))
    order = np.argsort(upper[first_rows, 0], kind="stable")
    positions = upper[first_rows[order], :2].astype(float)
    modes, densities = positions.copy(), np.zeros(len(positions))
    _shift_to_modes(
        positions, np.bincount(columns)[order].astype(float), config.torso_radius_m, modes, densities
    )
    order = np.argsort(-densities, kind="stable")
    modes, limits = modes[order], (config.min_separation_m, config.reach_m, config.min_mode_ratio)
    return modes[: _suppress_modes(modes, densities[order], *limits)]


def build_torso_boxes(positions: FloatArray, config: PedestrianConfig) -> Boxes:
    """Return a box without extent, in the unit of `config.tracker`, for each of the (P, 2) `positions`."""
    boxes = np.zeros((len(positions), 2, 3), np.float32)
    boxes[:, :, :2] = positions[:, None] / config.voxel_size_m
    return boxes


def get_tracker_config(period_s: float, config: PedestrianConfig) -> ObjectTrackerConfig:
    """Return `config.tracker` for this frame period."""
    return config.tracker._replace(max_missed_frames=round(config.max_occlusion_s / period_s))


def track_torsos(frames: Iterable[FloatArray], times_s: Times, config: PedestrianConfig) -> list[Trajectory]:
    """Link each frame's (P, 2) torsos, and return the trajectories in order of appearance."""
    torsos = list(frames)
    frame_indices = np.repeat(np.arange(len(torsos)), [len(positions) for positions in torsos])
    positions = np.concatenate(torsos)
    boxes = build_torso_boxes(positions, config)
    sizes = np.ones(len(positions), np.float32)
    period_s = float(np.median(np.diff(times_s)))
    tracker = get_tracker_config(period_s, config)
    objects = ObjectTable(boxes, frame_indices, sizes, sizes, np.empty(0, np.int32))
    tracklet_ids = link_objects(objects, (times_s - times_s[0]) / TIME_UNIT_S, tracker)

    order = np.argsort(tracklet_ids, kind="stable")
    return [
        _build_trajectory(frame_indices[rows], positions[rows] @ [1, 1j], times_s, config)
        for rows in np.split(order, np.flatnonzero(np.diff(tracklet_ids[order])) + 1)
        if len(rows) > max(config.min_duration_s / period_s, 1)
    ]


def _project_upper_halves(
    points: Points, track_ids: Indices, config: PedestrianConfig
) -> tuple[Points, Indices]:
    """Return the samples above their track's mean height, at height 0, and their track IDs."""
    rows = select_first_per_voxel(points, config.voxel_size_m)
    points, track_ids = points[rows], track_ids[rows]
    mean_heights = np.bincount(track_ids, points[:, 2]) / np.maximum(np.bincount(track_ids), 1)
    is_upper = points[:, 2] >= mean_heights[track_ids]
    return points[is_upper] * np.array([1, 1, 0], np.float32), track_ids[is_upper]


def _build_trajectory(
    frames: Indices, positions: FloatArray, times_s: Times, config: PedestrianConfig
) -> Trajectory:
    observed_times, times = times_s[frames], times_s[frames[0] : frames[-1] + 1]
    before, after = (
        np.clip(times + sign * config.velocity_half_window_s, times[0], times[-1]) for sign in (-1, 1)
    )
    start, middle, stop = (np.interp(time, observed_times, positions) for time in (before, times, after))
    velocities = (stop - start) / (after - before)
    is_moving = np.abs(velocities) > config.min_speed_m_per_s
    heading_rows = np.maximum.accumulate(np.where(is_moving, np.arange(len(times)), is_moving.argmax()))
    return Trajectory(int(frames[0]), middle, velocities * is_moving, np.angle(velocities[heading_rows]))


@kernel
def _shift_to_modes(
    positions: FloatArray, weights: FloatArray, radius: float, modes: FloatArray, densities: FloatArray
) -> None:
    """Mean shift with a biweight kernel, from each of `positions`, which ascend in x."""
    for i in range(len(modes)):
        x, y, first = modes[i, 0], modes[i, 1], i
        for _ in range(8):
            while first > 0 and positions[first - 1, 0] > x - radius:
                first -= 1
            total = sum_x = sum_y = 0.0
            for j in range(first, len(positions)):
                dx, dy = positions[j, 0] - x, positions[j, 1] - y
                if dx > radius:
                    break
                weight = weights[j] * max(1 - (dx * dx + dy * dy) / (radius * radius), 0.0) ** 2
                total, sum_x, sum_y = total + weight, sum_x + weight * dx, sum_y + weight * dy
            x, y, densities[i] = x + sum_x / total, y + sum_y / total, total
        modes[i, 0], modes[i, 1] = x, y


@kernel
def _suppress_modes(
    modes: FloatArray, densities: FloatArray, separation: float, reach: float, min_ratio: float
) -> int:
    """Move the modes that no denser one suppresses to the front, and return their count."""
    count = 0
    for i in range(len(modes)):
        for j in range(count):
            distance = np.hypot(modes[i, 0] - modes[j, 0], modes[i, 1] - modes[j, 1])
            if distance < (reach if densities[i] < min_ratio * densities[j] else separation):
                break
        else:
            modes[count, 0], modes[count, 1], densities[count] = modes[i, 0], modes[i, 1], densities[i]
            count += 1
    return count

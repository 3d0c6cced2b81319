"""Detection of the ego body: the vehicle or the operator that carries a travelling sensor.

A voxel of the sensor frame is on the ego body if it passes three tests. It is occupied in most probe frames.
Scans from other positions saw through it, unlike the road or a tunnel wall. Its connected component reaches
the sensor's mount, unlike a car at the sensor's speed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.geometry.points import select_valid_points, subsample_rows, take_rows
from movesift.geometry.poses import transform_points
from movesift.geometry.voxels import (
    VoxelKeys,
    VoxelTable,
    compute_voxel_keys,
    dilate_voxels,
    find_adjacent_voxels,
    find_voxels,
    index_voxels,
    select_first_per_voxel,
)
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points, Pose, Poses, Vector
from movesift.runtime.jit import kernel
from movesift.runtime.ownership import view_read_only

_MAX_IMAGE_POINTS = 20_000


@dataclass(frozen=True)
class EgoConfig:
    """Thresholds of the ego body's detection. Lengths follow the size of vehicles and people."""

    # Frames that are compared. They are evenly spaced by distance, so that a stop does not dominate.
    probe_count: int = 8
    min_probe_count: int = 4
    # Online, a frame becomes a probe at this distance from the previous probe.
    online_probe_spacing_m: float = 1.5
    # The ends of a car are within this distance of a sensor on its roof.
    max_range_m: float = 3.0
    # The mask is dilated by one voxel, which covers vibration and an operator's sway.
    voxel_size_m: float = 0.15
    # Dark paint and glass return only some of the rays.
    min_occupied_ratio: float = 0.5
    # Free space is tested from about this distance: outside the body, but with dense rays.
    baseline_m: float = 5.0
    min_baseline_m: float = 2.0
    # Other traffic occludes many of those views.
    min_free_ratio: float = 0.25
    # A 3x3 block of pixels spans several beams of a 16-beam sensor.
    pixel_size_rad: float = np.pi / 60
    # Covers range noise and pose error.
    free_margin_m: float = 0.3
    # Nothing else stays this close to the sensor.
    mount_radius_m: float = 1.25
    # A detached part, such as the bonnet, is below the sensor and this close to its line of travel.
    max_lateral_offset_m: float = 0.9
    max_longitudinal_offset_m: float = 2.75
    # Or it is below the sensor and entirely within this distance, where no other vehicle fits.
    max_part_range_m: float = 2.1


DEFAULT_EGO_CONFIG = EgoConfig()


class EgoProbe(NamedTuple):
    """What the detection needs of one frame."""

    local_from_sensor: Pose
    near_points: Points  # (K, 3) in the sensor frame: one per voxel within `max_range_m`
    min_ranges: FloatArray  # (rows, columns) metres by elevation and azimuth in the local frame; inf if empty


class EgoMask(NamedTuple):
    """The voxels of the sensor frame that hold the ego body."""

    voxels: VoxelTable
    viewpoint: Vector  # In the sensor frame
    config: EgoConfig

    def find_rows(self, points: Points) -> Indices:
        """Return the ascending indices of the (N, 3) sensor-frame points that are inside the mask."""
        rows, near_points = _select_near_points(points, self.viewpoint, self.config)
        keys = compute_voxel_keys(near_points, self.config.voxel_size_m)
        return rows[find_voxels(self.voxels, keys) >= 0]


def select_probe_indices(positions: Points, config: EgoConfig = DEFAULT_EGO_CONFIG) -> list[int]:
    """Return frame indices at equal distances along the (F, 3) sensor positions."""
    distances = np.append(0, np.linalg.norm(np.diff(positions, axis=0), axis=1).cumsum())
    return np.unique(distances.searchsorted(np.linspace(0, distances[-1], config.probe_count))).tolist()


def build_ego_probe(
    points: Points, local_from_sensor: Pose, viewpoint: Vector, config: EgoConfig = DEFAULT_EGO_CONFIG
) -> EgoProbe:
    """Summarise a frame. Its (N, 3) `points` and the (3,) `viewpoint` are in the sensor frame."""
    _, near_points = _select_near_points(points, viewpoint, config)
    near_points = near_points[select_first_per_voxel(near_points, config.voxel_size_m)]

    level_from_sensor = local_from_sensor.copy()
    level_from_sensor[:3, 3] = -local_from_sensor[:3, :3] @ viewpoint
    _, offsets = select_valid_points(subsample_rows(points, _MAX_IMAGE_POINTS), level_from_sensor)
    ranges, rows, columns = _project_offsets(offsets, config)
    column_count = round(2 * np.pi / config.pixel_size_rad)
    min_ranges = np.full((column_count // 2 + 3) * column_count, np.inf, np.float32)
    is_far = ranges > config.mount_radius_m
    np.minimum.at(min_ranges, (rows * column_count + columns % column_count)[is_far], ranges[is_far])
    return EgoProbe(local_from_sensor, near_points, min_ranges.reshape(-1, column_count))


def estimate_ego_mask(
    probes: Sequence[EgoProbe], trajectory: Poses, viewpoint: Vector, config: EgoConfig = DEFAULT_EGO_CONFIG
) -> EgoMask | None:
    """Return the mask of the ego body, or None if the probes show none.

    Args:
        trajectory: (F, 4, 4) local_from_sensor in time order, which includes the poses of `probes`.
        viewpoint: (3,) the origin of the rays in the sensor frame, in metres.
    """
    if len(probes) < config.min_probe_count:
        return None
    points = _find_persistent_points(probes, config)
    if not len(points):
        return None
    # The free-space test may cut a piece out of a large object, so extents are measured before it.
    is_small_part = _find_small_parts(points - viewpoint, config)
    is_free = _compute_free_ratios(points, probes, trajectory, viewpoint, config) >= config.min_free_ratio
    points, is_small_part = points[is_free], is_small_part[is_free]
    keys = compute_voxel_keys(points, config.voxel_size_m)
    components = _label_voxel_components(keys)
    is_mounted = _find_mount_points(points - viewpoint, components, is_small_part, trajectory, config)
    is_attached = np.isin(components, components[is_mounted])
    return EgoMask(dilate_voxels(keys[is_attached]), viewpoint, config) if is_attached.any() else None


def _select_near_points(points: Points, viewpoint: Vector, config: EgoConfig) -> tuple[Indices, Points]:
    """Return the indices and the float32 coordinates of the valid points within `max_range_m`."""
    rows = np.empty(len(points), np.int32)
    rows = rows[: _collect_near_rows(view_read_only(points), viewpoint, config.max_range_m, rows)]
    valid_indices, near_points = select_valid_points(take_rows(points, rows), np.eye(4))
    return rows[valid_indices], near_points


def _project_offsets(offsets: Points, config: EgoConfig) -> tuple[FloatArray, IntArray, IntArray]:
    """Return the ranges, rows and unwrapped columns of (N, 3) offsets from the viewpoint."""
    x, y, z = offsets.T
    distances = np.sqrt(x * x + y * y)
    rows = ((np.arctan2(z, distances) + np.pi / 2) / config.pixel_size_rad).astype(int) + 1
    columns = ((np.arctan2(y, x) + np.pi) / config.pixel_size_rad).astype(int)
    return np.sqrt(distances * distances + z * z), rows, columns


def _find_persistent_points(probes: Sequence[EgoProbe], config: EgoConfig) -> Points:
    """Return one point of each voxel that has an occupied neighbour in `min_occupied_ratio` of the probes."""
    points = np.concatenate([probe.near_points for probe in probes])
    points = points[select_first_per_voxel(points, config.voxel_size_m)]
    keys = compute_voxel_keys(points, config.voxel_size_m)
    occupied = [
        find_voxels(dilate_voxels(compute_voxel_keys(probe.near_points, config.voxel_size_m)), keys) >= 0
        for probe in probes
    ]
    return points[np.mean(occupied, axis=0) >= config.min_occupied_ratio]


def _compute_free_ratios(
    points: Points, probes: Sequence[EgoProbe], trajectory: Poses, viewpoint: Vector, config: EgoConfig
) -> FloatArray:
    """Return the (N,) ratio of views that saw through sensor-frame `points` at an earlier or later pose."""
    votes = []
    for probe in probes:
        distances = np.linalg.norm(trajectory[:, :3, 3] - probe.local_from_sensor[:3, 3], axis=1)
        errors = np.where(distances < config.min_baseline_m, np.inf, np.abs(distances - config.baseline_m))
        origin = transform_points(probe.local_from_sensor, viewpoint[None])
        for indices in np.split(np.arange(len(trajectory)), [distances.argmin()]):
            if np.isfinite(errors[indices]).any():
                pose = trajectory[indices[errors[indices].argmin()]]
                votes.append(_is_seen_through(transform_points(pose, points) - origin, probe, config))
    return np.mean(votes, axis=0) if votes else np.zeros(len(points))


def _is_seen_through(offsets: Points, probe: EgoProbe, config: EgoConfig) -> BoolArray:
    """All rays around a point must be longer, and some must pass on its far side from the horizon."""
    ranges, rows, columns = _project_offsets(offsets, config)
    steps = np.arange(-1, 2)
    block_columns = (columns[:, None, None] + steps) % probe.min_ranges.shape[1]
    row_minima = probe.min_ranges[rows[:, None, None] + steps[:, None], block_columns].min(axis=2)
    outer_minima = np.where(offsets[:, 2] > config.free_margin_m, row_minima[:, 2], row_minima[:, 0])
    return np.isfinite(outer_minima) & (row_minima.min(axis=1) > ranges + config.free_margin_m)


def _label_voxel_components(keys: VoxelKeys) -> IntArray:
    """Return the (N,) connected-component IDs of `keys`."""
    table, voxel_indices, _ = index_voxels(keys)
    return label_components(find_adjacent_voxels(table), np.zeros(len(table.keys), np.int8))[voxel_indices]


def _find_small_parts(offsets: Points, config: EgoConfig) -> BoolArray:
    """Return which of the (N, 3) offsets are in a coarse component that ends within `max_part_range_m`."""
    components = _label_voxel_components(
        compute_voxel_keys(offsets.astype(np.float32), 2 * config.voxel_size_m)
    )
    return ~np.isin(components, components[np.linalg.norm(offsets, axis=1) > config.max_part_range_m])


def _find_mount_points(
    offsets: Points, components: IntArray, is_small_part: BoolArray, trajectory: Poses, config: EgoConfig
) -> BoolArray:
    """Return which of the (N, 3) sensor-frame offsets from the viewpoint can only be on the ego body."""
    rotations = trajectory[:-1, :3, :3]
    up = rotations[:, 2].mean(axis=0)
    steps = np.einsum("fij,fi->fj", rotations, np.diff(trajectory[:, :3, 3], axis=0))
    forward = np.linalg.eigh(steps.T @ steps)[1][:, -1]  # Its sign is irrelevant, so reversing counts too.
    is_in_footprint = (np.abs(offsets @ np.cross(up, forward)) < config.max_lateral_offset_m) & (
        np.abs(offsets @ forward) < config.max_longitudinal_offset_m
    )
    ranges = np.linalg.norm(offsets, axis=1)
    is_low = ~np.isin(components, components[offsets @ up > 0])
    return (ranges < config.mount_radius_m) | (is_low & (is_in_footprint | is_small_part))


@kernel
def _collect_near_rows(points: Points, centre: Vector, radius: float, rows: Indices) -> int:
    count = 0
    for i in range(len(points)):
        x, y, z = points[i, 0] - centre[0], points[i, 1] - centre[1], points[i, 2] - centre[2]
        if x * x + y * y + z * z < radius * radius:
            rows[count] = i
            count += 1
    return count

"""Detection of spurious returns in one scan, from each ray's neighbours.

A reflection is below the ground, on a ray whose neighbours on both sides end on the ground, and mirrors a
structure above the ground. An image behind a known glass wall mirrors a structure in front of it. An airborne
return (dust, spray, dense rain) has few neighbours at its range, and lies in a volume full of such returns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.geometry.scan_pattern import ScanPattern
from movesift.geometry.voxels import (
    KEY_STRIDES,
    NEIGHBOUR_KEY_OFFSETS,
    VoxelKeys,
    VoxelTable,
    compute_voxel_keys,
    find_voxels,
    index_voxels,
)
from movesift.preprocessing.glass import GlassWall
from movesift.runtime.arrays import NO_ROWS, BoolArray, FloatArray, Indices, Points, Pose
from movesift.runtime.jit import inline, kernel

_MAX_COLUMN_COUNT, _MAX_ROW_COUNT = 4096, 256
_MAX_SLOPE = 1.5  # Steeper rays are not tested.
_MAX_GROUND_SLOPE = 0.1  # Height over range, between adjacent beams
_COLUMN_MARGIN = 8  # Empty columns on each side of the image, which bound the neighbourhoods
_PLAN_KEY_OFFSETS = NEIGHBOUR_KEY_OFFSETS[9:18]  # The 3x3 voxels at the same z
_SUPPORT_OFFSETS = np.array(
    [(row, column) for column in (1, -1, 0, 2, -2) for row in (0, 1, -1) if row or column], np.int32
)
_SUPPORT_BATCH_SIZE = 7  # Offsets that are tested without a branch. It divides their number.


@dataclass(frozen=True)
class OutlierConfig:
    """Thresholds of the detection of spurious returns."""

    # A return within this height of the ground model is on the ground.
    ground_tolerance_m: float = 0.12
    # A seed is this far below the ground that its ray crosses, which is more than a kerb or a gutter.
    min_seed_depth_m: float = 0.4
    # A mirror image has many returns. A few may be rays through a drain cover.
    min_seed_count: int = 10
    # In plan view, a reflection is in or next to a voxel with a seed, and one with its counterpart.
    mirror_voxel_size_m: float = 0.5
    # Behind glass. A nearer return is on the pane's frame. It is also the error of a reflected position.
    min_glass_depth_m: float = 0.4
    # An image shows another side of its object, which is up to a lorry's width behind the visible one.
    max_counterpart_depth_m: float = 2.6
    # The returns in 3x3 of these plan voxels vote. One that reflects into free space has this weight.
    glass_voxel_size_m: float = 0.3
    refutation_weight: float = 2.0
    # Particles return too little light from further away.
    max_airborne_range_m: float = 25.0
    # An adjacent ray supports a return if its range differs by less than this.
    support_tolerance_m: float = 0.2
    # A return with more supporting rays, of 14, is on a surface.
    max_support_count: int = 2
    # The core of a cloud is a block of 3x3x3 voxels of this size, which is thicker than a fence or a pole...
    cloud_voxel_size_m: float = 0.7
    # ...in which this many voxels have unsupported returns...
    min_filled_voxel_count: int = 20
    # ...and rays travel further than in foliage: on average the inverse of this.
    max_extinction_per_m: float = 0.25
    # Sparse twigs give a few such blocks by chance.
    min_core_count: int = 4
    # A cloud extends this many voxels from its cores.
    cloud_dilation_voxels: int = 2


DEFAULT_OUTLIER_CONFIG = OutlierConfig()


class _RayImage(NamedTuple):
    """A scan's returns by direction."""

    point_indices: Indices  # (rows * columns,) or -1
    column_count: int
    pixels: Indices  # (V,) or -1 for a point outside the image
    ranges: FloatArray  # (V,) metres


def find_outliers(
    points: Points,
    heights: FloatArray,
    viewpoint_from_local: Pose,
    pattern: ScanPattern,
    config: OutlierConfig = DEFAULT_OUTLIER_CONFIG,
    *,
    glass_walls: Sequence[GlassWall] = (),
) -> Indices:
    """Return the ascending indices of the spurious returns of one scanner.

    Args:
        points: (V, 3) float32 metres, in the local frame.
        heights: (V,) float32 metres above the ground; inf if there is no ground.
    """
    image = _render_ray_image(points, viewpoint_from_local, pattern)
    reflections = _find_reflections(points, heights, image, config)
    for wall in glass_walls:
        images = _find_glass_images(points, heights, viewpoint_from_local, pattern, image, wall, config)
        reflections = np.append(reflections, images)
    return np.union1d(reflections, _find_airborne_returns(points, heights, image, config)).astype(np.int32)


def _render_ray_image(points: Points, viewpoint_from_local: Pose, pattern: ScanPattern) -> _RayImage:
    azimuth_count = int(2 * np.pi / max(pattern.column_gap, 2 * np.pi / _MAX_COLUMN_COUNT))
    row_step = max(pattern.beam_gap, 2 * _MAX_SLOPE / _MAX_ROW_COUNT)
    column_count = azimuth_count + 1 + 2 * _COLUMN_MARGIN
    point_indices = np.full((int(2 * _MAX_SLOPE / row_step) + 4) * column_count, -1, np.int32)
    pixels, ranges = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    transform = viewpoint_from_local[:3].astype(np.float32).ravel()
    _project_points(points.ravel(), transform, azimuth_count, row_step, column_count, pixels, ranges)
    _scatter_indices(pixels, point_indices)
    return _RayImage(point_indices, column_count, pixels, ranges)


def _find_reflections(
    points: Points, heights: FloatArray, image: _RayImage, config: OutlierConfig
) -> Indices:
    tolerance = config.ground_tolerance_m
    indices = np.flatnonzero(heights < -tolerance)
    mirror_levels = np.empty(len(indices), np.float32)
    _find_mirror_levels(indices, points, heights, *image, tolerance, mirror_levels)
    is_seed = mirror_levels > points[indices, 2] + config.min_seed_depth_m
    if np.count_nonzero(is_seed) < config.min_seed_count:
        return NO_ROWS

    # The reflected ray may hit a wall above the highest beam, so only the plan view is compared.
    keys = compute_voxel_keys(points * np.array([1, 1, 0], np.float32), config.mirror_voxel_size_m)
    neighbour_keys = keys[indices, None] + _PLAN_KEY_OFFSETS
    has_counterpart = _contains_any_key(keys.compress(heights > tolerance), neighbour_keys)
    return indices[
        has_counterpart & _contains_any_key(keys[indices[is_seed & has_counterpart]], neighbour_keys)
    ]


def _find_glass_images(
    points: Points,
    heights: FloatArray,
    viewpoint_from_local: Pose,
    pattern: ScanPattern,
    image: _RayImage,
    wall: GlassWall,
    config: OutlierConfig,
) -> Indices:
    """Reflect the returns behind `wall`. An image then lies on an object, and a real return in free space."""
    sensor_position = invert_pose(viewpoint_from_local)[:3, 3]
    indices = np.flatnonzero(wall.find_points_behind(points, sensor_position, config.min_glass_depth_m))
    indices = indices[heights[indices] > config.ground_tolerance_m]
    if not len(indices):
        return NO_ROWS
    reflected = _render_ray_image(wall.reflect_points(points[indices]), viewpoint_from_local, pattern)
    pixels = reflected.pixels[:, None] + np.append(_SUPPORT_OFFSETS @ [image.column_count, 1], 0)
    rays = np.where(reflected.pixels[:, None] >= 0, image.point_indices[pixels], -1)
    depths = np.where(rays >= 0, reflected.ranges[:, None] - image.ranges[rays], np.nan)  # Behind each return
    depths[(heights[rays] < config.ground_tolerance_m) & (depths > -config.min_glass_depth_m)] = np.nan
    is_on_surface = (np.abs(depths) < config.min_glass_depth_m).any(axis=1)
    is_inside_object = ((depths > 0) & (depths < config.max_counterpart_depth_m)).all(axis=1)
    is_confirmed = is_on_surface | is_inside_object
    is_refuted = (depths < 0).any(axis=1) & ~is_confirmed

    # Returns at one plan position vote together, since a reflected ray may end above the highest beam.
    keys = compute_voxel_keys(points[indices] * np.array([1, 1, 0], np.float32), config.glass_voxel_size_m)
    table, voxel_indices, _ = index_voxels(keys)
    votes = np.bincount(voxel_indices, is_confirmed - config.refutation_weight * is_refuted)
    neighbours = find_voxels(table, table.keys[:, None] + _PLAN_KEY_OFFSETS)
    return indices[(np.append(votes, 0)[neighbours].sum(axis=1) > 0)[voxel_indices]]


def _contains_any_key(keys: VoxelKeys, queries: VoxelKeys) -> BoolArray:
    """Return which rows of the (N, K) `queries` have an element in `keys`."""
    return np.any(find_voxels(index_voxels(keys)[0], queries) >= 0, axis=1)


def _find_airborne_returns(
    points: Points, heights: FloatArray, image: _RayImage, config: OutlierConfig
) -> Indices:
    is_tested = (heights > config.ground_tolerance_m) & (image.ranges < config.max_airborne_range_m)
    is_unsupported = _find_unsupported(image, is_tested, config)
    cloud_keys = _find_cloud_voxels(points, image, is_tested, is_unsupported, config)
    if not len(cloud_keys):
        return NO_ROWS
    keys = compute_voxel_keys(points, config.cloud_voxel_size_m)
    is_in_cloud = is_tested & _contains_any_key(cloud_keys, keys[:, None])

    # A particle that others support by chance loses that support without them. A surface keeps its own.
    is_airborne = is_in_cloud & is_unsupported
    image = image._replace(ranges=np.where(is_airborne, np.float32(np.inf), image.ranges))
    return np.flatnonzero(is_airborne | _find_unsupported(image, is_in_cloud & ~is_airborne, config))


def _find_unsupported(image: _RayImage, is_tested: BoolArray, config: OutlierConfig) -> BoolArray:
    """Return which of the (V,) tested returns have at most `max_support_count` supporting rays."""
    is_unsupported = is_tested.copy()
    pixel_offsets = _SUPPORT_OFFSETS @ np.array([image.column_count, 1], np.int32)
    _clear_supported(
        image.point_indices,
        image.pixels,
        image.ranges,
        pixel_offsets,
        config.support_tolerance_m,
        config.max_support_count,
        is_unsupported,
    )
    return is_unsupported


def _find_cloud_voxels(
    points: Points, image: _RayImage, is_tested: BoolArray, is_unsupported: BoolArray, config: OutlierConfig
) -> VoxelKeys:
    keys = compute_voxel_keys(points.compress(is_unsupported, axis=0), config.cloud_voxel_size_m)
    table = index_voxels(keys)[0]

    core_keys = table.keys
    for stride in KEY_STRIDES[::-1]:  # This cheap test leaves few voxels for the next.
        core_keys = core_keys[
            (find_voxels(table, core_keys + np.array([[stride], [-stride]])) >= 0).all(axis=0)
        ]
    blocks = find_voxels(table, core_keys[:, None] + NEIGHBOUR_KEY_OFFSETS)
    blocks = blocks[np.count_nonzero(blocks >= 0, axis=1) >= config.min_filled_voxel_count]
    # The unsupported returns alone underestimate the extinction, but they reject most foliage cheaply.
    for is_member in (is_unsupported, is_tested):
        if len(blocks) >= config.min_core_count:
            extinctions = _estimate_extinctions(
                points, np.flatnonzero(is_member), image, table, blocks, config
            )
            blocks = blocks[extinctions < config.max_extinction_per_m]
    if len(blocks) < config.min_core_count:
        return keys[:0]

    is_cloud = np.isin(np.arange(len(table.keys)), blocks)
    neighbours = find_voxels(table, table.keys[:, None] + NEIGHBOUR_KEY_OFFSETS)
    for _ in range(config.cloud_dilation_voxels):
        is_cloud = np.append(is_cloud, False)[neighbours].any(axis=1)
    return table.keys[is_cloud]


def _estimate_extinctions(
    points: Points,
    indices: Indices,
    image: _RayImage,
    table: VoxelTable,
    blocks: Indices,
    config: OutlierConfig,
) -> FloatArray:
    """Return, for each of the (B, 27) `blocks`, the ratio of rays that end in it per metre.

    The rays are those next to the returns at `indices`. One that ends before such a return is not counted.
    """
    voxel_indices = find_voxels(
        table, compute_voxel_keys(points.take(indices, axis=0), config.cloud_voxel_size_m)
    )
    is_counted = (voxel_indices >= 0) & (image.pixels[indices] >= 0)
    indices, voxel_indices = indices[is_counted], voxel_indices[is_counted]
    tolerance = config.support_tolerance_m
    counts = np.zeros((2, len(table.keys) + 1))  # The last column is for the index -1 of an empty voxel.
    _count_adjacent_rays(
        indices, voxel_indices, image.point_indices, image.pixels, image.ranges, tolerance, counts
    )
    ended_counts, entered_counts = counts[:, blocks].sum(axis=2)
    return (ended_counts + 1) / (entered_counts + 1) / (2 * tolerance)


@kernel
def _count_adjacent_rays(
    indices: Indices,
    voxel_indices: Indices,
    point_indices: Indices,
    pixels: Indices,
    ranges: FloatArray,
    tolerance: float,
    counts: FloatArray,
) -> None:
    """Count the rays of the same row that end within `tolerance` of a return, and all that get that far."""
    for k in range(len(indices)):
        i = indices[k]
        for offset in (-2, -1, 1, 2):
            j = point_indices[pixels[i] + offset]
            difference = ranges[j] - ranges[i] if j >= 0 else np.inf
            counts[0, voxel_indices[k]] += abs(difference) < tolerance
            counts[1, voxel_indices[k]] += difference > -tolerance


@kernel
def _project_points(
    coordinates: FloatArray,
    transform: FloatArray,
    azimuth_count: int,
    row_step: float,
    column_count: int,
    pixels: Indices,
    ranges: FloatArray,
) -> None:
    """Rows are uniform in slope. The azimuth is a polynomial approximation, so that the loop vectorises."""
    xx, xy, xz, xt, yx, yy, yz, yt, zx, zy, zz, zt = transform
    one, max_slope, row_scale = np.float32(1), np.float32(_MAX_SLOPE), np.float32(1 / row_step)
    quarter_turn = np.float32(azimuth_count / 4)
    for i in range(len(pixels)):
        u, v, w = coordinates[3 * i], coordinates[3 * i + 1], coordinates[3 * i + 2]
        x, y, z = xx * u + xy * v + xz * w + xt, yx * u + yy * v + yz * w + yt, zx * u + zy * v + zz * w + zt
        ranges[i] = np.sqrt(x * x + y * y + z * z)
        distance = np.sqrt(x * x + y * y)
        ratio = (abs(y) - abs(x)) / (abs(y) + abs(x))
        angle = np.float32(0.5) + ratio * (np.float32(0.5) + np.float32(0.137) * (one - ratio * ratio))
        angle = angle if x >= 0 else one + one - angle
        angle = one + one + (angle if y >= 0 else -angle)
        row = np.int32((z / distance + max_slope) * row_scale) + np.int32(1)
        pixel = row * np.int32(column_count) + np.int32(angle * quarter_turn) + np.int32(_COLUMN_MARGIN)
        pixels[i] = pixel if abs(z) < max_slope * distance else -1


@kernel
def _scatter_indices(pixels: Indices, point_indices: Indices) -> None:
    for i in range(len(pixels)):
        if pixels[i] >= 0:
            point_indices[np.uint32(pixels[i])] = i


@inline
def _is_on_level_surface(
    i: int, points: Points, point_indices: Indices, column_count: int, pixels: Indices, ranges: FloatArray
) -> bool:
    """Compare return `i` with the adjacent beams, because the ground model may pass through a wall."""
    for row in (-1, 1, -2, 2):
        for column in (0, -1, 1):
            pixel = pixels[i] + row * column_count + column
            j = point_indices[pixel] if 0 <= pixel < len(point_indices) else -1
            if j >= 0 and abs(points[j, 2] - points[i, 2]) < _MAX_GROUND_SLOPE * abs(ranges[j] - ranges[i]):
                return True
    return False


@kernel
def _find_mirror_levels(
    indices: Indices,
    points: Points,
    heights: FloatArray,
    point_indices: Indices,
    column_count: int,
    pixels: Indices,
    ranges: FloatArray,
    tolerance: float,
    levels: FloatArray,
) -> None:
    """Set `levels` to the z of the nearer ground returns on both sides of each ray, or to -inf."""
    for k in range(len(indices)):
        i = indices[k]
        levels[k] = np.inf if pixels[i] >= 0 else -np.inf
        for side in (-1, 1):
            level = -np.inf
            for step in range(1, _COLUMN_MARGIN + 1 if pixels[i] >= 0 else 0):
                j = point_indices[pixels[i] + side * step]
                if j >= 0 and abs(heights[j]) < tolerance and ranges[j] < ranges[i]:
                    is_level = _is_on_level_surface(j, points, point_indices, column_count, pixels, ranges)
                    level = points[j, 2] if is_level else -np.inf
                    break
            levels[k] = min(levels[k], level)


@kernel
def _clear_supported(
    point_indices: Indices,
    pixels: Indices,
    ranges: FloatArray,
    pixel_offsets: Indices,
    tolerance: float,
    max_support_count: int,
    is_unsupported: BoolArray,
) -> None:
    for i in range(len(pixels)):
        if not is_unsupported[i]:
            continue
        support_count = 0 if pixels[i] >= 0 else max_support_count + 1
        for start in range(0, len(_SUPPORT_OFFSETS), _SUPPORT_BATCH_SIZE):
            if support_count > max_support_count:
                break
            for k in range(_SUPPORT_BATCH_SIZE):
                j = point_indices[np.uint32(pixels[i] + pixel_offsets[start + k])]
                support_count += (j >= 0) & (abs(ranges[np.uint32(max(j, 0))] - ranges[i]) < tolerance)
        is_unsupported[i] = support_count <= max_support_count

"""Background inpainting: the points of the static map that a frame's moving objects occlude."""

from dataclasses import dataclass

import numpy as np

from movesift.geometry.camera import Intrinsics
from movesift.geometry.poses import transform_points_f32
from movesift.geometry.scan_pattern import ScanPattern
from movesift.geometry.voxels import compute_voxel_keys, dilate_voxels, find_voxels
from movesift.runtime.arrays import BoolArray, DepthImage, FloatArray, Indices, IntArray, Points, Pose
from movesift.runtime.jit import kernel

type _Projections = FloatArray  # (N, 3) the column and row in pixels, and the range or depth in metres

_RANK_BY_PIXEL_DISTANCE = np.empty(0)  # In place of costs: the splat whose centre is nearest wins a pixel.


@dataclass(frozen=True, kw_only=True)
class InpaintingConfig:
    """The thresholds of inpainting. A voxel is that of the static map."""

    # A point this much further than the nearest in its direction is on an occluded surface. A smaller ratio
    # lets an oblique surface occlude itself.
    occlusion_range_ratio: float = 1.15
    # The map has one point per voxel, so ranges that differ by less than this count as equal.
    range_tolerance_voxels: float = 2
    # Bounds the work for a point close to the sensor.
    max_splat_radius_px: int = 12
    # Bounds the size of the range image of a dense scanner.
    min_angular_resolution_rad: float = 0.003
    # Above 0.5, so that the shadows of adjacent beams overlap.
    shadow_radius_beam_gaps: float = 0.75
    # Of a map point in a depth image. Smaller splats leave holes between map points.
    depth_splat_radius_voxels: float = 1.5
    # Without rays, a frame has observed the map points next to its own, in a grid this much finer than cells.
    coverage_voxels_per_cell: int = 3
    # Map points beyond this multiple of the sensor's range are not rendered, to save time on a long drive.
    max_range_ratio: float = 1.5


DEFAULT_INPAINTING_CONFIG = InpaintingConfig()


def find_occluded_background(
    map_points: Points,
    moving_points: Points,
    viewpoint_from_local: Pose,
    scan_pattern: ScanPattern,
    voxel_size: float,
    config: InpaintingConfig = DEFAULT_INPAINTING_CONFIG,
) -> Indices:
    """Return the indices of the map points that a scanner would measure if the moving points were removed.

    Args:
        map_points: (M, 3) the static map, in the local frame.
        moving_points: (N, 3) in the local frame.
        viewpoint_from_local: (4, 4) transform to the scanner's viewpoint.
        voxel_size: The point spacing of the map, in metres.
    """
    resolution = max(scan_pattern.column_gap, config.min_angular_resolution_rad)
    shape = int(np.pi / resolution) + 2, int(2 * np.pi / resolution) + 1
    occluders = _project_spherically(transform_points_f32(viewpoint_from_local, moving_points), resolution)
    background = _project_spherically(transform_points_f32(viewpoint_from_local, map_points), resolution)

    row_radius = max(config.shadow_radius_beam_gaps * scan_pattern.beam_gap / resolution, 1)
    radii = np.tile([1.0, row_radius], (len(occluders), 1))
    occluder_ranges, _ = _render_splats(shape, occluders, radii, occluders[:, 2], config)
    tolerance = config.range_tolerance_voxels * voxel_size
    shadowed = np.flatnonzero(background[:, 2] > _sample_image(occluder_ranges, background) - tolerance)
    return shadowed[_is_visible(shape, background[shadowed], voxel_size / resolution, voxel_size, config)]


def inpaint_depth(
    map_points: Points,
    is_hole: BoolArray,
    depth: DepthImage,
    intrinsics: Intrinsics,
    voxel_size: float,
    config: InpaintingConfig = DEFAULT_INPAINTING_CONFIG,
) -> DepthImage:
    """Return a copy of `depth` in which each hole has the depth of the map behind it, or 0 if there is none.

    Args:
        map_points: (M, 3) the static map, in the camera frame.
        is_hole: (H, W) the pixels to replace.
        depth: (H, W) in metres.
        voxel_size: The point spacing of the map, in metres.
    """
    rows, columns = intrinsics.project_points(map_points)
    is_in_image = (rows > -1) & (rows < depth.shape[0]) & (columns > -1) & (columns < depth.shape[1])
    projections = np.column_stack([columns + 0.5, rows + 0.5, map_points[:, 2]])[is_in_image].clip(0)
    projections[:, :2] = np.minimum(projections[:, :2], np.subtract(depth.shape[::-1], 0.5))
    is_visible = _is_visible(depth.shape, projections, voxel_size * intrinsics.fx, voxel_size, config)
    projections = projections[is_visible]

    radius_at_1_m = config.depth_splat_radius_voxels * voxel_size * intrinsics.fx
    radii = np.repeat((radius_at_1_m / projections[:, 2:]).clip(1), 2, axis=1)
    _, nearest_indices = _render_splats(depth.shape, projections, radii, _RANK_BY_PIXEL_DISTANCE, config)
    map_depth = np.append(projections[:, 2], 0)[nearest_indices].astype(np.float32)
    is_behind = map_depth > depth - config.range_tolerance_voxels * voxel_size
    return np.where(is_hole, map_depth * is_behind, depth)


def find_unobserved_background(
    map_points: Points,
    static_points: Points,
    cell_size: float,
    config: InpaintingConfig = DEFAULT_INPAINTING_CONFIG,
) -> Indices:
    """Return the indices of the (M, 3) map points with none of a frame's (N, 3) static points nearby.

    This replaces the occlusion test if the sensor's rays are unknown. All points are in the local frame.
    """
    voxel_size = cell_size / config.coverage_voxels_per_cell
    observed_voxels = dilate_voxels(compute_voxel_keys(static_points, voxel_size))
    return np.flatnonzero(find_voxels(observed_voxels, compute_voxel_keys(map_points, voxel_size)) < 0)


def _project_spherically(points: Points, resolution_rad: float) -> _Projections:
    x, y, z = points.T
    horizontal_ranges = np.hypot(x, y)
    columns = (np.arctan2(y, x) + np.pi) / resolution_rad
    rows = (np.arctan2(z, horizontal_ranges) + np.pi / 2) / resolution_rad
    return np.column_stack([columns, rows, np.hypot(horizontal_ranges, z)])


def _sample_image(image: FloatArray, projections: _Projections) -> FloatArray:
    return image[tuple(projections[:, 1::-1].astype(int).T)]


def _is_visible(
    shape: tuple[int, ...],
    projections: _Projections,
    diameter_at_1_m_px: float,
    voxel_size: float,
    config: InpaintingConfig,
) -> BoolArray:
    """Return which of the (N,) projected map points no other one occludes, by a z-buffer test."""
    radii = np.repeat(0.5 * diameter_at_1_m_px / projections[:, 2:].clip(voxel_size), 2, axis=1)
    z_buffer, _ = _render_splats(shape, projections, radii, projections[:, 2], config)
    tolerance = config.range_tolerance_voxels * voxel_size
    return projections[:, 2] < config.occlusion_range_ratio * _sample_image(z_buffer, projections) + tolerance


def _render_splats(
    shape: tuple[int, ...],
    projections: _Projections,
    radii: FloatArray,
    costs: FloatArray,
    config: InpaintingConfig,
) -> tuple[FloatArray, IntArray]:
    """Return two images: the least of the (N,) costs that cover each pixel, and its index or -1.

    `radii` are the (N, 2) half widths and half heights of the splats, in pixels.
    """
    min_costs = np.full(shape, np.inf, np.float32)
    best_indices = np.full(shape, -1, np.int32)
    radii = np.minimum(radii, config.max_splat_radius_px).astype(float)
    _rasterise_splats(projections.astype(float), radii, costs.astype(float), min_costs, best_indices)
    return min_costs, best_indices


@kernel
def _rasterise_splats(
    projections: _Projections,
    radii: FloatArray,
    costs: FloatArray,
    min_costs: FloatArray,
    best_indices: IntArray,
) -> None:
    height, width = min_costs.shape
    for i in range(len(projections)):
        u, v = projections[i, 0], projections[i, 1]
        for row in range(max(int(v - radii[i, 1]), 0), min(int(v + radii[i, 1]) + 1, height)):
            for column in range(max(int(u - radii[i, 0]), 0), min(int(u + radii[i, 0]) + 1, width)):
                cost = costs[i] if len(costs) else (row + 0.5 - v) ** 2 + (column + 0.5 - u) ** 2
                if cost < min_costs[row, column]:
                    min_costs[row, column] = cost
                    best_indices[row, column] = i

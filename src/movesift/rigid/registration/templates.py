"""Templates for alignment: surface and silhouette points of a body or of the world, from one frame."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.rigid.registration.config import DEFAULT_TEMPLATE_CONFIG, TemplateConfig
from movesift.rigid.registration.pyramid import (
    DEPTH_CHANNEL,
    GRADIENT_CHANNEL,
    LUMINANCE_CHANNEL,
    NORMAL_CHANNEL,
    PixelImage,
    PyramidLevel,
    RgbdPyramid,
)
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Pose, Vector
from movesift.runtime.jit import kernel


class PointColumn(IntEnum):
    """The columns of a template point."""

    X = 0  # Metres
    Y = 1
    Z = 2
    NX = 3  # A unit normal. At a silhouette it is perpendicular to the viewing ray, and points outwards.
    NY = 4
    NZ = 5
    LUMINANCE = 6
    POINT_TYPE = 7
    WEIGHT = 8


class PointType(IntEnum):
    """Which residuals a template point has."""

    UNTEXTURED = 0  # Point-to-plane
    TEXTURED = 1  # Point-to-plane and photometric
    SILHOUETTE = 2  # Distance to a depth edge


type TemplatePoints = FloatArray  # (N, len(PointColumn)) float32


class Template(NamedTuple):
    """Points in the body frame, for each pyramid level that has enough of them."""

    levels: list[TemplatePoints]
    centroid: Vector  # Metres
    covariance: FloatArray  # (3, 3) of the positions
    rms_radius: float  # Root mean square distance from the centroid, in metres
    pixel_count: int  # Of its mask at level 0
    is_body: bool  # False for the world


def extract_template(
    pyramid: RgbdPyramid,
    weights: FloatArray,
    body_from_camera: Pose,
    max_point_count: int,
    *,
    is_body: bool,
    config: TemplateConfig = DEFAULT_TEMPLATE_CONFIG,
) -> Template | None:
    """Return a template of the pixels with a positive weight, or None if they are too few.

    Args:
        weights: (H, W) float32 at level 0.
        body_from_camera: (4, 4) transform, in metres.
        max_point_count: The budget of surface points at level 0.
        is_body: True for a body, for which missing depth marks a silhouette. False for the world: a wall does
            not end where the sensor's range does.
    """
    levels: list[TemplatePoints] = []
    for index, level in enumerate(pyramid.levels):
        step = 1 << index
        centres = slice(step // 2, None, step)
        level_weights = np.ascontiguousarray(weights[centres, centres][: len(level.pixels)])
        points, surface_count = _select_points(
            level, level_weights, pyramid.depth_noise, max_point_count >> index, is_body, config
        )
        if surface_count < (config.min_coarse_point_count if levels else config.min_point_count):
            break
        if not is_body:
            _weight_by_depth(points, config.max_depth_weight)
        _transform_in_place(points, body_from_camera)
        levels.append(points)
    return build_template(levels, int(np.count_nonzero(weights)), is_body=is_body) if levels else None


def has_enough_surface_points(
    pyramid: RgbdPyramid,
    weights: FloatArray,
    max_point_count: int,
    *,
    is_body: bool,
    config: TemplateConfig = DEFAULT_TEMPLATE_CONFIG,
) -> bool:
    """Return whether `extract_template` returns a template for these arguments, at any pose."""
    _, count = _select_points(
        pyramid.levels[0], weights, pyramid.depth_noise, max_point_count, is_body, config
    )
    return count >= config.min_point_count


def build_template(levels: list[TemplatePoints], pixel_count: int, *, is_body: bool) -> Template:
    """Return a template of these points, with the moments of level 0. `is_body` is its `is_body`."""
    positions = levels[0][:, :3].T.astype(float, order="C")
    centroid = positions.mean(axis=1)
    offsets = positions - centroid[:, None]
    covariance = np.einsum("in,jn->ij", offsets, offsets) / (offsets.shape[1] - 1)
    return Template(levels, centroid, covariance, float(np.sqrt(covariance.trace())), pixel_count, is_body)


def transform_template(template: Template, new_from_old: Pose) -> Template:
    """Return a copy of `template` in another body frame."""
    levels = [points.copy() for points in template.levels]
    for points in levels:
        _transform_in_place(points, new_from_old)
    return build_template(levels, template.pixel_count, is_body=template.is_body)


def merge_templates(templates: list[Template]) -> Template:
    """Return the points of one body's templates, at their common levels, with the first's moments."""
    if len(templates) == 1:
        return templates[0]
    common_levels = zip(*(template.levels for template in templates), strict=False)
    return templates[0]._replace(levels=[np.concatenate(parts) for parts in common_levels])


def remove_contradicted_points(
    points: TemplatePoints,
    camera_from_body: Pose,
    pixels: PixelImage,
    is_mover: BoolArray,
    parameters: FloatArray,
) -> TemplatePoints:
    """Return the `points` that are neither in the free space of `pixels`, nor on a pixel of `is_mover`.

    Args:
        parameters: fx, fy, cx, cy, and the depth tolerance's coefficients of z and of z**2.
    """
    is_retained = np.ones(len(points), np.bool_)
    _find_retained_points(points, camera_from_body, pixels, is_mover, parameters, is_retained)
    return points.compress(is_retained, axis=0)


@kernel
def _find_retained_points(
    points: TemplatePoints,
    pose: Pose,
    pixels: PixelImage,
    is_mover: BoolArray,
    parameters: FloatArray,
    is_retained: BoolArray,
) -> None:
    fx, fy, cx, cy, linear, quadratic = parameters
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]
        z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3]
        u, v = x / z * fx + cx + 0.5, y / z * fy + cy + 0.5
        if z > 0 and 3 <= u < pixels.shape[1] - 3 and 3 <= v < pixels.shape[0] - 3:
            row, column, tolerance = int(v), int(u), z * (linear + quadratic * z)
            is_free = True
            for k in range(9):  # A point at a depth edge is not in free space.
                is_free &= (
                    pixels[row + 3 * (k // 3 - 1), column + 3 * (k % 3 - 1), DEPTH_CHANNEL] > z + tolerance
                )
            is_on_mover = is_mover[row, column] and abs(pixels[row, column, DEPTH_CHANNEL] - z) < tolerance
            is_retained[i] = not (is_free or is_on_mover)


def _select_points(
    level: PyramidLevel,
    weights: FloatArray,
    depth_noise: float,
    point_budget: int,
    is_body: bool,
    config: TemplateConfig,
) -> tuple[TemplatePoints, int]:
    """Return surface points, then silhouette points, in the camera frame; and the count of the former."""
    surface, silhouette = np.empty((2, weights.size), np.int32)
    outward = np.empty((weights.size, 2), np.float32)
    slope = config.silhouette_depth_slope / min(level.intrinsics.fx, level.intrinsics.fy)
    margin = config.silhouette_noise_ratio * depth_noise
    surface_count, silhouette_count = _classify_pixels(
        level.pixels, weights, slope, margin, is_body, config, surface, silhouette, outward
    )
    point_budget = max(point_budget, config.min_point_budget)
    surface = subsample_rows(surface[:surface_count], point_budget)
    rows = subsample_rows(
        np.arange(silhouette_count), point_budget // config.surface_points_per_silhouette_point
    )
    points = np.empty((len(surface) + len(rows), len(PointColumn)), np.float32)
    _fill_points(level, weights, surface, silhouette.take(rows), outward.take(rows, axis=0), points)
    return points, len(surface)


def _weight_by_depth(points: TemplatePoints, max_weight: float) -> None:
    """Make a metre of error count equally at all depths, up to `max_weight`.

    Near points would otherwise set the pose, and a person who moves slowly would drag it along a wall.
    """
    depths = points[:, PointColumn.Z]
    middle = len(depths) // 2
    relative_depths = depths / np.partition(depths, middle)[middle]
    points[:, PointColumn.WEIGHT] *= np.minimum(relative_depths**2, max_weight)


@kernel
def _classify_pixels(
    pixels: PixelImage,
    weights: FloatArray,
    slope: float,
    margin: float,
    is_body: bool,
    config: TemplateConfig,
    surface: IntArray,
    silhouette: Indices,
    outward: FloatArray,
) -> tuple[int, int]:
    """List the surface pixels and the silhouette pixels, and return the count of each.

    An entry of `surface` is twice the flat pixel index, plus 1 if the pixel is textured. An entry of
    `silhouette` is a flat pixel index, and `outward` gets its outward direction in the image.
    """
    height, width = pixels.shape[:2]
    border_x, border_y = width // config.border_margin_divisor, height // config.border_margin_divisor
    surface_count = silhouette_count = 0
    for y in range(2, height - 2):
        for x in range(2, width - 2):
            depth = pixels[y, x, DEPTH_CHANNEL]
            if weights[y, x] <= 0 or depth <= 0:
                continue
            limit = depth * (slope + margin * depth)
            boundary_sides = silhouette_sides = 0
            normal_change = 0.0
            for side in range(4):
                dy, dx = (side - 1) * (~side & 1), (side - 2) * (side & 1)
                adjacent = pixels[y + dy, x + dx, DEPTH_CHANNEL]
                outer = pixels[y + 2 * dy, x + 2 * dx, DEPTH_CHANNEL]
                boundary_sides += abs(outer - depth) > 2 * limit or weights[y + 2 * dy, x + 2 * dx] <= 0
                silhouette_sides += adjacent > depth + limit or (
                    adjacent <= 0 and (outer > depth + limit or (is_body and outer <= 0))
                )
                for axis in range(NORMAL_CHANNEL, NORMAL_CHANNEL + 3 * is_body):
                    normal_change += (pixels[y + 2 * dy, x + 2 * dx, axis] - pixels[y, x, axis]) ** 2
            if not silhouette_sides:
                shading = is_body * config.shading_gradient_gain * pixels[y, x, LUMINANCE_CHANNEL]
                min_gradient = config.min_texture_gradient + shading * np.sqrt(normal_change)
                is_textured = boundary_sides == 0 and pixels[y, x, GRADIENT_CHANNEL] > min_gradient
                surface[surface_count] = 2 * (y * width + x) + is_textured
                surface_count += 1
            elif min(x, width - x) > border_x and min(y, height - y) > border_y:
                du = dv = 0.0
                for dy in range(-2, 3):
                    for dx in range(-2, 3):
                        neighbour = pixels[y + dy, x + dx, DEPTH_CHANNEL]
                        is_background = neighbour <= 0 or neighbour > depth + 2 * limit
                        du, dv = du + dx * is_background, dv + dy * is_background
                if du * du + dv * dv > config.min_outward_length_px**2:
                    silhouette[silhouette_count] = y * width + x
                    outward[silhouette_count, 0], outward[silhouette_count, 1] = du, dv
                    silhouette_count += 1
    return surface_count, silhouette_count


@kernel
def _fill_points(
    level: PyramidLevel,
    weights: FloatArray,
    surface: IntArray,
    silhouette: Indices,
    outward: FloatArray,
    points: TemplatePoints,
) -> None:
    """Back-project the pixels that `_classify_pixels` listed."""
    pixels, (fx, fy, cx, cy) = level
    for i in range(len(points)):
        j = i - len(surface)  # The index into `silhouette`, unless it is negative
        row, column = divmod(surface[i] >> 1 if j < 0 else silhouette[j], pixels.shape[1])
        x, y = (column - cx) / fx, (row - cy) / fy
        pixel = pixels[row, column]
        nx = float(pixel[NORMAL_CHANNEL])
        ny = float(pixel[NORMAL_CHANNEL + 1])
        nz = float(pixel[NORMAL_CHANNEL + 2])
        point_type = PointType.SILHOUETTE.value
        if j < 0:
            point_type = surface[i] & 1
        else:
            nx, ny = outward[j, 0] * fx, outward[j, 1] * fy
            nz = -(nx * x + ny * y)
        length = np.sqrt(nx * nx + ny * ny + nz * nz) + 1e-12
        depth = pixel[DEPTH_CHANNEL]
        points[i, PointColumn.X.value] = x * depth
        points[i, PointColumn.Y.value] = y * depth
        points[i, PointColumn.Z.value] = depth
        points[i, PointColumn.NX.value] = nx / length
        points[i, PointColumn.NY.value] = ny / length
        points[i, PointColumn.NZ.value] = nz / length
        points[i, PointColumn.LUMINANCE.value] = pixel[LUMINANCE_CHANNEL]
        points[i, PointColumn.POINT_TYPE.value] = point_type
        points[i, PointColumn.WEIGHT.value] = weights[row, column]


@kernel
def _transform_in_place(points: TemplatePoints, pose: Pose) -> None:
    """Transform the positions and rotate the normals."""
    for i in range(len(points)):
        for first in range(0, 6, 3):
            x, y, z = points[i, first], points[i, first + 1], points[i, first + 2]
            for k in range(3):
                points[i, first + k] = (
                    pose[k, 0] * x + pose[k, 1] * y + pose[k, 2] * z + pose[k, 3] * (first == 0)
                )

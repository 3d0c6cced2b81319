"""Robust Gauss-Newton alignment at one pyramid level, with residual scales estimated from the data.

A step is a rotation about the template's centroid, as an arc length at its RMS radius, and a translation.
The kernels call each other, so Numba's cache requires them to share this file.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, LUMINANCE_CHANNEL, NORMAL_CHANNEL, PixelImage
from movesift.rigid.registration.templates import PointColumn, PointType, TemplatePoints
from movesift.runtime.arrays import FloatArray, Pose, Vector
from movesift.runtime.jit import BLOCK_LENGTH, define_block, inline, kernel


class GaussNewtonConfig(NamedTuple):
    """Thresholds of the solver. A sigma is the expected depth error; a normal distance is |n1 - n2|^2."""

    max_iterations: int = 8  # Per level. Bounds the time spent on a pose that does not converge.
    min_residual_count: int = 12  # Fewer do not constrain six parameters robustly.
    converged_scale_ratio: float = 0.8  # A scale that falls below this fraction still alters the weights.
    damping_ratio: float = 0.02  # Of the noise information. Keeps noise from moving degenerate directions.

    # In sigmas, luminance and pixels. On noise-free input the scales would otherwise collapse.
    min_scales: tuple[float, float, float] = (0.3, 0.004, 0.35)
    residual_clip_scales: float = 2.0  # Residuals are clipped here, so that outliers do not inflate the scale
    scale_to_mean_ratio: float = 1.4  # Converts the clipped mean to a standard deviation
    geman_mcclure_gain: float = 0.12  # Per squared scale. Higher rejects inliers; lower admits outliers.

    sigma_noise_ratio: float = 0.6  # A sigma's part from sensor noise, which downsampling has reduced
    sigma_footprint_px: float = 0.2  # Its part from pixel quantisation, which remains without noise
    association_sigmas: float = 6.0  # Of a sigma plus a pixel's width. Beyond it lies another surface.
    max_normal_distance: float = 0.8  # Rejects a match with another face of a corner
    inlier_sigmas: float = 4.0  # A match that is farther from the surface does not support the pose.
    inlier_luminance: float = 0.06  # The same for luminance, on top of what an offset of one pixel explains

    silhouette_search_px: int = 6  # A longer search would reach unrelated edges.
    max_silhouette_cosine: float = 0.5  # Of normal and ray. Beyond it the point has left the silhouette.

    # The information that noise alone contributes, which must not be taken for a constraint on the pose
    normal_noise_gain: float = 0.2  # Variance of a normal's component, per unit of normal distance
    normal_noise_clip: float = 0.1  # A larger normal distance is misalignment rather than noise.
    min_normal_variance: float = 3e-4  # For errors that both normals share
    gradient_noise: float = 0.002  # Luminance per pixel
    silhouette_normal_variance: float = 0.01  # Silhouette normals come from a small pixel window.


# The kernels read this instance instead of an argument. Numba then folds the values into the vectorised loops
# as constants, and its cache notices a change, because they are defined in the kernels' file.
CONFIG = GaussNewtonConfig()


class Term(IntEnum):
    """The types of residual. Also indices into `scales`."""

    GEOMETRIC = 0  # Point-to-plane distance, in sigmas
    PHOTOMETRIC = 1  # Luminance
    SILHOUETTE = 2  # Distance to a depth edge, in pixels


class Accumulator(IntEnum):
    """Indices of the sums over a template's points."""

    VISIBLE_COUNT = 0
    INLIER_COUNT = 1
    FREE_SPACE_COUNT = 2
    SURFACE_COUNT = 3
    SILHOUETTE_COUNT = 4
    NOISE_INFORMATION = 5
    TEMPLATE_LUMINANCE = 6
    IMAGE_LUMINANCE = 7
    VISIBLE_AREA = 8
    INLIER_AREA = 9
    RESIDUAL_SUM = 10  # The first of one for each `Term`
    RESIDUAL_COUNT = 13  # Likewise


TERM_COUNT = len(Term)
ACCUMULATOR_COUNT = Accumulator.RESIDUAL_COUNT + TERM_COUNT
_GAIN_INDEX = TERM_COUNT  # In `scales`
_ROW_LENGTH = 7  # Six derivatives and a residual

type Float32Tuple = tuple[f32, ...]
type Block = Any  # A record from `allocate_block`
# The pixels; float32 (fx, fy, cx, cy, depth noise, its floor, depth weight, normal gain); has_colour
type AlignmentTarget = tuple[PixelImage, FloatArray, bool]

allocate_block = define_block(
    f4="x y z nx ny nz luminance point_type weight u v "  # A template point, in the camera frame
    "depth normal*3 corners*4 "  # The pixel under it, and the four luminances around it
    f"rows*{2 * _ROW_LENGTH} sums*{ACCUMULATOR_COUNT}",  # Two weighted Jacobian rows, and partial sums
    i4="in_image",
)


@kernel
def optimise_pose(
    points: TemplatePoints,
    target: AlignmentTarget,
    centroid: Vector,
    radius: float,
    converged_step_px: float,
    pose: Pose,
    scales: FloatArray,
    block: Block,
    system: FloatArray,
    sums: FloatArray,
) -> None:
    """Refine `pose` and `scales` in place.

    Args:
        points: In the body frame, as is `centroid`.
        radius: The template's RMS radius, in metres.
        pose: (4, 4) camera_from_body.
        scales: (4,) the robust scale of each `Term`, then the gain from template to image luminance.
        system: (7, 7) output: [J r]' W [J r] of the last iteration.
        sums: (ACCUMULATOR_COUNT,) output: the sums of the last iteration.
    """
    for _ in range(CONFIG.max_iterations):
        x = pose[0, 0] * centroid[0] + pose[0, 1] * centroid[1] + pose[0, 2] * centroid[2] + pose[0, 3]
        y = pose[1, 0] * centroid[0] + pose[1, 1] * centroid[1] + pose[1, 2] * centroid[2] + pose[1, 3]
        z = pose[2, 0] * centroid[0] + pose[2, 1] * centroid[1] + pose[2, 2] * centroid[2] + pose[2, 3]
        pivot = f32(x), f32(y), f32(z), f32(1 / radius)
        for i in range(_ROW_LENGTH * _ROW_LENGTH):
            system[i // _ROW_LENGTH, i % _ROW_LENGTH] = 0
        for start in range(0, len(points), BLOCK_LENGTH):
            count = _load_block(points, start, target, pose, block)
            _linearise_surface(target, pivot, scales, block, count)
            _linearise_silhouette(target, pivot, f32(scales[Term.SILHOUETTE.value]), block, count)
            _accumulate_system(block, count, system)
        for k in range(ACCUMULATOR_COUNT):
            sums[k] = 0
            for i in range(BLOCK_LENGTH):
                sums[k], block.sums[k, i] = sums[k] + block.sums[k, i], 0

        first_sum, first_count = Accumulator.RESIDUAL_SUM.value, Accumulator.RESIDUAL_COUNT.value
        if sums[first_count] + sums[first_count + 1] + sums[first_count + 2] < CONFIG.min_residual_count:
            return
        scales_converged = True
        for term in range(TERM_COUNT):
            scale = CONFIG.scale_to_mean_ratio * sums[first_sum + term] / max(sums[first_count + term], 1.0)
            scale = max(scale, CONFIG.min_scales[term])
            scales_converged = scales_converged and scale > CONFIG.converged_scale_ratio * scales[term]
            scales[term] = scale
        image_luminance = sums[Accumulator.IMAGE_LUMINANCE.value] + 1
        scales[_GAIN_INDEX] = image_luminance / (sums[Accumulator.TEMPLATE_LUMINANCE.value] + 1)

        step = _solve_step(system, CONFIG.damping_ratio * sums[Accumulator.NOISE_INFORMATION.value] + 1e-6)
        _apply_step(pose, step, radius, (x, y, z))
        squared_length = 0.0
        for value in step:
            squared_length += value * value
        if scales_converged and np.sqrt(squared_length) < converged_step_px * abs(z) / target[1][0]:
            return


@kernel
def _solve_step(system: FloatArray, damping: float) -> FloatArray:
    """Return the (6,) solution of the damped normal equations, by Gauss-Jordan elimination."""
    matrix = system.copy()
    for i in range(6):
        matrix[i, i] += damping
    for i in range(6):
        for row in range(6):
            factor = matrix[row, i] / matrix[i, i] if row != i else 0.0
            for column in range(_ROW_LENGTH):
                matrix[row, column] -= factor * matrix[i, column]
    for i in range(6):
        matrix[6, i] = -matrix[i, 6] / matrix[i, i]
    return matrix[6, :6]


@kernel
def _apply_step(pose: Pose, step: FloatArray, radius: float, centre: tuple[float, float, float]) -> None:
    """Update `pose` in place, rotating about `centre` by the Cayley transform."""
    a, b, c = step[0] / (2 * radius), step[1] / (2 * radius), step[2] / (2 * radius)
    gain = 2 / (1 + a * a + b * b + c * c)
    for axis in range(3):
        pose[axis, 3] -= centre[axis]
    for column in range(4):
        x, y, z = pose[0, column], pose[1, column], pose[2, column]
        u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
        pose[0, column] += gain * (u + b * w - c * v)
        pose[1, column] += gain * (v + c * u - a * w)
        pose[2, column] += gain * (w + a * v - b * u)
    for axis in range(3):
        pose[axis, 3] += centre[axis] + step[3 + axis]


@kernel
def _load_block(points: TemplatePoints, start: int, target: AlignmentTarget, pose: Pose, block: Block) -> int:
    """Fill `block` with the transformed points from `start` and the pixels under them; return their count."""
    pixels, (fx, fy, cx, cy, _, _, _, _), _ = target
    xx, xy, xz, xt = f32(pose[0, 0]), f32(pose[0, 1]), f32(pose[0, 2]), f32(pose[0, 3])
    yx, yy, yz, yt = f32(pose[1, 0]), f32(pose[1, 1]), f32(pose[1, 2]), f32(pose[1, 3])
    zx, zy, zz, zt = f32(pose[2, 0]), f32(pose[2, 1]), f32(pose[2, 2]), f32(pose[2, 3])
    right, bottom = f32(pixels.shape[1] - 1), f32(pixels.shape[0] - 1)
    count = min(len(points) - start, BLOCK_LENGTH)
    for i in range(count):
        row = np.uint32(start + i)
        block.x[i] = points[row, PointColumn.X.value]
        block.y[i] = points[row, PointColumn.Y.value]
        block.z[i] = points[row, PointColumn.Z.value]
        block.nx[i] = points[row, PointColumn.NX.value]
        block.ny[i] = points[row, PointColumn.NY.value]
        block.nz[i] = points[row, PointColumn.NZ.value]
        block.luminance[i] = points[row, PointColumn.LUMINANCE.value]
        block.point_type[i] = points[row, PointColumn.POINT_TYPE.value]
        block.weight[i] = points[row, PointColumn.WEIGHT.value]
    for i in range(count):
        a, b, c = block.nx[i], block.ny[i], block.nz[i]
        block.nx[i], block.ny[i] = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c
        block.nz[i] = zx * a + zy * b + zz * c
        a, b, c = block.x[i], block.y[i], block.z[i]
        x, y, z = xx * a + xy * b + xz * c + xt, yx * a + yy * b + yz * c + yt, zx * a + zy * b + zz * c + zt
        u, v = x / z * fx + cx, y / z * fy + cy
        is_silhouette = block.point_type[i] == PointType.SILHOUETTE.value
        margin = f32(CONFIG.silhouette_search_px + 1) if is_silhouette else f32(0)
        in_image = (z > 0) & (u > margin) & (u < right - margin) & (v > margin) & (v < bottom - margin)
        block.x[i], block.y[i], block.z[i] = x, y, z if in_image else f32(1)
        block.in_image[i] = in_image
        block.u[i], block.v[i] = u if in_image else f32(0), v if in_image else f32(0)
    for i in range(count):
        row, column = np.uint32(block.v[i] + f32(0.5)), np.uint32(block.u[i] + f32(0.5))
        block.depth[i] = pixels[row, column, DEPTH_CHANNEL]
        for axis in range(3):
            block.normal[axis, i] = pixels[row, column, NORMAL_CHANNEL + axis]
        row, column = np.uint32(block.v[i]), np.uint32(block.u[i])
        for corner in range(4):
            dv, du = np.uint32(corner >> 1), np.uint32(corner & 1)
            block.corners[corner, i] = pixels[row + dv, column + du, LUMINANCE_CHANNEL]
    return count


@inline
def _set_jacobian_row(
    block: Block, first: int, i: int, pivot: Float32Tuple, gradient: Float32Tuple, residual: f32, weight: f32
) -> None:
    """Store the weighted row of a residual, given its `gradient` with respect to the position of point `i`.

    `pivot` is the centre of rotation, followed by the inverse of the template's radius.
    """
    x, y, z = block.x[i] - pivot[0], block.y[i] - pivot[1], block.z[i] - pivot[2]
    a, b, c = weight * gradient[0], weight * gradient[1], weight * gradient[2]
    block.rows[first, i] = (y * c - z * b) * pivot[3]
    block.rows[first + 1, i] = (z * a - x * c) * pivot[3]
    block.rows[first + 2, i] = (x * b - y * a) * pivot[3]
    block.rows[first + 3, i], block.rows[first + 4, i], block.rows[first + 5, i] = a, b, c
    block.rows[first + 6, i] = weight * residual


@inline
def _weight_residual(block: Block, term: int, i: int, residual: f32, scale: f32, valid: f32) -> f32:
    """Record a residual for the next scale, and return the square root of its Geman-McClure weight.

    `valid` is 1, or 0 to ignore the residual.
    """
    clip = f32(CONFIG.residual_clip_scales)
    block.sums[Accumulator.RESIDUAL_SUM.value + term, i] += valid * min(abs(residual), clip * scale)
    block.sums[Accumulator.RESIDUAL_COUNT.value + term, i] += valid
    gain = f32(CONFIG.geman_mcclure_gain)
    return valid * block.weight[i] * scale / (scale * scale + gain * residual * residual)


@inline
def _compute_depth_tolerances(z: f32, noise: f32, floor: f32, focal_length: f32) -> Float32Tuple:
    """Return the sigma at depth `z`, and the largest depth difference within one surface, in metres."""
    sigma = (
        f32(CONFIG.sigma_noise_ratio) * (noise * z * z + floor)
        + f32(CONFIG.sigma_footprint_px) * z / focal_length
    )
    return sigma, f32(CONFIG.association_sigmas) * (sigma + z / focal_length)


@kernel
def _linearise_surface(
    target: AlignmentTarget, pivot: Float32Tuple, scales: FloatArray, block: Block, count: int
) -> None:
    """Store each point's geometric and photometric row. Conditions are 0/1 factors, so that it vectorises."""
    _, (fx, fy, cx, cy, noise, floor, depth_weight, normal_gain), has_colour = target
    geometric_scale = f32(scales[Term.GEOMETRIC.value])
    photometric_scale = f32(scales[Term.PHOTOMETRIC.value])
    gain = f32(scales[_GAIN_INDEX])
    for i in range(min(count, BLOCK_LENGTH)):
        # Projective association
        x, y, z, u, v, depth = block.x[i], block.y[i], block.z[i], block.u[i], block.v[i], block.depth[i]
        nx, ny, nz = block.nx[i], block.ny[i], block.nz[i]
        a, b, c = block.normal[0, i], block.normal[1, i], block.normal[2, i]
        sigma, limit = _compute_depth_tolerances(z, noise, floor, fx)
        is_candidate = (block.in_image[i] != 0) & (block.point_type[i] != PointType.SILHOUETTE.value)
        faces_camera = is_candidate & (nx * x + ny * y + nz * z <= 0)
        visible = f32(faces_camera & (depth > 0) & (depth >= z - limit))
        in_free_space = visible * f32(depth > z + limit)
        normal_distance = (a - nx) ** 2 + (b - ny) ** 2 + (c - nz) ** 2
        normal_noise = normal_gain * (noise * z * fx) ** 2
        is_same_face = normal_distance <= f32(CONFIG.max_normal_distance) + normal_noise
        matched = (visible - in_free_space) * f32(is_same_face)

        # Point-to-plane distance, along the mean of both normals
        a, b, c = f32(0.5) * (a + nx), f32(0.5) * (b + ny), f32(0.5) * (c + nz)
        distance = a * (x - (np.floor(u + f32(0.5)) - cx) / fx * depth) + c * (z - depth)
        distance += b * (y - (np.floor(v + f32(0.5)) - cy) / fy * depth)
        weight = _weight_residual(block, Term.GEOMETRIC.value, i, distance / sigma, geometric_scale, matched)
        weight = depth_weight * weight / sigma
        _set_jacobian_row(block, 0, i, pivot, (a, b, c), distance, weight)
        variance = f32(CONFIG.normal_noise_gain) * min(normal_distance, f32(CONFIG.normal_noise_clip))
        variance += f32(CONFIG.min_normal_variance)
        block.sums[Accumulator.NOISE_INFORMATION.value, i] += weight * weight * variance

        # Luminance error, by bilinear interpolation
        textured = matched * f32(has_colour & (block.point_type[i] == PointType.TEXTURED.value))
        s, t = u - np.floor(u), v - np.floor(v)
        top_left, bottom_left = block.corners[0, i], block.corners[2, i]
        top_du, bottom_du = block.corners[1, i] - top_left, block.corners[3, i] - bottom_left
        du, dv = top_du + t * (bottom_du - top_du), bottom_left - top_left + s * (bottom_du - top_du)
        luminance = top_left + s * top_du + t * dv
        error = luminance - gain * block.luminance[i]
        weight = _weight_residual(block, Term.PHOTOMETRIC.value, i, error, photometric_scale, textured)
        a, b = du * fx / z, dv * fy / z
        _set_jacobian_row(block, _ROW_LENGTH, i, pivot, (a, b, -(a * x + b * y) / z), error, weight)
        gradient_noise = f32(CONFIG.gradient_noise)
        block.sums[Accumulator.NOISE_INFORMATION.value, i] += (gradient_noise * weight * fx / z) ** 2
        block.sums[Accumulator.TEMPLATE_LUMINANCE.value, i] += textured * block.luminance[i]
        block.sums[Accumulator.IMAGE_LUMINANCE.value, i] += textured * luminance

        # Inlier statistics
        inlier = matched - textured * f32(abs(error) >= f32(CONFIG.inlier_luminance) + abs(du) + abs(dv))
        inlier *= f32(abs(distance) < f32(CONFIG.inlier_sigmas) * sigma)
        is_surface = block.point_type[i] != PointType.SILHOUETTE.value
        block.sums[Accumulator.SURFACE_COUNT.value, i] += f32(is_surface)
        block.sums[Accumulator.VISIBLE_COUNT.value, i] += visible
        block.sums[Accumulator.FREE_SPACE_COUNT.value, i] += in_free_space
        block.sums[Accumulator.INLIER_COUNT.value, i] += inlier
        block.sums[Accumulator.VISIBLE_AREA.value, i] += visible * z * z
        block.sums[Accumulator.INLIER_AREA.value, i] += inlier * z * z


@kernel
def _linearise_silhouette(
    target: AlignmentTarget, pivot: Float32Tuple, scale: f32, block: Block, count: int
) -> None:
    """Replace the geometric row of each silhouette point with that of its distance to a depth edge."""
    pixels, (fx, fy, _, _, noise, floor, depth_weight, _), _ = target
    max_cosine = f32(CONFIG.max_silhouette_cosine)
    variance = f32(CONFIG.silhouette_normal_variance)
    for i in range(count):
        if block.point_type[i] != PointType.SILHOUETTE.value:
            continue
        block.sums[Accumulator.SILHOUETTE_COUNT.value, i] += 1
        z, nx, ny, nz = block.z[i], block.nx[i], block.ny[i], block.nz[i]
        if not block.in_image[i] or abs(nx * block.x[i] + ny * block.y[i] + nz * z) >= max_cosine * z:
            continue
        length = np.sqrt((nx / fx) ** 2 + (ny / fy) ** 2) + f32(1e-9)
        limit = _compute_depth_tolerances(z, noise, floor, fx)[1]
        offset = f32(
            _find_edge_offset(pixels, block.u[i], block.v[i], nx / fx / length, ny / fy / length, z, limit)
        )
        if not np.isnan(offset):
            weight = _weight_residual(block, Term.SILHOUETTE.value, i, offset, scale, f32(1))
            weight = depth_weight * weight / (z * length)
            _set_jacobian_row(block, 0, i, pivot, (nx, ny, nz), offset * z * length, weight)
            block.sums[Accumulator.NOISE_INFORMATION.value, i] += variance * weight * weight


@kernel
def _find_edge_offset(
    pixels: PixelImage, u: float, v: float, du: float, dv: float, depth: float, limit: f32
) -> float:
    """Return how many pixels (u, v) is past the edge of the surface at `depth`, along the unit (du, dv).

    Returns NaN if the search finds no edge, or if the edge belongs to an occluder.
    """
    starts_on_surface = abs(pixels[int(v + 0.5), int(u + 0.5), DEPTH_CHANNEL] - depth) < limit
    for step in range(CONFIG.silhouette_search_px):
        k = step if starts_on_surface else -step - 1
        x, y = int(u + k * du + 0.5), int(v + k * dv + 0.5)
        inner = pixels[y, x, DEPTH_CHANNEL]
        outer = pixels[int(v + (k + 1) * dv + 0.5), int(u + (k + 1) * du + 0.5), DEPTH_CHANNEL]
        if abs(inner - depth) < limit and abs(outer - depth) >= limit:
            return (u - x) * du + (v - y) * dv if outer <= 0 or outer > inner + limit / 2 else np.nan
    return np.nan


@kernel
def _accumulate_system(block: Block, count: int, system: FloatArray) -> None:
    """Add the outer products of the block's rows to `system`."""
    for i in range(_ROW_LENGTH):
        for j in range(i + 1):
            product = f32(0)
            for k in range(min(count, BLOCK_LENGTH)):
                product += (
                    block.rows[i, k] * block.rows[j, k]
                    + block.rows[_ROW_LENGTH + i, k] * block.rows[_ROW_LENGTH + j, k]
                )
            system[i, j] = system[j, i] = system[i, j] + product

"""Comparing points in a body's frame with its views: their signed distances, and the views' votes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from movesift.rigid.config import MeshConfig
from movesift.rigid.mesh_views import BodyView
from movesift.runtime.arrays import AnyArray, BoolArray, DepthImage, FloatArray, IntArray, Points
from movesift.runtime.jit import kernel

_MIN_SLANT_FACTOR = 1 / 3  # Limits how far along a grazing ray a reading applies
_POINTS_PER_BATCH = 16_384
_REWEIGHTING_COUNT = 2
_NOISE_SAMPLE_COUNT = 500
_DEVIATION_PER_MEDIAN_DIFFERENCE = 1.4826 / 2**0.5  # For the difference of two Gaussian errors


class ViewVotes(NamedTuple):
    """What K views observe at V vertices. A view in which a vertex is occluded has no vote on it."""

    is_agreeing: BoolArray  # (K, V) the body's surface is at the vertex.
    is_free: BoolArray  # (K, V) the view sees through the vertex.
    # (K, V) it does, and sees the body in the vertex's colour behind: the same surface, but displaced.
    is_displaced: BoolArray
    other_label_counts: IntArray  # (V,) the views that have a surface there, but not the body's
    colours: AnyArray  # (V, 3) uint8, the mean over the agreeing views


class _Samples(NamedTuple):
    depth_differences: FloatArray  # (N,) measured depth minus the point's; NaN without a reading
    slant_factors: FloatArray  # (N,) 0 outside the body's mask
    pixel_indices: IntArray  # (N,) in the flattened image


def average_distances(
    views: Sequence[BodyView], points: Points, truncation_m: float, config: MeshConfig
) -> FloatArray:
    """Return the (N,) robust mean signed distances of (N, 3) points, positive outside. NaN is unobserved."""
    means = np.empty(len(points), np.float32)
    for start in range(0, len(points), _POINTS_PER_BATCH):
        batch = slice(start, start + _POINTS_PER_BATCH)
        differences, slant_factors, _ = zip(
            *(_sample_view(view, points[batch]) for view in views), strict=True
        )
        _average_robustly(
            np.array(differences),
            np.array(slant_factors),
            truncation_m,
            config.outlier_scale_fraction * truncation_m,
            np.empty((2, len(views)), np.float32),
            means[batch],
        )
    return means


def estimate_noise(views: Sequence[BodyView], clouds: Sequence[Points], config: MeshConfig) -> float:
    """Return a view's standard deviation in metres, from depth and pose. `clouds` has each view's points."""
    deviations = []
    for view, cloud in zip(views[config.noise_view_offset :], clouds, strict=False):
        differences, slant_factors, _ = _sample_view(
            view, cloud[:: len(cloud) // _NOISE_SAMPLE_COUNT + 1].copy()
        )
        if slant_factors.any():
            deviations.append(np.median(np.abs(differences * slant_factors)[slant_factors > 0]))
    return _DEVIATION_PER_MEDIAN_DIFFERENCE * float(np.median(deviations)) if deviations else 0.0


def extrapolate_distances(distances: FloatArray, nodes: IntArray) -> None:
    """Fill in those of the (N, 3) nodes of an (X, Y, Z) field that are NaN, and follow two known ones.

    The nodes just outside a body's outline are in no mask, which would leave the cells there without faces.
    """
    flat_distances, steps = distances.reshape(-1), np.array(distances.strides) // distances.itemsize
    indices = nodes @ steps
    indices = indices[np.isnan(flat_distances[indices])]
    offsets = np.r_[steps, -steps][:, None]
    near, far = (flat_distances.take(indices + count * offsets, mode="clip") for count in (1, 2))
    estimates = 2 * near - far
    with np.errstate(invalid="ignore"):
        flat_distances[indices] = np.nansum(estimates, axis=0) / np.isfinite(estimates).sum(axis=0)


def count_votes(
    views: Sequence[BodyView], vertices: Points, tolerance_m: float, config: MeshConfig
) -> ViewVotes:
    """Return the votes on (V, 3) vertices. A surface within `tolerance_m` is at the vertex."""
    is_agreeing, is_free = np.zeros((2, len(views), len(vertices)), bool)
    other_label_counts = np.zeros(len(vertices), np.int32)
    colour_sums = np.zeros((len(vertices), 4), np.float32)
    revealed_colours = []
    for index, view in enumerate(views):
        samples = _sample_view(view, vertices)
        _add_votes(
            *samples,
            view.depth,
            view.slant_factors,
            view.colour,
            tolerance_m,
            is_agreeing[index],
            is_free[index],
            other_label_counts,
            colour_sums,
        )
        revealed = np.flatnonzero(is_free[index] & (samples.slant_factors > 0))
        revealed_colours.append((revealed, view.colour.reshape(-1, 3)[samples.pixel_indices[revealed]]))
    colours = np.rint(colour_sums[:, :3] / np.maximum(colour_sums[:, 3:], 1e-30)).astype(np.uint8)
    is_displaced = np.zeros_like(is_free)
    for index, (revealed, pixel_colours) in enumerate(revealed_colours):
        distances = np.abs(_compute_chromaticity(pixel_colours) - _compute_chromaticity(colours[revealed]))
        is_displaced[index, revealed] = distances.sum(axis=1) < config.max_chromaticity_distance
    return ViewVotes(is_agreeing, is_free, is_displaced, other_label_counts, colours)


def _compute_chromaticity(colours: AnyArray) -> FloatArray:
    values = colours + 1.0
    return values / values.sum(axis=1, keepdims=True)


def _sample_view(view: BodyView, points: Points) -> _Samples:
    samples = _Samples(*(np.empty(len(points), dtype) for dtype in ("f4", "f4", "i4")))
    projection = (view.intrinsics.to_matrix() @ view.camera_from_body[:3]).astype(np.float32)
    _sample_depth(points, projection, view.depth, view.slant_factors, *samples)
    return samples


@kernel
def _sample_depth(
    points: Points,
    projection: FloatArray,
    depth: DepthImage,
    slant_image: FloatArray,
    differences: FloatArray,
    slant_factors: FloatArray,
    pixel_indices: IntArray,
) -> None:
    """Depth is interpolated between four pixels of the body, and is otherwise the nearest pixel's."""
    height, width = depth.shape
    for n in range(np.uint32(len(points))):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        z = projection[2, 0] * a + projection[2, 1] * b + projection[2, 2] * c + projection[2, 3]
        u = (projection[0, 0] * a + projection[0, 1] * b + projection[0, 2] * c + projection[0, 3]) / z
        v = (projection[1, 0] * a + projection[1, 1] * b + projection[1, 2] * c + projection[1, 3]) / z
        differences[n], slant_factors[n], pixel_indices[n] = np.nan, 0, 0
        if not ((z > 0) & (u >= 0.5) & (u < width - 1.5) & (v >= 0.5) & (v < height - 1.5)):
            continue
        row, column = np.uint32(v + 0.5), np.uint32(u + 0.5)
        measured = depth[row, column]
        if not measured > 0:
            continue
        top, left, bottom, right = np.uint32(v), np.uint32(u), np.uint32(v + 1), np.uint32(u + 1)
        if (
            slant_image[top, left]
            * slant_image[top, right]
            * slant_image[bottom, left]
            * slant_image[bottom, right]
            > 0
        ):
            upper = depth[top, left] + (u - left) * (depth[top, right] - depth[top, left])
            lower = depth[bottom, left] + (u - left) * (depth[bottom, right] - depth[bottom, left])
            measured = upper + (v - top) * (lower - upper)
        differences[n], slant_factors[n] = measured - z, slant_image[row, column]
        pixel_indices[n] = row * width + column


@kernel
def _average_robustly(
    differences: FloatArray,
    slant_factors: FloatArray,
    truncation: float,
    outlier_scale: float,
    scratch: FloatArray,
    means: FloatArray,
) -> None:
    """Iteratively reweighted least squares with the Cauchy loss, over the rows of (K, N) samples."""
    for n in range(len(means)):
        count = 0
        for view in range(len(differences)):
            slant = slant_factors[view, n]
            distance = differences[view, n] * slant
            is_near = abs(differences[view, n]) < truncation / _MIN_SLANT_FACTOR
            if slant > 0 and distance > (-truncation if is_near else truncation):
                scratch[0, count] = min(distance, truncation)
                scratch[1, count] = slant * slant * min(1.01 + distance / truncation, 1.0)
                count += 1
        mean = 0.0
        for iteration in range(_REWEIGHTING_COUNT + 1):
            precision = outlier_scale**-2 if iteration else 0.0
            total = weight_sum = 0.0
            for index in range(count):
                weight = scratch[1, index] / (1 + precision * (scratch[0, index] - mean) ** 2)
                total += weight * scratch[0, index]
                weight_sum += weight
            mean = total / weight_sum
        means[n] = mean


@kernel
def _add_votes(
    differences: FloatArray,
    slant_factors: FloatArray,
    pixel_indices: IntArray,
    depth: DepthImage,
    slant_image: FloatArray,
    colour: AnyArray,
    tolerance: float,
    is_agreeing: BoolArray,
    is_free: BoolArray,
    other_label_counts: IntArray,
    colour_sums: FloatArray,
) -> None:
    """A vote against a vertex needs all 3x3 pixels, so that aliasing does not erode the outline."""
    for n in range(len(differences)):
        difference, slant = differences[n], slant_factors[n]
        if np.isnan(difference):
            continue
        row, column = divmod(pixel_indices[n], depth.shape[1])
        if slant > 0 and abs(difference) * max(slant, _MIN_SLANT_FACTOR) < tolerance:
            is_agreeing[n] = True
            for channel in range(3):
                colour_sums[n, channel] += slant**2 * colour[row, column, channel]
            colour_sums[n, 3] += slant**2
            continue
        if difference < -tolerance:
            continue
        nearest, touches_body = np.inf, False
        for i in range(row - 1, row + 2):
            for j in range(column - 1, column + 2):
                nearest = min(nearest, depth[i, j] if depth[i, j] > 0 else np.inf)
                touches_body |= slant_image[i, j] > 0
        if difference + nearest - depth[row, column] > tolerance:
            is_free[n] = True
        elif difference < tolerance and not touches_body:
            other_label_counts[n] += 1

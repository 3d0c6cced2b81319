"""Kernels that accumulate, interpolate and compare the moments of surfels."""

from enum import IntEnum

import numpy as np

from movesift.geometry.camera import Intrinsics
from movesift.rigid.labelling.surfels import FEATURE_COUNT, Feature
from movesift.rigid.paper.config import MatchingConfig
from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, PixelImage
from movesift.runtime.arrays import FloatArray, Indices, LabelImage, Points, Pose, Vector
from movesift.runtime.jit import inline, kernel

# A row of moments has the 9 features, then these. A cell holds sums over its pixels; a surfel, means.
_COLOUR = Feature.LUMINANCE.value
_NORMAL = Feature.NX.value
_POSITION_PRODUCTS = FEATURE_COUNT  # xx, xy, xz, yy, yz, zz
_CROSS_PRODUCTS = _POSITION_PRODUCTS + 6  # Each colour channel times x, y and z
_COLOUR_SQUARES = _CROSS_PRODUCTS + 9
COUNT_COLUMN = _COLOUR_SQUARES + 3  # Pixels; never divided
MOMENT_COUNT = COUNT_COLUMN + 1
_UPPER_TRIANGLE = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))

type Moments = FloatArray  # (N, MOMENT_COUNT)
type _Triple = tuple[float, float, float]


class Cue(IntEnum):
    """The columns of the squared distances between two surfels."""

    POSITION = 0
    NORMAL = 1
    COLOUR = 2


@kernel
def sum_pixel_moments(
    pixels: PixelImage, intrinsics: Intrinsics, index_image: LabelImage, moments: Moments
) -> None:
    """Add each pixel to the row of `moments` that `index_image` gives, unless that is -1."""
    fx, fy, cx, cy = intrinsics
    for v in range(pixels.shape[0]):
        for u in range(pixels.shape[1]):
            i = index_image[v, u]
            if i < 0:
                continue
            z = np.float64(pixels[v, u, DEPTH_CHANNEL])
            position = ((u - cx) / fx * z, (v - cy) / fy * z, z)
            for k in range(6):
                a, b = _UPPER_TRIANGLE[k]
                moments[i, _POSITION_PRODUCTS + k] += position[a] * position[b]
            for k in range(3):
                colour = np.float64(pixels[v, u, _COLOUR - Feature.Z.value + k])
                moments[i, k] += position[k]
                moments[i, _NORMAL + k] += pixels[v, u, _NORMAL - Feature.Z.value + k]
                moments[i, _COLOUR + k] += colour
                moments[i, _COLOUR_SQUARES + k] += colour * colour
                for axis in range(3):
                    moments[i, _CROSS_PRODUCTS + 3 * k + axis] += colour * position[axis]
            moments[i, COUNT_COLUMN] += 1


@kernel
def add_rows(rows: Moments, indices: Indices, sums: Moments) -> None:
    """Do `np.add.at(sums, indices, rows)`, several times faster."""
    for i in range(len(rows)):
        for k in range(MOMENT_COUNT):
            sums[indices[i], k] += rows[i, k]


@kernel
def interpolate_moments(
    moments: Moments, corner_cells: Indices, fractions: FloatArray, surfels: Moments, main_cells: Indices
) -> None:
    """Fill `surfels` by trilinear interpolation, and `main_cells` with the largest contributor or -1.

    Args:
        corner_cells: (M, 8) rows of `moments` or -1, with x changing fastest.
        fractions: (M, 3) from 0 at the centre of the first corner cell to 1 at that of the last.
    """
    for i in range(len(surfels)):
        for k in range(MOMENT_COUNT):
            surfels[i, k] = 0
        main_cells[i], max_count = -1, 0.0
        for corner in range(8):
            cell = np.uint32(corner_cells[i, corner])
            if corner_cells[i, corner] >= 0:
                weight = 1.0
                for axis in range(3):
                    weight *= fractions[i, axis] if corner >> axis & 1 else 1 - fractions[i, axis]
                for k in range(MOMENT_COUNT):
                    surfels[i, k] += weight * moments[cell, k]
                if weight * moments[cell, COUNT_COLUMN] > max_count:
                    main_cells[i], max_count = cell, weight * moments[cell, COUNT_COLUMN]
        scale = 1 / max(surfels[i, COUNT_COLUMN], 1e-12)
        for k in range(COUNT_COLUMN):
            surfels[i, k] *= scale


@inline
def _compute_dot_product(a: _Triple, b: _Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _read_triple(rows: FloatArray, i: int, column: int) -> _Triple:
    return rows[i, column], rows[i, column + 1], rows[i, column + 2]


@inline
def _add_scaled(a: _Triple, factor: float, b: _Triple) -> _Triple:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def _rotate_triple(pose: Pose, a: _Triple) -> _Triple:
    return (
        _compute_dot_product(_read_triple(pose, 0, 0), a),
        _compute_dot_product(_read_triple(pose, 1, 0), a),
        _compute_dot_product(_read_triple(pose, 2, 0), a),
    )


@inline
def _compute_whitening(surfels: Moments, i: int, variance: float) -> tuple[_Triple, _Triple, _Triple]:
    """Return the rows of the inverse Cholesky factor of the position's covariance plus `variance`."""
    x, y, z = _read_triple(surfels, i, 0)
    xx, xy, xz = _add_scaled(_read_triple(surfels, i, _POSITION_PRODUCTS), -x, (x, y, z))
    yy, yz, zz = _add_scaled(_read_triple(surfels, i, _POSITION_PRODUCTS + 3), -1.0, (y * y, y * z, z * z))
    a = 1 / np.sqrt(xx + variance)
    l10, l20 = xy * a, xz * a
    b = 1 / np.sqrt(yy + variance - l10 * l10)
    l21 = (yz - l20 * l10) * b
    c = 1 / np.sqrt(zz + variance - l20 * l20 - l21 * l21)
    return (a, 0.0, 0.0), (-l10 * a * b, b, 0.0), ((l10 * l21 * b - l20) * a * c, -l21 * b * c, c)


@kernel
def compare_surfels(
    sources: Moments,
    references: Moments,
    cell_sizes: FloatArray,
    reference_from_source: Pose,
    use_colour: bool,
    config: MatchingConfig,
    distances: FloatArray,
    residuals: FloatArray,
) -> None:
    """Evaluate each source's mean under its reference's Gaussian over position and colour.

    Args:
        distances: (M, 3) is filled by `Cue`, in squared sigmas.
        residuals: (M, 6, 4) is filled for 3 position and 3 colour terms, in sigmas: the gradient with respect
            to the source's position in the reference frame, and the value.
    """
    translation = (reference_from_source[0, 3], reference_from_source[1, 3], reference_from_source[2, 3])
    for i in range(len(sources)):
        mean = _read_triple(references, i, 0)
        position = _add_scaled(
            _rotate_triple(reference_from_source, _read_triple(sources, i, 0)), 1.0, translation
        )
        offset = _add_scaled(position, -1.0, mean)
        variance = (config.position_sigma_cells * cell_sizes[i]) ** 2 + (
            config.position_sigma_per_depth * mean[2]
        ) ** 2
        whitening = _compute_whitening(references, i, variance)
        for k in range(3):
            residuals[i, k, 0], residuals[i, k, 1], residuals[i, k, 2] = whitening[k]
            residuals[i, k, 3] = _compute_dot_product(whitening[k], offset)

        for k in range(3):  # A colour channel, conditional on the position
            colour = references[i, _COLOUR + k]
            covariance = _add_scaled(_read_triple(references, i, _CROSS_PRODUCTS + 3 * k), -colour, mean)
            gradient = (0.0, 0.0, 0.0)
            for axis in range(3):
                gradient = _add_scaled(
                    gradient, _compute_dot_product(whitening[axis], covariance), whitening[axis]
                )
            spread = references[i, _COLOUR_SQUARES + k] - colour * colour
            sigma = config.chroma_sigma if k else config.luminance_sigma
            scale = use_colour / np.sqrt(sigma**2 + config.colour_spread_ratio * spread)
            for axis in range(3):
                residuals[i, 3 + k, axis] = scale * gradient[axis]
            residuals[i, 3 + k, 3] = scale * (
                colour + _compute_dot_product(gradient, offset) - sources[i, _COLOUR + k]
            )

        normal = _rotate_triple(reference_from_source, _read_triple(sources, i, _NORMAL))
        normal_change = _add_scaled(normal, -1.0, _read_triple(references, i, _NORMAL))
        distances[i, Cue.NORMAL.value] = (
            _compute_dot_product(normal_change, normal_change) / config.normal_sigma**2
        )
        distances[i, Cue.POSITION.value] = distances[i, Cue.COLOUR.value] = 0
        for k in range(3):
            distances[i, Cue.POSITION.value] += residuals[i, k, 3] ** 2
            distances[i, Cue.COLOUR.value] += residuals[i, 3 + k, 3] ** 2


@kernel
def sum_normal_equations(
    residuals: FloatArray, positions: Points, weights: FloatArray, centre: Vector, system: FloatArray
) -> None:
    """Add J' W [J e] to the (6, 7) `system`, for a twist about `centre`."""
    for i in range(len(weights)):
        if weights[i] > 0:
            x, y, z = positions[i, 0] - centre[0], positions[i, 1] - centre[1], positions[i, 2] - centre[2]
            for k in range(6):
                a, b, c = residuals[i, k, 0], residuals[i, k, 1], residuals[i, k, 2]
                row = (y * c - z * b, z * a - x * c, x * b - y * a, a, b, c, residuals[i, k, 3])
                for m in range(6):
                    for n in range(7):
                        system[m, n] += weights[i] * row[m] * row[n]

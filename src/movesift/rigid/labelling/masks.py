"""From labels of surfels to masks with pixel-accurate boundaries."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from movesift.geometry.graphs import find_cut_edges
from movesift.rigid.labelling.surfels import Feature, Features, SurfelGraph
from movesift.rigid.registration.pyramid import (
    CHROMA_CHANNEL,
    DEPTH_CHANNEL,
    LUMINANCE_CHANNEL,
    PixelImage,
    RgbdPyramid,
)
from movesift.runtime.arrays import BoolArray, DepthImage, FloatArray, Indices, IntArray, LabelImage, TrackIds
from movesift.runtime.jit import inline, kernel


class MaskConfig(NamedTuple):
    """Thresholds for assigning a boundary pixel. Costs are in sigmas of its distance to a surfel's plane."""

    search_radius_px: int = 9  # Must reach past the boundary surfels, which are about 4 to 8 pixels wide
    search_stride_px: int = 3  # Less than a surfel's width, so that the search misses few surfels
    sigma_footprint_px: float = 0.3  # A sigma's part from pixel quantisation, which remains without noise
    chroma_weight: float = 10.0  # Per unit of chroma, which separates coplanar objects
    luminance_weight: float = 5.0  # Per unit of luminance. It is lower, because shading changes luminance.
    max_colour_cost: float = 2.0  # So that texture does not override geometry
    distance_scale_px: float = 5.0  # The distance that costs 1. A plane is valid only near its surfel.
    boundary_surfel_cost: float = 2.0  # The mean of a boundary surfel may mix two objects.
    upsampling_margin: float = (
        0.01  # Of the depth. A neighbour must be closer by this, or noise would decide.
    )


# The kernels read this instance instead of an argument. Numba then folds the values as constants, which fixes
# the bounds of the search loops, and its cache notices a change, because they are in the kernels' file.
CONFIG = MaskConfig()


def refine_label_boundaries(pyramid: RgbdPyramid, surfels: SurfelGraph, track_ids: TrackIds) -> LabelImage:
    """Return the (H, W) int32 track IDs of level 0, or 0 without depth, given the (S,) IDs of the surfels.

    A cell in which two objects touch has pixels of both. Each such pixel takes the ID of the nearby surfel,
    preferably off the boundary, whose plane and colour it matches best.
    """
    # Both arrays have an extra entry for the index -1 of pixels without depth.
    is_boundary = np.zeros(len(track_ids) + 1, bool)
    is_boundary[surfels.edges[find_cut_edges(surfels.edges, track_ids)]] = True
    track_ids = np.append(track_ids, 0).astype(np.int32)

    pixels, intrinsics = pyramid.levels[0]
    parameters = np.array([*intrinsics, pyramid.depth_noise], f32)
    image = np.empty_like(surfels.index_image)
    _assign_pixels(pixels, parameters, surfels.index_image, surfels.means, track_ids, is_boundary, image)
    return image


def upsample_labels(pyramid: RgbdPyramid, labels: LabelImage, depth: DepthImage) -> LabelImage:
    """Return the labels of level 0 as int32 at the size of the frame's `depth`, or 0 without depth.

    At a boundary, a pixel takes the label of the neighbouring coarse pixel that is closest in depth.
    """
    padded = np.zeros(np.add(labels.shape, 2), np.int32)
    padded[1:-1, 1:-1] = labels
    step = pyramid.downscale_factor
    coarse_columns = np.minimum(np.arange(depth.shape[1], dtype=np.uint32) // step, labels.shape[1] - 1)
    row_labels = np.empty(depth.shape[1], np.int32)
    is_boundary = np.empty(labels.shape[1], np.bool_)
    output = np.empty(depth.shape, np.int32)
    _upsample_rows(
        pyramid.levels[0].pixels, padded, depth, step, coarse_columns, row_labels, is_boundary, output
    )
    return output


def map_to_mask_values(track_id_image: LabelImage, mask_values: IntArray) -> LabelImage:
    """Return the (H, W) uint16 image `mask_values[track_id_image]`, with the IDs clamped to the table."""
    mask = np.empty(track_id_image.shape, np.uint16)
    _look_up_values(track_id_image.ravel(), mask_values, mask.ravel())
    return mask


@kernel
def _look_up_values(indices: Indices, table: IntArray, output: IntArray) -> None:
    for i in range(len(indices)):
        output[i] = table[np.uint32(min(max(indices[i], 0), len(table) - 1))]


@kernel
def _assign_pixels(
    pixels: PixelImage,
    camera_parameters: FloatArray,
    index_image: LabelImage,
    means: Features,
    track_ids: TrackIds,
    is_boundary: BoolArray,
    image: LabelImage,
) -> None:
    """Fill `image` with each pixel's surfel's ID; in a boundary surfel, with that of the cheapest nearby."""
    fx, fy, cx, cy, noise = camera_parameters
    height, width = index_image.shape
    radius, stride = CONFIG.search_radius_px, CONFIG.search_stride_px
    for row in range(height):
        for column in range(width):
            image[row, column] = track_ids[index_image[row, column]]
            if not is_boundary[index_image[row, column]]:
                continue
            z, luminance = pixels[row, column, DEPTH_CHANNEL], pixels[row, column, LUMINANCE_CHANNEL]
            red, blue = pixels[row, column, CHROMA_CHANNEL], pixels[row, column, CHROMA_CHANNEL + 1]
            x, y = (f32(column) - cx) / fx * z, (f32(row) - cy) / fy * z
            plane_weight = f32(1) / (noise * z * z + f32(CONFIG.sigma_footprint_px) * z / fx)
            distance_weight = fx / (f32(CONFIG.distance_scale_px) * z)
            min_cost = f32(np.inf)
            for v in range(row - radius, row + radius + 1, stride):
                for u in range(column - radius, column + radius + 1, stride):
                    candidate = index_image[min(max(v, 0), height - 1), min(max(u, 0), width - 1)]
                    if candidate < 0:
                        continue
                    i = np.uint32(candidate)
                    dx = x - means[i, Feature.X.value]
                    dy = y - means[i, Feature.Y.value]
                    dz = z - means[i, Feature.Z.value]
                    plane_distance = abs(
                        dx * means[i, Feature.NX.value]
                        + dy * means[i, Feature.NY.value]
                        + dz * means[i, Feature.NZ.value]
                    )
                    cost = plane_distance * plane_weight
                    chroma_error = abs(red - means[i, Feature.RED_CHROMA.value])
                    chroma_error += abs(blue - means[i, Feature.BLUE_CHROMA.value])
                    colour_cost = f32(CONFIG.chroma_weight) * chroma_error
                    luminance_error = abs(luminance - means[i, Feature.LUMINANCE.value])
                    colour_cost += f32(CONFIG.luminance_weight) * luminance_error
                    cost += min(colour_cost, f32(CONFIG.max_colour_cost))
                    distance_cost = np.sqrt(dx * dx + dy * dy + dz * dz) * distance_weight
                    cost += distance_cost + f32(CONFIG.boundary_surfel_cost) * f32(is_boundary[i])
                    if cost < min_cost:
                        min_cost = cost
                        image[row, column] = track_ids[i]


@inline
def _has_other_label(label: int, line: IntArray, x: int) -> bool:
    """Return whether one of the three entries from `x` is positive and differs from `label`."""
    a, b, c = line[x], line[x + 1], line[x + 2]
    return ((a != label) & (a > 0)) | ((b != label) & (b > 0)) | ((c != label) & (c > 0))


@kernel
def _upsample_rows(
    pixels: PixelImage,
    padded: LabelImage,
    depth: DepthImage,
    step: int,
    coarse_columns: Indices,
    row_labels: IntArray,
    is_boundary: BoolArray,
    output: LabelImage,
) -> None:
    """Fill each row of `output` by replication, then search the neighbours of the few boundary pixels."""
    height, width = pixels.shape[:2]
    for y in range(height):
        above, line, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(width):
            label = line[x + 1]
            is_boundary[x] = (
                _has_other_label(label, above, x)
                | _has_other_label(label, line, x)
                | _has_other_label(label, below, x)
            )
        for u in range(len(row_labels)):
            row_labels[u] = line[coarse_columns[u] + np.uint32(1)]
        top, bottom = y * step, (y + 1) * step if y < height - 1 else len(output)
        for v in range(top, bottom):
            depth_row, output_row = depth[v], output[v]
            for u in range(len(row_labels)):
                output_row[u] = row_labels[u] * (depth_row[u] > 0)
        for x in range(width):
            for v in range(top, bottom if is_boundary[x] else top):
                for u in range(x * step, (x + 1) * step if x < width - 1 else len(row_labels)):
                    min_error = np.inf
                    for k in range(9 if depth[v, u] > 0 else 0):
                        dy, dx = (k // 3 + 1) % 3, (k + 1) % 3  # The centre comes first.
                        if padded[y + dy, x + dx] > 0:
                            error = abs(pixels[y + dy - 1, x + dx - 1, DEPTH_CHANNEL] - depth[v, u])
                            error += (k > 0) * CONFIG.upsampling_margin * depth[v, u]
                            if error < min_error:
                                min_error = error
                                output[v, u] = padded[y + dy, x + dx]

"""The nodes and edges that are labelled: surfels in octree cells whose size grows with depth."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from movesift.geometry.camera import Intrinsics
from movesift.geometry.voxels import KEY_TAG_STRIDE, compute_voxel_keys, index_voxels
from movesift.rigid.labelling.config import DEFAULT_SURFEL_CONFIG, SurfelConfig
from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, GRADIENT_CHANNEL, PixelImage, RgbdPyramid
from movesift.runtime.arrays import FloatArray, Indices, IntArray, LabelImage, Points
from movesift.runtime.jit import kernel


class Feature(IntEnum):
    """The columns of a surfel or of a pixel sample. From `Z` on, they are a pyramid pixel's channels."""

    X = 0  # Metres, in the camera frame
    Y = 1
    Z = 2
    NX = 3  # A unit normal
    NY = 4
    NZ = 5
    LUMINANCE = 6
    RED_CHROMA = 7
    BLUE_CHROMA = 8


FEATURE_COUNT = len(Feature)
POSITION_COLUMNS = slice(Feature.X.value, Feature.Z + 1)
NORMAL_COLUMNS = slice(Feature.NX.value, Feature.NZ + 1)
CHROMA_COLUMNS = slice(Feature.RED_CHROMA.value, Feature.BLUE_CHROMA + 1)
OCTREE_LEVEL_COUNT = 8
MIN_SMOOTH_AFFINITY = DEFAULT_SURFEL_CONFIG.min_smooth_affinity

type Features = FloatArray  # (N, FEATURE_COUNT)


class OctreeResolution(NamedTuple):
    """The cell size doubles from its minimum until it reaches depth_coefficient * depth**depth_exponent."""

    min_cell_size: float  # Metres
    depth_coefficient: float
    depth_exponent: int

    def compute_depth_limits(self) -> FloatArray:
        """Return the largest depth in metres of each octree level but the last, as float32."""
        cell_sizes = self.min_cell_size * 2.0 ** np.arange(OCTREE_LEVEL_COUNT - 1)
        return ((cell_sizes / self.depth_coefficient) ** (1 / self.depth_exponent)).astype(f32)


class SurfelGraph(NamedTuple):
    """The S surfels of a pyramid's level 0, and the E edges between neighbours on one surface."""

    index_image: LabelImage  # (H, W) int32: each pixel's surfel, or -1 without depth
    cell_keys: IntArray  # (S,) the voxel key, plus the octree level times `KEY_TAG_STRIDE`
    pixel_counts: FloatArray  # (S,) float32
    means: Features  # (S, 9) float32
    edges: Indices  # (E, 2) uint32
    boundary_lengths: FloatArray  # (E,) of the common boundary, in pixels
    affinities: FloatArray  # (E,) in [0, 1]: the confidence that both surfels belong to one object
    silhouette_lengths: FloatArray  # (S,) pixels of boundary at a depth discontinuity
    positions: FloatArray  # (3, S) a transposed copy of the positions, for vectorised arithmetic
    smooth_edges: Indices  # (K, 2) the edges within smooth patches
    potts_weights: FloatArray  # (E,) boundary length times affinity


def build_surfel_graph(
    pyramid: RgbdPyramid, resolution: OctreeResolution, config: SurfelConfig = DEFAULT_SURFEL_CONFIG
) -> SurfelGraph:
    """Aggregate the pixels of level 0 into surfels in the camera frame, and connect adjacent ones."""
    pixels, intrinsics = pyramid.levels[0]
    cell_keys, pixel_surfels = _assign_cells(pixels, intrinsics, resolution)
    surfel_count = len(cell_keys)

    index_image = np.empty(pixels.shape[:2], np.int32)
    sums = np.zeros((surfel_count, FEATURE_COUNT + 1), f32)
    _sum_features(pixels, intrinsics, pixel_surfels, index_image, sums)
    pixel_counts = np.empty(surfel_count, f32)
    means = np.empty((surfel_count, FEATURE_COUNT), f32)
    positions = np.empty((3, surfel_count), f32)
    _average_features(sums, pixel_counts, means, positions)

    pair_keys = np.empty(2 * index_image.size + 1, np.int64)
    silhouette_lengths = np.zeros(surfel_count, f32)
    slope = config.max_depth_slope / min(intrinsics.fx, intrinsics.fy)
    margin = config.discontinuity_noise_ratio * pyramid.depth_noise
    pair_count = _list_adjacent_pairs(
        pixels, index_image, slope, margin, config.max_hole_px, pair_keys, silhouette_lengths
    )
    (edge_keys, _), pair_edges, _ = index_voxels(pair_keys[:pair_count])
    edges = np.empty((len(edge_keys), 2), np.uint32)
    boundary_lengths, affinities = np.zeros((2, len(edge_keys)), f32)
    _fill_edges(
        means, edge_keys, pair_edges, pyramid.depth_noise, config, edges, boundary_lengths, affinities
    )

    return SurfelGraph(
        index_image=index_image,
        cell_keys=cell_keys,
        pixel_counts=pixel_counts,
        means=means,
        edges=edges,
        boundary_lengths=boundary_lengths,
        affinities=affinities,
        silhouette_lengths=silhouette_lengths,
        positions=positions,
        smooth_edges=edges.compress(affinities > config.min_smooth_affinity, axis=0),
        potts_weights=boundary_lengths * affinities,
    )


def _assign_cells(
    pixels: PixelImage, intrinsics: Intrinsics, resolution: OctreeResolution
) -> tuple[IntArray, Indices]:
    """Return the keys of the occupied cells, and the cell index of each pixel with depth, in row order."""
    pixel_count = pixels.shape[0] * pixels.shape[1]
    coordinates = np.empty((pixel_count, 3), f32)
    level_tags = np.empty(pixel_count, np.int64)
    count = _list_cell_coordinates(
        pixels,
        intrinsics,
        resolution.compute_depth_limits(),
        resolution.min_cell_size,
        coordinates,
        level_tags,
    )
    (keys, _), cell_indices, _ = index_voxels(compute_voxel_keys(coordinates[:count], 1) + level_tags[:count])
    return keys, cell_indices


@kernel
def _list_cell_coordinates(
    pixels: PixelImage,
    intrinsics: Intrinsics,
    depth_limits: FloatArray,
    min_cell_size: float,
    coordinates: Points,
    level_tags: IntArray,
) -> int:
    """List each valid pixel's position in cells of its octree level, and its level tag; return the count."""
    fx, fy, cx, cy = intrinsics
    count = level = 0
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            depth = pixels[y, x, DEPTH_CHANNEL]
            if depth > 0:
                while level < len(depth_limits) and depth > depth_limits[level]:
                    level += 1
                while level > 0 and depth <= depth_limits[level - 1]:
                    level -= 1
                z = depth / (min_cell_size * (1 << level))
                coordinates[count, 0], coordinates[count, 1] = (x - cx) / fx * z, (y - cy) / fy * z
                coordinates[count, 2] = z
                level_tags[count] = level * KEY_TAG_STRIDE
                count += 1
    return count


@kernel
def _sum_features(
    pixels: PixelImage,
    intrinsics: Intrinsics,
    pixel_surfels: Indices,
    index_image: LabelImage,
    sums: FloatArray,
) -> None:
    """Fill `index_image`, and sum each surfel's features. The last column of `sums` counts its pixels."""
    fx, fy, cx, cy = intrinsics
    count = 0
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            depth = pixels[y, x, DEPTH_CHANNEL]
            index_image[y, x] = -1
            if depth > 0:
                surfel = np.uint32(pixel_surfels[count])
                index_image[y, x] = surfel
                count += 1
                sums[surfel, Feature.X.value] += (x - cx) / fx * depth
                sums[surfel, Feature.Y.value] += (y - cy) / fy * depth
                for channel in range(GRADIENT_CHANNEL):
                    sums[surfel, Feature.Z.value + channel] += pixels[y, x, channel]
                sums[surfel, FEATURE_COUNT] += 1


@kernel
def _average_features(sums: FloatArray, counts: FloatArray, means: Features, positions: FloatArray) -> None:
    for i in range(len(sums)):
        counts[i] = count = sums[i, FEATURE_COUNT]
        length = np.sqrt(
            sums[i, Feature.NX.value] ** 2 + sums[i, Feature.NY.value] ** 2 + sums[i, Feature.NZ.value] ** 2
        )
        length += f32(1e-6) * count
        for column in range(FEATURE_COUNT):
            is_normal = Feature.NX.value <= column <= Feature.NZ.value
            means[i, column] = sums[i, column] / (length if is_normal else count)
        for axis in range(3):
            positions[axis, i] = means[i, axis]


@kernel
def _list_adjacent_pairs(
    pixels: PixelImage,
    index_image: LabelImage,
    slope: float,
    margin: float,
    max_hole_px: int,
    pair_keys: IntArray,
    silhouette_lengths: FloatArray,
) -> int:
    """List the surfel pair of each two adjacent pixels on one surface, and return the count.

    Pixels on both sides of a small hole are adjacent. Two pixels across a depth discontinuity add to
    `silhouette_lengths` instead.
    """
    count = 0
    for dy in range(2):
        for y in range(pixels.shape[0] - dy):
            line, shifted_line = index_image[y], index_image[y + dy, 1 - dy :]
            for x in range(len(shifted_line)):
                surfel, neighbour = line[x], shifted_line[x]
                if surfel == neighbour:
                    continue
                depth = pixels[y, x, DEPTH_CHANNEL]
                neighbour_depth = pixels[y + dy, x + 1 - dy, DEPTH_CHANNEL]
                for step in range(2, max_hole_px + 2 if neighbour < 0 else 0):
                    row, column = y + step * dy, x + step * (1 - dy)
                    if row < pixels.shape[0] and column < pixels.shape[1] and index_image[row, column] >= 0:
                        if abs(pixels[row, column, DEPTH_CHANNEL] - depth) < depth * (slope + margin * depth):
                            neighbour, neighbour_depth = (
                                index_image[row, column],
                                pixels[row, column, DEPTH_CHANNEL],
                            )
                            silhouette_lengths[neighbour] -= 1  # The hole's far side will add it.
                        break
                if surfel == neighbour:
                    continue
                if abs(depth - neighbour_depth) < min(depth, neighbour_depth) * (slope + margin * depth):
                    pair_keys[count] = np.int64(min(surfel, neighbour)) << 32 | max(surfel, neighbour)
                    count += 1
                else:
                    silhouette_lengths[surfel] += surfel >= 0
                    silhouette_lengths[neighbour] += neighbour >= 0
    return count


@kernel
def _fill_edges(
    means: Features,
    edge_keys: IntArray,
    pair_edges: Indices,
    depth_noise: float,
    config: SurfelConfig,
    edges: Indices,
    boundary_lengths: FloatArray,
    affinities: FloatArray,
) -> None:
    """Fill each edge's surfels, its boundary length, and its contrast- and curvature-sensitive affinity."""
    for edge in pair_edges:
        boundary_lengths[edge] += 1
    for edge in range(len(edges)):
        i, j = np.uint32(edge_keys[edge] >> 32), np.uint32(edge_keys[edge])
        edges[edge, 0], edges[edge, 1] = i, j
        convexity = normal_distance = 0.0
        for axis in range(3):
            offset = means[i, axis] - means[j, axis]
            normal_change = means[i, Feature.NX.value + axis] - means[j, Feature.NX.value + axis]
            convexity += offset * normal_change
            normal_distance += normal_change * normal_change
        if convexity < 0:
            normal_noise = config.normal_noise_ratio * depth_noise * means[i, Feature.Z.value]
            crease = normal_distance / (config.concave_normal_distance + normal_noise**2)
        else:
            crease = normal_distance / config.convex_normal_distance

        luminance = means[i, Feature.LUMINANCE.value] - means[j, Feature.LUMINANCE.value]
        red = means[i, Feature.RED_CHROMA.value] - means[j, Feature.RED_CHROMA.value]
        blue = means[i, Feature.BLUE_CHROMA.value] - means[j, Feature.BLUE_CHROMA.value]
        contrast = (luminance / config.luminance_scale) ** 2 + (
            red**2 + blue**2
        ) / config.squared_chroma_scale

        crease_affinity = config.min_crease_affinity + (1 - config.min_crease_affinity) / (
            1 + crease * crease
        )
        colour_affinity = config.min_colour_affinity + (1 - config.min_colour_affinity) / (1 + contrast)
        affinities[edge] = crease_affinity * colour_affinity

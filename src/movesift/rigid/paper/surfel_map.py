"""Multi-resolution surfel maps: the shape and colour statistics of the octree cells at several levels."""

from typing import NamedTuple

import numpy as np

from movesift.geometry.voxels import (
    KEY_STRIDES,
    KEY_TAG_STRIDE,
    VoxelTable,
    compute_voxel_keys,
    decode_voxel_keys,
    find_voxels,
    index_voxels,
)
from movesift.rigid.labelling.surfels import (
    OCTREE_LEVEL_COUNT,
    POSITION_COLUMNS,
    OctreeResolution,
    SurfelGraph,
    build_surfel_graph,
)
from movesift.rigid.paper.config import DEFAULT_SURFEL_MAP_CONFIG, SurfelMapConfig
from movesift.rigid.paper.moments import (
    COUNT_COLUMN,
    MOMENT_COUNT,
    Moments,
    add_rows,
    interpolate_moments,
    sum_pixel_moments,
)
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.runtime.arrays import AnyArray, BoolArray, FloatArray, Indices, IntArray, Points

_CORNER_KEY_OFFSETS = np.indices((2, 2, 2)).reshape(3, -1).T[:, ::-1] @ KEY_STRIDES  # x changes fastest.


class Octree(NamedTuple):
    """The occupied cells of all levels, in the camera frame."""

    resolution: OctreeResolution
    voxel_table: VoxelTable
    moments: Moments  # Summed over each cell's pixels

    def interpolate_surfels(self, positions: Points, levels: IntArray) -> tuple[Moments, Indices]:
        """Return the surfels of cells centred at (M, 3) `positions`, and each one's main cell or -1.

        Unlike the nearest cell, they hardly depend on where the cell borders cut a surface.
        """
        coordinates = positions / (self.resolution.min_cell_size * (1 << levels))[:, None] - 0.5
        first_corners = np.floor(coordinates)
        keys = _compute_cell_keys(first_corners, levels)
        corner_cells = find_voxels(self.voxel_table, keys[:, None] + _CORNER_KEY_OFFSETS)
        fractions = np.ascontiguousarray(coordinates - first_corners)
        surfels, main_cells = np.empty((len(keys), MOMENT_COUNT)), np.empty(len(keys), np.intp)
        interpolate_moments(self.moments, corner_cells, fractions, surfels, main_cells)
        return surfels, main_cells


class SurfelMap(NamedTuple):
    """The N cells of all levels, in the camera frame. The first S are the leaves."""

    pyramid: RgbdPyramid
    leaf_surfels: SurfelGraph
    ancestor_cells: Indices  # (levels, S) the cell that contains each leaf, starting with the leaf itself
    octree: Octree
    cell_levels: IntArray  # (N,)
    cell_sizes: FloatArray  # (N,) metres
    has_enough_points: BoolArray  # (N,) whether the cell can be registered
    positions: Points  # (N, 3) the mean of each cell's points
    surfels: Moments  # (N,) interpolated at `positions`, as those that they are compared with


def build_surfel_map(pyramid: RgbdPyramid, config: SurfelMapConfig = DEFAULT_SURFEL_MAP_CONFIG) -> SurfelMap:
    """Aggregate the pixels of level 0 into leaf surfels, and those into their ancestors."""
    resolution = OctreeResolution(config.min_cell_size_m, config.depth_coefficient, config.depth_exponent)
    leaves = build_surfel_graph(pyramid, resolution)
    leaf_levels = leaves.cell_keys // KEY_TAG_STRIDE
    leaf_coordinates = decode_voxel_keys(leaves.cell_keys)
    keys = [
        _compute_cell_keys(leaf_coordinates >> height, leaf_levels + height)
        for height in range(config.ancestor_level_count + 1)
    ]
    table, cell_indices, _ = index_voxels(np.concatenate(keys))
    ancestor_cells = cell_indices.reshape(len(keys), -1)
    cell_levels = table.keys // KEY_TAG_STRIDE

    leaf_moments = np.zeros((len(leaf_levels), MOMENT_COUNT))
    pixels, intrinsics = pyramid.levels[0]
    sum_pixel_moments(pixels, intrinsics, leaves.index_image, leaf_moments)
    moments = np.zeros((len(table.keys), MOMENT_COUNT))
    for ancestors in ancestor_cells:
        add_rows(leaf_moments, ancestors, moments)
    octree = Octree(resolution, table, moments)
    counts = moments[:, COUNT_COLUMN]
    positions = moments[:, POSITION_COLUMNS] / counts[:, None]
    return SurfelMap(
        pyramid=pyramid,
        leaf_surfels=leaves,
        ancestor_cells=ancestor_cells,
        octree=octree,
        cell_levels=cell_levels,
        cell_sizes=config.min_cell_size_m * 2.0**cell_levels,
        has_enough_points=counts * pyramid.downscale_factor**2 >= config.min_pixel_count,
        positions=positions,
        surfels=octree.interpolate_surfels(positions, cell_levels)[0],
    )


def _compute_cell_keys(coordinates: AnyArray, levels: IntArray) -> IntArray:
    """Return the keys of the cells at (N, 3) `coordinates`, given in cell sizes of their (N,) `levels`."""
    level_tags = np.minimum(levels, OCTREE_LEVEL_COUNT - 1) * KEY_TAG_STRIDE
    return compute_voxel_keys(coordinates.astype(np.float32), 1) + level_tags

"""Ground estimation: the up direction of a point cloud, and a height field under it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.runtime.arrays import FloatArray, IntArray, Points, Vector
from movesift.runtime.jit import BLOCK_LENGTH, define_block, kernel

type Patches = FloatArray  # (P, 3) float32: x and y in patches from the grid's origin, and z in metres

UP = np.array([0.0, 0.0, 1.0])
CAMERA_UP = np.array([0.0, -0.94, -0.34])  # In the frame of a camera that is pitched slightly down

_PATCHES_PER_SIDE = 384  # Of the square that is modelled
_LEVEL_COUNT = 6  # The finest grid has a node every two patches, and each coarser one half as many.
_MAX_POINTS = 40_000
# The columns of a patch's statistics. The sums and the count are those of its lowest layer.
_SUM_X, _SUM_Y, _SUM_Z, _COUNT, _MIN_Z, _HAS_OBSTACLE = range(6)
_COLUMN_COUNT = 6
_f32 = np.float32
_create_height_block = define_block(f4="u v z corners*4", u4="node")


@dataclass(frozen=True)
class UpDirectionConfig:
    """The RANSAC search for the floor. Ratios are of all points."""

    # Planes tried. More find a smaller floor, at proportional cost.
    hypothesis_count: int = 192
    # Further planes, normal to the prior. One point defines each, so they find a floor that has few points.
    prior_hypothesis_count: int = 32
    # If the ratios above and below a plane differ less, they do not show which side is up.
    min_side_imbalance_ratio: float = 0.01
    # A floor has few points beneath it, so each counts against the plane by this weight.
    beneath_weight: float = 0.5
    # Scores are multiplied if the normal is within this cosine of the prior or of its opposite, so that a
    # long wall does not win.
    min_prior_cosine: float = 0.7
    prior_score_factor: float = 10
    inverted_prior_score_factor: float = 3
    # Below either limit the scene has no floor, and the prior is returned.
    min_inlier_ratio: float = 0.03
    min_score: float = 0.2


@dataclass(frozen=True)
class GroundConfig:
    """The fit of the ground's height field."""

    # Side of a patch, which must hold several points to be tested for flatness.
    patch_size_cells: float = 4
    # A higher point is a ceiling or a tree's crown, and does not make its patch an obstacle.
    max_obstacle_height_cells: float = 8
    # A patch's weight in the plane fit halves at this distance, because distant ground leaves the plane.
    half_weight_distance_patches: float = 20
    # Inlier distance of each iteration of the plane fit, coarse to fine: without noise, and with it.
    plane_tolerances_cells: tuple[float, ...] = (4, 2, 1)
    noisy_plane_tolerances_sigmas: tuple[float, ...] = (4, 3, 3, 2.5, 2.5, 2.5)
    # A patch may lie above a grid by this slope times the node spacing, plus the margin. Higher is a roof.
    max_slope: float = 0.03
    height_margin_cells: float = 0.25
    # It may lie this many times as far below. Lower is a reflection.
    depth_to_height_ratio: float = 2
    # A node follows its patches once their weight exceeds this times the spacing, so that outliers do not.
    stiffness_per_patch: float = 0.4
    # Each iteration lets the grid reach patches that were outside the tolerance.
    iterations_per_level: int = 3


DEFAULT_UP_DIRECTION_CONFIG = UpDirectionConfig()
DEFAULT_GROUND_CONFIG = GroundConfig()


class GroundModel(NamedTuple):
    """A height field on a square grid, in metres."""

    grid: FloatArray  # (X, Y) float32 z of each node
    origin_x: float  # Of the first node
    origin_y: float
    spacing: float

    def compute_heights(self, points: Points) -> FloatArray:
        """Return the (N,) heights of (N, 3) float32 points above the ground, in metres."""
        heights = np.empty(len(points), np.float32)
        grid_from_local = _f32(self.origin_x), _f32(self.origin_y), _f32(1 / self.spacing)
        block = _create_height_block()
        _compute_heights(points.ravel(), self.grid.ravel(), len(self.grid), grid_from_local, block, heights)
        return heights


def estimate_up_direction(
    points: Points,
    tolerance: float,
    prior: Vector = UP,
    config: UpDirectionConfig = DEFAULT_UP_DIRECTION_CONFIG,
) -> Vector:
    """Return the unit normal of the floor under (N, 3) points: a large plane with few points beneath it.

    Args:
        tolerance: The inlier distance, in metres.
        prior: The likely up direction. It is returned if there is no floor.
    """
    corners = points[np.random.default_rng(0).integers(len(points), size=(3, config.hypothesis_count))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    anchors = np.concatenate([corners[0], corners[1, : config.prior_hypothesis_count]])
    normals = np.concatenate(
        [normals, np.tile(prior.astype(normals.dtype), (config.prior_hypothesis_count, 1))]
    )
    heights = np.einsum("pk,kn->pn", normals, points.T.copy()) - (normals * anchors).sum(1)[:, None]
    above_ratios = (heights > tolerance).mean(1)
    below_ratios = (heights < -tolerance).mean(1)
    inlier_ratios = np.where(normals.any(axis=1), 1 - above_ratios - below_ratios, 0)

    imbalances = above_ratios - below_ratios
    is_balanced = np.abs(imbalances) < config.min_side_imbalance_ratio
    normals *= np.where(is_balanced, np.copysign(1, normals @ prior), np.sign(imbalances))[:, None]
    cosines = normals @ prior
    factors = np.select(
        [cosines > config.min_prior_cosine, cosines < -config.min_prior_cosine],
        [config.prior_score_factor, config.inverted_prior_score_factor],
        1,
    )
    scores = (inlier_ratios - config.beneath_weight * np.minimum(above_ratios, below_ratios)) * factors
    best = scores.argmax()
    if inlier_ratios[best] < config.min_inlier_ratio or scores[best] < config.min_score:
        return prior
    inliers = points[np.abs(heights[best]) <= tolerance]
    normal = np.linalg.eigh(np.cov(inliers.T)).eigenvectors[:, 0]
    return normal * np.copysign(1, normal @ normals[best])


def estimate_ground(
    points: Points,
    centre: Vector,
    cell_size: float,
    noise: float = 0.0,
    config: GroundConfig = DEFAULT_GROUND_CONFIG,
) -> GroundModel | None:
    """Fit a smooth ground around `centre`, or return None if there are too few flat patches.

    Flat patches are fitted by a plane, and then by successively finer grids. Each fit uses only the patches
    close to the previous one, which excludes roofs above the road and reflections below it.

    Args:
        points: (N, 3) float32 metres, with z approximately up.
        noise: The standard deviation about surfaces, in metres. If it is not 0, no patch is flat, and the
            ground is the lowest plane with many points around it.
    """
    half_extent = _PATCHES_PER_SIDE * config.patch_size_cells * cell_size / 2
    origin_x, origin_y = (float(coordinate) - half_extent for coordinate in centre[:2])
    patches_per_metre = 1 / (config.patch_size_cells * cell_size)
    points = subsample_rows(points, _MAX_POINTS)
    if noise and len(points):
        scaled = (points - [origin_x, origin_y, 0]) * [patches_per_metre, patches_per_metre, 1]
        grid = _fit_noisy_plane(scaled.astype(np.float32), noise, config)
        return GroundModel(grid, origin_x, origin_y, (1 << _LEVEL_COUNT) / patches_per_metre)
    patches = _find_flat_patches(points, origin_x, origin_y, patches_per_metre, cell_size, config)
    if len(patches) < 3:
        return None
    return GroundModel(
        _fit_height_field(patches, cell_size, config), origin_x, origin_y, 2 / patches_per_metre
    )


def _find_flat_patches(
    points: Points,
    origin_x: float,
    origin_y: float,
    patches_per_metre: float,
    cell_size: float,
    config: GroundConfig,
) -> Patches:
    """Return the mean of the lowest layer of each patch that holds no obstacle."""
    patch_indices = np.full((_PATCHES_PER_SIDE, _PATCHES_PER_SIDE), -1, np.int32)
    statistics = np.empty((len(points), _COLUMN_COUNT), np.float32)
    max_obstacle_height = config.max_obstacle_height_cells * cell_size
    patch_count = _accumulate_patches(
        points,
        origin_x,
        origin_y,
        patches_per_metre,
        cell_size,
        max_obstacle_height,
        patch_indices,
        statistics,
    )
    statistics = statistics[:patch_count]
    flat = statistics[statistics[:, _HAS_OBSTACLE] == 0]
    return flat[:, _SUM_X : _SUM_Z + 1] / flat[:, _COUNT, None]


def _fit_height_field(patches: Patches, cell_size: float, config: GroundConfig) -> FloatArray:
    """Return the finest grid. The first plane starts at the lower quartile of the nearest patches."""
    weights = _compute_weights(patches, config)
    near_heights = np.sort(patches[weights >= weights.max() / 2, 2])
    tolerances = cell_size * np.array(config.plane_tolerances_cells)
    grid = _fit_plane(patches, weights, near_heights[len(near_heights) // 4], tolerances)
    for level in range(_LEVEL_COUNT):
        if level:
            coarse, grid = grid, np.empty((2 * len(grid) - 1,) * 2, np.float32)
            _upsample_grid(coarse, grid)
        spacing = 1 << (_LEVEL_COUNT - level)
        max_height = (
            config.max_slope * spacing * config.patch_size_cells + config.height_margin_cells
        ) * cell_size
        offset_range = _f32(-config.depth_to_height_ratio * max_height), _f32(max_height)
        sums = np.zeros((2, grid.size), np.float32)
        damping = _f32(config.stiffness_per_patch * spacing) ** 2
        iteration_count = config.iterations_per_level
        _relax_grid(patches, grid.ravel(), len(grid), spacing, offset_range, damping, iteration_count, sums)
    return grid


def _fit_noisy_plane(points: Patches, noise: float, config: GroundConfig) -> FloatArray:
    """Return the coarsest grid. The plane starts in the lowest slab with half the densest slab's points."""
    heights = np.sort(points[:, 2])
    slab_counts = np.searchsorted(heights, heights + 2 * noise) - np.arange(len(heights))
    initial_height = heights[np.argmax(slab_counts > slab_counts.max() / 2)] + noise
    tolerances = noise * np.array(config.noisy_plane_tolerances_sigmas)
    return _fit_plane(points, _compute_weights(points, config), initial_height, tolerances)


def _compute_weights(patches: Patches, config: GroundConfig) -> FloatArray:
    x, y = (patches[:, axis] - _PATCHES_PER_SIDE / 2 for axis in range(2))
    return 1 / (1 + (x**2 + y**2) / config.half_weight_distance_patches**2)


def _fit_plane(
    patches: Patches, weights: FloatArray, initial_height: float, tolerances: FloatArray
) -> FloatArray:
    """Fit a plane to its inliers at each tolerance in turn, and return it sampled on the coarsest grid."""
    plane = np.array([0, 0, initial_height], float)
    for tolerance in tolerances.tolist():
        system = np.eye(3, 4) * 1e-3  # Damped, so that it can be solved without inliers
        _accumulate_normal_equations(patches, weights, plane, tolerance, system)
        plane += np.linalg.solve(system[:, :3], system[:, 3])
    nodes = np.linspace(
        -_PATCHES_PER_SIDE / 2, _PATCHES_PER_SIDE / 2, (_PATCHES_PER_SIDE >> _LEVEL_COUNT) + 1
    )
    return (plane[0] * nodes[:, None] + plane[1] * nodes + plane[2]).astype(np.float32)


@kernel
def _upsample_grid(coarse: FloatArray, fine: FloatArray) -> None:
    for i in range(len(fine)):
        lower, upper = coarse[i >> 1], coarse[(i + 1) >> 1]
        for j in range(len(fine)):
            fine[i, j] = (lower[j >> 1] + upper[j >> 1] + lower[(j + 1) >> 1] + upper[(j + 1) >> 1]) / 4


@kernel
def _accumulate_normal_equations(
    patches: Patches, weights: FloatArray, plane: FloatArray, tolerance: float, system: FloatArray
) -> None:
    """Add to the (3, 4) `system` for an update of `plane`. Its last column is the right-hand side."""
    for p in range(len(patches)):
        x, y = patches[p, 0] - _PATCHES_PER_SIDE / 2, patches[p, 1] - _PATCHES_PER_SIDE / 2
        row = x, y, 1.0, patches[p, 2] - plane[0] * x - plane[1] * y - plane[2]
        if abs(row[3]) < tolerance:
            for i in range(3):
                for j in range(4):
                    system[i, j] += weights[p] * row[i] * row[j]


@kernel
def _accumulate_patches(
    points: Points,
    origin_x: float,
    origin_y: float,
    scale: float,
    layer_height: float,
    max_obstacle_height: float,
    patch_indices: IntArray,
    statistics: FloatArray,
) -> int:
    """Fill a row of `statistics` for each occupied patch, and return the number of rows."""
    count = 0
    for is_second_pass in range(2):
        for i in range(len(points)):
            x, y, z = (points[i, 0] - origin_x) * scale, (points[i, 1] - origin_y) * scale, points[i, 2]
            if not (0 <= x < _PATCHES_PER_SIDE - 1 and 0 <= y < _PATCHES_PER_SIDE - 1):
                continue
            index = patch_indices[np.uint32(x), np.uint32(y)]
            if index < 0:
                index = patch_indices[np.uint32(x), np.uint32(y)] = count
                count += 1
                for column in range(_COLUMN_COUNT):
                    statistics[index, column] = z if column == _MIN_Z else 0
            patch = statistics[np.uint32(index)]
            if not is_second_pass:
                patch[_MIN_Z] = min(patch[_MIN_Z], z)
            elif z - patch[_MIN_Z] < layer_height:
                patch[_SUM_X] += x
                patch[_SUM_Y] += y
                patch[_SUM_Z] += z
                patch[_COUNT] += 1
            elif z - patch[_MIN_Z] < max_obstacle_height:
                patch[_HAS_OBSTACLE] = 1
    return count


@kernel
def _relax_grid(
    patches: Patches,
    nodes: FloatArray,
    side_length: int,
    spacing: int,
    offset_range: tuple[np.float32, np.float32],
    damping: np.float32,
    iteration_count: int,
    sums: FloatArray,
) -> None:
    """Move each of the flattened `nodes` towards the patches around it whose height is in `offset_range`."""
    offsets, weights = sums[0], sums[1]
    scale, row_stride, one = _f32(1 / spacing), np.uint64(side_length), np.uint64(1)
    for _ in range(iteration_count):
        for p in range(len(patches)):
            x, y = patches[p, 0] * scale, patches[p, 1] * scale
            u, v = x - np.floor(x), y - np.floor(y)
            a = np.uint64(np.int32(x)) * row_stride + np.uint64(np.int32(y))
            b, c, d = a + one, a + row_stride, a + row_stride + one
            w = (_f32(1) - u) * (_f32(1) - v), v - u * v, u - u * v, u * v  # Bilinear, of nodes a to d
            offset = patches[p, 2] - (w[0] * nodes[a] + w[1] * nodes[b] + w[2] * nodes[c] + w[3] * nodes[d])
            if (offset > offset_range[0]) & (offset < offset_range[1]):
                for corner in range(4):
                    node = (a, b, c, d)[corner]
                    offsets[node] += w[corner] * offset
                    weights[node] += w[corner]
        for j in range(len(nodes)):
            nodes[j] += offsets[j] * weights[j] / (weights[j] * weights[j] + damping)
            offsets[j] = weights[j] = 0


@kernel
def _compute_heights(
    coordinates: FloatArray,
    nodes: FloatArray,
    side_length: int,
    grid_from_local: tuple[np.float32, np.float32, np.float32],
    block: Any,
    heights: FloatArray,
) -> None:
    """`grid_from_local` is the x and y of the first of the flattened `nodes`, and the nodes per metre."""
    origin_x, origin_y, scale = grid_from_local
    max_coordinate = _f32(side_length - 1.001)  # Just inside the last node
    for start in range(0, len(heights), BLOCK_LENGTH):
        source, target = coordinates[3 * start :], heights[start : start + BLOCK_LENGTH]
        for i in range(len(target)):
            x = min(max((source[3 * i] - origin_x) * scale, _f32(0)), max_coordinate)
            y = min(max((source[3 * i + 1] - origin_y) * scale, _f32(0)), max_coordinate)
            block.node[i] = np.int32(np.floor(x) * _f32(side_length) + np.floor(y))
            block.u[i], block.v[i], block.z[i] = x - np.floor(x), y - np.floor(y), source[3 * i + 2]
        for i in range(len(target)):
            for corner in range(4):
                node = np.uint64(block.node[i] + (corner >> 1) * side_length + (corner & 1))
                block.corners[corner, i] = nodes[node]
        for i in range(len(target)):
            lower = block.corners[0, i] + block.v[i] * (block.corners[1, i] - block.corners[0, i])
            upper = block.corners[2, i] + block.v[i] * (block.corners[3, i] - block.corners[2, i])
            target[i] = block.z[i] - lower - block.u[i] * (upper - lower)

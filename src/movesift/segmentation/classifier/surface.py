"""The decision surface: the decision function's zero level set, meshed only in blocks that it can cross."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import batched

import numpy as np

from movesift.geometry.voxels import (
    compute_voxel_keys,
    decode_voxel_keys,
    dilate_voxels,
    find_voxels,
    index_voxels,
)
from movesift.runtime.arrays import Indices, IntArray, LazySequence, Points
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.classifier.config import ClassifierConfig
from movesift.segmentation.classifier.decision_function import DecisionFunction
from movesift.segmentation.classifier.marching_cubes import Mesh, extract_level_set

_BLOCK_SIZE_NODES = 32
_BLOCKS_PER_BATCH = 64  # Welding takes about 0.6 MB for each.
_BLOCKS_PER_SEARCH = 1024  # Bounds the pairs of a block and a support vector that are in memory.
_CENTRES_PER_BATCH = 50_000
_CUBE_CORNERS = (np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1).astype(np.float32)

type BlockMeshes = dict[int, Mesh | None]  # By the block's voxel key. Vertices are in units of node spacing.


def extract_decision_surface(decision_function: DecisionFunction, workers: WorkerPool) -> Iterator[Mesh]:
    """Yield the surface around the moving space in one or more parts, in metres in the local frame.

    A part's faces index the concatenated vertices of that part and all earlier ones.
    """
    blocks = _mesh_blocks(decision_function, _find_surface_blocks(decision_function), workers)
    welder = _MeshWelder(decision_function.node_spacing)
    yield welder.add_blocks([])
    for batch in batched((mesh for _, mesh in blocks), _BLOCKS_PER_BATCH, strict=False):
        yield welder.add_blocks(batch)


def extract_all_blocks(decision_function: DecisionFunction, workers: WorkerPool) -> BlockMeshes:
    """Return the mesh of each block that the surface can cross; None where it does not."""
    return dict(_mesh_blocks(decision_function, _find_surface_blocks(decision_function), workers))


def extract_blocks_near(
    decision_function: DecisionFunction, points: Points, workers: WorkerPool
) -> BlockMeshes:
    """Return the mesh of each block that support vectors at (N, 3) points in the local frame would affect."""
    centres = _convert_to_nodes(points.astype(np.float32), decision_function)
    _, block_keys = _find_overlapping_blocks(centres, _get_influence_radius(decision_function))
    return dict(_mesh_blocks(decision_function, block_keys, workers))


def weld_meshes(block_meshes: Iterable[Mesh | None], cell_size: float, config: ClassifierConfig) -> Mesh:
    """Return the meshes of blocks as one mesh without duplicate vertices, in metres in the local frame."""
    return _MeshWelder(config.node_spacing_cells * cell_size).add_blocks(block_meshes)


def _convert_to_nodes(points: Points, decision_function: DecisionFunction) -> Points:
    return points * np.float32(1 / decision_function.node_spacing)


def _get_influence_radius(decision_function: DecisionFunction) -> float:
    """In nodes. The padding covers the boundary nodes that adjacent blocks share."""
    return decision_function.config.kernel_radius_nodes + 0.5


def _find_surface_blocks(decision_function: DecisionFunction) -> IntArray:
    """Return the keys, with repeats, of blocks near a moving support vector or a zero of the base term."""
    model = decision_function.model
    moving_centres = _convert_to_nodes(model.support_vectors[model.weights > 0], decision_function)
    support_keys = [
        index_voxels(_find_overlapping_blocks(centres, _get_influence_radius(decision_function))[1])[
            0
        ].keys.copy()
        for centres in np.array_split(moving_centres, len(moving_centres) // _CENTRES_PER_BATCH + 1)
    ]
    crossings = decision_function.base_term.find_zero_crossings(decision_function.config)
    _, crossing_keys = _find_overlapping_blocks(
        _convert_to_nodes(crossings.points, decision_function),
        crossings.spacing / decision_function.node_spacing,
    )
    return np.concatenate([*support_keys, crossing_keys])


def _find_overlapping_blocks(centres: Points, radius: float) -> tuple[Indices, IntArray]:
    """Return the centre index and block key of each block that holds a corner of the cube around a centre."""
    centre_indices, block_keys = [], []
    for start in range(0, len(centres) + 1, _CENTRES_PER_BATCH):
        corners = centres[start : start + _CENTRES_PER_BATCH, None] + _CUBE_CORNERS * np.float32(radius)
        keys = np.sort(compute_voxel_keys(corners.reshape(-1, 3), _BLOCK_SIZE_NODES).reshape(-1, 8), axis=1)
        rows, columns = np.nonzero(np.diff(keys, prepend=-1))
        centre_indices.append(start + rows)
        block_keys.append(keys[rows, columns])
    return np.concatenate(centre_indices), np.concatenate(block_keys)


def _mesh_blocks(
    decision_function: DecisionFunction, block_keys: IntArray, workers: WorkerPool
) -> Iterator[tuple[int, Mesh | None]]:
    """Return each distinct block's key and mesh. A job has only the support vectors that affect its block."""
    keys = index_voxels(block_keys)[0].keys
    first_nodes = decode_voxel_keys(keys) * _BLOCK_SIZE_NODES
    support_keys = compute_voxel_keys(
        _convert_to_nodes(decision_function.model.support_vectors, decision_function), _BLOCK_SIZE_NODES
    )

    @lru_cache(maxsize=2)  # Concurrent tasks may span two searches.
    def find_batch_support(start: int) -> Sequence[Indices]:
        return _find_block_support(decision_function, support_keys, keys[start : start + _BLOCKS_PER_SEARCH])

    def create_job(index: int) -> tuple[IntArray, Indices]:
        offset = index % _BLOCKS_PER_SEARCH
        return first_nodes[index], find_batch_support(index - offset)[offset]

    jobs = LazySequence(create_job, len(keys))
    mesh_block = partial(_mesh_block, decision_function._replace(tile_samples=(), edit_samples=()))
    return zip(keys.tolist(), workers.map_frames("Surface", mesh_block, jobs), strict=True)


def _find_block_support(
    decision_function: DecisionFunction, support_keys: IntArray, block_keys: IntArray
) -> Sequence[Indices]:
    """Return the support vectors that affect each distinct block. `support_keys` are their own blocks."""
    blocks = index_voxels(block_keys)[0]
    nearby_indices = np.flatnonzero(find_voxels(dilate_voxels(blocks.keys), support_keys) >= 0)
    centres = _convert_to_nodes(decision_function.model.support_vectors[nearby_indices], decision_function)
    pair_centres, pair_keys = _find_overlapping_blocks(centres, _get_influence_radius(decision_function))
    pair_blocks = find_voxels(blocks, pair_keys)
    order = np.argsort(pair_blocks, kind="stable")
    block_starts = np.searchsorted(pair_blocks[order], np.arange(len(blocks.keys)))
    # The first group holds the pairs whose block was not requested, which have the index -1.
    return np.split(nearby_indices[pair_centres[order]], block_starts)[1:]


def _mesh_block(decision_function: DecisionFunction, job: tuple[IntArray, Indices]) -> Mesh | None:
    first_node, support_indices = job
    values = decision_function.evaluate_block(first_node, (_BLOCK_SIZE_NODES + 1,) * 3, support_indices)
    return extract_level_set(values, first_node, decision_function.config)


class _MeshWelder:
    """Merges duplicate vertices across blocks. A vertex is identified by the grid edge that it lies on."""

    def __init__(self, node_spacing: float) -> None:
        self._node_spacing = node_spacing
        self._vertex_count = 0
        # The vertices on a block's boundary, which a later block may share
        self._boundary_keys = np.empty(0, np.int64)
        self._boundary_indices = np.empty(0, np.int32)

    def add_blocks(self, block_meshes: Iterable[Mesh | None]) -> Mesh:
        """Return the new vertices in metres, and faces that index all vertices returned so far."""
        meshes = [mesh for mesh in block_meshes if mesh]
        offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
        vertices = np.concatenate([np.empty((0, 3)), *(mesh.vertices for mesh in meshes)])
        offset_faces = (mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=False))
        faces = np.concatenate([np.empty((0, 3), int), *offset_faces])

        doubled_midpoints = (np.floor(vertices) + np.ceil(vertices)).astype(np.float32)
        edges, edge_of_vertex, first_vertices = index_voxels(compute_voxel_keys(doubled_midpoints, 1))
        # The extra last element receives the boundary vertices that are not in this batch.
        output_indices = np.full(len(first_vertices) + 1, -1, np.int32)
        output_indices[find_voxels(edges, self._boundary_keys)] = self._boundary_indices
        new_edges = np.flatnonzero(output_indices[:-1] < 0)
        output_indices[new_edges] = self._vertex_count + np.arange(len(new_edges))
        self._vertex_count += len(new_edges)

        new_vertices = first_vertices[new_edges]
        x, y, z = (
            doubled_midpoints.take(new_vertices, axis=0).astype(np.int32).T % (2 * _BLOCK_SIZE_NODES) == 0
        )
        is_on_boundary = x | y | z
        boundary_edges = new_edges[is_on_boundary]
        self._boundary_keys = np.append(self._boundary_keys, edges.keys[boundary_edges])
        self._boundary_indices = np.append(self._boundary_indices, output_indices[boundary_edges])
        return Mesh(vertices[new_vertices] * self._node_spacing, output_indices[edge_of_vertex][faces])

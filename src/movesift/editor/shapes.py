"""The scene's meshes and lines: the decision surface, track boxes and trajectories."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
import viser

from movesift.editor import colours
from movesift.geometry.poses import invert_pose, transform_points
from movesift.geometry.voxels import decode_voxel_keys
from movesift.runtime.arrays import FloatArray, Points, Pose, Records, Vector
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.classifier.config import ClassifierConfig
from movesift.segmentation.classifier.decision_function import DecisionFunction
from movesift.segmentation.classifier.marching_cubes import Mesh
from movesift.segmentation.classifier.surface import (
    BlockMeshes,
    extract_all_blocks,
    extract_blocks_near,
    weld_meshes,
)
from movesift.segmentation.track_table import compute_local_headings

_CHUNK_SIZE_BLOCKS = 3  # A chunk is a cube of blocks that is sent as one mesh.
_SURFACE_OPACITY = 0.3
_BOX_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_BOX_EDGES = np.array([(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit])

type LineSegments = FloatArray  # (N, 2, 3)
type DragHandler = Callable[[Any], Any]
type _ChunkIndex = tuple[int, ...]


class SurfaceView:
    """The decision surface in the scene. After an edit, only the chunks that changed are sent again."""

    def __init__(self, scene: viser.SceneApi, workers: WorkerPool, cell_size: float) -> None:
        self._scene = scene
        self._workers = workers
        self._cell_size = cell_size
        self._root = scene.add_frame("/surface", show_axes=False)
        self._drawn_function: DecisionFunction | None = None
        self._chunks: dict[_ChunkIndex, BlockMeshes] = {}
        self._handles: dict[_ChunkIndex, viser.MeshHandle] = {}
        self._drag_handler: DragHandler | None = None

    def show_surface(self, decision_function: DecisionFunction) -> None:
        """Display the surface of a decision function, which differs from the last one only by edits."""
        self._root.visible = True
        if decision_function is self._drawn_function:
            return
        if self._drawn_function is None:
            blocks = extract_all_blocks(decision_function, self._workers)
        else:
            changed_points = _find_changed_samples(self._drawn_function, decision_function)
            blocks = extract_blocks_near(decision_function, changed_points, self._workers)
        self._drawn_function = decision_function

        block_indices = decode_voxel_keys(np.array(list(blocks), np.int64))
        chunk_indices = list(map(tuple, (block_indices // _CHUNK_SIZE_BLOCKS).tolist()))
        for chunk_index, (block_key, mesh) in zip(chunk_indices, blocks.items(), strict=True):
            self._chunks.setdefault(chunk_index, {})[block_key] = mesh
        for chunk_index in set(chunk_indices):
            self._send_chunk(chunk_index, decision_function.config)

    def hide_surface(self) -> None:
        """Hide the surface, but keep its meshes."""
        self._root.visible = False

    def set_drag_handler(self, handler: DragHandler | None) -> None:
        """Set the callback for a drag on the surface. Without one, a drag rotates the view."""
        self._drag_handler = handler
        for handle in self._handles.values():
            handle.remove_drag_callback("all")
            if handler:
                handle.on_drag(handler)

    def _send_chunk(self, chunk_index: _ChunkIndex, config: ClassifierConfig) -> None:
        if old_handle := self._handles.pop(chunk_index, None):
            old_handle.remove()
        mesh = weld_meshes(self._chunks[chunk_index].values(), self._cell_size, config)
        if not len(mesh.faces):
            return
        name = "/surface/{}_{}_{}".format(*chunk_index)
        handle = add_mesh(self._scene, name, mesh, colours.SURFACE_COLOUR, _SURFACE_OPACITY)
        self._handles[chunk_index] = handle
        if self._drag_handler:
            handle.on_drag(self._drag_handler)


class LabelSet:
    """Text labels in the scene, which are drawn on top of the points."""

    def __init__(self, scene: viser.SceneApi, node_name: str) -> None:
        self._scene = scene
        self._node_name = node_name
        self._handles: dict[str, viser.LabelHandle] = {}

    def set_labels(self, positions: Mapping[str, Vector]) -> None:
        """Show exactly these texts, each above its position."""
        for text in self._handles.keys() - positions.keys():
            self._handles.pop(text).remove()
        for text, position in positions.items():
            if text not in self._handles:
                name = f"{self._node_name}/{text}"
                self._handles[text] = self._scene.add_label(name, text, anchor="bottom-center")
            self._handles[text].position = position


def add_mesh(
    scene: viser.SceneApi, name: str, mesh: Mesh, colour: colours.Colour, opacity: float
) -> viser.MeshHandle:
    """Add or replace a translucent mesh without shadows."""
    return scene.add_mesh_simple(
        name, *mesh, color=colour, opacity=opacity, cast_shadow=False, receive_shadow=False
    )


def add_lines(
    scene: viser.SceneApi, name: str, segments: LineSegments, colour: colours.Colour | colours.PointColours
) -> None:
    """Add or replace line segments, three pixels wide, in one colour or in (N, 2, 3) colours."""
    handle = scene.add_line_segments(
        name, segments.reshape(-1, 2, 3), colour, thickness=3, thickness_units="screen"
    )
    handle.visible = len(segments) > 0


def path_to_segments(path: Points) -> LineSegments:
    """Return the (N - 1, 2, 3) segments between consecutive points."""
    return np.stack([path[:-1], path[1:]], axis=1)


def compute_box_edges(boxes: Records, world_from_local: Pose) -> LineSegments:
    """Return the (12 N, 2, 3) edges, in the local frame, of (N,) rows of the track table."""
    world_centres = np.column_stack([boxes[axis] for axis in "xyz"])
    centres = transform_points(invert_pose(world_from_local), world_centres)
    offsets = _BOX_CORNERS * np.column_stack([boxes["length"], boxes["width"], boxes["height"]])[:, None]
    rotations = np.exp(1j * compute_local_headings(boxes, world_from_local)[:, None])
    rotated_xy = (offsets[..., 0] + 1j * offsets[..., 1]) * rotations
    corners = np.stack([rotated_xy.real, rotated_xy.imag, offsets[..., 2]], axis=-1) + centres[:, None]
    return corners[:, _BOX_EDGES].reshape(-1, 2, 3)


def _find_changed_samples(old: DecisionFunction, new: DecisionFunction) -> Points:
    """Return the positions of the edit samples that only one of two decision functions has."""
    all_samples = [*old.edit_samples, *new.edit_samples]
    unshared = [samples for samples in all_samples if sum(samples is other for other in all_samples) == 1]
    return np.concatenate([np.empty((0, 3), np.float32), *(samples[:, :3] for samples in unshared)])

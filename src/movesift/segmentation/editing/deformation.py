"""The paper's tool: deform the decision surface by a thin-plate spline, and retrain the SVM to match it.

All positions and displacements are in metres, in the local frame.
"""

from typing import NamedTuple

import numpy as np

from movesift.geometry.points import compute_bounds
from movesift.geometry.voxels import (
    compute_voxel_keys,
    dilate_voxels,
    find_voxels,
    index_voxels,
    select_first_per_voxel,
)
from movesift.runtime.arrays import BoolArray, FloatArray, IntArray, Normals, Points, Vector
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.classifier.decision_function import DecisionFunction
from movesift.segmentation.classifier.marching_cubes import Mesh
from movesift.segmentation.classifier.surface import extract_blocks_near, weld_meshes
from movesift.segmentation.editing.config import EditingConfig
from movesift.segmentation.editing.regions import Region, is_within_radius


class SurfacePatch(NamedTuple):
    """The decision surface around a control point, which a drag displaces."""

    mesh: Mesh
    normals: Normals  # (V, 3)
    spline_weights: FloatArray  # (V,) 1 at the control point, and 0 from `radius` on
    control_point: Vector
    control_normal: Vector  # The mean normal around the control point
    radius: float
    config: EditingConfig

    def is_outward_shift(self, shift: Vector) -> bool:
        """Return whether a drag by `shift` points outwards, and so enlarges the moving space."""
        return bool(self.control_normal @ shift > 0)

    def compute_displacement_weights(self, shift: Vector) -> FloatArray:
        """Return the (V,) fraction of `shift` by which each vertex is displaced.

        Vertices that face the other way stay fixed, so that a pull only adds and a push only removes.
        """
        cosines = self.normals @ shift / (np.linalg.norm(shift) + 1e-30)
        alignment = cosines if self.is_outward_shift(shift) else -cosines
        return self.spline_weights * np.clip(1 + self.config.backface_falloff_rate * alignment, 0, 1)

    def deform_mesh(self, shift: Vector) -> Mesh:
        """Return the mesh after a drag by `shift`."""
        displacements = self.compute_displacement_weights(shift)[:, None] * shift
        return Mesh(self.mesh.vertices + displacements, self.mesh.faces)


def extract_surface_patch(
    decision_function: DecisionFunction,
    point: Vector,
    radius: float,
    cell_size: float,
    workers: WorkerPool,
    config: EditingConfig,
) -> SurfacePatch | None:
    """Return the patch around the vertex nearest to `point`, or None if none is within `radius`."""
    _require_bend_length("radius", radius, cell_size, config)
    extent = radius + decision_function.config.kernel_radius_cells * cell_size
    steps = np.linspace(-extent, extent, int(2 * extent / (config.patch_probe_spacing_cells * cell_size)) + 2)
    probes = point + np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    blocks = extract_blocks_near(decision_function, probes, workers)
    mesh = weld_meshes(blocks.values(), cell_size, decision_function.config)
    distances = np.linalg.norm(mesh.vertices - point, axis=1)
    if not len(distances) or distances.min() > radius:
        return None

    control_point = mesh.vertices[distances.argmin()]
    normals = _compute_vertex_normals(mesh)
    # The deflection of a circular thin plate that is loaded at its centre and clamped at its rim, r = 1
    r = np.clip(np.linalg.norm(mesh.vertices - control_point, axis=1) / radius, 1e-9, 1)
    spline_weights = 1 - r**2 + 2 * r**2 * np.log(r)
    is_in_patch = distances < extent
    faces = (np.cumsum(is_in_patch) - 1)[mesh.faces[is_in_patch[mesh.faces].all(axis=1)]]
    return SurfacePatch(
        mesh=Mesh(mesh.vertices[is_in_patch], faces),
        normals=normals[is_in_patch],
        spline_weights=spline_weights[is_in_patch],
        control_point=control_point,
        control_normal=normals[r <= config.control_normal_radius_fraction].mean(axis=0),
        radius=radius,
        config=config,
    )


def deform_decision_function(
    decision_function: DecisionFunction, patch: SurfacePatch, shift: Vector, cell_size: float
) -> tuple[DecisionFunction, Region]:
    """Return the function retrained for a drag by `shift`, and the region that its surface passed over."""
    config = patch.config
    length = float(np.linalg.norm(shift))
    _require_bend_length("drag", length, cell_size, config)
    sign = 1 if patch.is_outward_shift(shift) else -1  # The class that gains space
    displacements = patch.compute_displacement_weights(shift) * length
    swept_points = _sample_swept_volume(patch, displacements, shift / (length + 1e-30), cell_size)
    samples = _build_training_samples(
        decision_function, patch.deform_mesh(shift), displacements, swept_points, sign, cell_size, config
    )
    retrained = decision_function.retrain_with_samples(*samples)

    path_fractions = np.linspace(0, 1, int(config.path_samples_per_radius * length / patch.radius) + 2)
    path = (patch.control_point + path_fractions[:, None] * shift).astype(np.float32)
    low, high = compute_bounds(np.concatenate([swept_points, path]))
    padding = config.bend_padding_cells * cell_size
    min_corner, max_corner = low - padding, high + padding
    old_values = decision_function.evaluate_grid(min_corner, max_corner)
    new_values = retrained.evaluate_grid(min_corner, max_corner)
    swept_voxels = dilate_voxels(compute_voxel_keys(swept_points, cell_size))

    def has_changed_side(points: Points) -> BoolArray:
        rows = np.flatnonzero(find_voxels(swept_voxels, compute_voxel_keys(points, cell_size)) >= 0)
        candidates = points.take(rows, axis=0)
        is_changed = np.zeros(len(points), bool)
        is_changed[rows] = (
            (sign * new_values.interpolate(candidates) > 0)
            & (sign * old_values.interpolate(candidates) <= 0)
            & is_within_radius(path, patch.radius, candidates)
        )
        return is_changed

    return retrained, Region(min_corner, max_corner, has_changed_side)


def _require_bend_length(name: str, length: float, cell_size: float, config: EditingConfig) -> None:
    max_length = config.max_bend_length_cells * cell_size
    if length > max_length:
        raise MovesiftError(
            f"Bend: the {name} is {length:.3g} m, above the maximum of {max_length:.3g} m. Use Box or Brush."
        )


def _sample_swept_volume(
    patch: SurfacePatch, displacements: FloatArray, direction: Vector, cell_size: float
) -> Points:
    """Return points along each vertex's trajectory, since a drag can be longer than the kernel radius."""
    config = patch.config
    step_thresholds = cell_size * (np.arange(displacements.max() / cell_size) + config.min_displacement_cells)
    vertex_indices, steps = np.nonzero(displacements[:, None] > step_thresholds)
    max_distances = np.maximum(displacements[vertex_indices] - config.surface_offset_cells * cell_size, 0)
    distances = np.minimum(steps * cell_size, max_distances)
    points = (patch.mesh.vertices[vertex_indices] + distances[:, None] * direction).astype(np.float32)
    return points[select_first_per_voxel(points, config.swept_sample_spacing_cells * cell_size)]


def _build_training_samples(
    decision_function: DecisionFunction,
    deformed_mesh: Mesh,
    displacements: FloatArray,
    swept_points: Points,
    sign: int,
    cell_size: float,
    config: EditingConfig,
) -> tuple[Points, IntArray, BoolArray]:
    """Return the arguments of `retrain_with_samples`.

    They are the swept points, and the paper's samples: epsilon behind the deformed surface and ahead of it.
    """
    offsets = sign * config.surface_offset_cells * cell_size * _compute_vertex_normals(deformed_mesh)
    is_dragged = displacements > config.min_displacement_cells * cell_size
    behind = (deformed_mesh.vertices - offsets).astype(np.float32)
    ahead = (deformed_mesh.vertices + offsets).astype(np.float32)
    behind_indices = select_first_per_voxel(behind, cell_size)
    ahead_indices = select_first_per_voxel(ahead, cell_size)

    # Where the surface runs into another part of itself, the samples ahead are dropped to merge the two.
    candidates = ahead[ahead_indices]
    is_candidate_dragged = is_dragged[ahead_indices]
    probes = np.where(is_candidate_dragged[:, None], candidates + 2 * offsets[ahead_indices], candidates)
    voxel_size = config.swept_sample_spacing_cells * cell_size
    swept_voxels = index_voxels(compute_voxel_keys(swept_points, voxel_size))[0]
    is_swept = find_voxels(swept_voxels, compute_voxel_keys(probes.astype(np.float32), voxel_size)) >= 0
    is_opposite_class = sign * decision_function.evaluate_points(candidates) < 0
    ahead_indices = ahead_indices[~is_swept & (~is_candidate_dragged | is_opposite_class)]

    points = np.concatenate([swept_points, behind[behind_indices], ahead[ahead_indices]])
    signs = np.repeat([sign, -sign], [len(swept_points) + len(behind_indices), len(ahead_indices)])
    needs_full_margin = np.concatenate(
        [np.ones(len(swept_points), bool), is_dragged[behind_indices], is_dragged[ahead_indices]]
    )
    return points, signs, needs_full_margin


def _compute_vertex_normals(mesh: Mesh) -> Normals:
    """Return the area-weighted mean of the face normals around each vertex."""
    a, b, c = (mesh.vertices.take(vertex_indices, axis=0) for vertex_indices in mesh.faces.T)
    face_normals = np.cross(b - a, c - a).repeat(3, axis=0)
    sums = np.column_stack(
        [np.bincount(mesh.faces.ravel(), component, len(mesh.vertices)) for component in face_normals.T]
    )
    return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-30)

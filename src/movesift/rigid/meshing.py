"""A body's coloured mesh: the zero level set of a truncated signed distance field (TSDF) of its views.

Every view then votes on every vertex, which removes what is not rigidly attached, such as fingers in the
mask. Views that the vote contradicts have a wrong pose, and the mesh is fused again without them.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.graphs import label_components
from movesift.geometry.poses import invert_pose, transform_points_f32
from movesift.rigid.config import DEFAULT_MESH_CONFIG, MeshConfig
from movesift.rigid.mesh_views import BodyView, load_views
from movesift.rigid.tracker import TrackingResult
from movesift.rigid.tsdf import (
    ViewVotes,
    average_distances,
    count_votes,
    estimate_noise,
    extrapolate_distances,
)
from movesift.runtime.arrays import (
    AnyArray,
    BodyId,
    BoolArray,
    FloatArray,
    IntArray,
    LabelImage,
    Points,
    Vector,
)


class BodyMesh(NamedTuple):
    """A triangle mesh in the body frame, with outward normals. It is open where nothing was observed."""

    vertices: Points  # (V, 3) float32 metres
    faces: IntArray  # (T, 3) int32 vertex indices
    colours: AnyArray  # (V, 3) uint8 RGB

    def __repr__(self) -> str:
        return f"<BodyMesh: {len(self.vertices):,} vertices, {len(self.faces):,} faces>"


class _Grid(NamedTuple):
    corner: Vector  # The position of node (0, 0, 0) in the body frame
    spacing_m: float
    truncation_m: float
    is_near_surface: BoolArray  # (X, Y, Z) the nodes that are evaluated


def build_body_mesh(
    recording: Recording,
    frames: Sequence[TrackingResult],
    masks: Sequence[LabelImage],
    body_id: BodyId,
    config: MeshConfig = DEFAULT_MESH_CONFIG,
) -> BodyMesh:
    """Return the mesh of a body. Only a bounded number of frames is read."""
    views = load_views(recording, frames, masks, body_id, config)
    if not views:
        return BodyMesh(np.empty((0, 3), np.float32), np.empty((0, 3), np.int32), np.empty((0, 3), np.uint8))
    grid = _plan_grid(views, config)
    for _ in range(config.max_fusion_count):
        mesh, conflict_fractions = _fuse_views(views, grid, config)
        is_consistent = (
            conflict_fractions <= np.median(conflict_fractions) + config.max_excess_conflict_fraction
        )
        if is_consistent.all():
            break
        views = list(compress(views, is_consistent))
    return mesh


def _plan_grid(views: Sequence[BodyView], config: MeshConfig) -> _Grid:
    clouds = [view.compute_points() for view in views]
    pixel_size_m = np.median(
        [cloud[:, 2].mean() / view.intrinsics.fx for view, cloud in zip(views, clouds, strict=True)]
    )
    clouds = [
        transform_points_f32(invert_pose(view.camera_from_body), cloud[:: config.grid_point_stride])
        for view, cloud in zip(views, clouds, strict=True)
    ]
    points = np.concatenate(clouds)
    sample = points[:: len(points) // 10_000 + 1]
    low, high = np.quantile(sample, [config.stray_point_fraction, 1 - config.stray_point_fraction], axis=0)
    margin_m = config.grid_margin_fraction * (high - low).max()
    low, high = (
        np.maximum(low - margin_m, sample.min(axis=0)),
        np.minimum(high + margin_m, sample.max(axis=0)),
    )
    spacing_m = max(
        config.node_spacing_px * float(pixel_size_m),
        config.node_spacing_deviations * estimate_noise(views, clouds, config),
        float((high - low).max()) / config.max_nodes_per_axis,
    )

    padding = config.band_radius_cells + 1
    corner = low - padding * spacing_m
    is_near_surface = np.zeros(np.ceil((high - low) / spacing_m).astype(int) + 2 * padding + 1, bool)
    nodes = np.rint((points - corner.astype(np.float32)) / spacing_m).astype(np.int32).T
    is_inside = np.logical_and.reduce(
        [(row >= 0) & (row < size) for row, size in zip(nodes, is_near_surface.shape, strict=True)]
    )
    is_near_surface[*nodes[:, is_inside]] = True
    for axis in [0, 1, 2] * config.band_radius_cells:
        layers = is_near_surface.swapaxes(0, axis)
        layers[1:] |= layers[:-1]
        layers[:-1] |= layers[1:]
    return _Grid(corner, spacing_m, config.truncation_cells * spacing_m, is_near_surface)


def _fuse_views(views: Sequence[BodyView], grid: _Grid, config: MeshConfig) -> tuple[BodyMesh, FloatArray]:
    """Return the mesh, and for each view the fraction of its votes that are against the majority."""
    nodes = np.column_stack(
        np.unravel_index(np.flatnonzero(grid.is_near_surface), grid.is_near_surface.shape)
    )
    distances = np.full(grid.is_near_surface.shape, np.nan, np.float32)
    positions = (grid.corner + nodes * grid.spacing_m).astype(np.float32)
    distances[grid.is_near_surface] = average_distances(views, positions, grid.truncation_m, config)
    extrapolate_distances(distances, nodes)
    node_coordinates, faces = _extract_zero_level_set(distances)
    vertices = (grid.corner + node_coordinates * grid.spacing_m).astype(np.float32)

    votes = count_votes(views, vertices, config.agreement_cells * grid.spacing_m, config)
    opposition = (
        config.free_space_weight * votes.is_free.sum(axis=0)
        + config.other_label_weight * votes.other_label_counts
    )
    faces = _select_faces(faces, votes.is_agreeing.sum(axis=0) - opposition, config)
    is_used = np.zeros(len(vertices), bool)
    is_used[faces] = True
    new_indices = np.cumsum(is_used, dtype=np.int32) - 1
    mesh = BodyMesh(vertices[is_used], new_indices[faces], _fill_colours(votes, faces)[is_used])

    return mesh, _compute_conflict_fractions(votes)


def _compute_conflict_fractions(votes: ViewVotes) -> FloatArray:
    """Seeing through a vertex is no conflict if something else is behind it: the vertex may be on a hand."""
    is_surface = votes.is_agreeing.sum(axis=0) >= votes.is_free.sum(axis=0)
    is_counted = votes.other_label_counts == 0
    conflict_counts = (np.where(is_surface, votes.is_displaced, votes.is_agreeing) & is_counted).sum(axis=1)
    agreement_counts = (votes.is_agreeing & (is_surface & is_counted)).sum(axis=1)
    return conflict_counts / np.maximum(conflict_counts + agreement_counts, 1)


def _extract_zero_level_set(distances: FloatArray) -> tuple[Points, IntArray]:
    """Return vertices in node units, and faces, in the cells of which no corner is NaN."""
    from skimage.measure import marching_cubes

    # scikit-image meshes a cell if the mask is set at its corner with the highest indices.
    is_complete = np.isfinite(distances)
    for axis in range(3):
        layers = is_complete.swapaxes(0, axis)
        layers[1:] &= layers[:-1]
        layers[0] = False
    values = np.where(np.isnan(distances) | (distances == 0), np.float32(1e-9), distances)
    try:
        return marching_cubes(values, 0, mask=is_complete)[:2]
    except RuntimeError, ValueError:  # No cell has a change of sign.
        return np.empty((0, 3), np.float32), np.empty((0, 3), np.int32)


def _fill_colours(votes: ViewVotes, faces: IntArray) -> AnyArray:
    """A vertex just outside every view's mask takes the colour of another in its face."""
    has_colour = votes.is_agreeing.any(axis=0)
    border_faces = faces[~has_colour[faces.T].all(axis=0)]
    sources = np.take_along_axis(border_faces, has_colour[border_faces].argmax(axis=1)[:, None], axis=1)
    colours = votes.colours.copy()
    colours[border_faces] = colours[np.where(has_colour[border_faces], border_faces, sources)]
    return colours


def _select_faces(faces: IntArray, vote_margins: AnyArray, config: MeshConfig) -> IntArray:
    """Return the faces that the (V,) votes support, without fragments.

    A fragment is small, or was cut off by the vote, like a part of a hand that the body hid in other views.
    """
    corner_margins = vote_margins[faces.T]
    is_refuted = corner_margins.min(axis=0) < 0
    is_on_cut = np.zeros(len(vote_margins), bool)
    is_on_cut[faces[is_refuted]] = True
    faces = faces[~is_refuted & (corner_margins.max(axis=0) > 0)]
    edges = np.concatenate([faces[:, :2], faces[:, 1:]]).astype(np.uint32)
    component_ids = label_components(edges, np.zeros(len(vote_margins), np.int32))[faces[:, 0]]
    face_counts = np.bincount(component_ids)
    is_uncut = np.bincount(component_ids, is_on_cut[faces[:, 0]]) <= config.max_cut_fraction * face_counts
    is_kept = face_counts >= np.where(
        is_uncut, config.min_component_fraction, config.min_cut_component_fraction
    ) * len(faces)
    return faces[is_kept[component_ids]]

"""Geometric primitives and ray casting. A solid is a unit shape, with a scale and a pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from movesift.geometry.poses import make_level_pose, make_pose
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Normals, Points, Pose, Vector
from movesift.simulation.intersections import (
    CONE_SLOPE_SQUARED,
    INTERSECTORS,
    RayIntersector,
    update_nearest_hits,
)
from movesift.simulation.intersections import intersect_box as intersect_box
from movesift.simulation.intersections import intersect_cone as intersect_cone
from movesift.simulation.intersections import intersect_cylinder as intersect_cylinder
from movesift.simulation.intersections import intersect_sphere as intersect_sphere

type Colour = tuple[float, float, float]  # Red, green and blue, from 0 to 1

STATIC_OBJECT_ID = 0  # Moving objects are numbered from 1.
SPURIOUS_OBJECT_ID = -1  # Of a return that is a mirror image

_CAP_TOLERANCE = 1e-6  # Rounding error of z on a cap of the unit cylinder or cone


@dataclass(frozen=True, eq=False)
class Solid:
    """A primitive with its pose, size and material.

    Attributes:
        intersector: Defines the unit shape.
        parent_from_solid: (4, 4) transform to the frame of its object or of the world, in metres.
        size: (3,) full extents along its own axes, in metres.
        penetration_depth: Mean distance that a ray travels inside it, in metres. It models foliage.
        dropout_probability: Probability that a hit gives no return. It models dark paint and glass.
        object_id: The moving object that it belongs to, or `STATIC_OBJECT_ID`.
        colour: The mean albedo.
        texture_contrast: Amplitude of the texture that modulates `colour`; 0 is untextured.
        texture_frequency: A factor on the spatial frequencies of that texture.
    """

    intersector: RayIntersector
    parent_from_solid: Pose
    size: Vector
    penetration_depth: float = 0.0
    dropout_probability: float = 0.0
    object_id: int = STATIC_OBJECT_ID
    colour: Colour = (0.6, 0.6, 0.6)
    texture_contrast: float = 0.0
    texture_frequency: float = 1.0

    def with_parent_pose(self, world_from_parent: Pose, object_id: int = STATIC_OBJECT_ID) -> Solid:
        """Return a copy in the world frame that belongs to `object_id`."""
        world_from_solid = world_from_parent @ self.parent_from_solid
        return replace(self, parent_from_solid=world_from_solid, object_id=object_id)

    def with_colour(self, colour: Colour, texture_contrast: float = 0.0) -> Solid:
        """Return a copy with another colour and texture."""
        return replace(self, colour=colour, texture_contrast=texture_contrast)


def make_solid(
    intersector: RayIntersector,
    centre: ArrayLike,
    size: ArrayLike,
    *,
    penetration_depth: float = 0.0,
    dropout_probability: float = 0.0,
) -> Solid:
    """Return an axis-aligned solid. `centre` and `size` are (3,) metres in its parent's frame."""
    extents = np.asarray(size, float)
    return Solid(intersector, make_pose(centre), extents, penetration_depth, dropout_probability)


def build_limb(start: ArrayLike, end: ArrayLike, diameter: float) -> list[Solid]:
    """Return a cylinder from the (3,) joint `start` to the joint `end`, and a sphere at `end`, in metres."""
    axis = np.subtract(end, start)
    length = float(np.linalg.norm(axis))
    parent_from_cylinder = make_level_pose(np.add(start, axis / 2), axis / length)
    cylinder = Solid(intersect_cylinder, parent_from_cylinder, np.array([diameter, diameter, length]))
    return [cylinder, make_solid(intersect_sphere, end, [diameter] * 3)]


def get_object_ids(solids: Sequence[Solid], solid_indices: Indices) -> IntArray:
    """Return the `object_id` of the solid at each of `solid_indices`, in the same shape."""
    return np.array([solid.object_id for solid in solids])[solid_indices]


def cast_rays(
    solids: Sequence[Solid], origins: Points, directions: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, Indices]:
    """Find the first return of each ray, for P packets of R rays.

    The rays of a packet must be coplanar, as a LiDAR's column is. A solid is culled for the whole packet if
    its bounding sphere does not reach that plane.

    Args:
        solids: In the world frame.
        origins: (P, 3) metres in the world frame, one for each packet.
        directions: (P, R, 3) in the world frame.
        rng: Samples penetration depths and dropouts.

    Returns:
        ranges: (P, R) multiples of each direction, so metres for unit vectors. Infinite for no return.
        solid_indices: (P, R) indices into `solids`, valid where the range is finite.
    """
    plane_normals = np.cross(directions[:, 0], directions[:, -1])
    plane_normals /= np.linalg.norm(plane_normals, axis=1, keepdims=True)
    plane_offsets = (origins * plane_normals).sum(axis=1)
    centres = np.reshape([solid.parent_from_solid[:3, 3] for solid in solids], (-1, 3))
    radii = np.array([math.hypot(*solid.size.tolist()) / 2 for solid in solids])
    distances = centres @ plane_normals.T
    distances -= plane_offsets
    pairs = np.flatnonzero(np.abs(distances, out=distances) < radii[:, None])
    ranges, solid_indices = _find_nearest_hits(solids, *divmod(pairs, len(origins)), origins, directions, rng)
    _apply_dropouts(solids, ranges, solid_indices, rng)
    return ranges, solid_indices


def cast_scattered_rays(
    solids: Sequence[Solid], origin: Vector, directions: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, Indices]:
    """Like `cast_rays`, for (N, 3) unit `directions` in any order from one `origin`. Results are (N,)."""
    azimuths = np.arctan2(directions[:, 1], directions[:, 0])
    order = np.argsort(azimuths, kind="stable")
    sorted_azimuths = np.concatenate([azimuths[order] + turn * 2 * np.pi for turn in (-1, 0, 1)])
    order = np.tile(order, 3)
    rays_by_solid = []
    for solid in solids:
        # Cull by the azimuths of the solid's bounding sphere, and then by its cone.
        centre = solid.parent_from_solid[:3, 3] - origin
        radius, horizontal_distance = np.linalg.norm(solid.size) / 2, np.hypot(*centre[:2])
        half_angle = np.arcsin(radius / horizontal_distance) if radius < horizontal_distance else np.pi
        start, stop = sorted_azimuths.searchsorted(
            np.arctan2(centre[1], centre[0]) + np.array([-half_angle, half_angle])
        )
        rays = order[start:stop]
        if (squared_tangent := centre @ centre - radius**2) > 0:
            rays = rays[np.einsum("nk,k->n", directions[rays], centre) > squared_tangent**0.5]
        rays_by_solid.append(np.sort(rays))
    pair_solids = np.repeat(np.arange(len(solids)), list(map(len, rays_by_solid)))
    origins = np.broadcast_to(origin, directions.shape)
    ranges, solid_indices = _find_nearest_hits(
        solids, pair_solids, np.concatenate(rays_by_solid), origins, directions[:, None], rng
    )
    _apply_dropouts(solids, ranges, solid_indices, rng)
    return ranges[:, 0], solid_indices[:, 0]


def find_blocked_rays(
    solids: Sequence[Solid], rays_by_solid: Sequence[Indices], origins: Points, direction: Vector
) -> BoolArray:
    """Return (N,): whether the ray from each of (N, 3) `origins` along one `direction` enters a solid.

    Each solid is tested only against its indices in `rays_by_solid`.
    """
    pair_solids = np.repeat(np.arange(len(solids)), list(map(len, rays_by_solid)))
    directions = np.broadcast_to(direction, (len(origins), 1, 3))
    ranges, _ = _find_nearest_hits(
        solids, pair_solids, np.concatenate(rays_by_solid), origins, directions, None
    )
    return np.isfinite(ranges[:, 0])


def compute_solid_normals(solids: Sequence[Solid], solid_indices: Indices, points: Points) -> Normals:
    """Return (N, 3) outward unit normals at (N, 3) points on the indexed solids, in the world frame."""
    normals = np.zeros_like(points)
    for index in np.flatnonzero(np.bincount(solid_indices)).tolist():
        solid = solids[index]
        rows = np.flatnonzero(solid_indices == index)
        unit_basis = _compute_unit_basis(solid)
        unit_points = (points.take(rows, axis=0) - solid.parent_from_solid[:3, 3]) @ unit_basis
        normals[rows] = _compute_unit_shape_normals(solid.intersector, unit_points) @ unit_basis.T
    return normalise_vectors(normals)


def normalise_vectors(vectors: FloatArray) -> FloatArray:
    """Return (..., 3) `vectors` at unit length. It is faster than with `np.linalg.norm`."""
    return vectors / np.sqrt(np.einsum("...k,...k->...", vectors, vectors))[..., None]


def _compute_unit_basis(solid: Solid) -> FloatArray:
    """Return the (3, 3) matrix that maps row vectors from the parent's frame to that of the unit shape."""
    return solid.parent_from_solid[:3, :3] / (solid.size / 2)


def _find_nearest_hits(
    solids: Sequence[Solid],
    pair_solids: Indices,
    pair_packets: Indices,
    origins: Points,
    directions: FloatArray,
    rng: np.random.Generator | None,
) -> tuple[FloatArray, Indices]:
    """Like `cast_rays` without dropouts, for the (K,) pairs of a solid and a packet that were not culled.

    If `rng` is None, no ray penetrates a solid.
    """
    packet_count, packet_size, _ = directions.shape
    poses = np.reshape([solid.parent_from_solid for solid in solids], (-1, 4, 4))
    half_sizes = np.reshape([solid.size for solid in solids], (-1, 1, 3)) / 2

    pair_penetrations = np.zeros(len(pair_solids), np.intp)
    penetrations = np.zeros((1, packet_size))  # Row 0 serves all opaque solids.
    if rng:
        mean_depths = np.array([solid.penetration_depth for solid in solids])[pair_solids]
        pairs = np.flatnonzero(mean_depths > 0)
        pair_penetrations[pairs] = np.arange(1, len(pairs) + 1)
        depths = mean_depths[pairs, None] * rng.standard_exponential((len(pairs), packet_size))
        penetrations = np.concatenate([penetrations, depths])

    ranges = np.full((packet_count, packet_size), np.inf)
    solid_indices = np.zeros(ranges.shape, np.intp)
    update_nearest_hits(
        np.array([INTERSECTORS.index(solid.intersector) for solid in solids], np.intp),
        poses[:, :3, :3] / half_sizes,
        poses[:, :3, 3].copy(),
        pair_solids,
        pair_packets,
        pair_penetrations,
        penetrations,
        np.array(origins, float, order="C"),
        np.require(directions.swapaxes(1, 2), float, ["C", "W"]),
        ranges,
        solid_indices,
        np.empty((3, packet_size)),
    )
    return ranges, solid_indices


def _apply_dropouts(
    solids: Sequence[Solid], ranges: FloatArray, solid_indices: Indices, rng: np.random.Generator
) -> None:
    """Set each of `ranges` to infinity with the dropout probability of its solid."""
    probabilities = np.array([solid.dropout_probability for solid in solids])
    samples = rng.random(ranges.shape)  # In any case, so that later samples do not depend on the materials
    if probabilities.any():
        ranges[samples < probabilities[solid_indices]] = np.inf


def _compute_unit_shape_normals(intersector: RayIntersector, points: FloatArray) -> FloatArray:
    """Return (N, 3) outward normals, not normalised, at points on a unit shape."""
    if intersector is intersect_sphere:
        return points
    face_normals = points * (np.abs(points) == reduce(np.maximum, np.abs(points).T)[:, None])
    if intersector is intersect_box:
        return face_normals
    slope_squared = CONE_SLOPE_SQUARED if intersector is intersect_cone else 0.0
    lateral_normals = points * [1, 1, 0] + (1 - points) * [0, 0, slope_squared]
    is_on_cap = np.abs(points[:, 2:]) > 1 - _CAP_TOLERANCE
    return np.where(is_on_cap, face_normals, lateral_normals)

"""Intersections of rays with the unit shapes, and the kernel that finds each ray's nearest hit.

A `RayIntersector` takes the origin and the direction of a ray in the frame of its unit shape.
It returns the ray parameters at entry and at exit. The ray misses unless entry < exit.
"""

from collections.abc import Callable

import numpy as np

from movesift.runtime.arrays import FloatArray, Indices
from movesift.runtime.jit import inline, kernel

type Triple = tuple[float, float, float]
type RayInterval = tuple[float, float]
type RayIntersector = Callable[[Triple, Triple], RayInterval]

CONE_SLOPE_SQUARED = 0.25  # The unit cone's lateral surface is x^2 + y^2 = (z - 1)^2 / 4.
_EPSILON = 1e-30  # Avoids a division by zero for a ray that is parallel to an axis


@inline
def _clip_to_slab(interval: RayInterval, origin: float, direction: float) -> RayInterval:
    """Restrict `interval` to where one coordinate of the ray is within [-1, 1]."""
    reciprocal = 1 / (direction if direction != 0 else _EPSILON)
    midpoint, half_length = -origin * reciprocal, abs(reciprocal)
    return max(interval[0], midpoint - half_length), min(interval[1], midpoint + half_length)


@inline
def _intersect_quadric(origin: Triple, direction: Triple, z_weight: float, level: float) -> RayInterval:
    """Return both ray parameters at which x^2 + y^2 + `z_weight` z^2 = `level`. They are equal on a miss."""
    (x, y, z), (dx, dy, dz) = origin, direction
    a = dx * dx + dy * dy + z_weight * dz * dz + _EPSILON
    midpoint = -(x * dx + y * dy + z_weight * z * dz) / a
    c = x * x + y * y + z_weight * z * z - level
    half_length = np.sqrt(max(midpoint * midpoint - c / a, 0.0))
    return midpoint - half_length, midpoint + half_length


@inline
def intersect_box(origin: Triple, direction: Triple) -> RayInterval:
    """Intersect a ray with the cube [-1, 1]^3, by the slab method."""
    x_interval = _clip_to_slab((-np.inf, np.inf), origin[0], direction[0])
    return _clip_to_slab(_clip_to_slab(x_interval, origin[1], direction[1]), origin[2], direction[2])


@inline
def intersect_sphere(origin: Triple, direction: Triple) -> RayInterval:
    """Intersect a ray with the unit sphere."""
    return _intersect_quadric(origin, direction, 1.0, 1.0)


@inline
def intersect_cylinder(origin: Triple, direction: Triple) -> RayInterval:
    """Intersect a ray with the cylinder along z that is inscribed in the cube [-1, 1]^3."""
    return _clip_to_slab(_intersect_quadric(origin, direction, 0.0, 1.0), origin[2], direction[2])


@inline
def intersect_cone(origin: Triple, direction: Triple) -> RayInterval:
    """Intersect a ray with the cone that has its apex at (0, 0, 1) and a base of radius 1 at z = -1."""
    (x, y, z), (dx, dy, dz) = origin, direction
    near, far = _intersect_quadric((x, y, z - 1), direction, -CONE_SLOPE_SQUARED, 0.0)
    # A ray that is steeper than the lateral surface crosses each nappe once, so its interval is unbounded.
    if dx * dx + dy * dy < CONE_SLOPE_SQUARED * dz * dz:
        near, far = (far, np.inf) if dz < 0 else (-np.inf, near)
    return _clip_to_slab((near, far), z, dz)


# A kernel is given a shape as an index into this tuple.
INTERSECTORS = (intersect_box, intersect_sphere, intersect_cylinder, intersect_cone)


@inline
def _intersect_packet(intersector: RayIntersector, origin: Triple, buffer: FloatArray) -> None:
    """Replace the (3, R) directions in `buffer` with the entries in row 0 and the exits in row 1."""
    for ray in range(buffer.shape[1]):
        buffer[0, ray], buffer[1, ray] = intersector(origin, (buffer[0, ray], buffer[1, ray], buffer[2, ray]))


@kernel
def update_nearest_hits(
    shape_indices: Indices,
    unit_bases: FloatArray,
    centres: FloatArray,
    pair_solids: Indices,
    pair_packets: Indices,
    pair_penetrations: Indices,
    penetrations: FloatArray,
    origins: FloatArray,
    directions: FloatArray,
    ranges: FloatArray,
    solid_indices: Indices,
    buffer: FloatArray,
) -> None:
    """Intersect K pairs of one of S solids and one of P packets of R rays, and record each ray's nearest hit.

    Args:
        shape_indices: (S,) into `INTERSECTORS`.
        unit_bases: (S, 3, 3) map row vectors from the world frame to that of the unit shape.
        centres: (S, 3) in the world frame.
        pair_solids: (K,) indices of the solids.
        pair_packets: (K,) indices of the packets.
        pair_penetrations: (K,) row indices into `penetrations`.
        penetrations: (M, R): how far each ray travels inside the solid before it returns.
        origins: (P, 3) in the world frame.
        directions: (P, 3, R) in the world frame.
        ranges: (P, R), updated in place.
        solid_indices: (P, R), updated in place.
        buffer: (3, R) scratch space.
    """
    packet_size = ranges.shape[1]
    for pair in range(len(pair_solids)):
        solid, packet, penetration_row = pair_solids[pair], pair_packets[pair], pair_penetrations[pair]
        shape_index = shape_indices[solid]
        xx, xy, xz = unit_bases[solid, 0, 0], unit_bases[solid, 0, 1], unit_bases[solid, 0, 2]
        yx, yy, yz = unit_bases[solid, 1, 0], unit_bases[solid, 1, 1], unit_bases[solid, 1, 2]
        zx, zy, zz = unit_bases[solid, 2, 0], unit_bases[solid, 2, 1], unit_bases[solid, 2, 2]
        x = origins[packet, 0] - centres[solid, 0]
        y = origins[packet, 1] - centres[solid, 1]
        z = origins[packet, 2] - centres[solid, 2]
        origin = x * xx + y * yx + z * zx, x * xy + y * yy + z * zy, x * xz + y * yz + z * zz
        # Separate passes, without a branch on the shape inside them, vectorise.
        for ray in range(packet_size):
            x, y, z = directions[packet, 0, ray], directions[packet, 1, ray], directions[packet, 2, ray]
            buffer[0, ray] = x * xx + y * yx + z * zx
            buffer[1, ray] = x * xy + y * yy + z * zy
            buffer[2, ray] = x * xz + y * yz + z * zz
        if shape_index == 0:
            _intersect_packet(intersect_box, origin, buffer)
        elif shape_index == 1:
            _intersect_packet(intersect_sphere, origin, buffer)
        elif shape_index == 2:
            _intersect_packet(intersect_cylinder, origin, buffer)
        else:
            _intersect_packet(intersect_cone, origin, buffer)
        for ray in range(packet_size):
            entry, exit_ = buffer[0, ray], buffer[1, ray]
            hit_range = entry + penetrations[penetration_row, ray]
            if (entry > 0) & (hit_range < exit_) & (hit_range < ranges[packet, ray]):
                ranges[packet, ray] = hit_range
                solid_indices[packet, ray] = solid

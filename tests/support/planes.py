"""Analytic depth images for the unit tests of `movesift.rigid`."""

import numpy as np

from movesift.geometry.camera import Intrinsics
from movesift.rigid.labelling.surfels import OctreeResolution
from movesift.rigid.registration.pyramid import build_pyramid

FRAME_SHAPE = (480, 640)
LEVEL_SHAPE = (240, 320)  # Of pyramid level 0
INTRINSICS = Intrinsics(500, 560, 322, 236)
RESOLUTION = OctreeResolution(min_cell_size=0.00625, depth_coefficient=0.016, depth_exponent=1)


def render_plane(normal=(0, 0, -1), distance=1.5):
    """Return the depth image of the points p with normal . p = -distance."""
    rays = INTRINSICS.backproject_image(np.ones(FRAME_SHAPE, "f4"))
    return (-distance / (rays @ normal)).astype("f4")


def build_wall_pyramid(distance=1.5, grey=None):
    """Return the pyramid of a wall that faces the camera. `grey` is a scalar or an image, from 0 to 255."""
    colour = None if grey is None else np.dstack([np.broadcast_to(grey, FRAME_SHAPE)] * 3).astype("u1")
    return build_pyramid(render_plane(distance=distance), colour, INTRINSICS)


def build_crease_pyramid(*, is_convex):
    """Return the pyramid of two planes that meet at column 161 of level 0, in the interior of a cell."""
    combine = np.maximum if is_convex else np.minimum
    depth = combine(render_plane([0.6, 0, -0.8]), render_plane([-0.6, 0, -0.8]))
    return build_pyramid(depth, None, INTRINSICS._replace(cx=327))

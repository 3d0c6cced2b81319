"""Registering colour to depth, for a colour camera that has another position or resolution."""

import numpy as np

from movesift.geometry.camera import ColourCamera, Intrinsics
from movesift.runtime.arrays import ColourImage, DepthImage, FloatArray
from movesift.runtime.jit import kernel

_FILL_VALUE = 128  # Outside the colour camera's view. Uniform grey has no gradient to bias an alignment.


def register_colour(
    colour: ColourImage, colour_camera: ColourCamera, depth: DepthImage, depth_intrinsics: Intrinsics
) -> ColourImage:
    """Return the (H, W, 3) colour of each pixel of `depth`. A pixel without depth is at infinity."""
    projection = colour_camera.intrinsics.to_matrix() @ colour_camera.colour_from_depth[:3]
    projection[:, :3] = projection[:, :3] @ np.linalg.inv(depth_intrinsics.to_matrix())
    registered = np.full((*depth.shape, 3), _FILL_VALUE, np.uint8)
    _warp_colour(np.array(colour), projection.astype(np.float32).ravel(), depth, registered)
    return registered


@kernel
def _warp_colour(
    colour: ColourImage, projection: FloatArray, depth: DepthImage, registered: ColourImage
) -> None:
    """`projection` is the flattened 3x4 map from (x, y, 1, 1 / depth) to a homogeneous colour pixel."""
    ux, uy, u1, ut, vx, vy, v1, vt, wx, wy, w1, wt = projection
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            inverse_depth = 1 / depth[y, x] if depth[y, x] > 0 else 0.0
            scale = 1 / (wx * x + wy * y + w1 + wt * inverse_depth)
            u = (ux * x + uy * y + u1 + ut * inverse_depth) * scale + 0.5
            v = (vx * x + vy * y + v1 + vt * inverse_depth) * scale + 0.5
            if scale > 0 and 0 <= u < colour.shape[1] and 0 <= v < colour.shape[0]:
                for channel in range(3):
                    registered[y, x, channel] = colour[np.uint32(v), np.uint32(u), channel]

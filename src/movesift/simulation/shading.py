"""The colour image of a simulated camera: procedural textures, Lambertian shading and noise."""

from collections.abc import Sequence

import numpy as np

from movesift.geometry.poses import invert_pose, make_level_pose
from movesift.runtime.arrays import BoolArray, ColourImage, FloatArray, IntArray, Poses
from movesift.runtime.jit import inline, strict_kernel
from movesift.simulation.config import DepthCameraConfig
from movesift.simulation.intersections import Triple
from movesift.simulation.primitives import STATIC_OBJECT_ID, Solid, find_blocked_rays

_LIGHT_DIRECTION = np.array([-0.4, 0.3, 0.866])  # Towards the light, in the world frame
_SHADOW_BIAS_M = 1e-4  # Rounding would otherwise let a surface shadow itself.
_TEXTURE_BATCH_SIZE = 4096  # Pixels whose sinusoids fit in the L2 cache

# Nine sinusoids in rising order of expected frequency. Each row is a wave vector in rad/m, and a phase.
_TEXTURE_WAVES = np.random.default_rng(0).normal(size=(9, 4)) * np.geomspace(8, 45, 9)[:, None]
_WAVE_COUNT = len(_TEXTURE_WAVES)


def render_colour(
    solids: Sequence[Solid],
    solid_indices: IntArray,
    points: FloatArray,
    normals: FloatArray,
    rng: np.random.Generator,
    config: DepthCameraConfig,
    *,
    has_shadows: bool = False,
) -> ColourImage:
    """Return the (H, W, 3) RGB image of the visible surfaces.

    Args:
        solids: In the world frame.
        solid_indices: (H, W) index of the solid at each pixel.
        points: (3, H, W) surface points, in metres in the world frame.
        normals: (3, H, W) unit normals in the world frame.
        has_shadows: Whether moving solids block the diffuse light.
    """
    points = points.reshape(3, -1)
    light_cosines = np.einsum("k,kn->n", _LIGHT_DIRECTION, normals.reshape(3, -1))
    if has_shadows:
        np.minimum(light_cosines, 0, out=light_cosines, where=_find_shadowed_points(solids, points))
    illumination = config.ambient_intensity + config.diffuse_intensity * light_cosines

    # A texture is defined in its solid's frame, so it moves with the solid.
    solid_from_world = np.array([invert_pose(solid.parent_from_solid) for solid in solids])
    waves = _compute_texture_waves(solids)
    materials = np.array([(*solid.colour, solid.texture_contrast) for solid in solids], np.float32)
    image = np.empty((*solid_indices.shape, 3), np.uint8)
    for start in range(0, solid_indices.size, _TEXTURE_BATCH_SIZE):
        batch = slice(start, start + _TEXTURE_BATCH_SIZE)
        indices = solid_indices.ravel()[batch]
        sinusoids = np.empty((_WAVE_COUNT, len(indices)), np.float32)
        _compute_texture_phases(solid_from_world, waves, indices, points, start, sinusoids)
        np.sin(sinusoids, out=sinusoids)  # NumPy's is vectorised, and Numba's is not.
        noise = config.colour_noise_std * rng.standard_normal((len(indices), 3))
        _shade_pixels(materials, indices, sinusoids, illumination[batch], noise, image.reshape(-1, 3)[batch])
    return image


def _find_shadowed_points(solids: Sequence[Solid], points: FloatArray) -> BoolArray:
    """Return (N,): whether a moving solid is between each of the (3, N) `points` and the light."""
    is_shadowed = np.zeros(points.shape[1], bool)
    moving_solids = [solid for solid in solids if solid.object_id != STATIC_OBJECT_ID]
    if not moving_solids:
        return is_shadowed
    # Seen from the light, a shadow is within its solid's bounding circle.
    light_frame = make_level_pose(np.zeros(3), _LIGHT_DIRECTION)[:3, :2]
    centres = np.array([solid.parent_from_solid[:3, 3] for solid in moving_solids]) @ light_frame
    radii = np.linalg.norm([solid.size for solid in moving_solids], axis=1, keepdims=True) / 2
    (min_x, min_y), (max_x, max_y) = (centres - radii).min(axis=0), (centres + radii).max(axis=0)
    x, y = np.einsum("kj,kn->jn", light_frame, points)
    candidates = np.flatnonzero((min_x < x) & (x < max_x) & (min_y < y) & (y < max_y))
    x, y = x[candidates], y[candidates]
    rays_by_solid = [
        np.flatnonzero((x - centre_x) ** 2 + (y - centre_y) ** 2 < radius**2)
        for (centre_x, centre_y), radius in zip(centres, radii, strict=True)
    ]
    origins = points.take(candidates, axis=1).T + _SHADOW_BIAS_M * _LIGHT_DIRECTION
    is_shadowed[candidates] = find_blocked_rays(moving_solids, rays_by_solid, origins, _LIGHT_DIRECTION)
    return is_shadowed


def _compute_texture_waves(solids: Sequence[Solid]) -> FloatArray:
    """Return (S, 9, 4) float32 `_TEXTURE_WAVES`: coarser on solids over 1 m, with other phases on each."""
    scales = np.array([max(1, float(solid.size.max()) ** 0.6) for solid in solids], np.float32)
    factors = [[solid.texture_frequency] * 3 + [index + 1] for index, solid in enumerate(solids)]
    return _TEXTURE_WAVES.astype(np.float32) / scales[:, None, None] * np.array(factors, np.float32)[:, None]


@strict_kernel
def _compute_texture_phases(
    solid_from_world: Poses,
    waves: FloatArray,
    solid_indices: IntArray,
    points: FloatArray,
    start: int,
    phases: FloatArray,
) -> None:
    """Fill the (9, B) `phases` of the B `points` from index `start`, which are on the (B,) indexed solids."""
    for pixel in range(len(solid_indices)):
        solid = solid_indices[pixel]
        world_point = points[0, start + pixel], points[1, start + pixel], points[2, start + pixel]
        x = _transform_coordinate(solid_from_world, solid, 0, world_point)
        y = _transform_coordinate(solid_from_world, solid, 1, world_point)
        z = _transform_coordinate(solid_from_world, solid, 2, world_point)
        for wave in range(_WAVE_COUNT):
            phase = waves[solid, wave, 0] * x + waves[solid, wave, 1] * y + waves[solid, wave, 2] * z
            phases[wave, pixel] = phase + waves[solid, wave, 3]


@inline
def _transform_coordinate(poses: Poses, index: int, axis: int, point: Triple) -> np.float32:
    """Return the coordinate `axis` of `point` after the transform `poses[index]`."""
    x, y, z = point
    rotated = poses[index, axis, 0] * x + poses[index, axis, 1] * y + poses[index, axis, 2] * z
    return np.float32(rotated + poses[index, axis, 3])


@strict_kernel
def _shade_pixels(
    materials: FloatArray,
    solid_indices: IntArray,
    sinusoids: FloatArray,
    illumination: FloatArray,
    noise: FloatArray,
    colours: ColourImage,
) -> None:
    """Fill the (B, 3) `colours`. Each of the (S, 4) `materials` is a mean albedo and a texture contrast."""
    for pixel in range(len(solid_indices)):
        solid = solid_indices[pixel]
        luminance = np.float32(0)
        for wave in range(4, _WAVE_COUNT):
            luminance += sinusoids[wave, pixel]
        for channel in range(3):
            chroma = sinusoids[channel, pixel] + sinusoids[channel + 3, pixel] + sinusoids[channel + 6, pixel]
            texture = chroma / np.float32(4) + luminance / np.float32(6)
            albedo = materials[solid, channel] * (np.float32(1) + materials[solid, 3] * texture)
            value = noise[pixel, channel] + 255 * (albedo * illumination[pixel])
            colours[pixel, channel] = min(max(value, 0.0), 255.0)

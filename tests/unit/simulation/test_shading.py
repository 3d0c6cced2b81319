"""The colour image, against plain NumPy."""

from dataclasses import replace

import numpy as np

from movesift.simulation import shading
from movesift.simulation.config import DEFAULT_DEPTH_CAMERA_CONFIG as CONFIG
from movesift.simulation.primitives import intersect_box, make_solid


def test_each_pixel_has_the_textured_and_lit_colour_of_its_solid(rng):
    plain = make_solid(intersect_box, (0, 0, 0), (1, 1, 1)).with_colour((0.2, 0.4, 2))
    textured = make_solid(intersect_box, (1, 2, 3), (1, 1, 1)).with_colour((0.5, 0.3, 0.1), 0.8)
    solid_indices = rng.integers(2, size=(60, 80))  # More than one batch
    points, normals = rng.uniform(-1, 1, (2, 3, 60, 80))
    config = replace(CONFIG, colour_noise_std=0)
    image = shading.render_colour([plain, textured], solid_indices, points, normals, rng, config)

    local_points, waves = np.moveaxis(points, 0, -1) - (1, 2, 3), shading._TEXTURE_WAVES
    sinusoids = np.sin(local_points @ waves[:, :3].T + 2 * waves[:, 3])
    texture = sinusoids.reshape(60, 80, 3, 3).sum(axis=2) / 4 + sinusoids[..., 4:].sum(axis=2)[..., None] / 6
    albedo = np.where(solid_indices[..., None], textured.colour * (1 + 0.8 * texture), plain.colour)
    light_cosines = np.tensordot(shading._LIGHT_DIRECTION, normals, 1)[..., None]
    expected = 255 * albedo * (config.ambient_intensity + config.diffuse_intensity * light_cosines)
    np.testing.assert_allclose(image + 0.5, expected.clip(0, 255), atol=0.52)

"""RGB-D pyramids against analytic scenes."""

import numpy as np
import pytest

from movesift.rigid.registration.pyramid import (
    DEPTH_CHANNEL,
    LUMINANCE_CHANNEL,
    NORMAL_CHANNEL,
    build_pyramid,
)
from tests.support.planes import FRAME_SHAPE, INTRINSICS, render_plane


def test_every_level_preserves_a_plane_and_its_normal():
    normal = np.array([0.36, -0.48, -0.8])
    levels = build_pyramid(render_plane(normal), None, INTRINSICS).levels
    assert [level.pixels.shape[:2] for level in levels] == [(240, 320), (120, 160), (60, 80), (30, 40)]
    for pixels, intrinsics in levels:
        points = intrinsics.backproject_image(pixels[..., DEPTH_CHANNEL])
        np.testing.assert_allclose(points @ normal, -1.5, atol=1e-4)
        assert np.abs(pixels[..., NORMAL_CHANNEL : NORMAL_CHANNEL + 3] - normal).max() < 1e-3


def test_luminance_is_the_blurred_block_mean(rng):
    colour = rng.integers(256, size=(*FRAME_SHAPE, 3), dtype="u1")
    pixels = build_pyramid(render_plane(), colour, INTRINSICS).levels[0].pixels
    means = (colour @ [0.3, 0.5, 0.2] / 255).reshape(240, 2, 320, 2).mean(axis=(1, 3))
    neighbours = means[:-2, 1:-1] + means[2:, 1:-1] + means[1:-1, :-2] + means[1:-1, 2:]
    expected = means[1:-1, 1:-1] / 2 + neighbours / 8
    np.testing.assert_allclose(pixels[1:-1, 1:-1, LUMINANCE_CHANNEL], expected, atol=1e-5)


def test_no_level_averages_across_a_depth_edge():
    depth = np.full(FRAME_SHAPE, 2, "f4")
    depth[101:303, 205:421] = 1
    depth[:7] = 0
    for level in build_pyramid(depth, None, INTRINSICS).levels:
        assert set(np.unique(level.pixels[..., DEPTH_CHANNEL])) <= {0, 1, 2}


@pytest.mark.parametrize(
    ("distance", "noise_at_1_m", "expected"),
    [(1, 0.002, 0.002), (3, 0.002, 0.002), (1, 0, 3e-4), (0, 0, 3e-4)],
    ids=["near", "far", "noise-free", "no depth"],
)
def test_depth_noise_is_estimated_at_one_metre(rng, distance, noise_at_1_m, expected):
    depth = rng.normal(distance, noise_at_1_m * distance**2, FRAME_SHAPE).astype("f4")
    assert build_pyramid(depth, None, INTRINSICS).depth_noise == pytest.approx(expected, rel=0.1)

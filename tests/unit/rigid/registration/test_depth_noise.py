import numpy as np
import pytest

from movesift.rigid.registration.depth_noise import DepthNoise, update_depth_noise
from movesift.rigid.registration.pyramid import build_pyramid
from tests.support.planes import FRAME_SHAPE, INTRINSICS, LEVEL_SHAPE, render_plane

ROWS, COLUMNS = np.indices(FRAME_SHAPE)


def measure_noise(earlier_depth, depth):
    earlier, current = (
        build_pyramid(image.astype("f4"), None, INTRINSICS) for image in (earlier_depth, depth)
    )
    return update_depth_noise(DepthNoise(), earlier, np.ones(LEVEL_SHAPE, bool), current, np.eye(4)), current


def test_waves_that_one_image_does_not_show_are_measured():
    wall = render_plane(distance=1)
    noise, pyramid = measure_noise(wall, wall + 0.005 * np.sin(COLUMNS / 29))
    assert pyramid.depth_noise < 0.0005
    assert noise.apply_to(pyramid).depth_noise == pytest.approx(0.004, rel=0.2)


def test_noise_that_does_not_vanish_near_the_camera_gives_a_floor():
    depth = np.where(ROWS < 320, 2.0, 0.4)
    noise, _ = measure_noise(depth, depth + 0.0006)
    assert noise.floor == pytest.approx(0.001, rel=0.1)


def test_a_mover_in_half_of_the_image_is_not_noise():
    wall = render_plane(distance=1)
    assert measure_noise(wall, wall - 0.1 * (COLUMNS < 320))[0].coefficient == 0

import numpy as np
import pytest

from movesift.rigid.tracks.config import StillnessConfig
from movesift.rigid.tracks.stillness import create_anchor, is_image_still
from tests.support.planes import FRAME_SHAPE, build_wall_pyramid

CONFIG = StillnessConfig()
ROWS, COLUMNS = np.indices(FRAME_SHAPE)


def render_texture(shift_px=0):
    return 120 + 40 * np.sin((COLUMNS - shift_px) / 5) + 40 * np.sin(ROWS / 6)


@pytest.mark.parametrize(
    ("grey", "expected"),
    [
        pytest.param(render_texture(), True, id="unchanged"),
        pytest.param(255 * (render_texture() / 255) ** 0.6, True, id="another exposure"),
        pytest.param(render_texture(7 * (COLUMNS > 220)), True, id="a mover covers two thirds"),
        pytest.param(render_texture(1), False, id="a pan of one pixel"),
    ],
)
def test_is_image_still(grey, expected):
    anchor = create_anchor(build_wall_pyramid(grey=render_texture()), np.eye(4), CONFIG)
    assert is_image_still(anchor, build_wall_pyramid(grey=grey), CONFIG) is expected


def test_stripes_do_not_show_that_a_camera_is_fixed():
    stripes = build_wall_pyramid(grey=120 + 60 * np.sin(ROWS / 6))
    assert not is_image_still(create_anchor(stripes, np.eye(4), CONFIG), stripes, CONFIG)

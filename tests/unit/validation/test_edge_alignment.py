import numpy as np
import pytest

from movesift import Frame
from movesift.validation.config import ColourValidationConfig
from movesift.validation.edge_alignment import IDENTITY_WARP, Warp, extract_edges, search_shift


@pytest.mark.parametrize(("shift_x", "shift_y"), [(0, 0), (7, -4)])
def test_shift_between_colour_and_depth_is_recovered(shift_x, shift_y):
    is_foreground = np.zeros((120, 160), bool)
    is_foreground[30:80, 50:110] = True
    colour = np.roll(is_foreground, (shift_y, shift_x), (0, 1))[..., None] * np.full(3, 200, np.uint8)
    frame = Frame(depth=np.where(is_foreground, 1.0, 2.0), colour=colour, intrinsics=(130, 130, 80, 60))
    warp, _ = search_shift([extract_edges(frame, 160, ColourValidationConfig())], IDENTITY_WARP)
    assert warp == Warp(shift_x=shift_x, shift_y=shift_y)

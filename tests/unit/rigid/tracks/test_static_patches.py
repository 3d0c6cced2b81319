"""A fixed camera in front of a wall at 1 m, on which a square changes."""

import numpy as np
import pytest

from movesift import BodyTracker, Frame
from movesift.geometry.camera import Intrinsics

SQUARE = np.s_[50:100, 70:120]
CORNER = np.s_[80:, :70]


def render_frame(region=SQUARE, *, colour=None, depth=1.0):
    rows, columns = np.mgrid[:150, :200]
    luminance = 150 + 40 * np.sin(columns / 4) * np.sin(rows / 5)
    colours, depths = np.repeat(luminance[..., None], 3, axis=2), np.ones((150, 200), np.float32)
    colours[region] *= colour or 1
    depths[region] = depth
    return Frame(depth=depths, colour=colours.astype(np.uint8), intrinsics=Intrinsics(200, 200, 99.5, 74.5))


def compute_moving_fraction(frames, region):
    tracker = BodyTracker()
    masks = [tracker.push(frame).mask for frame in frames]
    return np.mean(masks[-1][region] > 1)


@pytest.mark.parametrize("region", [SQUARE, CORNER], ids=["square", "corner"])
def test_a_deep_coloured_shadow_is_static(region):
    frames = [render_frame()] * 3 + [render_frame(region, colour=(0.5, 0.3, 0.2))]
    assert compute_moving_fraction(frames, region) == 0


def test_what_an_occluder_without_depth_uncovers_is_static():
    frames = [render_frame(CORNER, colour=(0.5, 0.3, 0.2), depth=0)] * 3 + [render_frame()]
    assert compute_moving_fraction(frames, CORNER) == 0


def test_an_object_of_the_same_colour_in_front_of_the_wall_moves():
    frames = [render_frame()] * 3 + [render_frame(colour=(0.5, 0.3, 0.2), depth=0.8)]
    assert compute_moving_fraction(frames, SQUARE) > 0.95


def test_the_shadow_of_a_mover_that_touches_the_wall_is_static():
    depths = 1 - 0.3 * np.maximum(1 - np.arange(110) / 70, 0) ** 2  # The mover curves into the wall.
    frames = [render_frame()] * 3 + [render_frame(np.s_[90:, :110], colour=(0.5, 0.3, 0.2), depth=depths)]
    assert compute_moving_fraction(frames, np.s_[95:, 75:105]) == 0
    assert compute_moving_fraction(frames, np.s_[95:, :20]) > 0.95

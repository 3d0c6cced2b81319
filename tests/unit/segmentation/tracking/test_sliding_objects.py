"""Panels that slide in their own plane."""

import numpy as np
import pytest

from movesift.segmentation.tracking.accumulation import AccumulatedCloud, Accumulation
from movesift.segmentation.tracking.config import PanelConfig
from movesift.segmentation.tracking.sliding_objects import detect_sliding_panels

CELL_SIZE = 0.06
FRAME_COUNT = 24


def sample_rectangle(x, y_range, z_range):
    y, z = np.meshgrid(np.arange(*y_range, CELL_SIZE), np.arange(*z_range, CELL_SIZE))
    return np.column_stack([np.full(y.size, x), y.ravel(), z.ravel()])


def detect_panels(frames):
    """Return all points of `frames`, which are one component, and the mask of those on a panel."""
    points = np.concatenate(frames)
    points = (points + np.random.default_rng(0).normal(0, 0.005, points.shape)).astype(np.float32)
    frame_indices = np.repeat(np.arange(len(frames), dtype=np.int32), [len(frame) for frame in frames])
    is_stable = np.ones(len(points), bool)
    cloud = AccumulatedCloud(
        points, points / np.float32(1.5 * CELL_SIZE), points[:, 2], frame_indices, ~is_stable, is_stable
    )
    accumulation = Accumulation(cloud, np.zeros(len(points), np.int32), cloud.select_samples(~is_stable))
    is_panel = np.zeros(len(points), bool)
    for rows in detect_sliding_panels(accumulation, CELL_SIZE, PanelConfig()):
        is_panel[rows] = True
    return points, is_panel


def test_a_panel_is_separated_from_the_wall_behind_it_and_the_rail_above_it():
    fixtures = [sample_rectangle(0.1, (-3, 3), (0, 2.5)), sample_rectangle(0, (-2, 2), (2.0, 2.1))]
    points, is_panel = detect_panels(
        [
            np.concatenate([*fixtures, sample_rectangle(0, (shift, shift + 1), (0, 1.97))])
            for shift in np.linspace(0, 0.5, FRAME_COUNT)
        ]
    )
    expected = (points[:, 0] < 0.05) & (points[:, 2] < 1.97)
    assert not is_panel[~expected].any()
    assert is_panel[expected].mean() > 0.95


@pytest.mark.parametrize("shadow_width", [0.3, 0.8, 1.5])
def test_a_shadow_that_crosses_a_static_board_does_not_move_it(shadow_width):
    board = sample_rectangle(0, (0, 1), (0, 2))
    centres = np.linspace(-shadow_width / 2, 1 + shadow_width / 2, FRAME_COUNT)
    _, is_panel = detect_panels([board[np.abs(board[:, 1] - y) > shadow_width / 2] for y in centres])
    assert not is_panel.any()


def test_range_noise_of_a_wall_does_not_hide_the_ends_of_a_panel(rng):
    def sample_noise():
        return rng.uniform((0, -3, 0), (0, 3, 2), (100, 3))

    panels = [sample_rectangle(0, (shift, shift + 1), (0, 2)) for shift in np.linspace(0, 0.5, FRAME_COUNT)]
    frames = [np.concatenate([panel, sample_noise()]) for panel in panels]
    _, is_panel = detect_panels(frames)
    expected = np.concatenate([np.arange(len(frame)) < len(frame) - 100 for frame in frames])
    assert is_panel[expected].mean() > 0.95

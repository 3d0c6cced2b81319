"""Label placement, rounding and levelling."""

from itertools import combinations

import numpy as np
import pytest

from movesift import simulate
from movesift.report.label_placement import place_labels
from movesift.report.levelling import estimate_level_from_first_camera
from movesift.report.page import format_length, render_table


def test_labels_at_one_anchor_do_not_overlap_or_leave_the_image():
    centres = np.array(place_labels([(5, 100)] * 12, [(20, 15)] * 12, (300, 200)))
    assert all((np.abs(first - second) >= (20, 15)).any() for first, second in combinations(centres, 2))
    assert (centres >= (10, 7.5)).all()


@pytest.mark.parametrize(
    ("metres", "expected"), [(0.0483, "0.05"), (0.999, "1.0"), (4.46, "4.5"), (118.26, "118.3")]
)
def test_lengths_are_rounded_without_exponents(metres, expected):
    assert format_length(metres) == expected


def test_tables_show_three_digits_without_exponents():
    assert "<td>0.0000123<td>124" in render_table([(1.234e-5, 123.789)])


def test_the_level_frame_of_the_tabletop_has_the_true_up_direction():
    simulation = simulate("tabletop", frames=2)
    level_from_camera = estimate_level_from_first_camera(simulation.recording)
    heights = simulation.recording[0].points @ level_from_camera[2, :3]
    heights = heights[simulation.recording[0].points[:, 2] > 0]
    # The table is level, so it is the commonest height, and below the camera.
    counts, edges = np.histogram(heights, np.arange(-3, 3, 0.04))
    assert counts.max() > 0.15 * len(heights)
    assert edges[counts.argmax()] < -0.3

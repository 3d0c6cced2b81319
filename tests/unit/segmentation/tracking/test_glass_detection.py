"""Whether a track behind a wall is a mirror image."""

import numpy as np
import pytest

from movesift.preprocessing.glass import GlassWall
from movesift.segmentation.tracking.config import GlassConfig
from movesift.segmentation.tracking.glass_detection import TrackedBoxes, has_mirrored_track

WALL = GlassWall(-10 + 5j, 10 + 5j)
STEPS = 0.1 * np.arange(-15, 15)


@pytest.mark.parametrize(
    ("wall", "person_path", "other_path", "expected"),
    [
        (WALL, STEPS + 3j, STEPS + 7j, True),
        (WALL, STEPS + 3j, -STEPS + 7j, False),  # They pass each other.
        (WALL, STEPS + 3j, STEPS + 9j, False),  # At another distance from the wall
        (WALL, 0 * STEPS + 3j, 0 * STEPS + 7j, False),  # Both wait.
        (GlassWall(4 + 5j, 10 + 5j), STEPS + 3j, STEPS + 7j, False),  # The rays miss the wall.
    ],
)
def test_only_a_symmetric_motion_shows_glass(wall, person_path, other_path, expected):
    positions = np.column_stack([person_path, other_path]).ravel()
    centres = np.column_stack([positions.real, positions.imag, np.ones(len(positions))])
    rows = np.arange(len(centres))
    boxes = TrackedBoxes(centres - 0.25, centres + 0.25, 1 + rows % 2, rows // 2)
    assert has_mirrored_track(wall, boxes, np.zeros(3), GlassConfig()) == expected

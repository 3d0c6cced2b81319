"""Rigid-body metrics."""

import numpy as np
import pytest

from movesift.geometry.poses import make_pose
from movesift.io.images import write_image
from movesift.io.trajectories import write_trajectory
from movesift.metrics.bodies import score_bodies
from movesift.metrics.config import MetricsConfig

TIMES = np.arange(4.0)
CONFIG = MetricsConfig(warm_up_frame_count=1, min_body_pixel_count=2)


def write_result(directory, mask_row, speed):
    """A static camera, and bodies that move along x at `speed` m/s."""
    (directory / "masks").mkdir(parents=True)
    for time in TIMES:
        write_image(directory / "masks" / f"{time}.png", np.array([mask_row], np.uint16))
    write_trajectory(directory / "trajectories/camera.txt", TIMES, np.tile(np.eye(4), (len(TIMES), 1, 1)))
    poses = np.array([make_pose((speed * time, 0, 0)) for time in TIMES])
    for body_id in set(mask_row) - {1}:
        write_trajectory(directory / f"trajectories/body_{body_id}.txt", TIMES, poses)


@pytest.mark.parametrize(
    ("mask_row", "speed", "expected"),
    [
        ([1, 1, 1, 1, 7, 7, 7, 7], 1, {"segment_accuracy": 1, "count_error": 0, "body_error_m": 0}),
        # The IoUs are 4/6 and 2/4. The errors in the three scored frames are 0, 0.1 and 0.2 m.
        ([1, 1, 1, 1, 1, 1, 2, 2], 1.1, {"segment_accuracy": 0.5833, "count_error": 0, "body_error_m": 0.1}),
        ([1, 1, 1, 1, 1, 1, 1, 1], 1, {"segment_accuracy": 0.25, "count_error": 1, "body_error_m": 1}),
    ],
)
def test_body_is_matched_by_overlap_and_scored(tmp_path, mask_row, speed, expected):
    write_result(tmp_path / "truth", [1, 1, 1, 1, 2, 2, 2, 2], 1)
    write_result(tmp_path / "result", mask_row, speed)
    scores = score_bodies(tmp_path / "result", tmp_path / "truth", CONFIG)
    assert {name: scores[name] for name in expected} == expected

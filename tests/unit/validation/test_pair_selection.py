import numpy as np
import pytest

from movesift.geometry.poses import make_pose
from movesift.validation.config import PairSelectionConfig
from movesift.validation.pair_selection import select_pose_pairs, select_scale_pairs


@pytest.mark.parametrize(
    ("select_pairs", "positions_m", "expected"),
    [
        pytest.param(select_pose_pairs, [0, 0.1, 0.2, 0.3, 0.3, 5], (3, 4), id="before a change of motion"),
        pytest.param(select_scale_pairs, [0, 1, 2.5, 4, 9], (0, 2), id="longest overlapping baseline"),
        pytest.param(select_scale_pairs, [0, 9, 14, 22], (1, 2), id="shortest step if none overlaps"),
    ],
)
def test_best_pair(select_pairs, positions_m, expected):
    poses = np.array([make_pose((x, 0, 0)) for x in positions_m])
    assert select_pairs(poses, 9, PairSelectionConfig(pair_count=1, frame_gaps=(1,))) == [expected]

"""The choice of the frames to fuse."""

import pytest

from movesift.geometry.poses import make_pose
from movesift.rigid.config import FusionConfig
from movesift.rigid.fusion import select_fusion_frames
from movesift.rigid.tracker import TrackingResult


@pytest.mark.parametrize(
    ("step_m", "body_indices", "dropped_indices", "expected"),
    [
        pytest.param(0, [], [], [0, 15], id="stationary"),
        pytest.param(0.007, [], [], [0, 5, 10, 15], id="translating"),
        pytest.param(0, [3, 4], [], [0, 3, 18], id="new body"),
        pytest.param(0, [], [15], [0, 16], id="dropped frame"),
    ],
)
def test_select_fusion_frames(step_m, body_indices, dropped_indices, expected):
    frames = [
        TrackingResult(
            time=index,
            mask=None,
            camera=make_pose((step_m * index, 0, 0)),
            bodies={2: make_pose()} if index in body_indices else {},
            unfixed={},
            lost=False,
            estimates={},
            dropped=index in dropped_indices,
        )
        for index in range(20)
    ]
    assert list(select_fusion_frames(frames, FusionConfig())) == expected

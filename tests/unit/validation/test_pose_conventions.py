import numpy as np
import pytest

from movesift import Recording
from movesift.geometry.poses import make_pose
from movesift.validation.pose_conventions import propose_pose_hypotheses


@pytest.mark.parametrize(
    ("cause", "expected_x"),
    [
        ("world frame", [0, 0, 0, 0]),
        ("world-to-sensor", [-1, -2, -4, -7]),
        ("one frame late", [2, 4, 7, 10]),
        ("one frame early", [0, 1, 2, 4]),
        ("centimetres", [0.01, 0.02, 0.04, 0.07]),
    ],
)
def test_positions_under_each_hypothesis(cause, expected_x):
    recording = Recording.from_arrays([np.ones((1, 3))] * 4, [make_pose((x, 0, 0)) for x in (1, 2, 4, 7)])
    hypotheses = propose_pose_hypotheses(recording, is_depth_video=False)
    (hypothesis,) = (hypothesis for hypothesis in hypotheses if cause in hypothesis.cause)
    np.testing.assert_allclose(hypothesis.world_from_sensor[:, 0, 3], expected_x)

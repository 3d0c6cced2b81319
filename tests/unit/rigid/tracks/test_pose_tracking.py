"""The prediction of a body's pose."""

import pytest

from movesift.geometry.poses import make_pose
from movesift.rigid.tracks.pose_tracking import predict_coasting_poses, predict_stationary_pose
from movesift.rigid.tracks.track import PoseRecord
from tests.support.rigid_tracks import make_track


def make_moving_track(body_step, world_step):
    """Return a track that moved along x in the camera frame, as did the world, between times 0 and 1."""
    records = (
        PoseRecord(t, make_pose((t * body_step, 0, 1)), make_pose((t * world_step, 0, 0))) for t in (0, 1)
    )
    return make_track(pose_history=tuple(records))


def test_a_stationary_body_moves_with_the_world():
    assert predict_stationary_pose(make_moving_track(3, 1), make_pose((5, 0, 0)))[0, 3] == pytest.approx(7)


@pytest.mark.parametrize(
    ("body_step", "time", "expected_positions"),
    [
        pytest.param(3, 2, [9, 6], id="moving in the world"),
        pytest.param(0, 2, [0, 3], id="attached to the camera"),
        pytest.param(3, 62, [], id="outdated velocity"),
    ],
)
def test_predict_coasting_poses(body_step, time, expected_positions):
    poses = predict_coasting_poses(make_moving_track(body_step, 1), time, make_pose((5, 0, 0)))
    assert [pose[0, 3] for pose in poses] == pytest.approx(expected_positions)

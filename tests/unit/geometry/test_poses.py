import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from movesift import MovesiftError
from movesift.geometry.poses import (
    compute_rotation_angle,
    pose_to_twist,
    poses_to_quaternions,
    quaternions_to_rotations,
    twist_to_pose,
    validate_poses,
)


def test_quaternions_and_angles_match_scipy():
    rotations = Rotation.concatenate(
        [Rotation.random(50, 0), Rotation.from_rotvec([[np.pi, 0, 0], [0, 0, 0]])]
    )
    poses = np.tile(np.eye(4), (52, 1, 1))
    poses[:, :3, :3] = rotations.as_matrix()
    assert (Rotation.from_quat(poses_to_quaternions(poses)) * rotations.inv()).magnitude().max() < 1e-9
    np.testing.assert_allclose(
        quaternions_to_rotations(rotations.as_quat()), rotations.as_matrix(), atol=1e-12
    )
    np.testing.assert_allclose(compute_rotation_angle(poses, np.eye(4)), rotations.magnitude(), atol=1e-6)


@pytest.mark.parametrize("angle", [0, 0.3, 3])
def test_twist_matches_scipy_and_round_trips(angle):
    twist = np.array([0.6 * angle, 0, 0.8 * angle, 1, 2, 3])
    centre = np.array([4.0, 5, 6])
    motion = twist_to_pose(twist, centre)
    np.testing.assert_allclose(motion[:3, :3], Rotation.from_rotvec(twist[:3]).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(motion @ [*centre, 1], [5, 7, 9, 1])
    np.testing.assert_allclose(pose_to_twist(motion, centre), twist, atol=1e-12)


@pytest.mark.parametrize("diagonal", [(1.1, 1, 1, 1), (-1, 1, 1, 1), (1, 1, 1, 2), (np.nan, 1, 1, 1)])
def test_non_rigid_transform_is_rejected(diagonal):
    with pytest.raises(MovesiftError, match="pose 2 is not a rotation"):
        validate_poses([np.eye(4), np.diag(diagonal)], "poses")

"""Joints from synthetic poses with known noise."""

import numpy as np
import pytest

from movesift.geometry.poses import make_pose, twist_to_pose
from movesift.rigid.joints import find_joints
from movesift.rigid.tracker import UNKNOWN_COVARIANCE, PoseEstimate, TrackingResult

DEVIATIONS = np.repeat([0.005, 0.001], 3)
AXIS, AXIS_POINT = np.array([2, -1, 2]) / 3, np.array([0.2, 0.1, 1.0])
START = make_pose((0.4, 0.3, 1.1), yaw=0.7, pitch=0.3)
PHASES = np.linspace(0, 1, 60)


def rotate_poses(angles, axis_point=AXIS_POINT, axis=AXIS):
    return np.array([twist_to_pose(np.r_[angle * axis, 0, 0, 0], axis_point) @ START for angle in angles])


def translate_poses(distances):
    return np.array([make_pose(distance * AXIS) @ START for distance in distances])


def make_random_walk(rng):
    """Return a smooth path of about 0.3 m and 1 rad, as a hand would carry a body."""
    twists = np.sin(np.outer(PHASES, [2, 4, 6]) + rng.uniform(0, 6, 3)) @ rng.normal(size=(3, 6))
    return np.array([twist_to_pose(twist * np.repeat([0.2, 0.05], 3), START[:3, 3]) for twist in twists])


def build_frames(rng, *trajectories, covariance=None):
    covariance = np.diag(DEVIATIONS**2) if covariance is None else covariance
    frames = []
    for index, poses in enumerate(zip(*trajectories, strict=True)):
        bodies = {
            body_id: twist_to_pose(rng.normal(size=6) * DEVIATIONS, pose[:3, 3]) @ pose
            for body_id, pose in enumerate(poses, start=2)
        }
        estimates = {body_id: PoseEstimate(pose, covariance, True) for body_id, pose in bodies.items()}
        estimates[1] = PoseEstimate(np.eye(4), np.zeros((6, 6)), True)
        frames.append(TrackingResult(index, None, np.eye(4), bodies, {}, False, estimates))
    return frames


@pytest.mark.parametrize(
    ("angles", "axis_point"),
    [
        pytest.param(PHASES, AXIS_POINT, id="hinge"),
        pytest.param(np.sin(5 * PHASES).clip(-0.5), AXIS_POINT, id="both directions"),
        pytest.param(15 * PHASES, AXIS_POINT, id="several turns"),
        pytest.param(1.5 * PHASES, START[:3, 3], id="origin on the axis"),
        pytest.param(np.pad(PHASES, 1500, "edge"), AXIS_POINT, id="long pauses"),
    ],
)
def test_revolute_joint(rng, angles, axis_point):
    (joint,) = find_joints(build_frames(rng, rotate_poses(angles, axis_point)))
    assert (joint.parent, joint.child, joint.type) == (1, 2, "revolute")
    assert joint.axis @ AXIS > np.cos(np.radians(1))
    assert np.linalg.norm(np.cross(joint.origin - axis_point, AXIS)) < 0.003
    assert joint.range == pytest.approx((angles.min(), angles.max()), abs=0.03)
    assert joint.residual_m < 0.002


@pytest.mark.parametrize("covariance", [None, UNKNOWN_COVARIANCE], ids=["known noise", "unknown noise"])
def test_prismatic_joint(rng, covariance):
    (joint,) = find_joints(build_frames(rng, translate_poses(-0.2 * PHASES), covariance=covariance))
    assert joint.type == "prismatic"
    assert joint.axis @ -AXIS > np.cos(np.radians(1))
    assert joint.range == pytest.approx((0, 0.2), abs=0.004)


def test_wrong_and_unconstrained_poses_do_not_change_a_joint(rng):
    poses = rotate_poses(PHASES)
    poses[[7, 23, 24, 50]] = make_pose((0.05, 0, 0), yaw=0.5) @ poses[[7, 23, 24, 50]]
    poses[30:45, :3, :3] = poses[29, :3, :3]
    frames = build_frames(rng, poses)
    for frame in frames[30:45]:
        frame.unfixed[2] = np.eye(6)[:3]
    (joint,) = find_joints(frames)
    assert joint.axis @ AXIS > np.cos(np.radians(1))
    assert joint.range == pytest.approx((0, 1), abs=0.03)


def test_joint_between_two_bodies_that_are_carried(rng):
    carrier = make_random_walk(rng)
    (joint,) = find_joints(build_frames(rng, carrier @ START, carrier @ rotate_poses(1.5 * PHASES)))
    assert ({joint.parent, joint.child}, joint.type) == ({2, 3}, "revolute")
    assert abs(START[:3, :3] @ joint.axis @ AXIS) > np.cos(np.radians(1))


def test_a_body_at_rest_is_neither_parent_nor_child(rng):
    resting_poses = rotate_poses(0 * PHASES)
    joints = find_joints(
        build_frames(rng, resting_poses, rotate_poses(PHASES), translate_poses(0.2 * PHASES))
    )
    assert [joint[:3] for joint in joints] == [(1, 3, "revolute"), (1, 4, "prismatic")]


def test_free_bodies_have_no_joint(rng):
    assert find_joints(build_frames(rng, *(make_random_walk(rng) @ START for _ in range(6)))) == []


@pytest.mark.parametrize("angle", [0.15, 0.4, 1.0])
def test_a_body_that_turns_on_a_straight_path_has_no_joint(rng, angle):
    poses = [make_pose((0.3 * angle * phase, 0, 1), yaw=angle * phase) for phase in PHASES]
    assert find_joints(build_frames(rng, poses)) == []


def test_a_few_poses_give_no_joint(rng):
    assert find_joints(build_frames(rng, rotate_poses([0, 0.5, 1]))) == []

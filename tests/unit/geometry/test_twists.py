"""Conversions between twists and poses."""

import numpy as np

from movesift.geometry.poses import invert_pose, pose_to_twist, transform_points, twist_to_pose


def test_twist_round_trips_and_translates_its_centre(rng):
    twist = rng.normal(size=6) * 0.8
    centre = rng.normal(size=3)
    pose = twist_to_pose(twist, centre)
    np.testing.assert_allclose(pose_to_twist(pose, centre), twist)
    np.testing.assert_allclose(pose @ invert_pose(pose), np.eye(4), atol=1e-12)
    np.testing.assert_allclose(transform_points(pose, centre[None])[0], centre + twist[3:])

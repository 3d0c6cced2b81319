"""Trajectories and scene assembly."""

import numpy as np
import pytest

from movesift.geometry.poses import make_pose
from movesift.simulation.objects import PlanarTrajectory, Scene, SpatialTrajectory, StationaryTrajectory
from movesift.simulation.primitives import intersect_box, make_solid


@pytest.mark.parametrize(
    ("time", "expected_xy", "expected_yaw", "expected_distance"),
    [
        pytest.param(-1, (0, 0), 0, 0, id="before the start"),
        pytest.param(1, (2, 0), 0, 2, id="first segment"),
        pytest.param(2.5, (4, 0), np.pi / 2, 4, id="pause"),
        pytest.param(9, (4, 3), np.pi / 2, 7, id="after the end"),
    ],
)
def test_planar_trajectory(time, expected_xy, expected_yaw, expected_distance):
    trajectory = PlanarTrajectory([(0, 0, 0), (2, 4, 0), (3, 4, 0), (4, 4, 3)])
    world_from_object, distance = trajectory.sample_pose(time)
    np.testing.assert_allclose(world_from_object, make_pose((*expected_xy, 0), expected_yaw), atol=1e-12)
    assert distance == expected_distance


def test_spatial_trajectory_interpolates_position_and_rotation():
    trajectory = SpatialTrajectory([(0, 1, 0, 0, 0, 0, 0), (2, 1, 6, 8, 0, 0, 1)])
    world_from_object, distance = trajectory.sample_pose(1)
    np.testing.assert_allclose(world_from_object, make_pose((1, 3, 4), yaw=0.5), atol=1e-12)
    assert distance == 5


def test_moving_objects_are_posed_and_numbered_from_one():
    box = make_solid(intersect_box, (0, 0, 0.5), (1, 1, 1))
    scene = Scene([box], [(lambda _: [box], StationaryTrajectory(x, 0)) for x in (5, 7)])
    solids = scene.build_solids(0)
    assert [(solid.object_id, solid.parent_from_solid[0, 3]) for solid in solids] == [(0, 0), (1, 5), (2, 7)]

import numpy as np

from movesift.geometry.poses import make_pose
from movesift.odometry.pose_graph import Edge, optimise_pose_graph

STEP = make_pose((1, 0, 0), yaw=0.02)
PATH = np.array([np.linalg.matrix_power(STEP, index) for index in range(50)])
EDGES = [Edge(index, index + 1, STEP) for index in range(49)]


def test_edges_set_the_shape_and_anchors_the_frame(rng):
    expected = make_pose((3, -2, 1), yaw=0.1) @ PATH
    anchors = np.array([pose @ make_pose(rng.normal(0, 0.1, 3)) for pose in expected])
    poses = optimise_pose_graph(PATH, EDGES, anchors, [False] * 3, 0.2)
    np.testing.assert_allclose(poses, expected, atol=0.08)
    np.testing.assert_allclose(np.linalg.inv(poses[:-1]) @ poses[1:], [STEP] * 49, atol=1e-3)


def test_a_revisit_decides_a_step_that_was_not_measured():
    edges = [*EDGES[:25], Edge(25, 26, np.eye(4), 1e-6), *EDGES[26:], Edge(0, 49, PATH[49])]
    anchors = PATH.copy()
    anchors[26:, 1, 3] += 0.5
    poses = optimise_pose_graph(anchors, edges, anchors, [False] * 3, 0.2)
    np.testing.assert_allclose(np.linalg.inv(poses[0]) @ poses, PATH, atol=0.01)

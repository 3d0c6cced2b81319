"""Clusters of samples."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from movesift.segmentation.evidence.clustering import cluster_samples
from movesift.segmentation.evidence.config import ClusteringConfig
from movesift.segmentation.evidence.votes import Evidence


def test_clusters_are_connected_voxels(rng):
    points = rng.uniform(0, 20, (500, 3)).astype("f4")
    clusters = cluster_samples(points, Evidence(*np.zeros((6, 500), "f4")), ClusteringConfig())
    expected = connected_components(cdist(np.floor(points), np.floor(points), "chebyshev") <= 1)[1]
    np.testing.assert_array_equal(clusters[:, None] == clusters, expected[:, None] == expected)


def test_a_cluster_is_cut_where_a_moving_object_touches_a_wall():
    points = np.indices((20, 3, 3)).reshape(3, -1).T.astype("f4")
    motion = (points[:, 0] < 8).astype("f4")
    clusters = cluster_samples(
        points, Evidence(motion, 1 - motion, 0 * motion, None, None, None), ClusteringConfig()
    )
    np.testing.assert_array_equal(clusters == clusters[0], motion)

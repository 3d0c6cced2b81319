import numpy as np

from movesift.geometry.graphs import find_cut_edges, label_components, smooth_node_values, sum_neighbourhoods

PATH_EDGES = np.array([[0, 1], [1, 2], [2, 3]], np.uint32)


def test_components_end_where_the_class_changes():
    classes = np.array([7, 7, 9, 7, 7], np.int32)
    assert label_components(PATH_EDGES, classes).tolist() == [0, 0, 1, 2, 3]
    assert find_cut_edges(PATH_EDGES, classes).tolist() == [1, 2]


def test_neighbourhood_sums_and_means():
    values = np.array([6.0, 0, 0, 12])
    assert sum_neighbourhoods(PATH_EDGES, values).tolist() == [6, 6, 12, 12]
    np.testing.assert_allclose(smooth_node_values(PATH_EDGES, values, 1), [3, 2, 4, 6])

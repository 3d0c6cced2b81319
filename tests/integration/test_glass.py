"""Mirror images in a shop window, and the same street without a reflection."""

import numpy as np

import movesift
from tests.support.glass_scenes import score_shop_window, simulate_shop_window


def test_mirror_images_are_outliers_and_the_shop_stays_static():
    simulation = simulate_shop_window(seed=0, reflectance=0.4, frame_count=20)
    result = movesift.segment(simulation.recording)
    assert min(score_shop_window(simulation, result)) > 0.93
    assert len(np.unique(result.tracks["track"])) == 4
    true_labels = np.concatenate(simulation.compute_labels())
    np.testing.assert_array_equal(true_labels == 1, np.concatenate(simulation.object_ids) < 0)


def test_a_clear_window_and_the_sparse_ends_of_a_long_wall_stay_static():
    simulation = simulate_shop_window(seed=4, reflectance=0)
    labels = np.concatenate(list(movesift.segment(simulation.recording).labels))
    assert (labels[np.concatenate(simulation.object_ids) == 0] == 9).mean() > 0.999

"""Ground-truth labels, and the perturbations of Sofer et al."""

import numpy as np

from movesift import Recording, simulate
from movesift.geometry.poses import compute_rotation_angle
from movesift.simulation.cloud_simulation import CloudSimulation


def simulate_points(**perturbations):
    """Return the (30, 500, 3) points of the circle scene."""
    recording = simulate("circle", frames=30, points=500, **perturbations).recording
    return np.array([frame.points for frame in recording])


def test_noise_and_shake_match_the_definitions_in_the_paper():
    clean, noisy, shaken = simulate_points(), simulate_points(noise=4), simulate_points(shake=2)
    diagonal = np.linalg.norm(np.ptp(clean, axis=(0, 1)))

    displacements = np.linalg.norm(noisy - clean, axis=2) / diagonal
    np.testing.assert_allclose([displacements.max(), displacements.mean()], [0.04, 0.02], rtol=0.02)

    clean_centred = clean - clean.mean(axis=1, keepdims=True)
    shaken_centred = shaken - shaken.mean(axis=1, keepdims=True)
    rotations = np.linalg.pinv(clean_centred.astype(float)) @ shaken_centred
    np.testing.assert_allclose(clean_centred @ rotations, shaken_centred, atol=1e-5)
    assert 0.015 < compute_rotation_angle(rotations, np.eye(3)).max() <= 0.02
    assert 0.015 < np.linalg.norm((shaken - clean).mean(axis=1), axis=1).max() / diagonal < 0.023


def test_labels_hold_the_class_and_the_object_id():
    simulation = CloudSimulation(Recording.from_arrays([np.eye(3)]), [np.array([0, 1, 3])])
    (labels,) = simulation.compute_labels()
    assert labels.dtype == np.uint32
    assert labels.tolist() == [9, 65536 + 251, 3 * 65536 + 251]

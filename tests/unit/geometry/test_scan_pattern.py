import numpy as np
import pytest

from movesift.geometry.scan_pattern import measure_scan_pattern, search_viewpoint


def test_only_the_true_viewpoint_is_confirmed(street_simulation):
    points = street_simulation.recording[0].points
    pattern = measure_scan_pattern(np.zeros(3), points)
    assert pattern.is_confirmed()
    assert (pattern.column_gap, pattern.beam_gap) == pytest.approx(
        (2 * np.pi / 1024, np.radians(1)), rel=0.02
    )
    for viewpoint in ([0, 0, -1.8], [10, 5, 0], [0, 0, 30], [300, 0, 0]):
        assert not measure_scan_pattern(np.array(viewpoint, float), points).is_confirmed()


def test_a_lattice_confirms_a_viewpoint_within_foliage(street_simulation, rng):
    points = street_simulation.recording[0].points.copy()
    is_leaf = rng.random(len(points)) < 0.3
    points[is_leaf] *= rng.uniform(0.2, 0.8, (is_leaf.sum(), 1)).astype("f4")
    assert measure_scan_pattern(np.zeros(3), points).is_confirmed()
    assert not measure_scan_pattern(np.array([0, 0, -1.8]), points).is_plausible()


def test_viewpoint_of_a_scan_in_a_vehicle_frame(street_simulation):
    viewpoint = search_viewpoint(
        street_simulation.recording[0].points + np.float32([1.2, 0, 1.9]), np.eye(3)[2], 0.5
    )
    np.testing.assert_allclose(viewpoint, [1.2, 0, 1.9], atol=0.5)

"""The structured-light scanner, against analytic geometry."""

import numpy as np
import pytest

from movesift.simulation.config import StructuredLightConfig
from movesift.simulation.objects import Scene
from movesift.simulation.primitives import intersect_cone, intersect_sphere, make_solid
from movesift.simulation.structured_light import StructuredLightScanner


def test_points_and_normals_lie_on_a_sphere_and_a_cone():
    sphere = make_solid(intersect_sphere, (0, -1, 1), (1, 1, 1))
    cone = make_solid(intersect_cone, (0, 1, 1), (1, 1, 2))
    scanner = StructuredLightScanner([(4, 0, 2), (0.3, 1, 6)], noise_std=0)
    frame = scanner.record_scene(Scene([sphere, cone], []), 1).recording[0]
    is_on_sphere = frame.points[:, 1] < 0

    radii = frame.points[is_on_sphere] - (0, -1, 1)
    np.testing.assert_allclose(np.linalg.norm(radii, axis=1), 0.5, atol=1e-5)
    assert ((frame.normals[is_on_sphere] * radii).sum(axis=1) > 0.48).all()

    x, y, z = (frame.points[~is_on_sphere] - (0, 1, 0)).T
    np.testing.assert_allclose(np.hypot(x, y), (2 - z) / 4, atol=1e-5)
    assert np.mean(frame.normals[~is_on_sphere, 2]) == pytest.approx(0.25 / np.hypot(1, 0.25), abs=0.01)


@pytest.mark.parametrize("min_cosine", [0.1, 0.6])
def test_surfaces_at_grazing_angles_give_no_return(min_cosine):
    origin = (4, 0, 0.7)
    config = StructuredLightConfig(min_incidence_cosine=min_cosine, normal_noise_std=0)
    scanner = StructuredLightScanner([origin], noise_std=0, config=config)
    sphere = make_solid(intersect_sphere, (0, 0, 0.7), (2, 2, 2))
    frame = scanner.record_scene(Scene([sphere], []), 1).recording[0]
    view_vectors = origin - frame.points
    cosines = (view_vectors * frame.normals).sum(axis=1) / np.linalg.norm(view_vectors, axis=1)
    assert min_cosine - 1e-5 < cosines.min() < min_cosine + 0.02

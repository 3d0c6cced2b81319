"""Ray intersections and normals, against values derived by hand."""

import numpy as np
import pytest

from movesift.simulation.primitives import (
    cast_rays,
    compute_solid_normals,
    intersect_box,
    intersect_cone,
    intersect_cylinder,
    intersect_sphere,
    make_solid,
)


@pytest.mark.parametrize(
    ("intersector", "origin", "direction", "expected_interval"),
    [
        (intersect_box, (-3, 0.9, 0.9), (1, 0, 0), (2, 4)),
        (intersect_box, (-3, 1.1, 0), (1, 0, 0), None),
        (intersect_sphere, (-3, 0.6, 0), (1, 0, 0), (2.2, 3.8)),
        (intersect_sphere, (-3, 0.8, 0.8), (1, 0, 0), None),
        (intersect_cylinder, (-3, 0.6, 0.9), (1, 0, 0), (2.2, 3.8)),
        (intersect_cylinder, (0.5, 0, 3), (0, 0, -1), (2, 4)),
        (intersect_cylinder, (-3, 0, 1.1), (1, 0, 0), None),
        (intersect_cone, (-3, 0, 0), (1, 0, 0), (2.5, 3.5)),  # The radius is 0.5 at z = 0.
        (intersect_cone, (0.5, 0, 3), (0, 0, -1), (3, 4)),
        (intersect_cone, (0.5, 0, -3), (0, 0, 1), (2, 3)),
        (intersect_cone, (-3, 0, 2), (1, 0, 0), None),  # It crosses only the nappe above the apex.
    ],
)
def test_ray_interval(intersector, origin, direction, expected_interval):
    entry, exit_ = intersector(tuple(map(float, origin)), tuple(map(float, direction)))
    if expected_interval is None:
        assert entry >= exit_
    else:
        assert (entry, exit_) == pytest.approx(expected_interval)


@pytest.mark.parametrize(
    ("intersector", "point", "expected_direction"),
    [
        (intersect_box, (0.9, -1, 0.5), (0, -1, 0)),
        (intersect_sphere, (0.6, 0, 0.8), (0.6, 0, 0.8)),
        (intersect_cylinder, (0.6, 0.8, 0.5), (0.6, 0.8, 0)),
        (intersect_cylinder, (0.3, 0.2, 1), (0, 0, 1)),
        (intersect_cone, (0.5, 0, 0), (2, 0, 1)),
        (intersect_cone, (0.5, 0, -1), (0, 0, -1)),
    ],
)
def test_normal_points_outwards(intersector, point, expected_direction):
    solid = make_solid(intersector, (0, 0, 0), (2, 2, 2))
    (normal,) = compute_solid_normals([solid], np.array([0]), np.array([point], float))
    np.testing.assert_allclose(normal, expected_direction / np.linalg.norm(expected_direction), atol=1e-12)


@pytest.mark.parametrize(("dropout_probability", "expected_range"), [(0, 2.5), (1, np.inf)])
def test_nearest_solid_in_front_of_the_origin_occludes_the_others(rng, dropout_probability, expected_range):
    far, behind = (make_solid(intersect_box, (x, 0, 0), (1, 1, 1)) for x in (6, -2))
    near = make_solid(intersect_box, (3, 0, 0), (1, 1, 1), dropout_probability=dropout_probability)
    directions = np.array([[(1, 0, 0), (0, 0, 1)]], float)
    ranges, solid_indices = cast_rays([behind, near, far], np.zeros((1, 3)), directions, rng)
    assert ranges.tolist() == [[expected_range, np.inf]]
    assert solid_indices[0, 0] == 1

"""The viewpoint and the repetition of rays that form no lattice."""

import numpy as np
import pytest

from movesift.geometry.non_repeating_rays import are_rays_repeated, is_traced_from_origin
from movesift.geometry.scan_pattern import measure_scan_pattern
from movesift.simulation import ray_patterns


def scan_stripes(directions):
    """Return the points on vertical stripes whose ranges alternate between 5 and 15 m."""
    is_near = np.arctan2(directions[:, 1], directions[:, 0]) % 0.4 < 0.2
    return (directions * np.where(is_near, 5, 15)[:, None]).astype(np.float32)


@pytest.mark.parametrize(
    "compute_rays", [ray_patterns.compute_rosette_rays, ray_patterns.compute_panoramic_rays]
)
def test_scan_lines_confirm_only_the_true_viewpoint(compute_rays):
    points = scan_stripes(compute_rays(0, 20_000))
    assert is_traced_from_origin(points)
    assert not is_traced_from_origin(points + np.float32([0, 0, 1.5]))
    assert not is_traced_from_origin(np.random.default_rng(0).permutation(points))


@pytest.mark.parametrize(
    ("compute_rays", "expected"),
    [
        (ray_patterns.compute_ring_rays, True),
        (ray_patterns.compute_raster_rays, True),
        (ray_patterns.compute_rosette_rays, False),
        (ray_patterns.compute_panoramic_rays, False),
    ],
)
def test_rings_and_rasters_repeat_and_livox_patterns_do_not(compute_rays, expected):
    first, second = (scan_stripes(compute_rays(index, 20_000)) for index in (0, 5))
    assert are_rays_repeated(measure_scan_pattern(np.zeros(3), first), first, second) == expected


def test_dome_of_rays_keeps_the_z_axis_as_its_pole():
    points = scan_stripes(ray_patterns.compute_dome_rays(0, 50_000))
    assert np.array_equal(measure_scan_pattern(np.zeros(3), points).viewpoint_from_sensor, np.eye(4))

import numpy as np
import pytest

from movesift.geometry.noise import estimate_surface_noise


@pytest.mark.parametrize("sigma", [0.002, 0.03])
def test_noise_of_a_plane(rng, sigma):
    points = np.column_stack([rng.uniform(0, 4, (8000, 2)), rng.normal(0, sigma, 8000)])
    assert estimate_surface_noise(points) == pytest.approx(sigma, rel=0.2)

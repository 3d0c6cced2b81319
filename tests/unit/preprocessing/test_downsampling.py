import numpy as np
import pytest

from movesift.preprocessing.downsampling import Layer, downsample_scan
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile


@pytest.mark.parametrize(
    ("height", "noise", "normal_z", "is_masked", "expected"),
    [
        (0.05, 0, np.nan, False, Layer.GROUND),
        (0.3, 0, np.nan, False, Layer.LOW),
        (0.8, 0, np.nan, False, Layer.ELEVATED),
        (-1.5, 0, np.nan, False, Layer.GROUND),
        (-2.5, 0, np.nan, False, Layer.ELEVATED),
        (0.5, 0.3, np.nan, False, Layer.GROUND),
        (1.0, 0.3, np.nan, False, Layer.ELEVATED),
        (1.0, 0.3, -1, False, Layer.GROUND),
        (0.0, 0.3, 0.2, False, Layer.ELEVATED),
        (0.0, 0, np.nan, True, Layer.MASKED),
    ],
)
def test_layer_of_one_point_over_flat_ground(height, noise, normal_z, is_masked, expected):
    is_subject = np.arange(100) == 0
    points = np.full((100, 3), 0.5, "f4")
    heights = np.where(is_subject, height, 0).astype("f4")
    profile = SensorProfile(1.0, np.eye(4), None, SensorMotion.FIXED, noise)
    samples = downsample_scan(
        points, heights, np.where(is_subject, normal_z, np.nan), is_subject & is_masked, profile, np.zeros(3)
    )
    assert samples.layers[samples.sample_indices[0]] == expected
    assert len(samples.points) == len({Layer.GROUND, expected})

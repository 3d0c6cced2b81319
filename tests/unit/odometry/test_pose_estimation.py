import numpy as np
import pytest

from movesift.odometry import pose_estimation
from movesift.odometry.pose_estimation import UnposedMotion, classify_unposed_recording
from movesift.runtime.executors import open_worker_pool


@pytest.mark.parametrize(
    ("is_stationary", "drift_cells", "has_origins", "expected"),
    [
        (False, 0, False, UnposedMotion.SENSOR_FRAME_MOTION),
        (True, 5, True, UnposedMotion.FIXED),
        (True, 20, False, UnposedMotion.FIXED),
        (True, 20, True, UnposedMotion.WORLD_FRAME_MOTION),
        (True, 40, False, UnposedMotion.CENTROID_DRIFT),
        (True, 70, False, UnposedMotion.WORLD_FRAME_MOTION),
    ],
)
def test_unposed_motion_class(monkeypatch, make_scans, is_stationary, drift_cells, has_origins, expected):
    origins = np.zeros((2, 3)) if has_origins else None
    monkeypatch.setattr(pose_estimation, "is_sensor_stationary", lambda *_: is_stationary)
    monkeypatch.setattr(pose_estimation, "measure_centroid_drift", lambda *_: drift_cells)
    monkeypatch.setattr(pose_estimation, "estimate_sensor_origins", lambda *_: origins)
    with open_worker_pool(None, None) as workers:
        assert classify_unposed_recording(make_scans([0, 0]), workers, use_rays=True)[0] is expected

import numpy as np

from movesift import Recording
from movesift.geometry.poses import make_pose
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile


def test_scan_holds_the_valid_points_in_the_local_frame():
    points = np.array([[0, 0, 0], [1, 0, 0], [np.nan, 0, 0], [0, 2, 0], [0, 0, 0]])
    recording = Recording.from_arrays([points] * 2, [make_pose(), make_pose((10, 0, 0))])
    profile = SensorProfile(0.1, make_pose((4, 0, 0), yaw=np.pi / 2), None, SensorMotion.TRAVELLING)
    scan = ScanLoader(recording, profile).load_scan(1)
    np.testing.assert_allclose(scan.points, [[0, -7, 0], [2, -6, 0]], atol=1e-6)
    assert scan.find_invalid_rows().tolist() == [0, 2, 4]

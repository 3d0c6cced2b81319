import numpy as np

from movesift.odometry.lidar import LidarOdometry
from movesift.odometry.surfels import extract_surfels, load_surfels


def test_odometry_tracks_and_extrapolates_over_an_empty_scan(make_scans):
    scans = make_scans([0, 0.5, 1])
    odometry = LidarOdometry.start_at(load_surfels(scans, 0), 0.2)
    for index in (1, 2):
        odometry = odometry.register_scan(load_surfels(scans, index), 1)
        assert odometry.is_reliable
    np.testing.assert_allclose(odometry.map_from_scan[:3, 3], [1, 0, 0], atol=0.05)
    odometry = odometry.register_scan(extract_surfels(np.empty((0, 3), "f4"), 0.2), 2)
    assert not odometry.is_reliable
    np.testing.assert_allclose(odometry.map_from_scan[:3, 3], [2, 0, 0], atol=0.1)

import numpy as np
import pytest

from movesift import Recording
from movesift.geometry.poses import invert_pose, make_pose, transform_points
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile


@pytest.fixture
def make_scans(short_street_simulation):
    """Builds a loader without poses, of one scan as it appears from each of the given x positions."""

    def build_loader(positions_m):
        points = short_street_simulation.recording[0].points
        clouds = [transform_points(invert_pose(make_pose((x, 0, 0))), points) for x in positions_m]
        return ScanLoader(
            Recording.from_arrays(clouds), SensorProfile(0.2, np.eye(4), None, SensorMotion.FIXED)
        )

    return build_loader

"""The labels and velocities that tracks give their clusters."""

import numpy as np
import pytest

from movesift.segmentation.tracking.cluster_labels import MotionClass, track_clusters
from movesift.segmentation.tracking.config import TrackingConfig
from tests.support.detections import Cube, build_statistics, create_static_cube


def label_frames(frames, *, link_clusters=True):
    times = np.arange(len(frames)) / 10
    config = TrackingConfig(link_clusters=link_clusters)
    return track_clusters(map(build_statistics, frames), times, 1.0, is_scene_in_view=False, config=config)


@pytest.mark.parametrize(
    ("cube", "link_clusters", "expected"),
    [
        (Cube(), True, MotionClass.MOVING),
        (Cube(motion=0.2), True, MotionClass.UNCERTAIN),
        (Cube(motion=0.2), False, MotionClass.MOVING),
        (create_static_cube(), True, MotionClass.STATIC),
        (Cube(motion=0.2, static=0.5), True, MotionClass.UNCERTAIN),
    ],
)
def test_motion_classes(cube, link_clusters, expected):
    assert label_frames([[cube]] * 5, link_clusters=link_clusters)[2].motion_classes.tolist() == [expected]


def test_a_stopped_track_keeps_its_heading():
    labels = label_frames([[Cube(0, 2 * step)] for step in range(10)] + [[create_static_cube(0, 18)]] * 8)
    driving, stopped = labels[4], labels[-1]
    np.testing.assert_allclose([*driving.velocities, *stopped.velocities], [[0, 20, 0], [0, 0, 0]], atol=1e-4)
    np.testing.assert_allclose([*driving.headings, *stopped.headings], np.pi / 2)
    assert (driving.is_moving_now[0], stopped.is_moving_now[0]) == (True, False)
    assert (stopped.track_ids[0], stopped.is_translating[0]) == (1, True)

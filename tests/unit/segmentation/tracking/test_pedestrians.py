"""Telling people from cars, and from each other."""

import numpy as np
import pytest

from movesift.segmentation.tracking.object_config import PedestrianConfig
from movesift.segmentation.tracking.pedestrians import count_torso_samples, find_torsos, track_torsos

CONFIG = PedestrianConfig()


def sample_box(rng, x, y, length=0.25, width=0.4, z_range=(0, 1.7), point_count=1500):
    low, high = (x - length / 2, y - width / 2, z_range[0]), (x + length / 2, y + width / 2, z_range[1])
    return rng.uniform(low, high, (point_count, 3)).astype("f4")


def test_a_group_has_torsos_and_a_car_has_none(rng):
    group = np.concatenate([sample_box(rng, x, 0) for x in (0, 0.7, 1.4, 2.1)])
    car = sample_box(rng, 10, 0, 4, 1.8, point_count=len(group))
    counts = count_torso_samples(np.concatenate([group, car]), np.repeat([0, 1], len(group)), 2, CONFIG)
    assert (counts[0] / counts[1]).tolist() == [1, 0]


def test_people_who_touch_are_two_torsos_and_an_arm_is_none(rng):
    arm = sample_box(rng, 0, 1.05, 0.08, 0.6, (1.35, 1.43), 100)
    points = np.concatenate([sample_box(rng, 0, 0), sample_box(rng, 0, 0.55), arm])
    torsos = find_torsos(points, np.ones(len(points), "i4"), CONFIG)
    np.testing.assert_allclose(torsos[torsos[:, 1].argsort()], [[0, 0], [0, 0.55]], atol=0.08)


@pytest.mark.parametrize("frame_rate", [10, 30])
def test_people_keep_their_identity_through_an_occlusion(frame_rate):
    times = np.arange(6 * frame_rate) / frame_rate
    frames = [np.array([(time - 3, 0), (3 - time, 0.5)][: 1 if 2.5 < time < 3.5 else 2]) for time in times]
    trajectories = track_torsos(frames, times, CONFIG)
    assert len(trajectories) == 2
    for trajectory, velocity in zip(trajectories, (1, -1), strict=True):
        np.testing.assert_allclose(trajectory.velocities, np.full(len(times), velocity), atol=1e-6)
        np.testing.assert_allclose(np.cos(trajectory.headings), velocity)

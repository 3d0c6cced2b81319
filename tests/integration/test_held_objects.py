"""`bodies` on simulated hands, which grip, turn, hide and release an object."""

import numpy as np
import pytest
from scipy.ndimage import maximum_filter

from movesift import find_bodies
from tests.support.rgbd_scenes import JOINT_SCENARIOS, SMALL_CAMERA, simulate_scenario


@pytest.mark.parametrize("name", ["hand-carton-stereo", "hand-can-time-of-flight"])
def test_a_held_object_is_one_body_and_the_camera_is_exactly_still(name):
    video = simulate_scenario(name)
    result = find_bodies(video.recording)
    predicted, expected = np.array(list(result.masks)), np.array(video.masks)
    (true_id,) = video.body_poses
    body_id = np.bincount(predicted[expected == true_id]).argmax()
    assert body_id in result.bodies
    visible_counts = (expected == true_id).sum(axis=(1, 2))
    matched_counts = ((expected == true_id) & (predicted == body_id)).sum(axis=(1, 2))
    assert np.mean((matched_counts > visible_counts / 2)[visible_counts > 100]) > 0.8
    # Stereo gives the pixels just beside a mover its depth.
    is_background = (expected == 1) & ~maximum_filter(expected > 1, size=(1, 11, 11))
    assert np.mean(predicted[is_background] == 1) > 0.999
    np.testing.assert_allclose(result.camera - result.camera[0], 0, atol=1e-9)


def test_the_cupboard_behind_an_opening_door_is_static():
    video = SMALL_CAMERA.record_scene(JOINT_SCENARIOS["hinged-door"].scene, 60)
    result = find_bodies(video.recording)
    assert list(result.bodies) == [2]
    assert np.mean(result.masks[-1][video.masks[-1] == 1] == 1) > 0.995

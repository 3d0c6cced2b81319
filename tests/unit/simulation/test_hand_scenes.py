"""The hand's scene and its ground truth."""

from dataclasses import replace

import numpy as np
import pytest

import movesift
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.depth_noise import TIME_OF_FLIGHT
from movesift.simulation.hand_scenes import HAND_OBJECT_ID, PLAIN_CAN, TEXTURED_CARTON, build_hand_scene
from movesift.simulation.indoor_scenes import TABLE_HEIGHT
from movesift.simulation.primitives import intersect_sphere

CAMERA = DepthCamera((96, 72), frame_rate=10, noise_model=TIME_OF_FLIGHT)


def record_hand(scene, camera=CAMERA):
    """Return 11 frames of a scene of 1 s."""
    return camera.record_scene(scene, 11, non_rigid_ids=[HAND_OBJECT_ID])


@pytest.mark.parametrize("held_object", [TEXTURED_CARTON, PLAIN_CAN])
def test_the_hand_enters_lifts_hides_and_releases_the_object(held_object):
    scene = build_hand_scene(1, held_object)
    simulation = record_hand(scene)
    masks = np.array(simulation.masks)
    assert np.unique(masks).tolist() == [0, 1, 2, 65535]
    assert (masks == 65535).any(axis=(1, 2)).tolist() == [False, *[True] * 9, False]

    assert list(simulation.body_poses) == [2]
    poses = simulation.body_poses[2]
    np.testing.assert_allclose(poses[[2, 8]], poses[[0, 10]])
    np.testing.assert_allclose(poses[[0, 10], 2, 3], TABLE_HEIGHT)
    assert poses[6, 2, 3] > TABLE_HEIGHT + 0.1

    unoccluded_mask = record_hand(replace(scene, moving_objects=scene.moving_objects[:1])).masks[6]
    assert 0.05 < (masks[6] == 2).sum() / (unoccluded_mask == 2).sum() < 0.4


def test_the_digits_bend_until_they_touch_the_object():
    scene = build_hand_scene(1, PLAIN_CAN)

    def compute_joint_gaps(time):
        """Return the distance of each finger joint's surface from the can's lateral surface."""
        solids = scene.build_solids(time)
        can_from_world = np.linalg.inv(scene.moving_objects[0][1].sample_pose(time)[0])
        joints = [s for s in solids if s.intersector is intersect_sphere and s.size[0] < 0.02]
        return np.array(
            [np.hypot(*(can_from_world @ s.parent_from_solid)[:2, 3]) - 0.04 - s.size[0] / 2 for s in joints]
        )

    fingertips = slice(2, None, 3)
    assert compute_joint_gaps(0.5).min() > -0.001
    assert compute_joint_gaps(0.5)[fingertips].max() < 0.008
    assert compute_joint_gaps(0.87)[fingertips].min() > 0.02


def test_shadows_darken_the_table_and_change_no_depth():
    scene = build_hand_scene(1)
    lit, shadowed = (record_hand(scene, replace(CAMERA, has_shadows=value)) for value in (False, True))
    np.testing.assert_array_equal(lit.recording[6].depth, shadowed.recording[6].depth)
    darkening = (lit.recording[6].colour.astype(int) - shadowed.recording[6].colour).mean(axis=2)
    assert darkening.min() == 0
    assert 0.01 < (darkening[lit.masks[6] == 1] > 15).mean() < 0.1


def test_simulate_offers_the_hand_with_any_camera():
    simulation = movesift.simulate("hand", sensor="time-of-flight", frames=2)
    assert np.unique(simulation.masks[1]).tolist() == [0, 1, 2, 65535]

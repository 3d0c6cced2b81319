"""The paper's rigid-body method under a camera that turns fast, and with a body that rests."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from movesift import find_bodies, find_motions
from movesift.geometry.poses import compute_rotation_angle, invert_pose, make_pose, pose_to_twist
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import (
    build_handheld_trajectory,
    build_room,
    build_table,
    make_carton_factory,
)
from movesift.simulation.objects import Scene, SpatialTrajectory
from tests.support.rgbd_scenes import BLUE, BOX, RED, SCENARIOS, make_sliding_mover

CAMERA = DepthCamera((200, 150))
FRAME_COUNT = 20


@cache
def simulate_carried_cartons():
    """Return two cartons that move slowly in front of a camera that pans by up to 0.05 rad a frame."""
    times = np.arange(FRAME_COUNT) / CAMERA.frame_rate
    mounts = [make_pose((0, 0, 1.25), yaw=0.3 * np.sin(5 * time), pitch=0.4) for time in times]

    def make_trajectory(start=(0, 0, 0), velocity=(0, 0, 0), yaw=0.0):
        poses = (
            mount @ make_pose(start + time * np.array(velocity), yaw)
            for time, mount in zip(times, mounts, strict=True)
        )
        twists = [np.roll(pose_to_twist(pose, np.zeros(3)), 3) for pose in poses]
        return SpatialTrajectory(np.column_stack([times, twists]))

    cartons = [
        (
            make_carton_factory((0.1, 0.1, 0.14), RED),
            make_trajectory((0.6, 0.15, -0.1), (0.08, 0, 0.05), 0.4),
        ),
        (
            make_carton_factory((0.1, 0.1, 0.14), BLUE),
            make_trajectory((0.6, -0.15, 0), (-0.08, 0.05, 0), 0.9),
        ),
    ]
    return CAMERA.record_scene(Scene(build_room() + build_table(), cartons, make_trajectory()), FRAME_COUNT)


def find_segment_id(mask, expected_segment):
    """Return the value of `mask` whose segment has an IoU above 0.9 with `expected_segment`."""
    segment_id = int(np.bincount(mask[expected_segment]).argmax())
    segment = mask == segment_id
    assert (segment & expected_segment).sum() > 0.9 * (segment | expected_segment).sum()
    return segment_id


def test_bodies_that_follow_a_panning_camera_keep_their_own_ids():
    video = simulate_carried_cartons()
    result = find_bodies(video.recording, preset="paper")
    segment_ids = {
        tuple(find_segment_id(result.masks[i], video.masks[i] == body_id) for body_id in (1, 2, 3))
        for i in range(10, FRAME_COUNT)
    }
    assert segment_ids in ({(1, 2, 3)}, {(1, 3, 2)})
    expected = invert_pose(video.world_from_camera[0]) @ video.world_from_camera[-1]
    assert compute_rotation_angle(result.camera[-1], expected) < 0.01


@pytest.mark.parametrize("reference_index", [5, 9])
def test_find_motions_registers_a_large_rotation(reference_index):
    video = simulate_carried_cartons()
    mask, motions = find_motions(video.recording[0], video.recording[reference_index])
    expected = invert_pose(video.world_from_camera[reference_index]) @ video.world_from_camera[0]
    assert compute_rotation_angle(expected, np.eye(4)) > 0.2
    assert compute_rotation_angle(motions[1], expected) < 0.01
    assert [find_segment_id(mask, video.masks[0] == body_id) for body_id in (1, 2, 3)] in (
        [1, 2, 3],
        [1, 3, 2],
    )


def test_a_body_that_fills_most_of_the_image_is_not_the_background():
    video = CAMERA.record_scene(SCENARIOS["fills-the-image"].scene, 16)
    mask = find_bodies(video.recording, preset="paper").masks[15]
    assert (video.masks[15] == 2).mean() > 0.5
    assert [find_segment_id(mask, video.masks[15] == body_id) for body_id in (1, 2)] == [1, 2]


def test_a_body_gets_its_id_and_its_frame_back_after_a_long_rest():
    mover = make_sliding_mover(
        BOX, (0, 1, 0.2, 0.5), (8, 1, 0.1, 0.5), (52, 1, 0.1, 0.5), (60, 1.08, 0.05, 0.5)
    )
    scene = Scene(build_room() + build_table(), [mover], build_handheld_trajectory(1, sway=0))
    video = replace(CAMERA, image_size=(160, 120), frame_rate=1).record_scene(scene, 61)
    result = find_bodies(video.recording, preset="paper")
    assert [list(result.frames[i].bodies) for i in (8, 30, 52, 60)] == [[2], [], [], [2]]
    displacement = (result.frames[60].bodies[2] - result.frames[8].bodies[2])[:3, 3]
    np.testing.assert_allclose(video.world_from_camera[0, :3, :3] @ displacement, (0.08, -0.05, 0), atol=0.01)

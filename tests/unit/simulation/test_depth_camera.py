"""The depth camera's error model and ground truth, on planes that face the camera."""

import numpy as np
import pytest

from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.objects import Scene, StationaryTrajectory
from movesift.simulation.primitives import intersect_box, make_solid

CAMERA = DepthCamera((160, 120), relative_focal_length=(1, 1))


def make_plane(depth_m, width_m=50):
    return make_solid(intersect_box, (depth_m + 0.0005, 0, 0), (0.001, width_m, 50))


@pytest.mark.parametrize("depth_m", [1, 3])
def test_depth_noise_grows_with_the_square_of_depth(depth_m):
    depth = CAMERA.record_scene(Scene([make_plane(depth_m)], []), 1).recording[0].depth
    assert depth.mean() == pytest.approx(depth_m, abs=0.002)
    assert depth.std() == pytest.approx(0.0014 * depth_m**2, rel=0.1)


@pytest.mark.parametrize(("depth_m", "expected_id"), [(5.9, 1), (6.1, 0)])
def test_there_is_no_depth_beyond_max_range(depth_m, expected_id):
    # The strip at 1 m keeps the frame from being empty.
    simulation = CAMERA.record_scene(Scene([make_plane(depth_m), make_plane(1, width_m=0.2)], []), 1)
    assert simulation.masks[0][60, 10] == expected_id
    assert (simulation.recording[0].depth[60, 10] > 0) == bool(expected_id)


def test_projector_shadow_lies_left_of_an_occluder():
    # The occluder covers columns 64 to 95. Its shadow is 0.075 m * 160 px * (1/1 - 1/2) / m = 6 px wide.
    scene = Scene([make_plane(2), make_plane(1, width_m=0.2)], [])
    mask_row = CAMERA.record_scene(scene, 1).masks[0][60]
    assert not mask_row[59:64].any()
    assert mask_row[:58].all()
    assert mask_row[65:95].all()
    assert mask_row[97:].all()  # Finite differences make the pixels at a depth edge grazing.


@pytest.mark.parametrize(
    ("non_rigid_ids", "expected_mask_ids", "expected_pose_ids"),
    [((), [2, 1, 3], [2, 3]), ((1,), [65535, 1, 3], [3])],
)
def test_masks_and_poses_use_body_ids(non_rigid_ids, expected_mask_ids, expected_pose_ids):
    strips = [(lambda _: [make_plane(1, width_m=0.2)], StationaryTrajectory(0, y)) for y in (0.25, -0.25)]
    simulation = CAMERA.record_scene(Scene([make_plane(2)], strips), 1, non_rigid_ids=non_rigid_ids)
    assert simulation.masks[0][60, [40, 80, 120]].tolist() == expected_mask_ids
    assert list(simulation.body_poses) == expected_pose_ids
    np.testing.assert_array_equal(simulation.body_poses[3][0, :3, 3], (0, -0.25, 0))

"""Direct alignment against simulated motion, and its degenerate directions."""

from dataclasses import replace

import numpy as np
import pytest

from movesift.geometry.poses import (
    compute_rotation_angle,
    invert_pose,
    make_pose,
    transform_points,
    twist_to_pose,
)
from movesift.rigid.frame_preprocessing import preprocess_frame
from movesift.rigid.registration.direct_alignment import align_template, remove_degenerate_motion
from movesift.rigid.registration.pyramid import build_pyramid
from movesift.rigid.registration.templates import extract_template
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_tabletop_scene
from tests.support.planes import FRAME_SHAPE, INTRINSICS, LEVEL_SHAPE, build_wall_pyramid, render_plane

WORLD_ID, BODY_ID = 1, 2


@pytest.fixture(scope="module")
def simulation():
    camera = replace(DepthCamera((320, 240)), frame_rate=4)
    return camera.record_scene(build_tabletop_scene(bodies=1, speed=2), 2)


@pytest.mark.parametrize("body_id", [WORLD_ID, BODY_ID], ids=["world", "body"])
def test_alignment_recovers_the_motion(simulation, body_id):
    before, after = (preprocess_frame(frame).pyramid for frame in simulation.recording)
    is_body = body_id == BODY_ID
    world_from_body = simulation.body_poses[body_id] if is_body else np.array([np.eye(4)] * 2)
    first_pose, expected = np.linalg.inv(simulation.world_from_camera) @ world_from_body
    weights = (simulation.masks[0] == body_id).astype("f4")
    template = extract_template(before, weights, invert_pose(first_pose), 2000, is_body=is_body)

    # A body starts from the true camera motion, and the world from none.
    initial_pose = invert_pose(simulation.world_from_camera[int(is_body)]) @ world_from_body[0]
    result = align_template(template, after, initial_pose)
    assert (
        np.linalg.norm(transform_points(result.camera_from_body - expected, template.centroid[None])) < 0.002
    )
    assert compute_rotation_angle(result.camera_from_body, expected) < 0.01
    assert result.inlier_ratio > 0.8


@pytest.mark.parametrize(
    ("wall_distance", "shift", "expected_ratios", "expected_score"),
    [(1.5, 0, (1, 1, 0), 1), (2.5, 0, (1, 0, 1), -1.3), (0.5, 0, (0, 0, 0), 0), (1.5, 9, (0, 0, 0), 0)],
    ids=["inlier", "free space", "occluded", "outside the image"],
)
def test_ratios_classify_the_points(wall_distance, shift, expected_ratios, expected_score):
    template = extract_template(
        build_wall_pyramid(), np.ones(LEVEL_SHAPE, "f4"), np.eye(4), 1000, is_body=False
    )
    result = align_template(template, build_wall_pyramid(wall_distance), make_pose((shift, 0, 0)))
    ratios = (result.visible_ratio, result.inlier_ratio, result.free_space_ratio)
    assert ratios == pytest.approx(expected_ratios)
    assert result.score == pytest.approx(expected_score)


@pytest.mark.parametrize(("is_textured", "expected_count"), [(False, 3), (True, 0)])
def test_a_wall_has_degenerate_directions_unless_it_is_textured(rng, is_textured, expected_count):
    rows, columns = np.indices(FRAME_SHAPE)
    stripes = np.dstack([128 + 50 * np.sin(rows / 9) + 50 * np.sin(columns / 7)] * 3).astype("u1")
    colour = stripes if is_textured else None
    before, after = (
        build_pyramid(render_plane() + rng.normal(0, 0.002, FRAME_SHAPE).astype("f4"), colour, INTRINSICS)
        for _ in range(2)
    )
    template = extract_template(before, np.ones(LEVEL_SHAPE, "f4"), np.eye(4), 3000, is_body=False)
    initial_pose = twist_to_pose(np.array([0.01, 0, 0.01, 0.01, 0.01, 0.01]), template.centroid)
    result = align_template(template, after, initial_pose)

    pose, degenerate_twists = remove_degenerate_motion(result, template, np.eye(4))
    assert len(degenerate_twists) == expected_count
    assert np.abs(degenerate_twists[:, [0, 1, 5]]).max(initial=0) < 0.02
    np.testing.assert_allclose(pose, np.eye(4), atol=5e-4)

"""Registration of surfel maps against simulated motion."""

from dataclasses import replace

import numpy as np

from movesift.geometry.poses import compute_rotation_angle, invert_pose, make_pose
from movesift.rigid.frame_preprocessing import preprocess_frame
from movesift.rigid.paper.registration import register_surfel_maps
from movesift.rigid.paper.surfel_map import build_surfel_map
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_room, make_carton_factory
from movesift.simulation.objects import Scene, SpatialTrajectory
from tests.support.planes import FRAME_SHAPE, INTRINSICS, build_wall_pyramid


def test_registration_recovers_the_camera_motion():
    carton = [
        part.with_parent_pose(make_pose((1.5, 0, 0), 0.8))
        for part in make_carton_factory((0.6, 0.6, 0.7), (0.7, 0.3, 0.2))(0)
    ]
    trajectory = SpatialTrajectory([(0, 0, 0, 0.8, 0, 0.2, 0), (1, 0.05, 0.02, 0.83, 0.03, 0.23, 0.04)])
    camera = replace(DepthCamera((320, 240)), frame_rate=1)
    simulation = camera.record_scene(Scene([*build_room(), *carton], [], trajectory), 2)
    source, reference = (build_surfel_map(preprocess_frame(frame).pyramid) for frame in simulation.recording)

    weights = np.ones(len(source.leaf_surfels.pixel_counts))
    reference_from_source = register_surfel_maps(source, weights, reference, np.eye(4))
    expected = invert_pose(simulation.world_from_camera[1]) @ simulation.world_from_camera[0]
    assert np.linalg.norm((reference_from_source - expected)[:3, 3]) < 0.01
    assert compute_rotation_angle(reference_from_source, expected) < 0.005


def test_cells_with_a_low_weight_do_not_move_the_pose():
    source, reference = (build_surfel_map(build_wall_pyramid(distance)) for distance in (1.5, 1.51))
    weights = np.full(len(source.leaf_surfels.pixel_counts), 0.25)
    np.testing.assert_allclose(register_surfel_maps(source, weights, reference, np.eye(4)), np.eye(4))


def test_colour_fixes_a_translation_along_a_wall_between_cell_borders():
    def build_map(shift_px):
        rows, columns = np.indices(FRAME_SHAPE)
        grey = 128 + 50 * np.sin((columns - shift_px) / 8) + 50 * np.sin(rows / 8)
        return build_surfel_map(build_wall_pyramid(grey=grey.astype(np.uint8)))

    source, reference = build_map(0), build_map(1.5)
    weights = np.ones(len(source.leaf_surfels.pixel_counts))
    translation = register_surfel_maps(source, weights, reference, np.eye(4))[:3, 3]
    expected_x = 1.5 * 1.5 / INTRINSICS.fx  # 1.5 px at 1.5 m
    np.testing.assert_allclose(translation, (expected_x, 0, 0), atol=0.2 * expected_x)

"""Default settings on every type of scanner, without given poses."""

from dataclasses import replace

import numpy as np
import pytest

from movesift import MovesiftError, Recording, Settings, load, load_result, segment, simulate
from movesift.geometry.poses import invert_pose, make_pose, transform_points
from movesift.io.images import read_mask
from movesift.metrics.points import score_moving_points
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene
from movesift.simulation.outdoor_scenes import GROUND_PLANE, build_roadside, build_street_scene
from movesift.simulation.primitives import intersect_box, make_solid
from tests.support.cloud_scenes import SCENES, simulate_once, strip_to_points

MIN_IOU = {"circle, 4% noise, no normals": 0.87, "waving against a door frame": 0.92}


@pytest.mark.parametrize("name", SCENES)
def test_scene_is_segmented(name):
    simulation = SCENES[name]()
    result = segment(simulation.recording)
    scores = score_moving_points(result.moving, simulation.compute_labels())
    assert scores["iou"] > MIN_IOU.get(name, 0.96)
    assert scores["sa"] > 0.999
    is_travelling = "drive" in name or "grazing" in name
    assert result.sensor == ("shaken" if "shake" in name else "travelling" if is_travelling else "fixed")
    moving, object_ids = np.concatenate(list(result.moving)), np.concatenate(simulation.object_ids)
    assert "walkers at" not in name or min(moving[object_ids == k].mean() for k in (1, 2, 3)) > 0.9


def test_people_who_stop_in_contact_with_a_door_frame():
    simulation = simulate("door", frames=90, points=20_000)
    assert (
        score_moving_points(segment(simulation.recording).moving, simulation.compute_labels())["iou"] > 0.98
    )


def test_without_propagation_only_the_hand_and_silhouette_edges_move():
    simulation = simulate_once("waving")
    scores = score_moving_points(
        segment(simulation.recording, Settings(propagation=False)).moving, simulation.compute_labels()
    )
    assert 0 < scores["iou"] < 0.2


@pytest.mark.parametrize(
    "scene",
    [
        build_street_scene(2, 8),
        build_street_scene(2, 1),
        build_street_scene(2, 30),
        Scene(build_roadside(-60, 60), [], PlanarTrajectory([(0, 0, 0), (2, 0, 4)])),
    ],
)
def test_trajectory_of_a_travelling_sensor_is_estimated(scene):
    recording = SpinningLidar().record_scene(scene, 20).recording
    result = segment(replace(recording, poses=None))
    assert (result.sensor, result.poses_from) == ("travelling", "estimated")
    np.testing.assert_allclose(
        result.recording.poses, invert_pose(recording.poses[0]) @ recording.poses, atol=0.1
    )


@pytest.mark.parametrize("scene", ["bridge", "circle"])
def test_shaken_scanner_is_stabilised(scene):
    fixed, shaken = (simulate(scene, frames=20, shake=shake, seed=11).recording for shake in (0, 3))
    poses = segment(shaken).recording.poses
    offsets = [
        (transform_points(pose, shaken_frame.points) - fixed_frame.points).mean(axis=0)
        for pose, shaken_frame, fixed_frame in zip(poses, shaken, fixed, strict=True)
    ]
    assert np.ptp(offsets, axis=0).max() < 0.015


def test_origins_are_estimated_only_if_the_scan_pattern_confirms_them(rng):
    simulation = simulate("street", frames=20)
    world_recording = strip_to_points(simulation, in_world=True).recording
    result = segment(world_recording)
    assert result.poses_from == "found from the rays"
    np.testing.assert_allclose(
        result.recording.poses[:, :3, 3], simulation.recording.poses[:, :3, 3], atol=0.3
    )
    shuffled = segment(Recording.from_arrays([rng.permutation(frame.points) for frame in world_recording]))
    assert not shuffled.settings.see_through
    assert not segment(simulate("bridge", frames=10, shake=4).recording).settings.see_through


def test_points_with_timestamps_are_deskewed():
    scene = Scene(
        [
            GROUND_PLANE,
            make_solid(intersect_box, (30.5, 0, 5), (1, 90, 10)),
            make_solid(intersect_box, (-30.5, 0, 5), (1, 90, 10)),
        ],
        [],
        PlanarTrajectory([(-1, -20, 0), (1, 20, 0)]),
    )

    def measure_wall_error(has_timestamps):
        result = segment(
            SpinningLidar(has_motion_distortion=True, has_point_timestamps=has_timestamps)
            .record_scene(scene, 4)
            .recording
        )
        x, _, z = transform_points(
            result.state.profile.world_from_local,
            ScanLoader(result.recording, result.state.profile).load_scan(2).points,
        ).T
        return np.abs(np.abs(x[z > 0.3]) - 30).max()

    assert measure_wall_error(True) < 0.1 < 0.9 < measure_wall_error(False)


@pytest.mark.parametrize("pose_unit", [1, 1000])
def test_millimetres_give_the_result_in_metres(street_simulation, street_segmentation, pose_unit):
    poses = street_simulation.recording.poses.copy()
    poses[:, :3, 3] *= pose_unit
    result = segment(
        Recording.from_arrays([1000 * frame.points for frame in street_simulation.recording], poses)
    )
    assert (
        np.mean(np.concatenate(list(result.moving)) != np.concatenate(list(street_segmentation.moving)))
        < 1e-3
    )
    np.testing.assert_allclose(result.recording.poses, street_simulation.recording.poses, atol=1e-9)
    assert "millimetres" in result.warnings[0]


def test_explicit_unit_scales_points_and_poses(kitti_input_directory):
    metres, feet = load(kitti_input_directory), load(kitti_input_directory, unit="FT")
    np.testing.assert_allclose(feet[3].points, 0.3048 * metres[3].points, rtol=1e-6)
    np.testing.assert_allclose(feet[3].pose, make_pose(0.3048 * metres[3].pose[:3, 3]))
    with pytest.raises(MovesiftError, match="m, cm, mm, ft"):
        load(kitti_input_directory, unit="yards")


@pytest.mark.parametrize(("scene", "sensor"), [("bridge", "fixed"), ("tabletop", "travelling")])
def test_depth_video_gives_masks(run_command, tmp_path, scene, sensor):
    run_command("simulate", scene, "-o", tmp_path / "scan", "--sensor", "depth", "--frames", 30)
    status, out, _ = run_command("segment", tmp_path / "scan" / "input", "-o", tmp_path / "out")
    assert status == 0
    assert f"The sensor is {sensor}" in out
    assert not (tmp_path / "out" / "labels").exists()
    assert (
        float(run_command("evaluate", tmp_path / "out", tmp_path / "scan" / "truth").stdout.split()[3]) > 0.95
    )
    result = load_result(tmp_path / "out")
    mask = read_mask(tmp_path / "out" / "masks" / f"{result.recording.names[9]}.png")
    np.testing.assert_array_equal(mask == 0, load(tmp_path / "scan" / "input")[9].depth == 0)
    np.testing.assert_array_equal(result.masks[9], mask)
    np.testing.assert_array_equal(result.labels[9], result.state.point_labels[9].encode_labels())

"""Input errors are repaired if the data determines the correction, and reported otherwise."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from movesift import Frame, MovesiftError, Recording, check, describe, load, segment
from movesift.core.fields import name_columns
from movesift.geometry.poses import invert_pose, make_pose, poses_to_quaternions, transform_points
from movesift.io.clouds.kitti import write_scan
from movesift.io.clouds.pcd import write_pcd
from movesift.metrics.points import score_moving_points
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_tabletop_scene
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, build_car
from movesift.simulation.outdoor_scenes import GROUND_PLANE, build_street_scene

CAMERA_FROM_LIDAR = np.array([[0, -1, 0, 0.01], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])


@pytest.fixture(scope="module")
def curved_drive():
    """A drive that accelerates and turns."""
    trajectory = PlanarTrajectory(
        [(t, 2 * t + 2 * t * t, 1.2 * np.sin(2 * t)) for t in np.arange(-0.5, 2.6, 0.05)]
    )
    return SpinningLidar(column_count=700).record_scene(
        replace(build_street_scene(2, 6), sensor_trajectory=trajectory), 20
    )


@pytest.fixture(scope="module")
def distorted_drive():
    """A drive with motion distortion, and a timestamp for each point."""
    lidar = SpinningLidar(column_count=700, has_point_timestamps=True, has_motion_distortion=True)
    return lidar.record_scene(build_street_scene(3, 4), 30)


@pytest.fixture(scope="module")
def tabletop_video():
    return DepthCamera((320, 240)).record_scene(build_tabletop_scene(bodies=2, speed=1.5), frames=24)


def write_kitti(directory, clouds, poses, camera_from_lidar=None, times=None):
    (directory / "velodyne").mkdir()
    for index, points in enumerate(clouds):
        write_scan(directory / "velodyne" / f"{index:06d}.bin", points)
    np.savetxt(directory / "poses.txt", np.array(poses)[:, :3].reshape(-1, 12))
    np.savetxt(directory / "times.txt", np.arange(len(clouds)) / 10 if times is None else times)
    if camera_from_lidar is not None:
        (directory / "calib.txt").write_text(f"Tr: {' '.join(map(str, camera_from_lidar[:3].ravel()))}")
    return directory


def get_sensor_clouds(simulation):
    return [frame.points for frame in simulation.recording]


def get_world_clouds(simulation):
    return [transform_points(frame.pose, frame.points) for frame in simulation.recording]


def assert_segmented_with_warning(recording, simulation, expected_warning):
    result = segment(recording)
    # Shifted poses lack one at an end. It is extrapolated, which on a curve needs refinement.
    assert len(result.warnings) == 1 + ("one frame" in expected_warning)
    assert expected_warning in result.warnings[0]
    assert score_moving_points(result.moving, simulation.compute_labels())["iou"] > 0.95
    return result


def test_valid_input_has_no_warning(run_command, curved_drive, tmp_path):
    out = run_command(
        "info",
        write_kitti(
            tmp_path,
            get_sensor_clouds(curved_drive),
            CAMERA_FROM_LIDAR @ curved_drive.recording.poses @ invert_pose(CAMERA_FROM_LIDAR),
            CAMERA_FROM_LIDAR,
        ),
    ).stdout
    assert out.endswith("No problems found.\n")


def test_poses_are_not_repaired_to_follow_a_single_moving_object():
    scene = Scene(
        [GROUND_PLANE],
        [(build_car, PlanarTrajectory([(0, -4, 3), (2, 4, 9)]))],
        PlanarTrajectory([(0, 0, -3), (2, 3, -2)]),
    )
    assert check(SpinningLidar().record_scene(scene, 20).recording).notes == ()


@pytest.mark.parametrize(
    ("corrupt_poses", "camera_from_lidar", "expected_warning"),
    [
        (np.linalg.inv, None, "world-to-sensor transforms. They are inverted"),
        (lambda poses: [poses[0], *poses[:-1]], None, "one frame late"),
        (lambda poses: [*poses[1:], poses[-1]], None, "one frame early"),
        (lambda poses: poses, CAMERA_FROM_LIDAR, "Tr of calib.txt is not applied"),
        (
            lambda poses: CAMERA_FROM_LIDAR @ poses @ invert_pose(CAMERA_FROM_LIDAR),
            None,
            "no Tr in a calib.txt",
        ),
        (lambda poses: np.tile(np.eye(4), (20, 1, 1)), None, "identity, but the sensor moves"),
        (
            lambda poses: np.diag([1e3, 1e3, 1e3, 1]) @ poses @ np.diag([1e-3, 1e-3, 1e-3, 1]),
            None,
            "millimetres",
        ),
    ],
)
def test_pose_convention_is_repaired(
    curved_drive, tmp_path, corrupt_poses, camera_from_lidar, expected_warning
):
    assert_segmented_with_warning(
        load(
            write_kitti(
                tmp_path,
                get_sensor_clouds(curved_drive),
                corrupt_poses(curved_drive.recording.poses),
                camera_from_lidar,
            )
        ),
        curved_drive,
        expected_warning,
    )


def test_scalar_first_quaternions_are_reordered(curved_drive, tmp_path):
    poses = make_pose((5, 3, 0), 1) @ curved_drive.recording.poses
    write_kitti(tmp_path, get_sensor_clouds(curved_drive), poses)
    quaternions = np.roll(poses_to_quaternions(poses), 1, axis=1)
    np.savetxt(tmp_path / "poses.txt", np.column_stack([poses[:, :3, 3], quaternions]))
    recording = check(load(tmp_path))
    assert "qw qx qy qz" in recording.notes[0]
    np.testing.assert_allclose(recording.poses, poses, atol=1e-6)


def test_tr_is_applied_to_a_tum_trajectory_that_needs_it(curved_drive, tmp_path):
    poses = CAMERA_FROM_LIDAR @ curved_drive.recording.poses @ invert_pose(CAMERA_FROM_LIDAR)
    write_kitti(tmp_path, get_sensor_clouds(curved_drive), poses, CAMERA_FROM_LIDAR)
    np.savetxt(
        tmp_path / "poses.txt",
        np.column_stack([np.arange(20) / 10, poses[:, :3, 3], poses_to_quaternions(poses)]),
    )
    assert_segmented_with_warning(load(tmp_path), curved_drive, "Tr of calib.txt is applied")


def test_world_points_with_poses(curved_drive, tmp_path):
    write_kitti(tmp_path, get_world_clouds(curved_drive), curved_drive.recording.poses)
    assert_segmented_with_warning(load(tmp_path), curved_drive, "already in the world frame")
    assert check(load(tmp_path, world_frame=True)).notes == ()


def test_world_points_with_inverted_poses(curved_drive, tmp_path):
    recording = check(
        load(
            write_kitti(tmp_path, get_world_clouds(curved_drive), np.linalg.inv(curved_drive.recording.poses))
        )
    )
    np.testing.assert_allclose(recording.poses, curved_drive.recording.poses, atol=1e-6)
    np.testing.assert_allclose(recording[15].points, curved_drive.recording[15].points, atol=1e-4)


def test_world_points_with_identity_poses(curved_drive, tmp_path):
    write_kitti(tmp_path, get_world_clouds(curved_drive), [np.eye(4)] * 20)
    assert (
        assert_segmented_with_warning(
            load(tmp_path), curved_drive, "identity, but the points are in the world frame"
        ).sensor
        == "travelling"
    )


@pytest.mark.parametrize("get_clouds", [get_sensor_clouds, get_world_clouds])
def test_pcd_viewpoints_with_points_in_either_frame(curved_drive, tmp_path, get_clouds):
    (tmp_path / "pcd").mkdir()
    for frame, points in zip(curved_drive.recording, get_clouds(curved_drive), strict=True):
        viewpoint = (*frame.pose[:3, 3], *np.roll(poses_to_quaternions(frame.pose[None])[0], 1))
        write_pcd(
            tmp_path / "pcd" / f"{frame.name}.pcd", [name_columns("xyz", points.astype("f4"))], viewpoint
        )
    recording = check(load(tmp_path))
    assert ["in the sensor frame" in note for note in recording.notes] == [True] * (
        get_clouds is get_sensor_clouds
    )
    np.testing.assert_allclose(recording[9].points, curved_drive.recording[9].points, atol=1e-4)
    np.testing.assert_allclose(recording.poses, curved_drive.recording.poses, atol=1e-6)


def test_poses_of_another_sensor_are_rejected_without_an_extrinsic(run_command, curved_drive, tmp_path):
    mount = make_pose((1, 0, 0.5), yaw=2)
    write_kitti(tmp_path, get_sensor_clouds(curved_drive), curved_drive.recording.poses @ invert_pose(mount))
    status, out, err = run_command("info", tmp_path, "--json", expected_status=2)
    assert status == 2
    assert "--extrinsic" in json.loads(out)["error"] in err
    assert run_command("segment", tmp_path, "-o", tmp_path / "out", expected_status=2).status == 2
    extrinsic = ",".join(map(str, [*mount[:3, 3], *poses_to_quaternions(mount[None])[0]]))
    assert "No problems found" in run_command("info", tmp_path, "--extrinsic", extrinsic).stdout


def test_no_repair_option_keeps_the_input(run_command, curved_drive, tmp_path):
    inverted = np.linalg.inv(curved_drive.recording.poses)
    write_kitti(tmp_path, get_sensor_clouds(curved_drive), inverted)
    np.testing.assert_allclose(check(load(tmp_path, repair=False)).poses, inverted)
    assert (
        "world-to-sensor transforms. Repairs are off" in run_command("info", tmp_path, "--no-repair").stdout
    )


def test_duplicate_scan_gets_the_pose_of_the_original(curved_drive, tmp_path):
    clouds, object_ids = get_sensor_clouds(curved_drive), list(curved_drive.object_ids)
    clouds[12], object_ids[12] = clouds[11], object_ids[11]
    write_kitti(tmp_path, clouds, curved_drive.recording.poses)
    result = assert_segmented_with_warning(
        load(tmp_path), curved_drive._replace(object_ids=object_ids), "duplicate the previous frame: 1"
    )
    np.testing.assert_array_equal(result.recording.poses[12], result.recording.poses[11])


def test_unordered_frames(curved_drive, tmp_path):
    order = [*range(8), 9, 8, *range(10, 20)]
    write_kitti(
        tmp_path,
        [get_sensor_clouds(curved_drive)[k] for k in order],
        curved_drive.recording.poses[order],
        times=np.divide(order, 10),
    )
    assert (
        assert_segmented_with_warning(load(tmp_path), curved_drive, "have been sorted").recording.names[8]
        == "000009"
    )
    assert "pose is out of order" in check(load(tmp_path, rate=10)).notes[0]
    np.savetxt(tmp_path / "poses.txt", curved_drive.recording.poses[:, :3].reshape(-1, 12))
    with pytest.raises(MovesiftError, match=r"times\.txt: frame 000009 is earlier"):
        load(tmp_path)


def test_empty_frame_is_reported(curved_drive, tmp_path):
    clouds, object_ids = get_sensor_clouds(curved_drive), list(curved_drive.object_ids)
    clouds[5], object_ids[5] = np.empty((0, 3)), np.empty(0, int)
    write_kitti(tmp_path, clouds, curved_drive.recording.poses)
    assert_segmented_with_warning(
        load(tmp_path),
        curved_drive._replace(object_ids=object_ids),
        "no valid points: 1. The first is 000005",
    )


def test_distant_outlier_is_invalid(curved_drive, tmp_path):
    clouds = [points.copy() for points in get_sensor_clouds(curved_drive)]
    clouds[0][7] = 10_000, 0, 0
    result = assert_segmented_with_warning(
        load(write_kitti(tmp_path, clouds, curved_drive.recording.poses)),
        curved_drive,
        "from the scan centre: 1",
    )
    assert result.labels[0][7] == 0
    assert np.abs(result.static_map()).max() < 200


@pytest.mark.parametrize(
    ("corrupt_stamps", "expected_warning"),
    [
        (lambda stamps, _: 0 * stamps + 3, "all equal"),
        (lambda stamps, _: stamps - 0.05, "negative"),
        (lambda stamps, index: None if index == 4 else stamps, "missing: 1"),
        (lambda stamps, _: np.where(stamps > 0.04, np.nan, stamps), "partly missing"),
    ],
)
def test_faulty_point_timestamps_are_reported(distorted_drive, corrupt_stamps, expected_warning):
    frames = [
        Frame(frame.points, frame.time, frame.pose, stamps=corrupt_stamps(frame.stamps, index))
        for index, frame in enumerate(distorted_drive.recording)
    ]
    assert_segmented_with_warning(Recording.from_frames(frames), distorted_drive, expected_warning)


def test_wrong_depth_scale_is_repaired_or_rejected(run_command, tabletop_video, tmp_path):
    tabletop_video.save(tmp_path)
    video, poses = tmp_path / "input", tmp_path / "truth" / "trajectories" / "camera.txt"
    correct, incorrect = (describe(load(video, poses=poses, depth_scale=scale)) for scale in (None, 1000))
    assert (correct["warnings"], incorrect["depth_scale"]) == ([], 5000)
    assert incorrect["warnings"] == [
        "The depth scale 1000 is inconsistent with the poses in camera.txt. "
        "The consistent scale 5000 is used."
    ]
    assert (
        "1000 units per metre, which makes the median depth"
        in run_command("info", video, "--depth-scale", 1000).stdout
    )
    status, _, err = run_command(
        "bodies", video, "-o", tmp_path / "out", "--depth-scale", 1, expected_status=2
    )
    assert status == 2
    assert "--depth-scale" in err


def test_float_depth_in_millimetres(tabletop_video):
    frames = [
        Frame(depth=1000 * frame.depth, intrinsics=frame.intrinsics) for frame in tabletop_video.recording[:3]
    ]
    recording = check(Recording.from_frames(frames))
    assert "read as millimetres" in recording.notes[0]
    np.testing.assert_allclose(recording[1].depth, tabletop_video.recording[1].depth, atol=1e-5)


def test_unregistered_colour_is_registered(tabletop_video, tmp_path):
    tabletop_video.save(tmp_path)
    assert check(load(tmp_path / "input")).notes == ()
    for file in (tmp_path / "input" / "rgb").iterdir():
        with Image.open(file) as image:
            warped = image.transform(image.size, Image.Transform.AFFINE, (0.92, 0, 22, 0, 0.92, 5))
        warped.save(file)
    raw = load(tmp_path / "input")
    repaired = check(raw)
    assert "Colour is not registered" in repaired.notes[0]
    before, after = (
        np.abs(recording[9].colour.astype(int) - tabletop_video.recording[9].colour)[40:-40, 40:-40].mean()
        for recording in (raw, repaired)
    )
    assert after < before / 2.5

"""Loading ROS 1 bags, ROS 2 bags and MCAP files."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import movesift
from movesift import Intrinsics, MovesiftError, load
from movesift.geometry.poses import invert_pose, make_pose, transform_points
from movesift.io.clouds.pcd import read_pcd
from movesift.metrics.points import score_moving_points
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import StationaryTrajectory
from movesift.simulation.outdoor_scenes import build_crossing_scene
from tests.support.bags import EPOCH_S, create_bag, make_records

BASE_FROM_LIDAR = make_pose((0.5, 0.1, 1.2), yaw=1.0)
INTRINSICS = Intrinsics(100, 100, 39.5, 29.5)


def compute_base_pose(time):
    return make_pose((3 * time, time, 0), yaw=0.2 * time)


@pytest.mark.parametrize("name", ["one.bag", "sqlite", "mcap"])
def test_poses_from_tf_are_chained_and_interpolated(tmp_path, name):
    with create_bag(tmp_path / name) as writer:
        writer.write_transform(-5, "base", "/lidar", BASE_FROM_LIDAR, "/tf_static")
        writer.write_scans()
        for time in np.arange(0.03, 0.5, 0.07):
            writer.write_transform(time, "odom", "base", compute_base_pose(time))
    for path in [tmp_path / name, *(tmp_path / name).glob("*.[md][cb]*")]:
        recording = load(path)
        assert list(recording.names) == [f"00000{k}" for k in range(5)]
        np.testing.assert_allclose(recording.times - EPOCH_S, np.arange(5) / 10, atol=1e-6)
        np.testing.assert_allclose(
            recording.poses, [compute_base_pose(k / 10) @ BASE_FROM_LIDAR for k in range(5)], atol=1e-4
        )
        for variant in (recording, pickle.loads(pickle.dumps(recording))):
            assert (variant[3].points.max(), variant[3].fields["ring"].tolist()) == (4, [0, 1, 2, 3])


def test_poses_from_odometry(tmp_path):
    with create_bag(tmp_path / "a.bag") as writer:
        writer.write_transform(0, "base", "lidar", BASE_FROM_LIDAR, "/tf_static")
        writer.write_scans(8)
        for time in np.arange(0.2, 0.8, 0.05):
            writer.write_odometry("/odom", time, "odom", "base", compute_base_pose(time))
            writer.write_odometry("/wheels", time, "odom", "base", compute_base_pose(2 * time))
    with pytest.raises(MovesiftError, match=r"/odom, /wheels\. Choose one with --poses"):
        load(tmp_path / "a.bag")
    recording = load(tmp_path / "a.bag", poses="odom")
    assert (recording.names[0], len(recording)) == ("000001", 7)
    assert "Frames dropped" in recording.notes[0]
    np.testing.assert_allclose(recording[3].pose, compute_base_pose(0.4) @ BASE_FROM_LIDAR, atol=1e-4)


def test_odometry_is_used_if_tf_covers_too_few_frames(tmp_path):
    with create_bag(tmp_path / "drive") as writer:
        writer.write_transform(0, "base", "lidar", BASE_FROM_LIDAR, "/tf_static")
        writer.write_scans(12)
        for time in np.arange(0, 1.2, 0.05):
            writer.write_odometry("/odom", time, "odom", "base", compute_base_pose(time))
            if time < 0.2:
                writer.write_transform(time, "odom", "base", compute_base_pose(time))
    recording = load(tmp_path / "drive" / "metadata.yaml")
    np.testing.assert_allclose(
        recording.poses, [compute_base_pose(k / 10) @ BASE_FROM_LIDAR for k in range(12)], atol=1e-4
    )
    with pytest.raises(MovesiftError, match=r"no pose topic .* Set --poses to /odom"):
        load(tmp_path / "drive", poses="/odometry")


def test_clouds_in_the_odometry_frame_are_in_the_world_frame(tmp_path):
    with create_bag(tmp_path / "a.bag") as writer:
        writer.write_scans(frame_id="map")
        for time in np.arange(0, 0.5, 0.1):
            writer.write_odometry("/odom", time, "map", "body", compute_base_pose(time))
    frame = load(tmp_path / "a.bag")[4]
    np.testing.assert_allclose(transform_points(frame.pose, frame.points), 5)


def test_unordered_and_duplicate_timestamps_are_repaired(tmp_path):
    with create_bag(tmp_path / "a.bag") as writer:
        for log_index, index in enumerate([0, 2, 1, 3, 3, 4]):
            writer.write_cloud(
                "/points", index / 10, "lidar", make_records(np.full((4, 3), index + 1.0)), log_index // 2
            )
    recording = load(tmp_path / "a.bag")
    assert [frame.points.max() for frame in recording] == [1, 2, 3, 4, 4, 5]
    assert [note.split()[1] for note in recording.notes] == ["were", "with"]
    with pytest.raises(MovesiftError, match="Times must increase"):
        load(tmp_path / "a.bag", repair=False)


def test_truncated_message_and_truncated_bag_are_rejected(tmp_path):
    with create_bag(tmp_path / "a.bag") as writer:
        writer.write_cloud("/points", 0, "lidar", make_records(np.ones((4, 3))), width=5_000_000)
    with pytest.raises(MovesiftError, match=r"/points.*truncated"):
        load(tmp_path / "a.bag")[0]
    (tmp_path / "a.bag").write_bytes((tmp_path / "a.bag").read_bytes()[:4500])
    with pytest.raises(MovesiftError, match="not a readable bag"):
        load(tmp_path / "a.bag")


def test_merged_scanners_keep_their_origins(run_command, tmp_path):
    scene = build_crossing_scene(2)
    lidar = SpinningLidar(column_count=700)
    first, second = (
        lidar.record_scene(replace(scene, sensor_trajectory=trajectory), 20)
        for trajectory in (StationaryTrajectory(0, -8.6), StationaryTrajectory(12, 8.6))
    )
    with create_bag(tmp_path / "two") as writer:
        for name, simulation in (("a", first), ("b", second)):
            writer.write_transform(0, "map", name, simulation.recording.poses[0], "/tf_static")
            for frame in simulation.recording:
                writer.write_cloud(f"/{name}/points", frame.time, name, make_records(frame.points))
    status, _, err = run_command("segment", tmp_path / "two", "-o", tmp_path / "out", expected_status=2)
    assert status == 2
    assert "/a/points (points, 20), /b/points (points, 20). Choose with --topic" in err

    topics = "--topic", "/a/points", "--topic", "/b/points"
    output = run_command("segment", tmp_path / "two", "-o", tmp_path / "out", *topics, "--clouds").stdout
    assert "ray visibility" in output
    result = movesift.load_result(tmp_path / "out")
    truth = [
        np.concatenate(labels) for labels in zip(first.compute_labels(), second.compute_labels(), strict=True)
    ]
    assert score_moving_points(result.moving, truth)["iou"] > 0.97
    (scan_pattern,) = result.state.profile.other_scan_patterns
    a_from_b = invert_pose(first.recording.poses[0]) @ second.recording.poses[0]
    np.testing.assert_allclose(
        invert_pose(scan_pattern.viewpoint_from_sensor)[:3, 3], a_from_b[:3, 3], atol=1e-6
    )
    moving = read_pcd(tmp_path / "out" / "moving" / "000007.pcd").fields
    assert moving.dtype.names == ("x", "y", "z", "ring", "scanner", "track", "confidence")
    assert set(moving["scanner"]) == {0, 1}
    movesift.edit(tmp_path / "out").close()


@pytest.mark.parametrize("encoding", ["raw", "float", "compressed", "compressed float"])
def test_depth_and_colour(tmp_path, rng, encoding):
    depth = rng.integers(900, 3000, (60, 80)).astype("u2")
    colour = np.full((60, 80, 3), (200, 100, 20), "u1")
    depth[0] = 0
    with create_bag(tmp_path / "a.bag") as writer:
        for kind in ("depth", "color"):
            writer.write_camera_info(f"/cam/{kind}/camera_info", "optical", INTRINSICS, (80, 60))
        for time in (0, 0.1):
            depth_header = "/cam/depth/image", time, "optical"
            writer.write_image("/cam/ir/image", time, "optical", depth, "mono16")
            if encoding.startswith("compressed"):
                writer.write_compressed_image(
                    "/cam/color/image", time + 0.01, "optical", colour, "rgb8; jpeg compressed bgr8"
                )
            else:
                writer.write_image("/cam/color/image", time + 0.01, "optical", colour[..., ::-1], "bgr8")
            if encoding == "compressed":
                writer.write_compressed_image(*depth_header, depth, "16UC1; compressedDepth png", bytes(12))
            elif encoding == "compressed float":
                inverse_depth = np.where(depth > 0, 4e7 / np.maximum(depth, 1) - 100, 0).round().astype("u2")
                writer.write_compressed_image(
                    *depth_header,
                    inverse_depth,
                    "32FC1; compressedDepth",
                    np.array([0, 4e4, -100], "<f4").tobytes(),
                )
            elif encoding == "raw":
                writer.write_image(*depth_header, depth, "16UC1")
            else:
                writer.write_image(*depth_header, (depth / 1000).astype("f4"), "32FC1")
    frame = load(tmp_path / "a.bag")[1]
    assert frame.intrinsics == INTRINSICS
    np.testing.assert_allclose(frame.depth, depth / 1000, atol=2e-4)
    np.testing.assert_allclose(frame.colour, colour, atol=2)


def test_colour_from_another_viewpoint_is_registered_to_depth(tmp_path):
    colour = np.zeros((120, 160, 4), "u1")
    colour[:, 100:] = 255
    with create_bag(tmp_path / "a.bag") as writer:
        writer.write_transform(0, "depth", "color", make_pose((0.1, 0, 0)), "/tf_static")
        writer.write_camera_info("/depth/camera_info", "depth", INTRINSICS, (80, 60))
        writer.write_camera_info("/color/camera_info", "color", INTRINSICS.downscale(0.5), (160, 120))
        writer.write_image("/depth/image", 0, "depth", np.full((60, 80), 2000, "u2"), "16UC1")
        writer.write_image("/color/image", 0, "color", colour, "rgba8")
    assert load(tmp_path / "a.bag")[0].colour[30, :, 0].tolist() == [128] * 5 + [0] * 50 + [255] * 25

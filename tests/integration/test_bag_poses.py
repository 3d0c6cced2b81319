"""Selecting and composing the sensor's poses from tf and from pose topics."""

import json

import numpy as np
import pytest

import movesift
from movesift import load
from movesift.geometry.poses import invert_pose, make_pose, transform_points
from tests.support.bags import create_bag, make_records

MOUNT = make_pose((0.8, 0, 1.8), yaw=0.5)
TIMES = np.arange(10) / 10
BASES = np.array([make_pose((3 * time, time, 0), yaw=0.2 * time) for time in TIMES])
MAP_FROM_ODOM = make_pose((100, 20, 0), yaw=1.0)


def write_path(writer, parent_id="odom", child_id="base_link", poses=BASES, times=TIMES, topic="/tf"):
    for time, pose in zip(times, poses, strict=True):
        writer.write_transform(time, parent_id, child_id, pose, topic)


def write_corrections(writer, odom_id="odom"):
    """The last is `MAP_FROM_ODOM`. It begins late, and ends early."""
    for time in TIMES[3:-2]:
        error = make_pose((0.4, 0, 0), yaw=0.03) if time < 0.55 else np.eye(4)
        writer.write_transform(time, "map", odom_id, MAP_FROM_ODOM @ error)


@pytest.fixture
def load_bag(tmp_path):
    """Return a function that loads a bag of a mounted LiDAR, with what `write` adds."""

    def load_bag(write, frame_id="lidar", topic="/points", **options):
        with create_bag(tmp_path / "bag") as writer:
            writer.write_transform(0, "base_link", "lidar", MOUNT, "/tf_static")
            writer.write_scans(len(TIMES), frame_id, topic)
            write(writer)
        return load(tmp_path / "bag", **options)

    return load_bag


@pytest.mark.parametrize("odom_id", ["odom", "robot/odom_combined", "vision"])
def test_geometry_is_continuous_and_placed_in_map(load_bag, odom_id):
    def write(writer):
        write_path(writer, odom_id)
        write_corrections(writer, odom_id)
        writer.write_transform(0, "earth", "map", make_pose((4e6, 0, 5e6)), "/tf_static")

    np.testing.assert_allclose(load_bag(write).poses, MAP_FROM_ODOM @ BASES @ MOUNT, atol=1e-4)


def test_info_names_the_frames_and_topics(load_bag, run_command):
    path = load_bag(lambda writer: (write_path(writer), write_corrections(writer))).path
    selections = json.loads(run_command("info", path, "--json").stdout)["selections"]
    assert selections[0].startswith("/points as points: it is the only")
    assert (
        selections[1] == "Poses from tf, odom > base_link > lidar: in 'odom', as it is continuous by REP 105"
    )
    assert selections[2].startswith("The result is in 'map'")
    assert selections[1] in run_command("info", path).stdout


def test_map_is_used_if_odom_is_a_placeholder(load_bag):
    def write(writer):
        write_path(writer, "map", "odom")
        writer.write_transform(0, "odom", "base_link", np.eye(4), "/tf_static")

    np.testing.assert_allclose(load_bag(write).poses, BASES @ MOUNT, atol=1e-4)


def test_latest_static_transform_is_valid_at_all_times(load_bag):
    def write(writer):
        write_path(writer)
        writer.write_transform(-0.5, "base_link", "lidar", np.eye(4), "/tf_static")
        writer.write_transform(-0.4, "chassis", "lidar", np.eye(4), "/tf_static")

    np.testing.assert_allclose(load_bag(write).poses, BASES @ MOUNT, atol=1e-4)


@pytest.mark.parametrize("case", ["linked", "unlinked", "renamed", "concurrent"])
def test_changed_parent(load_bag, case):
    map_from_odom = np.eye(4) if case in ("renamed", "concurrent") else MAP_FROM_ODOM

    def write(writer):
        if case == "concurrent":
            write_path(writer)
            write_path(writer, "map", poses=MAP_FROM_ODOM @ BASES, times=TIMES + 0.01)
            return
        write_path(writer, poses=BASES[:4], times=TIMES[:4])
        write_path(writer, "map", poses=map_from_odom @ BASES[4:], times=TIMES[4:])
        if case == "linked":
            writer.write_transform(0, "map", "odom", map_from_odom)

    recording = load_bag(write)
    np.testing.assert_allclose(recording.poses, map_from_odom @ BASES @ MOUNT, atol=1e-4)
    assert ["are joined" in note for note in recording.notes] == [True] * (case == "unlinked")


def test_odom_frame_published_as_a_child(load_bag):
    recording = load_bag(lambda writer: write_path(writer, "base_link", "odom_lidar", np.linalg.inv(BASES)))
    np.testing.assert_allclose(recording.poses, BASES @ MOUNT, atol=1e-4)


def test_tf_of_another_robot_is_ignored(load_bag):
    def write(writer):
        write_path(writer, topic="/a/tf")
        write_path(writer, poses=BASES[::-1], times=TIMES - 0.01, topic="/b/tf")
        writer.write_data("/a/tf", 0.5, "tf2_msgs/msg/TFMessage", b"\0\1\0\0\7")

    recording = load_bag(write, topic="/a/points")
    np.testing.assert_allclose(recording.poses, BASES @ MOUNT, atol=1e-4)
    assert recording.notes == ("Unreadable messages that are ignored in /a/tf: 1.",)


@pytest.mark.parametrize("source", ["tf", "odometry", "pose", "extrinsic"])
def test_clouds_in_odom(load_bag, source):
    def write(writer):
        write_corrections(writer)
        writer.write_transform(0, "base_link", "imu", np.eye(4), "/tf_static")
        for time, base in zip(TIMES, BASES, strict=True):
            if source == "odometry":
                writer.write_odometry("/odom", time, "odom", "base_link", base)
            elif source == "pose":
                writer.write_pose("/pose", time, "odom", base)
            else:
                writer.write_transform(time, "odom", "base_link", base)

    recording = load_bag(write, "odom", extrinsic=MOUNT if source == "extrinsic" else None)
    np.testing.assert_allclose(recording.poses, MAP_FROM_ODOM @ BASES @ MOUNT, atol=1e-4)
    frame = recording[2]
    np.testing.assert_allclose(transform_points(invert_pose(MAP_FROM_ODOM) @ frame.pose, frame.points), 3)


def test_goals_and_other_bodies_are_no_trajectory(load_bag):
    def write(writer):
        writer.write_transform(0, "map", "base_link", np.eye(4), "/tf_static")
        write_path(writer, "map", "forklift")
        for time, base in zip(TIMES, BASES, strict=True):
            writer.write_pose("/goal_pose", 20 * time, "map", base)
            writer.write_pose("/tracked_object", time, "lidar", base)
            writer.write_odometry("/forklift/odom", time, "map", "forklift", base)

    recording = load_bag(write)
    assert recording.poses is None
    assert sum(selection.startswith("Not /") for selection in recording.source.selections) == 3


@pytest.fixture(scope="module")
def street():
    """The scans and poses of a LiDAR that drives and weaves."""
    recording = movesift.simulate("street", frames=len(TIMES), beams=16).recording
    turns = np.array([make_pose(yaw=0.3 * np.sin(3 * time)) for time in TIMES])
    return [
        frame.points @ turn[:3, :3] for frame, turn in zip(recording, turns, strict=True)
    ], recording.poses @ turns


def load_with_poses(path, scans, poses_by_topic, frame_id="lidar"):
    with create_bag(path) as writer:
        writer.write_transform(0, "base_link", "lidar", MOUNT, "/tf_static")
        for index, time in enumerate(TIMES):
            writer.write_cloud("/points", time, frame_id, make_records(scans[index]))
            for topic, poses in poses_by_topic.items():
                writer.write_pose(topic, time, "world", poses[index])
    return load(path)


@pytest.mark.parametrize("sensor_from_body", [invert_pose(MOUNT), np.eye(4)])
def test_scans_select_the_pose_topic_and_its_body(tmp_path, street, sensor_from_body):
    scans, poses = street
    recording = load_with_poses(tmp_path / "bag", scans, {"/a": BASES[::-1], "/b": poses @ sensor_from_body})
    np.testing.assert_allclose(recording.poses, poses, atol=1e-4)
    assert not recording.notes


def test_poses_in_another_convention_are_left_to_validation(tmp_path, street):
    scans, poses = street
    recording = load_with_poses(tmp_path / "bag", scans, {"/pose": np.linalg.inv(poses)}, "unlinked")
    np.testing.assert_allclose(movesift.check(recording).poses, poses, atol=1e-4)


@pytest.mark.parametrize("case", ["moving", "fixed", "fixed in world"])
def test_poses_of_another_robot_are_refuted_by_the_scans(tmp_path, street, case):
    scans = street[0]
    if case != "moving":
        scans = [
            frame.points for frame in movesift.simulate("crossing", frames=len(TIMES), beams=16).recording
        ]
    poses = [make_pose((-8 * time, 6 * time, 1), yaw=-time) for time in TIMES]
    frame_id = "world" if case == "fixed in world" else "lidar"
    assert load_with_poses(tmp_path / "bag", scans, {"/drone/pose": poses}, frame_id).poses is None

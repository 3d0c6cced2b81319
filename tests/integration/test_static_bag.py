"""`segment --bag`: the input bag without the moving points."""

import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.highlevel import AnyReader

import movesift
from movesift import Intrinsics, load
from movesift.geometry.poses import make_pose
from movesift.io.ros.filtering import write_filtered_bag
from tests.support.bags import create_bag, make_records
from tests.support.foxglove import write_foxglove_file

MASK = np.array([0, 1, 0, 0, 1, 0], bool)
POINTS = np.arange(1, 19, dtype="f4").reshape(6, 3)


def filter_bag(path, masks, **options):
    write_filtered_bag(path.parent / "static", load(path, **options), masks)
    (output,) = path.parent.glob("static.*")
    return output


def read_messages(path):
    """Return the topic, log time and data of each message, and the messages as their schemas decode them."""
    with AnyReader([path]) as reader:
        records = list(reader.messages())
        messages = [reader.deserialize(data, connection.msgtype) for connection, _, data in records]
        return [(connection.topic, time, bytes(data)) for connection, time, data in records], messages


@pytest.mark.parametrize(("name", "compression"), [("a.bag", "LZ4"), ("sqlite", "MESSAGE"), ("mcap", None)])
@pytest.mark.parametrize("height", [1, 2])
def test_only_the_moving_points_change(tmp_path, name, compression, height):
    records = make_records(POINTS, unknown=np.arange(6, dtype="f2"))
    with create_bag(tmp_path / name, compression) as writer:
        writer.write_transform(0, "base", "lidar", make_pose((1, 2, 3)), "/tf_static")
        for time in (0, 0.1):
            shape = {"height": height, "width": 6 // height, "row_step": records.nbytes // height}
            writer.write_cloud("/points", time, "lidar", records, **shape)
            writer.write_livox_cloud("/other", time + 0.01, POINTS)
    output = filter_bag(tmp_path / name, [MASK & False, MASK], topic="/points")
    assert output.suffix == (".bag" if name == "a.bag" else ".mcap")
    (before, originals), (after, messages) = read_messages(tmp_path / name), read_messages(output)
    assert [record[:2] for record in after] == [record[:2] for record in before]
    assert [a == b for a, b in zip(before, after, strict=True)] == [True, True, True, False, True]
    expected = records[~MASK] if height == 1 else records.copy()
    for axis in "xyz" if height > 1 else "":
        expected[axis][MASK] = np.nan
    cloud = messages[3]
    assert cloud.data.tobytes() == expected.tobytes()
    assert (cloud.width * height, cloud.row_step * height) == (len(expected), expected.nbytes)
    assert repr((cloud.header, cloud.fields)) == repr((originals[3].header, originals[3].fields))
    assert cloud.is_dense == (height == 1)


@pytest.mark.parametrize("name", ["a.bag", "sqlite"])
def test_livox_messages(tmp_path, name):
    with create_bag(tmp_path / name) as writer:
        for time in (0, 0.1):
            writer.write_livox_cloud("/livox/lidar", time, POINTS)
    _, (first, second) = read_messages(filter_bag(tmp_path / name, [MASK, MASK | True]))
    assert (first.point_num, first.lidar_id, [point.line for point in first.points]) == (4, 3, [0, 2, 3, 5])
    assert (second.point_num, second.points) == (0, [])


@pytest.mark.parametrize("encoding", ["json", "protobuf"])
def test_foxglove_messages(tmp_path, encoding):
    write_foxglove_file(tmp_path / "a.mcap", encoding, [make_records(POINTS)], np.eye(4), [np.eye(4)])
    np.testing.assert_array_equal(load(filter_bag(tmp_path / "a.mcap", [MASK]))[0].points, POINTS[~MASK])


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1", "16UC1; compressedDepth png"])
def test_depth_images(tmp_path, encoding):
    depth = np.full((2, 3), 2.0, "f4") if encoding == "32FC1" else np.full((2, 3), 2000, "u2")
    with create_bag(tmp_path / "a.bag") as writer:
        writer.write_camera_info("/camera_info", "optical", Intrinsics(3, 3, 1, 0.5), (3, 2))
        if "png" in encoding:
            writer.write_compressed_image("/depth", 0, "optical", depth, encoding, bytes(12))
        else:
            writer.write_image("/depth", 0, "optical", depth, encoding)
    np.testing.assert_allclose(load(filter_bag(tmp_path / "a.bag", [MASK]))[0].depth.ravel(), 2 * ~MASK)


def test_merged_scanners_are_split_again(tmp_path):
    with create_bag(tmp_path / "a.bag") as writer:
        writer.write_transform(0, "a", "b", make_pose((1, 2, 3)), "/tf_static")
        writer.write_cloud("/a", 0, "a", make_records(POINTS[:2]))
        writer.write_cloud("/b", 0.01, "b", make_records(POINTS[2:]))
    output = filter_bag(tmp_path / "a.bag", [MASK], topic="/a,/b")
    points = np.concatenate([load(output, topic=topic)[0].points for topic in ("/a", "/b")])
    np.testing.assert_array_equal(points, POINTS[~MASK])


def test_database_without_definitions_gets_the_standard_ones(tmp_path):
    with create_bag(tmp_path / "bag") as writer:
        writer.write_scans(1, point_count=6)
        writer.write_livox_cloud("/custom", 1, POINTS)
    with closing(sqlite3.connect(tmp_path / "bag" / "bag.db3")) as database:
        database.execute("DROP TABLE message_definitions")
    with AnyReader([filter_bag(tmp_path / "bag", [MASK], topic="/points")]) as reader:
        (connection, _, data), (custom_connection, _, _) = reader.messages()
        assert reader.deserialize(data, connection.msgtype).width == 4
        assert custom_connection.msgtype == "livox_ros_driver2/msg/CustomMsg"


@pytest.mark.parametrize("encoding", ["cdr", "ros1"])
def test_mcap_input(tmp_path, encoding):
    source = tmp_path / ("a.bag" if encoding == "ros1" else "bag")
    with create_bag(source) as writer:
        writer.write_scans(1, point_count=6)
    with AnyReader([source]) as reader, (tmp_path / "a.mcap").open("wb") as file:
        ((connection, _, data),) = reader.messages()
        writer = Writer(file)
        writer.start()
        schema_encoding = "ros1msg" if encoding == "ros1" else "ros2msg"
        schema_id = writer.register_schema(
            connection.msgtype, schema_encoding, connection.msgdef.data.encode()
        )
        writer.add_message(writer.register_channel("/points", encoding, schema_id), 9, data, 8, sequence=7)
        writer.register_channel("/silent", encoding, schema_id)
        writer.add_attachment(1, 2, "calibration.yaml", "text/yaml", b"fx: 1")
        writer.add_metadata("robot", {"name": "a"})
        writer.finish()
    output = filter_bag(tmp_path / "a.mcap", [MASK])
    with AnyReader([output]) as reader:
        assert {name: topic.msgcount for name, topic in reader.topics.items()} == {"/points": 1, "/silent": 0}
        assert encoding == "cdr" or reader.connections[0].digest == connection.digest
    if encoding == "cdr":
        with output.open("rb") as file:
            reader = make_reader(file)
            assert [(m.log_time, m.publish_time, m.sequence) for _, _, m in reader.iter_messages()] == [
                (9, 8, 7)
            ]
            assert [attachment.data for attachment in reader.iter_attachments()] == [b"fx: 1"]
            assert [record.metadata for record in reader.iter_metadata()] == [{"name": "a"}]


@pytest.mark.parametrize("name", ["a.bag", "mcap"])
def test_memory_does_not_grow_with_the_bag(tmp_path, name):
    with create_bag(tmp_path / name) as writer:
        writer.write_scans(150, point_count=20_000)  # 42 MB
    tracemalloc.start()
    filter_bag(tmp_path / name, [np.arange(20_000) % 50 == 0] * 150)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 12e6


def test_command_reports_unlabelled_messages(run_command, tmp_path):
    recording = movesift.simulate("crossing", frames=10, beams=16).recording
    with create_bag(tmp_path / "bag") as writer:
        for frame in recording:
            writer.write_cloud("/points", frame.time, "lidar", make_records(frame.points))
    output = run_command("segment", tmp_path / "bag", "-o", tmp_path / "out", "--bag", "--frames", "2:")
    assert "keep their moving points in the bag: 2." in output.stdout + output.stderr
    result = movesift.load_result(tmp_path / "out")
    assert result.moving[0].any()
    result.save(tmp_path / "copy", movesift.Outputs(bag=True))
    for directory in ("out", "copy"):
        static_frames = load(tmp_path / directory / "static.mcap")
        for frame, static_frame, mask in zip(recording[2:], static_frames[2:], result.moving, strict=True):
            np.testing.assert_array_equal(static_frame.points, frame.points[~mask].astype("f4"))


def test_other_inputs_are_rejected_before_the_run(run_command, kitti_input_directory, tmp_path):
    output = run_command("segment", kitti_input_directory, "-o", tmp_path / "out", "--bag", expected_status=2)
    assert "--bag needs a ROS bag" in output.stderr

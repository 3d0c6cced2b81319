"""The programs in examples/."""

import runpy
import sys

import pytest
import trimesh

import movesift
from movesift.core.fields import pack_columns
from movesift.io.images import write_image
from tests.support.bags import create_bag
from tests.support.rgbd_scenes import simulate_scenario


@pytest.fixture
def example(monkeypatch, capsys, request):
    """Runs an example with the given arguments, and returns its standard output."""

    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(request.config.rootpath / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run_example


def test_clean_a_map_example(example, kitti_input_directory, tmp_path):
    assert "tracks" in example("01_clean_a_map.py", kitti_input_directory, tmp_path / "out")
    assert len(movesift.load(tmp_path / "out" / "static_map.laz")[0].points) > 10_000


def test_live_from_a_bag_example(example, tmp_path):
    with create_bag(tmp_path / "a.bag") as writer:
        for frame in movesift.simulate("crossing", frames=8, beams=16).recording:
            writer.write_cloud("/points", frame.time, "lidar", pack_columns(frame.get_columns()))
    first, second = (
        example("02_live_from_a_bag.py", tmp_path / "a.bag", tmp_path / "saved") for _ in range(2)
    )
    assert "    1 at (" in first
    assert "    1 at (" not in second  # Track IDs continue from the saved state.
    assert "m/s" in second


def test_clean_a_bag_example(example, tmp_path):
    recording = movesift.simulate("crossing", frames=8, beams=16).recording
    with create_bag(tmp_path / "a.bag") as writer:
        for frame in recording:
            writer.write_cloud("/points", frame.time, "lidar", pack_columns(frame.get_columns()))
    output = example("04_clean_a_bag.py", tmp_path / "a.bag", tmp_path / "out")
    static_frames = movesift.load(tmp_path / "out" / "static.bag")
    removed_count = sum(len(a.points) - len(b.points) for a, b in zip(recording, static_frames, strict=True))
    assert removed_count > 0
    assert f"lacks {removed_count} moving points" in output


def test_track_for_a_robot_example(example, tmp_path):
    simulation = simulate_scenario("stop-and-go")
    simulation._replace(
        recording=simulation.recording[:5], world_from_camera=simulation.world_from_camera[:5], body_poses={}
    ).save(tmp_path)
    write_image(tmp_path / "seed.png", simulation.masks[0])
    output = example("03_track_for_a_robot.py", tmp_path / "input", tmp_path / "seed.png", tmp_path / "out")
    assert output.count("within") == 5
    assert list(movesift.load_models(tmp_path / "out")) == [2]


def test_meshes_and_joints_example(example, tmp_path):
    simulate_scenario("hinged-door").save(tmp_path)
    output = example("06_meshes_and_joints.py", tmp_path / "input", tmp_path / "out")
    assert "body 2: revolute joint to the world" in output
    assert "57 degrees" in output
    assert trimesh.load(tmp_path / "out" / "body_2.glb").area == pytest.approx(0.42 * 0.48, rel=0.25)

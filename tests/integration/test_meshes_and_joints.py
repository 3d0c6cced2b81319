"""Meshes, joints, scene flow and trajectories: from the tracker to files, and back."""

import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh

import movesift
from movesift.api import body_tracker
from movesift.editor.joint_lines import draw_joints
from movesift.geometry.poses import make_pose, rows_to_poses, transform_points
from movesift.simulation.indoor_scenes import build_tabletop_scene
from tests.support.body_meshes import compute_joint_errors, compute_true_from_body, match_body, score_mesh
from tests.support.golden import extract_golden_files
from tests.support.rgbd_scenes import JOINT_SCENARIOS, SMALL_CAMERA, simulate_scenario


@cache
def track_scenario(name):
    return movesift.find_bodies(simulate_scenario(name).recording)


@pytest.mark.parametrize("name", JOINT_SCENARIOS)
def test_joints_match_the_mechanism(name):
    simulation, motion = simulate_scenario(name), track_scenario(name)
    links = JOINT_SCENARIOS[name].scene.moving_objects
    true_ids = {1: 1} | {body_id: match_body(simulation, motion.masks, body_id) for body_id in motion.bodies}
    assert [(true_ids[joint.parent], true_ids[joint.child]) for joint in motion.joints] == [(1, 2), (2, 3)][
        : len(links)
    ]
    for joint, (_, expected) in zip(motion.joints, links, strict=True):
        assert joint.type == ("revolute" if expected.is_revolute else "prismatic")
        assert joint.range == pytest.approx((0, expected.travel), abs=0.03 * expected.travel)
        angle_degrees, distance_m = compute_joint_errors(
            simulation, motion, JOINT_SCENARIOS[name].scene, joint
        )
        assert angle_degrees < 2
        assert distance_m < 0.01


def test_free_bodies_have_accurate_meshes_and_no_joint():
    scene = build_tabletop_scene()
    simulation = replace(SMALL_CAMERA, frame_rate=6).record_scene(scene, 12)
    motion = movesift.find_bodies(simulation.recording)
    assert motion.joints == []
    assert len(motion.bodies) == 2
    for body_id in motion.bodies:
        true_id = match_body(simulation, motion.masks, body_id)
        true_from_body = compute_true_from_body(simulation, motion.frames, body_id, true_id)
        score = score_mesh(motion.mesh(body_id), true_from_body, simulation, scene, true_id)
        assert score.median_m < 0.001
        assert score.coverage > 0.9


def test_saved_meshes_and_joints_are_read_back_and_by_other_libraries(tmp_path):
    motion = track_scenario("hinged-door")
    motion.save(tmp_path)
    loaded, mesh = movesift.load_result(tmp_path), motion.mesh(2)
    assert loaded.joints == motion.joints
    (record,) = json.loads((tmp_path / "joints.json").read_text())
    assert list(record) == ["parent", "child", "type", "axis", "origin", "range", "residual_m"]

    path = tmp_path / "models" / "body_2_mesh.ply"
    from_trimesh = trimesh.load(path, process=False)
    readings = [
        loaded.mesh(2),
        (from_trimesh.vertices, from_trimesh.faces, from_trimesh.visual.vertex_colors[:, :3]),
    ]
    from_open3d = pytest.importorskip("open3d").io.read_triangle_mesh(str(path))
    readings.append(
        (from_open3d.vertices, from_open3d.triangles, 255 * np.asarray(from_open3d.vertex_colors))
    )
    assert len(mesh.faces) > 1000
    for reading in readings:
        for actual, expected in zip(reading, mesh, strict=True):
            np.testing.assert_allclose(actual, expected)
    with pytest.raises(movesift.MovesiftError, match="mesh: there is no body 9"):
        loaded.mesh(9)


def test_scene_flow_of_a_loaded_result_follows_its_input(tmp_path):
    simulate_scenario("drawer").save(tmp_path / "scan")
    motion = movesift.find_bodies(movesift.load(tmp_path / "scan" / "input")[2:12])
    motion.save(tmp_path / "out")
    expected = motion.scene_flow(6)
    assert np.nanmax(np.abs(expected)) > 0.01
    np.testing.assert_array_equal(movesift.load_result(tmp_path / "out").scene_flow(6), expected)

    (tmp_path / "scan").rename(tmp_path / "moved")
    loaded = movesift.load_result(tmp_path / "out")
    with pytest.raises(movesift.MovesiftError, match=r"no longer here.*with_input"):
        loaded.scene_flow(6)
    np.testing.assert_array_equal(loaded.with_input(tmp_path / "moved" / "input").scene_flow(6), expected)


def test_scene_flow_of_a_loaded_result_takes_only_its_own_frames_from_memory(tmp_path):
    motion = track_scenario("drawer")
    motion.save(tmp_path)
    loaded = movesift.load_result(tmp_path)
    np.testing.assert_array_equal(
        loaded.with_input(simulate_scenario("drawer").recording).scene_flow(6), motion.scene_flow(6)
    )
    with pytest.raises(movesift.MovesiftError, match="its frames are not those"):
        loaded.with_input(simulate_scenario("hinged-door").recording)


def test_a_result_of_an_earlier_release_gives_meshes_joints_and_scene_flow(tmp_path):
    extract_golden_files("0.4.0-bodies", tmp_path)
    motion = movesift.load_result(tmp_path / "result")
    assert motion.joints == []
    assert len(motion.mesh(2).faces) > 100
    assert np.nanmax(np.abs(motion.scene_flow(1))) > 0


def test_a_tracker_saves_its_trajectories(tmp_path, monkeypatch):
    monkeypatch.setattr(body_tracker, "_ROWS_PER_BLOCK", 5)
    monkeypatch.setattr(body_tracker, "_MEMORY_FRACTION", 1e-9)
    recording, tracker = simulate_scenario("drawer").recording, movesift.BodyTracker()
    with pytest.raises(movesift.MovesiftError, match="no pose yet"):
        tracker.save_trajectories(tmp_path)
    results = [tracker.push(frame) for frame in recording[:3]]
    tracker.save_trajectories(tmp_path)
    results += [tracker.push(frame) for frame in recording[3:12]]
    with pytest.raises(movesift.MovesiftError, match="overwrite"):
        tracker.save_trajectories(tmp_path)
    tracker.save_trajectories(tmp_path, overwrite=True)

    camera_rows, body_rows = (
        np.loadtxt(tmp_path / "trajectories" / name) for name in ("camera.txt", "body_2.txt")
    )
    np.testing.assert_allclose(camera_rows[:, 0], recording.times[:12], atol=1e-6)
    np.testing.assert_allclose(
        rows_to_poses(camera_rows[:, 1:]), [result.camera for result in results], atol=1e-5
    )
    np.testing.assert_allclose(
        rows_to_poses(body_rows[:, 1:]), [result.bodies[2] for result in results if result.bodies], atol=1e-5
    )

    tracker = movesift.BodyTracker(keep_trajectories=False)
    tracker.push(recording[0])
    with pytest.raises(movesift.MovesiftError, match="keep_trajectories=False"):
        tracker.save_trajectories(tmp_path / "other")


@pytest.mark.parametrize("name", ["drawer", "two-link-arm"])
def test_the_editor_draws_each_axis_in_its_parents_pose(name):
    motion, segments_by_name = track_scenario(name), {}

    def add_line_segments(node_name, segments, *_, **__):
        segments_by_name[node_name] = segments
        return SimpleNamespace()

    scene_from_world = make_pose((1, 2, 3), yaw=1)
    draw_joints(SimpleNamespace(add_line_segments=add_line_segments), motion, 15, scene_from_world)
    assert len(segments_by_name) == len(motion.bodies)
    for joint in motion.joints:
        scene_from_parent = scene_from_world @ motion.frames[15].bodies.get(joint.parent, np.eye(4))
        (segments,) = (
            value for key, value in segments_by_name.items() if key.endswith(f"joint_{joint.child}")
        )
        offsets = transform_points(np.linalg.inv(scene_from_parent), segments[0]) - joint.origin
        np.testing.assert_allclose(np.cross(offsets, joint.axis), 0, atol=1e-6)
        assert np.ptp(offsets @ joint.axis) > 0.3

"""`segment` with inexact poses, in degenerate geometry, and beside a large mover."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import movesift
from movesift import Frame, LiveSegmenter, MovesiftError, Recording, segment
from movesift.geometry.poses import compute_path_length, make_pose
from movesift.metrics.points import score_moving_points
from movesift.odometry import pose_estimation
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, StationaryTrajectory
from movesift.simulation.outdoor_scenes import build_crossing_scene, build_roadside, build_street_scene
from movesift.simulation.pose_errors import PoseError
from movesift.simulation.primitives import intersect_box, make_solid
from tests.support.pose_scenes import (
    FRAME_COUNT,
    simulate_drive,
    simulate_pose_error,
    simulate_second_pass,
    simulate_tunnel,
)


def compute_iou(result, simulation):
    return score_moving_points(result.moving, simulation.compute_labels())["iou"]


@cache
def segment_with_exact_poses(online):
    return segment(simulate_drive().recording, online=online)


def compute_exact_iou(*, online=False):
    return compute_iou(segment_with_exact_poses(online), simulate_drive())


@pytest.mark.parametrize("online", [False, True])
def test_poses_that_fit_are_unchanged(online):
    recording = simulate_drive().recording
    result = segment_with_exact_poses(online)
    assert (result.poses_from, result.pose_correction) == ("given", None)
    np.testing.assert_array_equal(result.recording.poses, recording.poses)


@pytest.mark.parametrize("kind", PoseError)
def test_pose_errors_cost_no_accuracy(kind):
    simulation = simulate_pose_error(kind)
    result = segment(simulation.recording)
    assert result.poses_from == "refined"
    assert compute_iou(result, simulation) > compute_exact_iou() - 0.01


@pytest.mark.parametrize("kind", PoseError)
def test_pose_errors_cost_little_accuracy_online(kind):
    simulation = simulate_pose_error(kind)
    result = segment(simulation.recording, online=True)
    assert result.poses_from == "refined"
    assert compute_iou(result, simulation) > compute_exact_iou(online=True) - 0.03


def test_refined_poses_stay_in_the_world_frame():
    world_from_scene = make_pose((4e5, 5e6, 300), yaw=2)
    given = world_from_scene @ simulate_pose_error(PoseError.JITTER).recording.poses
    result = segment(simulate_drive().recording.with_poses(given))
    errors = result.recording.poses - world_from_scene @ simulate_drive().recording.poses
    assert np.linalg.norm(errors[:, :3, 3], axis=1).max() < 0.06
    assert result.pose_correction == pytest.approx((0.1, 0.5), rel=0.5)


def test_a_missing_height_is_recovered():
    drive = simulate_drive()
    sloped = make_pose(pitch=0.04) @ drive.recording.poses
    given = sloped.copy()
    given[:, 2, 3] = 0
    result = segment(drive.recording.with_poses(given))
    assert np.ptp(result.recording.poses[:, 2, 3] - sloped[:, 2, 3]) < 0.15
    assert compute_iou(result, drive) > compute_exact_iou() - 0.01


def test_a_second_pass_coincides_with_the_first():
    simulation, exact = simulate_second_pass(0.5), simulate_second_pass(0)
    result = segment(simulation.recording)
    poses = result.recording.poses
    assert np.linalg.norm(poses[:FRAME_COUNT, :3, 3] - poses[FRAME_COUNT:, :3, 3], axis=1).max() < 0.05
    assert compute_iou(result, simulation) > compute_iou(segment(exact.recording), exact) - 0.01


@pytest.mark.parametrize("online", [False, True])
def test_no_repair_keeps_misaligned_poses_with_a_warning(online):
    recording = replace(simulate_pose_error(PoseError.JITTER, 4).recording, repair=False)
    result = segment(recording, online=online)
    assert result.poses_from == "given"
    np.testing.assert_array_equal(result.recording.poses, recording.poses)
    assert any("misaligned" in warning for warning in result.warnings)


def test_a_live_segmenter_can_keep_its_poses():
    frames = list(simulate_pose_error(PoseError.JITTER).recording[:6])
    for repair in (False, True):
        live = LiveSegmenter(repair=repair)
        poses = [live.push(frame).pose for frame in frames]
        assert np.array_equal(poses[-1], frames[-1].pose) != repair


def test_a_run_stops_if_the_static_scene_moves(monkeypatch):
    monkeypatch.setattr(pose_estimation, "do_poses_fit", lambda *_: True)
    with pytest.raises(MovesiftError, match="would be labelled moving"):
        segment(simulate_pose_error(PoseError.JITTER, 4).recording)


def test_the_command_reports_the_correction(run_command, tmp_path):
    run_command("simulate", "street", "-o", tmp_path / "drive", "--frames", 12, "--pose-error", "jump")
    output = run_command("segment", tmp_path / "drive" / "input", "-o", tmp_path / "result")
    run = json.loads((tmp_path / "result" / "run.json").read_text())
    correction = movesift.load_result(tmp_path / "result").pose_correction
    assert run["input"]["poses"] == "refined"
    assert run["input"]["pose_correction"] == correction._asdict()
    assert 0.2 < correction.translation_m < 0.7
    summary = f"refined by up to {correction.translation_m:.2f} m"
    assert summary in output.stdout
    assert summary in (tmp_path / "result" / "report.html").read_text()


def test_exact_poses_in_a_tunnel_are_unchanged():
    tunnel = simulate_tunnel()
    result = segment(tunnel.recording)
    assert result.poses_from == "given"
    np.testing.assert_array_equal(result.recording.poses, tunnel.recording.poses)


def test_refinement_in_a_tunnel_keeps_the_distance_travelled(rng):
    recording = simulate_tunnel().recording
    errors = [make_pose((0, *rng.normal(0, 0.1, 2)), *rng.normal(0, 0.01, 2)) for _ in range(len(recording))]
    result = segment(recording.with_poses(recording.poses @ errors))
    assert result.poses_from == "refined"
    assert compute_path_length(result.recording.poses) == pytest.approx(
        compute_path_length(recording.poses), rel=0.01
    )


@pytest.mark.parametrize("online", [False, True])
def test_a_tunnel_without_poses_is_refused(online):
    with pytest.raises(MovesiftError, match="motion is unobservable"):
        segment(replace(simulate_tunnel().recording, poses=None), online=online)


@pytest.mark.parametrize("online", [False, True])
def test_a_fixed_sensor_stays_fixed_while_a_bus_fills_most_of_its_view(online):
    def build_bus(_):
        ribs = [make_solid(intersect_box, (x, -1.3, 1.9), (0.4, 0.3, 3.2)) for x in np.arange(-5.5, 6, 1.1)]
        return [make_solid(intersect_box, (0, 0, 1.9), (12, 2.5, 3.2)), *ribs]

    bus = build_bus, PlanarTrajectory([(0, -4, 2), (2, -1, 2)])
    scene = Scene(build_roadside(-60, 60), [bus], StationaryTrajectory(0, -4))
    frames = SpinningLidar(column_count=2048).record_scene(scene, 15).recording
    scans = [frame.points[frame.points[:, 1] > 0.85 * np.abs(frame.points[:, 0])] for frame in frames]
    result = segment(Recording.from_arrays(scans, times=frames.times), online=online)
    assert (result.sensor, result.poses_from) == ("fixed", "none")


@cache
def simulate_crossing():
    return SpinningLidar().record_scene(build_crossing_scene(3), 30)


@cache
def compute_late_iou(first_fraction):
    """Return the IoU in the last 15 scans of a stream whose first scan has this fraction of its points."""
    crossing, live = simulate_crossing(), LiveSegmenter()
    points = crossing.recording[0].points
    live.push(Frame(points[: int(first_fraction * len(points))], time=0))
    moving = [live.push(Frame(frame.points, time=frame.time)).moving for frame in crossing.recording[1:]]
    return score_moving_points(moving[-15:], crossing.compute_labels()[-15:])["iou"]


@pytest.mark.parametrize("first_fraction", [0.02, 0.3])
def test_a_stream_recovers_from_an_incomplete_first_scan(first_fraction):
    assert compute_late_iou(first_fraction) > compute_late_iou(1) - 0.02 > 0.8


def test_a_street_is_observable_to_a_sparse_lidar():
    recording = SpinningLidar(column_count=256).record_scene(build_street_scene(1, 6), 8).recording
    result = segment(replace(recording, poses=None))
    assert compute_path_length(result.recording.poses) == pytest.approx(4.2, rel=0.05)

"""Batch segmentation of simulated scenes with exact ground truth."""

import pickle
import tracemalloc
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import pytest

import movesift
from movesift import Recording, Settings, segment
from movesift.geometry.poses import make_pose, transform_points
from movesift.metrics.points import score_moving_points
from movesift.runtime import spill
from movesift.runtime.executors import FRAMES_PER_TASK
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, build_car, build_lorry, build_walking_person
from movesift.simulation.outdoor_scenes import GROUND_PLANE, build_roadside, build_street_scene
from tests.support.measures import compute_surface_iou

FIXED_SENSOR = PlanarTrajectory([(0, 0, 0)])


def compute_iou(result, simulation):
    return score_moving_points(result.moving, simulation.compute_labels())["iou"]


def concatenate_frames(frames):
    return np.concatenate(list(frames))


def list_scans(simulation):
    return [frame.points for frame in simulation.recording]


def test_a_drive_through_traffic(street_simulation, street_segmentation):
    assert compute_iou(street_segmentation, street_simulation) > 0.98
    assert compute_surface_iou(street_segmentation) > 0.95


@pytest.mark.parametrize(
    ("lidar", "speed"),
    [
        (SpinningLidar(np.linspace(-15, 15, 16), 1200), 6),
        (SpinningLidar(np.linspace(-24, 2, 48), frame_rate=5, has_motion_distortion=True), 10),
        (SpinningLidar(np.linspace(-25, 15, 40), 1500), 25),
    ],
)
def test_other_sensors_and_speeds(lidar, speed):
    simulation = lidar.record_scene(build_street_scene(4, speed, seed=6), int(4 * lidar.frame_rate))
    assert compute_iou(segment(simulation.recording), simulation) > 0.95


def test_a_car_that_waits_for_three_tasks_is_moving_in_all_frames():
    waiting_frames = 3 * FRAMES_PER_TASK + 4
    trajectory = PlanarTrajectory([(waiting_frames / 10, 12, -3), (waiting_frames / 10 + 2, 26, -3)])
    simulation = SpinningLidar().record_scene(
        Scene(build_roadside(-40, 60), [(build_car, trajectory)], FIXED_SENSOR), waiting_frames + 20
    )
    result = segment(simulation.recording)
    for moving, object_ids in zip(result.moving, simulation.object_ids, strict=True):
        assert moving[object_ids > 0].mean() > 0.9
        assert moving[object_ids == 0].sum() < 10
    rows = result.tracks
    assert rows["frame"].tolist() == list(range(waiting_frames + 20))
    assert set(concatenate_frames(result.labels) >> 16) == {0, 1}
    assert not rows["moving_now"][: waiting_frames - 4].any()
    assert rows["moving_now"][waiting_frames + 3 :].all()
    assert (
        compute_iou(segment(simulation.recording, Settings(tracking=False)), simulation)
        < compute_iou(result, simulation) - 0.05
    )


def test_tracks_give_position_heading_and_velocity_in_the_world():
    scene = Scene(
        [GROUND_PLANE],
        [(build_car, PlanarTrajectory([(0, -4, 3), (2, 4, 9)]))],
        PlanarTrajectory([(0, 0, -3), (2, 3, -2)]),
    )
    rows = segment(SpinningLidar().record_scene(scene, 20).recording).tracks
    assert set(rows["track"]) == {1}
    np.testing.assert_allclose(rows["x"], -4 + 4 * rows["time"], atol=0.6)
    np.testing.assert_allclose(rows["y"], 3 + 3 * rows["time"], atol=0.6)
    medians = [np.median(rows[name]) for name in ("vx", "vy", "yaw", "length", "height")]
    np.testing.assert_allclose(medians, [4, 3, np.arctan2(3, 4), 4.3, 1.4], rtol=0.15)


def test_labels_do_not_depend_on_threads_or_on_spilling(street_simulation, street_segmentation, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 100_000)
    for threads in (1, 5):
        with ThreadPoolExecutor(threads) as executor:
            result = segment(street_simulation.recording, executor=executor)
        np.testing.assert_array_equal(
            concatenate_frames(result.labels), concatenate_frames(street_segmentation.labels)
        )


def test_stages_can_be_sent_to_other_processes(short_street_simulation):
    class PicklingExecutor(Executor):
        def submit(self, function, job):
            function, job = pickle.loads(pickle.dumps((function, job)))
            future = Future()
            future.set_result(function(job))
            return future

    copied, shared = (
        segment(short_street_simulation.recording, executor=PicklingExecutor()),
        segment(short_street_simulation.recording),
    )
    np.testing.assert_array_equal(concatenate_frames(copied.labels), concatenate_frames(shared.labels))


def test_memory_does_not_grow_with_the_recording(short_street_simulation, monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1)
    round_trip = np.r_[0:10, 8:0:-1]

    def measure_peak_memory(count):
        frames = [short_street_simulation.recording[i] for i in np.resize(round_trip, count)]
        recording = Recording.from_arrays(
            [frame.points for frame in frames], [frame.pose for frame in frames]
        )
        tracemalloc.start()
        segment(recording)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(10)
    assert measure_peak_memory(400) < 1.5 * measure_peak_memory(100)


def test_large_world_coordinates_change_few_labels(street_simulation, street_segmentation):
    shifted = segment(
        street_simulation.recording.with_poses(
            make_pose((500_000, 5_400_000, 100)) @ street_simulation.recording.poses
        )
    )
    assert (
        np.mean(concatenate_frames(shifted.labels) != concatenate_frames(street_segmentation.labels)) < 1e-3
    )
    assert shifted.tracks["y"].min() > 5_399_900


def test_invalid_rows_keep_their_index(street_simulation, street_segmentation):
    invalid_points = [[np.nan, 1, 1], [0, 0, 0], [1, np.inf, 1], [0, 0, 0]]
    indices = [0, 500, 500, 9000]
    result = segment(
        Recording.from_arrays(
            [np.insert(scan, indices, invalid_points, 0) for scan in list_scans(street_simulation)],
            street_simulation.recording.poses,
        )
    )
    for labels, expected in zip(result.labels, street_segmentation.labels, strict=True):
        np.testing.assert_array_equal(labels, np.insert(expected, indices, 0))


def test_empty_frames_do_not_affect_the_others(street_simulation):
    points = list_scans(street_simulation)
    points[0], points[7], points[12] = points[0][:0], points[7] * np.nan, points[12][:1]
    result = segment(Recording.from_arrays(points, street_simulation.recording.poses))
    assert score_moving_points(result.moving[13:], street_simulation.compute_labels()[13:])["iou"] > 0.98
    assert not result.labels[7].any()
    assert any("few or no valid points: 3" in warning for warning in result.warnings)


def test_a_static_scene_has_no_moving_points(tmp_path):
    scene = Scene(build_roadside(-60, 80), [], PlanarTrajectory([(0, 0, 0), (2, 12, 0)]))
    result = segment(SpinningLidar().record_scene(scene, 20).recording)
    result.save(tmp_path)
    assert not concatenate_frames(result.moving).any()
    assert len(result.tracks) == len(result.surface().faces) == 0
    assert b"element face 0\n" in (tmp_path / "surface.ply").read_bytes()


def test_the_static_map_has_the_background_and_no_moving_points():
    scene = Scene(
        build_roadside(-40, 40),
        [(build_lorry, PlanarTrajectory([(0, -20, 2), (2, 10, 2)]))],
        PlanarTrajectory([(0, 0, -2), (2, 6, -2)]),
    )
    _, y, z = segment(SpinningLidar().record_scene(scene, 20).recording).static_map().T
    assert np.sum((np.abs(y - 2) < 1.5) & (z > 0.15)) < 20
    assert np.sum((np.abs(y - 2) < 1.5) & (z < 0.15)) > 3000
    assert np.sum(z > 2) > 3000


@pytest.mark.parametrize("builders", [[build_car], [build_lorry], [build_walking_person] * 6])
def test_objects_on_bare_ground_are_not_mistaken_for_sensor_motion(builders):
    trajectories = [
        PlanarTrajectory([(0, -8 + 3 * i, 5 * (-1) ** i), (2, (-1) ** (i // 2) * (5 - i), 6 * (-1) ** i)])
        for i in range(6)
    ]
    simulation = SpinningLidar().record_scene(
        Scene([GROUND_PLANE], list(zip(builders, trajectories, strict=False)), FIXED_SENSOR), 20
    )
    result = segment(Recording.from_arrays(list_scans(simulation)))
    assert result.sensor == "fixed"
    assert compute_iou(result, simulation) > 0.9


def test_lines_of_sight_are_used_only_from_a_true_origin():
    simulation = SpinningLidar().record_scene(build_street_scene(3, 0), 30)
    original = segment(Recording.from_arrays(list_scans(simulation)))
    shifted = segment(
        Recording.from_arrays(
            [transform_points(make_pose((14, -6, 1)), scan) for scan in list_scans(simulation)]
        )
    )
    assert original.settings.see_through
    assert not shifted.settings.see_through
    assert compute_iou(original, simulation) > 0.98
    assert compute_iou(shifted, simulation) > 0.85


def test_scans_in_the_frame_of_the_vehicle(street_simulation):
    mount = make_pose((1.2, 0, 1.8))
    points = [transform_points(mount, scan) for scan in list_scans(street_simulation)]
    assert (
        compute_iou(
            segment(Recording.from_arrays(points, street_simulation.recording.poses @ np.linalg.inv(mount))),
            street_simulation,
        )
        > 0.95
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scan: segment(Recording.from_arrays([])), "no frames"),
        (lambda scan: segment(Recording.from_arrays([scan])), "single frame"),
        (lambda scan: segment(Recording.from_arrays([scan * 0, scan * np.nan])), "valid points"),
        (lambda scan: segment(Recording.from_arrays([scan * 1e5, scan * 1e5])), "not in metres"),
        (lambda scan: segment([scan, scan]), "takes a Recording"),
        (lambda scan: Recording.from_arrays([scan[:, :2]]), r"shape \(N, 3\)"),
        (lambda scan: Recording.from_arrays([scan, scan], [np.eye(4)]), "1 poses for 2 scans"),
        (lambda scan: Recording.from_arrays([scan], [2 * np.eye(4)]), "not a rotation"),
        (lambda scan: Recording.from_arrays([scan], normals=[scan[:5]]), "one normal for each"),
        (lambda scan: Recording.from_arrays([scan, scan], times=[1, 1]), "must increase"),
        (lambda scan: Settings(cell=0), "above zero"),
    ],
)
def test_invalid_input_is_rejected_with_its_reason(short_street_simulation, call, message):
    with pytest.raises(movesift.MovesiftError, match=message):
        call(short_street_simulation.recording[0].points)

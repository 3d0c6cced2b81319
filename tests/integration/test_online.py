"""Online segmentation, from past frames only."""

import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import movesift
from movesift import Frame, LiveSegmenter, MovesiftError
from movesift.geometry.poses import make_pose
from movesift.metrics.points import score_moving_points
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, StationaryTrajectory, build_car
from movesift.simulation.outdoor_scenes import build_roadside, build_street_scene

LIDAR = SpinningLidar(column_count=512)


@cache
def simulate_parking():
    """A car arrives from 1 s to 3 s, stays until 9 s, and has left at 11 s."""
    trajectory = PlanarTrajectory(
        [(1, -150, -3), (1.01, -10, -3), (3, 8, -3), (9, 8, -3), (11, 30, -3), (11.01, 300, -3)]
    )
    return LIDAR.record_scene(
        Scene(build_roadside(-40, 40), [(build_car, trajectory)], StationaryTrajectory(0, 3)), 130
    )


@cache
def simulate_traffic():
    scene = build_street_scene(4, 6)
    return SpinningLidar().record_scene(replace(scene, moving_objects=scene.moving_objects[:4]), 40)


def compute_recall(result, simulation, index):
    return result.moving[simulation.object_ids[index] > 0].mean()


@pytest.mark.parametrize("has_poses", [True, False])
def test_a_drive_through_traffic(has_poses):
    simulation = simulate_traffic()
    segmenter = LiveSegmenter()
    recording = simulation.recording if has_poses else replace(simulation.recording, poses=None)
    results = list(map(segmenter.push, recording))
    scores = score_moving_points([result.moving for result in results[8:]], simulation.compute_labels()[8:])
    assert scores["iou"] > 0.93
    assert np.linalg.norm(results[-1].pose[:3, 3] - results[0].pose[:3, 3]) == pytest.approx(23.4, abs=0.2)
    lead_car_track_ids = [
        result.labels[object_ids == 1] >> 16
        for result, object_ids in zip(results[10:], simulation.object_ids[10:], strict=True)
    ]
    (track_id,) = {np.bincount(tracks).argmax() for tracks in lead_car_track_ids}
    assert results[30].tracks[results[30].tracks["track"] == track_id]["vx"] == pytest.approx(8.8, abs=1.2)


def test_labels_do_not_depend_on_later_frames_and_the_command_gives_the_same(
    run_command, short_street_simulation, kitti_input_directory, tmp_path
):
    segmenter = LiveSegmenter()
    expected = [segmenter.push(frame).labels for frame in movesift.load(kitti_input_directory)[:7]]
    assert run_command("segment", kitti_input_directory, "-o", tmp_path / "out", "--online").status == 0
    result = movesift.load_result(tmp_path / "out")
    np.testing.assert_array_equal(np.concatenate(result.labels[:7]), np.concatenate(expected))
    assert len(result.surface().faces) > 0
    movesift.edit(tmp_path / "out").close()


@pytest.mark.parametrize(("absorb_after", "is_still_moving"), [(3, False), (None, True)])
def test_an_arrival_is_absorbed_in_time_and_its_vacated_space_is_static(absorb_after, is_still_moving):
    segmenter = LiveSegmenter(absorb_after=absorb_after)
    simulation = simulate_parking()
    results = list(map(segmenter.push, simulation.recording))
    assert min(compute_recall(results[index], simulation, index) for index in (20, 35, 45, 100)) > 0.85
    if is_still_moving:
        assert compute_recall(results[85], simulation, 85) > 0.85
    else:
        assert not results[85].moving.any()
    assert not any(result.moving.any() for result in results[115:])


@pytest.mark.parametrize("has_timestamps", [True, False])
def test_absorb_after_is_seconds_at_one_hertz_and_frames_without_timestamps(has_timestamps):
    simulation = simulate_parking()
    clouds = [simulation.recording[0].points] * 10 + [simulation.recording[50].points] * 50
    recording = movesift.Recording.from_arrays(clouds, times=range(60) if has_timestamps else None)
    results = list(map(LiveSegmenter().push, recording))
    assert results[20].moving.any()
    assert results[-1].moving.any() != has_timestamps


def test_a_saved_background_and_an_empty_scene_detect_an_object_in_the_first_frame(run_command, tmp_path):
    simulation = simulate_parking()
    empty, waiting = simulation.recording[:10], simulation.recording[50:56]
    LiveSegmenter(background=empty).save(tmp_path / "background")
    for segmenter, expected in (
        (LiveSegmenter(), 0),
        (LiveSegmenter(background=empty), 1),
        (LiveSegmenter.load(tmp_path / "background"), 1),
    ):
        results = [segmenter.push(Frame(frame.points, frame.time - 100, frame.pose)) for frame in waiting]
        assert compute_recall(results[0], simulation, 50) == pytest.approx(expected, abs=0.12)
    with pytest.raises(MovesiftError, match="there already"):
        segmenter.save(tmp_path / "background")
    (tmp_path / "truncated").write_bytes((tmp_path / "background").read_bytes()[:5000])
    with pytest.raises(MovesiftError, match="truncated: not a readable"):
        LiveSegmenter.load(tmp_path / "truncated")

    simulation._replace(recording=waiting, object_ids=simulation.object_ids[50:56]).save(tmp_path / "later")
    run_command(
        "segment",
        tmp_path / "later/input",
        "-o",
        tmp_path / "out",
        "--online",
        "--background",
        tmp_path / "background",
    )
    assert (
        json.loads(run_command("evaluate", tmp_path / "out", tmp_path / "later/truth", "--json").stdout)[
            "iou"
        ]
        > 0.85
    )


def test_a_background_must_match_the_scene_but_needs_no_poses(short_street_simulation):
    simulation = simulate_parking()
    empty = replace(simulation.recording[:10], poses=None)
    result = LiveSegmenter(background=empty).push(simulation.recording[50])
    assert compute_recall(result, simulation, 50) > 0.85
    with pytest.raises(MovesiftError, match="does not fit"):
        LiveSegmenter(background=empty).push(short_street_simulation.recording[0])


def test_a_tilted_camera_estimates_the_vertical_and_rejects_another_scene():
    room = movesift.simulate("waving", sensor="depth", frames=6)
    segmenter = LiveSegmenter(background=replace(room.recording[:5], poses=None))
    first = room.recording[5]
    level = segmenter.push(Frame(depth=first.depth, intrinsics=first.intrinsics)).level
    assert level[2] @ room.world_from_camera[5][2, :3] > 0.999
    segmenter.restart_stream()
    with pytest.raises(MovesiftError, match="does not fit"):
        segmenter.push(Frame(depth=0.6 * first.depth[::-1, ::-1], intrinsics=first.intrinsics))


def test_reused_buffers_and_late_poses(short_street_simulation):
    buffer = np.zeros((20_000, 3), "f4")
    without_reuse, with_reuse = LiveSegmenter(), LiveSegmenter()
    with_late_poses, with_all_poses = LiveSegmenter(), LiveSegmenter()
    for index, frame in enumerate(short_street_simulation.recording):
        (points := buffer[: len(frame.points)])[:] = frame.points
        np.testing.assert_array_equal(
            with_reuse.push(Frame(points)).labels, without_reuse.push(Frame(frame.points)).labels
        )
        distant_pose = make_pose((5e5, 5e6, 0)) @ frame.pose
        result = with_late_poses.push(Frame(frame.points, pose=distant_pose if index else None))
        if index:
            np.testing.assert_array_equal(
                result.moving, with_all_poses.push(Frame(frame.points, pose=distant_pose)).moving
            )
    assert result.moving.any()


def test_memory_use_is_constant():
    segmenter = LiveSegmenter(absorb_after=6)
    frames = list(simulate_parking().recording[:60:2])

    def push_frame(index):
        segmenter.push(Frame(frames[index % 30].points, index / 10))
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    with ThreadPoolExecutor(1) as thread:  # Each traced allocation walks the stack, and pytest's is deep.
        sizes = [thread.submit(push_frame, index).result() for index in range(600)]
    tracemalloc.stop()
    assert max(sizes[450:]) < 1.1 * max(sizes[150:300])


def test_depth_video_and_an_empty_first_frame():
    video = movesift.simulate("waving", sensor="depth", frames=12)
    segmenter = LiveSegmenter()
    first = video.recording[0]
    assert not segmenter.push(Frame(time=-1, depth=0 * first.depth, intrinsics=first.intrinsics)).mask.any()
    mask = [segmenter.push(frame) for frame in video.recording][-1].mask
    assert (video.masks[-1][mask > 1] > 1).mean() > 0.9
    with pytest.raises(MovesiftError, match="Times must increase"):
        segmenter.push(first)
    with pytest.raises(MovesiftError, match="size or kind"):
        segmenter.push(Frame(first.points, 99))

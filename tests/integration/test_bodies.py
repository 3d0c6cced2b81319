"""`bodies` end to end, on simulated scenes with exact ground truth."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from movesift import (
    BodyTracker,
    Frame,
    MovesiftError,
    Recording,
    find_bodies,
    find_motions,
    load_result,
)
from movesift.geometry.poses import compute_rotation_angle, invert_pose, make_pose, transform_points
from movesift.simulation.indoor_scenes import (
    build_chair,
    build_handheld_trajectory,
    build_room,
    build_table,
    build_tabletop_scene,
    make_can_factory,
)
from movesift.simulation.objects import Scene, SpatialTrajectory
from movesift.simulation.primitives import intersect_box, make_solid
from tests.support.body_scores import score_simulated_motion
from tests.support.rgbd_scenes import BLUE, SCENARIOS, SMALL_CAMERA, make_sliding_mover, simulate_scenario


def quantise_scenario(name):
    """Return a scenario's recording as `load` would read it from its files, without encoding PNG images."""
    return Recording.from_frames(
        Frame(
            depth=np.round(5000 * frame.depth).astype(np.uint16),
            depth_scale=5000,
            colour=frame.colour,
            intrinsics=np.round(frame.intrinsics, 4),
            time=round(frame.time, 6),
        )
        for frame in simulate_scenario(name).recording
    )


@cache
def find_scenario_bodies(name):
    return find_bodies(quantise_scenario(name))


def compute_iou(predicted, expected):
    return (predicted & expected).sum() / (predicted | expected).sum()


def compute_min_body_iou(result, video):
    """Return the lowest IoU of body 2 in any frame."""
    mask_pairs = zip(result.masks, video.masks, strict=True)
    return min(compute_iou(predicted == 2, expected == 2) for predicted, expected in mask_pairs)


def compute_camera_errors(result, expected):
    """Return the largest errors in metres and radians, after aligning the first poses."""
    aligned_poses = expected[0] @ invert_pose(result.camera[0]) @ result.camera
    translation_errors = np.linalg.norm(aligned_poses[:, :3, 3] - expected[:, :3, 3], axis=1)
    return translation_errors.max(), compute_rotation_angle(aligned_poses, expected).max()


@pytest.mark.parametrize("name", SCENARIOS)
def test_accuracy_on_each_scenario(name, tmp_path):
    scores = score_simulated_motion(find_scenario_bodies(name), simulate_scenario(name), tmp_path)
    assert scores["bodies"] == len(simulate_scenario(name).body_poses)
    assert scores["segment_accuracy"] > 0.95
    assert scores["count_error"] < 0.1
    assert scores["camera_ate_m"] < 0.005
    if simulate_scenario(name).body_poses:
        assert scores["body_error_m"] < 0.02
        # The spin of an untextured can is unobservable.
        assert scores["body_error_rad"] < (np.inf if name == "plain" else 0.12)


def test_backward_pass_labels_a_body_before_it_moves_and_removes_it_from_the_map():
    video, result = simulate_scenario("stop-and-go"), find_scenario_bodies("stop-and-go")
    assert result.bodies[2].frames.tolist() == list(range(105))
    assert compute_min_body_iou(result, video) > 0.95
    x, y, z = transform_points(video.world_from_camera[0], result.static_map()).T
    assert len(x) > 20_000
    assert np.sum((np.abs(x - 1.05) < 0.2) & (np.abs(y - 0.15) < 0.35) & (z > 0.73)) < 10
    box_from_model = (
        invert_pose(video.body_poses[2][0]) @ video.world_from_camera[0] @ result.bodies[2].poses[0]
    )
    surface_distances = (
        np.abs(transform_points(box_from_model, result.model(2)) - [0, 0, 0.12]) - [0.06, 0.1, 0.12]
    ).max(axis=1)
    assert np.quantile(np.abs(surface_distances), 0.95) < 0.005


def test_an_untextured_seat_that_slides_in_its_plane_is_labelled_with_its_chair():
    chairs = [
        make_sliding_mover(build_chair, (0, 1.98, 0.6, -0.0), (2, 2.34, 0.5, -0.18), height=0),
        make_sliding_mover(build_chair, (0, 2.46, -0.6, -2.58), (2, 2.44, -0.45, -3.69), height=0),
    ]
    video = replace(SMALL_CAMERA, image_size=(400, 300), has_colour=False).record_scene(
        Scene(build_room(0.3), chairs, build_handheld_trajectory(2)), 50
    )
    assert (
        compute_iou(np.array(list(find_bodies(video.recording).masks)) > 1, np.array(video.masks) > 1) > 0.95
    )


def test_online_results_equal_those_of_the_tracker():
    recording, tracker = simulate_scenario("stop-and-go").recording[:40], BodyTracker()
    result = find_bodies(recording, online=True)
    for index, frame in enumerate(recording):
        frame_result = tracker.push(frame)
        np.testing.assert_array_equal(frame_result.mask, result.masks[index])
        np.testing.assert_array_equal(frame_result.camera, result.camera[index])
        assert frame_result.mask.dtype == np.uint16
    assert 21 < result.bodies[2].frames[0] < 33


def test_a_person_gets_the_non_rigid_value():
    predicted = np.array(list(find_scenario_bodies("person").masks))
    expected = np.array(simulate_scenario("person").masks)
    assert compute_iou(predicted == 65535, expected == 65535) > 0.9


def test_scene_flow():
    video, flow = simulate_scenario("stop-and-go"), find_scenario_bodies("stop-and-go").scene_flow(30)
    world_points = transform_points(
        video.world_from_camera[30], video.recording[30].points[video.masks[30].ravel() == 2]
    )
    expected = (
        transform_points(video.body_poses[2][31] @ invert_pose(video.body_poses[2][30]), world_points)
        - world_points
    ) @ video.world_from_camera[0][:3, :3]
    errors = np.linalg.norm(flow[video.masks[30] == 2] - expected, axis=1)
    assert np.median(errors) < 0.001 < np.abs(expected).max()
    assert np.mean(flow[video.masks[30] == 1] == 0) > 0.99
    assert np.isnan(flow[video.masks[30] == 0]).all()


def test_the_spin_of_an_untextured_can_is_reported_as_degenerate_and_suppressed():
    scene = Scene(
        build_room() + build_table(),
        [make_sliding_mover(make_can_factory(0.16, 0.22, BLUE, 0), (0, 1, 0.1, 0), (1, 1.05, -0.1, 1))],
        build_handheld_trajectory(1),
    )
    video = replace(SMALL_CAMERA, image_size=(640, 480), has_colour=False).record_scene(scene, 25)
    result = find_bodies(video.recording)
    twists = np.concatenate([frame.unfixed[2] for frame in result.frames if 2 in frame.unfixed])
    assert len(twists) > 12
    assert np.median(np.abs(twists[:, :3] @ video.world_from_camera[0][2, :3])) > 0.95
    assert compute_rotation_angle(result.bodies[2].poses, result.bodies[2].poses[0]).max() < 0.15
    assert any("body 2's motion" in warning for warning in result.warnings)


def test_given_poses_supply_the_motion_that_a_plane_does_not_constrain():
    wall = Scene(
        [make_solid(intersect_box, (2, 0, 1), (0.1, 20, 20))],
        [],
        SpatialTrajectory([(0, 0, 0, 1, 0, 0, 0), (1, 0.3, 0.5, 1, 0, 0, 0)]),
    )
    video = replace(SMALL_CAMERA, has_colour=False).record_scene(wall, 15)
    without_poses = find_bodies(video.recording)
    assert len(without_poses.frames[8].unfixed[1]) == 3
    np.testing.assert_allclose(without_poses.camera[-1, :3, 3], [0, 0, 0.14], atol=0.005)
    drifting_poses = np.array([make_pose((0.01 * i, 0, 0)) for i in range(15)]) @ video.world_from_camera
    np.testing.assert_allclose(
        find_bodies(video.recording.with_poses(drifting_poses)).camera, video.world_from_camera, atol=0.006
    )


def test_poses_that_contradict_the_images_cause_a_warning():
    recording = simulate_scenario("nothing-moves").recording
    recording = replace(recording, repair=False).with_poses(recording.get_poses_or_identity())
    assert "from the given poses" in find_bodies(recording).warnings[1]


def test_tracking_recovers_from_dropped_frames_and_frames_without_depth():
    video = simulate_scenario("camera-turns-away")
    indices = np.r_[0:34, 42:60]
    frames = [video.recording[index] for index in indices]
    for index in (0, 20, 21):
        frames[index] = Frame(
            depth=0 * frames[index].depth, intrinsics=SMALL_CAMERA.intrinsics, time=frames[index].time
        )
    result = find_bodies(Recording.from_frames(frames))
    assert [index for index, frame in enumerate(result.frames) if frame.lost] == [0, 20, 21]
    assert not result.masks[20].any()
    assert list(result.bodies) == [2]
    assert compute_iou(result.masks[22] == 2, video.masks[22] == 2) > 0.95
    assert max(compute_camera_errors(result, video.world_from_camera[indices])) < 0.02


def test_accuracy_of_the_paper_preset(tmp_path):
    result = find_bodies(quantise_scenario("two-bodies"), preset="paper")
    scores = score_simulated_motion(result, simulate_scenario("two-bodies"), tmp_path)
    assert scores["segment_accuracy"] > 0.95
    assert scores["body_error_m"] < 0.01


def test_find_motions_segments_a_frame_pair():
    video, overlaps = simulate_scenario("two-bodies"), []
    for pair in (0, 14), (0, 10), (10, 20), (20, 30), (30, 18):
        mask, motions = find_motions(*(video.recording[i] for i in pair))
        expected = video.masks[pair[0]] == 2
        value = np.bincount(mask[expected]).argmax()
        assert (mask[expected] == value).mean() > 0.9
        first_pose, second_pose = (
            invert_pose(video.world_from_camera[i]) @ video.body_poses[2][i] for i in pair
        )
        assert np.linalg.norm((motions[value] @ first_pose - second_pose)[:3, 3]) < 0.015
        overlaps.append(compute_iou(mask == value, expected))
    assert np.median(overlaps) > 0.9  # In some pairs the paper's method gives both bodies one motion.


def test_a_body_is_detected_in_a_recording_of_two_frames():
    video = replace(SMALL_CAMERA, frame_rate=3).record_scene(build_tabletop_scene(bodies=1, speed=2), 2)
    result = find_bodies(video.recording)
    assert compute_min_body_iou(result, video) > 0.9


def test_a_result_survives_a_save_and_load_round_trip(tmp_path):
    result = find_scenario_bodies("stop-and-go")
    result.save(tmp_path / "result")
    load_result(tmp_path / "result").save(tmp_path / "copy")
    loaded = load_result(tmp_path / "copy")
    np.testing.assert_array_equal(loaded.masks[50], result.masks[50])
    np.testing.assert_array_equal(loaded.camera, result.camera)
    np.testing.assert_array_equal(loaded.bodies[2].poses, result.bodies[2].poses)
    np.testing.assert_allclose(loaded.model(2), result.model(2), atol=1e-6)
    with pytest.raises(MovesiftError, match=r"bodies are \[2\]"):
        loaded.model(1)
    assert (tmp_path / "copy" / "report.html").read_text().count("data:image/") == 13


DEPTH, INTRINSICS = np.ones((60, 80), "f4"), (70, 70, 40, 30)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (lambda: [Frame(np.ones((9, 3)))], "needs depth images"),
        (lambda: [Frame(depth=DEPTH)], "intrinsics"),
        (lambda: [Frame(depth=DEPTH, intrinsics=(140, 140, 80, 60))], "does not fit"),
        (lambda: [Frame(depth=900 * DEPTH, intrinsics=INTRINSICS)], "median depth is 900 m"),
        (lambda: [Frame(depth=DEPTH, intrinsics=INTRINSICS, depth_scale=1000)], "median depth is 0.001 m"),
        (lambda: [Frame(depth=DEPTH.astype("u1"), intrinsics=INTRINSICS)], "16-bit"),
        (
            lambda: [Frame(depth=DEPTH, colour=np.ones((9, 9, 3), "u1"), intrinsics=INTRINSICS)],
            "depth's size",
        ),
        (lambda: [Frame(depth=DEPTH, intrinsics=INTRINSICS, time=1)] * 2, "must increase"),
        (lambda: [Frame(depth=DEPTH[:n], intrinsics=INTRINSICS) for n in (60, 50)], "size or intrinsics"),
    ],
)
def test_invalid_frames_are_rejected_with_the_reason(frames, message):
    with pytest.raises(MovesiftError, match=message):
        list(map(BodyTracker().push, frames()))

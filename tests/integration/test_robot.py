"""The features of `bodies` for robots: seeds, exclusions, uncertainty, saved models and real time."""

from itertools import count

import numpy as np
import pytest

import movesift
from movesift import BodyTracker, Frame, MovesiftError
from movesift.geometry.poses import invert_pose, make_pose, pose_to_twist
from movesift.io.images import read_mask, write_image
from movesift.rigid.real_time import simulate_real_time
from movesift.simulation.indoor_scenes import (
    TABLE_HEIGHT,
    build_handheld_trajectory,
    build_room,
    build_table,
    make_carton_factory,
)
from movesift.simulation.objects import Scene
from tests.support.rgbd_scenes import BOX, SMALL_CAMERA, make_sliding_mover, simulate_scenario


@pytest.fixture(scope="module")
def video():
    return simulate_scenario("stop-and-go")  # The box is stationary in the first 21 frames.


def compute_true_pose(video, index, body=2):
    return invert_pose(video.world_from_camera[index]) @ video.body_poses[body][index]


def compute_pose_error(result, video, index, body=2):
    """Return the error as a twist about the body's origin, in camera axes."""
    camera_from_body = invert_pose(result.camera) @ result.bodies[body]
    return pose_to_twist(
        camera_from_body @ invert_pose(compute_true_pose(video, index)),
        compute_true_pose(video, index)[:3, 3],
    )


def test_a_seed_has_a_pose_in_the_given_frame_before_it_moves(video):
    tracker = BodyTracker()
    results = [
        tracker.push(
            video.recording[0], seed=7 * (video.masks[0] == 2), seed_pose=compute_true_pose(video, 0)
        )
    ]
    results += map(tracker.push, video.recording[1:50])
    errors = np.abs([compute_pose_error(result, video, index, 7) for index, result in enumerate(results)])
    assert (errors.max(axis=0) < [0.02] * 3 + [0.004] * 3).all()
    assert (results[10].mask[video.masks[10] == 2] == 7).mean() > 0.97
    deviations = np.sqrt([result.estimates[7].covariance.diagonal() for result in results])[1:]
    assert (errors[1:] < 3 * deviations).mean() > 0.99
    assert (deviations < [0.05] * 3 + [0.01] * 3).all()


def test_a_seed_is_accepted_after_the_first_frame(video):
    tracker = BodyTracker()
    for index, frame in enumerate(video.recording[:16]):
        result = tracker.push(frame, seed=video.masks[8] == 2 if index == 8 else None)
        assert list(result.bodies) == [2] * (index >= 8)


@pytest.mark.parametrize("value", [True, 7])
def test_a_body_that_is_seeded_again_keeps_its_id_frame_and_model(video, value):
    tracker = BodyTracker()
    tracker.push(video.recording[0], seed=7 * (video.masks[0] == 2), seed_pose=compute_true_pose(video, 0))
    for index in range(1, 35):
        result = tracker.push(video.recording[index], seed=value * (video.masks[index] == 2))
    later_result = BodyTracker(models=tracker.models).push(
        video.recording[45], seed=value * (video.masks[45] == 2)
    )
    for frame_result, index in (result, 34), (later_result, 45):
        assert list(frame_result.bodies) == [7]
        assert np.abs(frame_result.in_camera(7) - compute_true_pose(video, index)).max() < 0.03


@pytest.mark.parametrize("value", [True, 7])
def test_a_seed_on_a_part_of_a_body_keeps_its_frame(video, value):
    tracker, part = BodyTracker(), video.masks[2] == 2
    tracker.push(video.recording[0], seed=7 * (video.masks[0] == 2), seed_pose=compute_true_pose(video, 0))
    part[: int(np.quantile(np.nonzero(part)[0], 0.6))] = False
    result = tracker.push(video.recording[2], seed=value * part)
    assert list(result.bodies) == [7]
    assert np.abs(result.in_camera(7) - compute_true_pose(video, 2)).max() < 0.01


def test_frames_copy_a_drivers_buffers():
    colour, points = np.zeros((48, 64, 3), np.uint8), np.zeros((5, 3))
    image, cloud = Frame(depth=np.ones((48, 64)), colour=colour, intrinsics=(50, 50, 32, 24)), Frame(points)
    colour[:], points[:] = 1, 1
    assert not image.colour.any()
    assert not cloud.points.any()


def test_a_loaded_result_is_not_mixed_with_a_later_run(video, tmp_path):
    result = movesift.find_bodies(video.recording[:3], seed=video.masks[0] == 2, exclude=video.masks[0] == 9)
    result.save(tmp_path)
    movesift.save_models(tmp_path, result.models)
    loaded = movesift.load_result(tmp_path)
    result.save(tmp_path, overwrite=True)
    assert 2 in loaded.masks[0]
    assert len(repr((loaded.models, loaded.bodies, loaded.frames[0].estimates))) < 300
    movesift.find_bodies(video.recording[:3]).save(tmp_path, overwrite=True)
    with pytest.raises(MovesiftError, match="saved again"):
        loaded.masks[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BodyTracker(models="earlier/"), "load_models"),
        (lambda: Frame(np.ones((48, 64)), np.ones((48, 64, 3)), np.eye(3)), "by name"),
        (lambda: Frame(depth=None, intrinsics=(50, 50, 32, 24)), "are None"),
        (lambda: Frame(depth=np.ones((480, 640)), intrinsics=(525, 319.5, 525, 239.5)), "fx,cx,fy,cy"),
    ],
)
def test_common_argument_mistakes_are_rejected_with_the_fix(call, message):
    with pytest.raises(MovesiftError, match=message):
        call()


def test_an_excluded_gripper_stays_out_of_the_body(run_command, tmp_path):
    waypoints = (0, 1.05, 0.3, 0.5), (1.5, 1.05, 0, 0.7)
    gripper = make_sliding_mover(
        make_carton_factory((0.08, 0.1, 0.12), (0.7, 0.3, 0.25)), *waypoints, height=TABLE_HEIGHT + 0.24
    )
    video = SMALL_CAMERA.record_scene(
        Scene(
            build_room() + build_table(),
            [make_sliding_mover(BOX, *waypoints), gripper],
            build_handheld_trajectory(2),
        ),
        24,
    )
    video.save(tmp_path)
    (tmp_path / "gripper").mkdir()
    for name, mask in zip(movesift.load(tmp_path / "input").names, video.masks, strict=True):
        write_image(tmp_path / "gripper" / f"{name}.png", (mask == 3).astype("u1") * 255)
    for options, value in (([], 2), (["--exclude", tmp_path / "gripper"], 65535)):
        run_command("bodies", tmp_path / "input", "-o", tmp_path / "out", "--overwrite", *options)
        mask = read_mask(tmp_path / "out" / "masks" / f"{name}.png")
        assert [np.median(mask[video.masks[-1] == part]) for part in (2, 3)] == [2, value]
    assert np.ptp(movesift.load_result(tmp_path / "out").model(2), axis=0).max() < 0.33


def test_a_body_out_of_view_is_lost_and_then_reidentified():
    result = movesift.find_bodies(simulate_scenario("camera-turns-away").recording, online=True)
    states = [frame.estimates[2] for frame in result.frames[20:]]
    assert [states[k].tracked for k in (0, 40, -1)] == [True, False, True]
    assert np.isinf(states[40].covariance.diagonal()).all()
    assert list(result.frames[-1].estimates) == [1, 2]


def test_a_saved_model_is_reidentified_at_rest_and_keeps_its_body_frame(run_command, video, tmp_path):
    seed = 5 * (video.masks[0] == 2)
    movesift.find_bodies(video.recording[:45], seed=seed, seed_pose=compute_true_pose(video, 0)).save(
        tmp_path / "first"
    )
    assert "0,0.000000,5,tracked," in (tmp_path / "first" / "states.csv").read_text()
    assert movesift.load_result(tmp_path / "first").frames[9].estimates[5].tracked

    tracker = BodyTracker(models=movesift.load_models(tmp_path / "first"))
    # The box is stationary in frames 42 to 84.
    result = [tracker.push(frame) for frame in video.recording[60:72]][-1]
    assert list(result.bodies) == [5]
    assert np.abs(compute_pose_error(result, video, 71, 5)).max() < 0.02
    other_scene_tracker = BodyTracker(models=tracker.models)
    assert not any(
        other_scene_tracker.push(frame).bodies for frame in simulate_scenario("nothing-moves").recording
    )

    (model_path := tmp_path / "first" / "models" / "body_5.npz").write_bytes(model_path.read_bytes()[:900])
    with pytest.raises(MovesiftError, match=r"body_5\.npz"):
        movesift.load_models(model_path)


def test_real_time_drops_frames_that_arrive_during_a_push(video):
    clock_times = count(step=0.05)  # Each push takes 1.5 frame periods.
    arrivals = [(frame.time, frame) for frame in video.recording[:6]]
    results = list(simulate_real_time(BodyTracker().push, arrivals, lambda: next(clock_times)))
    assert [result.dropped for result in results] == [False, True] * 3
    assert (results[3].time, results[3].mask is results[2].mask) == (video.recording.times[3], True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": np.zeros((240, 320), bool)}, "names 0 bodies"),
        ({"seed": np.eye(240, 320, dtype=bool)[::-1] & np.eye(240, 320, 1, bool)}, "too few pixels"),
        ({"exclude": np.ones((24, 32), bool)}, r"shape \(240, 320\)"),
        ({"seed_pose": make_pose()}, "needs a seed"),
    ],
)
def test_invalid_masks_and_seed_poses_are_rejected(video, arguments, message):
    first_frame = video.recording[0]
    with pytest.raises(MovesiftError, match=message):
        BodyTracker().push(Frame(depth=first_frame.depth, intrinsics=first_frame.intrinsics), **arguments)

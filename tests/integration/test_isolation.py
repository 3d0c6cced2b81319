"""Rejected calls, concurrent calls and overwritten arrays have no effect on later results."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from movesift import (
    BodyTracker,
    Frame,
    LiveSegmenter,
    MovesiftError,
    Recording,
    find_bodies,
    find_motions,
    segment,
)
from movesift.geometry.poses import make_pose
from movesift.segmentation.online import segmenter
from movesift.simulation.indoor_scenes import build_tabletop_scene
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_street_scene
from tests.support.rgbd_scenes import SMALL_CAMERA

FRAME_COUNT = 6


@cache
def simulate_video():
    video = SMALL_CAMERA.record_scene(build_tabletop_scene(), FRAME_COUNT)
    return video._replace(recording=video.recording.with_poses(video.world_from_camera))


@cache
def simulate_scans():
    return (
        SpinningLidar(column_count=256).record_scene(build_street_scene(1, 6), frames=FRAME_COUNT).recording
    )


def get_seed():
    return 2 * (simulate_video().masks[0] == 2)


def copy_frame(frame, **changes):
    """Return a `copy=False` frame of new, writable buffers, with `changes` to its arguments."""
    names = ("points", "stamps") if frame.depth is None else ("depth", "colour", "intrinsics")
    values = {name: getattr(frame, name) for name in (*names, "time", "pose")}
    buffers = {name: np.array(value) for name, value in values.items() if value is not None}
    return Frame(**(buffers | changes), copy=False)


def iterate_leaves(value):
    if isinstance(value, Frame):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from iterate_leaves(item)
    elif value is not None:
        yield value


def serialise_values(*values):
    return [np.asarray(leaf).tobytes() for leaf in iterate_leaves(values)]


def overwrite_arrays(*values):
    for leaf in iterate_leaves(values):
        if isinstance(leaf, np.ndarray) and leaf.flags.writeable:
            leaf[...] = 7


def refill_buffer(arrays):
    """Yield each of `arrays` in the same memory, and overwrite it at the end."""
    buffer = np.empty(max(np.size(array) for array in arrays), np.asarray(arrays[0]).dtype)
    for array in arrays:
        view = buffer[: np.size(array)].reshape(np.shape(array))
        view[...] = array
        yield view
    overwrite_arrays(buffer)


def create_small_seed(body_id, background=0):
    seed = np.zeros_like(get_seed()) + background
    seed[10:12, 10:12] = body_id
    return seed


# Each maps the next valid frame to arguments of `push` that are rejected in any state.
INVALID_TRACKER_CALLS = {
    "cloud": lambda frame: {"frame": Frame(frame.points)},
    "no frame": lambda frame: {"frame": frame.depth},
    "NaN time": lambda frame: {"frame": copy_frame(frame, time=np.nan)},
    "small new seed": lambda _: {"seed": create_small_seed(3)},
    "small known seed": lambda _: {"seed": create_small_seed(2)},
    "small unnamed seed": lambda _: {"seed": create_small_seed(1)},
    "valid and small seed": lambda _: {"seed": create_small_seed(9, 2 * get_seed())},
    "seed without depth": lambda frame: {
        "frame": copy_frame(frame, depth=0 * frame.depth),
        "seed": get_seed(),
    },
    "excluded seed": lambda _: {"seed": get_seed(), "exclude": get_seed()},
    "empty seed": lambda _: {"seed": 0 * get_seed()},
    "seed shape": lambda _: {"seed": get_seed()[1:]},
    "seed_pose": lambda _: {"seed": get_seed(), "seed_pose": 2 * np.eye(4)},
    "seed_pose alone": lambda _: {"seed_pose": np.eye(4)},
    "exclude shape": lambda _: {"exclude": get_seed()[1:]},
    "other pose": lambda frame: {
        "frame": copy_frame(frame, pose=make_pose((1, 2, 3))),
        "seed": create_small_seed(3),
    },
}
INVALID_LATER_TRACKER_CALLS = {
    "earlier time": lambda frame: {"frame": copy_frame(frame, time=-1)},
    "size": lambda frame: {"frame": copy_frame(frame, depth=frame.depth[8:], colour=None)},
    "intrinsics": lambda frame: {"frame": copy_frame(frame, intrinsics=np.add(frame.intrinsics, 1))},
}


@cache
def run_tracker(rejected_calls=(), *, overwrite=False):
    tracker, results = BodyTracker(), []
    for index, frame in enumerate(simulate_video().recording):
        for name in (name for call_index, name in rejected_calls if call_index == index):
            arguments = (INVALID_TRACKER_CALLS | INVALID_LATER_TRACKER_CALLS)[name](frame)
            with pytest.raises(MovesiftError):
                tracker.push(**({"frame": frame} | arguments))
        arguments = {"frame": copy_frame(frame), "exclude": create_small_seed(1)}
        if index == 0:
            arguments |= {"seed": get_seed(), "seed_pose": make_pose((0, 0, 1))}
        if index == 4:  # The body is lost, so its estimate repeats the previous pose.
            arguments["frame"].depth[:] = 0
        result, models = tracker.push(**arguments), tracker.models
        results.append(serialise_values(result, models))
        if overwrite:
            overwrite_arrays(arguments, result, models)
            result.estimates.clear()
    return results


def generate_calls(names, later_names):
    first_calls = st.tuples(st.just(0), st.sampled_from(list(names)))
    later_calls = st.tuples(st.integers(1, FRAME_COUNT - 1), st.sampled_from([*names, *later_names]))
    return st.lists(first_calls | later_calls, min_size=1, max_size=6).map(tuple)


@settings(max_examples=12)
@given(generate_calls(INVALID_TRACKER_CALLS, INVALID_LATER_TRACKER_CALLS))
@example(tuple((0, name) for name in INVALID_TRACKER_CALLS))
@example(tuple((3, name) for name in INVALID_TRACKER_CALLS | INVALID_LATER_TRACKER_CALLS))
def test_rejected_calls_do_not_change_a_tracker(rejected_calls):
    assert run_tracker(rejected_calls) == run_tracker()


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_rejected_seed_does_not_disable_the_unit_check(preset):
    tracker, frame = BodyTracker(preset=preset), simulate_video().recording[0]
    with pytest.raises(MovesiftError, match="takes no masks" if preset == "paper" else "too few pixels"):
        tracker.push(frame, seed=create_small_seed(3))
    with pytest.raises(MovesiftError, match="unit"):
        tracker.push(copy_frame(frame, depth=1000 * frame.depth))
    assert serialise_values(tracker.push(frame)) == serialise_values(BodyTracker(preset=preset).push(frame))


INVALID_CLOUDS = {
    "no frame": lambda frame: frame.points,
    "NaN time": lambda frame: copy_frame(frame, time=np.nan),
    "normals shape": lambda frame: copy_frame(frame, normals=frame.points[:5]),
    "normals type": lambda frame: copy_frame(frame, normals=frame.points.tolist()),
    "scanners": lambda frame: copy_frame(frame, scanners=np.zeros(3, int)),
    "mounts": lambda frame: copy_frame(frame, mounts=np.eye(4)),
}
INVALID_FIRST_FRAMES = {
    "depth unit": lambda _: Frame(time=9, depth=np.full((48, 64), 900.0), intrinsics=(50, 50, 32, 24)),
    "cloud unit": lambda _: Frame(1000 * simulate_scans()[0].points, 9, np.eye(4)),
    "identical points": lambda _: Frame(np.ones((99, 3)), 9),
}
INVALID_LATER_FRAMES = {
    "earlier time": lambda frame: copy_frame(frame, time=-1),
    "size or kind": lambda _: Frame(time=9, depth=np.ones((48, 64)), intrinsics=(50, 50, 32, 24)),
}
INVALID_FRAMES = INVALID_CLOUDS | INVALID_FIRST_FRAMES | INVALID_LATER_FRAMES


@cache
def run_segmenter(rejected_calls=(), *, has_poses, is_video=False, overwrite=False):
    live, results = LiveSegmenter(), []
    recording = simulate_video().recording if is_video else simulate_scans()
    for index, frame in enumerate(recording if has_poses else replace(recording, poses=None)):
        for name in (name for call_index, name in rejected_calls if call_index == index):
            if name not in (INVALID_FIRST_FRAMES if index else INVALID_LATER_FRAMES):
                invalid_frame = INVALID_FRAMES[name](frame)
                with pytest.raises(MovesiftError):
                    live.push(invalid_frame)
        result = live.push(argument := copy_frame(frame))
        results.append(serialise_values(result, live.elapsed_time, live.frame_period))
        if overwrite:
            overwrite_arrays(argument, result)
    return results


@settings(max_examples=12)
@given(generate_calls(INVALID_FRAMES, ()), st.booleans())
@example(tuple((index, name) for index in (0, 3) for name in INVALID_FRAMES), False)
@example(tuple((index, name) for index in (0, 3) for name in INVALID_FRAMES), True)
def test_rejected_calls_do_not_change_a_segmenter(rejected_calls, has_poses):
    assert run_segmenter(rejected_calls, has_poses=has_poses) == run_segmenter(has_poses=has_poses)


def test_rejected_intrinsics_do_not_change_the_segmenter_of_a_moving_camera():
    live, results = LiveSegmenter(), []
    for index, frame in enumerate(simulate_video().recording):
        if index > 3:
            with pytest.raises(MovesiftError, match="intrinsics are new"):
                live.push(copy_frame(frame, intrinsics=np.add(frame.intrinsics, 1)))
        results.append(serialise_values(live.push(frame), live.elapsed_time, live.frame_period))
    assert results == run_segmenter(has_poses=True, is_video=True)


@pytest.mark.parametrize("has_poses", [False, True])
def test_a_frame_that_does_not_fit_the_background_changes_nothing(has_poses, tmp_path):
    recording = simulate_video().recording
    recording = recording if has_poses else replace(recording, poses=None)
    LiveSegmenter(background=replace(recording[:3], poses=None)).save(tmp_path / "background")
    live, reference = (LiveSegmenter.load(tmp_path / "background") for _ in range(2))
    with pytest.raises(MovesiftError, match="does not fit"):
        live.push(copy_frame(recording[3], depth=0.6 * recording[3].depth[::-1, ::-1], time=99))
    for frame in recording[3:]:
        assert serialise_values(live.push(frame)) == serialise_values(reference.push(frame))


def test_a_rejection_after_odometry_changes_nothing(monkeypatch):
    def reject_frame(*_):
        raise MovesiftError("The second sensor profile failed.")

    live, results = LiveSegmenter(), []
    for index, frame in enumerate(replace(simulate_scans(), poses=None)):
        if index:
            with monkeypatch.context() as patch:
                patch.setattr(segmenter.OnlineSegmenter, "_update_profile", reject_frame)
                with pytest.raises(MovesiftError, match="second sensor profile"):
                    live.push(copy_frame(frame, points=frame.points + 0.1))
        results.append(serialise_values(live.push(frame), live.elapsed_time, live.frame_period))
    assert live.pose_estimator.is_moving
    assert results == run_segmenter(has_poses=False)


@pytest.mark.parametrize("create_object", [BodyTracker, LiveSegmenter])
def test_concurrent_pushes_are_serialised(create_object):
    frame = copy_frame(simulate_video().recording[0], time=None)
    shared, reference, barrier = create_object(), create_object(), threading.Barrier(4, timeout=60)

    def push_frames(_):
        barrier.wait()
        return [serialise_values(shared.push(frame)) for _ in range(3)]

    with ThreadPoolExecutor(4) as executor:
        results = [result for batch in executor.map(push_frames, range(4)) for result in batch]
    assert sorted(results) == sorted(serialise_values(reference.push(frame)) for _ in range(12))
    assert repr(shared) == repr(reference)


@pytest.mark.parametrize(
    ("create_object", "call_method"),
    [
        (BodyTracker, lambda tracker: tracker.models),
        (BodyTracker, lambda tracker: tracker.push(simulate_video().recording[0])),
        (LiveSegmenter, LiveSegmenter.restart_stream),
        (LiveSegmenter, lambda live: live.push(simulate_scans()[0])),
    ],
)
def test_calls_wait_for_the_reentrant_lock(create_object, call_method):
    call_method(create_object())
    instance = create_object()
    with ThreadPoolExecutor(1) as executor:
        with instance.lock, instance.lock:
            future = executor.submit(call_method, instance)
            with pytest.raises(TimeoutError):
                future.result(timeout=0.2)
        future.result(timeout=60)


@pytest.mark.parametrize("create_object", [BodyTracker, LiveSegmenter])
def test_copies_continue_like_the_original(create_object):
    original, recording = create_object(), simulate_video().recording
    for frame in recording[:3]:
        original.push(frame)
    copies = copy.deepcopy(original), pickle.loads(pickle.dumps(original))
    expected = serialise_values(original.push(recording[3]))
    assert [serialise_values(copied.push(recording[3])) for copied in copies] == [expected] * 2


def test_a_tracker_shares_no_array_with_its_caller():
    assert run_tracker(overwrite=True) == run_tracker()


@pytest.mark.parametrize("has_poses", [False, True])
@pytest.mark.parametrize("is_video", [False, True])
def test_a_segmenter_shares_no_array_with_its_caller(has_poses, is_video):
    options = {"has_poses": has_poses, "is_video": is_video}
    assert run_segmenter(**options, overwrite=True) == run_segmenter(**options)


def test_a_tracker_copies_its_models():
    recording = simulate_video().recording
    models = find_bodies(recording[:2], seed=get_seed()).models
    expected_models, overwritten_models = serialise_values(models), copy.deepcopy(models)
    tracker, reference = BodyTracker(models=overwritten_models), BodyTracker(models=models)
    overwrite_arrays(overwritten_models)
    for frame in recording:
        assert serialise_values(result := tracker.push(frame)) == serialise_values(reference.push(frame))
    assert 2 in result.bodies
    assert serialise_values(models) == expected_models


def test_a_segmenter_copies_its_background():
    frames = [copy_frame(frame) for frame in simulate_scans()[:3]]
    live = LiveSegmenter(background=Recording.from_frames(frames))
    reference = LiveSegmenter(background=simulate_scans()[:3])
    overwrite_arrays(frames)
    frame = simulate_scans()[3]
    assert serialise_values(live.push(frame)) == serialise_values(reference.push(frame))


def test_a_frame_copies_its_arguments_unless_copy_is_false():
    cloud = {"points": np.ones((4, 3)), "normals": np.ones((4, 3)), "stamps": np.ones(4)}
    cloud |= {"scanners": np.zeros(4, int), "mounts": np.eye(4)[None], "fields": np.ones(4, [("x", "f4")])}
    images = {"depth": np.ones((48, 64), "f4"), "colour": np.ones((48, 64, 3), "u1")}
    images |= {"intrinsics": np.array([50.0, 50, 32, 24]), "time": np.array(1.5), "pose": np.eye(4)}
    frames = Frame(**cloud), Frame(**images)
    expected = serialise_values(frames)
    overwrite_arrays(cloud, images)
    assert serialise_values(frames) == expected
    assert Frame(cloud["points"], copy=False).points is cloud["points"]


@pytest.mark.parametrize("use_generators", [False, True])
def test_from_arrays_copies_its_arguments(use_generators):
    scans = simulate_scans()
    arguments = {"points": [frame.points.copy() for frame in scans], "poses": scans.poses.copy()}
    arguments |= {"normals": [-frame.points for frame in scans], "times": scans.times.copy()}
    reference = Recording.from_arrays(**copy.deepcopy(arguments))
    if use_generators:
        arguments = {name: refill_buffer(arrays) for name, arrays in arguments.items()}
    result = segment(recording := Recording.from_arrays(**arguments))
    overwrite_arrays(arguments, list(recording), recording.poses, recording.times)
    assert serialise_values(list(recording)) == serialise_values(list(reference))
    expected = segment(reference)
    np.testing.assert_array_equal(result.static_map(), expected.static_map())
    np.testing.assert_array_equal(result.filled(2).points, expected.filled(2).points)


@pytest.mark.parametrize("is_video", [False, True])
def test_from_frames_copies_one_refilled_frame(is_video):
    source = simulate_video().recording if is_video else simulate_scans()
    frames = (
        list(source)
        if is_video
        else [
            Frame(source_frame.points[:500], source_frame.time, source_frame.pose) for source_frame in source
        ]
    )

    def refill_frame():
        frame = copy_frame(frames[0])
        for source_frame in frames:
            for name in ("pose", "depth", "colour") if is_video else ("pose", "points"):
                getattr(frame, name)[...] = getattr(source_frame, name)
            frame.time = source_frame.time
            yield frame
        overwrite_arrays(frame)

    recording = Recording.from_frames(refill_frame())
    overwrite_arrays(list(recording))
    assert serialise_values(list(recording)) == serialise_values(list(Recording.from_frames(frames)))


def test_with_poses_and_with_times_copy_their_arguments():
    scans = simulate_scans()
    poses, times = scans.poses.copy(), scans.times.copy()
    recording = scans.with_poses(poses).with_times(times)
    overwrite_arrays(poses, times)
    assert serialise_values(recording.poses, recording.times) == serialise_values(scans.poses, scans.times)
    with suppress(ValueError):
        recording[0].points[:] = 0
    assert recording[0].points.any()


@pytest.mark.parametrize("online", [False, True])
def test_the_result_of_find_bodies_shares_no_array_with_the_arguments(online):
    def run_find_bodies(*, overwrite):
        frames = [copy_frame(frame) for frame in simulate_video().recording]
        arguments = {"seed": get_seed(), "seed_pose": make_pose((0, 0, 1)), "exclude": create_small_seed(1)}
        arguments["models"] = find_bodies(Recording.from_frames(frames[:2]), seed=2 * get_seed()).models
        result = find_bodies(Recording.from_frames(frames), online=online, **arguments)
        if overwrite:
            overwrite_arrays(frames, arguments, list(result.masks))
        lazy_values = list(result.masks), result.static_map(), result.model(2), result.scene_flow(1)
        return serialise_values(result.frames, result.models, lazy_values)

    assert run_find_bodies(overwrite=True) == run_find_bodies(overwrite=False)


def test_the_result_of_find_motions_shares_no_array_with_the_arguments():
    frames = [copy_frame(frame) for frame in simulate_video().recording[:2]]
    result = find_motions(*frames)
    expected = serialise_values(result)
    overwrite_arrays(frames)
    assert serialise_values(result) == expected


@pytest.mark.parametrize("online", [False, True])
def test_masks_can_be_pickled(online):
    masks = find_bodies(simulate_video().recording, online=online, seed=get_seed()).masks
    pickled = pickle.dumps(masks)
    np.testing.assert_array_equal(list(pickle.loads(pickled)), list(masks))
    assert len(pickled) < sum(mask.nbytes for mask in masks) / 2

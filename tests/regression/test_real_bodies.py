"""The published figures of `bodies`, on the sets in the directory that MOVESIFT_DATA names."""

import json
import os
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from movesift import BodyTracker, Frame, check, find_bodies, load, load_result
from movesift.cli.app import main
from movesift.io.frame_cache import cache_decoded_frames
from movesift.io.images import read_mask
from movesift.io.trajectories import write_trajectory
from movesift.metrics.bodies import score_camera_trajectory
from movesift.metrics.points import score_mask_files
from tests.support.body_scores import write_scored_files
from tests.support.real_sets import run_reference_scorer

METRIC_NAMES = (
    "segment_accuracy",
    "count_error",
    "body_error_m",
    "body_error_rad",
    "camera_ate_m",
    "camera_error_rad",
)
DESK_CAMERA_ERROR_RAD = 0.035


@pytest.fixture(scope="module")
def run_bodies(real_data_directory, tmp_path_factory):
    """A function that returns the result directory of `movesift bodies` on a set, and runs it only once."""

    @cache
    def run_once(name, *options):
        directory = tmp_path_factory.mktemp(name)
        main(["bodies", str(real_data_directory / name / "input"), "-o", str(directory), *options])
        return directory

    return run_once


@pytest.fixture(scope="module")
def desk_recording(real_data_directory):
    """The set `desk`, whose images are decoded only once."""
    return cache_decoded_frames(load(real_data_directory / "desk" / "input"))


@pytest.mark.parametrize(
    ("name", "options", "limits"),
    [
        ("tabletop", [], (0.98, 0.02, 0.005, 0.015, 0.003, 0.01)),
        ("desk-two-bodies", [], (0.98, 0.02, 0.005, 0.015, 0.03, 0.05)),
        ("bottle", [], (0.95, 0.1, 0.008, 0.15, 0.005, 0.01)),
        ("cube", [], (0.85, None, None, None, 1e-4, 1e-4)),
        ("desk", [], (0.95, 0, None, None, 0.03, DESK_CAMERA_ERROR_RAD)),
        ("tabletop", ["--preset", "paper"], (0.962, 0.1, 0.01, 0.06, 0.01, 0.01)),
        ("desk-two-bodies", ["--preset", "paper"], (0.9, 0.5, 0.005, 0.1, 0.05, 0.1)),
    ],
)
def test_accuracy(real_data_directory, run_command, run_bodies, capsys, name, options, limits):
    result_directory = run_bodies(name, *options)
    capsys.readouterr()
    scores = json.loads(
        run_command("evaluate", result_directory, real_data_directory / name / "truth", "--json").stdout
    )
    assert scores["segment_accuracy"] >= limits[0]
    assert {
        key: scores[key]
        for key, limit in zip(METRIC_NAMES[1:], limits[1:], strict=True)
        if limit is not None and not scores[key] <= limit
    } == {}
    assert name != "desk" or scores["bodies"] == 0
    if not options:
        joint_types = [joint["type"] for joint in json.loads((result_directory / "joints.json").read_text())]
        assert joint_types == (["revolute"] * 2 if name == "bottle" else [])
    if "MOVESIFT_SCORER" in os.environ:
        reference = run_reference_scorer("bodies", result_directory, real_data_directory / name / "truth")
        assert scores == pytest.approx(reference, abs=1.1e-4)


@pytest.mark.parametrize("start_frame", [0, 5, 10, 15, 20])
def test_desk_camera_rotation_error_by_start_frame(
    real_data_directory, desk_recording, run_bodies, tmp_path, start_frame
):
    recording = desk_recording[start_frame:]
    result = find_bodies(recording) if start_frame else load_result(run_bodies("desk"))
    write_trajectory(tmp_path / "trajectories" / "camera.txt", recording.times, result.camera)
    scores = score_camera_trajectory(tmp_path, real_data_directory / "desk" / "truth", recording.times)
    assert scores["camera_error_rad"] <= DESK_CAMERA_ERROR_RAD


@pytest.mark.parametrize("frames", [slice(20, 35), slice(20, 70), slice(30, 45), slice(10, 25)])
def test_a_fast_pan_with_rough_poses_is_not_repaired(real_data_directory, frames):
    recording = load(
        real_data_directory / "desk" / "input",
        poses=real_data_directory / "desk/truth/trajectories/camera.txt",
    )[frames]
    checked = check(recording)
    assert checked.colour_camera is None
    np.testing.assert_array_equal(checked[0].depth, recording[0].depth)


@pytest.mark.parametrize("online", [[], ["--online"]])
def test_a_seeded_bottle_has_a_pose_in_every_frame(real_data_directory, run_command, tmp_path, online):
    truth_directory = real_data_directory / "bottle" / "truth"
    run_command(
        "bodies",
        truth_directory.parent / "input",
        "-o",
        tmp_path,
        "--seed",
        truth_directory / "masks" / "000000.png",
        *online,
    )
    scores = json.loads(run_command("evaluate", tmp_path, truth_directory, "--json").stdout)
    assert len(np.loadtxt(tmp_path / "trajectories" / "body_2.txt")) == 100
    assert scores["body_error_m"] < 0.015
    assert scores["body_error_rad"] < 0.12
    is_bottle, is_predicted = (
        read_mask(path / "masks" / "000099.png") == 2 for path in (truth_directory, tmp_path)
    )
    assert binary_dilation(is_bottle, iterations=6)[is_predicted].mean() > 0.9  # The rest is on the gripper.


@pytest.mark.parametrize(("name", "metric", "minimum"), [("carpet", "sa", 0.99), ("walking", "iou", 0.97)])
def test_moving_pixels(real_data_directory, tmp_path, name, metric, minimum):
    result = find_bodies(load(real_data_directory / name / "input"))
    write_scored_files(tmp_path, result.recording.names, result.masks, {})
    assert not result.bodies
    assert score_mask_files(tmp_path, real_data_directory / name / "truth")[metric] > minimum


def test_a_slow_person_does_not_drag_the_camera_along_a_wall(real_data_directory):
    recording = load(real_data_directory / "walking" / "input")
    true_path = real_data_directory / "walking/truth/trajectories/camera.txt"
    first, last = load(real_data_directory / "walking" / "input", poses=true_path).poses[[60, 30]]
    tracker = BodyTracker()
    for index in range(60, 29, -1):  # In this direction, a person in the first keyframe stays almost still.
        frame = recording[index]
        images = {"depth": frame.depth, "colour": frame.colour, "intrinsics": frame.intrinsics}
        result = tracker.push(Frame(**images, time=-frame.time))
    assert np.linalg.norm((result.camera - np.linalg.inv(first) @ last)[:3, 3]) < 0.05


def test_the_robot_is_one_body(real_data_directory):
    result = find_bodies(load(real_data_directory / "robot-pair" / "input"))
    assert list(result.bodies) == [2]
    for mask in result.masks:
        assert np.ptp(np.nonzero(mask == 2)[0]) > 380
        assert 0.08 < np.mean(mask == 2) < 0.13


def test_the_arm_and_the_bottle_have_different_labels(run_bodies):
    mask = load_result(run_bodies("bottle")).masks[36]
    patches = (mask[y - 15 : y + 15, x - 15 : x + 15] for y, x in ((150, 275), (230, 420), (400, 540)))
    bottle, forearm, upper_arm = (np.median(patch[patch > 0]) for patch in patches)
    assert 1 < bottle < 65535
    assert bottle not in (forearm, upper_arm)
    assert min(forearm, upper_arm) > 1

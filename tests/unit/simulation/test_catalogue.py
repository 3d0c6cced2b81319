"""`simulate`: its scenes, its options and their validation."""

import numpy as np
import pytest

from movesift import load, simulate
from movesift.io.clouds.kitti import read_labels
from movesift.simulation.catalogue import SCENES


@pytest.mark.parametrize("scene", [name for name in SCENES if name not in ("tabletop", "hand")])
def test_each_scene_is_written_with_its_ground_truth(run_command, tmp_path, scene):
    arguments = ("simulate", scene, "-o", tmp_path, "--frames", 3)
    point_count = 5000 if scene == "survey" else None
    arguments += ("--points", point_count) if point_count else ()
    assert run_command(*arguments).status == 0
    points = load(tmp_path / "input")[2].points
    np.testing.assert_array_equal(points, simulate(scene, frames=3, points=point_count).recording[2].points)
    labels = read_labels(tmp_path / "truth" / "labels" / "000002.label")
    assert len(labels) == len(points)
    assert set(labels & 0xFFFF) == {9, 251}
    assert "--overwrite" in run_command(*arguments, expected_status=2).stderr


def test_a_saved_survey_states_its_time_unit(tmp_path):
    simulate("survey", frames=3, points=1000).save(tmp_path)
    recording = load(tmp_path / "input")
    assert not recording.notes
    np.testing.assert_array_equal(recording.times, [0, 300, 600])


def test_a_saved_drive_has_no_header_in_its_times_file(kitti_input_directory):
    assert (kitti_input_directory / "times.txt").read_text().startswith("0.000000\n0.100000\n")


@pytest.mark.parametrize("beam_count", [16, 128])
def test_lidar_has_the_requested_beam_count(beam_count):
    x, y, z = simulate("crossing", frames=2, beams=beam_count).recording[0].points.T
    elevations = np.degrees(np.arctan2(z, np.hypot(x, y)))
    # The beams span -22 to 9 degrees. With 15 * 127 steps, each beam of either sensor is on an integer.
    assert len(np.unique(np.round((elevations + 22) / 31 * 15 * 127))) == beam_count


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["moon"], "bridge, circle"),
        (["door", "--sensor", "radar"], "scanner, two-scanners, lidar, rolling"),
        (["door", "--frames", 1], "frames is 1. Give 2 to"),
        (["door", "--frames", 1_000_000], "Give 2 to"),
        (["door", "--points", 99], "100 to 1,000,000"),
        (["door", "--beams", 32], "for the sensor 'lidar'"),
        (["door", "--seed=-1"], "seed is -1"),
        (["street", "--points", 1000], "for the sensors 'scanner' and"),
        (["street", "--sensor", "tripod"], "need each other"),
        (["street", "--beams", 4], "16 to 128"),
        (["street", "--sensor", "depth"], "needs the sensor 'lidar'"),
        (["circle", "--noise", "nan"], "percentages"),
        (["circle", "--shake", 21], "from 0 to 20"),
        (["tabletop", "--noise", 1], "for point clouds"),
    ],
)
def test_invalid_arguments_are_reported(run_command, tmp_path, arguments, expected_message):
    status, _, stderr = run_command("simulate", *arguments, "-o", tmp_path / "out", expected_status=2)
    assert status == 2
    assert expected_message in stderr

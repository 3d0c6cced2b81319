"""`movesift count` and `track_summary.csv`, on simulated scans and on results of earlier releases."""

import json
import runpy
import sys

import numpy as np
import pytest

import movesift
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_crossing_scene
from tests.support.counting_scenes import count_true_crossings
from tests.support.golden import extract_golden_files

SCENE = build_crossing_scene(4)
LINES = [(-5, -4, -5, 5), (20, 5, 20, -4), (5, -2.5, 10, -2.5)]


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("crossing")
    SpinningLidar().record_scene(SCENE, 40).save(directory)
    movesift.segment(movesift.load(directory / "input")).save(directory / "out")
    return directory / "out"


def test_lines_are_counted_by_direction_and_interval(result_directory, run_command):
    options = [text for line in LINES for text in ("--line", ",".join(map(str, line)))]
    document = json.loads(run_command("count", result_directory, *options, "--interval", 2, "--json").stdout)
    expected = [count_true_crossings(SCENE, np.array([0, 3.9]), line) for line in LINES]
    assert expected == [(1, 0), (2, 0), (0, 1)]
    assert [(line["forward"], line["backward"]) for line in document["lines"]] == expected
    assert document["lines"][1]["intervals"] == [
        {"start": 0, "end": 2, "forward": 1, "backward": 0},
        {"start": 2, "end": 3.9, "forward": 1, "backward": 0},
    ]
    assert "line -5,-4,-5,5: 1 forward, 0 backward" in run_command("count", result_directory, *options).stdout


def test_a_zone_has_the_dwell_time_of_a_passing_car(result_directory, run_command):
    (zone,) = movesift.count_tracks(result_directory, zones=[[(-11, -4), (0, -4), (0, 0), (-11, 0)]]).zones
    assert (zone.visit_count, zone.max_occupancy) == (1, 1)
    assert zone.mean_dwell_time == pytest.approx(1, abs=0.15)  # 11 m at 11 m/s
    output = run_command("count", result_directory, "--zone", "-11,-4,0,-4,0,0,-11,0", "--interval", 1).stdout
    assert "\n  1 to 2 s: visits 1;" in output


def test_the_summary_has_a_row_for_each_track(result_directory):
    rows = np.genfromtxt(result_directory / "track_summary.csv", delimiter=",", names=True)
    assert ",".join(rows.dtype.names) == (
        "track,first_time,last_time,distance,median_speed,max_speed,length,width,height"
    )
    assert rows["track"].tolist() == sorted(set(movesift.load_result(result_directory).tracks["track"]))
    car = rows[rows["distance"].argmax()]
    assert car[["distance", "median_speed", "length"]].tolist() == pytest.approx((42.9, 11, 4.3), rel=0.1)


def test_counts_follow_edits(result_directory, tmp_path):
    editor = movesift.edit(movesift.load_result(result_directory).with_input())
    editor.apply(movesift.Box((-40, -3.3, -1), (40, -0.7, 3), "static"))
    editor.result().save(tmp_path / "edited")
    assert movesift.count_tracks(tmp_path / "edited", lines=LINES[:1]).lines[0].forward == 0


@pytest.mark.parametrize("name", ["0.4.0-default", "0.4.0-edited", "0.4.0-depth"])
def test_results_of_earlier_releases_are_counted(name, tmp_path):
    extract_golden_files(name, tmp_path)
    result = movesift.load_result(tmp_path / "result")
    (zone,) = movesift.count_tracks(result, zones=[(-500, -500, 500, -500, 0, 500)]).zones
    assert zone.max_occupancy == np.bincount(result.tracks["frame"], minlength=1).max()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), "give --line"),
        (("--line", "1,2,3"), "expected x1,y1,x2,y2"),
        (("--line", "1,2,1,2"), "two different points"),
        (("--line", "1,2,nan,4"), "expected x1,y1,x2,y2"),
        (("--line", "1;2;3;4"), "numbers between commas"),
        (("--zone", "0,0,1,1,2,2"), "not collinear"),
        (("--line", "0,0,1,1", "--interval", "0"), "interval 0"),
    ],
)
def test_bad_options_are_rejected(options, expected, result_directory, run_command):
    assert expected in run_command("count", result_directory, *options, expected_status=2).stderr


@pytest.mark.parametrize(
    ("name", "expected"), [("bodies", "only a result of segment"), ("paper", "without tracking")]
)
def test_a_result_without_tracking_is_rejected(name, expected, tmp_path, run_command):
    extract_golden_files(f"0.4.0-{name}", tmp_path)
    error = run_command("count", tmp_path / "result", "--line", "0,0,1,1", expected_status=2).stderr
    assert expected in error


def test_count_traffic_example(result_directory, monkeypatch, capsys, request):
    monkeypatch.setattr(sys, "argv", ["", str(result_directory), *map(str, LINES[1])])
    runpy.run_path(str(request.config.rootpath / "examples" / "05_count_traffic.py"))
    output = capsys.readouterr().out
    assert output.startswith("2 forward, 0 backward")
    assert output.count("m/s") == 2

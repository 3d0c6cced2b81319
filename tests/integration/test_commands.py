"""The commands, as users run them."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from movesift import load_result
from movesift.io.clouds.ply import write_ply


def test_demo_scores_well_and_does_not_overwrite(run_command, tmp_path):
    status, out, _ = run_command("demo", "-o", tmp_path)
    assert status == 0
    assert str(tmp_path / "segment" / "report.html") in out
    scores = run_command("evaluate", tmp_path / "segment", tmp_path / "drive" / "truth", "--json").stdout
    assert json.loads(scores)["iou"] > 0.98
    scores = run_command("evaluate", tmp_path / "bodies", tmp_path / "table" / "truth", "--json").stdout
    assert json.loads(scores)["segment_accuracy"] > 0.95
    assert run_command("demo", "-o", tmp_path, expected_status=2).status == 2


def test_ply_directory_with_poses_frames_and_rate(
    run_command, short_street_simulation, kitti_input_directory, tmp_path
):
    (tmp_path / "ply").mkdir()
    for index, frame in enumerate(short_street_simulation.recording):
        write_ply(tmp_path / "ply" / f"scan_{index + 5}.PLY", [frame.get_columns()])
    options = "--poses", kitti_input_directory / "poses.txt", "--frames", "1::2", "--rate", 10
    status, out, err = run_command("segment", tmp_path / "ply", "-o", tmp_path / "out", *options)
    assert (status, len(out.splitlines())) == (0, 3)
    assert "Evidence: 5/5" in err
    result = load_result(tmp_path / "out")
    assert result.recording.names == [f"scan_{number}" for number in (6, 8, 10, 12, 14)]
    np.testing.assert_allclose(result.recording.times, [0.1, 0.3, 0.5, 0.7, 0.9])
    assert np.mean(result.moving[2] == (short_street_simulation.object_ids[5] > 0)) > 0.98


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "travelling, with poses given"),
        (["--poses", "estimate"], "travelling, with poses estimated"),
        (["--poses", "fixed"], "fixed, with poses given"),
    ],
)
def test_the_summary_states_the_sensor_motion(
    run_command, kitti_input_directory, tmp_path, options, expected
):
    assert (
        f"The sensor is {expected}."
        in run_command("segment", kitti_input_directory, "-o", tmp_path / "out", *options).stdout
    )


def truncate_file(path, size):
    path.write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (shutil.rmtree, [], "input: no such file"),
        (lambda directory: shutil.rmtree(directory / "velodyne"), [], "input: no scans"),
        (
            lambda directory: truncate_file(directory / "velodyne/000006.bin", 1001),
            [],
            "000006.bin: 1001 bytes",
        ),
        (
            lambda directory: (directory / "velodyne/000006.bin").unlink(),
            ["--rate", 9],
            "10 poses for 9 scans",
        ),
        (lambda directory: truncate_file(directory / "poses.txt", 200), [], "poses.txt: line 2"),
        (lambda directory: None, ["--frames", "3:4"], "single frame"),
        (lambda directory: None, ["--frames", "::-1"], "A:B:STEP"),
        (lambda directory: None, ["--poses", "missing"], "missing: no such file"),
        (lambda directory: None, ["--rate", "0"], "above zero"),
        (lambda directory: None, ["--colour"], "--colour"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(
    run_command, kitti_input_directory, tmp_path, damage, options, message
):
    damage(kitti_input_directory)
    status, out, err = run_command(
        "segment", kitti_input_directory, "-o", tmp_path / "out", *options, expected_status=2
    )
    assert (status, out) == (2, "")
    assert message in err
    assert not (tmp_path / "out").exists()


def test_neither_the_input_nor_the_ground_truth_is_written_to(run_command, kitti_input_directory):
    truth_directory = kitti_input_directory.parent / "truth"
    for output, message in (
        (kitti_input_directory, "this is the input"),
        (truth_directory, "never replaced"),
    ):
        assert (
            message
            in run_command(
                "segment", kitti_input_directory, "-o", output, "--overwrite", expected_status=2
            ).stderr
        )


def test_evaluate_counts_unlabelled_points_as_wrong_and_skips_points_without_truth(run_command, tmp_path):
    for name, labels in (
        ("truth", [0, 1, 9, 40, 9, 252, 251, 251]),
        ("out", [251, 251, 9, 0, 251, 251, 9, 0]),
    ):
        (tmp_path / name / "labels").mkdir(parents=True)
        (np.array(labels, "<u4") | 3 << 16).tofile(tmp_path / name / "labels" / "a.label")
    scores = json.loads(run_command("evaluate", tmp_path / "out", tmp_path / "truth", "--json").stdout)
    assert scores.pop("semantic_kitti_iou") == 0.25
    assert scores == {"accuracy": 0.3333, "iou": 0.2, "sa": 0.3333, "da": 0.3333, "aa": 0.3333}
    truncate_file(tmp_path / "out" / "labels" / "a.label", 8)
    assert (
        "2 labels for 8"
        in run_command("evaluate", tmp_path / "out", tmp_path / "truth", expected_status=2).stderr
    )


def test_help_imports_neither_numba_nor_scipy():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "movesift", "--help"], capture_output=True
    )
    assert b"segment" in process.stdout
    assert b"numba" not in process.stderr
    assert b"scipy" not in process.stderr


def test_the_first_run_reports_compilation(tmp_path):
    (tmp_path / "scans").mkdir()
    for index in range(2):  # Rejected after the first kernels, so the others are not compiled.
        np.save(tmp_path / "scans" / f"{index}.npy", np.full((100, 3), np.nan))
    arguments = [sys.executable, "-m", "movesift", "segment", tmp_path / "scans", "-o", tmp_path / "out"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(arguments, env=environment, capture_output=True, text=True) for _ in range(2)
    )
    assert "compiling" in first.stderr
    assert "compiling" not in second.stderr
    assert "Traceback" not in second.stderr
    assert second.returncode == 2

"""The paper preset of `segment`, end to end and against a reference implementation on libSVM."""

import json
from dataclasses import replace

import numpy as np
import pytest

from movesift import MovesiftError, Paper, Recording, Settings, load_result, segment, simulate
from movesift.metrics.points import score_moving_points
from tests.support.cloud_scenes import strip_to_points
from tests.support.measures import compute_surface_iou
from tests.support.reference_svm import evaluate_with_numpy, run_paper_method_on_libsvm


@pytest.fixture(scope="module")
def bridge():
    return simulate("bridge", frames=30, points=5000)


def test_initial_and_refined_labels_match_the_libsvm_reference(bridge):
    paper = Paper(share=1, k=15)  # No random choice, so that both train on the same points
    for refinements, expected in enumerate(
        run_paper_method_on_libsvm(bridge.recording, paper, evaluate_with_numpy)
    ):
        result = segment(bridge.recording, Settings(paper=replace(paper, refinements=refinements)))
        actual, expected = np.concatenate(list(result.moving)), np.concatenate(expected)
        assert (actual & expected).sum() / (actual | expected).sum() > 0.99


def test_normals_are_estimated_and_the_surface_encloses_moving_points():
    simulation = strip_to_points(simulate("circle"))
    result = segment(simulation.recording, preset="paper")
    assert score_moving_points(result.moving, simulation.compute_labels())["iou"] > 0.9
    assert compute_surface_iou(result) > 0.99


def test_preset_does_not_compensate_for_scanner_shake():
    simulation = simulate("circle", shake=2, frames=20)
    result = segment(simulation.recording, preset="paper")
    assert (result.poses_from, len(result.tracks)) == ("none", 0)
    assert score_moving_points(result.moving, simulation.compute_labels())["iou"] < 0.5


def test_command_accepts_paper_options_and_its_result_loads(run_command, bridge, tmp_path):
    bridge.save(tmp_path / "scan")
    options = "--preset", "paper", "--paper.gamma", 32, "--paper.refinements", 0
    assert run_command("segment", tmp_path / "scan" / "input", "-o", tmp_path / "out", *options).status == 0
    outcome = run_command(
        "segment", tmp_path / "scan" / "input", "-o", tmp_path, *options[2:], expected_status=2
    )
    assert "Add --preset" in outcome.stderr
    assert json.loads((tmp_path / "out" / "run.json").read_text())["settings"]["paper"]["r"] == 11
    loaded = load_result(tmp_path / "out")
    load_into_memory = segment(bridge.recording, Settings(paper=Paper(gamma=32, refinements=0)))
    assert loaded.settings == load_into_memory.settings
    np.testing.assert_array_equal(loaded.moving[7], load_into_memory.moving[7])
    np.testing.assert_array_equal(loaded.surface().vertices, load_into_memory.surface().vertices)


@pytest.mark.parametrize(
    "invalid_values", [{"k": 0}, {"share": 2}, {"theta_bg": 1}, {"gamma": 1e9}, {"tau": np.nan}]
)
def test_invalid_parameter_is_named_in_the_error(invalid_values):
    with pytest.raises(MovesiftError, match=next(iter(invalid_values))):
        Paper(**invalid_values)


def test_empty_frames_are_not_evidence_of_motion(bridge):
    points, normals = ([getattr(frame, name) for frame in bridge.recording] for name in ("points", "normals"))
    for index in (0, 16, 21):
        points[index], normals[index] = points[index][:0], normals[index][:0]
    result = segment(Recording.from_arrays(points, normals=normals), preset="paper")
    assert score_moving_points(result.moving[1:16], bridge.compute_labels()[1:16])["sa"] > 0.98

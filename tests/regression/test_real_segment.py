"""The published figures of `segment`, on real recordings. MOVESIFT_DATA names their directory."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

from movesift import Paper, segment
from movesift.metrics.points import score_moving_points
from movesift.simulation.cloud_simulation import perturb_recording
from tests.support.measures import compute_surface_iou, subsample_beams
from tests.support.real_sets import load_into_memory, run_reference_scorer
from tests.support.reference_svm import evaluate_with_numpy, run_paper_method_on_libsvm


@pytest.mark.parametrize(("name", "has_origin"), [("junction", True), ("street", True), ("bridge", False)])
def test_accuracy(real_data_directory, name, has_origin):
    recording, truth = load_into_memory(real_data_directory / name)
    result = segment(recording)
    assert result.settings.see_through == has_origin
    assert score_moving_points(result.moving, truth)["iou"] > 0.99
    assert compute_surface_iou(result) > 0.97


def test_parked_cars_are_static(real_data_directory):
    recording, truth = load_into_memory(real_data_directory / "parked")
    assert score_moving_points(segment(recording).moving, truth)["sa"] >= 0.9999


@pytest.mark.parametrize("name", ["junction", "street"])
def test_accuracy_with_fewer_frames_or_beams(real_data_directory, name):
    recording, truth = load_into_memory(real_data_directory / name)
    for subsampled, labels in ((recording[::2], truth[::2]), subsample_beams(recording, truth)):
        assert score_moving_points(segment(subsampled).moving, labels)["iou"] > 0.97


@pytest.mark.parametrize("name", ["parked", "street"])
@pytest.mark.parametrize("frames", [slice(None), slice(None, None, 9)])
def test_drives_without_their_poses(real_data_directory, name, frames):
    recording, truth = (part[frames] for part in load_into_memory(real_data_directory / name))
    result = segment(replace(recording, poses=None))
    scores = score_moving_points(result.moving, truth)
    assert scores["sa"] > 0.9995
    assert name == "parked" or scores["iou"] > 0.99
    np.testing.assert_allclose(result.recording.poses, recording.poses, atol=0.4)


@pytest.mark.parametrize("disturbance", [{"noise": 1}, {"noise": 4}, {"shake": 2}])
def test_accuracy_with_noise_or_shake(real_data_directory, disturbance):
    recording, truth = load_into_memory(real_data_directory / "bridge")
    assert (
        score_moving_points(segment(perturb_recording(recording, **disturbance)).moving, truth)["iou"] > 0.985
    )


def test_the_preset_agrees_with_libsvm_on_the_bridge(real_data_directory):
    recording = load_into_memory(real_data_directory / "bridge")[0]
    moving = np.concatenate(list(segment(recording, preset="paper").moving))
    expected = np.concatenate(run_paper_method_on_libsvm(recording, Paper(), evaluate_with_numpy)[-1])
    assert (moving & expected).sum() / (moving | expected).sum() > 0.96


@pytest.mark.parametrize(
    ("name", "sensor", "score", "min_score"),
    [
        ("crowd", "fixed", "iou", 0.985),
        ("office", "fixed", "sa", 0.9999),
        ("desk", "travelling", "sa", 0.995),
    ],
)
def test_depth_video(real_data_directory, name, sensor, score, min_score):
    recording, truth = load_into_memory(real_data_directory / name)
    result = segment(recording)
    assert result.sensor == sensor
    assert score_moving_points(result.moving, truth)[score] >= min_score
    if name == "crowd":  # Each box holds one person.
        assert np.mean(np.maximum(result.tracks["length"], result.tracks["width"]) > 1.5) < 0.01


def assert_scores_match_reference(run_command, result, truth):
    expected = {}
    for mode in ("points", "objects"):
        expected |= run_reference_scorer(mode, result, truth)
    scores = json.loads(run_command("evaluate", result, truth, "--json").stdout)
    assert scores.pop("semantic_kitti_iou") >= scores["iou"]
    assert scores == expected


requires_scorer = pytest.mark.skipif(
    "MOVESIFT_SCORER" not in os.environ, reason="MOVESIFT_SCORER names no reference scorer"
)


@requires_scorer
def test_evaluate_agrees_with_the_reference(real_data_directory, run_command, tmp_path):
    run_command("segment", real_data_directory / "street" / "input", "-o", tmp_path)
    assert_scores_match_reference(run_command, tmp_path, real_data_directory / "street" / "truth")


@requires_scorer
def test_object_scores_agree_with_the_reference(real_data_directory, run_command, tmp_path, rng):
    """The ground truth has instance IDs and outliers. The result is a copy with 30% random labels."""
    truth = real_data_directory / "wet-road" / "truth"
    (tmp_path / "labels").mkdir()
    for file in sorted(truth.glob("labels/*.label")):
        labels = np.fromfile(file, "<u4")
        random_labels = rng.choice([0, 1, 9, 251, 1 << 16 | 251, 900 << 16 | 251], len(labels))
        labels = np.where(rng.random(len(labels)) < 0.3, random_labels, labels)
        labels.astype("<u4").tofile(tmp_path / "labels" / file.name)
    assert_scores_match_reference(run_command, tmp_path, truth)

"""Object, voxel and outlier metrics."""

import json
import shutil

import numpy as np
import pytest

from movesift import MovesiftError, Recording, simulate
from movesift.metrics.config import MetricsConfig
from movesift.metrics.objects import score_segmentation

CONFIG = MetricsConfig(min_object_point_count=2)


def encode_moving(object_id):
    return object_id << 16 | 251


def score_frame(labels, truth, **options):
    return score_segmentation(None, [np.array(labels)], [np.array(truth)], CONFIG, **options)


@pytest.mark.parametrize(
    ("labels", "expected_recall", "expected_association"),
    [
        ([encode_moving(7)] * 4 + [encode_moving(65535)] * 2, 1, 1),
        ([encode_moving(7), encode_moving(8)] * 2 + [encode_moving(9)] * 2, 1, 0.75),
        ([encode_moving(7)] * 6, 1, 0.5),
        ([encode_moving(7)] * 2 + [9, 1, 0, 9], 0.25, 0.125),
        ([encode_moving(0)] * 6, 1, 0),
    ],
    ids=["exact", "split", "merged", "partial", "no_track"],
)
def test_instance_scores_accumulate_over_frames(labels, expected_recall, expected_association):
    truth = [encode_moving(1)] * 4 + [encode_moving(65535)] * 2
    scores = score_segmentation(None, np.reshape(labels, (6, 1)), np.reshape(truth, (6, 1)), CONFIG)
    assert scores["objects"] == 2
    assert (scores["object_recall"], scores["association"]) == (expected_recall, expected_association)


def test_track_size_includes_static_points_and_small_instances_but_not_unscored_points():
    scores = score_frame([encode_moving(7)] * 6, [*[encode_moving(1)] * 2, encode_moving(2), 9, 0, 1])
    assert (scores["objects"], scores["association"]) == (1, 0.5)


def test_outliers_are_removed_by_any_label_but_static():
    assert score_frame([1, 0, 251, 9, 9], [1, 1, 1, 1, 9])["outliers_removed"] == 0.75


def test_semantic_kitti_iou_ignores_static_points_labelled_zero():
    scores = score_frame([251, 0, 1, 251, 0, 1, 251], [251, 251, 251, 9, 9, 9, 1])
    assert (scores["iou"], scores["semantic_kitti_iou"], scores["sa"]) == (0.2, 0.25, 0.3333)


@pytest.mark.parametrize("offset_m", [0, 5e6])
def test_voxel_scores_merge_frames_in_the_world_frame(offset_m):
    """Voxels 0 and 1 are static, 2 to 4 are ghosts, and 5 is not scored. Voxels 0 and 2 stay in the map."""
    points = np.full((7, 3), 0.1) + np.outer([0, 1, 2, 3, 4, 5, np.nan], [1, 0, 0])
    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[:, 0, 3] = offset_m, offset_m + 1
    recording = Recording.from_arrays([points, points - [1, 0, 0]], poses)
    truth = np.array([[9, 9, 251, 251, 251, 1, 9], [251, 9, 251, 251, 1, 0, 9]])
    labels = np.array([[251, 1, 9, 251, 1, 9, 0], [9, 0, 251, 0, 9, 9, 0]])
    scores = score_segmentation(recording, labels, truth)
    assert (scores["ghosts_removed"], scores["map_preserved"]) == (0.6667, 0.5)


def test_truth_without_instance_ids_omits_the_instance_scores():
    messages = []
    scores = score_frame([251] * 3, [251] * 3, report_omission=messages.append)
    assert not scores.keys() & {"objects", "object_recall", "association", "outliers_removed"}
    assert "no instance ID" in messages[0]


def test_unequal_point_counts_are_rejected():
    with pytest.raises(MovesiftError, match="at frame 0"):
        score_frame([9], [9, 9])


def test_evaluate_scores_a_simulation_before_and_after_its_input_moves(run_command, tmp_path):
    simulate("street", frames=8, beams=32).save(tmp_path / "drive")
    truth = tmp_path / "drive" / "truth"
    arguments = ("evaluate", truth, truth, "--json")
    scores = json.loads(run_command(*arguments).stdout)
    assert scores["objects"] >= 2
    assert scores["association"] == scores["ghosts_removed"] == scores["map_preserved"] == 1

    shutil.move(tmp_path / "drive" / "input", tmp_path / "moved")
    _, stdout, stderr = run_command(*arguments)
    assert scores.keys() - json.loads(stdout).keys() == {"ghosts_removed", "map_preserved"}
    assert "Omitted ghosts_removed and map_preserved" in stderr
    assert json.loads(run_command(*arguments, "--input", tmp_path / "moved").stdout) == scores
    run_command(*arguments, "--input", tmp_path / "missing", expected_status=2)

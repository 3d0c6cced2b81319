"""`segment` on real poses, and on degenerate geometry. MOVESIFT_DATA names the directory of the sets."""

from dataclasses import replace

import numpy as np
import pytest

from movesift import MovesiftError, load, segment
from movesift.geometry.poses import compute_path_length
from movesift.metrics.points import score_moving_points
from tests.support.real_sets import GNSS_POSES_FILE, load_into_memory


@pytest.mark.parametrize(("online", "max_iou_loss"), [(False, 0.005), (True, 0.03)])
def test_gnss_poses(real_data_directory, online, max_iou_loss):
    recording, truth = load_into_memory(real_data_directory / "street")
    gnss = load(real_data_directory / "street" / "input", poses=real_data_directory / GNSS_POSES_FILE)
    exact, refined = (
        segment(recording.with_poses(poses), online=online) for poses in (recording.poses, gnss.poses)
    )
    assert (exact.poses_from, refined.poses_from) == ("given", "refined")
    exact_iou, refined_iou = (score_moving_points(result.moving, truth)["iou"] for result in (exact, refined))
    assert refined_iou > exact_iou - max_iou_loss


def test_poses_without_height(real_data_directory):
    recording, truth = load_into_memory(real_data_directory / "nuscenes")
    assert score_moving_points(segment(recording).moving, truth)["sa"] >= 0.997


def test_tunnel(real_data_directory):
    recording, truth = load_into_memory(real_data_directory / "tunnel")
    result = segment(recording)
    np.testing.assert_array_equal(result.recording.poses, recording.poses)
    assert score_moving_points(result.moving, truth)["iou"] >= 0.97
    with pytest.raises(MovesiftError, match="unobservable"):
        segment(replace(recording, poses=None))


def test_odometry_between_guardrails(real_data_directory):
    recording, _ = load_into_memory(real_data_directory / "guardrails")
    result = segment(replace(recording, poses=None))
    assert compute_path_length(result.recording.poses) == pytest.approx(
        compute_path_length(recording.poses), rel=0.01
    )

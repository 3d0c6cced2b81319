"""Labelling a frame at a predicted pose, while the pose is tested, changes no result."""

from dataclasses import replace

import numpy as np
import pytest

import movesift
from movesift.geometry.poses import make_pose
from movesift.segmentation.online.pose_estimator import OnlinePoseEstimator


def push_frames(recording):
    segmenter = movesift.LiveSegmenter()
    return [segmenter.push(frame) for frame in recording], segmenter.pose_estimator.is_estimating


@pytest.mark.parametrize("pose_source", ["exact", "jump", "none"])
def test_prediction_changes_no_result(pose_source, monkeypatch):
    recording = movesift.simulate("street", frames=9, beams=32).recording
    poses = recording.poses.copy()
    if pose_source == "jump":
        poses[5:] = make_pose((0, 0.8, 0)) @ poses[5:]
    recording = replace(recording, poses=None if pose_source == "none" else poses)
    results, is_estimating = push_frames(recording)
    assert is_estimating == (pose_source != "exact")  # So a prediction has failed.

    monkeypatch.setattr(OnlinePoseEstimator, "predict_pose", lambda *_, **__: None)
    for result, expected in zip(results, push_frames(recording)[0], strict=True):
        np.testing.assert_array_equal(result.labels, expected.labels)
        np.testing.assert_array_equal(result.pose, expected.pose)
        np.testing.assert_array_equal(result.tracks, expected.tracks)

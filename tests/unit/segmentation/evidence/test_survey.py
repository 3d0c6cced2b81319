"""Recognising a survey, and scoring its samples."""

import numpy as np
import pytest

from movesift.core.recording import Recording
from movesift.geometry.poses import make_pose
from movesift.geometry.range_image import render_range_image
from movesift.geometry.scan_pattern import measure_scan_pattern
from movesift.preprocessing.config import SurveyDetectionConfig
from movesift.preprocessing.sensor_profile import detect_survey
from movesift.segmentation.evidence.config import SurveyConfig, VisibilityConfig
from movesift.segmentation.evidence.survey import aggregate_survey_votes, find_thin_samples
from movesift.segmentation.evidence.visibility import PosedRangeImage
from movesift.segmentation.evidence.votes import Vote
from movesift.simulation.ray_patterns import compute_dome_rays, compute_raster_rays, compute_ring_rays


@pytest.mark.parametrize(
    ("compute_rays", "ray_count", "step_m", "interval_s", "expected"),
    [
        (compute_dome_rays, 200_000, 5, 300, True),
        (compute_dome_rays, 200_000, 5, 0.1, True),
        (compute_dome_rays, 200_000, 0.1, 300, False),
        (compute_raster_rays, 30_000, 5, 300, True),
        (compute_raster_rays, 30_000, 2, 0.1, False),
        (compute_ring_rays, 30_000, 5, 300, False),
    ],
)
def test_survey_detection(compute_rays, ray_count, step_m, interval_s, expected):
    points = (10 * compute_rays(0, ray_count)).astype(np.float32)
    poses = [make_pose((step_m * index, 0, 0)) for index in range(3)]
    recording = Recording.from_arrays([points] * 3, poses=poses).with_times(interval_s * np.arange(3.0))
    pattern = measure_scan_pattern(np.zeros(3), points)
    assert detect_survey(recording, pattern, points, SurveyDetectionConfig()) == expected


def test_free_vote_outweighs_one_occupied_vote_and_not_three():
    votes = np.array(
        [[Vote.FREE] * 2, [Vote.OCCUPIED] * 2, *[[Vote.UNOBSERVED, Vote.OCCUPIED]] * 2], np.uint8
    )
    evidence = aggregate_survey_votes(votes, np.arange(1, 5), SurveyConfig())
    assert (evidence.motion_score > evidence.static_score).tolist() == [True, False]


def test_pole_and_wire_are_thin_and_a_torso_is_not():
    directions = compute_raster_rays(0, 30_000)
    _, y, z = (5 * directions / directions[:, :1]).T
    is_hit = (np.abs(y + 1) < 0.02) | (np.abs(y - 1) < 0.2) | (np.abs(z - 0.3) < 0.02)
    points = (directions * (np.where(is_hit, 5, 20) / directions[:, 0])[:, None]).astype(np.float32)
    image = render_range_image(measure_scan_pattern(np.zeros(3), points).build_grid(), points, np.eye(4))
    samples = np.float32([[5, -1, -0.3], [5, 0, 0.3], [5, 1, -0.3]])
    is_thin = find_thin_samples(
        samples, np.zeros(3), [PosedRangeImage(image, np.eye(4))], 0.2, SurveyConfig(), VisibilityConfig()
    )
    assert is_thin.tolist() == [True, True, False]

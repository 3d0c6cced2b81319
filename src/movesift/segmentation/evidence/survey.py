"""Scores for a survey: a few dense scans, between which objects are exchanged rather than displaced."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from movesift.runtime.arrays import BoolArray, IntArray, Points, Vector
from movesift.segmentation.evidence.config import SurveyConfig, VisibilityConfig
from movesift.segmentation.evidence.visibility import (
    PosedRangeImage,
    VisibilityTolerance,
    classify_visibility,
)
from movesift.segmentation.evidence.votes import Evidence, Vote, Votes


def find_thin_samples(
    points: Points,
    sensor_position: Vector,
    range_images: Sequence[PosedRangeImage],
    cell_size: float,
    config: SurveyConfig,
    visibility: VisibilityConfig,
) -> BoolArray:
    """Return which (S, 3) local `points` their own scan passes on both sides, or both above and below.

    Such a wire, railing or leaf may fit between the rays of another station, whose free vote proves nothing.
    """
    rays = points - sensor_position
    ranges = np.linalg.norm(rays, axis=1, keepdims=True)
    azimuths = np.arctan2(rays[:, 1], rays[:, 0])
    sideways = np.column_stack([-np.sin(azimuths), np.cos(azimuths), np.zeros_like(azimuths)])
    upwards = np.cross(rays / (ranges + 1e-30), sideways)
    pixel_rad = 2 * np.pi / range_images[0].image.grid.column_count
    offsets = config.thin_offset_m + config.thin_offset_pixels * pixel_rad * ranges
    tolerance = VisibilityTolerance(config.thin_depth_cells * cell_size)

    def is_passed(direction: Points) -> BoolArray:
        votes = np.empty(len(points), np.uint8)
        probes = (points + offsets * direction).astype(np.float32)
        classify_visibility(
            range_images, probes, tolerance, votes, replace(visibility, reliable_range_fraction=np.inf)
        )
        return votes >= Vote.UNMATCHED.value

    return (is_passed(sideways) & is_passed(-sideways)) | (is_passed(upwards) & is_passed(-upwards))


def aggregate_survey_votes(votes: Votes, frame_offsets: IntArray, config: SurveyConfig) -> Evidence:
    """Score the samples from (R, S) votes. Stations are independent, so offsets have no weight."""
    free = config.free_weight * (votes == Vote.FREE.value).sum(axis=0, dtype=np.float32)
    occupied = (votes == Vote.OCCUPIED.value).sum(axis=0, dtype=np.float32)
    total = free + occupied + config.prior_votes
    return Evidence(
        free / total, occupied / total, np.zeros_like(free), free > occupied, votes, frame_offsets
    )

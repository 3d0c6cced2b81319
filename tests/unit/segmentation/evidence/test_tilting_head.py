"""The evidence of a LiDAR that rolls or nods."""

from dataclasses import replace

import numpy as np
import pytest

import movesift
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import estimate_sensor_profile
from movesift.runtime.executors import open_worker_pool
from movesift.segmentation.evidence.clustering import normalise_point_spacing
from movesift.segmentation.evidence.config import DEFAULT_EVIDENCE_CONFIG as CONFIG
from movesift.segmentation.evidence.reference_cache import ReferenceCache
from movesift.segmentation.evidence.references import select_reference_indices
from movesift.segmentation.evidence.strategies import VisibilityStrategy
from movesift.segmentation.evidence.votes import Vote


@pytest.fixture(scope="module")
def scans():
    recording = movesift.simulate("street", sensor="rolling", frames=12).recording[3:]
    with open_worker_pool(None) as workers:
        return ScanLoader(recording, estimate_sensor_profile(recording, workers))


def test_up_direction_is_found_although_the_head_is_rolled(scans):
    assert scans.profile.has_tilting_head
    assert scans.profile.world_from_local[2, 2] > 0.999


def test_all_nearby_frames_are_references():
    indices = select_reference_indices(100, 300, CONFIG.references, has_tilting_head=True)
    assert set(range(84, 117)) - set(indices) == {100}
    assert indices[-1] == 299


def test_tilted_beams_are_linked_horizontally(scans):
    points = np.float32([[20, 0, 0], [20, 20 * scans.profile.scan_pattern.beam_gap, 0]])

    def measure_distance(tilt_sine):
        first, second = normalise_point_spacing(
            points, np.zeros(3), scans.profile, CONFIG.clustering, tilt_sine
        )
        return np.linalg.norm(second - first)

    assert measure_distance(1) < 2 < measure_distance(0)


def test_contradictory_votes_restore_the_tolerance_for_rotation(scans):
    def count_free_votes(max_contradiction_ratio):
        visibility = replace(CONFIG.visibility, max_contradiction_ratio=max_contradiction_ratio)
        config, strategy = replace(CONFIG, visibility=visibility), VisibilityStrategy(scans.profile)
        cache = ReferenceCache(scans, strategy, config)
        _, evidence = strategy.gather_evidence(
            cache.load_query_scan(7, None), cache.select_references(7), config
        )
        return np.count_nonzero(evidence.votes == Vote.FREE)

    assert count_free_votes(0) < count_free_votes(CONFIG.visibility.max_contradiction_ratio)

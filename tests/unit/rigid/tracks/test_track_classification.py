"""The rules that confirm a track, and that distinguish a rigid body from a non-rigid mover."""

import numpy as np
import pytest

from movesift.rigid.tracks.lifecycle_config import ClassificationConfig
from movesift.rigid.tracks.track_classification import (
    TrackClass,
    TrackObservation,
    TrackStatistics,
    accumulate_miss,
    accumulate_observation,
    classify_track,
    compute_rigidity_vote,
    has_moved,
    has_significant_motion,
    is_initiation_candidate,
    is_supported,
)
from tests.support.rigid_tracks import make_statistics

CONFIG = ClassificationConfig()
RIGID, NON_RIGID = TrackClass.RIGID_BODY, TrackClass.NON_RIGID
MOVING = TrackObservation(
    pixel_count=1000,
    mean_cost=0.1,
    cost_margin=0.5,
    contact_ratio=0.0,
    continuation_ratio=0.0,
    fit_quality=0.95,
    smooth_boundary_ratio=0.0,
    normalised_displacement=3.0,
    is_limb=False,
    is_truncated=False,
    has_arm_colours=False,
    competing_track_id=2,
    rms_radius=0.1,
    chroma=np.zeros(2),
    is_camera_fixed=False,
)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({}, (True, True, True), id="clear motion"),
        pytest.param({"cost_margin": 0.13}, (True, False, False), id="margin only enough to continue"),
        pytest.param({"cost_margin": 0.05}, (False, False, False), id="no margin"),
        pytest.param({"mean_cost": 0.45}, (False, False, False), id="bad fit"),
        pytest.param({"smooth_boundary_ratio": 0.5}, (False, False, False), id="shadow"),
        pytest.param({"normalised_displacement": 0.9}, (True, True, False), id="within the noise"),
        pytest.param({"cost_margin": 0.2}, (True, True, False), id="small margin, short distance"),
        pytest.param({"cost_margin": 0.2, "is_camera_fixed": True}, (True, True, True), id="fixed camera"),
        pytest.param({"cost_margin": 0.2, "normalised_displacement": 5}, (True, True, True), id="far"),
        pytest.param({"cost_margin": 0.16, "normalised_displacement": 99}, (True, True, False), id="capped"),
    ],
)
def test_observation_rules(changes, expected):
    rules = (is_supported, is_initiation_candidate, has_significant_motion)
    assert tuple(rule(MOVING._replace(**changes), CONFIG) for rule in rules) == expected


CLASSIFICATION_CASES = {
    "two moving frames": (make_statistics(2), TrackClass.TENTATIVE),
    "one failure": (make_statistics(2, failure_count=1), TrackClass.TENTATIVE),
    "two failures": (make_statistics(2, failure_count=2), TrackClass.REJECTED),
    "three moving frames": (make_statistics(3), RIGID),
    "failures after confirmation": (make_statistics(3, failure_count=9), RIGID),
    "seeded": (make_statistics(0, is_force_confirmed=True), RIGID),
    "duplicate": (make_statistics(9, is_force_confirmed=True, is_duplicate=True), TrackClass.DUPLICATE),
    "too few votes": (make_statistics(8, vote=1), TrackClass.UNDECIDED),
    "enough votes": (make_statistics(9, vote=1), RIGID),
    "enough votes against": (make_statistics(9, vote=-1), NON_RIGID),
    "in doubt after a long time": (make_statistics(9, vote=-1, max_rigidity=40), TrackClass.UNDECIDED),
}


@pytest.mark.parametrize("case", CLASSIFICATION_CASES)
def test_classify_track(case):
    statistics, expected = CLASSIFICATION_CASES[case]
    assert classify_track(statistics, CONFIG) is expected


@pytest.mark.parametrize(
    ("statistics", "expected"),
    [
        (make_statistics(2), False),
        (make_statistics(3), True),
        (make_statistics(is_force_confirmed=True), True),
        (make_statistics(is_force_confirmed=True, body_id=7), False),
    ],
)
def test_has_moved(statistics, expected):
    assert has_moved(statistics, CONFIG) is expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({}, 3, id="isolated and precise"),
        pytest.param({"contact_ratio": 0.15, "fit_quality": 0.6}, 1, id="held object"),
        pytest.param({"contact_ratio": 0.33}, -0.5, id="slightly too much contact"),
        pytest.param({"contact_ratio": 0.5}, -2, id="hand"),
        pytest.param({"contact_ratio": 0.26, "continuation_ratio": 0.26}, -1, id="part of a sleeve"),
        pytest.param({"is_truncated": True, "fit_quality": 0.7}, -2, id="forearm"),
        pytest.param({"has_arm_colours": True, "fit_quality": 0.7}, -2, id="skin"),
        pytest.param({"has_arm_colours": True}, 0.25, id="a still hand"),
        pytest.param({"has_arm_colours": True, "is_truncated": True}, -1, id="a straight sleeve"),
        pytest.param({"is_truncated": True, "contact_ratio": 0.1}, 1, id="robot link"),
        pytest.param({"rms_radius": 0.3, "fit_quality": 0.8}, -2, id="torso"),
        pytest.param({"rms_radius": 0.3}, 3, id="chair"),
        pytest.param({"is_limb": True}, -1, id="leg"),
        pytest.param({"smooth_boundary_ratio": 0.26}, -1, id="patch of the world"),
    ],
)
def test_rigidity_vote(changes, expected):
    assert compute_rigidity_vote(MOVING._replace(**changes), CONFIG) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("statistics", "changes", "expected"),
    [
        pytest.param(make_statistics(4), {"contact_ratio": 0.5}, -2, id="new and gripped"),
        pytest.param(make_statistics(9), {"contact_ratio": 0.5}, 0, id="established and gripped"),
        pytest.param(
            make_statistics(9, truncated_frame_count=6),
            {"is_truncated": True, "fit_quality": 0.7},
            -2,
            id="an arm after all",
        ),
        pytest.param(
            make_statistics(9), {"is_truncated": True, "fit_quality": 0.7}, 0, id="an object at the border"
        ),
        pytest.param(
            make_statistics(9, truncated_frame_count=6),
            {"is_truncated": True, "fit_quality": 0.5, "mean_cost": 0.6},
            -2,
            id="an arm that fits no motion",
        ),
        pytest.param(make_statistics(4, max_pixel_count=3000), {"contact_ratio": 0.5}, 0, id="hidden"),
        pytest.param(make_statistics(4), {"normalised_displacement": 0}, 0.5, id="put down"),
        pytest.param(make_statistics(1), {"normalised_displacement": 0}, 0, id="never moved"),
    ],
)
def test_the_weight_of_a_vote(statistics, changes, expected):
    updated = accumulate_observation(statistics, MOVING._replace(**changes), CONFIG)
    assert updated.rigidity - statistics.rigidity == pytest.approx(expected)


def test_an_observation_resets_the_consecutive_counts():
    missed = accumulate_miss(accumulate_miss(TrackStatistics()))
    unsupported = accumulate_observation(missed, MOVING._replace(cost_margin=0), CONFIG)
    supported = accumulate_observation(unsupported, MOVING, CONFIG)
    counts = [
        (totals.failure_count, totals.missed_frame_count) for totals in (missed, unsupported, supported)
    ]
    assert counts == [(2, 2), (3, 0), (0, 0)]

"""Unary costs of a wall against analytic reference frames."""

import numpy as np
import pytest

from movesift.geometry.poses import make_pose
from movesift.rigid.labelling.data_term import (
    OUTLIER_TRACK_ID,
    WORLD_TRACK_ID,
    compute_unary_costs,
    sample_pixels,
)
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.labelling.surfels import build_surfel_graph
from tests.support.planes import FRAME_SHAPE, LEVEL_SHAPE, RESOLUTION, build_wall_pyramid


def make_frame(distance=1.5, shift=0, grey=None, pixel_track_id=WORLD_TRACK_ID):
    pyramid = build_wall_pyramid(distance, grey)
    return FrameState(
        0,
        pyramid,
        pyramid,
        track_id_image=np.full(LEVEL_SHAPE, pixel_track_id, "i4"),
        camera_from_body={WORLD_TRACK_ID: make_pose((shift, 0, 0))},
        labelled_track_ids=frozenset({WORLD_TRACK_ID}),
    )


def compute_median_cost(frame, references, *, is_world=True):
    surfels = build_surfel_graph(frame.pyramid, RESOLUTION)
    samples = sample_pixels(frame.pyramid, surfels.index_image, surfels.pixel_counts)
    surfel_count = len(surfels.pixel_counts)
    return np.median(
        compute_unary_costs(samples, surfel_count, frame, WORLD_TRACK_ID, references, is_world=is_world)
    )


@pytest.mark.parametrize(
    ("reference_distance", "shift", "min_cost", "max_cost"),
    [(1.5, 0, 0, 0.05), (2.5, 0, 0.9, 1), (0.5, 0, 0.28, 0.3), (1.45, 0, 0.9, 1), (1.5, 9, 0.24, 0.26)],
    ids=["matched", "free space", "occluded", "receded", "outside the image"],
)
def test_unary_costs_separate_the_visibility_cases(reference_distance, shift, min_cost, max_cost):
    assert min_cost <= compute_median_cost(make_frame(), [make_frame(reference_distance, shift)]) <= max_cost


@pytest.mark.parametrize(("is_world", "expected"), [(True, 0.25), (False, 0.55)])
def test_an_unobserved_surfel_is_cheaper_for_the_world(is_world, expected):
    assert compute_median_cost(make_frame(), [], is_world=is_world) == pytest.approx(expected)


def test_a_match_with_another_track_has_a_cost():
    # The sample costs 0.15, and its mean with the prior is (0.15 + 0.2 * 0.25) / 1.2.
    cost = compute_median_cost(make_frame(), [make_frame(pixel_track_id=WORLD_TRACK_ID + 1)])
    assert cost == pytest.approx(1 / 6, abs=1e-3)


def test_one_violation_outweighs_the_mean_of_the_references():
    # The mean with the prior is (0 + 0 + 1 + 0.2 * 0.25) / 3.2 = 0.328, and the maximum is 1.
    cost = compute_median_cost(make_frame(), [make_frame(), make_frame(), make_frame(2.5)])
    assert cost == pytest.approx(0.664, abs=1e-3)


@pytest.mark.parametrize(
    ("reference_grey", "min_cost", "max_cost"),
    [(20, 0, 0.1), (30, 0, 0.1), (255, 0.6, 0.7)],
    ids=["equal", "exposure change", "too bright for exposure"],
)
def test_an_exposure_change_is_compensated(reference_grey, min_cost, max_cost):
    cost = compute_median_cost(make_frame(grey=20), [make_frame(grey=reference_grey)], is_world=False)
    assert min_cost <= cost <= max_cost


def test_a_shadow_costs_the_world_less_than_an_outlier():
    grey = np.full(FRAME_SHAPE, 200)
    grey[:, 400:] = 110
    frame = make_frame(grey=grey)
    surfels = build_surfel_graph(frame.pyramid, RESOLUTION)
    samples = sample_pixels(frame.pyramid, surfels.index_image, surfels.pixel_counts)
    world_costs, body_costs = (
        compute_unary_costs(
            samples, len(surfels.means), frame, WORLD_TRACK_ID, [make_frame(grey=200)], is_world=is_world
        )
        for is_world in (True, False)
    )
    assert world_costs.max() < 0.35
    assert body_costs.max() > 0.6


def test_a_non_rigid_mover_at_rest_costs_the_world_almost_as_much_as_an_outlier():
    cost = compute_median_cost(make_frame(), [make_frame(pixel_track_id=OUTLIER_TRACK_ID)])
    assert 0.35 < cost < 0.5

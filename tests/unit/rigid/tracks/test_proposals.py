"""Seed regions and proposals, on a textured square that translates in front of a textured wall."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from movesift.geometry.camera import Intrinsics
from movesift.geometry.poses import make_pose
from movesift.rigid.labelling.data_term import WORLD_TRACK_ID
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.registration.pyramid import build_pyramid
from movesift.rigid.sequential_em import SequentialEm
from movesift.rigid.surfel_labelling import create_problem, label_surfels
from movesift.rigid.tracks.estimator import FrameInput
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL
from movesift.rigid.tracks.lifecycle_config import ProposalConfig
from movesift.rigid.tracks.proposals import find_seed_regions, make_body_pose, propose_track

FOCAL_LENGTH = 200
SQUARE_SIZE_PX = 50
TRACK_ID = 3


def render_pyramid(shift_px):
    """Return a wall at 2 m, and a square at 1 m that has moved right by `shift_px`."""
    rows, columns = np.mgrid[:150, :200]
    is_square = (abs(rows - 74.5) < SQUARE_SIZE_PX / 2) & (
        abs(columns - shift_px - 79.5) < SQUARE_SIZE_PX / 2
    )
    luminance = 128 + 50 * np.sin((columns - shift_px * is_square) / 4) + 50 * np.sin(rows / 5)
    colour = np.repeat(luminance[..., None], 3, axis=2).astype(np.uint8)
    depth = np.where(is_square, 1, 2).astype(np.float32)
    return build_pyramid(depth, colour, Intrinsics(FOCAL_LENGTH, FOCAL_LENGTH, 99.5, 74.5))


def build_problem(shift_px):
    """Return a manager, and its second frame labelled with the world alone. The camera is stationary."""
    estimator = SequentialEm()
    estimator.process_frame(FrameInput(render_pyramid(0), time=0))
    manager, pyramid = estimator.track_manager, render_pyramid(shift_px)
    manager.begin_frame(1)
    frame = FrameState(manager.clock.frame_index, pyramid, pyramid)
    return manager, label_surfels(
        manager, create_problem(manager, frame, estimator.precompute_surfels(pyramid))
    )


def find_regions(problem):
    return find_seed_regions(problem, np.zeros(len(problem.labels), bool))


def propose_for_largest_region(problem, **thresholds):
    region = next(find_regions(problem))
    problem = replace(problem, config=replace(problem.config, proposals=ProposalConfig(**thresholds)))
    return propose_track(problem, region, TRACK_ID, problem.earlier_frames)


def serialise_state(problem):
    poses = [frame.camera_from_body for frame in (problem.frame, *problem.earlier_frames)]
    return pickle.dumps((poses, problem.labels, problem.costs, len(problem.tracks)))


@pytest.mark.parametrize(
    ("square_cost", "wall_cost", "is_excluded", "expected_depths"),
    [
        pytest.param(0.4, 0.4, False, [], id="all explained"),
        pytest.param(0.6, 0.0, False, [1], id="square unexplained"),
        pytest.param(0.6, 0.0, True, [], id="square excluded"),
        pytest.param(0.6, 0.6, False, [2, 1], id="largest first"),
    ],
)
def test_find_seed_regions(square_cost, wall_cost, is_excluded, expected_depths):
    _, problem = build_problem(0)
    is_square = problem.surfels.means[:, 2] < 1.5
    costs = (problem.costs[0], np.where(is_square, square_cost, wall_cost))
    problem = replace(problem, costs=costs, is_excluded=is_square & is_excluded)
    depths = [region.position[2] for region in find_regions(problem)]
    assert depths == pytest.approx(expected_depths, abs=0.01)


@pytest.mark.parametrize(("width_m", "expected_px"), [(0.04, SQUARE_SIZE_PX**2), (0.0, None)])
def test_an_unexplained_edge_seeds_its_whole_segment(width_m, expected_px):
    _, problem = build_problem(0)
    x, _, z = problem.surfels.positions
    is_edge = (z < 1.5) & (x < x[z < 1.5].min() + width_m)
    problem = replace(problem, costs=(problem.costs[0], is_edge.astype(np.float32)))
    areas = [problem.surfels.pixel_counts @ region.surfel_mask for region in find_regions(problem)]
    assert areas == ([pytest.approx(expected_px, rel=0.1)] if expected_px else [])


def test_a_proposal_recovers_the_translation_and_the_mask():
    _, problem = build_problem(8)
    track, poses, relabelled = propose_for_largest_region(problem)
    assert (poses[2] - poses[1])[:3, 3] == pytest.approx([8 / FOCAL_LENGTH, 0, 0], abs=0.003)
    area = problem.surfels.pixel_counts @ (relabelled.labels == relabelled.get_label(track))
    assert area == pytest.approx(SQUARE_SIZE_PX**2, rel=0.1)


@pytest.mark.parametrize(
    ("thresholds", "is_accepted"),
    [
        ({}, True),
        ({"label_cost": 1e5}, False),
        ({"min_body_px": 3000}, False),
        ({"min_inlier_ratio": 1.1}, False),
    ],
)
def test_a_proposal_changes_no_state(thresholds, is_accepted):
    _, problem = build_problem(8)
    expected_state = serialise_state(problem)
    assert (propose_for_largest_region(problem, **thresholds) is not None) is is_accepted
    assert serialise_state(problem) == expected_state
    assert problem.labels.max() == WORLD_LABEL


def test_a_committed_proposal_reaches_the_frames_and_their_keyframes():
    manager, problem = build_problem(8)
    proposal = propose_for_largest_region(problem)
    manager.commit_proposal(proposal)
    assert manager.body_tracks == (proposal.track,)
    assert manager.next_track_id == TRACK_ID + 1
    for frame in (problem.frame, *manager.get_stored_frames()):
        assert frame.camera_from_body.keys() == {WORLD_TRACK_ID, TRACK_ID}


def test_a_new_body_frame_has_the_worlds_axes():
    camera_from_world = make_pose((5, 6, 7)) @ np.diag([-1.0, -1, 1, 1])
    expected = [[-1, 0, 0, 1], [0, -1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
    np.testing.assert_allclose(make_body_pose(np.array([1, 2, 3]), camera_from_world), expected)

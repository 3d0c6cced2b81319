"""Locating a lost red square by its colours, in front of a grey wall with red parts."""

from dataclasses import replace

import numpy as np
import pytest

from movesift.geometry.camera import Intrinsics
from movesift.geometry.poses import make_pose
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.labelling.graph_cut import OUTLIER_LABEL
from movesift.rigid.registration.pyramid import build_pyramid
from movesift.rigid.tracks.appearance import NO_APPEARANCE, count_colours
from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG
from movesift.rigid.tracks.following import follow_colours
from movesift.rigid.tracks.label_assignment import compute_body_costs
from movesift.rigid.tracks.labelling_problem import (
    WORLD_LABEL,
    build_labelling_problem,
    build_sampled_surfels,
)
from movesift.rigid.tracks.track import PoseRecord, TrackState
from tests.support.rigid_tracks import make_statistics, make_track

BODY_RADIUS_M = 0.06


def build_scene(size_px, last_x):
    """Return the problem of a frame with a moving square at x = 0, and its track, last at `last_x` metres."""
    rows, columns = np.mgrid[:150, :200]
    is_square = (abs(rows - 74.5) < size_px / 2) & (abs(columns - 99.5) < size_px / 2)
    colour = np.where(is_square[..., None], (200, 30, 30), 128).astype(np.uint8)
    pyramid = build_pyramid(
        np.where(is_square, 1, 2).astype(np.float32), colour, Intrinsics(200, 200, 99.5, 74.5)
    )
    surfels = build_sampled_surfels(pyramid, DEFAULT_TRACKING_CONFIG.energy)
    problem = build_labelling_problem(
        FrameState(0, pyramid, pyramid), [], [], surfels, DEFAULT_TRACKING_CONFIG
    )
    is_mover = problem.surfels.positions[2] < 1.5
    world = make_track(2, camera_from_body=np.eye(4))
    problem = replace(problem, tracks=(world,), labels=np.where(is_mover, OUTLIER_LABEL, WORLD_LABEL))

    (counts,) = count_colours(problem.colour_bins, problem.surfels.pixel_counts, is_mover)
    pose = make_pose((last_x, 0, 1))
    (keyframe,) = make_track().keyframes
    track = make_track(
        camera_from_body=pose,
        keyframes=(keyframe._replace(template=keyframe.template._replace(rms_radius=BODY_RADIUS_M)),),
        pose_history=(PoseRecord(0, pose, np.eye(4)),),
        statistics=make_statistics(9, max_pixel_count=900),
        appearance=NO_APPEARANCE._replace(body=counts, scene=counts),
    )
    return problem, track


@pytest.mark.parametrize(("last_x", "elapsed_frames"), [(0.05, 1), (0.6, 10)])
def test_a_body_is_followed_to_a_mover_within_its_reach(last_x, elapsed_frames):
    update = follow_colours(*build_scene(30, last_x), elapsed_frames)
    np.testing.assert_allclose(update.camera_from_body[:3, 3], (0, 0, 1), atol=0.02)


@pytest.mark.parametrize(
    ("size_px", "last_x"), [pytest.param(30, 0.6, id="too far"), pytest.param(120, 0, id="too large")]
)
def test_a_body_is_not_followed_to_another_object_of_its_colour(size_px, last_x):
    assert follow_colours(*build_scene(size_px, last_x), elapsed_frames=2) is None


@pytest.mark.parametrize(("scene_fraction", "is_body"), [(0, True), (1, False)])
def test_a_resting_body_keeps_a_colour_that_a_hand_shares_unless_the_scene_has_it(scene_fraction, is_body):
    problem, track = build_scene(30, 0)
    is_square, counts = problem.labels == OUTLIER_LABEL, track.appearance.body
    hand_counts = (counts + 2 * np.roll(counts, 5)) / 3  # A third of the hand is red.
    appearance = track.appearance._replace(movers=hand_counts, scene=scene_fraction * counts)
    world_costs = np.full(len(is_square), 0.2, np.float32)
    problem = replace(problem, costs=(*problem.costs, world_costs))
    costs = sum(compute_body_costs(problem, replace(track, state=TrackState.FOLLOWED, appearance=appearance)))
    np.testing.assert_array_equal(costs < world_costs, is_square & is_body)

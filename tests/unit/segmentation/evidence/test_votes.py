"""The scores that votes aggregate to."""

import numpy as np
import pytest

from movesift.segmentation.evidence.config import VoteConfig
from movesift.segmentation.evidence.votes import (
    Vote,
    aggregate_occupancy_votes,
    aggregate_visibility_votes,
    compute_free_vote_margin,
)

UNOBSERVED, OCCUPIED, UNMATCHED, FREE = Vote
CONFIG = VoteConfig()


def build_votes(votes_by_offset):
    return np.array(list(votes_by_offset.values()), "u1")[:, None], np.array(list(votes_by_offset))


def aggregate_votes(votes, offsets, config=CONFIG, *, is_dense=False, is_travelling=False):
    return aggregate_visibility_votes(votes, offsets, config, is_dense=is_dense, is_travelling=is_travelling)


@pytest.mark.parametrize(
    ("votes_by_offset", "expected_motion", "expected_static"),
    [
        pytest.param({1: UNOBSERVED, -20: UNOBSERVED}, 0, 0, id="unobserved"),
        pytest.param({1: UNMATCHED, -20: UNMATCHED}, 0, 0, id="absence is not motion"),
        pytest.param({1: FREE}, 0.5, 0, id="free in a near frame"),
        pytest.param({-40: FREE}, 0.5, 0, id="free in a distant frame"),
        pytest.param({1: FREE, -1: FREE, 5: FREE}, 0.75, 0, id="free three times"),
        pytest.param({1: OCCUPIED}, 0, 0.0909, id="occupied in a near frame"),
        pytest.param({-10: OCCUPIED}, 0, 0.5, id="occupied 10 frames away"),
        pytest.param({40: OCCUPIED}, 0, 0.5, id="occupied 40 frames away"),
        pytest.param({10: OCCUPIED, -10: OCCUPIED, 20: OCCUPIED}, 0, 0.75, id="occupied three times"),
        pytest.param({10: OCCUPIED, 20: FREE}, 0.4, 0.25, id="stays and then leaves"),
        pytest.param({10: FREE, 20: OCCUPIED}, 0.2857, 0.25, id="leaves and then returns"),
        pytest.param({-10: FREE, -20: OCCUPIED}, 0.2857, 0.25, id="left and returned in the past"),
        pytest.param({-10: FREE, 20: OCCUPIED}, 0.4, 0.25, id="arrives and then stays"),
    ],
)
def test_visibility_scores(votes_by_offset, expected_motion, expected_static):
    evidence = aggregate_votes(*build_votes(votes_by_offset))
    assert evidence.motion_score == pytest.approx([expected_motion], abs=1e-4)
    assert evidence.static_score == pytest.approx([expected_static], abs=1e-4)


@pytest.mark.parametrize(("free_count", "expected_motion"), [(1, 0.5), (2, 0.8), (3, 8 / 9)])
def test_dense_rays_amplify_all_but_the_first_free_vote(free_count, expected_motion):
    votes = build_votes(dict.fromkeys(range(1, free_count + 1), FREE))
    assert aggregate_votes(*votes, is_dense=True).motion_score == pytest.approx([expected_motion])


@pytest.mark.parametrize(
    ("later_votes", "is_travelling", "is_static_score_zero"),
    [
        ([FREE], False, False),
        ([FREE, FREE], False, True),
        ([FREE, FREE], True, False),
        ([FREE, FREE, FREE], True, True),
        ([FREE, FREE, OCCUPIED], False, False),
    ],
)
def test_an_arrival_discards_the_votes_since_then(later_votes, is_travelling, is_static_score_zero):
    votes = build_votes({-10: OCCUPIED} | dict(zip((-20, -30, -40), later_votes, strict=False)))
    config = VoteConfig(arrival_free_votes=2.0, travelling_arrival_free_votes=3.0)
    evidence = aggregate_votes(*votes, config, is_travelling=is_travelling)
    assert (evidence.static_score[0] == 0) == is_static_score_zero


@pytest.mark.parametrize(
    ("votes", "expected_motion", "expected_static"),
    [
        ([UNOBSERVED] * 4, 0, 0),
        ([OCCUPIED] * 4, 0, 1),
        ([OCCUPIED, OCCUPIED, OCCUPIED, UNMATCHED], 0, 1),
        ([OCCUPIED, OCCUPIED, UNMATCHED, UNMATCHED], 0, 0),
        ([OCCUPIED, UNMATCHED, UNMATCHED, UNMATCHED], 1, 0),
    ],
)
def test_occupancy_scores(votes, expected_motion, expected_static):
    evidence = aggregate_occupancy_votes(np.uint8(votes)[:, None], np.array([10, 20, 30, 40]), CONFIG)
    assert evidence.motion_score == pytest.approx([expected_motion], abs=1e-4)
    assert evidence.static_score == pytest.approx([expected_static], abs=1e-4)


def test_scores_are_monotonic_in_the_votes(rng):
    votes = rng.integers(4, size=(6, 500), dtype="u1")

    def aggregate_with_last_vote(vote):
        votes[-1] = vote
        return aggregate_votes(votes, np.array([1, -1, 5, -8, 20, -40]))

    free, unobserved, occupied = map(aggregate_with_last_vote, (FREE, UNOBSERVED, OCCUPIED))
    assert (occupied.motion_score <= unobserved.motion_score).all()
    assert (unobserved.motion_score < free.motion_score).all()
    assert (free.static_score <= unobserved.static_score).all()
    assert (unobserved.static_score < occupied.static_score).all()


def test_the_free_vote_margin_is_that_of_the_emptiest_reference():
    votes = np.array([[OCCUPIED, OCCUPIED, FREE, OCCUPIED], [UNMATCHED, FREE, UNOBSERVED, OCCUPIED]], "u1")
    assert compute_free_vote_margin(votes, np.int32([0, 0, 0, 1]), 2).tolist() == [2, 0]

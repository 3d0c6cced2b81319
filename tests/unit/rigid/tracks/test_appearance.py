import numpy as np
import pytest

from movesift.rigid.tracks.appearance import NO_APPEARANCE, Appearance, compute_colour_bins, count_colours

RED, DARK_RED, SKIN, GREY = range(4)
BINS = compute_colour_bins(np.array([[0.3, 0.35, -0.2], [0.2, 0.3, -0.17], [0.5, 0.07, -0.08], [0.5, 0, 0]]))


def make_appearance(body, mover=SKIN, world=GREY):
    regions = np.eye(4, dtype=bool)[[body, mover, world, world]]
    return Appearance(*count_colours(BINS, np.full(4, 1000.0), *regions))


def test_log_ratios_separate_a_body_from_its_surroundings_in_any_shade():
    log_ratios = make_appearance(RED).compute_log_ratios(BINS)
    assert (log_ratios[[RED, DARK_RED]] > 2.5).all()
    assert (log_ratios[[SKIN, GREY]] < -2).all()


def test_a_colour_that_the_surroundings_share_is_neutral():
    assert make_appearance(GREY).compute_log_ratios(BINS)[GREY] == pytest.approx(0, abs=0.01)
    assert not NO_APPEARANCE.compute_log_ratios(BINS).any()


def test_the_colour_of_another_body_is_foreign_unless_both_have_it():
    rivals = [make_appearance(RED)]
    assert make_appearance(SKIN, GREY).compute_log_ratios(BINS, rivals)[RED] < -2
    assert make_appearance(RED).compute_log_ratios(BINS, rivals)[RED] > 2.5


def test_a_colour_is_unique_only_if_the_scene_lacks_it():
    assert make_appearance(RED).find_unique_colours(BINS)[RED]
    assert not make_appearance(RED, world=RED).find_unique_colours(BINS)[RED]


def test_a_merged_part_is_no_longer_foreign():
    assert make_appearance(RED).merge_part(make_appearance(SKIN)).compute_log_ratios(BINS)[SKIN] > 0


def test_similarity():
    red = make_appearance(RED)
    assert red.compute_similarity(red) == pytest.approx(1, abs=0.01)
    assert red.compute_similarity(make_appearance(SKIN)) < 0.1

"""The rules by which a new track is merged into another, for given measurements."""

from types import SimpleNamespace

import pytest

from movesift.geometry.poses import make_pose
from movesift.rigid.tracks import duplicates
from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG
from movesift.rigid.tracks.track import FitSummary
from tests.support.rigid_tracks import make_statistics, make_track

IN_CONTACT = SimpleNamespace(contact_ratio=0.2, competing_track_id=2)


def stub_problem(monkeypatch, tracks, *, has_same_colour, shared_ratio=0, margin=0, relative_displacement=0):
    """Return a problem with `tracks`, on which the measurements of `duplicates` give these values."""
    monkeypatch.setattr(duplicates, "_is_mostly", lambda *_: has_same_colour)
    monkeypatch.setattr(duplicates, "_measure_contact", lambda *_: (shared_ratio, 0))
    monkeypatch.setattr(duplicates, "compute_cost_margin", lambda *_: margin)
    monkeypatch.setattr(
        duplicates,
        "compute_max_displacement",
        lambda _, __, other: 10 if other.is_world else relative_displacement,
    )
    return SimpleNamespace(
        config=DEFAULT_TRACKING_CONFIG,
        world_track=make_track(2),
        body_tracks=tracks,
        reference_frames=[],
        colour_bins=[0],
    )


@pytest.mark.parametrize(
    ("fields", "margin", "relative_displacement", "expected"),
    [
        pytest.param({}, 0.01, 0.5, True, id="same motion"),
        pytest.param({}, 0.01, 1.5, False, id="diverging"),
        pytest.param({}, 0.1, 0.5, False, id="possibly a slow joint"),
        pytest.param({"statistics": make_statistics(observation_count=25)}, 0.1, 0.5, True, id="timeout"),
        pytest.param(
            {"statistics": make_statistics(last_observation=IN_CONTACT)}, 0.01, 9, True, id="contact"
        ),
        pytest.param({"statistics": make_statistics(3)}, 0.01, 0.5, False, id="confirmed"),
        pytest.param(
            {"statistics": make_statistics(1), "camera_from_body": make_pose((9, 0, 1))},
            0,
            0,
            False,
            id="far",
        ),
    ],
)
def test_find_containing_track(monkeypatch, fields, margin, relative_displacement, expected):
    older, track = make_track(3), make_track(4, **fields)
    problem = stub_problem(
        monkeypatch,
        (older, track),
        has_same_colour=True,
        margin=margin,
        relative_displacement=relative_displacement,
    )
    assert duplicates.find_containing_track(problem, track) is (older if expected else None)


@pytest.mark.parametrize(
    ("pixel_count", "fit_quality", "shared_ratio", "expected"),
    [(150, 0.9, 1, True), (500, 0.9, 1, False), (150, 0.7, 1, False), (150, 0.9, 0, False)],
)
def test_the_remnant_of_a_split_track_joins_a_precise_neighbour(
    monkeypatch, pixel_count, fit_quality, shared_ratio, expected
):
    observation = SimpleNamespace(pixel_count=pixel_count)
    remnant = make_track(3, statistics=make_statistics(3, last_observation=observation, max_pixel_count=1000))
    link = make_track(
        4, statistics=make_statistics(2, vote=0, is_force_confirmed=True), fit=FitSummary(fit_quality)
    )
    problem = stub_problem(monkeypatch, (remnant, link), has_same_colour=False, shared_ratio=shared_ratio)
    assert duplicates.find_containing_track(problem, remnant) is (link if expected else None)


@pytest.mark.parametrize(("truncated_frame_count", "is_merged"), [(0, True), (2, False)])
def test_an_object_of_another_colour_is_no_part_of_an_arm(monkeypatch, truncated_frame_count, is_merged):
    older = make_track(3, statistics=make_statistics(2, truncated_frame_count=truncated_frame_count))
    track = make_track(4)
    problem = stub_problem(monkeypatch, (older, track), has_same_colour=False)
    assert duplicates.find_containing_track(problem, track) is (older if is_merged else None)

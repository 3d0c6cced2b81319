"""Matching a seed mask to a known body."""

import numpy as np
import pytest

from movesift.rigid.tracks.lifecycle_config import ReidentificationConfig
from movesift.rigid.tracks.seeds import BodySeed, matches_track
from tests.support.rigid_tracks import make_track


@pytest.mark.parametrize(
    ("start", "stop", "seed_id", "expected"),
    [
        pytest.param(0, 60, 7, True, id="most of the body"),
        pytest.param(0, 30, 7, False, id="a named seed trims the body"),
        pytest.param(0, 30, 8, True, id="an unnamed seed may be partial"),
        pytest.param(0, 10, 8, False, id="too small"),
        pytest.param(50, 150, 8, False, id="half outside"),
    ],
)
def test_matches_track(start, stop, seed_id, expected):
    columns = np.arange(200)
    seed = BodySeed(seed_id, (start <= columns) & (columns < stop), None, {3: 7})
    image = np.where(columns < 100, 3, 2)
    assert matches_track(seed, make_track(3), image == 3, image, ReidentificationConfig()) is expected

"""The schedule of searches for a named body."""

import pytest

from movesift.rigid.tracks.reidentification import is_search_due
from movesift.rigid.tracks.track import TrackState
from tests.support.rigid_tracks import make_statistics, make_track


@pytest.mark.parametrize(
    ("state", "expected_counts"),
    [(TrackState.LOST, [*range(1, 15), 18, 33]), (TrackState.TRACKED, list(range(1, 40)))],
)
def test_is_search_due(state, expected_counts):
    tracks = [make_track(3, state=state, statistics=make_statistics(missed_frame_count=n)) for n in range(40)]
    assert [
        track.statistics.missed_frame_count for track in tracks if is_search_due(track)
    ] == expected_counts

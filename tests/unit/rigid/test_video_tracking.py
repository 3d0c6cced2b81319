"""The assignment of body IDs after the last frame."""

from dataclasses import replace

import pytest

from movesift.rigid.config import DEFAULT_VIDEO_CONFIG
from movesift.rigid.video_tracking import assign_body_ids
from tests.support.rigid_tracks import make_statistics

BODY = make_statistics(10, max_pixel_count=5000)
FRAGMENT = make_statistics(10, max_pixel_count=300)


@pytest.mark.parametrize(
    ("user_ids", "statistics", "expected"),
    [
        pytest.param({}, {5: BODY, 3: BODY}, {5: 2, 3: 3}, id="in order of confirmation"),
        pytest.param({3: 7}, {3: make_statistics(9, body_id=7), 4: BODY}, {3: 7, 4: 8}, id="after a seed"),
        pytest.param({}, {3: FRAGMENT, 4: make_statistics(30, vote=0)}, {3: 2}, id="small body"),
        pytest.param({}, {3: FRAGMENT, 4: make_statistics(31, vote=0)}, {}, id="foot"),
        pytest.param({}, {3: replace(FRAGMENT, truncated_frame_count=9)}, {}, id="tip of an arm"),
        pytest.param({}, {3: FRAGMENT, 4: make_statistics(99, is_duplicate=True)}, {3: 2}, id="duplicate"),
    ],
)
def test_assign_body_ids(user_ids, statistics, expected):
    assert assign_body_ids(user_ids, statistics, DEFAULT_VIDEO_CONFIG) == expected

"""The choice of reference frames."""

import pytest

from movesift.rigid.labelling.frame_history import FrameHistory
from tests.support.rigid_tracks import make_frame


@pytest.mark.parametrize(
    ("frame_count", "expected_indices"), [(0, []), (1, [0]), (3, [2, 0]), (7, [6, 3, 0]), (25, [24, 21, 10])]
)
def test_select_reference_frames(frame_count, expected_indices):
    history = FrameHistory(strides=(1, 3, 10))
    for index in range(frame_count):
        history = history.with_frame(make_frame(index))
    assert [frame.index for frame in history.select_reference_frames()] == expected_indices
    assert len(history.frames) <= 5

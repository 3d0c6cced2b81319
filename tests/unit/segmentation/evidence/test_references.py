"""Which frames are compared."""

import pytest

from movesift.segmentation.evidence.config import ReferenceConfig
from movesift.segmentation.evidence.references import is_future_reference, select_reference_indices


@pytest.mark.parametrize(
    ("offsets", "index", "frame_count", "expected"),
    [
        pytest.param((1, 2), 5, 10, [3, 4, 6, 7], id="both sides"),
        pytest.param((1, 2), 0, 10, [1, 2], id="first frame"),
        pytest.param((1, 5), 8, 10, [3, 7, 9], id="clamped to the last frame"),
        pytest.param((1, 2), 0, 1, [], id="single frame"),
        pytest.param((40,), 100, 200, [64, 144], id="rounded to multiples of 16"),
        pytest.param((40,), 101, 200, [64, 144], id="shared with the previous frame"),
    ],
)
def test_reference_selection(offsets, index, frame_count, expected):
    assert select_reference_indices(index, frame_count, ReferenceConfig(offsets_frames=offsets)) == expected


def test_default_references_are_few_and_reach_far():
    references = select_reference_indices(1500, 3000, ReferenceConfig())
    assert 1500 not in references
    assert len(references) <= 28
    assert {1499, 1501} <= set(references)
    assert min(references) < 600 < 2400 < max(references)
    assert select_reference_indices(0, 2, ReferenceConfig()) == [1]


def test_every_selected_past_frame_was_announced_as_a_future_reference():
    config = ReferenceConfig()
    for index in range(1, 1500):
        for reference in select_reference_indices(index, index + 1, config):
            assert is_future_reference(reference, index - 1, config)


@pytest.mark.parametrize(("reference", "current", "expected"), [(7, 12, True), (7, 13, False), (8, 13, True)])
def test_odd_frames_expire_first(reference, current, expected):
    assert is_future_reference(reference, current, ReferenceConfig()) == expected

"""Which past frames are kept and selected."""

import numpy as np
import pytest

from movesift.segmentation.evidence.config import EvidenceConfig, ReferenceConfig
from movesift.segmentation.evidence.references import FramePose, ReferenceFrame
from movesift.segmentation.online.config import DEFAULT_ONLINE_CONFIG, BackgroundConfig, OnlineConfig
from movesift.segmentation.online.reference_buffer import ReferenceBuffer

SMALL_CONFIG = OnlineConfig(
    evidence=EvidenceConfig(references=ReferenceConfig(offsets_frames=(1, 3))),
    background=BackgroundConfig(keyframe_count=2),
)


def fill_buffer(frame_count, max_age, config=SMALL_CONFIG):
    buffer = ReferenceBuffer()
    for index in range(frame_count):
        reference = ReferenceFrame(FramePose(index, np.eye(4), np.zeros(2)))
        buffer = buffer.add_reference(reference, float(index), max_age, config)
    return buffer


@pytest.mark.parametrize(
    ("frame_count", "max_age", "expected_kept", "expected_selected"),
    [
        pytest.param(0, 20, [], [], id="empty"),
        pytest.param(8, 20, [0, 4, 5, 6, 7], [0, 5, 7], id="one keyframe"),
        pytest.param(20, 20, [0, 10, 16, 17, 18, 19], [0, 10, 17, 19], id="two keyframes"),
        pytest.param(21, 20, [10, 17, 18, 19, 20], [10, 18, 20], id="the first keyframe has expired"),
        pytest.param(8, 2, [6, 7], [6, 7], id="max_age below the largest offset"),
    ],
)
def test_eviction_and_selection(frame_count, max_age, expected_kept, expected_selected):
    buffer = fill_buffer(frame_count, max_age)
    selected = buffer.select_references(frame_count, SMALL_CONFIG)
    assert [entry.reference.pose.frame_index for entry in buffer.entries] == expected_kept
    assert [reference.pose.frame_index for reference in selected] == expected_selected


def test_a_long_stream_keeps_a_few_dozen_frames():
    assert len(fill_buffer(2000, 300, DEFAULT_ONLINE_CONFIG).entries) < 48

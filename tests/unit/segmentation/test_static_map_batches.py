"""The static map does not depend on the size of the batches that bound its memory."""

import numpy as np

import movesift
from movesift.segmentation import static_map


def test_small_batches_give_the_same_map(monkeypatch):
    result = movesift.segment(movesift.simulate("street", frames=8, beams=16).recording)
    expected = result.static_map()
    monkeypatch.setattr(static_map, "_MAX_BATCH_POINTS", 1000)
    monkeypatch.setattr(static_map, "_CHUNKS_PER_BATCH", 1)
    assert len(expected) > 10_000
    np.testing.assert_array_equal(result.static_map(), expected)

"""Passing arrays as files."""

import numpy as np

from movesift.runtime.array_exchange import decode_message, encode_message
from movesift.runtime.spill import count_bytes


def test_arrays_of_any_layout_arrive_unchanged(tmp_path):
    values = np.arange(30_000, dtype=np.float32).reshape(-1, 3)
    arrays = [np.ones(5001, bool), values, values.T, values[::2], values[:0], np.ones(999, "u1,f8")]
    message = encode_message(arrays, tmp_path, forward=False)
    for actual, expected in zip(decode_message(message, tmp_path, owns_file=False), arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable
        assert actual.flags.aligned


def test_a_mapped_array_is_forwarded_by_reference_until_its_last_view_is_freed(tmp_path):
    message = encode_message(np.arange(10_000), tmp_path, forward=False)
    view = decode_message(message, tmp_path, owns_file=True)[2000:]
    assert count_bytes(view) == 0
    forwarded = encode_message(view, tmp_path, forward=True)
    assert len(forwarded.content) < 1000
    assert len(list(tmp_path.iterdir())) == 1
    np.testing.assert_array_equal(decode_message(forwarded, tmp_path, owns_file=False), range(2000, 10_000))
    del view
    assert not list(tmp_path.iterdir())

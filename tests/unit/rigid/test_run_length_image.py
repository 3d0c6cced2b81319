"""Run-length encoding of label images."""

import numpy as np

from movesift.rigid.mask_store import RunLengthImage


def test_run_length_encoding_round_trips(rng):
    image = rng.integers(3, size=(9, 14), dtype="u2")
    np.testing.assert_array_equal(RunLengthImage.encode_image(image).decode_image(), image)

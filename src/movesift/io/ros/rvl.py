"""RVL depth compression: A. Wilson, "Fast Lossless Depth Image Compression", 2017.

The stream alternates between a count of zeros, a count of other pixels, and the zigzag-coded difference of
each of those from the previous one. A number is a sequence of nibbles: a continuation bit and three data
bits, least significant first. Nibbles fill little-endian 32-bit words from the most significant end.
"""

import numpy as np
from numpy.typing import NDArray

from movesift.io.clouds.rows import make_truncation_error
from movesift.io.images import ImageSize
from movesift.runtime.jit import inline, kernel

_MAX_NUMBER_BITS = 33


def decode_rvl(data: bytes, size: ImageSize) -> NDArray[np.uint16]:
    """Return (H, W) counts. Raise ValueError if `data` does not hold exactly that many pixels."""
    words = np.frombuffer(data, "<u4", len(data) // 4).astype(np.int64)
    counts = np.zeros(size.height * size.width, np.uint16)
    if not _decode_pixels(words, counts):
        raise make_truncation_error(len(counts), "pixels")
    return counts.reshape(size.height, size.width)


@inline
def _decode_number(words: NDArray[np.int64], position: int) -> tuple[int, int]:
    """Return the number at the nibble `position`, or -1 if it is incomplete, and the next position."""
    value, shift, nibble = 0, 0, 8
    while nibble & 8 and shift < _MAX_NUMBER_BITS and position < 8 * len(words):
        nibble = (words[position >> 3] >> (28 - 4 * (position & 7))) & 15
        value |= (nibble & 7) << shift
        shift += 3
        position += 1
    return (-1 if nibble & 8 else value), position


@kernel
def _decode_pixels(words: NDArray[np.int64], counts: NDArray[np.uint16]) -> bool:
    position, pixel, previous = 0, 0, 0
    while pixel < len(counts):
        zero_count, position = _decode_number(words, position)
        run_length, position = _decode_number(words, position)
        pixel += zero_count
        if zero_count < 0 or run_length < 0 or pixel + run_length > len(counts):
            return False
        for _ in range(run_length):
            zigzag, position = _decode_number(words, position)
            if zigzag < 0:
                return False
            previous += (zigzag >> 1) ^ -(zigzag & 1)
            counts[pixel] = previous & 0xFFFF
            pixel += 1
    return True

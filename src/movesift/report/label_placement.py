"""Placing text labels in an image so that none overlaps another."""

from collections.abc import Sequence

import numpy as np

type Pixel = tuple[float, float]

_GAP_PX = 3
_RING_STEP_PX = 9
_RING_COUNT = 14
_DIRECTIONS = np.exp(1j * (np.pi / 8 * np.arange(16) - np.pi / 4))  # From the upper right, clockwise


def place_labels(
    anchors: Sequence[Pixel], sizes: Sequence[Pixel], image_size: Pixel, *, min_distance: float = 0
) -> list[Pixel | None]:
    """Return the centre of each label: the free position nearest to its anchor, or None if there is none.

    Args:
        sizes: The width and height of each label.
        min_distance: In pixels, from an anchor to the centre of its label.
    """
    offsets = ((min_distance + _RING_STEP_PX * np.arange(_RING_COUNT))[:, None] * _DIRECTIONS).ravel()
    offsets = np.column_stack([offsets.real, offsets.imag])
    placed_centres, placed_halves = np.empty((2, 0, 2))
    centres: list[Pixel | None] = []
    for anchor, size in zip(anchors, sizes, strict=True):
        candidates, half = offsets + anchor, (np.array(size) + _GAP_PX) / 2
        is_free = ((candidates >= half) & (candidates <= image_size - half)).all(axis=1)
        is_free &= (
            (np.abs(candidates[:, None] - placed_centres) >= placed_halves + half).any(axis=2).all(axis=1)
        )
        if is_free.any():
            x, y = candidates[is_free.argmax()].tolist()
            placed_centres = np.vstack([placed_centres, (x, y)])
            placed_halves = np.vstack([placed_halves, half])
        centres.append((x, y) if is_free.any() else None)
    return centres

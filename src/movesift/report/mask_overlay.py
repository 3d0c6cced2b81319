"""A frame of depth video with its mask overlaid, as a thumbnail."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from movesift.core.frame import NON_RIGID_ID, Frame
from movesift.report.page import PALETTE
from movesift.runtime.arrays import LabelImage

_THUMBNAIL_WIDTH = 320  # Pixels, approximately
_STRIPE_COLOUR = (255, 235, 60)
_LABEL_STRIDE = 2  # Of the thumbnail's pixels that locate a label
# A pixel's class is 0 for no depth, 1 for static, a colour of `PALETTE` from 2, or this.
_STRIPE_CLASS = 2 + len(PALETTE)


class MaskOverlay(NamedTuple):
    """A thumbnail, and where its objects are."""

    image: Image.Image
    labels: list[tuple[int, float, float]]  # An ID at fractions of the image's width and height


def overlay_mask(frame: Frame, mask: LabelImage, *, of_tracks: bool) -> MaskOverlay:
    """Return the frame in grey, with a colour for each object that matches the rest of the report.

    Args:
        of_tracks: The mask values are 2 plus a track ID of `segment`. Otherwise they are body IDs.
    """
    assert frame.depth is not None
    first_value, first_id = (3, 1) if of_tracks else (2, 2)
    stride = max(mask.shape[1] // _THUMBNAIL_WIDTH, 1)
    mask = np.ascontiguousarray(mask[::stride, ::stride])
    if frame.colour is None:
        grey = (255 / (1 + np.fmax(frame.depth[::stride, ::stride], 0) / 2)).astype(np.uint8)
    else:
        grey = frame.colour[::stride, ::stride, 1]  # Green approximates luminance.
    classes = _build_class_table(first_value).take(mask)
    rows, columns = np.divmod(np.flatnonzero(mask == NON_RIGID_ID), mask.shape[1])
    classes[rows, columns] = np.where((rows + columns) % 6 < 3, _STRIPE_CLASS, 1)
    pixels = _build_colour_table().take(classes << 8 | grey)
    image = Image.frombytes("RGB", mask.shape[::-1], pixels.tobytes(), "raw", "RGBX")

    coarse_mask = mask[::_LABEL_STRIDE, ::_LABEL_STRIDE]
    rows, columns = np.nonzero((coarse_mask >= first_value) & (coarse_mask != NON_RIGID_ID))
    values = coarse_mask[rows, columns]
    labels = []
    for value in np.unique(values).tolist():
        y, x = np.median([rows[values == value], columns[values == value]], axis=1) / coarse_mask.shape
        labels.append((value - first_value + first_id, round(float(x), 3), round(float(y), 3)))
    return MaskOverlay(image, labels)


@cache
def _build_class_table(first_value: int) -> NDArray[np.uint16]:
    """Return the class of each mask value. `first_value` gets the first colour."""
    values = np.arange(NON_RIGID_ID + 1)
    return np.where(values < 2, values, 2 + (values - first_value) % len(PALETTE)).astype(np.uint16)


@cache
def _build_colour_table() -> NDArray[np.uint32]:
    """Return the RGBX pixel for each index `class << 8 | grey`."""
    tints = np.array(
        [(0, 0, 0), (0, 0, 0), *(0.7 * np.array(ImageColor.getrgb(c)) for c in PALETTE), _STRIPE_COLOUR]
    )
    gains = np.array([0.35, 0.9, *[0.27] * len(PALETTE), 0])
    table = np.zeros((len(tints), 256, 4), np.uint8)
    table[..., :3] = tints[:, None] + np.outer(gains, np.arange(256))[..., None]
    return table.view(np.uint32).ravel()

"""The outermost surfels of a frame, at which a surface may leave the camera's view."""

from typing import NamedTuple

import numpy as np

from movesift.rigid.registration.pyramid import LUMINANCE_CHANNEL, PixelImage
from movesift.rigid.tracks.appearance import compute_colour_bins
from movesift.runtime.arrays import BoolArray, Indices, LabelImage


class ImageBorder(NamedTuple):
    """The first pixel with depth from each end of each row and column."""

    surfel_indices: Indices
    is_at_edge: BoolArray  # Otherwise the depth image ends before the colour image does.
    outer_colour_bins: Indices  # A margin farther out


def find_image_border(pixels: PixelImage, index_image: LabelImage, margin_px: int) -> ImageBorder:
    """Return the border of a frame, given the surfel index of each of its `pixels`."""
    sides = []
    colours = pixels[..., LUMINANCE_CHANNEL : LUMINANCE_CHANNEL + 3]
    for indices, image in (index_image, colours), (index_image.T, colours.swapaxes(0, 1)):
        has_depth = indices >= 0
        lines = np.flatnonzero(has_depth.any(axis=1))
        for order in slice(None), slice(None, None, -1):
            offsets = has_depth[:, order].argmax(axis=1)[lines]
            outer_colours = image[:, order][lines, np.maximum(offsets - margin_px // 2, 0)]
            sides.append((indices[:, order][lines, offsets], offsets < margin_px, outer_colours))
    surfel_indices, is_at_edge, outer_colours = map(np.concatenate, zip(*sides, strict=True))
    return ImageBorder(surfel_indices, is_at_edge, compute_colour_bins(outer_colours))

"""Testing the hypothesis that the camera is fixed, on the image alone.

Registration is biased by slow movers, and ignores the pixels without depth. Texture that has stayed on its
pixels since an anchor frame has neither weakness.
"""

from typing import NamedTuple

import numpy as np

from movesift.rigid.registration.pyramid import LUMINANCE_CHANNEL, RgbdPyramid
from movesift.rigid.tracks.config import StillnessConfig
from movesift.runtime.arrays import FloatArray, Indices, Pose


class StillnessAnchor(NamedTuple):
    """The frame since which the camera may have been fixed. Its tiles are those with a corner."""

    camera_from_world: Pose
    tile_indices: tuple[Indices, ...]  # Rows and columns
    tiles: FloatArray  # (T, N) normalised luminance
    shift_filters: FloatArray  # (T, 2, N) from a change of a tile to its least-squares shift, in pixels


def create_anchor(pyramid: RgbdPyramid, camera_from_world: Pose, config: StillnessConfig) -> StillnessAnchor:
    """Return the anchor of a frame. Without colour it has no tiles."""
    tiles = _split_tiles(pyramid, config).copy()
    gradients = np.stack([np.gradient(tiles, axis=axis) for axis in (2, 3)], axis=2).reshape(
        *tiles.shape[:2], 2, -1
    )
    gradients -= gradients.mean(axis=3, keepdims=True)
    moments = gradients @ gradients.swapaxes(2, 3)
    indices = np.nonzero(np.linalg.eigvalsh(moments)[..., 0] > gradients.shape[3] * config.min_gradient**2)
    filters = np.linalg.solve(moments[indices], gradients[indices])
    normalised_tiles, contrasts = _normalise_tiles(tiles[indices])
    return StillnessAnchor(camera_from_world, indices, normalised_tiles, filters * contrasts[..., None])


def is_image_still(anchor: StillnessAnchor, pyramid: RgbdPyramid, config: StillnessConfig) -> bool:
    """Whether enough of the anchor's tiles show the same texture without a shift, at any exposure."""
    if len(anchor.tiles) < config.min_tile_count:
        return False
    changes = _normalise_tiles(_split_tiles(pyramid, config)[anchor.tile_indices])[0] - anchor.tiles
    shifts = np.linalg.norm(np.einsum("tkn,tn->tk", anchor.shift_filters, changes), axis=1)
    is_still = (shifts < config.max_shift_px) & (changes.var(axis=1) < config.max_tile_change**2)
    return bool(is_still.mean() > config.min_still_fraction)


def _normalise_tiles(tiles: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return (T, N) `tiles` with zero mean and unit variance, and their (T, 1) standard deviations."""
    rows = tiles.reshape(len(tiles), tiles.shape[1] * tiles.shape[2])
    contrasts = rows.std(axis=1, keepdims=True) + 1e-6
    return (rows - rows.mean(axis=1, keepdims=True)) / contrasts, contrasts


def _split_tiles(pyramid: RgbdPyramid, config: StillnessConfig) -> FloatArray:
    """Return a (rows, columns, size, size) view of the first level's luminance."""
    size = config.tile_size_px
    luminance = pyramid.levels[0].pixels[..., LUMINANCE_CHANNEL]
    return np.lib.stride_tricks.sliding_window_view(luminance, (size, size))[::size, ::size]

"""Colour histograms of a body and of its surroundings.

Motion cannot separate an object from the hand that holds it, nor label a side that has just turned into view.
Colour often can. Where it cannot, and without colour, the histograms agree and have no effect.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices

# Bins of luminance and of both chroma channels. Shading changes luminance, so its bins are wide.
_SHAPE = (8, 24, 24)
_CHROMA_BIN_WIDTH = 0.2
_LINEAR_CHROMA = 0.12
_DARK_LUMINANCE = 0.04  # Below it, chroma is mostly noise.
_BIN_COUNT = int(np.prod(_SHAPE))
_MIN_DENSITY = 2e-4  # Keeps the ratio of two almost empty bins neutral.
_MIN_RIVAL_RATIO = 4  # Of densities. Two bodies of one colour differ by less.
_MIN_MAIN_DENSITY_RATIO = 0.4  # Of the density at a typical pixel of the body


def _build_smoothing_matrix(size: int) -> FloatArray:
    """Return a (size, size) convolution. Its tails give an unseen shade to the nearest known colour."""
    distances = np.abs(np.arange(size) - np.arange(size)[:, None])
    return np.array([0.5, 0.23, 0.02, 0], np.float32).take(distances, mode="clip")


_LUMINANCE_SMOOTHING = np.linalg.matrix_power(_build_smoothing_matrix(_SHAPE[0]), 2)
_CHROMA_SMOOTHING = _build_smoothing_matrix(_SHAPE[1])


class Appearance(NamedTuple):
    """Pixel counts by colour bin, summed over frames."""

    body: FloatArray
    movers: FloatArray  # The other movers near the body
    world: FloatArray  # The static surfaces near the body
    scene: FloatArray  # All static surfaces in view

    def compute_log_ratios(self, bins: Indices, rivals: Iterable[Appearance] = ()) -> FloatArray:
        """Return the log likelihood ratio of each of `bins`: the body against the likeliest alternative.

        A colour that is frequent on one of the `rivals` is an alternative only where it is rare on this body.
        """
        # A few pixels of a surrounding must not count as much as the whole body.
        min_total = self.body.sum() / 2 + 1
        alternatives = np.maximum(
            *(counts.take(bins) / max(counts.sum(), min_total) for counts in (self.movers, self.world))
        )
        densities = self.compute_densities(bins)
        for rival in rivals:
            rival_densities = rival.compute_densities(bins)
            alternatives = np.maximum(
                alternatives, rival_densities * (rival_densities > _MIN_RIVAL_RATIO * densities)
            )
        return np.log((densities + _MIN_DENSITY) / (alternatives + _MIN_DENSITY))

    def merge_part(self, part: Appearance) -> Appearance:
        """Return the appearance with `part`, whose main colours then no longer count as surroundings."""
        is_other = ~part.find_main_colours(np.arange(_BIN_COUNT))
        return self._replace(body=self.body + part.body, movers=self.movers * is_other)

    def compute_densities(self, bins: Indices) -> FloatArray:
        """Return the fraction of the body's pixels in each of `bins`."""
        return self.body.take(bins) / (self.body.sum() + 1)

    def compute_similarity(self, other: Appearance) -> float:
        """Return the Bhattacharyya coefficient of two bodies' colours, from 0 to 1."""
        return float(np.sqrt(self.body * other.body).sum() / np.sqrt(self.body.sum() * other.body.sum() + 1))

    def find_unique_colours(self, bins: Indices) -> BoolArray:
        """Return which of `bins` have many times more pixels on the body than in the static scene."""
        return self.body.take(bins) > _MIN_RIVAL_RATIO * self.scene.take(bins)

    def find_arm_colours(self, bins: Indices) -> BoolArray:
        """Return which of `bins` have more pixels on the movers near the body than on the body."""
        return self.movers.take(bins) > self.body.take(bins) + _MIN_DENSITY * self.body.sum()

    def find_main_colours(self, bins: Indices) -> BoolArray:
        """Return which of `bins` are among the body's more frequent ones."""
        return self.body.take(bins) * self.body.sum() > _MIN_MAIN_DENSITY_RATIO * (self.body @ self.body)


NO_APPEARANCE = Appearance(*np.zeros((4, _BIN_COUNT), np.float32))


def compute_saturations(colours: FloatArray) -> FloatArray:
    """Return the (N, 2) chroma of (N, 3) `colours`, in units in which one surface varies about equally.

    The pyramid damps the chroma of dark pixels, which is undone. Highlights vary a saturated colour most, so
    the scale is logarithmic beyond `_LINEAR_CHROMA`.
    """
    chroma = colours[:, 1:] * ((colours[:, :1] + 0.1) / (colours[:, :1] + _DARK_LUMINANCE))
    return np.arcsinh(chroma / _LINEAR_CHROMA)


def compute_colour_bins(colours: FloatArray) -> Indices:
    """Return the bin of each of (N, 3) `colours`: luminance, red chroma and blue chroma."""
    saturations = compute_saturations(colours).T / _CHROMA_BIN_WIDTH + _SHAPE[1] / 2
    coordinates = np.sqrt(colours[:, 0]) * _SHAPE[0], *saturations
    return np.ravel_multi_index(tuple(values.astype(np.intp) for values in coordinates), _SHAPE, mode="clip")


def count_colours(bins: Indices, pixel_counts: FloatArray, *regions: BoolArray) -> FloatArray:
    """Return (R, B) float32: a smoothed histogram of each of the (S,) `regions`."""
    counts = [np.bincount(bins[region], pixel_counts[region], _BIN_COUNT) for region in regions]
    histograms = _CHROMA_SMOOTHING @ np.array(counts, np.float32).reshape(-1, *_SHAPE) @ _CHROMA_SMOOTHING
    return (_LUMINANCE_SMOOTHING @ histograms.reshape(len(regions), _SHAPE[0], -1)).reshape(len(regions), -1)

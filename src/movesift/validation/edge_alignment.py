"""Aligning a colour image with its depth image: where depth has an edge, colour usually has one too."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.core.frame import Frame
from movesift.geometry.camera import Intrinsics
from movesift.geometry.points import subsample_rows
from movesift.runtime.arrays import DepthImage, FloatArray, Indices, IntArray
from movesift.validation.config import ColourValidationConfig


class Warp(NamedTuple):
    """The map from a depth pixel to its colour pixel: a scale about the principal point, then shifts."""

    scale: float = 1.0
    shift_x: float = 0.0  # Pixels
    shift_y: float = 0.0
    parallax: float = 0.0  # Pixels along x at a depth of one metre


IDENTITY_WARP = Warp()


class FrameEdges(NamedTuple):
    """The depth edges and the colour contrast of one downscaled frame."""

    positions: FloatArray  # (N, 2) x and y of the depth edges, in pixels from the principal point
    inverse_depths: FloatArray  # (N,) of each edge's near side
    directions: IntArray  # (N,) 0 for an edge between columns, and 1 for one between rows
    contrast: FloatArray  # (2, H, W) colour gradient in each direction, minus its local mean
    contrast_spectra: NDArray[np.complexfloating]  # The FFT of `contrast`, padded by `max_shift`
    intrinsics: Intrinsics
    max_shift: int  # Pixels

    def warp_edges(self, warp: Warp) -> tuple[FloatArray, FloatArray]:
        """Return the (N,) rows and columns of the depth edges in the colour image."""
        x, y = warp.scale * self.positions.T
        rows = y + warp.shift_y + self.intrinsics.cy
        columns = x + warp.shift_x + warp.parallax * self.inverse_depths + self.intrinsics.cx
        return rows, columns

    def measure_displacement(self, warp: Warp) -> float:
        """Return the median distance by which `warp` moves the edges, in pixels."""
        return float(np.median(np.hypot(*np.subtract(self.warp_edges(warp), self.warp_edges(IDENTITY_WARP)))))

    def score_warp(self, warp: Warp) -> float:
        """Return the mean colour contrast at the warped depth edges."""
        from scipy.ndimage import map_coordinates

        return float(
            map_coordinates(self.contrast, [self.directions, *self.warp_edges(warp)], order=1).mean()
        )

    def score_shifts(self, warp: Warp) -> FloatArray:
        """Return the scores of `warp` plus each integer shift in y and x, with zero shift at the centre."""
        height, width = self.contrast.shape[1:]
        rows, columns = np.round(self.warp_edges(warp)).astype(int)
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        image = np.zeros((2, height + self.max_shift, width + self.max_shift), np.float32)
        image[self.directions[is_inside], rows[is_inside], columns[is_inside]] = 1 / len(rows)
        cross_spectrum = (self.contrast_spectra * np.fft.rfft2(image).conj()).sum(axis=0)
        scores = np.roll(np.fft.irfft2(cross_spectrum, image.shape[1:]), self.max_shift, (0, 1))
        return scores[: 2 * self.max_shift + 1, : 2 * self.max_shift + 1]


def extract_edges(frame: Frame, min_width: int, config: ColourValidationConfig) -> FrameEdges | None:
    """Downscale an RGB-D frame towards `min_width` pixels, and find its edges; None if it has too few."""
    if frame.depth is None or frame.colour is None or frame.intrinsics is None:
        return None
    stride = max(frame.depth.shape[1] // min_width, 1)
    height, width = (size // stride for size in frame.depth.shape)
    if min(height, width) < 2 * config.max_shift_px:
        return None
    centres = slice(stride // 2, None, stride)
    depth = frame.depth[centres, centres][:height, :width]
    colour = frame.colour[centres, centres][:height, :width].astype(np.float32)

    y, x, inverse_depths = _find_depth_jumps(depth, config)
    between_columns = np.column_stack([x, y, inverse_depths, np.full(len(x), 0)])
    x, y, inverse_depths = _find_depth_jumps(depth.T, config)
    between_rows = np.column_stack([x, y, inverse_depths, np.full(len(x), 1)])
    edges = subsample_rows(np.concatenate([between_columns, between_rows]), config.max_edge_count)
    if len(edges) < config.min_edge_count:
        return None

    contrast = np.empty((2, height, width), np.float32)
    contrast[0] = _compute_row_contrast(colour, config.contrast_window_px)
    contrast[1] = _compute_row_contrast(colour.swapaxes(0, 1), config.contrast_window_px).T
    intrinsics = frame.intrinsics.downscale(stride)
    return FrameEdges(
        positions=edges[:, :2] - (intrinsics.cx, intrinsics.cy),
        inverse_depths=edges[:, 2],
        directions=edges[:, 3].astype(int),
        contrast=contrast,
        contrast_spectra=np.fft.rfft2(contrast, (height + config.max_shift_px, width + config.max_shift_px)),
        intrinsics=intrinsics,
        max_shift=config.max_shift_px,
    )


def search_shift(frames: list[FrameEdges], warp: Warp) -> tuple[Warp, float]:
    """Return `warp` with its shift replaced by the best additional one, and that peak's z-score."""
    scores = np.sum([edges.score_shifts(warp) for edges in frames], axis=0)
    peak = np.unravel_index(scores.argmax(), scores.shape)
    shift_y, shift_x = np.subtract(peak, frames[0].max_shift).tolist()
    peak_sigmas = abs(scores.max() - scores.mean()) / (scores.std() + 1e-9)
    return warp._replace(shift_x=shift_x, shift_y=shift_y), float(peak_sigmas)


def refine_warp(frames: list[FrameEdges], warp: Warp, config: ColourValidationConfig) -> Warp:
    """Maximise the score by coordinate ascent."""
    median_inverse_depth = np.median(np.concatenate([edges.inverse_depths for edges in frames]))
    parallax_step = config.refinement_parallax_step_px
    steps = np.array(
        [
            [config.refinement_scale_step, 0, 0, 0],
            [0, config.refinement_shift_step_px, 0, 0],
            [0, 0, config.refinement_shift_step_px, 0],
            # Parallax changes together with the shift that keeps an edge at the median depth fixed.
            [0, -parallax_step, 0, parallax_step / median_inverse_depth],
        ]
    )
    for multiplier in config.refinement_multipliers:
        for step in multiplier * steps:
            candidates = (Warp(*(warp + sign * step).tolist()) for sign in (0, -1, 1))
            warp = max(candidates, key=lambda candidate: sum(edges.score_warp(candidate) for edges in frames))
    return warp


def _find_depth_jumps(
    depth: DepthImage, config: ColourValidationConfig
) -> tuple[Indices, Indices, FloatArray]:
    """Return the row, column and near inverse depth of each pixel after which depth jumps along its row."""
    rows, columns = np.nonzero(depth)
    left = depth[rows[:-1], columns[:-1]]
    right = depth[rows[1:], columns[1:]]
    near = np.minimum(left, right)
    is_adjacent = (np.diff(rows) == 0) & (np.diff(columns) <= config.max_edge_width_px)
    is_jump = is_adjacent & (np.abs(right - left) > config.min_depth_jump_ratio * near)
    edge_columns = np.where(left < right, columns[:-1], columns[1:] - 1)
    return rows[1:][is_jump], edge_columns[is_jump], 1 / near[is_jump]


def _compute_row_contrast(colour: FloatArray, window: int) -> FloatArray:
    """Return the (H, W) gradient of an (H, W, 3) image along its rows, minus its mean in an odd `window`."""
    gradient = np.sqrt(np.abs(np.diff(colour, axis=1, append=colour[:, -1:])).sum(axis=2))
    sums = np.cumsum(np.pad(gradient, ((0, 0), (window // 2 + 1, window // 2)), mode="edge"), axis=1)
    return gradient - (sums[:, window:] - sums[:, :-window]) / window

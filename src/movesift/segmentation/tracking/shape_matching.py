"""Whether a tracklet's samples match better under a translation than in place.

The ends of a sparse or partly occluded object's box jump from frame to frame, while its shape persists. Pairs
of samples vote for a translation, as in the initialisation of ICP-Flow (Lin and Caesar, 2024).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.runtime.arrays import FloatArray, IntArray, Points, Vector
from movesift.runtime.jit import kernel
from movesift.segmentation.tracking.object_config import ShapeConfig


class DetectionSamples(NamedTuple):
    """A tracklet in one frame, in cells of the local frame."""

    points: Points  # (N, 3) float32
    sensor_position: Vector


def compute_overlap_gain(detections: Sequence[DetectionSamples], config: ShapeConfig) -> float:
    """Return the overlap at the best horizontal shift minus that within a cell of none, in the best window.

    Only shifts along the line of sight count. Static structure that is seen through a gap shifts across it,
    and an object that really does so passes through observed free space. `detections` are in time order.
    """
    radius, pair_count = config.max_shift_cells, len(detections) - config.detection_offset
    if pair_count < 1:
        return 0.0
    overlaps = np.zeros((pair_count, 2 * radius + 1, 2 * radius + 1), np.float32)
    for overlap, (first, _), (second, _) in zip(
        overlaps, detections, detections[config.detection_offset :], strict=False
    ):
        # The smaller detection is matched into the larger, of which it may be a part.
        sign, source, target = (1, first, second) if len(first) <= len(second) else (-1, second, first)
        source = subsample_rows(source, config.max_source_sample_count)
        last_voters = np.full(overlap.shape, -1, np.int32)
        _vote_for_shifts(source, target, sign, config.height_tolerance_cells, last_voters, overlap)
    window = min(config.window_pair_count, pair_count)
    means = np.lib.stride_tricks.sliding_window_view(overlaps, window, axis=0).mean(axis=-1)
    in_place = means[:, radius - 1 : radius + 2, radius - 1 : radius + 2]
    shifts = np.add.outer(np.arange(-radius, radius + 1), 1j * np.arange(-radius, radius + 1))
    middle_detections = detections[(window + config.detection_offset) // 2 :][: len(means)]
    rays = np.array([complex(*(points.mean(axis=0) - sensor)[:2]) for points, sensor in middle_detections])
    products = shifts * rays.conj()[:, None, None]
    is_radial = np.abs(products.imag) <= config.max_transverse_ratio * np.abs(products.real)
    return float(((means * is_radial).max(axis=(1, 2)) - in_place.max(axis=(1, 2))).max())


@kernel
def _vote_for_shifts(
    source: Points, target: Points, sign: int, tolerance: float, last_voters: IntArray, overlap: FloatArray
) -> None:
    """Add to each shift the fraction of `source` that it moves to within a cell of a `target` sample."""
    radius = len(overlap) // 2
    for i in range(len(source)):
        for j in range(len(target)):
            if abs(target[j, 2] - source[i, 2]) >= tolerance:
                continue
            x = int(np.floor(sign * (target[j, 0] - source[i, 0]))) + radius
            y = int(np.floor(sign * (target[j, 1] - source[i, 1]))) + radius
            if 0 <= x < 2 * radius and 0 <= y < 2 * radius:
                for row in range(x, x + 2):
                    for column in range(y, y + 2):
                        if last_voters[row, column] != i:
                            last_voters[row, column] = i
                            overlap[row, column] += 1 / len(source)

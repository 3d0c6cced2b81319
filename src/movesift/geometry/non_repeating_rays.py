"""Recognising scan patterns whose rays differ in every frame, such as a Livox's, and their viewpoint."""

from dataclasses import dataclass

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.geometry.poses import transform_points
from movesift.geometry.scan_pattern import ScanPattern
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points

_MAX_TRACED_POINTS = 50_000  # Bounds the cost of `is_traced_from_origin`
_QUERY_COUNT = 500


@dataclass(frozen=True)
class NonRepeatingRaysConfig:
    """The tests of the scan lines, and of the repetition of rays."""

    # Lasers whose returns may be interleaved in the order of acquisition.
    max_laser_count: int = 8
    # A depth edge is a jump of the logarithm of range by this much...
    min_edge_jump: float = 0.1
    # ...and by this factor more than the previous change, unlike on a grazing surface.
    min_edge_abruptness: float = 5
    # A ray continues a scan line if it is within this fraction of a step from the line's extrapolation.
    max_line_residual_steps: float = 0.2
    # Of the depth edges. Missing returns break the line at some; parallax breaks it at nearly all.
    min_continued_edge_ratio: float = 0.3
    # Fewer may continue by chance.
    min_continued_edge_count: int = 5

    # A ray is repeated by one in the same bin. Bins are wide, since a spinning sensor's firing phase varies.
    bin_width_column_gaps: float = 2
    bin_height_beam_gaps: float = 1 / 16
    # Bins of that size match about an eighth of the rays by chance.
    min_repeated_ratio: float = 0.4


DEFAULT_NON_REPEATING_RAYS_CONFIG = NonRepeatingRaysConfig()


def is_traced_from_origin(
    points: Points, config: NonRepeatingRaysConfig = DEFAULT_NON_REPEATING_RAYS_CONFIG
) -> bool:
    """Return whether (N, 3) nonzero points, in their order, trace smooth scan lines as seen from the origin.

    This confirms a viewpoint without a lattice: from any other, parallax breaks the lines at depth edges.
    """
    points = points[:_MAX_TRACED_POINTS]
    ranges = np.linalg.norm(points, axis=1)
    directions, log_ranges = points / ranges[:, None], np.log(ranges)
    for stride in range(1, config.max_laser_count + 1):
        jumps = np.abs(log_ranges[stride:] - log_ranges[:-stride])
        min_jumps = np.maximum(config.min_edge_abruptness * jumps[:-stride], config.min_edge_jump)
        edges = np.flatnonzero(jumps[stride:] > min_jumps) + 2 * stride  # The first point after each jump
        edges = edges[edges >= 3 * stride]
        edges = edges[_continues_line(directions, edges - stride, stride, config)]
        count = np.count_nonzero(_continues_line(directions, edges, stride, config))
        if count >= max(config.min_continued_edge_count, config.min_continued_edge_ratio * len(edges)):
            return True
    return False


def are_rays_repeated(
    pattern: ScanPattern,
    first: Points,
    second: Points,
    config: NonRepeatingRaysConfig = DEFAULT_NON_REPEATING_RAYS_CONFIG,
) -> bool:
    """Return whether two frames' (N, 3) points, in the sensor frame, lie on the same rays."""
    first_bins = _compute_direction_bins(pattern, first, config)
    second_bins = _compute_direction_bins(pattern, subsample_rows(second, _QUERY_COUNT), config)
    return bool(np.isin(second_bins, first_bins, kind="sort").mean() > config.min_repeated_ratio)


def _continues_line(
    directions: FloatArray, indices: Indices, stride: int, config: NonRepeatingRaysConfig
) -> BoolArray:
    first, second, third = (directions[indices - lag * stride] for lag in (2, 1, 0))
    residuals = np.linalg.norm(third - 2 * second + first, axis=1)
    return residuals < config.max_line_residual_steps * np.linalg.norm(second - first, axis=1)


def _compute_direction_bins(pattern: ScanPattern, points: Points, config: NonRepeatingRaysConfig) -> IntArray:
    x, y, z = transform_points(pattern.viewpoint_from_sensor, points).T
    columns = np.rint(np.arctan2(y, x) / (config.bin_width_column_gaps * pattern.column_gap))
    rows = np.rint(np.arctan2(z, np.hypot(x, y)) / (config.bin_height_beam_gaps * pattern.beam_gap))
    return (columns.astype(np.int64) << 32) + rows.astype(np.int64)

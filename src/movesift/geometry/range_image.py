"""Range images: the range that a scan measured in each direction.

Nothing here assumes rings, a beam count or an order of points.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.runtime.arrays import FloatArray, Indices, IntArray, Points, Pose
from movesift.runtime.jit import inline, kernel

type Ranges = NDArray[np.uint16]  # In counts of `AngularGrid.range_unit`

UNSCANNED = 0  # The direction is outside the field of view.
NO_RETURN = 65535
_MAX_RETURN_COUNT_RATIO = (
    50  # A row holds a beam unless the fullest row has over this many times its returns.
)
_F = np.float32


class AngularGrid(NamedTuple):
    """A grid of directions about the z axis: all azimuths, and a band of elevations, in radians."""

    column_count: int
    row_count: int
    min_elevation: float  # Of the first row's lower edge
    row_step: float
    beam_gap: float  # The typical elevation between adjacent rays
    range_unit: float  # Metres per count of range


class RangeImage(NamedTuple):
    """Two 16-bit ranges for each pixel, packed so that one load fetches both.

    The low half is the *direct* range: the nearest return of the rays closest to the pixel's direction. The
    high half is the *clear* range: the nearest return of the rays that enclose it from above and below. A
    range is odd if it does not prove that the space before it is free. The first and last rows are
    `UNSCANNED`, and represent all elevations beyond them.
    """

    grid: AngularGrid
    pixels: NDArray[np.uint32]  # (row_count * column_count,)
    max_range: float  # In counts, of a subsample of the points


def project_to_grid(
    grid: AngularGrid, points: Points, viewpoint_from_points: Pose
) -> tuple[Indices, FloatArray]:
    """Return the (N,) flat pixel indices of (N, 3) float32 points, and their (N,) ranges in counts."""
    pixels = np.empty(len(points), np.int32)
    ranges = np.empty(len(points), _F)
    _project_points(points.ravel(), viewpoint_from_points[:3].astype(_F).ravel(), grid, pixels, ranges)
    return pixels, ranges


def render_range_image(grid: AngularGrid, points: Points, viewpoint_from_points: Pose) -> RangeImage:
    """Render (N, 3) float32 points in metres, filling the rows between the beams."""
    pixels, ranges = project_to_grid(grid, points, viewpoint_from_points)
    nearest = np.full((grid.row_count, grid.column_count), NO_RETURN, np.uint16)
    _scatter_minimum(pixels, ranges, nearest.ravel())
    return_counts = np.empty(grid.row_count, np.int64)
    is_column_scanned = np.zeros(grid.column_count, np.uint32)
    _erode_rows(nearest, np.empty(grid.column_count + 2, np.uint16), return_counts, is_column_scanned)
    image = np.zeros(nearest.shape, np.uint32)
    if return_counts.any():
        spans = _compute_search_spans(return_counts, grid)
        _fill_beam_gaps(nearest, spans, is_column_scanned, image, np.empty_like(nearest[:3]))
    return RangeImage(grid, image.ravel(), float(ranges[::7].max(initial=0)))


def get_clear_ranges(image: RangeImage, pixels: Indices) -> IntArray:
    """Return the (N,) clear ranges, in counts, at flat pixel indices from `project_to_grid`."""
    return image.pixels.take(pixels, mode="clip") >> 16


def _compute_search_spans(return_counts: IntArray, grid: AngularGrid) -> IntArray:
    """Return (rows, 2): how many rows down and up to search for the next ray; zeros outside the scan.

    Many sensors space their beams unevenly, so nearly empty rows widen the search.
    """
    rows = np.arange(grid.row_count)
    scanned_rows = np.flatnonzero(return_counts)
    beam_rows = np.flatnonzero(return_counts * _MAX_RETURN_COUNT_RATIO >= return_counts.max())
    below = beam_rows[np.maximum(np.searchsorted(beam_rows, rows) - 1, 0)]
    above = beam_rows[np.minimum(np.searchsorted(beam_rows, rows, side="right"), len(beam_rows) - 1)]
    typical_span = int(np.ceil(grid.beam_gap / grid.row_step))
    spans = np.maximum(np.column_stack([rows - below, above - rows]), typical_span) + 1
    spans = np.minimum(spans, np.column_stack([rows, rows[::-1]]))
    spans[(rows < max(scanned_rows[0], 1)) | (rows > min(scanned_rows[-1], grid.row_count - 2))] = 0
    return spans


@inline
def _approximate_atan2(y: np.float32, x: np.float32) -> np.float32:
    """Accurate to 0.1 mrad, in a form that vectorises."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + _F(1e-30))
    s = ratio * ratio
    angle = ratio * (_F(0.9992150) + s * (_F(-0.3211819) + s * (_F(0.1462766) + s * _F(-0.0389929))))
    angle = _F(np.pi / 2) - angle if abs(y) > abs(x) else angle
    angle = _F(np.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@kernel
def _project_points(
    coordinates: FloatArray, flat_pose: FloatArray, grid: AngularGrid, pixels: Indices, ranges: FloatArray
) -> None:
    xx, xy, xz, xt, yx, yy, yz, yt, zx, zy, zz, zt = flat_pose
    columns_per_radian, rows_per_radian = _F(grid.column_count / (2 * np.pi)), _F(1 / grid.row_step)
    last_column, last_row = _F(grid.column_count - 1), _F(grid.row_count - 1)
    min_elevation = _F(grid.min_elevation)
    counts_per_metre = _F(1 / grid.range_unit)
    column_count = _F(grid.column_count)
    for i in range(len(pixels)):
        a, b, c = coordinates[3 * i], coordinates[3 * i + 1], coordinates[3 * i + 2]
        x, y, z = xx * a + xy * b + xz * c + xt, yx * a + yy * b + yz * c + yt, zx * a + zy * b + zz * c + zt
        column = min(max((_approximate_atan2(y, x) + _F(np.pi)) * columns_per_radian, _F(0)), last_column)
        elevation = _approximate_atan2(z, np.sqrt(x * x + y * y))
        row = min(max((elevation - min_elevation) * rows_per_radian, _F(0)), last_row)
        pixels[i] = np.int32(np.floor(row) * column_count + np.floor(column))
        ranges[i] = min(np.sqrt(x * x + y * y + z * z) * counts_per_metre, _F(NO_RETURN - 1))


@kernel
def _scatter_minimum(pixels: Indices, ranges: FloatArray, image: Ranges) -> None:
    for i in range(len(pixels)):
        pixel = np.uint32(pixels[i])
        image[pixel] = min(image[pixel], np.uint16(ranges[i]))


@kernel
def _erode_rows(image: Ranges, padded: Ranges, return_counts: IntArray, is_column_scanned: IntArray) -> None:
    """Take the minimum over three columns. Count each row's returns, and flag the columns that have any."""
    left, middle, right = padded[:-2], padded[1:-1], padded[2:]
    for row in range(len(image)):
        line = image[row]
        count = np.uint32(0)
        for column in range(len(line)):
            middle[column] = line[column]
        padded[0], padded[-1] = line[-1], line[0]
        for column in range(len(line)):
            line[column] = min(left[column], middle[column], right[column])
        for column in range(len(line)):
            count = np.uint32(count + (line[column] != NO_RETURN))
            is_column_scanned[column] |= line[column] != NO_RETURN
        return_counts[row] = count


@inline
def _fill_missing(line: Ranges, source: Ranges) -> None:
    for column in range(len(line)):
        current, replacement = line[column], source[column]
        line[column] = replacement if current == NO_RETURN else current


@kernel
def _fill_beam_gaps(
    ranges: Ranges, spans: IntArray, is_column_scanned: IntArray, image: NDArray[np.uint32], scratch: Ranges
) -> None:
    """Compute each pixel's direct and clear range from the next rays below and above it."""
    below, above, closest = scratch[0], scratch[1], scratch[2]
    for row in range(len(ranges)):
        span_down, span_up = spans[row, 0], spans[row, 1]
        if span_down == 0:
            continue
        lower, line, upper = ranges[row - 1], ranges[row], ranges[row + 1]
        output = image[row]
        for column in range(len(line)):
            below[column], above[column] = lower[column], upper[column]
        for column in range(len(line)):
            closest[column] = min(line[column], lower[column], upper[column])
        for step in range(2, max(span_down, span_up) + 1):
            if step <= span_down:
                _fill_missing(below, ranges[row - step])
            if step <= span_up:
                _fill_missing(above, ranges[row + step])
            if 2 * step <= span_down + span_up:
                _fill_missing(closest, below)
                _fill_missing(closest, above)
        for column in range(len(line)):
            # A return on one side alone proves no free space: the other ray may have hit a dark surface,
            # or be outside the field of view.
            is_one_sided = max(below[column], above[column]) == NO_RETURN
            clear = min(line[column], below[column], above[column]) & ~1 | is_one_sided
            direct = closest[column] & ~1 | (closest[column] == NO_RETURN)
            output[column] = np.uint32(clear << 16 | direct) * is_column_scanned[column]

"""The floor plan as SVG: the static map and the tracks from above, with axes in metres."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from movesift.analysis.floor_plan import PlanVectors, project_box_centres, project_to_plan, split_by_track
from movesift.geometry.points import select_spaced_indices, subsample_rows
from movesift.report.page import PALETTE, encode_data_url
from movesift.runtime.arrays import BoolArray, IntArray, Points
from movesift.segmentation.pipeline import SegmentationState

# Lengths are in pixels.
_WIDTH = 1200
_LEFT_MARGIN = 80
_BOTTOM_MARGIN = 45
_PLOT_WIDTH = _WIDTH - _LEFT_MARGIN
_PLOT_HEIGHT_RANGE = (350, 700)
_MIN_TICK_SPACING = 60

_FRAMING_SAMPLE_COUNT = 5000
_NO_POINTS = np.empty((0, 3))
_GREY_COUNT = 15
_MOVING_COLOUR = (240, 190, 150)
_MAX_TRACK_COUNT = 1000
_MAX_VERTEX_COUNT = 50_000  # Of all tracks


class PlanView(NamedTuple):
    """The part of the floor plan that is drawn."""

    top_left: complex  # Plan coordinates of the SVG's origin
    pixels_per_metre: float
    plot_height: int

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the SVG, with its axes."""
        return _WIDTH, self.plot_height + _BOTTOM_MARGIN

    def project(self, positions: PlanVectors) -> PlanVectors:
        """Return column + i row for plan coordinates."""
        return ((positions - self.top_left) * self.pixels_per_metre).conj()

    def contains(self, pixels: PlanVectors) -> BoolArray:
        """Return which of the projected `pixels` are inside the axes."""
        columns, rows = pixels.real, pixels.imag
        return (columns >= _LEFT_MARGIN) & (columns < _WIDTH) & (rows >= 0) & (rows < self.plot_height)


def project_local_points(state: SegmentationState, points: Points) -> PlanVectors:
    """Return the plan coordinates of (N, 3) points in the local frame, which has the plan's axes."""
    profile = state.profile
    origin = project_to_plan(profile.world_from_local[None, :3, 3], profile.level_from_world)
    return points[:, 0].astype(float) + 1j * points[:, 1] + origin


def render_floor_plan(
    state: SegmentationState, map_sample: Points, moving_sample: Points = _NO_POINTS
) -> tuple[str, PlanView]:
    """Return the SVG and its view. The samples are (N, 3) static and moving points, in the local frame."""
    map_positions = project_local_points(state, map_sample)
    centres = project_box_centres(state.boxes, state.profile.level_from_world)
    view = _fit_view(centres, map_positions, state.profile.cell_size)
    moving_positions = project_local_points(state, moving_sample)
    map_image = _render_map(view, map_positions, moving_positions, state.profile.cell_size / 2)
    width, height = view.size
    transform = f"{view.top_left.real} {view.top_left.imag} {view.pixels_per_metre}"
    svg = (
        f'<svg class="plan" role="img" aria-label="Floor plan" viewBox="0 0 {width} {height}" '
        f'data-transform="{transform}" font-size="13" fill="#56616b">'
        '<rect width="100%" height="100%" fill="#fff"/>'
        f"{map_image}{_render_axes(view)}{_render_tracks(view, state)}"
        '<path class="count-line" stroke="#000" stroke-width="4" stroke-linecap="round"/></svg>'
    )
    return svg, view


def _fit_view(centres: PlanVectors, map_positions: PlanVectors, cell_size: float) -> PlanView:
    """Frame the tracks and the central half of the map; or without tracks, nearly all of the map."""
    corners = []
    for positions, quantile in ((centres, 0.05), (map_positions, 0.25 if len(centres) else 0.01)):
        if len(sample := subsample_rows(positions, _FRAMING_SAMPLE_COUNT)):
            corners += [*np.quantile([sample.real, sample.imag], [quantile, 1 - quantile], axis=1)]
    low, high = np.quantile(corners or [(0, 0)], [0, 1], axis=0)
    width_m, height_m = 1.25 * (high - low) + 10 * cell_size
    pixels_per_metre = float(min(_PLOT_WIDTH / width_m, _PLOT_HEIGHT_RANGE[1] / height_m))
    plot_height = max(round(height_m * pixels_per_metre), _PLOT_HEIGHT_RANGE[0])
    centre_offset = complex(_LEFT_MARGIN + _PLOT_WIDTH / 2, -plot_height / 2) / pixels_per_metre
    return PlanView(complex(*(low + high) / 2) - centre_offset, pixels_per_metre, plot_height)


def _render_map(view: PlanView, static: PlanVectors, moving: PlanVectors, spacing: float) -> str:
    """Shade by the number of points above each cell, so that walls are dark and no ceiling hides them."""
    cell_px = max(spacing * view.pixels_per_metre, 1.5)
    row_count, column_count = int(view.plot_height / cell_px) + 1, int(_PLOT_WIDTH / cell_px) + 1

    def count_per_cell(positions: PlanVectors) -> IntArray:
        pixels = view.project(positions)
        cells = (pixels[view.contains(pixels)] - _LEFT_MARGIN) / cell_px
        cell_indices = cells.imag.astype(int) * column_count + cells.real.astype(int)
        return np.bincount(cell_indices, minlength=row_count * column_count).reshape(row_count, column_count)

    counts = count_per_cell(static)
    saturation_count = max(np.quantile(counts[counts > 0], 0.98), 4) if counts.any() else 1
    palette_indices = np.ceil(_GREY_COUNT * np.minimum(counts / saturation_count, 1)).astype(np.uint8)
    palette_indices[count_per_cell(moving) > 0] = _GREY_COUNT + 1
    image = Image.fromarray(palette_indices)
    greys = np.linspace((230, 233, 236), (90, 101, 113), _GREY_COUNT).astype(int).ravel().tolist()
    image.putpalette([255, 255, 255, *greys, *_MOVING_COLOUR])
    return (
        f'<image x="{_LEFT_MARGIN}" width="{column_count * cell_px:.1f}" height="{row_count * cell_px:.1f}" '
        f'href="{encode_data_url(image)}"/>'
    )


def _render_axes(view: PlanView) -> str:
    """The grid's spacing is 1, 2 or 5 times a power of ten metres."""
    left, top = view.top_left.real + _LEFT_MARGIN / view.pixels_per_metre, view.top_left.imag
    digit_count = len(f"{left:.0f}")  # Georeferenced coordinates need more space.
    min_step = max(_MIN_TICK_SPACING, 12 * digit_count) / view.pixels_per_metre
    decade = 10 ** np.floor(np.log10(min_step))
    step = min(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= min_step)

    def list_ticks(start: float, length_px: int) -> list[float]:
        first, stop = np.ceil(np.array([start, start + length_px / view.pixels_per_metre]) / step)
        return [index * step for index in range(int(first), int(stop))]

    bottom, grid, labels = view.plot_height, [], []
    for x in list_ticks(left, _PLOT_WIDTH - 15):
        column = (x - view.top_left.real) * view.pixels_per_metre
        grid.append(f"M{column:.1f} 0V{bottom}")
        labels.append(f'<text x="{column:.1f}" y="{bottom + 18}" text-anchor="middle">{x:.10g}</text>')
    for y in list_ticks(top - bottom / view.pixels_per_metre, bottom - 8):
        row = (top - y) * view.pixels_per_metre
        grid.append(f"M{_LEFT_MARGIN} {row:.1f}H{_WIDTH}")
        labels.append(f'<text x="{_LEFT_MARGIN - 6}" y="{row:.1f}" dy="4" text-anchor="end">{y:.10g}</text>')
    return (
        f'<path d="{"".join(grid)}" stroke="#56616b" opacity=".25"/>{"".join(labels)}'
        f'<rect x="{_LEFT_MARGIN}" y=".5" width="{_PLOT_WIDTH - 1}" height="{bottom}" '
        'fill="none" stroke="#56616b"/>'
        f'<text x="{_LEFT_MARGIN + _PLOT_WIDTH / 2}" y="{bottom + 38}" text-anchor="middle">x (m)</text>'
        f'<text transform="translate(12 {bottom / 2}) rotate(-90)" text-anchor="middle">y (m)</text>'
    )


def _render_tracks(view: PlanView, state: SegmentationState) -> str:
    tracks = sorted(split_by_track(state.boxes), key=len, reverse=True)[:_MAX_TRACK_COUNT]
    polylines = []
    for boxes in tracks:
        boxes = boxes[select_spaced_indices(len(boxes), min(len(boxes), _MAX_VERTEX_COUNT // len(tracks)))]
        pixels = view.project(project_box_centres(boxes, state.profile.level_from_world))
        vertices = " ".join(f"{pixel.real:.0f},{pixel.imag:.0f}" for pixel in pixels.tolist())
        colour = PALETTE[(boxes["track"][0] - 1) % len(PALETTE)]
        polylines.append(f'<polyline points="{vertices}" stroke="{colour}"/>')
    clip_box = f"{_LEFT_MARGIN} 0 {_PLOT_WIDTH} {view.plot_height}"
    return (
        f'<svg x="{_LEFT_MARGIN}" width="{_PLOT_WIDTH}" height="{view.plot_height}" viewBox="{clip_box}" '
        f'style="width: {_PLOT_WIDTH}px" fill="none" stroke-width="1.5" opacity=".55">'
        f"{''.join(polylines)}</svg>"
    )

"""A timeline chart, as SVG. Lengths are in pixels."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from movesift.report.page import PALETTE
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Times

_PLOT_LEFT = 90
_PLOT_WIDTH = 1060
_PLOT_TOP = 25
_PLOT_BOTTOM = 130
_ROW_HEIGHT = 18
_LABEL_RIGHT = _PLOT_LEFT - 8


class TimelineRow(NamedTuple):
    """The bars of one track or body."""

    label: str
    colour_number: int  # From 1. It wraps around `PALETTE`.
    frame_indices: Indices  # (K,) increasing
    is_opaque: BoolArray  # (K,) other frames are drawn pale


def render_timeline_chart(
    times: Times, time_unit: str, title: str, values: FloatArray, rows: Sequence[TimelineRow]
) -> str:
    """Return an area plot of (F,) `values` over `times`, above `rows`. `time_unit` is "s" or "frame"."""
    elapsed = times - times[0]
    x_scale = _PLOT_WIDTH / elapsed[-1]
    max_value = max(float(values.max()), 1e-3)
    curve = np.column_stack(
        [_PLOT_LEFT + x_scale * elapsed, _PLOT_BOTTOM - (_PLOT_BOTTOM - _PLOT_TOP) * values / max_value]
    )
    if len(curve) > _PLOT_WIDTH:  # One vertex for each pixel, at its peak
        starts = np.unique(curve[:, 0].astype(int), return_index=True)[1]
        curve = np.minimum.reduceat(curve, starts)
    outline = [(_PLOT_LEFT, _PLOT_BOTTOM), *curve, (_PLOT_LEFT + _PLOT_WIDTH, _PLOT_BOTTOM)]
    vertices = " ".join(f"{x:.1f},{y:.1f}" for x, y in outline)
    elements = [
        f'<polygon points="{vertices}" fill="#dfe4e8" stroke="#56616b"/>',
        _render_text(_PLOT_LEFT, 14, title, "start"),
        _render_text(_LABEL_RIGHT, _PLOT_TOP + 5, f"{max_value:.3g}", "end"),
        _render_text(_LABEL_RIGHT, _PLOT_BOTTOM, "0", "end"),
    ]
    for tick in np.linspace(0, elapsed[-1], 5):
        label = f"{tick:.4g} s" if time_unit == "s" else f"frame {times[0] + tick:.0f}"
        elements.append(_render_text(_PLOT_LEFT + x_scale * tick, _PLOT_BOTTOM + 17, label, "middle"))

    half_periods = np.diff(elapsed, prepend=0, append=elapsed[-1]) / 2
    frame_edges = _PLOT_LEFT + x_scale * (np.append(elapsed, elapsed[-1]) - half_periods)
    y = _PLOT_BOTTOM + 30
    for row in rows:
        elements += _render_bars(row, frame_edges, y)
        y += _ROW_HEIGHT
    return f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 1200 {y}">{"".join(elements)}</svg>'


def _render_bars(row: TimelineRow, frame_edges: FloatArray, y: int) -> Iterator[str]:
    """Yield the row's label, and one bar for each run of consecutive frames of equal opacity."""
    yield _render_text(_LABEL_RIGHT, y + 11, row.label, "end")
    colour = PALETTE[(row.colour_number - 1) % len(PALETTE)]
    run_starts = np.flatnonzero((np.diff(row.frame_indices) > 1) | np.diff(row.is_opaque)) + 1
    # Of the runs that start in one pixel only the last is drawn, which bounds the size of the page.
    start_columns = frame_edges[row.frame_indices[run_starts]].astype(int)
    run_starts = run_starts[np.diff(start_columns, append=-1) != 0]
    runs = np.split(row.frame_indices, run_starts)
    for run, is_opaque in zip(runs, row.is_opaque[np.append(0, run_starts)], strict=True):
        left, right = frame_edges[run[0]], frame_edges[run[-1] + 1]
        style = f'fill="{colour}" opacity="{1 if is_opaque else 0.35}"'
        yield f'<rect x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="12" {style}/>'


def _render_text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'

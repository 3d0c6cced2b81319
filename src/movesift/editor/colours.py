"""Point colours and the legend. The palette is Okabe and Ito's, which suits each kind of colour blindness."""

from collections.abc import Iterable
from functools import cache
from html import escape

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from movesift.core.frame import STATIC_BODY_ID
from movesift.report.page import PALETTE
from movesift.runtime.arrays import BodyId, FloatArray, Indices, IntArray, TrackId

type Colour = tuple[int, int, int]
type PointColours = NDArray[np.uint8]  # (N, 3) RGB

STATIC_COLOUR = (120, 128, 138)
# These differ from every colour of a track.
UNTRACKED_COLOUR = (110, 70, 40)  # Moving without a track, or non-rigid
LOCKED_COLOUR = (20, 30, 110)
OUTLIER_COLOUR = (130, 60, 200)
SELECTION_COLOUR = (255, 0, 200)  # The points of a question, or those that a bend will change
HIGHLIGHT_COLOUR = (0, 0, 0)
SURFACE_COLOUR = (86, 180, 233)
PREVIEW_COLOUR = (240, 228, 66)
LINE_COLOUR = (20, 20, 20)

_GREY_RAMP = np.linspace((196, 202, 208), (58, 68, 80), 256).astype(np.uint8)
_LIGHTNESS_RAMP = np.linspace(-0.3, 0.45, 256)[:, None]  # -1 is black, and 1 is white.
_LEGEND_ENTRY = (
    '<span style="white-space:nowrap;margin-right:.8em"><span style="color:rgb{}">■</span> {}</span>'
)


def shade_by_height(heights: FloatArray, min_height: float, max_height: float) -> PointColours:
    """Return greys that darken with the (N,) `heights`."""
    relative_heights = np.clip((heights - min_height) / (max_height - min_height + 1e-9), 0, 1)
    return _GREY_RAMP.take((np.sqrt(relative_heights) * 255).astype(np.uint8), axis=0)


def tint_objects(point_colours: PointColours, rows: Indices, colour_numbers: IntArray) -> None:
    """Replace the greys of `rows` by shades of their objects' colours, in place, so that the shading remains.

    Args:
        colour_numbers: For each of `rows`: from 1 as in the report, or 0 for `UNTRACKED_COLOUR`.
    """
    ramp_indices = np.where(colour_numbers > 0, (colour_numbers - 1) % len(PALETTE) + 1, 0)
    point_colours[rows] = _get_tint_ramps().take(256 * ramp_indices + point_colours[rows, 0], axis=0)


def get_track_colour(track_id: TrackId) -> Colour:
    """Return the colour that a track has in the report."""
    red, green, blue = ImageColor.getrgb(PALETTE[(track_id - 1) % len(PALETTE)])[:3]
    return red, green, blue


def get_body_colour(body_id: BodyId) -> Colour:
    """Return the colour that a moving body has in the report."""
    return get_track_colour(body_id - STATIC_BODY_ID)


def render_legend(entries: Iterable[tuple[str, Colour]]) -> str:
    """Return the HTML of a legend of names and colours."""
    return render_paragraph(" ".join(_LEGEND_ENTRY.format(colour, escape(name)) for name, colour in entries))


def render_paragraph(html: str) -> str:
    """Wrap HTML, which must already be escaped, as a paragraph of the control panel."""
    return f'<div style="font-size:.85em;padding:.2em .7em .5em;overflow-wrap:anywhere">{html}</div>'


@cache
def _get_tint_ramps() -> PointColours:
    """Return 256 shades of `UNTRACKED_COLOUR`, and then of each colour of the palette."""
    bases = np.array([UNTRACKED_COLOUR, *(get_track_colour(index + 1) for index in range(len(PALETTE)))])[
        :, None
    ]
    ramps = bases + _LIGHTNESS_RAMP * np.where(_LIGHTNESS_RAMP > 0, 255 - bases, bases)
    return ramps.astype(np.uint8).reshape(-1, 3)

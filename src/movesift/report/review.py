"""The report's section on the suspects of `review.csv`: a close-up of each, before and after."""

from collections.abc import Sequence
from html import escape

import numpy as np
from PIL import Image

from movesift.geometry.points import subsample_rows
from movesift.report import top_view
from movesift.report.page import format_length, render_figure, render_row
from movesift.runtime.arrays import Points
from movesift.segmentation.review.config import DEFAULT_REVIEW_CONFIG
from movesift.segmentation.review.suspects import Reason, Suspect

_IMAGE_SIZE = (280, 190)
_MAX_DRAWN_SAMPLE_COUNT = 10_000
_SUSPECT_COLOUR_NUMBER = 1  # Vermilion
_MOVING_COLOUR_NUMBER = 6  # Sky blue


def render_review_section(suspects: Sequence[Suspect], cell_size: float) -> str:
    """Return the HTML of the section, for the ranked `suspects`."""
    if not suspects:
        return '<h2>Review</h2><p class="note">No suspect was found.</p>'
    shown = suspects[: DEFAULT_REVIEW_CONFIG.close_up_count]
    note = (
        f"The first {len(shown)} of {len(suspects)} suspects in review.csv, most suspect first. Each is "
        "orange, and other moving points are blue. A ghost is still orange in the map. "
        "movesift edit asks about them in this order."
    )
    cards = "".join(_render_card(rank, suspect, cell_size) for rank, suspect in enumerate(shown, start=1))
    return f'<h2>Review</h2><p class="note">{note}</p><div class="grid">{cards}</div>'


def _render_card(rank: int, suspect: Suspect, cell_size: float) -> str:
    before, after = _draw_close_ups(suspect, cell_size)
    first_frame, last_frame = suspect.frame_range
    details = (
        f"About {suspect.point_count:,} points in frames {first_frame} to {last_frame}, "
        f"within {format_length(suspect.compute_sphere()[1])} m"
    )
    if suspect.track_id:
        details += f"; track {suspect.track_id}"
    figures = render_row(
        [render_figure(before, "Before: all points"), render_figure(after, "After: the map")], 150
    )
    heading = escape(f"{rank}. {suspect.reason.capitalize()}")
    return f'<div><b>{heading}</b><div class="note">{details}.</div>{figures}</div>'


def _draw_close_ups(suspect: Suspect, cell_size: float) -> tuple[Image.Image, Image.Image]:
    points = subsample_rows(suspect.points, _MAX_DRAWN_SAMPLE_COUNT)
    margin = max(
        suspect.compute_sphere()[1] / 3, DEFAULT_REVIEW_CONFIG.min_context_radius_cells * cell_size / 3
    )
    view = top_view.fit_view(
        points, cell_size / 2, max_size=_IMAGE_SIZE, min_height=_IMAGE_SIZE[1], margin=margin
    )
    map_image = top_view.render_background(view, suspect.static_context)

    def overlay_points(image: Image.Image, cloud: Points, colour_number: int) -> Image.Image:
        palette_indices = top_view.get_palette_indices(np.full(len(cloud), colour_number))
        return top_view.overlay_points(image, view, cloud, palette_indices)

    before = overlay_points(map_image, suspect.moving_context, _MOVING_COLOUR_NUMBER)
    is_in_map = suspect.reason.is_ghost or suspect.reason is Reason.MISALIGNED
    after = overlay_points(map_image, points, _SUSPECT_COLOUR_NUMBER) if is_in_map else map_image
    return overlay_points(before, points, _SUSPECT_COLOUR_NUMBER), after

"""Sample frames of depth video, with their masks overlaid."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from movesift.core.recording import Recording
from movesift.geometry.points import select_spaced_indices
from movesift.report.label_placement import place_labels
from movesift.report.mask_overlay import MaskOverlay, overlay_mask
from movesift.report.mask_player import render_mask_player
from movesift.report.page import render_figure, render_row
from movesift.runtime.arrays import LabelImage

_SAMPLE_FRAME_COUNT = 12


def render_mask_samples(recording: Recording, masks: Sequence[LabelImage], *, of_tracks: bool = False) -> str:
    """Return HTML for a player and evenly spaced frames. Colours and IDs match the rest of the report.

    Args:
        of_tracks: The mask values are 2 plus a track ID of `segment`. Otherwise they are body IDs.
    """
    figures = (
        render_figure(
            _draw_labels(overlay_mask(recording[index], masks[index], of_tracks=of_tracks)), f"Frame {index}"
        )
        for index in select_spaced_indices(len(masks), _SAMPLE_FRAME_COUNT)
    )
    return render_mask_player(recording, masks, of_tracks=of_tracks) + render_row(figures, 270)


def _draw_labels(overlay: MaskOverlay) -> Image.Image:
    image = overlay.image
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(15)
    labels = [str(label) for label, _, _ in overlay.labels]
    anchors = [(x * image.width, y * image.height) for _, x, y in overlay.labels]
    centres = place_labels(anchors, [(font.getlength(label) + 2, 15) for label in labels], image.size)
    for label, centre in zip(labels, centres, strict=True):
        if centre:
            draw.text(centre, label, "white", font, "mm", stroke_width=2, stroke_fill="black")
    return image

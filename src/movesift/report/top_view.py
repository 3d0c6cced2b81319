"""Oblique top views of a point cloud whose z is up, as palette images."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from movesift.geometry.points import subsample_rows
from movesift.report.label_placement import place_labels
from movesift.report.page import PALETTE
from movesift.runtime.arrays import FloatArray, IntArray, Points

_IMAGE_WIDTH = 1200
_MIN_IMAGE_HEIGHT = 200
_MAX_IMAGE_HEIGHT = 800
_MAX_SCALE_BAR_FRACTION = 1 / 6  # Of the image width
_LABEL_DISTANCE_PX = 20
_FONT_SIZE_PX = 15
_ELEVATION_RAD = np.radians(55)
_QUANTILE_SAMPLE_COUNT = 5000

# The palette holds white, the greys, black, and then `PALETTE`.
_WHITE_INDEX = 0
_GREY_COUNT = 64
_BLACK_INDEX = _GREY_COUNT + 1


class OrthographicView(NamedTuple):
    """An orthographic camera."""

    image_from_world: FloatArray  # (3, 4) to a column, a row, and a coordinate towards the viewer
    image_size: tuple[int, int]  # Width and height
    point_size: int  # Pixels

    def project_points(self, points: Points) -> FloatArray:
        """Return the (3, N) image coordinates of (N, 3) points."""
        rotated = np.einsum("ij,jn->in", self.image_from_world[:, :3], points.T.copy())
        return rotated + self.image_from_world[:, 3:]


class Polyline(NamedTuple):
    """A trajectory to draw, with a label at its end."""

    label: str
    points: Points
    palette_index: int = _BLACK_INDEX


def fit_view(
    points: Points,
    spacing: float,
    *,
    align_long_axis: bool = True,
    max_size: tuple[int, int] = (_IMAGE_WIDTH, _MAX_IMAGE_HEIGHT),
    min_height: int = _MIN_IMAGE_HEIGHT,
    margin: float = 0,
    elevation_rad: float = _ELEVATION_RAD,
) -> OrthographicView:
    """Return a view that frames the points, except for outliers.

    Args:
        spacing: Metres between points, which sets their size in the image.
        align_long_axis: Rotate the view about z, so that the principal axis of the points is horizontal.
        max_size: The image's width, and its maximum height, in pixels.
        margin: Metres around the points.
        elevation_rad: Of the viewer above the horizon.
    """
    sample = subsample_rows(points, _QUANTILE_SAMPLE_COUNT).astype(float)
    xy = sample[:, 0] + 1j * sample[:, 1]
    heading = np.exp(0.5j * align_long_axis * np.angle(((xy - xy.mean()) ** 2).sum()))
    right, forward, up = np.array(
        [[heading.real, heading.imag, 0], [-heading.imag, heading.real, 0], [0, 0, 1]]
    )
    sine, cosine = np.sin(elevation_rad), np.cos(elevation_rad)
    rotation = np.array([right, -sine * forward - cosine * up, sine * up - cosine * forward])

    min_corner, max_corner = np.quantile(sample @ rotation[:2].T, [0.005, 0.995], axis=0)
    extent = 1.15 * (max_corner - min_corner) + spacing + 2 * margin
    pixels_per_metre = min(max_size[0] / extent[0], max_size[1] / extent[1])
    image_size = max_size[0], max(int(extent[1] * pixels_per_metre), min_height)
    translation = np.append(np.array(image_size) / 2 - pixels_per_metre * (min_corner + max_corner) / 2, 0)
    return OrthographicView(
        image_from_world=np.column_stack([rotation * pixels_per_metre, translation]).astype(np.float32),
        image_size=image_size,
        point_size=int(np.clip(spacing * pixels_per_metre + 0.7, 1, 12)),
    )


def render_background(view: OrthographicView, points: Points) -> Image.Image:
    """Return an image of the points in grey, darker with height, with a scale bar."""
    z = points[:, 2]
    min_z, max_z = np.quantile(subsample_rows(z, _QUANTILE_SAMPLE_COUNT), [0.02, 0.98]) if len(z) else (0, 1)
    grey_indices = 1 + np.sqrt(np.clip((z - min_z) / (max_z - min_z + 1e-9), 0, 1)) * (_GREY_COUNT - 1)
    image = overlay_points(Image.new("P", view.image_size), view, points, grey_indices.astype(np.uint8))
    greys = np.linspace((205, 211, 217), (45, 58, 72), _GREY_COUNT).astype(int).ravel().tolist()
    colours = [channel for colour in PALETTE for channel in ImageColor.getrgb(colour)]
    image.putpalette([255, 255, 255, *greys, 0, 0, 0, *colours])
    _draw_scale_bar(image, view)
    return image


def overlay_points(
    image: Image.Image, view: OrthographicView, points: Points, palette_indices: IntArray
) -> Image.Image:
    """Return a copy of `image` with the points drawn over it, in their (N,) uint8 `palette_indices`."""
    width, height = view.image_size
    columns, rows, proximities = view.project_points(points)
    is_visible = (
        (columns >= 0) & (columns < width - view.point_size) & (rows >= 0) & (rows < height - view.point_size)
    )
    pixel_indices = rows[is_visible].astype(np.intp) * width + columns[is_visible].astype(np.intp)
    # The proximity is in the high bits and the colour in the low byte, so the maximum is the nearest point.
    depth_keys = np.clip(proximities[is_visible], -2e6, 2e6).astype(np.int32) + (1 << 22)
    z_buffer = np.zeros((height, width), np.int32)
    np.maximum.at(z_buffer.ravel(), pixel_indices, depth_keys << 8 | palette_indices[is_visible])
    for _ in range(view.point_size - 1):
        z_buffer[1:] = np.maximum(z_buffer[1:], z_buffer[:-1])
        z_buffer[:, 1:] = np.maximum(z_buffer[:, 1:], z_buffer[:, :-1])
    result = image.copy()
    result.frombytes(np.where(z_buffer > 0, z_buffer.astype(np.uint8), np.asarray(image)).tobytes())
    return result


def draw_polylines(image: Image.Image, view: OrthographicView, polylines: Sequence[Polyline]) -> None:
    """Draw each polyline and its label into `image`."""
    draw, font = ImageDraw.Draw(image), _load_font()
    ends = []
    for _, points, palette_index in polylines:
        vertices = [(x, y) for x, y, _ in view.project_points(points).T.tolist()]
        ends.append(vertices[-1])
        draw.line(vertices, _WHITE_INDEX, width=4)
        draw.line(vertices, palette_index, width=2)
        draw.circle(vertices[-1], 3, palette_index)
    sizes = [(font.getlength(polyline.label) + 2, _FONT_SIZE_PX) for polyline in polylines]
    centres = place_labels(ends, sizes, image.size, min_distance=_LABEL_DISTANCE_PX)
    labels = [
        (line.label, end, centre)
        for line, end, centre in zip(polylines, ends, centres, strict=True)
        if centre
    ]
    for _, end, centre in labels:
        draw.line([end, centre], _BLACK_INDEX)
    for label, _, centre in labels:
        draw.rectangle(draw.textbbox(centre, label, font, "mm", stroke_width=2), fill=_WHITE_INDEX)
        draw.text(centre, label, _BLACK_INDEX, font, "mm")


def get_palette_indices(colour_numbers: IntArray) -> IntArray:
    """Return the uint8 palette index of each colour number. Numbers start at 1, and wrap around."""
    return (_BLACK_INDEX + 1 + (colour_numbers - 1) % len(PALETTE)).astype(np.uint8)


@cache
def _load_font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(_FONT_SIZE_PX)


def _draw_scale_bar(image: Image.Image, view: OrthographicView) -> None:
    """The bar is 1, 2 or 5 times a power of ten metres long. It is valid in the horizontal direction."""
    pixels_per_metre = float(np.linalg.norm(view.image_from_world[0, :3]))
    max_width = _MAX_SCALE_BAR_FRACTION * image.width
    decade = 10 ** np.floor(np.log10(max_width / pixels_per_metre))
    lengths = (decade * factor for factor in (2, 5) if decade * factor * pixels_per_metre <= max_width)
    length_m = max(lengths, default=decade)
    y = image.height - 15
    draw = ImageDraw.Draw(image)
    draw.line([(15, y), (15 + length_m * pixels_per_metre, y)], _BLACK_INDEX, width=3)
    draw.text((15, y - 23), f"{length_m:g} m", _BLACK_INDEX, _load_font())

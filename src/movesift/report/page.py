"""The layout of a report: one HTML file that needs no network."""

import base64
import io
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import numpy as np
from PIL import Image

from movesift.report import player

# Okabe and Ito's colours, which colour-blind readers can distinguish
PALETTE = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#f0e442")

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2329; background: #fff; max-width: 1200px;
       margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin-bottom: 0; overflow-wrap: anywhere } h2 { font-size: 1.15em; margin-top: 1.8em }
figure { margin: 0 } figcaption, .note { color: #56616b } img, svg { width: 100%; display: block }
.row { display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: start }
.row > * { flex: 1 1 var(--min-width) }
.grid { display: grid; gap: 1.5em 2em;
        grid-template-columns: repeat(auto-fill, minmax(min(460px, 100%), 1fr)) }
.grid .row { gap: .5em } .grid img { border: 1px solid #e3e7ea; box-sizing: border-box }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100% }
th, td { text-align: left; padding: .15em 1.2em .15em 0; border-bottom: 1px solid #e3e7ea }
td + td { overflow-wrap: anywhere }
.warning { background: #fff4dc; border-left: 4px solid #e69f00; padding: .4em .8em }
svg text { font-size: 13px; fill: #56616b }
"""
_DETAIL_HEADINGS = {"settings": "Settings", "input": "Input", "timings": "Timings, in seconds"}
_CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src '{player.SCRIPT_HASH}'"
)


def render_page(title: str, summary: str, run: Mapping[str, Any], sections: Iterable[str]) -> str:
    """Return a complete page. `title` and `summary` are text, `sections` HTML, and `run` is `run.json`."""
    warnings = [f'<p class="warning">{escape(warning)}</p>' for warning in run["warnings"]]
    details = [_render_details(heading, run[key]) for key, heading in _DETAIL_HEADINGS.items()]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">',
            f"<title>{escape(title)}</title><style>{_STYLE}{player.STYLE}</style>",
            f"<h1>{escape(title)}</h1><p>{escape(summary)}</p>",
            *(warnings or ['<p class="note">No warnings.</p>']),
            *sections,
            render_row(details, 260),
            f'<p class="note">movesift {escape(run["movesift"])}</p>',
            f"<script>{player.SCRIPT}</script></html>\n",
        ]
    )


def render_row(items: Iterable[str], min_width: int) -> str:
    """Return the HTML `items` side by side. They wrap to keep each at least `min_width` pixels wide."""
    return f'<div class="row" style="--min-width: {min_width}px">{"".join(items)}</div>'


def encode_data_url(image: Image.Image) -> str:
    """Return the image as a data URL: PNG if it has a palette, otherwise JPEG."""
    image_format = "png" if image.mode == "P" else "jpeg"
    file = io.BytesIO()
    image.save(file, image_format, compress_level=3, quality=85)
    return f"data:image/{image_format};base64,{base64.b64encode(file.getvalue()).decode()}"


def render_figure(image: Image.Image, caption: str) -> str:
    """Return a figure with the image embedded as a data URL."""
    source, caption = encode_data_url(image), escape(caption)
    return f'<figure><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def render_table(rows: Iterable[Iterable[object]], header: Iterable[str] = ()) -> str:
    """Return an HTML table of the formatted and escaped values."""
    head = "".join(f"<th>{escape(name)}" for name in header)
    body = "".join(
        "<tr>" + "".join(f"<td>{escape(_format_value(value))}" for value in cells) for cells in rows
    )
    return f"<table>{head and '<tr>' + head}{body}</table>"


def format_length(metres: float) -> str:
    """Return a length or a speed to the decimetre from 1 m on, and to the centimetre below."""
    return f"{metres:.1f}" if round(metres, 2) >= 1 else f"{metres:.2f}"


def _render_details(heading: str, values: Mapping[str, object]) -> str:
    table = render_table((key.replace("_", " "), value) for key, value in values.items())
    return f"<div><h2>{heading}</h2>{table}</div>"


def _format_value(value: object) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_format_value(item)}" for name, item in value.items()) or "none"
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_value, value))
    if value is None:
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return np.format_float_positional(value, 3, fractional=abs(value) >= 1000, trim="-")
    return str(value)

"""A player that shows a result frame by frame. `player.js` draws it, from JSON in the page."""

import base64
import hashlib
from collections.abc import Sequence
from html import escape
from importlib.resources import files

import msgspec
import numpy as np

from movesift.core.recording import Recording

# A report has at most two players, which leaves 4 of its 20 MB for the rest.
MAX_PLAYER_BYTES = 8_000_000
_UNTIMED_PERIOD_MS = 100
_PERIOD_RANGE_MS = (30, 250)  # A recording with a lower frame rate is played faster than real time.
_UNTRACKED_COLOUR = "#1d2329"

SCRIPT = files(__package__).joinpath("player.js").read_text("utf-8")
SCRIPT_HASH = f"sha256-{base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()}"
STYLE = """
.stage { position: relative } .stage canvas { width: 100%; display: block }
.stage svg + canvas { position: absolute; inset: 0; pointer-events: none } .plan { cursor: crosshair }
.controls { display: flex; gap: 1em; margin: .4em 0 } .controls input { flex: 1; min-width: 0 }
.controls button { width: 5em } .controls output { min-width: 12em; font-variant-numeric: tabular-nums }
"""


class PlayerFrame(msgspec.Struct):
    """What the player draws for one frame, in this order. Bytes are encoded as base64."""

    caption: str
    jpeg: bytes = b""  # Fills the canvas
    points: bytes = b""  # Little-endian uint16: column, row, and colour number, which is 0 for no track
    boxes: Sequence[Sequence[int]] = ()  # A track ID, then the column and row of each corner
    labels: Sequence[tuple[int, float, float]] = ()  # An ID at fractions of the canvas's width and height


def describe_frame(recording: Recording, index: int) -> str:
    """Return the caption of frame `index`, with the time since the first frame if it is known."""
    elapsed = f", {recording.times[index] - recording.times[0]:.1f} s" if recording.has_timestamps else ""
    return f"Frame {index}{elapsed}"


def render_player(
    recording: Recording,
    frames: Sequence[PlayerFrame],
    canvas_size: tuple[int, int],
    palette: Sequence[str],
    caption_html: str,
    background_svg: str = "",
) -> str:
    """Return a figure that plays `frames`, which span `recording`. Some are skipped to limit its size."""
    encoded_frames = [msgspec.json.encode(frame) for frame in frames]
    while len(encoded_frames) > 1 and sum(map(len, encoded_frames)) > MAX_PLAYER_BYTES:
        encoded_frames = encoded_frames[::2]
    period_ms: float = _UNTIMED_PERIOD_MS
    if recording.has_timestamps:
        period_ms = 1000 * float(np.ptp(recording.times)) / max(len(encoded_frames) - 1, 1)
    document = {
        "frames": list(map(msgspec.Raw, encoded_frames)),
        "palette": [_UNTRACKED_COLOUR, *palette],
        "period_ms": float(np.clip(period_ms, *_PERIOD_RANGE_MS)),
    }
    if len(encoded_frames) < len(recording):
        caption_html += escape(f" The player shows {len(encoded_frames):,} of {len(recording):,} frames.")
    width, height = canvas_size
    return (
        f'<figure class="player" style="max-width: {width}px"><div class="stage">{background_svg}'
        f'<canvas width="{width}" height="{height}"></canvas></div>'
        '<div class="controls"><button>Play</button><input type="range" aria-label="Frame" value="0" '
        f'max="{len(encoded_frames) - 1}"><output></output></div>'
        f"<figcaption>{caption_html}</figcaption>"
        f'<script type="application/json">{msgspec.json.encode(document).decode()}</script></figure>'
    )

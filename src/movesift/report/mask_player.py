"""The player of depth video, with its masks overlaid."""

import io
from collections.abc import Sequence

from movesift.core.recording import Recording
from movesift.geometry.points import select_spaced_indices
from movesift.report.mask_overlay import overlay_mask
from movesift.report.player import PlayerFrame, describe_frame, render_player
from movesift.runtime.arrays import LabelImage

_MAX_FRAME_COUNT = 300
_MAX_FRAME_RATE_HZ = 15  # More frames cost time, and show little more.
_CANVAS_WIDTH = 640
_JPEG_QUALITY = 75


def render_mask_player(recording: Recording, masks: Sequence[LabelImage], *, of_tracks: bool) -> str:
    """Return the HTML. `of_tracks` is as for `overlay_mask`."""
    frame_count = min(len(recording), _MAX_FRAME_COUNT)
    if recording.has_timestamps:
        frame_count = min(
            frame_count, 2 + int(_MAX_FRAME_RATE_HZ * (recording.times[-1] - recording.times[0]))
        )
    frames = []
    for index in select_spaced_indices(len(recording), frame_count):
        image, labels = overlay_mask(recording[index], masks[index], of_tracks=of_tracks)
        image.save(file := io.BytesIO(), "jpeg", quality=_JPEG_QUALITY)
        frames.append(PlayerFrame(describe_frame(recording, index), file.getvalue(), labels=labels))
    canvas_size = _CANVAS_WIDTH, _CANVAS_WIDTH * image.height // image.width
    return render_player(recording, frames, canvas_size, (), "The recording, with its masks.")

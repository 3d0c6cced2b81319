"""`LiveSegmenter`: the online method, with a background that can be given, saved and loaded."""

from os import PathLike
from pathlib import Path
from typing import Self

from movesift.core.recording import Recording
from movesift.runtime.errors import MovesiftError
from movesift.segmentation.config import Settings
from movesift.segmentation.online.segmenter import OnlineSegmenter
from movesift.storage.live_background import read_live_background, write_live_background


class LiveSegmenter(OnlineSegmenter):
    """Labels each frame as it arrives, in constant time and memory.

    Args:
        absorb_after: An object that arrives and stays becomes background after this many seconds, at any
            frame rate; by default 30. For frames without timestamps it counts frames; by default 300.
        background: A recording of the empty scene to start from.
        repair: Refine the frames' poses from when they stop fitting the scans.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        absorb_after: float | None = None,
        background: Recording | None = None,
        repair: bool = True,
    ) -> None:
        super().__init__(settings or Settings(), absorb_after)
        self.refine_poses = repair
        if background is not None:
            if not isinstance(background, Recording) or not len(background):
                raise MovesiftError(
                    "background: give a Recording with frames, as from movesift.load. "
                    "For a saved one, call LiveSegmenter.load."
                )
            for frame in background[-self.config.background.max_initial_frames :]:
                self.push(frame)
            self.restart_stream()

    def __repr__(self) -> str:
        reference_count = len(self.state.reference_buffer.entries)
        return f"<LiveSegmenter after {self.state.frame_count} frames, with {reference_count} in memory>"

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the background to a file atomically."""
        write_live_background(Path(path), self, overwrite=overwrite)

    @classmethod
    def load(
        cls, path: str | PathLike[str], *, absorb_after: float | None = None, repair: bool = True
    ) -> Self:
        """Resume from a saved background. The next frame continues the stream, whatever its time."""
        segmenter = read_live_background(
            Path(path),
            lambda settings, stored_time: cls(
                settings, absorb_after=absorb_after or stored_time, repair=repair
            ),
        )
        segmenter.restart_stream()
        return segmenter

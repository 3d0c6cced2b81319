"""Everything that a `push` changes, in one object, so that a rejected frame is undone by one assignment."""

from dataclasses import dataclass, replace
from typing import Self

from movesift.segmentation.online.clock import StreamClock
from movesift.segmentation.online.config import OnlineConfig
from movesift.segmentation.online.crowds import OnlineCrowd
from movesift.segmentation.online.reference_buffer import ReferenceBuffer
from movesift.segmentation.online.sensor_state import SensorState
from movesift.segmentation.online.sliding_window import SlidingWindowTracker


@dataclass(kw_only=True)
class StreamState:
    """The state between two frames. Each field is immutable, or is copied by `create_checkpoint`."""

    tracker: SlidingWindowTracker
    sensor: SensorState | None = None  # None until a frame has enough points to measure it
    reference_buffer: ReferenceBuffer = ReferenceBuffer()  # noqa: RUF009 - immutable
    clock: StreamClock = StreamClock()  # noqa: RUF009 - immutable
    crowd: OnlineCrowd = OnlineCrowd()  # noqa: RUF009 - immutable
    frame_count: int = 0
    has_input_poses: bool = False  # A frame has come with a pose.
    has_scene_changed: bool = False  # So much of the latest frame moved that the sensor itself may have.
    is_restarted: bool = False  # The next frame must be checked against the background.

    def create_checkpoint(self) -> Self:
        """Return a copy that a rejected frame leaves unchanged. It copies no frame data."""
        return replace(
            self,
            tracker=self.tracker.create_checkpoint(),
            sensor=self.sensor and self.sensor.create_checkpoint(),
        )

    def reset_tracks(self, config: OnlineConfig) -> None:
        """End all tracks. Their IDs are not reused."""
        self.tracker = SlidingWindowTracker(self.tracker.last_track_id, config)
        self.crowd = OnlineCrowd()

    def reset_background(self, config: OnlineConfig) -> None:
        """Discard the earlier frames, and the tracks through them."""
        self.reference_buffer = ReferenceBuffer()
        self.reset_tracks(config)

"""The earlier frames that a new one is compared with. They are the background, which adapts by eviction."""

from math import inf
from typing import NamedTuple

from movesift.segmentation.evidence.references import (
    ReferenceFrame,
    is_future_reference,
    select_reference_indices,
)
from movesift.segmentation.online.config import OnlineConfig


class BufferedReference(NamedTuple):
    """A reference, and when it was taken."""

    reference: ReferenceFrame
    time: float  # `StreamClock.elapsed_time`
    is_keyframe: bool  # Every frame selects it until it expires.


class ReferenceBuffer(NamedTuple):
    """An immutable list of references, the oldest first. It holds a few dozen, however long the stream is."""

    entries: tuple[BufferedReference, ...] = ()

    def select_references(self, frame_index: int, config: OnlineConfig) -> list[ReferenceFrame]:
        """Return the keyframes and the past references of frame `frame_index`, the oldest first."""
        indices = set(select_reference_indices(frame_index, frame_index + 1, config.evidence.references))
        return [
            reference
            for reference, _, is_keyframe in self.entries
            if is_keyframe or reference.pose.frame_index in indices
        ]

    def add_reference(
        self, reference: ReferenceFrame, time: float, max_age: float, config: OnlineConfig
    ) -> ReferenceBuffer:
        """Return a buffer with `reference`, less the entries that reached `max_age` or are not needed."""

        def is_needed(entry: BufferedReference) -> bool:
            return entry.is_keyframe or is_future_reference(
                entry.reference.pose.frame_index, reference.pose.frame_index, config.evidence.references
            )

        last_keyframe_time = max((entry.time for entry in self.entries if entry.is_keyframe), default=-inf)
        is_keyframe = time - last_keyframe_time >= max_age / config.background.keyframe_count
        kept = [entry for entry in self.entries if time - entry.time < max_age and is_needed(entry)]
        return ReferenceBuffer((*kept, BufferedReference(reference, time, is_keyframe)))

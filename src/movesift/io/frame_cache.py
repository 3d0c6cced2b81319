"""A cache for frames that are slow to decode, because a run reads each frame several times."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from movesift.core.frame_content import Cloud, FrameReader, RgbdImages, make_content_read_only
from movesift.core.recording import Recording
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.spill import SpillCache


class _FrameCache:
    """Decoded frames by index. A pickled copy, in another process, starts empty and caches nothing."""

    def __init__(self, readers: Sequence[FrameReader], max_bytes: int) -> None:
        self._readers = readers
        self._frames = SpillCache[Cloud | RgbdImages](max_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrameCache, (self._readers, 0)

    def read_frame(self, index: int) -> Cloud | RgbdImages:
        return make_content_read_only(self._frames.get(index, self._readers[index]))


def cache_decoded_frames(recording: Recording) -> Recording:
    """Return the same frames, each kept in memory or in a temporary file after its first read."""
    if not recording.source.is_slow_to_decode:
        return recording
    cache = _FrameCache(recording.readers, CONFIG.max_cache_bytes)
    readers = [partial(cache.read_frame, index) for index in range(len(recording))]
    return replace(recording, readers=readers, source=recording.source._replace(is_slow_to_decode=False))


@contextmanager
def prefetch_frames(recording: Recording) -> Iterator[Recording]:
    """Yield `cache_decoded_frames(recording)` while a background thread decodes its first frames."""
    cached_recording = cache_decoded_frames(recording)
    frame_count = CONFIG.prefetch_frame_count if recording.source.is_slow_to_decode else 0
    stop_event = threading.Event()

    def decode_frames() -> None:
        with suppress(Exception):  # The error is raised again when the job reads that frame.
            for reader in cached_recording.readers[:frame_count]:
                if stop_event.is_set():
                    return
                reader()

    thread = threading.Thread(target=decode_frames)
    thread.start()
    try:
        yield cached_recording
    finally:
        stop_event.set()
        thread.join()

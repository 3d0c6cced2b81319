"""The warnings of a result of `bodies`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from movesift.api.run_metadata import NO_TIMESTAMPS_WARNING
from movesift.core.frame import STATIC_BODY_ID
from movesift.core.recording import Recording
from movesift.rigid.tracker import TrackingResult
from movesift.runtime.arrays import BodyId, Poses


@dataclass(frozen=True)
class BodyWarningConfig:
    """The thresholds above which a result has a warning."""

    # The camera may deviate from the given poses by the sum of these two. The first keeps noise on a
    # stationary camera from causing a warning, and the second does the same for drift on a moving one.
    prior_tolerance_m: float = 0.05
    prior_tolerance_per_extent: float = 0.3  # Metres per metre of the given trajectory's extent
    # Of all frames. Without it, one frame with a degenerate view would cause a warning.
    max_degenerate_fraction: float = 0.1


DEFAULT_BODY_WARNING_CONFIG = BodyWarningConfig()


def generate_body_warnings(
    recording: Recording,
    frames: Sequence[TrackingResult],
    world_from_camera: Poses,
    body_ids: Iterable[BodyId],
    config: BodyWarningConfig = DEFAULT_BODY_WARNING_CONFIG,
) -> Iterator[str]:
    """Yield a message for each problem in the input or the tracking."""
    yield from recording.notes
    if not recording.has_timestamps:
        yield NO_TIMESTAMPS_WARNING
    if lost_names := [name for name, frame in zip(recording.names, frames, strict=True) if frame.lost]:
        yield f"Frames in which camera tracking was lost: {len(lost_names)}. The first is {lost_names[0]}."
    if dropped_count := sum(frame.dropped for frame in frames):
        yield f"Frames dropped in real time, which repeat the previous result: {dropped_count}."
    if recording.poses is not None:
        prior_positions = recording.poses[:, :3, 3]
        deviation_m = np.linalg.norm(prior_positions - world_from_camera[:, :3, 3], axis=1).max()
        extent_m = np.ptp(prior_positions, axis=0).max()
        if deviation_m > config.prior_tolerance_m + config.prior_tolerance_per_extent * extent_m:
            yield f"The estimated camera position deviates by up to {deviation_m:.2f} m from the given poses."
    for body_id in (STATIC_BODY_ID, *body_ids):
        degenerate_count = sum(body_id in frame.unfixed for frame in frames)
        if degenerate_count / len(frames) > config.max_degenerate_fraction:
            name = "the camera" if body_id == STATIC_BODY_ID else f"body {body_id}"
            yield f"In {degenerate_count} frames, part of {name}'s motion is unobservable. See unfixed.csv."

"""All input checks, ordered so that each can rely on the previous ones."""

from concurrent.futures import Executor
from dataclasses import replace

from movesift.core.frame import check_depth_unit
from movesift.core.recording import Recording
from movesift.runtime.executors import ProgressCallback, WorkerPool, open_worker_pool
from movesift.validation.colour import validate_colour_registration
from movesift.validation.config import DEFAULT_VALIDATION_CONFIG, ValidationConfig
from movesift.validation.frames import validate_frames
from movesift.validation.poses import validate_given_poses
from movesift.validation.units import validate_length_unit


def check(
    recording: Recording,
    *,
    prior: bool = False,
    executor: Executor | None = None,
    progress: ProgressCallback | None = None,
) -> Recording:
    """Return the recording with its input errors repaired, and listed in its `notes`.

    `segment` and `find_bodies` both start with this.

    Args:
        prior: The poses are only a prior, as for `find_bodies`, so misaligned frames give only a warning.
        executor: Runs the checks of each frame.
        progress: Receives the progress of each stage.

    Raises:
        MovesiftError: The data shows an error, but does not determine its correction.
    """
    with open_worker_pool(executor, progress) as workers:
        return validate_recording(recording, workers, prior=prior)


def validate_recording(
    recording: Recording,
    workers: WorkerPool,
    *,
    prior: bool = False,
    config: ValidationConfig = DEFAULT_VALIDATION_CONFIG,
) -> Recording:
    """Run `check` on an open worker pool. A recording that is already validated is returned unchanged."""
    if recording.is_validated or not len(recording):
        return recording
    with workers.time_stage("Validation"):
        point_filter = recording.point_filter  # Its ranges are meaningless until units and poses are right.
        recording = validate_length_unit(replace(recording, point_filter=None), config.units)
        recording = validate_given_poses(recording, workers, prior=prior, config=config)
        if recording[0].depth is None:
            recording = validate_frames(replace(recording, point_filter=point_filter), workers, config.frames)
        else:
            any(map(check_depth_unit, recording))  # Stops at the first frame that has depth readings
            recording = validate_colour_registration(recording, config.colour)
            recording = replace(recording, point_filter=point_filter)
    return replace(recording, is_validated=True)

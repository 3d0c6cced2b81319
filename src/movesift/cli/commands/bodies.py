"""`movesift bodies`."""

import time
from pathlib import Path

import movesift
from movesift.cli.commands.job_steps import add_input_files, print_summary, print_warnings, validate_input
from movesift.cli.console import show_progress
from movesift.cli.options import (
    DEFAULT_INPUT_OPTIONS,
    DEFAULT_TRACKER_OPTIONS,
    InputOptions,
    OutputOption,
    TrackerOptions,
)
from movesift.core.presets import Preset


def track_bodies(
    input: Path,
    /,
    *,
    output: OutputOption,
    online: bool = False,
    real_time: bool = False,
    tracker_options: TrackerOptions = DEFAULT_TRACKER_OPTIONS,
    preset: Preset = "default",
    overwrite: bool = False,
    input_options: InputOptions = DEFAULT_INPUT_OPTIONS,
) -> None:
    """Segment RGB-D or depth video into rigid bodies, and track their poses and the camera's.

    Args:
        input: A ROS bag, a directory in the TUM layout, or one with depth/, cam_K.txt and optionally rgb/.
        output: The result directory.
        online: Use only past frames, as with a live camera.
        real_time: With --online: drop the frames that would arrive while the tracker is busy.
        preset: "paper" runs only the published method.
        overwrite: Replace an existing result.
    """
    start_time = time.perf_counter()
    with input_options.open_recording(input) as recording, show_progress() as progress:
        from movesift.api.body_files import check_bodies_output
        from movesift.report.bodies import summarise_bodies

        recording = add_input_files(recording, tracker_options.list_files())
        check_bodies_output(output, recording, overwrite=overwrite)
        arguments = tracker_options.load_arguments(recording)
        recording = validate_input(recording, progress, prior=True)
        motion = movesift.find_bodies(
            recording, preset=preset, online=online, real_time=real_time, **arguments, progress=progress
        )
        run = motion.save(output, overwrite=overwrite, progress=progress)
    print_warnings(motion.warnings[len(recording.notes) :])
    cues = "depth" if recording[0].colour is None else "depth and colour"
    print_summary(output, summarise_bodies(run), f"Tracking cues: {cues}.", start_time)

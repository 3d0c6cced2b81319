"""The steps that `segment` and `bodies` share."""

import shlex
import time
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import movesift
from movesift.cli.console import format_depth_scale, print_result, print_status
from movesift.runtime.executors import ProgressCallback

if TYPE_CHECKING:
    from movesift.core.recording import Recording


def add_input_files(recording: "Recording", files: Iterable[Path]) -> "Recording":
    """Return `recording` with more input files, which protects them from `--overwrite`."""
    return replace(recording, source=recording.source._replace(files=(*recording.source.files, *files)))


def validate_input(
    recording: "Recording",
    progress: ProgressCallback,
    *,
    prior: bool = False,
    executor: Executor | None = None,
) -> "Recording":
    """Return the validated recording. Its assumptions and repairs are printed before the job starts."""
    from movesift.validation.units import find_median_depth, get_depth_scale

    recording = movesift.check(recording, prior=prior, executor=executor, progress=progress)
    if len(recording) and recording[0].depth is not None:
        print_status(
            f"Depth scale: {format_depth_scale(get_depth_scale(recording), find_median_depth(recording))}."
        )
    print_warnings(recording.notes)
    return recording


def print_warnings(warnings: Iterable[str]) -> None:
    """Print each warning to stderr."""
    for warning in warnings:
        print_status(f"Warning: {warning}")


def print_summary(output_directory: Path, outcome: str, method: str, start_time: float) -> None:
    """Print the three lines that end a job. `start_time` is from `time.perf_counter`."""
    print_result(outcome)
    print_result(f"{method} Run time: {time.perf_counter() - start_time:.1f} s.")
    quoted_directory = shlex.quote(str(output_directory))
    print_result(f"Open {output_directory / 'report.html'}, or run: movesift edit {quoted_directory}")

"""Console output: results go to stdout, and status messages and progress to stderr."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from movesift.runtime.executors import ProgressCallback
from movesift.runtime.precompilation import watch_cache_misses


def print_result(text: str) -> None:
    """Print to stdout."""
    print(_sanitise_text(text), flush=True)


def print_status(text: str) -> None:
    """Print to stderr."""
    print(_sanitise_text(text), file=sys.stderr)


def format_depth_scale(depth_scale: float, median_depth_m: float) -> str:
    """Return the scale with the depth that it implies. Without poses, only the user can verify it."""
    return f"{depth_scale:g} units per metre, which makes the median depth {median_depth_m:.3g} m"


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar on a terminal, and otherwise logs each completed stage.

    A notice is printed if kernels must be compiled.
    """
    notice = "First run: compiling the kernels, which later runs reuse."
    with watch_cache_misses(lambda: print_status(notice)), _open_progress_display() as progress:
        yield progress


@contextmanager
def _open_progress_display() -> Iterator[ProgressCallback]:
    if not sys.stderr.isatty():
        yield _log_completed_stage
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task_id = bar.add_task("Starting", total=None)

        def update_bar(stage: str, completed_count: int, total_count: int) -> None:
            if completed_count == 1:
                bar.reset(task_id)
            bar.update(task_id, description=f"{stage:12}", completed=completed_count, total=total_count)

        yield update_bar


def _log_completed_stage(stage: str, completed_count: int, total_count: int) -> None:
    if completed_count == total_count:
        print_status(f"{stage}: {completed_count}/{total_count}")


def _sanitise_text(text: str) -> str:
    """A file name may contain undecodable bytes or terminal control characters."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)

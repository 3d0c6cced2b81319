"""Shared by all benchmarks: data set lookup, timing, process isolation and Markdown tables.

`dufomap_peer.py` imports this file, so it must run on Python 3.12 without movesift.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

type Row = Sequence[object]

# Runs the command and prints its peak memory, which on Linux only the process itself reports accurately.
_COMMAND_SCRIPT = """
from benchmarks.harness import read_peak_memory_mb
from movesift.cli.app import run
run()
print(read_peak_memory_mb())
"""


class Cost(NamedTuple):
    """The wall time and the peak resident memory of a run."""

    duration_s: float
    peak_memory_mb: float


def find_real_sets(names: Iterable[str]) -> dict[str, Path]:
    """Return the directory of each named data set that exists under $MOVESIFT_DATA."""
    root = os.environ.get("MOVESIFT_DATA")
    return {name: Path(root, name) for name in names if root and Path(root, name).is_dir()}


def read_peak_memory_mb() -> float:
    """Return the peak resident memory of this process, or NaN on a system without /proc."""
    status_path = Path("/proc/self/status")
    if not status_path.exists():
        return float("nan")
    return int(status_path.read_text().split("VmHWM:")[1].split()[0]) / 1024


def run_in_subprocess[*Arguments, Result](
    function: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call `function` in a new process, so that its memory and threads affect no other measurement."""
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def time_best_of[Result](function: Callable[[], Result], repeats: int) -> tuple[Result, float]:
    """Call `function` `repeats` times. Return its last result, and its minimum duration in seconds."""
    results: list[Result] = []
    durations = []
    for _ in range(repeats):
        results.clear()  # The previous result must not count towards the peak memory.
        start_time = time.perf_counter()
        results.append(function())
        durations.append(time.perf_counter() - start_time)
    return results[0], min(durations)


def measure_command(*arguments: object, repeats: int = 3, **environment: str) -> Cost:
    """Return the cost of `movesift ARGUMENTS`, including interpreter start-up and exit."""
    command = [sys.executable, "-c", _COMMAND_SCRIPT, *map(str, arguments)]
    process, duration_s = time_best_of(
        lambda: subprocess.run(command, env=os.environ | environment, capture_output=True, check=True),
        repeats,
    )
    return Cost(duration_s, float(process.stdout.split()[-1]))


def print_table(title: str, header: Sequence[str], rows: Iterable[Row]) -> None:
    """Print a Markdown table, flushing each row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)

"""`python -m benchmarks.speed [GROUP ...]`: the speed targets of `segment`. Requires Linux."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import movesift
from benchmarks.harness import (
    Row,
    find_real_sets,
    measure_command,
    print_table,
    run_in_subprocess,
    time_best_of,
)
from benchmarks.segment_peers import run_dufomap
from tests.support.real_sets import load_into_memory

DRIVES = ("pandaset", "street")
UPSCALING_FACTOR = 6  # From 640x360 pixels to 4K
CLUSTER_FRAME_COUNT = 1200
WARM_UP_FRAME_COUNT = 128  # Enough for each worker to get a task, and so load its kernels
STARTUP_FRAME_COUNT = 10  # Excluded from the 99th percentile of the latency


def get_set_directory(name: str) -> Path:
    if not (data_sets := find_real_sets([name])):
        sys.exit(f"The set {name} is missing. Set MOVESIFT_DATA to the directory of the real sets.")
    return data_sets[name]


@cache
def time_dufomap(name: str) -> float:
    return run_dufomap(load_into_memory(get_set_directory(name))[0])[1].duration_s


def time_library_call(name: str, pose_source: str) -> tuple[float, float]:
    """Return the seconds of the first `segment` in this process, and the minimum of the next three."""
    directory = get_set_directory(name)
    recording, _ = load_into_memory(directory)
    if pose_source == "GNSS":
        pose_path = directory.with_name(f"{name}-gnss-poses.txt")
        recording = replace(recording, poses=movesift.load(directory / "input", poses=pose_path).poses)
    elif pose_source == "no":
        recording = replace(recording, poses=None)
    first_s, best_s = (time_best_of(lambda: movesift.segment(recording), repeats)[1] for repeats in (1, 3))
    return first_s, best_s


def format_speedup(name: str, duration_s: float) -> str:
    return f"{time_dufomap(name) / duration_s:.1f}x ({duration_s:.2f} s against {time_dufomap(name):.1f} s)"


def measure_batch(scratch_directory: Path) -> Iterator[Row]:
    for name in DRIVES:
        arguments = (get_set_directory(name) / "input", "-o", scratch_directory / name, "--overwrite")
        command_s = measure_command("segment", *arguments, repeats=4).duration_s  # It also fills the cache.
        yield [f"the whole command, {name}", format_speedup(name, command_s), "4x"]
        first_s, best_s = run_in_subprocess(time_library_call, name, "given")
        yield [f"`segment`, {name}", format_speedup(name, best_s), "10x"]
        yield [f"extra time of the first call, {name}", f"{first_s - best_s:.2f} s", "1 s"]
    for name, pose_source in (("street", "GNSS"), ("street", "no"), ("pandaset", "no")):
        _, best_s = run_in_subprocess(time_library_call, name, pose_source)
        yield [f"`segment`, {name}, {pose_source} poses", format_speedup(name, best_s), "5x"]


def time_pushes(frames: list[movesift.Frame]) -> list[float]:
    """Return the duration of each `push` to a new `LiveSegmenter`, in seconds."""
    segmenter = movesift.LiveSegmenter()
    return [time_best_of(partial(segmenter.push, frame), repeats=1)[1] for frame in frames]


def measure_push(_: Path) -> Iterator[Row]:
    for name in ("junction", *DRIVES):
        frames = list(movesift.load(get_set_directory(name) / "input"))
        time_pushes(frames)  # It loads the kernels.
        durations_s = time_pushes(frames)
        median_s, p99_s = np.median(durations_s), np.quantile(durations_s[STARTUP_FRAME_COUNT:], 0.99)
        speedup = time_dufomap(name) / len(frames) / median_s
        yield [f"`push`, {name}", f"{speedup:.1f}x ({1000 * median_s:.1f} ms)", "8x"]
        yield [f"its 99th percentile over its median, {name}", f"{p99_s / median_s:.1f}x", "2.5x"]


def measure_first_run(scratch_directory: Path) -> Iterator[Row]:
    arguments = ("segment", get_set_directory("street") / "input", "--frames", ":20")
    cache_directory = str(scratch_directory / "kernels")
    cost = measure_command(
        *arguments, "-o", scratch_directory / "first", repeats=1, NUMBA_CACHE_DIR=cache_directory
    )
    yield ["first run with compilation, 20 scans", f"{cost.duration_s:.1f} s", "15 s"]


def measure_memory(scratch_directory: Path) -> Iterator[Row]:
    from movesift.io.images import write_image
    from movesift.simulation.depth_camera import DepthCamera
    from movesift.simulation.indoor_scenes import build_tabletop_scene

    (directory := scratch_directory / "4k" / "depth").mkdir(parents=True)
    recording = DepthCamera((640, 360)).record_scene(build_tabletop_scene(), 20).recording[::2]
    for frame in recording:
        depth_mm = np.kron(np.nan_to_num(1000 * frame.depth), np.ones((UPSCALING_FACTOR,) * 2))
        write_image(directory / f"{frame.name}.png", depth_mm.astype(np.uint16))
    intrinsics = ",".join(str(UPSCALING_FACTOR * value) for value in recording[0].intrinsics)
    arguments = (directory.parent, "-o", scratch_directory / "4k-result", "--intrinsics", intrinsics)
    cost = measure_command("segment", *arguments, repeats=1)
    yield ["peak memory, ten 4K depth frames", f"{cost.peak_memory_mb / 1024:.2f} GB", "2.2 GB"]


def measure_cluster(scratch_directory: Path) -> Iterator[Row]:
    """The serial share is that of the one-worker command's duration in which the worker does not compute."""
    import psutil

    from benchmarks.long import prepare_recording
    from tests.support.dask_cluster import start_dask_cluster

    input_directory = prepare_recording(scratch_directory, CLUSTER_FRAME_COUNT, is_driving=True)
    arguments = ("segment", input_directory, "-o", scratch_directory / "cluster", "--overwrite")
    durations_s, busy_shares = [], []
    for worker_count in (1, 2):
        with start_dask_cluster(worker_count) as (address, workers):
            run_command = partial(measure_command, *arguments, "--scheduler", address, repeats=1)
            run_command("--frames", f":{WARM_UP_FRAME_COUNT}")
            worker = psutil.Process(workers[0].pid)
            start_s = sum(worker.cpu_times()[:2])
            durations_s.append(run_command().duration_s)
            busy_shares.append((sum(worker.cpu_times()[:2]) - start_s) / durations_s[-1])
    one_s, two_s = durations_s
    yield [
        "the command on two workers against one",
        f"{one_s / two_s:.2f}x ({two_s:.1f} s against {one_s:.1f} s)",
        "1.7x",
    ]
    yield ["the client's serial share", f"{1 - busy_shares[0]:.0%}", "10%"]


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "batch": measure_batch,
    "push": measure_push,
    "first-run": measure_first_run,
    "memory": measure_memory,
    "cluster": measure_cluster,
}


def main(names: list[str]) -> None:
    if unknown_names := set(names) - set(GROUPS):
        sys.exit(f"Unknown groups: {', '.join(unknown_names)}. Choose from {', '.join(GROUPS)}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryDirectory() as scratch_directory:
        rows = (row for name in names or GROUPS for row in GROUPS[name](Path(scratch_directory)))
        print_table("Speed targets", ["measurement", "result", "target"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

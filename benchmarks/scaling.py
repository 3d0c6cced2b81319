"""`python -m benchmarks.scaling`: start-up time, speedup on two cores, and input size. Requires Linux."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

import movesift
from benchmarks.harness import Row, find_real_sets, measure_command, print_table, time_best_of
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_tabletop_scene
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, build_walking_person
from movesift.simulation.outdoor_scenes import build_crossing_scene

FUNCTION_NAME_BY_SET = {
    "junction": "segment",
    "street": "segment",
    "tabletop": "find_bodies",
    "desk-two-bodies": "find_bodies",
}
ROUND_COUNT = 12  # The first is a warm-up. The median of the others is robust to a shared host's drift.


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float


def time_python(*arguments: str) -> float:
    """Return the minimum duration of `python ARGUMENTS`, in seconds."""
    command = [sys.executable, *arguments]
    _, duration_s = time_best_of(lambda: subprocess.run(command, capture_output=True, check=True), repeats=5)
    return duration_s


def measure_startup(scratch_directory: Path) -> Iterator[Row]:
    movesift.simulate("street", frames=10, beams=16).save(scratch_directory / "segment")
    DepthCamera((160, 120)).record_scene(build_tabletop_scene(), 10).save(scratch_directory / "bodies")
    import_s = time_python("-c", "import numba, scipy.spatial")
    durations_s = {"import numba, scipy.spatial": import_s, "--help": time_python("-m", "movesift", "--help")}
    for command in ("segment", "bodies"):
        arguments = (scratch_directory / command / "input", "-o", scratch_directory / "out", "--overwrite")
        durations_s[f"{command}, ten small frames"] = measure_command(
            command, *arguments, repeats=5
        ).duration_s
    for name, duration_s in durations_s.items():
        yield [name, f"{duration_s:.2f}", f"{duration_s / import_s:.2f}"]


def time_on_cores(function_name: str, input_directory: Path, cores: list[int]) -> Timing:
    """Pin every thread of this process to `cores`, and time a movesift function, including its reading."""
    for task_directory in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(task_directory.name), cores)
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    getattr(movesift, function_name)(movesift.load(input_directory))
    return Timing(time.perf_counter() - wall_start, time.process_time() - cpu_start)


def measure_thread_speedup() -> Iterator[Row]:
    """Compare two cores with one. Two independent processes give the speedup that the host can deliver."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    context = get_context("spawn")
    for name, directory in find_real_sets(FUNCTION_NAME_BY_SET).items():
        time_call = partial(time_on_cores, FUNCTION_NAME_BY_SET[name], directory / "input")
        rounds = []
        with ProcessPoolExecutor(1, context) as primary, ProcessPoolExecutor(1, context) as secondary:
            for round_index in range(ROUND_COUNT):
                one_core_s = primary.submit(time_call, [cores[round_index % 2]]).result().wall_s
                two_cores_s, cpu_s = primary.submit(time_call, cores).result()
                futures = [primary.submit(time_call, cores[:1]), secondary.submit(time_call, cores[1:])]
                process_speedup = sum(one_core_s / future.result().wall_s for future in futures)
                rounds.append(
                    [one_core_s, two_cores_s, one_core_s / two_cores_s, cpu_s / two_cores_s, process_speedup]
                )
        medians = np.median(rounds[1:], axis=0)
        yield [FUNCTION_NAME_BY_SET[name], name, *(f"{median:.2f}" for median in medians)]


def measure_input_scaling() -> Iterator[Row]:
    lidar = SpinningLidar()
    dense_lidar = SpinningLidar(np.linspace(-22, 9, 102), column_count=3200)
    base_scene = build_crossing_scene(3, seed=11)
    crowd = [
        (build_walking_person, PlanarTrajectory([(0, x, y), (3, x + 4, y)]))
        for x in range(-30, 30, 4)
        for y in (-6, -4.5, 2, 4, 5)
    ]
    crowded_scene = replace(base_scene, moving_objects=[*base_scene.moving_objects, *crowd])
    cases = {
        "30 scans of 30,000 points, 8 moving objects": (lidar, base_scene, 30),
        "ten times the points": (dense_lidar, base_scene, 30),
        "ten times the frames": (SpinningLidar(frame_rate=100), base_scene, 300),
        "ten times the moving objects": (lidar, crowded_scene, 30),
    }
    baseline_s = None
    for name, (sensor, scene, frame_count) in cases.items():
        recording = sensor.record_scene(scene, frame_count).recording
        duration_s = time_best_of(partial(movesift.segment, recording), repeats=3)[1]
        baseline_s = baseline_s or duration_s
        yield [name, f"{duration_s:.2f}", f"{duration_s / baseline_s:.1f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        header = ["run", "seconds", "ratio to the imports"]
        print_table("Start-up", header, measure_startup(Path(scratch_directory)))
    header = ["call", "set", "1 core, s", "2 cores, s", "speedup", "cores in use", "speedup of 2 processes"]
    print_table("Threads", header, measure_thread_speedup())
    print_table("Scaling of segment", ["input", "seconds", "ratio to the first row"], measure_input_scaling())


if __name__ == "__main__":
    main()

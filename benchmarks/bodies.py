"""`python -m benchmarks.bodies [SET ...]`: accuracy, and speed against Open3D's and OpenCV's odometry."""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

import movesift
from benchmarks.bodies_peers import OdometryRun, run_open3d_odometry, run_opencv_odometry
from benchmarks.harness import (
    Row,
    find_real_sets,
    measure_command,
    print_table,
    read_peak_memory_mb,
    run_in_subprocess,
)
from movesift.io.images import read_mask
from movesift.io.trajectories import write_trajectory
from movesift.metrics.bodies import score_bodies, score_camera_trajectory
from movesift.simulation.depth_camera import DepthCamera
from tests.support.rgbd_scenes import SCENARIOS, SCENARIOS_BY_BODY_SIZE, simulate_scenario

ONLINE_SETS = ["tabletop", "desk-two-bodies", "bottle"]
REAL_SETS = [*ONLINE_SETS, "desk"]
TIMED_SETS = ["walking", "cube", "desk-two-bodies", "cup"]
METRICS = {  # The column heading, and the factor that converts the score to its unit
    "bodies": ("bodies", 1),
    "segment_accuracy": ("accuracy", 1),
    "count_error": ("count error", 1),
    "body_error_m": ("body mm", 1000),
    "body_error_m_p90": ("body p90 mm", 1000),
    "body_error_rad": ("body rad", 1),
    "camera_ate_m": ("camera mm", 1000),
    "camera_error_rad": ("camera rad", 1),
}
PAPER_METRICS = ("count_error", "segment_accuracy", "body_error_m", "body_error_rad")
WARM_UP_FRAME_COUNT = 30
ROUND_COUNT = 3

type OdometryMethod = Callable[[list[movesift.Frame]], OdometryRun]


class OdometryMeasurement(NamedTuple):
    median_ms: float
    p99_ms: float
    camera_scores: dict[str, float]


def list_modes(name: str, set_directory: Path) -> dict[str, dict[str, Any]]:
    """Return the keyword arguments of `find_bodies` to evaluate on a set, by row label."""
    modes: dict[str, dict[str, Any]] = {name: {}}
    if name in ONLINE_SETS:
        modes[f"{name} `--online`"] = {"online": True}
    if name in ("tabletop", "desk-two-bodies"):
        modes[f"{name} `--preset paper`"] = {"preset": "paper"}
    if name == "bottle":
        first_mask = read_mask(min(set_directory.glob("truth/masks/*")))
        modes[f"{name} `--online --seed`"] = {"online": True, "seed": first_mask}
    return modes


def score_accuracy(data_sets: dict[str, Path], output_directory: Path) -> Iterator[Row]:
    for name, directory in data_sets.items():
        for label, options in list_modes(name, directory).items():
            result = movesift.find_bodies(movesift.load(directory / "input"), **options)
            result.save(output_directory, overwrite=True)
            scores = score_bodies(output_directory, directory / "truth")
            cells = (
                f"{scores[metric] * factor:.3g}" if metric in scores else "-"
                for metric, (_, factor) in METRICS.items()
            )
            yield [label, *cells]


def run_tracker(frames: list[movesift.Frame], preset: Literal["default", "paper"] = "default") -> OdometryRun:
    """Time `BodyTracker.push` on each frame."""
    tracker = movesift.BodyTracker(preset=preset)
    poses, durations_s = [], []
    for frame in frames:
        start_time = time.perf_counter()
        poses.append(tracker.push(frame).camera)
        durations_s.append(time.perf_counter() - start_time)
    return OdometryRun(np.array(poses), durations_s)


def measure_odometry(
    run_method: OdometryMethod, set_directory: Path, output_directory: Path
) -> OdometryMeasurement:
    recording = movesift.load(set_directory / "input")
    frames = list(recording)
    run_method(frames[:WARM_UP_FRAME_COUNT])
    world_from_camera, durations_s = run_method(frames)
    write_trajectory(output_directory / "trajectories" / "camera.txt", recording.times, world_from_camera)
    scores = score_camera_trajectory(output_directory, set_directory / "truth", recording.times)
    median_ms, p99_ms = 1000 * np.quantile(durations_s, [0.5, 0.99])
    return OdometryMeasurement(median_ms, p99_ms, scores)


def compare_with_odometry(data_sets: dict[str, Path], scratch_directory: Path) -> Iterator[Row]:
    """Alternate the methods, since the machine's speed drifts, and report the fastest round of each."""
    for name, directory in data_sets.items():
        methods: dict[str, OdometryMethod] = {"Open3D": run_open3d_odometry, "`push`": run_tracker}
        if name == "desk-two-bodies":
            methods["`push`, the paper's preset"] = partial(run_tracker, preset="paper")
            methods["OpenCV"] = run_opencv_odometry
        arguments = ("bodies", directory / "input", "-o", scratch_directory / "out", "--overwrite")
        measurements, command_durations_s = defaultdict(list), []
        for _ in range(ROUND_COUNT):
            for label, method in methods.items():
                measurements[label].append(
                    run_in_subprocess(measure_odometry, method, directory, scratch_directory)
                )
            command_durations_s.append(measure_command(*arguments, repeats=1).duration_s)
        fastest = {label: min(runs, key=attrgetter("median_ms")) for label, runs in measurements.items()}
        open3d_ms = fastest["Open3D"].median_ms
        for label, (median_ms, p99_ms, scores) in fastest.items():
            errors = f"{1000 * scores['camera_ate_m']:.3g}", f"{scores['camera_error_rad']:.3f}"
            yield [name, label, f"{median_ms:.0f}", f"{p99_ms:.0f}", f"{median_ms / open3d_ms:.2f}", *errors]
        mean_ms = 1000 * min(command_durations_s) / len(movesift.load(directory / "input"))
        yield [name, "the whole command", f"{mean_ms:.0f}", "", f"{mean_ms / open3d_ms:.2f}", "", ""]


def measure_tracker_scaling() -> Iterator[Row]:
    """Vary the number of bodies and the image size, at a constant vertical field of view."""
    full_scene = SCENARIOS["five-bodies"].scene
    baseline_s = None
    for body_count, width, height in ((2, 640, 480), (5, 640, 480), (2, 1280, 720)):
        focal_length = 0.82 * (4 / 3) * height / width
        camera = DepthCamera((width, height), (focal_length, focal_length))
        scene = replace(full_scene, moving_objects=full_scene.moving_objects[:body_count])
        frames = list(camera.record_scene(scene, 60).recording)
        median_s = np.median(np.min([run_tracker(frames).durations_s for _ in range(3)], axis=0))
        baseline_s = baseline_s or median_s
        yield [body_count, f"{width}x{height}", f"{1000 * median_s:.1f}", f"{median_s / baseline_s:.2f}"]


def reproduce_paper_table(scratch_directory: Path) -> Iterator[Row]:
    """Score all frames, and in parentheses real time, where a dropped frame repeats the last result."""
    output_directory = scratch_directory / "out"
    for body_size, (scene, frame_count, camera, _) in SCENARIOS_BY_BODY_SIZE.items():
        set_directory = scratch_directory / body_size
        camera.record_scene(scene, frame_count).save(set_directory)
        stored_recording = movesift.load(set_directory / "input")
        recording = replace(movesift.Recording.from_frames(stored_recording), names=stored_recording.names)
        for preset in ("paper", "default"):
            scores, drop_rates = {}, {}
            for real_time in (False, True):
                result = movesift.find_bodies(recording, preset=preset, online=True, real_time=real_time)
                result.save(output_directory, overwrite=True)
                scores[real_time] = score_bodies(output_directory, set_directory / "truth")
                drop_rates[real_time] = np.mean([frame.dropped for frame in result.frames])
            durations_ms = 1000 * np.array(run_tracker(list(recording), preset).durations_s)
            yield [
                body_size,
                preset,
                f"{durations_ms.mean():.0f} ± {durations_ms.std():.0f}",
                *(f"{scores[False][metric]:g} ({scores[True][metric]:g})" for metric in PAPER_METRICS),
                f"{drop_rates[True]:.0%}",
            ]


def measure_long_run(set_directory: Path, frame_count: int, output_directory: Path) -> Row:
    """Track a set that is played alternately forwards and backwards for `frame_count` frames."""
    source = movesift.load(set_directory / "input")
    start_time = time.perf_counter()
    source_indices = np.resize(np.r_[0 : len(source), len(source) - 2 : 0 : -1], frame_count)
    recording = replace(
        source,
        readers=[source.readers[index] for index in source_indices],
        names=[f"{index:06d}" for index in range(frame_count)],
        times=np.arange(frame_count) / 30,
    )
    result = movesift.find_bodies(recording)
    result.save(output_directory, overwrite=True)
    mean_ms = 1000 * (time.perf_counter() - start_time) / frame_count
    return [frame_count, len(result.bodies), f"{mean_ms:.0f}", f"{read_peak_memory_mb():.0f}"]


def prepare_data_sets(names: list[str], scratch_directory: Path) -> dict[str, Path]:
    """Return the directories of the named sets, or of all if `names` is empty. Simulated ones are written."""
    data_sets = find_real_sets(name for name in REAL_SETS if name in names or not names)
    for name in SCENARIOS:
        if name in names or not names:
            data_sets[name] = scratch_directory / name
            simulate_scenario(name).save(data_sets[name])
    return data_sets


def main(names: list[str]) -> None:
    if unknown_names := set(names) - {*REAL_SETS, *TIMED_SETS, *SCENARIOS}:
        sys.exit(f"Unknown sets: {', '.join(unknown_names)}.")
    with tempfile.TemporaryDirectory() as temporary_path:
        scratch_directory = Path(temporary_path)
        output_directory = scratch_directory / "out"
        data_sets = prepare_data_sets(names, scratch_directory)
        header = ["set", *(heading for heading, _ in METRICS.values())]
        print_table("Accuracy", header, score_accuracy(data_sets, output_directory))

        timed_sets = find_real_sets(name for name in TIMED_SETS if name in names or not names)
        header = ["set", "method", "ms per frame", "p99 ms", "ratio to Open3D", "camera mm", "camera rad"]
        print_table("Odometry baselines", header, compare_with_odometry(timed_sets, scratch_directory))
        if not names:
            header = ["bodies", "image", "ms per frame", "ratio to the first row"]
            print_table("Scaling", header, measure_tracker_scaling())
            header = ["bodies", "method", "ms", "count error", "accuracy", "metres", "radians", "dropped"]
            print_table("The paper's table", header, reproduce_paper_table(scratch_directory))
        if directory := data_sets.get("tabletop"):
            rows = (
                run_in_subprocess(measure_long_run, directory, frame_count, output_directory)
                for frame_count in (200, 2000)
            )
            print_table("Long runs of tabletop", ["frames", "bodies", "ms per frame", "peak MB"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])

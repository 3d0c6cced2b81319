"""`python -m benchmarks.long [DIRECTORY]`: thousands of scans.

DIRECTORY caches the simulated input between runs.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import movesift
from benchmarks.harness import Row, measure_command, print_table
from movesift.geometry.poses import make_pose
from movesift.io.clouds.kitti import read_labels, write_labels, write_scan
from movesift.metrics.points import score_moving_points
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import (
    MovingObject,
    PlanarTrajectory,
    Scene,
    StationaryTrajectory,
    Trajectory,
    build_car,
    build_lorry,
    build_walking_person,
)
from movesift.simulation.outdoor_scenes import GROUND_PLANE, build_roadside

LIDAR = SpinningLidar(np.linspace(-24, 2, 64), column_count=2000)
PERIOD_FRAMES, PERIOD_M = 120, 120.0  # The road and its traffic are periodic in time and along x.
VEHICLES = [  # The factory, the initial x and y, and the displacement per period in multiples of PERIOD_M
    (build_car, 15, 0, 1),
    (build_lorry, 60, 3.4, -1),
    (build_car, 110, 3.4, -1),
    (build_car, 40, -3.4, 2),
]
SCORED_FRAME_STRIDE = 7


def build_periodic_scene(*, is_driving: bool) -> Scene:
    """Return one period of the road, with a sensor that drives at 10 m/s or is fixed at the kerb."""
    period_s = PERIOD_FRAMES / LIDAR.frame_rate
    _ground_plane, *roadside = build_roadside(0, PERIOD_M, seed=5)
    solids = [
        solid.with_parent_pose(make_pose((PERIOD_M * tile, 0, 0)))
        for tile in (-1, 0, 1)
        for solid in roadside
    ]
    moving_objects: list[MovingObject] = []
    for build_vehicle, x, y, tile_shift in VEHICLES:
        for tile in range(-3, 4):
            waypoints = [(0, x + PERIOD_M * tile, y), (period_s, x + PERIOD_M * (tile + tile_shift), y)]
            moving_objects.append((build_vehicle, PlanarTrajectory(waypoints)))
    for x in np.arange(-PERIOD_M + 8, 2 * PERIOD_M, 40).tolist():
        round_trip = PlanarTrajectory([(0, x, 9.2), (period_s / 2, x + 7, 9.2), (period_s, x, 9.2)])
        moving_objects.append((build_walking_person, round_trip))
    sensor_trajectory: Trajectory = (
        PlanarTrajectory([(-1, -10, 0), (period_s + 1, PERIOD_M + 10, 0)])
        if is_driving
        else StationaryTrajectory(20, -8.6)
    )
    return Scene([GROUND_PLANE, *solids], moving_objects, sensor_trajectory)


def prepare_period(cache_directory: Path, *, is_driving: bool) -> Path:
    """Return a directory with the scans and labels of one period. They are simulated if it is missing."""
    directory = cache_directory / ("driving" if is_driving else "fixed")
    if not directory.exists():
        simulation = LIDAR.record_scene(build_periodic_scene(is_driving=is_driving), PERIOD_FRAMES)
        write_labels(directory, simulation.recording.names, simulation.compute_labels())
        for frame in simulation.recording:
            write_scan(directory / f"{frame.name}.bin", frame.points)
    return directory


def prepare_recording(cache_directory: Path, frame_count: int, *, is_driving: bool) -> Path:
    """Return a recording of `frame_count` scans, which are symbolic links to those of one period."""
    period_directory = prepare_period(cache_directory, is_driving=is_driving)
    directory = cache_directory / f"{period_directory.name}-{frame_count}"
    if not directory.exists():
        (directory / "velodyne").mkdir(parents=True)
        pose_rows = []
        for index in range(frame_count):
            link_path = directory / "velodyne" / f"{index:06d}.bin"
            link_path.symlink_to(period_directory / f"{index % PERIOD_FRAMES:06d}.bin")
            x = index * PERIOD_M / PERIOD_FRAMES if is_driving else 0
            pose_rows.append(make_pose((x, 0, LIDAR.mount_height))[:3].ravel())
        np.savetxt(directory / "poses.txt", pose_rows)
        np.savetxt(directory / "times.txt", np.arange(frame_count) / LIDAR.frame_rate)
    return directory


def compute_iou(result_directory: Path, period_directory: Path, frame_count: int) -> float:
    result = movesift.load_result(result_directory)
    frame_indices = range(0, frame_count, SCORED_FRAME_STRIDE)
    true_labels = [
        read_labels(period_directory / f"{index % PERIOD_FRAMES:06d}.label") for index in frame_indices
    ]
    return score_moving_points([result.moving[index] for index in frame_indices], true_labels)["iou"]


def measure_long_runs(cache_directory: Path) -> Iterator[Row]:
    output_directory = cache_directory / "out"
    for is_driving in (True, False):
        period_directory = prepare_period(cache_directory, is_driving=is_driving)
        baseline_ms = None
        for frame_count in (300, 3000):
            input_directory = prepare_recording(cache_directory, frame_count, is_driving=is_driving)
            cost = measure_command(
                "segment", input_directory, "-o", output_directory, "--overwrite", repeats=1
            )
            mean_ms = 1000 * cost.duration_s / frame_count
            baseline_ms = baseline_ms or mean_ms
            yield [
                input_directory.name,
                f"{compute_iou(output_directory, period_directory, frame_count):.4f}",
                f"{mean_ms:.1f}",
                f"{mean_ms / baseline_ms:.2f}",
                f"{cost.peak_memory_mb:.0f}",
            ]


def main(cache_directory: Path) -> None:
    header = ["scans", "IoU", "ms per scan", "ratio to 300 scans", "peak MB"]
    print_table("Long runs", header, measure_long_runs(cache_directory))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_directory:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch_directory))

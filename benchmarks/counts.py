"""`python -m benchmarks.counts`: the error of line counts in simulated traffic and crowds."""

from collections.abc import Iterator, Sequence

import numpy as np

import movesift
from benchmarks.harness import Row, print_table
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import Scene
from tests.support.counting_scenes import (
    HALL_LINES,
    ROAD_FRAME_COUNTS,
    ROAD_LINES,
    build_road_scene,
    count_hidden_crossings,
    count_true_crossings,
)
from tests.support.crowd_scenes import build_hall_scene, simulate_hall

SEEDS = range(70, 76)


def score_counts(scene: Scene, simulation: CloudSimulation, lines: Sequence[tuple[float, ...]]) -> Row:
    """Return the true, the hidden and the counted total, and the absolute error over lines and directions."""
    expected = np.array([count_true_crossings(scene, simulation.recording.times, line) for line in lines])
    counts = movesift.count_tracks(movesift.segment(simulation.recording), lines=lines)
    actual = np.array([(line.forward, line.backward) for line in counts.lines])
    hidden_count = sum(count_hidden_crossings(scene, simulation, line) for line in lines)
    return expected.sum(), hidden_count, actual.sum(), np.abs(actual - expected).sum()


def score_cases() -> Iterator[Row]:
    """Yield a row for each scene and seed."""
    for seed in SEEDS:
        for lane_count, frame_count in ROAD_FRAME_COUNTS.items():
            scene = build_road_scene(lane_count, seed)
            simulation = SpinningLidar(mount_height=(1.8, 4)[seed % 2]).record_scene(scene, frame_count, seed)
            yield f"{lane_count} lanes", seed, *score_counts(scene, simulation, ROAD_LINES)
        yield (
            "hall",
            seed,
            *score_counts(build_hall_scene(50, 60, seed), simulate_hall(50, 60, seed), HALL_LINES),
        )


if __name__ == "__main__":
    print_table("Counts", ["scene", "seed", "true", "hidden", "counted", "absolute error"], score_cases())

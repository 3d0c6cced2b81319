"""`python -m benchmarks.scanners`: default settings on every type of scanner, without input poses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import movesift
from benchmarks.harness import Row, find_real_sets, print_table, time_best_of
from benchmarks.segment import run_movesift
from benchmarks.segment_peers import run_dufomap
from movesift.geometry.poses import make_pose
from movesift.metrics.points import score_moving_points
from movesift.runtime.arrays import IntArray
from movesift.simulation.cloud_simulation import perturb_recording
from movesift.simulation.structured_light import StructuredLightScanner
from tests.support.cloud_scenes import SCENES
from tests.support.real_sets import load_into_memory

REAL_SETS = ["street", "parked", "bridge", "crowd", "office", "desk", "desk-two-bodies", "tabletop"]


class Case(NamedTuple):
    name: str
    recording: movesift.Recording
    true_labels: list[IntArray]


def load_real_cases(data_sets: dict[str, Path]) -> Iterator[Case]:
    for name, directory in data_sets.items():
        recording, true_labels = load_into_memory(directory)
        if name == "bridge":
            for perturbation, percent in (("noise", 1), ("noise", 4), ("shake", 2)):
                perturbed = perturb_recording(recording, **{perturbation: percent})
                yield Case(f"bridge, {percent}% {perturbation}", perturbed, true_labels)
        else:
            yield Case(name, replace(recording, poses=None), true_labels)


def simulate_cases() -> Iterator[Case]:
    for name, simulate_scene in SCENES.items():
        simulation = simulate_scene()
        yield Case(name, simulation.recording, simulation.compute_labels())


def score_cases(cases: Iterator[Case]) -> Iterator[Row]:
    for name, recording, true_labels in cases:
        result, duration_s = time_best_of(partial(movesift.segment, recording), repeats=1)
        scores = score_moving_points(result.moving, true_labels)
        iou_cell = f"{scores['iou']:.4f}" if scores["da"] else "-"
        yield [name, result.sensor, iou_cell, f"{scores['sa']:.4f}", f"{duration_s:.2f}"]


def compare_door_scene_with_dufomap() -> Iterator[Row]:
    """DUFOMap needs a viewpoint, so it gets the position of the single scanner. movesift does not."""
    one_scanner = movesift.simulate("door", sensor="scanner")
    two_scanners = movesift.simulate("door", sensor="two-scanners")
    world_from_scanner = make_pose(StructuredLightScanner.positions[0])
    scans = [(frame.points - world_from_scanner[:3, 3]).astype(np.float32) for frame in one_scanner.recording]
    posed_recording = movesift.Recording.from_arrays(scans, [world_from_scanner] * len(scans))
    dufomap_masks, dufomap_cost = run_dufomap(posed_recording, voxel_size_m=0.05, repeats=3)
    runs = [
        (1, "DUFOMap at 5 cm", one_scanner, dufomap_masks, dufomap_cost.duration_s),
        (1, "movesift", one_scanner, *time_best_of(partial(run_movesift, one_scanner.recording), repeats=3)),
        (
            2,
            "movesift",
            two_scanners,
            *time_best_of(partial(run_movesift, two_scanners.recording), repeats=3),
        ),
    ]
    for scanner_count, method, simulation, moving_masks, duration_s in runs:
        iou = score_moving_points(moving_masks, simulation.compute_labels())["iou"]
        speedup = dufomap_cost.duration_s / duration_s
        yield [scanner_count, method, f"{iou:.4f}", f"{duration_s:.2f}", f"{speedup:.1f}x"]


def main() -> None:
    run_movesift(movesift.simulate("circle", shake=2).recording)  # Warm-up, which loads the kernels
    header = ["recording", "detected sensor motion", "IoU", "SA", "seconds"]
    print_table("Test sets", header, score_cases(load_real_cases(find_real_sets(REAL_SETS))))
    print_table("Simulated", header, score_cases(simulate_cases()))
    header = ["scanners", "method", "IoU", "seconds", "speedup"]
    print_table("The door scene", header, compare_door_scene_with_dufomap())


if __name__ == "__main__":
    main()

"""`python -m benchmarks.segment [SET ...]`: accuracy against DUFOMap and a nearest-neighbour baseline."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import movesift
from benchmarks.harness import (
    Row,
    find_real_sets,
    print_table,
)
from benchmarks.segment_peers import run_dufomap, segment_by_nearest_neighbour
from movesift.metrics.points import score_moving_points
from movesift.runtime.arrays import BoolArray
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.outdoor_scenes import build_street_scene
from tests.support.measures import compute_surface_iou, subsample_beams
from tests.support.real_sets import load_into_memory

REAL_SETS = ["pandaset", "junction", "street", "parked", "bridge"]
SIMULATED_SETS = {  # The sensor, and its speed in m/s
    "sim-16-beams": (SpinningLidar(np.linspace(-15, 15, 16), column_count=1800), 6),
    "sim-64-beams-5-hz": (
        SpinningLidar(np.linspace(-24, 2, 64), column_count=2000, frame_rate=5, has_motion_distortion=True),
        10,
    ),
    "sim-motorway": (SpinningLidar(np.linspace(-25, 15, 40), column_count=1500), 25),
}
SIMULATED_DURATION_S = 6
STAGE_SWITCHES = ("see_through", "pooling", "tracking", "field", "refinement")  # Fields of `Settings`


def run_movesift(recording: movesift.Recording, **settings: Any) -> list[BoolArray]:
    """Return the moving mask of each frame."""
    return list(movesift.segment(recording, movesift.Settings(**settings)).moving)


def get_metric(name: str) -> str:
    """Nothing moves in "parked", so it has no IoU."""
    return "sa" if name == "parked" else "iou"


def compare_with_baselines(data_sets: dict[str, Path]) -> Iterator[Row]:
    for name, directory in data_sets.items():
        recording, true_labels = load_into_memory(directory)
        has_viewpoint = name != "bridge"
        results = [
            run_movesift(recording),
            run_dufomap(recording)[0] if has_viewpoint else None,
            segment_by_nearest_neighbour(recording, radius_m=0.3 if has_viewpoint else 0.1),
        ]
        metric = get_metric(name)
        cells = (
            f"{score_moving_points(masks, true_labels)[metric]:.4f}" if masks else "-" for masks in results
        )
        yield [f"{name} ({metric})", *cells]


def ablate_stages(data_sets: dict[str, Path]) -> Iterator[Row]:
    for name, directory in data_sets.items():
        recording, true_labels = load_into_memory(directory)
        metric = get_metric(name)
        scores = [
            score_moving_points(run_movesift(recording, **{switch: False}), true_labels)[metric]
            for switch in STAGE_SWITCHES
        ]
        yield [f"{name} ({metric})", *(f"{score:.4f}" for score in scores)]


def score_subsampling_and_surface(data_sets: dict[str, Path]) -> Iterator[Row]:
    for name, directory in data_sets.items():
        if name == "parked":
            continue
        recording, true_labels = load_into_memory(directory)
        half_rate_iou = score_moving_points(run_movesift(recording[::2]), true_labels[::2])["iou"]
        quarter_beams_cell = "-"
        if name in ("junction", "street"):
            subsampled, subsampled_labels = subsample_beams(recording, true_labels)
            scores = score_moving_points(run_movesift(subsampled), subsampled_labels)
            quarter_beams_cell = f"{scores['iou']:.4f}"
        mesh_iou = compute_surface_iou(movesift.segment(recording))
        yield [name, f"{half_rate_iou:.4f}", quarter_beams_cell, f"{mesh_iou:.4f}"]


def prepare_data_sets(names: list[str], scratch_directory: Path) -> dict[str, Path]:
    """Return the directories of the named sets, or of all if `names` is empty. Simulated ones are written."""
    data_sets = find_real_sets(names or REAL_SETS)
    for name, (lidar, speed) in SIMULATED_SETS.items():
        if name in names or not names:
            data_sets[name] = scratch_directory / name
            scene = build_street_scene(SIMULATED_DURATION_S, speed, seed=speed)
            lidar.record_scene(scene, int(SIMULATED_DURATION_S * lidar.frame_rate)).save(data_sets[name])
    if not data_sets:
        sys.exit(f"No data set matches {names}. Set MOVESIFT_DATA to the directory of the real sets.")
    return data_sets


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch_directory:
        data_sets = prepare_data_sets(names, Path(scratch_directory))
        header = ["set", "movesift", "DUFOMap", "nearest neighbour"]
        print_table("Baselines", header, compare_with_baselines(data_sets))
        header = ["set", *(f"no {switch}" for switch in STAGE_SWITCHES)]
        print_table("Ablation", header, ablate_stages(data_sets))
        header = ["set", "IoU, every 2nd scan", "IoU, every 4th beam", "IoU of mesh interior and moving mask"]
        print_table("Subsampled input, and the surface", header, score_subsampling_and_surface(data_sets))


if __name__ == "__main__":
    main(sys.argv[1:])

"""`python -m benchmarks.poses`: the accuracy and the cost of `segment` with inexact poses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import movesift
from benchmarks.harness import Row, find_real_sets, print_table, time_best_of
from movesift.metrics.points import score_moving_points
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.pose_errors import PoseError
from tests.support.pose_scenes import simulate_drive, simulate_pose_error, simulate_second_pass
from tests.support.real_sets import GNSS_POSES_FILE, load_into_memory

ERROR_SCALES = (0.1, 0.3, 1, 3)
SEEDS = (1, 2, 3)


def compute_iou(simulation: CloudSimulation, *, repair: bool = True) -> float:
    """Return the moving IoU, which is 0 for a run that stops."""
    try:
        result = movesift.segment(replace(simulation.recording, repair=repair))
    except movesift.MovesiftError:
        return 0
    return score_moving_points(result.moving, simulation.compute_labels())["iou"]


def score_error_scales() -> Iterator[Row]:
    """Yield the IoU against the size of each kind of error: the mean over seeds, refined and not."""
    simulators = {kind.value: partial(simulate_pose_error, kind) for kind in PoseError}
    simulators["second pass"] = lambda scale, seed: simulate_second_pass(0.5 * scale, seed)
    for name, simulate in simulators.items():
        row = [name, f"{np.mean([compute_iou(simulate(0, seed)) for seed in SEEDS]):.3f}"]
        for scale in ERROR_SCALES:
            refined = np.mean([compute_iou(simulate(scale, seed)) for seed in SEEDS])
            unrefined = np.mean([compute_iou(simulate(scale, seed), repair=False) for seed in SEEDS])
            row.append(f"{refined:.3f} ({unrefined:.2f})")
        yield row


def score_real_sets() -> Iterator[Row]:
    """Yield accuracy, and the duration as a ratio to that of the same run without refinement."""
    for name, directory in find_real_sets(["street", "nuscenes", "pandaset", "tunnel"]).items():
        recording, truth = load_into_memory(directory)
        cases = {name: recording}
        if name == "street":
            gnss = movesift.load(directory / "input", poses=directory.parent / GNSS_POSES_FILE)
            cases["street, GNSS"] = recording.with_poses(gnss.poses)
        for label, case in cases.items():
            result, duration_s = time_best_of(partial(movesift.segment, case), 3)
            unrefined, unrefined_s = time_best_of(partial(movesift.segment, replace(case, repair=False)), 3)
            scores, before = (score_moving_points(run.moving, truth) for run in (result, unrefined))
            yield (
                label,
                result.poses_from,
                f"{scores['iou']:.4f} ({before['iou']:.2f})",
                f"{scores['sa']:.4f} ({before['sa']:.3f})",
                f"{duration_s / unrefined_s:.2f}",
            )


def main() -> None:
    movesift.segment(simulate_drive().recording)  # Warm-up, which loads the kernels
    header = ["recording", "poses", "IoU (unrefined)", "SA (unrefined)", "time ratio"]
    print_table("Test sets", header, score_real_sets())
    header = ["error", "exact", *(f"{scale:g}x" for scale in ERROR_SCALES)]
    print_table("Simulated drives: IoU (unrefined)", header, score_error_scales())


if __name__ == "__main__":
    main()

"""`python -m benchmarks.sofer [PICTURE]`: Table 1 and Figure 7 of Sofer et al., on simulated scenes."""

import multiprocessing
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

import movesift
from benchmarks.harness import Row, find_real_sets, print_table
from movesift import Paper, Recording, Settings
from movesift.metrics.points import score_moving_points
from movesift.runtime.arrays import BoolArray, FloatArray, IntArray
from movesift.simulation.cloud_simulation import CloudSimulation, perturb_recording
from tests.support.real_sets import load_into_memory
from tests.support.reference_svm import run_paper_method_on_libsvm


class Method(StrEnum):
    LIBSVM = "libSVM"
    PRESET = "preset"
    DEFAULT = "default"


class Run(NamedTuple):
    """Each frame's moving mask before and after refinement, and the duration of the run with refinement."""

    initial_masks: list[BoolArray]
    refined_masks: list[BoolArray]
    duration_s: float


LIBSVM_TIMEOUT_S = 150
METRICS = ("accuracy", "iou")
LINE_COLOURS = {Method.LIBSVM: "#777777", Method.PRESET: "#d55e00", Method.DEFAULT: "#0072b2"}
SWEEPS = {  # The paper's four panels: by parameter, the axis label and the values
    "noise": ("noise, % of the diagonal", (0, 0.5, 1, 2, 4)),
    "shake": ("shake, % of the diagonal", (0, 0.5, 1, 2, 4)),
    "share": ("share of points sampled", (0.01, 0.03, 0.1, 0.3, 1)),
    "k": ("frames between samples", (1, 5, 10, 15, 25)),
}


def run_libsvm(recording: Recording, paper: Paper) -> Run:
    start_time = time.perf_counter()
    initial_masks, *_, refined_masks = run_paper_method_on_libsvm(recording, paper)
    return Run(initial_masks, refined_masks, time.perf_counter() - start_time)


def run_movesift(recording: Recording, initial_settings: Settings, refined_settings: Settings) -> Run:
    initial_masks = list(movesift.segment(recording, initial_settings).moving)
    start_time = time.perf_counter()
    refined_masks = list(movesift.segment(recording, refined_settings).moving)
    return Run(initial_masks, refined_masks, time.perf_counter() - start_time)


def run_method(method: Method, recording: Recording, paper: Paper) -> Run | None:
    """Return the run, or None if libSVM exceeds `LIBSVM_TIMEOUT_S`."""
    match method:
        case Method.DEFAULT:
            return run_movesift(recording, Settings(refinement=False), Settings())
        case Method.PRESET:
            return run_movesift(
                recording, Settings(paper=replace(paper, refinements=0)), Settings(paper=paper)
            )
        case Method.LIBSVM:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                try:
                    return pool.apply_async(run_libsvm, (recording, paper)).get(LIBSVM_TIMEOUT_S)
                except multiprocessing.TimeoutError:
                    return None


def score_run(run: Run | None, true_labels: list[IntArray]) -> FloatArray:
    """Return (2, 2) scores: a row for each of `METRICS`, before and after refinement. NaN after a timeout."""
    if run is None:
        return np.full((len(METRICS), 2), np.nan)
    initial = score_moving_points(run.initial_masks, true_labels)
    refined = score_moving_points(run.refined_masks, true_labels)
    return np.array([[initial[metric], refined[metric]] for metric in METRICS])


def compute_mutual_iou(first_run: Run, second_run: Run) -> float:
    first, second = np.concatenate(first_run.refined_masks), np.concatenate(second_run.refined_masks)
    return (first & second).sum() / (first | second).sum()


def reproduce_table_1() -> Iterator[Row]:
    cases = [
        ("bridge, the test set", *load_into_memory(directory), 8)
        for directory in find_real_sets(["bridge"]).values()
    ]
    for scene, gamma in (("circle", 8), ("chair", 32), ("door", 32)):
        simulation = movesift.simulate(scene)
        cases.append((scene, simulation.recording, simulation.compute_labels(), gamma))
    for name, recording, true_labels, gamma in cases:
        point_count = sum(map(len, true_labels))
        runs = {method: run_method(method, recording, Paper(gamma=gamma)) for method in Method}
        for method, run in runs.items():
            score_cells = [f"{score:.4f}" if run else "-" for score in score_run(run, true_labels).ravel()]
            duration_cell = f"{run.duration_s:.2f}" if run else f"over {LIBSVM_TIMEOUT_S}"
            agreement_cell = "-"
            if method is Method.PRESET and run and (libsvm_run := runs[Method.LIBSVM]):
                agreement_cell = f"{compute_mutual_iou(run, libsvm_run):.3f}"
            yield [name, f"{point_count:,}", method, *score_cells, duration_cell, agreement_cell]


def score_sweep(method: Method, simulation: CloudSimulation, parameter: str) -> FloatArray:
    """Return (2, 2, V): the scores of `score_run` at each of the V values of a parameter in `SWEEPS`."""
    true_labels = simulation.compute_labels()
    _, values = SWEEPS[parameter]
    scores = []
    for value in values:
        option: dict[str, Any] = {parameter: value}
        if parameter in ("noise", "shake"):
            run = run_method(method, perturb_recording(simulation.recording, **option), Paper())
        else:
            run = run_method(method, simulation.recording, Paper(**option))
        scores.append(score_run(run, true_labels))
    return np.stack(scores, axis=-1)


def plot_figure_7(output_path: str) -> None:
    from matplotlib.figure import Figure

    simulation = movesift.simulate("circle")
    figure = Figure((14, 6.5), layout="constrained")
    axes_grid = figure.subplots(len(METRICS), len(SWEEPS), sharey="row", sharex="col")
    for (parameter, (axis_label, values)), axes_column in zip(SWEEPS.items(), axes_grid.T, strict=True):
        for method, colour in LINE_COLOURS.items():
            line_width = 4 if method is Method.LIBSVM else 1.5
            curves = score_sweep(method, simulation, parameter)
            for axes, (initial, refined) in zip(axes_column, curves, strict=True):
                axes.plot(values, initial, ":", color=colour, label=f"{method}, first")
                axes.plot(values, refined, "o-", color=colour, lw=line_width, label=f"{method}, refined")
        axes_column[-1].set(xlabel=axis_label, xscale="log" if parameter == "share" else "linear")
    axes_grid[0, 0].set_ylabel("accuracy")
    axes_grid[1, 0].set_ylabel("moving IoU")
    axes_grid[-1, -1].legend()
    figure.savefig(output_path, dpi=80)


def main(figure_path: str) -> None:
    header = ["scene", "points", "method", "accuracy, first", "refined", "IoU, first", "refined", "seconds"]
    print_table("Table 1", [*header, "IoU with libSVM"], reproduce_table_1())
    plot_figure_7(figure_path)
    print(f"\nWrote Figure 7 to {figure_path}.")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "figure-7.png")

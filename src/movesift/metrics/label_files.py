"""Scoring the `labels/` of a result directory."""

from pathlib import Path

from movesift.core.recording import Recording
from movesift.io.clouds.kitti import read_labels
from movesift.io.dataset_loader import load
from movesift.metrics.config import MetricsConfig
from movesift.metrics.objects import OmissionCallback, score_segmentation
from movesift.metrics.points import find_result_file, require_equal_shapes
from movesift.runtime.arrays import IntArray
from movesift.runtime.errors import MovesiftError


def score_label_files(
    result: Path,
    truth: Path,
    input_path: Path | None,
    config: MetricsConfig,
    report_omission: OmissionCallback,
) -> dict[str, float]:
    """Return the scores of `score_segmentation`.

    `input_path` defaults to `truth/../input`. If that default is unusable, the voxel scores are omitted.
    """
    truth_files = sorted(truth.glob("labels/*.label"))
    try:
        recording = _load_scored_frames(input_path or truth.resolve().parent / "input", truth_files)
    except MovesiftError as error:
        if input_path is not None:
            raise
        recording = None
        report_omission(f"Omitted ghosts_removed and map_preserved, which need the input (--input). {error}")
    labels = (_read_result_labels(result, truth, file) for file in truth_files)
    true_labels = map(read_labels, truth_files)
    return score_segmentation(recording, labels, true_labels, config, report_omission=report_omission)


def _read_result_labels(result: Path, truth: Path, truth_file: Path) -> IntArray:
    result_file = find_result_file(result, truth, truth_file)
    labels = read_labels(result_file)
    require_equal_shapes(labels, read_labels(truth_file), result_file)
    return labels


def _load_scored_frames(input_path: Path, truth_files: list[Path]) -> Recording:
    """Return the frame of each of `truth_files`. Raise unless each is readable, with one point per label."""
    recording = load(input_path)
    indices_by_name = {name: index for index, name in enumerate(recording.names)}
    for file in truth_files:
        if file.stem not in indices_by_name:
            raise MovesiftError(f"{input_path}: no frame {file.stem}, but the ground truth has this frame.")
        point_count, label_count = len(recording[indices_by_name[file.stem]].points), len(read_labels(file))
        if point_count != label_count:
            raise MovesiftError(
                f"{input_path}: frame {file.stem} has {point_count} points for {label_count} labels."
            )
    return recording.select_frames(indices_by_name[file.stem] for file in truth_files)

"""Per-point metrics of moving-object segmentation."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path

import numpy as np

from movesift.io.images import read_mask
from movesift.metrics.rounding import round_scores
from movesift.runtime.arrays import BoolArray, FloatArray, IntArray
from movesift.runtime.errors import MovesiftError

# SemanticKITTI class IDs, which are the low 16 bits of a label
_FIRST_PREDICTED_STATIC_ID = 1
_FIRST_TRUE_STATIC_ID = 2  # In the ground truth, 1 marks outliers, which are not scored.
OUTLIER_ID = 1
STATIC_ID = 9
FIRST_MOVING_ID = 251


class _PointClass(IntEnum):
    UNLABELLED = 0
    STATIC = 1
    MOVING = 2


def score_mask_files(result: Path, truth: Path) -> dict[str, float]:
    """Score the `masks/` of a result directory. Return the metrics of `score_moving_points`."""
    truth_files = sorted(truth.glob("masks/*.png"))
    if not truth_files:
        raise MovesiftError(
            f"{truth}: no labels/*.label or masks/*.png. Pass the ground-truth directory that contains them."
        )
    return _score_classes(_read_class_pairs(result, truth, truth_files))


def score_moving_points(moving: Iterable[BoolArray], truth: Iterable[IntArray]) -> dict[str, float]:
    """Score predictions in memory.

    Args:
        moving: For each frame, (N,) whether a point is predicted to move.
        truth: For each frame, (N,) SemanticKITTI labels.

    Returns:
        `accuracy`; `iou` of the moving class; `sa` and `da`, the recalls of the static and the moving
        class; and `aa`, their geometric mean.
    """
    return _score_classes(
        (_PointClass.STATIC.value + is_moving, _classify_labels(labels, _FIRST_TRUE_STATIC_ID))
        for is_moving, labels in zip(moving, truth, strict=True)
    )


def score_point_labels(label_pairs: Iterable[tuple[IntArray, IntArray]]) -> dict[str, float]:
    """Score each frame's (N,) predicted and true labels.

    Returns:
        The metrics of `score_moving_points`, and `semantic_kitti_iou`, for which a static point that is
        predicted as 0 is not a false positive.
    """
    confusion = _count_confusion(
        (
            _classify_labels(predicted, _FIRST_PREDICTED_STATIC_ID),
            _classify_labels(true, _FIRST_TRUE_STATIC_ID),
        )
        for predicted, true in label_pairs
    )
    union = confusion[_PointClass.MOVING].sum() + confusion[_PointClass.STATIC, _PointClass.MOVING]
    iou = confusion[_PointClass.MOVING, _PointClass.MOVING] / max(union, 1)
    return _score_confusion(confusion) | round_scores({"semantic_kitti_iou": iou})


def find_result_file(result: Path, truth: Path, truth_file: Path) -> Path:
    """Return the file in `result` that corresponds to `truth_file` in `truth`. Raise if it is missing."""
    result_file = result / truth_file.relative_to(truth)
    if not result_file.is_file():
        raise MovesiftError(
            f"{result_file}: missing, but the ground truth has this frame. "
            "Check that both belong to the same input and job."
        )
    return result_file


def require_equal_shapes(predicted: IntArray, true: IntArray, result_file: Path) -> None:
    """Raise unless `predicted`, from `result_file`, has the shape of `true`."""
    if predicted.shape != true.shape:
        raise MovesiftError(
            f"{result_file}: {predicted.size} labels for {true.size} in the ground truth. "
            "Check that both belong to the same input."
        )


def _classify_labels(labels: IntArray, first_static_id: int) -> IntArray:
    """Return the `_PointClass` of each SemanticKITTI label."""
    return np.digitize(labels & 0xFFFF, [first_static_id, FIRST_MOVING_ID])


def _read_class_pairs(
    result: Path, truth: Path, truth_files: list[Path]
) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield the predicted and the true classes of each frame."""
    for truth_file in truth_files:
        result_file = find_result_file(result, truth, truth_file)
        predicted = np.minimum(read_mask(result_file), _PointClass.MOVING.value)
        true = np.minimum(read_mask(truth_file), _PointClass.MOVING.value)
        require_equal_shapes(predicted, true, result_file)
        yield predicted, true


def _score_classes(class_pairs: Iterable[tuple[IntArray, IntArray]]) -> dict[str, float]:
    return _score_confusion(_count_confusion(class_pairs))


def _count_confusion(class_pairs: Iterable[tuple[IntArray, IntArray]]) -> FloatArray:
    class_count = len(_PointClass)
    confusion = np.zeros((class_count, class_count))  # True class by predicted class
    for predicted, true in class_pairs:
        cells = (class_count * true + predicted).ravel()
        confusion += np.bincount(cells, minlength=confusion.size).reshape(confusion.shape)
    return confusion


def _score_confusion(confusion: FloatArray) -> dict[str, float]:
    """A point without a true class is not scored. One without a predicted class is an error."""
    _, static_count, moving_count = confusion.sum(axis=1)
    _, correct_static_count, correct_moving_count = confusion.diagonal()
    if not static_count + moving_count:
        raise MovesiftError(
            "The ground truth has no scored point: all its labels are 0 or 1. Use SemanticKITTI class IDs."
        )
    static_recall = correct_static_count / max(static_count, 1)
    moving_recall = correct_moving_count / max(moving_count, 1)
    return round_scores(
        {
            "accuracy": (correct_static_count + correct_moving_count) / (static_count + moving_count),
            "iou": correct_moving_count / max(moving_count + static_count - correct_static_count, 1),
            "sa": static_recall,
            "da": moving_recall,
            "aa": np.sqrt(static_recall * moving_recall),
        }
    )

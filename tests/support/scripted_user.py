"""A simulated user of the editor, with access to the ground truth."""

from itertools import combinations, product

import numpy as np

from movesift import Box, Editor, Segmentation, edit
from movesift.geometry.poses import transform_points
from movesift.runtime.arrays import BoolArray, IntArray, Points, Vector

_BINS_PER_AXIS = 16


def find_best_box(points: Points, gains: IntArray) -> tuple[float, Vector, Vector]:
    """Return the sum and the corners of the box, on a coarse grid, with the largest sum of (N,) `gains`."""
    mislabelled_points = points[gains > 0] if (gains > 0).any() else points
    quantiles = np.quantile(mislabelled_points, np.linspace(0, 1, _BINS_PER_AXIS + 1), axis=0).T
    bin_edges = quantiles + np.linspace(-1e-4, 1e-4, _BINS_PER_AXIS + 1)
    sums = np.pad(np.histogramdd(points, bin_edges, weights=gains)[0], (1, 0)).cumsum(0).cumsum(1).cumsum(2)
    starts, stops = np.array(list(combinations(range(_BINS_PER_AXIS + 1), 2))).T
    for axis in range(3):
        sums = sums.take(stops, axis) - sums.take(starts, axis)
    best = list(np.unravel_index(sums.argmax(), sums.shape))
    return sums.max(), bin_edges[range(3), starts[best]], bin_edges[range(3), stops[best]]


def run_scripted_user(editor: Editor, object_ids: list[IntArray], edit_count: int = 10) -> list[int]:
    """Greedily apply the boxes that correct the most labels.

    Args:
        object_ids: The ground truth of each frame: 0 for a static point.

    Returns:
        The number of wrong labels at the start, and after each edit.
    """
    recording = editor.result().recording
    poses = recording.get_poses_or_identity()
    points = np.concatenate(
        [transform_points(pose, frame.points) for frame, pose in zip(recording, poses, strict=True)]
    )
    is_truly_moving = np.concatenate(object_ids) > 0
    frame_indices = np.repeat(range(len(object_ids)), list(map(len, object_ids)))
    times = recording.times
    frame_ranges = [(0, len(times) - 1), (0, len(times) // 2), (len(times) // 2, len(times) - 1)]

    is_moving = np.concatenate(list(editor.result().moving))
    error_counts = [int((is_moving != is_truly_moving).sum())]
    for _ in range(edit_count):
        candidates = []
        for new_value, (first, last) in product((False, True), frame_ranges):
            would_change = (is_moving != new_value) & (frame_indices >= first) & (frame_indices <= last)
            if would_change.any():
                gains = np.where(is_truly_moving[would_change] == new_value, 1, -1)
                gain, low, high = find_best_box(points[would_change], gains)
                label = "moving" if new_value else "static"
                candidates.append((gain, Box(low, high, label, times=(times[first], times[last]))))
        editor.apply(max(candidates, key=lambda candidate: candidate[0])[1])
        is_moving = np.concatenate(list(editor.result().moving))
        error_counts.append(int((is_moving != is_truly_moving).sum()))
    return error_counts


def answer_questions(editor: Editor, is_truly_moving: list[BoolArray], is_scored=None, question_count=10):
    """Answer each question with the true label of most of its points. No other knowledge is used.

    Args:
        is_truly_moving: For each frame, the ground truth of its rows.
        is_scored: For each frame, the rows that have a ground truth. By default all.

    Returns:
        The number of wrong labels at the start, and after each answer.
    """
    truth = np.concatenate(is_truly_moving)
    scored = np.concatenate(is_scored) if is_scored else np.ones(len(truth), bool)

    def get_moving_mask():
        return np.concatenate(list(editor.result().moving))

    is_moving = get_moving_mask()
    error_counts = [int(((is_moving != truth) & scored).sum())]
    while len(error_counts) <= question_count and (question := editor.question()):
        editor.apply(question.answered("static" if question.label == "moving" else "moving"))
        flipped = get_moving_mask()
        is_correct = (flipped == truth)[(flipped != is_moving) & scored]
        if 2 * is_correct.sum() > len(is_correct):
            is_moving = flipped
        else:
            editor.undo()
            editor.apply(question.answered(question.label))
        error_counts.append(int(((is_moving != truth) & scored).sum()))
    return error_counts


def measure_answer_effect(result: Segmentation, truth: list[IntArray]) -> float:
    """Return the fraction of the errors that ten answers remove, given each frame's ground-truth labels."""
    classes = [labels & 0xFFFF for labels in truth]
    with edit(result) as editor:
        error_counts = answer_questions(editor, [c >= 251 for c in classes], [c > 1 for c in classes])
    return 1 - error_counts[-1] / error_counts[0]

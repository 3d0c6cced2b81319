"""Metrics per object, per track and per map voxel, which near, dense objects cannot dominate."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import zip_longest

import numpy as np

from movesift.core.frame import Frame
from movesift.core.recording import Recording
from movesift.metrics.config import DEFAULT_METRICS_CONFIG, MetricsConfig
from movesift.metrics.map_voxels import MapVoxelAccumulator
from movesift.metrics.points import FIRST_MOVING_ID, OUTLIER_ID, STATIC_ID, score_point_labels
from movesift.metrics.rounding import round_scores
from movesift.runtime.arrays import IntArray
from movesift.runtime.errors import MovesiftError

type OmissionCallback = Callable[[str], None]  # Receives the names of omitted scores, with the reason.


def ignore_omission(message: str) -> None:
    """The default `OmissionCallback`."""


def score_segmentation(
    recording: Recording | None,
    labels: Iterable[IntArray],
    truth: Iterable[IntArray],
    config: MetricsConfig = DEFAULT_METRICS_CONFIG,
    *,
    report_omission: OmissionCallback = ignore_omission,
) -> dict[str, float]:
    """Return the point and object scores of docs/results.md, in one pass over the frames.

    Args:
        recording: The points and the poses for the voxel scores. None omits those scores.
        labels: For each frame, (N,) predicted labels: track ID << 16 | class ID.
        truth: For each frame, (N,) ground-truth labels: instance ID << 16 | class ID.
        config: The voxel size and the minimum object size.
        report_omission: Called for each score that the ground truth leaves undefined.
    """
    objects = _ObjectAccumulator()
    voxels = MapVoxelAccumulator(config.map_voxel_size_m)

    def accumulate_frames() -> Iterable[tuple[IntArray, IntArray]]:
        frame_count = 0
        for index, (predicted, true) in enumerate(zip_longest(labels, truth)):
            if predicted is None or true is None or np.shape(predicted) != np.shape(true):
                raise MovesiftError(
                    f"labels and truth differ in frame count or point count at frame {index}."
                )
            predicted, true = np.asarray(predicted, np.uint32), np.asarray(true, np.uint32)
            objects.add_frame(predicted, true)
            if recording is not None and index < len(recording):
                _add_frame_voxels(voxels, recording[index], predicted, true)
            frame_count += 1
            yield predicted, true
        if recording is not None and len(recording) != frame_count:
            raise MovesiftError(f"recording has {len(recording)} frames, but truth has {frame_count}.")

    scores = score_point_labels(accumulate_frames()) | voxels.compute_scores()
    if recording is not None:
        for name, content in (("ghosts_removed", "only moving points"), ("map_preserved", "a static point")):
            if name not in scores:
                report_omission(f"Omitted {name}: no voxel of the ground truth contains {content}.")
    scores |= objects.compute_scores(config.min_object_point_count)
    if "objects" not in scores:
        report_omission(
            "Omitted objects, object_recall and association: the ground truth has no instance ID with "
            f"{config.min_object_point_count} or more moving points."
        )
    return round_scores(scores)


def _add_frame_voxels(voxels: MapVoxelAccumulator, frame: Frame, predicted: IntArray, true: IntArray) -> None:
    if len(frame.points) != len(true):
        raise MovesiftError(f"Frame {frame.name} has {len(frame.points)} points for {len(true)} labels.")
    is_scored = (true & 0xFFFF > OUTLIER_ID) & np.isfinite(frame.points).all(axis=1)
    points = frame.points[is_scored].astype(float)
    if frame.pose is not None:
        points = points @ frame.pose[:3, :3].T + frame.pose[:3, 3]
    voxels.add_points(
        points, true[is_scored] & 0xFFFF < FIRST_MOVING_ID, predicted[is_scored] & 0xFFFF == STATIC_ID
    )


class _ObjectAccumulator:
    """Point counts by instance and track. The ID 0 means no instance, or no track."""

    def __init__(self) -> None:
        self._instance_sizes: Counter[int] = Counter()
        self._track_sizes: Counter[int] = Counter()
        self._overlaps: Counter[int] = Counter()  # Of points predicted as moving, by instance << 16 | track
        self._outlier_count = 0
        self._removed_outlier_count = 0

    def add_frame(self, predicted: IntArray, true: IntArray) -> None:
        """Add (N,) uint32 labels."""
        is_true_moving = true & 0xFFFF >= FIRST_MOVING_ID
        is_predicted_moving = (predicted & 0xFFFF >= FIRST_MOVING_ID) & (true & 0xFFFF > OUTLIER_ID)
        is_detected = is_true_moving & is_predicted_moving
        _count_values(self._instance_sizes, true[is_true_moving] >> 16)
        _count_values(self._track_sizes, predicted[is_predicted_moving] >> 16)
        _count_values(self._overlaps, true[is_detected] >> 16 << 16 | predicted[is_detected] >> 16)
        outlier_classes = predicted[true == OUTLIER_ID] & 0xFFFF
        self._outlier_count += len(outlier_classes)
        self._removed_outlier_count += int(np.count_nonzero(outlier_classes != STATIC_ID))

    def compute_scores(self, min_point_count: int) -> dict[str, float]:
        """Return the outlier and instance scores, if there are outliers and instances respectively."""
        scores: dict[str, float] = {}
        if self._outlier_count:
            scores["outliers_removed"] = self._removed_outlier_count / self._outlier_count
        sizes = {key: size for key, size in self._instance_sizes.items() if key and size >= min_point_count}
        if not sizes:
            return scores
        recall_sum = association_sum = 0.0
        for key, overlap in self._overlaps.items():
            instance_id, track_id = divmod(key, 1 << 16)
            if size := sizes.get(instance_id):
                recall_sum += overlap / size
                if track_id:
                    iou = overlap / (size + self._track_sizes[track_id] - overlap)
                    association_sum += iou * overlap / size
        return scores | {
            "objects": len(sizes),
            "object_recall": recall_sum / len(sizes),
            "association": association_sum / len(sizes),
        }


def _count_values(counter: Counter[int], values: IntArray) -> None:
    distinct_values, counts = np.unique(values, return_counts=True)
    counter.update(dict(zip(distinct_values.tolist(), counts.tolist(), strict=True)))

"""Stage 4: a label for each point of a frame, from its evidence, its tracks and the decision function."""

from functools import partial

import numpy as np

from movesift.geometry.points import find_group_members
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import NO_ROWS, FloatArray, Indices, Points, TrackIds
from movesift.runtime.jit import kernel
from movesift.segmentation.classifier import svm
from movesift.segmentation.classifier.config import DEFAULT_CLASSIFIER_CONFIG, ClassifierConfig
from movesift.segmentation.classifier.decision_function import DecisionFunction
from movesift.segmentation.classifier.training_samples import classify_samples
from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.tracking.cluster_labels import ClusterLabels, MotionClass


def label_points(
    scans: ScanLoader,
    model: svm.SvmModel,
    frame: ClusteredFrame,
    cluster_labels: ClusterLabels,
    config: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG,
    *,
    stray_indices: Indices = NO_ROWS,
) -> PointLabels:
    """Return the labels of a frame at full resolution.

    A point whose sample is static or moving inherits that class. The SVM classifies each other point at its
    own position, and a point that it labels moving joins the nearest track within one kernel radius.

    Args:
        stray_indices: The valid points that are outliers. Each is the only point of its sample.
    """
    scan = scans.load_scan(frame.frame_index)
    sample_classes = classify_samples(frame, cluster_labels)

    # An uncertain sample outside all clusters is static, unless support vectors raise its decision value.
    is_candidate = sample_classes != MotionClass.STATIC.value
    unclustered = np.flatnonzero(is_candidate & (frame.cluster_indices < 0))
    evaluate = partial(svm.evaluate_svm, model, with_gradients=False)
    is_candidate[unclustered] = evaluate(frame.points.take(unclustered, axis=0))[0] > svm.BIAS
    is_candidate[frame.sample_indices[stray_indices]] = False

    candidates = find_group_members(is_candidate, frame.sample_indices)
    sample_indices = frame.sample_indices[candidates]
    points = scan.points.take(candidates, axis=0)
    is_certain = sample_classes[sample_indices] == MotionClass.MOVING.value
    is_moving = is_certain.copy()
    is_moving[~is_certain] = evaluate(points.compress(~is_certain, axis=0))[0] > 0

    # The cluster index -1 selects the appended 0, which is no track.
    track_ids = np.append(cluster_labels.track_ids, np.int32(0))[frame.cluster_indices[sample_indices]]
    tracked_clusters = np.flatnonzero(cluster_labels.track_ids)
    assign_nearest_track(
        points,
        np.flatnonzero(is_moving & ~is_certain),
        frame.clusters.min_corners[tracked_clusters],
        frame.clusters.max_corners[tracked_clusters],
        cluster_labels.track_ids[tracked_clusters],
        config.kernel_radius_cells * scans.profile.cell_size,
        track_ids,
    )
    return PointLabels(
        row_count=scan.row_count,
        invalid_rows=scan.find_invalid_rows(),
        rows=scan.rows[candidates],
        points=points,
        is_moving=is_moving,
        is_certain=is_certain,
        track_ids=track_ids,
        ego_rows=scan.ego_rows,
        outlier_rows=np.sort(np.append(scan.outlier_rows, scan.rows[stray_indices])),
    )


def compute_confidences(labels: PointLabels, decision_function: DecisionFunction) -> FloatArray:
    """Return a float32 confidence for each of a frame's (N,) input rows.

    It is 1 where evidence, tracks or the user gave the label. Elsewhere it rises from 0.5 on the decision
    surface to 1 at the SVM's margin.
    """
    confidences = np.ones(labels.row_count, np.float32)
    uncertain_indices = np.flatnonzero(~labels.is_certain)
    margins = np.abs(decision_function.evaluate_points(labels.points[uncertain_indices]))
    confidences[labels.rows[uncertain_indices]] = 0.5 + np.minimum(margins, 1) / 2
    return confidences


@kernel
def assign_nearest_track(
    points: Points,
    point_indices: Indices,
    min_corners: Points,
    max_corners: Points,
    box_track_ids: TrackIds,
    max_distance: float,
    track_ids: TrackIds,
) -> None:
    """Assign points to the track of the nearest axis-aligned box, by Chebyshev distance.

    Args:
        points: (N, 3) in metres, in the same coordinate frame as the boxes.
        point_indices: The points to assign.
        min_corners: (B, 3) of the boxes.
        max_corners: (B, 3) of the boxes.
        box_track_ids: (B,)
        max_distance: In metres. A point with no box closer than this keeps its track ID.
        track_ids: (N,) modified in place.
    """
    for i in point_indices:
        min_distance = max_distance
        for box in range(len(box_track_ids)):
            distance = 0.0
            for axis in range(3):
                coordinate = points[i, axis]
                distance = max(
                    distance, min_corners[box, axis] - coordinate, coordinate - max_corners[box, axis]
                )
            if distance < min_distance:
                min_distance = distance
                track_ids[i] = box_track_ids[box]

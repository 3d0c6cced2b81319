"""Retraining the decision function on the points that an edit relabelled."""

import numpy as np

from movesift.geometry.points import compute_bounds, find_rows_in_box, select_spaced_indices
from movesift.geometry.voxels import compute_voxel_keys, dilate_voxels, find_voxels, select_first_per_voxel
from movesift.runtime.arrays import Indices, Points
from movesift.segmentation.classifier.decision_function import DecisionFunction
from movesift.segmentation.editing.config import EditingConfig
from movesift.segmentation.editing.label_store import LabelStore, PointFlag, has_flag


def retrain_on_relabelled_points(
    decision_function: DecisionFunction,
    label_store: LabelStore,
    relabelled_rows: dict[int, Indices],
    is_moving: bool,
    config: EditingConfig,
) -> DecisionFunction:
    """Return a decision function that agrees with an edit.

    Nearby points of the other class are anchors: they keep their margin, so the surface changes only locally.

    Args:
        label_store: With the edit applied.
        relabelled_rows: By frame index, the points whose label the edit changed.
        is_moving: Their new label.
    """
    points_by_frame = [
        label_store[index].points.take(rows, axis=0) for index, rows in relabelled_rows.items() if len(rows)
    ]
    if not points_by_frame:
        return decision_function
    cell_size = label_store.scans.profile.cell_size
    spacing = config.retraining_sample_spacing_cells * cell_size
    kernel_radius = decision_function.config.kernel_radius_cells * cell_size
    sign = 1 if is_moving else -1

    targets = _downsample_points(np.concatenate(points_by_frame), spacing)
    neighbours = _find_other_class_neighbours(label_store, targets, is_moving, kernel_radius, config)
    anchors = _downsample_points(neighbours, spacing)
    anchors = anchors[sign * decision_function.evaluate_points(anchors) < 0]
    is_target = np.arange(len(targets) + len(anchors)) < len(targets)
    return decision_function.retrain_with_samples(
        np.concatenate([targets, anchors]), np.where(is_target, sign, -sign), needs_full_margin=is_target
    )


def _find_other_class_neighbours(
    label_store: LabelStore, targets: Points, is_moving: bool, radius: float, config: EditingConfig
) -> Points:
    neighbourhood = dilate_voxels(compute_voxel_keys(targets, radius))
    min_corner, max_corner = compute_bounds(targets)
    neighbours = []
    for frame_index in select_spaced_indices(len(label_store), config.anchor_frame_count):
        points, flags, _ = label_store[frame_index]
        rows = find_rows_in_box(points, min_corner - radius, max_corner + radius)
        points = points[rows[has_flag(flags[rows], PointFlag.MOVING) != is_moving]]
        neighbours.append(points[find_voxels(neighbourhood, compute_voxel_keys(points, radius)) >= 0])
    return np.concatenate(neighbours)


def _downsample_points(points: Points, voxel_size: float) -> Points:
    return points[select_first_per_voxel(points, voxel_size)]

"""The compact objects of each frame, static or moving. An object is a cluster with its fragments."""

from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices
from movesift.runtime.jit import inline, kernel
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.tracking.detection_table import Box, Boxes, DetectionTable
from movesift.segmentation.tracking.object_config import GroupingConfig

NO_OBJECT = -1


class ObjectTable(NamedTuple):
    """O objects, in the order of the frames."""

    boxes: Boxes
    frame_indices: Indices  # (O,)
    sample_count: FloatArray  # (O,)
    motion_sum: FloatArray  # (O,)
    cluster_objects: Indices  # (C,) each cluster's object, or `NO_OBJECT` if it is too large or too high


def build_object_table(
    table: DetectionTable,
    clusters: ClusterStatistics,
    config: GroupingConfig,
    is_included: BoolArray | None = None,
) -> ObjectTable:
    """Join each compact cluster to the largest one that it touches, or that is on the same track.

    Args:
        is_included: (C,) the clusters to use instead of the compact ones.
    """
    sides = table.boxes[:, 1] - table.boxes[:, 0]
    is_compact = (sides[:, :2] < config.max_length_cells).all(axis=1) & (
        sides[:, 2] < config.max_height_cells
    )
    is_compact &= clusters.ground_clearance + sides[:, 2] < config.max_top_cells
    members = np.flatnonzero(is_compact | (table.track_ids > 0) if is_included is None else is_included)
    members = members[np.lexsort((-clusters.sample_count[members], table.frame_indices[members]))]

    boxes = np.empty((len(members), 2, 3), np.float32)
    first_clusters = np.empty(len(members), np.intp)
    cluster_objects = np.full(len(sides), NO_OBJECT, np.int32)
    count = _join_fragments(table, members, config, boxes, first_clusters, cluster_objects)
    sample_count, motion_sum = (
        np.bincount(cluster_objects[members], values[members], count).astype(np.float32)
        for values in (clusters.sample_count, clusters.motion_sum)
    )
    frame_indices = table.frame_indices[first_clusters[:count]]
    return ObjectTable(boxes[:count], frame_indices, sample_count, motion_sum, cluster_objects)


@inline
def _is_fragment(box: Box, object_box: Box, config: GroupingConfig) -> bool:
    for axis in range(3):
        gap = max(box[0, axis] - object_box[1, axis], object_box[0, axis] - box[1, axis])
        union_side = max(box[1, axis], object_box[1, axis]) - min(box[0, axis], object_box[0, axis])
        side = object_box[1, axis] - object_box[0, axis]
        if gap > config.max_gap_cells or union_side > max(
            config.max_union_cells, side + config.max_gap_cells
        ):
            return False
    return True


@kernel
def _join_fragments(
    table: DetectionTable,
    members: Indices,
    config: GroupingConfig,
    boxes: Boxes,
    first_clusters: Indices,
    cluster_objects: Indices,
) -> int:
    """`members` are by frame, and then by descending size. Returns the object count."""
    count = frame_start = 0
    for cluster in members:
        if count and table.frame_indices[cluster] != table.frame_indices[first_clusters[count - 1]]:
            frame_start = count
        box, track_id = table.boxes[cluster], table.track_ids[cluster]
        match = count
        for index in range(frame_start, count):
            if not track_id and (
                max(box[0, 0] - boxes[index, 1, 0], boxes[index, 0, 0] - box[1, 0]) > config.max_gap_cells
            ):
                continue
            other_id = table.track_ids[first_clusters[index]]
            if track_id == other_id if track_id and other_id else _is_fragment(box, boxes[index], config):
                match = index
                break
        is_new = match == count
        for axis in range(3):
            boxes[match, 0, axis] = box[0, axis] if is_new else min(boxes[match, 0, axis], box[0, axis])
            boxes[match, 1, axis] = box[1, axis] if is_new else max(boxes[match, 1, axis], box[1, axis])
        if is_new:
            first_clusters[count] = cluster
            count += 1
        cluster_objects[cluster] = match
    return count

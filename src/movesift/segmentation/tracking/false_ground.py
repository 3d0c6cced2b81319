"""Where no beam hits the road, the ground model takes a distant object's lowest points for the ground."""

import numpy as np

from movesift.preprocessing.downsampling import Layer
from movesift.runtime.arrays import Indices, Points, TrackIds
from movesift.runtime.jit import kernel
from movesift.segmentation.evidence.detection import NO_CLUSTER, ClusteredFrame
from movesift.segmentation.tracking.object_config import FalseGroundConfig


def attach_false_ground(
    frame: ClusteredFrame, track_ids: TrackIds, cell_size: float, config: FalseGroundConfig
) -> ClusteredFrame:
    """Add to each small tracked cluster the ground under it, unless that ground continues around it."""
    clusters = np.flatnonzero((track_ids > 0) & (frame.clusters.sample_count < config.max_sample_count))
    if not len(clusters):
        return frame
    samples = np.flatnonzero((frame.cluster_indices == NO_CLUSTER) & (frame.layers <= Layer.LOW.value))
    cluster_indices = frame.cluster_indices.copy()
    margins = config.footprint_margin_cells * cell_size, config.surround_margin_cells * cell_size
    corners = frame.clusters.min_corners, frame.clusters.max_corners
    _attach_samples(
        frame.points.take(samples, axis=0), samples, clusters, *corners, *margins, cluster_indices
    )
    return frame._replace(cluster_indices=cluster_indices)


@kernel
def _attach_samples(
    points: Points,
    samples: Indices,
    clusters: Indices,
    low: Points,
    high: Points,
    footprint_margin: float,
    surround_margin: float,
    cluster_indices: Indices,
) -> None:
    for cluster in clusters:
        min_x, max_x = low[cluster, 0] - surround_margin, high[cluster, 0] + surround_margin
        for is_attaching in (False, True):
            has_samples = is_continued = False
            for i in range(len(points)):
                if (points[i, 0] < min_x) | (points[i, 0] > max_x):
                    continue
                gap_x = max(low[cluster, 0] - points[i, 0], points[i, 0] - high[cluster, 0])
                gap = max(gap_x, low[cluster, 1] - points[i, 1], points[i, 1] - high[cluster, 1])
                if gap < footprint_margin:
                    has_samples = True
                    if is_attaching:
                        cluster_indices[samples[i]] = cluster
                elif gap < surround_margin:
                    is_continued = True
                    break
            if is_continued or not has_samples:
                break

"""Stage 1 for one frame, in batch and online alike: gather evidence, cluster the samples and pool it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from movesift.preprocessing.downsampling import Layer, Samples
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points
from movesift.segmentation.evidence.clustering import (
    ClusterStatistics,
    cluster_samples,
    normalise_point_spacing,
    summarise_clusters,
)
from movesift.segmentation.evidence.config import DEFAULT_EVIDENCE_CONFIG, ClusteringConfig, EvidenceConfig
from movesift.segmentation.evidence.references import ReferenceFrame
from movesift.segmentation.evidence.strategies import QueryScan
from movesift.segmentation.evidence.votes import Evidence

NO_CLUSTER = -1


class ClusteredFrame(NamedTuple):
    """A frame's S samples, and the clusters that they form."""

    frame_index: int
    sample_indices: Indices  # (V,) the sample of each valid point
    points: Points  # (S, 3) in the local frame
    layers: IntArray  # (S,) `Layer` values
    heights: FloatArray  # (S,) cells above the ground
    is_intermittent: BoolArray  # (S,) the position is often empty
    cluster_indices: Indices  # (S,) or `NO_CLUSTER`
    clusters: ClusterStatistics


class PackedClusters(NamedTuple):
    """What a `ClusteredFrame` adds to its samples, which is a tenth of its size."""

    intermittent_bits: NDArray[np.uint8]
    cluster_indices: Indices  # (S,) in the smallest type that holds them
    clusters: ClusterStatistics

    @classmethod
    def pack_clusters(
        cls, is_intermittent: BoolArray, cluster_indices: Indices, clusters: ClusterStatistics
    ) -> Self:
        """Pack these fields of a `ClusteredFrame`."""
        index_type = np.min_scalar_type(NO_CLUSTER - len(clusters.min_corners))
        return cls(np.packbits(is_intermittent), cluster_indices.astype(index_type), clusters)

    def unpack_frame(self, frame_index: int, samples: Samples) -> ClusteredFrame:
        """Combine these clusters with the `samples` that they were detected in."""
        is_intermittent = np.unpackbits(self.intermittent_bits, count=len(self.cluster_indices)).view(bool)
        return ClusteredFrame(
            frame_index, *samples, is_intermittent, self.cluster_indices.astype(np.int32), self.clusters
        )


def detect_clusters(
    scan: QueryScan, references: Sequence[ReferenceFrame], config: EvidenceConfig = DEFAULT_EVIDENCE_CONFIG
) -> tuple[PackedClusters, Evidence]:
    """Compare a scan with its references, and pool the evidence over each object.

    Args:
        references: In ascending order of frames, and built by the scan's strategy.

    Returns:
        The clusters, and the evidence on the samples that are in one, in the order of the samples.
    """
    samples = scan.samples
    indices, evidence = scan.strategy.gather_evidence(scan, references, config)

    is_object = _find_object_samples(samples.layers.take(indices), evidence, config.clustering)
    indices = indices.compress(is_object)
    evidence = evidence.select_samples(np.flatnonzero(is_object))
    points = samples.points.take(indices, axis=0)

    if config.pool_samples:
        normalised_points = normalise_point_spacing(
            points, scan.sensor_position, scan.strategy.profile, config.clustering, _compute_tilt_sine(scan)
        )
        object_clusters = cluster_samples(normalised_points, evidence, config.clustering)
    else:
        object_clusters = np.arange(len(indices), dtype=np.int32)
    clusters = summarise_clusters(points, samples.heights.take(indices), object_clusters, evidence)

    cluster_indices = np.full(len(samples.points), NO_CLUSTER, np.int32)
    cluster_indices[indices] = object_clusters
    is_intermittent = np.zeros(len(samples.points), bool)
    is_intermittent[indices] = evidence.is_intermittent
    return PackedClusters.pack_clusters(is_intermittent, cluster_indices, clusters), evidence


def _compute_tilt_sine(scan: QueryScan) -> float:
    pattern = scan.strategy.profile.scan_pattern
    if not pattern:
        return 0.0
    pole = scan.pose.local_from_sensor[:3, :3] @ pattern.viewpoint_from_sensor[2, :3]
    return float(np.hypot(pole[0], pole[1]))


def _find_object_samples(layers: IntArray, evidence: Evidence, config: ClusteringConfig) -> BoolArray:
    """A sample on or near the ground belongs to an object only if its own evidence shows motion."""
    min_scores = np.full(len(Layer), -np.inf, np.float32)
    min_scores[Layer.GROUND] = config.min_ground_score
    min_scores[Layer.LOW] = config.min_low_score
    return evidence.motion_score - evidence.static_score > min_scores.take(layers)

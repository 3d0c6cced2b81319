"""Several frames accumulated into one cloud, without the ground."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from movesift.geometry.graphs import label_components, sum_neighbourhoods
from movesift.geometry.points import select_spaced_indices
from movesift.geometry.voxels import compute_voxel_keys, find_adjacent_voxels, index_voxels
from movesift.preprocessing.downsampling import Layer
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Points
from movesift.runtime.executors import WorkerPool, map_cooperatively
from movesift.segmentation.evidence.clustering import normalise_point_spacing
from movesift.segmentation.evidence.config import ClusteringConfig
from movesift.segmentation.evidence.detection import ClusteredFrame, PackedClusters
from movesift.segmentation.tracking.cluster_labels import ClusterLabels
from movesift.segmentation.tracking.config import PropagationConfig


class TrackedFrames(Protocol):
    """The frames of a recording, each with the labels of its clusters."""

    @property
    def scans(self) -> ScanLoader: ...
    @property
    def packed_clusters(self) -> Sequence[PackedClusters]: ...
    @property
    def cluster_labels(self) -> Sequence[ClusterLabels]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> tuple[ClusteredFrame, ClusterLabels]: ...
    def map_selected_frames[Result](
        self,
        workers: WorkerPool,
        stage: str,
        function: Callable[[ClusteredFrame, ClusterLabels], Result],
        indices: Sequence[int],
    ) -> Iterator[Result]: ...


class AccumulatedCloud(NamedTuple):
    """N samples of several frames."""

    points: Points  # (N, 3) in the local frame
    normalised_points: FloatArray  # (N, 3) see `normalise_point_spacing`
    heights: FloatArray  # (N,) metres above the ground
    frame_indices: Indices  # (N,) among the accumulated frames
    is_intermittent: BoolArray  # (N,) its position is often empty, and so are those around it
    is_stable: BoolArray  # (N,) few samples around it are intermittent

    def select_samples(self, selection: BoolArray | Indices) -> AccumulatedCloud:
        """Return the samples that a (N,) mask or an array of indices selects."""
        rows = np.flatnonzero(selection) if selection.dtype == bool else selection
        return AccumulatedCloud._make(column.take(rows, axis=0) for column in self)

    def compute_component_labels(self) -> Indices:
        """Return the (N,) connected component of each sample."""
        table, voxel_indices, _ = index_voxels(compute_voxel_keys(self.normalised_points, 1))
        return label_components(find_adjacent_voxels(table), np.zeros(len(table.keys), bool))[voxel_indices]


class Accumulation(NamedTuple):
    """The samples of evenly spaced frames."""

    stationary: AccumulatedCloud
    components: Indices  # (N,) the connected component of each stationary sample
    translating: AccumulatedCloud


def accumulate_frames(
    frames: TrackedFrames, clustering: ClusteringConfig, config: PropagationConfig
) -> Accumulation:
    """Return the samples of `accumulated_frame_count` frames, by whether they are on a translating track."""
    scans = frames.scans
    indices = select_spaced_indices(len(frames), config.accumulated_frame_count)

    def split_frame(rank: int) -> list[AccumulatedCloud]:
        frame, labels = frames[indices[rank]]
        return [extract_samples(frame, rank, rows) for rows in split_elevated_samples(frame, labels)]

    def extract_samples(frame: ClusteredFrame, rank: int, rows: Indices) -> AccumulatedCloud:
        points = frame.points.take(rows, axis=0)
        is_intermittent = frame.is_intermittent.take(rows)
        return AccumulatedCloud(
            points,
            normalise_point_spacing(
                points, scans.get_sensor_position(indices[rank]), scans.profile, clustering
            ),
            frame.heights.take(rows) * scans.profile.cell_size,
            np.full(len(rows), rank, np.int32),
            is_intermittent,
            ~is_intermittent,
        )

    parts = map_cooperatively(split_frame, range(len(indices)))
    cloud, translating = map(concatenate_clouds, zip(*parts, strict=True))

    table, voxel_indices, _ = index_voxels(compute_voxel_keys(cloud.normalised_points, 1))
    edges = find_adjacent_voxels(table)
    voxel_count = len(table.keys)
    intermittent_counts, total_counts = (
        sum_neighbourhoods(edges, np.bincount(voxels, minlength=voxel_count))
        for voxels in (voxel_indices[cloud.is_intermittent], voxel_indices)
    )
    fractions = (intermittent_counts / total_counts).astype(np.float32).take(voxel_indices)
    cloud = cloud._replace(
        is_intermittent=cloud.is_intermittent & (fractions > config.min_intermittent_fraction),
        is_stable=fractions < config.min_intermittent_fraction / 2,
    )
    components = label_components(edges, np.zeros(voxel_count, bool)).take(voxel_indices)
    return Accumulation(cloud, components, translating)


def concatenate_clouds(clouds: Sequence[AccumulatedCloud]) -> AccumulatedCloud:
    """Return the samples of all `clouds`, in order."""
    return AccumulatedCloud(*map(np.concatenate, zip(*clouds, strict=True)))


def split_elevated_samples(frame: ClusteredFrame, labels: ClusterLabels) -> tuple[Indices, Indices]:
    """Return the samples above the ground that are on no translating track, and those that are on one."""
    is_translating = np.append(labels.is_translating, False).take(frame.cluster_indices)  # Last: `NO_CLUSTER`
    is_elevated = frame.layers >= Layer.ELEVATED.value
    return np.flatnonzero(is_elevated & ~is_translating), np.flatnonzero(is_elevated & is_translating)

"""All frames after stages 1 and 2. What a worker can recompute from a scan is not sent to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import AnyArray, BoolArray, FloatArray, Indices, LabelImage, LazySequence
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.evidence.detection import ClusteredFrame, PackedClusters
from movesift.segmentation.tracking.cluster_labels import ClusterLabels
from movesift.segmentation.tracking.object_config import DisplacementConfig, PersistenceConfig
from movesift.segmentation.tracking.persistence import (
    NO_OWNER,
    FrameVoxels,
    compute_persistence,
    extract_frame_voxels,
)
from movesift.segmentation.tracking.shape_matching import DetectionSamples

FRAMES_PER_GROUP = 16

type FrameFunction[Result] = Callable[[ClusteredFrame, ClusterLabels], Result]
type _PersistenceJob = tuple[int, PackedClusters, BoolArray, BoolArray, Indices]
type _ShapeJob = tuple[int, PackedClusters, Indices]


class _FrameJob(NamedTuple):
    frame_index: int
    motion_mask: LabelImage | None
    packed_clusters: PackedClusters
    cluster_labels: ClusterLabels


@dataclass(frozen=True)
class FrameStore:
    """The clusters of each frame, with their labels from the tracks of the whole recording."""

    scans: ScanLoader
    motion_masks: Sequence[LabelImage] | None
    packed_clusters: Sequence[PackedClusters]
    cluster_labels: Sequence[ClusterLabels]

    def __len__(self) -> int:
        return len(self.cluster_labels)

    def __getitem__(self, index: int) -> tuple[ClusteredFrame, ClusterLabels]:
        return _unpack_job(self.scans, self._create_job(index))

    def map_frames[Result](
        self, workers: WorkerPool, stage: str, function: FrameFunction[Result]
    ) -> Iterator[Result]:
        """Yield the result of `function` for each frame, in order. `stage` is the progress label."""
        jobs = LazySequence(self._create_job, len(self))
        return workers.map_frames(stage, partial(_run_job, self.scans, function), jobs)

    def map_selected_frames[Result](
        self, workers: WorkerPool, stage: str, function: FrameFunction[Result], indices: Sequence[int]
    ) -> Iterator[Result]:
        """Like `map_frames`, for a few frames that are far apart."""
        run_job = partial(_run_job, self.scans, function)
        return workers.map_tiles(stage, run_job, map(self._create_job, indices), len(indices))

    def map_and_merge_frames[Result](
        self,
        workers: WorkerPool,
        stage: str,
        function: FrameFunction[AnyArray],
        merge: Callable[[AnyArray], Result],
    ) -> Iterator[Result]:
        """Yield the rows of `function`, merged per `FRAMES_PER_GROUP` frames, which repeat most of them."""
        jobs = LazySequence(self._create_job, len(self))
        run_group = partial(run_and_merge_jobs, partial(_run_job, self.scans, function), merge)
        return workers.map_groups(stage, run_group, jobs, FRAMES_PER_GROUP)

    def _create_job(self, index: int) -> _FrameJob:
        motion_mask = self.motion_masks[index] if self.motion_masks else None
        return _FrameJob(index, motion_mask, self.packed_clusters[index], self.cluster_labels[index])


def run_and_merge_jobs[Job, Result](
    run_job: Callable[[Job], AnyArray], merge: Callable[[AnyArray], Result], jobs: Sequence[Job]
) -> Result:
    """Concatenate the rows that `run_job` returns for each job, and `merge` them."""
    return merge(np.concatenate([run_job(job) for job in jobs]))


@dataclass(frozen=True)
class StoredClusterProbe:
    """The `ClusterProbe` of a recording. Its (C,) arrays cover the clusters of all frames."""

    scans: ScanLoader
    packed_clusters: Sequence[PackedClusters]
    workers: WorkerPool
    config: DisplacementConfig

    def measure_sensor_steps(self) -> FloatArray:
        """See `ClusterProbe`."""
        positions = self.scans.local_from_sensor[:, :3, 3] / self.scans.profile.cell_size
        return np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1)

    def measure_persistence(
        self, frame_starts: Indices, is_query: BoolArray, is_static: BoolArray, owners: Indices
    ) -> FloatArray:
        """See `ClusterProbe`."""

        def create_job(index: int) -> _PersistenceJob:
            clusters = slice(*frame_starts[index : index + 2])
            return (
                index,
                self.packed_clusters[index],
                is_query[clusters],
                is_static[clusters],
                owners[clusters],
            )

        jobs = LazySequence(create_job, len(self.scans))
        extract_voxels = partial(_extract_voxels, self.scans, self.config.persistence)
        return compute_persistence(
            self.workers.map_frames("Persistence", extract_voxels, jobs), self.config.persistence
        )

    def collect_samples(
        self, frame_starts: Indices, owners: Indices
    ) -> Iterator[dict[int, DetectionSamples]]:
        """See `ClusterProbe`."""
        frame_indices = np.unique(frame_starts.searchsorted(np.flatnonzero(owners != NO_OWNER), "right") - 1)

        def create_job(rank: int) -> _ShapeJob:
            index = int(frame_indices[rank])
            return index, self.packed_clusters[index], owners[frame_starts[index] : frame_starts[index + 1]]

        extract_samples = partial(_extract_samples, self.scans, self.config.shape.max_sample_count)
        return self.workers.map_frames(
            "Shapes", extract_samples, LazySequence(create_job, len(frame_indices))
        )

    def map_candidates(
        self,
        function: Callable[[Sequence[DetectionSamples]], float],
        jobs: Sequence[Sequence[DetectionSamples]],
    ) -> Iterator[float]:
        """See `ClusterProbe`."""
        return self.workers.map_tiles("Matching", function, jobs, len(jobs))


def _extract_voxels(scans: ScanLoader, config: PersistenceConfig, job: _PersistenceJob) -> FrameVoxels:
    index, packed_clusters, is_query, is_static, owners = job
    frame = packed_clusters.unpack_frame(index, scans.get_samples(index))
    return extract_frame_voxels(frame, is_query, is_static, owners, scans.profile.cell_size, config)


def _extract_samples(scans: ScanLoader, max_count: int, job: _ShapeJob) -> dict[int, DetectionSamples]:
    index, packed_clusters, owners = job
    sample_owners = np.append(owners, np.int32(NO_OWNER)).take(packed_clusters.cluster_indices)
    rows = np.flatnonzero(sample_owners != NO_OWNER)
    points = scans.get_samples(index).points.take(rows, axis=0) / np.float32(scans.profile.cell_size)
    sample_owners = sample_owners.take(rows)
    sensor_position = scans.get_sensor_position(index) / scans.profile.cell_size
    return {
        owner: DetectionSamples(subsample_rows(points[sample_owners == owner], max_count), sensor_position)
        for owner in set(sample_owners.tolist())
    }


def _unpack_job(scans: ScanLoader, job: _FrameJob) -> tuple[ClusteredFrame, ClusterLabels]:
    samples = scans.get_samples(job.frame_index, job.motion_mask)
    return job.packed_clusters.unpack_frame(job.frame_index, samples), job.cluster_labels


def _run_job[Result](scans: ScanLoader, function: FrameFunction[Result], job: _FrameJob) -> Result:
    return function(*_unpack_job(scans, job))

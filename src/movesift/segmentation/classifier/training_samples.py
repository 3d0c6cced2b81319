"""The SVM's training set: the moving samples of all frames, and the static samples near them.

The swept volume is the set of voxels, one kernel radius wide, that contain or adjoin a moving sample in any
frame. Static samples outside it cannot affect the decision surface.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from movesift.geometry.voxels import (
    KEY_TAG_STRIDE,
    VoxelTable,
    compute_voxel_keys,
    dilate_voxels,
    find_voxels,
    index_voxels,
)
from movesift.preprocessing.downsampling import Layer
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, LazySequence
from movesift.runtime.executors import WorkerPool
from movesift.runtime.jit import kernel
from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.frame_store import FRAMES_PER_GROUP, FrameStore, run_and_merge_jobs
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.tracking.cluster_labels import ClusterLabels, MotionClass

type SignedSamples = FloatArray  # (N, 4) float32: x, y, z in the local frame, and 1 (moving) or -1 (static)


def classify_samples(frame: ClusteredFrame, cluster_labels: ClusterLabels) -> IntArray:
    """Return the `MotionClass` of each of a frame's (S,) samples, as uint8.

    A sample has the class of its cluster. One without a cluster is static if it is ground, and otherwise,
    just above the ground, uncertain.
    """
    sample_classes = np.empty(len(frame.layers), np.uint8)
    _look_up_classes(frame.layers, frame.cluster_indices, cluster_labels.motion_classes, sample_classes)
    return sample_classes


def collect_samples_from_clusters(
    frames: FrameStore, cell_size: float, kernel_radius: float, workers: WorkerPool
) -> Iterable[SignedSamples]:
    """Return the training set of labelled clusters, in batches. Uncertain samples are left out."""
    moving_keys = frames.map_and_merge_frames(
        workers, "Swept volume", partial(_compute_moving_keys, kernel_radius), _deduplicate_keys
    )
    swept_volume = dilate_voxels(np.concatenate([*moving_keys]))
    extract = partial(_extract_cluster_samples, swept_volume, kernel_radius)
    return frames.map_and_merge_frames(workers, "Samples", extract, partial(_downsample, cell_size))


def collect_samples_from_labels(
    scans: ScanLoader, point_labels: Sequence[PointLabels], kernel_radius: float, workers: WorkerPool
) -> Iterable[SignedSamples]:
    """Return the training set of frames whose points are already labelled, in batches."""
    moving_keys = [
        _deduplicate_keys(compute_voxel_keys(labels.points[labels.is_moving], kernel_radius))
        for labels in point_labels
    ]
    swept_volume = dilate_voxels(np.concatenate(moving_keys))
    jobs = LazySequence(lambda index: (index, point_labels[index].compute_moving_mask()), len(scans))
    extract = partial(_extract_labelled_samples, scans, swept_volume, kernel_radius)
    extract_group = partial(run_and_merge_jobs, extract, partial(_downsample, scans.profile.cell_size))
    return workers.map_groups("Samples", extract_group, jobs, FRAMES_PER_GROUP)


def compute_class_voxel_keys(samples: SignedSamples, voxel_size: float) -> IntArray:
    """Return (N,) keys that are equal for samples of the same class in the same voxel."""
    return compute_voxel_keys(samples, voxel_size) + (samples[:, 3] > 0) * KEY_TAG_STRIDE


def select_first_per_class_and_voxel(samples: SignedSamples, voxel_size: float) -> Indices:
    """Return the indices of the first moving and the first static sample in each voxel."""
    return index_voxels(compute_class_voxel_keys(samples, voxel_size))[2]


def _downsample(voxel_size: float, samples: SignedSamples) -> SignedSamples:
    return samples.take(select_first_per_class_and_voxel(samples, voxel_size), axis=0)


def _deduplicate_keys(keys: IntArray) -> IntArray:
    return index_voxels(keys)[0].keys.copy()


def _mask_to_signs(is_moving: BoolArray) -> FloatArray:
    return np.where(is_moving, np.float32(1), np.float32(-1))


def _compute_moving_keys(voxel_size: float, frame: ClusteredFrame, cluster_labels: ClusterLabels) -> IntArray:
    is_moving_cluster = cluster_labels.motion_classes == MotionClass.MOVING.value
    is_moving = np.append(is_moving_cluster, False).take(frame.cluster_indices)
    return compute_voxel_keys(frame.points.compress(is_moving, axis=0), voxel_size)


def _extract_cluster_samples(
    swept_volume: VoxelTable, voxel_size: float, frame: ClusteredFrame, cluster_labels: ClusterLabels
) -> SignedSamples:
    sample_classes = classify_samples(frame, cluster_labels)
    is_swept = find_voxels(swept_volume, compute_voxel_keys(frame.points, voxel_size)) >= 0
    indices = np.flatnonzero(is_swept & (sample_classes != MotionClass.UNCERTAIN.value))
    signs = _mask_to_signs(sample_classes[indices] == MotionClass.MOVING.value)
    return np.column_stack([frame.points.take(indices, axis=0), signs])


def _extract_labelled_samples(
    scans: ScanLoader, swept_volume: VoxelTable, voxel_size: float, job: tuple[int, BoolArray]
) -> SignedSamples:
    frame_index, is_moving = job
    scan = scans.load_scan(frame_index)
    samples = np.column_stack([scan.points, _mask_to_signs(is_moving.take(scan.rows))])
    samples = _downsample(scans.profile.cell_size, samples)
    return samples[find_voxels(swept_volume, compute_voxel_keys(samples[:, :3], voxel_size)) >= 0]


@kernel
def _look_up_classes(
    layers: IntArray, cluster_indices: Indices, cluster_classes: IntArray, sample_classes: IntArray
) -> None:
    for i in range(len(layers)):
        fallback = MotionClass.STATIC.value if layers[i] == Layer.GROUND else MotionClass.UNCERTAIN.value
        cluster_index = cluster_indices[i]
        sample_classes[i] = fallback if cluster_index < 0 else cluster_classes[np.uint32(cluster_index)]

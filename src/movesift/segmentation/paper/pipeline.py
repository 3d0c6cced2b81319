"""The paper's method: label a random subset by Eq. 2, train, add the points near the surface, and retrain."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from movesift.geometry.points import compute_bounds
from movesift.geometry.poses import rotate_vectors
from movesift.geometry.volumes import ScalarVolume
from movesift.geometry.voxels import index_voxels
from movesift.preprocessing.scan_loader import Scan, ScanLoader
from movesift.runtime.arrays import FloatArray, Indices, Points, Vector
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.classifier.training_samples import SignedSamples, compute_class_voxel_keys
from movesift.segmentation.config import Paper
from movesift.segmentation.paper import rbf_svm
from movesift.segmentation.paper.config import DEFAULT_PAPER_SOLVER_CONFIG, PaperSolverConfig
from movesift.segmentation.paper.labelling import (
    SampleLabel,
    build_oriented_points,
    label_by_neighbour_distance,
    select_comparison_index,
)
from movesift.segmentation.point_labels import PointLabels


def train_decision_volume(
    scans: ScanLoader,
    paper: Paper,
    workers: WorkerPool,
    config: PaperSolverConfig = DEFAULT_PAPER_SOLVER_CONFIG,
) -> ScalarVolume:
    """Return the decision value of Eq. 3 on a grid that covers the scene, in the local frame."""
    min_corner, max_corner, half_extent = _measure_scene(scans, workers)

    def train_volume(batches: list[SignedSamples]) -> ScalarVolume:
        with workers.time_stage("Training"):
            points, signs, costs = _merge_samples(np.concatenate(batches), paper, half_extent, config)
            model = rbf_svm.train_rbf_svm(points, signs, costs, paper.gamma / half_extent**2)
            return rbf_svm.evaluate_grid(model, min_corner, max_corner, config)

    sampled_frames = range(0, len(scans), paper.k)
    batches = list(workers.map_frames("Samples", partial(_sample_randomly, scans, paper), sampled_frames))
    volume = train_volume(batches)
    for _ in range(paper.refinements):
        sample = partial(_sample_near_surface, scans, paper, volume, paper.tau / half_extent)
        batches += workers.map_frames("Refinement", sample, range(len(scans)))
        volume = train_volume(batches)
    return volume


def label_frames_by_volume(
    volume: ScalarVolume, scans: ScanLoader, workers: WorkerPool
) -> Iterator[PointLabels]:
    """Return each frame's labels: a point is moving if its decision value is positive, at any time."""
    return workers.map_frames("Labels", partial(_label_frame, volume, scans), range(len(scans)))


def _measure_scene(scans: ScanLoader, workers: WorkerPool) -> tuple[Vector, Vector, float]:
    """Return the scene's corners in the local frame, and the length in metres that the paper scales to 1."""
    frame_bounds = workers.map_frames("Bounds", partial(_compute_frame_bounds, scans), range(len(scans)))
    bounds = np.array(list(frame_bounds), float)
    local_min, world_min = bounds[:, 0].min(axis=0)
    local_max, world_max = bounds[:, 1].max(axis=0)
    return local_min, local_max, float((world_max - world_min).max()) / 2


def _compute_frame_bounds(scans: ScanLoader, frame_index: int) -> FloatArray:
    """Return (2, 2, 3): the minimum and the maximum corner, each along the local and the world axes."""
    points = scans.load_scan(frame_index).points
    rotated_points = rotate_vectors(scans.profile.world_from_local, points).astype(np.float32, "C")
    return np.stack([compute_bounds(points), compute_bounds(rotated_points)], axis=1)


def _sample_randomly(scans: ScanLoader, paper: Paper, frame_index: int) -> SignedSamples:
    """Stratified sampling, one point from each run of 1 / share, varies less between seeds than uniform."""
    scan = scans.load_scan(frame_index)
    rng = np.random.default_rng([paper.seed, frame_index])
    sample_count = int(paper.share * len(scan.points))
    indices = ((np.arange(sample_count) + rng.random(sample_count)) / paper.share).astype(int)
    return _label_samples(scans, paper, frame_index, scan, indices)


def _sample_near_surface(
    scans: ScanLoader, paper: Paper, volume: ScalarVolume, max_magnitude: float, frame_index: int
) -> SignedSamples:
    scan = scans.load_scan(frame_index)
    indices = np.flatnonzero(np.abs(volume.interpolate(scan.points)) <= max_magnitude)
    return _label_samples(scans, paper, frame_index, scan, indices)


def _label_samples(
    scans: ScanLoader, paper: Paper, frame_index: int, scan: Scan, indices: Indices
) -> SignedSamples:
    """Return the points at `indices` that Eq. 2 labels as foreground or background."""
    if not len(indices):
        return np.empty((0, 4), np.float32)
    reference_index = select_comparison_index(frame_index, len(scans), paper.r)
    query = build_oriented_points(scans, frame_index, scan)
    reference = build_oriented_points(scans, reference_index, scans.load_scan(reference_index))
    labels = label_by_neighbour_distance(query, indices, reference, paper)
    samples = np.column_stack([scan.points[indices], labels.astype(np.float32)])
    return samples[labels != SampleLabel.UNKNOWN.value]


def _merge_samples(
    samples: SignedSamples, paper: Paper, half_extent: float, config: PaperSolverConfig
) -> tuple[Points, FloatArray, FloatArray]:
    """Return the centroid, sign and summed C of the samples of each class in each voxel."""
    for relative_size in config.merge_voxel_sizes:
        voxel_size = relative_size * half_extent / np.sqrt(paper.gamma)
        _, group_indices, first_indices = index_voxels(compute_class_voxel_keys(samples, voxel_size))
        if len(first_indices) <= config.max_sample_count:
            break
    counts = np.bincount(group_indices)
    centroids = np.column_stack([np.bincount(group_indices, samples[:, axis]) / counts for axis in range(3)])
    return centroids, samples[first_indices, 3], paper.cost * counts


def _label_frame(volume: ScalarVolume, scans: ScanLoader, frame_index: int) -> PointLabels:
    scan = scans.load_scan(frame_index)
    moving_indices = np.flatnonzero(volume.interpolate(scan.points) > 0)
    return PointLabels(
        row_count=scan.row_count,
        invalid_rows=scan.find_invalid_rows(),
        rows=scan.rows[moving_indices],
        points=scan.points[moving_indices],
        is_moving=np.ones(len(moving_indices), bool),
        is_certain=np.zeros(len(moving_indices), bool),
        track_ids=np.zeros(len(moving_indices), np.int32),
    )

"""The decision function, which is positive in the space that moving objects sweep, and its tiled training."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.geometry.tiles import TileStore
from movesift.geometry.volumes import ScalarVolume
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points, Vector
from movesift.runtime.executors import WorkerPool
from movesift.runtime.spill import SpillList
from movesift.segmentation.classifier import svm
from movesift.segmentation.classifier.base_terms import BaseTerm, ConstantBias
from movesift.segmentation.classifier.config import DEFAULT_CLASSIFIER_CONFIG, ClassifierConfig
from movesift.segmentation.classifier.training_samples import (
    SignedSamples,
    collect_samples_from_clusters,
    collect_samples_from_labels,
    select_first_per_class_and_voxel,
)
from movesift.segmentation.frame_store import FrameStore
from movesift.segmentation.point_labels import PointLabels

_TILE_MEMORY_FRACTION = 0.25  # Of `MEMORY_BYTES`. Trained tiles are read again only to be saved.

type WeightedSamples = FloatArray  # (N, 5) float32: `SignedSamples`, and the signed dual weight


class DecisionFunction(NamedTuple):
    """A base term plus a sum of kernels, with the samples it was trained on. All is in the local frame."""

    model: svm.SvmModel
    tile_samples: Sequence[WeightedSamples]  # One array for each tile
    base_term: BaseTerm = ConstantBias()
    edit_samples: tuple[WeightedSamples, ...] = ()  # One array for each edit
    config: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG

    @property
    def node_spacing(self) -> float:
        """The spacing of the marching cubes grid, in metres."""
        return self.model.kernel_radius * self.config.node_spacing_cells / self.config.kernel_radius_cells

    def evaluate_points(self, points: Points) -> FloatArray:
        """Return the (N,) decision values at (N, 3) float32 points. Positive is moving."""
        values, _ = svm.evaluate_svm(self.model, points, with_gradients=False)
        # The base term replaces the bias that `evaluate_svm` has added.
        return values + (self.base_term.evaluate_points(points) - np.float32(svm.BIAS))

    def evaluate_block(
        self, first_node: FloatArray | IntArray, shape: tuple[int, ...], support_indices: Indices
    ) -> FloatArray:
        """Return the decision values on a block of grid nodes.

        Args:
            first_node: (3,) the block's minimum corner, in units of `node_spacing`.
            shape: The number of nodes along each axis.
            support_indices: Includes every support vector within one kernel radius of the block.
        """
        values = self.base_term.evaluate_block(first_node, shape, self.node_spacing)
        svm.accumulate_kernel_values(
            self.model.support_vectors.take(support_indices, axis=0) / np.float32(self.node_spacing),
            self.model.weights.take(support_indices),
            self.config.kernel_radius_nodes,
            first_node.astype(float),
            values,
        )
        return values

    def evaluate_grid(self, min_corner: Vector, max_corner: Vector) -> ScalarVolume:
        """Return the decision values on the nodes of the marching cubes grid that cover a box, in metres."""
        spacing = self.node_spacing
        first_node = np.floor(min_corner / spacing)
        shape = tuple((np.ceil(max_corner / spacing) - first_node + 2).astype(int).tolist())
        padding = 2 * self.model.kernel_radius
        is_near_by_axis = [
            (coordinates > min_corner[axis] - padding) & (coordinates < max_corner[axis] + padding)
            for axis, coordinates in enumerate(self.model.support_columns[:3])
        ]
        values = self.evaluate_block(first_node, shape, np.flatnonzero(np.all(is_near_by_axis, axis=0)))
        return ScalarVolume(values, first_node * spacing, spacing)

    def retrain_with_samples(
        self, points: Points, signs: IntArray, needs_full_margin: BoolArray
    ) -> DecisionFunction:
        """Return this function plus support vectors for further samples. Existing weights are unchanged.

        Args:
            points: (N, 3) float32.
            signs: (N,) 1 for moving and -1 for static.
            needs_full_margin: (N,) a sample for which this is False only keeps its current margin.
        """
        values = self.evaluate_points(points)
        slack = np.where(needs_full_margin, 0, 1 - np.minimum(signs * values, 1))
        weights = svm.train_svm(
            points,
            signs,
            np.zeros(len(points), np.float32),
            self.model.kernel_radius,
            cost=self.config.edit_cost,
            tolerance=self.config.solver_tolerance,
            max_sweeps=self.config.max_solver_sweeps,
            bias=values + signs * slack,
        )
        model = svm.build_svm_model(
            np.concatenate([self.model.support_vectors, points]),
            np.append(self.model.weights, weights),
            self.model.kernel_radius,
        )
        samples = np.column_stack([points, signs, weights]).astype(np.float32)
        return self._replace(model=model, edit_samples=(*self.edit_samples, samples))


def build_decision_function(
    tile_samples: Sequence[WeightedSamples],
    cell_size: float,
    config: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG,
) -> DecisionFunction:
    """Return the sum of trained tiles. Without tiles, it labels everything static."""
    support = np.concatenate(
        [np.empty((0, 5), np.float32), *(samples[samples[:, 4] != 0] for samples in tile_samples)]
    )
    model = svm.build_svm_model(support[:, :3], support[:, 4], config.kernel_radius_cells * cell_size)
    return DecisionFunction(model, tile_samples, config=config)


def train_decision_function(
    frames: FrameStore,
    cell_size: float,
    workers: WorkerPool,
    *,
    refine: bool,
    config: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG,
) -> DecisionFunction:
    """Train on the labelled clusters of all frames. `refine` adds samples near the surface and retrains."""
    kernel_radius = config.kernel_radius_cells * cell_size
    batches = collect_samples_from_clusters(frames, cell_size, kernel_radius, workers)
    return _train_tiles(batches, cell_size, workers, refine, config)


def train_from_point_labels(
    scans: ScanLoader,
    point_labels: Sequence[PointLabels],
    workers: WorkerPool,
    *,
    refine: bool,
    config: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG,
) -> DecisionFunction:
    """Like `train_decision_function`, for frames whose points are already labelled."""
    cell_size = scans.profile.cell_size
    kernel_radius = config.kernel_radius_cells * cell_size
    batches = collect_samples_from_labels(scans, point_labels, kernel_radius, workers)
    return _train_tiles(batches, cell_size, workers, refine, config)


def _train_tiles(
    batches: Iterable[SignedSamples],
    cell_size: float,
    workers: WorkerPool,
    refine: bool,
    config: ClassifierConfig,
) -> DecisionFunction:
    tiles = TileStore(config.tile_size_cells * cell_size)
    for samples in batches:
        tiles.add_rows(samples)
    halo_width = config.halo_width_kernel_radii * (config.kernel_radius_cells * cell_size)
    jobs = ((tiles.get_rows(key), tiles.get_halo(key, halo_width)) for key in tiles)
    train = partial(_train_tile, cell_size, config.max_training_rounds if refine else 1, config)
    trained_tiles = SpillList(
        workers.map_tiles("Training", train, jobs, len(tiles)), memory_fraction=_TILE_MEMORY_FRACTION
    )
    return build_decision_function(trained_tiles.get_items(), cell_size, config)


def _train_tile(
    cell_size: float,
    max_rounds: int,
    config: ClassifierConfig,
    job: tuple[SignedSamples, list[SignedSamples]],
) -> WeightedSamples:
    """Train on a coarse subset, then add the samples near the surface or on its wrong side, until few remain.

    The halo is trained with the tile, so that tiles agree where they meet, and is not returned.
    """
    tile_samples, halo_samples = job
    samples = np.concatenate([tile_samples, *halo_samples])
    source_indices = select_first_per_class_and_voxel(samples, cell_size)
    samples = samples.take(source_indices, axis=0)
    points, signs = samples[:, :3].copy(), samples[:, 3]
    kernel_radius = config.kernel_radius_cells * cell_size

    weights = np.zeros(len(samples), np.float32)
    is_active = np.zeros(len(samples), bool)
    new_indices = select_first_per_class_and_voxel(samples, config.initial_sample_spacing_cells * cell_size)
    for _ in range(max_rounds):
        is_active[new_indices] = True
        weights[is_active] = svm.train_svm(
            points[is_active],
            signs[is_active],
            weights[is_active],
            kernel_radius,
            cost=config.cost,
            tolerance=config.solver_tolerance,
            max_sweeps=config.max_solver_sweeps,
        )
        model = svm.build_svm_model(points, weights, kernel_radius)
        inactive_indices = np.flatnonzero(~is_active)
        values, gradient_norms = svm.evaluate_svm(model, points.take(inactive_indices, axis=0))
        border = np.minimum(config.border_width_cells * cell_size * gradient_norms, config.max_border_value)
        new_indices = inactive_indices[signs[inactive_indices] * values < border]
        if len(new_indices) <= config.converged_sample_fraction * len(samples):
            break
    return np.column_stack([samples, weights])[source_indices < len(tile_samples)]

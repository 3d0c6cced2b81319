"""The base term of a decision function: its value before any support vector is added."""

from typing import NamedTuple, Protocol

import numpy as np

from movesift.geometry.volumes import ScalarVolume
from movesift.runtime.arrays import FloatArray, Indices, IntArray, Points
from movesift.segmentation.classifier import svm
from movesift.segmentation.classifier.config import ClassifierConfig
from movesift.segmentation.classifier.marching_cubes import extract_level_set


class ZeroCrossings(NamedTuple):
    """Points on a zero level set."""

    points: Points  # (N, 3) float32, in the local frame
    spacing: float  # In metres. The whole level set is within this distance of the points, along each axis.


class BaseTerm(Protocol):
    """A scalar function of position in the local frame."""

    def evaluate_points(self, points: Points) -> FloatArray:
        """Return the (N,) float32 values at (N, 3) float32 points."""

    def evaluate_block(
        self, first_node: FloatArray | IntArray, shape: tuple[int, ...], node_spacing: float
    ) -> FloatArray:
        """Return a new float32 array of the values on a grid that starts at `first_node * node_spacing`."""

    def find_zero_crossings(self, config: ClassifierConfig) -> ZeroCrossings:
        """Return where this term changes sign by itself."""

    def select_classified_points(self, point_count: int, uncertain_indices: Indices) -> Indices:
        """Return which of a scan's points the decision function labelled, given those listed as uncertain."""


class ConstantBias:
    """The default method's base term: `svm.BIAS` everywhere, so space without support vectors is static."""

    def evaluate_points(self, points: Points) -> FloatArray:
        return np.full(len(points), svm.BIAS, np.float32)

    def evaluate_block(
        self, first_node: FloatArray | IntArray, shape: tuple[int, ...], node_spacing: float
    ) -> FloatArray:
        return np.full(shape, svm.BIAS, np.float32)

    def find_zero_crossings(self, config: ClassifierConfig) -> ZeroCrossings:
        return ZeroCrossings(np.empty((0, 3), np.float32), 0.0)

    def select_classified_points(self, point_count: int, uncertain_indices: Indices) -> Indices:
        return uncertain_indices


class SampledVolume(NamedTuple):
    """The paper preset's base term: the decision value of its Gaussian SVM, which labels every point."""

    volume: ScalarVolume

    def evaluate_points(self, points: Points) -> FloatArray:
        return self.volume.interpolate(points)

    def evaluate_block(
        self, first_node: FloatArray | IntArray, shape: tuple[int, ...], node_spacing: float
    ) -> FloatArray:
        nodes = np.indices(shape).reshape(3, -1).T + first_node
        return self.evaluate_points((nodes * node_spacing).astype(np.float32, "C")).reshape(shape)

    def find_zero_crossings(self, config: ClassifierConfig) -> ZeroCrossings:
        volume = self.volume
        mesh = extract_level_set(volume.values, np.zeros(3), config)
        points = mesh.vertices * volume.spacing + volume.corner if mesh else np.empty((0, 3))
        return ZeroCrossings(points.astype(np.float32), volume.spacing)

    def select_classified_points(self, point_count: int, uncertain_indices: Indices) -> Indices:
        return np.arange(point_count)

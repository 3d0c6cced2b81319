"""The zero level set of values on a grid, as a triangle mesh."""

from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import FloatArray, IntArray, Points
from movesift.segmentation.classifier.config import ClassifierConfig


class Mesh(NamedTuple):
    """One or more closed triangle meshes, whose normals point outwards."""

    vertices: Points  # (V, 3)
    faces: IntArray  # (T, 3) vertex indices


def extract_level_set(
    values: FloatArray, first_node: FloatArray | IntArray, config: ClassifierConfig
) -> Mesh | None:
    """Return the surface around the positive (X, Y, Z) `values`, or None if they all have the same sign.

    Vertices are in units of the node spacing, and `values[0, 0, 0]` is at the (3,) `first_node`.
    """
    from skimage.measure import marching_cubes

    is_inside = values > 0
    if is_inside.all() or not is_inside.any():
        return None
    yz_mask = is_inside.any(axis=0)
    masks = is_inside.reshape(len(values), -1).any(axis=1), yz_mask.any(axis=1), yz_mask.any(axis=0)
    spans = [np.flatnonzero(mask) for mask in masks]
    starts = np.maximum([span[0] - 1 for span in spans], 0)
    cropped = values[tuple(slice(start, span[-1] + 2) for start, span in zip(starts, spans, strict=True))]
    low, high = config.min_node_magnitude, config.max_node_magnitude
    clamped = np.where(cropped > 0, np.clip(cropped, low, high), np.clip(cropped, -high, -low))
    vertices, faces, _, _ = marching_cubes(clamped, 0, gradient_direction="ascent")
    return Mesh(vertices + (first_node + starts), faces)

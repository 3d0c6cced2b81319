"""The largest vertical planes of a cloud: walls, panels and facades."""

from collections.abc import Iterator

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.runtime.arrays import FloatArray, Indices, Points
from movesift.segmentation.tracking.config import PlaneSearchConfig

_FIT_SAMPLE_COUNT = 1000
_FIT_ITERATION_COUNT = 3


def extract_vertical_planes(
    points: Points, components: Indices, cell_size: float, config: PlaneSearchConfig
) -> Iterator[tuple[Indices, FloatArray]]:
    """Sequential RANSAC in plan view. Yield each plane's samples and its (2,) horizontal direction."""
    rng = np.random.default_rng(0)
    x, y = points[:, :2].T.copy()
    is_remaining = np.ones(len(points), bool)
    min_tolerance, max_tolerance = np.array(config.plane_tolerance_range_cells) * cell_size
    probe_rows = np.sort(rng.permutation(len(points))[: config.max_plane_count * _FIT_SAMPLE_COUNT])
    probe_rows = probe_rows[np.argsort(components[probe_rows], kind="stable")]
    for _ in range(config.max_plane_count):
        rows = subsample_rows(probe_rows[is_remaining[probe_rows]], _FIT_SAMPLE_COUNT)
        if len(rows) < config.min_sample_count:
            return
        probes = x[rows] + 1j * y[rows]  # Horizontal vectors are complex, so that a product rotates them.
        # Both points of a hypothesis are from one component.
        first = rng.integers(len(rows), size=config.hypothesis_count)
        groups = components[rows]
        second = rng.integers(groups.searchsorted(groups[first]), groups.searchsorted(groups[first], "right"))
        directions = np.exp(1j * np.angle(probes[second] - probes[first]))
        distances = np.abs(((probes - probes[first, None]) / directions[:, None]).imag)
        inliers = probes[distances[(distances < min_tolerance).sum(axis=1).argmax()] < min_tolerance]
        for _ in range(_FIT_ITERATION_COUNT):
            centre = inliers.mean()
            direction = np.exp(0.5j * np.angle(((inliers - centre) ** 2).sum()))
            sigma = ((inliers - centre) / direction).imag.std()
            tolerance = np.clip(config.plane_tolerance_sigmas * sigma, min_tolerance, max_tolerance)
            inliers = probes[np.abs(((probes - centre) / direction).imag) < tolerance]
        offsets = y * float(direction.real) - x * float(direction.imag) - float((centre / direction).imag)
        members = np.flatnonzero(is_remaining & (np.abs(offsets) < tolerance))
        is_remaining[members] = False
        yield members, np.array([direction.real, direction.imag], np.float32)

"""Hand-made clusters for the tests of tracking. A cell is 1 m, and the frame period is 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.tracking.config import ClassificationConfig
from movesift.segmentation.tracking.detection_table import DetectionTable, build_detection_table


class Cube(NamedTuple):
    """A cluster with its minimum corner at (x, y, z). Scores and the free vote margin are per sample."""

    x: float = 0
    y: float = 0
    side: float = 5
    sample_count: int = 100
    motion: float = 0.8
    static: float = 0
    absence: float = 0
    free_margin: float = 1
    clearance: float = 0
    z: float = 0
    size: tuple[float, float, float] | None = None  # Replaces `side`


def create_static_cube(x: float = 0, y: float = 0, **fields: float) -> Cube:
    """Return a cube whose evidence is static."""
    return Cube(x, y, motion=0, static=0.8, **fields)


def build_statistics(cubes: Sequence[Cube]) -> ClusterStatistics:
    """Return the statistics of one frame."""
    x, y, _, count, motion, static, absence, free, clearance, z = (
        np.float32([cube[:-1] for cube in cubes]).reshape(-1, 10).T
    )
    corners = np.column_stack([x, y, z])
    sizes = np.float32([cube.size or [cube.side] * 3 for cube in cubes]).reshape(-1, 3)
    sums = (count * value for value in (motion, static, absence, free))
    return ClusterStatistics(corners, corners + sizes, clearance, count, *sums)


def build_table(frames: Sequence[Sequence[Cube]]) -> tuple[DetectionTable, ClusterStatistics]:
    """Return the table of these frames, without tracks."""
    times = np.arange(len(frames), dtype=float)
    return build_detection_table(
        map(build_statistics, frames), times, 1.0, ClassificationConfig(), is_scene_in_view=False
    )

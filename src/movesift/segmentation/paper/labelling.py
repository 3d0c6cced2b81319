"""Eq. 2 as published: a point is labelled by its distance to the points of one other frame."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from movesift.geometry.neighbours import build_neighbour_grid, find_candidate_ranges
from movesift.geometry.registration import MIN_REGISTRATION_POINTS, SurfaceCloud
from movesift.preprocessing.scan_loader import Scan, ScanLoader
from movesift.runtime.arrays import FloatArray, Indices, IntArray, Normals, Points
from movesift.runtime.jit import kernel
from movesift.segmentation.config import Paper


class SampleLabel(IntEnum):
    """The labels of Eq. 2. The values are the SVM's class signs."""

    BACKGROUND = -1
    UNKNOWN = 0
    FOREGROUND = 1


class OrientedPoints(NamedTuple):
    """A scan's points and unit normals, in the local frame."""

    points: Points
    normals: Normals
    has_signed_normals: bool  # Estimated normals may point either way.


def build_oriented_points(scans: ScanLoader, frame_index: int, scan: Scan) -> OrientedPoints:
    """Return a scan with the normals of its frame, or with estimated ones if the frame has none."""
    if len(scan.points) < MIN_REGISTRATION_POINTS:
        return OrientedPoints(scan.points, np.zeros_like(scan.points), has_signed_normals=False)
    if (normals := scans.compute_normals(frame_index, scan)) is None:
        normals = SurfaceCloud(scan.points).get_normals().astype(np.float32)
        return OrientedPoints(scan.points, normals, has_signed_normals=False)
    normals = np.nan_to_num(normals, posinf=0, neginf=0).astype(np.float32, "C")
    return OrientedPoints(scan.points, normals, has_signed_normals=True)


def select_comparison_index(frame_index: int, frame_count: int, frame_gap: int) -> int:
    """Return the paper's t2: `frame_gap` frames later, else as many earlier, else the recording's far end."""
    if frame_index + frame_gap < frame_count:
        return frame_index + frame_gap
    if frame_index - frame_gap >= 0:
        return frame_index - frame_gap
    return 0 if 2 * frame_index >= frame_count - 1 else frame_count - 1


def label_by_neighbour_distance(
    query: OrientedPoints, query_indices: Indices, reference: OrientedPoints, paper: Paper
) -> IntArray:
    """Return the `SampleLabel` of each of the (N,) points `query_indices` of `query`.

    It depends on the distance to the nearest point of `reference` that has a similar normal.
    """
    if min(len(query.points), len(reference.points)) < MIN_REGISTRATION_POINTS:
        return np.full(len(query_indices), SampleLabel.UNKNOWN.value)  # An empty frame is no evidence.
    points = query.points.take(query_indices, axis=0)
    grid = build_neighbour_grid(reference.points, paper.theta_fg)
    squared_distances = np.full(len(query_indices), np.inf, np.float32)
    _find_nearest_with_similar_normal(
        grid.points,
        reference.normals.take(grid.order, axis=0),
        find_candidate_ranges(grid, points),
        points,
        query.normals.take(query_indices, axis=0),
        paper.normals,
        query.has_signed_normals,
        squared_distances,
    )
    return np.select(
        [squared_distances > paper.theta_fg**2, squared_distances < paper.theta_bg**2],
        [SampleLabel.FOREGROUND.value, SampleLabel.BACKGROUND.value],
        SampleLabel.UNKNOWN.value,
    )


@kernel
def _find_nearest_with_similar_normal(
    reference_points: Points,
    reference_normals: Normals,
    candidate_ranges: IntArray,
    points: Points,
    normals: Normals,
    min_cosine: float,
    has_signed_normals: bool,
    squared_distances: FloatArray,
) -> None:
    for i in range(len(points)):
        for run in range(9):
            for j in range(candidate_ranges[i, run, 0], candidate_ranges[i, run, 1]):
                squared_distance = cosine = np.float32(0)
                for axis in range(3):
                    squared_distance += (reference_points[j, axis] - points[i, axis]) ** 2
                    cosine += reference_normals[j, axis] * normals[i, axis]
                if (cosine if has_signed_normals else abs(cosine)) > min_cosine:
                    squared_distances[i] = min(squared_distances[i], squared_distance)

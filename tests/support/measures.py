"""Metrics and input variants for segmentation, shared by the tests and the benchmarks."""

import numpy as np

import movesift
from movesift.geometry.poses import transform_points
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, IntArray, Points
from movesift.runtime.jit import strict_kernel
from movesift.segmentation.classifier.marching_cubes import Mesh

_COLUMN_STRIDE = 2**24  # Between the sort keys of columns that are adjacent along x


def subsample_beams(
    recording: movesift.Recording, truth: list[IntArray]
) -> tuple[movesift.Recording, list[IntArray]]:
    """Return every fourth beam of scans that are stored ring by ring, as KITTI's are, with its labels."""
    points, labels = [], []
    for frame, true_labels in zip(recording, truth, strict=True):
        azimuth = np.arctan2(frame.points[:, 1], frame.points[:, 0])
        starts_ring = (azimuth[:-1] < 0) & (azimuth[1:] >= 0) & (np.diff(azimuth) < 1)
        is_kept = np.append(0, np.cumsum(starts_ring)) % 4 == 0
        points.append(frame.points[is_kept])
        labels.append(true_labels[is_kept])
    return movesift.Recording.from_arrays(points, recording.poses), labels


def compute_surface_iou(result: movesift.Segmentation) -> float:
    """Return the IoU of the points inside the surface mesh and the points labelled moving."""
    recording = result.recording
    moving = np.concatenate(list(result.moving))
    points = [
        transform_points(pose, frame.points)
        for frame, pose in zip(recording, recording.get_poses_or_identity(), strict=True)
    ]
    is_inside = find_enclosed_points(result.surface(), np.concatenate(points))
    return (is_inside & moving).sum() / (is_inside | moving).sum()


def find_enclosed_points(mesh: Mesh, points: Points) -> BoolArray:
    """Return which (N, 3) points a closed, outward-facing mesh contains, by the crossings of upward rays."""
    face_size = np.median(np.ptp(mesh.vertices[mesh.faces], axis=1).max(axis=1))
    triangles, points = mesh.vertices[mesh.faces] / face_size, points / face_size
    columns = np.floor(points[:, 0]) * _COLUMN_STRIDE + np.floor(points[:, 1])
    order = np.argsort(columns)
    winding = np.zeros(len(points), np.int64)
    _count_crossings(triangles, points, order, columns[order], winding)
    return winding > 0


@strict_kernel
def _count_crossings(
    triangles: FloatArray, points: Points, order: Indices, columns: FloatArray, winding: IntArray
) -> None:
    for corners in triangles:
        for x in range(int(np.floor(corners[:, 0].min())), int(np.floor(corners[:, 0].max())) + 1):
            start = np.searchsorted(columns, x * _COLUMN_STRIDE + np.floor(corners[:, 1].min()))
            stop = np.searchsorted(columns, x * _COLUMN_STRIDE + np.floor(corners[:, 1].max()), "right")
            for i in order[start:stop]:
                ax, bx, cx = (
                    corners[0, 0] - points[i, 0],
                    corners[1, 0] - points[i, 0],
                    corners[2, 0] - points[i, 0],
                )
                ay, by, cy = (
                    corners[0, 1] - points[i, 1],
                    corners[1, 1] - points[i, 1],
                    corners[2, 1] - points[i, 1],
                )
                u, v, w = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
                if min(u, v, w) > 0 or max(u, v, w) < 0:
                    height = (u * corners[0, 2] + v * corners[1, 2] + w * corners[2, 2]) / (u + v + w)
                    winding[i] += (height > points[i, 2]) * (1 if u > 0 else -1)

"""A scan as planar patches with their areas.

Unlike points, patches do not depend on where the beams happen to fall. The rings on a flat road move with the
sensor and make two scans look aligned at zero motion; the road's plane says nothing about that motion.
"""

from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import rotate_vectors, transform_points_f32
from movesift.geometry.voxels import compute_voxel_keys, find_adjacent_voxels, index_voxels
from movesift.odometry.config import DEFAULT_SURFEL_CONFIG, SurfelConfig
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import FloatArray, Indices, Normals, Points, Pose, Vector
from movesift.runtime.jit import inline, kernel


class Surfels(NamedTuple):
    """Planar patches. Those of one scan are in its *scan frame*: the local axes, at the viewpoint."""

    centres: Points  # (N, 3) float32 metres
    normals: Normals  # (N, 3) float32, towards the sensor
    areas: FloatArray  # (N,) square cells
    variances: FloatArray  # (N,) of the points along the normal, in square metres
    time_offsets: FloatArray  # (N,) mean time of the points, from their frame's

    def select_rows(self, rows: Indices) -> Surfels:
        """Return the surfels at these indices."""
        return Surfels(*(column.take(rows, axis=0) for column in self))

    def transform(self, target_from_source: Pose) -> Surfels:
        """Return the same surfels in another frame."""
        normals = rotate_vectors(target_from_source, self.normals).astype(np.float32, "C")
        return self._replace(centres=transform_points_f32(target_from_source, self.centres), normals=normals)


def get_viewpoint(scans: ScanLoader, index: int, config: SurfelConfig = DEFAULT_SURFEL_CONFIG) -> Vector:
    """Return the origin of a frame's scan frame, in the local frame."""
    if scans.profile.scan_pattern:
        return scans.get_sensor_position(index)
    height = config.viewpoint_height_cells * scans.profile.cell_size
    return scans.local_from_sensor[index, :3, 3] + [0, 0, height]


def load_surfels(scans: ScanLoader, index: int, config: SurfelConfig = DEFAULT_SURFEL_CONFIG) -> Surfels:
    """Return the surfels of a frame, in its scan frame."""
    scan = scans.load_scan(index)
    points = np.empty_like(scan.points)
    for axis, coordinate in enumerate(get_viewpoint(scans, index, config).astype(np.float32)):
        np.subtract(scan.points[:, axis], coordinate, out=points[:, axis])  # Broadcasting is slower.
    return extract_surfels(points, scans.profile.cell_size, scans.compute_time_offsets(index, scan), config)


def extract_surfels(
    points: Points,
    cell_size: float,
    time_offsets: FloatArray | None = None,
    config: SurfelConfig = DEFAULT_SURFEL_CONFIG,
) -> Surfels:
    """Fit a plane in each voxel, or with its neighbours if the voxel holds only a line of points.

    Args:
        points: (N, 3) float32 metres, with the sensor at the origin.
        cell_size: Metres.
        time_offsets: (N,) float32 times of the points, from their frame's.
    """
    voxel_size = config.voxel_size_cells * cell_size
    time_offsets = np.zeros(len(points), np.float32) if time_offsets is None else time_offsets
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(points, voxel_size))
    moments = np.zeros((2, len(table.keys), 11))
    _accumulate_moments(
        points, time_offsets, voxel_indices, find_adjacent_voxels(table), moments[0], moments[1]
    )
    block_limit = min(config.min_block_point_count, len(points) // config.scan_to_block_point_ratio)
    config = config._replace(min_block_point_count=max(block_limit, config.min_point_count))
    rows = np.empty((len(table.keys), 9), np.float32)
    rows = rows[: _fit_planes(moments[0], moments[1], voxel_size, config, rows)]
    areas = rows[:, 6] / np.float32(cell_size**2)
    return Surfels(rows[:, :3].copy(), rows[:, 3:6].copy(), areas, rows[:, 7].copy(), rows[:, 8].copy())


@kernel
def _accumulate_moments(
    points: Points,
    time_offsets: FloatArray,
    voxel_indices: Indices,
    adjacent_pairs: Indices,
    moments: FloatArray,
    neighbour_moments: FloatArray,
) -> None:
    """Sum 1, x, y, z, their six products and the time for each voxel, and over its neighbours."""
    for i in range(len(points)):
        x, y, z = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        terms = 1.0, x, y, z, x * x, x * y, x * z, y * y, y * z, z * z, np.float64(time_offsets[i])
        voxel = np.uint32(voxel_indices[i])
        for k in range(11):
            moments[voxel, k] += terms[k]
    for pair in range(len(adjacent_pairs)):
        first, second = adjacent_pairs[pair, 0], adjacent_pairs[pair, 1]
        for k in range(10):
            neighbour_moments[first, k] += moments[second, k]
            neighbour_moments[second, k] += moments[first, k]


@inline
def _decompose_covariance(sums: FloatArray) -> tuple[float, float, float, float, float, float]:
    """The standard deviations along the principal axes, ascending, and the first axis (Smith 1961)."""
    x, y, z = sums[1] / sums[0], sums[2] / sums[0], sums[3] / sums[0]
    xx, xy, xz = sums[4] / sums[0] - x * x, sums[5] / sums[0] - x * y, sums[6] / sums[0] - x * z
    yy, yz, zz = sums[7] / sums[0] - y * y, sums[8] / sums[0] - y * z, sums[9] / sums[0] - z * z
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    scale = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-30
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    angle = np.arccos(min(max(determinant / (2 * scale**3), -1.0), 1.0)) / 3
    largest, smallest = mean + 2 * scale * np.cos(angle), mean + 2 * scale * np.cos(angle + 2 * np.pi / 3)
    # Each column of the adjugate of (covariance - smallest) is a multiple of the axis. Take the longest.
    a, b, c = xx - smallest, yy - smallest, zz - smallest
    nx, ny, nz = b * c - yz * yz, yz * xz - xy * c, xy * yz - b * xz
    if a * c - xz * xz > max(nx, a * b - xy * xy):
        nx, ny, nz = ny, a * c - xz * xz, xy * xz - a * yz
    elif a * b - xy * xy > nx:
        nx, ny, nz = nz, xy * xz - a * yz, a * b - xy * xy
    norm = np.sqrt(nx * nx + ny * ny + nz * nz) + 1e-30
    thickness, width = np.sqrt(max(smallest, 0.0)), np.sqrt(max(3 * mean - largest - smallest, 0.0))
    return thickness, width, np.sqrt(max(largest, 0.0)), nx / norm, ny / norm, nz / norm


@kernel
def _fit_planes(
    moments: FloatArray,
    neighbour_moments: FloatArray,
    voxel_size: float,
    config: SurfelConfig,
    rows: FloatArray,
) -> int:
    """Write a row of centre, normal, area, variance and time for each planar voxel. Returns their count."""
    count = 0
    for voxel in range(len(moments)):
        own, block = moments[voxel], neighbour_moments[voxel]
        for k in range(10):
            block[k] += own[k]
        x, y, z = own[1] / own[0], own[2] / own[0], own[3] / own[0]
        for attempt in range(2):
            sums = block if attempt else own
            if sums[0] < (config.min_block_point_count if attempt else config.min_point_count):
                continue
            thickness, width, length, nx, ny, nz = _decompose_covariance(sums)
            incidence = -(nx * x + ny * y + nz * z) / (np.sqrt(x * x + y * y + z * z) + 1e-30)
            if (
                width > config.min_width_voxels * voxel_size * (1 + attempt)
                and thickness
                < min(config.max_thickness_to_width_ratio * width, config.max_thickness_voxels * voxel_size)
                and abs(incidence) > config.min_incidence
            ):
                sign = 1.0 if incidence > 0 else -1.0
                area = min(12 * width * length * own[0] / sums[0], voxel_size**2)  # Of a uniform rectangle
                row = x, y, z, sign * nx, sign * ny, sign * nz, area, thickness**2, own[10] / own[0]
                for k in range(9):
                    rows[count, k] = row[k]
                count += 1
                break
    return count

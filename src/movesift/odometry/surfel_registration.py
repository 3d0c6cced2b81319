"""Point-to-plane registration of surfels that changes a pose only along the directions that geometry fixes.

The *support* of a direction of motion is the area of the matched surfels that face it. A direction is taken
from the scans only if that area exceeds what vehicles or people offer; otherwise it keeps its prior. So
neither a tunnel nor the traffic in it pulls a pose.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from movesift.geometry.neighbours import (
    build_neighbour_grid,
    compute_min_squared_distance,
    find_candidate_ranges,
)
from movesift.geometry.poses import (
    invert_pose,
    make_pose,
    pose_to_twist,
    rotate_vectors,
    transform_points,
    transform_points_f32,
    twist_to_pose,
)
from movesift.odometry.config import DEFAULT_REGISTRATION_CONFIG, SurfelRegistrationConfig
from movesift.odometry.surfels import Surfels
from movesift.runtime.arrays import FloatArray, Indices, Normals, Points, Pose
from movesift.runtime.jit import kernel


class Support(NamedTuple):
    """How well the surfels that lie on a map fix each of the six principal directions of motion."""

    directions: FloatArray  # (6, 6) twists about the sensor as columns, the least supported first
    areas: FloatArray  # (6,) square cells that face each direction and lie on the map
    total_areas: FloatArray  # (6,) the same for all surfels of the scan


class Registration(NamedTuple):
    """A scan's pose in a map, and how well the scan determines it."""

    map_from_scan: Pose
    inlier_area: float  # Square cells of the scan that lie on the map
    inlier_ratio: float  # Of the scan's area
    min_support: float  # Square cells that face the least supported direction
    degenerate_count: int  # Directions that kept their prior


class SurfelMap:
    """Surfels that scans are registered to."""

    def __init__(
        self,
        surfels: Surfels,
        cell_size: float,
        config: SurfelRegistrationConfig = DEFAULT_REGISTRATION_CONFIG,
    ) -> None:
        self.cell_size = cell_size
        self.config = config
        self._grid = build_neighbour_grid(surfels.centres, config.search_radius_cells * cell_size)
        self.surfels = surfels.select_rows(self._grid.order)

    def register_scan(self, scan: Surfels, prior: Pose, start: Pose | None = None) -> Registration:
        """Align a scan along the directions that have support.

        Args:
            prior: (4, 4) map_from_scan, which the other directions keep.
            start: The initial pose of the optimisation, if not `prior`.
        """
        config = self.config
        pose, inlier_areas = self._optimise_pose(
            scan, prior if start is None else start, np.eye(6), config.kernel_widths_cells
        )
        directions, areas, _ = self.measure_support(scan, pose, inlier_areas)
        # Metres by which the scan has moved along each direction
        corrections = np.linalg.solve(directions, pose_to_twist(pose @ invert_pose(prior), prior[:3, 3]))
        is_small = np.abs(corrections) < config.max_weak_correction_cells * self.cell_size
        is_observed = areas >= np.where(is_small, config.weak_support_cells2, config.strong_support_cells2)
        if not is_observed.all():
            pose = twist_to_pose(directions @ (corrections * is_observed), prior[:3, 3]) @ prior
            pose, inlier_areas = self._optimise_pose(
                scan, pose, directions[:, is_observed], config.kernel_widths_cells[-1:]
            )
        inlier_area = float(inlier_areas.sum())
        inlier_ratio = inlier_area / max(float(scan.areas.sum()), 1)
        return Registration(pose, inlier_area, inlier_ratio, float(areas[0]), int((~is_observed).sum()))

    def measure_support(self, scan: Surfels, map_from_scan: Pose, inlier_areas: FloatArray) -> Support:
        """Return the principal directions of motion of a scan with these (N,) inlier areas."""
        rotated = scan.transform(make_pose(-map_from_scan[:3, 3]) @ map_from_scan)
        units = np.repeat([1 / _compute_lever_arm(scan), 1], 3)
        jacobians = np.hstack([np.cross(rotated.centres, rotated.normals), rotated.normals]) * units
        information = np.einsum("ni,nj->ij", jacobians * inlier_areas[:, None], jacobians)
        directions = units[:, None] * np.linalg.eigh(information).eigenvectors
        areas = np.zeros((2, 6))
        _sum_facing_areas(rotated, inlier_areas, directions, self.config.min_facing_cosine, areas)
        order = np.argsort(areas[0])
        return Support(directions[:, order], areas[0, order], areas[1, order])

    def compare_poses(self, scan: Surfels, first_pose: Pose, second_pose: Pose) -> tuple[float, float]:
        """Return the support of each pose against the other, in square cells.

        That is the area which lies on the map only at that pose, and faces the displacement between the two.
        """
        displacements = transform_points(first_pose - second_pose, scan.centres)
        displacements /= np.linalg.norm(displacements, axis=1, keepdims=True) + 1e-30
        gains = self.measure_inlier_areas(scan, first_pose) - self.measure_inlier_areas(scan, second_pose)

        def sum_facing_gains(pose: Pose, areas: FloatArray) -> float:
            cosines = np.abs((rotate_vectors(pose, scan.normals) * displacements).sum(axis=1))
            return float((areas.clip(0) * cosines**2)[cosines > self.config.min_facing_cosine].sum())

        return sum_facing_gains(first_pose, gains), sum_facing_gains(second_pose, -gains)

    def measure_inlier_areas(self, scan: Surfels, map_from_scan: Pose) -> FloatArray:
        """(N,) the area of each surfel of a scan that lies on the map at this pose."""
        return self._compute_inlier_areas(scan, map_from_scan, self._match_surfels(scan, map_from_scan))

    def _match_surfels(self, scan: Surfels, pose: Pose) -> Indices:
        centres, matches = transform_points_f32(pose, scan.centres), np.empty(len(scan.areas), np.int32)
        ranges, target = find_candidate_ranges(self._grid, centres), self.surfels
        limits = self._grid.radius, self.config.min_normal_cosine
        _find_matches(centres, scan.normals, pose, ranges, target.centres, target.normals, *limits, matches)
        return matches

    def _linearise(self, scan: Surfels, pose: Pose, matches: Indices, width_cells: float) -> FloatArray:
        """(N, 9) rows: the Jacobian by a twist about the sensor, residual, inlier area, weight."""
        rows = np.zeros((len(matches), 9))
        scales = width_cells * self.cell_size, self.config.noise_cells * self.cell_size
        _linearise_residuals(scan, self.surfels, matches, pose, *scales, rows)
        return rows

    def _compute_inlier_areas(self, scan: Surfels, pose: Pose, matches: Indices) -> FloatArray:
        return self._linearise(scan, pose, matches, self.config.kernel_widths_cells[-1])[:, 7].copy()

    def _optimise_pose(
        self, scan: Surfels, pose: Pose, directions: FloatArray, widths_cells: Sequence[float]
    ) -> tuple[Pose, FloatArray]:
        """Gauss-Newton within the span of the (6, K) twists `directions`. Returns the inlier areas too."""
        damping = np.diag(np.repeat([_compute_lever_arm(scan) ** 2, 1], 3)) / self.cell_size**2
        for width_cells in widths_cells:
            matches = self._match_surfels(scan, pose)
            for _ in range(self.config.iterations_per_round):
                system = np.zeros((7, 7))
                _accumulate_normal_equations(self._linearise(scan, pose, matches, width_cells), system)
                hessian = directions.T @ (system[:6, :6] + damping) @ directions
                step = directions @ np.linalg.solve(hessian, -directions.T @ system[:6, 6])
                pose = twist_to_pose(step, pose[:3, 3]) @ pose
        return pose, self._compute_inlier_areas(scan, pose, matches)


def measure_displacement(scan: Surfels, first_pose: Pose, second_pose: Pose) -> float:
    """The root mean square distance, in metres, between a scan's surfels at two poses."""
    offsets = transform_points(first_pose - second_pose, scan.centres)
    return float(np.sqrt((offsets**2).sum() / max(len(offsets), 1)))


def _compute_lever_arm(scan: Surfels) -> float:
    """Metres by which a radian moves a typical surfel, to compare rotations with translations."""
    return float(np.sqrt(np.einsum("nk,nk->", scan.centres, scan.centres) / max(len(scan.areas), 1))) or 1.0


@kernel
def _find_matches(
    centres: Points,
    normals: Normals,
    pose: Pose,
    ranges: Indices,
    map_centres: Points,
    map_normals: Normals,
    radius: float,
    min_cosine: float,
    matches: Indices,
) -> None:
    """Find each surfel's nearest map surfel with a similar normal, or -1. `normals` are in the scan frame."""
    scale = 1 / radius
    for i in range(len(centres)):
        a, b, c = normals[i, 0], normals[i, 1], normals[i, 2]
        nx = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c
        ny = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c
        nz = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c
        best, best_distance = -1, np.float32(radius * radius)
        for run in range(9):
            if compute_min_squared_distance(centres[i, 1], centres[i, 2], run, radius, scale) > best_distance:
                continue
            for j in range(ranges[i, run, 0], ranges[i, run, 1]):
                dx, dy = map_centres[j, 0] - centres[i, 0], map_centres[j, 1] - centres[i, 1]
                dz = map_centres[j, 2] - centres[i, 2]
                distance = dx * dx + dy * dy + dz * dz
                if (
                    distance < best_distance
                    and nx * map_normals[j, 0] + ny * map_normals[j, 1] + nz * map_normals[j, 2] > min_cosine
                ):
                    best, best_distance = j, distance
        matches[i] = best


@kernel
def _linearise_residuals(
    scan: Surfels, target: Surfels, matches: Indices, pose: Pose, width: float, noise: float, rows: FloatArray
) -> None:
    """The distance along the mean of two normals is exact also on a curved surface (Rusinkiewicz 2019)."""
    for i in range(len(matches)):
        j = matches[i]
        if j < 0:
            continue
        a, b, c = scan.centres[i, 0], scan.centres[i, 1], scan.centres[i, 2]
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c
        z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c
        a, b, c = scan.normals[i, 0], scan.normals[i, 1], scan.normals[i, 2]
        nx = (pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + target.normals[j, 0]) / 2
        ny = (pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + target.normals[j, 1]) / 2
        nz = (pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + target.normals[j, 2]) / 2
        residual = nx * (x + pose[0, 3] - target.centres[j, 0]) + ny * (y + pose[1, 3] - target.centres[j, 1])
        residual += nz * (z + pose[2, 3] - target.centres[j, 2])
        inlier_weight = 1 / (1 + (residual / width) ** 2) ** 2  # Geman-McClure
        rows[i, 0], rows[i, 1], rows[i, 2] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
        rows[i, 3], rows[i, 4], rows[i, 5], rows[i, 6] = nx, ny, nz, residual
        rows[i, 7] = scan.areas[i] * inlier_weight
        rows[i, 8] = rows[i, 7] / (noise * noise + scan.variances[i] + target.variances[j])


@kernel
def _accumulate_normal_equations(rows: FloatArray, system: FloatArray) -> None:
    for i in range(len(rows)):
        for j in range(7):
            weighted = rows[i, 8] * rows[i, j]
            for k in range(7):
                system[j, k] += weighted * rows[i, k]


@kernel
def _sum_facing_areas(
    scan: Surfels, inlier_areas: FloatArray, directions: FloatArray, min_cosine: float, sums: FloatArray
) -> None:
    """Sum inlier areas and whole areas, by the squared cosine of each normal and its motion under a twist."""
    for i in range(len(inlier_areas)):
        x, y, z = scan.centres[i, 0], scan.centres[i, 1], scan.centres[i, 2]
        for k in range(6):
            dx = directions[1, k] * z - directions[2, k] * y + directions[3, k]
            dy = directions[2, k] * x - directions[0, k] * z + directions[4, k]
            dz = directions[0, k] * y - directions[1, k] * x + directions[5, k]
            along = scan.normals[i, 0] * dx + scan.normals[i, 1] * dy + scan.normals[i, 2] * dz
            squared_cosine = along * along / (dx * dx + dy * dy + dz * dz + 1e-30)
            if squared_cosine > min_cosine * min_cosine:
                sums[0, k] += inlier_areas[i] * squared_cosine
                sums[1, k] += scan.areas[i] * squared_cosine

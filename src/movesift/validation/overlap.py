"""Scoring how well two frames overlap under a relative pose."""

from typing import NamedTuple

import numpy as np

from movesift.core.frame import Frame
from movesift.geometry.points import compute_spread, select_valid_points, subsample_rows
from movesift.geometry.poses import make_pose, transform_points
from movesift.geometry.registration import SurfaceCloud, downsample_points
from movesift.preprocessing.sensor_profile import compute_centre_and_radius
from movesift.runtime.arrays import BoolArray, FloatArray, Points, Pose, Poses
from movesift.validation.config import OverlapConfig


class CoarseScan(NamedTuple):
    """A frame that is downsampled to a few thousand points, and centred on its median."""

    surface: SurfaceCloud
    sensor_from_centred: Pose
    radius: float  # Metres
    query_points: Points  # (N, 3) the subset of `surface` that is scored
    weights: FloatArray  # (N,) sum to 1. Low on the ground, which overlaps itself under most pose errors.
    # (N,) off the dominant plane. On that plane, a scanner's rings overlap best if it is assumed not to move.
    is_off_plane: BoolArray


def build_coarse_scan(frame: Frame, config: OverlapConfig) -> CoarseScan | None:
    """Downsample a frame for scoring, or return None if it has too few distinct points."""
    points = subsample_rows(frame.points, config.max_input_points)
    points = points.take(select_valid_points(points, np.eye(4))[0], axis=0)
    if len(points) < config.min_points:
        return None
    centre, radius = compute_centre_and_radius(points)
    if not radius:
        return None
    spacing = radius / config.voxels_per_radius / config.surface_points_per_voxel
    points = downsample_points((points - centre).astype(np.float32, "C"), spacing)
    points = subsample_rows(points, config.max_surface_points)
    if len(points) < config.min_points:
        return None

    surface = SurfaceCloud(points)
    query_indices = subsample_rows(np.arange(len(points)), config.max_query_points)
    normals = surface.get_normals()[query_indices]
    cosines = np.abs(np.einsum("ik,jk->ij", normals, normals[::4]))
    parallel_ratios = (cosines > config.min_parallel_cosine).mean(axis=1)
    weights = 1 / np.maximum(parallel_ratios, config.min_parallel_ratio)

    is_dominant = parallel_ratios >= np.quantile(parallel_ratios, config.dominant_plane_quantile)
    plane_normal = np.linalg.eigh(normals[is_dominant].T @ normals[is_dominant]).eigenvectors[:, -1]
    query_points = points[query_indices]
    heights = query_points @ plane_normal
    plane_distances = np.abs(heights - np.median(heights[is_dominant]))
    is_off_plane = plane_distances > radius / config.radius_to_plane_tolerance_ratio
    return CoarseScan(surface, make_pose(centre), radius, query_points, weights / weights.sum(), is_off_plane)


class FramePair(NamedTuple):
    """Two frames with a similar view. A target_from_source transform relates their centred frames."""

    source_index: int
    target_index: int
    source: CoarseScan
    target: CoarseScan
    config: OverlapConfig

    def compute_relative_pose(self, world_from_sensor: Poses) -> Pose:
        """Return target_from_source according to the (F, 4, 4) poses of the recording."""
        world_from_target = world_from_sensor[self.target_index] @ self.target.sensor_from_centred
        target_from_sensor = np.linalg.inv(world_from_target) @ world_from_sensor[self.source_index]
        return target_from_sensor @ self.source.sensor_from_centred

    def estimate_relative_pose(self, initial_pose: Pose) -> Pose:
        """Return target_from_source according to a registration of the two scans."""
        distances_voxels = np.array(self.config.correspondence_distances_voxels)
        distances = distances_voxels * self.target.radius / self.config.voxels_per_radius
        return self.target.surface.align_points(self.source.surface.points[::2], initial_pose, distances)

    def score_points(self, target_from_source: Pose) -> FloatArray:
        """Return (N,) scores from 0 to 1 of how close each query point is to the target's surfaces."""
        return self._score_by_tolerance(target_from_source).mean(axis=1)

    def score_points_coarsely(self, target_from_source: Pose) -> FloatArray:
        """Return the same scores at the widest tolerance alone."""
        return self._score_by_tolerance(target_from_source)[:, -1]

    def average_scores(self, scores: FloatArray) -> float:
        """Return the weighted mean of (N,) scores of the query points."""
        return float(self.source.weights @ scores)

    def is_gain_widespread(self, gains: FloatArray) -> bool:
        """Return whether the larger of (N,) score gains cover the scene, and not just one moving object."""
        gains = gains * self.source.is_off_plane
        points = self.source.query_points
        gain_spread = compute_spread(points[gains > gains.max() / 2])
        return gain_spread > self.config.min_spread_ratio * compute_spread(points)

    def measure_displacement(self, pose: Pose, other_pose: Pose) -> float:
        """Return the median distance between the query points under two relative poses, in voxels."""
        distances = np.linalg.norm(
            transform_points(pose - other_pose, self.source.query_points[::10]), axis=1
        )
        return float(np.median(distances)) * self.config.voxels_per_radius / self.target.radius

    def _score_by_tolerance(self, target_from_source: Pose) -> FloatArray:
        voxel_size = self.target.radius / self.config.voxels_per_radius
        points = transform_points(target_from_source, self.source.query_points)
        to_point, to_plane = self.target.surface.compute_distances(points)
        residuals = np.maximum(to_plane, to_point - self.config.max_plane_extent_voxels * voxel_size)
        return np.exp(-((residuals[:, None] / (np.array(self.config.tolerances_voxels) * voxel_size)) ** 2))

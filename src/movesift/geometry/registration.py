"""Normals and fine registration of scans, with small_gicp. It runs on one thread, to be deterministic."""

from dataclasses import dataclass

import numpy as np
import small_gicp

from movesift.geometry.points import subsample_rows
from movesift.geometry.voxels import select_first_per_voxel
from movesift.runtime.arrays import FloatArray, Normals, Points, Pose

MIN_REGISTRATION_POINTS = 30  # Fewer points or inliers do not constrain a pose reliably.
_MAX_DOWNSAMPLING_POINTS = 40_000


@dataclass(frozen=True)
class RegistrationConfig:
    """Parameters of small_gicp."""

    # Points in each plane fit. Fewer give noisy normals, and more round off edges.
    neighbour_count: int = 12
    # A map voxel is evicted after this many scans without an update, which bounds the memory.
    map_horizon_scans: int = 20
    # Eviction visits every voxel, so it is not run for each scan.
    map_eviction_interval_scans: int = 10


DEFAULT_REGISTRATION_CONFIG = RegistrationConfig()


def downsample_points(points: Points, voxel_size: float) -> Points:
    """Return one of (N, 3) float32 points for each voxel. A dense cloud is subsampled first."""
    points = subsample_rows(points, _MAX_DOWNSAMPLING_POINTS)
    return points.take(select_first_per_voxel(points, voxel_size), axis=0)


class SurfaceCloud:
    """(N, 3) points with normals, covariances and a k-d tree: a source or a target of registration."""

    def __init__(self, points: Points, config: RegistrationConfig = DEFAULT_REGISTRATION_CONFIG) -> None:
        self.points = points
        self.gicp_cloud = small_gicp.PointCloud(points.astype(float))
        self._tree = small_gicp.KdTree(self.gicp_cloud)
        self._config = config
        small_gicp.estimate_normals_covariances(
            self.gicp_cloud, self._tree, num_neighbors=config.neighbour_count
        )

    def align_points(self, source: Points, initial_pose: Pose, correspondence_distances: FloatArray) -> Pose:
        """Register (N, 3) points to this cloud, and return target_from_source.

        The first pass is point-to-point ICP, which aligns edges where planes would slide. The rest are GICP.

        Args:
            correspondence_distances: The largest distance between paired points in each pass, in metres.
        """
        if len(source) < MIN_REGISTRATION_POINTS:
            return initial_pose
        source_cloud = SurfaceCloud(source, self._config).gicp_cloud
        pose = initial_pose
        for pass_index, distance in enumerate(correspondence_distances.tolist()):
            method = "GICP" if pass_index else "ICP"
            result = small_gicp.align(
                self.gicp_cloud, source_cloud, self._tree, pose, method, max_correspondence_distance=distance
            )
            pose = _get_result_pose(result, fallback=pose)
        return pose

    def get_normals(self) -> Normals:
        """Return (N, 3) unit normals of either sign; zero where a point has too few neighbours."""
        return self.gicp_cloud.normals()[:, :3]

    def compute_distances(self, points: Points) -> tuple[FloatArray, FloatArray]:
        """Return the (N,) distances of points to their nearest neighbours, and to the planes of those."""
        nearest_indices, squared_distances = self._tree.batch_nearest_neighbor_search(points.astype(float))
        normals = self.get_normals()[nearest_indices]
        plane_distances = np.abs(((points - self.points[nearest_indices]) * normals).sum(axis=1))
        return np.sqrt(squared_distances), plane_distances


def _get_result_pose(result: small_gicp.RegistrationResult, fallback: Pose) -> Pose:
    pose = np.array(result.T_target_source)
    return pose if result.num_inliers >= MIN_REGISTRATION_POINTS and np.isfinite(pose).all() else fallback

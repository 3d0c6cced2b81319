"""A pose graph that is anchored weakly to given poses: the scans set its shape, the anchors its frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from movesift.odometry.config import DEFAULT_POSE_GRAPH_CONFIG, PoseGraphConfig
from movesift.runtime.arrays import FloatArray, Indices, Pose, Poses


class Edge(NamedTuple):
    """A measured relative pose."""

    target_index: int
    source_index: int
    target_from_source: Pose
    weight: float = 1.0  # Of its information, against that of a registration


def optimise_pose_graph(
    poses: Poses,
    edges: Sequence[Edge],
    anchors: Poses,
    is_constant: Sequence[bool],
    cell_size: float,
    config: PoseGraphConfig = DEFAULT_POSE_GRAPH_CONFIG,
) -> Poses:
    """Return the (F, 4, 4) poses that best fit edges and anchors, by Gauss-Newton from `poses`.

    An update is a rotation vector and a translation for each pose, in the common frame's axes.

    Args:
        anchors: (F, 4, 4) the given poses.
        is_constant: For x, y and z, whether the given positions never change along that axis.
    """
    targets, sources, measured, edge_weights = map(np.array, zip(*edges, strict=True))
    edge_scales = np.repeat([config.edge_rotation_rad, config.edge_translation_cells * cell_size], 3)
    edge_information = (edge_weights[:, None] / edge_scales**2).ravel()
    axis_scales = np.sqrt(np.where([False] * 3 + list(is_constant), config.constant_coordinate_weight, 1))
    poses = poses.copy()
    for _ in range(config.iteration_count):
        predicted = poses[targets] @ measured
        jacobian = _build_edge_jacobian(
            targets, sources, predicted[:, :3, 3] - poses[targets, :3, 3], len(poses)
        )
        anchor_residuals = _subtract_poses(poses, anchors)
        anchor_weights = _weigh_anchors(anchor_residuals * axis_scales, cell_size, config)
        anchor_information = (anchor_weights * axis_scales**2).ravel()
        weighted = jacobian.T * edge_information
        hessian = weighted @ jacobian + sparse.diags_array(anchor_information)
        gradient = weighted @ _subtract_poses(poses[sources], predicted).ravel()
        gradient += anchor_information * anchor_residuals.ravel()
        update = -splu(hessian.tocsc()).solve(gradient).reshape(-1, 6)
        poses[:, :3, :3] = Rotation.from_rotvec(update[:, :3]).as_matrix() @ poses[:, :3, :3]
        poses[:, :3, 3] += update[:, 3:]
    return poses


def _subtract_poses(poses: Poses, others: Poses) -> FloatArray:
    """(N, 6) the updates that take `others` to `poses`."""
    rotations = Rotation.from_matrix(poses[:, :3, :3] @ others[:, :3, :3].mT).as_rotvec()
    return np.hstack([rotations, poses[:, :3, 3] - others[:, :3, 3]])


def _weigh_anchors(residuals: FloatArray, cell_size: float, config: PoseGraphConfig) -> FloatArray:
    """(F, 6) information, with Cauchy's weights."""
    scales = np.repeat([config.anchor_rotation_rad, config.anchor_translation_cells * cell_size], 3)
    distances = np.linalg.norm(residuals[:, 3:], axis=1, keepdims=True) / (
        config.anchor_outlier_cells * cell_size
    )
    return 1 / (scales**2 * (1 + distances**2))


def _build_edge_jacobian(
    targets: Indices, sources: Indices, offsets: FloatArray, pose_count: int
) -> sparse.csr_array:
    """Of the edges' residuals by the updates. A target's rotation moves its source by their (E, 3) offset."""
    edge_count = len(targets)
    blocks = np.tile(np.eye(6), (2, edge_count, 1, 1))
    blocks[1] *= -1
    blocks[1, :, 3:, :3] = np.cross(np.eye(3), offsets[:, None])
    row_starts = np.arange(edge_count + 1)
    source_part, target_part = (
        sparse.bsr_array((part, columns, row_starts), shape=(6 * edge_count, 6 * pose_count))
        for part, columns in zip(blocks, (sources, targets), strict=True)
    )
    return (source_part + target_part).tocsr()

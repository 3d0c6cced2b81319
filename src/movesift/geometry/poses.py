"""Rigid transforms, as (4, 4) matrices. Lengths are in metres and angles in radians."""

import math

import numpy as np
from numpy.typing import ArrayLike

from movesift.runtime.arrays import FloatArray, Points, Pose, Poses, Twist, Vector
from movesift.runtime.errors import MovesiftError

type Quaternions = FloatArray  # (F, 4) as x, y, z, w

_MAX_ORTHOGONALITY_ERROR = 0.02  # Text files round their rotations to a few digits.


def validate_poses(values: ArrayLike, source: object) -> Poses:
    """Return (F, 4, 4) poses from (F, 3, 4) or (F, 4, 4) values.

    Raises:
        MovesiftError: The shape is wrong or a transform is not rigid. The message names `source`.
    """
    matrices = np.asarray(values, dtype=float)
    if matrices.shape[1:] not in ((3, 4), (4, 4)):
        raise MovesiftError(
            f"{source}: expected poses of shape (F, 4, 4) or (F, 3, 4), got {matrices.shape}."
        )
    poses = np.tile(np.eye(4), (len(matrices), 1, 1))
    poses[:, : matrices.shape[1]] = matrices
    rotations = np.clip(np.nan_to_num(poses[:, :3, :3]), -2, 2)  # So that the products cannot overflow
    is_rigid = (
        np.isfinite(poses).all((1, 2))
        & np.isclose(poses[:, 3], [0, 0, 0, 1], atol=1e-6).all(1)
        & (np.abs(rotations @ rotations.mT - np.eye(3)).max((1, 2)) < _MAX_ORTHOGONALITY_ERROR)
        & (np.linalg.det(rotations) > 0)
    )
    if not is_rigid.all():
        raise MovesiftError(
            f"{source}: pose {is_rigid.argmin() + 1} is not a rotation and a translation. "
            "Give each pose in row-major order, with the translation in the last column."
        )
    return poses


def make_pose(position: ArrayLike = (0, 0, 0), yaw: float = 0.0, pitch: float = 0.0) -> Pose:
    """Return the pose at `position` that rotates by `pitch` about y, and then by `yaw` about z."""
    cos_yaw, sin_yaw = np.cos(yaw), np.sin(yaw)
    cos_pitch, sin_pitch = np.cos(pitch), np.sin(pitch)
    pose = np.eye(4)
    pose[:3, :3] = [
        [cos_yaw * cos_pitch, -sin_yaw, cos_yaw * sin_pitch],
        [sin_yaw * cos_pitch, cos_yaw, sin_yaw * sin_pitch],
        [-sin_pitch, 0, cos_pitch],
    ]
    pose[:3, 3] = position
    return pose


def make_level_pose(position: Vector, up: Vector) -> Pose:
    """Return the pose at `position` whose z axis is the unit vector `up`, with x closest to the world's x."""
    # The cross products are written out, because `np.cross` is slow on a single vector.
    x, y, z = map(float, up)
    y_axis = np.array([0, z, -y] if abs(x) < 0.9 else [-z, 0, x])  # `up` times an axis not parallel to it
    y_axis /= np.linalg.norm(y_axis)
    pose = make_pose(position)
    a, b, c = y_axis.tolist()
    pose[:3, :3] = [[b * z - c * y, a, x], [c * x - a * z, b, y], [a * y - b * x, c, z]]
    return pose


def transform_points(target_from_source: Pose, points: Points) -> Points:
    """Return (N, 3) points in the target frame, as float64."""
    return rotate_vectors(target_from_source, points) + target_from_source[:3, 3]


def transform_points_f32(target_from_source: Pose, points: Points) -> Points:
    """Return (N, 3) points in the target frame, as the C-contiguous float32 that kernels take."""
    return transform_points(target_from_source, points).astype(np.float32, "C")


def rotate_vectors(target_from_source: Pose, vectors: FloatArray) -> FloatArray:
    """Return (N, 3) direction vectors in the target frame, as float64."""
    # A matrix product would start BLAS threads, which compete with the worker pool.
    return np.einsum("ij,jn->in", target_from_source[:3, :3], vectors.T.astype(float, order="C")).T


def compute_rotation_angle(poses: Poses, other_poses: Poses) -> FloatArray:
    """Return the (...) angles between the rotations of (..., 4, 4) poses, which broadcast together."""
    chords = poses[..., :3, :3] - other_poses[..., :3, :3]
    return 2 * np.arcsin(np.sqrt(np.minimum((chords * chords).sum(axis=(-2, -1)) / 8, 1)))


def compute_pose_distance(poses: Poses, other_poses: Poses) -> FloatArray:
    """Return a (2, ...) array of the distances and the angles between (..., 4, 4) poses."""
    distances = np.linalg.norm(poses[..., :3, 3] - other_poses[..., :3, 3], axis=-1)
    return np.array([distances, compute_rotation_angle(poses, other_poses)])


def compute_path_length(poses: Poses) -> float:
    """Return the length of the polyline through the positions of (F, 4, 4) poses."""
    return float(np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).sum())


# SciPy's `Rotation` is not used: importing it takes 70 ms or more, and it rounds differently.
def poses_to_quaternions(poses: Poses) -> Quaternions:
    """Return the unit quaternions of (F, 4, 4) poses, with w >= 0.

    They are the leading eigenvectors of Davenport's matrices, which is stable at any angle.
    """
    rotations = poses[:, :3, :3]
    traces = np.trace(rotations, axis1=1, axis2=2)
    matrices = np.empty((len(poses), 4, 4))
    matrices[:, :3, :3] = rotations + rotations.mT - traces[:, None, None] * np.eye(3)
    matrices[:, 3, :3] = matrices[:, :3, 3] = (rotations - rotations.mT)[:, [2, 0, 1], [1, 2, 0]]
    matrices[:, 3, 3] = traces
    quaternions = np.linalg.eigh(matrices).eigenvectors[:, :, -1]
    return quaternions * np.where(quaternions[:, 3:] < 0, -1, 1)


def quaternions_to_rotations(xyzw: Quaternions) -> FloatArray:
    """Return the (F, 3, 3) rotation matrices of (F, 4) quaternions of any non-zero length."""
    normalised = xyzw / np.linalg.norm(xyzw, axis=1, keepdims=True)
    skew = np.cross(np.eye(3), normalised[:, None, :3])
    return np.eye(3) + 2 * normalised[:, 3, None, None] * skew + 2 * skew @ skew


def rows_to_poses(rows: FloatArray) -> Poses:
    """Return (F, 4, 4) poses from (F, 7) rows of x, y, z, qx, qy, qz and qw."""
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3] = quaternions_to_rotations(rows[:, 3:])
    poses[:, :3, 3] = rows[:, :3]
    return poses


def roll_quaternions(poses: Poses, shift: int) -> Poses:
    """Reinterpret the order of the quaternions of (F, 4, 4) poses. -1 corrects wxyz that was read as xyzw."""
    quaternions = np.roll(poses_to_quaternions(poses), shift, axis=1)
    return rows_to_poses(np.column_stack([poses[:, :3, 3], quaternions]))


def invert_pose(target_from_source: Pose) -> Pose:
    """Return source_from_target."""
    # Python floats are five times faster than NumPy here.
    (a, b, c, x), (d, e, f, y), (g, h, i, z) = target_from_source[:3].tolist()
    rows = a, d, g, -a * x - d * y - g * z, b, e, h, -b * x - e * y - h * z, c, f, i, -c * x - f * y - i * z
    return np.array([*rows, 0.0, 0.0, 0.0, 1.0]).reshape(4, 4)


def make_skew_matrix(vector: Vector) -> FloatArray:
    """Return the (3, 3) matrix whose product with any `other` is `cross(vector, other)`."""
    x, y, z = vector.tolist()
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def twist_to_pose(twist: Twist, centre: Vector) -> Pose:
    """Return the rotation about `centre` by the rotation vector `twist[:3]`, translated by `twist[3:]`."""
    skew = make_skew_matrix(twist[:3])
    angle = max(math.hypot(*twist[:3].tolist()), 1e-9)
    motion = np.eye(4)
    motion[:3, :3] += math.sin(angle) / angle * skew + 2 * (math.sin(angle / 2) / angle) ** 2 * skew @ skew
    motion[:3, 3] = centre - motion[:3, :3] @ centre + twist[3:]
    return motion


def pose_to_twist(motion: Pose, centre: Vector) -> Twist:
    """Return the twist about `centre` for which `twist_to_pose` gives `motion`."""
    (a, b, c), (d, e, f), (g, h, i) = motion[:3, :3].tolist()
    if a + e + i > 1:  # Below a right angle, this unnormalised quaternion is accurate.
        *axis, w = h - f, c - g, d - b, 1 + a + e + i
    else:
        *axis, w = poses_to_quaternions(motion[None])[0].tolist()
    axis_length = max(math.hypot(*axis), 1e-12)
    rotation_vector = np.array(axis) * (2 * math.atan2(axis_length, w) / axis_length)
    return np.concatenate([rotation_vector, motion[:3, :3] @ centre + motion[:3, 3] - centre])


def scale_motion(motion: Pose, factor: float, centre: Vector) -> Pose:
    """Return the motion whose twist about `centre` is `factor` times that of `motion`."""
    return twist_to_pose(factor * pose_to_twist(motion, centre), centre)


def orthonormalise_pose(pose: Pose) -> Pose:
    """Return the pose without the shear that rounding accumulates in a chain of products: one Newton step."""
    rotation = pose[:3, :3]
    result = pose.copy()
    result[:3, :3] = 1.5 * rotation - 0.5 * rotation @ rotation.T @ rotation
    return result

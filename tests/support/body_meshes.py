"""Measuring a body's mesh against a simulation's ground truth."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from movesift.geometry.poses import invert_pose, transform_points
from movesift.rigid.tracker import PoseEstimate, TrackingResult
from movesift.simulation.primitives import intersect_box

COVERAGE_RADIUS_M = 0.005
_SEEN_VOXEL_SIZE_M = 0.004
_BARYCENTRIC_SAMPLES = np.array([(a, b, 3 - a - b) for a in range(4) for b in range(4 - a)]) / 3


class MeshScore(NamedTuple):
    """The vertices' distances to the true surface, and the fraction of the seen surface near a face."""

    median_m: float
    p99_m: float
    coverage: float


def build_true_frames(simulation):
    """Return the results of a perfect tracker, without masks."""
    frames = []
    for index, camera in enumerate(simulation.world_from_camera):
        bodies = {body_id: poses[index] for body_id, poses in simulation.body_poses.items()}
        estimates = {
            body_id: PoseEstimate(pose, np.zeros((6, 6)), True)
            for body_id, pose in {1: camera, **bodies}.items()
        }
        frames.append(
            TrackingResult(simulation.recording.times[index], None, camera, bodies, {}, False, estimates)
        )
    return frames


def match_body(simulation, masks, body_id):
    """Return the true ID of the body that `body_id` overlaps most."""
    true_ids = np.concatenate(
        [truth[mask == body_id] for truth, mask in zip(simulation.masks, masks, strict=True)]
    )
    return int(np.bincount(true_ids).argmax())


def compute_true_from_body(simulation, frames, body_id, true_id):
    """Return the mean transform from a tracked body's frame to the simulated object's."""
    poses = np.array(
        [
            invert_pose(simulation.body_poses[true_id][index])
            @ simulation.world_from_camera[index]
            @ frame.in_camera(body_id)
            for index, frame in enumerate(frames)
            if body_id in frame.bodies
        ]
    )
    pose = np.median(poses, axis=0)
    left, _, right = np.linalg.svd(pose[:3, :3])
    pose[:3, :3] = left @ right
    return pose


def compute_joint_errors(simulation, motion, scene, joint):
    """Return the angle in degrees, and the distance in metres, between a joint's axis and the true one."""
    expected = scene.moving_objects[match_body(simulation, motion.masks, joint.child) - 2][1]
    true_from_parent = simulation.world_from_camera[0]
    if joint.parent != 1:
        true_id = match_body(simulation, motion.masks, joint.parent)
        true_from_parent = compute_true_from_body(simulation, motion.frames, joint.parent, true_id)
    angle = np.degrees(np.arccos(min(true_from_parent[:3, :3] @ joint.axis @ expected.axis, 1)))
    if not expected.is_revolute:  # A prismatic joint has a direction, but no position.
        return angle, 0.0
    offset = transform_points(true_from_parent, np.array([joint.origin]))[0] - expected.origin
    return angle, np.linalg.norm(np.cross(offset, expected.axis))


def score_mesh(mesh, true_from_body, simulation, scene, true_id):
    """Score a mesh against a simulated object, which consists of boxes and cylinders."""
    vertices = transform_points(true_from_body, mesh.vertices)
    solids = scene.moving_objects[true_id - 2][0](0)
    distances = np.linalg.norm(project_to_surface(vertices, solids) - vertices, axis=1)
    clouds = [
        transform_points(
            invert_pose(simulation.body_poses[true_id][index]) @ simulation.world_from_camera[index],
            simulation.recording[index].points[simulation.masks[index].ravel() == true_id],
        )
        for index in range(0, len(simulation.masks), 2)
    ]
    points = np.concatenate(clouds)
    seen = project_to_surface(points, solids)
    seen = seen[np.linalg.norm(seen - points, axis=1) < COVERAGE_RADIUS_M]  # Without flying pixels
    seen = seen[
        np.unique(np.rint(seen / _SEEN_VOXEL_SIZE_M).astype(int) @ [1, 10**4, 10**8], return_index=True)[1]
    ]
    coverage = np.mean(
        KDTree((_BARYCENTRIC_SAMPLES @ vertices[mesh.faces]).reshape(-1, 3)).query(seen)[0]
        < COVERAGE_RADIUS_M
    )
    return MeshScore(*np.quantile(distances, [0.5, 0.99]).tolist(), float(coverage))


def project_to_surface(points, solids):
    """Return the nearest point on any of the solids."""
    candidates = np.array([_project_to_solid(points, solid) for solid in solids])
    return candidates[np.linalg.norm(candidates - points, axis=2).argmin(axis=0), np.arange(len(points))]


def _project_to_solid(points, solid):
    local = transform_points(invert_pose(solid.parent_from_solid), points)
    if solid.intersector is intersect_box:
        return transform_points(solid.parent_from_solid, _project_to_box(local, solid.size / 2))
    radii = np.linalg.norm(local[:, :2], axis=1, keepdims=True)
    profile = _project_to_box(np.hstack([radii, local[:, 2:]]), solid.size[1:] / 2)
    return transform_points(
        solid.parent_from_solid, np.hstack([local[:, :2] / radii * profile[:, :1], profile[:, 1:]])
    )


def _project_to_box(points, half_size):
    projected = points.clip(-half_size, half_size)
    rows, axes = np.arange(len(points)), (np.abs(points) - half_size).argmax(axis=1)
    projected[rows, axes] = np.copysign(half_size[axes], points[rows, axes])
    return projected

"""Given poses are a prior that the scans refine, unless they already fit.

GNSS drifts, a mount is a degree off, and SLAM jumps when it closes a loop. The evidence compares scans to
within centimetres, so any of these would label roads and buildings as moving.

Poses in this module are local_from_scan, as in `pose_check`.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.odometry.config import RefinementConfig
from movesift.odometry.pose_check import Probes, find_revisits
from movesift.odometry.pose_graph import Edge, optimise_pose_graph
from movesift.odometry.scan_matcher import ScanMatcher, search_pose
from movesift.odometry.surfel_registration import SurfelMap
from movesift.odometry.surfels import load_surfels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import Poses
from movesift.runtime.executors import WorkerPool


class Refinement(NamedTuple):
    """Refined poses."""

    world_from_sensor: Poses
    lost_frames: list[int]


def refine_poses(
    scans: ScanLoader, probes: Probes, workers: WorkerPool, config: RefinementConfig
) -> Refinement:
    """Refine the poses of a recording, within its world frame."""
    cell_size, given = scans.profile.cell_size, probes.given_poses

    # The scans give the shape of the path, and the given poses anchor it.
    poses, edges, lost_frames = _track_scans(scans, given, workers, config)
    is_constant = np.ptp(scans.recording.get_poses_or_identity()[:, :3, 3], axis=0) == 0
    is_constant = np.abs(scans.profile.level_from_world) @ is_constant > 0.9
    optimise = partial(
        optimise_pose_graph, anchors=given, is_constant=is_constant, cell_size=cell_size, config=config.graph
    )
    poses = optimise(poses, edges)
    if revisits := list(_register_revisits(probes, poses, cell_size, config)):
        poses = optimise(poses, edges + revisits)

    local_from_sensor = poses @ np.linalg.inv(given) @ scans.local_from_sensor
    return Refinement(scans.profile.world_from_local @ local_from_sensor, lost_frames)


def _track_scans(
    scans: ScanLoader, given: Poses, workers: WorkerPool, config: RefinementConfig
) -> tuple[Poses, list[Edge], list[int]]:
    """Return the poses that scan matching gives, an edge for each step, and the frames that it lost."""
    surfels = workers.map_frames("Pose refinement", partial(load_surfels, scans), range(len(scans)))
    matcher = ScanMatcher.start_map(next(surfels), given[0], scans.profile.cell_size, config.matcher)
    poses = [given[0]]
    edges = []
    lost_frames = []
    for index, scan in enumerate(surfels, start=1):
        matcher = matcher.track_scan(scan, invert_pose(given[index - 1]) @ given[index])
        poses.append(matcher.last.map_from_scan)
        # After a gap in the recording, the scans overlap too little for an accurate step.
        is_gap = np.linalg.norm(matcher.step[:3, 3]) > config.min_revisit_path_cells * matcher.cell_size
        edges.append(
            Edge(index - 1, index, matcher.step, config.lost_edge_weight if is_gap or matcher.is_lost else 1)
        )
        if matcher.is_lost and not is_gap:
            lost_frames.append(index)
    return np.array(poses), edges, lost_frames


def _register_revisits(
    probes: Probes, poses: Poses, cell_size: float, config: RefinementConfig
) -> Iterator[Edge]:
    for target, source in find_revisits(poses[probes.frame_indices], cell_size, config):
        i, j = probes.frame_indices[target], probes.frame_indices[source]
        prior, given_pose = (invert_pose(path[i]) @ path[j] for path in (poses, probes.given_poses))
        target_map = SurfelMap(probes.surfels[target], cell_size)
        registration = search_pose(target_map, probes.surfels[source], prior, [given_pose], config.matcher)
        if registration.inlier_ratio >= config.min_revisit_inlier_ratio:
            yield Edge(i, j, registration.map_from_scan)

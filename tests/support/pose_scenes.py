"""Simulated drives whose poses are wrong or hard to observe, shared by the tests and the benchmarks."""

from dataclasses import replace
from functools import cache

import numpy as np

from movesift import Recording
from movesift.geometry.poses import make_pose
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, build_car, build_lorry
from movesift.simulation.outdoor_scenes import GROUND_PLANE, build_street_scene
from movesift.simulation.pose_errors import PoseError, add_pose_error
from movesift.simulation.primitives import intersect_box, make_solid

FRAME_COUNT = 40
_DURATION_S = FRAME_COUNT / 10
_SPEED = 8


@cache
def simulate_drive(seed: int = 0) -> CloudSimulation:
    """Return a drive through traffic, with exact poses."""
    return SpinningLidar().record_scene(build_street_scene(_DURATION_S, _SPEED, seed), FRAME_COUNT)


def simulate_pose_error(kind: PoseError, scale: float = 1, seed: int = 0) -> CloudSimulation:
    """Return `simulate_drive(seed)` with an error in its poses."""
    drive = simulate_drive(seed)
    poses = add_pose_error(drive.recording.poses, kind, scale, seed)
    return drive._replace(recording=drive.recording.with_poses(poses))


def simulate_second_pass(offset_m: float, seed: int = 0) -> CloudSimulation:
    """Return `simulate_drive(seed)`, then the same street in other traffic, with offset poses."""
    first, second = simulate_drive(seed), _simulate_other_traffic(seed)
    offset = make_pose(offset_m * np.array([0.6, 0.7, 0.39]))
    recording = Recording.from_arrays(
        [frame.points for frame in (*first.recording, *second.recording)],
        np.concatenate([first.recording.poses, offset @ second.recording.poses]),
        times=np.arange(2 * FRAME_COUNT) / 10,
    )
    return CloudSimulation(recording, first.object_ids + second.object_ids)


@cache
def simulate_tunnel() -> CloudSimulation:
    """Return a drive at 15 m/s between smooth walls, with oncoming traffic and a car that keeps pace."""
    walls = [make_solid(intersect_box, (0, y, 3), (2000, 1, 6)) for y in (-5, 7)]
    ceiling = make_solid(intersect_box, (0, 1, 6), (2000, 14, 1))
    traffic = [
        (build_car, PlanarTrajectory([(0, 14, 0), (3, 59, 0)])),
        (build_lorry, PlanarTrajectory([(0, 70, 3.5), (3, 30, 3.5)])),
    ]
    scene = Scene([GROUND_PLANE, ceiling, *walls], traffic, PlanarTrajectory([(-1, -15, 0), (4, 60, 0)]))
    return SpinningLidar().record_scene(scene, 30)


@cache
def _simulate_other_traffic(seed: int) -> CloudSimulation:
    traffic = build_street_scene(_DURATION_S, _SPEED, seed + 1).moving_objects
    scene = replace(build_street_scene(_DURATION_S, _SPEED, seed), moving_objects=traffic)
    return SpinningLidar().record_scene(scene, FRAME_COUNT, seed + 1)

"""Simulated crowds and a measure of speeds, shared by the tests and the benchmarks."""

import numpy as np

from movesift import Segmentation
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, StationaryTrajectory, build_walking_person
from movesift.simulation.outdoor_scenes import GROUND_PLANE
from movesift.simulation.primitives import intersect_box, make_solid

_HALL_RADIUS_M = 11
_MIN_DISTANCE_M = 0.5


def simulate_hall(person_count: int = 20, frame_count: int = 60, seed: int = 0) -> CloudSimulation:
    """Return the scans of a fixed LiDAR in the scene of `build_hall_scene`."""
    scene = build_hall_scene(person_count, frame_count, seed)
    return SpinningLidar(np.linspace(-22, 9, 64), mount_height=2.5).record_scene(scene, frame_count, seed)


def build_hall_scene(person_count: int, frame_count: int, seed: int) -> Scene:
    """Return a hall that people cross in all directions, 0.5 m apart at the closest."""
    rng = np.random.default_rng(seed)
    times = np.linspace(0, frame_count / 10, 200)
    paths: list[np.ndarray] = []  # Positions as x + iy
    while len(paths) < person_count:
        velocity = rng.uniform(0.9, 1.6) * np.exp(2j * np.pi * rng.random())
        path = complex(*rng.uniform(-4, 4, 2)) + velocity * (times - times.mean())
        if all(np.abs(path - other).min() > _MIN_DISTANCE_M for other in paths):
            paths.append(path)
    people = [
        (build_walking_person, PlanarTrajectory([(times[i], path[i].real, path[i].imag) for i in (0, -1)]))
        for path in paths
    ]
    walls = [
        make_solid(intersect_box, (*(side * _HALL_RADIUS_M * axis), 3), (*np.where(axis, 0.3, 30), 6))
        for axis in np.eye(2)
        for side in (-1, 1)
    ]
    return Scene([GROUND_PLANE, *walls], people, StationaryTrajectory(0, -10))


def measure_speed_errors(result: Segmentation, simulation: CloudSimulation, scene: Scene) -> list[float]:
    """Return the relative error of the speed in each row of the tracks whose object moves at that time."""
    labels, errors = list(result.labels), []
    for box in result.tracks[result.tracks["frame"] > 0]:
        object_ids = simulation.object_ids[box["frame"]][labels[box["frame"]] >> 16 == box["track"]]
        if object_id := np.bincount(object_ids, minlength=1).argmax():
            _, trajectory = scene.moving_objects[object_id - 1]
            before, after = (trajectory.sample_pose(box["time"] + step)[0][:3, 3] for step in (-0.01, 0.01))
            if speed := np.linalg.norm(after - before) / 0.02:
                errors.append(abs(np.hypot(box["vx"], box["vy"]) / speed - 1))
    return errors

"""Simulated point cloud recordings with one difficulty each, shared by the tests and the benchmarks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from movesift import Recording, simulate
from movesift.geometry.poses import make_pose, transform_points_f32
from movesift.runtime.arrays import FloatArray
from movesift.simulation.cloud_simulation import CloudSimulation, perturb_recording
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import (
    PlanarTrajectory,
    Scene,
    SpatialTrajectory,
    StationaryTrajectory,
    build_lorry,
    build_walking_person,
    build_waving_person,
)
from movesift.simulation.outdoor_scenes import GROUND_PLANE, build_roadside, build_street_scene
from movesift.simulation.paper_scenes import FLOOR_SLAB, build_doorway, build_table_scene
from movesift.simulation.primitives import Solid, intersect_box, make_solid
from movesift.simulation.structured_light import StructuredLightScanner

_PEDESTRIANS = [(build_walking_person, PlanarTrajectory([(0, x, -3), (4, x, 2.5)])) for x in (5, -15, 30)]
_TABLE = build_table_scene().static_solids[3:]  # Without the floor and the two walls
_Y_UP_FROM_Z_UP = np.eye(4)[[1, 2, 0, 3]]


simulate_once = cache(simulate)  # Several scenes are variations of one recording.


def strip_to_points(
    simulation: CloudSimulation, transform: FloatArray | None = None, *, in_world: bool = False
) -> CloudSimulation:
    """Return the simulation with point coordinates only: no normals, poses or timestamps.

    Args:
        transform: (4, 4) affine transform to apply to every point.
        in_world: Transform each frame's points to the world frame first.
    """
    transform = np.eye(4) if transform is None else transform
    points = [
        transform_points_f32(transform @ frame.pose if in_world else transform, frame.points)
        for frame in simulation.recording
    ]
    return simulation._replace(recording=Recording.from_arrays(points))


def _perturb_circle(noise: float) -> CloudSimulation:
    simulation = simulate_once("circle")
    return simulation._replace(recording=perturb_recording(simulation.recording, noise=noise))


def _record_with_lidar(lidar: SpinningLidar, scene: Scene) -> CloudSimulation:
    return strip_to_points(lidar.record_scene(scene, 40))


def _record_waving_person(obstacle: Sequence[Solid], x: float, y: float) -> CloudSimulation:
    scene = Scene([FLOOR_SLAB, *obstacle], [(build_waving_person, StationaryTrajectory(x, y))])
    return StructuredLightScanner().record_scene(scene, 50)


def _record_motion_distorted_drive() -> CloudSimulation:
    lidar = SpinningLidar(frame_rate=5, has_motion_distortion=True, has_point_timestamps=True)
    simulation = lidar.record_scene(build_street_scene(4, 14, seed=2), 20)
    return simulation._replace(recording=replace(simulation.recording, poses=None))


def _build_two_storey_scene() -> Scene:
    upper_floor = make_solid(intersect_box, (0, 6, 3), (30, 6, 0.25))
    rear_wall = make_solid(intersect_box, (0, 9, 3), (30, 0.3, 6))
    columns = [make_solid(intersect_box, (x, 3.3, 1.5), (0.4, 0.4, 3)) for x in range(-14, 15, 7)]
    upper_trajectory = SpatialTrajectory([[0, -3, 4.5, 3.125, 0, 0, 0], [4, 3, 4.5, 3.125, 0, 0, 0]])
    lower_trajectory = PlanarTrajectory([(0, 3, 5), (4, -2, 5)])
    return Scene(
        [GROUND_PLANE, upper_floor, rear_wall, *columns],
        [(build_walking_person, upper_trajectory), (build_walking_person, lower_trajectory)],
        StationaryTrajectory(0, -4),
    )


SCENES: dict[str, Callable[[], CloudSimulation]] = {
    "circle": partial(simulate_once, "circle"),
    "circle, 1% noise": partial(_perturb_circle, noise=1),
    "circle, 4% noise": partial(_perturb_circle, noise=4),
    "circle, 2% shake": partial(simulate, "circle", shake=2),
    "circle, 1% noise, no normals": lambda: strip_to_points(_perturb_circle(noise=1)),
    "circle, 4% noise, no normals": lambda: strip_to_points(_perturb_circle(noise=4)),
    "circle, upside down": lambda: strip_to_points(simulate_once("circle"), np.diag([1, -1, -1, 1])),
    "round a chair, y up": lambda: strip_to_points(simulate("chair", points=9800), _Y_UP_FROM_Z_UP),
    "waving, and a sliding panel": partial(simulate_once, "waving"),
    "waving, and a sliding panel, by LiDAR": partial(simulate, "waving", sensor="lidar", beams=64),
    "waving against a door frame": lambda: _record_waving_person(build_doorway(), 0.15, -0.2),
    "waving against a table": lambda: _record_waving_person(_TABLE, 0, -0.6),
    "crossing, with foliage and thin poles": lambda: strip_to_points(simulate_once("crossing")),
    "crossing, tilted by 29 degrees": lambda: strip_to_points(
        simulate_once("crossing"), make_pose(yaw=0.3, pitch=0.5)
    ),
    "crossing, y up": lambda: strip_to_points(simulate_once("crossing"), _Y_UP_FROM_Z_UP),
    "crossing, in millimetres": lambda: strip_to_points(
        simulate_once("crossing"), np.diag([1000, 1000, 1000, 1])
    ),
    "crossing, in the world's frame": lambda: strip_to_points(simulate_once("crossing"), in_world=True),
    "16 beams, walkers at 5, 15 and 30 m": lambda: _record_with_lidar(
        SpinningLidar(np.linspace(-15, 15, 16), column_count=1800),
        Scene(build_roadside(-60, 60), _PEDESTRIANS),
    ),
    "a lorry against open sky": lambda: _record_with_lidar(
        SpinningLidar(mount_height=0.6),
        Scene([GROUND_PLANE], [(build_lorry, PlanarTrajectory([(0, -20, 8), (4, 20, 8)]))]),
    ),
    "a floor at a grazing angle": lambda: _record_with_lidar(
        SpinningLidar(np.linspace(-6, 10, 32), mount_height=0.35),
        Scene(build_roadside(-60, 80), _PEDESTRIANS, PlanarTrajectory([(0, 0, 0), (4, 3, 1)])),
    ),
    "two storeys": lambda: _record_with_lidar(
        SpinningLidar(np.linspace(-35, 15, 64), mount_height=5), _build_two_storey_scene()
    ),
    "a drive without poses": lambda: strip_to_points(simulate_once("street")),
    "a drive without poses, with a time for each point": _record_motion_distorted_drive,
    "a drive stored in the world's frame": lambda: strip_to_points(simulate_once("street"), in_world=True),
}

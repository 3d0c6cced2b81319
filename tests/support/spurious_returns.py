"""Short simulated drives with an ego body, reflections or dust."""

from collections.abc import Sequence

import numpy as np

from movesift.core.recording import Recording
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import estimate_sensor_profile
from movesift.runtime.executors import open_worker_pool
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, SolidsFactory
from movesift.simulation.primitives import Solid, intersect_box, intersect_sphere, make_solid

LIDAR = SpinningLidar(column_count=720)
FRAME_COUNT = 8


def make_box(x: tuple[float, float], y: tuple[float, float], z: tuple[float, float]) -> Solid:
    return make_solid(intersect_box, np.mean([x, y, z], axis=1), np.ptp([x, y, z], axis=1))


def make_dust(centre: Sequence[float], mean_free_path: float = 8.0) -> Solid:
    return make_solid(intersect_sphere, centre, (7, 7, 6), penetration_depth=mean_free_path)


GROUND = make_box((-99, 99), (-99, 99), (-1, 0))
WALLS = [make_box((-40, 40), (11, 12), (0, 7)), make_box((-40, 40), (-13, -12), (0, 7))]


def record_drive(
    static_solids: Sequence[Solid],
    companions: Sequence[tuple[SolidsFactory, float, float]] = (),
    lidar: SpinningLidar = LIDAR,
    speed: float = 10.0,
    frame_count: int = FRAME_COUNT,
):
    """Drive along x. The companions, with object IDs from 1, keep their (x, y) offsets from the sensor."""

    def make_trajectory(x: float, y: float) -> PlanarTrajectory:
        return PlanarTrajectory([(-1, x - speed, y), (9, x + 9 * speed, y)])

    objects = [(build, make_trajectory(x, y)) for build, x, y in companions]
    return lidar.record_scene(Scene(static_solids, objects, make_trajectory(0, 0)), frame_count)


def add_reflections(recording: Recording, wall_y: float = 11, height: float = LIDAR.mount_height):
    """Extend a third of the ground rays to the mirror image of a wall. Also return which rays those are."""
    rng = np.random.default_rng(0)
    clouds, masks = [], []
    for frame in recording:
        points = frame.points.copy()
        scales = wall_y / np.maximum(points[:, 1], 1e-3)
        is_reflected = (np.abs(points[:, 2] + height) < 0.05) & (rng.random(len(points)) < 0.3)
        is_reflected &= (scales > 1.1) & (scales < 3) & (np.abs(points[:, 0] * scales) < 25)
        points[is_reflected] *= scales[is_reflected, None]
        clouds.append(points)
        masks.append(is_reflected)
    return Recording.from_arrays(clouds, poses=recording.poses).with_times(recording.times), masks


def add_raindrops(recording: Recording, truth: Sequence[np.ndarray], ray_fraction: float = 0.003):
    """End `ray_fraction` of the rays at 2 to 20 m, if that is before their return. Also return the labels."""
    rng = np.random.default_rng(1)
    clouds, labels = [], []
    for frame, frame_labels in zip(recording, truth, strict=True):
        points, ranges = frame.points.copy(), np.linalg.norm(frame.points, axis=1)
        drop_ranges = rng.uniform(2, 20, len(points))
        is_drop = (rng.random(len(points)) < ray_fraction) & (drop_ranges < ranges - 0.5)
        points[is_drop] *= (drop_ranges[is_drop] / ranges[is_drop])[:, None]
        clouds.append(points)
        labels.append(np.where(is_drop, 1, frame_labels))
    return Recording.from_arrays(clouds, poses=recording.poses), labels


def build_ego_car(_: float = 0.0) -> list[Solid]:
    return [make_box((-2, 2.2), (-0.9, 0.9), (0.3, 1.1)), make_box((-1.6, 0.9), (-0.8, 0.8), (1, 1.55))]


def create_filtered_loader(recording: Recording) -> ScanLoader:
    with open_worker_pool(None) as workers:
        profile = estimate_sensor_profile(recording, workers)
    scans = ScanLoader(recording, profile).with_shared_ground().with_return_filter()
    assert scans.return_filter
    return scans

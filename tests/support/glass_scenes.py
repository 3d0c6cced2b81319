"""A street with a shop window, shared by the tests and the benchmarks."""

import numpy as np

from movesift.simulation.glass import GlassPane
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, build_car, build_walking_person
from tests.support.spurious_returns import GROUND, make_box

FACADE_Y = 6.0


def simulate_shop_window(seed, reflectance, speed=0.0, frame_count=30):
    """Return scans of a glazed shop with furniture and a customer. Objects 1 to 3 are in the street."""
    rng = np.random.default_rng(seed)
    front, back = (FACADE_Y - 0.1, FACADE_Y + 0.1), FACADE_Y + rng.uniform(4, 8)
    opposite_y = -rng.uniform(6, 10)
    solids = [
        GROUND,
        make_box((-30, 30), (opposite_y - 1, opposite_y), (0, 8)),
        make_box((-30, -9), front, (0, 7)),
        make_box((9, 30), front, (0, 7)),
        make_box((-9, 9), front, (3, 7)),
        *(make_box((x - 0.05, x + 0.05), front, (0, 3)) for x in (-6, -3, 3, 6)),
        make_box((-12, 12), (back, back + 0.2), (0, 7)),
        *(make_box((x, x + 0.2), (FACADE_Y, back), (0, 7)) for x in (-12, 12)),
        *(make_box((x, x + 1), (back - 2, back - 1), (0, 1.6)) for x in rng.uniform(-8, 8, 3)),
        *(make_box((x, x + 0.2), (2.8, 3), (0, 4)) for x in rng.uniform(-12, 12, 3)),
    ]

    def make_trajectory(x, y, velocity):
        return PlanarTrajectory([(-1, x - velocity, y), (9, x + 9 * velocity, y)])

    moving_objects = [
        (build_walking_person, make_trajectory(rng.uniform(-6, -2), rng.uniform(3.5, 5), 1.3)),
        (build_walking_person, make_trajectory(rng.uniform(2, 6), rng.uniform(1, 2), -1.1)),
        (build_car, make_trajectory(rng.uniform(8, 14), -3, -7)),
        (build_walking_person, make_trajectory(rng.uniform(0, 4), FACADE_Y + 1.2, -0.9)),
    ]
    pane = GlassPane((-9, FACADE_Y), (9, FACADE_Y), reflectance=reflectance)
    scene = Scene(solids, moving_objects, make_trajectory(-1.5 * speed, 0, speed), [pane])
    return SpinningLidar(column_count=720).record_scene(scene, frame_count, seed)


def score_shop_window(simulation, result):
    """Return the fractions of: images above the ground with label 1, the shop with 9, and movers with 251."""
    points = np.concatenate([frame.points + frame.pose[:3, 3] for frame in simulation.recording])
    object_ids, labels = np.concatenate(simulation.object_ids), np.concatenate(list(result.labels)) & 0xFFFF
    is_image = (object_ids < 0) & (points[:, 2] > 0.15)
    is_shop = (object_ids == 0) & (points[:, 1] > FACADE_Y + 0.2)
    return (
        (labels[is_image] == 1).mean(),
        (labels[is_shop] == 9).mean(),
        (labels[object_ids > 0] == 251).mean(),
    )

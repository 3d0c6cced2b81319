"""Random variants of a person who only waves, beside a panel that slides in its own plane."""

from functools import partial

import numpy as np

from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import Scene, SpatialTrajectory, StationaryTrajectory
from movesift.simulation.primitives import (
    build_limb,
    intersect_box,
    intersect_cylinder,
    intersect_sphere,
    make_solid,
)
from movesift.simulation.structured_light import StructuredLightScanner

SENSORS = ("two scanners", "one scanner", "lidar", "depth camera")
_FRAME_COUNT, _DURATION_S = 40, 4.0


def _build_person(height, girth, arm_radius, mean_angle, amplitude, period_s, has_static_upper_arm, time_s):
    """Return a cylindrical person. The arm's angles are radians above the horizontal."""
    shoulder = np.array([0, girth / 2, 0.82 * height])
    angle = mean_angle + amplitude * np.sin(2 * np.pi * time_s / period_s)
    upper_angle = 0.1 if has_static_upper_arm else angle
    elbow = shoulder + 0.18 * height * np.array([0, np.cos(upper_angle), np.sin(upper_angle)])
    hand = elbow + 0.22 * height * np.array([0, np.cos(angle), np.sin(angle)])
    return [
        make_solid(intersect_cylinder, (0, 0, 0.43 * height), (0.75 * girth, girth, 0.86 * height)),
        make_solid(intersect_sphere, (0, 0, height - 0.12), (0.22, 0.22, 0.26)),
        *build_limb(shoulder, elbow, 2 * arm_radius),
        *build_limb(elbow, hand, 2 * arm_radius),
    ]


def build_waving_variant(rng):
    """Return the solids and objects for a sensor on the negative x axis: the person, and then the panel."""
    build_person = partial(
        _build_person,
        *rng.uniform((1.55, 0.35, 0.035, 0.3, 0.3, 0.8), (1.95, 0.55, 0.07, 1.3, 0.8, 2.0)),
        rng.random() < 0.4,
    )
    thickness, width, height, travel = rng.uniform((0.02, 0.9, 1.2, 0.4), (0.08, 2.0, 2.2, 1.2))
    panel = make_solid(intersect_box, (0, 0, height / 2), (thickness, width, height))
    wall_gap = rng.choice([0.15, 0.3, 0.6, 1.5, np.inf])
    times = np.linspace(0, _DURATION_S, 41)
    phases = times / _DURATION_S if rng.random() < 0.5 else np.sin(np.pi * times / _DURATION_S) ** 2
    panel_path = [
        (time, 1.0, 0.7 + travel * phase, 0, 0, 0, 0) for time, phase in zip(times, phases, strict=True)
    ]
    solids = [
        make_solid(intersect_box, (0, 0, -0.05), (14, 9, 0.1)),
        make_solid(intersect_box, (0.3, -3, 0.45), (0.7, 0.7, 0.9)),
    ]
    if np.isfinite(wall_gap):
        solids.append(make_solid(intersect_box, (1.1 + wall_gap, 0, 1.4), (0.2, 9, 2.8)))
    x, y, yaw = rng.uniform((-0.8, -1.9, -0.7), (0.5, -1.2, 0.7))
    moving_objects = [
        (build_person, StationaryTrajectory(x, y, yaw + np.pi * rng.integers(2))),
        (lambda _: [panel], SpatialTrajectory(panel_path)),
    ]
    return solids, moving_objects


def simulate_waving_variant(sensor, seed):
    """Return a recording by one of `SENSORS`, and the (N,) object IDs of each frame's points."""
    rng = np.random.default_rng([seed, SENSORS.index(sensor)])
    solids, moving_objects = build_waving_variant(rng)
    if sensor == "depth camera":
        camera_pose = (-rng.uniform(3, 4), 0, 1.4, 0, 0.1, 0)
        trajectory = SpatialTrajectory([(0, *camera_pose), (_DURATION_S, *camera_pose)])
        camera = DepthCamera((320, 240), (0.7, 0.7), frame_rate=10, max_range=8, has_colour=False)
        video = camera.record_scene(Scene(solids, moving_objects, trajectory), _FRAME_COUNT)
        return video.recording, [np.maximum(mask.ravel(), 1) - 1 for mask in video.masks]
    distance = rng.uniform(4, 7)
    if sensor == "lidar":
        scanner = SpinningLidar(np.linspace(-22, 22, rng.choice([32, 64])), mount_height=1.3)
    else:
        positions = [(-distance, -1.5, 2.2), (-0.6 * distance, 4, 2.4)][: 1 + (sensor == "two scanners")]
        scanner = StructuredLightScanner(positions, int(rng.choice([10_000, 25_000])))
    scene = Scene(solids, moving_objects, StationaryTrajectory(-distance, 0))
    return scanner.record_scene(scene, _FRAME_COUNT, seed)

"""Traffic scenes for a LiDAR. The road runs along x, and lengths are in metres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from movesift.geometry.poses import make_pose
from movesift.runtime.arrays import Pose
from movesift.simulation.objects import (
    MovingObject,
    PlanarTrajectory,
    Scene,
    StationaryTrajectory,
    build_bush,
    build_car,
    build_lorry,
    build_sign,
    build_tree,
    build_walking_person,
)
from movesift.simulation.primitives import Solid, intersect_box, intersect_sphere, make_solid

GROUND_PLANE = make_solid(intersect_box, (0, 0, -0.5), (8000, 8000, 1))

_ROADSIDE_OBJECTS = (  # The factory, the distance from the centre line, and the mean spacing
    (build_car, 6.5, 16),
    (build_sign, 8.1, 20),
    (build_tree, 11.5, 22),
    (build_bush, 11.2, 18),
)
_MIN_OBJECT_SPACING_M = 5
_PLOT_SPACING_M = 24
STATION_INTERVAL_S = 300  # Between the scans of a survey
_STATION_SPACING_M = 7
_ABSENT_Y_M = 3000  # An object at this y is beyond the range of any sensor.


def build_roadside(start_x: float, stop_x: float, seed: int = 0) -> list[Solid]:
    """Return `GROUND_PLANE`, then pavements, parked cars, signs, vegetation, houses and mounds."""
    rng = np.random.default_rng(seed)
    solids = [GROUND_PLANE]
    for side in (-1, 1):
        pavement_centre = ((start_x + stop_x) / 2, side * 10, 0)
        solids.append(make_solid(intersect_box, pavement_centre, (stop_x - start_x, 4.6, 0.2)))
        for build_object, offset, mean_spacing in _ROADSIDE_OBJECTS:
            x = start_x + rng.uniform(0, mean_spacing)
            while x < stop_x:
                world_from_object = make_pose((x, side * offset, 0))
                solids += [part.with_parent_pose(world_from_object) for part in build_object()]
                x += _MIN_OBJECT_SPACING_M + rng.exponential(mean_spacing - _MIN_OBJECT_SPACING_M)
        for x in np.arange(start_x, stop_x, _PLOT_SPACING_M):
            solids += _build_plot(x, side, rng)
    return solids


def _build_plot(x: float, side: int, rng: np.random.Generator) -> list[Solid]:
    """Return a house, a mound, or nothing, which leaves open sky behind the traffic."""
    length = rng.uniform(12, 22)
    height = rng.uniform(4, 12)
    y = side * rng.uniform(19, 24)
    house = make_solid(intersect_box, (x, y, height / 2), (length, 10, height))
    mound = make_solid(intersect_sphere, (x, y, -1), (40, 16, 6))
    return [[house], [house], [mound], []][rng.integers(4)]


def build_street_scene(duration_s: float = 4.0, speed: float = 5.0, seed: int = 0) -> Scene:
    """Return a drive at `speed` m/s among two-way traffic, pedestrians, and a car that starts from rest."""
    rng = np.random.default_rng(seed)
    drive_length = speed * duration_s

    def sample_trajectory(x: float, y: float, velocity: float) -> PlanarTrajectory:
        """Return motion along x at constant velocity, with random variation of start and speed."""
        start_x = x + rng.uniform(-3, 3)
        stop_x = start_x + velocity * rng.uniform(1, 1.2) * duration_s
        return PlanarTrajectory([(0, start_x, y), (duration_s, stop_x, y)])

    parked_x = drive_length / 3 + 12
    departure = [(duration_s * 0.6, parked_x, -3.4), (duration_s, parked_x + 2.5 * duration_s, -3.4)]
    moving_objects: list[MovingObject] = [
        (build_car, sample_trajectory(18, 0, speed + 2)),
        (build_car, sample_trajectory(-22, 0, speed * 0.8 + 1)),
        (build_lorry, sample_trajectory(70, 3.4, -9)),
        (build_car, sample_trajectory(30, 3.4, -11)),
        (build_car, PlanarTrajectory(departure)),
    ]
    for x in np.arange(-5, drive_length + 40, 14):
        y = float(rng.choice([-9.2, 9.2]))
        velocity = float(rng.choice([-1.2, 1.2]))
        moving_objects.append((build_walking_person, sample_trajectory(x, y, velocity)))
    sensor_trajectory = PlanarTrajectory([(-1, -speed, 0), (duration_s + 1, drive_length + speed, 0)])
    return Scene(build_roadside(-70, drive_length + 90, seed), moving_objects, sensor_trajectory)


def build_crossing_scene(duration_s: float = 5.0, seed: int = 0) -> Scene:
    """Return two-way traffic, a car that stops, and pedestrians, with a fixed sensor at the kerb."""
    rng = np.random.default_rng(seed)
    moving_objects: list[MovingObject] = [
        (build_car, PlanarTrajectory([(0, -30, -2), (duration_s, -30 + 11 * duration_s, -2)])),
        (build_lorry, PlanarTrajectory([(0, 48, 3), (duration_s, 48 - 9 * duration_s, 3)])),
        (build_car, PlanarTrajectory([(0, 30, 0.6), (duration_s * 0.6, 13, 0.6)])),
    ]
    # Each heading is a unit vector in the complex plane.
    for x, y, heading in ((7, -5, 1j), (8.2, 5, -1j), (-12, -9.3, 1), (18, 9.3, -1), (-27, 9.3, 1)):
        destination = x + 1j * y + heading * rng.uniform(1.0, 1.5) * duration_s
        trajectory = PlanarTrajectory([(0, x, y), (duration_s, destination.real, destination.imag)])
        moving_objects.append((build_walking_person, trajectory))
    return Scene(build_roadside(-80, 80, seed), moving_objects, StationaryTrajectory(0, -8.6))


@dataclass(frozen=True)
class _StationTrajectory:
    """One constant pose for each scan of a survey."""

    poses: Sequence[StationaryTrajectory]

    def sample_pose(self, time: float) -> tuple[Pose, float]:
        return self.poses[round(time / STATION_INTERVAL_S)].sample_pose(time)


def build_survey_scene(duration_s: float = 6 * STATION_INTERVAL_S, seed: int = 0) -> Scene:
    """Return tripod stations along a street. Each scan has two cars and five people that no other has."""
    rng = np.random.default_rng(seed)
    station_count = round(duration_s / STATION_INTERVAL_S)
    stations = [
        StationaryTrajectory(
            _STATION_SPACING_M * index + rng.uniform(-2, 2), rng.uniform(-1, 1), rng.uniform(-3, 3)
        )
        for index in range(station_count)
    ]
    moving_objects: list[MovingObject] = []
    for index, station in enumerate(stations):
        placements = [(build_car, side * 3.3, rng.normal(0, 0.05)) for side in (-1, 1)] + [
            (build_walking_person, rng.choice([-1, 1]) * rng.choice([1.8, 5, 9]), rng.uniform(-3, 3))
            for _ in range(5)
        ]
        for build_object, y, yaw in placements:
            poses = [StationaryTrajectory(0, _ABSENT_Y_M)] * station_count
            poses[index] = StationaryTrajectory(station.x + rng.uniform(-15, 15), float(y), yaw)
            moving_objects.append((build_object, _StationTrajectory(poses)))
    roadside = build_roadside(-60, stations[-1].x + 60, seed)
    return Scene(roadside, moving_objects, _StationTrajectory(stations))

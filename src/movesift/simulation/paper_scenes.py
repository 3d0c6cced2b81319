"""The scenes of Sofer et al., on a floor of 5 by 5 m. The motion spans `duration_s`, and `seed` varies it."""

import numpy as np

from movesift.geometry.poses import make_pose
from movesift.simulation.indoor_scenes import build_chair
from movesift.simulation.objects import (
    MovingObject,
    PlanarTrajectory,
    Scene,
    SpatialTrajectory,
    StationaryTrajectory,
    build_walking_person,
    build_waving_person,
)
from movesift.simulation.primitives import (
    Solid,
    intersect_box,
    intersect_cone,
    intersect_cylinder,
    intersect_sphere,
    make_solid,
)

FLOOR_SLAB = make_solid(intersect_box, (0, 0, -0.05), (5, 5, 0.1))

_CIRCLE_WAYPOINT_COUNT = 49
_CIRCLE_OBSTACLES = (  # The shape, the distance from the origin, and the size
    (intersect_cone, 0.75, (0.8, 0.8, 1.3)),
    (intersect_box, 2.15, (0.5, 0.5, 0.9)),
    (intersect_cylinder, 0.85, (0.5, 0.5, 1.5)),
    (intersect_sphere, 2.15, (0.7, 0.7, 0.7)),
    (intersect_box, 0.7, (0.6, 0.7, 0.5)),
    (intersect_cylinder, 1.95, (0.12, 0.12, 2.0)),
)


def build_bridge_scene(duration_s: float = 5.0, seed: int = 0) -> Scene:
    """Return two people whose paths cross under a bridge."""
    first_y, second_y = np.random.default_rng(seed).uniform(0.9, 1.5, 2)
    piers = [make_solid(intersect_box, (0, y, 1), (0.8, 0.25, 2)) for y in (-1.45, 1.45)]
    deck = make_solid(intersect_box, (0, 0, 2.07), (0.8, 3.15, 0.14))
    people = [
        (build_walking_person, PlanarTrajectory([(0, -2.1, first_y / 2), (duration_s, 2.1, -first_y)])),
        (build_walking_person, PlanarTrajectory([(0, 2.1, second_y), (duration_s, -2.1, -second_y / 2)])),
    ]
    return Scene([FLOOR_SLAB, *piers, deck], people)


def build_circle_scene(duration_s: float = 5.0, seed: int = 0) -> Scene:
    """Return a person who walks one circle, close to obstacles inside and outside it."""
    rng = np.random.default_rng(seed)
    azimuths = rng.uniform(0, 6) + np.arange(6) * np.pi / 3 + rng.uniform(-0.2, 0.2, 6)
    obstacles = [
        make_solid(intersector, (distance, 0, size[2] / 2), size).with_parent_pose(make_pose(yaw=azimuth))
        for (intersector, distance, size), azimuth in zip(_CIRCLE_OBSTACLES, azimuths, strict=True)
    ]
    trajectory = _sample_circular_trajectory(duration_s, 1.5, rng)
    return Scene([FLOOR_SLAB, *obstacles], [(build_walking_person, trajectory)])


def build_doorway() -> list[Solid]:
    """Return a wall along y, with a framed opening 0.9 m wide at the origin."""
    walls = [make_solid(intersect_box, (0, y, 1.25), (0.12, 1.97, 2.5)) for y in (-1.515, 1.515)]
    jambs = [make_solid(intersect_box, (0, y, 1), (0.18, 0.08, 2)) for y in (-0.49, 0.49)]
    lintel = make_solid(intersect_box, (0, 0, 2.25), (0.14, 1.06, 0.5))
    return [*walls, *jambs, lintel]


def build_door_scene(duration_s: float = 5.0, seed: int = 0) -> Scene:
    """Return three people who pass through a door in turn, in both directions, and touch its frame."""
    rng = np.random.default_rng(seed)
    round_count = max(round(duration_s / 9), 1)
    # A round has 8 time slots. Each person walks for 4 of them, and starts 2 after the previous person.
    slot_duration_s = duration_s / round_count / 8
    people: list[MovingObject] = []
    for person_index, waiting_y in enumerate((-1.3, 0.0, 1.3)):
        waypoints = []
        for round_index in range(round_count):
            direction = (-1) ** (person_index + round_index)
            door_y = rng.uniform(-0.16, 0.16)
            positions = [(-2.1, waiting_y), (-0.6, door_y), (0.6, door_y), (2.1, waiting_y)]
            times = (8 * round_index + 2 * person_index + np.linspace(0, 4, 4)) * slot_duration_s
            waypoints += [(time, direction * x, y) for time, (x, y) in zip(times, positions, strict=True)]
        people.append((build_walking_person, PlanarTrajectory(waypoints)))
    return Scene([FLOOR_SLAB, *build_doorway()], people)


def build_chair_scene(duration_s: float = 5.0, seed: int = 0) -> Scene:
    """Return a person who walks around a chair, in the corner of a room."""
    return _build_furniture_scene(build_chair(), 0.7, duration_s, seed)


def build_table_scene(duration_s: float = 5.0, seed: int = 0) -> Scene:
    """Return a person who walks around a table, in the corner of a room."""
    legs = [
        make_solid(intersect_box, (x, y, 0.35), (0.06, 0.06, 0.7))
        for x in (-0.55, 0.55)
        for y in (-0.35, 0.35)
    ]
    top = make_solid(intersect_box, (0, 0, 0.72), (1.3, 0.8, 0.04))
    return _build_furniture_scene([*legs, top], 1.1, duration_s, seed)


def build_waving_scene(duration_s: float = 5.0, seed: int = 0) -> Scene:
    """Return a standing person who waves, and a panel that slides in its plane by a third of its width."""
    rng = np.random.default_rng(seed)
    panel = make_solid(intersect_box, (0, 0, 0.8), (0.05, 1.8, 1.6))
    panel_yaw = rng.uniform(-1.1, -0.2)
    world_from_rail = make_pose((-0.5, 0.4, 0), panel_yaw)
    panel_waypoints = [
        [time, *(world_from_rail @ [0, y, 0, 1])[:3], 0, 0, panel_yaw]
        for time, y in ((0, 0.2), (duration_s, 0.8))
    ]
    static_solids = [
        FLOOR_SLAB,
        make_solid(intersect_box, (-1.6, -0.9, 0.4), (0.6, 0.6, 0.8)),
        make_solid(intersect_cone, (1.8, 0.3, 0.5), (0.6, 0.6, 1)),
    ]
    moving_objects: list[MovingObject] = [
        (build_waving_person, StationaryTrajectory(0.2, -1.3, rng.uniform(-1.5, 0.3))),
        (lambda _: [panel], SpatialTrajectory(panel_waypoints)),
    ]
    return Scene(static_solids, moving_objects)


def _build_furniture_scene(furniture: list[Solid], path_radius: float, duration_s: float, seed: int) -> Scene:
    walls = [
        make_solid(intersect_box, (-2.45, 0, 1.25), (0.1, 5, 2.5)),
        make_solid(intersect_box, (0, 2.45, 1.25), (5, 0.1, 2.5)),
    ]
    trajectory = _sample_circular_trajectory(duration_s, path_radius, np.random.default_rng(seed))
    return Scene([FLOOR_SLAB, *walls, *furniture], [(build_walking_person, trajectory)])


def _sample_circular_trajectory(
    duration_s: float, radius: float, rng: np.random.Generator
) -> PlanarTrajectory:
    """Return one anticlockwise circle around the origin, from a random azimuth."""
    fractions = np.linspace(0, 1, _CIRCLE_WAYPOINT_COUNT)
    positions = radius * np.exp(1j * (rng.uniform(0, 6) + 2 * np.pi * fractions))
    return PlanarTrajectory(list(zip(fractions * duration_s, positions.real, positions.imag, strict=True)))

"""Indoor objects and scenes for a depth camera. Lengths are in metres and angles in radians."""

from typing import NamedTuple

import numpy as np

from movesift.simulation.objects import MovingObject, Scene, SolidsFactory, SpatialTrajectory
from movesift.simulation.primitives import (
    Colour,
    Solid,
    intersect_box,
    intersect_cylinder,
    intersect_sphere,
    make_solid,
)

TABLE_HEIGHT = 0.7

# A hand-held camera oscillates in each component of its position and of its rotation vector.
_SWAY_FREQUENCIES_RAD_S = (1.1, 1.4, 1.9, 1.3, 1.7, 0.9)
_SWAY_AMPLITUDES = (0.06, 0.12, 0.04, 0.04, 0.05, 0.1)
_SWAY_WAYPOINTS_PER_S = 30


class _TabletopBody(NamedTuple):
    factory: SolidsFactory
    start_xy: tuple[float, float]
    velocity: tuple[float, ...]  # (6,) rates of the position and of the rotation vector, per second


def build_room(texture_contrast: float = 0.6) -> list[Solid]:
    """Return a room of 6 by 6 m around the origin, with a cupboard, a pillar and a bookcase."""
    floor = make_solid(intersect_box, (0.5, 0, -0.05), (6.2, 6.2, 0.1))
    cupboard = make_solid(intersect_box, (3.1, 1.2, 0.6), (0.7, 1.0, 1.2))
    pillar = make_solid(intersect_cylinder, (2.9, -1.1, 1.3), (0.35, 0.35, 2.6))
    bookcase = make_solid(intersect_box, (0.6, 2.8, 0.9), (1.2, 0.4, 1.8))
    walls = [make_solid(intersect_box, (x, 0, 1.5), (0.1, 6, 3)) for x in (3.5, -2.5)]
    walls += [make_solid(intersect_box, (0.5, y, 1.5), (6, 0.1, 3)) for y in (3, -3)]
    return [
        floor.with_colour((0.55, 0.45, 0.35), texture_contrast),
        cupboard.with_colour((0.35, 0.45, 0.6), texture_contrast),
        pillar.with_colour((0.7, 0.7, 0.65), texture_contrast),
        bookcase.with_colour((0.5, 0.35, 0.3), texture_contrast),
        *(wall.with_colour((0.7, 0.68, 0.6), texture_contrast) for wall in walls),
    ]


def build_table(texture_contrast: float = 0.6) -> list[Solid]:
    """Return a table centred at x = 1.25, with a static box and a static ball on it."""
    table = make_solid(intersect_box, (1.25, 0, TABLE_HEIGHT / 2), (1.1, 1.8, TABLE_HEIGHT))
    box = make_solid(intersect_box, (1.65, 0.55, TABLE_HEIGHT + 0.1), (0.15, 0.25, 0.2))
    ball = make_solid(intersect_sphere, (1.68, -0.45, TABLE_HEIGHT + 0.08), (0.16, 0.16, 0.16))
    return [
        table.with_colour((0.6, 0.5, 0.4), texture_contrast),
        box.with_colour((0.3, 0.5, 0.6), texture_contrast),
        ball.with_colour((0.7, 0.6, 0.2), texture_contrast),
    ]


def make_carton_factory(
    size: tuple[float, float, float], colour: Colour, texture_contrast: float = 0.8
) -> SolidsFactory:
    """Return the factory of a box whose base is centred at its origin."""
    carton = make_solid(intersect_box, (0, 0, size[2] / 2), size)
    return lambda _: [carton.with_colour(colour, texture_contrast)]


def make_can_factory(
    diameter: float, height: float, colour: Colour, texture_contrast: float = 0.8
) -> SolidsFactory:
    """Return the factory of an upright cylinder. Its yaw is observable only from its texture."""
    can = make_solid(intersect_cylinder, (0, 0, height / 2), (diameter, diameter, height))
    return lambda _: [can.with_colour(colour, texture_contrast)]


def build_chair(_: float = 0.0) -> list[Solid]:
    """Return an untextured chair with four thin legs."""
    legs = [
        make_solid(intersect_box, (x, y, 0.215), (0.04, 0.04, 0.43)) for x in (-0.2, 0.2) for y in (-0.2, 0.2)
    ]
    seat = make_solid(intersect_box, (0, 0, 0.45), (0.45, 0.45, 0.05))
    backrest = make_solid(intersect_box, (0.21, 0, 0.7), (0.04, 0.45, 0.45))
    return [part.with_colour((0.3, 0.32, 0.4)) for part in (*legs, seat, backrest)]


def build_handheld_trajectory(
    duration_s: float, pitch: float = 0.4, sway: float = 1.0, height: float = 1.25
) -> SpatialTrajectory:
    """Return the trajectory of a hand-held camera that faces +x.

    Args:
        pitch: Mean downward tilt.
        sway: Scales the oscillation about the mean pose; 0 is a fixed camera.
        height: Mean height above the origin.
    """
    times = np.linspace(0, duration_s, int(_SWAY_WAYPOINTS_PER_S * duration_s) + 1)[:, None]
    oscillations = np.sin(times * _SWAY_FREQUENCIES_RAD_S) * _SWAY_AMPLITUDES
    mean_pose = np.array([0, 0, height, 0, pitch, 0])
    return SpatialTrajectory(np.column_stack([times, sway * oscillations + mean_pose]).tolist())


def build_tabletop_scene(
    duration_s: float = 2.0, bodies: int = 2, pattern: float = 0.8, speed: float = 1.0
) -> Scene:
    """Return rigid bodies that translate and rotate above a table, with a hand-held camera.

    Args:
        bodies: The number of moving bodies, from 0 to 5.
        pattern: The texture contrast of the bodies. The background has three quarters of it.
        speed: Scales the linear and angular velocity of every body.
    """
    moving_objects: list[MovingObject] = []
    for body in _list_tabletop_bodies(pattern)[:bodies]:
        start = np.array([*body.start_xy, TABLE_HEIGHT, 0, 0, 0.5])
        end = start + np.array(body.velocity) * speed * duration_s
        moving_objects.append((body.factory, SpatialTrajectory([[0, *start], [duration_s, *end]])))
    background_contrast = 0.75 * pattern
    static_solids = build_room(background_contrast) + build_table(background_contrast)
    return Scene(static_solids, moving_objects, build_handheld_trajectory(duration_s))


def _list_tabletop_bodies(texture_contrast: float) -> list[_TabletopBody]:
    red_carton = make_carton_factory((0.12, 0.2, 0.24), (0.7, 0.3, 0.25), texture_contrast)
    blue_can = make_can_factory(0.13, 0.18, (0.25, 0.4, 0.7), texture_contrast)
    green_carton = make_carton_factory((0.1, 0.1, 0.08), (0.3, 0.6, 0.3), texture_contrast)
    yellow_carton = make_carton_factory((0.08, 0.25, 0.3), (0.6, 0.55, 0.25), texture_contrast)
    purple_carton = make_carton_factory((0.15, 0.12, 0.12), (0.55, 0.3, 0.6), texture_contrast)
    return [
        _TabletopBody(red_carton, (1.05, 0.3), (0.03, -0.07, 0, 0, 0, 0.35)),
        _TabletopBody(blue_can, (1.0, -0.22), (0.03, -0.03, 0.06, 0.2, 0, 0.3)),
        _TabletopBody(green_carton, (0.82, 0.08), (0, -0.08, 0, 0, 0, -0.3)),
        _TabletopBody(yellow_carton, (1.5, 0.0), (-0.06, -0.02, 0.03, 0, 0, -0.25)),
        _TabletopBody(purple_carton, (1.3, -0.62), (-0.07, 0.02, 0.05, 0.1, 0.2, 0)),
    ]

"""A hand that picks up an object. Lengths are in metres, times in seconds and angles in radians."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import make_pose, transform_points
from movesift.runtime.arrays import FloatArray, Vector
from movesift.simulation.indoor_scenes import (
    TABLE_HEIGHT,
    build_handheld_trajectory,
    build_room,
    build_table,
)
from movesift.simulation.objects import Scene, SpatialTrajectory, StationaryTrajectory
from movesift.simulation.primitives import (
    Solid,
    build_limb,
    cast_rays,
    intersect_box,
    intersect_cylinder,
    make_solid,
)

HAND_OBJECT_ID = 2  # The held object is 1.
_CARTON = make_solid(intersect_box, (0, 0, 0.055), (0.07, 0.09, 0.11))
TEXTURED_CARTON = replace(_CARTON, colour=(0.35, 0.5, 0.7), texture_contrast=0.7, texture_frequency=4)
PLAIN_CAN = make_solid(intersect_cylinder, (0, 0, 0.055), (0.08, 0.08, 0.11)).with_colour((0.75, 0.15, 0.12))

_SKIN_COLOUR, _SKIN_CONTRAST = (0.8, 0.58, 0.47), 0.08
_SLEEVE_COLOUR, _SLEEVE_CONTRAST = (0.25, 0.35, 0.3), 0.3
_FINGER_DIAMETER = 0.019
_PHALANX_LENGTHS = np.array([0.042, 0.027, 0.021])
_FINGER_SCALES = (0.8, 0.97, 1.05, 0.95)  # From the little finger, which is the lowest
_MAX_JOINT_ANGLE = 1.6
_JOINT_ANGLE_COUNT = 80  # Tested for contact
_FOREARM_LENGTH = 0.27
_SHOULDER = np.array([0.6, -0.75, TABLE_HEIGHT + 0.35])  # Outside the image, on its right
_WITHDRAWN_OFFSET = np.array([0, -0.65, 0.12])  # Of the hand from its grip, which is outside the image too
_WAYPOINT_COUNT = 201

# Each row is a fraction of the duration, and values between which the motion starts and stops smoothly.
_OBJECT_KEYFRAMES = np.array(
    [  # Position above the table, and rotation vector
        (0.26, 0.58, -0.04, 0, 0, 0, 1.3),
        (0.42, 0.54, 0.04, 0.1, 0.25, 0, 0.9),
        (0.54, 0.52, 0.07, 0.13, 0, 0.3, -0.2),  # The fingers face the camera.
        (0.62, 0.54, 0.05, 0.12, -0.1, 0.3, -0.3),
        (0.8, 0.6, 0.08, 0, 0, 0, 1.0),
    ]
)
_REACH_KEYFRAMES = np.array([(0.02, 0), (0.2, 1), (0.86, 1), (1, 0)])  # 0 is withdrawn, 1 at the object
_CLOSURE_KEYFRAMES = np.array([(0.17, 0), (0.25, 1), (0.81, 1), (0.88, 0)])  # 0 is open, 1 in contact


class _Digit(NamedTuple):
    """A finger or the thumb, which bends in a horizontal plane of the gripped object's frame."""

    knuckle: Vector
    heading: float  # From +x, when it is straight
    phalanx_lengths: FloatArray
    joint_angles: FloatArray  # In contact with the object; positive is anticlockwise


def build_hand_scene(
    duration_s: float = 3.0,
    held_object: Solid = TEXTURED_CARTON,
    *,
    sway: float = 0.0,
    has_sleeve: bool = False,
    background_contrast: float = 0.6,
) -> Scene:
    """Return a hand that enters, grips an object, lifts, turns and hides it, puts it down and withdraws.

    The object rests until 26% of `duration_s` and from 80%, and is mostly hidden from 52% to 64%.

    Args:
        held_object: A solid of about a hand's size, whose base is centred at its origin.
        sway: Scales the oscillation of the camera; 0 is a fixed camera.
        has_sleeve: Whether the forearm is clothed.
        background_contrast: The texture contrast of the table and the room.
    """
    fractions = np.linspace(0, 1, _WAYPOINT_COUNT)
    waypoints = np.array([_interpolate_keyframes(_OBJECT_KEYFRAMES, fraction) for fraction in fractions])
    waypoints[:, 2] += TABLE_HEIGHT
    object_trajectory = SpatialTrajectory(np.column_stack([fractions * duration_s, waypoints]).tolist())
    wrist, digits = _plan_grip(held_object)

    def build_arm_and_hand(time: float) -> list[Solid]:
        (reach,) = _interpolate_keyframes(_REACH_KEYFRAMES, time / duration_s)
        (closure,) = _interpolate_keyframes(_CLOSURE_KEYFRAMES, time / duration_s)
        world_from_object, _ = object_trajectory.sample_pose(time)
        world_from_hand = make_pose((1 - reach) * _WITHDRAWN_OFFSET) @ world_from_object
        hand = [part.with_parent_pose(world_from_hand) for part in _build_hand(wrist, digits, closure)]
        return hand + _build_arm(transform_points(world_from_hand, wrist[None])[0], has_sleeve=has_sleeve)

    table = [solid.with_parent_pose(make_pose((-0.4, 0, 0))) for solid in build_table(background_contrast)]
    return Scene(
        build_room(background_contrast) + table,
        [(lambda _: [held_object], object_trajectory), (build_arm_and_hand, StationaryTrajectory(0, 0))],
        build_handheld_trajectory(duration_s, pitch=0.45, sway=sway, height=TABLE_HEIGHT + 0.35),
    )


def _interpolate_keyframes(keyframes: FloatArray, fraction: float) -> FloatArray:
    """Return the values at `fraction`, with zero velocity at each keyframe."""
    index, remainder = divmod(float(np.interp(fraction, keyframes[:, 0], np.arange(len(keyframes)))), 1)
    start, end = keyframes[int(index), 1:], keyframes[min(int(index) + 1, len(keyframes) - 1), 1:]
    return start + (end - start) * (1 - np.cos(np.pi * remainder)) / 2


def _plan_grip(solid: Solid) -> tuple[Vector, list[_Digit]]:
    """Return the wrist, on the -y side of `solid`, with four fingers round its -x side and the thumb."""
    half_x, half_y, half_z = solid.size / 2
    contact_solid = replace(solid, size=solid.size + _FINGER_DIAMETER)
    digits = []
    for index, scale in enumerate(_FINGER_SCALES):
        height = half_z + (index - 1.3) * 1.1 * _FINGER_DIAMETER
        knuckle = np.array([-half_x - 0.015, -half_y, height])
        digits.append(_close_digit(contact_solid, knuckle, 2.2, scale * _PHALANX_LENGTHS, bend_sign=-1))
    thumb_base = np.array([half_x - 0.01, -half_y - 0.04, half_z + 0.025])
    digits.append(_close_digit(contact_solid, thumb_base, 0.5, 1.1 * _PHALANX_LENGTHS, bend_sign=1))
    return np.array([0, -half_y - 0.075, half_z + 0.005]), digits


def _close_digit(
    solid: Solid, knuckle: Vector, heading: float, lengths: FloatArray, bend_sign: int
) -> _Digit:
    """Bend each joint in turn, until the straight remainder of the digit would enter `solid`."""
    candidates = bend_sign * np.linspace(0, _MAX_JOINT_ANGLE, _JOINT_ANGLE_COUNT)
    joint = knuckle
    joint_angles: list[float] = []
    for length, remaining_length in zip(lengths, np.cumsum(lengths[::-1])[::-1], strict=True):
        directions = _compute_directions(heading + sum(joint_angles) + candidates)
        ranges, _ = cast_rays([solid], joint[None], directions[None], np.random.default_rng(0))
        index = max(int(np.logical_and.accumulate(ranges[0] > remaining_length).sum()) - 1, 0)
        joint_angles.append(candidates[index])
        joint = joint + length * directions[index]
    return _Digit(knuckle, heading, lengths, np.array(joint_angles))


def _compute_directions(headings: FloatArray) -> FloatArray:
    return np.column_stack([np.cos(headings), np.sin(headings), np.zeros_like(headings)])


def _build_hand(wrist: Vector, digits: list[_Digit], closure: float) -> list[Solid]:
    """Return the palm and the digits, whose joints are bent by the fraction `closure` of their grip."""
    solids = []
    for digit in digits:
        solids += build_limb(wrist, digit.knuckle, 1.5 * _FINGER_DIAMETER)
        directions = _compute_directions(digit.heading + closure * np.cumsum(digit.joint_angles))
        phalanges = digit.phalanx_lengths[:, None] * directions
        for start, end in pairwise(np.cumsum([digit.knuckle, *phalanges], axis=0)):
            solids += build_limb(start, end, _FINGER_DIAMETER)
    return [solid.with_colour(_SKIN_COLOUR, _SKIN_CONTRAST) for solid in solids]


def _build_arm(wrist: Vector, *, has_sleeve: bool) -> list[Solid]:
    """Return a tapered forearm from `wrist` towards the shoulder, and the upper arm, in the world frame."""
    direction = _SHOULDER - wrist - (0, 0, 0.2)  # The elbow is below the line to the shoulder.
    forearm = _FOREARM_LENGTH * direction / np.linalg.norm(direction)
    cuff, middle, elbow = (wrist + fraction * forearm for fraction in (0.2, 0.55, 1))
    bare = build_limb(cuff, wrist, 0.052)
    clothed = [
        *build_limb(middle, cuff, 0.062),
        *build_limb(elbow, middle, 0.072),
        *build_limb(_SHOULDER, elbow, 0.085),
    ]
    material = (_SLEEVE_COLOUR, _SLEEVE_CONTRAST) if has_sleeve else (_SKIN_COLOUR, _SKIN_CONTRAST)
    return [solid.with_colour(_SKIN_COLOUR, _SKIN_CONTRAST) for solid in bare] + [
        solid.with_colour(*material) for solid in clothed
    ]

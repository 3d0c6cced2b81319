"""The scene model: objects, their trajectories, and `Scene`.

An object is a list of solids in its own frame, where it stands on z = 0 at the origin and faces +x.
Lengths are in metres, times in seconds and angles in radians.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from movesift.geometry.poses import make_pose, twist_to_pose
from movesift.runtime.arrays import FloatArray, Pose, Vector
from movesift.simulation.glass import GlassPane
from movesift.simulation.primitives import (
    Solid,
    build_limb,
    intersect_box,
    intersect_cylinder,
    intersect_sphere,
    make_solid,
)

# Builds an object from its animation parameter, which its trajectory supplies. A rigid object ignores it.
type SolidsFactory = Callable[[float], list[Solid]]
type MovingObject = tuple[SolidsFactory, Trajectory]

_STRIDE_LENGTH_M = 1.4
_WAVING_PERIOD_S = 1.3


class Trajectory(Protocol):
    """The pose of an object or a sensor over time."""

    def sample_pose(self, time: float) -> tuple[Pose, float]:
        """Return the (4, 4) world_from_object at `time`, and the object's animation parameter."""


@dataclass(frozen=True)
class PlanarTrajectory:
    """Linear interpolation of (time, x, y) waypoints on z = 0. A repeated position is a pause."""

    waypoints: Sequence[tuple[float, float, float]]

    def sample_pose(self, time: float) -> tuple[Pose, float]:
        """Return world_from_object, and the path length up to `time`.

        The heading is that of the current segment; during a pause, the next one; at the end, the last one.
        """
        times, x, y = np.array(self.waypoints, float).T
        displacements = np.diff(x + 1j * y)
        path_lengths = np.concatenate([[0], np.cumsum(np.abs(displacements))])
        moving_segments = np.flatnonzero(displacements)
        yaw = 0.0
        if len(moving_segments):
            finished_count = int(np.searchsorted(times[moving_segments + 1], time))
            segment = moving_segments[min(finished_count, len(moving_segments) - 1)]
            yaw = float(np.angle(displacements[segment]))
        position = (np.interp(time, times, x), np.interp(time, times, y), 0)
        return make_pose(position, yaw), float(np.interp(time, times, path_lengths))


@dataclass(frozen=True)
class SpatialTrajectory:
    """Linear interpolation of 6-DoF waypoints, each a time, a position and a rotation vector: 7 numbers."""

    waypoints: Sequence[Sequence[float]]

    def sample_pose(self, time: float) -> tuple[Pose, float]:
        """Return world_from_object, and the Euclidean distance from the first waypoint."""
        times, *columns = np.array(self.waypoints, float).T
        waypoint = np.array([np.interp(time, times, column) for column in columns])
        world_from_object = twist_to_pose(np.roll(waypoint, 3), np.zeros(3))
        return world_from_object, float(np.linalg.norm(waypoint[:3] - self.waypoints[0][1:4]))


@dataclass(frozen=True)
class StationaryTrajectory:
    """A constant pose on z = 0. The object's joints may still move."""

    x: float
    y: float
    yaw: float = 0.0

    def sample_pose(self, time: float) -> tuple[Pose, float]:
        """Return world_from_object, and `time` as the animation parameter."""
        return make_pose((self.x, self.y, 0), self.yaw), time


@dataclass(frozen=True)
class Scene:
    """Static solids in the world frame, moving objects, and the sensor's trajectory."""

    static_solids: Sequence[Solid]
    moving_objects: Sequence[MovingObject]
    sensor_trajectory: Trajectory = StationaryTrajectory(0, 0)
    glass_panes: Sequence[GlassPane] = ()  # Only `SpinningLidar` simulates them.

    def build_solids(self, time: float) -> list[Solid]:
        """Return all solids at `time`, in the world frame. Moving objects get the IDs 1, 2, ... in order."""
        solids = list(self.static_solids)
        for object_id, (build_object, trajectory) in enumerate(self.moving_objects, start=1):
            world_from_object, animation_parameter = trajectory.sample_pose(time)
            parts = build_object(animation_parameter)
            solids += [part.with_parent_pose(world_from_object, object_id) for part in parts]
        return solids


def build_car(_: float = 0.0) -> list[Solid]:
    """Return a saloon car, whose windows drop half of the rays."""
    body = make_solid(intersect_box, (0, 0, 0.6), (4.3, 1.8, 0.7), dropout_probability=0.05)
    cabin = make_solid(intersect_box, (-0.2, 0, 1.2), (2.3, 1.6, 0.5), dropout_probability=0.5)
    return [body, cabin, *_build_wheels(vehicle_length=4.3, vehicle_width=1.8, diameter=0.64)]


def build_lorry(_: float = 0.0) -> list[Solid]:
    """Return a box lorry, 9 m long."""
    cab = make_solid(intersect_box, (3.6, 0, 1.6), (1.8, 2.3, 2.2))
    cargo_box = make_solid(intersect_box, (-1, 0, 2.1), (7, 2.5, 2.8))
    return [cab, cargo_box, *_build_wheels(vehicle_length=9, vehicle_width=2.4, diameter=1.0)]


def build_walking_person(distance_m: float = 0.0) -> list[Solid]:
    """Return an articulated person, at the phase of the gait cycle that `distance_m` of walking reaches."""
    phases = distance_m * 2 * np.pi / _STRIDE_LENGTH_M + np.array([0, np.pi])
    hip_angles = 0.4 * np.sin(phases)
    knee_angles = 0.5 * np.maximum(np.cos(phases), 0)
    leg_angles = list(zip(hip_angles, hip_angles - knee_angles, strict=True))
    arm_directions = [
        np.array([_compute_limb_direction(-hip_angle), _compute_limb_direction(0.4 - 2 * hip_angle)])
        for hip_angle in hip_angles
    ]
    return _build_person(leg_angles, arm_directions)


def build_waving_person(time_s: float = 0.0) -> list[Solid]:
    """Return a person at `time_s`, who is static except for the left arm, which waves."""
    elevations = np.array([0.2, 1.3]) + np.array([0.25, 0.7]) * np.sin(2 * np.pi * time_s / _WAVING_PERIOD_S)
    lowered_arm = np.array([_compute_limb_direction(0)] * 2)
    raised_arm = np.column_stack([[0, 0], np.cos(elevations), np.sin(elevations)])
    return _build_person([(0, 0), (0, 0)], [lowered_arm, raised_arm])


def build_tree() -> list[Solid]:
    """Return a trunk and a semi-transparent crown."""
    trunk = make_solid(intersect_cylinder, (0, 0, 1.5), (0.35, 0.35, 3))
    crown = make_solid(intersect_sphere, (0, 0, 4.3), (4.5, 4.5, 4), penetration_depth=1.5)
    return [trunk, crown]


def build_bush() -> list[Solid]:
    """Return semi-transparent foliage that reaches the ground."""
    return [make_solid(intersect_sphere, (0, 0, 0.5), (2.5, 1.4, 1.8), penetration_depth=0.5)]


def build_sign() -> list[Solid]:
    """Return a traffic sign on a thin pole."""
    pole = make_solid(intersect_cylinder, (0, 0, 1.4), (0.08, 0.08, 2.8))
    plate = make_solid(intersect_box, (0, 0, 2.5), (0.03, 0.6, 0.6))
    return [pole, plate]


def _build_wheels(vehicle_length: float, vehicle_width: float, diameter: float) -> list[Solid]:
    centres = [
        (x * vehicle_length, y * vehicle_width, diameter / 2) for x in (-0.32, 0.32) for y in (-0.44, 0.44)
    ]
    size = (diameter, 0.3, diameter)
    return [make_solid(intersect_sphere, centre, size, dropout_probability=0.2) for centre in centres]


def _build_person(
    leg_angles: Sequence[tuple[float, float]], arm_directions: Sequence[FloatArray]
) -> list[Solid]:
    """Return a torso, a head and four limbs.

    Args:
        leg_angles: For the right and the left leg, the forward angles of thigh and shin from vertical.
        arm_directions: For the right and the left arm, (2, 3) unit vectors along upper arm and forearm.
    """
    torso = make_solid(intersect_cylinder, (0, 0, 1.2), (0.26, 0.4, 0.6))
    head = make_solid(intersect_sphere, (0, 0, 1.63), (0.2, 0.18, 0.25))
    solids = [torso, head]
    for side, (thigh_angle, shin_angle), (upper_arm, forearm) in zip(
        (-1, 1), leg_angles, arm_directions, strict=True
    ):
        hip = np.array([0, 0.1 * side, 0.9])
        knee = hip + 0.43 * _compute_limb_direction(thigh_angle)
        ankle = knee + 0.41 * _compute_limb_direction(shin_angle)
        solids += build_limb(hip, knee, 0.16) + build_limb(knee, ankle, 0.13)

        shoulder = np.array([0, 0.24 * side, 1.45])
        elbow = shoulder + 0.3 * upper_arm
        wrist = elbow + 0.32 * forearm
        solids += build_limb(shoulder, elbow, 0.09) + build_limb(elbow, wrist, 0.08)
    return solids


def _compute_limb_direction(forward_angle: float) -> Vector:
    """Return the unit vector that is rotated from -z towards +x by `forward_angle`."""
    return np.array([np.sin(forward_angle), 0, -np.cos(forward_angle)])

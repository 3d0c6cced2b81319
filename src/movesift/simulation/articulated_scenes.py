"""Mechanisms in front of a depth camera. Lengths are in metres, times in seconds and angles in radians."""

from dataclasses import dataclass, replace

import numpy as np

from movesift.geometry.poses import make_pose, twist_to_pose
from movesift.runtime.arrays import Pose
from movesift.simulation.indoor_scenes import TABLE_HEIGHT, build_handheld_trajectory, build_room, build_table
from movesift.simulation.objects import MovingObject, Scene
from movesift.simulation.primitives import Colour, Solid, intersect_box, make_solid

type Triple = tuple[float, float, float]

_RED, _BLUE, _GREEN = (0.7, 0.3, 0.25), (0.3, 0.4, 0.7), (0.35, 0.55, 0.35)


@dataclass(frozen=True)
class JointTrajectory:
    """The motion of a link, which starts and stops smoothly. Its frame is at the joint.

    Attributes:
        origin: The joint's position in the parent's frame.
        axis: A unit vector in the parent's frame.
        travel: The angle or distance that is reached at `duration_s`.
        parent: None for the world.
    """

    origin: Triple
    axis: Triple
    travel: float
    duration_s: float
    is_revolute: bool = True
    parent: JointTrajectory | None = None

    def sample_pose(self, time: float) -> tuple[Pose, float]:
        """Return world_from_link, and the joint's angle or distance."""
        position = self.travel * (1 - np.cos(np.pi * time / self.duration_s)) / 2
        motion, zeros = position * np.array(self.axis), np.zeros(3)
        twist = np.concatenate([motion, zeros] if self.is_revolute else [zeros, motion])
        world_from_parent = self.parent.sample_pose(time)[0] if self.parent else np.eye(4)
        return world_from_parent @ make_pose(self.origin) @ twist_to_pose(twist, zeros), position


def build_hinged_door_scene(duration_s: float = 2.0, sway: float = 0.5) -> Scene:
    """Return a cabinet whose door opens by 1 rad. `sway` scales the camera's oscillation."""
    cabinet = _make_box((1.45, 0, TABLE_HEIGHT + 0.25), (0.3, 0.42, 0.5), _GREEN)
    door = _make_box((-0.012, -0.21, 0.25), (0.02, 0.42, 0.48), _RED)
    hinge = JointTrajectory((1.3, 0.21, TABLE_HEIGHT), (0, 0, -1), 1.0, duration_s)
    return _build_desk_scene(cabinet, [_make_link(door, hinge)], duration_s, sway)


def build_drawer_scene(duration_s: float = 2.0, sway: float = 0.5) -> Scene:
    """Return a chest, turned by 0.5 rad, whose drawer slides out by 0.25 m."""
    yaw = 0.5
    world_from_chest = make_pose((1.35, 0.1, TABLE_HEIGHT), yaw)
    chest = _make_box((0, 0, 0.15), (0.36, 0.4, 0.3), _GREEN).with_parent_pose(world_from_chest)
    drawer = _make_box((-0.04, 0, 0.15), (0.34, 0.32, 0.18), _RED).with_parent_pose(make_pose(yaw=yaw))
    direction = (-np.cos(yaw), -np.sin(yaw), 0)
    slide = JointTrajectory((1.35, 0.1, TABLE_HEIGHT), direction, 0.25, duration_s, is_revolute=False)
    return _build_desk_scene(chest, [_make_link(drawer, slide)], duration_s, sway)


def build_two_link_arm_scene(duration_s: float = 2.0, sway: float = 0.5) -> Scene:
    """Return an arm whose first link turns about the vertical, and whose second link is raised from it."""
    base = _make_box((1.15, 0.25, TABLE_HEIGHT + 0.04), (0.12, 0.12, 0.08), _GREEN)
    first_link = _make_box((0, -0.11, 0.06), (0.1, 0.32, 0.12), _RED)
    second_link = _make_box((0, -0.13, 0), (0.08, 0.3, 0.11), _BLUE)
    shoulder = JointTrajectory((1.15, 0.25, TABLE_HEIGHT + 0.08), (0, 0, -1), 0.7, duration_s)
    elbow = JointTrajectory((-0.09, -0.23, 0.06), (-1, 0, 0), 1.0, duration_s, parent=shoulder)
    links = [_make_link(first_link, shoulder), _make_link(second_link, elbow)]
    return _build_desk_scene(base, links, duration_s, sway)


def _make_box(centre: Triple, size: Triple, colour: Colour) -> Solid:
    box = make_solid(intersect_box, centre, size)
    return replace(box, colour=colour, texture_contrast=0.8, texture_frequency=2)


def _make_link(solid: Solid, trajectory: JointTrajectory) -> MovingObject:
    return lambda _: [solid], trajectory


def _build_desk_scene(base: Solid, links: list[MovingObject], duration_s: float, sway: float) -> Scene:
    camera_trajectory = build_handheld_trajectory(duration_s, pitch=0.3, sway=sway)
    return Scene([*build_room(), *build_table(), base], links, camera_trajectory)

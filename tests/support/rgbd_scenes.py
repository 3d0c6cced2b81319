"""Simulated RGB-D scenes, each with one difficulty. The benchmark and the tests share them."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from movesift.simulation.articulated_scenes import (
    build_drawer_scene,
    build_hinged_door_scene,
    build_two_link_arm_scene,
)
from movesift.simulation.depth_camera import DepthCamera, DepthSimulation
from movesift.simulation.depth_noise import (
    ACTIVE_STEREO,
    PASSIVE_STEREO,
    STRUCTURED_LIGHT,
    TIME_OF_FLIGHT,
    DepthNoiseModel,
)
from movesift.simulation.hand_scenes import HAND_OBJECT_ID, PLAIN_CAN, build_hand_scene
from movesift.simulation.indoor_scenes import (
    TABLE_HEIGHT,
    build_chair,
    build_handheld_trajectory,
    build_room,
    build_table,
    build_tabletop_scene,
    make_can_factory,
    make_carton_factory,
)
from movesift.simulation.objects import (
    PlanarTrajectory,
    Scene,
    SolidsFactory,
    SpatialTrajectory,
    build_walking_person,
)
from movesift.simulation.primitives import Solid, intersect_box, make_solid

SMALL_CAMERA = DepthCamera((320, 240))
RED, BLUE = (0.7, 0.3, 0.25), (0.3, 0.4, 0.7)
BOX = make_carton_factory((0.12, 0.2, 0.24), RED)


class Scenario(NamedTuple):
    """A scene, and how it is recorded."""

    scene: Scene
    frames: int
    camera: DepthCamera = SMALL_CAMERA
    non_rigid_movers: tuple[int, ...] = ()  # Numbered from 1


def make_sliding_mover(
    body: SolidsFactory, *waypoints: tuple[float, ...], height: float = TABLE_HEIGHT
) -> tuple[SolidsFactory, SpatialTrajectory]:
    """Return an upright mover that passes through `waypoints` of (time, x, y, yaw)."""
    return body, SpatialTrajectory([(time, x, y, height, 0, 0, yaw) for time, x, y, yaw in waypoints])


def build_person(distance: float) -> list[Solid]:
    """Return a textured person who has walked `distance` metres."""
    return [part.with_colour(BLUE, 0.4) for part in build_walking_person(distance)]


_DESK = build_room() + build_table()
_OCCLUDER = make_solid(intersect_box, (0.85, 0, TABLE_HEIGHT + 0.25), (0.04, 0.34, 0.5)).with_colour(
    (0.4, 0.6, 0.4), 0.6
)
_FORWARD_VIEW, _SIDE_VIEW = (0, 0, 1.25, 0, 0.4, 0), (0, 0, 1.25, -0.2, 0.3, 1.3)
_CHAIRS = Scene(
    build_room(0.3),
    [
        make_sliding_mover(build_chair, (0, 2, 0.7, 0.5), (3, 1.8, 0.1, 1.2), height=0),
        make_sliding_mover(build_chair, (0, 2.3, -0.5, -0.4), (3, 1.7, -0.7, -1), height=0),
    ],
    build_handheld_trajectory(3),
)

SCENARIOS = {
    "nothing-moves": Scenario(build_tabletop_scene(bodies=0), 40),
    "two-bodies": Scenario(build_tabletop_scene(), 40, DepthCamera()),
    "five-bodies": Scenario(
        replace(build_tabletop_scene(bodies=5), sensor_trajectory=build_handheld_trajectory(2, sway=-0.7)),
        45,
        DepthCamera(),
    ),
    "plain": Scenario(build_tabletop_scene(bodies=3, pattern=0), 45),
    "slow": Scenario(build_tabletop_scene(3, speed=0.15), 90),
    "five-hertz": Scenario(build_tabletop_scene(5, speed=0.7), 25, replace(SMALL_CAMERA, frame_rate=5)),
    "chairs": Scenario(_CHAIRS, 50),
    "chairs-depth-only": Scenario(_CHAIRS, 50, DepthCamera((355, 251), (0.8, 0.95), has_colour=False)),
    "stop-and-go": Scenario(
        Scene(
            _DESK,
            [
                make_sliding_mover(
                    BOX,
                    (0.7, 1.05, 0.3, 0.5),
                    (1.4, 1.05, 0.1, 0.7),
                    (2.8, 1.05, 0.1, 0.7),
                    (3.5, 1.1, -0.1, 0.4),
                )
            ],
            build_handheld_trajectory(4),
        ),
        105,
    ),
    "occluded": Scenario(
        Scene(
            [*_DESK, _OCCLUDER],
            [make_sliding_mover(BOX, (0, 1.25, 0.6, 0.5), (3.3, 1.2, -0.6, 1))],
            build_handheld_trajectory(4, sway=0.3),
        ),
        95,
    ),
    "camera-turns-away": Scenario(
        Scene(
            _DESK,
            [make_sliding_mover(BOX, (0, 1.05, 0.3, 0.5), (1.8, 1.05, 0, 0.9), (4, 1.3, -0.2, 0.6))],
            SpatialTrajectory(
                [(1, *_FORWARD_VIEW), (1.8, *_SIDE_VIEW), (2.2, *_SIDE_VIEW), (3, *_FORWARD_VIEW)]
            ),
        ),
        115,
    ),
    "fills-the-image": Scenario(
        Scene(
            build_room(),
            [
                make_sliding_mover(
                    make_carton_factory((0.3, 0.7, 0.6), RED),
                    (0, 0.85, 0.1, 0.2),
                    (2, 0.9, -0.12, -0.2),
                    height=0.75,
                )
            ],
            build_handheld_trajectory(2, 0.25, 0.5),
        ),
        45,
    ),
    "person": Scenario(
        Scene(
            build_room(),
            [
                (build_person, PlanarTrajectory([(0, 2.4, 1.1), (2.5, 2.0, -1.1)])),
                make_sliding_mover(
                    make_carton_factory((0.3, 0.3, 0.4), RED),
                    (0, 1.6, 0.5, 0.5),
                    (2.5, 1.6, 0.2, 1),
                    height=0,
                ),
            ],
            build_handheld_trajectory(2.5, 0.3),
        ),
        60,
        non_rigid_movers=(1,),
    ),
    "spinning-can": Scenario(
        Scene(
            _DESK,
            [make_sliding_mover(make_can_factory(0.16, 0.22, RED), (0, 1, 0.1, 0), (2, 1, 0.1, np.pi / 2))],
            build_handheld_trajectory(2),
        ),
        45,
    ),
}


# As in the paper: objects on a table, chairs, and furniture
_CUPBOARDS = [
    make_sliding_mover(
        make_carton_factory((0.5, 0.9, 1.3), RED), (0, 2.2, 0.9, 0.3), (3, 2.0, 0.5, -0.2), height=0
    ),
    make_sliding_mover(
        make_carton_factory((0.7, 1.1, 0.75), BLUE), (0, 2.0, -0.6, -0.3), (3, 2.3, -0.9, 0.2), height=0
    ),
]
SCENARIOS_BY_BODY_SIZE = {
    "small": Scenario(build_tabletop_scene(3, speed=0.7), 90, DepthCamera()),
    "medium": Scenario(_CHAIRS, 90, DepthCamera()),
    "large": Scenario(Scene(build_room(), _CUPBOARDS, build_handheld_trajectory(3, 0.25)), 90, DepthCamera()),
}


def _make_hand_scenario(noise_model: DepthNoiseModel, scene: Scene) -> Scenario:
    camera = replace(SMALL_CAMERA, noise_model=noise_model, has_shadows=True)
    return Scenario(scene, 90, camera, non_rigid_movers=(HAND_OBJECT_ID,))


# The held object is body 2. It moves from frame 24 to frame 72, and is mostly hidden from 47 to 57.
HAND_SCENARIOS = {
    "hand-carton-structured-light": _make_hand_scenario(STRUCTURED_LIGHT, build_hand_scene()),
    "hand-carton-stereo": _make_hand_scenario(PASSIVE_STEREO, build_hand_scene(background_contrast=0.15)),
    "hand-carton-active-stereo": _make_hand_scenario(ACTIVE_STEREO, build_hand_scene(has_sleeve=True)),
    "hand-can-active-stereo": _make_hand_scenario(ACTIVE_STEREO, build_hand_scene(held_object=PLAIN_CAN)),
    "hand-can-time-of-flight": _make_hand_scenario(
        TIME_OF_FLIGHT, build_hand_scene(held_object=PLAIN_CAN, has_sleeve=True, background_contrast=0.1)
    ),
    "hand-carton-active-stereo-handheld": _make_hand_scenario(ACTIVE_STEREO, build_hand_scene(sway=0.5)),
    "hand-can-time-of-flight-handheld": _make_hand_scenario(
        TIME_OF_FLIGHT, build_hand_scene(held_object=PLAIN_CAN, sway=0.5)
    ),
}

_TEN_HERTZ_CAMERA = replace(SMALL_CAMERA, frame_rate=10)
JOINT_SCENARIOS = {
    "hinged-door": Scenario(build_hinged_door_scene(), 20, _TEN_HERTZ_CAMERA),
    "drawer": Scenario(build_drawer_scene(), 20, _TEN_HERTZ_CAMERA),
    "two-link-arm": Scenario(build_two_link_arm_scene(), 20, _TEN_HERTZ_CAMERA),
}


@cache
def simulate_scenario(name: str) -> DepthSimulation:
    """Return the simulated video of the scenario `name`, with its ground truth."""
    scene, frame_count, camera, non_rigid_movers = (SCENARIOS | HAND_SCENARIOS | JOINT_SCENARIOS)[name]
    return camera.record_scene(scene, frame_count, non_rigid_ids=non_rigid_movers)

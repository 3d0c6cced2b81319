"""`python -m benchmarks.mechanisms`: the errors of meshes and joints, on simulated cameras of each type."""

from collections.abc import Iterator

import numpy as np

import movesift
from benchmarks.harness import Row, print_table
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.depth_noise import ACTIVE_STEREO, STRUCTURED_LIGHT, TIME_OF_FLIGHT
from movesift.simulation.indoor_scenes import build_tabletop_scene
from tests.support.body_meshes import compute_joint_errors, compute_true_from_body, match_body, score_mesh
from tests.support.rgbd_scenes import JOINT_SCENARIOS

FRAME_COUNT = 60
CAMERAS = {
    "structured light": DepthCamera(noise_model=STRUCTURED_LIGHT),
    "time of flight": DepthCamera(noise_model=TIME_OF_FLIGHT),
    "active stereo": DepthCamera(noise_model=ACTIVE_STEREO),
}
SCENES = {"tabletop": build_tabletop_scene()} | {name: each.scene for name, each in JOINT_SCENARIOS.items()}


def measure_scene(camera: DepthCamera, name: str) -> Row:
    """Return the counts of bodies, the worst mesh's scores, the joints' types, and their worst errors."""
    scene = SCENES[name]
    simulation = camera.record_scene(scene, FRAME_COUNT)
    motion = movesift.find_bodies(simulation.recording)
    scores = []
    for body_id in motion.bodies:
        true_id = match_body(simulation, motion.masks, body_id)
        true_from_body = compute_true_from_body(simulation, motion.frames, body_id, true_id)
        scores.append(score_mesh(motion.mesh(body_id), true_from_body, simulation, scene, true_id))
    errors = [compute_joint_errors(simulation, motion, scene, joint) for joint in motion.joints]
    return [
        f"{len(motion.bodies)} of {len(scene.moving_objects)}",
        f"{1000 * max(score.median_m for score in scores):.2f}" if scores else "-",
        f"{min(score.coverage for score in scores):.0%}" if scores else "-",
        ", ".join(joint.type for joint in motion.joints) or "-",
        *([f"{value:.2f}" for value in np.max(errors, axis=0) * (1, 1000)] if errors else "--"),
    ]


def measure_scenes() -> Iterator[Row]:
    for camera_name, camera in CAMERAS.items():
        for name in SCENES:
            yield [camera_name, name, *measure_scene(camera, name)]


if __name__ == "__main__":
    header = ["camera", "scene", "bodies", "mesh mm", "covered", "joints", "axis degrees", "axis mm"]
    print_table("Meshes and joints", header, measure_scenes())

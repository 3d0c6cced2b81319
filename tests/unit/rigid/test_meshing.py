"""Meshes from true poses and masks, and from damaged ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from movesift.core.frame import NON_RIGID_ID
from movesift.geometry.poses import twist_to_pose
from movesift.rigid.config import MeshConfig
from movesift.rigid.meshing import build_body_mesh
from movesift.runtime.arrays import LazySequence
from tests.support.body_meshes import build_true_frames, score_mesh
from tests.support.rgbd_scenes import HAND_SCENARIOS

CARTON, CAN = "hand-carton-structured-light", "hand-can-time-of-flight"


@cache
def simulate_hand(name):
    """The carton's video has 30 frames, and the hand holds it from frame 8 to frame 24."""
    scene, _, camera, non_rigid_ids = HAND_SCENARIOS[name]
    rate = 10 if name == CARTON else 3
    return replace(camera, frame_rate=rate).record_scene(scene, 3 * rate, non_rigid_ids=non_rigid_ids)


def build_and_score_mesh(name, frames=None, masks=None):
    simulation = simulate_hand(name)
    mesh = build_body_mesh(
        simulation.recording, frames or build_true_frames(simulation), masks or simulation.masks, 2
    )
    return mesh, score_mesh(mesh, np.eye(4), simulation, HAND_SCENARIOS[name].scene, 2)


@pytest.mark.parametrize("name", [CARTON, CAN])
def test_mesh_is_on_the_surface_and_faces_outwards(name):
    mesh, score = build_and_score_mesh(name)
    assert score.median_m < 0.0005
    assert score.coverage > 0.9
    first, second, third = mesh.vertices[mesh.faces.T]
    assert np.mean(np.vecdot(np.cross(second - first, third - first), first - (0, 0, 0.055)) > 0) > 0.98
    assert np.median(mesh.colours, axis=0).argmax() == (2 if name == CARTON else 0)  # Blue or red


@pytest.mark.parametrize("last_index", [17, 26], ids=["some frames", "the whole grip"])
def test_fingers_in_the_masks_are_removed(last_index):
    masks = list(simulate_hand(CARTON).masks)
    for index in range(5, last_index + 1):
        is_finger = binary_dilation(masks[index] == 2, iterations=12) & (masks[index] == NON_RIGID_ID)
        masks[index] = np.where(is_finger, 2, masks[index])
    _, score = build_and_score_mesh(CARTON, masks=masks)
    assert score.p99_m < 0.008  # A finger is 19 mm thick.
    assert score.coverage > 0.9


@pytest.mark.parametrize(
    ("indices", "twist", "is_reported"),
    [
        pytest.param(range(6, 24), (0, 0, 0.6, 0, 0, 0), True, id="unfixed rotation"),
        pytest.param(range(10, 15), (0, 0.3, 0.3, 0, 0, 0), False, id="wrong rotation"),
        pytest.param(range(10, 15), (0, 0, 0, -0.01, 0.01, 0), False, id="too near"),
        pytest.param(range(10, 15), (0, 0, 0, 0.015, 0, -0.01), False, id="too far"),
    ],
)
def test_wrong_poses_do_not_spoil_the_mesh(indices, twist, is_reported):
    frames = build_true_frames(simulate_hand(CARTON))
    for index in indices:
        pose = frames[index].bodies[2]
        frames[index].estimates[2] = (
            frames[index].estimates[2]._replace(pose=twist_to_pose(np.array(twist), pose[:3, 3]) @ pose)
        )
        if is_reported:
            frames[index].unfixed[2] = np.eye(6)[:3]
    _, score = build_and_score_mesh(CARTON, frames)
    assert score.median_m < 0.0005
    assert score.p99_m < 0.008
    assert is_reported or score.coverage > 0.9


def test_only_a_bounded_number_of_frames_is_read():
    simulation, read_indices = simulate_hand(CARTON), []

    def read_mask(index):
        read_indices.append(index)
        return simulation.masks[index]

    masks = LazySequence(read_mask, len(simulation.masks))
    build_body_mesh(
        simulation.recording, build_true_frames(simulation), masks, 2, MeshConfig(max_view_count=5)
    )
    assert len(read_indices) == 5


@pytest.mark.parametrize("pixel_count", [0, 1])
def test_a_body_without_a_surface_has_an_empty_mesh(pixel_count):
    simulation = simulate_hand(CARTON)
    mask = np.ones_like(simulation.masks[0])
    mask[120, 160 : 160 + pixel_count] = 2
    mesh = build_body_mesh(simulation.recording, build_true_frames(simulation)[:1], [mask], 2)
    assert mesh.vertices.shape == mesh.faces.shape == mesh.colours.shape == (0, 3)

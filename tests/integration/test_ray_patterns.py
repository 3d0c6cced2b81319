"""Segmentation with rays other than level rings: tilting heads, non-repeating patterns and tripod surveys."""

from dataclasses import replace

import numpy as np
import pytest

import movesift
from movesift.simulation.cloud_simulation import CloudSimulation
from movesift.simulation.outdoor_scenes import STATION_INTERVAL_S, build_survey_scene
from movesift.simulation.primitives import intersect_box, make_solid
from movesift.simulation.ray_patterns import PatternLidar, compute_dome_rays
from tests.support.cloud_scenes import simulate_once


def compute_iou(simulation: CloudSimulation, result: movesift.Segmentation) -> float:
    expected = np.concatenate(simulation.object_ids) > 0
    actual = np.concatenate(list(result.moving))
    return (expected & actual).sum() / (expected | actual).sum()


@pytest.mark.parametrize(
    ("scene", "sensor", "min_iou"),
    [
        ("street", "rolling", 0.6),
        ("street", "nodding", 0.48),
        ("street", "rosette", 0.9),
        ("street", "raster", 0.9),
        ("crossing", "rosette", 0.8),
        ("crossing", "panoramic", 0.9),
    ],
)
def test_moving_objects_are_found_with_any_ray_pattern(scene, sensor, min_iou):
    simulation = movesift.simulate(scene, sensor=sensor, frames=25)
    assert compute_iou(simulation, movesift.segment(simulation.recording)) > min_iou


@pytest.mark.parametrize("has_timestamps", [True, False])
def test_survey_of_three_scans_keeps_its_poses_and_is_segmented(has_timestamps):
    simulation = simulate_once("survey", frames=3, points=200_000, seed=1)
    recording = simulation.recording
    if not has_timestamps:
        recording = movesift.Recording.from_arrays(
            [frame.points for frame in recording], poses=recording.poses
        )
    result = movesift.segment(recording)
    assert compute_iou(simulation, result) > 0.98
    assert result.poses_from == "given"
    assert not any("little evidence" in warning for warning in result.warnings)


def test_survey_keeps_a_fence_static():
    scene = build_survey_scene(4 * STATION_INTERVAL_S, seed=3)
    bars = [make_solid(intersect_box, (x, -7.75, 0.7), (0.025, 0.025, 1.4)) for x in np.arange(-10, 30, 0.25)]
    scanner = PatternLidar(
        compute_dome_rays, 400_000, frame_rate=1 / STATION_INTERVAL_S, mount_height=1.6, noise_std=0.003
    )
    simulation = scanner.record_scene(replace(scene, static_solids=[*scene.static_solids, *bars]), 4)
    assert compute_iou(simulation, movesift.segment(simulation.recording)) > 0.96

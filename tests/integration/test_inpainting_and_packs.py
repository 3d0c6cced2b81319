"""Inpainting of the background behind moving objects, and packing."""

import json
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

import movesift
from movesift.geometry.poses import transform_points
from movesift.simulation.depth_camera import DepthCamera
from movesift.simulation.indoor_scenes import build_handheld_trajectory, build_room
from movesift.simulation.lidar import SpinningLidar
from movesift.simulation.objects import PlanarTrajectory, Scene, build_walking_person
from movesift.simulation.outdoor_scenes import build_crossing_scene, build_street_scene
from tests.support.inpainting import measure_inpainting


@pytest.mark.parametrize("scene", [build_crossing_scene(3), build_street_scene(3, 6)])
def test_holes_in_a_scan_are_inpainted(scene):
    recall, precision = measure_inpainting(SpinningLidar(), scene, 30)
    assert recall > 0.97
    assert precision > 0.9


def test_holes_in_a_depth_image_are_inpainted():
    scene = Scene(
        build_room(),
        [(build_walking_person, PlanarTrajectory([(0, 2, 1), (1, 2, -1)]))],
        build_handheld_trajectory(1, 0.2, sway=0),
    )
    camera = DepthCamera((320, 240))
    video = camera.record_scene(scene, 24)
    background_depth = camera.record_scene(replace(scene, moving_objects=[]), 1).recording[0].depth
    inpainted_depth = movesift.segment(video.recording).filled(12).depth
    is_hole = (video.masks[12] > 1) & (background_depth > 0)
    assert (np.abs(inpainted_depth - background_depth)[is_hole] < 0.1).mean() > 0.95
    assert (inpainted_depth == video.recording[12].depth)[video.masks[12] == 1].mean() > 0.99


@pytest.fixture(scope="module")
def result_template(short_street_simulation, tmp_path_factory):
    """A result, with its input at the same relative path as `kitti_input_directory`."""
    directory = tmp_path_factory.mktemp("template")
    short_street_simulation.save(directory / "drive")
    movesift.segment(movesift.load(directory / "drive" / "input")).save(directory / "out")
    return directory / "out"


@pytest.fixture
def pack_path(run_command, result_template, kitti_input_directory, tmp_path):
    shutil.copytree(result_template, tmp_path / "out")
    status, out, _ = run_command("pack", tmp_path / "out", tmp_path / "a.pack")
    assert status == 0
    assert "Not kept" in out
    return tmp_path / "a.pack"


def test_unpacked_points_are_within_the_reported_errors(
    run_command, pack_path, kitti_input_directory, tmp_path
):
    statistics = movesift.pack(tmp_path / "out", pack_path, overwrite=True)
    assert run_command("unpack", pack_path, tmp_path / "unpacked").status == 0
    result = movesift.load_result(tmp_path / "out")
    unpacked = movesift.load(tmp_path / "unpacked")
    original = movesift.load(kitti_input_directory)
    assert (unpacked.names, unpacked.times.tolist()) == (original.names, original.times.tolist())
    np.testing.assert_allclose(unpacked.poses, original.poses, atol=1e-9)
    for frame, unpacked_frame, labels in zip(original, unpacked, result.labels, strict=True):
        distances, nearest_rows = KDTree(transform_points(unpacked_frame.pose, unpacked_frame.points)).query(
            transform_points(frame.pose, frame.points)
        )
        is_moving = labels > 9
        assert distances[is_moving].max(initial=0) <= statistics.moving_error_max + 1e-5 < 0.002
        assert (
            np.mean(labels == 1) < 5e-4
        )  # An isolated return may be taken for a raindrop, and is not packed.
        assert distances[labels == 9].max() <= statistics.static_error_max
        assert np.quantile(distances[~is_moving], 0.99) <= statistics.static_error_p99 + 1e-3 < 0.05
        np.testing.assert_array_equal(
            unpacked_frame.fields["scalar_track"][nearest_rows[is_moving]], labels[is_moving] >> 16
        )


def test_a_damaged_pack_is_refused(run_command, pack_path, tmp_path, rng):
    content = pack_path.read_bytes()
    variants = [content[: len(content) // 2], content[:-9], b""]
    for offset in rng.integers(100, len(content) - 3000, 12):
        variants.append(content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :])
    for damaged in variants:
        (tmp_path / "bad").write_bytes(damaged)
        status, _, err = run_command("unpack", tmp_path / "bad", tmp_path / "unpacked", expected_status=2)
        assert (status, "bad: not a readable pack" in err) == (2, True)
    assert not (tmp_path / "unpacked").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "newer"), ({"names": [f"../{index}" for index in range(10)]}, "is a path")],
)
def test_an_invalid_manifest_is_refused(run_command, pack_path, tmp_path, change, message):
    with zipfile.ZipFile(pack_path) as source, zipfile.ZipFile(tmp_path / "bad", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(
                name, json.dumps(json.loads(content) | change) if name.endswith("json") else content
            )
    assert message in run_command("unpack", tmp_path / "bad", tmp_path / "unpacked", expected_status=2).stderr


def test_only_a_pack_is_replaced_and_only_with_overwrite(
    run_command, pack_path, kitti_input_directory, tmp_path
):
    assert "--overwrite" in run_command("pack", tmp_path / "out", pack_path, expected_status=2).stderr
    assert (
        "never replaced"
        in run_command(
            "pack", tmp_path / "out", kitti_input_directory / "poses.txt", "--overwrite", expected_status=2
        ).stderr
    )
    assert (
        "never replaced"
        in run_command("unpack", pack_path, kitti_input_directory, "--overwrite", expected_status=2).stderr
    )

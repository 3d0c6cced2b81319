"""Result directories: their files, and the round trip through saving and loading."""

import json
import shutil

import numpy as np

from movesift import load, load_result, segment
from movesift.api.run_metadata import compute_fingerprint
from movesift.runtime.executors import open_worker_pool
from movesift.segmentation.classifier import svm


def test_a_saved_result_loads_completely_without_its_input(kitti_input_directory, tmp_path):
    result = segment(load(kitti_input_directory))
    result.save(tmp_path / "out")
    static_map = result.static_map()
    shutil.rmtree(kitti_input_directory)
    load_result(tmp_path / "out").save(tmp_path / "deeper" / "copy")
    loaded = load_result(tmp_path / "deeper" / "copy")
    for index in range(10):
        np.testing.assert_array_equal(loaded.moving[index], result.moving[index])
        np.testing.assert_array_equal(loaded.state.point_labels[index].encode_labels(), result.labels[index])
    np.testing.assert_array_equal(loaded.tracks, result.tracks)
    np.testing.assert_allclose(loaded.static_map(), static_map, atol=1e-4)
    np.testing.assert_array_equal(loaded.surface().vertices, result.surface().vertices)
    assert (loaded.settings, loaded.recording.path) == (result.settings, kitti_input_directory)

    labels = max(loaded.state.point_labels, key=lambda labels: np.sum(labels.is_moving & ~labels.is_certain))
    is_uncertain = ~labels.is_certain
    decision_values = svm.evaluate_svm(loaded.state.decision_function.model, labels.points[is_uncertain])[0]
    assert (decision_values > 0).any()
    np.testing.assert_array_equal(decision_values > 0, labels.is_moving[is_uncertain])


def test_the_files_are_as_documented(street_simulation, street_segmentation, tmp_path):
    street_segmentation.save(tmp_path)
    labels = np.fromfile(tmp_path / "labels" / "000004.label", "<u4")
    assert len(labels) == len(street_simulation.recording[4].points)
    assert set(labels & 0xFFFF) - {1} == {9, 251}
    assert np.mean(labels == 1) < 5e-4  # An isolated return may be taken for a raindrop.
    header = "frame,time,track,x,y,z,length,width,height,yaw,vx,vy,vz,points,moving_now\n"
    assert (tmp_path / "tracks.csv").read_text().startswith(header)
    rows = np.genfromtxt(tmp_path / "tracks.csv", delimiter=",", names=True)
    for row in rows[rows["frame"] == 4]:
        assert row["points"] == np.sum(labels >> 16 == row["track"]) > 0
    camera = np.loadtxt(tmp_path / "trajectories" / "camera.txt")
    np.testing.assert_allclose(camera[:, 1:4], street_simulation.recording.poses[:, :3, 3], atol=1e-6)
    run = json.loads((tmp_path / "run.json").read_text())
    assert (run["format_version"], run["settings"]["cell"]) == (2, 0.2)
    assert run["timings"]["evidence"] > 0


def test_the_fingerprint_changes_with_one_value(kitti_input_directory):
    with open_worker_pool(None) as workers:
        fingerprint = compute_fingerprint(load(kitti_input_directory), workers)
        assert compute_fingerprint(load(kitti_input_directory, rate=3), workers) == fingerprint
        values = np.fromfile(kitti_input_directory / "velodyne" / "000003.bin", "<f4")
        values[4001] += 1
        values.tofile(kitti_input_directory / "velodyne" / "000003.bin")
        assert compute_fingerprint(load(kitti_input_directory), workers) != fingerprint


def test_the_report_is_self_contained_and_escapes_names(kitti_input_directory, tmp_path):
    input_directory = kitti_input_directory.rename(tmp_path / "<img src=x onerror=alert(1)>")
    segment(load(input_directory)).save(tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;img src=x" in page
    assert page.count("<img") == page.count('src="data:image/png') >= 2
    assert "http:" not in page
    assert str(tmp_path) not in page

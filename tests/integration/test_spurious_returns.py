"""The ego body and spurious returns in every output."""

import numpy as np
import pytest

import movesift
from movesift.io.clouds.ply import read_ply
from tests.support.spurious_returns import GROUND, WALLS, add_reflections, build_ego_car, record_drive


@pytest.fixture(scope="module")
def simulation():
    simulation = record_drive([GROUND, *WALLS], [(build_ego_car, 0, 0)], frame_count=12)
    return simulation._replace(recording=add_reflections(simulation.recording)[0])


@pytest.fixture(scope="module")
def result(simulation):
    return movesift.segment(simulation.recording)


def assert_labels_are_expected(result, simulation, index):
    labels = result.labels[index]
    is_ego = simulation.object_ids[index] == 1
    np.testing.assert_array_equal(labels == 251, is_ego)
    np.testing.assert_array_equal(result.moving[index], is_ego)
    is_deep = simulation.recording[index].points[:, 2] < -2.3
    assert (labels[is_deep] == 1).mean() > 0.95


def count_deep_points(points):
    return np.count_nonzero(points[:, 2] < -0.5)


def test_labels_tracks_and_map(result, simulation):
    assert_labels_are_expected(result, simulation, 0)
    assert not len(result.tracks)
    points = result.static_map()
    assert points[np.abs(points[:, 1]) < 2, 2].max() < 0.2
    assert count_deep_points(points) < 0.05 * sum((labels == 1).sum() for labels in result.labels)


def test_online_labels(simulation):
    result = movesift.segment(simulation.recording, online=True)
    assert_labels_are_expected(result, simulation, 11)
    assert len(result.tracks) == 0  # Also before the ego body is detected


def test_saved_result_and_clouds(result, simulation, tmp_path):
    run = result.save(tmp_path / "out", movesift.Outputs(clouds=True))
    assert run["moving_points"] == run["tracks"] == 0
    loaded = movesift.load_result(tmp_path / "out")
    assert_labels_are_expected(loaded, simulation, 0)
    np.testing.assert_array_equal(loaded.state.point_labels[0].encode_labels(), result.labels[0])
    for name, label in (("static", 9), ("moving", 251)):
        cloud = read_ply(min((tmp_path / "out" / name).iterdir()))
        assert len(cloud.points) == (result.labels[0] == label).sum()


def test_packs_and_filled_frames(result, tmp_path):
    labels = np.concatenate(list(result.labels))
    assert movesift.pack(result, tmp_path / "drive.pack").points == (labels != 1).sum()
    assert len(result.filled(0).points) == (result.labels[0] == 9).sum()


def test_an_edit_restores_outliers_in_its_region_but_not_the_ego_body(result):
    editor = movesift.Editor(result)
    assert editor.apply(movesift.Box((0, -99, -99), (99, 99, 99), "static"))
    labels, points = editor.result().labels[0], result.recording[0].points
    is_restored = (result.labels[0] == 1) & (points[:, 0] > 0)
    np.testing.assert_array_equal(labels, np.where(is_restored, 9, result.labels[0]))

"""Editing through the library, in memory and in a result directory."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import trimesh

from movesift import (
    Answer,
    Bend,
    Box,
    Brush,
    Flip,
    Lasso,
    MovesiftError,
    edit,
    load,
    load_result,
    segment,
    simulate,
)
from movesift.geometry.poses import make_pose
from movesift.io.clouds.ply import read_ply
from movesift.segmentation.editing import label_store
from tests.support.measures import find_enclosed_points
from tests.support.scripted_user import run_scripted_user

PIER_EDIT = Box((-0.5, 1.3, 0.1), (0.5, 1.6, 1.9), "moving")


@pytest.fixture(scope="module")
def bridge():
    return simulate("bridge", frames=24, points=6000)


@pytest.fixture(scope="module")
def unedited_result(bridge):
    return segment(bridge.recording)


@pytest.fixture(scope="module")
def points(bridge):
    return concatenate_frames(frame.points for frame in bridge.recording)


@pytest.fixture
def editor(unedited_result):
    with edit(unedited_result) as editor:
        yield editor


@pytest.fixture(scope="module")
def template_directory(bridge, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bridge")
    bridge.save(directory / "scan")
    segment(load(directory / "scan" / "input")).save(directory / "out")
    return directory


@pytest.fixture
def result_directory(template_directory, tmp_path):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    return tmp_path / "out"


def concatenate_frames(frames):
    return np.concatenate(list(frames))


def get_moving_mask(editor):
    return concatenate_frames(editor.result().moving)


def find_nearest_vertex(result, point):
    vertices = result.surface().vertices
    return vertices[np.linalg.norm(vertices - point, axis=1).argmin()]


@pytest.mark.parametrize("label", ["moving", "static"])
@pytest.mark.parametrize("tool", ["brush", "box", "lasso"])
def test_edit_overrides_labels_inside_its_region_and_none_outside(editor, points, tool, label):
    x, y, z = points.T
    new_edit, signed_distances = {
        "brush": (Brush([(1, 0.6, 0.3)], 0.7, label), 0.7 - np.linalg.norm(points - (1, 0.6, 0.3), axis=1)),
        "box": (Box((1, 2, 1), (0, -1, -1), label), np.min([x, 1 - x, y + 1, 2 - y, 1 - z], axis=0)),
        "lasso": (
            Lasso((0, 0, 9), [(0, 0, 8), (0.2, 0, 8), (0, 0.2, 8)], label),
            np.min([x, y, 0.2 * (9 - z) - x - y], axis=0),
        ),
    }[tool]
    before = get_moving_mask(editor)
    changed_count = editor.apply(new_edit)
    after = get_moving_mask(editor)
    assert (after[signed_distances > 0.003] == (label == "moving")).all()
    np.testing.assert_array_equal(after[signed_distances < -0.003], before[signed_distances < -0.003])
    assert changed_count == (after != before).sum() > 100


def test_edit_respects_times_and_spare_ground(editor, unedited_result, points):
    editor.apply(Box((-3, -3, -1), (3, 3, 3), "moving", spare_ground=True, times=(0.5, 0.8)))
    result = editor.result()
    assert [i for i in range(24) if (result.moving[i] != unedited_result.moving[i]).any()] == [5, 6, 7, 8]
    heights = points[6 * 6000 : 7 * 6000, 2]
    assert result.moving[6][heights > 0.05].all()
    assert result.moving[6][np.abs(heights) < 0.01].mean() < 0.03


def test_locked_points_ignore_later_edits(editor, points):
    before = get_moving_mask(editor)
    assert editor.apply(Box((0, -3, -1), (3, 3, 3), "keep")) == 0
    editor.apply(Box((-3, -3, -1), (3, 3, 3), "static"))
    np.testing.assert_array_equal(get_moving_mask(editor), before & (points[:, 0] >= 0))


def test_flip_relabels_and_restores_a_whole_track(editor, unedited_result, bridge):
    labels = concatenate_frames(unedited_result.labels)
    frame = bridge.recording[3]
    row = np.flatnonzero(unedited_result.labels[3] >> 16 == 2)[0]
    assert editor.apply(Flip(frame.points[row], frame.time)) == np.sum(labels >> 16 == 2)
    assert set(editor.result().tracks["track"]) == {1}
    editor.apply(Flip(frame.points[row], frame.time, "moving"))
    np.testing.assert_array_equal(concatenate_frames(editor.result().labels), labels)
    assert editor.apply(Flip((2, 2, 2), 0)) == 0


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("is_outward", [True, False])
def test_bend_deforms_the_surface_and_relabels_the_swept_points(bridge, points, preset, is_outward):
    result = segment(bridge.recording, preset=preset)
    vertex = find_nearest_vertex(result, (0.2, 1.3, 1.0))
    shift = np.array([0, 1.5 - vertex[1] + 0.2 if is_outward else -0.8, 0])
    with edit(result) as editor:
        changed_count = editor.apply(Bend(vertex, 0.6, shift))
        after = get_moving_mask(editor)
        surface = editor.result().surface()
    is_relabelled = after != concatenate_frames(result.moving)
    assert changed_count == is_relabelled.sum() > 20
    assert (after[is_relabelled] == is_outward).all()
    drag_fractions = np.clip((points[is_relabelled] - vertex) @ shift / (shift @ shift), 0, 1)
    assert (
        np.linalg.norm(points[is_relabelled] - vertex - drag_fractions[:, None] * shift, axis=1).max() < 0.601
    )
    assert np.mean(find_enclosed_points(surface, points[is_relabelled]) == is_outward) > 0.95
    assert find_enclosed_points(surface, (vertex + 0.5 * shift)[None])[0] == is_outward
    assert not is_outward or np.linalg.norm(surface.vertices - vertex - shift, axis=1).min() < 0.06
    assert trimesh.Trimesh(*surface, process=False).is_watertight


@pytest.mark.parametrize("cache_bytes", [250_000, 1000], ids=["two frames", "less than one frame"])
def test_undo_and_redo_with_frames_evicted_from_the_cache(unedited_result, monkeypatch, request, cache_bytes):
    monkeypatch.setattr(label_store, "MAX_CACHE_BYTES", cache_bytes)
    editor = edit(unedited_result)
    request.addfinalizer(editor.close)
    snapshots = [concatenate_frames(unedited_result.labels)]
    for new_edit in (
        PIER_EDIT,
        Brush([(0, 1.3, 1)], 1, "static"),
        Bend(find_nearest_vertex(unedited_result, (2, 1, 2)), 0.5, (0, 0, -0.4)),
    ):
        assert editor.apply(new_edit) > 0
        snapshots.append(concatenate_frames(editor.result().labels))
    for snapshot in snapshots[-2::-1]:
        assert editor.undo()
        np.testing.assert_array_equal(concatenate_frames(editor.result().labels), snapshot)
    assert not editor.undo()
    while editor.redo():
        pass
    np.testing.assert_array_equal(concatenate_frames(editor.result().labels), snapshots[-1])


@pytest.mark.parametrize("options", [{"scene": "waving"}, {"scene": "circle", "noise": 4}])
def test_ten_edits_remove_most_errors(options):
    simulation = simulate(**options, frames=30, points=5000)
    with edit(segment(simulation.recording, preset="paper")) as editor:
        error_counts = run_scripted_user(editor, simulation.object_ids)
    assert error_counts[0] > 0.1 * np.count_nonzero(concatenate_frames(simulation.object_ids))
    assert error_counts[-1] < 0.1 * error_counts[0]


def test_edit_is_precise_at_large_world_coordinates(street_simulation):
    far_from_world = make_pose((500_000, 5_400_000, 100), yaw=1)
    with edit(
        segment(street_simulation.recording.with_poses(far_from_world @ street_simulation.recording.poses))
    ) as editor:
        vertex = (
            far_from_world
            @ street_simulation.recording.poses[9]
            @ [*street_simulation.recording[9].points[5000], 1]
        )[:3]
        editor.apply(Brush([vertex], 0.005, "moving"))
        assert editor.changed == [1]
        assert editor.result().moving[9][5000]


def test_saving_rewrites_labels_tracks_surface_and_map_together(result_directory, unedited_result):
    def count_pier_points(points):
        return np.sum((np.abs(points - (0, 1.45, 1)) < (0.45, 0.14, 0.8)).all(axis=1))

    assert count_pier_points(read_ply(result_directory / "static_map.ply").points) > 1000
    with edit(result_directory) as editor:
        changed_count = editor.apply(PIER_EDIT)
        assert not editor.is_saved
        run = editor.save()
        assert editor.is_saved
        labels = concatenate_frames(editor.result().labels)
    saved = load_result(result_directory)
    np.testing.assert_array_equal(concatenate_frames(saved.labels), labels)
    assert saved.edits == [PIER_EDIT]
    assert run["moving_points"] == concatenate_frames(unedited_result.moving).sum() + changed_count
    assert f"{run['moving_points']:,}" in (result_directory / "report.html").read_text()
    assert np.loadtxt(result_directory / "tracks.csv", delimiter=",", skiprows=1)[:, 13].sum() == np.sum(
        labels >> 16 > 0
    )
    assert count_pier_points(read_ply(result_directory / "static_map.ply").points) == 0
    assert (
        count_pier_points(read_ply(result_directory / "surface.ply").points)
        == count_pier_points(saved.surface().vertices)
        > 100
    )

    with edit(result_directory) as editor:
        editor.undo()
        editor.save()
    np.testing.assert_array_equal(
        concatenate_frames(load_result(result_directory).labels), concatenate_frames(unedited_result.labels)
    )


def test_killed_editor_keeps_its_edits_and_releases_the_lock(result_directory):
    script = (
        "import os, sys, movesift as m; e = m.edit(sys.argv[1]); e.apply(m.Brush([(0, 0, 1)], 1, 'static'))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", f"{script}; os._exit(9)", result_directory], check=False
        ).returncode
        == 9
    )
    with edit(result_directory) as editor:
        assert editor.edits == [Brush([(0, 0, 1)], 1, "static")]
        with pytest.raises(MovesiftError, match="another editor"):
            edit(result_directory)


def test_rerun_replays_edits_and_preserves_the_edit_log(
    run_command, result_directory, unedited_result, tmp_path
):
    with edit(result_directory) as editor:
        for new_edit in (
            PIER_EDIT,
            Bend(find_nearest_vertex(unedited_result, (2, 1, 2)), 0.5, (0, 0, -0.4)),
            Answer((0, 0, 0.1), 1, "moving"),
        ):
            editor.apply(new_edit)
        editor.save()
    input_directory = tmp_path / "scan" / "input"
    edit_log = (result_directory / "edits.json").read_bytes()
    assert (
        run_command(
            "segment", input_directory, "-o", tmp_path / "again", "--edits", result_directory / "edits.json"
        ).status
        == 0
    )
    np.testing.assert_array_equal(
        concatenate_frames(load_result(tmp_path / "again").labels),
        concatenate_frames(load_result(result_directory).labels),
    )
    assert (tmp_path / "again" / "edits.json").read_bytes() == edit_log

    assert "is kept" in run_command("segment", input_directory, "-o", result_directory, "--overwrite").stderr
    (tmp_path / "other.json").write_bytes(edit_log.replace(b'"moving"', b'"static"'))
    options = "-o", result_directory, "--overwrite", "--edits", tmp_path / "other.json"
    assert "other edits" in run_command("segment", input_directory, *options, expected_status=2).stderr
    assert (result_directory / "edits.json").read_bytes() == edit_log


def test_save_does_not_overwrite_a_replaced_result(run_command, result_directory, tmp_path):
    with edit(result_directory) as editor:
        editor.apply(PIER_EDIT)
        run_command(
            "segment", tmp_path / "scan" / "input", "-o", result_directory, "--overwrite", "--frames", ":12"
        )
        with pytest.raises(MovesiftError, match="another run"):
            editor.save()


def test_moved_or_modified_input_is_reported(run_command, result_directory, tmp_path):
    shutil.move(tmp_path / "scan" / "input", tmp_path / "moved")
    status, _, err = run_command("edit", result_directory, "--no-browser", expected_status=2)
    assert status == 2
    assert "no longer here" in err
    assert "--input" in err
    with edit(result_directory, input=tmp_path / "moved") as editor:
        editor.save()
    edit(result_directory).close()
    shutil.copy(tmp_path / "moved" / "000001.ply", tmp_path / "moved" / "000002.ply")
    assert "not those" in run_command("edit", result_directory, "--no-browser", expected_status=2).stderr


def test_depth_video_is_reopened_with_its_original_options(run_command, tmp_path):
    simulate("circle", sensor="depth", frames=6).save(tmp_path / "scan")
    options = "--frames", "1::2", "--intrinsics", "500,500,320,240", "--depth-scale", 4000
    run_command("segment", tmp_path / "scan" / "input", "-o", tmp_path / "out", *options)
    with edit(tmp_path / "out") as editor:
        assert editor.result().recording[0].intrinsics.fx == 500
        editor.apply(Box((-9, -9, 0), (9, 9, 9), "moving"))
        editor.save()
    assert all((mask != 1).all() for mask in load_result(tmp_path / "out").masks)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format_version": 3, "edits": "new"}, "newer"),
        ({"edits": []}, "format_version"),
        ({"format_version": 1, "edits": []}, "undone"),
        ({"format_version": 1, "edits": [], "undone": [], "redone": []}, "redone"),
        ({"format_version": 1, "edits": [{"tool": "spray"}]}, "spray"),
        (
            {
                "format_version": 1,
                "undone": [],
                "edits": [{"tool": "brush", "path": [[0, 0, 0]], "radius": -1, "label": "static"}],
            },
            "above zero",
        ),
        (
            {
                "format_version": 1,
                "undone": [],
                "edits": [{"tool": "bend", "point": [0, 0, 1], "radius": 99, "shift": [0, 0, 1]}],
            },
            "radius is 99 m",
        ),
    ],
)
def test_invalid_edit_log_is_reported_and_preserved(run_command, result_directory, content, message):
    (result_directory / "edits.json").write_text(json.dumps(content))
    status, _, err = run_command("edit", result_directory, "--no-browser", expected_status=2)
    assert status == 2
    assert message in err
    assert json.loads((result_directory / "edits.json").read_text()) == content


def test_invalid_calls_raise_and_leave_the_edit_log_intact(result_directory):
    with pytest.raises(MovesiftError, match="True or False"):
        Box((0, 0, 0), (1, 1, 1), "static", spare_ground="no")
    with edit(result_directory) as editor:
        editor.apply(Box((0, 0, 0), (1, 1, 1), "static", spare_ground=np.True_))
    with pytest.raises(MovesiftError, match="closed"):
        editor.undo()
    with edit(result_directory) as editor:
        assert editor.edits[0].spare_ground is True

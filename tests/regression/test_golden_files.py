"""What a released version stored opens with the same values, and can still be edited."""

import json

import numpy as np
import pytest

import movesift
from movesift import MovesiftError
from tests.support.files import read_tree
from tests.support.golden import extract_golden_files

SEGMENT_ARCHIVES = ["0.4.0-default", "0.4.0-edited", "0.4.0-paper", "0.4.0-depth"]
SCENE_BOUNDS = (-100, -100, -100), (100, 100, 100)


def assert_segmentation_equal(result, expected, track_columns=slice(None)):
    np.testing.assert_array_equal(np.concatenate(list(result.labels)), expected["result.labels"])
    np.testing.assert_array_equal(result.tracks[track_columns], expected["result.tracks"][track_columns])
    np.testing.assert_array_equal(result.recording.times, expected["result.times"])
    np.testing.assert_array_equal(result.level, expected["result.level"])
    assert result.settings.cell == expected["result.cell"]
    np.testing.assert_allclose(result.static_map().sum(axis=0), expected["result.map_sum"], atol=0.01)
    surface_sum = result.surface().vertices.sum(axis=0, dtype=float)
    np.testing.assert_allclose(surface_sum, expected["result.surface_sum"], rtol=1e-3)


@pytest.mark.parametrize("name", SEGMENT_ARCHIVES)
def test_a_segmentation_opens_unchanged_and_can_be_copied(name, tmp_path):
    expected, files = extract_golden_files(name, tmp_path), read_tree(tmp_path)
    assert_segmentation_equal(result := movesift.load_result(tmp_path / "result"), expected)
    assert read_tree(tmp_path) == files
    result.save(tmp_path / "copy")
    assert read_tree(tmp_path / "copy").keys() == read_tree(tmp_path / "result").keys()
    assert_segmentation_equal(movesift.load_result(tmp_path / "copy"), expected)


@pytest.mark.parametrize("name", SEGMENT_ARCHIVES)
def test_a_segmentation_can_be_edited_and_keeps_user_files(name, tmp_path):
    expected = extract_golden_files(name, tmp_path)
    user_files = [directory / "notes.txt" for directory in (tmp_path / "result").glob("**/")]
    for path in user_files:
        path.write_text("user data")
    with movesift.edit(tmp_path / "result") as editor:
        np.testing.assert_array_equal(np.concatenate(list(editor.result().labels)), expected["result.labels"])
        assert editor.apply(movesift.Box(*SCENE_BOUNDS, "static")) > 50
        editor.save()
        editor.undo()
        editor.save()
    assert all(path.read_text() == "user data" for path in user_files)
    # Saving fits the boxes of hand-made tracks again.
    track_columns = ["frame", "track", "points"] if name == "0.4.0-edited" else slice(None)
    assert_segmentation_equal(movesift.load_result(tmp_path / "result"), expected, track_columns)


@pytest.mark.parametrize("name", [*SEGMENT_ARCHIVES, "0.4.0-bodies"])
def test_overwriting_an_old_result_leaves_none_of_its_files(name, tmp_path):
    extract_golden_files(name, tmp_path)
    for directory in ("result", "scan"):
        (tmp_path / directory / "edits.json").unlink(missing_ok=True)
        result = movesift.segment(movesift.simulate("circle", frames=2, points=500).recording)
        result.save(tmp_path / directory, overwrite=True)
        manifest = json.loads((tmp_path / directory / "run.json").read_text())["manifest"]
        assert read_tree(tmp_path / directory).keys() == {"run.json", *manifest}


def test_edits_of_every_kind_replay(tmp_path):
    expected = extract_golden_files("0.4.0-edited", tmp_path)
    with movesift.edit(tmp_path / "result") as editor:
        assert editor.is_saved
        assert editor.redo()
        assert [type(edit).__name__ for edit in editor.edits] == [
            "Bend",
            "Box",
            "Brush",
            "Lasso",
            "Answer",
            "Flip",
        ]
        assert editor.changed == expected["changed_counts"].tolist()


def test_bodies_open_unchanged_and_can_be_copied(tmp_path):
    expected = extract_golden_files("0.4.0-bodies", tmp_path)
    movesift.load_result(tmp_path / "result").save(tmp_path / "copy")
    for motion in map(movesift.load_result, (tmp_path / "result", tmp_path / "copy")):
        np.testing.assert_array_equal(list(motion.masks), expected["masks"])
        np.testing.assert_array_equal(motion.camera, expected["camera"])
        np.testing.assert_array_equal(motion.frames[3].estimates[2].covariance, expected["covariance"])
        np.testing.assert_allclose(motion.static_map().sum(axis=0), expected["map_sum"], atol=0.01)
        assert list(motion.bodies) == list(motion.models) == [2, 3]
        for body_id, body in motion.bodies.items():
            np.testing.assert_array_equal(body.poses, expected[f"body_{body_id}"])


def test_models_are_written_back_unchanged_and_find_their_body(tmp_path):
    expected = extract_golden_files("0.4.0-bodies", tmp_path)
    models = movesift.load_models(tmp_path / "models")
    movesift.save_models(tmp_path / "copy", models)
    for name in ("body_2.npz", "body_3.npz"):
        with np.load(tmp_path / "models" / name) as old, np.load(tmp_path / "copy" / name) as new:
            np.testing.assert_equal(dict(new), dict(old))
    motion = movesift.find_bodies(movesift.load(tmp_path / "scan" / "input"), models=models)
    np.testing.assert_allclose(motion.bodies[2].poses[-1], expected["body_2"][-1], atol=0.05)


@pytest.mark.parametrize(
    ("name", "options"),
    [("0.4.0-live-occupancy", {"max_range": 21}), ("0.4.0-live-range-image", {"poses": "fixed"})],
)
def test_a_live_background_is_written_back_unchanged_and_resumes(name, options, tmp_path):
    expected = extract_golden_files(name, tmp_path)
    live = movesift.LiveSegmenter.load(tmp_path / "background.npz")
    live.save(tmp_path / "copy.npz")
    with np.load(tmp_path / "background.npz") as old, np.load(tmp_path / "copy.npz") as new:
        old, new = (dict(arrays) | {"state": json.loads(arrays["state"].tobytes())} for arrays in (old, new))
        np.testing.assert_equal(new, old)
    moving = [live.push(frame).moving for frame in movesift.load(tmp_path / "scan" / "input", **options)[-2:]]
    assert (moving[-1] & expected["moving"]).sum() / (moving[-1] | expected["moving"]).sum() > 0.9


def test_a_pack_unpacks_to_the_same_points(tmp_path):
    expected = extract_golden_files("0.4.0-default", tmp_path)
    assert movesift.unpack(tmp_path / "result.pack", tmp_path / "frames") == 8
    frame = movesift.load(tmp_path / "frames")[3]
    np.testing.assert_allclose(frame.points, expected["pack.points"], atol=1e-5)
    np.testing.assert_array_equal(frame.fields["scalar_moving"], expected["pack.moving"])


def test_results_of_the_first_release_open_and_can_be_edited(tmp_path):
    extract_golden_files("0.1.0", tmp_path)
    result, motion = movesift.load_result(tmp_path / "segment"), movesift.load_result(tmp_path / "bodies")
    assert (result.sensor, result.poses_from, result.settings.cell) == ("fixed", "given", 0.4)
    assert sum(moving.sum() for moving in result.moving) == result.tracks["points"].sum() == 768
    assert len(result.surface().faces) == 3364
    assert (motion.camera.shape, motion.masks[2].shape) == ((3, 4, 4), (36, 48))
    with movesift.edit(tmp_path / "segment") as editor:
        assert editor.apply(movesift.Box(*SCENE_BOUNDS, "static")) == 768
        editor.save()
    assert not any(moving.any() for moving in movesift.load_result(tmp_path / "segment").moving)


def list_key_paths(document, prefix=()):
    """The keys of nested objects, except those whose keys are data."""
    for key, value in document.items():
        yield (*prefix, key)
        if isinstance(value, dict) and key not in ("timings", "reading"):
            yield from list_key_paths(value, (*prefix, key))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("0.4.0-paper", "run.json"),
        ("0.4.0-default", "run.json"),
        ("0.4.0-bodies", "run.json"),
        ("0.4.0-depth", "state/state.json"),
        ("0.4.0-bodies", "state/state.json"),
        ("0.4.0-edited", "state/edited/edits.json"),
    ],
)
def test_a_missing_or_unknown_key_is_an_error(name, file, tmp_path):
    extract_golden_files(name, tmp_path)
    text = (path := tmp_path / "result" / file).read_text()
    for *parents, key in list_key_paths(json.loads(text)):
        for change in (lambda parent, key: parent.pop(key), lambda parent, key: parent.update(unknown=0)):
            parent = document = json.loads(text)
            for parent_key in parents:
                parent = parent[parent_key]
            change(parent, key)
            path.write_text(json.dumps(document))
            with pytest.raises(MovesiftError):
                movesift.load_result(tmp_path / "result")


@pytest.mark.parametrize(
    ("name", "file", "open_file"),
    [
        ("0.4.0-default", "result/state/recording.npz", lambda path: movesift.load_result(path.parents[1])),
        ("0.4.0-bodies", "result/state/motion.npz", lambda path: movesift.load_result(path.parents[1])),
        ("0.4.0-bodies", "models/body_2.npz", movesift.load_models),
        ("0.4.0-live-occupancy", "background.npz", movesift.LiveSegmenter.load),
    ],
)
def test_a_missing_or_unknown_array_is_an_error(name, file, open_file, tmp_path):
    extract_golden_files(name, tmp_path)
    with np.load(tmp_path / file) as archive:
        arrays = dict(archive)
    required_keys = [key for key in arrays if not key.startswith("points_0_") or key == "points_0_0"]
    variants = [{key: arrays[key] for key in arrays if key != missing} for missing in required_keys]
    for variant in [*variants, arrays | {"unknown": 0}]:
        np.savez(tmp_path / file, **variant)
        with pytest.raises(MovesiftError):
            open_file(tmp_path / file)


@pytest.mark.parametrize(
    ("file", "key"), [("run.json", '"format_version": '), ("state/state.json", '"version": ')]
)
def test_a_newer_format_is_refused(file, key, tmp_path):
    extract_golden_files("0.4.0-default", tmp_path)
    (path := tmp_path / "result" / file).write_text(path.read_text().replace(key, f"{key}9"))
    with pytest.raises(MovesiftError, match="newer"):
        movesift.load_result(tmp_path / "result")


def test_a_truncated_label_file_of_an_old_result_is_detected(tmp_path):
    extract_golden_files("0.4.0-default", tmp_path)
    (path := tmp_path / "result" / "labels" / "000003.label").write_bytes(path.read_bytes()[:400])
    with pytest.raises(MovesiftError, match=r"000003\.label: damaged"):
        movesift.load_result(tmp_path / "result")

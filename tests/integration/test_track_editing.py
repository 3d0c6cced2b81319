"""Splitting, merging and deleting tracks, and the tracks that strokes start."""

import numpy as np
import pytest

from movesift import (
    Box,
    Brush,
    DeleteTrack,
    Flip,
    Lasso,
    MergeTracks,
    Recording,
    SplitTrack,
    edit,
    segment,
    simulate,
)
from movesift.storage.edit_log import read_edit_log, write_edit_log


@pytest.fixture(scope="module")
def result():
    return segment(simulate("bridge", frames=24, points=6000).recording)


def locate_track(result, track_id, frame_index):
    frame = result.recording[frame_index]
    return frame.points[result.labels[frame_index] >> 16 == track_id][0], frame.time


def get_labels(result):
    return np.concatenate(list(result.labels))


def test_split_and_merge_are_inverse_and_keep_velocities(result):
    with edit(result) as editor:
        editor.apply(SplitTrack(*locate_track(result, 1, 10)))
        tracks = editor.result().tracks
        assert tracks["frame"][tracks["track"] == 1].tolist() == list(range(10))
        assert tracks["frame"][tracks["track"] == 3].tolist() == list(range(10, 24))
        np.testing.assert_allclose(
            tracks["vx"][tracks["track"] == 3],
            result.tracks["vx"][result.tracks["track"] == 1][10:],
            atol=1e-5,
        )
        editor.apply(MergeTracks(*locate_track(result, 1, 2), *locate_track(result, 1, 20)))
        np.testing.assert_array_equal(get_labels(editor.result()), get_labels(result))


def test_a_deleted_track_is_static_and_cannot_be_flipped_back(result):
    with edit(result) as editor:
        assert editor.apply(DeleteTrack(*locate_track(result, 2, 5))) == np.sum(get_labels(result) >> 16 == 2)
        assert set(editor.result().tracks["track"]) == {1}
        assert editor.apply(Flip(*locate_track(result, 2, 5), "moving")) == 0
        assert (
            editor.apply(SplitTrack((9, 9, 9), 0))
            == editor.apply(MergeTracks(*locate_track(result, 1, 2), (9, 9, 9), 0))
            == 0
        )


def test_track_edits_replay_from_their_log(result, tmp_path):
    edits = [
        SplitTrack(*locate_track(result, 1, 10)),
        MergeTracks(*locate_track(result, 2, 3), *locate_track(result, 1, 20)),
        DeleteTrack(*locate_track(result, 1, 2)),
    ]
    write_edit_log(tmp_path / "edits.json", edits)
    with edit(result) as editor:
        assert all(editor.apply(logged) for logged in read_edit_log(tmp_path / "edits.json").edits)
        assert (editor.edits, set(editor.result().tracks["track"])) == (edits, {2})


def test_strokes_on_a_panel_give_one_track_without_the_points_behind_it():
    rng = np.random.default_rng(0)

    def sample_frame():
        """A floor, a wall at y = 2, and a thin panel of 1 m by 1.5 m, at 30 degrees."""
        floor = rng.uniform((-2, -2, 0), (2, 2, 0), (6000, 3))
        wall = rng.uniform((-2, 2, 0), (2, 2, 2.5), (12_000, 3))
        along, height = rng.uniform((-0.5, 0.2), (0.5, 1.7), (2000, 2)).T
        return np.vstack([floor, wall, np.column_stack([along * 0.866, along * 0.5, height])])

    result = segment(Recording.from_arrays([sample_frame() for _ in range(8)]))
    outline = [(-0.45, 0, 0.9), (0.45, 0, 0.9), (0.45, 0, 1.3), (0, 0, 1.3), (-0.45, 0, 1.3)]
    with edit(result) as editor:
        editor.apply(Brush([(0.3, 0.2, 1.6)], 0.15, "moving"))
        editor.apply(Box((-0.6, -0.5, -0.1), (0.6, 0.5, 0.5), "moving"))
        editor.apply(Lasso((0, -4, 1), outline, "moving"))
        edited = editor.result()
    assert edited.moving[0][:6000].any()
    assert edited.moving[0][6000:18_000].any()
    assert set(edited.tracks["track"]) == {1}
    assert edited.tracks["length"].max() < 1.05
    assert edited.tracks["width"].max() < 0.02
    assert np.hypot(edited.tracks["vx"], edited.tracks["vy"]).max() < 0.02


def test_an_edit_without_effect_can_be_discarded_and_keeps_the_redo_stack(result):
    with edit(result) as editor:
        editor.apply(Box((0, 0, 0), (2, 2, 2), "moving"))
        editor.undo()
        editor.apply(Box((8, 8, 8), (9, 9, 9), "moving"), discard_if_empty=True)
        assert (len(editor.edits), len(editor.undone)) == (0, 1)

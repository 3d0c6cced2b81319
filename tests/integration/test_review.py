"""`review.csv`, its close-ups, and the questions that follow from it."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from movesift import Box, Flip, MovesiftError, Recording, Voxels, edit, load, load_result, segment, simulate
from movesift.geometry.poses import make_pose
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.executors import open_worker_pool
from movesift.segmentation.review.config import ReviewConfig
from movesift.segmentation.review.ranking import find_suspects
from movesift.segmentation.review.suspects import Reason


@pytest.fixture(scope="module")
def bridge():
    return simulate("bridge", frames=24, points=6000)


@pytest.fixture(scope="module")
def bridge_result(bridge):
    return segment(bridge.recording)


def read_review(directory):
    with (directory / "review.csv").open() as file:
        return list(csv.DictReader(file))


def list_suspects(recording, state, **options):
    with open_worker_pool(None) as workers:
        return find_suspects(
            ScanLoader(recording, state.profile), state, workers, config=ReviewConfig(**options)
        )


def make_track_static(result, track_id):
    """Return the edit that turns a track into a ghost."""
    frame_index = result.tracks["frame"][result.tracks["track"] == track_id][0]
    frame = result.recording[frame_index]
    return Flip(frame.points[result.labels[frame_index] >> 16 == track_id][0], frame.time)


def test_a_right_result_has_no_suspect(bridge_result):
    assert not list_suspects(bridge_result.recording, bridge_result.state)


def test_one_answer_removes_a_ghost_and_its_row_and_replays(bridge, run_command, tmp_path):
    bridge.save(tmp_path / "scan")
    result = segment(load(tmp_path / "scan" / "input"))
    result.save(tmp_path / "out")
    with edit(tmp_path / "out") as editor:
        ghost_count = editor.apply(make_track_static(result, 1))
        editor.save()
        row = read_review(tmp_path / "out")[0]
        assert list(row) == ["rank", "x", "y", "z", "radius", "first_time", "last_time", "points", "reason"]
        assert (row["rank"], row["reason"]) == ("1", Reason.TRAIL)
        assert int(row["points"]) == pytest.approx(ghost_count, rel=0.3)
        report = (tmp_path / "out" / "report.html").read_text()
        assert "1. Possible ghost" in report
        assert (
            f"Edited by hand (flip: 1): 0 points became moving, and {ghost_count:,} became static." in report
        )

        question = editor.question()
        np.testing.assert_allclose(question.point, [float(row[axis]) for axis in "xyz"], atol=1e-3)
        assert getattr(editor.question([question]), "point", None) != question.point
        assert editor.apply(question.answered("moving")) == question.doubtful > 0.8 * ghost_count
        editor.save()
    assert Reason.TRAIL not in [row["reason"] for row in read_review(tmp_path / "out")]
    is_moving = np.concatenate(list(load_result(tmp_path / "out").moving))
    assert (is_moving & (np.concatenate(bridge.object_ids) == 0)).sum() < 0.01 * ghost_count

    options = "-o", tmp_path / "again", "--edits", tmp_path / "out" / "edits.json"
    run_command("segment", tmp_path / "scan" / "input", *options)
    np.testing.assert_array_equal(np.concatenate(list(load_result(tmp_path / "again").moving)), is_moving)


def test_a_confirmed_suspect_is_not_asked_again_until_undo(bridge_result):
    with edit(bridge_result) as editor:
        removed_count = editor.apply(Box((-1, 1.2, 0.2), (1, 2, 1.5), "moving"))
        question = editor.question()
        assert (question.reason, question.label, question.doubtful) == (
            Reason.STATIONARY,
            "moving",
            removed_count,
        )
        assert editor.apply(question.answered("moving")) == 0
        assert editor.question() is None
        editor.undo()
        assert editor.apply(editor.question().answered("static")) == removed_count


def test_a_ghost_that_spans_several_windows_is_one_suspect(bridge_result):
    with edit(bridge_result) as editor:
        editor.apply(make_track_static(bridge_result, 1))
        state = editor.result().state
    options = {"min_keyframe_count": 24, "max_keyframe_count": 13, "transient_radius_keyframes": 2}
    assert list_suspects(bridge_result.recording, state, **options)[0].frame_range == (0, 23)


def test_an_object_that_waits_and_leaves_is_found_by_its_free_space(street_simulation):
    """A panel 4 m ahead is in the first two thirds of the frames of a fixed sensor."""
    frame = street_simulation.recording[0]
    points = frame.points[np.isfinite(frame.points).all(axis=1)]
    ranges = np.linalg.norm(points, axis=1)
    is_occluded = (
        (np.abs(points[:, 1]) < 0.25 * points[:, 0])
        & (np.abs(points[:, 2]) < 0.2 * points[:, 0])
        & (ranges > 7)
    )
    with_box = np.where(is_occluded[:, None], points * (4 / points[:, :1]), points)
    recording = Recording.from_arrays([with_box] * 16 + [points] * 8)
    with edit(segment(recording)) as editor:
        editor.apply(Box((-99, -99, -99), (99, 99, 99), "static"))
        question = editor.question()
        assert question.reason == Reason.VACATED
        assert 0.85 < question.doubtful / (16 * is_occluded.sum()) <= 1


def test_a_misaligned_frame_is_listed(bridge_result):
    poses = np.tile(np.eye(4), (24, 1, 1))
    poses[[9, 10]] = make_pose((0.2, 0.2, 0), yaw=0.1)
    suspects = list_suspects(replace(bridge_result.recording, poses=poses), bridge_result.state)
    assert (suspects[0].reason, suspects[0].frame_range) == (Reason.MISALIGNED, (9, 10))


def test_a_mover_that_the_frame_selection_cuts_is_listed(bridge):
    result = segment(bridge.recording[4:])
    suspects = list_suspects(result.recording, result.state)
    assert {suspect.track_id for suspect in suspects if suspect.reason is Reason.TRUNCATED} == {1, 2}


@pytest.mark.parametrize(
    ("grid", "voxels", "message"),
    [(np.zeros((3, 4)), [(0, 0, 0, 0, 1)], "rank 3"), (np.eye(4)[:3], [(0, 0, 0)], "rows of 5")],
)
def test_an_invalid_answer_is_rejected(grid, voxels, message):
    with pytest.raises(MovesiftError, match=message):
        Voxels(grid, voxels, "static", "moving")

"""Splitting one file into frames."""

import numpy as np
import pytest

from movesift import load
from movesift.core.fields import name_columns
from movesift.io.clouds.frame_splitting import are_frame_timestamps
from movesift.io.clouds.ply import write_ply

POINTS = (np.random.default_rng(1).uniform(-9, 9, (60, 3)) * 1024).round() / 1024


def test_seven_column_file_is_split_by_its_last_column(tmp_path, rng):
    frames = rng.permutation(np.arange(60) % 3)
    np.savetxt(tmp_path / "a.txt", np.column_stack([POINTS, np.tile([0, 0.6, 0.8], (60, 1)), frames + 1]))
    recording = load(tmp_path / "a.txt")
    assert (list(recording.names), recording.has_timestamps) == (["000000", "000001", "000002"], False)
    np.testing.assert_array_equal(recording[1].points, POINTS[frames == 1])
    assert recording[1].normals.tolist() == [[0, 0.6, 0.8]] * 20


def test_single_file_is_split_by_timestamps(tmp_path):
    points = np.tile(POINTS, (4, 1))
    write_ply(tmp_path / "a.ply", [name_columns("xyz", points) | {"time": np.arange(240) // 60 / 10}])
    np.testing.assert_allclose(load(tmp_path / "a.ply").times, [0, 0.1, 0.2, 0.3])
    write_ply(tmp_path / "a.ply", [name_columns("xyz", points) | {"gps_time": 5e5 + np.arange(240) / 600}])
    assert len(load(tmp_path / "a.ply")) == 1
    assert [len(frame.points) for frame in load(tmp_path / "a.ply", rate=5)] == [120, 120]


@pytest.mark.parametrize(
    ("time_count", "step_s", "points_per_time", "expected"),
    [
        (200, 1e-4, 1000, True),
        (200, 1e-4, 384, False),  # The packets of one sweep
        (4, 1e-4, 32, True),
        (4, 1e-4, 31, False),
        (50, 0.1, 16, True),
        (50, 0.1, 15, False),
        (50, 55, 16, False),  # Firings, in microseconds
        (10, 0.01, 16, False),  # Within one sweep
    ],
)
def test_frame_timestamps_are_distinguished_from_packets(time_count, step_s, points_per_time, expected):
    assert are_frame_timestamps(np.repeat(np.arange(time_count) * step_s, points_per_time)) is expected

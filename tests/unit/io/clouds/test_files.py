"""Selecting the cloud files of a directory."""

from pathlib import Path

import numpy as np
import pytest

from movesift import MovesiftError, load
from movesift.core.fields import name_columns
from movesift.io.clouds.files import select_cloud_files
from movesift.io.clouds.kitti import write_scan
from movesift.io.clouds.writing import write_points

POINTS = (np.random.default_rng(1).uniform(-9, 9, (60, 3)) * 1024).round() / 1024


def test_unrelated_files_are_ignored_and_mixed_formats_rejected(tmp_path):
    for name in ("scan_1.XYZ", "scan_2.xyz", "scan_10.xyz", "merged.xyz"):
        np.savetxt(tmp_path / name, POINTS)
    for name in ("README.txt", ".DS_Store", "thumb.jpg", "._scan_1.xyz", "log.txt", "map.ply"):
        (tmp_path / name).write_text("not a cloud")
    assert load(tmp_path).names == ["scan_1", "scan_2", "scan_10"]
    assert load(tmp_path / "scan_1*").names == ["scan_1", "scan_10"]
    for name in ("1.ply", "2.ply", "1.pcd", "2.pcd"):
        (tmp_path / name).touch()
    with pytest.raises(MovesiftError, match="both"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("1.ply 2.ply a.txt b.txt c.txt", "1.ply 2.ply"),
        ("1.xyz 2.xyz map.ply", "1.xyz 2.xyz"),
        ("scan.ply log.txt", "scan.ply"),
        ("1.txt 2.txt poses_1.txt", "1.txt 2.txt"),
        ("readme.txt", ""),
    ],
)
def test_text_files_are_frames_only_without_another_sequence(names, expected):
    files = select_cloud_files([Path(name) for name in names.split()])
    assert [file.name for file in files] == expected.split()


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".laz", ".bin"])
@pytest.mark.parametrize("sidecar_row_count", [3, 4])
def test_truncated_last_scan_is_dropped(tmp_path, suffix, sidecar_row_count):
    for index in range(4):
        path = tmp_path / f"{index}{suffix}"
        columns = name_columns("xyz", POINTS.astype("f4"))
        write_scan(path, POINTS) if suffix == ".bin" else write_points(path, [columns])
    path.write_bytes(path.read_bytes()[:-99])
    np.savetxt(tmp_path / "times.txt", np.arange(sidecar_row_count) / 10)
    np.savetxt(tmp_path / "poses.txt", np.tile(np.eye(4).ravel(), (sidecar_row_count, 1)))
    recording = load(tmp_path)
    assert (recording.names, recording.times.tolist()) == (["0", "1", "2"], [0, 0.1, 0.2])
    assert f"3{suffix}, is truncated" in recording.notes[0]


def test_unsupported_and_repeated_pcd_fields_are_tolerated(tmp_path):
    header = b"FIELDS x half y z label label\nSIZE 4 2 4 4 1 1\nTYPE F F F F U U\nPOINTS 1\nDATA binary\n"
    (tmp_path / "a.pcd").write_bytes(header + np.array([(1, 9, 2, 3, 7, 8)], "f4,f2,f4,f4,u1,u1").tobytes())
    assert load(tmp_path / "a.pcd")[0].points.tolist() == [[1, 2, 3]]


def test_pickled_metadata_in_an_archive_is_skipped(tmp_path):
    np.savez(tmp_path / "a.npz", points=POINTS, metadata=np.array({"sensor": "front"}))
    np.testing.assert_array_equal(load(tmp_path / "a.npz")[0].points, POINTS)


def test_last_scan_truncated_between_rows_gives_a_warning(tmp_path):
    for index, count in enumerate((60, 58, 30)):
        write_scan(tmp_path / f"{index}.bin", POINTS[:count])
    assert "2.bin, has 52% of the size" in load(tmp_path).notes[0]


@pytest.mark.parametrize("separator", " ,;")
def test_class_names_without_a_header_are_skipped(tmp_path, separator):
    (tmp_path / "a.txt").write_text("1.5 2 3 car\n4 5.5 6 road_sign\n".replace(" ", separator))
    assert load(tmp_path / "a.txt")[0].points.tolist() == [[1.5, 2, 3], [4, 5.5, 6]]

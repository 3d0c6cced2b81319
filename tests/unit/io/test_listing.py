"""Selecting and sorting frame files."""

from pathlib import Path

import pytest

from movesift.io.listing import drop_non_frame_files, sort_paths_naturally


@pytest.mark.parametrize(
    "names", [["frame_2", "Frame_3", "frame_10"], ["9.5", "10.25", "10.3"], ["a1_b9", "a1_b10", "a2_b1"]]
)
def test_natural_order(tmp_path, names):
    files = [tmp_path / f"{name}.ply" for name in names]
    assert sort_paths_naturally(files[::-1]) == files


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        ("scan_1 scan_2 map", "scan_1 scan_2"),
        ("scan_1 scan_2 scan_last", "scan_1 scan_2 scan_last"),
        ("scan_1 map", "scan_1 map"),
        ("a1 a2 b c d", "a1 a2 b c d"),
    ],
)
def test_unnumbered_files_are_dropped_only_from_a_numbered_majority(stems, expected):
    files = drop_non_frame_files([Path(f"{stem}.ply") for stem in stems.split()])
    assert [file.stem for file in files] == expected.split()

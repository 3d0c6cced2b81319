"""Files written by real scanners and tools."""

import csv
import json
from collections import Counter

import numpy as np

import movesift
from movesift.io.clouds.formats import FORMATS_BY_SUFFIX, read_cloud
from movesift.io.clouds.writing import write_rows


def read_expected_rows(real_data_directory):
    with (real_data_directory / "formats" / "EXPECTED.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_point_counts_and_bounds(run_command, real_data_directory):
    row_counts = Counter()
    for row in read_expected_rows(real_data_directory):
        path = real_data_directory / "formats" / row["file"]
        frames = range(len(movesift.load(path))) if path.suffix == ".e57" else [row_counts[path]]
        row_counts[path] += 1
        descriptions = [
            json.loads(run_command("info", path, "--json", "--frames", f"{k}:").stdout) for k in frames
        ]
        counts = [
            sum(description[f"first_frame_{kind}"] for description in descriptions)
            for kind in ("points", "finite_points")
        ]
        corners = np.concatenate([description["first_frame_bounds"] for description in descriptions])
        assert counts == [int(row["points"]), int(row["finite_points"])], path
        assert not any(description["error"] for description in descriptions)
        for bound, column in ((corners.min(axis=0), "xyz_min"), (corners.max(axis=0), "xyz_max")):
            np.testing.assert_allclose(
                bound, np.array(row[column].split(), float), 1e-9, 6e-5, err_msg=path.name
            )
    assert len(row_counts) == 46


def test_each_file_round_trips_with_all_fields(real_data_directory, tmp_path):
    files = [
        file for file in (real_data_directory / "formats").glob("*/*") if file.suffix in FORMATS_BY_SUFFIX
    ]
    for index, file in enumerate(files):
        cloud = read_cloud(file)
        rows = np.arange(0, len(cloud.points), 2)
        write_rows(tmp_path / str(index), cloud, rows, {"track": rows.astype(np.int32)}, None)
        reread = read_cloud(next(tmp_path.glob(f"{index}.*")))
        np.testing.assert_array_equal(reread.points, cloud.points[rows], file.name)
        if file.suffix in (".las", ".laz", ".ply", ".csv"):
            for name in set(cloud.fields.dtype.names) - {"_line"}:
                np.testing.assert_array_equal(reread.fields[name], cloud.fields[name][rows], file.name)
        added_name = [name for name in reread.fields.dtype.names if name != "_line"][-1]
        np.testing.assert_array_equal(reread.fields[added_name], rows)
    assert len(files) == 41


def test_realsense_bag_provides_its_colour_calibration(real_data_directory):
    recording = movesift.check(movesift.load(real_data_directory / "formats" / "ros" / "realsense_depth.bag"))
    assert recording.colour_camera.intrinsics.fx > 1.5 * recording[0].intrinsics.fx
    assert recording[0].colour.shape == (480, 640, 3)
    assert recording.notes == ()

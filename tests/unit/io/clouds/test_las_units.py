"""The coordinate reference system (CRS) of LAS files, withheld points, and maps in survey coordinates."""

import laspy
import numpy as np
import pypcd4
import pyproj
import pytest
from laspy.vlrs.known import GeoKeyEntryStruct

from movesift import MovesiftError, Outputs, load, load_result, segment
from movesift.io.clouds import las
from movesift.io.clouds.ply import read_ply

US_FOOT_M = 1200 / 3937
POINTS = np.array([[6e6, 2e6, 100], [6e6 + 30, 2e6 + 10, 130]])


def write_scan(path, points, crs=None, point_format=6, geo_keys=(), withheld_count=0):
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.scales, header.offsets = np.full(3, 0.001), points[0].round()
    if crs:
        header.add_crs(pyproj.CRS(crs))
    for key, value in geo_keys:
        header.vlrs[0].geo_keys.append(GeoKeyEntryStruct(key, 0, 1, value))
        header.vlrs[0].geo_keys_header.number_of_keys += 1
    data = laspy.LasData(header)
    data.x, data.y, data.z = points.T
    data.withheld = np.arange(len(points)) < withheld_count
    data.write(path)
    return path


@pytest.mark.parametrize(
    ("crs", "point_format", "geo_keys", "expected_m"),
    [
        (None, 6, (), 1),
        ("EPSG:32632", 6, (), 1),
        ("EPSG:2227", 6, (), US_FOOT_M),
        ("EPSG:2227", 1, (), US_FOOT_M),
        ("EPSG:2227+5703", 6, (), (US_FOOT_M, US_FOOT_M, 1)),
        ("EPSG:26943", 1, [(3076, 9002)], 0.3048),
        ("EPSG:32632", 1, [(4099, 9003)], (1, 1, US_FOOT_M)),
    ],
)
def test_unit_is_that_of_the_crs(tmp_path, crs, point_format, geo_keys, expected_m):
    path = write_scan(tmp_path / "a.las", POINTS, crs, point_format, geo_keys)
    np.testing.assert_allclose(load(path)[0].points, POINTS * expected_m, rtol=1e-9)
    np.testing.assert_allclose(load(path, unit="m")[0].points, POINTS)


@pytest.mark.parametrize("point_format", [1, 6])
def test_degrees_are_rejected(tmp_path, point_format):
    with pytest.raises(MovesiftError, match="latitude and longitude"):
        load(write_scan(tmp_path / "a.las", np.array([[8.4, 49, 100]]), "EPSG:4326", point_format))


@pytest.mark.parametrize("point_format", [1, 6])
def test_withheld_points_are_invalid(tmp_path, point_format):
    frame = load(write_scan(tmp_path / "a.laz", POINTS, point_format=point_format, withheld_count=1))[0]
    assert np.isnan(frame.points).all(axis=1).tolist() == [True, False]


@pytest.fixture
def survey_directory(tmp_path, rng):
    """Scans of a floor in feet, with times in milliseconds, under a path with URL characters."""
    (directory := tmp_path / "site #2 at 100%").mkdir()
    floor = POINTS[0] + rng.uniform(0, 1, (3000, 3)) * (30, 30, 0.01)
    for index in range(3):
        points = floor + rng.normal(0, 0.01, floor.shape)
        write_scan(directory / f"scan#{index}%20.las", points, "EPSG:2227", withheld_count=5)
    (directory / "times.txt").write_text("0\n100\n200\n")
    return directory


def test_maps_in_survey_coordinates(survey_directory, tmp_path):
    result = segment(load(survey_directory, time_unit="ms", poses="fixed"))
    result.save(output := tmp_path / "out #1 %d", outputs=Outputs(map_format="laz"))
    map_m = read_ply(output / "static_map.ply").points
    np.testing.assert_allclose(map_m.min(axis=0), POINTS[0] * US_FOOT_M, atol=0.1, rtol=0)

    laz_map = laspy.read(output / "static_map.laz")
    assert laz_map.header.parse_crs().to_epsg() == 2227
    np.testing.assert_allclose(laz_map.xyz * US_FOOT_M, map_m, atol=1e-3, rtol=0)

    local_map = pypcd4.PointCloud.from_path(output / "static_map_local.pcd").numpy(("x", "y", "z"))
    assert local_map.dtype == np.float32
    offset = np.loadtxt(output / "static_map_offset.txt")
    np.testing.assert_allclose(local_map + offset, map_m, atol=1e-5, rtol=0)

    reopened = load_result(output).with_input().recording
    np.testing.assert_array_equal(reopened[1].points, result.recording[1].points)


def test_result_with_valid_withheld_points_reopens(survey_directory, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(las.read_las.__kwdefaults__, "keep_withheld", True)
        segment(load(survey_directory, time_unit="ms", poses="fixed")).save(tmp_path / "out")
    assert np.isfinite(load_result(tmp_path / "out").with_input().recording[0].points).all()

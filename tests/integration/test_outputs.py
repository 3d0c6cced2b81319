"""Output clouds and maps, as other libraries read them."""

import laspy
import numpy as np
import pytest

import movesift
from movesift.core.fields import name_columns
from movesift.geometry.poses import transform_points
from movesift.io.clouds.formats import read_cloud
from movesift.io.clouds.writing import write_points

open3d = pytest.importorskip("open3d")
UTM_OFFSET = np.array([512_345.0, 5_412_345.0, 300.0])
WKT = 'PROJCS["WGS 84 / UTM zone 32N"]'


def read_points(path):
    if path.suffix in (".las", ".laz"):
        return laspy.read(path).xyz
    return np.asarray(open3d.io.read_point_cloud(str(path)).points)


@pytest.fixture(scope="module")
def utm_clouds():
    recording = movesift.simulate("crossing", frames=12, beams=16).recording
    return [transform_points(frame.pose, frame.points) + UTM_OFFSET for frame in recording]


def write_clouds(directory, clouds, suffix):
    directory.mkdir()
    for index, points in enumerate(clouds):
        intensity = np.arange(len(points), dtype=np.uint16)
        if suffix != "laz":
            colours = name_columns(["red", "green", "blue"], np.full((len(points), 3), (200, 100, 50), "u1"))
            write_points(
                directory / f"{index}.{suffix}",
                [name_columns("xyz", points) | colours | {"intensity": intensity}],
            )
            continue
        header = laspy.LasHeader(version="1.4", point_format=7)
        header.scales = [0.001] * 3
        header.offsets = UTM_OFFSET
        header.global_encoding.wkt = True
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(WKT))
        data = laspy.LasData(header)
        data.xyz = points
        data.intensity = intensity
        data.classification = intensity % 7
        data.red, data.green, data.blue = (np.full(len(points), 257 * value) for value in (200, 100, 50))
        data.write(directory / f"{index}.laz")


@pytest.mark.parametrize("suffix", ["ply", "pcd", "laz"])
def test_utm_coordinates_and_all_fields_are_preserved(run_command, utm_clouds, tmp_path, suffix):
    write_clouds(tmp_path / "in", utm_clouds, suffix)
    output_directory = tmp_path / "out"
    options = ["--clouds", "--track-clouds", "--map-format", suffix, "--map-voxel", 0.5]
    assert run_command("segment", tmp_path / "in", "-o", output_directory, *options).status == 0
    result = movesift.load_result(output_directory)
    moving = result.moving[5]
    tracks = result.labels[5] >> 16
    track_id = np.bincount(tracks[moving]).argmax()
    for name, rows in (("static", ~moving), ("moving", moving), (f"tracks/{track_id}", tracks == track_id)):
        file = output_directory / name / f"5.{suffix}"
        np.testing.assert_allclose(read_points(file), utm_clouds[5][rows], rtol=0, atol=0.001)
        fields = read_cloud(file).fields
        prefix = "scalar_" if suffix == "ply" else ""
        np.testing.assert_array_equal(fields["intensity"], np.flatnonzero(rows))
        np.testing.assert_array_equal(fields[f"{prefix}track"], tracks[rows])
        assert 0.5 <= fields[f"{prefix}confidence"].min() <= fields[f"{prefix}confidence"].max() == 1

    all_points = np.concatenate(utm_clouds)
    map_points = read_points(output_directory / f"static_map.{suffix}")
    assert len(map_points) == len(result.static_map()) < len(result.static_map(0.1)) / 3
    assert max(np.abs(all_points - point).max(axis=1).min() for point in map_points[::50]) < 0.001
    appearance = movesift.load(output_directory / f"static_map.{suffix}")[0].get_appearance(
        np.arange(len(map_points))
    )
    assert [set(appearance[name]) for name in ("red", "green", "blue")] == [{200}, {100}, {50}]
    assert appearance["intensity"].max() > 1000
    if suffix == "laz":
        for file in (output_directory / "static_map.laz", output_directory / "moving" / "5.laz"):
            assert laspy.read(file).vlrs.get("WktCoordinateSystemVlr")[0].string == WKT
        np.testing.assert_array_equal(laspy.read(file).classification, np.flatnonzero(moving) % 7)


def test_kitti_format_is_kept_unless_another_is_requested(
    run_command, kitti_input_directory, short_street_simulation, tmp_path
):
    run_command("segment", kitti_input_directory, "-o", tmp_path / "out", "--clouds", "--max-range", 30)
    result = movesift.load_result(tmp_path / "out")
    points = short_street_simulation.recording[3].points
    static = np.fromfile(tmp_path / "out" / "static" / "000003.bin", "<f4").reshape(-1, 4)
    np.testing.assert_array_equal(
        static[:, :3], points[(np.linalg.norm(points, axis=1) <= 30) & ~result.moving[3]]
    )

    result.save(tmp_path / "laz", movesift.Outputs(clouds=True, cloud_format="laz"))
    np.testing.assert_allclose(
        read_points(tmp_path / "laz" / "static" / "000003.laz"), static[:, :3], atol=1e-4
    )
    with movesift.edit(tmp_path / "out") as editor:
        editor.save()
    assert len(np.fromfile(tmp_path / "out" / "static" / "000003.bin", "<f4")) == static.size


@pytest.mark.parametrize("suffix", ["csv", "npy", "npz"])
def test_text_and_numpy_formats_are_kept(run_command, short_street_simulation, tmp_path, suffix):
    (directory := tmp_path / "in").mkdir()
    np.savetxt(directory / "poses.txt", short_street_simulation.recording.poses.reshape(-1, 16))
    for frame in short_street_simulation.recording:
        if suffix == "csv":
            lines = ["X;Y;Z;note", *("{:.3f};{:.3f};{:.3f};a".format(*point) for point in frame.points)]
            (directory / f"{frame.name}.csv").write_text("\n".join(lines).replace(".", ","))
        else:
            (np.save if suffix == "npy" else np.savez)(directory / frame.name, frame.points)
    run_command("segment", directory, "-o", tmp_path / "out", "--clouds")
    labels = movesift.load_result(tmp_path / "out").labels[9]
    file = tmp_path / "out" / "moving" / f"000009.{suffix}"
    rows = np.flatnonzero(labels > 9)
    if suffix == "csv":
        header, first, *_ = file.read_text().split("\n")
        assert header == "X;Y;Z;note;track;confidence"
        assert first.startswith(f"{lines[rows[0] + 1].replace('.', ',')};{labels[rows[0]] >> 16};")
    else:
        tracks = np.load(file)[:, 3] if suffix == "npy" else dict(np.load(file))["track"]
        np.testing.assert_array_equal(tracks, labels[rows] >> 16)
    np.testing.assert_allclose(read_cloud(file).points, frame.points[rows], atol=1e-3)

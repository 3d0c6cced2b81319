"""Each point cloud format: as other libraries write it, damaged, and converted."""

import tracemalloc

import laspy
import numpy as np
import pye57
import pypcd4
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from movesift import MovesiftError, load
from movesift.core.fields import name_columns, pack_columns
from movesift.geometry.poses import make_pose, transform_points
from movesift.io.clouds.formats import read_cloud
from movesift.io.clouds.ply import write_ply
from movesift.io.clouds.writing import write_points, write_rows

POINTS = (np.random.default_rng(1).uniform(-9, 9, (60, 3)) * 1024).round() / 1024
INTENSITIES = np.arange(60.0) * 7 % 31


def write_pcd(path, encoding):
    rows = np.column_stack([POINTS, INTENSITIES]).astype("f4")
    pypcd4.PointCloud.from_xyzi_points(rows).save(path, getattr(pypcd4.Encoding, encoding))


def write_las(path):
    header = laspy.LasHeader(point_format=1)
    header.scales = [1 / 1024] * 3
    data = laspy.LasData(header)
    data.xyz = POINTS
    data.intensity = INTENSITIES
    data.write(path)


def write_e57(path, translations=((0, 0, 0),)):
    with pye57.E57(str(path), "w") as file:
        for translation in translations:
            columns = name_columns(["cartesianX", "cartesianY", "cartesianZ"], POINTS) | {
                "intensity": INTENSITIES
            }
            file.write_scan_raw(columns, translation=np.array(translation, float))


ROWS = np.column_stack([POINTS, INTENSITIES])
WRITERS = {
    "a.ply": lambda path: write_ply(path, [name_columns(["x", "y", "z", "intensity"], ROWS)]),
    "text.ply": lambda path: np.savetxt(
        path,
        ROWS,
        "%.10f",
        header="ply\nformat ascii 1.0\nelement vertex 60\n"
        + "".join(f"property float {name}\n" for name in ("x", "y", "z", "scalar_Intensity"))
        + "end_header",
        comments="",
    ),
    "text.pcd": lambda path: write_pcd(path, "ASCII"),
    "binary.PCD": lambda path: write_pcd(path, "BINARY"),
    "packed.pcd": lambda path: write_pcd(path, "BINARY_COMPRESSED"),
    "a.las": write_las,
    "a.laz": write_las,
    "a.e57": write_e57,
    "a.bin": lambda path: ROWS.astype("f4").tofile(path),
    "a.npy": lambda path: np.save(path, ROWS),
    "named.npy": lambda path: np.save(path, pack_columns(name_columns(["x", "y", "z", "intensity"], ROWS))),
    "a.npz": lambda path: np.savez_compressed(path, points=POINTS, intensity=INTENSITIES, note=np.array(3)),
    "a.xyz": lambda path: np.savetxt(path, ROWS),
    "a.pts": lambda path: np.savetxt(path, ROWS, "%.10f", header="60", comments=""),
    "a.csv": lambda path: np.savetxt(
        path, ROWS[:, ::-1], "%.10f", ";", header="Intensity;Z (m);Y;X", comments=""
    ),
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    for name, write in WRITERS.items():
        write(directory / name)
    return directory


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_read(samples, name):
    (frame,) = load(samples / name)
    np.testing.assert_allclose(frame.points, POINTS, atol=1e-9)
    np.testing.assert_array_equal(frame.get_appearance(np.arange(60))["intensity"], INTENSITIES)


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(("las", "laz", "e57"))])
@settings(max_examples=150)
@given(data=st.data())
def test_damaged_file_raises_only_movesift_error(samples, name, data):
    content = bytearray((samples / name).read_bytes())
    replacements = [b"-1", b"9" * 12, b"0", b"nan", b"\n", b" ", b"x", b""]
    for _ in range(data.draw(st.integers(1, 3))):
        offset = data.draw(st.integers(0, min(260, len(content))) | st.integers(0, len(content)))
        content[offset : offset + data.draw(st.sampled_from([0, 1, 3, 10**6]))] = data.draw(
            st.sampled_from(replacements) | st.binary(max_size=4)
        )
    (damaged := samples / f"damaged-{name}").write_bytes(content)
    try:
        shapes = {frame.points.shape[1] for frame in load(damaged)}
    except MovesiftError as error:
        assert damaged.name in str(error)  # noqa: PT017
    else:
        assert shapes == {3}


@pytest.mark.parametrize("count", [90_000_000, 4_000_000_000])
@pytest.mark.parametrize(
    "name", ["a.ply", "text.ply", "text.pcd", "binary.PCD", "packed.pcd", "a.las", "a.laz", "a.npy", "a.pts"]
)
def test_overstated_point_count_allocates_no_memory(samples, tmp_path, name, count):
    content = (samples / name).read_bytes()
    if name.startswith("a.la"):
        content = content[:107] + count.to_bytes(4, "little") + content[111:]
    elif name == "a.npy":
        content = content.replace(b"(60, 4), }" + b" " * (len(str(count)) - 2), b"(%d, 4), }" % count)
    else:
        content = content.replace(b"60\n", b"%d\n" % count, 2 if "pcd" in name.lower() else 1)
    (tmp_path / name).write_bytes(content)
    tracemalloc.start()
    with pytest.raises(MovesiftError, match=r"truncated|not a readable LAS"):
        read_cloud(tmp_path / name)
    assert tracemalloc.get_traced_memory()[1] < 80e6
    tracemalloc.stop()


def test_overstated_las_record_count_is_rejected(samples, tmp_path):
    content = (samples / "a.las").read_bytes()
    (tmp_path / "a.las").write_bytes(content[:100] + b"\xff\xff\xff\x7f" + content[104:])
    with pytest.raises(MovesiftError, match="variable-length records"):
        load(tmp_path / "a.las")


def test_fields_survive_name_collisions_and_format_conversion(samples, tmp_path):
    np.save(
        tmp_path / "a.npy",
        pack_columns(name_columns(["x", "y", "z", "track"], ROWS) | {"intensity": INTENSITIES / 7}),
    )
    for source, suffix in ((tmp_path / "a.npy", ".laz"), (samples / "a.las", ".ply")):
        write_rows(tmp_path / "b", read_cloud(source), np.arange(60), {"track": np.ones(60, "i4")}, suffix)
    fields = read_cloud(tmp_path / "b.laz").fields
    for name, values in (("track", INTENSITIES), ("movesift_track", 1), ("exact_intensity", INTENSITIES / 7)):
        np.testing.assert_array_equal(fields[name], values)
    assert {"return_number", "classification"} < set(read_cloud(tmp_path / "b.ply").fields.dtype.names)


@pytest.mark.parametrize(("maximum", "expected"), [(200, 200), (0.5, 32768)])
def test_las_intensity_scale_ignores_zeros(tmp_path, maximum, expected):
    zero_intensity = name_columns("xyz", POINTS) | {"intensity": np.zeros(60, "f4")}
    write_points(
        tmp_path / "a.laz", [zero_intensity, zero_intensity | {"intensity": np.float32([maximum] + [0] * 59)}]
    )
    assert read_cloud(tmp_path / "a.laz").fields["intensity"].max() == expected


def test_pickles_are_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(MovesiftError, match="never loaded"):
        load(tmp_path / "a.npy")


def test_each_e57_scan_is_a_frame_with_its_pose(tmp_path):
    poses = [make_pose((5e5 + k, 5e6, 0)) for k in range(3)]
    write_e57(tmp_path / "a.e57", [pose[:3, 3] for pose in poses])
    recording = load(tmp_path / "a.e57")
    np.testing.assert_allclose(recording.poses, poses)
    np.testing.assert_allclose(recording[2].points, POINTS, atol=1e-6)
    np.testing.assert_allclose(
        recording.without_conversions()[2].points, transform_points(poses[2], POINTS), atol=1e-6, rtol=0
    )

"""Time each reader on a million points, against its underlying library: python -m benchmarks.formats"""

import tempfile
from pathlib import Path

import laspy
import numpy as np
import pye57
import pypcd4
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

import movesift
from benchmarks.harness import print_table, time_best_of
from movesift.core.fields import XYZ, name_columns, pack_columns
from movesift.io.clouds.formats import read_cloud
from movesift.io.clouds.writing import write_points
from movesift.io.ros.serialisation import load_typestore
from tests.support.bags import create_bag

# Rounded, so that the data is compressible
ROWS = np.random.default_rng(0).normal(0, 20, (1_000_000, 4)).round(1).astype("f4")
COLUMNS = name_columns([*XYZ, "intensity"], ROWS)


def make_pcd_writer(encoding):
    return lambda path: pypcd4.PointCloud.from_xyzi_points(ROWS).save(path, encoding)


def write_las(path):
    write_points(path.with_suffix(".laz"), [COLUMNS])
    laspy.read(path.with_suffix(".laz")).write(path)


def write_e57(path):
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(
            name_columns([f"cartesian{axis}" for axis in "XYZ"] + ["intensity"], ROWS.astype(float))
        )


def read_e57(path):
    with pye57.E57(str(path)) as file:
        return file.read_scan(0, intensity=True, ignore_missing_fields=True)


def write_bag(path):
    with create_bag(path) as writer:
        for time in (0, 0.1):
            writer.write_cloud("/points", time, "lidar", pack_columns(COLUMNS))


def read_raw_body(path):
    return np.fromfile(path, "f4", offset=path.stat().st_size - ROWS.nbytes)


CASES = {
    "KITTI": ("a.bin", ROWS.tofile, "NumPy", read_raw_body),
    "PLY": ("a.ply", lambda path: write_points(path, [COLUMNS]), "NumPy", read_raw_body),
    "PCD": ("a.pcd", make_pcd_writer(pypcd4.Encoding.BINARY), "NumPy", read_raw_body),
    "PCD, compressed": (
        "b.pcd",
        make_pcd_writer(pypcd4.Encoding.BINARY_COMPRESSED),
        "pypcd4",
        pypcd4.PointCloud.from_path,
    ),
    "LAS": ("a.las", write_las, "laspy", lambda path: laspy.read(path).xyz),
    "LAZ": ("a.laz", write_las, "laspy", lambda path: laspy.read(path).xyz),
    "E57": ("a.e57", write_e57, "pye57", read_e57),
    "npy": ("a.npy", lambda path: np.save(path, ROWS), "NumPy", np.load),
    "npz": ("a.npz", lambda path: np.savez(path, points=ROWS), "NumPy", lambda path: np.load(path)["points"]),
    "PCD, text": (
        "c.pcd",
        make_pcd_writer(pypcd4.Encoding.ASCII),
        "NumPy",
        lambda path: np.loadtxt(path, skiprows=11),
    ),
    "CSV": (
        "a.csv",
        lambda path: np.savetxt(path, ROWS, "%.4f", ","),
        "NumPy",
        lambda path: np.loadtxt(path, delimiter=","),
    ),
}


def time_readers(name, library, read_with_movesift, read_with_library):
    movesift_s, library_s = (
        min(time_best_of(read, 3)[1] for _ in range(3)) for read in (read_with_movesift, read_with_library)
    )
    return name, f"{1e3 * movesift_s:.1f}", library, f"{1e3 * library_s:.1f}", f"{movesift_s / library_s:.2f}"


def time_all_formats(directory):
    for name, (file, write, library, read) in CASES.items():
        write(path := directory / file)
        yield time_readers(
            name, library, lambda path=path: read_cloud(path), lambda path=path, read=read: read(path)
        )
    for name, file in (("ROS 1 bag", "a.bag"), ("ROS 2 bag", "sqlite")):
        write_bag(directory / file)
        with AnyReader([directory / file]) as reader:

            def read_first_message(reader=reader):
                connection, _, data = next(reader.messages())
                return reader.deserialize(data, connection.msgtype)

            yield time_readers(
                name, "rosbags", movesift.load(directory / file).readers[0], read_first_message
            )
    write_bag(directory / "mcap")
    with (path := next((directory / "mcap").glob("*.mcap"))).open("rb") as file:
        reader = make_reader(file)

        def read_first_message():
            schema, _, message = next(reader.iter_messages())
            return load_typestore(is_ros1=False).deserialize_cdr(message.data, schema.name)

        yield time_readers("MCAP", "mcap", movesift.load(path).readers[0], read_first_message)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table(
            "A million points",
            ["format", "ms", "library", "its ms", "ratio"],
            time_all_formats(Path(temporary_directory)),
        )

"""The point cloud formats, and the reader for each file extension."""

from enum import StrEnum
from pathlib import Path

from movesift.core.frame_content import Cloud


class CloudFormat(StrEnum):
    """A file format. Its value is the name that users see."""

    PLY = "PLY"
    PCD = "PCD"
    KITTI = "KITTI"
    E57 = "E57"
    NPY = "NumPy"
    NPZ = "NumPy archive"
    LAS = "LAS"
    TEXT = "text"

    @property
    def has_known_unit(self) -> bool:
        """Whether its coordinates are never millimetres."""
        return self in (CloudFormat.E57, CloudFormat.LAS)


FORMATS_BY_SUFFIX = {
    ".ply": CloudFormat.PLY,
    ".pcd": CloudFormat.PCD,
    ".bin": CloudFormat.KITTI,
    ".e57": CloudFormat.E57,
    ".npy": CloudFormat.NPY,
    ".npz": CloudFormat.NPZ,
    **dict.fromkeys((".las", ".laz"), CloudFormat.LAS),
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".tsv", ".asc", ".txt"), CloudFormat.TEXT),
}


def get_cloud_format(path: Path) -> CloudFormat:
    """Return the format for the extension of `path`, in any letter case."""
    return FORMATS_BY_SUFFIX[path.suffix.lower()]


def is_las_file(path: Path) -> bool:
    """Return whether `path` has the extension of a LAS or LAZ file."""
    return FORMATS_BY_SUFFIX.get(path.suffix.lower()) is CloudFormat.LAS


def read_cloud(path: Path) -> Cloud:
    """Read all points of a file, or the first scan of an E57 file. Only that format's module is imported."""
    match get_cloud_format(path):
        case CloudFormat.PLY:
            from movesift.io.clouds.ply import read_ply

            return read_ply(path)
        case CloudFormat.PCD:
            from movesift.io.clouds.pcd import read_pcd

            return read_pcd(path)
        case CloudFormat.KITTI:
            from movesift.io.clouds.kitti import read_scan

            return read_scan(path)
        case CloudFormat.E57:
            from movesift.io.clouds.e57 import read_e57

            return read_e57(path)
        case CloudFormat.NPY:
            from movesift.io.clouds.numpy_files import read_npy

            return read_npy(path)
        case CloudFormat.NPZ:
            from movesift.io.clouds.numpy_files import read_npz

            return read_npz(path)
        case CloudFormat.LAS:
            from movesift.io.clouds.las import read_las

            return read_las(path)
        case CloudFormat.TEXT:
            from movesift.io.clouds.text import read_text

            return read_text(path)

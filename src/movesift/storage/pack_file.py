"""The pack file: a ZIP archive of a manifest and of LAZ members with integer grid coordinates.

| member             | coordinates              | first attribute           | second attribute |
|--------------------|--------------------------|---------------------------|------------------|
| `background/N.laz` | the voxels of tile N     | first block that has it   | last block       |
| `movers/N.laz`     | moving points of block N | frame offset in the block | track ID         |
"""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import laspy
import msgspec
import numpy as np

from movesift.io.clouds.las import read_las_records
from movesift.io.clouds.rows import translate_parse_errors
from movesift.runtime.arrays import AnyArray
from movesift.runtime.errors import require_version
from movesift.storage.codec import encode_record, parse_document
from movesift.storage.schemas import PACK_VERSION, PackManifest

BACKGROUND_MEMBER = "background/{}.laz"
MOVERS_MEMBER = "movers/{}.laz"
_MANIFEST_MEMBER = "manifest.json"
_MAX_MEMBER_BYTES = 1 << 30
_LAS_FIELDS = ("X", "Y", "Z", "intensity", "point_source_id")


class GridPoints(NamedTuple):
    """The content of a LAZ member. All values are whole numbers, and the attributes have 16 bits."""

    coordinates: AnyArray  # (N, 3) grid steps in the local frame
    first_attribute: AnyArray  # (N,)
    second_attribute: AnyArray  # (N,)


def encode_grid_points(points: GridPoints) -> bytes:
    """Return the LAZ encoding of `points`."""
    header = laspy.LasHeader(point_format=0)
    header.scales = np.ones(3)
    header.offsets = np.zeros(3)
    header.creation_date = None
    records = laspy.PackedPointRecord.zeros(len(points.coordinates), header.point_format)
    columns = (*points.coordinates.T, points.first_attribute, points.second_attribute)
    for name, values in zip(_LAS_FIELDS, columns, strict=True):
        records.array[name] = values
    file = io.BytesIO()
    laspy.LasData(header, records).write(file, do_compress=True, laz_backend=laspy.LazBackend.Lazrs)
    return file.getvalue()


def write_manifest(archive: zipfile.ZipFile, manifest: PackManifest) -> None:
    """Add the manifest to a pack that is open for writing."""
    archive.writestr(_MANIFEST_MEMBER, encode_record(manifest), zipfile.ZIP_DEFLATED)


class PackReader:
    """A pack that is open for reading. The constructor verifies the checksum of every member."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path = path
        self._archive = archive
        if any(member.file_size > _MAX_MEMBER_BYTES for member in archive.infolist()):
            raise ValueError("it declares a member of over 1 GB")
        if damaged_member := archive.testzip():
            raise ValueError(f"its member {damaged_member} is damaged")
        self.manifest = _parse_manifest(archive.read(_MANIFEST_MEMBER), path)

    def read_grid_points(self, member: str) -> GridPoints:
        """Decode a member that `encode_grid_points` encoded."""
        with translate_parse_errors(self.path, "pack", Exception):
            content = self._archive.read(member)
        records = read_las_records(io.BytesIO(content), len(content), self.path)[1]
        x, y, z, first_attribute, second_attribute = (records[name] for name in _LAS_FIELDS)
        return GridPoints(np.column_stack([x, y, z]), first_attribute, second_attribute)


def is_pack(path: Path) -> bool:
    """Return whether the file is a ZIP archive with a pack's members."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return MOVERS_MEMBER.format(0) in archive.namelist()
    return False


@contextmanager
def open_pack(path: Path) -> Iterator[PackReader]:
    """Open a pack for reading. Raise if it is damaged."""
    with path.open("rb") as file:
        with translate_parse_errors(path, "pack", Exception):
            reader = PackReader(path, zipfile.ZipFile(file))
        yield reader


def _parse_manifest(content: bytes, path: Path) -> PackManifest:
    document = parse_document(content)
    require_version(document["version"], PACK_VERSION, "pack", path)
    manifest = msgspec.convert(document, PackManifest)
    names = manifest.frame_names
    if not 0 < len(set(names)) == len(names) == len(manifest.times) == len(manifest.world_from_sensor):
        raise ValueError("it does not have one unique name, one time and one pose per frame")
    if any("/" in name or "\0" in name for name in names):
        raise ValueError("the name of a frame is a path")
    return manifest

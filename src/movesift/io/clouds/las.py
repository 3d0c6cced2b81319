"""LAS and LAZ, through laspy."""

import copy
import io
import struct
from collections.abc import Buffer, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import laspy
import numpy as np

from movesift.core.fields import (
    RGB,
    TIME_FIELD_CHOICES,
    XYZ,
    find_column,
    flatten_columns,
    pack_columns,
    require_point_count,
)
from movesift.core.frame_content import Cloud
from movesift.io.clouds.las_units import LengthUnits, find_length_units, list_crs_records
from movesift.io.clouds.rows import Columns, make_truncation_error, translate_parse_errors
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import AnyArray, Records

_CHUNK_POINT_COUNT = 2_000_000  # A LAZ file reveals that it is truncated only while it is read.
_MAX_NAME_LENGTH = 32  # Of an extra dimension
_MAX_UINT16 = 65535
_FIRST_WKT_POINT_FORMAT = 6  # Lower point formats describe their coordinate system with GeoTIFF keys.

# The binary layout of the LAS 1.4 header and of its (extended) variable-length records, in bytes
_MINOR_VERSION_OFFSET = 25
_POINT_DATA_OFFSET = 96  # Followed by the VLR count
_FIRST_EVLR_OFFSET = 235  # Followed by the EVLR count
_HEADER_PREFIX_BYTES = 247
_VLR_HEADER_BYTES = 54
_EVLR_HEADER_BYTES = 60
_EVLR_LENGTH_OFFSET = 20


class LasWriter(NamedTuple):
    """Writes with the input's header: its version, point format, scales and coordinate system."""

    header: laspy.LasHeader
    suffix: str

    def unpack_bit_fields(self, fields: Records) -> Records:
        """Implements `BitFieldWriter`."""
        points = laspy.PackedPointRecord(fields, self.header.point_format)
        names = self.header.point_format.dimension_names
        return pack_columns({name: np.array(points[name]) for name in names})

    def write(self, path: Path, fields: Records, added: Columns) -> None:
        header = copy.deepcopy(self.header)
        header.vlrs = _drop_copc_records(header.vlrs)
        header.evlrs = header.evlrs and _drop_copc_records(header.evlrs)
        _add_dimensions(header, added)
        points = laspy.ScaleAwarePointRecord.zeros(len(fields), header=header)
        for name in fields.dtype.names or ():
            points.array[name] = fields[name]
        for name, values in added.items():
            points.array[name] = values
        with _create_file(path) as file:
            laspy.LasData(header, points).write(file, do_compress=path.suffix == ".laz")


def read_las(path: Path, *, keep_withheld: bool = False) -> Cloud:
    """Read a LAS or LAZ file. The points are float64, with the header's scales and offsets applied.

    Args:
        keep_withheld: Keep the coordinates of withheld points, which the format defines as deleted.
    """
    with path.open("rb") as file:
        header, fields = read_las_records(file, path.stat().st_size, path)
    coordinates = np.empty((3, len(fields)))
    with np.errstate(all="ignore"):
        for axis, name, scale, offset in zip(coordinates, "XYZ", header.scales, header.offsets, strict=True):
            np.multiply(fields[name], scale, out=axis)
            axis += offset
    if not keep_withheld:
        is_withheld = np.array(laspy.PackedPointRecord(fields, header.point_format)["withheld"], bool)
        coordinates[:, np.flatnonzero(is_withheld)] = np.nan
    stamps = find_column(fields, TIME_FIELD_CHOICES)
    return Cloud(coordinates.T, stamps=stamps, fields=fields, writer=LasWriter(header, path.suffix.lower()))


def read_length_units(path: Path) -> LengthUnits:
    """Return the units of the file's coordinate reference system. Only the header is read."""
    with path.open("rb") as file, translate_parse_errors(path, "LAS file", BaseException):
        _validate_record_counts(file, path.stat().st_size)
        header = laspy.LasHeader.read_from(file, read_evlrs=True)
    return find_length_units(header, path)


def read_las_records(file: BinaryIO, byte_count: int, source: object) -> tuple[laspy.LasHeader, Records]:
    """Return the header and the (N,) raw point records of a stream of `byte_count` bytes."""
    with translate_parse_errors(source, "LAS file", BaseException):  # A lazrs panic is not an Exception.
        _validate_record_counts(file, byte_count)
        reader = laspy.open(file, closefd=False)
        header = reader.header
        require_point_count(header.point_count, source)
        capacity = (byte_count - header.offset_to_point_data) // header.point_format.size
        may_fit = header.are_points_compressed or header.point_count <= capacity
        chunks = [chunk.array for chunk in reader.chunk_iterator(_CHUNK_POINT_COUNT)] if may_fit else []
        if sum(map(len, chunks)) != header.point_count:
            raise make_truncation_error(header.point_count, "points")
    if len(chunks) == 1:
        return header, chunks[0]
    return header, np.concatenate([np.empty(0, header.point_format.dtype()), *chunks])


def write_las(path: Path, parts: Iterable[Columns], template: LasWriter | None = None) -> None:
    """Write points that come in `parts` with the same columns, in the coordinate system of `template`."""
    parts = parts if isinstance(parts, Sequence) else list(parts)  # Read twice. A lazy sequence stays lazy.
    is_intensity_normalised = sum(map(_count_normalised_intensity_votes, parts)) >= 0
    blocks = (_add_exact_intensity(flatten_columns(part)) for part in parts)
    first_block = next(blocks)
    if not len(first_block["x"]):
        first_block = next(blocks, first_block)
    header = _make_header(first_block, template)
    with (
        _create_file(path) as file,
        laspy.open(file, "w", header=header, do_compress=path.suffix == ".laz", closefd=False) as writer,
    ):
        for block in chain([first_block], blocks):
            points = laspy.ScaleAwarePointRecord.zeros(len(block["x"]), header=header)
            points.return_number[:] = points.number_of_returns[:] = 1
            for name, values in block.items():
                points[name[:_MAX_NAME_LENGTH]] = _encode_column(name, values, is_intensity_normalised)
            writer.write_points(points)


def _validate_record_counts(file: BinaryIO, byte_count: int) -> None:
    """laspy would read as many variable-length records, of whatever size, as the header declares."""
    header = file.read(_HEADER_PREFIX_BYTES)
    points_offset, vlr_count = struct.unpack_from("<II", header, _POINT_DATA_OFFSET)
    has_evlrs = header[_MINOR_VERSION_OFFSET] >= 4
    offset, evlr_count = struct.unpack_from("<QI", header, _FIRST_EVLR_OFFSET) if has_evlrs else (0, 0)
    do_headers_fit = (
        _VLR_HEADER_BYTES * vlr_count <= points_offset <= byte_count
        and _EVLR_HEADER_BYTES * evlr_count <= byte_count
    )
    for _ in range(evlr_count if do_headers_fit else 0):
        file.seek(min(offset, byte_count) + _EVLR_LENGTH_OFFSET)
        offset += _EVLR_HEADER_BYTES + struct.unpack("<Q", file.read(8))[0]
    if not do_headers_fit or (evlr_count and offset > byte_count):
        raise make_truncation_error(vlr_count + evlr_count, "variable-length records")
    file.seek(0)


def _make_header(columns: Columns, template: LasWriter | None) -> laspy.LasHeader:
    has_colour = set(RGB) <= columns.keys()
    if template and template.header.point_format.id < _FIRST_WKT_POINT_FORMAT:
        point_format = 2 if has_colour else 0
    else:
        point_format = 7 if has_colour else 6
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.scales = np.full(3, CONFIG.las_scale_m)
    # The offset is the first point, or zero if there is none.
    header.offsets = np.array([np.round(columns[axis][:1].sum(dtype=float)) for axis in XYZ])
    if template:
        header.vlrs = list_crs_records(template.header)
        header.global_encoding.wkt = template.header.global_encoding.wkt
    standard_names = {*XYZ, *header.point_format.dimension_names, *header.point_format.dtype().names}
    extra_columns = {
        name[:_MAX_NAME_LENGTH]: values for name, values in columns.items() if name not in standard_names
    }
    _add_dimensions(header, extra_columns)
    return header


def _add_dimensions(header: laspy.LasHeader, columns: Columns) -> None:
    existing_names = set(header.point_format.dimension_names)
    if new_names := [name for name in columns if name not in existing_names]:
        header.add_extra_dims([laspy.ExtraBytesParams(name, columns[name].dtype) for name in new_names])


def _drop_copc_records(records: Iterable[laspy.VLR]) -> laspy.vlrs.vlrlist.VLRList:
    """A COPC index does not describe a subset of the points."""
    return laspy.vlrs.vlrlist.VLRList(record for record in records if record.user_id != "copc")


def _count_normalised_intensity_votes(columns: Columns) -> int:
    """Return the count of intensities in (0, 1) minus the count above 1. Both scales contain 0 and 1."""
    values = columns.get("intensity", np.empty(0))
    return int(np.count_nonzero((values > 0) & (values < 1)) - np.count_nonzero(values > 1))


def _add_exact_intensity(columns: Columns) -> Columns:
    """LAS stores intensity as an integer, so a float intensity is also kept in an extra dimension."""
    if "intensity" in columns and columns["intensity"].dtype.kind == "f":
        return {**columns, "exact_intensity": columns["intensity"]}
    return columns


def _encode_column(name: str, values: AnyArray, is_intensity_normalised: bool) -> AnyArray:
    """LAS stores colour and intensity as uint16."""
    if name in RGB and values.dtype == np.uint8:
        return values * np.uint16(_MAX_UINT16 // 255)
    if name == "intensity":
        scale = float(_MAX_UINT16) if is_intensity_normalised and values.dtype.kind == "f" else 1.0
        return np.nan_to_num(values * scale).clip(0, _MAX_UINT16).round().astype(np.uint16)
    return values.astype(float) if name in XYZ else values


class _ErrorRecordingFile(io.FileIO):
    error: OSError | None = None

    def write(self, content: Buffer, /) -> int:
        try:
            return super().write(content)
        except OSError as error:
            self.error = error
            raise


@contextmanager
def _create_file(path: Path) -> Iterator[BinaryIO]:
    """lazrs replaces the OSError of a failed write, such as a full disk, with an error that has no cause."""
    raw_file = _ErrorRecordingFile(path, "w")
    try:
        with io.BufferedWriter(raw_file) as file:
            yield file
    finally:
        if raw_file.error:
            raise raw_file.error

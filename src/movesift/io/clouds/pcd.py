"""PCL's PCD format: ASCII, binary or compressed. Each PCD library rejects some real scanners' files."""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lzf
import numpy as np

from movesift.core.fields import RGB, XYZ, flatten_columns, pack_columns, require_point_count, split_columns
from movesift.core.frame_content import Cloud
from movesift.geometry.poses import rows_to_poses
from movesift.io.clouds.rows import (
    Columns,
    count_remaining_bytes,
    iterate_header_lines,
    make_cloud,
    make_names_unique,
    make_truncation_error,
    normalise_axis_name,
    read_rows,
    translate_parse_errors,
)
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import AnyArray, Pose, Records

type _Header = dict[str, list[str]]  # The words of each line, by its lower-case keyword
type Viewpoint = tuple[float, ...]  # x, y, z, qw, qx, qy, qz

_IDENTITY_VIEWPOINT = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
_TYPE_CODES = {f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)} | {"f4", "f8"}
_MAX_FIELD_LENGTH = (1 << 16) - 1  # The largest COUNT
_MAX_LZF_RATIO = 90  # LZF expands 3 bytes to at most 264.
_MAX_COUNT_DIGITS = 20
_ASCII_CHUNK_ROW_COUNT = 100_000


class PcdWriter(NamedTuple):
    """Writes with the input's viewpoint."""

    viewpoint: Viewpoint = _IDENTITY_VIEWPOINT
    suffix: str = ".pcd"

    def write(self, path: Path, fields: Records, added: Columns) -> None:
        write_pcd(path, [split_columns(fields) | dict(added)], self.viewpoint)


def read_pcd(path: Path) -> Cloud:
    """Read the points as stored. The viewpoint is not applied."""
    with path.open("rb") as file, translate_parse_errors(path, "PCD file", struct.error):
        header = _read_header(file)
        encoding = header["data"][0].lower()
        dtype = _parse_dtype(header)
        point_count = _parse_point_count(header)
        if encoding == "binary_compressed":
            fields = _read_compressed_rows(file, dtype, point_count)
        elif encoding in ("ascii", "binary"):
            fields = read_rows(file, dtype, point_count, is_ascii=encoding == "ascii")
        else:
            raise ValueError(f"DATA is {encoding!r}, not ascii, binary or binary_compressed")
        return make_cloud(fields, path, PcdWriter(_parse_viewpoint(header)))


def read_viewpoint(path: Path) -> Pose:
    """Return the (4, 4) transform from the sensor frame to that of the points. Only the header is read."""
    with path.open("rb") as file, translate_parse_errors(path, "PCD file"):
        x, y, z, qw, qx, qy, qz = _parse_viewpoint(_read_header(file))
        return rows_to_poses(np.array([[x, y, z, qx, qy, qz, qw]]))[0]


def write_pcd(path: Path, parts: Iterable[Columns], viewpoint: Viewpoint = _IDENTITY_VIEWPOINT) -> None:
    """Stream points that come in one or more `parts` with the same columns.

    float64 coordinates are written as ASCII, because Open3D reads binary ones as zeros.
    """
    blocks = map(_pack_records, parts)
    first_block = next(blocks)
    is_ascii = first_block.dtype["x"].itemsize == 8
    point_count = 0
    with path.open("wb") as file:
        file.write(_format_header(first_block.dtype, point_count, viewpoint, is_ascii))
        for block in chain([first_block], blocks):
            file.writelines(_format_ascii_rows(block) if is_ascii else [block.data])
            point_count += len(block)
        file.seek(0)
        file.write(_format_header(first_block.dtype, point_count, viewpoint, is_ascii))


def _read_header(file: BinaryIO) -> _Header:
    header = {}
    for keyword, *words in iterate_header_lines(file):
        header[keyword.lower()] = words
        if keyword.lower() == "data":
            return header
    raise ValueError("its header is truncated before the DATA line")


def _parse_point_count(header: _Header) -> int:
    if "points" in header:
        return int(header["points"][0])
    return int(header["width"][0]) * int(header.get("height", ["1"])[0])


def _parse_viewpoint(header: _Header) -> Viewpoint:
    viewpoint = tuple(map(float, header.get("viewpoint", _IDENTITY_VIEWPOINT)))
    if len(viewpoint) != 7 or not (np.abs(viewpoint) < CONFIG.max_viewpoint_value).all():
        raise ValueError(f"VIEWPOINT is {viewpoint}, not 'x y z qw qx qy qz'")
    has_rotation = np.abs(viewpoint[3:]).max() > CONFIG.min_quaternion_component
    return viewpoint if has_rotation else viewpoint[:3] + _IDENTITY_VIEWPOINT[3:]


def _parse_dtype(header: _Header) -> np.dtype[np.void]:
    names = header.get("fields") or header["columns"]
    counts = header.get("count", ["1"] * len(names))
    declarations = zip(make_names_unique(names), header["type"], header["size"], counts, strict=True)
    is_ascii = header["data"][0].lower() == "ascii"
    fields = []
    for name, kind, size, count in declarations:
        code, length = kind.lower() + size, int(count)
        if code not in _TYPE_CODES and name.lower() not in XYZ:  # It is skipped, like padding.
            name, code, length = f"_{name}", "u1", length * (1 if is_ascii else int(size))
        if code not in _TYPE_CODES or not 0 <= length <= _MAX_FIELD_LENGTH:
            raise ValueError(f"field {name!r} has an unsupported TYPE {kind}, SIZE {size} or COUNT {count}")
        if length:
            fields.append((name, f"<{code}", (length,) if length > 1 else ()))
    return np.dtype(fields)


def _read_compressed_rows(file: BinaryIO, dtype: np.dtype[np.void], row_count: int) -> Records:
    """Compressed data is stored column by column, usually without the padding fields."""
    require_point_count(row_count, file.name)
    if not row_count:
        return np.empty(0, dtype)
    compressed_bytes, uncompressed_bytes = struct.unpack("<II", file.read(8))
    if uncompressed_bytes != row_count * dtype.itemsize:
        dtype = np.dtype([(name, dtype[name]) for name in dtype.names or () if not name.startswith("_")])
    if (
        compressed_bytes > count_remaining_bytes(file)
        or uncompressed_bytes != row_count * dtype.itemsize
        or not 0 < uncompressed_bytes <= _MAX_LZF_RATIO * compressed_bytes
    ):
        raise make_truncation_error(row_count, "rows")
    content = lzf.decompress(file.read(compressed_bytes), uncompressed_bytes) or b""
    rows = np.empty(row_count, dtype)
    for name, (field_dtype, offset, *_) in (dtype.fields or {}).items():
        rows[name] = np.frombuffer(content, field_dtype, row_count, offset * row_count)
    return rows


def _format_header(dtype: np.dtype[np.void], point_count: int, viewpoint: Viewpoint, is_ascii: bool) -> bytes:
    """The comment pads the header to a fixed length, so that it can be rewritten with the final count."""
    names = dtype.names or ()
    lines: dict[str, Iterable[object]] = {
        "#": ["movesift" + ".." * (_MAX_COUNT_DIGITS - len(str(point_count)))],
        "VERSION": [0.7],
        "FIELDS": names,
        "SIZE": [dtype[name].base.itemsize for name in names],
        "TYPE": [dtype[name].base.kind.upper() for name in names],
        "COUNT": [math.prod(dtype[name].shape) for name in names],
        "WIDTH": [point_count],
        "HEIGHT": [1],
        "VIEWPOINT": viewpoint,
        "POINTS": [point_count],
        "DATA": ["ascii" if is_ascii else "binary"],
    }
    return "".join(f"{keyword} {' '.join(map(str, values))}\n" for keyword, values in lines.items()).encode()


def _format_ascii_rows(rows: Records) -> Iterator[bytes]:
    for start in range(0, len(rows), _ASCII_CHUNK_ROW_COUNT):
        columns = flatten_columns(split_columns(rows[start : start + _ASCII_CHUNK_ROW_COUNT]))
        cells = map(_format_column, columns.values())
        yield "".join(f"{' '.join(row)}\n" for row in zip(*cells, strict=True)).encode()


def _format_column(values: AnyArray) -> list[str]:
    """Use the fewest digits that round-trip. `tolist` would widen float32, and add digits."""
    return [str(number) for number in (values if values.dtype == np.float32 else values.tolist())]


def _pack_records(part: Columns) -> Records:
    """Other readers expect x, y and z in lower case, and colour packed into one number."""
    columns = {re.sub(r"\s", "_", normalise_axis_name(name)): values for name, values in part.items()}
    if all(name in columns and columns[name].dtype == np.uint8 for name in RGB):
        red, green, blue = (columns.pop(name).astype(np.uint32) for name in RGB)
        columns["rgb"] = (red << 16 | green << 8 | blue).view(np.float32)
    if "rgb" in columns and columns["rgb"].dtype == np.float32 and columns["x"].itemsize == 8:
        columns["rgb"] = columns["rgb"].view(np.uint32)  # In ASCII, the bits are printed as an integer.
    return pack_columns(
        {
            name: values if values.dtype.str[1:] in _TYPE_CODES else values.astype(float)
            for name, values in columns.items()
        }
    )

"""NumPy's .npy and .npz files. Pickles are never loaded."""

import io
import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from movesift.core.fields import (
    NORMAL_FIELDS,
    RGB,
    XYZ,
    name_columns,
    pack_columns,
    require_point_count,
    split_columns,
)
from movesift.core.frame_content import Cloud
from movesift.io.clouds.column_inference import infer_column_names
from movesift.io.clouds.rows import Columns, make_cloud, translate_parse_errors
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import AnyArray, Records
from movesift.runtime.errors import MovesiftError

_PARSE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    SyntaxError,
    TokenError,
    RuntimeError,
    OSError,
    Warning,
)
_POINT_MEMBER_CHOICES = (
    "points",
    "xyz",
    "cloud",
    "pointcloud",
    "point_cloud",
    "pc",
    "coords",
    "coord",
    "vertices",
)
_VECTOR_FIELDS_BY_MEMBER = {
    **dict.fromkeys(("normals", "normal"), NORMAL_FIELDS),
    **dict.fromkeys(("rgb", "colors", "colours", "color"), RGB),
}


class NpyWriter(NamedTuple):
    """Writes a plain array with the added columns last, or a structured array with added fields."""

    is_structured: bool
    suffix: str = ".npy"

    def write(self, path: Path, fields: Records, added: Columns) -> None:
        columns = split_columns(fields) | dict(added)
        if self.is_structured:
            array = pack_columns(columns)
        else:
            array = np.array([*columns.values()], np.result_type(np.float32, fields.dtype[0])).T
        content = io.BytesIO()
        np.save(content, array)  # On a real file, NumPy reports a full disk without its errno.
        path.write_bytes(content.getbuffer())


class NpzWriter(NamedTuple):
    """Writes the input's per-point arrays, and one array for each added column."""

    member_columns: dict[str, list[str] | str]  # The fields that are stacked into a member, or its only one
    suffix: str = ".npz"

    def write(self, path: Path, fields: Records, added: Columns) -> None:
        arrays = {
            member: fields[names] if isinstance(names, str) else np.array([fields[name] for name in names]).T
            for member, names in self.member_columns.items()
        }
        with zipfile.ZipFile(path, "w") as archive:
            for member, values in (arrays | dict(added)).items():
                with archive.open(f"{member}.npy", "w", force_zip64=True) as file:
                    npy.write_array(file, values, allow_pickle=False)


def read_array(path: Path) -> AnyArray:
    """Return the array in an .npy file."""
    with path.open("rb") as file, translate_parse_errors(path, "NumPy file", *_PARSE_ERRORS):
        return _read_validated_array(file, path.stat().st_size, path)


def read_archive(path: Path, *, skip_non_numeric: bool = False) -> dict[str, AnyArray]:
    """Return the arrays in an .npz file by name.

    Args:
        skip_non_numeric: Omit members that are pickled or are no arrays, unless they hold the points.
    """
    arrays = {}
    with translate_parse_errors(path, "NumPy archive", *_PARSE_ERRORS), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                name = member.filename.removesuffix(".npy")
                is_optional = skip_non_numeric and name.lower() not in _POINT_MEMBER_CHOICES
                if is_optional and len(archive.infolist()) > 1 and not _is_plain_array(file, member.filename):
                    continue
                arrays[name] = _read_validated_array(file, member.file_size, path)
    return arrays


def read_npy(path: Path) -> Cloud:
    """Read (N, K) rows that begin with x, y, z, or records. (F, N, K) also yields a `_frame` field."""
    array = read_array(path)
    return make_cloud(_convert_to_records(array, path), path, NpyWriter(array.dtype.names is not None))


def read_npz(path: Path) -> Cloud:
    """Read one array of points, or arrays x, y and z, with per-point attributes; or one array per frame."""
    arrays = read_archive(path, skip_non_numeric=True)
    members = {name.lower(): name for name in arrays}
    if points_member := next((members[name] for name in _POINT_MEMBER_CHOICES if name in members), None):
        return _join_members(arrays, points_member, path)
    table_members = [name for name, array in arrays.items() if array.ndim > 1 or array.dtype.names]
    if len(table_members) > 1 and len({array.shape[1:] for array in arrays.values()}) == 1:
        return _concatenate_frames(list(arrays.values()), path)
    if not set(XYZ) <= members.keys() and len(table_members) != 1:
        raise MovesiftError(
            f"{path}: no array of points among its members: {', '.join(arrays) or 'none'}. "
            "Name that array 'points'."
        )
    if "x" in members:
        return _add_attributes({}, {}, arrays, arrays[members["x"]].shape, path)
    return _join_members(arrays, table_members[0], path)


def _concatenate_frames(frames: list[AnyArray], path: Path) -> Cloud:
    columns = split_columns(_convert_to_records(np.concatenate(frames), path))
    frame_indices = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    fields = pack_columns(columns | {"_frame": frame_indices})
    return make_cloud(fields, path, NpzWriter({"points": list(columns)}))


def _join_members(arrays: dict[str, AnyArray], points_member: str, path: Path) -> Cloud:
    points = arrays[points_member]
    fields = _convert_to_records(points, path)
    member_columns: dict[str, list[str] | str] = {points_member: list(split_columns(fields))}
    if len(arrays) == 1:
        return make_cloud(fields, path, NpzWriter(member_columns))
    columns = {name: fields[name] for name in fields.dtype.names or ()}
    point_shape = points.shape if points.dtype.names else points.shape[:-1]
    attributes = {member: array for member, array in arrays.items() if member != points_member}
    return _add_attributes(columns, member_columns, attributes, point_shape, path)


def _add_attributes(
    columns: dict[str, AnyArray],
    member_columns: dict[str, list[str] | str],
    arrays: dict[str, AnyArray],
    point_shape: tuple[int, ...],
    path: Path,
) -> Cloud:
    """Extend both dictionaries by the numeric arrays whose shape begins with `point_shape`."""
    axis_count = len(point_shape)
    for member, array in arrays.items():
        if axis_count and array.shape[:axis_count] == point_shape and array.dtype.kind in "fiub":
            values = array.reshape(math.prod(point_shape), *array.shape[axis_count:])
            names = _VECTOR_FIELDS_BY_MEMBER.get(member.lower()) if values.shape[1:] == (3,) else None
            columns |= name_columns(names, values) if names else {member: values}
            member_columns[member] = list(names) if names else member
    with translate_parse_errors(path, "NumPy archive", StopIteration):  # Raised if there is no column
        return make_cloud(pack_columns(columns), path, NpzWriter(member_columns))


def _read_array_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    file.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _is_plain_array(file: IO[bytes], name: str) -> bool:
    return name.endswith(".npy") and not _read_array_header(file)[1].hasobject


def _read_validated_array(file: IO[bytes], byte_count: int, path: Path) -> AnyArray:
    """Validate the header before NumPy allocates what it declares."""
    shape, dtype = _read_array_header(file)
    if dtype.hasobject:
        raise MovesiftError(
            f"{path}: it contains pickled Python objects, which are never loaded. Save numeric arrays."
        )
    if math.prod(shape) * dtype.itemsize > min(byte_count - file.tell(), CONFIG.max_array_bytes):
        raise ValueError(f"truncated or too large: its header declares the shape {shape}")
    require_point_count(math.prod(shape[:-1] or shape), path)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _convert_to_records(array: AnyArray, path: Path) -> Records:
    if array.dtype.names:
        return array.ravel()
    max_width = CONFIG.max_array_column_count
    if array.ndim == 2 and 3 <= len(array) <= CONFIG.max_transposed_row_count and array.shape[1] > max_width:
        array = array.T
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= max_width or array.dtype.kind not in "fiu":
        raise MovesiftError(
            f"{path}: the array has dtype {array.dtype} and shape {array.shape}. "
            f"Expected rows of 3 to {max_width} numbers that begin with x, y, z."
        )
    rows = np.ascontiguousarray(array).reshape(-1, array.shape[-1])
    names = infer_column_names(rows)
    if array.ndim == 3:
        frame_indices = np.arange(len(array)).repeat(array.shape[1])
        return pack_columns(name_columns(names, rows) | {"_frame": frame_indices})
    return rows.view([(name, rows.dtype) for name in names])[:, 0]

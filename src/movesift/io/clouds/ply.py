"""PLY clouds and meshes. The body is read in one NumPy call, several times faster than by mesh libraries."""

import re
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from movesift.core.fields import flatten_columns, pack_columns, split_columns
from movesift.core.frame_content import Cloud
from movesift.io.clouds.ply_lists import PropertyLayout, read_rows_without_lists
from movesift.io.clouds.rows import (
    Columns,
    iterate_header_lines,
    make_cloud,
    make_names_unique,
    normalise_axis_name,
    read_rows,
    translate_parse_errors,
)
from movesift.runtime.arrays import AnyArray, IntArray, Records
from movesift.runtime.errors import MovesiftError

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_TYPE_CODES = {
    **{name: code for code, name in _TYPE_NAMES.items()},
    **{np.dtype(code).name: code for code in "bBhHiIqQfd"},  # Names such as "uint8" and "float32"
}
_MAX_COUNT_DIGITS = 30  # Of the vertex count and the face count together


class _Element(NamedTuple):
    name: str
    row_count: int
    properties: list[tuple[str, str, str | None]]  # The name, the type, and for a list the type of its length


class PlyWriter:
    """Writes binary PLY, whatever the input's encoding."""

    suffix = ".ply"

    def write(self, path: Path, fields: Records, added: Columns) -> None:
        columns = split_columns(fields) | rename_for_cloudcompare(added)
        write_ply(path, [{normalise_axis_name(name): values for name, values in columns.items()}])


def rename_for_cloudcompare(columns: Columns) -> dict[str, AnyArray]:
    """Return `columns` with the prefix that makes CloudCompare load them as scalar fields by default."""
    return {f"scalar_{name}": values for name, values in columns.items()}


def read_ply(path: Path) -> Cloud:
    """Read the vertices of a cloud or mesh."""
    with path.open("rb") as file, translate_parse_errors(path, "PLY file"):
        encoding, elements = _read_header(file)
        for element in elements:
            rows = _read_element(file, element, encoding)
            if element.name == "vertex":
                return make_cloud(rows, path, PlyWriter())
    raise MovesiftError(f"{path}: the PLY file has no vertex element. Export it as a point cloud.")


def read_ply_triangles(path: Path) -> tuple[Records, IntArray]:
    """Return the vertex rows and the (M, 3) faces of a mesh that `write_ply` wrote."""
    with path.open("rb") as file, translate_parse_errors(path, "PLY mesh"):
        encoding, (vertex_element, _) = _read_header(file)
        vertices = _read_element(file, vertex_element, encoding)
        faces = np.frombuffer(file.read(), [("length", "u1"), ("indices", "<i4", 3)])
    return vertices, faces["indices"].copy()


def write_ply(
    path: Path, parts: Iterable[Columns], faces: Callable[[], Iterable[IntArray]] | None = None
) -> None:
    """Stream a binary PLY file.

    Args:
        parts: One or more blocks of vertices with the same columns.
        faces: Called after the vertices are written. Yields blocks of (M, 3) vertex indices.
    """
    blocks = map(_pack_vertices, parts)
    first_block = next(blocks)
    vertex_count = face_count = 0
    with path.open("wb") as file:
        file.write(_format_header(first_block.dtype, vertex_count, face_count, is_mesh=faces is not None))
        for block in chain([first_block], blocks):
            file.write(block.data)
            vertex_count += len(block)
        for triangles in faces() if faces else ():
            lengths = np.full(len(triangles), 3, "u1")
            file.write(pack_columns({"length": lengths, "indices": triangles.astype("i4")}).data)
            face_count += len(triangles)
        file.seek(0)
        file.write(_format_header(first_block.dtype, vertex_count, face_count, is_mesh=faces is not None))


def _read_header(file: BinaryIO) -> tuple[str, list[_Element]]:
    """Return the encoding and the elements."""
    lines = iterate_header_lines(file)
    if next(lines, [""])[0].lower() != "ply":
        raise ValueError("it does not begin with the word 'ply'")
    encoding = ""
    elements: list[_Element] = []
    for keyword, *words in lines:
        match keyword.lower():
            case "format":
                encoding = words[0].lower()
            case "element":
                elements.append(_Element(words[0].lower(), int(words[1]), []))
            case "property":
                types = [word.lower() for word in words[:-1]]
                is_list = types[0] == "list"
                elements[-1].properties.append((words[-1], types[2 * is_list], types[1] if is_list else None))
            case "end_header":
                return encoding, elements
    raise ValueError("its header is truncated before end_header")


def _read_element(file: BinaryIO, element: _Element, encoding: str) -> Records:
    """List properties, such as PCL's padding, are skipped."""
    byte_order = _BYTE_ORDERS[encoding]
    names = make_names_unique([name for name, _, _ in element.properties])
    types = [np.dtype(byte_order + _TYPE_CODES[type_name]) for _, type_name, _ in element.properties]
    length_types = [
        np.dtype(byte_order + _TYPE_CODES[name]) if name else None for _, _, name in element.properties
    ]
    layout = [PropertyLayout(*parts) for parts in zip(names, types, length_types, strict=True)]
    if any(length_type is not None for length_type in length_types):
        return read_rows_without_lists(file, layout, element.row_count, is_ascii=encoding == "ascii")
    dtype = np.dtype(list(zip(names, types, strict=True)))
    return read_rows(file, dtype, element.row_count, is_ascii=encoding == "ascii")


def _format_header(dtype: np.dtype[np.void], vertex_count: int, face_count: int, *, is_mesh: bool) -> bytes:
    """The comment pads the header to a fixed length, so that it can be rewritten with the final counts."""
    padding = "." * (_MAX_COUNT_DIGITS - len(f"{vertex_count}{face_count}"))
    lines = ["ply", "format binary_little_endian 1.0", f"comment movesift{padding}"]
    lines.append(f"element vertex {vertex_count}")
    lines += [f"property {_TYPE_NAMES[dtype[name].str[1:]]} {name}" for name in dtype.names or ()]
    if is_mesh:
        lines += [f"element face {face_count}", "property list uchar int vertex_indices"]
    return "\n".join([*lines, "end_header\n"]).encode()


def _pack_vertices(columns: Columns) -> Records:
    """PLY has no 64-bit integers, so those become doubles."""
    return pack_columns(
        {
            re.sub(r"\s", "_", name): values if values.dtype.str[1:] in _TYPE_NAMES else values.astype(float)
            for name, values in flatten_columns(columns).items()
        }
    )

"""Writing points in any of the formats that can store additional fields."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from movesift.core.fields import RGB, XYZ, extract_appearance, index_field_names, name_columns, split_columns
from movesift.core.frame_content import Cloud, CloudWriter
from movesift.io.clouds.pcd import write_pcd
from movesift.io.clouds.ply import rename_for_cloudcompare, write_ply
from movesift.io.clouds.rows import Columns
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import AnyArray, BoolArray, Indices, Poses, Records


@runtime_checkable
class BitFieldWriter(Protocol):
    """A `CloudWriter` whose format packs several fields into one byte, as LAS does with return numbers."""

    def unpack_bit_fields(self, fields: Records) -> Records:
        """Return (N,) records in which every bit field is a column of its own."""


def select_coordinate_dtype(poses: Poses) -> type[np.floating]:
    """Return the smallest float type that keeps millimetres in a scene around (..., 4, 4) `poses`."""
    return np.float64 if np.abs(poses[..., :3, 3]).max() > CONFIG.max_float32_coordinate_m else np.float32


def write_points(path: Path, parts: Iterable[Columns], template: CloudWriter | None = None) -> None:
    """Write points that come in `parts` with the same columns, as LAZ, PCD or PLY by the suffix of `path`.

    Args:
        template: The input's writer. A LAZ file inherits the coordinate system of a LAS input.
    """
    if path.suffix == ".laz":
        from movesift.io.clouds.las import LasWriter, write_las

        write_las(path, parts, template if isinstance(template, LasWriter) else None)
    elif path.suffix == ".pcd":
        write_pcd(path, parts)
    else:
        write_ply(path, parts)


def write_rows(
    stem: Path, cloud: Cloud, rows: Indices | BoolArray, added: Columns, suffix: str | None
) -> None:
    """Write the selected rows of a cloud with all its fields.

    Args:
        stem: The output path without its suffix.
        added: Further columns, with one value per selected row. A name that is taken gets a prefix.
        suffix: The output format. None keeps the input's, or writes PLY if that has no writer.
    """
    writer = cloud.writer
    suffix = suffix or (writer.suffix if writer else ".ply")
    path = stem.with_name(stem.name + suffix)
    fields = None if cloud.fields is None else cloud.fields[rows]
    existing_names = {} if fields is None else index_field_names(fields)
    added = {f"movesift_{name}" if name in existing_names else name: values for name, values in added.items()}
    if writer and fields is not None and suffix in (writer.suffix, writer.suffix.replace("las", "laz")):
        writer.write(path, fields, added)
        return
    columns = name_columns(XYZ, cloud.points[rows])
    if fields is not None:
        columns |= _extract_attributes(fields, writer)
    columns |= rename_for_cloudcompare(added) if suffix == ".ply" else added
    write_points(path, [columns], writer)


def _extract_attributes(fields: Records, writer: CloudWriter | None) -> dict[str, AnyArray]:
    """Return all columns but the coordinates in a format-independent form, with colour as uint8 RGB."""
    if isinstance(writer, BitFieldWriter):
        fields = writer.unpack_bit_fields(fields)
    colours = {name: values for name, values in extract_appearance(fields).items() if name in RGB}
    replaced_names = {*XYZ, *colours, "rgb", "rgba"} if colours else set(XYZ)
    columns = split_columns(fields)
    return {name: values for name, values in columns.items() if name.lower() not in replaced_names} | colours

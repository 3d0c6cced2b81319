"""PLY elements that have list properties. Only their scalar properties are read."""

import io
from collections.abc import Sequence
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from movesift.core.fields import pack_columns, require_point_count
from movesift.io.clouds.rows import count_remaining_bytes, make_truncation_error, parse_ascii_rows, read_rows
from movesift.runtime.arrays import Records


class PropertyLayout(NamedTuple):
    """A property of an element."""

    name: str
    dtype: np.dtype[Any]
    length_dtype: np.dtype[Any] | None  # None for a scalar


def read_rows_without_lists(
    file: BinaryIO, layout: Sequence[PropertyLayout], row_count: int, *, is_ascii: bool
) -> Records:
    """Read the next `row_count` rows."""
    require_point_count(row_count, file.name)
    dtype = np.dtype([(name, dtype) for name, dtype, length_dtype in layout if length_dtype is None])
    if not row_count:
        return np.empty(0, dtype)
    if is_ascii:
        lines = [_strip_ascii_lists(line, layout) for line in islice(filter(bytes.strip, file), row_count)]
        if len(lines) < row_count:
            raise make_truncation_error(row_count, "rows")
        return parse_ascii_rows(lines, dtype) if dtype.names else np.empty(0, dtype)
    start = file.tell()
    if dtype.names and (rows := _read_uniform_rows(file, layout, row_count)) is not None:
        return pack_columns({name: rows[name] for name in dtype.names})
    file.seek(start)
    content = bytearray()
    for _ in range(row_count):
        content += _read_binary_row(file, layout, row_count)[0]
    return np.frombuffer(content, dtype) if dtype.names else np.empty(0, dtype)


def _strip_ascii_lists(line: bytes, layout: Sequence[PropertyLayout]) -> bytes:
    words = line.split()
    scalars = []
    index = 0
    for entry in layout:
        if entry.length_dtype is None:
            scalars.append(words[index])
        else:
            index += int(words[index])
        index += 1
    return b" ".join(scalars)


def _read_uniform_rows(file: BinaryIO, layout: Sequence[PropertyLayout], row_count: int) -> Records | None:
    """Read all rows in one call, if each list has the same length in every row. Otherwise return None."""
    start = file.tell()
    lengths = _read_binary_row(file, layout, row_count)[1]
    file.seek(start)
    fields: list[tuple[Any, ...]] = []
    for name, dtype, length_dtype in layout:
        if length_dtype is None:
            fields.append((name, dtype))
        else:
            fields += [(name, length_dtype), (f"{name} values", dtype, (lengths[name],))]
    if row_count * np.dtype(fields).itemsize > count_remaining_bytes(file):
        return None
    rows = read_rows(file, np.dtype(fields), row_count, is_ascii=False)
    return rows if all((rows[name] == length).all() for name, length in lengths.items()) else None


def _read_binary_row(
    file: BinaryIO, layout: Sequence[PropertyLayout], row_count: int
) -> tuple[bytes, dict[str, int]]:
    """Return the bytes of the scalars, and the length of each list."""
    scalars = b""
    lengths = {}
    for name, dtype, length_dtype in layout:
        byte_count = (dtype if length_dtype is None else length_dtype).itemsize
        if len(content := file.read(byte_count)) < byte_count:
            raise make_truncation_error(row_count, "rows")
        if length_dtype is None:
            scalars += content
        else:
            lengths[name] = int.from_bytes(content, "big" if length_dtype.str[0] == ">" else "little")
            file.seek(lengths[name] * dtype.itemsize, io.SEEK_CUR)
    return scalars, lengths

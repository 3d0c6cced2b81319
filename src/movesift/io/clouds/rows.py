"""What the formats share: reading rows of named fields, making a cloud of them, and parse errors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from movesift.core.fields import (
    NORMAL_FIELD_CHOICES,
    TIME_FIELD_CHOICES,
    XYZ,
    find_column,
    find_vectors,
    require_point_count,
)
from movesift.core.frame_content import Cloud, CloudWriter
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import AnyArray, Records
from movesift.runtime.errors import MovesiftError

type Columns = Mapping[str, AnyArray]  # By field name, each (N,) or (N, K)

_PARSE_ERRORS = (ValueError, LookupError, TypeError, OverflowError)
_UNRELATED_ERRORS = (MovesiftError, MemoryError, KeyboardInterrupt, FileNotFoundError, PermissionError)
_MAX_CAUSE_LENGTH = 160  # Characters of a library's message that are quoted
_HEADER_LINE_BYTES = 4096


def make_cloud(fields: Records, source: object, writer: CloudWriter | None) -> Cloud:
    """Return a cloud with the points, normals and timestamps that the (N,) `fields` contain."""
    if (points := find_vectors(fields, [XYZ])) is None:
        raise MovesiftError(
            f"{source}: no x, y and z among the fields: {', '.join(fields.dtype.names or ())}. "
            "Export the coordinates under those names."
        )
    normals = find_vectors(fields, NORMAL_FIELD_CHOICES)
    return Cloud(points, normals, find_column(fields, TIME_FIELD_CHOICES), fields, writer=writer)


def make_names_unique(names: Sequence[str]) -> list[str]:
    """Append its column number, counting from 1, to each repetition of a name."""
    return [f"{name}_{index + 1}" if name in names[:index] else name for index, name in enumerate(names)]


def normalise_axis_name(name: str) -> str:
    """Return X, Y or Z in lower case, and any other field name unchanged."""
    return name.lower() if name in ("X", "Y", "Z") else name


@contextmanager
def translate_parse_errors(
    source: object, format_name: str, *extra_errors: type[BaseException]
) -> Iterator[None]:
    """Convert what a parser raises on a damaged file into a MovesiftError that names `source`."""
    parse_errors: tuple[type[BaseException], ...] = (*_PARSE_ERRORS, *extra_errors)
    try:
        yield
    except _UNRELATED_ERRORS:
        raise
    except parse_errors as error:
        raise MovesiftError(
            f"{source}: not a readable {format_name}: {_describe_cause(error)}. Copy or export it again."
        ) from None


def make_truncation_error(declared_count: int, item_noun: str) -> ValueError:
    """Return the error for data that is shorter than declared. `translate_parse_errors` adds the file."""
    return ValueError(f"truncated, with fewer than the {declared_count} {item_noun} that its header declares")


def iterate_header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """Yield the words of each line that is not blank."""
    lines = islice(iter(lambda: file.readline(_HEADER_LINE_BYTES), b""), CONFIG.max_header_line_count)
    return filter(None, (line.decode("utf-8-sig", "replace").split() for line in lines))


def count_remaining_bytes(file: BinaryIO) -> int:
    """Return the number of bytes from the current position to the end of the file."""
    return Path(file.name).stat().st_size - file.tell()


def read_rows(file: BinaryIO, dtype: np.dtype[np.void], row_count: int, *, is_ascii: bool) -> Records:
    """Read the next `row_count` rows. Nothing is allocated if the file is too short to contain them."""
    require_point_count(row_count, file.name)
    value_count = sum(math.prod(dtype[name].shape) for name in dtype.names or ())
    min_row_bytes = value_count if is_ascii else dtype.itemsize
    if not 0 < row_count * min_row_bytes <= count_remaining_bytes(file):
        rows = np.empty(0, dtype)
    elif is_ascii:
        lines = list(islice(filter(bytes.strip, file), row_count))
        rows = parse_ascii_rows(lines, dtype) if lines else np.empty(0, dtype)
    else:
        rows = np.fromfile(file, dtype, row_count)
    if len(rows) != row_count:
        raise make_truncation_error(row_count, "rows")
    return rows


def _describe_cause(error: BaseException) -> str:
    """Return the first clause of the message. That of a LookupError is only a key, and does not help."""
    message = "" if isinstance(error, LookupError) else str(error)
    clause = message.partition("\n")[0].partition(";")[0][:_MAX_CAUSE_LENGTH]
    return clause.rstrip(".") or "its header is damaged"


def parse_ascii_rows(lines: list[bytes], dtype: np.dtype[np.void]) -> Records:
    """A column keeps its declared type, unless that type cannot represent the printed values."""
    types = {name: dtype[name].base for name in dtype.names or ()}
    wide_dtype = [
        (name, base if base.itemsize == 8 else float, dtype[name].shape) for name, base in types.items()
    ]
    rows = np.loadtxt(lines, wide_dtype, ndmin=1, comments=None)
    with np.errstate(all="ignore"):
        for name, base in types.items():
            if name.lower() in ("rgb", "rgba") and base.itemsize == 4:  # Packed bits, printed as either type
                types[name] = np.dtype("u4" if (rows[name] % 1 == 0).all() else "f4")
            elif not np.array_equal(rows[name].astype(base), rows[name], equal_nan=True):
                types[name] = np.dtype(float)
        return rows.astype([(name, base, dtype[name].shape) for name, base in types.items()])

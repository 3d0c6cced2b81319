"""Numeric tables in text files, with any common separator, decimal mark, header or comment."""

import csv
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import FloatArray, Indices
from movesift.runtime.errors import MovesiftError

NumericInput = str | PathLike[str] | ArrayLike  # A file of numbers, the same as text, or an array

_CHARACTER_REPLACEMENTS = str.maketrans("\t[]\xa0\r\u2212", "     -")  # U+2212 is the minus sign.
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_MALFORMED_NUMBER = re.compile(r"[-+]?[.,\d ]+")  # What the wrong dialect makes of numbers
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # A spreadsheet error such as #DIV/0! is not a comment.
_CONTENT = re.compile(rf'[\s,;|"\[\]]*+(?!{_COMMENT.pattern}).')
_LETTER = re.compile(r"[^\W\d]")
_LAST_CELL_WORD = re.compile(r'[ ,;|]"?(?!nan|inf)[^\W\d][\w-]*"?$', re.IGNORECASE)
_BRACKETED_UNIT = re.compile(r"[(\[][^()\[\]]*[)\]]")
_EMPTY_FIRST_CELL = re.compile(r'("")?[,;|\t]')
_QUOTED_LINE_LENGTH = 60  # Characters in an error message


class Dialect(NamedTuple):
    """The column separator and the decimal mark of a table."""

    separator: str = " "
    decimal_mark: str = "."


_DIALECTS = [Dialect(separator, decimal_mark) for decimal_mark in ".," for separator in " ,;|"]


class NumericTable(NamedTuple):
    """The numbers of a table, and where they are in its text."""

    values: FloatArray  # (rows, columns)
    column_names: list[str]  # In lower case. Empty unless a header names every column.
    line_indices: Indices  # (rows,)
    header_line_index: int | None
    dialect: Dialect
    header: str = ""  # The header line as stored, with the units that `column_names` omits


def read_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 text file."""
    if (byte_count := path.stat().st_size) > CONFIG.max_text_file_bytes:
        raise MovesiftError(
            f"{path}: {byte_count:,} bytes exceeds the limit of {CONFIG.max_text_file_bytes >> 30} GB "
            "for a text file. Check that it is the right file."
        )
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise MovesiftError(f"{path}: not UTF-8 text: it contains NUL bytes. Save it as UTF-8.")
    return text.split("\n")


def read_table(path: Path, widths: Collection[int], expected: str) -> NumericTable:
    """Read a table whose column count is one of `widths`. `expected` describes a row in errors."""
    return parse_table(read_lines(path), path, widths, expected)


def read_columns(
    path: Path, has_required_columns: Callable[[list[str]], bool], widths: Collection[int], expected: str
) -> NumericTable:
    """Like `read_table`, but allow any further columns if the header satisfies `has_required_columns`."""
    lines = read_lines(path)
    any_width = range(1, CONFIG.max_table_column_count + 1)
    with suppress(MovesiftError):
        head = parse_table(
            lines[: CONFIG.header_probe_line_count], path, any_width, expected, allow_text=True
        )
        if has_required_columns(head.column_names):
            return parse_table(lines, path, any_width, expected, allow_text=True)
    return parse_table(lines, path, widths, expected)


def load_numeric_input(
    value: NumericInput, widths: Collection[int], expected: str, name: str
) -> tuple[NumericTable, object]:
    """Return the numbers in a file, text or array, and their source for errors: `name` for an array."""
    if not isinstance(value, str | PathLike):
        values = np.atleast_2d(np.asarray(value, float))
        return NumericTable(values, [], np.empty(0, int), None, Dialect()), name
    if os.path.isfile(value):  # noqa: PTH113  Path raises on text that is too long for a file name.
        return read_columns(Path(value), lambda names: "fx" in names, widths, expected), value
    return parse_table([str(value)], value, widths, f"{expected}, or a file that contains that"), value


def parse_table(
    lines: Sequence[str], source: object, widths: Collection[int], expected: str, *, allow_text: bool = False
) -> NumericTable:
    """Parse a table in any dialect. Comments, empty rows, a title and a header are skipped.

    Args:
        source: Names the text in errors.
        widths: The allowed column counts.
        expected: Describes a row in errors.
        allow_text: A cell under a header may be empty or hold text, and is then NaN. So may a cell of a
            table without a header, if every row ends in a word, such as a class name.
    """
    start = next((index for index, line in enumerate(lines) if _is_mostly_numeric(line)), len(lines))
    line_indices = [index for index in range(start, len(lines)) if _CONTENT.match(lines[index])]
    if not line_indices:
        raise MovesiftError(f"{source}: no rows of numbers. Expected {expected}.")
    rows = [lines[index] for index in line_indices]
    header_index = next((index for index in reversed(range(start)) if _LETTER.search(lines[index])), None)
    probe_rows = rows[: CONFIG.dialect_probe_row_count]
    has_labels = all(_LAST_CELL_WORD.search(_normalise_line(row)) for row in probe_rows)
    width, dialect = _detect_dialect(
        probe_rows, widths, allow_text=allow_text and (has_labels or header_index is not None)
    )
    names = [] if header_index is None else _parse_header(lines[header_index], dialect, width)

    values = _parse_plain_rows(rows, dialect)
    if values is None or values.shape != (len(rows), width):
        values = np.empty((len(rows), width))
        for row_values, index in zip(values, line_indices, strict=True):
            numbers = _parse_row(
                lines[index], dialect, allow_text=allow_text and (has_labels or bool(names)), width=width
            )
            if len(numbers) != width or not width:
                raise make_line_error(source, index, _normalise_line(lines[index]), expected)
            row_values[:] = numbers
    header = "" if header_index is None else lines[header_index]
    return NumericTable(
        values, names, np.array(line_indices), header_index if names else None, dialect, header
    )


def make_line_error(source: object, line_index: int, text: str, expected: str) -> MovesiftError:
    """Return the error for a line that cannot be parsed. `line_index` counts from 0."""
    return MovesiftError(
        f"{source}: line {line_index + 1} cannot be parsed: {text[:_QUOTED_LINE_LENGTH]!r}. "
        f"Expected {expected}."
    )


def _normalise_line(line: str) -> str:
    return _COMMENT.split(line, 1)[0].translate(_CHARACTER_REPLACEMENTS).strip(" ,;|")


def _is_mostly_numeric(line: str) -> bool:
    cells = re.findall(r"[^\s,;|\"]+", _normalise_line(line))
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _parse_header(line: str, dialect: Dialect, width: int) -> list[str]:
    """Return `width` column names without their units, or nothing if the line has another number."""
    line = _BRACKETED_UNIT.sub("", line.lower()).lstrip("#/% ")
    for separators in ("\t" if dialect.separator == " " else dialect.separator, r"\s,;|"):
        names = [name for cell in re.split(f"[{separators}]", line) if (name := cell.strip(" \t\xa0\"'"))]
        if len(names) == width - 1 and _EMPTY_FIRST_CELL.match(line):  # An unnamed column of row numbers
            names = ["row", *names]
        if len(names) == width:
            return [re.sub(r"\s+", "_", name) for name in names]
    return []


def _detect_dialect(rows: list[str], widths: Collection[int], *, allow_text: bool) -> tuple[int, Dialect]:
    """Return the allowed width and the dialect under which most cells are numbers. Width 0 is failure."""
    best_score = 0.0
    best = (0, Dialect())
    for dialect in _DIALECTS:
        lengths = {len(_parse_row(row, dialect, allow_text=allow_text)) for row in rows}
        for width in sorted((length for length in lengths if length in widths), reverse=True):
            parsed_rows = [_parse_row(row, dialect, allow_text=allow_text, width=width) for row in rows]
            score = sum(1 - allow_text * np.isnan(row).mean() for row in parsed_rows if len(row) == width)
            if score > best_score:
                best_score = score
                best = (width, dialect)
    return best


def _parse_plain_rows(rows: list[str], dialect: Dialect) -> FloatArray | None:
    """The fast path for large files: one NumPy call. Return None if any row is irregular."""
    if dialect.decimal_mark != ".":
        rows = [row.replace(dialect.decimal_mark, ".") for row in rows]
    with suppress(ValueError):
        return np.loadtxt(rows, delimiter=dialect.separator.strip() or None, quotechar='"', ndmin=2)
    return None


def _parse_row(line: str, dialect: Dialect, *, allow_text: bool, width: int = 0) -> list[float]:
    """Return nothing on failure. With `allow_text`, text is NaN, as are empty last cells up to `width`."""

    def parse_cell(cell: str) -> float:
        try:
            return float(cell.replace(dialect.decimal_mark, "."))
        except ValueError:
            if allow_text and not _MALFORMED_NUMBER.fullmatch(cell):
                return np.nan
            raise

    try:
        cells = next(csv.reader([_normalise_line(line)], delimiter=dialect.separator, skipinitialspace=True))
        numbers = [parse_cell(cell) for cell in cells]
    except ValueError, csv.Error:
        return []
    if allow_text:
        empty_cell_count = len(line.rstrip()) - len(line.rstrip().rstrip(dialect.separator))
        numbers += [np.nan] * min(width - len(cells), empty_cell_count)
    return numbers

"""Point clouds as delimited text: XYZ, PTS and CSV."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.core.fields import XYZ, name_columns, pack_columns
from movesift.core.frame_content import Cloud
from movesift.io.clouds.column_inference import infer_column_names
from movesift.io.clouds.rows import Columns, make_cloud, make_names_unique
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.tables import Dialect, NumericTable, make_line_error, parse_table, read_lines
from movesift.runtime.arrays import Records
from movesift.runtime.errors import MovesiftError

_ROW_FORMAT = "x, y and z, and the same number of columns in each row"
_COUNT_LINE = re.compile(r'[\s"]*(\d{1,18})(?:[.,]0*)?[\s",;|]*')
_AXIS_NAME = re.compile(
    r"(?:(?:points?|pos|position|coords?)(?:_m)?[_.:]?|p)?([xyz012])(?:_?(?:m|mm|cm|ft|coord))?"
)
_SURVEY_AXES = {"easting": "x", "northing": "y", "elevation": "z", "height": "z", "east": "x", "north": "y"}
_ADDED_DECIMAL_COUNT = 3
_WIDTHS = range(3, CONFIG.max_table_column_count + 1)
_HEAD_BYTES = 1 << 14  # Probed for the header and the dialect


class _ParsedText(NamedTuple):
    table: NumericTable
    lines: list[str]  # For a regular file, only the first ones
    content: bytes  # UTF-8
    has_count_line: bool


class TextWriter(NamedTuple):
    """Writes the input's lines verbatim, with the added values appended to each."""

    source_bytes: NDArray[np.uint8]  # The input as UTF-8
    header_line_index: int | None
    dialect: Dialect
    has_count_line: bool  # A line with the number of points precedes them, as in PTS.
    suffix: str

    def write(self, path: Path, fields: Records, added: Columns) -> None:
        source_lines = self.source_bytes.tobytes().decode("utf-8-sig").split("\n")
        separator, decimal_mark = self.dialect
        quote = '"' if decimal_mark == separator else ""

        def append_cells(line_index: int, cells: list[str]) -> str:
            line = source_lines[line_index]
            content = line.partition("#")[0] or line  # A header may be a comment as a whole.
            return separator.join([content.rstrip().removesuffix(separator), *cells])

        def format_cell(value: float) -> str:
            return f"{quote}{round(value, _ADDED_DECIMAL_COUNT)}{quote}".replace(".", decimal_mark)

        lines = [] if self.header_line_index is None else [append_cells(self.header_line_index, list(added))]
        if self.has_count_line:
            lines.append(str(len(fields)))
        added_values = (column.tolist() for column in added.values())
        for line_index, *values in zip(fields["_line"].tolist(), *added_values, strict=True):
            lines.append(append_cells(line_index, [format_cell(value) for value in values]))
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def read_text(path: Path) -> Cloud:
    """Read a cloud whose columns are identified by a header, or else by their values.

    A line with a single integer declares a point count, which is validated.
    """
    if (parsed := _parse_regular_file(path) or _parse_any_file(path)) is None:
        return Cloud(np.empty((0, 3)))
    table, lines, content, has_count_line = parsed
    names = _resolve_column_names(table, path)
    fields = pack_columns(name_columns(names, table.values) | {"_line": table.line_indices})
    if len(lines) > table.line_indices[-1]:  # In a regular file, every cell is a number.
        _validate_coordinates(table, names, lines, path)

    is_tab_separated = "\t" in lines[table.line_indices[0]].strip()
    writer = TextWriter(
        np.frombuffer(content, np.uint8),
        table.header_line_index,
        table.dialect._replace(separator="\t") if is_tab_separated else table.dialect,
        has_count_line,
        path.suffix.lower(),
    )
    return make_cloud(fields, path, writer)


def _parse_regular_file(path: Path) -> _ParsedText | None:
    """The fast path: one NumPy call. Return None unless every line after the header is a row of numbers."""
    if path.stat().st_size > CONFIG.max_text_file_bytes:
        return None
    content = path.read_bytes()
    if len(content) <= _HEAD_BYTES or b"\0" in content:
        return None
    head_text = content[:_HEAD_BYTES].decode("utf-8-sig", "replace")
    lines = re.split(r"\r\n?|\n", head_text, maxsplit=CONFIG.header_probe_line_count)[:-1]
    counts_by_line = _extract_count_lines(lines)
    with suppress(MovesiftError, ValueError):
        head = parse_table(lines, path, _WIDTHS, _ROW_FORMAT, allow_text=True)
        if head.dialect.decimal_mark != ".":
            return None
        start = int(head.line_indices[0])
        delimiter = head.dialect.separator.strip() or None
        values = np.loadtxt(
            path, delimiter=delimiter, skiprows=start, comments=None, encoding="utf-8-sig", ndmin=2
        )
        line_count = np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")) + (content[-1:] != b"\n")
        is_count_correct = not counts_by_line or sum(counts_by_line.values()) == len(values)
        if is_count_correct and values.shape == (line_count - start, head.values.shape[1]):
            table = head._replace(values=values, line_indices=np.arange(start, line_count))
            return _ParsedText(table, lines, content, bool(counts_by_line))
    return None


def _parse_any_file(path: Path) -> _ParsedText | None:
    """Return None if the file has no points."""
    lines = read_lines(path)
    counts_by_line = _extract_count_lines(lines)
    declared_count = sum(counts_by_line.values())
    if not declared_count and not any(re.search(r"\d", line) for line in lines):
        return None
    table = parse_table(lines, path, _WIDTHS, _ROW_FORMAT, allow_text=True)
    if counts_by_line and declared_count != len(table.values):
        raise MovesiftError(
            f"{path}: line {min(counts_by_line) + 1} declares {declared_count} points, but the file has "
            f"{len(table.values)}. If it is truncated, copy it again; otherwise remove that line."
        )
    return _ParsedText(table, lines, "\n".join(lines).encode(), bool(counts_by_line))


def _extract_count_lines(lines: list[str]) -> dict[int, int]:
    """Return the declared point counts by line index, and blank those lines."""
    max_length = CONFIG.max_count_line_length
    counts_by_line = {
        index: int(match[1])
        for index, line in enumerate(lines)
        if len(line) <= max_length and (match := _COUNT_LINE.fullmatch(line))
    }
    for index in counts_by_line:
        lines[index] = ""
    return counts_by_line


def _resolve_column_names(table: NumericTable, path: Path) -> list[str]:
    names = [_parse_axis_name(name) or name for name in table.column_names]
    if set(XYZ) <= set(names):
        return make_names_unique(names)
    has_row_numbers = len(table.values) > 2 and (np.diff(table.values[:, 0]) == 1).all()
    if len(names) > 3 and (has_row_numbers or set(XYZ) & set(names)):
        raise MovesiftError(
            f"{path}: cannot identify the coordinates among the columns {', '.join(table.column_names)}. "
            "Name three of them x, y and z."
        )
    if any(name.startswith(("lat", "lon")) for name in names):
        raise MovesiftError(
            f"{path}: its coordinates are latitude and longitude. Project them to metres, such as UTM."
        )
    return infer_column_names(table.values)


def _parse_axis_name(name: str) -> str | None:
    """Return x, y or z for a column name such as `pos_x`, `points:0` or `easting`."""
    if (match := _AXIS_NAME.fullmatch(name)) and not name.isdigit():
        return XYZ[int(match[1])] if match[1].isdigit() else match[1]
    return _SURVEY_AXES.get(name)


def _validate_coordinates(table: NumericTable, names: list[str], lines: list[str], path: Path) -> None:
    """Other columns may contain text. A position may only be missing entirely, or be written as NaN."""
    is_missing = np.isnan(table.values[:, [names.index(axis) for axis in XYZ]])
    for index in table.line_indices[is_missing.any(axis=1) & ~is_missing.all(axis=1)].tolist():
        if "nan" not in lines[index].lower():
            raise make_line_error(path, index, lines[index], _ROW_FORMAT)

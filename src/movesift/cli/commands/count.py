"""`movesift count`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import movesift
from movesift.cli.console import print_result
from movesift.cli.options import JsonOption
from movesift.runtime.errors import MovesiftError

if TYPE_CHECKING:
    from movesift.api.counting import Counts

_CoordinatesOption = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True)]


def count_objects(
    result: Path,
    /,
    *,
    line: _CoordinatesOption = (),
    zone: _CoordinatesOption = (),
    interval: float | None = None,
    as_json: JsonOption = False,
) -> None:
    """Count the objects that cross lines or visit zones of the floor plan, which report.html shows.

    Args:
        result: A result directory of segment.
        line: X1,Y1,X2,Y2 in metres. Forward is from left to right, looking from the first point to the
            second. Repeat it for several.
        zone: X1,Y1,X2,Y2,X3,Y3,... the vertices of a polygon, for occupancy and dwell time. Repeat it for
            several.
        interval: Also count in intervals of this many seconds, or frames if the input has no times.
        as_json: Print only JSON, which also lists each crossing and visit.
    """
    if not (line or zone):
        raise MovesiftError(
            f"count: give --line X1,Y1,X2,Y2 or --zone. {result / 'report.html'} shows the floor plan."
        )
    counts = movesift.count_tracks(
        result,
        lines=[_parse_coordinates("--line", text) for text in line],
        zones=[_parse_coordinates("--zone", text) for text in zone],
        interval=interval,
    )
    print_result(json.dumps(counts.to_dict()) if as_json else "\n".join(_format_counts(counts)))


def _parse_coordinates(option: str, text: str) -> list[float]:
    try:
        return [float(cell) for cell in text.replace("\N{MINUS SIGN}", "-").split(",")]
    except ValueError:
        raise MovesiftError(f"{option} {text}: expected numbers between commas, as in -2.5,0,4,1.") from None


def _format_counts(counts: "Counts") -> Iterator[str]:
    unit = "s" if counts.time_unit == "s" else "frames"
    directions = "{forward} forward, {backward} backward"
    occupancy = "visits {visit_count}; occupancy mean {mean_occupancy:.2f}, max {max_occupancy}"
    dwell = "; dwell time mean {mean_dwell_time:.1f}, max {max_dwell_time:.1f} " + unit
    document = counts.to_dict()
    for kind, template, suffix in (("line", directions, ""), ("zone", occupancy, dwell)):
        for count in document[f"{kind}s"]:
            coordinates = ",".join(f"{value:.10g}" for value in count[kind])
            yield f"{kind} {coordinates}: {(template + suffix).format_map(count)}"
            for row in count["intervals"]:
                start, end = (row[key] - count["intervals"][0]["start"] for key in ("start", "end"))
                yield f"  {start:g} to {end:g} {unit}: {template.format_map(row)}"

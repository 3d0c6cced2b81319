"""Counting the objects that cross lines or visit zones of the floor plan. See docs/counting.md."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from os import PathLike
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from movesift.analysis.crossings import find_crossings
from movesift.analysis.floor_plan import PlanVectors
from movesift.analysis.paths import build_paths
from movesift.analysis.zones import find_visits
from movesift.api.loading import load_result
from movesift.api.segmentation_result import Segmentation
from movesift.runtime.arrays import AnyArray, FloatArray, IntArray, Records, Times
from movesift.runtime.errors import MovesiftError

_MAX_INTERVAL_COUNT = 100_000


@dataclass(frozen=True, eq=False)
class LineCount:
    """The crossings of one line.

    Attributes:
        line: x1, y1, x2, y2.
        forward: Crossings from left to right, looking from the first point to the second.
        intervals: If an interval was given, rows of `start`, `end`, `forward` and `backward`.
        crossings: Rows of `time`, `track`, `x`, `y` and `forward`, in order of time.
    """

    line: list[float]
    forward: int
    backward: int
    intervals: list[dict[str, float]] = field(repr=False)
    crossings: Records = field(repr=False)


@dataclass(frozen=True, eq=False)
class ZoneCount:
    """The visits to one polygon.

    Attributes:
        zone: x1, y1, x2, y2, and so on.
        mean_dwell_time: Of a visit; 0 if there is none.
        intervals: If an interval was given, rows of `start`, `end`, the `visit_count` of the visits that
            begin in it, `mean_occupancy` and `max_occupancy`.
        visits: Rows of `track`, `first_time`, `last_time` and `dwell_time`, in order of time.
        occupancy: (F,) the number of objects inside, in each frame.
    """

    zone: list[float]
    visit_count: int
    mean_occupancy: float
    max_occupancy: int
    mean_dwell_time: float
    max_dwell_time: float
    intervals: list[dict[str, float]] = field(repr=False)
    visits: Records = field(repr=False)
    occupancy: IntArray = field(repr=False)


@dataclass(frozen=True, eq=False)
class Counts:
    """The result of `count_tracks`. `time_unit` is "s", or "frame" if the input has no timestamps."""

    time_unit: str
    lines: list[LineCount]
    zones: list[ZoneCount]

    def to_dict(self) -> dict[str, Any]:
        """Return the content of `movesift count --json`."""
        return msgspec.to_builtins(self, enc_hook=_convert_array)


def count_tracks(
    result: Segmentation | str | PathLike[str],
    *,
    lines: Iterable[ArrayLike] = (),
    zones: Iterable[ArrayLike] = (),
    interval: float | None = None,
) -> Counts:
    """Count the objects that cross each line or visit each zone. Coordinates are metres on the floor plan.

    Args:
        result: A result of `segment`, or its directory.
        lines: Each is x1, y1, x2, y2, or two pairs.
        zones: Each has three or more vertices of a polygon, in the same form.
        interval: Also count in intervals of this length from the first frame, in the recording's time unit.
    """
    line_vertices, zone_vertices = list(map(_validate_line, lines)), list(map(_validate_zone, zones))
    segmentation = load_result(result) if isinstance(result, str | PathLike) else result
    name = result if isinstance(result, str | PathLike) else "result"
    if not isinstance(segmentation, Segmentation):
        raise MovesiftError(f"{name}: only a result of segment has tracks to count. Run movesift segment.")
    settings, is_survey = segmentation.settings, segmentation.state.profile.is_survey
    if not len(segmentation.tracks) and (settings.paper or not settings.tracking or is_survey):
        raise MovesiftError(
            f"{name}: it was computed without tracking, as for a survey or by the paper preset. "
            "Run movesift segment on consecutive frames, with its default settings."
        )
    times, has_timestamps = segmentation.recording.times, segmentation.recording.has_timestamps
    edges = _compute_interval_edges(times, interval)
    paths = build_paths(segmentation.tracks, segmentation.level, segmentation.recording)
    return Counts(
        "s" if has_timestamps else "frame",
        [_summarise_line(line, find_crossings(paths, *line), edges) for line in line_vertices],
        [_summarise_zone(zone, *find_visits(paths, zone, times), times, edges) for zone in zone_vertices],
    )


def _parse_vertices(coordinates: ArrayLike) -> PlanVectors:
    """Return no vertex unless `coordinates` are pairs of finite numbers."""
    try:
        values = np.array(coordinates, float)
    except TypeError, ValueError:
        values = np.empty(0)
    is_valid = values.size % 2 == 0 and values.shape[1:] in ((), (2,)) and np.isfinite(values).all()
    return values.ravel().view(complex) if is_valid else np.empty(0, complex)


def _validate_line(coordinates: ArrayLike) -> PlanVectors:
    vertices = _parse_vertices(coordinates)
    if len(vertices) != 2 or vertices[0] == vertices[1]:
        raise MovesiftError(f"line {coordinates!r}: expected x1,y1,x2,y2 of two different points, in metres.")
    return vertices


def _validate_zone(coordinates: ArrayLike) -> PlanVectors:
    vertices = _parse_vertices(coordinates)
    if len(vertices) < 3 or np.linalg.matrix_rank((vertices - vertices[0]).view(float).reshape(-1, 2)) < 2:
        raise MovesiftError(
            f"zone {coordinates!r}: expected x1,y1,x2,y2,x3,y3,... of three or more points, in metres, "
            "that are not collinear."
        )
    return vertices


def _compute_interval_edges(times: Times, interval: float | None) -> FloatArray:
    """Return the start of each interval, then the last frame's time. Without `interval`, only that time."""
    if interval is None:
        return times[-1:]
    duration = times[-1] - times[0]
    if not duration / _MAX_INTERVAL_COUNT < interval < np.inf:
        raise MovesiftError(
            f"interval {interval}: expected a finite length above {duration / _MAX_INTERVAL_COUNT:g}."
        )
    interval_count = max(np.ceil(round(duration / interval, 6)), 1)
    return np.append(times[0] + interval * np.arange(interval_count), times[-1])


def _split_by_interval(
    rows: AnyArray, times: Times, edges: FloatArray
) -> list[tuple[dict[str, float], AnyArray]]:
    """Return each interval's bounds and rows. `times` are those of `rows`, and ascend."""
    parts = np.split(rows, np.searchsorted(times, edges[1:-1]))
    bounds = [{"start": start, "end": end} for start, end in pairwise(edges.tolist())]
    return list(zip(bounds, parts, strict=False))  # Without an interval there are no bounds.


def _count_directions(crossings: Records) -> dict[str, int]:
    forward_count = int(crossings["forward"].sum())
    return {"forward": forward_count, "backward": len(crossings) - forward_count}


def _summarise_line(vertices: PlanVectors, crossings: Records, edges: FloatArray) -> LineCount:
    intervals = [
        {**bounds, **_count_directions(rows)}
        for bounds, rows in _split_by_interval(crossings, crossings["time"], edges)
    ]
    return LineCount(
        vertices.view(float).tolist(),
        **_count_directions(crossings),
        intervals=intervals,
        crossings=crossings,
    )


def _summarise_occupancy(visits: Records, occupancy: IntArray) -> dict[str, Any]:
    return {
        "visit_count": len(visits),
        "mean_occupancy": float(occupancy.sum() / max(len(occupancy), 1)),
        "max_occupancy": int(occupancy.max(initial=0)),
    }


def _summarise_zone(
    vertices: PlanVectors, visits: Records, occupancy: IntArray, times: Times, edges: FloatArray
) -> ZoneCount:
    visit_parts = _split_by_interval(visits, visits["first_time"], edges)
    occupancy_parts = _split_by_interval(occupancy, times, edges)
    return ZoneCount(
        vertices.view(float).tolist(),
        **_summarise_occupancy(visits, occupancy),
        mean_dwell_time=float(visits["dwell_time"].sum() / max(len(visits), 1)),
        max_dwell_time=float(visits["dwell_time"].max(initial=0)),
        intervals=[
            bounds | _summarise_occupancy(rows, counts)
            for (bounds, rows), (_, counts) in zip(visit_parts, occupancy_parts, strict=True)
        ],
        visits=visits,
        occupancy=occupancy,
    )


def _convert_array(array: AnyArray) -> list[Any]:
    """Return a list, in which each row of a structured array is a dictionary."""
    names = array.dtype.names
    return [dict(zip(names, row, strict=True)) for row in array.tolist()] if names else array.tolist()

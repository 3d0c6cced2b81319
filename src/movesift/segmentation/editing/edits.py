"""The edit types. An edit refers to world coordinates in metres and to times, never to a track ID."""

from typing import Any, Literal, get_args

import numpy as np
from msgspec import Struct

from movesift.runtime.arrays import MAX_COORDINATE, FloatArray
from movesift.runtime.errors import MovesiftError

Point = tuple[float, float, float]
Label = Literal["moving", "static"]
RegionLabel = Literal["moving", "static", "keep"]  # "keep" locks the current labels against later edits.

_MAX_POLYLINE_POINTS = 5000
_MIN_POLYLINE_POINTS = {"path": 1, "outline": 3}


class _Edit(Struct, kw_only=True, tag_field="tool", forbid_unknown_fields=True, omit_defaults=True):
    """`times` is the inclusive range of the recording's times that the edit applies to; None is all."""

    times: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        """Validate each field, and convert arrays to tuples of floats."""
        for name in self.__struct_fields__:
            setattr(self, name, _normalise_field(self, name, getattr(self, name)))


class _RegionEdit(_Edit, kw_only=True):
    """With `separate_track`, all points that become moving away from a track form one new track."""

    separate_track: bool = False


class Brush(_RegionEdit, tag="brush"):
    """Labels the points within `radius` of any point of `path`."""

    path: tuple[Point, ...]
    radius: float
    label: RegionLabel
    spare_ground: bool = False


class Box(_RegionEdit, tag="box"):
    """Labels the points between two opposite corners, along the world's axes."""

    low: Point
    high: Point
    label: RegionLabel
    spare_ground: bool = False


class Lasso(_RegionEdit, tag="lasso"):
    """Labels the points that project into the polygon `outline` from the viewpoint `eye`, at any distance."""

    eye: Point
    outline: tuple[Point, ...]
    label: RegionLabel
    spare_ground: bool = False


class Flip(_Edit, tag="flip"):
    """Labels the whole track that is at `point` at `time`."""

    point: Point
    time: float
    label: Label = "static"


class Bend(_RegionEdit, tag="bend"):
    """The paper's tool: drags the surface at `point` by `shift`. The displacement falls to 0 at `radius`."""

    point: Point
    radius: float
    shift: Point


class Answer(_RegionEdit, tag="answer"):
    """Labels the uncertain points within `radius` of `point`."""

    point: Point
    radius: float
    label: Label


class Voxels(_Edit, tag="voxels"):
    """Labels the points in `voxels` whose label is `current`. It answers a question about one object.

    A voxel is (i, j, k, first time, last time), and `grid` is the 3x4 matrix from (i, j, k, 1) to the world.
    """

    grid: tuple[tuple[float, float, float, float], ...]
    voxels: tuple[tuple[float, float, float, float, float], ...]
    current: Label
    label: Label


class SplitTrack(_Edit, tag="split_track"):
    """Gives the track that is at `point` at `time` a new ID from that time on."""

    point: Point
    time: float


class MergeTracks(_Edit, tag="merge_tracks"):
    """Joins the track at `other_point` at `other_time` to the one at `point` at `time`, whose ID remains."""

    point: Point
    time: float
    other_point: Point
    other_time: float


class DeleteTrack(_Edit, tag="delete_track"):
    """Removes the track that is at `point` at `time`: its points become static, and lose their ID."""

    point: Point
    time: float


RegionEdit = Brush | Box | Lasso | Bend | Answer
TrackEdit = SplitTrack | MergeTracks | DeleteTrack
Edit = RegionEdit | Flip | Voxels | TrackEdit


def get_edit_name(edit: Edit) -> str:
    """Return the lower-case name by which the editor and the report refer to an edit."""
    match edit:
        case Voxels():
            return "answer"
        case Lasso() if len(edit.outline) == 4:  # As the editor's box tool creates it
            return "box"
        case _:
            return str(edit.__struct_config__.tag).replace("_", " ")


def _normalise_field(edit: _Edit, name: str, value: Any) -> Any:
    """Return the value of a field as plain Python types, or raise MovesiftError if it is invalid."""
    subject = f"{type(edit).__name__}: {name}"
    match name:
        case "label" | "current":
            choices = get_args(Label if isinstance(edit, Flip | Answer | Voxels) else RegionLabel)
            if value not in choices:
                raise MovesiftError(f"{subject} is {value!r}. Give one of: {', '.join(choices)}.")
            return value
        case "spare_ground" | "separate_track":
            if not isinstance(value, int | np.bool_):
                raise MovesiftError(f"{subject} is {value!r}. Give True or False.")
            return bool(value)
        case "time" | "other_time":
            return float(_parse_array(subject, value, (), np.inf))
        case "times":
            if value is None:
                return None
            first, last = _parse_array(subject, value, (2,), np.inf).tolist()
            if first > last:
                raise MovesiftError(f"{subject} must be in ascending order, but is {(first, last)}.")
            return first, last
        case "radius":
            if (radius := float(_parse_array(subject, value, (), MAX_COORDINATE))) <= 0:
                raise MovesiftError(f"{subject} must be above zero, but is {radius}.")
            return radius
        case "path" | "outline":
            return tuple(map(tuple, _parse_polyline(subject, value, _MIN_POLYLINE_POINTS[name]).tolist()))
        case "grid":
            grid = np.asarray(value, float)
            if (
                grid.shape != (3, 4)
                or not _is_bounded(grid, MAX_COORDINATE)
                or not np.linalg.det(grid[:, :3])
            ):
                raise MovesiftError(f"{subject} must be a finite 3x4 matrix of rank 3.")
            return tuple(map(tuple, grid.tolist()))
        case "voxels":
            voxels = np.asarray(value, float)
            if voxels.shape[1:] != (5,) or not len(voxels) or not _is_bounded(voxels, np.inf):
                raise MovesiftError(f"{subject} must be one or more rows of 5 finite numbers.")
            return tuple(map(tuple, voxels.tolist()))
        case _:
            return tuple(_parse_array(subject, value, (3,), MAX_COORDINATE).tolist())


def _parse_array(subject: str, value: Any, shape: tuple[int, ...], max_magnitude: float) -> FloatArray:
    array = np.asarray(value, float)
    if array.shape != shape or not _is_bounded(array, max_magnitude):
        raise MovesiftError(
            f"{subject} must be {f'{shape[0]} finite numbers' if shape else 'a finite number'}."
        )
    return array


def _parse_polyline(subject: str, value: Any, min_point_count: int) -> FloatArray:
    array = np.asarray(value, float)
    has_valid_shape = array.shape[1:] == (3,) and min_point_count <= len(array) <= _MAX_POLYLINE_POINTS
    if not has_valid_shape or not _is_bounded(array, MAX_COORDINATE):
        raise MovesiftError(
            f"{subject} must be {min_point_count} to {_MAX_POLYLINE_POINTS} points with finite x, y and z."
        )
    return array


def _is_bounded(array: FloatArray, max_magnitude: float) -> bool:
    return bool(np.isfinite(array).all() and np.abs(array).max() <= max_magnitude)

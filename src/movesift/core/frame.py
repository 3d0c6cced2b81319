"""One frame of a recording: a point cloud, or a depth image with or without colour."""

import copy as copying
from functools import cached_property
from typing import SupportsFloat, cast

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.fields import NORMAL_FIELDS, RGB, XYZ, Columns, extract_appearance, name_columns
from movesift.geometry.camera import parse_intrinsics
from movesift.geometry.poses import validate_poses
from movesift.runtime.arrays import (
    MAX_COORDINATE,
    AnyArray,
    BoolArray,
    ColourImage,
    DepthImage,
    FloatArray,
    Indices,
    IntArray,
    Normals,
    Points,
    Poses,
    Records,
)
from movesift.runtime.errors import MovesiftError

MILLIMETRES_PER_METRE = 1000.0
STATIC_BODY_ID = 1  # The mask value of the static background
NON_RIGID_ID = 65535  # The mask value of non-rigid motion
# A median depth outside this range indicates a wrong depth scale.
MIN_MEDIAN_DEPTH_M = 0.03
MAX_MEDIAN_DEPTH_M = 100
_SATURATED_DEPTH = 65535  # The largest 16-bit value, which means no reading


class Frame:
    """A point cloud or a depth image. Give `points`, or `depth` and `intrinsics`.

    Attributes:
        points: (N, 3) metres, in the sensor frame. NaN, infinite and (0, 0, 0) rows are invalid. For a
            depth image, one row per pixel.
        time: Seconds, or the frame's index if the recording has no times.
        has_index_time: `time` is an index, because the frame is from a recording without times.
        pose: (4, 4) world_from_sensor, if known.
        normals: (N, 3) in the sensor frame, if known.
        stamps: (N,) the time of each point, in any unit, if known.
        fields: (N,) structured: every column of a cloud as it was stored, if it came from a file.
        scanners: (N,) the index of the scanner that measured each point, if there are several.
        mounts: (K, 4, 4) from each scanner's frame to the first scanner's.
        name: The stem of the frame's files.
        depth: (H, W) float32 metres along z, with 0 for no reading. The argument is in `depth_scale`
            units per metre: by default 1 for floats and 1000 for integers. 65535 also means no reading.
        colour: (H, W, 3) uint8 RGB, not OpenCV's BGR, registered to the depth. It may be grey, or have alpha.
        intrinsics: May be given as (fx, fy, cx, cy) or as a 3x3 matrix.

    Arrays are copied, so a driver may reuse its buffers. `copy=False` shares them where possible.
    """

    def __init__(
        self,
        points: ArrayLike | None = None,
        time: float | None = None,
        pose: ArrayLike | None = None,
        normals: Normals | None = None,
        name: str = "",
        *,
        stamps: ArrayLike | None = None,
        fields: Records | None = None,
        scanners: IntArray | None = None,
        mounts: Poses | None = None,
        depth: ArrayLike | None = None,
        colour: ArrayLike | None = None,
        intrinsics: ArrayLike | None = None,
        depth_scale: float | None = None,
        copy: bool = True,
    ) -> None:
        if points is None and depth is None:
            raise MovesiftError("Frame: both points and depth are None. Give one of them.")
        if (points is not None and depth is not None) or (depth is None) != (intrinsics is None):
            raise MovesiftError("Frame: give either points, or depth and intrinsics=(fx, fy, cx, cy).")
        if time is not None and (np.ndim(time) or not isinstance(time, SupportsFloat)):
            raise MovesiftError(
                f"Frame: time is of type {type(time).__name__}. "
                "Give seconds, and pass all arguments after points by name."
            )
        if copy:
            points, normals, stamps, colour = map(_copy_optional, (points, normals, stamps, colour))
            fields, scanners, mounts = map(_copy_optional, (fields, scanners, mounts))
        self.time = copy_scalar(time)
        self.has_index_time = False
        self.name = name
        self.normals = normals
        self.fields = fields
        self.scanners = scanners
        self.mounts = mounts
        self.pose = None if pose is None else validate_poses(np.asarray(pose)[None], "pose")[0]
        self.intrinsics = None if intrinsics is None else parse_intrinsics(intrinsics)
        self.depth = None if depth is None else convert_depth_to_metres(np.asarray(depth), depth_scale)
        self.colour: ColourImage | None = None
        if colour is not None and self.depth is not None:
            self.colour = _convert_to_rgb(np.asarray(colour), self.depth.shape)
        if self.depth is not None and self.intrinsics is not None:
            self.intrinsics.require_image_size(self.depth.shape[::-1], "intrinsics")
        if points is not None:
            self.points = validate_vectors(points, "points")
        self.stamps = None if stamps is None else np.asarray(stamps)
        if self.stamps is not None and self.stamps.shape != (len(self.points),):
            raise MovesiftError("stamps: give one time for each point.")

    @cached_property
    def points(self) -> Points:
        """(H * W, 3) the back-projected depth image. A point cloud sets this attribute directly."""
        assert self.depth is not None
        assert self.intrinsics is not None
        return self.intrinsics.backproject_image(self.depth).reshape(-1, 3)

    def get_appearance(self, rows: Indices) -> Columns:
        """Return the columns red, green, blue and intensity at `rows`, as far as they exist."""
        if self.colour is not None:
            return name_columns(RGB, self.colour.reshape(-1, 3).take(rows, axis=0))
        return {} if self.fields is None else extract_appearance(self.fields.take(rows))

    def get_columns(self) -> Columns:
        """Return the coordinates, normals, times and appearance as (N,) columns, by their names in files."""
        normals = {} if self.normals is None else name_columns(NORMAL_FIELDS, self.normals)
        stamps = {} if self.stamps is None else {"time": self.stamps}
        appearance = self.get_appearance(np.arange(len(self.points)))
        return name_columns(XYZ, self.points) | normals | stamps | appearance

    def __repr__(self) -> str:
        size = (
            f"{len(self.points)} points" if self.depth is None else "{1}x{0} pixels".format(*self.depth.shape)
        )
        timestamp = "" if self.time is None else f" at {self.time}"
        return f"<{f'Frame {self.name}'.strip()}{timestamp}: {size}>"


def copy_scalar[Scalar](value: Scalar) -> Scalar:
    """Return the immutable element of a 0-d array, or any other `value` unchanged."""
    return cast(Scalar, value[()]) if isinstance(value, np.ndarray) else value


def copy_metadata(frame: Frame) -> Frame:
    """Return a frame with copies of `time` and `pose`, which shares the other arrays of `frame`."""
    copied = copying.copy(frame)
    copied.time = copy_scalar(frame.time)
    copied.pose = None if frame.pose is None else np.array(frame.pose)
    if frame.depth is not None:  # The cached `points` are stale if `depth` was refilled.
        vars(copied).pop("points", None)
    return copied


def validate_point_attributes(frame: Frame) -> None:
    """Reject `normals`, `stamps`, `scanners` or `mounts` of the wrong type or shape in a point cloud."""
    if frame.depth is not None:
        return
    point_count = len(frame.points)
    scanner_count = 1 if frame.mounts is None else max(len(np.atleast_1d(frame.mounts)), 1)
    for name, shape, dtype_kinds, description in (
        ("normals", (point_count, 3), "fiu", "numbers"),
        ("stamps", (point_count,), "fiubmM", "times"),
        ("scanners", (point_count,), "fiub", "scanner indices"),
        ("mounts", (scanner_count, 4, 4), "fiu", "poses"),
    ):
        values = getattr(frame, name)
        is_array = isinstance(values, np.ndarray)
        if values is not None and not (
            is_array and values.shape == shape and values.dtype.kind in dtype_kinds
        ):
            actual = f"{values.dtype} {values.shape}" if is_array else type(values).__name__
            raise MovesiftError(f"{name}: got {actual}. Give an array of {description} with shape {shape}.")


def validate_vectors(values: ArrayLike, source: str) -> FloatArray:
    """Return `values` as (N, 3) float32 or float64, without a copy if possible. Errors name `source`."""
    array = np.asarray(values)
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "fiu":
        raise MovesiftError(
            f"{source}: got {array.dtype} {array.shape}. Give only x, y and z, in shape (N, 3)."
        )
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def compute_median_depth(frame: Frame) -> float | None:
    """Return the median of a subsample of the depth readings in metres, or None if there are none."""
    if frame.depth is None:
        return None
    subsample = frame.depth[::4, ::4]
    readings = subsample[subsample > 0]
    return float(np.median(readings)) if len(readings) else None


def check_depth_unit(frame: Frame) -> bool:
    """Raise if the median depth is implausible in metres. Return whether there were readings to check."""
    median_depth = compute_median_depth(frame)
    if median_depth and not MIN_MEDIAN_DEPTH_M < median_depth < MAX_MEDIAN_DEPTH_M:
        raise MovesiftError(
            f"{frame.name or 'depth'}: the median depth is {median_depth:.3g} m, outside the range "
            f"{MIN_MEDIAN_DEPTH_M} to {MAX_MEDIAN_DEPTH_M} m. "
            "Give the depth scale (--depth-scale, depth_scale=) in units per metre, such as 1000."
        )
    return bool(median_depth)


def require_increasing_time(time: float, previous_time: float | None) -> None:
    """Raise unless the `time` of a live frame is finite and later than `previous_time`."""
    if not np.isfinite(time) or (previous_time is not None and time <= previous_time):
        raise MovesiftError(
            f"frame at {time}: not later than the previous frame, at {previous_time}. Times must increase."
        )


def find_valid_rows(points: Points) -> BoolArray:
    """Return the (N,) mask of the (N, 3) points that are finite, not zero and not placeholders."""
    with np.errstate(all="ignore"):
        l1_norms = np.abs(points[:, 0], dtype=float) + np.abs(points[:, 1]) + np.abs(points[:, 2])
    return (l1_norms > 0) & (l1_norms < MAX_COORDINATE)


def convert_depth_to_metres(depth: AnyArray, scale: float | None) -> DepthImage:
    """Return (H, W) float32 metres, with 0 for no reading, from `depth` in `scale` units per metre."""
    if depth.ndim != 2 or depth.dtype.kind not in "fiu" or depth.itemsize < 2:
        raise MovesiftError(
            f"depth: expected (H, W) floats in metres or 16-bit integers, got {depth.dtype} {depth.shape}."
        )
    if scale is not None and not 0 < scale < np.inf:
        raise MovesiftError(f"depth scale is {scale}. Give the units per metre, such as 1000.")
    metres_per_unit = 1 / (scale or (1 if depth.dtype.kind == "f" else MILLIMETRES_PER_METRE))
    with np.errstate(all="ignore"):
        metres: DepthImage = np.multiply(depth, metres_per_unit, dtype=np.float32, order="C")
    if depth.dtype.kind != "u" or depth.max(initial=0) >= _SATURATED_DEPTH:
        metres[~((depth > 0) & (depth < np.float32(_SATURATED_DEPTH)))] = 0
    return metres


def _copy_optional(values: ArrayLike | None) -> AnyArray | None:
    return None if values is None else np.array(values, order="C")


def _convert_to_rgb(colour: AnyArray, shape: tuple[int, ...]) -> ColourImage:
    if colour.dtype != np.uint8 or colour.shape not in (shape, (*shape, 3), (*shape, 4)):
        raise MovesiftError(
            f"colour: expected uint8 of the depth's size {shape}, got {colour.dtype} {colour.shape}."
        )
    return np.ascontiguousarray(np.dstack([colour] * 3) if colour.ndim == 2 else colour[..., :3])

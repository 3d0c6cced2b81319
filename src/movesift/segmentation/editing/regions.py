"""The region of space that an edit covers, in the local frame."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from movesift.geometry.points import find_rows_in_box
from movesift.geometry.poses import invert_pose, make_level_pose, transform_points, transform_points_f32
from movesift.geometry.voxels import compute_voxel_keys, find_voxels, index_voxels
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Points, Pose, Times, Vector
from movesift.runtime.jit import kernel
from movesift.segmentation.editing.config import EditingConfig
from movesift.segmentation.editing.edits import Answer, Box, Brush, Lasso, Voxels

_LASSO_MARGIN_FRACTION = 0.01
_MIN_LASSO_MARGIN_RAD = 1e-3


class Region(NamedTuple):
    """A bounding box, and an exact test for the (N, 3) float32 points inside that box."""

    min_corner: Vector
    max_corner: Vector
    contains: Callable[[Points], BoolArray]
    half_spaces: FloatArray | None = (
        None  # (4, 4) planes that bound it in place of the box; inside is positive.
    )

    def find_candidate_rows(self, points: Points) -> Indices:
        """Return a superset of the rows of (N, 3) float32 points that `contains` accepts."""
        if self.half_spaces is None:
            return find_rows_in_box(points, self.min_corner, self.max_corner)
        is_inside = np.empty(len(points), bool)
        _mark_points_in_half_spaces(points.ravel(), self.half_spaces.astype(np.float32).ravel(), is_inside)
        return np.flatnonzero(is_inside)


UNBOUNDED_REGION = Region(np.full(3, -np.inf), np.full(3, np.inf), lambda points: np.ones(len(points), bool))


class VoxelRegion:
    """The region of a `Voxels` edit, which varies over time.

    Attributes:
        bounds: Its bounding box over all times.
        time_range: The first and the last time of any voxel.
    """

    def __init__(self, edit: Voxels, world_from_local: Pose, frame_times: Times) -> None:
        voxels = np.array(edit.voxels)
        local_from_grid = invert_pose(world_from_local) @ np.vstack([edit.grid, (0, 0, 0, 1)])
        self._grid_from_local = np.linalg.inv(local_from_grid)
        self._frame_times = frame_times
        centres = voxels[:, :3] + 0.5
        self._table, _, first_rows = index_voxels(compute_voxel_keys(centres.astype(np.float32, "C"), 1))
        # The last entry is for the points outside all voxels.
        self._first_times = np.append(voxels[first_rows, 3], np.inf)
        self._last_times = np.append(voxels[first_rows, 4], -np.inf)
        self.time_range = float(self._first_times.min()), float(self._last_times.max())
        centres = transform_points(local_from_grid, centres)
        padding = np.abs(local_from_grid[:3, :3]).sum(axis=1)
        self.bounds = UNBOUNDED_REGION._replace(
            min_corner=centres.min(axis=0) - padding, max_corner=centres.max(axis=0) + padding
        )

    def contains(self, points: Points, frame_indices: Indices | int) -> BoolArray:
        """Return which of (N, 3) local points lie in a voxel at the time of their frame."""
        grid_points = transform_points(self._grid_from_local, points).astype(np.float32, "C")
        voxel_indices = find_voxels(self._table, compute_voxel_keys(grid_points, 1))
        times = self._frame_times[frame_indices]
        return (self._first_times[voxel_indices] <= times) & (times <= self._last_times[voxel_indices])


def build_edit_region(
    edit: Brush | Box | Lasso | Answer, world_from_local: Pose, config: EditingConfig
) -> Region:
    """Return the region of an edit, whose coordinates are in the world frame."""
    local_from_world = invert_pose(world_from_local)
    match edit:
        case Box():
            min_corner, max_corner = np.sort([edit.low, edit.high], axis=0)
            world_corners = np.array(list(product(*zip(min_corner, max_corner, strict=True))))
            corners = transform_points(local_from_world, world_corners)
            contains = partial(_is_in_world_box, world_from_local, min_corner, max_corner)
            return Region(corners.min(axis=0), corners.max(axis=0), contains)
        case Lasso():
            viewpoint = transform_points(local_from_world, np.array([edit.eye]))[0]
            outline = transform_points(local_from_world, np.array(edit.outline))
            return _build_lasso_region(viewpoint, outline, config.lasso_mask_size_px)
        case Brush():
            return _build_sphere_region(
                transform_points_f32(local_from_world, np.array(edit.path)), edit.radius
            )
        case Answer():
            centres = transform_points_f32(local_from_world, np.array([edit.point]))
            return _build_sphere_region(centres, edit.radius)


def is_within_radius(centres: Points, radius: float, points: Points) -> BoolArray:
    """Return which of the (N, 3) float32 points are within `radius` of any of the (K, 3) float32 centres."""
    is_inside = np.zeros(len(points), bool)
    _mark_points_in_spheres(points, centres, np.float32(radius**2), is_inside)
    return is_inside


def _build_sphere_region(centres: Points, radius: float) -> Region:
    contains = partial(is_within_radius, centres, radius)
    return Region(centres.min(axis=0) - radius, centres.max(axis=0) + radius, contains)


def _is_in_world_box(
    world_from_local: Pose, min_corner: Vector, max_corner: Vector, points: Points
) -> BoolArray:
    axes = zip(transform_points(world_from_local, points).T, min_corner, max_corner, strict=True)
    return np.logical_and.reduce([(values >= low) & (values <= high) for values, low, high in axes])


def _build_lasso_region(viewpoint: Vector, outline: Points, mask_size: int) -> Region:
    """Rasterise the outline in a pinhole camera at `viewpoint` that faces it, and look points up there."""
    rays = (outline - viewpoint) / (np.linalg.norm(outline - viewpoint, axis=1, keepdims=True) + 1e-30)
    optical_axis = rays.mean(axis=0) + 1e-12
    camera_from_local = invert_pose(make_level_pose(viewpoint, optical_axis / np.linalg.norm(optical_axis)))

    def project_points(points: Points) -> tuple[FloatArray, FloatArray, BoolArray]:
        x, y, z = transform_points(camera_from_local, points).T
        depths = np.maximum(z, 1e-9)
        return x / depths, y / depths, z > 0

    polygon = np.array(project_points(outline)[:2])
    origin = polygon.min(axis=1)
    scale = (mask_size - 2) / (np.ptp(polygon, axis=1) + 1e-12)
    image = Image.new("1", (mask_size, mask_size))
    ImageDraw.Draw(image).polygon(((polygon.T - origin) * scale + 1).ravel().tolist(), fill=1)
    mask = np.array(image)
    mask[[0, -1]] = mask[:, [0, -1]] = False  # Points outside the image are clamped to this border.

    def is_in_outline(points: Points) -> BoolArray:
        u, v, is_in_front = project_points(points)
        columns, rows = (
            np.clip((coordinates - origin[axis]) * scale[axis] + 1, 0, mask_size - 1).astype(np.intp)
            for axis, coordinates in enumerate((u, v))
        )
        return is_in_front & mask[rows, columns]

    # The pyramid around the outline, with a margin for rounding
    x_plane, y_plane, z_plane = camera_from_local[:3]
    margins = _LASSO_MARGIN_FRACTION * np.ptp(polygon, axis=1) + _MIN_LASSO_MARGIN_RAD
    (left, top), (right, bottom) = origin - margins, polygon.max(axis=1) + margins
    planes = [
        x_plane - left * z_plane,
        right * z_plane - x_plane,
        y_plane - top * z_plane,
        bottom * z_plane - y_plane,
    ]
    return UNBOUNDED_REGION._replace(contains=is_in_outline, half_spaces=np.array(planes))


@kernel
def _mark_points_in_half_spaces(coordinates: FloatArray, planes: FloatArray, is_inside: BoolArray) -> None:
    ax, ay, az, at, bx, by, bz, bt, cx, cy, cz, ct, dx, dy, dz, dt = planes
    for i in range(len(is_inside)):
        x, y, z = coordinates[3 * i], coordinates[3 * i + 1], coordinates[3 * i + 2]
        first = min(ax * x + ay * y + az * z + at, bx * x + by * y + bz * z + bt)
        is_inside[i] = min(first, cx * x + cy * y + cz * z + ct, dx * x + dy * y + dz * z + dt) >= 0


@kernel
def _mark_points_in_spheres(
    points: Points, centres: Points, squared_radius: np.float32, is_inside: BoolArray
) -> None:
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for k in range(len(centres)):
            squared_distance = (centres[k, 0] - x) ** 2 + (centres[k, 1] - y) ** 2 + (centres[k, 2] - z) ** 2
            if squared_distance <= squared_radius:
                is_inside[i] = True
                break

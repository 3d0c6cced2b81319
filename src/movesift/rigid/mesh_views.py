"""Selecting and cropping the frames from which a body's mesh is fused."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from movesift.core.frame import Frame
from movesift.core.recording import Recording
from movesift.geometry.camera import Intrinsics
from movesift.rigid.config import MeshConfig
from movesift.rigid.frame_selection import find_constrained_frames, select_spread_poses
from movesift.rigid.tracker import TrackingResult
from movesift.runtime.arrays import (
    BodyId,
    BoolArray,
    ColourImage,
    DepthImage,
    FloatArray,
    LabelImage,
    Points,
    Pose,
)
from movesift.runtime.jit import kernel

GREY = 160  # The colour of a video without one


class BodyView(NamedTuple):
    """The part of a frame around one body."""

    camera_from_body: Pose
    intrinsics: Intrinsics
    depth: DepthImage
    colour: ColourImage
    is_body: BoolArray  # (H, W)
    # (H, W) distance to the tangent plane per unit of depth difference: about the cosine of incidence
    slant_factors: FloatArray

    def compute_points(self) -> Points:
        """Return the (N, 3) points of the body's pixels, in the camera frame."""
        rows, columns = np.nonzero(self.is_body)
        return self.intrinsics.backproject_pixels(rows, columns, self.depth[rows, columns])


def load_views(
    recording: Recording,
    frames: Sequence[TrackingResult],
    masks: Sequence[LabelImage],
    body_id: BodyId,
    config: MeshConfig,
) -> list[BodyView]:
    """Return at most `max_view_count` views of a body, from frames that constrain its pose."""
    indices = find_constrained_frames(frames, body_id, config.selection).tolist()
    poses = np.array([frames[index].in_camera(body_id) for index in indices])
    views = (
        _crop_view(recording[indices[row]], masks[indices[row]], body_id, poses[row], config)
        for row in select_spread_poses(poses, config.max_view_count, config.selection)
    )
    return [view for view in views if view]


def _crop_view(
    frame: Frame, mask: LabelImage, body_id: BodyId, camera_from_body: Pose, config: MeshConfig
) -> BodyView | None:
    """Return the body's surroundings, subsampled to about `max_body_pixel_count`. None if it has no pixel."""
    assert frame.depth is not None
    assert frame.intrinsics is not None
    is_body = mask == body_id
    stride = int(np.sqrt(np.count_nonzero(is_body) / config.max_body_pixel_count)) + 1
    rows, columns = (np.flatnonzero(is_body.any(axis=axis)) for axis in (1, 0))
    if not len(rows):
        return None
    margin = int(config.crop_margin_fraction * min(np.ptp(rows), np.ptp(columns))) + 2 * stride
    top, left = max(rows[0] - margin, 0), max(columns[0] - margin, 0)
    window = np.s_[top : rows[-1] + margin : stride, left : columns[-1] + margin : stride]
    depth = np.array(frame.depth[window], np.float32)
    fx, fy, cx, cy = frame.intrinsics
    intrinsics = Intrinsics(fx / stride, fy / stride, float(cx - left) / stride, float(cy - top) / stride)
    colour = (
        np.full((*depth.shape, 3), GREY, np.uint8) if frame.colour is None else frame.colour[window].copy()
    )
    max_relative_step = config.max_depth_slope / intrinsics.fx
    depth[1:-1, 1:-1] *= ~_find_flying_pixels(depth, max_relative_step)
    is_body = is_body[window] & (depth > 0)
    if not is_body.any():
        return None
    slant_factors = np.zeros_like(depth)
    _compute_slant_factors(
        depth, is_body, np.array(intrinsics), config.normal_radius_px, max_relative_step, slant_factors
    )
    return BodyView(camera_from_body, intrinsics, depth, colour, is_body, slant_factors)


def _find_flying_pixels(depth: DepthImage, max_relative_step: float) -> BoolArray:
    """Return (H - 2, W - 2) whether a pixel is far from both of its neighbours along a row or a column."""
    centre = depth[1:-1, 1:-1]
    above, below, left, right = (
        np.abs(neighbour - centre) > max_relative_step * centre
        for neighbour in (depth[:-2, 1:-1], depth[2:, 1:-1], depth[1:-1, :-2], depth[1:-1, 2:])
    )
    return (above & below) | (left & right)


@kernel
def _compute_slant_factors(
    depth: DepthImage,
    is_body: BoolArray,
    intrinsics: FloatArray,
    radius: int,
    max_relative_step: float,
    factors: FloatArray,
) -> None:
    """The normal is from differences over up to `radius` pixels to either side, on the same surface."""
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    height, width = depth.shape
    for row in range(height):
        for column in range(width):
            if not is_body[row, column]:
                continue
            top, bottom, left, right = row, row, column, column
            z = depth[row, column]
            step = max_relative_step * z
            for _ in range(radius):
                top -= (
                    top > 0
                    and is_body[top - 1, column]
                    and abs(depth[top - 1, column] - depth[top, column]) < step
                )
                bottom += (
                    bottom < height - 1
                    and is_body[bottom + 1, column]
                    and abs(depth[bottom + 1, column] - depth[bottom, column]) < step
                )
                left -= (
                    left > 0
                    and is_body[row, left - 1]
                    and abs(depth[row, left - 1] - depth[row, left]) < step
                )
                right += (
                    right < width - 1
                    and is_body[row, right + 1]
                    and abs(depth[row, right + 1] - depth[row, right]) < step
                )
            slope_x = (depth[row, right] - depth[row, left]) / (max(right - left, 1) * z)
            slope_y = (depth[bottom, column] - depth[top, column]) / (max(bottom - top, 1) * z)
            normal_z = 1 + slope_x * (column - cx) + slope_y * (row - cy)
            factors[row, column] = 1 / np.sqrt((slope_x * fx) ** 2 + (slope_y * fy) ** 2 + normal_z**2)

"""Estimation and rectification of a rolling shutter, and of the lag between depth and colour.

While the camera rotates, either distorts the static world by more than a slow body moves. Bodies are aligned
with the unrectified frame, since they may rotate with the camera.

Throughout, `delays` is (2,) in frame periods: the readout time from the first row to the last, and the lag
from depth to colour. An angular velocity is (3,), of the world in the camera frame, in radians per frame.
"""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import float32 as f32

from movesift.geometry.poses import make_skew_matrix, pose_to_twist, twist_to_pose
from movesift.rigid.registration.config import DEFAULT_ROLLING_SHUTTER_CONFIG, RollingShutterConfig
from movesift.rigid.registration.pyramid import (
    CHANNEL_COUNT,
    CHROMA_CHANNEL,
    DEPTH_CHANNEL,
    LUMINANCE_CHANNEL,
    NORMAL_CHANNEL,
    PyramidLevel,
    RgbdPyramid,
)
from movesift.runtime.arrays import FloatArray, Indices, Pose, Vector
from movesift.runtime.executors import submit_background
from movesift.runtime.jit import BLOCK_LENGTH, define_block, inline, kernel

_PROBE_OFFSETS = np.array([[0, 0], [-1, 0], [0, -1], [1, 0], [0, 1]])

type Block = Any  # A record from `_allocate_block`

_allocate_block = define_block(
    f4="x depth_scale dx dy "  # A pixel's ray, its change in depth, and the source's offset from that ray
    "s t",  # Bilinear weights of the colour source
    i4="depth_source colour_corner colour_source",  # Flat pixel indices. The first is -1 outside the image.
)


@dataclass
class RollingShutterEstimator:
    """Estimates `delays` by Newton steps on the residual of aligning pairs of rectified frames."""

    delays: FloatArray = field(default_factory=lambda: np.zeros(2))
    config: RollingShutterConfig = DEFAULT_ROLLING_SHUTTER_CONFIG

    def __post_init__(self) -> None:
        self._curvatures = np.full(2, self.config.prior_curvature)
        self._measurement_count = 0
        self._pending_residuals: Future[list[float]] | None = None

    @property
    def has_significant_delays(self) -> bool:
        """Whether the delays have been measured often enough, and are long enough to matter."""
        return self._measurement_count >= self.config.min_measurement_count and bool(
            np.abs(self.delays).max() > self.config.min_significant_delay_frames
        )

    def is_informative_pair(
        self, angular_velocity: Vector, other_angular_velocity: Vector, focal_length_px: float
    ) -> bool:
        """Return whether two frames differ enough in distortion, and another measurement is needed."""
        flow_difference = np.linalg.norm(angular_velocity - other_angular_velocity) * focal_length_px
        return bool(
            flow_difference > self.config.min_flow_difference_px_per_frame
            and self._measurement_count < self.config.max_measurement_count
        )

    def start_measurement(self, compute_residual: Callable[[FloatArray], float]) -> None:
        """Evaluate `compute_residual` around the current delays, in the background, for `update_delays`."""
        probes = self.delays + self.config.probe_step_frames * _PROBE_OFFSETS
        self._pending_residuals = submit_background(list, map(compute_residual, probes))

    def update_delays(self) -> None:
        """Fit a parabola along each delay to any pending measurement, and step towards its minimum."""
        if self._pending_residuals is None:
            return
        residuals = np.array(self._pending_residuals.result())
        self._pending_residuals = None
        self._measurement_count += 1

        centre, lower, upper = residuals[0], residuals[1:3], residuals[3:]
        step = self.config.probe_step_frames
        slopes = (upper - lower) / (2 * step)
        curvatures = np.maximum((upper + lower - 2 * centre) / step**2, np.abs(slopes))
        self._curvatures = self.config.curvature_decay * self._curvatures + curvatures
        self.delays = np.clip(self.delays - slopes / self._curvatures, (0, -1), 1)


def compute_apparent_rotation(motion: Pose, scene_centre: Vector) -> Vector:
    """Return the rotation vector that moves the image about as the world's (4, 4) `motion` does.

    A translation distorts the image too. And the rotation alone is noisy, since a registration may trade it
    for a translation. The image's motion at `scene_centre`, in the camera frame, has neither fault.
    """
    twist = pose_to_twist(motion, np.zeros(3))
    return twist[:3] + make_skew_matrix(scene_centre) @ twist[3:] / (scene_centre @ scene_centre)


def extrapolate_to_timestamp(camera_from_world: Pose, angular_velocity: Vector, delays: FloatArray) -> Pose:
    """Return the (4, 4) camera_from_world at a frame's timestamp, given that at its middle row.

    A driver stamps a frame when it has the last row of both images.
    """
    readout_time, colour_lag = delays
    interval = readout_time / 2 + max(colour_lag, 0)
    return twist_to_pose(np.append(interval * angular_velocity, [0, 0, 0]), np.zeros(3)) @ camera_from_world


def rectify_rolling_shutter(
    pyramid: RgbdPyramid,
    angular_velocity: Vector,
    delays: FloatArray,
    *,
    always: bool = False,
    finest_level: int = 0,
    config: RollingShutterConfig = DEFAULT_ROLLING_SHUTTER_CONFIG,
) -> tuple[RgbdPyramid, Indices | None]:
    """Resample a pyramid as if every pixel had been exposed with the middle row of the depth image.

    Args:
        always: Resample even if the distortion is negligible.
        finest_level: Levels below this index are left unchanged.

    Returns:
        The rectified pyramid, and the (H, W) flat index of each pixel's source at `finest_level`. If the
        distortion is negligible, `pyramid` itself and None.
    """
    readout_time, colour_lag = delays
    max_rotation = np.linalg.norm(angular_velocity) * (readout_time / 2 + abs(colour_lag))
    if not always and max_rotation * pyramid.levels[0].intrinsics.fx < config.min_distortion_px:
        return pyramid, None
    levels = pyramid.levels[:finest_level]
    source_maps = []
    for pixels, intrinsics in pyramid.levels[finest_level:]:
        rectified = np.empty_like(pixels)
        source_map = np.empty(pixels.shape[:2], np.intp)
        _rectify_level(
            pixels.reshape(-1, CHANNEL_COUNT),
            np.array([*intrinsics, *angular_velocity, readout_time, colour_lag], f32),
            f32(config.min_incidence),
            _allocate_block(),
            rectified.reshape(-1, CHANNEL_COUNT),
            source_map,
        )
        levels.append(PyramidLevel(rectified, intrinsics))
        source_maps.append(source_map)
    return pyramid._replace(levels=levels), source_maps[0]


@kernel
def _rectify_level(
    pixels: FloatArray,
    parameters: FloatArray,
    min_incidence: f32,
    block: Block,
    rectified: FloatArray,
    source_map: Indices,
) -> None:
    """Fill `rectified` and `source_map`. Both images are flattened to (H * W, CHANNEL_COUNT)."""
    fx, fy, cx, cy, wx, wy, wz, readout_time, colour_lag = parameters
    height, width = source_map.shape
    for row in range(height):
        y = (f32(row) - cy) / fy
        delay = readout_time * (f32(row / height) - f32(0.5))
        for start in range(0, width, BLOCK_LENGTH):
            count = min(width - start, BLOCK_LENGTH)
            for k in range(count):
                x = (f32(np.int32(start + k)) - cx) / fx
                depth_rate = wx * y - wy * x
                flow_u, flow_v = fx * (wy - wz * y - x * depth_rate), fy * (wz * x - wx - y * depth_rate)
                u = f32(np.int32(start + k)) + delay * flow_u + f32(0.5)
                v = f32(row) + delay * flow_v + f32(0.5)
                in_image = (u >= 0) & (u < f32(width)) & (v >= 0) & (v < f32(height))
                block.depth_source[k] = _get_flat_index(u, v, width) if in_image else np.int32(-1)
                block.x[k] = x
                block.depth_scale[k] = f32(1) - delay * depth_rate
                block.dx[k] = (np.floor(u) + f32(0.5) - u) / fx
                block.dy[k] = (np.floor(v) + f32(0.5) - v) / fy
                u = min(max(u + colour_lag * flow_u - f32(0.5), f32(0)), f32(width - 1.001))
                v = min(max(v + colour_lag * flow_v - f32(0.5), f32(0)), f32(height - 1.001))
                block.colour_corner[k] = _get_flat_index(u, v, width)
                block.colour_source[k] = _get_flat_index(u + f32(0.5), v + f32(0.5), width)
                block.s[k], block.t[k] = u - np.floor(u), v - np.floor(v)
            _resample_block(
                pixels, block, count, y, min_incidence, rectified, source_map[row], row * width + start, start
            )


@inline
def _get_flat_index(u: f32, v: f32, width: int) -> np.int32:
    return np.int32(np.floor(v) * f32(width) + np.floor(u))


@inline
def _interpolate_luminance(pixels: FloatArray, index: int, fraction: f32) -> f32:
    left, right = pixels[np.uint32(index), LUMINANCE_CHANNEL], pixels[np.uint32(index + 1), LUMINANCE_CHANNEL]
    return f32(left + fraction * (right - left))


@inline
def _resample_block(
    pixels: FloatArray,
    block: Block,
    count: int,
    y: f32,
    min_incidence: f32,
    rectified: FloatArray,
    source_row: Indices,
    first_pixel: int,
    first_column: int,
) -> None:
    """Copy the block's source pixels. Depth follows its tangent plane, and luminance is interpolated."""
    for k in range(count):
        target, source = np.uint32(first_pixel + k), np.uint32(max(block.depth_source[k], 0))
        source_row[np.uint32(first_column + k)] = source
        valid = f32(block.depth_source[k] >= 0)
        nx = pixels[source, NORMAL_CHANNEL]
        ny = pixels[source, NORMAL_CHANNEL + 1]
        nz = pixels[source, NORMAL_CHANNEL + 2]
        slant = (nx * block.dx[k] + ny * block.dy[k]) / min(nx * block.x[k] + ny * y + nz, -min_incidence)
        depth = valid * pixels[source, DEPTH_CHANNEL] * (block.depth_scale[k] + slant)
        rectified[target, DEPTH_CHANNEL] = depth
        rectified[target, NORMAL_CHANNEL] = nx
        rectified[target, NORMAL_CHANNEL + 1] = ny
        rectified[target, NORMAL_CHANNEL + 2] = nz
        upper = _interpolate_luminance(pixels, block.colour_corner[k], block.s[k])
        lower = _interpolate_luminance(pixels, block.colour_corner[k] + len(source_row), block.s[k])
        rectified[target, LUMINANCE_CHANNEL] = valid * (upper + block.t[k] * (lower - upper))
        for channel in range(CHROMA_CHANNEL, CHANNEL_COUNT):
            rectified[target, channel] = valid * pixels[np.uint32(block.colour_source[k]), channel]

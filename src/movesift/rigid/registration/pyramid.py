"""An RGB-D frame as a pyramid of images whose pixels hold depth, a normal and colour.

Filters work on inverse depth, in which a plane is linear and a triangulating sensor's noise is uniform.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from movesift.geometry.camera import Intrinsics
from movesift.rigid.registration.config import DEFAULT_PYRAMID_CONFIG, PyramidConfig
from movesift.runtime.arrays import AnyArray, BoolArray, ColourImage, DepthImage, FloatArray, IntArray, Vector
from movesift.runtime.jit import inline, kernel
from movesift.runtime.ownership import view_read_only

DEPTH_CHANNEL = 0  # Metres along z; 0 is no reading
NORMAL_CHANNEL = 1  # The first of three: a unit normal that faces the camera
LUMINANCE_CHANNEL = 4  # In [0, 1]
CHROMA_CHANNEL = 5  # The first of two: red-green and blue-yellow
GRADIENT_CHANNEL = 7  # Magnitude of the luminance gradient, per pixel
CHANNEL_COUNT = 8

_PADDING = 2  # Pixels: the radius of the largest filter

type PixelImage = FloatArray  # (H, W, CHANNEL_COUNT) float32


class PyramidLevel(NamedTuple):
    """The image at one resolution."""

    pixels: PixelImage
    intrinsics: Intrinsics


class RgbdPyramid(NamedTuple):
    """Levels of halving resolution. Level 0 has about 320x240 pixels, whatever the size of the frame."""

    levels: list[PyramidLevel]
    downscale_factor: int  # Frame pixels across one pixel of level 0
    depth_noise: float  # Metres at a depth of 1 m. It grows with the square of the depth.
    has_colour: bool
    exclusion_mask: BoolArray | None = None  # (H, W) at level 0: pixels of neither a body nor the world
    depth_noise_floor: float = 0.0  # Metres. Added to that noise at any depth.
    peak_speed_px: float = np.inf  # The image's recent peak speed per frame, which blurs and delays colour


class _SurfaceTolerance(NamedTuple):
    """Adjacent pixels are on one surface if their inverse depths w differ by less than slope * w + margin."""

    slope: f32
    filter_margin: f32
    normal_margin: f32


def build_pyramid(
    depth: DepthImage,
    colour: ColourImage | None,
    intrinsics: Intrinsics,
    config: PyramidConfig = DEFAULT_PYRAMID_CONFIG,
) -> RgbdPyramid:
    """Return the pyramid of an (H, W) float32 depth image in metres and its (H, W, 3) colour image."""
    downscale_factor = 1  # The nearest by ratio. A tie, as for 1280x720, goes to the faster one.
    while downscale_factor * (downscale_factor + 1) * config.working_pixel_count <= depth.size:
        downscale_factor += 1
    height, width = depth.shape[0] // downscale_factor, depth.shape[1] // downscale_factor
    noise = _estimate_depth_noise(depth, 2 * downscale_factor, config)

    colour_planes = np.zeros((3, height, width), f32)
    if colour is not None:
        rows = view_read_only(colour.reshape(len(colour), -1))  # One Numba signature for any input
        column_sums = np.empty(3 * width * downscale_factor, np.uint16)
        _downsample_colour(rows, downscale_factor, column_sums, colour_planes)

    levels: list[PyramidLevel] = []
    step = downscale_factor
    while not levels or min(height, width) >= config.min_level_size_px:
        intrinsics = intrinsics.downscale(step)
        tolerance = _SurfaceTolerance(
            slope=f32(config.max_depth_slope / min(intrinsics.fx, intrinsics.fy)),
            filter_margin=f32(config.filter_noise_ratio * noise),
            normal_margin=f32(config.normal_noise_ratio * noise),
        )
        level = PyramidLevel(np.empty((height, width, CHANNEL_COUNT), f32), intrinsics)
        padded = np.zeros((3, height + 2 * _PADDING, width + 2 * _PADDING), f32)
        scratch = np.empty((5, width), f32)
        level_depth = np.empty((height, width), f32)
        next_planes = np.empty((3, height // 2, width // 2), f32)
        _fill_level(depth, step, colour_planes, tolerance, padded, scratch, level, level_depth, next_planes)
        levels.append(level)
        depth, colour_planes = level_depth, next_planes
        height, width = height // 2, width // 2
        step = 2
    return RgbdPyramid(levels, downscale_factor, noise, colour is not None)


def downsample_image(image: AnyArray, pyramid: RgbdPyramid) -> AnyArray:
    """Return an image of the frame's size, sampled at the pixel centres of level 0."""
    height, width = pyramid.levels[0].pixels.shape[:2]
    centres = slice(pyramid.downscale_factor // 2, None, pyramid.downscale_factor)
    return image[centres, centres][:height, :width].copy()


def find_pixels_in_sphere(level: PyramidLevel, centre: Vector, radius: float) -> BoolArray:
    """Return the (H, W) mask of the pixels within `radius` metres of `centre`, in the camera frame."""
    mask = np.empty(level.pixels.shape[:2], np.bool_)
    _mark_sphere(level.pixels, np.array([*level.intrinsics, *centre, radius], f32), mask)
    return mask


@kernel
def _mark_sphere(pixels: PixelImage, parameters: FloatArray, mask: BoolArray) -> None:
    fx, fy, cx, cy, centre_x, centre_y, centre_z, radius = parameters
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            z = pixels[y, x, DEPTH_CHANNEL]
            dx, dy, dz = (f32(x) - cx) / fx * z - centre_x, (f32(y) - cy) / fy * z - centre_y, z - centre_z
            mask[y, x] = dx * dx + dy * dy + dz * dz < radius * radius


def _estimate_depth_noise(depth: DepthImage, column_step: int, config: PyramidConfig) -> float:
    """Return the noise at 1 m, from the trimmed mean of second differences along a sample of rows."""
    sample = depth[:: len(depth) // config.noise_row_count + 1, ::column_step].copy()
    differences = np.empty(sample.size, f32)
    count = _list_second_differences(sample, differences)
    if count < config.min_noise_sample_count:
        return config.min_depth_noise_m
    inliers = np.sort(differences[:count])[: int(count * config.noise_inlier_fraction)]
    return max(float(inliers.mean()) / config.trimmed_mean_noise_ratio, config.min_depth_noise_m)


@kernel
def _list_second_differences(depth: DepthImage, differences: FloatArray) -> int:
    """List the absolute second differences of inverse depth along each row, and return their count."""
    count = 0
    for y in range(len(depth)):
        for x in range(depth.shape[1] - 2):
            left, middle, right = depth[y, x], depth[y, x + 1], depth[y, x + 2]
            differences[count] = abs(f32(1) / left - f32(2) / middle + f32(1) / right)
            count += min(left, middle, right) > 0
    return count


@kernel
def _downsample_colour(rgb_rows: IntArray, step: int, column_sums: IntArray, planes: FloatArray) -> None:
    """Fill `planes` with luminance and two shadow-invariant chroma values for each block of step x step.

    The coefficients define the colour space, in which body models are stored too.
    """
    scale = f32(1 / (255 * step * step))
    for y in range(planes.shape[1]):
        column_sums[:] = 0
        for row in range(y * step, (y + 1) * step):
            line = rgb_rows[row]
            for i in range(len(column_sums)):
                column_sums[i] += line[i]
        for x in range(planes.shape[2]):
            red = green = blue = f32(0)
            for i in range(x * step, (x + 1) * step):
                red += f32(column_sums[np.uint32(3 * i)])
                green += f32(column_sums[np.uint32(3 * i + 1)])
                blue += f32(column_sums[np.uint32(3 * i + 2)])
            luminance = scale * (f32(0.3) * red + f32(0.5) * green + f32(0.2) * blue)
            chroma_scale = scale / (f32(3) * luminance + f32(0.3))
            planes[0, y, x] = luminance
            planes[1, y, x] = chroma_scale * (red - green)
            planes[2, y, x] = chroma_scale * (blue - f32(0.5) * (red + green))


@kernel
def _fill_level(
    finer_depth: DepthImage,
    step: int,
    colour_planes: FloatArray,
    tolerance: _SurfaceTolerance,
    padded: FloatArray,
    scratch: FloatArray,
    level: PyramidLevel,
    level_depth: DepthImage,
    next_planes: FloatArray,
) -> None:
    """Fill `level`, and the inputs of the next level: `level_depth` and `next_planes`."""
    pixels, intrinsics = level
    slope, filter_margin, normal_margin = tolerance
    _downsample_depth(finer_depth, step, slope, filter_margin, scratch, padded[0])
    _smooth_inverse_depth(padded[0], slope, filter_margin, padded[1])
    _pad_image(colour_planes[0], padded[2])
    _fill_channels(padded, colour_planes, intrinsics, slope, normal_margin, scratch, pixels, level_depth)
    for plane in range(3):
        _halve_image(colour_planes[plane], next_planes[plane])


@inline
def _pad_image(image: FloatArray, padded: FloatArray) -> None:
    """Copy `image` into `padded`, replicating its border."""
    for y in range(len(padded)):
        line, output = image[min(max(y - _PADDING, 0), len(image) - 1)], padded[y]
        for x in range(len(line)):
            output[x + _PADDING] = line[x]
        for x in range(_PADDING):
            output[x], output[-1 - x] = line[0], line[-1]


@inline
def _halve_image(image: FloatArray, halved: FloatArray) -> None:
    for y in range(len(halved)):
        upper, lower, output = image[2 * y], image[2 * y + 1], halved[y]
        for x in range(len(output)):
            output[x] = f32(0.25) * (upper[2 * x] + lower[2 * x] + upper[2 * x + 1] + lower[2 * x + 1])


@inline
def _downsample_depth(
    depth: DepthImage, step: int, slope: f32, margin: f32, scratch: FloatArray, padded: FloatArray
) -> None:
    """Fill `padded` with the mean inverse depth of the nearest surface in each block of step x step."""
    nearest, sums, counts, values = scratch[0], scratch[1], scratch[2], scratch[3]
    for y in range(len(padded) - 2 * _PADDING):
        scratch[:] = 0
        for phase in range(2 * step * step):  # Two passes over the block: the maximum, then the mean
            line = depth[y * step + phase // step % step]
            offset = phase % step
            for x in range(len(values)):
                values[x] = line[np.uint32(x * step + offset)]
            for x in range(len(values)):
                values[x] = f32(1) / values[x] if values[x] > 0 else f32(0)
            if phase < step * step:
                for x in range(len(values)):
                    nearest[x] = max(nearest[x], values[x])
            else:
                for x in range(len(values)):
                    weight = f32((values[x] > nearest[x] * (f32(1) - slope) - margin) & (values[x] > 0))
                    sums[x] += weight * values[x]
                    counts[x] += weight
        output = padded[y + _PADDING, _PADDING:]
        for x in range(len(values)):
            output[x] = sums[x] / max(counts[x], f32(1))


@inline
def _is_connected(centre: f32, neighbour: f32, limit: f32) -> f32:
    """Return 1 if two inverse depths are on one surface, else 0."""
    return f32((abs(neighbour - centre) < limit) & (neighbour > 0))


@inline
def _sum_offsets(centre: f32, first: f32, second: f32, limit: f32) -> f32:
    """Sum the offsets of two opposite neighbours. Both count or neither, so that a slope is not biased."""
    weight = _is_connected(centre, first, limit) * _is_connected(centre, second, limit)
    return weight * (first + second - centre - centre)


@inline
def _smooth_inverse_depth(raw: FloatArray, slope: f32, margin: f32, smoothed: FloatArray) -> None:
    """Apply a 3x3 box filter that preserves discontinuities."""
    for y in range(1, len(raw) - 1):
        above, line, below, output = raw[y - 1], raw[y], raw[y + 1], smoothed[y, 1:]
        for x in range(len(line) - 2):
            centre = line[x + 1]
            limit = centre * slope + margin
            horizontal = _sum_offsets(centre, line[x], line[x + 2], limit)
            vertical = _sum_offsets(centre, above[x + 1], below[x + 1], limit)
            total = horizontal + vertical
            diagonal = _sum_offsets(centre, above[x], below[x + 2], limit)
            antidiagonal = _sum_offsets(centre, above[x + 2], below[x], limit)
            total += diagonal + antidiagonal
            output[x] = centre + total * f32(1 / 9) if centre > 0 else f32(0)


@inline
def _compute_derivative(centre: f32, before: f32, after: f32, limit: f32) -> f32:
    """Return the central difference of neighbours two pixels away; one-sided at a discontinuity."""
    backward, forward = _is_connected(centre, before, limit), _is_connected(centre, after, limit)
    difference = backward * (centre - before) + forward * (after - centre)
    return difference / max(f32(2) * (backward + forward), f32(1))


@inline
def _fill_channels(
    padded: FloatArray,
    colour_planes: FloatArray,
    intrinsics: Intrinsics,
    slope: f32,
    margin: f32,
    scratch: FloatArray,
    pixels: PixelImage,
    depth: DepthImage,
) -> None:
    """Fill `pixels` and `depth` from `padded`: raw inverse depth, smoothed inverse depth and luminance."""
    fx, fy, cx, cy = f32(intrinsics.fx), f32(intrinsics.fy), f32(intrinsics.cx), f32(intrinsics.cy)
    nx, ny, nz, luminance, gradient = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for y in range(len(pixels)):
        above, line, below = padded[1, y], padded[1, y + 2], padded[1, y + 4]
        for x in range(len(nx)):
            centre = line[x + 2]
            limit = f32(2) * centre * slope + margin
            du = _compute_derivative(centre, line[x], line[x + 4], limit)
            dv = _compute_derivative(centre, above[x + 2], below[x + 2], limit)
            a, b, c = fx * du, fy * dv, centre - (f32(x) - cx) * du - (f32(y) - cy) * dv
            scale = f32(-1) / np.sqrt(a * a + b * b + c * c + f32(1e-12))
            nx[x], ny[x], nz[x] = a * scale, b * scale, c * scale
        above, line, below = padded[2, y + 1], padded[2, y + 2], padded[2, y + 3]
        for x in range(len(nx)):
            left, right, up, down = line[x + 1], line[x + 3], above[x + 2], below[x + 2]
            luminance[x] = f32(0.5) * line[x + 2] + f32(0.125) * (left + right + up + down)
            gradient[x] = f32(0.5) * np.sqrt((right - left) ** 2 + (down - up) ** 2)
        raw, output = padded[0, y + 2], pixels[y]
        for x in range(len(nx)):
            output[x, DEPTH_CHANNEL] = depth[y, x] = f32(1) / raw[x + 2] if raw[x + 2] > 0 else f32(0)
            output[x, NORMAL_CHANNEL] = nx[x]
            output[x, NORMAL_CHANNEL + 1] = ny[x]
            output[x, NORMAL_CHANNEL + 2] = nz[x]
            output[x, LUMINANCE_CHANNEL] = luminance[x]
            output[x, GRADIENT_CHANNEL] = gradient[x]
            output[x, CHROMA_CHANNEL] = colour_planes[1, y, x]
            output[x, CHROMA_CHANNEL + 1] = colour_planes[2, y, x]

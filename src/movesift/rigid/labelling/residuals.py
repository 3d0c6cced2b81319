"""The cost of pixel samples against one reference frame: 0 for a match, 1 for a free-space violation."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from movesift.rigid.labelling.calibration import CALIBRATION_CONFIG, calibrate_errors
from movesift.rigid.labelling.surfels import Feature, Features
from movesift.rigid.registration.pyramid import (
    CHROMA_CHANNEL,
    DEPTH_CHANNEL,
    GRADIENT_CHANNEL,
    LUMINANCE_CHANNEL,
    NORMAL_CHANNEL,
    PixelImage,
)
from movesift.runtime.arrays import FloatArray, Indices, LabelImage, TrackId
from movesift.runtime.jit import BLOCK_LENGTH, define_block, inline, kernel

# The reserved values of a track ID image. Bodies have higher IDs.
UNKNOWN_TRACK_ID = -1
NO_DEPTH_TRACK_ID = 0
OUTLIER_TRACK_ID = 1
WORLD_TRACK_ID = 2


class ResidualConfig(NamedTuple):
    """Thresholds of the per-sample cost. A sigma is the expected depth error; luminance is in [0, 1]."""

    occluded_cost: float = 0.3  # Not 0, or a motion could explain a surface by hiding it
    near_miss_cost: float = 0.2  # For a match with a neighbouring pixel, which is common at a depth edge
    other_track_cost: float = 0.15  # For a match with another track's pixel, which keeps labels stable
    # For the world, where the reference has a non-rigid mover. An exact match costs a little less than an
    # outlier, so that a resting limb follows its neighbours. A mover of the same colour just in front is it.
    resting_mover_cost: float = 0.38
    receding_mover_cost: float = 0.6
    max_colour_cost: float = 0.7  # Below 1, because shadows and highlights change colour too
    depth_cost_gain: float = 0.15  # Cost at the depth tolerance. It is low, as noise reaches that far.
    colour_cost_gain: float = 0.4  # Fraction of `max_colour_cost` at the colour tolerance, likewise

    sigma_noise_ratio: float = 0.6  # A sigma's part from sensor noise, which downsampling has reduced
    sigma_footprint_ratio: float = 0.1  # Its part per pixel of misalignment, which remains without noise
    sigma_drift_ratio: float = 0.25  # Its part from the error of the camera's position
    max_drift_px: float = 10  # That error moves a near surface most. More would reach unrelated pixels.
    min_depth_error_ratio: float = 0.15  # Of the z difference. Point-to-plane misses it at grazing angles.
    near_miss_sigmas: float = 3.0  # A neighbouring depth that is closer than this is the same surface.

    luminance_tolerance: float = 0.04  # For sensor noise
    relative_luminance_tolerance: float = 0.12  # For shading, which changes as a surface rotates
    chroma_tolerance: float = 0.07  # For sensor noise, in both chroma channels together
    chroma_gradient_ratio: float = 2.0  # Chroma error per luminance error at an edge, where colours bleed
    free_misalignment_px: float = 0.3  # The part of the misalignment that those tolerances already cover
    luminance_offset: float = 0.02  # Keeps the luminance ratio of dark pixels stable
    # An exposure change is not uniform, so the tolerances grow with |log gain|:
    exposure_luminance_offset: float = 0.1  # that of luminance by the luminance plus this,
    exposure_chroma_tolerance: float = 0.3  # and that of chroma by this.

    # A shadow changes the world's luminance by up to this fraction, without the gradient that texture has.
    shadow_luminance_ratio: float = 0.3
    min_texture_gradient: float = 0.012
    max_shadow_sigmas: float = CALIBRATION_CONFIG.min_tolerance_sigmas  # It does not change the depth.
    # Where the colour has changed by less than this fraction of its tolerance, depth errors are noise.
    unchanged_colour_error: float = 0.06
    unchanged_luminance: float = CALIBRATION_CONFIG.unchanged_luminance  # Even at an edge

    max_recession_ratio: float = 0.15  # Of the depth. A surface farther in front is a true occluder.
    # The same in front of another or an unknown track, whose motion also uncovers what was behind it
    max_uncovered_recession_ratio: float = 0.07
    min_recession_cosine: float = 0.8  # A surface that has receded keeps its normal.


# The kernels read this instance instead of an argument. Numba then folds the values into the vectorised loops
# as constants, and its cache notices a change, because they are defined in the kernels' file.
CONFIG = ResidualConfig()


class _Observation(IntEnum):
    """What the reference frame has at a sample's projection, in increasing order of information."""

    OUTSIDE_IMAGE = 0
    NO_DEPTH = 1
    HAS_DEPTH = 2


class ReferenceView(NamedTuple):
    """An earlier frame at level 0, and the motion that is tested against it."""

    reference_from_current: FloatArray  # (12,) float32: the first three rows of the transform
    camera_parameters: FloatArray  # (8,) float32: intrinsics, depth noise, its floor, misalignment, drift
    pixels: PixelImage
    track_id_image: LabelImage
    candidate_track_id: TrackId  # `UNKNOWN_TRACK_ID` if `track_id_image` was labelled without that track
    is_world: bool = False


type Float32Tuple = tuple[f32, ...]
type Block = Any  # A record from `_allocate_block`

_allocate_block = define_block(
    f4="x y z u v luminance "  # A sample, in the reference camera's frame
    "depth nx ny nz reference_luminance gradient "  # The reference pixel under it
    "depth_error sigma luminance_ratio red_error blue_error "  # Their differences; `depth_error` in sigmas
    "misalignment mismatch_cost cost weight",
    i4="observation track_id is_other_track",
)


def compute_data_costs(
    samples: Features,
    surfel_indices: Indices,
    surfel_count: int,
    current_pixels: PixelImage,
    reference: ReferenceView,
    *,
    use_colour: bool,
    max_tolerance_sigmas: float,
) -> FloatArray:
    """Sum the costs of each surfel's samples against a reference frame.

    Errors are relative to their median, so that blur or drift is not taken for motion.

    Args:
        samples: (N, 9) float32, in the current camera frame.
        surfel_indices: (N,) each sample's surfel.
        current_pixels: The image that the samples are from.
        max_tolerance_sigmas: Upper bound on the calibrated depth tolerance.

    Returns:
        (2, surfel_count) float32: the summed cost, and the number of samples that the reference observes.
    """
    block = _allocate_block()
    errors = np.empty((4, CALIBRATION_CONFIG.sample_count), f32)
    count = _list_calibration_errors(samples, reference, block, errors)
    tolerance, unchanged_tolerance, gain = calibrate_errors(errors, count, max_tolerance_sigmas)
    if not (use_colour and reference.is_world):
        unchanged_tolerance = tolerance
    calibration = (f32(tolerance), f32(unchanged_tolerance), f32(use_colour), f32(gain))
    sums = np.zeros((2, surfel_count), f32)
    _accumulate_costs(samples, surfel_indices, current_pixels, reference, calibration, block, sums)
    return sums


@kernel
def _list_calibration_errors(
    samples: Features, reference: ReferenceView, block: Block, errors: FloatArray
) -> int:
    """List the depth error, luminance ratio and luminance of a subsample, and return its size."""
    step = len(samples) // errors.shape[1] + 1
    count = 0
    for start in range(0, len(samples), step * BLOCK_LENGTH):
        for i in range(_load_block(samples, start, step, reference, block)):
            if block.observation[i] == _Observation.HAS_DEPTH.value and not block.is_other_track[i]:
                errors[0, count], errors[1, count] = block.depth_error[i], block.luminance_ratio[i]
                errors[2, count] = block.luminance[i]
                count += 1
    return count


@kernel
def _accumulate_costs(
    samples: Features,
    surfel_indices: Indices,
    current_pixels: PixelImage,
    reference: ReferenceView,
    calibration: Float32Tuple,
    block: Block,
    sums: FloatArray,
) -> None:
    """Add each sample to `sums`. `calibration` is both depth tolerances, the colour weight and the gain."""
    tolerance, unchanged_tolerance, colour_weight, gain = calibration
    exposure_change = abs(np.log(gain))
    is_world = f32(reference.is_world)
    for start in range(0, len(samples), BLOCK_LENGTH):
        # The step is not a literal, for which Numba would compile `_load_block` a second time.
        count = _load_block(samples, start, int(np.intp(1)), reference, block)
        _classify_mismatches(samples, start, count, current_pixels, reference, tolerance, block)
        for i in range(min(count, BLOCK_LENGTH)):
            shadow = is_world * max(f32(1) - block.gradient[i] / f32(CONFIG.min_texture_gradient), f32(0))
            shadow *= f32(block.depth_error[i] < f32(CONFIG.max_shadow_sigmas))
            change, colour_error = _compute_colour_errors(block, i, gain, exposure_change, shadow)
            is_unchanged = (change < f32(CONFIG.unchanged_colour_error)) & (block.is_other_track[i] == 0)
            is_unchanged &= abs(block.luminance_ratio[i] / gain - f32(1)) * block.luminance[i] < f32(
                CONFIG.unchanged_luminance
            )
            depth_error = block.depth_error[i] / (unchanged_tolerance if is_unchanged else tolerance)
            colour_cost = colour_weight * f32(CONFIG.max_colour_cost) * colour_error
            cost = f32(CONFIG.depth_cost_gain) * depth_error * depth_error + colour_cost
            resting_cost = f32(CONFIG.resting_mover_cost) + min(
                cost, f32(CONFIG.receding_mover_cost - CONFIG.resting_mover_cost)
            )
            cost = min(cost + f32(CONFIG.other_track_cost) * f32(block.is_other_track[i]), f32(1))
            # Between one and two tolerances, the cost blends into that of a mismatch.
            mismatch = min(max(depth_error - f32(1), f32(0)), f32(1))
            cost += mismatch * (block.mismatch_cost[i] - cost)
            is_near = block.z[i] - block.depth[i] < f32(CONFIG.max_recession_ratio) * block.z[i]
            is_same_mover = is_world * f32((block.track_id[i] == OUTLIER_TRACK_ID) & is_near)
            receding_cost = (
                f32(CONFIG.receding_mover_cost) - colour_weight * f32(CONFIG.occluded_cost) * change
            )
            mover_cost = resting_cost + mismatch * (receding_cost - resting_cost)
            cost = max(cost, is_same_mover * mover_cost)
            # A pixel without depth may be out of the sensor's range, so only a changed colour is evidence.
            lacks_depth = block.observation[i] == _Observation.NO_DEPTH.value
            colour_only = lacks_depth & (colour_cost > f32(CONFIG.occluded_cost))
            has_depth = block.observation[i] == _Observation.HAS_DEPTH.value
            block.cost[i] = cost if has_depth else colour_cost if colour_only else f32(0)
            block.weight[i] = colour_only | has_depth
        for i in range(count):
            surfel = np.uint32(surfel_indices[np.uint32(start + i)])
            sums[0, surfel] += block.cost[i]
            sums[1, surfel] += block.weight[i]


@inline
def _compute_colour_errors(
    block: Block, i: int, gain: f32, exposure_change: f32, shadow: f32
) -> Float32Tuple:
    """Return the colour difference of sample `i` in [0, 1], and what remains if a `shadow` may explain it."""
    luminance = block.luminance[i]
    edge_error = (block.misalignment[i] - f32(CONFIG.free_misalignment_px)) * block.gradient[i]
    luminance_tolerance = (
        f32(CONFIG.luminance_tolerance)
        + f32(CONFIG.relative_luminance_tolerance) * luminance
        + edge_error
        + exposure_change * (luminance + f32(CONFIG.exposure_luminance_offset))
    )
    relative_change = block.luminance_ratio[i] / gain - f32(1)
    luminance_error = relative_change * (luminance + f32(CONFIG.luminance_offset)) / luminance_tolerance
    chroma_error = (abs(block.red_error[i]) + abs(block.blue_error[i])) / (
        f32(CONFIG.chroma_tolerance)
        + f32(CONFIG.chroma_gradient_ratio) * edge_error
        + f32(CONFIG.exposure_chroma_tolerance) * exposure_change
    )
    brightest = max(luminance, block.reference_luminance[i])
    unexplained_error = (
        luminance_error
        * luminance_tolerance
        / (luminance_tolerance + shadow * f32(CONFIG.shadow_luminance_ratio) * brightest)
    )
    scale, chroma_term = f32(CONFIG.colour_cost_gain), chroma_error * chroma_error
    return (
        min(scale * (luminance_error * luminance_error + chroma_term), f32(1)),
        min(scale * (unexplained_error * unexplained_error + chroma_term), f32(1)),
    )


@kernel
def _load_block(samples: Features, start: int, step: int, reference: ReferenceView, block: Block) -> int:
    """Fill `block` with every `step`-th sample from `start` and its errors, and return their count."""
    transform, (fx, fy, cx, cy, noise, floor, misalignment, drift), pixels, track_ids, candidate_id, _ = (
        reference
    )
    xx, xy, xz, xt, yx, yy, yz, yt, zx, zy, zz, zt = transform
    right, bottom = f32(pixels.shape[1] - 1), f32(pixels.shape[0] - 1)
    count = min((len(samples) - start + step - 1) // step, BLOCK_LENGTH)
    for i in range(count):
        row = np.uint32(start + i * step)
        block.x[i] = samples[row, Feature.X.value]
        block.y[i] = samples[row, Feature.Y.value]
        block.z[i] = samples[row, Feature.Z.value]
        block.luminance[i] = samples[row, Feature.LUMINANCE.value]
        block.red_error[i] = samples[row, Feature.RED_CHROMA.value]
        block.blue_error[i] = samples[row, Feature.BLUE_CHROMA.value]
    for i in range(count):
        a, b, c = block.x[i], block.y[i], block.z[i]
        x, y, z = xx * a + xy * b + xz * c + xt, yx * a + yy * b + yz * c + yt, zx * a + zy * b + zz * c + zt
        u, v = x / z * fx + cx, y / z * fy + cy
        in_image = (z > 0) & (u > 0) & (u < right) & (v > 0) & (v < bottom)
        block.x[i], block.y[i], block.z[i] = x, y, z
        block.observation[i] = _Observation.HAS_DEPTH.value if in_image else _Observation.OUTSIDE_IMAGE.value
        block.u[i], block.v[i] = u + f32(0.5) if in_image else f32(0), v + f32(0.5) if in_image else f32(0)
    for i in range(count):
        row, column = np.uint32(block.v[i]), np.uint32(block.u[i])
        block.depth[i] = pixels[row, column, DEPTH_CHANNEL]
        block.track_id[i] = track_ids[row, column]
        block.nx[i] = pixels[row, column, NORMAL_CHANNEL]
        block.ny[i] = pixels[row, column, NORMAL_CHANNEL + 1]
        block.nz[i] = pixels[row, column, NORMAL_CHANNEL + 2]
        block.reference_luminance[i] = pixels[row, column, LUMINANCE_CHANNEL]
        block.red_error[i] -= pixels[row, column, CHROMA_CHANNEL]
        block.blue_error[i] -= pixels[row, column, CHROMA_CHANNEL + 1]
        block.gradient[i] = pixels[row, column, GRADIENT_CHANNEL]
    for i in range(count):
        z, depth, track_id = block.z[i], block.depth[i], block.track_id[i]
        x, y = (np.floor(block.u[i]) - cx) / fx * depth, (np.floor(block.v[i]) - cy) / fy * depth
        distance = block.nx[i] * (block.x[i] - x) + block.ny[i] * (block.y[i] - y) + block.nz[i] * (z - depth)
        block.misalignment[i] = misalignment + min(drift * fx / max(z, drift), f32(CONFIG.max_drift_px))
        block.sigma[i] = (
            f32(CONFIG.sigma_noise_ratio) * (noise * z * z + floor)
            + f32(CONFIG.sigma_footprint_ratio) * (f32(1) + misalignment) * z / fx
            + f32(CONFIG.sigma_drift_ratio) * drift
        )
        error = max(abs(distance), f32(CONFIG.min_depth_error_ratio) * abs(z - depth))
        block.depth_error[i] = error / block.sigma[i]
        offset = f32(CONFIG.luminance_offset)
        block.luminance_ratio[i] = (block.reference_luminance[i] + offset) / (block.luminance[i] + offset)
        block.is_other_track[i] = (
            (candidate_id != UNKNOWN_TRACK_ID) & (track_id != UNKNOWN_TRACK_ID) & (track_id != candidate_id)
        )
        block.observation[i] = min(
            block.observation[i], _Observation.HAS_DEPTH.value if depth > 0 else _Observation.NO_DEPTH.value
        )
    return count


@inline
def _search_neighbourhood(pixels: PixelImage, u: f32, v: f32, spacing: f32, depth: f32) -> Float32Tuple:
    """Return the minimum depth, and the minimum difference from `depth`, on a 3x3 grid around (u, v)."""
    min_depth = min_difference = f32(np.inf)
    for dy in range(-1, 2):
        y = np.int32(v + f32(dy) * spacing)
        for dx in range(-1, 2):
            x = np.int32(u + f32(dx) * spacing)
            if (y >= 0) & (y < pixels.shape[0]) & (x >= 0) & (x < pixels.shape[1]):
                reading = pixels[np.uint32(y), np.uint32(x), DEPTH_CHANNEL]
                reading = reading if reading > 0 else f32(np.inf)
                min_depth = min(min_depth, reading)
                min_difference = min(min_difference, abs(reading - depth))
    return min_depth, min_difference


@kernel
def _classify_mismatches(
    samples: Features,
    start: int,
    count: int,
    current_pixels: PixelImage,
    reference: ReferenceView,
    tolerance: f32,
    block: Block,
) -> None:
    """Set the `mismatch_cost` of each sample beyond `tolerance`: a near miss, occluded, or in free space.

    If the occluder is in free space in the current frame, the sample has probably receded from there, which
    also counts as a violation.
    """
    transform, (fx, fy, cx, cy, _, _, _, _), pixels, _, _, is_world = reference
    xx, xy, xz, xt, yx, yy, yz, yt, zx, zy, zz, zt = transform
    near_miss_sigmas = f32(CONFIG.near_miss_sigmas)
    for i in range(count):
        if (block.observation[i] != _Observation.HAS_DEPTH.value) | (block.depth_error[i] <= tolerance):
            continue
        u, v, z, depth, sigma = block.u[i], block.v[i], block.z[i], block.depth[i], block.sigma[i]
        min_depth, min_difference = _search_neighbourhood(pixels, u, v, block.misalignment[i], z)
        is_near_miss = min_difference < near_miss_sigmas * sigma + z / fx or min_depth < z < depth
        block.mismatch_cost[i] = (
            CONFIG.near_miss_cost if is_near_miss else 1 if z < depth else CONFIG.occluded_cost
        )

        may_be_uncovered = block.is_other_track[i] or block.track_id[i] == UNKNOWN_TRACK_ID
        ratio = CONFIG.max_uncovered_recession_ratio if may_be_uncovered else CONFIG.max_recession_ratio
        max_recession = f32(ratio) * z
        # A door uncovers the cupboard just behind it. If a body has receded, its own label costs less.
        is_behind_body = is_world and may_be_uncovered and block.track_id[i] != OUTLIER_TRACK_ID
        if is_near_miss or is_behind_body or not 0 < z - depth < max_recession:
            continue
        row = start + i
        a, b, c = (
            samples[row, Feature.NX.value],
            samples[row, Feature.NY.value],
            samples[row, Feature.NZ.value],
        )
        x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
        is_parallel = x * block.nx[i] + y * block.ny[i] + z * block.nz[i] > f32(CONFIG.min_recession_cosine)
        # The occluder, in the current camera frame
        a, b, c = (np.floor(u) - cx) / fx * depth - xt, (np.floor(v) - cy) / fy * depth - yt, depth - zt
        x, y, z = xx * a + yx * b + zx * c, xy * a + yy * b + zy * c, xz * a + yz * b + zz * c
        if is_parallel and z > 0:
            u, v = x / z * fx + cx + f32(0.5), y / z * fy + cy + f32(0.5)
            current_depth = _search_neighbourhood(current_pixels, u, v, block.misalignment[i], z)[0]
            has_receded = z + near_miss_sigmas * sigma < current_depth < np.inf
            block.mismatch_cost[i] = 1 if has_receded else CONFIG.occluded_cost

"""The error models of depth cameras: structured light, passive and active stereo, and time of flight.

Each is a frozen config. Changing a default changes every recording that the model simulates.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft, ndimage, special

from movesift.runtime.arrays import BoolArray, ColourImage, DepthImage, FloatArray

_MIN_DISPARITY_PER_M = 0.01  # Noise and rounding could otherwise take inverse depth to zero or below.
_SHADOW_TOLERANCE_PX = 0.5  # Overlap in the second view from which a pixel is occluded; 0 would include all.
_FIXED_PATTERN_SEED = (0, 1)  # Differs from the seed of every frame


class TrueView(NamedTuple):
    """What a camera sees in one frame, before any error of depth."""

    depth: DepthImage  # (H, W) metres
    incidence_cosines: FloatArray  # (H, W) from finite differences, times the ray's length at unit depth
    colour: ColourImage
    focal_length_px: float


class DepthNoiseModel(Protocol):
    """How a depth camera's readings differ from the truth."""

    def measure_depth(self, view: TrueView, rng: np.random.Generator) -> DepthImage:
        """Return the (H, W) measured depth in metres, or 0 without a reading."""


@dataclass(frozen=True)
class StructuredLightNoise:
    """A Kinect: fine noise that grows with the square of depth, terraces, and the projector's shadows."""

    # Standard deviation of depth at 1 m.
    noise_std_m: float = 0.0014
    # Distance from the camera to the projector. At 0, depth edges would have no occlusion shadows.
    baseline_m: float = 0.075
    # A real pattern cannot be decoded at grazing angles.
    min_incidence_cosine: float = 0.12
    # Side of the blocks that share one noise sample. Smoothing would remove uncorrelated noise too easily.
    noise_block_size_px: int = 3
    # Standard deviation of the block noise and of the pixel noise, each as a multiple of `noise_std_m`.
    # Quantisation contributes the remainder.
    noise_component_scale: float = 0.6
    # Disparity step, as a multiple of `noise_std_m`. It causes the depth terraces of a real sensor.
    quantisation_step_scale: float = 2.0

    def measure_depth(self, view: TrueView, rng: np.random.Generator) -> DepthImage:
        """Add block noise and pixel noise to inverse depth, and quantise it."""
        height, width = view.depth.shape
        block_size = self.noise_block_size_px
        block_noise = rng.normal(size=(height // block_size + 1, width // block_size + 1))
        block_noise = block_noise.repeat(block_size, axis=0).repeat(block_size, axis=1)[:height, :width]
        noise = block_noise + rng.normal(size=view.depth.shape)
        disparity = 1 / view.depth + self.noise_std_m * self.noise_component_scale * noise
        step = self.quantisation_step_scale * self.noise_std_m
        depth = 1 / np.maximum(np.round(disparity / step) * step, _MIN_DISPARITY_PER_M)
        is_illuminated = _find_unoccluded_pixels(view.depth, self.baseline_m * view.focal_length_px)
        return np.where(is_illuminated & (view.incidence_cosines > self.min_incidence_cosine), depth, 0)


@dataclass(frozen=True)
class StereoNoise:
    """Window matching: waves that grow with the square of depth, fattened edges, and failed matches.

    The defaults are those of active stereo, whose projector textures every surface. Sizes in the image are
    angles, so that they hold at any resolution.
    """

    # Standard deviation of depth at 1 m on a textured surface, over both sizes of waves.
    noise_std_m: float = 0.006
    # Gaussian kernel widths of the short and the long waves: a matching window, and the cost aggregation.
    wave_sigmas_rad: tuple[float, float] = (0.009, 0.03)
    # Share of the variance that is in the long waves.
    long_wave_share: float = 0.15
    # Share of the variance that is the same in every frame, so that averaging frames does not remove it.
    fixed_pattern_share: float = 0.3
    # Distance between the two cameras. What only one sees has no reading.
    baseline_m: float = 0.05
    # Half a matching window. A window across a depth edge takes the foreground's disparity.
    fattening_rad: float = 0.004
    # Relative step of depth within a window from which it is fattened. Slanted surfaces stay below it.
    min_edge_step: float = 0.08
    # Share of the pixels of a textured surface whose match fails, in spots as large as the short waves.
    hole_share: float = 0.02

    # Factor on the noise where there is no texture.
    textureless_noise_scale: float = 1.0
    # Share of the pixels without texture whose match fails, in patches as large as the long waves.
    textureless_hole_share: float = 0.0
    # Gaussian kernel width over which texture supports a match.
    texture_sigma_rad: float = 0.02
    # Standard deviation of 8-bit luminance in that kernel at which a surface counts as half textured.
    # It is above the colour noise.
    half_texture_std: float = 3.0

    def measure_depth(self, view: TrueView, rng: np.random.Generator) -> DepthImage:
        """Fatten the foreground, add waves to inverse depth, and remove occlusions and failed matches."""
        shape, focal_length = view.depth.shape, view.focal_length_px
        short_sigma, long_sigma = (sigma * focal_length for sigma in self.wave_sigmas_rad)
        depends_on_texture = self.textureless_noise_scale != 1 or self.textureless_hole_share > 0
        lack_of_texture = self._measure_lack_of_texture(view) if depends_on_texture else 0.0

        nearest = ndimage.minimum_filter(view.depth, 2 * round(self.fattening_rad * focal_length) + 1)
        depth = np.where(nearest < (1 - self.min_edge_step) * view.depth, nearest, view.depth)
        waves = _mix_fields(
            _sample_sensor_field(shape, short_sigma, self.fixed_pattern_share, rng),
            _sample_sensor_field(shape, long_sigma, self.fixed_pattern_share, rng),
            self.long_wave_share,
        )
        noise_std = self.noise_std_m * (1 + (self.textureless_noise_scale - 1) * lack_of_texture)
        disparity = np.maximum(1 / depth + noise_std * waves, _MIN_DISPARITY_PER_M)

        is_valid = _find_unoccluded_pixels(depth, self.baseline_m * focal_length)
        is_valid &= ~_sample_holes(shape, short_sigma, self.hole_share, rng)
        is_valid &= ~_sample_holes(shape, long_sigma, self.textureless_hole_share * lack_of_texture, rng)
        return np.where(is_valid, 1 / disparity, 0)

    def _measure_lack_of_texture(self, view: TrueView) -> FloatArray:
        """Return (H, W) from 0 on strong texture to 1 on a uniform surface."""
        luminance = np.einsum("hwc->hw", view.colour, dtype=float) / 3
        sigma = self.texture_sigma_rad * view.focal_length_px
        mean, mean_square = (ndimage.gaussian_filter(image, sigma) for image in (luminance, luminance**2))
        return 1 / (1 + ((mean_square - mean**2) / self.half_texture_std**2) ** 2)


@dataclass(frozen=True)
class TimeOfFlightNoise:
    """An Azure Kinect: small noise that is linear in depth, flying pixels, and no occlusion shadows."""

    # Standard deviation of depth at 1 m.
    noise_std_m: float = 0.0018
    # Gaussian kernel width of the noise. The driver filters depth and resamples it to the colour image.
    noise_sigma_rad: float = 0.003
    # Share of the variance that is the same in every frame.
    fixed_pattern_share: float = 0.2
    # Too little light returns at grazing angles.
    min_incidence_cosine: float = 0.2
    # Relative second difference of inverse depth from which a pixel is on a depth edge. A plane has 0.
    min_edge_step: float = 0.03
    # Share of the edge pixels that mix foreground and background. The driver removes the others.
    flying_pixel_share: float = 0.5

    def measure_depth(self, view: TrueView, rng: np.random.Generator) -> DepthImage:
        """Mix the depths across edges, add noise, and remove grazing surfaces."""
        shape = view.depth.shape
        padded_disparity = np.pad(1 / view.depth, 1, "reflect", reflect_type="odd")
        is_edge = np.abs(ndimage.laplace(padded_disparity)[1:-1, 1:-1]) * view.depth > self.min_edge_step
        nearest, farthest = ndimage.minimum_filter(view.depth, 3), ndimage.maximum_filter(view.depth, 3)
        depth = np.where(is_edge, rng.uniform(nearest, farthest), view.depth)
        sigma = self.noise_sigma_rad * view.focal_length_px
        depth *= 1 + self.noise_std_m * _sample_sensor_field(shape, sigma, self.fixed_pattern_share, rng)
        is_flying = rng.random(shape) < self.flying_pixel_share
        is_valid = np.where(is_edge, is_flying, view.incidence_cosines > self.min_incidence_cosine)
        return np.where(is_valid, depth, 0)


STRUCTURED_LIGHT = StructuredLightNoise()
ACTIVE_STEREO = StereoNoise()
# A wider baseline is more precise on texture, but without a projector uniform surfaces are interpolated.
PASSIVE_STEREO = StereoNoise(
    noise_std_m=0.002,
    wave_sigmas_rad=(0.012, 0.06),
    long_wave_share=0.8,
    fixed_pattern_share=0.5,
    baseline_m=0.12,
    fattening_rad=0.008,
    hole_share=0.01,
    textureless_noise_scale=6.0,
    textureless_hole_share=0.35,
)
TIME_OF_FLIGHT = TimeOfFlightNoise()


def _find_unoccluded_pixels(depth: DepthImage, disparity_at_1_m_px: float) -> BoolArray:
    """Return (H, W): whether a projector or a second camera to the right sees the pixel."""
    shifted_x = np.arange(depth.shape[1]) - disparity_at_1_m_px / depth
    min_x_to_the_right = np.minimum.accumulate(shifted_x[:, ::-1], axis=1)[:, ::-1]
    return shifted_x < min_x_to_the_right + _SHADOW_TOLERANCE_PX


def _sample_field(shape: tuple[int, ...], sigma_px: float, rng: np.random.Generator) -> FloatArray:
    """Return white noise that is smoothed by a Gaussian of `sigma_px`, and scaled to unit variance."""
    spectrum = ndimage.fourier_gaussian(fft.rfft2(rng.normal(size=shape)), sigma_px, n=shape[1])
    field: FloatArray = fft.irfft2(spectrum, shape)
    return field / np.sqrt(np.mean(field**2))


def _sample_sensor_field(
    shape: tuple[int, ...], sigma_px: float, fixed_pattern_share: float, rng: np.random.Generator
) -> FloatArray:
    """Like `_sample_field`, with `fixed_pattern_share` of the variance the same in every frame."""
    fixed_pattern = _compute_fixed_pattern(shape, sigma_px)
    return _mix_fields(_sample_field(shape, sigma_px, rng), fixed_pattern, fixed_pattern_share)


@lru_cache(2)  # A stereo camera has two sizes of waves.
def _compute_fixed_pattern(shape: tuple[int, ...], sigma_px: float) -> FloatArray:
    rng = np.random.default_rng([*_FIXED_PATTERN_SEED, round(1000 * sigma_px)])
    return _sample_field(shape, sigma_px, rng)


def _mix_fields(first: FloatArray, second: FloatArray, second_share: float) -> FloatArray:
    """Return the sum of two independent unit-variance fields, with `second_share` of the unit variance."""
    return np.sqrt(1 - second_share) * first + np.sqrt(second_share) * second


def _sample_holes(
    shape: tuple[int, ...], sigma_px: float, probability: float | FloatArray, rng: np.random.Generator
) -> BoolArray:
    """Return a mask of patches of about `sigma_px` in radius, which covers a pixel with `probability`."""
    return special.ndtr(_sample_field(shape, sigma_px, rng)) < probability

"""Unary costs: how badly each surfel matches the reference frames under the motion of one track."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.config import DEFAULT_DATA_TERM_CONFIG, DataTermConfig
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.labelling.residuals import NO_DEPTH_TRACK_ID as NO_DEPTH_TRACK_ID
from movesift.rigid.labelling.residuals import OUTLIER_TRACK_ID as OUTLIER_TRACK_ID
from movesift.rigid.labelling.residuals import UNKNOWN_TRACK_ID, ReferenceView, compute_data_costs
from movesift.rigid.labelling.residuals import WORLD_TRACK_ID as WORLD_TRACK_ID
from movesift.rigid.labelling.surfels import FEATURE_COUNT, Feature, Features
from movesift.rigid.registration.pyramid import DEPTH_CHANNEL, GRADIENT_CHANNEL, PixelImage, RgbdPyramid
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, LabelImage, TrackId
from movesift.runtime.executors import map_cooperatively
from movesift.runtime.jit import kernel

OUTLIER_COST = DEFAULT_DATA_TERM_CONFIG.outlier_cost


class PixelSamples(NamedTuple):
    """The pixels that represent each surfel in the data term."""

    features: Features  # (N, 9) float32, in the camera frame
    surfel_indices: Indices  # (N,)

    def select_region(self, region: BoolArray) -> PixelSamples:
        """Return the samples of the surfels in the (S,) `region`."""
        indices = np.flatnonzero(region.take(self.surfel_indices))
        return PixelSamples(self.features.take(indices, axis=0), self.surfel_indices.take(indices))


class _Statistic(IntEnum):
    """The rows of a surfel's statistics over the reference frames."""

    COST_SUM = 0
    OBSERVATION_COUNT = 1
    MAX_COST = 2


def sample_pixels(
    pyramid: RgbdPyramid,
    index_image: LabelImage,
    pixel_counts: FloatArray,
    config: DataTermConfig = DEFAULT_DATA_TERM_CONFIG,
) -> PixelSamples:
    """Return one pixel in eight of level 0, and the first pixel of each small surfel.

    Args:
        index_image: (H, W) each pixel's surfel, or -1.
        pixel_counts: (S,) of each surfel.
    """
    pixels, intrinsics = pyramid.levels[0]
    capacity = index_image.size // 8 + len(pixel_counts) + sum(index_image.shape)
    features = np.empty((capacity, FEATURE_COUNT), f32)
    surfel_indices = np.empty(capacity, np.intp)
    needs_sample = pixel_counts < config.small_surfel_pixel_count
    count = _list_samples(
        pixels, np.array(intrinsics, f32), index_image, needs_sample, features, surfel_indices
    )
    return PixelSamples(features[:count], surfel_indices[:count])


def compute_unary_costs(
    samples: PixelSamples,
    surfel_count: int,
    frame: FrameState,
    track_id: TrackId,
    references: Iterable[FrameState],
    *,
    is_world: bool,
    use_colour: bool = True,
    config: DataTermConfig = DEFAULT_DATA_TERM_CONFIG,
) -> FloatArray:
    """Return the (surfel_count,) float32 cost per pixel, in [0, 1], if the surfels move with a track.

    Args:
        samples: Of `frame`.
        references: Those without a pose of `track_id` are ignored.
        is_world: Whether to use the rectified pyramids and the thresholds of the world, or those of a body.
    """
    pyramid = frame.get_pyramid(is_world)

    def compare_with_reference(reference: FrameState) -> FloatArray:
        return compute_data_costs(
            *samples,
            surfel_count,
            pyramid.levels[0].pixels,
            _build_reference_view(frame, reference, track_id, is_world),
            use_colour=use_colour and pyramid.has_colour and reference.get_pyramid(is_world).has_colour,
            max_tolerance_sigmas=config.max_world_tolerance_sigmas
            if is_world
            else config.max_body_tolerance_sigmas,
        )

    posed_references = [reference for reference in references if track_id in reference.camera_from_body]
    map_jobs = map_cooperatively if len(samples.surfel_indices) > config.min_parallel_sample_count else map
    statistics = np.zeros((len(_Statistic), surfel_count), f32)
    for sums in map_jobs(compare_with_reference, posed_references):
        _update_statistics(sums, statistics)

    costs = np.empty(surfel_count, f32)
    unobserved_cost = config.unobserved_world_cost if is_world else config.unobserved_body_cost
    _combine_costs(statistics, f32(unobserved_cost), f32(config.prior_weight), costs)
    return costs


def _build_reference_view(
    frame: FrameState, reference: FrameState, track_id: TrackId, is_world: bool
) -> ReferenceView:
    pyramid = frame.get_pyramid(is_world)
    reference_from_current = reference.camera_from_body[track_id] @ invert_pose(
        frame.camera_from_body[track_id]
    )
    misalignment_px = 1 + frame.motion_blur_px + reference.motion_blur_px
    drift_m = is_world * frame.compute_camera_drift(
        frame.camera_from_body[track_id], reference.camera_from_body[track_id]
    )
    return ReferenceView(
        reference_from_current=reference_from_current[:3].astype(f32).ravel(),
        camera_parameters=np.array(
            [
                *pyramid.levels[0].intrinsics,
                pyramid.depth_noise,
                pyramid.depth_noise_floor,
                misalignment_px,
                drift_m,
            ],
            f32,
        ),
        pixels=reference.get_pyramid(is_world).levels[0].pixels,
        track_id_image=reference.rectified_track_id_image if is_world else reference.track_id_image,
        candidate_track_id=track_id if track_id in reference.labelled_track_ids else UNKNOWN_TRACK_ID,
        is_world=is_world,
    )


@kernel
def _list_samples(
    pixels: PixelImage,
    intrinsics: FloatArray,
    index_image: LabelImage,
    needs_sample: BoolArray,
    features: Features,
    surfel_indices: Indices,
) -> int:
    """List the pixels on a staggered lattice, and one of each surfel in `needs_sample`; return the count."""
    fx, fy, cx, cy = intrinsics
    count = 0
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            surfel = index_image[y, x]
            is_on_lattice = (x + 3 * y) & 7 == 0
            if surfel >= 0 and (is_on_lattice or needs_sample[surfel]) and pixels[y, x, DEPTH_CHANNEL] > 0:
                depth = pixels[y, x, DEPTH_CHANNEL]
                needs_sample[surfel] = False
                surfel_indices[count] = surfel
                features[count, Feature.X.value] = (f32(x) - cx) / fx * depth
                features[count, Feature.Y.value] = (f32(y) - cy) / fy * depth
                for channel in range(GRADIENT_CHANNEL):
                    features[count, Feature.Z.value + channel] = pixels[y, x, channel]
                count += 1
    return count


@kernel
def _update_statistics(sums: FloatArray, statistics: FloatArray) -> None:
    """Add the result of `compute_data_costs` for one reference frame."""
    for i in range(sums.shape[1]):
        cost = sums[0, i] / max(sums[1, i], f32(1))
        statistics[_Statistic.COST_SUM.value, i] += cost
        statistics[_Statistic.OBSERVATION_COUNT.value, i] += min(sums[1, i], f32(1))
        statistics[_Statistic.MAX_COST.value, i] = max(statistics[_Statistic.MAX_COST.value, i], cost)


@kernel
def _combine_costs(statistics: FloatArray, prior_cost: f32, prior_weight: f32, costs: FloatArray) -> None:
    """Fill `costs` with the midpoint of mean and maximum, since slow motion shows in one reference only."""
    for i in range(len(costs)):
        total = statistics[_Statistic.COST_SUM.value, i] + prior_weight * prior_cost
        mean = total / (statistics[_Statistic.OBSERVATION_COUNT.value, i] + prior_weight)
        costs[i] = max(mean, f32(0.5) * (mean + statistics[_Statistic.MAX_COST.value, i]))

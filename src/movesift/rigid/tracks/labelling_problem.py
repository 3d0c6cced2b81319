"""One frame's surfels with their costs and labels under a set of tracks, as an immutable value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from movesift.geometry.graphs import find_cut_edges, label_components
from movesift.rigid.labelling import graph_cut
from movesift.rigid.labelling.data_term import OUTLIER_COST, OUTLIER_TRACK_ID, PixelSamples, sample_pixels
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.labelling.graph_cut import FORBIDDEN_COST, OUTLIER_LABEL, MrfEnergy
from movesift.rigid.labelling.surfels import Feature, OctreeResolution, SurfelGraph, build_surfel_graph
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.tracks.appearance import Appearance, compute_colour_bins, count_colours
from movesift.rigid.tracks.config import EnergyConfig, TrackingConfig
from movesift.rigid.tracks.image_border import ImageBorder, find_image_border
from movesift.rigid.tracks.track import RigidTrack
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, TrackId, TrackIds, Vector

WORLD_LABEL = 1  # It follows `OUTLIER_LABEL`, and the bodies' labels follow it.


class SampledSurfels(NamedTuple):
    """A frame's surfels, and the pixels that represent them in the data term."""

    surfels: SurfelGraph
    samples: PixelSamples
    colour_bins: Indices  # (S,)
    border: ImageBorder
    uniform_edges: Indices


@dataclass(frozen=True, eq=False)
class LabellingProblem:
    """The labelling of one frame's S surfels. A change yields a new problem.

    Attributes:
        reference_frames: The frames that the data term compares `frame` with.
        earlier_frames: All stored frames, latest first. A new track is registered to them.
        rectified_samples: `samples` without rolling-shutter distortion, for the world.
        is_excluded: (S,) the surfels that the user's mask forces to be outliers.
        tracks: The track of each label from `WORLD_LABEL` on.
        costs: For each label, (S,) float32 costs per pixel of its motion.
        prior_costs: For each body, (S,) float32 costs per pixel of its appearance. They count only in the
            energy, so that `costs` still shows what a motion explains.
        labels: (S,) indices into `costs`.
        known_bodies: The rigid bodies, lost ones included. Their colours are foreign to other tracks.
        known_arms: See `TrackManager.arm_appearances`.
    """

    frame: FrameState
    reference_frames: Sequence[FrameState]
    earlier_frames: Sequence[FrameState]
    surfels: SurfelGraph
    samples: PixelSamples
    rectified_samples: PixelSamples
    colour_bins: Indices
    border: ImageBorder
    uniform_edges: Indices
    is_excluded: BoolArray
    tracks: tuple[RigidTrack, ...]
    costs: tuple[FloatArray, ...]
    labels: graph_cut.Labels
    config: TrackingConfig
    prior_costs: Mapping[TrackId, FloatArray] = field(default_factory=dict)
    known_bodies: tuple[RigidTrack, ...] = ()
    known_arms: tuple[Appearance, ...] = ()

    @property
    def world_track(self) -> RigidTrack:
        """The track of `WORLD_LABEL`."""
        return self.tracks[0]

    @property
    def body_tracks(self) -> tuple[RigidTrack, ...]:
        """The tracks of the labels after `WORLD_LABEL`."""
        return self.tracks[1:]

    @property
    def focal_length(self) -> float:
        """In pixels of the pyramid's first level."""
        return self.frame.pyramid.levels[0].intrinsics.fx

    def with_track(self, track: RigidTrack, costs: FloatArray, prior_costs: FloatArray) -> LabellingProblem:
        """Return the problem with (S,) costs for `track`. If it is new, no surfel has its label yet."""
        index = self.tracks.index(track) if track in self.tracks else len(self.tracks)
        label = index + WORLD_LABEL
        return replace(
            self,
            tracks=(*self.tracks[:index], track, *self.tracks[index + 1 :]),
            costs=(*self.costs[:label], costs, *self.costs[label + 1 :]),
            prior_costs={**self.prior_costs, track.track_id: prior_costs},
        )

    def get_label(self, track: RigidTrack) -> int:
        """Return the label of one of `tracks`."""
        return self.tracks.index(track) + WORLD_LABEL

    def get_surfel_track_ids(self) -> TrackIds:
        """Return (S,) the track ID of each surfel's label."""
        return np.array([OUTLIER_TRACK_ID, *(track.track_id for track in self.tracks)]).take(self.labels)

    def get_labelled_track_ids(self) -> frozenset[TrackId]:
        """Return the IDs of the tracks that have at least one surfel."""
        tracks = enumerate(self.tracks, WORLD_LABEL)
        return frozenset(track.track_id for label, track in tracks if label in self.labels)

    def get_assigned_costs(self) -> FloatArray:
        """Return (S,) each surfel's cost per pixel under its label; for an outlier, under the world."""
        costs = self.costs[WORLD_LABEL].copy()
        for label in range(WORLD_LABEL + 1, len(self.costs)):
            np.copyto(costs, self.costs[label], where=self.labels == label)
        return costs

    def build_energy(self) -> MrfEnergy:
        """Return the Markov random field of `costs`."""
        costs = np.array(self.costs)
        for label, track in enumerate(self.body_tracks, WORLD_LABEL + 1):
            costs[label] += self.prior_costs[track.track_id]
        unary_costs = np.minimum(costs * self.surfels.pixel_counts, np.float32(FORBIDDEN_COST))
        unary_costs[WORLD_LABEL:, self.is_excluded] = FORBIDDEN_COST
        potts_weights = np.float32(self.config.energy.potts_weight) * self.surfels.potts_weights
        return MrfEnergy(unary_costs, self.surfels.edges, potts_weights)

    def find_boundary_edges(self) -> Indices:
        """Return the indices of the edges between surfels with different labels."""
        return find_cut_edges(self.surfels.edges, self.labels)

    def find_small_outlier_regions(self) -> BoolArray:
        """Return (S,) the outliers in connected regions that are too small to be a moving object."""
        min_pixel_count = self.config.energy.min_outlier_region_px
        is_outlier = (self.labels == OUTLIER_LABEL) & ~self.is_excluded
        if self.surfels.pixel_counts @ is_outlier < min_pixel_count:
            return is_outlier
        regions = label_components(self.surfels.edges, is_outlier)
        return is_outlier & (np.bincount(regions, self.surfels.pixel_counts) < min_pixel_count)[regions]

    def compute_mean_surfel(self, region: BoolArray) -> FloatArray:
        """Return the (9,) mean, by pixel count, of the surfels in a non-empty (S,) `region`."""
        counts = self.surfels.pixel_counts.compress(region).astype(float)
        return np.einsum("n,nk->k", counts, self.surfels.means.compress(region, axis=0)) / counts.sum()

    def find_nearby_surfels(self, track: RigidTrack) -> BoolArray:
        """Return (S,) the surfels in the track's bounding sphere, or where its mask may grow."""
        return self.find_surfels_in_sphere(track.compute_centroid(), track.bounding_radius)

    def find_surfels_in_sphere(self, centre: Vector, radius: float) -> BoolArray:
        """Return (S,) the surfels within `radius` metres of `centre`, plus a margin in the image."""
        offsets = self.surfels.positions - centre.astype(np.float32)[:, None]
        margin = self.config.energy.body_margin_px * centre[2] / self.focal_length
        return np.einsum("kn,kn->n", offsets, offsets) <= (radius + margin) ** 2

    def find_arms(self, is_mover: BoolArray, is_near: BoolArray) -> BoolArray:
        """Return (S,) the connected regions of `is_mover` that extend well beyond `is_near`."""
        regions = label_components(self.surfels.edges, is_mover)
        pixel_counts = self.surfels.pixel_counts * is_mover
        outside_areas = np.bincount(regions, pixel_counts * ~is_near)
        min_areas = self.config.appearance.min_arm_outside_fraction * np.bincount(regions, pixel_counts)
        return is_mover & (outside_areas > min_areas)[regions]

    def compute_colour_log_ratios(self, track: RigidTrack) -> FloatArray:
        """Return (S,) how much likelier each surfel's colour is on the track than on anything near it."""
        rivals = [body.appearance for body in self.known_bodies if body.track_id != track.track_id]
        return track.appearance.compute_log_ratios(self.colour_bins, rivals)

    def measure_appearance(
        self, track: RigidTrack, region: BoolArray, is_mover: BoolArray, is_static: BoolArray
    ) -> Appearance:
        """Return the track's appearance with this frame added, in which it has the (S,) `region`."""
        is_surrounding = self.find_nearby_surfels(track) & ~region
        regions = region, is_surrounding & is_mover, is_surrounding & is_static, is_static & ~region
        counts = count_colours(self.colour_bins, self.surfels.pixel_counts, *regions)
        return Appearance(*(np.float32(self.config.appearance.decay) * np.array(track.appearance) + counts))

    def compute_label_weights(self, track: RigidTrack) -> FloatArray:
        """Return (H, W) float32: the mean-field probability of the track's label at each pixel."""
        temperatures = 1 + self.config.energy.temperature_per_pixel * self.surfels.pixel_counts
        weights = graph_cut.compute_mean_field_weights(self.build_energy(), self.labels, temperatures)
        return self.map_to_pixels(weights[self.get_label(track)])

    def map_to_pixels(self, values: FloatArray | BoolArray) -> FloatArray:
        """Return an (H, W) float32 image of (S,) `values`. A pixel without depth gets 0."""
        return np.append(values, 0).astype(np.float32).take(self.surfels.index_image)


def build_sampled_surfels(pyramid: RgbdPyramid, config: EnergyConfig) -> SampledSurfels:
    """Aggregate a frame into surfels. This needs no pose, so it can run in parallel with tracking."""
    cell_size_per_depth = config.cell_size_px / pyramid.levels[0].intrinsics.fx
    surfels = build_surfel_graph(pyramid, OctreeResolution(config.min_cell_size_m, cell_size_per_depth, 1))
    samples = sample_pixels(pyramid, surfels.index_image, surfels.pixel_counts)
    margin_px = surfels.index_image.shape[1] // config.border_margin_divisor
    border = find_image_border(pyramid.levels[0].pixels, surfels.index_image, margin_px)
    colours = surfels.means[:, Feature.LUMINANCE :]
    first, second = surfels.smooth_edges.T
    distances = np.abs(colours.take(first, axis=0) - colours.take(second, axis=0)) @ np.array(
        [0.4, 1, 1], np.float32
    )
    uniform_edges = surfels.smooth_edges.compress(distances < config.max_uniform_colour_distance, axis=0)
    return SampledSurfels(surfels, samples, compute_colour_bins(colours), border, uniform_edges)


def build_labelling_problem(
    frame: FrameState,
    reference_frames: Sequence[FrameState],
    earlier_frames: Sequence[FrameState],
    sampled_surfels: SampledSurfels,
    config: TrackingConfig,
) -> LabellingProblem:
    """Return the problem without tracks, in which every surfel is an outlier."""
    surfels, samples, colour_bins, border, uniform_edges = sampled_surfels
    surfel_count = len(surfels.pixel_counts)
    rectified_samples = samples
    if frame.rectification_map is not None:
        rectified_indices = surfels.index_image.take(frame.rectification_map)
        rectified_samples = sample_pixels(frame.rectified_pyramid, rectified_indices, surfels.pixel_counts)
    is_excluded = np.zeros(surfel_count, bool)
    if (exclusion_mask := frame.pyramid.exclusion_mask) is not None:
        excluded_counts = np.bincount(surfels.index_image[exclusion_mask] + 1, minlength=surfel_count + 1)[1:]
        is_excluded = 2 * excluded_counts > surfels.pixel_counts
    return LabellingProblem(
        frame,
        reference_frames,
        earlier_frames,
        surfels,
        samples,
        rectified_samples,
        colour_bins,
        border,
        uniform_edges,
        is_excluded,
        tracks=(),
        costs=(np.full(surfel_count, OUTLIER_COST, np.float32),),
        labels=np.zeros(surfel_count, np.intp),
        config=config,
    )

"""The tuned thresholds of the paper's preset."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class SurfelMapConfig:
    """Thresholds for building a multi-resolution surfel map."""

    # Of the nearest leaves. Smaller cells would have too few pixels.
    min_cell_size_m: float = 0.0125
    # A cell at depth d is at least coefficient * d**exponent metres wide, or about 0.02 d^2 once rounded up.
    depth_coefficient: float = 0.014
    # Depth noise is quadratic, so smaller distant cells would hold only noise.
    depth_exponent: int = 2
    # Levels above each leaf. Coarse cells let registration converge from farther away.
    ancestor_level_count: int = 2
    # Pixels of the frame. Fewer give no reliable covariance.
    min_pixel_count: int = 10


DEFAULT_SURFEL_MAP_CONFIG = SurfelMapConfig()


class MatchingConfig(NamedTuple):
    """The expected differences between two observations of a surfel, which put the cues on one scale."""

    # Added to a surfel's covariance, in cell sizes. An exact plane's would be singular.
    position_sigma_cells: float = 0.05
    # Added to it too, in radians: a rolling shutter distorts a hand-held camera's frames by about this angle.
    position_sigma_per_depth: float = 0.005
    # Per component of a unit normal, for depth noise.
    normal_sigma: float = 0.25
    # Of luminance in [0, 1]. Shading and automatic exposure change it...
    luminance_sigma: float = 0.07
    # ...far more than they change each channel of chroma.
    chroma_sigma: float = 0.02
    # Share of a surfel's own colour variance that is added, because blur and misalignment change a texture.
    colour_spread_ratio: float = 0.3
    # Pixels of the reference's surfel, per pixel of the source's. With fewer, it is the fringe of a surface.
    min_count_ratio: float = 0.15


DEFAULT_MATCHING_CONFIG = MatchingConfig()


@dataclass(frozen=True)
class SurfelRegistrationConfig:
    """Thresholds for registering two surfel maps."""

    # Association rounds per level, because the matches change as the pose improves.
    round_count: int = 6
    # Mean label probability of a cell. A cell with less mostly follows another motion.
    min_cell_weight: float = 0.3
    # A cell's weight grows with this power of its size. At 0, a near body would outweigh the room.
    size_exponent: float = 1.0
    # Fewer matches do not constrain six parameters robustly.
    min_match_count: int = 8
    # Squared sigmas at which a match's Cauchy weight halves, so that mismatches do not dominate.
    cauchy_squared_scale: float = 3.0

    # Relative to the diagonal of the normal equations, which a degenerate direction would make singular.
    damping: float = 1e-4
    # Per level. An even sample of this many constrains six parameters well enough, in bounded time.
    max_cell_count: int = 1500
    # A level has converged once a step moves the surfels by less than this, in cell sizes.
    min_step_cells: float = 0.01

    matching: MatchingConfig = DEFAULT_MATCHING_CONFIG


DEFAULT_SURFEL_REGISTRATION_CONFIG = SurfelRegistrationConfig()


@dataclass(frozen=True)
class EmConfig:
    """Thresholds of the EM loop. A cost is per unit of weight, and is 1 for a free-space violation."""

    # Pixels per unit of weight, so that a surfel's influence follows its image area.
    pixels_per_weight: float = 30.0
    # Of the outlier label. It is below 1, so that it wins where no motion fits.
    outlier_cost: float = 0.7
    # Upper bound for an occluded surfel or one outside the image, which is no evidence against a motion.
    unobserved_cost: float = 0.45
    # For two surfels whose motions map them to one reference cell, which only one can have occupied.
    conflict_cost: float = 0.25
    # Added to every motion but the first, so that a surfel that fits either way stays with the background.
    foreground_cost: float = 0.12
    # In position, normal and colour, in squared sigmas, so that a single cue has limited influence.
    max_squared_distances: tuple[float, float, float] = (12.0, 6.0, 10.0)
    # The sum of those distances that costs 1. No single truncated cue reaches it.
    unit_cost_squared_distance: float = 14.0
    # Of a label boundary, per `potts_length_px`. It suppresses isolated labels.
    potts_cost: float = 0.7
    # About the side of a surfel of unit weight, which puts boundaries on the scale of the unary costs.
    potts_length_px: float = 5.0
    # Energy that a motion must save, per unit of the map's weight, so that noise does not add motions.
    label_cost: float = 0.003
    # The same for an initial motion. It is lower, so that a body keeps its label while it is slow.
    kept_label_cost: float = 0.0005
    # Of the mean-field weights, in energy. It is low, so that a motion is fitted mostly to its own surfels.
    temperature: float = 0.15

    # Fraction of `outlier_cost` above which a surfel can seed a motion. Smoothing hides such surfels.
    # The product must exceed `unobserved_cost`, or the largest seed would be what has just come into view.
    seed_cost_ratio: float = 0.8
    # Fraction of `label_cost` that a new motion must save on its seed, or it is not worth a graph cut.
    seed_benefit_ratio: float = 0.7
    # A seed grows along edges with a higher affinity, and so not across a concave crease.
    min_seed_affinity: float = 0.4

    # Without a previous motion, the background is also registered from this rotation about each axis.
    # It is about twice the angle from which registration converges.
    search_rotation_rad: float = 0.2
    # Replaces `round_count` in that search, which starts far from the optimum.
    search_round_count: int = 15

    registration: SurfelRegistrationConfig = DEFAULT_SURFEL_REGISTRATION_CONFIG


DEFAULT_EM_CONFIG = EmConfig()


@dataclass(frozen=True)
class PaperSequenceConfig:
    """The thresholds of the paper's sequential EM."""

    em_iteration_count: int = 1  # Per frame. One suffices, since the motions start from a registration.
    min_surfel_count: int = 8  # Fewer do not constrain a registration.
    max_reference_age_frames: int = 20  # Slow motion shows only against an old reference...
    max_reference_rotation_rad: float = 0.2  # ...which must still overlap the frame.
    reuse_distance_per_depth: float = 0.1  # A new label this near a removed one is the same object.

    surfel_map: SurfelMapConfig = DEFAULT_SURFEL_MAP_CONFIG
    em: EmConfig = DEFAULT_EM_CONFIG


DEFAULT_PAPER_SEQUENCE_CONFIG = PaperSequenceConfig()

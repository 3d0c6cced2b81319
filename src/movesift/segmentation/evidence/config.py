"""The thresholds of stage 1. A cell is `SensorProfile.cell_size`."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple


@dataclass(frozen=True, kw_only=True)
class ReferenceConfig:
    """Which frames a frame is compared with."""

    # To either side. Small offsets detect fast objects, and large ones slow objects.
    offsets_frames: tuple[int, ...] = (1, 2, 3, 5, 8, 12, 18, 27, 40, 64, 100, 200, 400, 1000)
    # To either side, all frames are added for a head that rolls or nods: few of them cover any one position.
    tilting_head_window_frames: int = 16


@dataclass(frozen=True, kw_only=True)
class VisibilityConfig:
    """How far two range measurements of one static surface may differ."""

    # Along the ray, if the sensor has not moved and so repeats its rays. Otherwise the tolerance is one cell.
    stationary_range_tolerance_cells: float = 0.6
    # Of a point's range, added to that tolerance, because distant surfaces are sampled more coarsely.
    range_tolerance_fraction: float = 0.01
    # The same in addition for a camera, whose depths drift as it warms up.
    depth_drift_fraction: float = 0.015
    # Times the typical disagreement of two depth images, so that a camera's noise casts no free vote.
    noise_multiplier: float = 2.0
    # Of a point's range. A larger residual is from another surface, and would inflate the noise estimate.
    max_noise_residual_fraction: float = 0.1

    # Across the ray, for the error of any pose. A shorter baseline counts as no motion.
    min_lateral_tolerance_cells: float = 0.25
    # Of the sensor's translation and rotation per frame: a scan takes time, and is distorted by that motion.
    motion_distortion_fraction: float = 0.25
    # Limits that translation, or a fast sensor would tolerate the displacement of a whole object.
    max_distortion_step_cells: float = 7.0
    # Limits that rotation per frame, unless the scans contradict each other. A head that rolls or nods faster
    # has deskewed scans as a rule, and would otherwise tolerate any displacement.
    max_distortion_rotation_rad: float = 0.04
    # Free votes per free or occupied vote under that limit. More shows that the scans are distorted.
    max_contradiction_ratio: float = 0.1
    # Of the distance between two poses, by which they drift.
    translation_drift_fraction: float = 0.002
    # Of the angle between two poses of a camera, by which they drift.
    rotation_drift_fraction: float = 0.04
    # To either side of a ray, in the search for an adjacent return. It bounds the cost for close points.
    max_search_radius_pixels: int = 40

    # Of the maximum range. Beyond it a sensor drops many returns, so a missing one means nothing.
    reliable_range_fraction: float = 0.6
    # At most. Ground is half of a scan, and a few references find the small part of it that may be moving.
    ground_reference_count: int = 4


@dataclass(frozen=True, kw_only=True)
class OccupancyConfig:
    """The size of the neighbourhood in Eq. 2."""

    # From fine to coarse, so that the neighbourhood widens where a cloud is sparse or noisy.
    voxel_sizes_cells: tuple[float, ...] = (1.2, 2.0, 3.4)
    # In a box, including the query point. A static surface rarely loses so many by chance.
    target_point_count: int = 4
    # With fewer in its coarsest box, a point is unmatched by chance too often to be voted on.
    min_point_count: int = 3


class VoteConfig(NamedTuple):
    """How votes become scores. Weights are in votes. A kernel takes this, so every value is a float."""

    # From this offset an occupied vote counts in full. At smaller ones a slow object overlaps itself.
    full_weight_offset_frames: float = 10.0
    # Of each free vote after the first, which may be an outlier: nothing static fits between dense rays.
    dense_free_weight: float = 4.0
    # Against motion. Free space that is occupied again is more likely a leaf or a thin pole than a moving
    # object, so such a vote weighs more than one that precedes every free vote.
    reoccupied_weight: float = 1.5
    persistent_weight: float = 0.5
    # Of a free vote against the static score: an object that stops is also occupied for a while.
    free_weight: float = 2.0
    # Of an occupied vote against the absence score, and its prior: dark surfaces drop returns too.
    occupied_weight: float = 4.0
    absence_prior: float = 2.0
    # Motion plus absence score. It is low, because a waving limb often returns to the same position.
    min_intermittent_score: float = 0.25

    # Free votes after which persistent votes are ignored, so that an object that has arrived stays moving.
    # With future references its track does that, and the rule is off.
    arrival_free_votes: float = inf
    # The same for a travelling sensor, whose pose errors cause stray free votes.
    travelling_arrival_free_votes: float = inf

    # Slope of the signed occupancy score in the fraction of unmatched votes. It saturates at 1/4 and 3/4,
    # because occlusion leaves some static points unmatched.
    occupancy_score_slope: float = 4.0
    # Of that score. It is negative for the reason that `min_intermittent_score` is low.
    min_intermittent_occupancy_score: float = -0.25


@dataclass(frozen=True, kw_only=True)
class SurveyConfig:
    """The comparison of dense scans from tripod stations, which are not distorted by motion."""

    # Along and across a ray, for the error of the stations' registration.
    range_tolerance_cells: float = 0.5
    lateral_tolerance_cells: float = 0.25
    # To either side of a sample, where its own scan is probed. A torso is wider, and a signpost is not.
    thin_offset_m: float = 0.08
    # Added to that, because a range image dilates each return.
    thin_offset_pixels: float = 2.0
    # Behind the sample. A closer return is on the same surface, seen obliquely.
    thin_depth_cells: float = 2.0
    # A reference with a point in this small box casts no free vote: rays pass through fences and foliage.
    occupancy: OccupancyConfig = OccupancyConfig(
        voxel_sizes_cells=(1.0,), target_point_count=1, min_point_count=1
    )
    # Of a free vote against an occupied one: a car may stay for several scans.
    free_weight: float = 2.0
    # Added to the total, so that one vote gives less than a full score.
    prior_votes: float = 0.5


@dataclass(frozen=True, kw_only=True)
class ClusteringConfig:
    """Which samples form one cluster."""

    # Motion less static score that admits a sample on or near the ground, which would connect all objects.
    min_ground_score: float = 0.65
    min_low_score: float = 0.5
    # Between the samples of one object, close to the sensor. A longer link merges adjacent objects.
    link_distance_cells: float = 1.5
    # The same far from the sensor, as a fraction of the range, since the samples spread out.
    link_angle_rad: float = 0.015
    # Lower bounds in the sensor's own angular spacing, or an object splits into its columns and its beams.
    link_column_gaps: float = 2.0
    link_beam_gaps: float = 1.1
    # Against the static score: a part of a moving object may appear static, but seldom the reverse.
    motion_weight: float = 1.5
    # Over adjacent voxels, so that single votes do not cut a cluster.
    smoothing_iterations: int = 3
    # Weighted score above which a sample next to a cut stays on the moving side, whatever its voxel's side.
    min_boundary_score: float = 0.7


@dataclass(frozen=True, kw_only=True)
class EvidenceConfig:
    """All of stage 1."""

    pool_samples: bool = True  # `Settings.pooling`. If False, each sample is its own cluster.
    references: ReferenceConfig = ReferenceConfig()
    visibility: VisibilityConfig = VisibilityConfig()
    occupancy: OccupancyConfig = OccupancyConfig()
    votes: VoteConfig = VoteConfig()  # noqa: RUF009 - immutable
    survey: SurveyConfig = SurveyConfig()
    clustering: ClusteringConfig = ClusteringConfig()


DEFAULT_EVIDENCE_CONFIG = EvidenceConfig()

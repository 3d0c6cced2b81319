"""The thresholds of counting. A radius is half the largest side of an object's typical box."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OcclusionConfig:
    """How a vehicle is followed along its lane while it has no track."""

    # Of steps at a vehicle's speed. A shorter tracklet is mostly a fragment of another vehicle.
    min_fast_step_count: int = 8
    # A velocity that predicts seconds ahead is the median of this many such steps.
    velocity_window_steps: int = 30
    # Half a car's length. A distant vehicle's boxes bound only its front or its rear.
    min_radius_m: float = 2.0

    # A lorry in the next lane, at a similar speed, occludes a car for up to this long.
    max_gap_s: float = 8.0
    # The standard deviation of a predicted position along the lane is a diameter, plus this fraction of the
    # distance. Across it, the base is well under a lane's width, and the fraction is the heading's error.
    along_sigma_fraction: float = 0.15
    across_sigma_m: float = 0.6
    across_sigma_fraction: float = 0.03
    # Of the velocity's change, relative to the speed.
    velocity_sigma_fraction: float = 0.3
    # A link's error is the sum of those three squared deviations.
    max_link_error: float = 3.0
    # The limit of the first of them if the vehicle is behind its prediction: it stopped in the gap.
    stop_error: float = 1.5
    # Favours the shorter of two gaps with similar errors.
    gap_cost_per_s: float = 0.1

    # About the time to brake in a town. Later, a vehicle that does not reappear may have stopped or turned.
    max_extrapolation_s: float = 2.0
    # Of the velocity at an extrapolated end from the median velocity, as a fraction. A vehicle that
    # brakes or turns deviates more.
    max_velocity_deviation: float = 0.5
    # Of predicted positions that nothing occludes, because an occluder's box is inexact.
    max_exposed_frames: int = 3
    # Two vehicles side by side are further apart than this.
    min_lane_distance_m: float = 2.0


@dataclass(frozen=True)
class PathConfig:
    """How tracks are cut where they jump to another object, and joined where one object has several."""

    # Without timestamps: that of most LiDARs.
    assumed_frame_period_s: float = 0.1
    # A box that is this many times its track's median size includes distant points, so its centre is wrong.
    max_size_ratio: float = 5.0
    # A vehicle's typical box is this quantile, because most bound one face of it. A person's is the median,
    # because many include a neighbour.
    vehicle_size_quantile: float = 0.8
    # Faster than a person who walks.
    min_vehicle_speed_m_per_s: float = 3.0
    # A velocity is the median of this many steps, because a box's centre jumps when occlusion changes.
    velocity_window_steps: int = 11
    # A step may differ from its prediction by a radius, plus this fraction of the predicted length.
    step_tolerance: float = 0.5
    # After more missed frames a track is also cut, because another track may have followed its object.
    max_missed_frames: int = 10
    # A shorter part between jumps is mostly a limb, or a box around several objects.
    min_duration_s: float = 0.35
    # Fewer observations cannot reveal a jump.
    min_observation_count: int = 3
    # A track that jumps in more of its steps collects parts of several objects. Its tracklets must be longer.
    max_jump_fraction: float = 0.12
    min_erratic_duration_s: float = 1.0

    # Most boxes bound only a part of their object.
    footprint_quantile: float = 0.75
    # The length and width of a bus. A larger box holds several objects.
    max_footprint_m: tuple[float, float] = (12.0, 2.6)
    # The centres of two solid objects are further apart than these fractions of a footprint.
    duplicate_length_fraction: float = 0.9
    duplicate_width_fraction: float = 0.5
    # Of their shared frames in which two tracklets of one object are that close.
    min_duplicate_fraction: float = 0.7

    # A lorry occludes a car, or a group a person, for up to this long. One ID may span a longer gap.
    max_gap_s: float = 3.0
    # The next track of an object may start this long before the previous one ends.
    max_overlap_s: float = 1.0
    # The standard deviations of a predicted position, along and across the motion: in radii, plus a fraction
    # of the predicted distance. Speed changes more than direction.
    sigma_radii: tuple[float, float] = (1.0, 0.5)
    sigma_fractions: tuple[float, float] = (0.3, 0.1)
    # A link's error is the sum of its squared offsets in standard deviations and the squared relative change
    # of velocity. This admits a stop and excludes a reversal.
    max_link_error: float = 3.0
    # The error is multiplied by this if the tracker gave both tracklets the same ID.
    same_track_error_factor: float = 0.5
    # A path that ends this near the first or last frame is assumed to be occluded until then.
    max_extrapolation_s: float = 0.7

    occlusion: OcclusionConfig = OcclusionConfig()


DEFAULT_PATH_CONFIG = PathConfig()


@dataclass(frozen=True)
class CrossingConfig:
    """Which crossings are of one object that has two tracks for only a part of its path."""

    # The two centres are within these fractions of the larger footprint. A lorry that is divided lengthwise
    # has centres over half its width apart, and a fragment may be at the far end of a partial box.
    duplicate_length_fraction: float = 0.8
    duplicate_width_fraction: float = 0.75
    # They also overlap in this fraction of the nearest frames that they share. A lorry that is partly
    # occluded by a vehicle in the next lane has its centre near that lane, but only briefly.
    compared_frame_count: int = 30
    min_overlap_fraction: float = 0.5


DEFAULT_CROSSING_CONFIG = CrossingConfig()


@dataclass(frozen=True)
class SummaryConfig:
    """The statistics of a track that must be robust to occlusion."""

    # Most boxes bound a part of their object, and a few include a neighbour.
    size_quantile: float = 0.9
    # Of the running median of the speed. One jump of a box's centre affects six velocities.
    speed_window_rows: int = 13


DEFAULT_SUMMARY_CONFIG = SummaryConfig()

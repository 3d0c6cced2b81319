"""Thresholds of the odometry stages. A length in cells is a multiple of `SensorProfile.cell_size`."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class BevConfig:
    """Coarse alignment of bird's-eye-view images."""

    # Coarse enough that two scans of one wall occupy the same pixels.
    pixel_size_cells: float = 2.5
    # A pixel with a smaller height span holds only ground, which does not constrain a horizontal motion.
    min_height_span_cells: float = 2
    # The fine registration removes the remaining error.
    yaw_step_deg: float = 1.5
    # The search costs one FFT for each yaw, so the full circle is searched only if overlap is low.
    narrow_yaw_range_deg: float = 12
    # Below this ratio of shared pixels, two images may be too far apart to align.
    min_overlap_ratio: float = 0.4
    # An alignment must add more shared pixels than chance would: a ratio, standard deviations and a count.
    min_gain_ratio: float = 0.05
    min_gain_sigmas: float = 2
    min_gain_pixels: int = 20


class SurfelConfig(NamedTuple):
    """Which voxels are planar patches. Widths and thicknesses are standard deviations."""

    # Smaller voxels hold a single ring, and larger ones several surfaces.
    voxel_size_cells: float = 4.0
    # Fewer points are coplanar by chance.
    min_point_count: int = 5
    # With its neighbours. Far along a tunnel, a floor ring and a wall column form a false plane of fewer.
    min_block_point_count: int = 12
    # In a sparse scan real surfaces have as few, so the limit is at most its point count divided by this.
    scan_to_block_point_ratio: int = 2400
    # Narrower points form a line, whose normal is arbitrary.
    min_width_voxels: float = 0.07
    # Trunks and hedges pass, with less weight: beside many roads nothing else faces the direction of travel.
    max_thickness_to_width_ratio: float = 0.7
    max_thickness_voxels: float = 0.25
    # Sine of the grazing angle. The points of one beam lie in a plane through the sensor, not a surface.
    min_incidence: float = 0.04
    # An unknown viewpoint is this far above the scan's origin, which may be on the ground.
    viewpoint_height_cells: float = 5.0


@dataclass(frozen=True)
class SurfelRegistrationConfig:
    """Matching, robust weights, and when a direction of motion is observed."""

    # The largest error of a prediction that one registration corrects. The cost grows with its square.
    search_radius_cells: float = 8.0
    # Surfels whose normals differ by over 30 degrees are different surfaces.
    min_normal_cosine: float = 0.85
    # Widths of the robust kernel, for each round of matching. The last defines an inlier.
    kernel_widths_cells: tuple[float, ...] = (4.0, 1.5, 0.5)
    iterations_per_round: int = 3
    # Added to the thickness of each surfel, so that no thin one dominates.
    noise_cells: float = 0.1
    # Noise in the normals of a long wall must not add up to support along it.
    min_facing_cosine: float = 0.5
    # 12 square metres outdoors: more than the back of a lorry, or than the cars around the sensor.
    strong_support_cells2: float = 300.0
    # Traffic alone may offer this much, so that less does not have to lie on the map.
    max_traffic_area_cells2: float = 900.0
    # More than one car. It suffices for a correction that is smaller than a vehicle's motion.
    weak_support_cells2: float = 100.0
    max_weak_correction_cells: float = 1.5


@dataclass(frozen=True)
class ScanMatcherConfig:
    """When a keyframe is added, and when other poses are searched for."""

    # More keyframes reduce drift, and slow each search for neighbours.
    keyframe_count: int = 6
    # Each keyframe adds an error, so one is added only after this motion, or if much of a scan is unmatched.
    keyframe_displacement_cells: float = 10.0
    keyframe_inlier_ratio: float = 0.5
    # One surfel stands for those of all keyframes in such a voxel.
    map_voxel_size_cells: float = 3.0
    # A registration may be a local minimum if it keeps less of the previous scan's inlier ratio, or of its
    # weakest support, which is what a wrong translation along a road loses.
    min_inlier_retention: float = 0.8
    min_support_retention: float = 0.4
    # Starts along the weakest direction, within the search radius of each other. They reach 50 m/s at 10 Hz.
    search_step_cells: float = 10.0
    search_step_count: int = 2
    # Further from its prediction, a scan that fits poorly has only found a similar street.
    max_doubtful_correction_cells: float = 50.0
    # With fewer inliers a scan is lost. With fewer than twice as many, all headings are searched.
    lost_inlier_ratio: float = 0.15
    # Frame pairs that are tried for the initial velocity, at growing distances from the start.
    velocity_probe_count: int = 12
    # Of the frames, those that must determine their whole pose. Fewer may be matches to passing vehicles.
    min_observed_frame_ratio: float = 0.2
    bev: BevConfig = BevConfig()


@dataclass(frozen=True)
class PoseGraphConfig:
    """Standard deviations. Only their ratios matter: they set the distance over which a path may bend."""

    # Of the registration of consecutive scans.
    edge_rotation_rad: float = 1e-4
    edge_translation_cells: float = 0.015
    # Of given poses. Their errors are correlated over many frames, so each frame counts for little.
    anchor_rotation_rad: float = 0.05
    anchor_translation_cells: float = 15.0
    # Beyond this an anchor's pull falls off, so that poses which drift far cannot bend the map.
    anchor_outlier_cells: float = 5.0
    # The relative weight of a coordinate that never changes, such as a height that was not measured.
    constant_coordinate_weight: float = 1e-3
    iteration_count: int = 6


@dataclass(frozen=True)
class RefinementConfig:
    """Which frames are compared to test given poses, and what counts as a misfit."""

    # Each jump lies between two probes, and drift has had time to show.
    probe_stride_frames: int = 8
    # Slow drift shows only over the span of the more distant reference frames.
    long_pair_stride_probes: int = 4
    # Two scans from further apart share too few surfaces.
    revisit_distance_cells: float = 50.0
    # Nearer along the path, the scan matcher's map already connects two frames.
    min_revisit_path_cells: float = 150.0
    # A revisit with fewer inliers is not trusted to bend the path.
    min_revisit_inlier_ratio: float = 0.3
    # The evidence tolerates this error, plus this ratio of the distance between two frames.
    max_displacement_cells: float = 0.5
    max_drift_ratio: float = 0.002
    # Of the inlier area after registration. Good poses of real drives reach 0.8, and GNSS poses under 0.6.
    min_inlier_fraction: float = 0.7
    # Of a step that was not measured, so that revisits and anchors decide it.
    lost_edge_weight: float = 1e-6
    # Online, the path is steered to the given one over this distance, at rates that the evidence tolerates.
    steering_distance_cells: float = 1000.0
    max_steering_translation_ratio: float = 0.001
    max_steering_rad_per_cell: float = 1e-5
    matcher: ScanMatcherConfig = ScanMatcherConfig()
    graph: PoseGraphConfig = PoseGraphConfig()


@dataclass(frozen=True)
class StationarityConfig:
    """The test for a stationary sensor."""

    # Frames compared. They span the recording, so that slow motion accumulates.
    probe_count: int = 5
    # A change that covers less of the scene's spread may be one moving object.
    min_spread_ratio: float = 0.45
    # A sensor that moves less than this, or than the noise, counts as stationary.
    max_displacement_cells: float = 0.25
    # Downsampling before registration, which bounds its cost.
    voxel_size_cells: float = 2
    max_target_points: int = 6000
    max_source_points: int = 1200
    # One registration pass for each distance, coarse to fine.
    correspondence_distances_cells: tuple[float, ...] = (10, 3)
    # Further from its nearest neighbour, a point may lie on that neighbour's plane by chance.
    max_plane_extent_cells: float = 6
    # Hysteresis: an inlier must become this many tolerances distant to count as an outlier.
    outlier_to_inlier_distance_ratio: float = 2
    # The net gain in inliers must exceed chance by this many standard deviations.
    min_gain_sigmas: float = 4
    # Surfels show motion if this much area follows it: more than the back of a lorry, in a scene of any size.
    min_moving_area_m2: float = 12
    # Of the area that faces each direction, what must stay in place. Traffic hides some; chance gives less.
    min_agreement_ratio: float = 0.35
    # With less agreement than this, a larger motion is searched for.
    search_agreement_ratio: float = 0.5
    # In a passage, walls rise above the sensor in this ratio of the scanned sectors. A street has gaps.
    wall_sector_deg: float = 15
    min_wall_sector_ratio: float = 0.85
    # A point is in free space if the rays around it pass it by this much. Noise gives less.
    free_space_margin_cells: float = 0.6
    # The background is beyond this multiple of the range of what seems to move.
    background_range_ratio: float = 1.5
    # It refutes a motion with this many points in free space, and this multiple of those that refute rest.
    min_background_points: int = 15
    min_refutation_ratio: float = 4
    bev: BevConfig = BevConfig()
    matcher: ScanMatcherConfig = ScanMatcherConfig()


@dataclass(frozen=True)
class StabilisationConfig:
    """Registration of a shaken scanner to its background."""

    # One registration pass for each distance, coarse to fine.
    correspondence_distances_cells: tuple[float, ...] = (12, 4, 1.5)
    # Downsampling before registration, which bounds its cost.
    target_voxel_size_cells: float = 1.5
    source_voxel_size_cells: float = 2
    max_source_points: int = 2000
    # Voxels in which frames are compared: large enough to tolerate the registration error.
    overlap_voxel_size_cells: float = 3
    # Frames, spanning the recording, that must overlap the middle one.
    probe_count: int = 4
    # Frames on each side of the middle one, whose steps tell jitter from steady travel.
    window_radius_frames: int = 3
    # A larger median step that does not jitter means that the sensor travels.
    max_steady_step_cells: float = 0.25
    # With less overlap a frame shows another scene.
    min_overlap_ratio: float = 0.45
    # Slow travel keeps much overlap, so distant frames must also reach this ratio of the next frame's...
    min_relative_overlap_ratio: float = 0.8
    # ...unless the jitter has a larger median step than this.
    strong_jitter_step_cells: float = 1
    # The background is the voxels that more than one in `background_frame_divisor` of these frames occupy,
    # which excludes objects that pass through.
    background_frame_count: int = 16
    background_frame_divisor: float = 3


@dataclass(frozen=True)
class OriginEstimationConfig:
    """Recovery of the sensor's positions from scans that are stored in the world frame."""

    # Frames whose centroids are compared, and the fewest points that give a usable trimmed mean.
    drift_probe_count: int = 4
    min_centroid_points: int = 21
    # Frames whose scan patterns must confirm the height, before all frames are processed.
    probe_count: int = 3
    # A shorter step between consecutive points gives too imprecise a direction.
    min_jump_cells: float = 5
    # Fewer lines could meet by chance; more cost time.
    min_line_count: int = 30
    max_line_count: int = 1500
    # The robust kernel's scale shrinks geometrically from this to one cell, to converge from far away.
    initial_scale_cells: float = 30
    iteration_count: int = 12
    # If fewer lines pass this close to the solution, the points are not in scan order.
    inlier_distance_cells: float = 2
    min_inlier_ratio: float = 0.3
    # The ground under the sensor is this quantile of the nearest points' heights, which ignores objects.
    ground_quantile: float = 0.2
    # Sensor heights that are tried, and then the corrections to the best one.
    heights_cells: tuple[float, ...] = tuple(range(2, 30, 2))
    height_corrections_cells: tuple[float, ...] = (-1.5, -1, -0.5, 0, 0.5, 1, 1.5)
    # The positions of the other frames are interpolated, which needs the gaps to be short.
    min_solved_frame_ratio: float = 0.8


@dataclass(frozen=True)
class PoseEstimationConfig:
    """The choice of a pose source. Drift is the distance between the centroids of the scans."""

    # A larger drift may come from a travelling sensor, so its origins are searched for.
    origin_search_drift_cells: float = 10
    # A larger drift is reported, even if the sensor is taken to be fixed.
    warning_drift_cells: float = 30
    # No moving object explains a larger drift, so the sensor travels.
    max_fixed_drift_cells: float = 60
    stationarity: StationarityConfig = StationarityConfig()
    stabilisation: StabilisationConfig = StabilisationConfig()
    matcher: ScanMatcherConfig = ScanMatcherConfig()
    refinement: RefinementConfig = RefinementConfig()
    origins: OriginEstimationConfig = OriginEstimationConfig()


DEFAULT_BEV_CONFIG = BevConfig()
DEFAULT_STATIONARITY_CONFIG = StationarityConfig()
DEFAULT_STABILISATION_CONFIG = StabilisationConfig()
DEFAULT_SURFEL_CONFIG = SurfelConfig()
DEFAULT_REGISTRATION_CONFIG = SurfelRegistrationConfig()
DEFAULT_MATCHER_CONFIG = ScanMatcherConfig()
DEFAULT_POSE_GRAPH_CONFIG = PoseGraphConfig()
DEFAULT_REFINEMENT_CONFIG = RefinementConfig()
DEFAULT_ORIGIN_ESTIMATION_CONFIG = OriginEstimationConfig()
DEFAULT_POSE_ESTIMATION_CONFIG = PoseEstimationConfig()

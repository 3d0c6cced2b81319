"""Thresholds of the input checks. A scan's radius is the 90th percentile of distances from its centre."""

from dataclasses import dataclass


@dataclass(frozen=True)
class UnitConfig:
    """The length unit of a large scan. Lengths are in the stored unit, unless a field's name has one."""

    # A smaller scan radius is in metres: in millimetres, no moving object would fit in the scene.
    max_radius_m: float = 200
    # Beyond this radius, a scan of moving objects is not in metres.
    max_metre_radius: float = 2000
    # Two of these three show metres: as centimetres they are 3 mm, 0.8 mm and 8 cm, which long-range sensors
    # do not achieve. The near range is about the sensor's height.
    max_metre_spacing: float = 0.3
    max_metre_noise: float = 0.08
    max_metre_near_range: float = 8
    # A scan in millimetres has surfaces, and is coarser than this everywhere...
    min_radius_to_noise_ratio: float = 100
    min_millimetre_spacing: float = 1
    # ...and is impossible in centimetres: by 8 cm of noise, by 10 m without a return, or by a 200 m radius.
    max_centimetre_noise: float = 8
    max_centimetre_near_range: float = 1000
    max_centimetre_radius: float = 20_000
    # Further from the origin, the coordinates are a map projection's, and never millimetres.
    min_projected_offset_radii: float = 100
    # The spacing is that of the densest part, and the near range ignores stray returns.
    spacing_quantile: float = 0.1
    near_range_quantile: float = 0.01
    # Subsampling of the spacing's queries, which bounds their cost.
    max_query_points: int = 1000


@dataclass(frozen=True)
class OverlapConfig:
    """The overlap score of two frames."""

    # Sets the size of a voxel, the unit of the lengths below, so that the score is scale-invariant.
    voxels_per_radius: float = 25
    # Resolution of a frame's surface.
    surface_points_per_voxel: float = 1.5
    # Subsampling at each step, which bounds the cost.
    max_input_points: int = 12_000
    max_surface_points: int = 2500
    max_query_points: int = 500
    # A frame with fewer points gives too noisy a score.
    min_points: int = 200
    # A point's weight is the inverse of the ratio of normals parallel to its own, because the ground
    # overlaps itself under most pose errors. The minimum ratio keeps rare normals from dominating.
    min_parallel_cosine: float = 0.9
    min_parallel_ratio: float = 0.1
    # The points above this quantile of that ratio define the dominant plane.
    dominant_plane_quantile: float = 0.9
    # Points within the radius divided by this are on that plane.
    radius_to_plane_tolerance_ratio: float = 100
    # Widths of the Gaussian scores, fine to coarse, so that both small and large errors change the score.
    tolerances_voxels: tuple[float, ...] = (0.06, 0.2, 0.6)
    # Further from its nearest neighbour, a point may lie on that neighbour's plane by chance.
    max_plane_extent_voxels: float = 1.5
    # One registration pass for each distance, coarse to fine.
    correspondence_distances_voxels: tuple[float, ...] = (8, 3, 1.5)
    # A gain that covers less of the scene's spread may come from following one moving object.
    min_spread_ratio: float = 0.35


@dataclass(frozen=True)
class PairSelectionConfig:
    """The choice of frame pairs. A motion's magnitude is its translation in scan radii plus its radians."""

    # One pair from each part of the recording, so that a local disturbance is outvoted.
    pair_count: int = 4
    # Frames that are tried in turn for the scan radius, in case some are empty.
    radius_probe_count: int = 4
    # Frames further apart may not overlap.
    max_motion_magnitude: float = 0.3
    # Geometric, to cover slow and fast sensors with few candidates.
    frame_gaps: tuple[int, ...] = (1, 2, 3, 5, 8, 13, 21, 34)
    # A time offset shows only in a change of motion. Under constant motion this prefers the larger one.
    motion_magnitude_weight: float = 0.05
    # For depth scale, the gaps below this are tried. Their stride grows by one for each
    # `frames_per_gap_stride` frames of the recording, which bounds the cost.
    scale_gap_limit_frames: int = 60
    frames_per_gap_stride: int = 300
    # Rotation at either frame is penalised, because a pose that is slightly late is then misoriented.
    rotation_rate_weight_frames: float = 3
    # Keeps the ratio of translation to rotation finite.
    rotation_offset_rad: float = 0.1


@dataclass(frozen=True)
class PoseValidationConfig:
    """The comparison of pose conventions."""

    # Each repair can reveal another error. The limit ends a cycle of repairs.
    max_repair_count: int = 3
    # Two conventions that move the points less than this cannot be distinguished on a pair.
    min_displacement_voxels: float = 0.03
    # A convention must improve the overlap by this many standard errors, and by this ratio, or noise would
    # trigger repairs...
    min_gain_sigmas: float = 4
    min_gain_ratio: float = 0.08
    # ...and on this ratio of the pairs, since a wrong convention may fit one pair by chance.
    min_improved_pair_ratio: float = 0.75
    # A less likely convention must exceed the gain of a more likely one by this factor.
    tie_break_factor: float = 1.03
    # One wrong convention may beat another, so it must achieve this ratio of the gain of free registration.
    min_achieved_gain_ratio: float = 0.65
    # Scans stay centred on their sensor. A convention fails this test if the scans' centres drift by more
    # than this factor times the alternative's drift, plus the scan radius divided by a margin ratio.
    max_drift_factor: float = 2
    world_frame_radius_to_margin_ratio: float = 20
    inversion_radius_to_margin_ratio: float = 10
    # A pair with a higher coarse score is aligned well enough, and is not registered.
    max_misaligned_score: float = 0.6
    # A pair is misaligned if registration raises its score to this factor times it, plus the margin.
    # Poses that are merely imprecise must not stop a run.
    misaligned_score_factor: float = 1.25
    misaligned_score_margin: float = 0.1
    # Poses under which this ratio of the surfels' area lies on the other frame are not refuted by the scans.
    min_plausible_inlier_ratio: float = 0.3
    # Poses that need a larger correction between nearby frames are wrong, not imprecise.
    max_refinement_cells: float = 10
    # Fewer points do not show a scan pattern.
    min_scan_pattern_points: int = 101
    overlap: OverlapConfig = OverlapConfig()
    pair_selection: PairSelectionConfig = PairSelectionConfig()


@dataclass(frozen=True)
class ConsistencyConfig:
    """The check that a result's static scene agrees with itself. A ratio is of a frame's occupied voxels."""

    # Coarse, so that near objects, which have most of the points, do not dominate.
    voxel_size_cells: float = 4
    # One frame in this many is considered, and of those the few with most moving voxels are examined.
    probe_stride_frames: int = 8
    examined_frame_count: int = 3
    # Traffic stays below this ratio. Crowds may exceed it, so it only prompts a registration of the frame.
    suspicious_moving_ratio: float = 0.1
    # A scene that moves this much has no static background to speak of.
    max_moving_ratio: float = 0.5


@dataclass(frozen=True)
class DepthScaleConfig:
    """The comparison of a camera's translation by its depth images with that by its poses."""

    # Registration starts from these multiples of the given translation, since the true one is unknown.
    initial_translation_factors: tuple[float, ...] = (0, 1, 5)
    # With a lower overlap score, or in another direction than the poses give, the registration has failed.
    min_overlap_score: float = 0.25
    min_direction_cosine: float = 0.7
    # Error bounds: of the registration, in scan radii, and of the poses.
    registration_error_radii: float = 0.02
    pose_error_m: float = 0.003
    # Poses may be measured this far from the camera, so that a rotation adds to their translation.
    max_lever_arm_m: float = 0.12
    # A ratio of translations within this range is explained by calibration errors.
    min_consistent_ratio: float = 0.92
    max_consistent_ratio: float = 1.08
    # A single inconsistent pair may be a failed registration.
    min_inconsistent_pairs: int = 2
    # Bounds that are wider than this factor come from imprecise poses, and may be off by the second factor.
    wide_bounds_factor: float = 1.6
    wide_bounds_error_factor: float = 2.2
    # A scale that gives a median depth outside this range is implausible for a depth camera.
    min_median_depth_m: float = 0.1
    max_median_depth_m: float = 60


@dataclass(frozen=True)
class FrameValidationConfig:
    """The checks of each frame."""

    # A frame is sparse if the median frame has this many times its valid points.
    min_sparse_count_ratio: float = 5
    # A stray point is beyond both distances from its scan's centre, where no real return can be.
    min_stray_distance_m: float = 1000.0
    min_stray_distance_radii: float = 50
    # Fewer points give no reliable centre and radius.
    min_stray_test_points: int = 101
    # If more frames repeat, the scene is static and free of noise, and no frame was stored twice.
    max_duplicate_ratio: float = 0.5
    # Timestamps that extend less far above zero than this ratio of their extent below are not centred on it.
    max_positive_timestamp_ratio: float = 0.5
    # Consecutive steps continue if their cosine exceeds this, and reverse if it is below the negative.
    min_step_cosine: float = 0.8
    # A reversal is normal on a jittering trajectory, so enough step pairs must exist, and continue.
    min_step_pairs: int = 6
    min_continuing_ratio: float = 0.6
    # A shorter backward step, relative to the median step, is pose noise.
    min_reversal_length_ratio: float = 0.5


@dataclass(frozen=True)
class ColourValidationConfig:
    """The alignment of colour edges with depth edges. Pixels are those of the downscaled images."""

    # Frames whose scores are summed, so that chance alignments cancel.
    probe_count: int = 8
    # Width for the search, which bounds its cost. The final refinement uses twice this.
    image_width_px: int = 160
    # A smaller relative depth difference may be a slanted surface.
    min_depth_jump_ratio: float = 0.08
    # An edge may span an occlusion shadow without readings, if its two sides are at most this far apart.
    max_edge_width_px: int = 5
    # Fewer edges align by chance; more cost time.
    min_edge_count: int = 100
    max_edge_count: int = 1500
    # Gradients are relative to their mean in this window, so that texture attracts no more than plain colour.
    contrast_window_px: int = 9
    # The search range: shifts, and scales from `scale_step ** -scale_step_count` to its inverse.
    max_shift_px: int = 20
    scale_step: float = 1.04
    scale_step_count: int = 13
    # The best shift must stand out from all shifts by this many standard deviations.
    min_peak_sigmas: float = 6.0
    # If zero shift stands out by this many, the search over scales is skipped.
    registered_peak_sigmas: float = 9.0
    # A smaller misalignment is within the precision of the method.
    min_displacement_px: float = 1.5
    # Coordinate ascent: the step of each parameter, and its multiplier in each round.
    refinement_scale_step: float = 0.01
    refinement_shift_step_px: float = 0.5
    refinement_parallax_step_px: float = 1.5
    refinement_multipliers: tuple[float, ...] = (2, 2, 1, 1, 1, 0.5, 0.5, 0.25)
    # A calibration error is constant, so its correction must raise the score clearly, and in most frames.
    min_score_factor: float = 1.35
    min_improved_frame_ratio: float = 0.7
    # If the image moves by this ratio of the misalignment in one frame, latency may explain it.
    max_frame_motion_ratio: float = 0.6
    latency_probe_count: int = 5


@dataclass(frozen=True)
class ValidationConfig:
    """All input checks."""

    units: UnitConfig = UnitConfig()
    poses: PoseValidationConfig = PoseValidationConfig()
    depth_scale: DepthScaleConfig = DepthScaleConfig()
    frames: FrameValidationConfig = FrameValidationConfig()
    colour: ColourValidationConfig = ColourValidationConfig()


DEFAULT_VALIDATION_CONFIG = ValidationConfig()
DEFAULT_CONSISTENCY_CONFIG = ConsistencyConfig()

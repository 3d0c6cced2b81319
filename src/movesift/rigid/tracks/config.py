"""The thresholds of sequential EM, by stage.

Units that names do not state:
    cost: per pixel, from 0 for a match to 1 for a point in observed free space.
    ratio: of a template's surface points, or of a label's boundary length.
    fit quality: see `compute_fit_quality`. It is about 1 for a perfect registration.
    displacement: in multiples of what sensor noise could explain.
    radii: multiples of a template's RMS radius.
"""

from dataclasses import dataclass, field

from movesift.rigid.tracks.lifecycle_config import (
    BackgroundConfig,
    ClassificationConfig,
    DuplicateConfig,
    LifecycleConfig,
    ObservationConfig,
    ProposalConfig,
    ReidentificationConfig,
    RetryConfig,
)


@dataclass(frozen=True)
class FrameConfig:
    """The frame period and the choice of reference frames."""

    reference_strides: tuple[int, ...] = (1, 3, 10)  # Frames. Slow motion shows only against distant ones.
    period_reset_ratio: float = 0.7  # A shorter time step shows that the period spanned dropped frames.
    period_gain: float = 0.1  # Dropped frames lengthen a time step, so the period follows slowly...
    max_period_error_ratio: float = 0.3  # ...and a long gap counts as no more than this.


@dataclass(frozen=True)
class KeyframeConfig:
    """Keyframes. A view distance is a change of viewpoint, in radians."""

    max_world_point_count: int = 3000  # Per template. Bounds the time of a registration.
    max_body_point_count: int = 800
    max_keyframe_count: int = 32  # Per track. Bounds memory.
    insertion_view_distance: float = 0.14  # Beyond it, the view overlaps too little with every keyframe.
    replacement_view_distance: float = 0.07  # Within it, a new keyframe makes the old one redundant.
    anchor_view_distance: float = 0.18  # The oldest keyframe within it is aligned too, which limits drift.
    body_view_distance_scale: float = 0.5  # A body needs fewer keyframes than the world.
    shutter_error_weight: float = 4  # A keyframe that was rectified with outdated delays is distorted.
    max_area_growth: float = 1.3  # A larger mask shows surface that the keyframe lacks.
    min_visible_ratio: float = 0.45  # With less of a body in view, its pose is too uncertain to build on.
    min_pixel_weight: float = 0.3  # Keeps every pixel of the mask in the template.
    growth_frame_count: int = 4  # A new body's mask may be incomplete for this long.
    min_retained_ratio: float = 0.6  # A world keyframe that loses more points to a body must be replaced.
    # A world point is pruned if it is this fraction of its depth, plus noise, in front of what a frame shows.
    pruning_depth_ratio: float = 0.08
    pruning_noise_ratio: float = 8
    pruning_interval_frames: int = 3  # A mover takes longer to cross a keyframe.
    min_pruned_point_count: int = 100  # At the coarsest level. With fewer, the keyframe is replaced instead.
    bounding_radii: float = 2.2  # All of a body should lie within this distance of its centroid.
    model_voxels_per_radius: float = 20  # Finer voxels would leave holes between a template's points.


@dataclass(frozen=True)
class PoseTrackingConfig:
    """Registering a track to a new frame."""

    max_coasting_periods: float = 60  # For longer, an unobserved body is unlikely to keep its velocity.
    camera_attachment_ratio: float = 0.5  # Of its step in the world. With less, a body moves with the camera.
    min_inlier_ratio: float = 0.1  # Fewer inliers can match by chance.
    min_tracked_inlier_fraction: float = 0.5  # Of the visible points. With fewer, a body is lost.
    min_search_visible_ratio: float = 0.3  # With less in view, the body is occluded and a search is futile.
    search_step_per_depth: float = 0.05  # Scales the search grid to a constant step in the image.
    refined_candidate_count: int = 3  # Bounds the time of a search.
    # A lost body needs more evidence than a tracked one, and most away from its predicted pose.
    min_recognised_inlier_fraction: float = 0.75
    min_recovered_inlier_ratio: float = 0.2
    min_relocalised_inlier_ratio: float = 0.3
    min_followed_inlier_ratio: float = 0.5  # From a pose that colour gave, a sliver fits the wrong face.
    recovery_quality_tolerance: float = 0.15  # Below the usual quality of a body that fits precisely
    min_silhouette_fraction: float = (
        0.18  # Of the inlier ratio. A flat face fits any wall; its outline does not.
    )
    relocalisation_rotation_rad: float = 0.5  # The body may have rotated while it was lost.
    relocalisation_step_radii: float = 0.6  # A region's centroid is not exactly the body's.
    relocalisation_keyframe_count: int = 8  # Bounds the time of a relocalisation.
    # A near mover can take most pixels from the correct world pose, but not most of the surface area.
    min_world_inlier_area_ratio: float = 0.7
    min_world_visible_ratio: float = 0.1
    quality_regulariser: float = 0.02  # Keeps a fit with almost no visible points from a high quality.
    quality_gain: float = 0.3  # Of the running mean, so that one bad frame does not set it
    initial_quality: float = 0.9  # Expected before the first fit
    # A fit within this of the mean quality saves trying the remaining initial poses.
    world_quality_tolerance: float = 0.2
    body_quality_tolerance: float = 0.08
    degeneracy_hysteresis: float = 1.3  # Of the noise floor. A round body's spin is near it in every frame.
    same_minimum_px: float = 1.5  # Two initial poses that converge this closely show that there is no other.
    stale_free_space_fraction: float = (
        0.15  # Of the visible points. More means that the keyframe is outdated.
    )
    stale_world_visible_ratio: float = 0.5  # With less in view, the world needs a new keyframe.


@dataclass(frozen=True)
class CameraTrackingConfig:
    """Registering the static world, and calibrating the rolling shutter."""

    max_velocity_gap_frames: float = 3  # Over a longer gap, the mean angular velocity is not the current one.
    max_coasting_frames: float = 3.5  # Over a short gap, the camera keeps its velocity.
    reinitialisation_timeout_frames: float = 15  # The world does not come back after a cut in the video.
    # A fine registration that stays this near the prediction, at about the usual quality, is final.
    max_fine_shift_px: float = 4
    fine_quality_tolerance: float = 0.05
    coarse_score_margin: float = 0.03  # Two minima that differ by less are equally likely.
    # The error of the camera's translation is a fraction of it, which grows as the world fits worse.
    exact_fit_quality: float = 0.9
    drift_per_misfit: float = 2
    max_drift_ratio: float = 0.3
    drift_speeds_px: tuple[float, float] = (5, 9)  # The peak image speeds for none and all of that fraction
    peak_speed_decay: float = 0.95  # Per frame, so that it lasts as long as the reference frames
    recovery_drift_ratio: float = 1.5  # After the camera was lost, its translation is unknown at first.
    recovery_drift_decay: float = 0.85  # Per frame
    occlusion_visibility_drop: float = 0.7  # Coarse levels mislead where a mover hides most of the world.
    # A fit below either suggests a large step or dropped frames, and starts a search.
    search_quality_fraction: float = 0.5
    search_visible_ratio: float = 0.1
    search_step_rad: float = 0.13  # Of a grid of pans and tilts around the predicted pose
    search_step_count: int = 4  # In each direction. Bounds the time of a search.
    # A search tries many poses, so its result must be clearly better to be no chance match.
    min_search_score: float = 0.15
    search_score_margin: float = 0.1
    min_search_quality_fraction: float = 0.6
    # With fewer inliers, of all points or of the visible ones, the camera is lost.
    min_inlier_ratio: float = 0.03
    min_inlier_fraction: float = 0.3
    # It is also lost if it jumps to a pose that is below both of these.
    min_jump_px: float = 20
    min_jump_inlier_area_ratio: float = 0.5
    min_jump_quality_fraction: float = 0.75
    min_shutter_fit_quality: float = 0.45  # A world that fits worse holds a mover, which mimics a shutter.
    min_shutter_pair_cosine: float = 0.92  # Between two optical axes, so that the views overlap
    shutter_point_count: int = 1500  # Bounds the time of a measurement.


@dataclass(frozen=True)
class StillnessConfig:
    """Holding the pose of a fixed camera."""

    tile_size_px: int = 16  # Small enough to fit between movers
    min_gradient: float = 0.008  # Luminance per pixel, in a tile's weakest direction. Less is noise.
    max_tile_change: float = 0.4  # Of a tile's contrast. With more, it shows something else.
    max_shift_px: float = 0.3  # The camera's error that holding its pose may cause
    min_tile_count: int = 6  # Fewer may all be on one object.
    min_still_fraction: float = 0.2  # Of the tiles. Movers may cover the others.
    min_frame_count: int = 8  # A hand-held camera is still for a shorter time when it reverses.
    # A slow mover biases a registration by less. With more, the still texture is on a camera's gripper.
    max_registration_shift_px: float = 25.0
    verification_interval_frames: int = 4  # A still image is also registered this often.
    max_anchor_step_px: float = 1.0  # A camera that moves more in one frame is not worth testing.


@dataclass(frozen=True)
class EnergyConfig:
    """The labelling energy."""

    min_cell_size_m: float = 0.00625  # Of the octree
    cell_size_px: float = 4.0  # Across the smallest cell at any depth. Bounds the surfel count.
    border_margin_divisor: int = 20  # The sensor's coverage may end 1/n of the image width from its border.
    potts_weight: float = 2  # Cost per pixel of boundary. Suppresses isolated labels.
    body_cost: float = 0.03  # So that a surfel that fits both stays with the world
    distant_cost: float = 0.25  # For a surfel well outside a body, which may fit its motion by chance
    body_margin_px: float = 12  # Around the bounding sphere, so that a mask can grow
    distant_candidate_cost: float = 0.4  # A distant surfel is evaluated only if the world costs more.
    named_body_gain: float = 0.35  # Only its shape separates a named body at rest from the world.
    # A world segment is attached to a body if the square root of its area is below this many contact lengths.
    attachment_contact_factor: float = 5
    max_uniform_colour_distance: float = 0.08  # L1, between neighbours in a patch of one colour
    min_enclosed_fraction: float = 0.6  # Of such a patch's boundary. A hand also borders on its arm.
    max_enclosed_cost: float = 0.7  # Fine print costs much under an inexact pose.
    label_persistence_cost: float = 0.25  # About what the labels of earlier frames alone add to a cost
    # A smooth segment with more outliers, by area, is a non-rigid mover, unless its static part costs less.
    min_outlier_to_static_ratio: float = 0.25
    max_still_cost: float = 0.25
    # A patch that meets the world smoothly along these multiples of the root of its area is static, unless
    # these fractions of it are in free space. The whole outline of a square is 4.
    flush_length_ratios: tuple[float, ...] = (1.0, 1.5, 2.5)
    max_violating_fractions: tuple[float, ...] = (0.05, 0.1, 1.0)
    min_shadow_flush_ratio: float = 0.5  # The same for the part of an outlier that has the world's depth
    # That surface must match earlier frames over this multiple of the patch's area. A spinning can does not.
    min_still_to_patch_ratio: float = 1.5
    max_matched_cost: float = 0.15
    min_outlier_region_px: int = 200  # A smaller region is noise, not a moving object.
    temperature_per_pixel: float = 0.1  # Unary costs grow with a surfel's area, so the temperature must too.
    # The displacement that noise explains
    registration_noise_px: float = 2
    motion_blur_factor: float = 4
    depth_noise_factor: float = 2


@dataclass(frozen=True)
class AppearanceConfig:
    """Labelling and following a body by its colours. A log ratio is that of `Appearance`."""

    update_interval_frames: int = 3  # For an established body, whose colours change slowly
    decay: float = 0.99  # Of the histograms per update, so that they follow the lighting
    foreign_log_ratios: tuple[float, float] = (-2.0, -0.3)  # From wholly a neighbour's colour to neutral
    own_log_ratios: tuple[float, float] = (1.0, 2.5)  # From neutral to wholly the body's colour
    foreign_cost: float = 0.35  # Added. A surfel of a neighbour's colour must then fit the motion very well.
    trusted_foreign_cost: float = 0.5  # See `RigidTrack.trusts_appearance`. No fit outweighs it.
    own_cost: float = 0.3  # At most. The body's colour outweighs an inexact pose, and an unobserved side.
    # Near a body whose pose is inexact, no mover costs more than this, so that weak evidence and the
    # shortest boundary divide it from the hand. At a log ratio of 0 that is just above an outlier's cost.
    ambiguous_log_ratios: tuple[float, ...] = (-2.0, 0.0, 1.5)
    ambiguous_costs: tuple[float, ...] = (0.8, 0.52, 0.33)
    min_follow_log_ratio: float = 1.0
    unique_cost: float = 0.03  # The same for a colour that nothing static has, or that also fits the motion
    # If a hand shares such a colour, the body still beats the world by this margin, from this log ratio on.
    unique_margin: float = 0.15
    min_unique_log_ratio: float = 0.5
    min_claimed_world_cost: float = 0.4  # Until a track is a rigid body, colour wins only against movers.
    followed_cost: float = 0.6  # In place of a motion's cost, so that only colour beats an outlier
    min_static_margin: float = (
        0.2  # Of the world over the body. With less, a static surfel may be the body's.
    )
    max_counted_cost: float = 0.45  # Under the body's motion, for a surfel to add to its histogram
    # A mover is foreign if it costs more than this under the body's motion, or is like an arm.
    min_misfit_cost: float = 0.65
    min_arm_outside_fraction: float = 0.25  # Of a connected mover's area, beyond the body's bounding sphere
    min_follow_px: int = 40  # Of distinctive colour, to follow a body that cannot be registered
    max_follow_size_ratio: float = 1.8  # Of RMS radii. A region this much larger is something else.
    follow_radii_per_frame: float = 0.5  # Bounding radii that a hand may move a body
    min_keyframe_area_ratio: float = 0.5  # Of its largest area, to resume registration from a new keyframe
    precise_timeout_frames: int = 18  # A body that emerges from behind an occluder is in full view by then.
    keyframe_delay_frames: int = 3  # In which an old keyframe may yet be recognised


@dataclass(frozen=True)
class UncertaintyConfig:
    """Pose covariances."""

    correlated_pixel_count: float = 30.0  # Neighbouring pixels share their errors, so this many count as one.
    bias_px: float = 0.25  # The error of edges and shading that no pixel count averages out
    degenerate_deviation: float = (
        0.5  # Radians or metres, along a direction that the frame does not constrain
    )


@dataclass(frozen=True)
class TrackingConfig:
    """All stages of one frame."""

    frames: FrameConfig = FrameConfig()
    keyframes: KeyframeConfig = KeyframeConfig()
    pose_tracking: PoseTrackingConfig = PoseTrackingConfig()
    camera_tracking: CameraTrackingConfig = CameraTrackingConfig()
    stillness: StillnessConfig = StillnessConfig()
    energy: EnergyConfig = EnergyConfig()
    appearance: AppearanceConfig = AppearanceConfig()
    proposals: ProposalConfig = field(default_factory=ProposalConfig)
    retries: RetryConfig = field(default_factory=RetryConfig)
    observation: ObservationConfig = field(default_factory=ObservationConfig)
    classification: ClassificationConfig = field(default_factory=ClassificationConfig)
    background: BackgroundConfig = field(default_factory=BackgroundConfig)
    duplicates: DuplicateConfig = field(default_factory=DuplicateConfig)
    reidentification: ReidentificationConfig = field(default_factory=ReidentificationConfig)
    lifecycle: LifecycleConfig = field(default_factory=LifecycleConfig)
    uncertainty: UncertaintyConfig = UncertaintyConfig()


DEFAULT_TRACKING_CONFIG = TrackingConfig()

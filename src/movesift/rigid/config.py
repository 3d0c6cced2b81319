"""The thresholds of the stages that process a whole recording. Those of one frame are in tracks/config.py."""

from dataclasses import dataclass

from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG, TrackingConfig


@dataclass(frozen=True)
class VideoConfig:
    """Tracking a recording."""

    tracking: TrackingConfig = DEFAULT_TRACKING_CONFIG
    # Frames pushed before a real-time run, so that loading the kernels does not count as processing time
    warm_up_frame_count: int = 12
    # In a shorter recording no track has time to be confirmed, so one observation must decide.
    min_confirmation_frame_count: int = 6
    # Cost margin times the square root of the pixel count, above which that observation is not noise
    min_single_frame_significance: float = 6
    # A body keeps its forward mask if the backward pass finds less than this fraction of it.
    min_backward_area_ratio: float = 0.8
    # A small fragment is probably a foot or hand if non-rigid tracks moved for this many times as long.
    max_non_rigid_frame_ratio: float = 3


@dataclass(frozen=True)
class FusionConfig:
    """Fusing frames into the static map and the bodies' point clouds."""

    # A frame adds little until one of these has been reached since the last fused frame.
    min_translation_m: float = 0.03
    min_rotation_rad: float = 0.05
    max_gap_frames: int = 15
    world_voxel_size_m: float = 0.012  # Bounds the size of a room's map
    body_voxel_size_m: float = 0.004  # Finer, because bodies are small
    max_world_samples_per_row: int = 200  # Bounds the time per frame; the world's voxels are coarse anyway


@dataclass(frozen=True)
class FrameSelectionConfig:
    """Choosing the frames for a mesh or a joint."""

    # The best-constrained frames, by this fraction, show how many directions the shape leaves degenerate.
    symmetry_quantile: float = 0.1
    min_symmetry_count: int = 1  # The rotation of a round body is often degenerate in only some frames.
    lever_arm_m: float = 0.1  # Converts a rotation to the displacement of a typical body's surface
    median_radius_frames: int = 2  # Runs of wrong poses up to this length are not motion.
    # A spike is further from that median than the sum of these: RMS steps between frames, and noise.
    min_spike_steps: float = 3.0
    min_spike_m: float = 0.005
    jitter_fraction: float = 0.25  # Of the RMS step between frames
    time_weight: float = 1.0  # Relative to motion. Frames at rest are those without a hand.


@dataclass(frozen=True)
class JointConfig:
    """Comparing joints with free motion. Variances are multiples of the poses' reported covariances."""

    selection: FrameSelectionConfig = FrameSelectionConfig()
    min_sample_count: int = 6  # Fewer poses fit some joint by chance.
    max_sample_count: int = 32  # Bounds the time for a pair of bodies
    # Radians and metres: for poses without a covariance, and a floor for the frame that defines a pose
    unknown_deviations: tuple[float, float] = (0.01, 0.002)
    min_deviations: tuple[float, float] = (0.001, 0.0002)
    noise_variance_range: tuple[float, float] = (0.01, 1.0)  # On clean depth the covariances are pessimistic.
    outlier_variance: float = 4.0  # A pose that is two standard deviations off in every dimension
    # A pose's error depends on the viewpoint, so a trajectory counts as three poses of five values.
    independent_value_count: float = 15.0
    free_variance_fraction: float = 0.015  # Of its motion's variance, by which a free body misses any joint
    prior_log_odds: float = -1.0  # Most bodies are free, which decides when both models fit equally well.


@dataclass(frozen=True)
class MeshConfig:
    """Fusing a body's views into a mesh."""

    selection: FrameSelectionConfig = FrameSelectionConfig()
    # These three bound the time and the memory for one body.
    max_view_count: int = 20
    max_body_pixel_count: int = 30_000
    max_nodes_per_axis: int = 128
    crop_margin_fraction: float = 0.7  # Of the body's width. It shows the free space where a hand was.
    normal_radius_px: int = 3  # Differences between adjacent pixels are mostly noise.
    # Depth step between adjacent pixels, per unit of their lateral distance, that is an edge and not a slope
    max_depth_slope: float = 6.0
    # A cell is the larger of these, because a finer grid resolves only noise.
    node_spacing_px: float = 1.5
    node_spacing_deviations: float = 1.5
    noise_view_offset: int = 2  # Between the views that are compared. Adjacent ones share their errors.
    # The grid holds all points but this fraction at each end of an axis, with a margin for thin parts.
    stray_point_fraction: float = 0.005
    grid_margin_fraction: float = 0.15
    grid_point_stride: int = 3  # The band around these points also covers those between them.
    band_radius_cells: int = 1  # Nodes further from every point are not evaluated.
    truncation_cells: float = 3.0  # Above the depth noise, and below the thickness of a finger
    outlier_scale_fraction: float = 0.5  # Of the truncation. A view this far from the mean has half weight.
    agreement_cells: float = 2.0  # The error of depth and pose within which a view confirms a vertex
    # No view can see through a rigid body, while a mask may hold fingers in many.
    free_space_weight: float = 6.0
    other_label_weight: float = 2.0  # Less, because a mask may also miss a part of the body.
    # A view has a wrong pose if this much more of its votes are against the majority than the median's.
    max_excess_conflict_fraction: float = 0.1
    max_chromaticity_distance: float = 0.25  # L1, between two views of one surface. Shading cancels out.
    max_fusion_count: int = 3  # Removing the worst views exposes those that they supported.
    min_component_fraction: float = 0.01  # Of all faces. Smaller fragments are noise.
    # A component with this fraction of its vertices next to refuted ones must be larger to be kept.
    max_cut_fraction: float = 0.05
    min_cut_component_fraction: float = 0.15


@dataclass(frozen=True)
class TwoFrameConfig:
    """The paper's two-frame form."""

    em_iteration_count: int = 8  # Each iteration can add only one motion.


DEFAULT_VIDEO_CONFIG = VideoConfig()
DEFAULT_FUSION_CONFIG = FusionConfig()
DEFAULT_JOINT_CONFIG = JointConfig()
DEFAULT_MESH_CONFIG = MeshConfig()
DEFAULT_TWO_FRAME_CONFIG = TwoFrameConfig()

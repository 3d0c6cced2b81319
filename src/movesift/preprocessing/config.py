"""Thresholds of the preprocessing stages. A length in cells is a multiple of `SensorProfile.cell_size`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SensorMotionConfig:
    """Limits on the trajectory of a scene point, and on rotation, for each `SensorMotion`."""

    # Motion below both limits is too small to disturb the comparison of frames.
    max_fixed_extent_cells: float = 0.25
    max_fixed_rotation_rad: float = 0.003
    # A sensor that rotates further no longer has one scene in view.
    max_shaken_rotation_rad: float = 0.2
    # A trajectory of this extent counts as shake, whatever its shape.
    max_shaken_extent_cells: float = 5
    # Lower online, where a short trajectory may be the start of a long one.
    max_online_shaken_extent_cells: float = 1
    # A larger trajectory counts as shake only if it oscillates: its length is a multiple of its extent.
    max_oscillation_extent_cells: float = 30
    min_oscillation_length_ratio: float = 3


@dataclass(frozen=True)
class SurveyDetectionConfig:
    """When a recording is a survey. Its stations are apart, and it passes two of the other three limits."""

    # Median distance between consecutive stations. Closer scans can be tracked.
    min_station_distance_m: float = 1.0
    # Median time between scans, after which the objects in view are other ones.
    min_scan_interval_s: float = 10.0
    # Both angles between rays. A terrestrial scanner's coarsest setting is finer than this.
    max_ray_gap_rad: float = 0.011
    # Elevations of 90% of the points. A vehicle's LiDAR with such fine rays has a narrower one.
    min_elevation_span_rad: float = 0.8


@dataclass(frozen=True)
class SensorProfileConfig:
    """How the cell size, the noise and the scan pattern are estimated."""

    # One frame is measured in each of this many parts, so that an atypical frame is outvoted.
    probe_count: int = 4
    # A larger scan radius suggests a unit other than metres.
    max_radius_m: float = 500
    # The cell size scales with the scene.
    cells_per_radius: float = 70
    # A person must span several cells, however large the scene is.
    max_cell_size_m: float = 0.2
    # Smaller cells would resolve noise instead of surfaces.
    min_cell_to_noise_ratio: float = 0.85
    # Noise that is smaller than this does not blur a cell, and is reported as 0.
    max_cell_to_noise_ratio: float = 5
    # Caps the noise estimate of a scene that has no planar patches.
    min_radius_to_noise_ratio: float = 20
    # Sets the inlier distance of the floor plane, unless the noise is larger.
    radius_to_floor_tolerance_ratio: float = 200
    # With a smaller angle between rays, no object fits between them, as with a camera.
    max_dense_ray_gap_rad: float = 0.004
    # Step of the search for the scanner above a vehicle's origin. Six steps must reach the roof.
    viewpoint_step_cells: float = 2.5
    # A head whose axis tilts by more rolls or nods: each scan covers another part of the scene.
    max_head_tilt_rad: float = 0.5
    motion: SensorMotionConfig = SensorMotionConfig()
    survey: SurveyDetectionConfig = SurveyDetectionConfig()


@dataclass(frozen=True)
class DownsamplingConfig:
    """The boundaries between the height layers."""

    # The ground layer covers the scatter of the ground's own heights...
    ground_height_sigmas: float = 3
    # ...and is no thinner than the cell size divided by this, even if the ground is perfectly flat...
    max_cell_to_ground_height_ratio: float = 10
    # ...or than this multiple of the sensor noise.
    min_ground_height_to_noise_ratio: float = 2
    # Top of the low layer, which keeps kerbs and feet from connecting objects.
    low_height_cells: float = 0.65
    min_low_height_to_noise_ratio: float = 3
    # A point further below the ground than both limits is on another surface.
    max_depth_cells: float = 2
    # Beyond this multiple of the noise, above or below, a point is not on the ground.
    max_ground_offset_to_noise_ratio: float = 4
    # Noise mixes feet with the floor, but only the floor's normals have this z component.
    min_ground_normal_z: float = 0.85
    # A camera's floor has about constant thickness within this range, and thickens beyond it.
    camera_near_range_cells: float = 60
    # Tops of a camera's ground and low layers, in standard deviations of height over range.
    camera_ground_sigmas: float = 2.5
    camera_low_sigmas: float = 4


@dataclass(frozen=True)
class ScanLoaderConfig:
    """How scans are prepared for comparison."""

    # Smallest pixel of a dense sensor's range image. A camera's depth edges flicker, more so if it moves.
    min_fixed_pixel_rad: float = 0.004
    min_moving_pixel_rad: float = 0.008
    # Frames merged for a shared ground model, so that floor occluded in one is visible in another.
    shared_ground_frame_count: int = 3
    # Dust and wet road last longer than this, so a clean scene needs the outlier test only at this stride.
    outlier_keyframe_stride_frames: int = 8
    downsampling: DownsamplingConfig = DownsamplingConfig()


DEFAULT_SENSOR_MOTION_CONFIG = SensorMotionConfig()
DEFAULT_SENSOR_PROFILE_CONFIG = SensorProfileConfig()
DEFAULT_DOWNSAMPLING_CONFIG = DownsamplingConfig()
DEFAULT_SCAN_LOADER_CONFIG = ScanLoaderConfig()

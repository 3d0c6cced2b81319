"""Input limits, and the thresholds with which the readers infer what a file does not declare."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReaderConfig:
    """The limits and heuristic thresholds of `movesift.io`. docs/inputs.md states the main limits."""

    # Limits. Each is checked before allocating, so that a corrupt header cannot exhaust the memory.
    max_text_file_bytes: int = 1 << 30
    max_pixel_count: int = 1 << 25
    max_array_bytes: int = 1 << 33
    max_decompressed_bytes: int = 1 << 32  # Of one chunk or message of a bag
    max_frames_per_file: int = 1_000_000
    max_header_line_count: int = 10_000  # A binary file without a header would be scanned to its end.
    max_table_column_count: int = 199  # A longer row is a flattened array, not a record.

    # Cache of decoded frames
    prefetch_frame_count: int = 100  # Bounds the work that is wasted if the job fails at startup.
    max_cache_bytes: int = 2 << 30  # Of temporary disk. Further frames are decoded on every read.
    cached_chunk_count: int = 4  # Of a compressed bag. Depth and colour, or two threads, read different ones.

    # Directory layouts. A few text files next to depth images are calibrations, not clouds.
    max_sidecar_file_count: int = 4

    # Consecutive scans differ little in size, so a last file below this ratio of each may be truncated.
    min_last_file_size_ratio: float = 0.8
    size_probe_file_count: int = 10

    # Text tables. Only the first rows are probed, because every dialect is tried on each of them.
    dialect_probe_row_count: int = 20
    header_probe_line_count: int = 50
    max_count_line_length: int = 39  # Characters. Longer lines skip the regular expression, for speed.

    # Columns without a header
    column_sample_row_count: int = 100  # Keeps the inference cheap for any size of cloud.
    unit_norm_tolerance: float = 0.02  # Normals and quaternions may be printed with few digits.
    min_unit_normal_fraction: float = 0.9  # Exporters write zeros where they could not estimate a normal.
    max_frame_size_ratio: int = 4  # Frames have similar point counts; intensity values do not.
    min_frame_point_count: int = 17  # Otherwise a column of distinct values would pass as frame indices.
    max_array_column_count: int = 32  # A longer last axis indexes points, not fields.
    max_transposed_row_count: int = 7  # x, y, z, a normal and a time, stored as (fields, points)

    # Column count of a KITTI .bin file
    min_relative_width_score: float = 0.9  # Of the best score, because multiples of the true width tie.
    min_explained_variance_fraction: float = 0.2  # Below it no width stands out, and KITTI's 4 is kept.

    # Per-frame timestamps in a single file. A firing or a packet shares a timestamp too, but has few points.
    min_points_per_timestamp: int = 1000  # Sufficient by itself
    min_points_to_timestamps_ratio: int = 8  # Sufficient by itself: a sweep has many small packets.
    min_points_per_spaced_timestamp: int = 16  # Sufficient if the next three fields hold
    min_frame_period_s: float = 0.005  # Packets follow each other faster.
    max_frame_period_s: float = 1.0  # Larger steps may be packet times in a unit below the second.
    min_multi_frame_duration_s: float = 0.25  # A shorter span may be a single sweep.

    # Unit of timestamps
    unix_time_range_s: tuple[float, float] = (9e8, 2.5e9)  # The years 1998 to 2049
    max_uptime_s: float = 3.2e7  # A year. A clock that counts from boot or from the start stays below it.
    max_stream_period_s: float = 10.0  # Slower frames are a time lapse. As milliseconds this is 100 Hz.
    max_survey_scan_count: int = 20  # A stream has more frames.
    min_survey_period_s: float = 120.0  # As milliseconds this is slower than a 10 Hz LiDAR.
    max_survey_period_s: float = 3600.0  # Between stations
    min_survey_scan_points: int = 600_000  # Above a vehicle's LiDAR with dual returns
    min_pose_period_s: float = 4e-4  # Navigation units reach 2 kHz.
    max_point_rate_hz: float = 3e7  # Above the points per second of any LiDAR
    max_sorted_path_ratio: float = 1.02  # If sorting by time lengthens the path, the times are wrong.

    # Synchronisation of two streams
    min_matched_fraction: float = 0.25  # With fewer matches the streams use different clocks.
    colour_offset_periods: float = 0.6  # Over half a period, to allow for jitter
    min_colour_offset_s: float = 0.02  # Lower bound of that tolerance, for depth at a high rate
    max_colour_offset_s: float = 0.1  # Upper bound: moving objects would be misaligned with their depth.
    max_camera_clock_offset_s: float = 1.0  # Beyond the stream's duration; log times are then used.
    scan_offset_periods: float = 0.55  # Over half a period, to allow for jitter
    default_scan_period_s: float = 0.1  # For a topic with one message: the usual 10 Hz
    skew_steps_per_period: int = 40  # Merged scans within one such step need no deskewing.

    # Poses
    min_extrapolation_s: float = 0.15  # Odometry often starts or stops slightly apart from the sensor.
    min_gap_s: float = 1.0  # Interpolation across a shorter dropout needs no warning.
    min_gap_periods: int = 10  # Likewise, so that a slow pose source is not one long dropout.
    min_pose_coverage: float = 0.5  # Fraction of frames. Below it, most of the recording would be dropped.
    max_trajectory_span_ratio: float = 2.0  # To the frames' span. A closer fit tells indices from seconds.
    identity_pose_tolerance: float = 1e-4  # Odometry starts at the identity, printed with few digits.
    static_transform_tolerance: float = 1e-9  # A tf link that is republished unchanged is static.
    max_viewpoint_value: float = 1e12  # Larger values in a PCD header are placeholders.
    min_quaternion_component: float = 1e-6  # Some PCD writers leave a zero quaternion, meaning identity.

    # tf and pose topics
    min_parent_gap_periods: int = (
        3  # In a shorter gap, transforms from another parent are a second publisher's.
    )
    max_junction_error_m: float = 0.02  # Two parents that agree within the noise of odometry at their
    max_junction_error_rad: float = 0.01  # junction are one frame under two names.
    max_pose_period_frames: int = 3  # A topic that is slower, and slower than `min_gap_s`, is no trajectory.
    min_fixed_overlap_score: float = 0.5  # Scans that overlap less without poses do not show a fixed sensor.

    # Colour camera
    aspect_ratio_tolerance: float = 0.01  # Relative. Scaled image sizes are rounded to whole pixels.
    same_intrinsics_tolerance_px: float = 0.05  # Within both tolerances, colour is already registered,
    same_extrinsic_tolerance: float = 1e-5  # and resampling it would only cost time.

    # Output precision
    max_float32_coordinate_m: float = 4000  # Farther from the origin, float32 loses millimetres.
    las_scale_m: float = 1e-4  # Per count. The 32-bit coordinates then span 200 km to each side.


DEFAULT_READER_CONFIG = ReaderConfig()

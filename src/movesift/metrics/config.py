"""Parameters of the evaluation protocol."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MetricsConfig:
    """How results are scored. Scores under different values are not comparable."""

    warm_up_frame_count: int = 15  # Not scored, because a body cannot be detected before it has moved.
    min_body_pixel_count: int = 500  # A body with fewer pixels in a frame is too occluded to count.
    max_time_offset_s: float = 0.02  # A pose farther from a frame's timestamp belongs to another frame.
    missing_pose_error: float = 1.0  # Metres and radians, so that losing a body cannot improve the score.
    map_voxel_size_m: float = 0.2  # Larger than the range noise, and smaller than a pedestrian.
    min_object_point_count: int = 200  # Over all frames. A smaller instance is too sparse to count.


DEFAULT_METRICS_CONFIG = MetricsConfig()

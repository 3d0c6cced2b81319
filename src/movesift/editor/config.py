"""The thresholds of the browser UI. None affects how a saved edit is replayed."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EditorConfig:
    """How points are selected for display, and how gestures are interpreted."""

    # Evenly spaced frames that are overlaid, which bounds the latency on a long recording.
    max_overlay_frame_count: int = 300
    # A moving point is this many times as likely to be drawn, or small objects would vanish.
    moving_point_weight: float = 4.0
    # The sampling density halves at the camera's distance divided by this, measured from the camera's target.
    falloffs_per_camera_distance: float = 3
    # Points are resampled once the target has moved by this fraction of the camera's distance, or that
    # distance has changed by a ratio outside this range. Smaller changes are not worth the transfer.
    max_target_shift_fraction: float = 0.25
    zoom_ratio_range: tuple[float, float] = (0.7, 1.4)
    # Resampling waits until the camera has been still for this long, so that it does not stall navigation.
    camera_debounce_s: float = 0.4

    # Playback follows the timestamps within this range: the browser must keep up, and motion must be visible.
    frame_period_range_s: tuple[float, float] = (0.04, 0.3)
    # For a recording without timestamps: that of a 10 Hz sensor.
    default_frame_period_s: float = 0.1

    # The scene's bounds are these quantiles, so that outliers do not shrink the initial view.
    scene_quantiles: tuple[float, float] = (0.02, 0.98)

    # Highlighted points are drawn at this angular size, and subsampled so that they are sent quickly.
    overlay_point_size_rad: float = 0.005
    max_overlay_point_count: int = 40_000
    # Only the largest tracks are numbered, as in the report. More numbers would cover the scene.
    max_track_number_count: int = 30

    # Half angles of the picking cone, tried in order, so that a click between sparse points still hits one.
    pick_angles_rad: tuple[float, ...] = (0.004, 0.012, 0.03)
    # A brush stroke is interpolated in steps of this fraction of the screen, so that a fast drag has no gaps.
    brush_step_screen_fraction: float = 0.01
    # A new sphere is added to a stroke at most this many times per radius, which keeps its path short.
    brush_spheres_per_radius: float = 3
    # The initial radius of the brush and of a bend: about twice that of the SVM's kernel.
    default_radius_cells: float = 8
    # A drag is clamped to this fraction of the longest bend, so that rounding cannot make it invalid.
    max_drag_fraction: float = 0.99


DEFAULT_EDITOR_CONFIG = EditorConfig()

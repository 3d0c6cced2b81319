"""The sensor profile: scale, noise, scan pattern and motion, estimated from a few frames.

The later stages derive their metric thresholds from it.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.core.frame import Frame
from movesift.core.recording import Recording
from movesift.geometry.ground import CAMERA_UP, DEFAULT_UP_DIRECTION_CONFIG, UP, estimate_up_direction
from movesift.geometry.noise import estimate_surface_noise
from movesift.geometry.non_repeating_rays import are_rays_repeated, is_traced_from_origin
from movesift.geometry.points import select_valid_points, subsample_rows
from movesift.geometry.poses import (
    compute_rotation_angle,
    make_level_pose,
    make_pose,
    rotate_vectors,
    transform_points,
)
from movesift.geometry.scan_pattern import NON_REPEATING, ScanPattern, measure_scan_pattern, search_viewpoint
from movesift.preprocessing.config import (
    DEFAULT_SENSOR_MOTION_CONFIG,
    DEFAULT_SENSOR_PROFILE_CONFIG,
    SensorMotionConfig,
    SensorProfileConfig,
    SurveyDetectionConfig,
)
from movesift.runtime.arrays import FloatArray, Points, Pose, Poses, Vector
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import WorkerPool

_MAX_CAMERA_RANGE_M = 70.0  # A depth image of 16-bit millimetres ends at 65 m.
MIN_FRAME_POINTS = 16
_RADIUS_QUANTILE = 0.9  # Defines the radius of a scan
_ELEVATION_QUANTILES = (0.05, 0.95)  # Bound the field of view, without stray returns
_SAMPLE_SIZE = 1500


class SensorMotion(StrEnum):
    """How the sensor moves during a recording."""

    FIXED = "fixed"
    SHAKEN = "shaken"  # It stays near one position, and oscillates.
    TRAVELLING = "travelling"


class SensorProfile(NamedTuple):
    """The measured properties of a recording's sensor and scene.

    Attributes:
        cell_size: The voxel edge length, in metres.
        world_from_local: (4, 4) transform from the local frame, in which the stages work. Its z axis is up
            and its origin is the centre of an early scan.
        scan_pattern: The sensor's rays, or None if the data does not determine their origin.
        noise: The standard deviation of points about surfaces, in metres, if it blurs a cell; otherwise 0.
        is_dense: The rays are like a camera's: no object fits between them.
        image_shape: (H, W) of the depth images, or () for point clouds.
        other_scan_patterns: The rays of each additional scanner.
        is_survey: The frames are dense scans from tripod stations. It is not stored with a result.
        has_tilting_head: A LiDAR rolls or nods, so its field of view changes. It is not stored either.
    """

    cell_size: float
    world_from_local: Pose
    scan_pattern: ScanPattern | None
    sensor_motion: SensorMotion
    noise: float = 0.0
    is_dense: bool = False
    image_shape: tuple[int, ...] = ()
    other_scan_patterns: tuple[ScanPattern, ...] = ()
    is_survey: bool = False
    has_tilting_head: bool = False

    @property
    def is_lidar(self) -> bool:
        """Whether the points are rays from a known origin, and not a camera's."""
        return bool(self.scan_pattern) and not self.image_shape

    @property
    def has_quadratic_noise(self) -> bool:
        """Whether ranges are triangulated, as a camera's are. A dense LiDAR has a longer range."""
        if not (self.is_dense and self.scan_pattern):
            return False
        return bool(self.image_shape) or self.scan_pattern.max_range < _MAX_CAMERA_RANGE_M

    @property
    def level_from_world(self) -> FloatArray:
        """(3, 3) rotation from the world's axes to axes whose z is up."""
        return self.world_from_local[:3, :3].T

    @property
    def has_repeating_rays(self) -> bool:
        """Whether the sensor, if it does not move, casts the same rays in every frame."""
        return self.scan_pattern is not None and self.scan_pattern.regularity != NON_REPEATING

    def require_compatible_frame(self, frame: Frame) -> None:
        """Raise `MovesiftError` if `frame` differs in kind or image size from the measured frames."""
        if (image_shape := _get_image_shape(frame)) != self.image_shape:
            raise MovesiftError(
                f"frame {frame.name or 'pushed'}: its size or kind differs from that of the first frame or "
                f"the background: got {_format_image_shape(image_shape)}, expected "
                f"{_format_image_shape(self.image_shape)}. All frames must come from one sensor."
            )


class _Probe(NamedTuple):
    """The measurements of one frame, in the sensor frame."""

    points: Points
    centre: Vector
    radius: float
    up: Vector
    noise: float
    world_from_sensor: Pose
    scan_pattern: ScanPattern  # From the frame's origin
    other_scan_patterns: list[ScanPattern]  # From the origin of each additional scanner


def estimate_sensor_profile(
    recording: Recording,
    workers: WorkerPool,
    *,
    cell_size: float | None = None,
    use_rays: bool = True,
    config: SensorProfileConfig = DEFAULT_SENSOR_PROFILE_CONFIG,
) -> SensorProfile:
    """Estimate the profile from one frame in each part of the recording.

    Args:
        cell_size: Metres, or None to estimate it.
        use_rays: If False, the profile has no `scan_pattern`.
    """
    probes = _probe_recording(recording, workers, config)
    radius = float(np.median([probe.radius for probe in probes]))
    noise = float(np.median([probe.noise for probe in probes]))
    cell_size = cell_size or estimate_cell_size(radius, noise, recording.path or "points", config)
    motion = classify_sensor_motion(
        recording.get_poses_or_identity(), probes[0].centre, cell_size, config=config.motion
    )
    image_shape = _get_image_shape(recording[0])

    if not use_rays:
        pattern = None
    elif image_shape or recording.mounts is not None:  # The origin of the rays is known.
        pattern = _merge_scan_patterns([probe.scan_pattern for probe in probes])
    else:
        pattern = _find_scan_pattern(probes, motion, config.viewpoint_step_cells * cell_size)
    patterns_by_scanner = zip(*(probe.other_scan_patterns for probe in probes), strict=True)
    is_dense = (
        pattern is not None
        and pattern.regularity != NON_REPEATING
        and (bool(image_shape) or max(pattern.column_gap, pattern.beam_gap) < config.max_dense_ray_gap_rad)
    )
    is_survey = (
        pattern is not None
        and not image_shape
        and detect_survey(recording, pattern, probes[0].points, config.survey)
    )
    poles = (
        recording.get_poses_or_identity()[:, :3, :3]
        @ (pattern or probes[0].scan_pattern).viewpoint_from_sensor[2, :3]
    )
    has_tilting_head = not image_shape and bool((poles @ poles[0]).min() < np.cos(config.max_head_tilt_rad))
    is_noisy = pattern is None and noise > cell_size / config.max_cell_to_noise_ratio
    return SensorProfile(
        cell_size=cell_size,
        world_from_local=_estimate_local_frame(probes, config, has_tilting_head=has_tilting_head),
        scan_pattern=pattern,
        sensor_motion=motion,
        noise=noise if is_noisy else 0.0,
        is_dense=is_dense and not is_survey,
        is_survey=is_survey,
        has_tilting_head=has_tilting_head,
        image_shape=image_shape,
        other_scan_patterns=tuple(filter(None, map(_merge_scan_patterns, patterns_by_scanner))),
    )


def detect_survey(
    recording: Recording, pattern: ScanPattern, points: Points, config: SurveyDetectionConfig
) -> bool:
    """Return whether the frames are scans from tripod stations. (N, 3) `points` are those of one."""
    steps = np.linalg.norm(np.diff(recording.get_poses_or_identity()[:, :3, 3], axis=0), axis=1)
    if not len(steps) or np.median(steps) < config.min_station_distance_m:
        return False
    is_slow = recording.has_timestamps and np.median(np.diff(recording.times)) > config.min_scan_interval_s
    is_fine = max(pattern.column_gap, pattern.beam_gap) < config.max_ray_gap_rad
    x, y, z = transform_points(pattern.viewpoint_from_sensor, subsample_rows(points, _SAMPLE_SIZE)).T
    low, high = np.quantile(np.arctan2(z, np.hypot(x, y)), _ELEVATION_QUANTILES)
    is_dome = bool(high - low > config.min_elevation_span_rad)
    return bool(is_slow) + is_fine + is_dome >= 2


def estimate_cell_size(
    radius_m: float,
    noise_m: float,
    source: object,
    config: SensorProfileConfig = DEFAULT_SENSOR_PROFILE_CONFIG,
) -> float:
    """Return the voxel edge length in metres. `source` names the recording in an error."""
    if radius_m > config.max_radius_m:
        raise MovesiftError(
            f"{source}: the scan radius of {radius_m:,.0f} m exceeds the limit of {config.max_radius_m:g} m. "
            "Set --unit if the points are not in metres; otherwise set --cell."
        )
    size_m = min(radius_m / config.cells_per_radius, config.max_cell_size_m)
    return max(size_m, config.min_cell_to_noise_ratio * noise_m)


def classify_sensor_motion(
    poses: Poses,
    centre: Vector,
    cell_size: float,
    *,
    is_online: bool = False,
    config: SensorMotionConfig = DEFAULT_SENSOR_MOTION_CONFIG,
) -> SensorMotion:
    """Classify a sensor by its rotation, and by the trajectory that its poses give the scan's centre.

    Args:
        poses: (F, 4, 4) world_from_sensor transforms, in metres.
        centre: (3,) metres, in the sensor frame.
        is_online: More poses will follow.
    """
    rotation = compute_rotation_angle(poses, poses[0]).max()
    trajectory = (poses[:, :3, :3] @ centre + poses[:, :3, 3]) / cell_size
    extent = np.ptp(trajectory, axis=0).max()
    if extent < config.max_fixed_extent_cells and rotation < config.max_fixed_rotation_rad:
        return SensorMotion.FIXED
    length = np.linalg.norm(np.diff(trajectory, axis=0), axis=1).sum()
    is_small = extent < (
        config.max_online_shaken_extent_cells if is_online else config.max_shaken_extent_cells
    )
    is_oscillating = (
        extent < config.max_oscillation_extent_cells and length > config.min_oscillation_length_ratio * extent
    )
    if rotation < config.max_shaken_rotation_rad and (is_small or is_oscillating):
        return SensorMotion.SHAKEN
    return SensorMotion.TRAVELLING


def compute_centre_and_radius(points: Points) -> tuple[Vector, float]:
    """Return the median of (N, 3) points, and the 90th percentile of their distances from it."""
    sample = subsample_rows(points, _SAMPLE_SIZE).astype(float)
    centre = np.median(sample, axis=0)
    return centre, float(np.quantile(np.linalg.norm(sample - centre, axis=1), _RADIUS_QUANTILE))


def _get_image_shape(frame: Frame) -> tuple[int, ...]:
    return () if frame.depth is None else frame.depth.shape


def _format_image_shape(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]} pixels" if shape else "a point cloud"


def _probe_recording(recording: Recording, workers: WorkerPool, config: SensorProfileConfig) -> list[_Probe]:
    index_groups = np.array_split(np.arange(len(recording)), min(config.probe_count, len(recording)))
    parts = [recording[indices[0] : indices[-1] + 1] for indices in index_groups]
    results = workers.map("Profiling", partial(_probe_first_usable_frame, config), parts, len(parts))
    if probes := list(filter(None, results)):
        return probes
    raise MovesiftError(
        f"{recording.path or 'points'}: no frame has {MIN_FRAME_POINTS} distinct valid points. "
        "Points that are NaN, infinite, (0, 0, 0) or outside the range limits are invalid."
    )


def _probe_first_usable_frame(config: SensorProfileConfig, recording: Recording) -> _Probe | None:
    origins = np.zeros((1, 3)) if recording.mounts is None else recording.mounts[:, :3, 3]
    return next(filter(None, (_probe_frame(frame, origins, config) for frame in recording)), None)


def _probe_frame(frame: Frame, scanner_origins: Points, config: SensorProfileConfig) -> _Probe | None:
    """Measure a frame, or return None if it has too few distinct points."""
    rows, points = select_valid_points(frame.points, np.eye(4))
    scanner_ids = None if frame.scanners is None else frame.scanners.take(rows)
    clouds = [
        points if scanner_ids is None else points[scanner_ids == i] for i in range(len(scanner_origins))
    ]
    if min(map(len, clouds)) < MIN_FRAME_POINTS:
        return None
    sample = frame.points[subsample_rows(rows, _SAMPLE_SIZE)].astype(float)
    centre, radius = compute_centre_and_radius(sample)
    if radius == 0:
        return None
    pattern, *other_patterns = map(measure_scan_pattern, scanner_origins, clouds, strict=True)
    noise = 0.0
    if not pattern.is_confirmed():
        noise = min(estimate_surface_noise(frame.points[rows]), radius / config.min_radius_to_noise_ratio)
    up = estimate_up_direction(
        (sample - centre).astype(np.float32),
        max(radius / config.radius_to_floor_tolerance_ratio, noise),
        UP if frame.depth is None else CAMERA_UP,
    )
    world_from_sensor = make_pose() if frame.pose is None else frame.pose
    return _Probe(points, centre, radius, up, noise, world_from_sensor, pattern, other_patterns)


def _estimate_local_frame(
    probes: Sequence[_Probe], config: SensorProfileConfig, *, has_tilting_head: bool
) -> Pose:
    """Return world_from_local: at the first probe's centre, with the up direction that agrees with most."""
    directions = np.concatenate([rotate_vectors(probe.world_from_sensor, probe.up[None]) for probe in probes])
    up = directions[(directions @ directions.T).sum(axis=1).round(6).argmax()]
    if has_tilting_head:
        is_world_level = (directions @ UP).max() > DEFAULT_UP_DIRECTION_CONFIG.min_prior_cosine
        up = _estimate_merged_up_direction(probes, UP if is_world_level else up, config)
    origin = transform_points(probes[0].world_from_sensor, probes[0].centre[None])[0]
    return make_level_pose(origin, up)


def _estimate_merged_up_direction(
    probes: Sequence[_Probe], prior: Vector, config: SensorProfileConfig
) -> Vector:
    """Find the floor in all probes at once, in the world frame: one scan of a tilted head may show little."""
    points = np.concatenate(
        [
            transform_points(
                probe.world_from_sensor, subsample_rows(probe.points, _SAMPLE_SIZE).astype(float)
            )
            for probe in probes
        ]
    )
    tolerance = max(probe.radius for probe in probes) / config.radius_to_floor_tolerance_ratio
    return estimate_up_direction((points - points.mean(axis=0)).astype(np.float32), tolerance, prior)


def _find_scan_pattern(
    probes: Sequence[_Probe], motion: SensorMotion, search_step_m: float
) -> ScanPattern | None:
    """Find the rays of a sensor whose origin is unknown.

    Eq. 2 works well for a stationary sensor, so that gets only a confirmed pattern. A travelling sensor needs
    rays, so its viewpoint is searched for, and a plausible pattern is accepted too.
    """
    at_origin = [probe.scan_pattern for probe in probes]
    pattern = _merge_scan_patterns(at_origin, ScanPattern.is_confirmed)
    if not pattern or motion != SensorMotion.TRAVELLING:  # Only a stationary sensor relies on repeated rays.
        pattern = _find_non_repeating_pattern(probes) or pattern
    if pattern or motion != SensorMotion.TRAVELLING:
        return pattern
    viewpoint = search_viewpoint(probes[0].points, probes[0].up, search_step_m)
    at_viewpoint = [measure_scan_pattern(viewpoint, probe.points) for probe in probes]
    return (
        _merge_scan_patterns(at_viewpoint, ScanPattern.is_confirmed)
        or _merge_scan_patterns(at_origin, ScanPattern.is_plausible)
        or _merge_scan_patterns(at_viewpoint, ScanPattern.is_plausible)
    )


def _find_non_repeating_pattern(probes: Sequence[_Probe]) -> ScanPattern | None:
    """Return the pattern at the origin, if its rays differ between frames and their order confirms it."""
    pattern = _merge_scan_patterns([probe.scan_pattern for probe in probes])
    first, last = probes[0].points, probes[-1].points
    if pattern is None:
        return None
    # A stream is profiled on its first frame alone. Then only a lattice suggests that its rays repeat.
    if pattern.is_confirmed() if np.array_equal(first, last) else are_rays_repeated(pattern, first, last):
        return None
    if 2 * sum(is_traced_from_origin(probe.points) for probe in probes) <= len(probes):
        return None
    return pattern._replace(regularity=NON_REPEATING)


def _merge_scan_patterns(
    patterns: Sequence[ScanPattern], is_accepted: Callable[[ScanPattern], bool] = lambda _: True
) -> ScanPattern | None:
    """Return the median accepted pattern, widened to cover the others; None unless a majority is accepted."""
    accepted = sorted(filter(is_accepted, patterns), key=lambda pattern: pattern.beam_gap)
    if 2 * len(accepted) <= len(patterns):
        return None
    median = accepted[len(accepted) // 2]
    coaxial = [
        pattern
        for pattern in accepted
        if np.array_equal(pattern.viewpoint_from_sensor, median.viewpoint_from_sensor)
    ]
    return median._replace(
        min_elevation=min(pattern.min_elevation for pattern in coaxial),
        max_elevation=max(pattern.max_elevation for pattern in coaxial),
        max_range=max(pattern.max_range for pattern in coaxial),
    )

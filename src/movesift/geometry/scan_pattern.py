"""Testing whether a point cloud was scanned from a given viewpoint, and measuring the spacing of its rays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.geometry.poses import make_level_pose, make_pose
from movesift.geometry.range_image import AngularGrid
from movesift.runtime.arrays import FloatArray, Indices, Points, Pose, Vector

NON_REPEATING = 0.0  # The regularity of rays that differ between frames. A measured one is positive.
_MAX_PIXELS = 1 << 21  # Of a range image
_COUNTS_PER_MAX_RANGE = 30000  # About half of the 16-bit range, to leave room for more distant returns
_RANGE_SAMPLE_SIZE = 2000
_NO_NEIGHBOUR = 9  # A squared angle beyond that of any neighbouring ray


@dataclass(frozen=True)
class ScanPatternConfig:
    """The measurement and the tests of a scan pattern."""

    # Rays whose neighbours are found, which bounds the cost.
    query_count: int = 200
    # Neighbours are searched among this times sqrt(N) rays on each side in azimuth, to cover a whole column.
    window_factor: float = 1.5
    # Angles between neighbours that are within this factor count as equal.
    equal_angle_factor: float = 1.15
    # A neighbour whose range differs by a larger ratio is on another surface.
    min_range_jump_ratio: float = 0.1
    # The maximum range ignores the outliers above this quantile.
    max_range_quantile: float = 0.999
    # A pole within this cosine of a coordinate axis is snapped to it, since scanners spin about one.
    min_axis_cosine: float = 0.9
    # The z axis is the pole unless the rays avoid another direction more, by this ratio of second moments.
    # A dome or a cone of rays avoids no direction clearly, and would get another pole in each frame.
    min_pole_moment_ratio: float = 2.5
    # Edges and foliage explain this ratio of range jumps. More means that surfaces occlude each other.
    max_multilayer_ratio: float = 0.25
    # A sparser cloud has too few occlusions to rule out any viewpoint.
    max_ray_gap_rad: float = 0.2
    # Random rays have a regularity below 0.2, so this shows a lattice.
    min_regularity: float = 0.4
    # No other viewpoint gives so regular a lattice, so then range jumps are foliage around the sensor.
    min_conclusive_regularity: float = 0.9
    # Weight of range jumps against regularity, in the score that the viewpoint search maximises.
    multilayer_weight: float = 2
    # The viewpoint search tries these heights, and then coordinate ascent with these step sizes.
    search_heights_steps: tuple[float, ...] = (1, 2, 3, 4, 5, 6)
    search_sizes_steps: tuple[float, ...] = (2, 1, 1, 0.5, 0.25)


DEFAULT_SCAN_PATTERN_CONFIG = ScanPatternConfig()


class ScanPattern(NamedTuple):
    """The rays from one viewpoint to the points of a cloud. Angles are in radians.

    From the true viewpoint a scan is a single layer, except at edges and in foliage, and most scanners'
    rays form a lattice. From any other, surfaces lie behind each other and the lattice is lost.
    """

    viewpoint_from_sensor: Pose  # To a frame at the viewpoint, whose z axis the rays avoid
    multilayer_ratio: float  # The ratio of rays whose nearest neighbour is at another range
    regularity: float  # The largest ratio of rays with equal angles to that neighbour, or `NON_REPEATING`
    column_gap: float  # The median angle to the nearest ray in azimuth
    beam_gap: float  # The same in elevation
    min_elevation: float
    max_elevation: float
    max_range: float  # Metres

    def is_plausible(self, config: ScanPatternConfig = DEFAULT_SCAN_PATTERN_CONFIG) -> bool:
        """Return whether the cloud could have been scanned from this viewpoint."""
        is_single_layer = self.multilayer_ratio < config.max_multilayer_ratio
        is_lattice = self.regularity > config.min_conclusive_regularity
        return (is_single_layer or is_lattice) and max(
            self.column_gap, self.beam_gap
        ) < config.max_ray_gap_rad

    def is_confirmed(self, config: ScanPatternConfig = DEFAULT_SCAN_PATTERN_CONFIG) -> bool:
        """Return whether the cloud could have been scanned from no other viewpoint."""
        return self.is_plausible(config) and self.regularity > config.min_regularity

    def compute_score(self, config: ScanPatternConfig = DEFAULT_SCAN_PATTERN_CONFIG) -> float:
        """Return a score that increases towards the true viewpoint."""
        return self.regularity - config.multilayer_weight * self.multilayer_ratio

    def build_grid(self, min_pixel_rad: float = 0.0) -> AngularGrid:
        """Return a grid with a column for each firing and at least two rows for each beam, within limits."""
        column_gap = max(self.column_gap, min_pixel_rad)
        beam_gap = max(self.beam_gap, min_pixel_rad)
        row_step = max(min(beam_gap / 2, 2 * column_gap), min_pixel_rad)
        elevation_span = self.max_elevation - self.min_elevation + 4 * beam_gap  # Two beams of margin a side
        downscale = max(1, np.sqrt(2 * np.pi / column_gap * elevation_span / row_step / _MAX_PIXELS))
        row_step = float(row_step * downscale)
        return AngularGrid(
            column_count=int(2 * np.pi / column_gap / downscale) + 3,
            row_count=int(elevation_span / row_step) + 3,
            min_elevation=self.min_elevation - 2 * beam_gap - row_step,
            row_step=row_step,
            beam_gap=beam_gap,
            range_unit=self.max_range / _COUNTS_PER_MAX_RANGE,
        )


def measure_scan_pattern(
    viewpoint: Vector, points: Points, config: ScanPatternConfig = DEFAULT_SCAN_PATTERN_CONFIG
) -> ScanPattern:
    """Measure the rays from `viewpoint` to (N, 3) float32 points, both in metres in the sensor frame."""
    sample_rays = subsample_rows(points, _RANGE_SAMPLE_SIZE) - viewpoint
    sample_ranges = np.linalg.norm(sample_rays, axis=1)
    rotation = _choose_polar_axes(sample_rays / (sample_ranges[:, None] + 1e-30), config)
    viewpoint_from_sensor = rotation @ make_pose(-viewpoint)
    azimuths, elevations, ranges = _convert_to_spherical(viewpoint_from_sensor, points)

    queries, windows = _select_azimuth_windows(azimuths, config)
    azimuth_gaps = np.abs(azimuths[windows] - azimuths[queries, None])
    elevation_gaps = np.abs(elevations[windows] - elevations[queries, None])
    squared_angles = azimuth_gaps * azimuth_gaps + elevation_gaps * elevation_gaps
    squared_angles[squared_angles < 1e-9] = _NO_NEIGHBOUR  # The ray itself, and its other echoes
    column_gap, beam_gap = (
        float(np.sqrt(np.median(np.where(is_in_sector, squared_angles, _NO_NEIGHBOUR).min(axis=1))))
        for is_in_sector in (elevation_gaps < azimuth_gaps, elevation_gaps > azimuth_gaps)
    )

    nearest = np.arange(len(queries)), squared_angles.argmin(axis=1)
    angles = np.sort(np.sqrt(squared_angles[nearest]))
    equal_counts = np.searchsorted(angles, config.equal_angle_factor * angles) - np.arange(len(angles))
    range_jumps = np.abs(ranges[windows[nearest]] - ranges[queries])
    return ScanPattern(
        viewpoint_from_sensor=viewpoint_from_sensor,
        multilayer_ratio=float(np.mean(range_jumps > config.min_range_jump_ratio * ranges[queries])),
        regularity=float(equal_counts.max() / len(angles)),
        column_gap=column_gap,
        beam_gap=beam_gap,
        min_elevation=float(elevations.min()),
        max_elevation=float(elevations.max()),
        max_range=float(np.quantile(sample_ranges, config.max_range_quantile)),
    )


def search_viewpoint(
    points: Points, up: Vector, step: float, config: ScanPatternConfig = DEFAULT_SCAN_PATTERN_CONFIG
) -> Vector:
    """Return the best viewpoint a few times `step` metres above the origin of a vehicle frame."""

    def score_viewpoint(viewpoint: Vector) -> float:
        return measure_scan_pattern(viewpoint, points, config).compute_score(config)

    best = max((up * step * height for height in config.search_heights_steps), key=score_viewpoint)
    for size in step * np.array(config.search_sizes_steps):
        for axis in np.eye(3):
            best = max((best + axis * size * sign for sign in (0, -1, 1)), key=score_viewpoint)
    return best


def _choose_polar_axes(directions: FloatArray, config: ScanPatternConfig) -> Pose:
    """Return the rotation whose z axis is the direction that (N, 3) unit rays avoid most."""
    moments = directions.T @ directions
    eigenvalues, eigenvectors = np.linalg.eigh(moments)
    if moments[2, 2] < config.min_pole_moment_ratio * eigenvalues[0]:
        return np.eye(4)
    pole = eigenvectors[:, 0]
    if np.abs(pole).max() > config.min_axis_cosine:
        return np.eye(4)[[*np.roll(range(3), 2 - np.abs(pole).argmax()), 3]]
    return make_level_pose(np.zeros(3), pole).T


def _convert_to_spherical(
    viewpoint_from_sensor: Pose, points: Points
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the (N,) float32 azimuths, elevations and ranges of points."""
    rotation = viewpoint_from_sensor[:3, :3].astype(np.float32)
    x, y, z = np.einsum("ij,nj->in", rotation, points) + viewpoint_from_sensor[:3, 3:].astype(np.float32)
    horizontal = np.sqrt(x * x + y * y)
    return np.arctan2(y, x), np.arctan2(z, horizontal), np.sqrt(horizontal * horizontal + z * z)


def _select_azimuth_windows(azimuths: FloatArray, config: ScanPatternConfig) -> tuple[Indices, Indices]:
    """Return (Q,) query rays, and (Q, W) the rays next to each in azimuth, which include its neighbours."""
    ray_count = len(azimuths)
    half_width = min(int(config.window_factor * np.sqrt(ray_count)), (ray_count - 1) // 2)
    starts = subsample_rows(np.arange(ray_count - 2 * half_width), config.query_count)
    windows = np.lib.stride_tricks.sliding_window_view(np.argsort(azimuths), 2 * half_width + 1)[starts]
    return windows[:, half_width], windows

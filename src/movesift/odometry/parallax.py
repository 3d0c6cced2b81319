"""Telling the motion of a large, near object from that of the sensor, by the scene behind the object."""

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.geometry.range_image import AngularGrid, get_clear_ranges, project_to_grid, render_range_image
from movesift.odometry.config import StationarityConfig
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, FloatArray, Points, Pose


def is_foreground_motion(
    scans: ScanLoader,
    target_index: int,
    source_index: int,
    target_from_source: Pose,
    config: StationarityConfig,
) -> bool:
    """Return whether a motion that aligns most of two scans is refuted by the scene behind what it aligns.

    A wrong motion puts points in space that the other scan's rays passed through. Unlike registration, this
    test is not misled by the rings on a road or in a tunnel.

    Args:
        target_from_source: (4, 4) in the local frame.
    """
    if not (pattern := scans.profile.scan_pattern):
        return False
    grid = pattern.build_grid()
    margin = config.free_space_margin_cells * scans.profile.cell_size
    target, source = (scans.load_scan(index).points for index in (target_index, source_index))
    viewpoint_from_local = scans.viewpoint_from_local[target_index, 0]
    # Each scan is tested against the other, since a point behind a surface refutes nothing.
    forward = _find_violations(grid, target, source, viewpoint_from_local, target_from_source, margin)
    backward = _find_violations(
        grid, source, target, viewpoint_from_local, invert_pose(target_from_source), margin
    )
    against_motion, against_rest = map(np.concatenate, zip(forward, backward, strict=True))
    background_range = config.background_range_ratio * np.median(against_rest) if len(against_rest) else 0
    motion_count = np.count_nonzero(against_motion > background_range)
    rest_count = np.count_nonzero(against_rest > background_range)
    return bool(motion_count >= max(config.min_background_points, config.min_refutation_ratio * rest_count))


def _find_violations(
    grid: AngularGrid, target: Points, source: Points, viewpoint_from_local: Pose, motion: Pose, margin: float
) -> tuple[FloatArray, FloatArray]:
    """Return the ranges of the source's points that lie in free space only in motion, and only at rest."""
    image = render_range_image(grid, target, viewpoint_from_local)

    def find_free_points(viewpoint_from_source: Pose) -> tuple[BoolArray, FloatArray]:
        pixels, ranges = project_to_grid(grid, source, viewpoint_from_source)
        return get_clear_ranges(image, pixels) > ranges + margin / grid.range_unit, ranges

    is_free_at_rest, ranges = find_free_points(viewpoint_from_local)
    is_free_in_motion, _ = find_free_points(viewpoint_from_local @ motion)
    return ranges[is_free_in_motion & ~is_free_at_rest], ranges[is_free_at_rest & ~is_free_in_motion]

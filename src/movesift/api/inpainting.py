"""A frame of a result with its moving objects removed, and the background behind them inpainted."""

import numpy as np

from movesift.core.frame import Frame
from movesift.geometry.poses import invert_pose, transform_points_f32
from movesift.geometry.scan_pattern import ScanPattern
from movesift.preprocessing.scan_loader import Scan, ScanLoader
from movesift.runtime.arrays import BoolArray, Points
from movesift.segmentation.inpainting import (
    DEFAULT_INPAINTING_CONFIG,
    InpaintingConfig,
    find_occluded_background,
    find_unobserved_background,
    inpaint_depth,
)
from movesift.segmentation.point_labels import PointLabels


def inpaint_frame(
    scans: ScanLoader,
    frame_index: int,
    labels: PointLabels,
    map_points: Points,
    voxel_size: float,
    config: InpaintingConfig = DEFAULT_INPAINTING_CONFIG,
) -> Frame:
    """Return a frame's static points and the map points that its moving ones occlude, in the sensor frame.

    Args:
        labels: Of that frame.
        map_points: (M, 3) the static map, in the local frame.
        voxel_size: The point spacing of the map, in metres.
    """
    scan = scans.load_scan(frame_index)
    frame = scan.frame
    moving_mask = labels.compute_moving_mask()
    sensor_from_local = invert_pose(scans.local_from_sensor[frame_index])
    if frame.depth is not None and frame.intrinsics is not None:
        camera_points = transform_points_f32(sensor_from_local, map_points)
        is_hole = moving_mask.reshape(frame.depth.shape)
        depth = inpaint_depth(camera_points, is_hole, frame.depth, frame.intrinsics, voxel_size, config)
        return Frame(None, frame.time, frame.pose, name=frame.name, depth=depth, intrinsics=frame.intrinsics)

    profile = scans.profile
    moving_mask[labels.ego_rows] = False  # The ego body occludes the same directions in every frame.
    is_moving = moving_mask.take(scan.rows)
    is_static = labels.compute_static_mask().take(scan.rows)
    if profile.scan_pattern:
        patterns = (profile.scan_pattern, *profile.other_scan_patterns)
        background = _select_occluded_points(
            scans, frame_index, scan, is_moving, patterns, map_points, voxel_size, config
        )
    else:
        static_points = scan.points[is_static]
        background = map_points[
            find_unobserved_background(map_points, static_points, profile.cell_size, config)
        ]
    points = np.concatenate(
        [frame.points[scan.rows[is_static]], transform_points_f32(sensor_from_local, background)]
    )
    return Frame(points, frame.time, frame.pose, name=frame.name)


def _select_occluded_points(
    scans: ScanLoader,
    frame_index: int,
    scan: Scan,
    is_moving: BoolArray,
    patterns: tuple[ScanPattern, ...],
    map_points: Points,
    voxel_size: float,
    config: InpaintingConfig,
) -> Points:
    """Return the map points that are occluded for any scanner, each of which has one of `patterns`."""
    sensor_position = scans.get_sensor_position(frame_index)
    dx, dy = (np.abs(map_points[:, axis] - sensor_position[axis]) for axis in range(2))
    nearby_points = map_points[np.maximum(dx, dy) < config.max_range_ratio * patterns[0].max_range]

    moving_points = scan.points[is_moving]
    scanners = scan.frame.scanners
    scanner_ids = np.zeros(len(moving_points)) if scanners is None else scanners[scan.rows[is_moving]]
    viewpoints = zip(scans.viewpoint_from_local[frame_index], patterns, strict=True)
    occluded_indices = [
        find_occluded_background(
            nearby_points,
            moving_points[scanner_ids == index],
            viewpoint_from_local,
            pattern,
            voxel_size,
            config,
        )
        for index, (viewpoint_from_local, pattern) in enumerate(viewpoints)
    ]
    return nearby_points[np.unique(np.concatenate(occluded_indices))]

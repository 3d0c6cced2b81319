"""Reference frames: what is kept of a frame for comparison, and which frames are compared."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from movesift.geometry.poses import compute_pose_distance, invert_pose, twist_to_pose
from movesift.geometry.range_image import render_range_image
from movesift.preprocessing.scan_loader import Scan, ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.runtime.arrays import FloatArray, Pose
from movesift.segmentation.evidence.config import ReferenceConfig
from movesift.segmentation.evidence.occupancy import EMPTY_OCCUPANCY_HASH, OccupancyHash
from movesift.segmentation.evidence.visibility import PosedRangeImage


class FramePose(NamedTuple):
    """When and where a frame was taken."""

    frame_index: int
    local_from_sensor: Pose
    interframe_motion: FloatArray  # (2,) metres and radians from the previous frame


class ReferenceFrame(NamedTuple):
    """A frame in the form in which it votes. Each `EvidenceStrategy` fills the models that it reads."""

    pose: FramePose
    range_images: Sequence[PosedRangeImage] = ()  # One for each scanner
    occupancy: OccupancyHash = EMPTY_OCCUPANCY_HASH


def compute_frame_pose(scans: ScanLoader, index: int) -> FramePose:
    """Return the pose of frame `index`. The first frame gets the interframe motion of the second."""
    later_index = max(index, 1)
    pose_pair = scans.local_from_sensor[[later_index - 1, min(later_index, len(scans) - 1)]]
    return FramePose(index, scans.local_from_sensor[index], compute_pose_distance(*pose_pair))


def render_range_images(scans: ScanLoader, index: int, scan: Scan | None = None) -> list[PosedRangeImage]:
    """Render frame `index` for each scanner. A travelling one is posed at the middle of its sweep.

    Args:
        scan: That frame, if it is already loaded.
    """
    scan = scan or scans.load_scan(index)
    centre = scans.get_sensor_position(index)
    is_travelling = scans.profile.sensor_motion == SensorMotion.TRAVELLING
    time_offsets = scans.compute_time_offsets(index, scan) if is_travelling else None
    range_images = []
    for scanner, grid in enumerate(scans.angular_grids):
        viewpoint_from_local = scans.viewpoint_from_local[index, scanner]
        rows = slice(None) if scan.frame.scanners is None else scan.frame.scanners.take(scan.rows) == scanner
        if time_offsets is not None and len(times := time_offsets[rows]):
            middle_time = float(times.min() + times.max()) / 2
            motion = twist_to_pose(middle_time * scans.compute_velocity(index, centre), centre)
            viewpoint_from_local = viewpoint_from_local @ invert_pose(motion)
        image = render_range_image(grid, scan.points[rows], viewpoint_from_local)
        range_images.append(PosedRangeImage(image, viewpoint_from_local))
    return range_images


def is_overlap_possible(profile: SensorProfile, local_from_first: Pose, local_from_second: Pose) -> bool:
    """Return whether the ranges of the sensor at these two poses intersect, or are unknown."""
    pattern = profile.scan_pattern
    return not pattern or math.dist(local_from_first[:3, 3], local_from_second[:3, 3]) < 2 * pattern.max_range


def select_reference_indices(
    index: int, frame_count: int, config: ReferenceConfig, *, has_tilting_head: bool = False
) -> list[int]:
    """Return the references of frame `index` in ascending order, at growing offsets before and after it."""
    if has_tilting_head:  # Rounding could select one phase of the head's cycle.
        nearby = range(
            max(index - config.tilting_head_window_frames, 0),
            min(index + config.tilting_head_window_frames + 1, frame_count),
        )
        return sorted({*nearby, *select_reference_indices(index, frame_count, config)} - {index})
    indices = {
        min(max(round((index + direction * offset) / stride) * stride, 0), frame_count - 1)
        for offset, stride in _pair_with_strides(config.offsets_frames)
        for direction in (-1, 1)
    }
    return sorted(indices - {index})


def is_future_reference(reference_index: int, current_index: int, config: ReferenceConfig) -> bool:
    """Return whether a frame after `current_index` may select frame `reference_index`."""
    return any(
        reference_index % stride == 0 and current_index - reference_index < offset + stride
        for offset, stride in _pair_with_strides(config.offsets_frames)
    )


@cache
def _pair_with_strides(offsets: tuple[int, ...]) -> list[tuple[int, int]]:
    """A distant reference is rounded to a multiple of a power of two, so that consecutive frames share it."""
    return [(offset, 1 << max(offset.bit_length() - 2 - (offset < 8), 0)) for offset in offsets]

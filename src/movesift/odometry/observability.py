"""What the surfels of a few frames show about the motion of a sensor that has no poses.

Surfels are weighted by area, so a near object that fills the view counts for less than the scene behind it.
"""

from enum import Enum, auto
from functools import cache, partial

import numpy as np

from movesift.geometry.points import select_spaced_indices
from movesift.odometry.config import StationarityConfig
from movesift.odometry.scan_matcher import search_pose
from movesift.odometry.surfel_registration import Support, SurfelMap, measure_displacement
from movesift.odometry.surfels import Surfels, load_surfels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.errors import MovesiftError

_IDENTITY = np.eye(4)


class ObservedMotion(Enum):
    """The verdict on a sensor."""

    STATIONARY = auto()
    MOVING = auto()
    UNOBSERVABLE = auto()  # A passage, such as a tunnel, that looks the same from every point along it
    INCONCLUSIVE = auto()  # Too few surfels, or a scene of fewer than three independent planes


class UnobservableMotionError(MovesiftError):
    """Without poses, the geometry does not determine the sensor's motion."""

    def __init__(self, source: object) -> None:
        super().__init__(source)

    def __str__(self) -> str:
        return (
            f"{self.args[0] or 'points'}: the sensor's motion is unobservable. The geometry is degenerate, "
            "as in a tunnel or a bare corridor, where scans look the same at any speed. Give --poses "
            "FILE, or --poses fixed if the sensor is stationary (in Python, a pose for each frame)."
        )


def classify_motion_by_surfels(scans: ScanLoader, config: StationarityConfig) -> ObservedMotion:
    """Compare consecutive frames for fast motion, and distant ones for slow. `scans` has no poses."""
    if not scans.profile.scan_pattern:
        return ObservedMotion.INCONCLUSIVE
    get_surfels = cache(partial(load_surfels, scans))
    probes = select_spaced_indices(len(scans), config.probe_count)
    middle = probes[len(probes) // 2]
    pairs = [(index, index + 1) for index in (middle, probes[0]) if index + 1 < len(scans)]
    pairs += [(middle, index) for index in probes if abs(index - middle) > 1]
    verdicts = set()
    for target_index, source_index in dict.fromkeys(pairs):
        target = SurfelMap(get_surfels(target_index), scans.profile.cell_size)
        verdicts.add(_classify_pair(target, get_surfels(source_index), config))
        if ObservedMotion.MOVING in verdicts:
            return ObservedMotion.MOVING
    if verdicts == {ObservedMotion.UNOBSERVABLE} and scans.profile.image_shape:
        return ObservedMotion.INCONCLUSIVE  # A camera has colour too.
    return verdicts.pop() if len(verdicts) == 1 else ObservedMotion.INCONCLUSIVE


def _classify_pair(target: SurfelMap, source: Surfels, config: StationarityConfig) -> ObservedMotion:
    cell_size, strong_support = target.cell_size, target.config.strong_support_cells2
    support = target.measure_support(source, _IDENTITY, target.measure_inlier_areas(source, _IDENTITY))
    agreement = (support.areas / np.maximum(support.total_areas, 1)).min()
    if agreement < config.search_agreement_ratio:
        pose = search_pose(target, source, _IDENTITY, config=config.matcher).map_from_scan
    else:
        pose = target.register_scan(source, _IDENTITY).map_from_scan

    if measure_displacement(source, pose, _IDENTITY) > config.max_displacement_cells * cell_size:
        moving_support, resting_support = target.compare_poses(source, pose, _IDENTITY)
        if moving_support > resting_support:
            is_large = moving_support * cell_size**2 >= config.min_moving_area_m2
            return ObservedMotion.MOVING if is_large else ObservedMotion.INCONCLUSIVE
    if support.areas[0] >= strong_support and agreement >= config.min_agreement_ratio:
        return ObservedMotion.STATIONARY
    return (
        ObservedMotion.UNOBSERVABLE
        if _is_passage(source, support, target, config)
        else ObservedMotion.INCONCLUSIVE
    )


def _is_passage(scan: Surfels, support: Support, target: SurfelMap, config: StationarityConfig) -> bool:
    """Whether nothing but traffic faces one horizontal translation, and walls enclose it on both sides."""
    strong_support = target.config.strong_support_cells2
    is_degenerate = support.total_areas[0] < target.config.max_traffic_area_cells2
    if not (is_degenerate and support.areas[0] < strong_support <= support.areas[1]):
        return False
    cosines = scan.normals @ np.cross([0, 0, 1], support.directions[3:, 0])
    side_walls = [side * cosines > target.config.min_facing_cosine for side in (1, -1)]
    if min(scan.areas[is_wall].sum() for is_wall in side_walls) < strong_support:
        return False
    azimuths = np.degrees(np.arctan2(scan.centres[:, 1], scan.centres[:, 0])) // config.wall_sector_deg
    is_upper_wall = np.any(side_walls, axis=0) & (scan.centres[:, 2] > 0)
    return len(np.unique(azimuths[is_upper_wall])) >= config.min_wall_sector_ratio * len(np.unique(azimuths))

"""Scan-to-map tracking: each scan is registered to the surfels of recent keyframes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from movesift.geometry.poses import invert_pose, make_pose, orthonormalise_pose, rotate_vectors
from movesift.geometry.voxels import select_first_per_voxel
from movesift.odometry.bev_alignment import FULL_YAW_RANGE_DEG, estimate_planar_motion
from movesift.odometry.config import DEFAULT_MATCHER_CONFIG, ScanMatcherConfig
from movesift.odometry.surfel_registration import Registration, SurfelMap, measure_displacement
from movesift.odometry.surfels import Surfels
from movesift.runtime.arrays import Pose, Vector


@dataclass(frozen=True)
class ScanMatcher:
    """The state after a scan. It is a value, so a caller may discard a step.

    Attributes:
        last: The registration of the latest scan, in the map's frame.
        step: (4, 4) previous_from_latest.
    """

    cell_size: float
    last: Registration
    step: Pose
    keyframes: tuple[Surfels, ...]  # In the map's frame, the oldest first
    map_from_keyframe: Pose  # Of the newest
    surfel_map: SurfelMap
    config: ScanMatcherConfig

    @classmethod
    def start_map(
        cls,
        scan: Surfels,
        map_from_scan: Pose,
        cell_size: float,
        config: ScanMatcherConfig = DEFAULT_MATCHER_CONFIG,
    ) -> ScanMatcher:
        """Begin a map with one scan."""
        keyframe = scan.transform(map_from_scan)
        last = Registration(map_from_scan, float(scan.areas.sum()), 1.0, np.inf, 0)
        return cls(
            cell_size, last, np.eye(4), (keyframe,), map_from_scan, SurfelMap(keyframe, cell_size), config
        )

    @property
    def is_lost(self) -> bool:
        """Whether the latest scan fits the map nowhere, so that its pose is the prediction."""
        return self.last.inlier_ratio < self.config.lost_inlier_ratio

    def track_scan(self, scan: Surfels, predicted_step: Pose) -> ScanMatcher:
        """Return the state after the next scan. Directions without support keep `predicted_step`."""
        config = self.config
        previous_pose = self.last.map_from_scan
        prior = orthonormalise_pose(previous_pose @ predicted_step)
        registration = self.surfel_map.register_scan(scan, prior)
        if self._is_doubtful(registration):
            starts = [previous_pose @ self.step, previous_pose]
            registration = search_pose(self.surfel_map, scan, prior, starts, config)
        correction_cells = measure_displacement(scan, prior, registration.map_from_scan) / self.cell_size
        if registration.inlier_ratio < config.lost_inlier_ratio or (
            correction_cells > config.max_doubtful_correction_cells and self._is_doubtful(registration)
        ):
            registration = Registration(prior, 0.0, 0.0, 0.0, degenerate_count=6)
        pose = registration.map_from_scan
        matcher = replace(self, last=registration, step=invert_pose(previous_pose) @ pose)
        displacement_cells = measure_displacement(scan, self.map_from_keyframe, pose) / self.cell_size
        is_new_view = displacement_cells > config.keyframe_displacement_cells
        is_new_view |= registration.inlier_ratio < config.keyframe_inlier_ratio
        return matcher._add_keyframe(scan, pose) if is_new_view and len(scan.areas) else matcher

    def _is_doubtful(self, registration: Registration) -> bool:
        return (
            registration.inlier_ratio < self.config.min_inlier_retention * self.last.inlier_ratio
            or registration.min_support < self.config.min_support_retention * self.last.min_support
        )

    def _add_keyframe(self, scan: Surfels, map_from_scan: Pose) -> ScanMatcher:
        keyframes = (*self.keyframes, scan.transform(map_from_scan))[-self.config.keyframe_count :]
        surfels = Surfels(*map(np.concatenate, zip(*keyframes, strict=True)))
        rows = select_first_per_voxel(surfels.centres, self.config.map_voxel_size_cells * self.cell_size)
        surfel_map = SurfelMap(surfels.select_rows(rows), self.cell_size)
        return replace(self, keyframes=keyframes, map_from_keyframe=map_from_scan, surfel_map=surfel_map)


def search_pose(
    surfel_map: SurfelMap,
    scan: Surfels,
    prior: Pose,
    starts: Iterable[Pose] = (),
    config: ScanMatcherConfig = DEFAULT_MATCHER_CONFIG,
) -> Registration:
    """Register a scan whose prior may be far off. Another start must gain more area than a car has.

    Args:
        prior: (4, 4) map_from_scan. The map's z axis is up.
        starts: Further poses to try.
    """
    best = at_prior = surfel_map.register_scan(scan, prior)

    def generate_starts() -> Iterator[Pose]:
        yield from starts
        step = (
            config.search_step_cells
            * surfel_map.cell_size
            * _find_weakest_translation(surfel_map, scan, at_prior.map_from_scan)
        )
        for count in range(1, config.search_step_count + 1):
            yield from (make_pose(sign * count * step) @ at_prior.map_from_scan for sign in (1, -1))
        yield _align_from_above(surfel_map, scan, prior, config.bev.narrow_yaw_range_deg, config)
        if best.inlier_ratio < 2 * config.lost_inlier_ratio:
            yield _align_from_above(surfel_map, scan, prior, FULL_YAW_RANGE_DEG, config)

    for start in generate_starts():
        candidate = surfel_map.register_scan(scan, prior, start)
        if candidate.inlier_area > best.inlier_area + surfel_map.config.weak_support_cells2:
            best = candidate
    return best


def _find_weakest_translation(surfel_map: SurfelMap, scan: Surfels, map_from_scan: Pose) -> Vector:
    normals = rotate_vectors(map_from_scan, scan.normals)
    information = np.einsum(
        "n,ni,nj->ij", surfel_map.measure_inlier_areas(scan, map_from_scan), normals, normals
    )
    return np.linalg.eigh(information).eigenvectors[:, 0]


def _align_from_above(
    surfel_map: SurfelMap, scan: Surfels, prior: Pose, yaw_range_deg: float, config: ScanMatcherConfig
) -> Pose:
    centred_from_map = make_pose(-prior[:3, 3])
    source = scan.transform(centred_from_map @ prior).centres
    target = surfel_map.surfels.transform(centred_from_map).centres
    motion = estimate_planar_motion(source, target, surfel_map.cell_size, yaw_range_deg, config.bev)
    return invert_pose(centred_from_map) @ motion @ centred_from_map @ prior

"""The check after every run: misaligned frames make the static scene move, and would be cut from the map."""

from collections.abc import Sequence

import numpy as np

from movesift.geometry.poses import invert_pose, make_pose
from movesift.geometry.voxels import select_first_per_voxel
from movesift.odometry.config import DEFAULT_REFINEMENT_CONFIG
from movesift.odometry.pose_check import is_misfit
from movesift.odometry.pose_estimation import PosedRecording, PoseSource
from movesift.odometry.surfel_registration import SurfelMap
from movesift.odometry.surfels import get_viewpoint, load_surfels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion
from movesift.runtime.arrays import Points
from movesift.segmentation.point_labels import PointLabels
from movesift.validation.config import DEFAULT_CONSISTENCY_CONFIG, ConsistencyConfig
from movesift.validation.repair_policy import reject_recording

_ADVICE = {
    PoseSource.GIVEN: "Check the poses and --extrinsic, or use --poses estimate.",
    PoseSource.REFINED: "Refinement failed. Check the poses and --extrinsic, or use --poses estimate.",
}
_DEFAULT_ADVICE = "Check the order of the frames, and give poses with --poses FILE."


def require_consistent_scene(posed: PosedRecording, point_labels: Sequence[PointLabels]) -> PosedRecording:
    """Raise `MovesiftError` if the static scene disagrees with itself; if repairs are off, add a warning."""
    if not (cause := find_scene_inconsistency(ScanLoader(posed.recording, posed.profile), point_labels)):
        return posed
    advice = _ADVICE.get(posed.pose_source, _DEFAULT_ADVICE)
    return posed._replace(recording=reject_recording(posed.recording, cause, advice))


def find_scene_inconsistency(
    scans: ScanLoader,
    point_labels: Sequence[PointLabels],
    config: ConsistencyConfig = DEFAULT_CONSISTENCY_CONFIG,
) -> str | None:
    """Return why the labels cannot be trusted, or None if the static scene agrees with itself.

    Much motion alone may be a crowd. It is a misalignment if registration also moves the frame.
    """

    def count_voxels(points: Points) -> int:
        return len(select_first_per_voxel(points, config.voxel_size_cells * scans.profile.cell_size))

    probes = sorted({*range(0, len(scans), config.probe_stride_frames), len(scans) - 1})
    moving_counts = {
        index: count_voxels((labels := point_labels[index]).points[labels.is_moving]) for index in probes
    }
    ratios = {
        index: moving_counts[index] / max(count_voxels(scans.load_scan(index).points), 1)
        for index in sorted(probes, key=moving_counts.__getitem__)[-config.examined_frame_count :]
    }
    is_scene_moving = np.median(list(ratios.values())) > config.max_moving_ratio
    for index, ratio in reversed(ratios.items()):
        if is_scene_moving or (
            ratio > config.suspicious_moving_ratio and _is_misaligned(scans, index, probes)
        ):
            return (
                f"The frames are misaligned: {ratio:.0%} of the scene in frame "
                f"{scans.recording.names[index]} would be labelled moving and cut from the map."
            )
    return None


def _is_misaligned(scans: ScanLoader, index: int, probes: list[int]) -> bool:
    """Whether the frame misfits a neighbouring probe. A moving camera's labels do not depend on its poses."""
    if scans.profile.image_shape and scans.profile.sensor_motion != SensorMotion.FIXED:
        return False
    target = SurfelMap(load_surfels(scans, index), scans.profile.cell_size)
    target_from_local = invert_pose(make_pose(get_viewpoint(scans, index)))
    position = probes.index(index)
    return any(
        is_misfit(
            target,
            load_surfels(scans, other),
            target_from_local @ make_pose(get_viewpoint(scans, other)),
            DEFAULT_REFINEMENT_CONFIG,
        )
        for other in probes[max(position - 1, 0) : position + 2]
        if other != index
    )

"""How closely a reference frame can be expected to agree with a frame, given the poses of both."""

from collections.abc import Sequence

import numpy as np

from movesift.geometry.poses import compute_pose_distance
from movesift.preprocessing.sensor_profile import SensorProfile
from movesift.segmentation.evidence.config import VisibilityConfig
from movesift.segmentation.evidence.references import FramePose, ReferenceFrame
from movesift.segmentation.evidence.visibility import VisibilityTolerance


def estimate_tolerances(
    profile: SensorProfile,
    pose: FramePose,
    references: Sequence[ReferenceFrame],
    config: VisibilityConfig,
    *,
    is_distorted: bool = True,
) -> list[VisibilityTolerance]:
    """Return a tolerance for each of `references`, which have range images, against the frame at `pose`.

    Args:
        is_distorted: If False, rotation per frame counts only up to `max_distortion_rotation_rad`.
    """
    if not references:
        return []
    cell_size = profile.cell_size
    reference_motions = np.array([reference.pose.interframe_motion for reference in references])
    steps, rotations = (reference_motions + pose.interframe_motion).T / 2
    if not is_distorted:
        rotations = np.minimum(rotations, config.max_distortion_rotation_rad)
    baselines, angles = compute_pose_distance(
        np.array([reference.pose.local_from_sensor for reference in references]), pose.local_from_sensor
    )

    min_lateral = config.min_lateral_tolerance_cells * cell_size
    lateral_tolerances = (
        min_lateral
        + config.motion_distortion_fraction * np.minimum(steps, config.max_distortion_step_cells * cell_size)
        + config.translation_drift_fraction * baselines
    )
    angle_tolerances = (
        config.motion_distortion_fraction * rotations
        + profile.is_dense * config.rotation_drift_fraction * angles
    )
    row_step = references[0].range_images[0].image.grid.row_step
    is_displaced = (baselines > min_lateral) | (angles > row_step / 2) | (not profile.has_repeating_rays)
    stationary_tolerance = VisibilityTolerance(
        config.stationary_range_tolerance_cells * cell_size, has_quadratic_noise=profile.has_quadratic_noise
    )
    return [
        VisibilityTolerance(cell_size, lateral, angle, profile.has_quadratic_noise)
        if displaced
        else stationary_tolerance
        for displaced, lateral, angle in zip(
            is_displaced.tolist(), lateral_tolerances.tolist(), angle_tolerances.tolist(), strict=True
        )
    ]

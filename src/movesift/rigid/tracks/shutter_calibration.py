"""Measuring the shutter's delays from how the world fits between frames with different angular velocities."""

from collections.abc import Callable, Sequence

import numpy as np

from movesift.geometry.poses import invert_pose
from movesift.rigid.labelling.data_term import WORLD_TRACK_ID
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.registration.direct_alignment import align_template
from movesift.rigid.registration.rolling_shutter import rectify_rolling_shutter
from movesift.rigid.registration.templates import extract_template
from movesift.rigid.tracks.config import CameraTrackingConfig
from movesift.runtime.arrays import FloatArray, Vector


def can_calibrate_with(frame: FrameState) -> bool:
    """Whether `frame` has a world pose, and the second pyramid level that a measurement uses."""
    return WORLD_TRACK_ID in frame.camera_from_body and len(frame.pyramid.levels) > 1


def compute_central_velocity(frame: FrameState, next_frame: FrameState) -> Vector:
    """Return the (3,) angular velocity at `frame`, from the steps before and after it."""
    if frame.angular_velocity.any():
        return (frame.angular_velocity + next_frame.angular_velocity) / 2
    return next_frame.angular_velocity


def select_calibration_reference(
    frame: FrameState, earlier_frames: Sequence[FrameState], config: CameraTrackingConfig
) -> FrameState | None:
    """Return the earlier frame that overlaps `frame` and differs most from it in angular velocity."""
    optical_axis = frame.camera_from_body[WORLD_TRACK_ID][2, :3]
    candidates = [
        earlier
        for earlier in earlier_frames
        if earlier.angular_velocity.any()
        and WORLD_TRACK_ID in earlier.camera_from_body
        and earlier.camera_from_body[WORLD_TRACK_ID][2, :3] @ optical_axis > config.min_shutter_pair_cosine
    ]
    return max(
        candidates,
        key=lambda earlier: float(np.linalg.norm(earlier.angular_velocity - frame.angular_velocity)),
        default=None,
    )


def build_residual_function(
    frame: FrameState, reference: FrameState, config: CameraTrackingConfig
) -> Callable[[FloatArray], float]:
    """Return a function from (2,) shutter delays to the log residual of the world between the two frames.

    It reads no mutable state, so it can run on another thread.
    """
    source = reference.pyramid._replace(levels=reference.pyramid.levels[1:2])
    target = frame.pyramid._replace(levels=frame.pyramid.levels[1:2])
    height, width = source.levels[0].pixels.shape[:2]
    weights = (reference.track_id_image[: 2 * height : 2, : 2 * width : 2] == WORLD_TRACK_ID).astype(
        np.float32
    )
    source_velocity, target_velocity = reference.angular_velocity.copy(), frame.angular_velocity.copy()
    world_from_source = invert_pose(reference.camera_from_body[WORLD_TRACK_ID])
    target_from_world = frame.camera_from_body[WORLD_TRACK_ID]

    def compute_residual(delays: FloatArray) -> float:
        rectified_source, pixel_map = rectify_rolling_shutter(source, source_velocity, delays, always=True)
        assert pixel_map is not None
        template = extract_template(
            rectified_source,
            weights.take(pixel_map),
            world_from_source,
            config.shutter_point_count,
            is_body=False,
        )
        if template is None:
            return 0.0
        rectified_target, _ = rectify_rolling_shutter(target, target_velocity, delays, always=True)
        return align_template(template, rectified_target, target_from_world).log_residual

    return compute_residual

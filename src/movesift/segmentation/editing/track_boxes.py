"""The track table after edits: boxes from the current points, with inherited or estimated kinematics."""

import numpy as np

from movesift.runtime.arrays import Points, Pose, Records
from movesift.segmentation.editing.config import EditingConfig
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.track_table import TRACK_BOX_DTYPE, recompute_track_boxes

_VELOCITY_COLUMNS = ("vx", "vy", "vz")


def compute_edited_boxes(
    frame_index: int,
    time: float,
    labels: PointLabels,
    unedited_labels: PointLabels,
    unedited_boxes: Records,
    world_from_local: Pose,
) -> Records:
    """Return a frame's rows of the track table.

    A track inherits the heading and the velocity of the automatic track that its points were on. If they were
    on none, its box follows their principal axis, and its velocity is NaN.
    """
    track_ids = np.flatnonzero(np.bincount(labels.track_ids)[1:]) + 1
    unedited_track_ids = np.zeros(labels.row_count, np.int32)
    unedited_track_ids[unedited_labels.rows] = unedited_labels.track_ids
    priors = np.zeros(len(track_ids), TRACK_BOX_DTYPE)
    for index, track_id in enumerate(track_ids):
        source_id = track_id
        if track_id not in unedited_boxes["track"]:
            is_member = labels.track_ids == track_id
            source_id = np.bincount(unedited_track_ids[labels.rows[is_member]]).argmax()
        if len(sources := unedited_boxes[unedited_boxes["track"] == source_id]):
            priors[index] = sources[0]
        else:
            priors["yaw"][index] = _compute_principal_yaw(labels.points[is_member], world_from_local)
            priors["vx"][index] = np.nan
    priors["track"] = track_ids
    return recompute_track_boxes(frame_index, time, labels, priors, world_from_local)


def estimate_missing_velocities(boxes: Records, cell_size: float, config: EditingConfig) -> None:
    """Replace each NaN velocity, in place, by a central difference of its track's positions."""
    is_missing = np.isnan(boxes["vx"])
    for track_id in np.unique(boxes["track"][is_missing]):
        rows = np.flatnonzero(boxes["track"] == track_id)
        indices = np.flatnonzero(is_missing[rows])
        before = rows[np.maximum(indices - config.velocity_radius_frames, 0)]
        after = rows[np.minimum(indices + config.velocity_radius_frames, len(rows) - 1)]
        steps = np.array([boxes[axis][after] - boxes[axis][before] for axis in "xyz"])
        durations = np.maximum(boxes["time"][after] - boxes["time"][before], 1e-9)
        for column, step in zip(_VELOCITY_COLUMNS, steps, strict=True):
            boxes[column][rows[indices]] = step / durations
        is_moving_now = np.linalg.norm(steps, axis=0) > config.min_displacement_now_cells * cell_size
        boxes["moving_now"][rows[indices]] = is_moving_now


def _compute_principal_yaw(points: Points, world_from_local: Pose) -> float:
    """Return the yaw in the world frame that `compute_local_headings` maps to the points' principal axis."""
    xy = points[:, 0] + 1j * points[:, 1]
    heading = np.angle(((xy - xy.mean()) ** 2).sum()) / 2
    x, y = np.linalg.lstsq(world_from_local[:2, :2].T, [np.cos(heading), np.sin(heading)])[0]
    return float(np.arctan2(y, x))

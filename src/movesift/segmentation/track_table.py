"""The table of tracks: an oriented box and a velocity for each moving object in each frame."""

import numpy as np

from movesift.geometry.points import compute_group_bounds
from movesift.runtime.arrays import FloatArray, Pose, Records
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.tracking.cluster_labels import ClusterLabels

# The columns of `tracks.csv`, in metres and radians of the world frame
TRACK_BOX_DTYPE = np.dtype(
    [("frame", "<i8"), ("time", "<f8"), ("track", "<i8")]
    + [(name, "<f8") for name in ("x", "y", "z", "length", "width", "height", "yaw", "vx", "vy", "vz")]
    + [("points", "<i8"), ("moving_now", "?")]
)


def compute_track_boxes(
    frame_index: int,
    time: float,
    point_labels: PointLabels,
    cluster_labels: ClusterLabels,
    world_from_local: Pose,
) -> Records:
    """Return a `TRACK_BOX_DTYPE` row for each track. Its box bounds the points, along the track's heading."""
    tracked_clusters = np.flatnonzero(cluster_labels.track_ids)
    track_ids, first_occurrences = np.unique(cluster_labels.track_ids[tracked_clusters], return_index=True)
    clusters = tracked_clusters[first_occurrences]
    tracked_points = np.flatnonzero(point_labels.track_ids)
    track_indices = np.searchsorted(track_ids, point_labels.track_ids[tracked_points]).astype(np.int32)

    # Horizontal vectors are complex numbers, so that a product rotates them.
    directions = np.exp(1j * cluster_labels.headings[clusters])
    x, y, z = point_labels.points.take(tracked_points, axis=0).T
    aligned = (x + 1j * y) * directions.conj()[track_indices]
    aligned_points = np.column_stack([aligned.real, aligned.imag, z])
    low, high = compute_group_bounds(aligned_points, track_indices, len(track_ids))
    aligned_centres = (low + high) / 2
    horizontal_centres = (aligned_centres[:, 0] + 1j * aligned_centres[:, 1]) * directions
    centres = np.column_stack([horizontal_centres.real, horizontal_centres.imag, aligned_centres[:, 2]])

    rotation = world_from_local[:3, :3].T  # For row vectors
    world_directions = np.column_stack([directions.real, directions.imag]) @ rotation[:2]
    boxes = np.empty(len(track_ids), TRACK_BOX_DTYPE)
    boxes["frame"] = frame_index
    boxes["time"] = time
    boxes["track"] = track_ids
    boxes["x"], boxes["y"], boxes["z"] = (centres @ rotation + world_from_local[:3, 3]).T
    boxes["length"], boxes["width"], boxes["height"] = (high - low).T
    boxes["yaw"] = np.arctan2(world_directions[:, 1], world_directions[:, 0])
    boxes["vx"], boxes["vy"], boxes["vz"] = (cluster_labels.velocities[clusters] @ rotation).T
    boxes["points"] = np.bincount(track_indices, minlength=len(track_ids))
    boxes["moving_now"] = cluster_labels.is_moving_now[clusters]
    return boxes


def compute_local_headings(boxes: Records, world_from_local: Pose) -> FloatArray:
    """Return the (N,) yaw of `TRACK_BOX_DTYPE` rows in the local frame, in radians."""
    directions = np.column_stack([np.cos(boxes["yaw"]), np.sin(boxes["yaw"])]) @ world_from_local[:2, :2]
    return np.arctan2(directions[:, 1], directions[:, 0])


def recompute_track_boxes(
    frame_index: int, time: float, point_labels: PointLabels, previous_boxes: Records, world_from_local: Pose
) -> Records:
    """Return a frame's rows after an edit. Tracks keep the velocity and heading of their `previous_boxes`."""
    track_ids = np.unique(point_labels.track_ids[point_labels.track_ids > 0])
    boxes = np.zeros(len(track_ids), TRACK_BOX_DTYPE)
    is_kept = np.isin(previous_boxes["track"], track_ids)
    boxes[np.isin(track_ids, previous_boxes["track"])] = previous_boxes[is_kept]
    cluster_labels = ClusterLabels(  # One cluster for each track
        motion_classes=np.zeros(len(track_ids), np.uint8),
        track_ids=track_ids,
        velocities=np.column_stack([boxes["vx"], boxes["vy"], boxes["vz"]]) @ world_from_local[:3, :3],
        headings=compute_local_headings(boxes, world_from_local),
        is_moving_now=boxes["moving_now"],
        is_translating=np.zeros(len(track_ids), bool),
    )
    return compute_track_boxes(frame_index, time, point_labels, cluster_labels, world_from_local)

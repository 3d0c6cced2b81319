"""The result of one `push`."""

from typing import NamedTuple

import numpy as np

from movesift.core.frame import Frame, find_valid_rows
from movesift.runtime.arrays import BoolArray, FloatArray, IntArray, LabelImage, Pose, Records
from movesift.runtime.errors import MovesiftError
from movesift.segmentation.point_labels import PointLabels, labels_to_mask
from movesift.segmentation.track_table import TRACK_BOX_DTYPE


class LiveResult(NamedTuple):
    """The labels, the tracks and the sensor's pose for one frame of N points."""

    point_labels: PointLabels
    tracks: Records  # A row of `tracks.csv` for each moving object
    pose: Pose  # world_from_sensor, as given or as estimated
    lost: bool  # The odometry failed, so `pose` is extrapolated.
    image_shape: tuple[int, ...]  # Empty for a point cloud
    level: FloatArray  # (3, 3) rotation from the world's axes to ones whose z is up

    @property
    def moving(self) -> BoolArray:
        """(N,) bool, in input order."""
        return self.point_labels.compute_moving_mask()

    @property
    def labels(self) -> IntArray:
        """(N,) uint32, as in a label file."""
        return self.point_labels.encode_labels()

    @property
    def mask(self) -> LabelImage:
        """For a depth image, (H, W) uint16 as in a mask file."""
        if not self.image_shape:
            raise MovesiftError("mask: the frame is a point cloud, not a depth image. Use labels.")
        return labels_to_mask(self.labels).reshape(self.image_shape)

    def __repr__(self) -> str:
        moving_count = self.point_labels.is_moving.sum()
        row_count = self.point_labels.row_count
        return f"<LiveResult: {moving_count:,} of {row_count:,} points moving, {len(self.tracks)} tracks>"


def create_static_result(frame: Frame) -> LiveResult:
    """Return a result in which every valid point of `frame` is static."""
    no_rows, no_flags = np.empty(0, np.int32), np.empty(0, bool)
    point_labels = PointLabels(
        row_count=len(frame.points),
        invalid_rows=np.flatnonzero(~find_valid_rows(frame.points)).astype(np.int32),
        rows=no_rows,
        points=np.empty((0, 3), np.float32),
        is_moving=no_flags,
        is_certain=no_flags,
        track_ids=no_rows,
    )
    return LiveResult(
        point_labels,
        tracks=np.empty(0, TRACK_BOX_DTYPE),
        pose=np.eye(4) if frame.pose is None else frame.pose,
        lost=False,
        image_shape=() if frame.depth is None else frame.depth.shape,
        level=np.eye(3),
    )

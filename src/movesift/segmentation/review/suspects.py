"""A suspect: one object through time, or a run of frames, whose labels may be wrong."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import compute_bounds
from movesift.runtime.arrays import Indices, Points, TrackId, Vector

NO_POINTS = np.empty((0, 3), np.float32)


class Reason(StrEnum):
    """Why something is suspect. The values are the `reason` column of `review.csv`."""

    TRAIL = "possible ghost: static points that travel over time"
    VACATED = "possible ghost: rays pass through it at other times"
    REMAINDER = "possible ghost: static points in the path of a track"
    STATIONARY = "possibly static: labelled moving but does not travel"
    MISALIGNED = "poorly aligned frames: they overlap the other frames too little"
    TRUNCATED = "mover cut by the start or end of the selected frames"

    @property
    def is_ghost(self) -> bool:
        """Whether the suspect's points are labelled static, and so are in the map."""
        return self in (Reason.TRAIL, Reason.VACATED, Reason.REMAINDER)


class Suspect(NamedTuple):
    """A row of `review.csv`, with samples of its points. Positions are in the local frame."""

    reason: Reason
    score: float  # The expected number of wrong labels
    point_count: int  # Estimated from the keyframes
    points: Points  # (N, 3) float32 samples
    frame_indices: Indices  # (N,) of the samples
    track_id: TrackId = 0  # The track that it is, or is next to
    static_context: Points = NO_POINTS  # The surrounding points, for a close-up
    moving_context: Points = NO_POINTS

    @property
    def frame_range(self) -> tuple[int, int]:
        """The first and the last frame of the samples."""
        return int(self.frame_indices.min()), int(self.frame_indices.max())

    def compute_sphere(self) -> tuple[Vector, float]:
        """Return the centre and the radius in metres of a sphere that contains the samples."""
        min_corner, max_corner = compute_bounds(self.points)
        centre = (min_corner + max_corner) / 2
        return centre, float(np.linalg.norm(self.points - centre, axis=1).max())

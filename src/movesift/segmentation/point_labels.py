"""A frame's per-point labels, and their encodings as SemanticKITTI labels and as masks."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.runtime.arrays import NO_ROWS, BoolArray, Indices, IntArray, Points, TrackIds

_TRACK_ID_SHIFT = 16  # An encoded label has the semantic label below this bit, and the track ID from it on.
_MAX_ENCODED_TRACK_ID = 65535
_FIRST_MOVING_MASK_VALUE = 2


class SemanticLabel(IntEnum):
    """The classes of SemanticKITTI's moving-object segmentation task."""

    INVALID = 0
    OUTLIER = 1
    STATIC = 9
    MOVING = 251


class PointLabels(NamedTuple):
    """A frame's labels in sparse form: a valid row that no field lists is certainly static."""

    row_count: int  # N, the number of rows in the input frame
    invalid_rows: Indices  # Rows without a measurement
    rows: Indices  # (K,) ascending
    points: Points  # (K, 3) in the local frame
    is_moving: BoolArray  # (K,)
    is_certain: BoolArray  # (K,) labelled by evidence, tracks or the user, not by the decision function
    track_ids: TrackIds  # (K,) 0 for no track
    ego_rows: Indices = NO_ROWS  # The sensor's own vehicle or operator: moving, on no track, not in `rows`
    outlier_rows: Indices = NO_ROWS  # Spurious returns: neither moving nor static, not in `rows`

    def compute_moving_mask(self) -> BoolArray:
        """Return which of the (N,) input rows are moving."""
        is_moving = np.zeros(self.row_count, bool)
        is_moving[self.rows] = self.is_moving
        is_moving[self.ego_rows] = True
        return is_moving

    def list_non_static_rows(self) -> Indices:
        """Return the valid rows that the static map omits, in no particular order."""
        return np.concatenate([self.rows[self.is_moving], self.ego_rows, self.outlier_rows])

    def compute_static_mask(self) -> BoolArray:
        """Return which of the (N,) input rows are static."""
        is_static = np.ones(self.row_count, bool)
        is_static[self.invalid_rows] = is_static[self.list_non_static_rows()] = False
        return is_static

    def encode_labels(self) -> NDArray[np.uint32]:
        """Return (N,) labels: a `SemanticLabel` in the low 16 bits, and the wrapped track ID in the high."""
        labels = np.full(self.row_count, SemanticLabel.STATIC.value, "<u4")
        track_ids = self.track_ids[self.is_moving].astype(np.uint32)
        wrapped_ids = np.where(track_ids > 0, (track_ids - 1) % _MAX_ENCODED_TRACK_ID + 1, 0)
        labels[self.rows[self.is_moving]] = wrapped_ids << _TRACK_ID_SHIFT | SemanticLabel.MOVING.value
        labels[self.ego_rows] = SemanticLabel.MOVING.value
        labels[self.outlier_rows] = SemanticLabel.OUTLIER.value
        labels[self.invalid_rows] = SemanticLabel.INVALID.value
        return labels


def labels_to_mask(labels: IntArray) -> NDArray[np.uint16]:
    """Convert (N,) encoded labels to mask values: 0 invalid, 1 static, 2 + the wrapped track ID moving."""
    mask = (labels != SemanticLabel.INVALID.value).astype(np.uint16)
    moving_rows = np.flatnonzero(labels > SemanticLabel.STATIC.value)
    track_ids = labels[moving_rows] >> _TRACK_ID_SHIFT
    wrapped_ids = track_ids % (_MAX_ENCODED_TRACK_ID - _FIRST_MOVING_MASK_VALUE)
    mask[moving_rows] = _FIRST_MOVING_MASK_VALUE + wrapped_ids
    return mask


def mask_to_labels(mask: IntArray) -> NDArray[np.uint32]:
    """Convert a mask of any shape to (N,) encoded labels. This is the inverse of `labels_to_mask`."""
    values = mask.ravel().astype("<u4")
    moving_labels = (values - _FIRST_MOVING_MASK_VALUE) << _TRACK_ID_SHIFT | SemanticLabel.MOVING.value
    return np.where(values >= _FIRST_MOVING_MASK_VALUE, moving_labels, values * SemanticLabel.STATIC.value)

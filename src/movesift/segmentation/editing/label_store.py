"""Each frame's points with their current labels, built on demand and held in an LRU cache."""

import threading
from collections import defaultdict
from contextlib import suppress
from enum import IntFlag
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from movesift.geometry.points import compute_bounds
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Points, TrackIds, Vector
from movesift.segmentation.classifier import svm
from movesift.segmentation.editing.config import EditingConfig
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels

MAX_CACHE_BYTES = 2 << 30

type PointFlags = NDArray[np.uint8]  # (N,) combinations of `PointFlag`


class PointFlag(IntFlag):
    """The editing state of a point."""

    MOVING = 1
    UNCERTAIN = 2  # The decision function labelled it with a small margin, or without any support vector.
    LOCKED = 4  # Later edits do not change it.
    EGO = 8  # On the sensor's own vehicle or operator. It is also `MOVING` and `LOCKED`.
    OUTLIER = 16  # A spurious return, until an edit labels it


class EditableFrame(NamedTuple):
    """A frame's valid points, with mutable labels."""

    points: Points  # (V, 3) in the local frame
    flags: PointFlags  # (V,)
    track_ids: TrackIds  # (V,) int32. A point that is made static keeps its ID, so that it can rejoin.


class LabelChange(NamedTuple):
    """New flags and track IDs for some points of an `EditableFrame`."""

    frame_index: int
    rows: Indices
    flags: PointFlags
    track_ids: TrackIds


def has_flag(flags: PointFlags, flag: PointFlag) -> BoolArray:
    """Return which of the (N,) `flags` have any bit of `flag` set."""
    return (flags & flag.value) != 0


def find_relabelled_rows(change: LabelChange, old_flags: PointFlags) -> Indices:
    """Return the rows whose class a change switches, given the (K,) flags that its rows had before it."""
    return change.rows[has_flag(change.flags ^ old_flags, PointFlag.MOVING | PointFlag.OUTLIER)]


class LabelStore:
    """The automatic labels, with a stack of changes for each frame. Frames may be read from any thread."""

    def __init__(self, scans: ScanLoader, unedited_state: SegmentationState, config: EditingConfig) -> None:
        self.scans = scans
        self._unedited_state = unedited_state
        self._config = config
        self._changes: dict[int, list[LabelChange]] = defaultdict(list)
        self._bounds: dict[int, FloatArray] = {}  # (2, 3) for each frame that has been loaded
        self._cache = LRUCache[int, EditableFrame](MAX_CACHE_BYTES, getsizeof=_count_bytes)
        self._cache_lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.scans)

    def __getitem__(self, frame_index: int) -> EditableFrame:
        if frame := self._get_cached_frame(frame_index):
            return frame
        frame = self._build_frame(frame_index)
        # If two threads build the same frame, both get the first. A frame larger than the cache is not kept.
        with self._cache_lock, suppress(ValueError):
            frame = self._cache.setdefault(frame_index, frame)
        return frame

    def is_possibly_in_box(self, frame_index: int, min_corner: Vector, max_corner: Vector) -> bool:
        """Return False if a frame is known to lie outside a box in the local frame. Nothing is loaded."""
        bounds = self._bounds.get(frame_index)
        return bounds is None or bool((bounds[0] <= max_corner).all() and (bounds[1] >= min_corner).all())

    def push_change(self, change: LabelChange) -> LabelChange:
        """Apply a change, and return its inverse."""
        frame = self[change.frame_index]
        inverse = change._replace(flags=frame.flags[change.rows], track_ids=frame.track_ids[change.rows])
        self._changes[change.frame_index].append(change)
        _apply_change(frame, change)
        return inverse

    def pop_change(self, inverse: LabelChange) -> None:
        """Undo a frame's last change, given the inverse that `push_change` returned."""
        self._changes[inverse.frame_index].pop()
        if frame := self._get_cached_frame(inverse.frame_index):
            _apply_change(frame, inverse)

    def is_changed(self, frame_index: int) -> bool:
        """Return whether any edit has changed this frame."""
        return bool(self._changes.get(frame_index))

    def list_changed_frames(self) -> list[int]:
        """Return the indices of the frames that any edit has changed."""
        return [frame_index for frame_index, changes in self._changes.items() if changes]

    def get_point_labels(self, frame_index: int) -> PointLabels:
        """Return a frame's current labels, in the sparse form of a result."""
        unedited_labels = self._unedited_state.point_labels[frame_index]
        if not self.is_changed(frame_index):
            return unedited_labels
        points, flags, track_ids = self[frame_index]
        is_listed = has_flag(flags, PointFlag.MOVING | PointFlag.UNCERTAIN) & ~has_flag(flags, PointFlag.EGO)
        listed = np.flatnonzero(is_listed)
        is_moving = has_flag(flags[listed], PointFlag.MOVING)
        valid_rows = np.delete(
            np.arange(unedited_labels.row_count, dtype=np.int32), unedited_labels.invalid_rows
        )
        return unedited_labels._replace(
            rows=valid_rows[listed],
            points=points[listed],
            is_moving=is_moving,
            is_certain=~has_flag(flags[listed], PointFlag.UNCERTAIN),
            track_ids=track_ids[listed] * is_moving,
            outlier_rows=valid_rows[has_flag(flags, PointFlag.OUTLIER)],
        )

    def _get_cached_frame(self, frame_index: int) -> EditableFrame | None:
        with self._cache_lock:
            return self._cache.get(frame_index)

    def _build_frame(self, frame_index: int) -> EditableFrame:
        scan = self.scans.load_scan(frame_index)
        labels = self._unedited_state.point_labels[frame_index]
        decision_function = self._unedited_state.decision_function
        point_count = len(scan.rows)
        frame = EditableFrame(scan.points, np.zeros(point_count, np.uint8), np.zeros(point_count, np.int32))
        listed = np.searchsorted(scan.rows, labels.rows)
        frame.flags[listed[labels.is_moving]] = PointFlag.MOVING.value
        frame.track_ids[listed] = labels.track_ids

        classified = decision_function.base_term.select_classified_points(
            point_count, listed[~labels.is_certain]
        )
        values = decision_function.evaluate_points(scan.points.take(classified, axis=0))
        is_uncertain = (np.abs(values) < self._config.uncertainty_margin) | (values == svm.BIAS)
        frame.flags[classified[is_uncertain]] |= PointFlag.UNCERTAIN.value
        ego_flags = PointFlag.EGO | PointFlag.MOVING | PointFlag.LOCKED
        frame.flags[np.searchsorted(scan.rows, labels.ego_rows)] = ego_flags.value
        frame.flags[np.searchsorted(scan.rows, labels.outlier_rows)] = PointFlag.OUTLIER.value

        for change in self._changes.get(frame_index, []):
            _apply_change(frame, change)
        self._bounds[frame_index] = np.array(compute_bounds(scan.points))
        return frame


def _apply_change(frame: EditableFrame, change: LabelChange) -> None:
    frame.flags[change.rows] = change.flags
    frame.track_ids[change.rows] = change.track_ids


def _count_bytes(frame: EditableFrame) -> int:
    return sum(array.nbytes for array in frame)

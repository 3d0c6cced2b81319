"""The points that an edit selects: a region, a range of times, and filters on their current state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import BoolArray, Indices, TrackId
from movesift.segmentation.editing.edits import Label, RegionLabel
from movesift.segmentation.editing.label_store import EditableFrame, PointFlag, has_flag
from movesift.segmentation.editing.regions import Region, VoxelRegion

type RowFilter = Callable[[int, EditableFrame, Indices], BoolArray]  # Given a frame's index, data and rows


class Selection(NamedTuple):
    """The points in `region` that pass all `row_filters`, and their new label."""

    label: RegionLabel
    region: Region
    row_filters: tuple[RowFilter, ...] = ()
    time_range: tuple[float, float] = (-np.inf, np.inf)
    track_id: TrackId | None = None  # Only the points with this ID, also if they are static now


def is_in_voxels(
    voxels: VoxelRegion, label: Label, frame_index: int, frame: EditableFrame, rows: Indices
) -> BoolArray:
    """Return which rows have `label` and lie in `voxels`."""
    flags = frame.flags.take(rows) & (PointFlag.MOVING | PointFlag.OUTLIER).value
    has_label = flags == (PointFlag.MOVING.value if label == "moving" else 0)
    return has_label & voxels.contains(frame.points.take(rows, axis=0), frame_index)


def is_uncertain(_: int, frame: EditableFrame, rows: Indices) -> BoolArray:
    """Return which rows the decision function labelled with a small margin."""
    return has_flag(frame.flags.take(rows), PointFlag.UNCERTAIN)

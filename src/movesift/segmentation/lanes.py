"""Stage 5: a track that holds two vehicles side by side is divided along the gap between their lanes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from movesift.geometry.points import subsample_rows
from movesift.runtime.arrays import BoolArray, FloatArray, Points, Pose, Records, TrackId
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.track_table import compute_local_headings, recompute_track_boxes
from movesift.segmentation.tracking.object_config import LaneConfig


class LaneGap(NamedTuple):
    """A vertical plane between two vehicles. Horizontal vectors are x + iy, in metres of the local frame."""

    direction: complex  # Of travel, with length 1
    offset: float  # Of the plane, to the left of the origin
    centres: FloatArray  # (2,) of the right and of the left vehicle

    def find_left_points(self, points: Points) -> BoolArray:
        """Return which of the (N, 3) points are on the left."""
        return (points[:, :2] @ np.array([1, 1j]) / self.direction).imag > self.offset


type LaneGaps = dict[TrackId, dict[int, LaneGap]]  # By track, and then by ascending frame index


def find_lane_gap(points: Points, heading: float, config: LaneConfig) -> LaneGap | None:
    """Return the widest gap near `heading` in (N, 3) points that has a vehicle on each side, if any."""
    positions = subsample_rows(points, config.max_point_count)[:, :2] @ np.array([1, 1j])
    margin = max(config.min_point_count, int(config.min_point_fraction * len(positions)))
    if len(positions) <= 2 * margin:
        return None
    errors = np.linspace(-config.max_heading_error_rad, config.max_heading_error_rad, config.heading_count)
    directions = np.exp(1j * (heading + errors))
    offsets = np.sort((positions / directions[:, None]).imag, axis=1)
    right, left = offsets[:, margin - 1 : -margin], offsets[:, margin : len(positions) - margin + 1]
    is_narrow = np.maximum(right - right[:, :1], left[:, -1:] - left) < config.max_vehicle_width_m
    gaps = (left - right) * is_narrow
    best = np.unravel_index(gaps.argmax(), gaps.shape)
    direction, offset = complex(directions[best[0]]), float(left[best] + right[best]) / 2
    if gaps[best] < config.min_gap_m:
        return None
    aligned = positions / direction
    sides = aligned[aligned.imag <= offset], aligned[aligned.imag > offset]
    if min(np.hypot(np.ptp(side.real), np.ptp(side.imag)) for side in sides) < config.min_vehicle_size_m:
        return None
    centres = [complex(*((axis.min() + axis.max()) / 2 for axis in (side.real, side.imag))) for side in sides]
    return LaneGap(direction, offset, np.array(centres) * direction)


def find_lane_gaps(
    point_labels: Sequence[PointLabels], boxes: Records, world_from_local: Pose, config: LaneConfig
) -> LaneGaps:
    """Return the gaps of each track that has one in most frames in which it is wider than a vehicle."""
    wide = boxes[boxes["width"] > config.max_vehicle_width_m]
    wide_counts = np.bincount(wide["track"])
    # The heading of an object that never moves is arbitrary.
    moving_counts = np.bincount(wide["track"], wide["moving_now"])
    wide = wide[moving_counts[wide["track"]] >= config.min_frame_count]
    gaps: LaneGaps = defaultdict(dict)
    headings = compute_local_headings(wide, world_from_local)
    for frame, track_id, heading in zip(
        wide["frame"].tolist(), wide["track"].tolist(), headings, strict=True
    ):
        labels = point_labels[frame]
        if gap := find_lane_gap(
            labels.points.compress(labels.track_ids == track_id, axis=0), heading, config
        ):
            gaps[track_id][frame] = gap
    return {
        track_id: frames
        for track_id, frames in gaps.items()
        if len(frames) >= max(config.min_frame_count, config.min_frame_fraction * wide_counts[track_id])
    }


def separate_vehicles(
    point_labels: Sequence[PointLabels],
    boxes: Records,
    gaps: LaneGaps,
    times: FloatArray,
    world_from_local: Pose,
    config: LaneConfig,
) -> Iterator[tuple[PointLabels, Records]]:
    """Yield each frame's labels and boxes, with a new track for the left vehicle of each track in `gaps`."""
    left_ids = {track_id: boxes["track"].max() + 1 + rank for rank, track_id in enumerate(gaps)}
    motion = np.concatenate(
        [
            boxes[~np.isin(boxes["track"], list(gaps))],
            *(
                _divide_boxes(
                    boxes[boxes["track"] == track_id],
                    gaps[track_id],
                    left_id,
                    times,
                    world_from_local,
                    config,
                )
                for track_id, left_id in left_ids.items()
            ),
        ]
    )
    motion = motion[np.lexsort((motion["track"], motion["frame"]))]
    old_ids, first_rows = np.unique(motion["track"], return_index=True)
    new_ids = np.zeros(old_ids[-1] + 1, np.int32)  # In order of appearance
    new_ids[old_ids[np.argsort(first_rows)]] = 1 + np.arange(len(old_ids))

    frame_starts = np.searchsorted(motion["frame"], np.arange(len(point_labels) + 1))
    for index, labels in enumerate(point_labels):
        rows, track_ids = motion[frame_starts[index] : frame_starts[index + 1]], labels.track_ids.copy()
        for track_id, left_id in left_ids.items():
            if left_id in rows["track"]:
                members = np.flatnonzero(track_ids == track_id)
                if gap := gaps[track_id].get(index):
                    members = members[gap.find_left_points(labels.points[members])]
                track_ids[members] = left_id
        rows["track"] = new_ids[rows["track"]]
        labels = labels._replace(track_ids=new_ids[track_ids])
        yield (
            labels,
            recompute_track_boxes(
                index, times[index], labels, np.sort(rows, order="track"), world_from_local
            ),
        )


def _divide_boxes(
    boxes: Records,
    gaps: dict[int, LaneGap],
    left_id: TrackId,
    times: FloatArray,
    world_from_local: Pose,
    config: LaneConfig,
) -> Records:
    """Return the IDs and the velocities of both vehicles in a track's frames. Other columns are stale.

    A run of frames without a gap shows one vehicle: that on whose side it is, next to a frame with a gap.
    """
    frames, has_gap = np.array(list(gaps)), np.isin(boxes["frame"], list(gaps))
    single = boxes[~has_gap]
    world_centres = np.column_stack([single[axis] for axis in "xyz"])
    centres = (world_centres - world_from_local[:3, 3]) @ world_from_local[:3, :3]
    runs = frames.searchsorted(single["frame"])
    for run in np.unique(runs):
        row = np.flatnonzero(runs == run)[0 if run else -1]
        if gaps[frames[max(run - 1, 0)]].find_left_points(centres[[row]])[0]:
            single["track"][runs == run] = left_id

    pairs = np.repeat(boxes[has_gap], 2)
    pairs["track"][1::2] = left_id
    positions = np.array([gap.centres for gap in gaps.values()])
    before, after = (
        np.clip(np.arange(len(frames)) + sign * config.velocity_half_window, 0, len(frames) - 1)
        for sign in (-1, 1)
    )
    durations = times[frames[after]] - times[frames[before]]
    velocities = ((positions[after] - positions[before]) / durations[:, None]).ravel()
    velocities *= pairs["moving_now"]
    pairs["vx"], pairs["vy"], pairs["vz"] = world_from_local[:3, :2] @ [velocities.real, velocities.imag]
    return np.concatenate([single, pairs])

"""Active learning: a question for each suspect of the review, about that whole object through time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from movesift.geometry.points import compute_bounds, find_rows_in_box, subsample_rows
from movesift.geometry.poses import transform_points
from movesift.geometry.voxels import (
    NEIGHBOUR_KEY_OFFSETS,
    compute_voxel_keys,
    decode_voxel_keys,
    find_voxels,
    index_voxels,
)
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, Indices, Points
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.editing.config import EditingConfig
from movesift.segmentation.editing.edit_stack import EditStack
from movesift.segmentation.editing.edits import Edit, Label, Point, Voxels
from movesift.segmentation.editing.label_store import LabelStore, PointFlag
from movesift.segmentation.editing.regions import VoxelRegion
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.review.config import DEFAULT_REVIEW_CONFIG
from movesift.segmentation.review.keyframes import (
    compute_ground_threshold,
    compute_heights,
    compute_keyframe_stride,
    estimate_frame_ground,
)
from movesift.segmentation.review.ranking import start_suspect_search
from movesift.segmentation.review.suspects import NO_POINTS, Reason, Suspect


class Question(NamedTuple):
    """One object through time, which the user is asked to label."""

    point: Point  # The centre of its row of `review.csv`, in the world frame
    radius: float  # In metres
    doubtful: int  # The number of its points, over all frames
    frame: int  # The index of the frame that has the most of them
    sample: Points  # (N, 3) a subset of them, in the world frame
    sample_frames: Indices  # (N,) the frame index of each
    reason: str
    confirmation: Voxels  # The edit that confirms their current label

    @property
    def label(self) -> Label:
        """The current label of the points."""
        return self.confirmation.current

    def answered(self, label: Label) -> Voxels:
        """Return the edit that gives the object this label, and removes it from the review."""
        return msgspec.structs.replace(self.confirmation, label=label)


class QuestionQueue:
    """The suspects of an `EditStack`. They are found once, and again only if an earlier edit is undone."""

    def __init__(self, edit_stack: EditStack) -> None:
        self._stack = edit_stack
        self._reviewed_edits: list[Edit] | None = None
        self._suspects: list[Suspect] = []

    def select_question(self, skipped: Sequence[Question]) -> Question | None:
        """Return the question on the first suspect that is not answered, corrected or in `skipped`."""
        stack = self._stack
        edits = [applied.edit for applied in stack.applied_edits]
        if self._reviewed_edits is None or edits[: len(self._reviewed_edits)] != self._reviewed_edits:
            state = stack.build_state() if edits else stack.unedited_state
            self._suspects = start_open_suspect_search(stack.scans, state, edits, stack.workers)()
            self._reviewed_edits = edits
        answers = _build_answer_regions(stack.scans, edits[len(self._reviewed_edits) :])
        skipped_keys = {(question.point, question.reason) for question in skipped}
        for suspect in self._suspects:
            if (
                suspect.reason is not Reason.MISALIGNED  # No label corrects a pose.
                and (compute_world_sphere(stack.scans, suspect)[0], suspect.reason) not in skipped_keys
                and not _is_answered(answers, suspect)
                and (question := _build_question(stack.label_store, suspect, stack.workers, stack.config))
            ):
                return question
        return None


def start_open_suspect_search(
    scans: ScanLoader, state: SegmentationState, edits: Sequence[Edit], workers: WorkerPool
) -> Callable[[], list[Suspect]]:
    """Call `start_suspect_search` on `state`, which includes `edits`. It omits what an edit answers."""
    return start_suspect_search(
        scans, state, workers, partial(_is_answered, _build_answer_regions(scans, edits))
    )


def compute_world_sphere(scans: ScanLoader, suspect: Suspect) -> tuple[Point, float]:
    """Return a suspect's centre in the world frame, and its radius in metres."""
    centre, radius = suspect.compute_sphere()
    x, y, z = transform_points(scans.profile.world_from_local, centre[None].astype(float))[0].tolist()
    return (x, y, z), radius


def _build_answer_regions(scans: ScanLoader, edits: Sequence[Edit]) -> list[VoxelRegion]:
    return [
        VoxelRegion(edit, scans.profile.world_from_local, scans.recording.times)
        for edit in edits
        if isinstance(edit, Voxels)
    ]


def _is_answered(answers: Sequence[VoxelRegion], suspect: Suspect) -> bool:
    return any(answer.contains(suspect.points, suspect.frame_indices).mean() > 0.5 for answer in answers)


def _build_question(
    label_store: LabelStore, suspect: Suspect, workers: WorkerPool, config: EditingConfig
) -> Question | None:
    """Extend a suspect from its keyframes to all frames. Return None if edits have corrected most of it."""
    scans = label_store.scans
    voxel_size = config.answer_voxel_size_cells * scans.profile.cell_size
    if suspect.track_id and not suspect.reason.is_ghost:
        points, frame_indices = _collect_track_points(label_store, suspect, workers)
    else:
        points, frame_indices = _collect_object_points(label_store, suspect, voxel_size, workers, config)
    if len(points) <= config.min_remaining_fraction * suspect.point_count:
        return None

    times = scans.recording.times
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(points, voxel_size))
    first_frames, last_frames = _compute_frame_ranges(voxel_indices, frame_indices, len(table.keys))
    voxels = np.column_stack([decode_voxel_keys(table.keys), times[first_frames], times[last_frames]])
    world_from_grid = scans.profile.world_from_local[:3] * [voxel_size, voxel_size, voxel_size, 1]
    label: Label = "static" if suspect.reason.is_ghost else "moving"
    sample_rows = subsample_rows(np.arange(len(points)), config.max_question_sample_count)
    return Question(
        *compute_world_sphere(scans, suspect),
        doubtful=len(points),
        frame=int(np.bincount(frame_indices).argmax()),
        sample=transform_points(scans.profile.world_from_local, points[sample_rows]),
        sample_frames=frame_indices[sample_rows],
        reason=suspect.reason.value,
        confirmation=Voxels(cast(Any, world_from_grid), cast(Any, voxels), label, label),
    )


def _collect_track_points(
    label_store: LabelStore, suspect: Suspect, workers: WorkerPool
) -> tuple[Points, Indices]:
    def select_points(frame_index: int) -> Points:
        points, flags, track_ids = label_store[frame_index]
        is_editable = flags & (PointFlag.MOVING | PointFlag.LOCKED).value == PointFlag.MOVING.value
        return points.compress(is_editable & (track_ids == suspect.track_id), axis=0)

    frames = _pad_frame_range(suspect, DEFAULT_REVIEW_CONFIG.max_keyframe_count, len(label_store))
    return _concatenate_frames(frames, list(workers.map_frames("Question", select_points, frames)))


def _collect_object_points(
    label_store: LabelStore,
    suspect: Suspect,
    voxel_size: float,
    workers: WorkerPool,
    config: EditingConfig,
) -> tuple[Points, Indices]:
    """The object is what lies near a sample in space and time, except the ground and the background.

    A voxel is background if it is also occupied while the object is elsewhere.
    """
    scans, is_ghost = label_store.scans, suspect.reason.is_ghost
    cell_size = scans.profile.cell_size
    stride = compute_keyframe_stride(scans.recording, DEFAULT_REVIEW_CONFIG)
    reach_cells = (
        config.vacated_reach_cells if suspect.reason is Reason.VACATED else config.object_reach_cells
    )
    reach = reach_cells * cell_size
    keys = (compute_voxel_keys(suspect.points, reach)[:, None] + NEIGHBOUR_KEY_OFFSETS).ravel()
    neighbourhood, voxel_indices, _ = index_voxels(keys)
    sample_frames = suspect.frame_indices.repeat(len(NEIGHBOUR_KEY_OFFSETS))
    first_frames, last_frames = _compute_frame_ranges(voxel_indices, sample_frames, len(neighbourhood.keys))
    min_corner, max_corner = compute_bounds(suspect.points)
    expected_flags = 0 if is_ghost else PointFlag.MOVING.value
    tested_flags = (PointFlag.MOVING | PointFlag.LOCKED | PointFlag.OUTLIER).value

    def select_points(frame_index: int) -> Points:
        points, flags, track_ids = label_store[frame_index]
        rows = find_rows_in_box(points, min_corner - 2 * reach, max_corner + 2 * reach)
        rows = rows[(flags.take(rows) & tested_flags == expected_flags) & (is_ghost | (track_ids[rows] == 0))]
        points = points.take(rows, axis=0)
        return points.compress(find_voxels(neighbourhood, compute_voxel_keys(points, reach)) >= 0, axis=0)

    frames = _pad_frame_range(suspect, config.background_keyframe_count * stride, len(label_store))
    points, frame_indices = _concatenate_frames(
        frames, list(workers.map_frames("Question", select_points, frames))
    )
    middle_frame = int(np.median(suspect.frame_indices))
    ground = estimate_frame_ground(scans, middle_frame, label_store[middle_frame].points)
    threshold = compute_ground_threshold(scans.profile, DEFAULT_REVIEW_CONFIG)
    is_member: BoolArray = compute_heights(ground, points) > threshold
    if not is_ghost:
        is_member ^= bool(np.median(compute_heights(ground, suspect.points)) <= threshold)
    else:
        if suspect.reason is Reason.REMAINDER:
            is_member = compute_heights(ground, points) > config.remainder_height_ratio * threshold
        voxel_indices = find_voxels(neighbourhood, compute_voxel_keys(points, reach))
        padding = config.concurrency_keyframe_count * stride
        is_concurrent = (frame_indices > first_frames[voxel_indices] - padding) & (
            frame_indices < last_frames[voxel_indices] + padding
        )
        is_member &= is_concurrent
        for offset in (0, 0.5):  # A second, shifted grid finds the surfaces on a boundary of the first.
            shifted = points + np.float32(offset * cell_size)
            voxel_indices = index_voxels(compute_voxel_keys(shifted, cell_size))[1]
            background_fractions = np.bincount(voxel_indices, ~is_concurrent) / np.bincount(voxel_indices)
            is_member &= background_fractions[voxel_indices] < config.max_background_fraction

    # The answer selects whole voxels, so they decide. Those of the samples are always on the object.
    table, voxel_indices, _ = index_voxels(compute_voxel_keys(points, voxel_size))
    member_fractions = np.bincount(voxel_indices, is_member) / np.bincount(voxel_indices)
    sample_voxels = find_voxels(table, compute_voxel_keys(suspect.points, voxel_size))
    member_fractions[sample_voxels[sample_voxels >= 0]] = 1
    is_member = member_fractions[voxel_indices] > 0.5
    return points[is_member], frame_indices[is_member]


def _pad_frame_range(suspect: Suspect, padding: int, frame_count: int) -> range:
    first_frame, last_frame = suspect.frame_range
    return range(max(first_frame - padding, 0), min(last_frame + padding + 1, frame_count))


def _concatenate_frames(frames: range, points_by_frame: list[Points]) -> tuple[Points, Indices]:
    return np.concatenate([NO_POINTS, *points_by_frame]), np.repeat(frames, list(map(len, points_by_frame)))


def _compute_frame_ranges(groups: Indices, frame_indices: Indices, count: int) -> tuple[Indices, Indices]:
    first_frames, last_frames = np.full(count, frame_indices.max()), np.zeros(count, int)
    np.minimum.at(first_frames, groups, frame_indices)
    np.maximum.at(last_frames, groups, frame_indices)
    return first_frames, last_frames

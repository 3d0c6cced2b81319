"""A segmentation with a stack of edits. An edit overrides every label that it selects, and no other."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose, rotate_vectors, transform_points
from movesift.preprocessing.downsampling import Layer
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import BoolArray, Indices, Records, TrackId
from movesift.runtime.executors import WorkerPool
from movesift.runtime.spill import SpillList
from movesift.segmentation.classifier.decision_function import DecisionFunction
from movesift.segmentation.editing.config import DEFAULT_EDITING_CONFIG, EditingConfig
from movesift.segmentation.editing.deformation import (
    SurfacePatch,
    deform_decision_function,
    extract_surface_patch,
)
from movesift.segmentation.editing.edits import (
    Answer,
    Bend,
    Box,
    Brush,
    DeleteTrack,
    Edit,
    Flip,
    Label,
    Lasso,
    MergeTracks,
    Point,
    RegionEdit,
    RegionLabel,
    SplitTrack,
    Voxels,
)
from movesift.segmentation.editing.label_store import (
    EditableFrame,
    LabelChange,
    LabelStore,
    PointFlag,
    find_relabelled_rows,
    has_flag,
)
from movesift.segmentation.editing.regions import (
    UNBOUNDED_REGION,
    VoxelRegion,
    build_edit_region,
)
from movesift.segmentation.editing.retraining import retrain_on_relabelled_points
from movesift.segmentation.editing.selection import Selection, is_in_voxels, is_uncertain
from movesift.segmentation.editing.track_assignment import Stroke, assign_stroke_tracks, join_nearest_tracks
from movesift.segmentation.editing.track_boxes import compute_edited_boxes, estimate_missing_velocities
from movesift.segmentation.pipeline import SegmentationState

_UNMATCHED_TRACK_ID = -1  # No point has this ID.

type _LabellingEdit = Brush | Box | Lasso | Flip | Answer | Voxels | DeleteTrack


class AppliedEdit(NamedTuple):
    """An entry of the stack."""

    edit: Edit
    changed_count: int  # The points whose label it changed
    undo_changes: list[LabelChange]
    decision_function: DecisionFunction  # After the edit
    label: RegionLabel | None = None  # The label that it gave, or None if it changed only track IDs
    new_track_ids: tuple[TrackId, ...] = ()


class BendPlan(NamedTuple):
    """What a bend would do."""

    decision_function: DecisionFunction
    label: Label
    changes: list[LabelChange]


class _CachedPatch(NamedTuple):
    decision_function: DecisionFunction
    sphere: tuple[Point, float]
    patch: SurfacePatch | None


class EditStack:
    """The current labels, tracks and decision function of an edited segmentation."""

    def __init__(
        self,
        scans: ScanLoader,
        unedited_state: SegmentationState,
        workers: WorkerPool,
        config: EditingConfig = DEFAULT_EDITING_CONFIG,
    ) -> None:
        self.scans = scans
        self.unedited_state = unedited_state
        self.workers = workers
        self.config = config
        self.label_store = LabelStore(scans, unedited_state, config)
        self.applied_edits: list[AppliedEdit] = []
        self._cached_patch: _CachedPatch | None = None
        self._cached_plan: tuple[Bend, BendPlan | None] | None = None
        self._max_unedited_track_id = int(unedited_state.boxes["track"].max(initial=0))

    @property
    def decision_function(self) -> DecisionFunction:
        """The decision function after all edits."""
        return (self.applied_edits[-1] if self.applied_edits else self.unedited_state).decision_function

    def apply_edit(self, edit: Edit) -> AppliedEdit:
        """Apply an edit and push it on the stack. If it raises MovesiftError, nothing has changed."""
        match edit:
            case Bend():
                applied_edit = self._apply_bend(edit)
            case SplitTrack() | MergeTracks():
                applied_edit = self._apply_renumbering(edit)
            case _:
                applied_edit = self._apply_labelling(edit)
        self._cached_plan = None
        self.applied_edits.append(applied_edit)
        return applied_edit

    def undo_edit(self) -> AppliedEdit:
        """Revert the last edit, and return it."""
        self._cached_plan = None
        for inverse in reversed(self.applied_edits[-1].undo_changes):
            self.label_store.pop_change(inverse)
        return self.applied_edits.pop()

    def get_surface_patch(self, point: Point, radius: float) -> SurfacePatch | None:
        """Return the surface around a point of the world frame, or None if none is within `radius` metres.

        The last patch is cached, because a drag is previewed before it is applied.
        """
        function, profile, cached = self.decision_function, self.scans.profile, self._cached_patch
        if cached is None or cached.decision_function is not function or cached.sphere != (point, radius):
            centre = transform_points(invert_pose(profile.world_from_local), np.array([point]))[0]
            patch = extract_surface_patch(
                function, centre, radius, profile.cell_size, self.workers, self.config
            )
            self._cached_patch = cached = _CachedPatch(function, (point, radius), patch)
        return cached.patch

    def plan_bend(self, edit: Bend) -> BendPlan | None:
        """Return the effect of a bend without applying it, or None if no surface is within its radius.

        The last plan is cached, because a drag is previewed before it is applied.
        """
        if self._cached_plan and self._cached_plan[0] == edit:
            return self._cached_plan[1]
        plan = None
        if patch := self.get_surface_patch(edit.point, edit.radius):
            profile = self.scans.profile
            shift = rotate_vectors(invert_pose(profile.world_from_local), np.array([edit.shift]))[0]
            function, region = deform_decision_function(
                self.decision_function, patch, shift, profile.cell_size
            )
            label: Label = "moving" if patch.is_outward_shift(shift) else "static"
            plan = BendPlan(function, label, self._compute_changes(edit, Selection(label, region)))
        self._cached_plan = edit, plan
        return plan

    def find_track(self, point: Point, time: float) -> TrackId:
        """Return the track at a point of the world frame, or -1, as after a rerun that labels it static."""
        profile = self.scans.profile
        frame = self.label_store[self._find_frame(time)]
        tracked_rows = np.flatnonzero(frame.track_ids)
        world_points = transform_points(profile.world_from_local, frame.points[tracked_rows])
        distances = np.linalg.norm(world_points - point, axis=1)
        if distances.min(initial=np.inf) < self.config.max_flip_distance_cells * profile.cell_size:
            return int(frame.track_ids[tracked_rows[distances.argmin()]])
        return _UNMATCHED_TRACK_ID

    def compute_frame_boxes(self, frame_index: int) -> Records:
        """Return a frame's current rows of the track table. A velocity that needs other frames is NaN."""
        all_boxes = self.unedited_state.boxes
        boxes = all_boxes[slice(*np.searchsorted(all_boxes["frame"], [frame_index, frame_index + 1]))]
        if not self.label_store.is_changed(frame_index):
            return boxes
        time = self.scans.recording.times[frame_index]
        labels = self.label_store.get_point_labels(frame_index)
        unedited_labels = self.unedited_state.point_labels[frame_index]
        world_from_local = self.scans.profile.world_from_local
        return compute_edited_boxes(frame_index, time, labels, unedited_labels, boxes, world_from_local)

    def build_state(self) -> SegmentationState:
        """Return a snapshot of the segmentation with all edits applied."""
        profile = self.scans.profile
        frame_indices = range(len(self.label_store))
        labels = SpillList(
            self.workers.map_frames("Labels", self.label_store.get_point_labels, frame_indices)
        )
        boxes = np.concatenate(
            list(self.workers.map_frames("Tracks", self.compute_frame_boxes, frame_indices))
        )
        estimate_missing_velocities(boxes, profile.cell_size, self.config)
        return SegmentationState(profile, self.decision_function, labels.get_items(), boxes)

    def _apply_bend(self, edit: Bend) -> AppliedEdit:
        """Deform the surface first; the labels follow it."""
        if (plan := self.plan_bend(edit)) is None:
            return AppliedEdit(edit, 0, [], self.decision_function)
        applied_edit, _ = self._push_changes(edit, plan.label, plan.changes)
        return applied_edit._replace(decision_function=plan.decision_function)

    def _apply_labelling(self, edit: _LabellingEdit) -> AppliedEdit:
        """Change the labels first; the surface follows them."""
        selection = self._build_selection(edit)
        applied_edit, relabelled_rows = self._push_changes(
            edit, selection.label, self._compute_changes(edit, selection)
        )
        is_moving = selection.label == "moving"
        # The decision function is independent of time, so it is not trained on temporarily static points.
        if not is_moving and edit.times:
            return applied_edit
        function = retrain_on_relabelled_points(
            self.decision_function, self.label_store, relabelled_rows, is_moving, self.config
        )
        return applied_edit._replace(decision_function=function)

    def _apply_renumbering(self, edit: SplitTrack | MergeTracks) -> AppliedEdit:
        track_id = self.find_track(edit.point, edit.time)
        times, (first_time, last_time) = self.scans.recording.times, edit.times or (-np.inf, np.inf)
        if isinstance(edit, SplitTrack):
            old_id, new_id = track_id, self._get_next_track_id()
            first_time = max(first_time, times[self._find_frame(edit.time)])
        else:
            old_id, new_id = self.find_track(edit.other_point, edit.other_time), track_id
        undo_changes = []
        if _UNMATCHED_TRACK_ID not in (old_id, new_id) and old_id != new_id:
            undo_changes = self._renumber_track(old_id, new_id, (first_time, last_time))
        new_track_ids = (new_id,) if undo_changes and isinstance(edit, SplitTrack) else ()
        changed_count = sum(len(change.rows) for change in undo_changes)
        return AppliedEdit(edit, changed_count, undo_changes, self.decision_function, None, new_track_ids)

    def _renumber_track(
        self, old_id: TrackId, new_id: TrackId, time_range: tuple[float, float] = (-np.inf, np.inf)
    ) -> list[LabelChange]:
        """Return the inverse changes."""
        times = self.scans.recording.times
        frame_indices = [
            i for i in self._list_track_frames(old_id) if time_range[0] <= times[i] <= time_range[1]
        ]

        def compute_change(frame_index: int) -> LabelChange:
            frame = self.label_store[frame_index]
            rows = np.flatnonzero(frame.track_ids == old_id)
            return LabelChange(frame_index, rows, frame.flags[rows], np.full(len(rows), new_id, np.int32))

        changes = list(self.workers.map_frames("Edit", compute_change, frame_indices))
        return [self.label_store.push_change(change) for change in changes if len(change.rows)]

    def _list_track_frames(self, track_id: TrackId) -> list[int]:
        """Return a superset of the frames of a track, so that a long recording is not loaded whole."""
        boxes = self.unedited_state.boxes
        return sorted(
            {*boxes["frame"][boxes["track"] == track_id].tolist(), *self.label_store.list_changed_frames()}
        )

    def _find_frame(self, time: float) -> int:
        return int(np.abs(self.scans.recording.times - time).argmin())

    def _get_next_track_id(self) -> TrackId:
        used_ids = (track_id for applied in self.applied_edits for track_id in applied.new_track_ids)
        return max(used_ids, default=self._max_unedited_track_id) + 1

    def _get_separate_track_id(self) -> TrackId:
        """Saved labels depend on this numbering, which is by the edit's position in the stack."""
        return max(self._max_unedited_track_id + len(self.applied_edits) + 1, self._get_next_track_id())

    def _build_selection(self, edit: _LabellingEdit) -> Selection:
        world_from_local, times = self.scans.profile.world_from_local, self.scans.recording.times
        if isinstance(edit, Flip | DeleteTrack):
            track_id = self.find_track(edit.point, edit.time)
            track_times = times[self._list_track_frames(track_id)].tolist()
            return Selection(
                edit.label if isinstance(edit, Flip) else "static",
                UNBOUNDED_REGION,
                (),
                (min(track_times, default=np.inf), max(track_times, default=-np.inf)),
                track_id,
            )
        if isinstance(edit, Voxels):
            voxels = VoxelRegion(edit, world_from_local, times)
            row_filter = partial(is_in_voxels, voxels, edit.current)
            return Selection(edit.label, voxels.bounds, (row_filter,), voxels.time_range)
        region = build_edit_region(edit, world_from_local, self.config)
        if isinstance(edit, Answer):
            return Selection(edit.label, region, (is_uncertain,))
        return Selection(edit.label, region, (self._is_above_ground,) if edit.spare_ground else ())

    @cached_property
    def _scans_with_ground(self) -> ScanLoader:
        return self.scans.with_shared_ground()

    def _is_above_ground(self, frame_index: int, _: EditableFrame, rows: Indices) -> BoolArray:
        samples = self._scans_with_ground.get_samples(frame_index)
        return (samples.layers != Layer.GROUND).take(samples.sample_indices.take(rows))

    def _compute_changes(self, edit: Edit, selection: Selection) -> list[LabelChange]:
        """All changes are computed before the first is applied, so that a failure changes no label."""
        times, region = self.scans.recording.times, selection.region
        is_in_range = np.ones(len(times), bool)
        for first_time, last_time in filter(None, (edit.times, selection.time_range)):
            is_in_range &= (times >= first_time) & (times <= last_time)
        frame_indices = [
            index
            for index in np.flatnonzero(is_in_range).tolist()
            if self.label_store.is_possibly_in_box(index, region.min_corner, region.max_corner)
        ]
        changes = self.workers.map_frames(
            "Edit", partial(self._compute_change, edit, selection), frame_indices
        )
        return list(filter(None, changes))

    def _compute_change(self, edit: Edit, selection: Selection, frame_index: int) -> LabelChange | None:
        frame, region = self.label_store[frame_index], selection.region
        if selection.track_id is None:
            rows = region.find_candidate_rows(frame.points)
        else:
            rows = np.flatnonzero(frame.track_ids == selection.track_id)
        if not len(rows):
            return None
        for row_filter in selection.row_filters:
            rows = rows[row_filter(frame_index, frame, rows)]
        rows = rows[region.contains(frame.points.take(rows, axis=0))]

        old_flags, track_ids = frame.flags.take(rows), frame.track_ids.take(rows)
        is_locked = has_flag(old_flags, PointFlag.LOCKED)
        if selection.label == "keep":
            new_flags = old_flags | PointFlag.LOCKED.value
        else:
            label_flags = np.uint8(PointFlag.MOVING if selection.label == "moving" else 0)
            new_flags = np.where(is_locked, old_flags, label_flags)
        is_changed = new_flags != old_flags
        if isinstance(edit, DeleteTrack):
            is_changed, track_ids = ~is_locked, np.zeros_like(track_ids)
        elif selection.label == "moving" and not _has_separate_track(edit):
            is_changed |= ~is_locked & (track_ids == 0)  # `_assign_tracks` gives them one.
        if not is_changed.any():
            return None
        rows, track_ids = rows[is_changed], track_ids[is_changed]
        if selection.label == "moving" and _has_separate_track(edit):
            reach = self.decision_function.config.kernel_radius_cells * self.scans.profile.cell_size
            join_nearest_tracks(frame, frame.points[rows], np.flatnonzero(track_ids == 0), reach, track_ids)
            track_ids[track_ids == 0] = self._get_separate_track_id()
        return LabelChange(frame_index, rows, new_flags[is_changed], track_ids)

    def _push_changes(
        self, edit: Edit, label: RegionLabel, changes: list[LabelChange]
    ) -> tuple[AppliedEdit, dict[int, Indices]]:
        """Also return, by frame index, the rows that switched between moving and static."""
        undo_changes, relabelled_rows = [], {}
        for change in changes:
            undo_changes.append(self.label_store.push_change(change))
            relabelled_rows[change.frame_index] = find_relabelled_rows(change, undo_changes[-1].flags)
        changed_count = sum(map(len, relabelled_rows.values()))
        applied_edit = AppliedEdit(edit, changed_count, undo_changes, self.decision_function, label)
        if label == "moving" and _has_separate_track(edit):
            applied_edit = applied_edit._replace(new_track_ids=(self._get_separate_track_id(),))
        elif label == "moving":
            applied_edit = self._assign_tracks(applied_edit, changes)
        return applied_edit, relabelled_rows

    def _assign_tracks(self, applied_edit: AppliedEdit, changes: list[LabelChange]) -> AppliedEdit:
        """A point that had a track before it was made static has rejoined that one."""
        edit = applied_edit.edit
        rows_by_frame = {
            change.frame_index: rows for change in changes if len(rows := change.rows[change.track_ids == 0])
        }
        if not rows_by_frame:
            return applied_edit
        viewpoint = None
        if isinstance(edit, Lasso):
            viewpoint = transform_points(
                invert_pose(self.scans.profile.world_from_local), np.array([edit.eye])
            )[0]
        stroke_track_ids = {
            track_id for applied in self.applied_edits if applied.label for track_id in applied.new_track_ids
        }
        stroke = Stroke(rows_by_frame, viewpoint, is_one_object=isinstance(edit, Voxels))
        assignment = assign_stroke_tracks(
            self.label_store, stroke, self._get_next_track_id(), stroke_track_ids, self.config
        )
        undo_changes = list(applied_edit.undo_changes)
        for frame_index, rows in rows_by_frame.items():
            flags = self.label_store[frame_index].flags[rows]
            change = LabelChange(frame_index, rows, flags, assignment.track_ids_by_frame[frame_index])
            undo_changes.append(self.label_store.push_change(change))
        for old_id, new_id in assignment.merged_track_ids.items():
            undo_changes += self._renumber_track(old_id, new_id)
        return applied_edit._replace(undo_changes=undo_changes, new_track_ids=tuple(assignment.new_track_ids))


def _has_separate_track(edit: Edit) -> bool:
    return isinstance(edit, RegionEdit) and edit.separate_track

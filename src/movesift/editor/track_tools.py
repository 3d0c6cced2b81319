"""The tools that edit a whole track, each with a click on one of its points."""

from collections.abc import Callable
from typing import Any, NamedTuple

from movesift.editor.picking import ScreenPosition, ViewCamera
from movesift.editor.viewer import Viewer
from movesift.geometry.poses import transform_points
from movesift.runtime.arrays import TrackId
from movesift.runtime.errors import MovesiftError
from movesift.segmentation.editing.edit_stack import EditStack
from movesift.segmentation.editing.edits import DeleteTrack, Edit, Flip, MergeTracks, SplitTrack

type TimeRange = tuple[float, float] | None


class _TrackClick(NamedTuple):
    point: Any  # (3,) in the world frame, which the edits accept in place of a tuple
    time: float
    track_id: TrackId
    is_moving: bool


class TrackTools:
    """Each handler takes a click, and the times that its edit applies to."""

    def __init__(self, viewer: Viewer, edit_stack: EditStack, apply_edit: Callable[[Edit], None]) -> None:
        self._viewer = viewer
        self._edit_stack = edit_stack
        self._apply_edit = apply_edit
        self._merge_target: _TrackClick | None = None

    def cancel_merge(self) -> None:
        """Forget the first click of a merge."""
        self._merge_target = None

    def flip_track(self, camera: ViewCamera, position: ScreenPosition, times: TimeRange) -> None:
        """Make a moving track static, or restore it."""
        click = self._pick_track(camera, position)
        self._apply_edit(
            Flip(click.point, click.time, "static" if click.is_moving else "moving", times=times)
        )

    def delete_track(self, camera: ViewCamera, position: ScreenPosition, times: TimeRange) -> None:
        """Make a track static, and remove its ID."""
        click = self._pick_track(camera, position)
        self._apply_edit(DeleteTrack(click.point, click.time, times=times))

    def split_track(self, camera: ViewCamera, position: ScreenPosition, times: TimeRange) -> None:
        """Start a new track at the frame of the clicked point."""
        click = self._pick_track(camera, position)
        self._apply_edit(SplitTrack(click.point, click.time, times=times))

    def merge_tracks(self, camera: ViewCamera, position: ScreenPosition, times: TimeRange) -> None:
        """The first click selects the track that remains, and the second the one that joins it."""
        click, target = self._pick_track(camera, position), self._merge_target
        if target is None or target.track_id == click.track_id:
            self._merge_target = click
            self._viewer.set_status(f"Click the track to merge into track {click.track_id}.")
        else:
            self._merge_target = None
            self._apply_edit(MergeTracks(target.point, target.time, click.point, click.time, times=times))

    def _pick_track(self, camera: ViewCamera, position: ScreenPosition) -> _TrackClick:
        if (index := self._viewer.pick_displayed_point(camera, position)) is None:
            raise MovesiftError("There is no point under that click.")
        displayed, scans = self._viewer.displayed_points, self._edit_stack.scans
        point, frame_index = displayed.points[index], int(displayed.frame_indices[index])
        frame = self._edit_stack.label_store[frame_index]
        if not (track_id := int(frame.track_ids[(frame.points == point).all(axis=1)].max())):
            raise MovesiftError("That point has no track. Use the brush or the lasso.")
        return _TrackClick(
            transform_points(scans.profile.world_from_local, point[None])[0],
            float(scans.recording.times[frame_index]),
            track_id,
            bool(displayed.is_moving[index]),
        )

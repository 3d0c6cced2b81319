"""The page of a result of `segment`: view it, edit it, answer active-learning questions, and save."""

from collections.abc import Callable
from enum import StrEnum
from html import escape
from typing import Any

import numpy as np
import viser

from movesift.api.editor import Editor
from movesift.editor import colours
from movesift.editor.config import EditorConfig
from movesift.editor.question_panel import QuestionPanel
from movesift.editor.server import LoopbackServer
from movesift.editor.shapes import SurfaceView, add_lines, compute_box_edges
from movesift.editor.tools import Tool, ToolPanel
from movesift.editor.track_view import TrackView
from movesift.editor.viewer import FrameMode, Viewer
from movesift.runtime.arrays import BoolArray, Indices, IntArray, Points, Vector
from movesift.runtime.executors import ProgressCallback
from movesift.segmentation.editing.edit_stack import AppliedEdit
from movesift.segmentation.editing.edits import Edit, Voxels, get_edit_name
from movesift.segmentation.editing.label_store import PointFlag, has_flag

_MAX_LISTED_EDITS = 5
_EDIT_TAB = "Edit"
_LEGEND = [
    ("moving, without a track", colours.UNTRACKED_COLOUR),
    ("static", colours.STATIC_COLOUR),
    ("locked", colours.LOCKED_COLOUR),
    ("outlier", colours.OUTLIER_COLOUR),
    ("surface", colours.SURFACE_COLOUR),
]


class _HistoryButton(StrEnum):
    UNDO = "Undo"
    REDO = "Redo"


class SegmentPage:
    """A `Page`, and its viewer's `CloudSource`. The scene is in the local frame."""

    def __init__(self, server: LoopbackServer, editor: Editor, config: EditorConfig) -> None:
        self.editor = editor
        self._edit_stack = stack = editor.edit_stack
        self.viewer = viewer = Viewer(server, self, stack.workers, stack.scans.recording, config, [_EDIT_TAB])
        self._surface = SurfaceView(server.scene, stack.workers, stack.scans.profile.cell_size)

        gui = server.gui
        with viewer.display_tab:
            self._surface_checkbox = gui.add_checkbox("Decision surface", False)
            self._boxes_checkbox = gui.add_checkbox("Track boxes", True, hint="Only for a single frame")
            self._numbers_checkbox = gui.add_checkbox("Track numbers", True)
            gui.add_html(colours.render_legend(_LEGEND))
        with viewer.tabs[_EDIT_TAB]:
            self.questions = QuestionPanel(viewer, editor, self.apply_edit, self._toggle_tools)
            self._tool_folder = gui.add_folder("Tools")
            with self._tool_folder:
                self.tools = ToolPanel(viewer, editor, self._surface, self.apply_edit)
            history_buttons = gui.add_button_group("Last edit", list(map(str, _HistoryButton)))
            self._save_button = self._add_button("Save", self._save_with_status)
            self.track_view = TrackView(viewer)
            self._edit_list = gui.add_html("")

        history_buttons.on_click(viewer.make_handler(self._navigate_history))
        undo_command = gui.add_command("Undo", hotkey="Z", modifier="cmd/ctrl")
        undo_command.on_trigger(viewer.make_handler(self._navigate_history, _HistoryButton.UNDO))
        redo_command = gui.add_command("Redo", hotkey="Z", modifier="cmd/ctrl+shift")
        redo_command.on_trigger(viewer.make_handler(self._navigate_history, _HistoryButton.REDO))
        for control in (
            self._surface_checkbox,
            self._boxes_checkbox,
            self._numbers_checkbox,
            self.tools.tool_dropdown,
        ):
            control.on_update(viewer.make_handler(self._draw_shapes))
        viewer.on_redraw = self._draw_shapes
        viewer.submit_task(self._refresh_page, f"{len(self):,} frames, {len(editor.edits)} edits.")

    def __len__(self) -> int:
        return len(self._edit_stack.label_store)

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether the saved labels lack any edit."""
        return not self.editor.is_saved

    def save_edits(self, progress: ProgressCallback | None) -> None:
        """Rewrite the result directory with the edits applied."""
        self.editor.save(progress=progress)

    def get_cloud(self, index: int) -> tuple[Points, BoolArray]:
        """Return a frame's valid points, and which of them are not static."""
        points, flags, _ = self._edit_stack.label_store[index]
        return points, has_flag(flags, PointFlag.MOVING | PointFlag.OUTLIER)

    def get_sensor_position(self, index: int) -> Vector | None:
        """Return the sensor's position for a frame, or None if it is unknown."""
        scans = self._edit_stack.scans
        return scans.get_sensor_position(index) if scans.angular_grids else None

    def colour_points(self, index: int, rows: Indices, point_colours: colours.PointColours) -> IntArray:
        """Colour the moving, the spurious and the locked points, and return the track IDs."""
        frame = self._edit_stack.label_store[index]
        flags = frame.flags.take(rows)
        moving = np.flatnonzero(has_flag(flags, PointFlag.MOVING))
        track_ids = np.zeros(len(rows), np.int32)
        track_ids[moving] = frame.track_ids.take(rows[moving])
        colours.tint_objects(point_colours, moving, track_ids[moving])
        point_colours[np.flatnonzero(has_flag(flags, PointFlag.OUTLIER))] = colours.OUTLIER_COLOUR
        point_colours[np.flatnonzero(has_flag(flags, PointFlag.LOCKED))] = colours.LOCKED_COLOUR
        return track_ids

    def apply_edit(self, edit: Edit) -> None:
        """Apply an edit, and update the page. One without an effect is discarded, unless it is an answer."""
        edit_count = len(self._edit_stack.applied_edits)
        self.editor.apply(edit, discard_if_empty=not isinstance(edit, Voxels))
        if len(self._edit_stack.applied_edits) == edit_count:
            self.viewer.set_status("No label would change, so that is not an edit.")
        else:
            self._refresh_page(f"{_describe_edit(self._edit_stack.applied_edits[-1])}.")

    def _toggle_tools(self, is_question_open: bool) -> None:
        """The tools give way to a question, so that the panel fits a small screen."""
        self._tool_folder.visible = not is_question_open
        if is_question_open:
            dropdown: Any = self.tools.tool_dropdown
            dropdown.value = Tool.NAVIGATE.value

    def _add_button(self, label: str, task: Callable[[], None]) -> viser.GuiButtonHandle:
        button = self.viewer.server.gui.add_button(label)
        button.on_click(self.viewer.make_handler(task))
        return button

    def _refresh_page(self, status: str) -> None:
        self._refresh_panel(status)
        self.viewer.redraw_points(resample=False)

    def _refresh_panel(self, status: str) -> None:
        descriptions = map(_describe_edit, self._edit_stack.applied_edits)
        lines = [f"{number}. {escape(text)}" for number, text in enumerate(descriptions, start=1)]
        self._save_button.disabled = is_saved = self.editor.is_saved
        header = "All edits are saved." if is_saved else "Edits are in edits.json. Save rewrites the labels."
        latest_lines = reversed(lines[-_MAX_LISTED_EDITS:])
        self._edit_list.content = colours.render_paragraph("<br>".join([f"<i>{header}</i>", *latest_lines]))
        self.viewer.set_status(status)

    def _draw_shapes(self) -> None:
        stack = self._edit_stack
        if self._is_surface_shown:
            # Meshing is slower than the edit, so it is a task of its own, after the labels have been sent.
            self.viewer.submit_task(self._draw_surface)
        else:
            self._surface.hide_surface()

        is_single_frame = self.viewer.frame_mode is FrameMode.SINGLE
        self._boxes_checkbox.disabled = not is_single_frame
        if self._boxes_checkbox.value and is_single_frame:
            boxes = stack.compute_frame_boxes(self.viewer.frame_index)
        else:
            boxes = stack.unedited_state.boxes[:0]
        edges = compute_box_edges(boxes, stack.scans.profile.world_from_local)
        add_lines(self.viewer.server.scene, "/boxes", edges, colours.LINE_COLOUR)
        self.track_view.draw_numbers(is_visible=self._numbers_checkbox.value)
        self.questions.draw_object()

    def _draw_surface(self) -> None:
        if self._is_surface_shown:
            self._surface.show_surface(self._edit_stack.decision_function)

    @property
    def _is_surface_shown(self) -> bool:
        return self._surface_checkbox.value or self.tools.tool is Tool.BEND

    def _navigate_history(self, button_label: str) -> None:
        if _HistoryButton(button_label) is _HistoryButton.REDO:
            is_done = self.editor.redo()
            self._refresh_page("Redone." if is_done else "There is nothing to redo.")
            self.questions.follow_redo()
        elif self.editor.undo():
            self._refresh_page("Undone.")
            self.questions.follow_undo(self.editor.undone[-1])
        else:
            self.viewer.set_status("There is nothing to undo.")

    def _save_with_status(self) -> None:
        def report_progress(stage: str, completed_count: int, _: int) -> None:
            if completed_count == 1:
                self.viewer.set_status(f"Saving: {stage.lower()}")

        self.save_edits(report_progress)
        self._refresh_panel("Saved.")


def _describe_edit(applied: AppliedEdit) -> str:
    """Return the edit's name, and which way it changed the points."""
    edit, points = applied.edit, f"{applied.changed_count:,} points"
    match applied.label:
        case "keep":
            effect = f"{sum(len(change.rows) for change in applied.undo_changes):,} points locked"
        case None:
            effect = f"{points} changed track"
        case _ if isinstance(edit, Voxels) and edit.label == edit.current:
            effect = f"confirmed as {edit.label}"
        case _:
            effect = f"{points} from {'static' if applied.label == 'moving' else 'moving'} to {applied.label}"
    return f"{get_edit_name(edit).capitalize()}: {effect}"

"""The review in the page: one question at a time, about a highlighted object."""

from collections.abc import Callable
from enum import StrEnum
from html import escape

from movesift.api.editor import Editor
from movesift.editor import colours
from movesift.editor.browser_script import ignore_double_clicks
from movesift.editor.viewer import FrameMode, Viewer
from movesift.geometry.poses import invert_pose, transform_points_f32
from movesift.runtime.arrays import Points
from movesift.segmentation.editing.active_learning import Question
from movesift.segmentation.editing.edits import Edit, Voxels

_OVERLAY_NAME = "question"
_CAMERA_DISTANCE_RADII = 3.5
_MIN_CAMERA_DISTANCE_CELLS = 60  # So that a small object is seen in its surroundings


class _Button(StrEnum):
    MOVING = "Moving"
    STATIC = "Static"
    SKIP = "Skip"
    CLOSE = "Close"


class QuestionPanel:
    """The controls of the review.

    Attributes:
        question: The open question, or None.
    """

    def __init__(
        self,
        viewer: Viewer,
        editor: Editor,
        apply_edit: Callable[[Edit], None],
        on_toggle: Callable[[bool], None],
    ) -> None:
        """`on_toggle` is called with whether a question is open."""
        self.question: Question | None = None
        self._viewer = viewer
        self._editor = editor
        self._apply_edit = apply_edit
        self._on_toggle = on_toggle
        self._skipped: list[Question] = []
        self._answered: list[Question] = []

        gui = viewer.server.gui
        self._start_button = gui.add_button("Review suspects")
        self._start_button.on_click(viewer.make_handler(self._start_review))
        self._prompt = gui.add_html("")
        self._buttons = gui.add_button_group("Answer", list(map(str, _Button)), visible=False)
        self._buttons.on_click(viewer.make_handler(self._handle_button))
        ignore_double_clicks(viewer.server, [_Button.MOVING, _Button.STATIC, _Button.SKIP])

    def draw_object(self, camera_distance: float | None = None) -> None:
        """Highlight the open question's points in the displayed frames, so that playback shows any motion."""
        if question := self.question:
            points = question.sample
            if self._viewer.frame_mode is FrameMode.SINGLE:
                points = points[question.sample_frames == self._viewer.frame_index]
            points = self._transform_to_local(points)
            self._viewer.draw_overlay_points(_OVERLAY_NAME, points, colours.SELECTION_COLOUR, camera_distance)

    def follow_undo(self, undone_edit: Edit) -> None:
        """Return to the question that an undone edit answered."""
        if isinstance(undone_edit, Voxels):
            confirmation = undone_edit.voxels
            matches = (old for old in reversed(self._answered) if old.confirmation.voxels == confirmation)
            self._show_question(next(matches, None) or self._editor.question())
        else:
            self.follow_redo()

    def follow_redo(self) -> None:
        """Replace the open question, which the last edit may have answered."""
        if self.question:
            self._show_next_question()

    def _start_review(self) -> None:
        self._skipped = []
        self._prompt.content = colours.render_paragraph("Searching for suspects.")
        self._viewer.server.flush()
        self._show_next_question()

    def _handle_button(self, button_label: str) -> None:
        button, question = _Button(button_label), self.question
        if question is None or button is _Button.CLOSE:
            self._show_question(None)
            return
        if button is _Button.SKIP:
            self._skipped.append(question)
        else:
            self._apply_edit(question.answered("moving" if button is _Button.MOVING else "static"))
            self._answered.append(question)
        self._show_next_question()

    def _show_next_question(self) -> None:
        self._show_question(self._editor.question(self._skipped))
        if self.question is None:
            self._prompt.content = colours.render_paragraph("No further suspect remains.")

    def _show_question(self, question: Question | None) -> None:
        self.question = question
        self._buttons.visible = question is not None
        self._start_button.visible = question is None
        self._on_toggle(question is not None)
        if question is None:
            self._prompt.content = ""
            self._viewer.remove_overlay(_OVERLAY_NAME)
            return
        self._prompt.content = colours.render_paragraph(
            f"<b>Is the magenta object moving or static?</b><br>{escape(question.reason.capitalize())}. "
            f"It has {question.doubtful:,} points in frames {question.sample_frames.min()} to "
            f"{question.sample_frames.max()}, which are labelled {question.label}."
        )
        profile = self._editor.edit_stack.scans.profile
        distance = max(
            _CAMERA_DISTANCE_RADII * question.radius, _MIN_CAMERA_DISTANCE_CELLS * profile.cell_size
        )
        self._viewer.frame_index = question.frame
        self._viewer.focus_camera(self._transform_to_local(question.sample).mean(axis=0), distance)
        self.draw_object(distance)

    def _transform_to_local(self, points: Points) -> Points:
        return transform_points_f32(
            invert_pose(self._editor.edit_stack.scans.profile.world_from_local), points
        )

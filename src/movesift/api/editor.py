"""`edit`: correct a segmentation, with undo and redo. Each edit is logged to disk immediately."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self

from movesift.api.loading import load_result
from movesift.api.outputs import Outputs
from movesift.api.run_metadata import get_inputs
from movesift.api.saved_segmentation import (
    SavedSegmentation,
    load_automatic_segmentation,
    read_saved_edits,
)
from movesift.api.segmentation_result import Segmentation
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback, open_worker_pool
from movesift.segmentation.editing.active_learning import Question, QuestionQueue
from movesift.segmentation.editing.edit_stack import EditStack
from movesift.segmentation.editing.edits import Edit
from movesift.storage.conversions import decode_options
from movesift.storage.edit_log import EDITS_FILE, compute_edits_digest, read_edit_log, write_edit_log
from movesift.storage.locking import hold_lock
from movesift.storage.result_reader import ResultIdentity, ResultReader, get_identity
from movesift.storage.result_writer import open_result_writer
from movesift.storage.schemas import SegmentRun

_LOCK_FILE = ".movesift-editor.lock"


def edit(result: Segmentation | str | PathLike[str], *, input: str | PathLike[str] | None = None) -> Editor:
    """Open a result of `segment` for editing. Close the editor, or use it in a `with` statement.

    Args:
        result: A result in memory, or a result directory.
        input: The current path of a saved result's input, if it has moved.
    """
    match result:
        case SavedSegmentation():
            return _open_directory(result.reader.directory.absolute(), input)
        case Segmentation():
            return Editor(result, result.edits)
        case str() | PathLike():
            return _open_directory(Path(result).absolute(), input)
    raise MovesiftError(f"edit takes a result of segment or its directory, not {type(result).__name__}.")


def _open_directory(directory: Path, input_path: str | PathLike[str] | None) -> Editor:
    """Lock a result directory, and replay its edit log, or else its saved edits, on the unedited result."""
    reader = ResultReader(directory, ignore_edits=True)
    if not isinstance(run := reader.run, SegmentRun):
        load_result(directory)  # Raises a more specific error if it is not a result of `bodies` either.
        raise MovesiftError(f"{directory}: a result of bodies can be viewed, but has no labels to correct.")
    busy_message = f"{directory}: another editor has it open. Use that one, or close it."
    with ExitStack() as stack:
        stack.enter_context(hold_lock(directory / _LOCK_FILE, busy_message=busy_message))
        log = read_edit_log(directory / EDITS_FILE) if (directory / EDITS_FILE).exists() else None
        unedited_result = load_automatic_segmentation(reader, run).with_input(input_path)
        editor = Editor(unedited_result, log.edits if log else read_saved_edits(reader, run), directory)
        editor.undone = log.undone if log else []
        editor.resources.push(stack.pop_all())
    return editor


class Editor:
    """An editing session on a result of `segment`.

    Attributes:
        directory: The result directory, or None for a result in memory.
        undone: The redo stack. `redo` applies its last edit.
    """

    def __init__(self, result: Segmentation, edits: Iterable[Edit] = (), folder: Path | None = None) -> None:
        """Apply `edits` to the unedited state of `result`, which is saved in `folder` if that is given."""
        self.directory = folder
        self.undone: list[Edit] = []
        self.resources = ExitStack()
        self._initial_result = result
        self._is_closed = False
        state = result.unedited_state or result.state
        workers = self.resources.enter_context(open_worker_pool(None))
        self.edit_stack = EditStack(ScanLoader(result.recording, state.profile), state, workers)
        self._questions = QuestionQueue(self.edit_stack)
        self._saved_digest = (
            get_identity(ResultReader(folder).run).edits_digest if folder else compute_edits_digest([])
        )
        for initial_edit in edits:
            self.edit_stack.apply_edit(initial_edit)

    @property
    def edits(self) -> list[Edit]:
        """The applied edits, in order."""
        return [applied.edit for applied in self.edit_stack.applied_edits]

    @property
    def changed(self) -> list[int]:
        """The number of labels that each of `edits` changed."""
        return [applied.changed_count for applied in self.edit_stack.applied_edits]

    @property
    def is_saved(self) -> bool:
        """Whether the saved labels include exactly `edits`. `edits.json` is always up to date."""
        return self._saved_digest == compute_edits_digest(self.edits)

    def apply(self, edit: Edit, *, discard_if_empty: bool = False) -> int:
        """Apply an edit, clear the redo stack, and return the number of labels that changed.

        Args:
            discard_if_empty: Leave `edits` and `undone` unchanged if the edit has no effect.
        """
        if not isinstance(edit, Edit):
            raise MovesiftError(f"apply takes an edit, such as a Brush or a Box, not {type(edit).__name__}.")
        return self._apply_and_log(edit, undone=[], discard_if_empty=discard_if_empty)

    def undo(self) -> bool:
        """Revert the last edit. Return False if there is none."""
        self._require_open()
        if not (edits := self.edits):
            return False
        self._update_log(edits[:-1], [*self.undone, edits[-1]])
        self.edit_stack.undo_edit()
        return True

    def redo(self) -> bool:
        """Reapply the last undone edit. Return False if there is none."""
        if not self.undone:
            return False
        self._apply_and_log(self.undone[-1], undone=self.undone[:-1])
        return True

    def question(self, skipped: Sequence[Question] = ()) -> Question | None:
        """Return the most suspect object that is not answered or in `skipped`, or None if there is none."""
        self._require_open()
        return self._questions.select_question(skipped)

    def result(self) -> Segmentation:
        """Return the segmentation with all edits applied."""
        self._require_open()
        initial = self._initial_result
        return Segmentation(
            recording=initial.recording,
            state=self.edit_stack.build_state(),
            settings=initial.settings,
            timings=initial.timings,
            warnings=initial.warnings,
            poses_from=initial.poses_from,
            pose_correction=initial.pose_correction,
            edits=self.edits,
            unedited_state=self.edit_stack.unedited_state if self.edits else None,
            run_id=initial.run_id,
        )

    def save(self, *, progress: ProgressCallback | None = None) -> dict[str, Any]:
        """Rewrite the labels, tracks, surface, map and report atomically. Return the new `run.json`."""
        if not self.directory:
            raise MovesiftError("This result has no directory. Use editor.result().save(directory).")
        inputs = get_inputs(self._initial_result.recording)
        expected_identity = ResultIdentity(self._initial_result.run_id, self._saved_digest)
        with open_result_writer(self.directory, inputs, overwrite=True) as writer:
            run = ResultReader(self.directory).run
            if not isinstance(run, SegmentRun) or get_identity(run) != expected_identity:
                raise MovesiftError(
                    f"{self.directory}: another run has replaced it. Open it again; the edits are kept."
                )
            document = self.result().write_files(writer, decode_options(run.outputs, Outputs), None, progress)
        self._saved_digest = compute_edits_digest(self.edits)
        return document

    def close(self) -> None:
        """Release the lock on the result directory, without saving."""
        self.resources.close()
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Editor: {len(self.edits)} edits, which changed {sum(self.changed):,} labels>"

    def _require_open(self) -> None:
        if self._is_closed:
            raise MovesiftError("This editor is closed. Open another with movesift.edit.")

    def _apply_and_log(self, edit: Edit, undone: list[Edit], discard_if_empty: bool = False) -> int:
        """The edit is rolled back if the log cannot be written."""
        self._require_open()
        decision_function = self.edit_stack.decision_function
        applied = self.edit_stack.apply_edit(edit)
        has_effect = (
            applied.changed_count
            or applied.new_track_ids
            or applied.decision_function is not decision_function
            or (applied.label == "keep" and applied.undo_changes)
        )
        if discard_if_empty and not has_effect:
            self.edit_stack.undo_edit()
            return 0
        try:
            self._update_log(self.edits, undone)
        except BaseException:
            self.edit_stack.undo_edit()
            raise
        return applied.changed_count

    def _update_log(self, edits: list[Edit], undone: list[Edit]) -> None:
        if self.directory:
            write_edit_log(self.directory / EDITS_FILE, edits, undone)
        self.undone = undone

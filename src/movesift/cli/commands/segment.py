"""`movesift segment`."""

import time
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import movesift
from movesift.api.outputs import Outputs
from movesift.cli.commands.job_steps import add_input_files, print_summary, print_warnings, validate_input
from movesift.cli.console import print_status, show_progress
from movesift.cli.options import DEFAULT_INPUT_OPTIONS, InputOptions, OutputOption
from movesift.core.presets import Preset
from movesift.runtime.errors import MovesiftError
from movesift.segmentation.config import Paper, Settings

if TYPE_CHECKING:
    from movesift.segmentation.editing.edits import Edit

_DEFAULT_OUTPUTS = Outputs()
_CHECKPOINT_DIRECTORY = ".movesift-resume"
_MIN_CHECKPOINT_FRAME_COUNT = 100  # A shorter run writes no checkpoints.


def segment_recording(
    input: Path,
    /,
    *,
    output: OutputOption,
    online: bool = False,
    absorb_after: float | None = None,
    background: Path | None = None,
    cell: float | None = None,
    preset: Preset = "default",
    paper: Annotated[Paper | None, Parameter(group="With --preset paper")] = None,
    edits: Path | None = None,
    outputs: Annotated[Outputs, Parameter(name="*", group="Output")] = _DEFAULT_OUTPUTS,
    scheduler: str | None = None,
    overwrite: bool = False,
    input_options: InputOptions = DEFAULT_INPUT_OPTIONS,
) -> None:
    """Label every point as moving or static, and write a static map, object tracks and a report.

    Args:
        input: Point clouds (a directory, a glob pattern or one file), a ROS bag, or depth video.
        output: The result directory.
        online: Use only past frames, as with a live sensor.
        absorb_after: With --online: the seconds after which a stationary object becomes background. By
            default 30.
        background: With --online: a recording of the empty scene, or a file from LiveSegmenter.save.
        cell: The spatial resolution, in metres. By default it is estimated from the data.
        preset: "paper" runs only the published method.
        edits: An edits.json whose corrections are reapplied.
        scheduler: The address of a Dask scheduler to run on.
        overwrite: Replace an existing result.
    """
    start_time = time.perf_counter()
    settings = Settings(cell=cell, paper=paper)
    if paper and preset != "paper":
        raise MovesiftError("The --paper options apply only to that preset. Add --preset paper.")
    if online and scheduler:
        raise MovesiftError("--online is sequential, so it cannot run on a --scheduler. Omit one of them.")
    if not online and (absorb_after is not None or background):
        raise MovesiftError("--absorb-after and --background apply only to online runs. Add --online.")

    with (
        input_options.open_recording(input) as recording,
        show_progress() as progress,
        ExitStack() as resources,
    ):
        from movesift.api.segment import prepare_recording
        from movesift.api.segmentation_files import check_edit_log, check_segment_output
        from movesift.core.recording import require_frames
        from movesift.report.segmentation import describe_method, summarise_segmentation
        from movesift.storage.edit_log import EDITS_FILE, read_edit_log
        from movesift.storage.locking import share_with_workers

        require_frames(recording, "segment")
        corrections = read_edit_log(edits).edits if edits else []
        check_edit_log(output, corrections)
        background_files = _list_background_files(background, input_options) if background else ()
        recording = add_input_files(recording, [*background_files, *([edits] if edits else [])])
        check_segment_output(output, recording, outputs, overwrite=overwrite)

        executor = resources.enter_context(movesift.dask_executor(scheduler)) if scheduler else None
        recording = validate_input(prepare_recording(recording, settings), progress, executor=executor)
        resources.enter_context(share_with_workers(executor, output))
        checkpoint = None
        if len(recording) >= _MIN_CHECKPOINT_FRAME_COUNT and not online:
            checkpoint = resources.enter_context(movesift.resumable(output / _CHECKPOINT_DIRECTORY))
        segmenter = online and _create_segmenter(
            settings.with_preset(preset), absorb_after, background, input_options
        )
        result = movesift.segment(
            recording,
            settings,
            preset=preset,
            online=segmenter,
            executor=executor,
            shelf=checkpoint,
            progress=progress,
        )
        if checkpoint and checkpoint.resumed:
            print_status(f"Resumed an interrupted run, which had completed {checkpoint.resumed:,} frames.")
        if corrections:
            result = _apply_edits(result, corrections)
        run = result.save(output, outputs, overwrite=overwrite, executor=executor, progress=progress)
        del result  # NFS and Windows cannot remove the shared directory while its files are mapped.

    _remove_abandoned_checkpoint(output / _CHECKPOINT_DIRECTORY)
    if not edits and (output / EDITS_FILE).exists():
        print_status(
            f"{output / EDITS_FILE} is kept, but was not applied. Add --edits, or save in the editor."
        )
    print_warnings(run["warnings"][len(recording.notes) :])
    map_path = output / f"static_map.{outputs.map_format}"
    outcome = f"{summarise_segmentation(run)} The static map is {map_path}."
    print_summary(output, outcome, describe_method(run), start_time)


def _apply_edits(result: "movesift.Segmentation", edits: "Sequence[Edit]") -> "movesift.Segmentation":
    with movesift.Editor(result, edits) as editor:
        edited_result = editor.result()
    print_status(f"Points changed by each edit: {', '.join(map(str, editor.changed))}.")
    return edited_result


def _create_segmenter(
    settings: Settings, absorb_after: float | None, background: Path | None, input_options: InputOptions
) -> "movesift.LiveSegmenter":
    if background is None:
        return movesift.LiveSegmenter(settings, absorb_after=absorb_after)
    if _is_saved_background(background):
        if settings.cell:
            raise MovesiftError(f"{background}: a saved background has its own cell size. Omit --cell.")
        return movesift.LiveSegmenter.load(background, absorb_after=absorb_after)
    with _get_background_options(input_options).open_recording(background) as recording:
        return movesift.LiveSegmenter(
            settings, absorb_after=absorb_after, background=movesift.check(recording), repair=recording.repair
        )


def _list_background_files(background: Path, input_options: InputOptions) -> Iterable[Path]:
    if _is_saved_background(background):
        return [background]
    return _get_background_options(input_options).load_recording(background).source.files


def _is_saved_background(path: Path) -> bool:
    return path.is_file() and zipfile.is_zipfile(path)


def _get_background_options(options: InputOptions) -> InputOptions:
    """The background is read like the input, but with all its frames and with its own poses."""
    return replace(
        options, frames=":", poses=options.poses if options.poses in ("fixed", "estimate") else None
    )


def _remove_abandoned_checkpoint(directory: Path) -> None:
    """A run that keeps no checkpoint removes that of a killed run, unless another run is using it."""
    if directory.is_dir():
        with suppress(MovesiftError), movesift.resumable(directory):
            pass

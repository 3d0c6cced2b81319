"""Copying a saved result to another directory."""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from movesift.api.run_metadata import iterate_input_readings, make_relative_path, resolve_input_path
from movesift.runtime.errors import MovesiftError
from movesift.storage.codec import Document
from movesift.storage.edit_log import EDITS_FILE
from movesift.storage.locking import replace_atomically
from movesift.storage.output_guard import Inputs
from movesift.storage.result_reader import ResultReader
from movesift.storage.result_writer import open_result_writer
from movesift.storage.schemas import BodiesRun, InputRecord, SegmentRun


def copy_result(
    reader: ResultReader, run: SegmentRun | BodiesRun, directory: Path, *, overwrite: bool
) -> Document:
    """Copy the files in the result's manifest, and its edit log. Return the new `run.json`."""
    input_path = resolve_input_path(run.input, reader.directory)
    inputs = Inputs(input_path, _list_input_files(input_path, run.input) if input_path else ())
    run = replace(run, input=replace(run.input, path=make_relative_path(input_path, directory)))
    with open_result_writer(directory, inputs, overwrite=overwrite) as writer:
        for relative_path in reader.paths:
            target_path = writer.staging_directory / relative_path
            target_path.parent.mkdir(parents=True, exist_ok=True)
            reader.read_file(relative_path, partial(shutil.copyfile, dst=target_path))
        document = writer.commit(run)
        if (reader.directory / EDITS_FILE).exists() and not (directory / EDITS_FILE).exists():
            with replace_atomically(directory / EDITS_FILE) as temporary_path:
                shutil.copyfile(reader.directory / EDITS_FILE, temporary_path)
    return document


def _list_input_files(path: Path, record: InputRecord) -> tuple[Path, ...]:
    """An input that can no longer be loaded has no files to protect."""
    with suppress(MovesiftError, OSError):
        return next(iterate_input_readings(path, record)).source.files
    return ()

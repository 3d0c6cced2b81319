"""Writing a result directory: under its lock, atomically, and keeping all of the user's files.

The files are written to a hidden directory inside the target, and one rename commits them. Each later step
can be repeated, so the next writer completes an installation that was interrupted.
"""

import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

from movesift.runtime.errors import report_full_disk
from movesift.runtime.executors import WorkerPool, map_cooperatively
from movesift.storage.codec import Document, convert_to_builtins
from movesift.storage.locking import LOCK_NAME, create_temporary_directory, hold_lock
from movesift.storage.output_guard import NO_INPUTS, Inputs, check_output_directory, check_output_location
from movesift.storage.result_reader import (
    COMMITTED_DIRECTORY,
    RUN_FILE,
    compute_digest,
    validate_manifest_path,
)
from movesift.storage.schemas import RUN_VERSION, FileDigest, Run

_OBSOLETE_LIST = ".movesift-obsolete.json"  # The earlier result's files that the new one does not have


class ResultWriter:
    """A result that is being written.

    Attributes:
        directory: Where it will be.
        staging_directory: Where to write its files.
    """

    def __init__(
        self, directory: Path, staging_directory: Path, check_paths: Callable[[list[str]], set[str]]
    ) -> None:
        self.staging_directory, self.directory, self._check_paths = staging_directory, directory, check_paths

    def commit(self, run: Run, workers: WorkerPool | None = None) -> Document:
        """Replace the earlier result by the staged files. Return `run.json` without its manifest.

        Args:
            workers: Compute the files' checksums. By default this process does.
        """
        staged = self.staging_directory
        paths = sorted(
            (parent / name).relative_to(staged).as_posix()
            for parent, _, names in staged.walk()
            for name in names
        )
        obsolete_paths = self._check_paths(paths) - {RUN_FILE, *paths}
        names = sorted([RUN_FILE, *(entry.name for entry in staged.iterdir())])
        document = {"format_version": RUN_VERSION, **convert_to_builtins(run), "files": names}
        _write_run_file(staged, document, paths, _compute_digests(staged, paths, workers))
        (staged / _OBSOLETE_LIST).write_text(json.dumps(sorted(obsolete_paths)))
        staged.rename(self.directory / COMMITTED_DIRECTORY)
        _install_committed_result(self.directory)
        return json.loads(json.dumps(document))


@contextmanager
def open_result_writer(
    directory: Path, inputs: Inputs = NO_INPUTS, *, overwrite: bool
) -> Iterator[ResultWriter]:
    """Wait for other writers of `directory`. Nothing changes unless the block calls `commit`."""

    def check_paths(paths: list[str]) -> set[str]:
        return check_output_directory(directory, paths, inputs, overwrite=overwrite)

    check_output_location(directory, (), inputs.path)
    with report_full_disk(directory), _lock_result(directory):
        check_paths([])
        with create_temporary_directory(directory) as staging_directory:
            yield ResultWriter(directory, staging_directory, check_paths)


def check_before_run(
    directory: Path, new_paths: Collection[str], inputs: Inputs = NO_INPUTS, *, overwrite: bool
) -> None:
    """Refuse an output directory before any work is done for it. See `check_output_directory`."""
    check_output_location(directory, new_paths, inputs.path)
    if directory.exists():
        with _lock_result(directory):
            check_output_directory(directory, new_paths, inputs, overwrite=overwrite)


@contextmanager
def _lock_result(directory: Path) -> Iterator[None]:
    """Exclude other writers, and complete what an interrupted one has committed."""
    directory.mkdir(parents=True, exist_ok=True)
    with hold_lock(directory / LOCK_NAME):
        _install_committed_result(directory)
        yield


def _compute_digests(directory: Path, paths: list[str], workers: WorkerPool | None) -> list[FileDigest]:
    compute_file_digest = partial(_compute_file_digest, directory.resolve())
    if workers is None:
        return map_cooperatively(compute_file_digest, paths)
    return list(workers.map_frames("Checksums", compute_file_digest, paths))


def _compute_file_digest(directory: Path, relative_path: str) -> FileDigest:
    return compute_digest(directory / relative_path)


def _write_run_file(directory: Path, document: Document, paths: list[str], digests: list[FileDigest]) -> None:
    """The manifest comes last, with one line for each file."""
    rows = (
        f"    {json.dumps(path)}: {json.dumps(digest)}" for path, digest in zip(paths, digests, strict=True)
    )
    head = json.dumps(document, indent=2).removesuffix("\n}")
    (directory / RUN_FILE).write_text(f'{head},\n  "manifest": {{\n{",\n".join(rows)}\n  }}\n}}\n')


def _install_committed_result(directory: Path) -> None:
    """`run.json` goes first and comes last, so that a directory that has it is complete."""
    if not (committed := directory / COMMITTED_DIRECTORY).is_dir():
        return
    if (committed / RUN_FILE).exists():
        (directory / RUN_FILE).unlink(missing_ok=True)
        if (committed / _OBSOLETE_LIST).exists():
            _delete_files(directory, json.loads((committed / _OBSOLETE_LIST).read_bytes()))
            (committed / _OBSOLETE_LIST).unlink()
        for entry in sorted(committed.iterdir(), key=lambda entry: entry.name == RUN_FILE):
            _move_tree(entry, directory / entry.name)
    shutil.rmtree(committed)


def _delete_files(directory: Path, relative_paths: list[str]) -> None:
    """Also delete the directories that this leaves empty."""
    for relative_path in relative_paths:
        validate_manifest_path(relative_path)
        (directory / relative_path).unlink(missing_ok=True)
    parents = {parent for path in relative_paths for parent in PurePosixPath(path).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):
            (directory / parent).rmdir()


def _move_tree(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for entry in list(source.iterdir()):
            _move_tree(entry, target / entry.name)
    else:
        source.replace(target)

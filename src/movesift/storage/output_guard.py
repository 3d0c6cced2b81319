"""What a run may write or delete: only the files of an earlier result, and never its own input."""

import os
import posixpath
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from movesift.io.dataset_loader import is_read_as_input
from movesift.runtime.errors import MovesiftError, require_version
from movesift.storage.codec import parse_document, translate_decode_errors
from movesift.storage.migrations import list_written_files
from movesift.storage.result_reader import RUN_FILE, is_result_directory, locate_file, validate_manifest_path
from movesift.storage.schemas import RUN_VERSION

_RECOVERY_HINT = "Choose another output directory"


class Inputs(NamedTuple):
    """What a run reads."""

    path: Path | None = None  # The file, directory or pattern that was loaded
    files: Collection[Path] = ()


NO_INPUTS = Inputs()


def check_output_directory(
    directory: Path, new_paths: Collection[str], inputs: Inputs = NO_INPUTS, *, overwrite: bool
) -> set[str]:
    """Raise unless a result may be written to `directory`. Return the files of the result that it replaces.

    Args:
        new_paths: Of the result's files, relative to `directory`. One that ends in "/" stands for a directory
            whose files are not known yet.
    """
    check_output_location(directory, new_paths, inputs.path)
    old_paths = _list_earlier_result(directory)
    for relative_path in (RUN_FILE, *new_paths):
        if conflict := _find_conflict(directory, relative_path, old_paths):
            raise MovesiftError(
                f"{conflict}: it is not part of an intact movesift result, so it is never replaced. "
                f"{_RECOVERY_HINT}."
            )
    _require_not_read([directory / relative_path for relative_path in old_paths], inputs.files)
    if old_paths and not overwrite:
        raise MovesiftError(f"{directory}: it holds a result. Choose another directory, or add --overwrite.")
    return old_paths


def check_output_location(directory: Path, new_paths: Collection[str], input_path: Path | None) -> None:
    """The part of `check_output_directory` that does not depend on the directory's content."""
    if os.path.lexists(directory) and not directory.is_dir():
        raise MovesiftError(f"{directory}: it is a file, not a directory. {_RECOVERY_HINT}.")
    if input_path and directory.resolve() == input_path.resolve():
        raise MovesiftError(f"{directory}: this is the input, which is never written to. {_RECOVERY_HINT}.")
    if input_path and is_read_as_input(input_path, directory, new_paths):
        raise MovesiftError(
            f"{directory}: a later run on {input_path} would read it as input. {_RECOVERY_HINT}."
        )


def check_output_file(path: Path, kind: str, is_same_kind: Callable[[], bool], *, overwrite: bool) -> None:
    """Raise unless a file of this `kind` may be written to `path`. Only another of its kind is replaced."""
    if not os.path.lexists(path):
        return
    if not is_same_kind():
        raise MovesiftError(f"{path}: it is no {kind}, so it is never replaced. Choose another name.")
    if f"{path.parent.name}/{path.name}" in _list_earlier_result(path.absolute().parent.parent):
        raise MovesiftError(
            f"{path}: it is part of a result, which is only replaced whole. Choose another name."
        )
    if not overwrite:
        raise MovesiftError(
            f"{path}: it is there already. Choose another name, or add --overwrite (overwrite=True)."
        )


def _list_earlier_result(directory: Path) -> set[str]:
    """A file that is reached through a symbolic link is the user's, whatever its name."""
    if not is_result_directory(directory):
        return set()
    locate = partial(locate_file, directory)
    with translate_decode_errors(directory / RUN_FILE, _RECOVERY_HINT):
        run = parse_document(locate(RUN_FILE).read_bytes())
        require_version(run["format_version"], RUN_VERSION, "format", directory)
        paths = {RUN_FILE, *list_written_files(run, locate)}
        for path in paths:
            validate_manifest_path(path)

    @cache  # Thousands of files share a few parents.
    def is_behind_link(parent_path: str) -> bool:
        parent = PurePosixPath(parent_path)
        return any((directory / part).is_symlink() for part in (parent, *parent.parents)[:-1])

    return {
        path
        for path in paths
        if not is_behind_link(posixpath.dirname(path))
        and not ((file := directory / path).is_symlink() or file.is_dir())
    }


def _find_conflict(directory: Path, relative_path: str, old_paths: Collection[str]) -> Path | None:
    """The entry of the user's that is at this path, or at one of its parents."""
    if relative_path in old_paths:
        return None
    *parents, name = relative_path.split("/")
    for parent in parents:
        directory = directory / parent
        if not os.path.lexists(directory):
            return None
        # The user's files may lie among an earlier result's, but a first result is not mixed into theirs.
        if directory.is_symlink() or not directory.is_dir() or not old_paths:
            return directory
    return directory / name if name and os.path.lexists(directory / name) else None


def _require_not_read(replaced_files: Collection[Path], input_files: Collection[Path]) -> None:
    """Files are compared by inode, which sees through links and letter case."""
    inputs_by_inode = {_get_inode(path): path for path in input_files} if replaced_files else {}
    for inode in filter(None, map(_get_inode, replaced_files if inputs_by_inode else ())):
        if inode in inputs_by_inode:
            raise MovesiftError(
                f"{inputs_by_inode[inode]}: this run reads it, and replacing the result in the output "
                f"directory would delete it. {_RECOVERY_HINT}."
            )


def _get_inode(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        return (status := path.stat()).st_dev, status.st_ino
    return None

"""File locks and temporary directories that leave nothing behind, and atomic replacement of one file."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from movesift.runtime.errors import MovesiftError, report_full_disk
from movesift.runtime.executors import DirectorySharing

LOCK_NAME = ".movesift-lock"
_TEMPORARY_PREFIX = ".movesift-writing-"


@contextmanager
def hold_lock(path: Path, *, busy_message: str | None = None) -> Iterator[None]:
    """Exclude other threads and processes. Waits for the lock, unless there is a `busy_message` to raise.

    The operating system releases the lock of a killed process.
    """
    lock = FileLock(path, timeout=-1 if busy_message is None else 0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise MovesiftError(busy_message) from None
    try:
        yield
    finally:
        with suppress(OSError):  # A waiter notices that its inode is unlinked, and creates a new file.
            path.unlink()
        lock.release()


def remove_abandoned_directories(parent: Path) -> None:
    """Remove the temporary directories in `parent` whose process has died."""
    for name in {path.stem for path in parent.glob(f"{_TEMPORARY_PREFIX}*")}:
        with suppress(MovesiftError, OSError), hold_lock(parent / f"{name}.lock", busy_message="in use"):
            shutil.rmtree(parent / name, ignore_errors=True)


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """A hidden directory that is removed after the block, or by the next writer if this process is killed."""
    remove_abandoned_directories(parent)
    directory = _make_temporary_path(parent)
    with hold_lock(directory.with_suffix(".lock")), ExitStack() as cleanup:
        cleanup.callback(_remove_temporary_directory, directory)
        directory.mkdir()
        yield directory


def _make_temporary_path(parent: Path) -> Path:
    return parent / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex}"


def _remove_temporary_directory(directory: Path) -> None:
    """It is renamed first, because after an error the tasks that are still running would add files to it."""
    with suppress(OSError):
        directory = directory.rename(_make_temporary_path(directory.parent))
    shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def share_with_workers(executor: Executor | None, output_directory: Path) -> Iterator[None]:
    """If `executor` is a cluster without a temporary directory in `output_directory`, give it one."""
    with ExitStack() as cleanup:
        if isinstance(executor, DirectorySharing) and not (
            executor.shared_directory and executor.shared_directory.parent == output_directory.resolve()
        ):
            output_directory.mkdir(parents=True, exist_ok=True)
            directory = cleanup.enter_context(create_temporary_directory(output_directory))
            cleanup.enter_context(executor.share_directory(directory))
        yield


@contextmanager
def replace_atomically(path: Path, check_target: Callable[[], None] | None = None) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` if the block succeeds.

    Args:
        check_target: Raises if `path` must not be replaced. It is called before the block, and again under
            the directory's lock.
    """
    if not path.parent.is_dir():
        raise MovesiftError(f"{path.parent}: no such directory. Create it first.")
    if check_target:
        check_target()
    with report_full_disk(path), create_temporary_directory(path.parent) as directory, ExitStack() as locks:
        yield (temporary_path := directory / path.name)
        with temporary_path.open("r+b") as file:
            os.fsync(file)
        if check_target:
            locks.enter_context(hold_lock(path.parent / LOCK_NAME))
            check_target()
        temporary_path.replace(path)

"""The exception for bad input, and the translation of system errors into it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class MovesiftError(Exception):
    """Bad input or usage. The message names the file, the cause and the fix."""


def require_version(version: int, newest: int, kind: str, source: object) -> None:
    """Raise if a stored format is newer than `newest`, the latest version that this release reads."""
    if version > newest:
        raise MovesiftError(f"{source}: written by a newer movesift ({kind} {version}). Upgrade.")


@contextmanager
def report_full_disk(location: object, fix: str = "Free some space, and run it again") -> Iterator[None]:
    """Convert an `OSError` for a full disk or an exceeded quota into an error that names `location`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise MovesiftError(f"{location}: the disk is full. {fix}.") from None
        raise


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation, also one for a new thread or a shared library."""
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    messages = ("can't start new thread", "failed to map segment", "Cannot allocate memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(message in str(error) for message in messages)


def describe_missing_extra(purpose: str, extra: str) -> str:
    """Return the error message for an optional dependency that is not installed."""
    return f'{purpose} needs an extra. In a clone of movesift, run: pip install ".[{extra}]"'

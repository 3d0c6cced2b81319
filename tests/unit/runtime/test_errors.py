"""The classification of system errors."""

import errno

import pytest

from movesift.runtime.errors import MovesiftError, is_out_of_memory, report_full_disk


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (OSError(errno.ENOMEM, ""), True),
        (RuntimeError("can't start new thread"), True),
        (ImportError("libx.so: failed to map segment from shared object"), True),
        (OSError(errno.ENOENT, "No such file"), False),
    ],
)
def test_out_of_memory_is_recognised(error, expected):
    assert is_out_of_memory(error) is expected


@pytest.mark.parametrize(
    ("code", "expected_type"),
    [(errno.ENOSPC, MovesiftError), (errno.EDQUOT, MovesiftError), (errno.EACCES, PermissionError)],
)
def test_only_a_full_disk_is_translated(code, expected_type):
    with pytest.raises(expected_type), report_full_disk("output"):
        raise OSError(code, "")

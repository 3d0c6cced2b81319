"""`edits.json`: the user's corrections, in the order in which they were made."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from movesift.runtime.errors import MovesiftError
from movesift.segmentation.editing.edits import Edit
from movesift.storage.locking import replace_atomically
from movesift.storage.migrations import migrate_edits
from movesift.storage.schemas import EDITS_VERSION

EDITS_FILE = "edits.json"
_MAX_FILE_BYTES = 100 << 20


class _VersionHeader(msgspec.Struct):
    format_version: int


class EditLog(_VersionHeader, forbid_unknown_fields=True):
    """The applied `edits`, and the redo stack `undone`, whose last item is redone first."""

    edits: list[Edit]
    undone: list[Edit]


def read_edit_log(path: Path) -> EditLog:
    """Read an `edits.json`. Raise if it is invalid, or has a newer format."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise MovesiftError(f"{path}: larger than {_MAX_FILE_BYTES >> 20} MB, the limit for an edit log.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_VersionHeader).format_version) > EDITS_VERSION:
            raise MovesiftError(f"written by a newer movesift (format {version}). Upgrade.")
        log = msgspec.json.decode(text, type=EditLog)
        return EditLog(EDITS_VERSION, migrate_edits(log.edits, version), migrate_edits(log.undone, version))
    except (msgspec.DecodeError, ValueError, RecursionError, MovesiftError) as error:
        raise MovesiftError(f"{path}: not a readable edit log: {error}") from None


def write_edit_log(path: Path, edits: Sequence[Edit], undone: Sequence[Edit] = ()) -> None:
    """Replace the file atomically, with one edit per line."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            b'{\n  "format_version": %d,\n  "edits": [%s\n  ],\n  "undone": [%s\n  ]\n}\n'
            % (EDITS_VERSION, _encode_lines(edits), _encode_lines(undone))
        )


def compute_edits_digest(edits: Sequence[Edit]) -> str:
    """Return the hash by which `run.json` identifies the edits that its labels include.

    It ignores `separate_track`, which migration sets, so that a migrated log still matches its result.
    """
    encoded = msgspec.json.encode(list(edits)).replace(b',"separate_track":true', b"")
    return hashlib.sha256(encoded).hexdigest()[:16]


def _encode_lines(edits: Sequence[Edit]) -> bytes:
    return b",".join(b"\n    " + msgspec.json.encode(edit) for edit in edits)

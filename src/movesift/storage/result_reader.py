"""Reading a result directory: without changing it, consistently while it is replaced, and validated.

A writer commits by one rename, to `COMMITTED_DIRECTORY`, and then moves each file from there into the result
directory. So the current version of a file is in `COMMITTED_DIRECTORY` if it is there at all.
"""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

import msgspec

from movesift.runtime.errors import MovesiftError
from movesift.storage.codec import parse_document, translate_decode_errors
from movesift.storage.migrations import migrate_run
from movesift.storage.schemas import BodiesRun, FileDigest, Run, RunEnvelope, SegmentRun

RUN_FILE = "run.json"
COMMITTED_DIRECTORY = ".movesift-written"
_RECOVERY_HINT = "Restore it from a copy, or run the job again"


class ResultReplacedError(MovesiftError):
    """Another result was saved in the directory of one that is in use."""


class ResultIdentity(NamedTuple):
    """What two saves have in common if they hold the same labels."""

    run_id: str | None = None
    edits_digest: str | None = None


class _Snapshot(NamedTuple):
    run: Run
    manifest: dict[str, FileDigest]
    signature: tuple[int, ...]  # Of `run.json`. It changes with each save.


class ResultReader:
    """The files of one result. Each is validated against the manifest when it is read."""

    def __init__(self, directory: Path, *, ignore_edits: bool = False) -> None:
        """Read `run.json`, and check that no file is missing or has another size.

        Args:
            ignore_edits: Follow a save of other edits, because no file that they change will be read.
        """
        self.directory, self._ignore_edits = directory, ignore_edits
        self._snapshot = _load_snapshot(directory)

    @property
    def run(self) -> Run:
        """The content of `run.json`, in the current schema."""
        return self._snapshot.run

    @property
    def paths(self) -> list[str]:
        """Every file but `run.json`, relative to the directory."""
        return list(self._snapshot.manifest)

    def read_file[Content](self, relative_path: str, parse: Callable[[Path], Content]) -> Content:
        """Return `parse(path)`, after validating the file's checksum and that it belongs to this result."""
        while True:
            snapshot, path = self.refresh(), locate_file(self.directory, relative_path)
            try:
                with translate_decode_errors(path):
                    _validate_file(path, snapshot.manifest[relative_path], check_content=True)
                    content = parse(path)
            except MovesiftError, FileNotFoundError:
                if self.refresh() is snapshot and locate_file(self.directory, relative_path) == path:
                    raise
            else:
                if self.refresh() is snapshot:
                    return content

    def verify_checksums(self) -> None:
        """Check the content of every file, for a caller that will read them from the directory itself."""
        if (self.directory / COMMITTED_DIRECTORY / RUN_FILE).exists():
            raise MovesiftError(
                f"{self.directory}: a save is in progress or was interrupted. Repeat the save."
            )
        for relative_path in self.paths:
            self.read_file(relative_path, Path.exists)

    def refresh(self) -> _Snapshot:
        """Follow a repeated save of the same result. Raise ResultReplacedError if another one was saved."""
        snapshot = self._snapshot
        if _get_signature(self.directory) != snapshot.signature:
            snapshot = _load_snapshot(self.directory)
            new, old = get_identity(snapshot.run), get_identity(self.run)
            if (new.run_id != old.run_id) if self._ignore_edits else (new != old):
                raise ResultReplacedError(
                    f"{self.directory}: it was saved again since this result was loaded. Load it again."
                )
            self._snapshot = snapshot
        return snapshot


def get_identity(run: Run) -> ResultIdentity:
    """Return the identity of the result that `run` describes."""
    match run:
        case SegmentRun():
            return ResultIdentity(run.run_id, run.edits_digest)
        case BodiesRun():
            return ResultIdentity(run.run_id)
    return ResultIdentity()


def is_result_directory(directory: Path) -> bool:
    """Whether movesift has written a `run.json` here, as opposed to another program."""
    with suppress(MovesiftError, OSError), translate_decode_errors(directory):
        run = _access_run_file(directory, lambda path: parse_document(path.read_bytes()))
        return {"format_version", "job", "files"} <= run.keys()
    return False


def locate_file(directory: Path, relative_path: str) -> Path:
    """Return where the current version of a result's file is."""
    committed_path = directory / COMMITTED_DIRECTORY / relative_path
    return committed_path if committed_path.exists() else directory / relative_path


def validate_manifest_path(relative_path: str) -> None:
    """Raise ValueError if a path from a manifest leads out of its directory."""
    if (path := PurePath(relative_path)).anchor or ".." in path.parts or not path.parts:
        raise ValueError(f"the path {relative_path!r} is outside the result")


def compute_digest(path: Path) -> FileDigest:
    """Return the size and the CRC-32 of a file."""
    crc32 = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc32 = zlib.crc32(block, crc32)
        return FileDigest(file.tell(), crc32)


def _access_run_file[Content](directory: Path, access: Callable[[Path], Content]) -> Content:
    """A writer may move `run.json` between two attempts, so both locations are tried repeatedly."""
    for parent in (directory / COMMITTED_DIRECTORY, directory) * 3:
        with suppress(FileNotFoundError, NotADirectoryError):
            return access(parent / RUN_FILE)
    if not directory.is_dir():
        raise MovesiftError(f"{directory}: no such directory. Give a result directory.")
    raise MovesiftError(
        f"{directory}: no {RUN_FILE}, so it is not a result, or its run is incomplete. Run it again."
    )


def _get_signature(directory: Path) -> tuple[int, ...]:
    status = _access_run_file(directory, os.stat)
    return status.st_ino, status.st_mtime_ns, status.st_size


def _load_snapshot(directory: Path) -> _Snapshot:
    """Parse and validate `run.json` and the sizes of its files. Retry after a concurrent write."""
    while True:
        signature = _get_signature(directory)
        try:
            run, manifest = _parse_run_file(directory)
            for relative_path, digest in manifest.items():
                _validate_size(directory, relative_path, digest)
        except MovesiftError:
            if _get_signature(directory) == signature:
                raise
        else:
            if _get_signature(directory) == signature:
                return _Snapshot(run, manifest, signature)


def _parse_run_file(directory: Path) -> tuple[Run, dict[str, FileDigest]]:
    with translate_decode_errors(directory / RUN_FILE):
        document = parse_document(_access_run_file(directory, Path.read_bytes))
        try:
            document = migrate_run(document, partial(locate_file, directory), directory)
        except FileNotFoundError as error:
            raise MovesiftError(f"{error.filename}: missing. {_RECOVERY_HINT}.") from None
        envelope = {key: document.pop(key) for key in RunEnvelope.__struct_encode_fields__}
        manifest = msgspec.convert(envelope, RunEnvelope).manifest
        for relative_path in manifest:
            validate_manifest_path(relative_path)
        return msgspec.convert(document, Run), manifest


def _validate_size(directory: Path, relative_path: str, digest: FileDigest) -> None:
    try:
        _validate_file(locate_file(directory, relative_path), digest, check_content=False)
    except MovesiftError:  # A writer may just have moved it.
        _validate_file(locate_file(directory, relative_path), digest, check_content=False)


def _validate_file(path: Path, expected: FileDigest, *, check_content: bool) -> None:
    try:
        byte_count = path.stat().st_size
    except FileNotFoundError, NotADirectoryError:
        raise MovesiftError(f"{path}: missing from its result. {_RECOVERY_HINT}.") from None
    if expected.byte_count not in (None, byte_count):
        raise MovesiftError(
            f"{path}: damaged or modified: {byte_count:,} bytes, expected {expected.byte_count:,}. "
            f"{_RECOVERY_HINT}."
        )
    if check_content and expected.crc32 is not None and compute_digest(path) != expected:
        raise MovesiftError(f"{path}: damaged or modified: its checksum differs. {_RECOVERY_HINT}.")

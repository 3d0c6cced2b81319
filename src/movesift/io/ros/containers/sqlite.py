"""The SQLite storage of rosbag2, in any of its schema versions."""

import os
import shutil
import sqlite3
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from movesift.io.ros.containers.base import LOCATION_DTYPE, Buffer, Connection, create_temporary_directory
from movesift.runtime.errors import report_full_disk

JOURNAL_SUFFIXES = ("-wal", "-journal")
_FILE_HEADER = struct.Struct(">16xH10xI")  # The page size and the page count
_LOCATION_COLUMNS = "topic_id, timestamp, -1, id"


class SqliteContainer:
    """A `.db3` file. SQLite writes while it recovers a database, so a damaged one is read from a copy."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        journals = find_journals(path)
        truncated_size = None if journals else _get_truncated_size(path)
        self.damage: str | None = None
        if journals:
            self.damage = (
                f"the messages committed to {journals[0].name} are included, and any others are lost"
            )
        elif truncated_size is not None:
            self.damage = f"the messages after its first {truncated_size:,} bytes are lost"
        if self.damage:
            path = _copy_files([path, *journals], exit_stack)
        if truncated_size is not None:
            os.truncate(path, truncated_size)  # SQLite would pad an incomplete page with zeros.

        uri = path.absolute().as_uri() + ("" if journals else "?immutable=1")
        self._database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        exit_stack.enter_context(closing(self._database))
        self._lock = threading.Lock()
        if truncated_size is not None:
            self._database.execute("PRAGMA writable_schema = ON")  # Disables the check of the page count.
        self.connections = self._read_connections()
        rows = (
            self._database.execute(f"SELECT {_LOCATION_COLUMNS} FROM messages ORDER BY id")
            if truncated_size is None
            else self._iterate_complete_rows()
        )
        locations = np.fromiter(rows, LOCATION_DTYPE)
        self.locations = locations[np.isin(locations["connection"], list(self.connections))]

    def read_data(self, chunk: int, offset: int, byte_limit: int | None = None) -> Buffer:
        """See `Container`."""
        with self._lock, self._database.blobopen("messages", "data", offset, readonly=True) as blob:
            return blob.read(byte_limit or -1)

    def _read_connections(self) -> dict[int, Connection]:
        schemas = {
            row["topic_type"]: (row["encoding"], row["encoded_message_definition"].encode())
            for row in self._read_table("message_definitions")
        }
        connections = {}
        for row in self._read_table("topics"):
            schema_encoding, schema = schemas.get(row["type"], ("", b""))
            metadata = {"offered_qos_profiles": row.get("offered_qos_profiles", "")}
            if type_hash := row.get("type_description_hash"):
                metadata["topic_type_hash"] = type_hash
            connections[int(row["id"])] = Connection(
                row["name"], row["type"], row["serialization_format"], schema_encoding, schema, metadata
            )
        return connections

    def _read_table(self, name: str) -> list[dict[str, str]]:
        """Return nothing if this schema version lacks the table."""
        columns = [row[1] for row in self._database.execute(f"PRAGMA table_info({name})")]
        rows = self._database.execute(f"SELECT * FROM {name}") if columns else ()
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _iterate_complete_rows(self) -> Iterator[tuple[int, ...]]:
        """Query one row at a time, with its data, until one needs a missing page."""
        query = f"SELECT {_LOCATION_COLUMNS}, data FROM messages WHERE id >= ? ORDER BY id LIMIT 1"
        next_id = 0
        with suppress(sqlite3.DatabaseError):
            while row := self._database.execute(query, (next_id,)).fetchone():
                yield row[:-1]
                next_id = row[-2] + 1


def find_journals(path: Path) -> list[Path]:
    """Return the write-ahead log or the rollback journal that an interrupted recorder left beside `path`."""
    candidates = (path.with_name(path.name + suffix) for suffix in JOURNAL_SUFFIXES)
    return [file for file in candidates if file.is_file() and file.stat().st_size]


def _get_truncated_size(path: Path) -> int | None:
    """Return the size of the complete pages in bytes, or None unless the header declares more."""
    with path.open("rb") as file:
        header = file.read(_FILE_HEADER.size)
    if not header.startswith(b"SQLite format 3\0"):
        raise ValueError("it is not an SQLite database")
    page_size, page_count = _FILE_HEADER.unpack(header)
    page_size = 1 << 16 if page_size == 1 else page_size
    size = path.stat().st_size
    return size - size % page_size if size < page_size * page_count else None


def _copy_files(files: list[Path], exit_stack: ExitStack) -> Path:
    """Return the temporary copy of the first file."""
    directory = create_temporary_directory(exit_stack)
    with report_full_disk(directory):
        for file in files:
            shutil.copyfile(file, directory / file.name)
    return directory / files[0].name

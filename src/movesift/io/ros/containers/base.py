"""The interface of a file of serialised messages."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from movesift.runtime.arrays import Records

type Buffer = bytes | memoryview

# `chunk` is the index of a compressed chunk or -1. `offset` is in bytes, or the row ID in a database.
LOCATION_DTYPE = np.dtype([(name, np.int64) for name in ("connection", "log_time_ns", "chunk", "offset")])


class Connection(NamedTuple):
    """A topic as one file declares it."""

    topic: str
    type_name: str  # As stored, such as "sensor_msgs/PointCloud2" or "foxglove.PointCloud"
    encoding: str  # Of the messages, by MCAP's names: "ros1", "cdr", "protobuf", "json" and others
    schema_encoding: str
    schema: bytes  # The definition of the type. It may be empty.
    metadata: Mapping[str, str]

    @property
    def message_type(self) -> str:
        """The type's name in the form "package/msg/Type", whatever the encoding."""
        parts = self.type_name.replace("::", "/").replace(".", "/").split("/")
        return f"{parts[0]}/msg/{parts[-1]}"


class Container(Protocol):
    """One file. Any thread may read it, and none modifies it."""

    connections: dict[int, Connection]
    locations: Records  # (M,) `LOCATION_DTYPE`, of every complete message
    damage: str | None  # What is missing, if the file was not closed or is truncated

    def read_data(self, chunk: int, offset: int, byte_limit: int | None = None) -> Buffer:
        """Return a serialised message, or at least its first `byte_limit` bytes."""


def create_temporary_directory(exit_stack: ExitStack) -> Path:
    """Return a directory that `exit_stack` removes."""
    directory = Path(tempfile.mkdtemp(prefix="movesift-"))
    exit_stack.callback(shutil.rmtree, directory, ignore_errors=True)
    return directory

"""A bag's topics, and random access to its messages from any thread."""

import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from movesift.io.clouds.rows import translate_parse_errors
from movesift.io.ros.containers.base import Buffer, Connection, Container
from movesift.io.ros.containers.chunked import decompress_data
from movesift.io.ros.containers.files import list_bag_files, open_container
from movesift.io.ros.containers.sqlite import find_journals
from movesift.io.ros.serialisation import deserialise_message
from movesift.runtime.arrays import Records
from movesift.runtime.errors import MovesiftError

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # CDR data begins with a zero byte.


class MessageAddress(NamedTuple):
    """Identifies one message in a bag."""

    topic: str
    file_index: int
    connection: int
    log_time_ns: int
    chunk: int
    offset: int


class Bag:
    """One recording, which may be split over several files. A pickled copy reopens them in its process.

    Attributes:
        topics: The first connection of each topic that has messages, in alphabetical order.
        message_counts: By topic.
        files: Every file that is read.
        notes: What an interrupted recording has lost.
    """

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = tuple(paths)
        exit_stack = ExitStack()
        weakref.finalize(self, exit_stack.close)
        parts, missing_parts = list_bag_files(paths)
        self.files = (
            *parts,
            *(journal for part in parts for journal in find_journals(part)),
            *(path / "metadata.yaml" for path in paths if path.is_dir()),
        )
        self.notes = [f"{part.name} is missing, so its messages are lost." for part in missing_parts]
        self.containers: list[Container] = []
        for part in parts:
            try:
                self.containers.append(self._open_part(part, exit_stack))
            except MovesiftError as error:
                if part != parts[-1] or not self.containers:
                    raise
                self.notes.append(f"The last part of the recording is ignored. {error}")
        self._locations = [
            container.locations[np.argsort(container.locations["log_time_ns"], kind="stable")]
            for container in self.containers
        ]
        self.topics: dict[str, Connection] = {}
        self.message_counts = defaultdict[str, int](int)
        for container in self.containers:
            for connection_id, count in zip(
                *np.unique_counts(container.locations["connection"]), strict=True
            ):
                connection = container.connections[connection_id]
                self.topics.setdefault(connection.topic, connection)
                self.message_counts[connection.topic] += int(count)
        self.topics = dict(sorted(self.topics.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_bag, (self.paths, self.files[0].stat().st_mtime_ns)

    def __str__(self) -> str:
        return str(self.paths[0] if len(self.paths) == 1 else self.paths[0].parent)

    def describe_message(self, address: MessageAddress) -> str:
        """Return the bag, topic and log time of a message, for errors."""
        return f"{self}, {address.topic} at {address.log_time_ns / 1e9:.3f}"

    def find_topics_by_type(self, *message_types: str) -> list[str]:
        """Return the topics that have one of these types, such as "sensor_msgs/msg/Image"."""
        return [
            topic for topic, connection in self.topics.items() if connection.message_type in message_types
        ]

    def get_connection(self, address: MessageAddress) -> Connection:
        """Return the connection on which a message was recorded."""
        return self.containers[address.file_index].connections[address.connection]

    def iterate_addresses(self, topics: Collection[str]) -> Iterator[MessageAddress]:
        """Yield the messages of `topics`, file by file and in log order."""
        for file_index, container in enumerate(self.containers):
            names = {
                key: value.topic for key, value in container.connections.items() if value.topic in topics
            }
            locations: Records = self._locations[file_index]
            for row in locations[np.isin(locations["connection"], list(names))]:
                values = row.item()
                yield MessageAddress(names[values[0]], file_index, *values)

    def read_data(self, address: MessageAddress, byte_limit: int | None = None) -> Buffer:
        """Return a serialised message, or at least its first `byte_limit` bytes."""
        container = self.containers[address.file_index]
        with translate_parse_errors(self, f"bag, in {address.topic}", Exception):
            data = container.read_data(address.chunk, address.offset, byte_limit)
            if data[:4] != _ZSTD_MAGIC or self.get_connection(address).encoding != "cdr":
                return data
            data = container.read_data(address.chunk, address.offset) if byte_limit else data
            return decompress_data(data, "zstd")  # rosbag2's compression of single messages

    def read_message(self, address: MessageAddress) -> Any:
        """Return the message at `address`, deserialised."""
        with translate_parse_errors(self, f"bag, in {address.topic}", Exception):
            return deserialise_message(self.get_connection(address), self.read_data(address))

    def read_first_message(self, topic: str) -> Any:
        """Return the first message of `topic`, deserialised."""
        return self.read_message(next(self.iterate_addresses([topic])))

    def _open_part(self, path: Path, exit_stack: ExitStack) -> Container:
        with translate_parse_errors(path, "bag", Exception):
            container = open_container(path, exit_stack)
            log_times_ns = container.locations["log_time_ns"]
            if container.damage and not len(log_times_ns):
                raise ValueError("truncated before the end of its first message")
        if container.damage:
            self.notes.append(
                f"{path.name} is an interrupted or truncated recording: {container.damage}. "
                f"Complete messages recovered: {len(log_times_ns):,}, "
                f"over {np.ptp(log_times_ns) / 1e9:.2f} s."
            )
        return container


@lru_cache(maxsize=1)
def _reopen_bag(paths: tuple[Path, ...], _mtime_ns: int) -> Bag:
    """Open the bag once per process. `_mtime_ns` invalidates the cache."""
    return Bag(paths)

"""Writing a copy of a bag, as a ROS 1 bag or as MCAP, one message at a time."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from mcap.records import Attachment
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from movesift.io.ros.bag import Bag, MessageAddress
from movesift.io.ros.containers.base import Buffer, Connection
from movesift.io.ros.containers.mcap import McapContainer
from movesift.io.ros.serialisation import ROS_ENCODINGS, load_typestore

type Messages = Iterable[tuple[MessageAddress, Buffer]]


def write_bag(path_stem: Path, bag: Bag, messages: Messages) -> None:
    """Write all connections of `bag` with `messages`: as .bag if they are all ROS 1's, else as .mcap."""
    connections = [
        connection for container in bag.containers for connection in container.connections.values()
    ]
    if all(connection.encoding == "ros1" for connection in connections):
        _write_rosbag1(path_stem.with_suffix(".bag"), bag, messages)
    else:
        is_ros2 = all(connection.encoding == "cdr" for connection in connections)
        _write_mcap(path_stem.with_suffix(".mcap"), bag, messages, "ros2" if is_ros2 else "")


def _write_rosbag1(path: Path, bag: Bag, messages: Messages) -> None:
    with rosbag1.Writer(path) as writer:

        @cache
        def add_connection(topic: str, message_type: str, **options: Any) -> Any:
            return writer.add_connection(topic, message_type, **options)

        def register_connection(connection: Connection) -> Any:
            definition, metadata = _get_schema(connection)[1].decode(errors="replace"), connection.metadata
            return add_connection(
                connection.topic,
                connection.message_type,
                msgdef=definition,
                md5sum=metadata.get("md5sum") or _compute_md5sum(connection.message_type, definition),
                callerid=metadata.get("callerid"),
                latching=int(metadata["latching"] in ("1", "true")) if "latching" in metadata else None,
            )

        handles = _register_connections(bag, register_connection)
        for address, data in messages:
            writer.write(handles[address.file_index][address.connection], address.log_time_ns, data)


def _write_mcap(path: Path, bag: Bag, messages: Messages, profile: str) -> None:
    with path.open("wb") as file:
        writer = McapWriter(file)
        writer.start(profile)
        register_schema = cache(writer.register_schema)

        @cache
        def register_channel(topic: str, encoding: str, schema_id: int, /, **metadata: str) -> int:
            return writer.register_channel(topic, encoding, schema_id, metadata)

        def register_connection(connection: Connection) -> int:
            schema_id = (
                register_schema(connection.type_name, *_get_schema(connection)) if connection.type_name else 0
            )
            return register_channel(connection.topic, connection.encoding, schema_id, **connection.metadata)

        channel_ids = _register_connections(bag, register_connection)
        for address, data in messages:
            container = bag.containers[address.file_index]
            sequence, publish_time_ns = 0, address.log_time_ns
            if isinstance(container, McapContainer):
                sequence, publish_time_ns = container.read_publication(address.chunk, address.offset)
            channel_id = channel_ids[address.file_index][address.connection]
            writer.add_message(channel_id, address.log_time_ns, bytes(data), publish_time_ns, sequence)
        for container in bag.containers:
            for record in (
                container.iterate_auxiliary_records() if isinstance(container, McapContainer) else ()
            ):
                if isinstance(record, Attachment):
                    writer.add_attachment(
                        record.create_time, record.log_time, record.name, record.media_type, record.data
                    )
                elif record.name != "rosbag2":  # That one describes the original's files and compression.
                    writer.add_metadata(record.name, record.metadata)
        writer.finish()  # type: ignore[no-untyped-call]


def _register_connections[Handle](
    bag: Bag, register: Callable[[Connection], Handle]
) -> list[dict[int, Handle]]:
    """Return the writer's handle of each connection, by file index and connection ID."""
    return [
        {key: register(connection) for key, connection in container.connections.items()}
        for container in bag.containers
    ]


def _get_schema(connection: Connection) -> tuple[str, bytes]:
    """Return the encoding and the definition. Older bags store none, so a standard type gets its own."""
    if not connection.schema and connection.encoding in ROS_ENCODINGS:
        ros_version = 1 if connection.encoding == "ros1" else 2
        typestore = load_typestore(ros_version == 1)
        if connection.message_type in typestore.types:
            definition, _ = typestore.generate_msgdef(connection.message_type, ros_version)
            return f"ros{ros_version}msg", definition.encode()
    return connection.schema_encoding, connection.schema


def _compute_md5sum(message_type: str, definition: str) -> str:
    """Return ROS 1's wildcard if the definition is incomplete."""
    with suppress(TypesysError, KeyError):
        typestore = get_typestore(Stores.EMPTY)
        typestore.register(get_types_from_msg(definition, message_type))
        return typestore.generate_msgdef(message_type)[1]
    return "*"

"""One pass through a bag, which collects the timestamps of the frames and all poses."""

import struct
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from movesift.io.clouds.rows import translate_parse_errors
from movesift.io.ros import foxglove
from movesift.io.ros.bag import Bag, MessageAddress
from movesift.io.ros.names import get_namespace, is_in_namespace
from movesift.io.ros.serialisation import HEADER_BYTE_LIMIT, normalise_frame_id, parse_header
from movesift.io.ros.tf import Link, TransformTree, extract_pose_row, get_frame_id
from movesift.io.ros.tf_builder import TransformTreeBuilder
from movesift.runtime.arrays import Times
from movesift.runtime.errors import MovesiftError

POSE_TYPES = (
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
)
_TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage", *foxglove.TRANSFORM_TYPES)


class TopicStream(NamedTuple):
    """The messages of one sensor topic, in log order."""

    addresses: list[MessageAddress]
    times: Times  # (F,) seconds: the header stamps if `has_header_stamps`, else `log_times`
    log_times: Times  # (F,) seconds
    frame_id: str
    has_header_stamps: bool


class PoseStream(NamedTuple):
    """The poses of one topic with one of `POSE_TYPES`."""

    link: Link
    child_id: str  # Empty unless the topic is Odometry


class BagIndex(NamedTuple):
    """The streams of the selected topics, and everything that the bag says about poses."""

    bag: Bag
    streams: dict[str, TopicStream]
    tf_tree: TransformTree
    tf_notes: dict[str, str]  # See `TransformTreeBuilder.notes`.
    pose_streams: dict[str, PoseStream]
    unreadable_counts: Counter[str]  # The skipped messages of each tf or pose topic


def index_bag(bag: Bag, topics: Sequence[str]) -> BagIndex:
    """Read all tf and pose messages, and the headers of the sensor `topics`."""
    indexer = _Indexer(bag)
    pose_topics = bag.find_topics_by_type(*POSE_TYPES)
    unreadable_counts = Counter[str]()
    for address in bag.iterate_addresses({*topics, *pose_topics, *_select_tf_topics(bag, topics[0])}):
        if address.topic in topics:
            indexer.add_sensor_message(address)
            continue
        try:
            (indexer.add_pose_message if address.topic in pose_topics else indexer.add_tf_message)(address)
        except MovesiftError, AttributeError, TypeError:
            unreadable_counts[address.topic] += 1
    streams = {topic: indexer.make_stream(topic) for topic in topics}
    tf_tree = indexer.tf_builder.build_tree()
    pose_streams = {
        topic: PoseStream(link, indexer.child_ids[topic])
        for topic, link in sorted(indexer.pose_builder.build_tree().links.items())
    }
    return BagIndex(bag, streams, tf_tree, indexer.tf_builder.notes, pose_streams, unreadable_counts)


def are_stamps_usable(header_stamps: Times, log_times: Times) -> bool:
    """Return False if the driver left `header.stamp` zero or constant, or set it too coarsely."""
    has_resolution = 2 * len(np.unique(header_stamps)) >= len(np.unique(log_times))
    is_advancing = len(header_stamps) == 1 or np.ptp(header_stamps) > 0
    return bool(has_resolution and header_stamps.max() > 0 and is_advancing)


class _Indexer:
    def __init__(self, bag: Bag) -> None:
        self.tf_builder = TransformTreeBuilder()
        self.pose_builder = TransformTreeBuilder()  # Each topic is a child.
        self.child_ids: dict[str, str] = {}
        self._bag = bag
        self._addresses = defaultdict[str, list[MessageAddress]](list)
        self._stamps = defaultdict[str, list[float]](list)
        self._frame_id_counts = defaultdict[str, Counter[str]](Counter)
        self._offset_topics = set[str]()  # Those of Foxglove clouds whose `pose` is not the identity

    def add_sensor_message(self, address: MessageAddress) -> None:
        topic, connection = address.topic, self._bag.get_connection(address)
        with translate_parse_errors(self._bag.describe_message(address), "message", struct.error):
            if connection.message_type in foxglove.CLOUD_TYPES:
                stamp, frame_id = self._add_foxglove_cloud(address)
            else:
                stamp, frame_id, _ = parse_header(connection, self._bag.read_data(address, HEADER_BYTE_LIMIT))
        self._addresses[topic].append(address)
        self._stamps[topic].append(stamp)
        self._frame_id_counts[topic][frame_id] += bool(frame_id)

    def add_pose_message(self, address: MessageAddress) -> None:
        message = self._bag.read_message(address)
        row = extract_pose_row(getattr(message.pose, "pose", message.pose))  # It may have a covariance.
        self.pose_builder.add_transform(_get_stamp(message), get_frame_id(message), address.topic, row)
        self.child_ids[address.topic] = normalise_frame_id(getattr(message, "child_frame_id", ""))

    def add_tf_message(self, address: MessageAddress) -> None:
        message = self._bag.read_message(address)
        is_static = address.topic.endswith("tf_static")
        for item in getattr(message, "transforms", [message]):
            if hasattr(item, "header"):
                time, parent_id, row = _get_stamp(item), get_frame_id(item), extract_pose_row(item.transform)
            else:
                time = foxglove.get_timestamp(item) or address.log_time_ns / 1e9
                parent_id = normalise_frame_id(item.parent_frame_id)
                row = foxglove.get_pose_row(
                    getattr(item, "translation", None), getattr(item, "rotation", None)
                )
            child_id = normalise_frame_id(item.child_frame_id)
            self.tf_builder.add_transform(time, parent_id, child_id, row, is_static=is_static)

    def make_stream(self, topic: str) -> TopicStream:
        addresses, header_stamps = self._addresses[topic], np.array(self._stamps[topic])
        log_times = np.array([address.log_time_ns for address in addresses]) / 1e9
        has_header_stamps = are_stamps_usable(header_stamps, log_times)
        frame_id = self._frame_id_counts[topic].most_common(1)[0][0]
        return TopicStream(
            addresses,
            header_stamps if has_header_stamps else log_times,
            log_times,
            _name_cloud_frame(topic) if topic in self._offset_topics else frame_id,
            has_header_stamps,
        )

    def _add_foxglove_cloud(self, address: MessageAddress) -> tuple[float, str]:
        """Return the stamp and the frame ID. The cloud's `pose` in that frame becomes a link in tf."""
        message = self._bag.read_message(address)
        stamp, frame_id = (
            foxglove.get_timestamp(message),
            normalise_frame_id(getattr(message, "frame_id", "")),
        )
        pose = getattr(message, "pose", None)
        row = foxglove.get_pose_row(getattr(pose, "position", None), getattr(pose, "orientation", None))
        time = stamp or address.log_time_ns / 1e9
        self.tf_builder.add_transform(time, frame_id, _name_cloud_frame(address.topic), row)
        if any(row[:6]):
            self._offset_topics.add(address.topic)
        return stamp, frame_id


def _name_cloud_frame(topic: str) -> str:
    return f"{topic}/pose"  # No normalised frame ID begins with a slash.


def _get_stamp(message: Any) -> float:
    return float(message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec)


def _select_tf_topics(bag: Bag, sensor_topic: str) -> list[str]:
    """Robots with namespaced tf topics reuse frame IDs, so those of the sensor's robot exclude the others."""
    topics = bag.find_topics_by_type(*_TF_TYPES)
    own_topics = [topic for topic in topics if is_in_namespace(sensor_topic, get_namespace(topic))]
    return own_topics if any(get_namespace(topic) != "/" for topic in own_topics) else topics

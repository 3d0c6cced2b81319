"""Selecting the topics that contain the frames."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from movesift.io.layouts import NO_COLOUR_TOPIC
from movesift.io.ros import realsense
from movesift.io.ros.bag import Bag
from movesift.io.ros.camera_info import CameraInfo, find_camera_info, get_camera_frame_id, read_camera_infos
from movesift.io.ros.images import IMAGE_TYPES, TopicKind, classify_image_message, get_encoding
from movesift.io.ros.names import count_shared_components, split_words, strip_transport
from movesift.io.ros.point_clouds import is_point_cloud
from movesift.runtime.errors import MovesiftError

_MAX_LISTED_TOPIC_COUNT = 30  # In an error message
_RANGE_KINDS = (TopicKind.POINTS, TopicKind.DEPTH, TopicKind.MONO16)
# These streams have the encodings of depth, so only their names keep them from being selected automatically.
_INTENSITY_WORDS = ("ir", "infra", "infrared", "confidence", "amplitude", "intensity", "disparity")


class SensorTopic(NamedTuple):
    """A topic of point clouds or images."""

    name: str
    kind: TopicKind
    frame_id: str = ""  # Only for images
    camera_info: CameraInfo | None = None


class TopicSelection(NamedTuple):
    """One or more point cloud topics, or a depth topic and optionally a colour topic."""

    range_topics: list[SensorTopic]
    colour_topic: SensorTopic | None
    is_colour_requested: bool
    reasons: list[str]
    notes: list[str]


def resolve_topic(bag: Bag, name: str) -> str | None:
    """Return the bag's spelling of a topic name, whose leading slash is optional."""
    return next((topic for topic in bag.topics if topic.lstrip("/") == name.strip().lstrip("/")), None)


def select_topics(bag: Bag, requested_names: Sequence[str]) -> TopicSelection:
    """Return the requested topics, completed by the only suitable ones."""
    names = [name for name in requested_names if name != NO_COLOUR_TOPIC]
    names = list(dict.fromkeys(resolve_topic(bag, name) or name for name in names))
    topics = {
        name: SensorTopic(name, TopicKind.POINTS) for name in bag.topics if is_point_cloud(bag.topics[name])
    }
    unusable: dict[str, str] = {}
    if not names or not topics.keys() >= set(names):
        image_topics, unusable = _classify_image_topics(bag)
        topics |= image_topics
    candidates = [topic for topic in topics.values() if topic.kind in _RANGE_KINDS]
    for name in names:
        if name not in topics:
            raise MovesiftError(
                f"{bag}: {name} is {unusable.get(name, 'not a point cloud or image topic')}. "
                f"Set --topic to one of: {_describe_topics(bag, candidates)}."
            )
    range_topics = [topics[name] for name in names if topics[name] in candidates]
    colour_topics = [topics[name] for name in names if topics[name] not in candidates]
    is_requested = bool(range_topics)
    range_topics = range_topics or _find_range_topics(bag, candidates, unusable)
    are_all_points = all(topic.kind is TopicKind.POINTS for topic in range_topics)
    is_single = len(range_topics) == 1
    if not (is_single or (are_all_points and is_requested)) or (are_all_points and colour_topics):
        hint = "A depth topic may be combined with one colour topic"
        if are_all_points and not colour_topics:
            hint = "Repeat --topic to merge several LiDARs"
        raise MovesiftError(
            f"{bag}: ambiguous topics: {_describe_topics(bag, range_topics + colour_topics)}. "
            f"Choose with --topic. {hint}."
        )
    reasons = [
        f"{topic.name} as {'points' if are_all_points else 'depth'}: "
        + ("--topic names it" if is_requested else _explain_range_topic(topic, candidates))
        for topic in range_topics
    ]
    notes = []
    is_colour_requested = bool(colour_topics)
    if not (are_all_points or is_colour_requested or NO_COLOUR_TOPIC in requested_names):
        colour_topics = _find_colour_topics(range_topics[0], list(topics.values()))
        if not colour_topics:
            notes = [f"{name} is not used as colour, because it is {why}." for name, why in unusable.items()]
    if len(colour_topics) > 1:
        raise MovesiftError(
            f"{bag}: several topics contain colour images: {_describe_topics(bag, colour_topics)}. "
            f"Add one with --topic, or add --topic {NO_COLOUR_TOPIC}."
        )
    return TopicSelection(range_topics, next(iter(colour_topics), None), is_colour_requested, reasons, notes)


def _classify_image_topics(bag: Bag) -> tuple[dict[str, SensorTopic], dict[str, str]]:
    """Return the usable image topics, and for each other one what it is instead."""
    kinds, frame_ids, unusable = {}, {}, {}
    for name in bag.find_topics_by_type(*IMAGE_TYPES):
        unusable[name] = "damaged, or in an unsupported format"
        with suppress(MovesiftError, ValueError):
            message = bag.read_first_message(name)
            unusable[name] = f"in the unsupported encoding {get_encoding(message)!r}"
            frame_ids[name] = get_camera_frame_id(name, message)
            if kind := classify_image_message(message, name):
                kinds[name] = (
                    TopicKind.DEPTH if realsense.is_depth_stream(name) and kind in _RANGE_KINDS else kind
                )
                del unusable[name]
    infos = read_camera_infos(bag) if kinds else []
    topics = {
        name: SensorTopic(name, kind, frame_ids[name], find_camera_info(name, frame_ids, infos))
        for name, kind in kinds.items()
    }
    return topics, unusable


def _find_range_topics(
    bag: Bag, candidates: list[SensorTopic], unusable: dict[str, str]
) -> list[SensorTopic]:
    """Prefer what can be back-projected as it is: a LiDAR's range images are mono16, and have no pinhole."""
    if not (topics := [topic for topic in candidates if not _is_intensity_stream(topic)]):
        descriptions = [
            f"{name} ({unusable.get(name, connection.type_name or connection.encoding)})"
            for name, connection in list(bag.topics.items())[:_MAX_LISTED_TOPIC_COUNT]
        ]
        raise MovesiftError(
            f"{bag}: no topic contains point clouds or depth images. "
            f"Its topics: {', '.join(descriptions) or 'none'}. Record one that does, or name it with --topic."
        )
    topics = _keep_best(
        topics,
        lambda topic: (
            topic.kind is not TopicKind.MONO16,
            topic.kind is TopicKind.POINTS or bool(topic.camera_info),
        ),
    )
    return _drop_compressed_copies(topics)


def _is_intensity_stream(topic: SensorTopic) -> bool:
    """The last component that names a stream decides, by its first such word: aligned_depth_to_infra1."""
    if topic.kind is TopicKind.POINTS:
        return False
    if (is_depth := realsense.is_depth_stream(topic.name)) is not None:
        return not is_depth
    words = (word for component in reversed(topic.name.split("/")) for word in split_words(component))
    return next((word for word in words if word in ("depth", *_INTENSITY_WORDS)), "depth") != "depth"


def _explain_range_topic(topic: SensorTopic, candidates: list[SensorTopic]) -> str:
    if not (other_names := [other.name for other in candidates if other is not topic]):
        return "it is the only topic of point clouds or depth images"
    return (
        f"the other candidates ({', '.join(other_names[:_MAX_LISTED_TOPIC_COUNT])}) are intensity images, "
        "copies, or have no CameraInfo"
    )


def _find_colour_topics(depth: SensorTopic, topics: list[SensorTopic]) -> list[SensorTopic]:
    """Prefer colour that is registered to the depth, then the nearest namespace. Grey must be unambiguous."""
    colour_topics = [topic for topic in topics if topic.kind is TopicKind.COLOUR]
    if not colour_topics:
        grey_topics = [topic for topic in topics if topic.kind is TopicKind.GREY]
        return grey_topics if len(grey_topics) == 1 else []
    colour_topics = _keep_best(
        colour_topics,
        lambda topic: (topic.frame_id == depth.frame_id, count_shared_components(topic.name, depth.name)),
    )
    return _drop_compressed_copies(colour_topics)


def _keep_best(
    topics: list[SensorTopic], rank: Callable[[SensorTopic], tuple[int, ...]]
) -> list[SensorTopic]:
    best_rank = max(map(rank, topics))
    return [topic for topic in topics if rank(topic) == best_rank]


def _drop_compressed_copies(topics: list[SensorTopic]) -> list[SensorTopic]:
    names = {topic.name for topic in topics}
    return [topic for topic in topics if strip_transport(topic.name) not in names - {topic.name}]


def _describe_topics(bag: Bag, topics: Sequence[SensorTopic]) -> str:
    descriptions = (
        f"{topic.name} ({topic.kind}, {bag.message_counts[topic.name]})"
        for topic in topics[:_MAX_LISTED_TOPIC_COUNT]
    )
    return ", ".join(descriptions) or "none"

"""From a bag to a recording."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from movesift.core.recording import Recording
from movesift.io.cameras import CameraOptions
from movesift.io.ros.bag import Bag
from movesift.io.ros.images import TopicKind
from movesift.io.ros.index import POSE_TYPES, BagIndex, index_bag
from movesift.io.ros.poses import attach_bag_poses
from movesift.io.ros.scans import load_bag_scans
from movesift.io.ros.topics import TopicSelection, resolve_topic, select_topics
from movesift.io.ros.video import load_bag_video
from movesift.io.trajectories import PoseMode
from movesift.runtime.errors import MovesiftError


def load_bag(
    paths: Sequence[Path],
    requested_topics: Sequence[str],
    camera_options: CameraOptions,
    poses: str | None,
    *,
    has_extrinsic: bool,
) -> tuple[Recording, str | None]:
    """Open the files of one bag.

    Args:
        requested_topics: Empty to select the only suitable topics.
        poses: A pose topic, a pose file or a `PoseMode`. None selects the bag's poses, if any.
        has_extrinsic: The caller applies body_from_sensor, so it is not taken from tf.

    Returns:
        The frames in log order, and `poses` if the caller still has to apply it, else None.
    """
    bag = Bag(paths)
    selection = select_topics(bag, requested_topics)
    try:
        recording, index = _load_frames(bag, selection, camera_options)
    except MovesiftError as error:
        has_colour_options = any(
            option is not None
            for option in (camera_options.colour_intrinsics, camera_options.colour_extrinsic)
        )
        if not selection.colour_topic or selection.is_colour_requested or has_colour_options:
            raise
        recording, index = _load_frames(bag, selection._replace(colour_topic=None), camera_options)
        recording = recording.with_note(f"{selection.colour_topic.name} is not used as colour. {error}")

    pose_topics = bag.find_topics_by_type(*POSE_TYPES)
    pose_topic = resolve_topic(bag, poses) if poses else None
    if poses is None or pose_topic in pose_topics:
        frame_id = index.streams[selection.range_topics[0].name].frame_id
        return attach_bag_poses(recording, index, frame_id, pose_topic, has_extrinsic=has_extrinsic), None
    if poses not in PoseMode and not Path(poses).exists():
        raise MovesiftError(
            f"{poses}: no such file, and no pose topic of {bag}. "
            f"Set --poses to {', '.join([*pose_topics, 'a pose file'])}, 'fixed' or 'estimate'."
        )
    return recording, poses


def _load_frames(bag: Bag, selection: TopicSelection, options: CameraOptions) -> tuple[Recording, BagIndex]:
    range_topics, colour_topic = selection.range_topics, selection.colour_topic
    topics = [topic.name for topic in (*range_topics, colour_topic) if topic]
    index = index_bag(bag, topics)
    if range_topics[0].kind is TopicKind.POINTS:
        recording = load_bag_scans(index, topics)
    else:
        recording = load_bag_video(index, range_topics[0], colour_topic, options)

    reasons = list(selection.reasons)
    if colour_topic:
        reason = (
            "--topic names it"
            if selection.is_colour_requested
            else "it is the nearest camera in colour or grey"
        )
        reasons.append(f"{colour_topic.name} as colour: {reason}")
    source = recording.source._replace(
        kind=f"ROS bag, {' and '.join(topics)}",
        load_options={"topic": topics, **recording.source.load_options},
        has_known_unit=True,
        is_slow_to_decode=True,
        files=bag.files,
        bag_paths=bag.paths,
        selections=(*reasons, *recording.source.selections),
    )
    primary = index.streams[topics[0]]
    notes = (*bag.notes, *selection.notes, *recording.notes)
    recording = replace(recording, times=primary.times, has_timestamps=True, source=source, notes=notes)
    if not primary.has_header_stamps:
        recording = recording.with_note(
            f"The header stamps of {topics[0]} are unset or too coarse, so the log times are used."
        )
    return recording, index

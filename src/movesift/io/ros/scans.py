"""A recording from PointCloud2 topics. Several scanners are merged into one frame, and keep their origins."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from movesift.core.fields import NORMAL_FIELD_CHOICES, XYZ, name_columns, pack_columns, split_columns
from movesift.core.frame import find_valid_rows
from movesift.core.frame_content import Cloud
from movesift.core.recording import Recording
from movesift.geometry.deskew import compute_time_offsets
from movesift.geometry.poses import transform_points
from movesift.io.clouds.pcd import PcdWriter
from movesift.io.clouds.rows import Columns
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.ordering import match_nearest_times
from movesift.io.ros.bag import Bag, MessageAddress
from movesift.io.ros.index import BagIndex
from movesift.io.ros.point_clouds import read_point_cloud
from movesift.runtime.arrays import AnyArray, Pose, Poses, Times
from movesift.runtime.errors import MovesiftError

_NORMAL_FIELD_NAMES = frozenset(chain.from_iterable(NORMAL_FIELD_CHOICES))


class ScanMessage(NamedTuple):
    """One scanner's part of a frame."""

    scanner_index: int
    address: MessageAddress
    delay_s: float  # After the frame's timestamp


def load_bag_scans(index: BagIndex, topics: Sequence[str]) -> Recording:
    """Return a frame for each message of the first topic, merged with the nearest of each other topic.

    The first topic is the primary scanner: its timestamps and coordinate frame are the recording's.
    """
    bag = index.bag
    primary = index.streams[topics[0]]
    if len(topics) == 1:
        return Recording.from_readers(
            [partial(read_point_cloud, bag, address) for address in primary.addresses]
        )

    frames, period_s = match_scan_messages(index, topics), _compute_period(primary.times)
    mounts = [np.eye(4), *(_lookup_primary_from_scanner(index, topics[0], topic) for topic in topics[1:])]
    readers = [
        partial(_read_merged_scans, bag, messages, np.array(mounts), time, period_s)
        for messages, time in zip(frames, primary.times, strict=True)
    ]
    recording = replace(Recording.from_readers(readers), mounts=np.array(mounts))
    if incomplete_count := sum(len(messages) < len(topics) for messages in frames):
        return recording.with_note(
            f"Frames that lack a scanner, which has no message near their timestamp: {incomplete_count}."
        )
    return recording


def match_scan_messages(index: BagIndex, topics: Sequence[str]) -> list[list[ScanMessage]]:
    """Return the messages of each frame: one of the first topic, and the nearest of each other one."""
    primary = index.streams[topics[0]]
    frames = [[ScanMessage(0, address, 0.0)] for address in primary.addresses]
    max_offset_s = CONFIG.scan_offset_periods * _compute_period(primary.times)
    for scanner_index, topic in enumerate(topics[1:], start=1):
        stream = index.streams[topic]
        stream_names = f"{index.bag}: {topics[0]} and {topic}"
        matches = match_nearest_times(primary.times, stream.times, max_offset_s, stream_names)
        for messages, time, match in zip(frames, primary.times, matches, strict=True):
            if match is not None:
                messages.append(
                    ScanMessage(scanner_index, stream.addresses[match], stream.times[match] - time)
                )
    return frames


def _compute_period(times: Times) -> float:
    return float(np.median(np.abs(np.diff(times)))) if len(times) > 1 else CONFIG.default_scan_period_s


def _lookup_primary_from_scanner(index: BagIndex, primary_topic: str, topic: str) -> Pose:
    primary = index.streams[primary_topic]
    frame_id = index.streams[topic].frame_id
    if not index.tf_tree.is_connected(frame_id, primary.frame_id):
        raise MovesiftError(
            f"{index.bag}: tf has no transform from '{frame_id}' of {topic} to '{primary.frame_id}'. "
            "Record /tf_static, or pass only one --topic."
        )
    return index.tf_tree.lookup_poses(frame_id, primary.times[:1], primary.frame_id)[0]


def _read_merged_scans(
    bag: Bag, messages: list[ScanMessage], primary_from_scanners: Poses, time: float, period_s: float
) -> Cloud:
    """Merge into the primary scanner's frame. Point timestamps let deskewing remove the scans' delays."""
    parts = []
    part_offsets_s = []
    for scanner_index, address, delay_s in messages:
        cloud = read_point_cloud(bag, address)
        point_count = len(cloud.points)
        columns = _transform_columns(cloud, primary_from_scanners[scanner_index])
        parts.append(columns | {"scanner": np.full(point_count, scanner_index, np.uint8)})
        sweep_s = (
            None if cloud.stamps is None else compute_time_offsets(cloud.stamps, time + delay_s, period_s)
        )
        part_offsets_s.append(np.full(point_count, delay_s) + (0 if sweep_s is None else sweep_s))
    columns = _concatenate_columns(parts)
    offsets_s = np.concatenate(part_offsets_s)
    is_skewed = len(offsets_s) and np.ptp(offsets_s) > period_s / CONFIG.skew_steps_per_period
    return Cloud(
        np.column_stack([columns[axis] for axis in XYZ]),
        stamps=offsets_s if is_skewed else None,
        fields=pack_columns(columns),
        scanners=columns["scanner"],
        writer=PcdWriter(),
    )


def _transform_columns(cloud: Cloud, primary_from_scanner: Pose) -> dict[str, AnyArray]:
    """Invalid points become NaN, because the transform would disguise them. Normals are dropped."""
    with np.errstate(all="ignore"):
        is_valid = find_valid_rows(cloud.points)
        points = np.where(is_valid[:, None], transform_points(primary_from_scanner, cloud.points), np.nan)
    columns = {} if cloud.fields is None else split_columns(cloud.fields)
    columns = {name: values for name, values in columns.items() if name not in _NORMAL_FIELD_NAMES}
    return columns | name_columns(XYZ, points.astype(cloud.points.dtype))


def _concatenate_columns(parts: Sequence[Columns]) -> dict[str, AnyArray]:
    """A field that a part lacks is filled with zeros."""
    templates = {name: values for part in parts for name, values in part.items()}
    return {
        name: np.concatenate(
            [
                part.get(name, np.zeros((len(part["x"]), *template.shape[1:]), template.dtype))
                for part in parts
            ]
        )
        for name, template in templates.items()
    }

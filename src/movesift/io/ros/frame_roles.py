"""The roles of tf frames, by REP 105: which is continuous, which is global, and where the sensor is."""

import struct
from contextlib import suppress

import numpy as np

from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.ros.index import BagIndex
from movesift.io.ros.names import split_words
from movesift.io.ros.point_clouds import POINT_CLOUD_2_TYPE
from movesift.io.ros.serialisation import HEADER_BYTE_LIMIT, parse_header
from movesift.io.ros.tf import TransformTree, is_map_frame, is_odom_frame, is_world_frame
from movesift.runtime.errors import MovesiftError

_LIDAR_WORDS = frozenset({"lidar", "velodyne", "ouster", "os", "livox", "hesai", "rslidar", "laser"})


def select_continuous_frame(index: BagIndex, frame_id: str) -> tuple[str, str] | None:
    """Return the world frame in which `frame_id` moves without jumps, and why. None if it moves in none."""
    tree = index.tf_tree
    chain = tree.get_chain_to_root(frame_id)
    ancestor_ids = [name for name in chain if tree.is_moving(frame_id, name)]
    odometry_parent_ids = {stream.link.parent_id for stream in index.pose_streams.values() if stream.child_id}
    for name in ancestor_ids:
        if is_odom_frame(name):
            return name, "it is continuous by REP 105"
        if name != chain[-1] and _is_correction(tree, name):
            return name, "it is continuous, whereas its link to its parent jumps"
        if name in odometry_parent_ids:
            return name, "odometry refers to it"
        if is_map_frame(name):
            return name, "the sensor moves in no odom frame"
    if ancestor_ids:
        return chain[-1], "it is the root"
    # If the robot's frame already has a parent, odometry publishes its own frame as a child.
    for name in tree.links:
        if is_odom_frame(name) and is_mounted(tree, frame_id, name) and tree.is_moving(frame_id, name):
            return name, "it is continuous by REP 105, though published as a child"
    return None


def select_output_frame(tree: TransformTree, continuous_id: str) -> str:
    """Return `map` if it is an ancestor, else the root if that is fixed to the world."""
    chain = tree.get_chain_to_root(continuous_id)
    is_root_fixed = is_world_frame(chain[-1]) or not tree.is_moving(continuous_id, chain[-1])
    return next(filter(is_map_frame, chain), chain[-1] if is_root_fixed else continuous_id)


def is_mounted(tree: TransformTree, frame_id: str, body_id: str) -> bool:
    """Return whether tf links two frames of one robot, without passing through a world frame."""
    if not (frame_id and body_id and tree.is_connected(frame_id, body_id)):
        return False
    return not any(map(is_world_frame, tree.get_path(frame_id, body_id)[1:-1]))


def find_base_frame(tree: TransformTree, frame_id: str) -> str:
    """Return the frame that poses without a child frame describe: base_link, or the robot's topmost one."""
    robot_ids = [frame_id]
    for name in tree.get_chain_to_root(frame_id)[1:]:
        if is_world_frame(name):
            break
        robot_ids.append(name)
    return next((name for name in robot_ids if name.endswith("base_link")), robot_ids[-1])


def find_moving_bodies(tree: TransformTree, world_id: str) -> list[str]:
    """Return the frames that move directly in a world frame which is connected to `world_id`."""
    return [
        name
        for name, link in tree.links.items()
        if link.trajectory.times is not None
        and (link.parent_id == world_id or is_world_frame(link.parent_id))
        and not is_world_frame(name)
        and tree.is_connected(name, world_id)
    ]


def find_scanner_frame(index: BagIndex, body_id: str) -> str:
    """Return the LiDAR's frame on a body, for clouds whose header names a world frame. By default the body.

    It is that of the other point cloud topics, or the only leaf that is named as a LiDAR, or the only leaf.
    """
    bag, tree = index.bag, index.tf_tree
    mounted_ids = [
        name for name in tree.links if not is_world_frame(name) and is_mounted(tree, name, body_id)
    ]
    parent_ids = {link.parent_id for link in tree.links.values()}
    leaf_ids = {name for name in mounted_ids if name not in parent_ids}
    cloud_ids = set()
    for topic in bag.find_topics_by_type(POINT_CLOUD_2_TYPE):
        with suppress(MovesiftError, struct.error, IndexError):
            data = bag.read_data(next(bag.iterate_addresses([topic])), HEADER_BYTE_LIMIT)
            cloud_ids.add(parse_header(bag.topics[topic], data).frame_id)
    lidar_ids = {
        name for name in leaf_ids if "imu" not in (words := split_words(name)) and _LIDAR_WORDS & set(words)
    }
    choices = (cloud_ids.intersection(mounted_ids) - {body_id}, lidar_ids, leaf_ids)
    return next((names.pop() for names in choices if len(names) == 1), body_id)


def _is_correction(tree: TransformTree, child_id: str) -> bool:
    """Whether a link to a world frame is constant between jumps, as a localiser publishes it."""
    parent_id, (poses, times) = tree.links[child_id]
    if times is None or not is_world_frame(parent_id):
        return False
    has_changed = np.abs(np.diff(poses, axis=0)).max(axis=(1, 2)) > CONFIG.static_transform_tolerance
    return not (has_changed[1:] & has_changed[:-1]).any()

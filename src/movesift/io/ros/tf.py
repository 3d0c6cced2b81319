"""The tree of a robot's coordinate frames."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from movesift.io.ros.names import split_words
from movesift.io.ros.serialisation import normalise_frame_id
from movesift.io.trajectories import Trajectory, interpolate_poses, is_covered, is_in_gap
from movesift.runtime.arrays import BoolArray, Poses, Times


class Link(NamedTuple):
    """parent_from_child over time. A static link has one pose and no times, so it is valid at all times."""

    parent_id: str
    trajectory: Trajectory


def get_frame_id(message: Any) -> str:
    """Return the normalised `header.frame_id`."""
    return normalise_frame_id(message.header.frame_id)


def extract_pose_row(pose: Any) -> list[float]:
    """Return x, y, z, qx, qy, qz, qw of a geometry_msgs Transform or Pose."""
    if hasattr(pose, "translation"):
        position, rotation = pose.translation, pose.rotation
    else:
        position, rotation = pose.position, pose.orientation
    return [position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w]


def is_odom_frame(frame_id: str) -> bool:
    """Return whether this is REP 105's continuous world frame, with any prefix or suffix."""
    return not {"odom", "odometry"}.isdisjoint(split_words(frame_id.rpartition("/")[2]))


def is_map_frame(frame_id: str) -> bool:
    """Return whether this is REP 105's global world frame, in which poses may jump."""
    return "map" in split_words(frame_id.rpartition("/")[2])


def is_world_frame(frame_id: str) -> bool:
    """Return whether the name is that of a frame which is fixed to the world."""
    is_other = not {"world", "earth", "utm"}.isdisjoint(split_words(frame_id.rpartition("/")[2]))
    return is_other or is_odom_frame(frame_id) or is_map_frame(frame_id)


class TransformTree:
    """The link of each coordinate frame to its parent. Methods that take two frames need connected ones."""

    def __init__(self, links: Mapping[str, Link]) -> None:
        self.links = links

    def with_link(self, child_id: str, link: Link) -> TransformTree:
        """Return a copy with a further frame."""
        return TransformTree({**self.links, child_id: link})

    def get_chain_to_root(self, frame_id: str) -> list[str]:
        """Return `frame_id` and its ancestors, ending with the root. A cycle is cut."""
        chain = [frame_id]
        while (link := self.links.get(chain[-1])) and link.parent_id not in chain:
            chain.append(link.parent_id)
        return chain

    def get_path(self, frame_id: str, target_id: str) -> list[str]:
        """Return the frames from `frame_id` to `target_id`, including both."""
        upward_ids, downward_ids = self._split_path(frame_id, target_id)
        return [*upward_ids, self.get_chain_to_root(frame_id)[len(upward_ids)], *reversed(downward_ids)]

    def is_connected(self, frame_id: str, other_id: str) -> bool:
        """Return whether two frames have a common ancestor."""
        return not set(self.get_chain_to_root(frame_id)).isdisjoint(self.get_chain_to_root(other_id))

    def is_moving(self, frame_id: str, target_id: str) -> bool:
        """Return whether any link between two frames changes over time."""
        return any(link.times is not None for link in self._iterate_links(frame_id, target_id))

    def is_covered(self, frame_id: str, times: Times, target_id: str) -> BoolArray:
        """Return (F,) whether every link between two frames has a pose at each time."""
        links = self._iterate_links(frame_id, target_id)
        return np.all([np.ones(len(times), bool), *(is_covered(link, times) for link in links)], axis=0)

    def is_in_gap(self, frame_id: str, times: Times, target_id: str) -> BoolArray:
        """Return (F,) whether any link between two frames has a dropout at each time."""
        links = self._iterate_links(frame_id, target_id)
        return np.any([np.zeros(len(times), bool), *(is_in_gap(link, times) for link in links)], axis=0)

    def lookup_poses(self, frame_id: str, times: Times, target_id: str, *, extrapolate: bool = True) -> Poses:
        """Return (F, 4, 4) target_from_frame. Without `extrapolate`, a link keeps its first and last pose."""

        def compose_links(child_ids: list[str]) -> Poses:
            poses = np.tile(np.eye(4), (len(times), 1, 1))
            for child_id in child_ids:
                link = self.links[child_id].trajectory
                link_times = times
                if not extrapolate and link.times is not None:
                    link_times = times.clip(link.times.min(), link.times.max())
                poses = interpolate_poses(link, link_times) @ poses
            return poses

        ancestor_from_frame, ancestor_from_target = map(compose_links, self._split_path(frame_id, target_id))
        return np.linalg.inv(ancestor_from_target) @ ancestor_from_frame

    def _split_path(self, frame_id: str, target_id: str) -> tuple[list[str], list[str]]:
        """Return the chain of each frame up to their nearest common ancestor, which is excluded."""
        chain, target_chain = self.get_chain_to_root(frame_id), self.get_chain_to_root(target_id)
        ancestor_id = next(name for name in chain if name in target_chain)
        return chain[: chain.index(ancestor_id)], target_chain[: target_chain.index(ancestor_id)]

    def _iterate_links(self, frame_id: str, target_id: str) -> Iterator[Trajectory]:
        for child_ids in self._split_path(frame_id, target_id):
            yield from (self.links[child_id].trajectory for child_id in child_ids)

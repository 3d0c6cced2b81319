"""A copy of a recording's bag, without some points of its frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from movesift.core.recording import Recording
from movesift.io.ros.bag import Bag, MessageAddress
from movesift.io.ros.bag_writer import write_bag
from movesift.io.ros.containers.base import Buffer
from movesift.io.ros.index import index_bag
from movesift.io.ros.point_clouds import is_point_cloud
from movesift.io.ros.point_removal import remove_points
from movesift.io.ros.scans import match_scan_messages
from movesift.runtime.arrays import BoolArray


def write_filtered_bag(path_stem: Path, recording: Recording, masks: Sequence[BoolArray]) -> int:
    """Write the bag of `recording` again, without the points in each frame's (N,) mask.

    Returns:
        The number of messages of the recording's topics that are in no frame, and so are unchanged.
    """
    bag = Bag(recording.source.bag_paths)
    topics = recording.source.load_options["topic"]
    topics = topics if is_point_cloud(bag.topics[topics[0]]) else topics[:1]  # Colour is not filtered.
    frames = match_scan_messages(index_bag(bag, topics), topics)
    uses = defaultdict[MessageAddress, list[tuple[int, int]]](list)  # Indices of a frame and of its scanner
    for frame_index, name in enumerate(recording.names):  # A name is the index among all frames of the bag.
        for scanner_index, address, _ in frames[int(name)]:
            uses[address].append((frame_index, scanner_index))

    def get_mask(frame_index: int, scanner_index: int) -> BoolArray:
        mask = masks[frame_index]
        return mask if len(topics) == 1 else mask[recording[frame_index].scanners == scanner_index]

    def iterate_messages() -> Iterator[tuple[MessageAddress, Buffer]]:
        for address in bag.iterate_addresses(bag.topics):
            data = bag.read_data(address)
            if address in uses and (mask := np.any([get_mask(*use) for use in uses[address]], axis=0)).any():
                data = remove_points(bag.get_connection(address), data, mask, bag.describe_message(address))
            yield address, data

    write_bag(path_stem, bag, iterate_messages())
    return sum(bag.message_counts[topic] for topic in topics) - len(uses)

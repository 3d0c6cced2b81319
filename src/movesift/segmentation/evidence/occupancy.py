"""Votes by Eq. 2 of Sofer et al.: does a reference frame have a point near this one? Needs no viewpoint.

The neighbourhood is a box of two voxels a side around the point, in the finest of a few grids in which the
point's own frame has enough points. So it widens where a cloud is sparse or noisy. A frame is stored as a
hashed bit for each box that holds a point, and a vote reads one bit.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from movesift.runtime.arrays import BoolArray, FloatArray, Points
from movesift.runtime.jit import inline, kernel
from movesift.segmentation.evidence.config import OccupancyConfig
from movesift.segmentation.evidence.votes import Vote, Votes

type _Bytes = NDArray[np.uint8]
type _Hashes = NDArray[np.uint32]

_BITS_PER_POINT = 256  # Collisions then mark one or two percent of the empty boxes as occupied.
_MIN_CAPACITY_POINTS = 8000


class OccupancyHash(NamedTuple):
    """The boxes in which a frame has points. A reference needs only the first field."""

    occupancy_bits: _Bytes
    box_hashes: _Hashes = np.empty(0, np.uint32)  # (S,) of each point's box
    is_isolated: BoolArray = np.empty(0, bool)  # (S,) even its largest box holds too few points for a vote


EMPTY_OCCUPANCY_HASH = OccupancyHash(np.empty(0, np.uint8))


def build_occupancy_hash(points: Points, cell_size: float, config: OccupancyConfig) -> OccupancyHash:
    """Hash (S, 3) float32 points of the local frame. `cell_size` is in metres."""
    bit_count = 1 << (_BITS_PER_POINT * max(len(points), _MIN_CAPACITY_POINTS)).bit_length()
    bits = np.zeros(bit_count // 8, np.uint8)
    point_counts = np.zeros(bit_count // 8, np.uint8)
    box_hashes = np.empty(len(points), np.uint32)
    is_isolated = np.empty(len(points), bool)
    scales = (1 / (np.array(config.voxel_sizes_cells) * cell_size)).astype(np.float32)
    _mark_boxes(points, scales, config.target_point_count, bits, point_counts)
    _select_boxes(
        points,
        scales,
        point_counts,
        config.target_point_count,
        config.min_point_count,
        box_hashes,
        is_isolated,
    )
    return OccupancyHash(bits, box_hashes, is_isolated)


def classify_occupancy(reference: OccupancyHash, query: OccupancyHash, votes: Votes) -> None:
    """Write the vote of `reference` on each of the S points of `query` into (S,) `votes`."""
    _look_up_boxes(reference.occupancy_bits, query.box_hashes, query.is_isolated, votes)


@inline
def _hash_box(x: int, y: int, z: int, grid: int) -> np.uint32:
    """Boxes that are adjacent along x get adjacent bits."""
    line = np.uint64(y * 0x1F3D5B79 + z * 0x2545F4914F6CDD1D + grid * 0x632BE5AB)
    return np.uint32(
        ((line ^ line >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) + np.uint64(x)
    )


@inline
def _quantise_point(points: Points, i: int, scale: np.float32, offset: float) -> tuple[int, int, int]:
    x, y, z = points[i, 0] * scale + offset, points[i, 1] * scale + offset, points[i, 2] * scale + offset
    return int(np.floor(x)), int(np.floor(y)), int(np.floor(z))


@kernel
def _mark_boxes(points: Points, scales: FloatArray, max_count: int, bits: _Bytes, counts: _Bytes) -> None:
    """A box is indexed by the corner at its centre, so a point lies in those of its voxel's eight corners."""
    mask = np.uint32(len(bits) - 1)
    for grid in range(len(scales)):
        for i in range(len(points)):
            x, y, z = _quantise_point(points, i, scales[grid], 0.0)
            for line in range(4):
                first_box = _hash_box(x, y + (line & 1), z + (line >> 1), grid)
                for box in (first_box, np.uint32(first_box + 1)):
                    bits[np.uint32(box >> 3 & mask)] |= np.uint8(1 << (box & 7))
                    counts[np.uint32(box & mask)] += counts[np.uint32(box & mask)] < max_count


@kernel
def _select_boxes(
    points: Points,
    scales: FloatArray,
    counts: _Bytes,
    target_count: int,
    min_count: int,
    boxes: _Hashes,
    is_isolated: BoolArray,
) -> None:
    mask = np.uint32(len(counts) - 1)
    for i in range(len(points)):
        for grid in range(len(scales)):
            x, y, z = _quantise_point(points, i, scales[grid], 0.5)
            boxes[i] = _hash_box(x, y, z, grid)
            if counts[np.uint32(boxes[i] & mask)] >= target_count:
                break
        is_isolated[i] = counts[np.uint32(boxes[i] & mask)] < min_count


@kernel
def _look_up_boxes(bits: _Bytes, boxes: _Hashes, is_isolated: BoolArray, votes: Votes) -> None:
    mask = np.uint32(len(bits) - 1)
    for i in range(len(boxes)):
        is_occupied = bits[np.uint32(boxes[i] >> 3 & mask)] >> (boxes[i] & 7) & 1
        empty_vote = Vote.UNOBSERVED.value if is_isolated[i] else Vote.UNMATCHED.value
        votes[i] = Vote.OCCUPIED.value if is_occupied else empty_vote

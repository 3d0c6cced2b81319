"""Voxel hashing: an integer key for each voxel, and a hash table from keys to dense indices."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from movesift.runtime.arrays import AnyArray, FloatArray, Indices, IntArray, Points
from movesift.runtime.jit import inline, kernel

# An int64 key holds 2 bits for a caller's tag, then z, y and x in 20 bits each, so that a neighbour's key
# is one addition away.
type VoxelKeys = IntArray

_BITS_PER_AXIS = 20
_COORDINATE_BIAS = 1 << (_BITS_PER_AXIS - 1)
KEY_STRIDES = np.array([1, 1 << _BITS_PER_AXIS, 1 << 2 * _BITS_PER_AXIS])
KEY_TAG_STRIDE = 1 << 3 * _BITS_PER_AXIS
# The 27 offsets of a 3x3x3 block, ascending
NEIGHBOUR_KEY_OFFSETS = (np.indices((3, 3, 3)).reshape(3, -1).T[:, ::-1] - 1) @ KEY_STRIDES
# The 13 neighbours with a larger key form five runs along x: one of length 1, then four of length 3.
_FORWARD_RUN_OFFSETS = NEIGHBOUR_KEY_OFFSETS[[14, 15, 18, 21, 24]]


class VoxelTable(NamedTuple):
    """A hash table of distinct keys. A voxel's index is the rank of its key's first appearance."""

    keys: VoxelKeys  # (V,)
    slots: IntArray  # Open addressing: each holds a voxel index, or -1.


def compute_voxel_keys(points: Points, voxel_size: float) -> VoxelKeys:
    """Return the (N,) keys of (N, 3) float32 points. Keys saturate half a million voxels from the origin.

    Further columns are ignored, which is faster than a slice that drops them.
    """
    keys = np.empty(len(points), np.int64)
    _encode_keys(points.ravel(), points.shape[1], np.float32(1 / voxel_size), keys)
    return keys


def decode_voxel_keys(keys: VoxelKeys) -> IntArray:
    """Return the (N, 3) integer coordinates of the voxels' minimum corners, in voxels."""
    return ((keys[:, None] >> _BITS_PER_AXIS * np.arange(3)) & (2 * _COORDINATE_BIAS - 1)) - _COORDINATE_BIAS


def index_voxels(keys: VoxelKeys) -> tuple[VoxelTable, Indices, Indices]:
    """Return the table of (N,) keys, each key's voxel index (N,), and each voxel's first row (V,)."""
    slots = np.full(1 << (len(keys) * 3 // 2 + 1).bit_length(), -1, np.int32)
    distinct_keys = np.empty_like(keys)
    voxel_indices, first_rows = np.empty((2, len(keys)), np.int32)
    count = _insert_keys(keys, slots, distinct_keys, voxel_indices, first_rows)
    return VoxelTable(distinct_keys[:count], slots), voxel_indices, first_rows[:count]


def find_voxels(table: VoxelTable, keys: VoxelKeys) -> Indices:
    """Return the voxel index of each key, or -1 if it is absent, in the shape of `keys`."""
    voxel_indices = np.empty(keys.size, np.int32)
    _look_up_keys(keys.ravel(), table.slots, table.keys, voxel_indices)
    return voxel_indices.reshape(keys.shape)


def find_adjacent_voxels(table: VoxelTable) -> Indices:
    """Return (E, 2) uint32 indices of the voxels that share a face, an edge or a corner, each pair once."""
    # Three sentinels let the kernel read a whole run without a bounds check.
    sorted_keys = np.append(np.sort(table.keys), np.full(3, np.iinfo(np.int64).max))
    voxel_indices = find_voxels(table, sorted_keys).view(np.uint32)  # Twice as fast as `np.argsort`
    pairs = np.empty((13 * len(table.keys) + 1, 2), np.uint32)
    return pairs[: _collect_adjacent_pairs(sorted_keys, voxel_indices, _FORWARD_RUN_OFFSETS, pairs)]


def dilate_voxels(keys: VoxelKeys) -> VoxelTable:
    """Return the table of these voxels and their 26 neighbours."""
    for stride in KEY_STRIDES:
        keys = (index_voxels(keys)[0].keys[:, None] + np.array([-stride, 0, stride])).ravel()
    return index_voxels(keys)[0]


def compute_voxel_means(batches: Iterable[FloatArray], voxel_size: float) -> FloatArray:
    """Return the (V, C) mean row of each voxel, from (N, C) float32 batches whose rows start with x, y, z."""
    means: FloatArray = np.empty((0, 0), np.float32)
    counts: AnyArray = np.empty(0)
    for batch in batches:
        rows = np.concatenate([means, batch]) if len(means) else batch
        weights = np.concatenate([counts, np.ones(len(batch))])
        _, voxel_indices, _ = index_voxels(compute_voxel_keys(rows, voxel_size))
        counts = np.bincount(voxel_indices, weights)
        sums = np.array([np.bincount(voxel_indices, column * weights) for column in rows.T])
        means = (sums / counts).T.astype(np.float32, order="C")
    return means


def select_first_per_voxel(points: Points, voxel_size: float) -> Indices:
    """Return the (V,) index of the first of (N, 3) float32 points in each voxel."""
    return index_voxels(compute_voxel_keys(points, voxel_size))[2]


def compute_voxel_overlap(points: Points, reference_points: Points, voxel_size: float) -> float:
    """Return the ratio of (N, 3) float32 points that share a voxel with one of `reference_points`."""
    table, _, _ = index_voxels(compute_voxel_keys(reference_points, voxel_size))
    voxel_indices = find_voxels(table, compute_voxel_keys(points, voxel_size))
    return np.count_nonzero(voxel_indices >= 0) / max(len(points), 1)


@kernel
def _encode_keys(coordinates: FloatArray, row_length: int, scale: np.float32, keys: VoxelKeys) -> None:
    if row_length == 3:  # A constant stride vectorises.
        _encode_rows(coordinates, 3, scale, keys)
    else:
        _encode_rows(coordinates, row_length, scale, keys)


@inline
def _encode_rows(coordinates: FloatArray, row_length: int, scale: np.float32, keys: VoxelKeys) -> None:
    limit = np.float32(_COORDINATE_BIAS - 2)
    for i in range(len(keys)):
        key = 0
        for axis in range(3):
            coordinate = coordinates[np.uint64(row_length * i + axis)]
            cell = np.int32(np.floor(min(max(coordinate * scale, -limit), limit)))
            key |= int(cell + _COORDINATE_BIAS) << _BITS_PER_AXIS * axis
        keys[i] = key


@inline
def hash_key(key: int, slot_mask: np.uint64) -> np.uint64:
    """Return the slot at which the linear probing for `key` starts."""
    return np.uint64(key ^ key >> 31) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(36) & slot_mask


@kernel
def _insert_keys(
    keys: VoxelKeys, slots: IntArray, distinct_keys: VoxelKeys, voxel_indices: Indices, first_rows: Indices
) -> int:
    """Each key is first written as if it were new. An empty slot matches it, so only collisions branch."""
    mask = np.uint64(len(slots) - 1)
    for i in range(len(keys)):
        voxel_indices[i] = hash_key(keys[i], mask)
    count = np.uint32(0)
    for i in range(len(keys)):
        key, slot = keys[i], np.uint64(np.uint32(voxel_indices[i]))
        distinct_keys[count], first_rows[count] = key, i
        while True:
            voxel_index = min(np.uint32(slots[slot]), count)
            if distinct_keys[voxel_index] == key:
                break
            slot = slot + np.uint64(1) & mask
        slots[slot] = voxel_indices[i] = voxel_index
        count = np.uint32(count + (voxel_index == count))
    return int(count)


@kernel
def _look_up_keys(keys: VoxelKeys, slots: IntArray, distinct_keys: VoxelKeys, voxel_indices: Indices) -> None:
    mask = np.uint64(len(slots) - 1)
    for i in range(len(keys)):
        slot = hash_key(keys[i], mask)
        while slots[slot] >= 0 and distinct_keys[np.uint32(slots[slot])] != keys[i]:
            slot = slot + np.uint64(1) & mask
        voxel_indices[i] = slots[slot]


@kernel
def _collect_adjacent_pairs(
    keys: VoxelKeys, voxel_indices: Indices, run_offsets: IntArray, pairs: Indices
) -> int:
    """`keys` are sorted, so the start of each run of neighbours only moves forward."""
    count, one, two = np.uint64(0), np.uint64(1), np.uint64(2)
    for run in range(len(run_offsets)):
        start = np.uint64(0)
        length = 3 if run else 1
        for i in range(len(keys) - 3):
            first_key = keys[i] + run_offsets[run]
            while keys[start + two] < first_key:
                start += np.uint64(3)
            start += np.uint64(keys[start] < first_key) + np.uint64(keys[start + one] < first_key)
            for step in range(3):
                j = start + np.uint64(step)
                pairs[count, 0], pairs[count, 1] = voxel_indices[i], voxel_indices[j]
                count += np.uint64(keys[j] < first_key + length)
    return int(count)

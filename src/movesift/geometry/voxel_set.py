"""A growing set of voxels, which downsamples a stream of points without keeping those that it rejects."""

import numpy as np

from movesift.geometry.voxels import KEY_STRIDES, VoxelKeys, compute_voxel_keys, hash_key
from movesift.runtime.arrays import Indices, IntArray, Points
from movesift.runtime.jit import kernel

_INITIAL_SLOT_COUNT = 1 << 15
_GROWTH_FACTOR = 4
_OFFSET_MASK = int(3 * KEY_STRIDES.sum())  # The bits of a key that locate a voxel in its block
_Y_SHIFT, _Z_SHIFT = int(KEY_STRIDES[1]).bit_length() - 3, int(KEY_STRIDES[2]).bit_length() - 5


class VoxelSet:
    """A hash table of blocks of 4x4x4 voxels, with one bit for each voxel.

    Consecutive points share their blocks, and the table fits in the CPU's cache.
    """

    def __init__(self, voxel_size: float) -> None:
        self._voxel_size = voxel_size
        self._slots = np.zeros((_INITIAL_SLOT_COUNT, 2), np.int64)  # A block's key, or 0, and its bits
        self._block_count = 0
        self._key_batches: list[VoxelKeys] = []  # The voxels so far, which fill a larger table

    def add_points(self, points: Points) -> Indices:
        """Add (N, 3 + C) float32 points, and return the index of the first in each new voxel."""
        keys = compute_voxel_keys(points, self._voxel_size)
        while (indices := self._insert_keys(keys)) is None:
            self._slots = np.zeros((_GROWTH_FACTOR * len(self._slots), 2), np.int64)
            self._block_count = 0
            for batch in self._key_batches:
                self._insert_keys(batch)
        self._key_batches.append(keys.take(indices))
        return indices

    def _insert_keys(self, keys: VoxelKeys) -> Indices | None:
        """Return the indices of the new keys, or None if the table became half full."""
        indices = np.empty(len(keys), np.int32)
        count, self._block_count = _set_voxel_bits(keys, self._slots, self._block_count, indices)
        return indices[:count] if count >= 0 else None


@kernel
def _set_voxel_bits(keys: VoxelKeys, slots: IntArray, block_count: int, indices: Indices) -> tuple[int, int]:
    slot_mask = np.uint64(len(slots) - 1)
    count = 0
    for i in range(len(keys)):
        block_key, offset = keys[i] | _OFFSET_MASK, keys[i] & _OFFSET_MASK
        slot = hash_key(block_key, slot_mask)
        while slots[slot, 0] != block_key:
            if slots[slot, 0] == 0:
                slots[slot, 0] = block_key
                block_count += 1
                if 2 * block_count > len(slots):
                    return -1, block_count
            else:
                slot = slot + np.uint64(1) & slot_mask
        bit = 1 << ((offset | offset >> _Y_SHIFT | offset >> _Z_SHIFT) & 63)
        indices[np.uint64(count)] = i
        count += slots[slot, 1] & bit == 0
        slots[slot, 1] |= bit
    return count, block_count

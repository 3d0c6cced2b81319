"""Metrics of the static map, in which each voxel counts once however many points it contains."""

from enum import IntFlag

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, IntArray

# Keys are distinct over 2**21 voxels per axis at any offset, because int64 arithmetic wraps. Unlike the
# float32 keys of `geometry.voxels`, they are exact for georeferenced coordinates.
_KEY_STRIDES = np.array([1, 1 << 21, 1 << 42])


class _VoxelFlag(IntFlag):
    TRUE_STATIC = 1
    PREDICTED_STATIC = 2


class MapVoxelAccumulator:
    """The flags of each occupied voxel. Memory is proportional to the voxel count, not the frame count."""

    def __init__(self, voxel_size_m: float) -> None:
        self._voxel_size_m = voxel_size_m
        self._keys: list[IntArray] = [np.empty(0, np.int64)]  # The merged voxels, then unmerged frames
        self._flags: list[IntArray] = [np.empty(0, np.uint8)]

    def add_points(
        self, points: FloatArray, is_true_static: BoolArray, is_predicted_static: BoolArray
    ) -> None:
        """Add (N, 3) finite points, in metres in the world frame."""
        flags = is_true_static * _VoxelFlag.TRUE_STATIC | is_predicted_static * _VoxelFlag.PREDICTED_STATIC
        self._keys.append(np.floor(points / self._voxel_size_m).astype(np.int64) @ _KEY_STRIDES)
        self._flags.append(flags.astype(np.uint8))
        if sum(map(len, self._keys[1:])) > len(self._keys[0]):  # Amortises the cost of sorting.
            self._merge_frames()

    def compute_scores(self) -> dict[str, float]:
        """Return `ghosts_removed` and `map_preserved`. A score over zero voxels is omitted."""
        self._merge_frames()
        is_static = self._flags[0] & _VoxelFlag.TRUE_STATIC.value != 0
        is_in_map = self._flags[0] & _VoxelFlag.PREDICTED_STATIC.value != 0
        outcomes = {"ghosts_removed": ~is_in_map[~is_static], "map_preserved": is_in_map[is_static]}
        return {name: float(is_correct.mean()) for name, is_correct in outcomes.items() if len(is_correct)}

    def _merge_frames(self) -> None:
        keys, voxel_indices = np.unique(np.concatenate(self._keys), return_inverse=True)
        flags = np.zeros(len(keys), np.uint8)
        np.bitwise_or.at(flags, voxel_indices, np.concatenate(self._flags))
        self._keys, self._flags = [keys], [flags]

"""Out-of-core storage of points by cubic tile, so that one tile can be processed at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np

from movesift.geometry.voxels import (
    NEIGHBOUR_KEY_OFFSETS,
    compute_voxel_keys,
    decode_voxel_keys,
    index_voxels,
)
from movesift.runtime.arrays import FloatArray, LazySequence, Vector
from movesift.runtime.spill import SpillList

type PointRows = FloatArray  # (N, C) float32, whose first three columns are a position in metres


class _ChunkSequence(LazySequence[PointRows]):
    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets these chunks, and not the whole store."""
        return list, (list(self),)


class TileStore:
    """Rows grouped by tile. Iterating yields the sorted keys of the occupied tiles.

    Attributes:
        size: A tile's edge length, in metres. The origin is the centre of a tile.
    """

    def __init__(self, size: float, *, memory_fraction: float = 1) -> None:
        """`memory_fraction` scales the memory budget, beyond which rows spill to disk."""
        self.size = size
        self._chunks: SpillList[PointRows] = SpillList(memory_fraction=memory_fraction)
        self._chunk_indices: dict[int, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._chunk_indices)

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._chunk_indices))

    def add_rows(self, rows: PointRows) -> None:
        """Add one chunk to each tile that the rows occupy. Within a tile, rows keep their order."""
        self.add_chunks(split_into_tiles(rows, self.size))

    def add_chunks(self, chunks: dict[int, PointRows]) -> None:
        """Add the result of `split_into_tiles`."""
        for key, chunk in chunks.items():
            self._chunk_indices[key].append(self._chunks.append(chunk))

    def get_chunks(self, key: int) -> Sequence[PointRows]:
        """Return the chunks of a tile, which are read on access. Each is from one call of `add_chunks`."""
        indices = self._chunk_indices[key]
        return _ChunkSequence(lambda rank: self._chunks.get(indices[rank]), len(indices))

    def get_rows(self, key: int) -> PointRows:
        """Return all rows of an occupied tile."""
        return np.concatenate(list(self.get_chunks(key)))

    def iterate_batches(self, key: int, chunks_per_batch: int) -> Iterator[PointRows]:
        """Yield the rows of a tile in batches of its chunks."""
        return concatenate_chunks(self.get_chunks(key), chunks_per_batch)

    def get_halo(self, key: int, width: float) -> list[PointRows]:
        """Return, for each occupied adjacent tile, its rows within `width` metres of this tile."""
        centre = (decode_voxel_keys(np.array([key]))[0] * self.size).astype(np.float32)
        return [
            _crop_to_cube(self.get_rows(neighbour_key), centre, self.size / 2 + width)
            for neighbour_key in (key + NEIGHBOUR_KEY_OFFSETS).tolist()
            if neighbour_key != key and neighbour_key in self._chunk_indices
        ]


def split_into_tiles(rows: PointRows, size: float) -> dict[int, PointRows]:
    """Return the rows by tile, for a `TileStore` of this `size`. Within a tile, rows keep their order."""
    table, tile_indices, _ = index_voxels(compute_voxel_keys(rows + np.float32(size / 2), size))
    order = np.argsort(tile_indices.astype(np.min_scalar_type(len(table.keys))), kind="stable")
    chunks = np.split(rows.take(order, axis=0), np.cumsum(np.bincount(tile_indices))[:-1])
    return dict(zip(table.keys.tolist(), chunks, strict=False))


def concatenate_chunks(chunks: Sequence[PointRows], chunks_per_batch: int) -> Iterator[PointRows]:
    """Yield the rows of each `chunks_per_batch` consecutive chunks."""
    return map(np.concatenate, batched(chunks, chunks_per_batch, strict=False))


def _crop_to_cube(rows: PointRows, centre: Vector, half_size: float) -> PointRows:
    in_x, in_y, in_z = (np.abs(rows[:, axis] - centre[axis]) < half_size for axis in range(3))
    return rows.compress(in_x & in_y & in_z, axis=0)

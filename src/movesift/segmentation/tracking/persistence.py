"""The persistence of a cluster: the fraction of its samples in voxels that static structure occupies."""

from collections.abc import Iterable
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from movesift.geometry.voxels import VoxelKeys, compute_voxel_keys, find_voxels, index_voxels
from movesift.runtime.arrays import BoolArray, FloatArray, Indices
from movesift.runtime.jit import kernel
from movesift.segmentation.evidence.detection import ClusteredFrame
from movesift.segmentation.tracking.object_config import PersistenceConfig

NO_OWNER = -1


class FrameVoxels(NamedTuple):
    """What one frame contributes to the test."""

    query_keys: VoxelKeys  # (Q,) of the samples of the clusters that are tested
    query_clusters: Indices  # (Q,) within the frame
    owners: Indices  # (C,) the tentative tracklet of each cluster, or `NO_OWNER`
    static_keys: VoxelKeys
    is_reference: bool  # The other frames are compared with it.


def extract_frame_voxels(
    frame: ClusteredFrame,
    is_query: BoolArray,
    is_static: BoolArray,
    owners: Indices,
    cell_size: float,
    config: PersistenceConfig,
) -> FrameVoxels:
    """Return the voxels of the clusters that two (C,) masks select.

    Args:
        owners: (C,) a tested cluster that has an owner is static structure to all but that owner's clusters.
    """

    def select_samples(is_selected: BoolArray) -> tuple[VoxelKeys, Indices]:
        rows = np.flatnonzero(np.append(is_selected, False).take(frame.cluster_indices))  # Last: `NO_CLUSTER`
        keys = compute_voxel_keys(frame.points.take(rows, axis=0), config.voxel_size_cells * cell_size)
        return keys, frame.cluster_indices.take(rows)

    is_reference = frame.frame_index % config.frame_stride == 0
    static_keys = (
        index_voxels(select_samples(is_static)[0])[0].keys if is_reference else np.empty(0, np.int64)
    )
    return FrameVoxels(*select_samples(is_query), owners, static_keys, is_reference)


def compute_persistence(frames: Iterable[FrameVoxels], config: PersistenceConfig) -> FloatArray:
    """Return the (C,) persistence of the clusters of all frames. It is 0 for those that are not tested."""
    fractions: list[FloatArray] = []
    previous: tuple[FrameVoxels, ...] = ()
    current: tuple[FrameVoxels, ...] = ()
    for following in chain(batched(frames, config.block_frames, strict=False), [()]):
        if current:
            fractions += _compare_block(current, (*previous, *current, *following))
        previous, current = current, following
    return np.concatenate(fractions)


def _compare_block(block: tuple[FrameVoxels, ...], references: tuple[FrameVoxels, ...]) -> list[FloatArray]:
    table, voxel_indices, _ = index_voxels(np.concatenate([frame.query_keys for frame in block]))
    # The last entry of each takes the keys that are absent.
    is_occupied = np.zeros(len(table.keys) + 1, bool)
    voxel_owners = np.full(len(table.keys) + 1, NO_OWNER, np.int32)
    for reference in references:
        if reference.is_reference:
            is_occupied[find_voxels(table, reference.static_keys)] = True
            _claim_voxels(
                find_voxels(table, reference.query_keys),
                reference.owners.take(reference.query_clusters),
                voxel_owners,
                is_occupied,
            )
    fractions = []
    starts = np.cumsum([len(frame.query_keys) for frame in block])
    for (_, clusters, owners, _, _), voxels in zip(block, np.split(voxel_indices, starts[:-1]), strict=True):
        claims = voxel_owners.take(voxels)
        is_hit = is_occupied.take(voxels) | ((claims != NO_OWNER) & (claims != owners.take(clusters)))
        hit_counts, counts = (np.bincount(clusters, weights, len(owners)) for weights in (is_hit, None))
        fractions.append((hit_counts / np.maximum(counts, 1)).astype(np.float32))
    return fractions


@kernel
def _claim_voxels(voxels: Indices, owners: Indices, voxel_owners: Indices, is_occupied: BoolArray) -> None:
    """A voxel that two owners claim is occupied for every cluster."""
    for i in range(len(voxels)):
        if owners[i] != NO_OWNER:
            claim = voxel_owners[voxels[i]]
            is_occupied[voxels[i]] |= (claim != NO_OWNER) & (claim != owners[i])
            voxel_owners[voxels[i]] = owners[i]

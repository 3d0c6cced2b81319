"""Baselines for moving-object segmentation. Each returns an (N,) moving mask for every frame."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Cost
from movesift import Recording
from movesift.geometry.poses import transform_points
from movesift.runtime.arrays import BoolArray

_BENCHMARKS_DIRECTORY = Path(__file__).parent
_DUFOMAP_PYTHON = _BENCHMARKS_DIRECTORY.parent / ".venv/dufomap/bin/python"  # Created by `make benchmark`
_REFERENCE_FRAME_COUNT = 8


def run_dufomap(
    recording: Recording, voxel_size_m: float = 0.1, repeats: int = 1
) -> tuple[list[BoolArray], Cost]:
    """Return DUFOMap's moving masks, and its cost on scans that are already in memory."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scans.npz")
        np.savez(path, recording.get_poses_or_identity(), *(frame.points for frame in recording))
        command = [_DUFOMAP_PYTHON, _BENCHMARKS_DIRECTORY / "dufomap_peer.py", path, voxel_size_m, repeats]
        subprocess.run([*map(str, command)], env=os.environ | {"GLOG_minloglevel": "2"}, check=True)
        with np.load(path) as archive:
            cost, *moving_masks = archive.values()
    return moving_masks, Cost(*cost)


def segment_by_nearest_neighbour(recording: Recording, radius_m: float) -> list[BoolArray]:
    """Label a point moving if most of the evenly spaced reference frames have no point within `radius_m`."""
    from scipy.spatial import KDTree

    clouds = [
        transform_points(world_from_sensor, frame.points)
        for frame, world_from_sensor in zip(recording, recording.get_poses_or_identity(), strict=True)
    ]
    reference_indices = np.linspace(0, len(clouds) - 1, _REFERENCE_FRAME_COUNT).astype(int)
    trees = [KDTree(clouds[index]) for index in reference_indices]
    moving_masks = []
    for cloud in clouds:
        unmatched_counts = np.zeros(len(cloud), int)
        for tree in trees:
            distances, _ = tree.query(cloud, distance_upper_bound=radius_m, workers=2)
            unmatched_counts += np.isinf(distances)
        moving_masks.append(unmatched_counts > _REFERENCE_FRAME_COUNT // 2)
    return moving_masks

"""`python dufomap_peer.py FILE VOXEL_SIZE REPEATS`: run DUFOMap on the scans in an .npz file.

FILE holds the poses and then each scan. It is overwritten with the cost and then each scan's moving mask.
DUFOMap has no build for movesift's Python version, so this runs in a separate environment, without movesift.
"""

import sys

import numpy as np
from dufomap import dufomap
from harness import read_peak_memory_mb, time_best_of
from numpy.typing import NDArray

MIN_RANGE_M, MAX_RANGE_M = 0.2, 50  # Of the points that are integrated into the map


def segment_scans(
    scans: list[NDArray[np.floating]], poses: NDArray[np.floating], voxel_size_m: float
) -> list[NDArray[np.bool_]]:
    """Return each scan's moving mask, with DUFOMap's published settings and two threads."""
    mapper = dufomap(voxel_size_m, 2 * voxel_size_m, 2, num_threads=2)
    posed_scans = list(zip(scans, poses, strict=True))
    for points, pose in posed_scans:
        ranges = np.linalg.norm(points, axis=1)
        mapper.run(points[(ranges > MIN_RANGE_M) & (ranges < MAX_RANGE_M)], pose, cloud_transform=True)
    mapper.oncePropagateCluster(if_propagate=True, if_cluster=False)
    return [
        np.asarray(mapper.segment(points, pose, cloud_transform=True), bool) for points, pose in posed_scans
    ]


def main(path: str, voxel_size_m: float, repeats: int) -> None:
    with np.load(path) as archive:
        poses, *scans = archive.values()
    moving_masks, duration_s = time_best_of(lambda: segment_scans(scans, poses, voxel_size_m), repeats)
    np.savez(path, [duration_s, read_peak_memory_mb()], *moving_masks)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))

"""Suspect frames: those whose structure overlaps the keyframes much less than that of their neighbours."""

from collections.abc import Iterator

import numpy as np

from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import Points
from movesift.runtime.executors import map_cooperatively
from movesift.segmentation.review.config import ReviewConfig
from movesift.segmentation.review.keyframes import (
    Occupancy,
    Window,
    build_occupancy,
    compute_ground_threshold,
    compute_heights,
    probe_scan,
)
from movesift.segmentation.review.suspects import Reason, Suspect


def find_misaligned_frames(
    scans: ScanLoader, window: Window, occupancy: Occupancy, config: ReviewConfig
) -> Iterator[Suspect]:
    """Yield each run of poorly aligned frames. `occupancy` is that of `window.static`."""

    def measure_overlap(frame_index: int) -> tuple[Points, float, int]:
        """The ground is left out, because it overlaps under any horizontal error."""
        keyframe = int(np.abs(window.frame_indices - frame_index).argmin())
        is_keyframe = window.frame_indices[keyframe] == frame_index
        points, point_count = (
            window.probes[keyframe] if is_keyframe else probe_scan(scans.load_scan(frame_index), config)
        )
        heights = compute_heights(window.grounds[keyframe], points)
        points = points[heights > compute_ground_threshold(scans.profile, config)]
        # The nearest keyframe may be the frame itself, or share its error.
        masks = occupancy.masks.take(occupancy.find_voxel_indices(points)) & ~(1 << keyframe)
        is_matched = masks != 0
        is_counted = is_matched | (moving_occupancy.find_voxel_indices(points) < 0)
        return points, is_matched.sum() / is_counted.sum() if is_counted.any() else np.nan, point_count

    travelling = window.moving.select_rows(np.flatnonzero(window.moving.track_ids))
    moving_occupancy = build_occupancy(travelling, 1 / occupancy.scale)
    samples, overlap_list, point_counts = zip(*map_cooperatively(measure_overlap, window.frames), strict=True)
    overlaps, radius = np.array(overlap_list), config.overlap_median_radius_frames
    ratios = np.ones(len(overlaps))
    for index in np.flatnonzero(np.isfinite(overlaps)):
        median = np.nanmedian(overlaps[max(index - radius, 0) : index + radius + 1])
        if median >= config.min_median_overlap:
            ratios[index] = overlaps[index] / median

    indices = np.flatnonzero(ratios < config.min_overlap_ratio)
    for run in np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1) if len(indices) else ():
        counts = np.take(point_counts, run)
        yield Suspect(
            Reason.MISALIGNED,
            float(counts @ (1 - ratios[run])),
            int(counts.sum()),
            np.concatenate([samples[index] for index in run]),
            np.repeat(window.frames[0] + run, [len(samples[index]) for index in run]),
        )

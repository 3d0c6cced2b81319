"""Reviewing a recording one window at a time, and ranking the suspects of all windows."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from movesift.geometry.points import find_rows_in_box, subsample_rows
from movesift.geometry.voxels import compute_voxel_keys, dilate_voxels, find_voxels
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.runtime.arrays import Points
from movesift.runtime.executors import WorkerPool
from movesift.segmentation.pipeline import SegmentationState
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.review.alignment import find_misaligned_frames
from movesift.segmentation.review.config import DEFAULT_REVIEW_CONFIG, ReviewConfig
from movesift.segmentation.review.ghosts import find_ghosts
from movesift.segmentation.review.keyframes import (
    Window,
    build_occupancy,
    compute_keyframe_stride,
    sample_window,
    select_keyframes,
)
from movesift.segmentation.review.movers import TrackConfidences, assess_tracks, find_doubtful_movers
from movesift.segmentation.review.suspects import NO_POINTS, Suspect

_MAX_JOINED_SAMPLE_COUNT = 200_000  # Bounds the memory of an object that is followed for minutes


def find_suspects(
    scans: ScanLoader,
    state: SegmentationState,
    workers: WorkerPool,
    is_answered: Callable[[Suspect], bool] = lambda _: False,
    config: ReviewConfig = DEFAULT_REVIEW_CONFIG,
) -> list[Suspect]:
    """Return the suspects that the user has not answered, by descending score. Memory is that of a window."""
    return start_suspect_search(scans, state, workers, is_answered, config)()


def start_suspect_search(
    scans: ScanLoader,
    state: SegmentationState,
    workers: WorkerPool,
    is_answered: Callable[[Suspect], bool],
    config: ReviewConfig = DEFAULT_REVIEW_CONFIG,
) -> Callable[[], list[Suspect]]:
    """Submit the first windows of `find_suspects`, and return a function that waits for its result."""
    stride = compute_keyframe_stride(scans.recording, config)
    window_count = -(-len(scans) // (stride * (config.max_keyframe_count - 1)))
    boundaries = np.linspace(0, len(scans), window_count + 1).astype(int).tolist()
    windows = [range(start, stop) for start, stop in pairwise(boundaries)]
    track_confidences = assess_tracks(state.boxes, scans.recording, config)
    review = partial(_review_window, scans, track_confidences, is_answered, config)
    link_distance = config.transient_radius_keyframes * config.link_distance_cells * scans.profile.cell_size

    jobs = (
        (frames, {index: state.point_labels[index] for index in select_keyframes(frames, stride)})
        for frames in windows
    )
    results = workers.start_map("Review", review, jobs, len(windows))

    def collect_suspects() -> list[Suspect]:
        suspects: list[Suspect] = []
        for new_suspects in results:
            suspects = _rank_suspects(_merge_windows(suspects, new_suspects, stride, link_distance), config)
        return suspects

    return collect_suspects


def _review_window(
    scans: ScanLoader,
    track_confidences: TrackConfidences,
    is_answered: Callable[[Suspect], bool],
    config: ReviewConfig,
    job: tuple[range, dict[int, PointLabels]],
) -> list[Suspect]:
    """`job` is the window's frames, and the labels of its keyframes by frame index."""
    cell_size = scans.profile.cell_size
    window = sample_window(scans, *job, config)
    occupancy = build_occupancy(window.static, np.multiply(config.occupancy_voxel_cells, cell_size))
    suspects = [
        *find_ghosts(scans, window, occupancy, track_confidences.stationary == 0, config),
        *find_doubtful_movers(window, track_confidences, scans.profile, config),
        *find_misaligned_frames(scans, window, occupancy, config),
    ]
    suspects = _rank_suspects([suspect for suspect in suspects if not is_answered(suspect)], config)
    return [
        _add_context(suspect, window, cell_size, config) if rank < config.close_up_count else suspect
        for rank, suspect in enumerate(suspects)
    ]


def _rank_suspects(suspects: list[Suspect], config: ReviewConfig) -> list[Suspect]:
    ranked = sorted(suspects, key=lambda suspect: -suspect.score)[: config.max_suspect_count]
    return ranked[: config.close_up_count] + [
        suspect._replace(static_context=NO_POINTS, moving_context=NO_POINTS)
        for suspect in ranked[config.close_up_count :]
    ]


def _add_context(suspect: Suspect, window: Window, cell_size: float, config: ReviewConfig) -> Suspect:
    """What is higher than the suspect is left out, because it would occlude it from above."""
    centre, radius = suspect.compute_sphere()
    extent = max(config.context_radius_ratio * radius, config.min_context_radius_cells * cell_size)
    min_corner, max_corner = centre - extent, centre + extent
    max_corner[2] = suspect.points[:, 2].max() + config.link_distance_cells * cell_size

    def crop_points(*clouds: Points) -> Points:
        parts = [points.take(find_rows_in_box(points, min_corner, max_corner), axis=0) for points in clouds]
        return subsample_rows(np.concatenate(parts), config.max_context_point_count)

    return suspect._replace(
        static_context=crop_points(window.static.points, window.ground_points),
        moving_context=crop_points(window.moving.points),
    )


def _merge_windows(
    earlier: list[Suspect], later: list[Suspect], stride: int, link_distance: float
) -> list[Suspect]:
    """Join each suspect of the `later` window to the one that it continues."""
    merged = list(earlier)
    last_frames = [suspect.frame_range[1] for suspect in earlier]
    for suspect in later:
        first_frame = suspect.frame_range[0]
        for index, previous in enumerate(earlier):
            if (previous.reason, previous.track_id) == (suspect.reason, suspect.track_id) and (
                suspect.track_id
                or (
                    first_frame - last_frames[index] <= stride
                    and _is_adjacent(previous, suspect, link_distance)
                )
            ):
                merged[index] = _join_suspects(merged[index], suspect)
                break
        else:
            merged.append(suspect)
    return merged


def _is_adjacent(earlier: Suspect, later: Suspect, link_distance: float) -> bool:
    last_points = earlier.points[earlier.frame_indices == earlier.frame_range[1]]
    first_points = later.points[later.frame_indices == later.frame_range[0]]
    neighbourhood = dilate_voxels(compute_voxel_keys(last_points, link_distance))
    return bool((find_voxels(neighbourhood, compute_voxel_keys(first_points, link_distance)) >= 0).any())


def _join_suspects(first: Suspect, second: Suspect) -> Suspect:
    """The context is that of the part with the higher score."""
    rows = subsample_rows(np.arange(len(first.points) + len(second.points)), _MAX_JOINED_SAMPLE_COUNT)
    return max(first, second, key=lambda part: (len(part.static_context) > 0, part.score))._replace(
        score=first.score + second.score,
        point_count=first.point_count + second.point_count,
        points=np.concatenate([first.points, second.points])[rows],
        frame_indices=np.concatenate([first.frame_indices, second.frame_indices])[rows],
    )

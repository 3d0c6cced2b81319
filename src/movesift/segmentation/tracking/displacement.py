"""Detection by displacement: track every object first, and then decide which of them move.

Free space is rarely observed behind a distant car or in a queue, and a slow car keeps most of its samples in
place. Their displacement is observed all the same.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from movesift.runtime.arrays import BoolArray, FloatArray, Indices, Times
from movesift.runtime.jit import kernel
from movesift.segmentation.evidence.clustering import ClusterStatistics
from movesift.segmentation.tracking.detection_table import (
    NO_TRACK,
    Boxes,
    DetectionTable,
    compute_agreed_shift,
    group_clusters_by_track,
)
from movesift.segmentation.tracking.object_config import DisplacementConfig, ShapeConfig
from movesift.segmentation.tracking.object_table import NO_OBJECT, ObjectTable, build_object_table
from movesift.segmentation.tracking.object_tracker import ClusterMotion, link_objects, measure_cluster_motion
from movesift.segmentation.tracking.persistence import NO_OWNER
from movesift.segmentation.tracking.shape_matching import DetectionSamples, compute_overlap_gain
from movesift.segmentation.tracking.track_splitting import split_shared_tracks


class ClusterProbe(Protocol):
    """Measures the samples of a table's C clusters. `frame_starts` is that table's."""

    def measure_sensor_steps(self) -> FloatArray:
        """Return the (F,) distances, in cells, from the sensor's position in each previous frame."""

    def measure_persistence(
        self, frame_starts: Indices, is_query: BoolArray, is_static: BoolArray, owners: Indices
    ) -> FloatArray:
        """Return the (C,) result of `compute_persistence`. See `extract_frame_voxels` for the arguments."""

    def collect_samples(
        self, frame_starts: Indices, owners: Indices
    ) -> Iterator[dict[int, DetectionSamples]]:
        """Yield frame by frame the samples of each owner in the (C,) `owners`."""

    def map_candidates(
        self,
        function: Callable[[Sequence[DetectionSamples]], float],
        jobs: Sequence[Sequence[DetectionSamples]],
    ) -> Iterator[float]:
        """Yield the result of `function` for the detections of each candidate, on any core."""


class Candidate(NamedTuple):
    """A tracklet that may move."""

    members: Indices  # Its clusters
    max_persistence: float  # With more, it is static.
    is_tentative: bool = False  # Its score is low, so it counts as static structure for other candidates.
    needs_shape_match: bool = False


def find_candidates(
    table: DetectionTable, clusters: ClusterStatistics, sensor_steps: FloatArray, config: DisplacementConfig
) -> tuple[list[Candidate], ClusterMotion]:
    """Track every object, and return the tracklets that may move and the motion of each cluster.

    It does not read `table.track_ids`.
    """
    untracked = table._replace(track_ids=np.zeros(len(table.boxes), np.int32))
    objects = build_object_table(untracked, clusters, config.grouping)
    times = table.normalised_times
    tracklet_ids = link_objects(objects, times, config.tracker)
    candidates = list(_select_candidates(objects, tracklet_ids, times, sensor_steps, config))
    return candidates, measure_cluster_motion(objects, tracklet_ids, times, config.velocity_half_window)


def measure_tracked_motion(
    table: DetectionTable, clusters: ClusterStatistics, config: DisplacementConfig
) -> ClusterMotion:
    """Return the motion of the tracked clusters only, which is cheaper than `find_candidates`."""
    untracked = table._replace(track_ids=np.zeros_like(table.track_ids))
    objects = build_object_table(untracked, clusters, config.grouping, table.track_ids != NO_TRACK)
    tracklet_ids = link_objects(objects, table.normalised_times, config.tracker)
    return measure_cluster_motion(objects, tracklet_ids, table.normalised_times, config.velocity_half_window)


def add_displaced_tracks(
    table: DetectionTable,
    clusters: ClusterStatistics,
    candidates: list[Candidate],
    probe: ClusterProbe,
    config: DisplacementConfig,
) -> None:
    """Start, extend and join the tracks in `table.track_ids` along each candidate that moves.

    A track that floats above the ground along static structure is removed: it is a beam on a canopy.
    """
    floating_tracks = [  # Without a ground model, the clearance is infinite.
        members
        for members in group_clusters_by_track(table)
        if config.min_floating_clearance_cells < np.median(clusters.ground_clearance[members]) < np.inf
    ]
    if not (candidates or floating_tracks):
        return
    persistence = _measure_persistence(table, candidates, floating_tracks, probe)

    def average_persistence(members: Indices) -> float:
        return float(np.average(persistence[members], weights=clusters.sample_count[members]))

    for members in floating_tracks:
        if average_persistence(members) > config.max_floating_persistence:
            table.track_ids[members] = NO_TRACK
    candidates = [item for item in candidates if average_persistence(item.members) <= item.max_persistence]

    track_sizes = np.bincount(table.track_ids, clusters.sample_count)
    merged_ids = np.arange(len(track_sizes), dtype=np.int32)
    additions: list[tuple[Indices, int]] = []
    tracklets = list(_verify_shapes(table, candidates, probe, config))
    for members in tracklets:
        track_ids, positions = np.unique(table.track_ids[members], return_inverse=True)
        overlaps = np.bincount(positions, clusters.sample_count[members]) * (track_ids != NO_TRACK)
        track_id = track_ids[overlaps.argmax()] if overlaps.any() else len(track_sizes) + len(additions)
        merged_ids[track_ids[overlaps > config.min_merge_fraction * track_sizes[track_ids]]] = track_id
        is_new = (table.track_ids[members] == NO_TRACK) & (
            persistence[members] < config.max_cluster_persistence
        )
        additions.append((members[is_new], track_id))
    for members, track_id in additions:
        table.track_ids[members] = track_id
    is_old = table.track_ids < len(merged_ids)
    table.track_ids[is_old] = merged_ids[table.track_ids[is_old]]
    split_shared_tracks(table, tracklets, config)


def score_displacement(
    boxes: Boxes, times: Times, config: DisplacementConfig, min_displacement: float = 0.0
) -> float:
    """Return the best score of any window of a tracklet's (D, 2, 3) boxes at (D,) times.

    Args:
        min_displacement: In cells. A window with less scores 0.
    """
    lengths = {min(length, len(times)) for length in config.window_lengths}
    return max(
        _score_windows(boxes, times, length, config.window_lengths[0], min_displacement) for length in lengths
    )


def has_motion_evidence(sample_count: FloatArray, motion_sum: FloatArray, config: DisplacementConfig) -> bool:
    """Return whether free space confirms a tracklet, given these (D,) values of its detections."""
    total = sample_count.sum()
    is_large = total >= config.min_supported_sample_count * len(sample_count)
    return bool(is_large and motion_sum.sum() >= config.min_motion_fraction * total)


def _measure_persistence(
    table: DetectionTable, candidates: list[Candidate], tracks: list[Indices], probe: ClusterProbe
) -> FloatArray:
    is_query = np.zeros(len(table.track_ids), bool)
    owners = np.full(len(is_query), NO_OWNER, np.int32)
    for index, candidate in enumerate(candidates):
        is_query[candidate.members] = True
        owners[candidate.members] = index if candidate.is_tentative else NO_OWNER
    for members in tracks:
        is_query[members] = True
    is_untracked = table.track_ids == NO_TRACK
    owners[~is_untracked] = NO_OWNER
    return probe.measure_persistence(table.frame_starts, is_query, ~is_query & is_untracked, owners)


def _verify_shapes(
    table: DetectionTable, candidates: list[Candidate], probe: ClusterProbe, config: DisplacementConfig
) -> Iterator[Indices]:
    """Yield the clusters of each candidate that needs no matching shape, or has one."""
    owners = np.full(len(table.track_ids), NO_OWNER, np.int32)
    for index, candidate in enumerate(candidates):
        if candidate.needs_shape_match and not table.track_ids[candidate.members].all():
            owners[candidate.members] = index
    detections = defaultdict(list)
    for samples_by_owner in probe.collect_samples(table.frame_starts, owners):
        for owner, samples in samples_by_owner.items():
            detections[owner].append(samples)
    jobs = [detections[index] for index, candidate in enumerate(candidates) if candidate.needs_shape_match]
    gains = iter(list(probe.map_candidates(partial(compute_overlap_gain, config=config.shape), jobs)))
    for candidate in candidates:
        if not candidate.needs_shape_match or next(gains) >= config.shape.min_overlap_gain:
            yield candidate.members


def _select_candidates(
    objects: ObjectTable,
    tracklet_ids: Indices,
    times: Times,
    sensor_steps: FloatArray,
    config: DisplacementConfig,
) -> Iterator[Candidate]:
    cluster_tracklets = np.append(tracklet_ids, NO_OBJECT)[objects.cluster_objects]
    object_order, cluster_order = (
        np.argsort(ids, kind="stable") for ids in (tracklet_ids, cluster_tracklets)
    )
    long_ids = np.flatnonzero(np.bincount(tracklet_ids) >= config.min_detection_count)
    object_bounds = np.searchsorted(tracklet_ids[object_order], [long_ids, long_ids + 1]).T.tolist()
    cluster_bounds = np.searchsorted(cluster_tracklets[cluster_order], [long_ids, long_ids + 1]).T.tolist()
    for (start, stop), cluster_range in zip(object_bounds, cluster_bounds, strict=True):
        rows = object_order[start:stop]
        frames = objects.frame_indices[rows]
        candidate = _classify_tracklet(
            cluster_order[slice(*cluster_range)].astype(np.int32),
            objects,
            rows,
            times[frames],
            sensor_steps[frames],
            config,
        )
        if candidate:
            yield candidate


def _classify_tracklet(
    members: Indices,
    objects: ObjectTable,
    rows: Indices,
    times: Times,
    sensor_steps: FloatArray,
    config: DisplacementConfig,
) -> Candidate | None:
    """Return the tests that remain for the tracklet of these (D,) `rows`, or None if it is static."""
    boxes = objects.boxes[rows]
    score = score_displacement(boxes, times, config)
    if score < config.min_tentative_score:
        return None
    sample_count, motion_sum = objects.sample_count[rows], objects.motion_sum[rows]
    if score >= config.min_supported_score and has_motion_evidence(sample_count, motion_sum, config):
        return Candidate(members, np.inf)
    if score >= config.min_score:
        return Candidate(members, config.max_persistence)
    if not _has_shape(boxes, sample_count, config.shape):
        return None
    peak_motion = _find_peak_motion(sample_count, motion_sum, config)
    if score * peak_motion >= config.min_windowed_evidence:
        distortion = config.distortion_step_fraction * float(sensor_steps.max())
        score = score_displacement(boxes, times, config, config.min_displacement_cells + distortion)
        if score >= config.min_tentative_score and score * peak_motion >= config.min_windowed_evidence:
            return Candidate(members, config.max_windowed_persistence, is_tentative=True)
    return Candidate(members, config.max_persistence, is_tentative=True, needs_shape_match=True)


def _find_peak_motion(sample_count: FloatArray, motion_sum: FloatArray, config: DisplacementConfig) -> float:
    """Return the highest motion score per sample of any window. An object that stops has it only briefly."""
    window = np.ones(config.min_detection_count, np.float32)
    sizes, sums = (np.convolve(values, window, "valid") for values in (sample_count, motion_sum))
    return float((sums / (sizes + config.window_prior_sample_count)).max())


def _has_shape(boxes: Boxes, sample_count: FloatArray, config: ShapeConfig) -> bool:
    heights = boxes[:, 1, 2] - boxes[:, 0, 2]
    return bool(sample_count.mean() >= config.min_sample_count and heights.mean() >= config.min_height_cells)


@kernel
def _score_windows(
    boxes: Boxes, times: Times, length: int, unit_length: int, min_displacement: float
) -> float:
    """Fit a line to each horizontal side of the box. Only the velocity that opposite sides share counts."""
    best_score = 0.0
    for start in range(0, len(times) - length + 1, max(length // unit_length, 1)):
        mean_time = time_variance = squared_speed = squared_residuals = 0.0
        for i in range(start, start + length):
            mean_time += times[i] / length
        for i in range(start, start + length):
            time_variance += (times[i] - mean_time) ** 2
        for axis in range(2):
            low_velocity = velocity = 0.0
            for end in range(2):
                total = squares = covariance = 0.0
                for i in range(start, start + length):
                    position = np.float64(boxes[i, end, axis] - boxes[start, end, axis])
                    total += position
                    squares += position * position
                    covariance += position * (times[i] - mean_time)
                velocity = covariance / time_variance
                squared_residuals += squares - total * total / length - velocity * covariance
                low_velocity = velocity if end == 0 else low_velocity
            squared_speed += compute_agreed_shift(low_velocity, velocity) ** 2
        variance = squared_residuals / (2 * (length - 2)) + 1  # A box is uncertain by a cell at least.
        duration = times[start + length - 1] - times[start]
        if duration * np.sqrt(squared_speed) >= min_displacement:
            best_score = max(best_score, duration * np.sqrt(squared_speed / variance * length / unit_length))
    return best_score

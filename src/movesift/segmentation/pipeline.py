"""Batch segmentation: label every point of a recording as moving or static. See docs/segment.md."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.runtime.arrays import NO_ROWS, LabelImage, LazySequence, Records
from movesift.runtime.executors import WorkerPool
from movesift.runtime.spill import SpillList, StageStoreFactory, create_spill_store
from movesift.segmentation.classifier.base_terms import SampledVolume
from movesift.segmentation.classifier.decision_function import (
    DecisionFunction,
    build_decision_function,
    train_decision_function,
)
from movesift.segmentation.classifier.svm import SvmModel
from movesift.segmentation.config import Paper, Settings
from movesift.segmentation.crowds import find_pedestrian_tracks, separate_pedestrians
from movesift.segmentation.evidence.config import DEFAULT_EVIDENCE_CONFIG, ClusteringConfig, EvidenceConfig
from movesift.segmentation.evidence.detection import ClusteredFrame, PackedClusters, detect_clusters
from movesift.segmentation.evidence.reference_cache import ReferenceCache
from movesift.segmentation.evidence.strategies import select_evidence_strategy
from movesift.segmentation.frame_store import FrameStore, StoredClusterProbe
from movesift.segmentation.labels import label_points
from movesift.segmentation.lanes import find_lane_gaps, separate_vehicles
from movesift.segmentation.paper.pipeline import label_frames_by_volume, train_decision_volume
from movesift.segmentation.point_labels import PointLabels
from movesift.segmentation.track_table import TRACK_BOX_DTYPE, compute_track_boxes
from movesift.segmentation.tracking.cluster_labels import ClusterLabels, track_clusters
from movesift.segmentation.tracking.config import DEFAULT_TRACKING_CONFIG, TrackingConfig
from movesift.segmentation.tracking.false_ground import attach_false_ground
from movesift.segmentation.tracking.glass_detection import find_glass_walls
from movesift.segmentation.tracking.label_propagation import find_propagation_regions, propagate_labels
from movesift.segmentation.tracking.object_config import LaneConfig, PedestrianConfig
from movesift.segmentation.tracking.stray_returns import find_stray_points


class SegmentationState(NamedTuple):
    """The result of a segmentation method."""

    profile: SensorProfile
    decision_function: DecisionFunction
    point_labels: Sequence[PointLabels]  # For each frame
    boxes: Records  # A `TRACK_BOX_DTYPE` row for each track in each frame


class LabelledFrame(NamedTuple):
    """A frame's labels, and a `TRACK_BOX_DTYPE` row for each of its tracks."""

    point_labels: PointLabels
    boxes: Records


def segment_scans(
    scans: ScanLoader,
    settings: Settings,
    workers: WorkerPool,
    motion_masks: Sequence[LabelImage] | None,
    create_store: StageStoreFactory = create_spill_store,
    evidence_config: EvidenceConfig = DEFAULT_EVIDENCE_CONFIG,
    tracking_config: TrackingConfig = DEFAULT_TRACKING_CONFIG,
) -> SegmentationState:
    """Run the five stages. Only a small summary of each cluster is in memory for all frames at once.

    Args:
        motion_masks: (H, W) for each frame, from the rigid-body tracker, if the sensor is a moving camera.
        create_store: Creates the store for stage 1, which may hold the frames of an interrupted run.
    """
    evidence_config = replace(evidence_config, pool_samples=settings.pooling)
    tracking_config = replace(
        tracking_config, link_clusters=settings.tracking and not scans.profile.is_survey
    )
    scans = scans.with_shared_ground().with_return_filter()

    # 1. Compare each frame with its references, and pool the evidence over clusters.
    clusters = _detect_all_clusters(scans, motion_masks, workers, create_store, evidence_config)

    # 2. Link the clusters into tracks, and complete the objects that are partly static.
    frames = _track_frames(scans, motion_masks, clusters, workers, tracking_config)
    if scans.return_filter and (glass_walls := find_glass_walls(frames, workers, tracking_config.glass)):
        # Reflected rays have given false evidence, so both stages are repeated without the mirror images.
        scans = scans.with_glass_walls(glass_walls)
        clusters = _detect_all_clusters(scans, motion_masks, workers, create_spill_store, evidence_config)
        frames = _track_frames(scans, motion_masks, clusters, workers, tracking_config)
    if settings.propagation and _is_scene_in_view(scans.profile):
        frames = _propagate_over_objects(frames, workers, evidence_config.clustering, tracking_config)

    # 3. Train the classifier on the labelled clusters.
    decision_function = _train_classifier(frames, settings, workers)

    # 4. Label every point. The classifier decides the uncertain ones.
    labelled_frames = frames.map_frames(
        workers, "Labels", partial(label_frame, scans, decision_function.model, tracking_config)
    )
    state = collect_segmentation_state(scans.profile, decision_function, labelled_frames)

    # 5. Give each person in a crowd one track, and each vehicle of two that drive side by side.
    with workers.time_stage("Crowds"), workers.use_workers_with_files() as pool:
        state = _separate_crowds(state, scans.recording, pool, tracking_config.pedestrians)
        return _separate_lanes(state, scans.recording, tracking_config.lanes)


def segment_with_paper_method(scans: ScanLoader, paper: Paper, workers: WorkerPool) -> SegmentationState:
    """Run the published method, which has no clusters or tracks: its classifier labels every point."""
    volume = train_decision_volume(scans, paper, workers)
    decision_function = build_decision_function([], scans.profile.cell_size)._replace(
        base_term=SampledVolume(volume)
    )
    point_labels = SpillList(label_frames_by_volume(volume, scans, workers)).get_items()
    return SegmentationState(scans.profile, decision_function, point_labels, np.empty(0, TRACK_BOX_DTYPE))


def detect_frame_clusters(
    cache: ReferenceCache, config: EvidenceConfig, job: tuple[int, LabelImage | None]
) -> PackedClusters:
    """Run stage 1 on a worker. `job` is a frame's index and its motion mask."""
    index, motion_mask = job
    references = cache.select_references(index)
    packed_clusters, _ = detect_clusters(cache.load_query_scan(index, motion_mask), references, config)
    return packed_clusters


def label_frame(
    scans: ScanLoader,
    model: SvmModel,
    config: TrackingConfig,
    frame: ClusteredFrame,
    cluster_labels: ClusterLabels,
) -> LabelledFrame:
    """Run stage 4 on one frame: label its points, and bound those of each track."""
    if scans.profile.is_lidar:
        frame = attach_false_ground(
            frame, cluster_labels.track_ids, scans.profile.cell_size, config.false_ground
        )
    stray_indices = NO_ROWS
    if scans.return_filter and config.link_clusters:
        position = scans.get_sensor_position(frame.frame_index)
        stray_indices, track_ids = find_stray_points(
            frame, cluster_labels.track_ids, position, config.stray_returns
        )
        cluster_labels = cluster_labels._replace(track_ids=track_ids)
    point_labels = label_points(scans, model, frame, cluster_labels, stray_indices=stray_indices)
    time = scans.recording.times[frame.frame_index]
    boxes = compute_track_boxes(
        frame.frame_index, time, point_labels, cluster_labels, scans.profile.world_from_local
    )
    return LabelledFrame(point_labels, boxes)


def collect_segmentation_state(
    profile: SensorProfile, decision_function: DecisionFunction, frames: Iterable[LabelledFrame]
) -> SegmentationState:
    """Consume `frames` into a result, spilling the labels to disk as needed."""
    point_labels = SpillList[PointLabels]()
    boxes = []
    for frame in frames:
        point_labels.append(frame.point_labels)
        boxes.append(frame.boxes)
    return SegmentationState(profile, decision_function, point_labels.get_items(), np.concatenate(boxes))


def _detect_all_clusters(
    scans: ScanLoader,
    motion_masks: Sequence[LabelImage] | None,
    workers: WorkerPool,
    create_store: StageStoreFactory,
    config: EvidenceConfig,
) -> Sequence[PackedClusters]:
    store = create_store("evidence", PackedClusters)
    first_index = len(store.get_items())

    def create_job(offset: int) -> tuple[int, LabelImage | None]:
        index = first_index + offset
        return index, motion_masks[index] if motion_masks else None

    strategy = select_evidence_strategy(scans.profile, has_motion_masks=bool(motion_masks))
    run_job = partial(detect_frame_clusters, ReferenceCache(scans, strategy, config), config)
    jobs = LazySequence(create_job, len(scans) - first_index)
    for packed_clusters in workers.map_frames("Evidence", run_job, jobs):
        store.append(packed_clusters)
    return store.get_items()


def _track_frames(
    scans: ScanLoader,
    motion_masks: Sequence[LabelImage] | None,
    packed_clusters: Sequence[PackedClusters],
    workers: WorkerPool,
    config: TrackingConfig,
) -> FrameStore:
    probe = StoredClusterProbe(scans, packed_clusters, workers, config.displacement)
    with workers.time_stage("Tracks"):
        cluster_labels = track_clusters(
            (frame.clusters for frame in packed_clusters),
            scans.recording.times,
            scans.profile.cell_size,
            is_scene_in_view=_is_scene_in_view(scans.profile),
            probe=probe if scans.profile.is_lidar else None,
            config=config,
        )
    return FrameStore(scans, motion_masks, packed_clusters, cluster_labels)


def _propagate_over_objects(
    frames: FrameStore, workers: WorkerPool, clustering: ClusteringConfig, config: TrackingConfig
) -> FrameStore:
    """Make each partly static object one moving cluster, and track again."""
    with workers.time_stage("Regions"):
        regions = find_propagation_regions(frames, clustering, config.propagation)
    if not regions.voxel_tables:
        return frames
    clusters = SpillList(frames.map_frames(workers, "Propagation", partial(propagate_labels, regions)))
    return _track_frames(frames.scans, frames.motion_masks, clusters.get_items(), workers, config)


def _train_classifier(frames: FrameStore, settings: Settings, workers: WorkerPool) -> DecisionFunction:
    cell_size = frames.scans.profile.cell_size
    if not settings.field:
        return build_decision_function([], cell_size)
    return train_decision_function(frames, cell_size, workers, refine=settings.refinement)


def _separate_crowds(
    state: SegmentationState, recording: Recording, workers: WorkerPool, config: PedestrianConfig
) -> SegmentationState:
    seconds_per_unit = 1.0 if recording.has_timestamps else config.assumed_frame_period_s
    if np.median(np.diff(recording.times)) * seconds_per_unit > config.max_frame_period_s:
        return state
    labels, boxes = state.point_labels, state.boxes
    is_pedestrian = find_pedestrian_tracks(labels, boxes, seconds_per_unit, config)
    if not is_pedestrian.any():
        return state
    frames = separate_pedestrians(
        labels,
        boxes,
        is_pedestrian,
        recording.times,
        seconds_per_unit,
        state.profile.world_from_local,
        workers,
        config,
    )
    return collect_segmentation_state(
        state.profile, state.decision_function, map(LabelledFrame._make, frames)
    )


def _separate_lanes(state: SegmentationState, recording: Recording, config: LaneConfig) -> SegmentationState:
    labels, boxes, world_from_local = state.point_labels, state.boxes, state.profile.world_from_local
    if not (gaps := find_lane_gaps(labels, boxes, world_from_local, config)):
        return state
    frames = separate_vehicles(labels, boxes, gaps, recording.times, world_from_local, config)
    return collect_segmentation_state(
        state.profile, state.decision_function, map(LabelledFrame._make, frames)
    )


def _is_scene_in_view(profile: SensorProfile) -> bool:
    return profile.sensor_motion != SensorMotion.TRAVELLING

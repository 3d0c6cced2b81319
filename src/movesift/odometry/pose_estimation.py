"""Choosing the source of a recording's poses, and estimating them if the sensor moves."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, StrEnum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from movesift.core.point_filter import PointFilter
from movesift.core.recording import Recording
from movesift.geometry.poses import invert_pose, make_pose
from movesift.odometry.config import DEFAULT_POSE_ESTIMATION_CONFIG, PoseEstimationConfig
from movesift.odometry.lidar import Trajectory, estimate_trajectory
from movesift.odometry.observability import (
    ObservedMotion,
    UnobservableMotionError,
    classify_motion_by_surfels,
)
from movesift.odometry.origin_estimation import estimate_sensor_origins, measure_centroid_drift
from movesift.odometry.pose_check import (
    PoseCorrection,
    do_poses_fit,
    is_refinable,
    load_probes,
    measure_pose_correction,
)
from movesift.odometry.stabilisation import is_motion_bounded, register_to_background
from movesift.odometry.stationarity import is_sensor_stationary
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import (
    SensorMotion,
    SensorProfile,
    classify_sensor_motion,
    estimate_sensor_profile,
)
from movesift.runtime.arrays import LabelImage, Points, Poses
from movesift.runtime.executors import WorkerPool
from movesift.runtime.spill import StageStoreFactory, create_spill_store


class PoseSource(StrEnum):
    """Where the poses of a result came from."""

    GIVEN = "given"
    REFINED = "refined"  # Given, but they did not fit the scans
    ESTIMATED = "estimated"
    RAYS = "found from the rays"  # Of scans that are stored in the world frame
    NONE = "none"


class UnposedMotion(Enum):
    """What the frames of a recording without poses show about its sensor."""

    FIXED = auto()
    CENTROID_DRIFT = auto()  # The sensor appears fixed, but the centroid of its scans moves.
    SENSOR_FRAME_MOTION = auto()  # The sensor moves, and the points are in its frame.
    WORLD_FRAME_MOTION = auto()  # The sensor travels, and the points are in the world frame.


class PosedRecording(NamedTuple):
    """A recording whose poses are resolved, with its sensor profile."""

    recording: Recording
    profile: SensorProfile
    pose_source: PoseSource
    lost_frames: Sequence[int] = ()  # Frames whose pose is unreliable
    motion_masks: Sequence[LabelImage] | None = None  # From the rigid-body tracker, if it ran
    has_centroid_drift: bool = False  # See `UnposedMotion.CENTROID_DRIFT`.
    pose_correction: PoseCorrection | None = None  # Of refined poses


class _PoseEstimate(NamedTuple):
    world_from_sensor: Poses
    lost_frames: list[int]
    motion_masks: Sequence[LabelImage] | None = None


def resolve_poses(
    recording: Recording,
    workers: WorkerPool,
    create_store: StageStoreFactory = create_spill_store,
    *,
    cell_size: float | None = None,
    use_rays: bool = True,
    assume_fixed: bool = False,
    config: PoseEstimationConfig = DEFAULT_POSE_ESTIMATION_CONFIG,
) -> PosedRecording:
    """Refine the given poses if they do not fit; without any, estimate them unless the sensor is fixed.

    Args:
        create_store: Opens the store in which an estimated trajectory is checkpointed.
        cell_size: Metres, or None to estimate it.
        use_rays: If False, neither a scan pattern nor sensor origins are estimated.
        assume_fixed: Neither refine poses nor test for motion, unless the recording forces pose estimation.
    """
    estimate_profile = partial(
        estimate_sensor_profile, workers=workers, cell_size=cell_size, use_rays=use_rays
    )
    if recording.poses is not None:
        posed = _use_given_poses(recording, estimate_profile(recording), workers)
        return posed if assume_fixed else _refine_given_poses(posed, workers, config)
    if assume_fixed and not recording.force_pose_estimation:
        return PosedRecording(recording, estimate_profile(recording), PoseSource.NONE)

    unfiltered = _remove_range_limits(recording)
    scans = ScanLoader(unfiltered, estimate_profile(unfiltered))
    motion, origins = classify_unposed_recording(scans, workers, use_rays=use_rays, config=config)
    if motion is UnposedMotion.SENSOR_FRAME_MOTION:
        if scans.profile.image_shape:
            poses, lost_frames, masks = _track_camera(recording, workers)
        else:
            poses, lost_frames, masks = _track_scanner(scans, workers, create_store, config)
        tracked = replace(recording, poses=poses)
        return PosedRecording(tracked, estimate_profile(tracked), PoseSource.ESTIMATED, lost_frames, masks)
    if origins is not None:
        located = recording.with_world_frame_points(np.array([make_pose(origin) for origin in origins]))
        return PosedRecording(located, estimate_profile(located), PoseSource.RAYS)

    profile = scans.profile if recording.point_filter is None else estimate_profile(recording)
    if motion is UnposedMotion.WORLD_FRAME_MOTION:
        profile = profile._replace(sensor_motion=SensorMotion.TRAVELLING)
    has_drift = motion is UnposedMotion.CENTROID_DRIFT
    return PosedRecording(recording, profile, PoseSource.NONE, has_centroid_drift=has_drift)


def classify_unposed_recording(
    scans: ScanLoader,
    workers: WorkerPool,
    *,
    use_rays: bool,
    config: PoseEstimationConfig = DEFAULT_POSE_ESTIMATION_CONFIG,
) -> tuple[UnposedMotion, Points | None]:
    """Classify the sensor of a recording without poses.

    Returns:
        The class, and for `WORLD_FRAME_MOTION` the (F, 3) sensor origins, if they could be recovered.
    """
    recording = scans.recording
    is_declared_world_frame = recording.source.pose_description == "world"
    with workers.time_stage("Stationarity"):
        if recording.force_pose_estimation or not (
            is_declared_world_frame or is_sensor_stationary(scans, config.stationarity)
        ):
            return UnposedMotion.SENSOR_FRAME_MOTION, None
    if not use_rays or scans.profile.scan_pattern:
        return UnposedMotion.FIXED, None

    drift_cells = measure_centroid_drift(scans, config.origins)
    origins = None
    if drift_cells > config.origin_search_drift_cells:
        origins = estimate_sensor_origins(scans, workers, config.origins)
    if origins is not None or drift_cells > config.max_fixed_drift_cells:
        return UnposedMotion.WORLD_FRAME_MOTION, origins
    if drift_cells > config.warning_drift_cells:
        return UnposedMotion.CENTROID_DRIFT, None
    return UnposedMotion.FIXED, None


def adopt_refined_poses(
    recording: Recording, profile: SensorProfile, world_from_sensor: Poses, lost_frames: Sequence[int]
) -> PosedRecording:
    """Replace the given poses of a recording, and measure by how much they change."""
    correction = measure_pose_correction(recording.get_poses_or_identity(), world_from_sensor)
    refined = replace(recording, poses=world_from_sensor)
    return PosedRecording(refined, profile, PoseSource.REFINED, lost_frames, pose_correction=correction)


def _use_given_poses(recording: Recording, profile: SensorProfile, workers: WorkerPool) -> PosedRecording:
    """A moving depth camera is tracked even so, for its motion masks."""
    needs_masks = profile.image_shape and profile.scan_pattern and profile.sensor_motion != SensorMotion.FIXED
    masks = _track_camera(recording, workers).motion_masks if needs_masks else None
    return PosedRecording(recording, profile, PoseSource.GIVEN, motion_masks=masks)


def _refine_given_poses(
    posed: PosedRecording, workers: WorkerPool, config: PoseEstimationConfig
) -> PosedRecording:
    recording, profile = posed.recording, posed.profile
    if not (recording.repair and is_refinable(profile)):
        return posed
    scans = ScanLoader(recording, profile)
    probes = load_probes(scans, workers, config.refinement)
    if do_poses_fit(probes, profile.cell_size, config.refinement):
        return posed
    from movesift.odometry.refinement import refine_poses  # Imports SciPy, which is slow.

    return adopt_refined_poses(recording, profile, *refine_poses(scans, probes, workers, config.refinement))


def _remove_range_limits(recording: Recording) -> Recording:
    """Ranges are measured from the sensor, whose position is unknown if the points are in the world frame."""
    if recording.point_filter is None:
        return recording
    stray_filter = PointFilter(max_stray_distance=recording.point_filter.max_stray_distance)
    return replace(recording, point_filter=stray_filter)


def _track_scanner(
    scans: ScanLoader, workers: WorkerPool, create_store: StageStoreFactory, config: PoseEstimationConfig
) -> _PoseEstimate:
    """Estimate poses relative to the first frame, or load them from the checkpoint."""
    store = create_store("poses", Trajectory)
    if not store.get_items():
        store.append(_register_scans(scans, workers, config))
    poses, lost_frames = store.get_items()[0]
    world_from_local = scans.profile.world_from_local
    world_from_sensor = world_from_local @ invert_pose(poses[0]) @ poses @ invert_pose(world_from_local)
    return _PoseEstimate(world_from_sensor, lost_frames.tolist())


def _register_scans(scans: ScanLoader, workers: WorkerPool, config: PoseEstimationConfig) -> Trajectory:
    """Run odometry if the scanner may travel. Otherwise register to the background, which avoids drift."""
    motion = classify_motion_by_surfels(scans, config.stationarity)
    if motion is ObservedMotion.UNOBSERVABLE:
        raise UnobservableMotionError(scans.recording.path)
    if motion is not ObservedMotion.MOVING and is_motion_bounded(scans, config.stabilisation):
        trajectory = Trajectory(scans.recording.get_poses_or_identity(), np.empty(0, int))
    else:
        trajectory = estimate_trajectory(scans, workers, config.matcher)
    if (
        classify_sensor_motion(trajectory.poses, np.zeros(3), scans.profile.cell_size)
        == SensorMotion.TRAVELLING
    ):
        return trajectory
    return trajectory._replace(
        poses=register_to_background(scans, trajectory.poses, workers, config.stabilisation)
    )


def _track_camera(recording: Recording, workers: WorkerPool) -> _PoseEstimate:
    from movesift.rigid.video_tracking import track_video

    frames, masks, _ = track_video(recording, "default", workers, online=False)
    lost_frames = [index for index, frame in enumerate(frames) if frame.lost]
    return _PoseEstimate(np.array([frame.camera for frame in frames]), lost_frames, masks)

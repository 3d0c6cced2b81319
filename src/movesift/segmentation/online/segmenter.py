"""Online segmentation: estimate a frame's pose, and run stages 1, 2, 4 and 5 on it against past frames."""

from concurrent.futures import wait
from dataclasses import replace
from functools import lru_cache, partial
from math import inf
from typing import cast

import numpy as np

from movesift.core.frame import Frame, copy_metadata, copy_scalar, find_valid_rows, validate_point_attributes
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import MIN_FRAME_POINTS, SensorMotion
from movesift.runtime.arrays import LabelImage, Pose
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import submit_background, submit_long_background
from movesift.runtime.ownership import ReentrantLock
from movesift.segmentation.classifier.decision_function import build_decision_function
from movesift.segmentation.classifier.svm import SvmModel
from movesift.segmentation.config import Settings
from movesift.segmentation.evidence.detection import detect_clusters
from movesift.segmentation.evidence.references import ReferenceFrame, compute_frame_pose, is_overlap_possible
from movesift.segmentation.evidence.strategies import QueryScan, select_evidence_strategy
from movesift.segmentation.evidence.votes import Evidence
from movesift.segmentation.online.config import DEFAULT_ONLINE_CONFIG, OnlineConfig
from movesift.segmentation.online.crowds import FrameTiming
from movesift.segmentation.online.frame_pair import CURRENT_INDEX, PreloadedScanLoader, build_pose_pair
from movesift.segmentation.online.pose_estimator import OnlinePoseEstimator
from movesift.segmentation.online.result import LiveResult, create_static_result
from movesift.segmentation.online.sensor_state import SensorState
from movesift.segmentation.online.sliding_window import SlidingWindowTracker
from movesift.segmentation.online.stream_state import StreamState
from movesift.segmentation.pipeline import LabelledFrame, label_frame


class OnlineSegmenter:
    """Labels each frame from the past alone. `LiveSegmenter` adds saving and loading.

    Attributes:
        state: All that a `push` changes.
        lock: Reentrant. Every call that reads or changes `state` holds it.
        force_pose_estimation: Estimate poses even if the sensor appears fixed.
        refine_poses: Refine given poses from when they stop fitting the scans.
    """

    def __init__(
        self, settings: Settings, absorb_after: float | None, config: OnlineConfig = DEFAULT_ONLINE_CONFIG
    ) -> None:
        if settings.paper:
            raise MovesiftError("The paper's method needs the whole recording. Omit the preset or --online.")
        if absorb_after is not None and not 0 < absorb_after < inf:
            raise MovesiftError(f"absorb-after is {absorb_after}. It must be a finite time above zero.")
        self.settings = settings
        self.absorb_after = copy_scalar(absorb_after)
        self.config = replace(
            config,
            evidence=replace(config.evidence, pool_samples=settings.pooling),
            tracking=replace(config.tracking, link_clusters=settings.tracking),
        )
        self.force_pose_estimation = False
        self.refine_poses = True
        self.lock = ReentrantLock()
        self.state = StreamState(tracker=SlidingWindowTracker(0, self.config))

    @property
    def elapsed_time(self) -> float:
        """The time since the start without pauses, in the unit of the frames' times."""
        return self.state.clock.elapsed_time

    @property
    def frame_period(self) -> float:
        """The median time between recent frames."""
        return self.state.clock.frame_period

    @property
    def pose_estimator(self) -> OnlinePoseEstimator | None:
        """The source of the sensor's poses; None until a frame has enough points."""
        return self.state.sensor.pose_estimator if self.state.sensor else None

    def push(self, frame: Frame) -> LiveResult:
        """Label the next frame. If it has no pose, the pose is estimated from the frames.

        A rejected frame changes nothing. Calls from several threads are serialised.
        """
        if not isinstance(frame, Frame):
            raise MovesiftError(
                "push takes a Frame: recording[i], movesift.Frame(points, time=..., pose=...), "
                "or movesift.Frame(depth=..., intrinsics=..., time=...)."
            )
        frame = copy_metadata(frame)
        validate_point_attributes(frame)
        with self.lock:
            # Some checks need the frame's pose or evidence, so they cannot precede every change.
            checkpoint = self.state.create_checkpoint()
            try:
                return self._segment_frame(frame)
            except MovesiftError:
                self.state = checkpoint
                raise

    def _segment_frame(self, frame: Frame) -> LiveResult:
        self._accept_frame(frame)
        if not (sensor := self.state.sensor):
            return create_static_result(frame)
        world_from_previous = sensor.pose_estimator.world_from_sensor
        if not sensor.recent_poses:
            return self._label_frame(frame, world_from_previous, None)
        options = {"has_scene_changed": self.state.has_scene_changed, "refine_poses": self.refine_poses}
        motion_config = self.config.sensor_motion
        estimator = sensor.pose_estimator.create_checkpoint()
        time_step = self.state.clock.time_step
        update_pose = partial(
            estimator.update_pose, frame, sensor.profile, time_step, motion_config, **options
        )
        predicted_pose = estimator.predict_pose(frame, sensor.profile, motion_config, **options)
        if predicted_pose is None or self.state.is_restarted:
            motion_mask = update_pose()
        else:
            # The frame is labelled while another core tests its predicted pose, and again if the test fails.
            checkpoint = self.state.create_checkpoint()
            update = submit_long_background(update_pose)
            try:
                sensor.pose_estimator.world_from_sensor = predicted_pose
                result = self._label_frame(frame, world_from_previous, None)
            finally:
                wait([update])  # It reads the caller's buffers, so it must end with this call.
            motion_mask = update.result()
            if not estimator.is_estimating:
                sensor.pose_estimator = estimator
                return result
            self.state = checkpoint
        cast(SensorState, self.state.sensor).pose_estimator = estimator
        return self._label_frame(frame, world_from_previous, motion_mask)

    def _label_frame(
        self, frame: Frame, world_from_previous: Pose, motion_mask: LabelImage | None
    ) -> LiveResult:
        """Run the stages at the pose estimator's pose. `motion_mask` is that of a moving camera."""
        state = self.state
        sensor = cast(SensorState, state.sensor)
        scans = self._load_frame(sensor, frame, world_from_previous)

        # 1. Compare the frame with the background, and pool the evidence over clusters.
        scan = self._build_query_scan(scans, motion_mask)
        ego = submit_background(sensor.ego.add_frame, scans, CURRENT_INDEX)
        packed_clusters, evidence = detect_clusters(scan, self._select_references(scan), self.config.evidence)
        if state.is_restarted:  # It may be rejected next, and no task may read its buffers after that.
            wait([ego])
        self._check_scene_change(sensor, scan, evidence)
        self._add_to_background(scan.get_reference())

        # 2. Continue the tracks, and start new ones.
        clustered_frame = packed_clusters.unpack_frame(CURRENT_INDEX, scan.samples)
        cell_size = sensor.profile.cell_size
        cluster_labels = state.tracker.label_clusters(
            clustered_frame, evidence, scan.pose, state.clock.elapsed_time, sensor.profile
        )
        sensor.ego = ego.result()
        cluster_labels = sensor.ego.remove_ego_tracks(scans, CURRENT_INDEX, clustered_frame, cluster_labels)

        # 4. Label every point. Stage 3 needs the whole recording, so the uncertain ones are static.
        labelled_frame = label_frame(
            scans,
            _build_empty_model(cell_size),
            self.config.tracking,
            clustered_frame,
            cluster_labels,
        )

        # 5. Give each person in a crowd one track.
        return self._create_result(sensor, scan, self._separate_people(sensor, labelled_frame))

    def restart_stream(self) -> None:
        """Treat the next frame as the successor of the last, whatever its time. All tracks end."""
        with self.lock:
            state = self.state
            state.clock = state.clock._replace(frame_time=None)
            state.is_restarted = True
            state.reset_tracks(self.config)
            if state.sensor:
                state.sensor.restart_pose_estimator(is_moving=self.force_pose_estimation)

    def _accept_frame(self, frame: Frame) -> None:
        """Count the frame and advance the clock. Measure the sensor in the first frame with enough points."""
        state = self.state
        if state.sensor:
            state.sensor.profile.require_compatible_frame(frame)
        state.clock = state.clock.advance_to(frame.time, self.config.clock, is_index=frame.has_index_time)
        state.frame_count += 1

        if frame.pose is not None and not state.has_input_poses:
            # The first pose defines the world. A given background moves there, and other frames are dropped.
            state.has_input_poses = True
            if state.sensor and state.is_restarted:
                state.sensor.change_world_frame(frame.pose)
            else:
                state.sensor = None
                state.reset_background(self.config)

        if state.sensor and state.sensor.is_first_frame_incomplete(
            frame, state.frame_count, self.config.sensor_motion
        ):
            state.sensor = None
            state.reset_background(self.config)

        if not state.sensor and np.count_nonzero(find_valid_rows(frame.points)) >= MIN_FRAME_POINTS:
            state.sensor = SensorState.measure_first_frame(
                frame, self.settings, is_moving=self.force_pose_estimation
            )

    def _load_frame(self, sensor: SensorState, frame: Frame, world_from_previous: Pose) -> ScanLoader:
        """Return a loader of the frame at the pose estimator's pose."""
        time_step = self.state.clock.time_step
        self._update_profile(sensor, frame)
        pair = build_pose_pair(frame, world_from_previous, sensor.pose_estimator.world_from_sensor, time_step)
        ground = None if sensor.profile.sensor_motion == SensorMotion.TRAVELLING else sensor.ground
        return PreloadedScanLoader(pair, sensor.profile, ground, sensor.ego.get_return_filter(sensor.profile))

    def _update_profile(self, sensor: SensorState, frame: Frame) -> None:
        """Update the profile. If it gains a scan pattern, the occupancy references are dropped."""
        scan_pattern = sensor.profile.scan_pattern
        sensor.update_profile(frame, self.settings, self.config.sensor_motion)
        if sensor.profile.scan_pattern is not scan_pattern:
            self.state.reset_background(self.config)

    def _build_query_scan(self, scans: ScanLoader, motion_mask: LabelImage | None) -> QueryScan:
        """Downsample the frame, while another core builds its reference and lets that vote on past frames."""
        profile, tracker = scans.profile, self.state.tracker
        strategy = select_evidence_strategy(profile, has_motion_masks=motion_mask is not None)
        pose = compute_frame_pose(scans, CURRENT_INDEX)._replace(frame_index=self.state.frame_count - 1)
        is_moving_camera = bool(profile.image_shape) and profile.sensor_motion != SensorMotion.FIXED

        def build_reference() -> ReferenceFrame:
            reference = strategy.build_reference(scans, CURRENT_INDEX, pose, self.config.evidence)
            if not is_moving_camera:  # Its scores come from motion masks, which votes would overwrite.
                tracker.revise_past_evidence(strategy, reference)
            return reference

        future = submit_background(build_reference)
        samples = scans.get_samples(CURRENT_INDEX, motion_mask)
        return QueryScan(pose, samples, scans.get_sensor_position(CURRENT_INDEX), strategy, future.result)

    def _select_references(self, scan: QueryScan) -> list[ReferenceFrame]:
        profile, pose = scan.strategy.profile, scan.pose
        return [
            reference
            for reference in self.state.reference_buffer.select_references(pose.frame_index, self.config)
            if is_overlap_possible(profile, reference.pose.local_from_sensor, pose.local_from_sensor)
        ]

    def _check_scene_change(self, sensor: SensorState, scan: QueryScan, evidence: Evidence) -> None:
        """Record whether much of the scene moved. Reject a first frame that does not match the background."""
        state = self.state
        motion_sum = evidence.motion_score.sum()
        max_motion_sum = self.config.sensor_motion.scene_change_score * len(evidence.motion_score)
        state.has_scene_changed = bool(motion_sum > max_motion_sum)
        if not state.is_restarted:
            return
        scan.get_reference()  # The background task reads the caller's buffers, so it must end with this call.
        max_ratio = self.config.background.max_motion_to_static_ratio
        is_other_scene = state.has_scene_changed and motion_sum > max_ratio * evidence.static_score.sum()
        is_lost = not sensor.pose_estimator.is_reliable and len(scan.samples.points) > MIN_FRAME_POINTS
        if is_other_scene or is_lost:
            raise MovesiftError(
                "The background does not fit the first frame: it shows another scene, or the sensor has been "
                "moved. Start without a background."
            )
        state.is_restarted = False

    def _add_to_background(self, reference: ReferenceFrame) -> None:
        state, config = self.state, self.config.background
        period = state.clock.frame_period
        default_max_age = (
            config.absorb_after_s if state.clock.has_timestamps else config.absorb_after_frames * period
        )
        state.reference_buffer = state.reference_buffer.add_reference(
            reference, state.clock.elapsed_time, self.absorb_after or default_max_age, self.config
        )

    def _separate_people(self, sensor: SensorState, frame: LabelledFrame) -> LabelledFrame:
        state, clock, config = self.state, self.state.clock, self.config.tracking.pedestrians
        seconds_per_unit = 1.0 if clock.has_timestamps else config.assumed_frame_period_s
        timing = FrameTiming(clock.time_step, clock.frame_period, seconds_per_unit)
        last_id = state.tracker.last_track_id
        state.crowd, frame = state.crowd.separate_people(
            frame, timing, last_id, sensor.profile.world_from_local, config
        )
        state.tracker.last_track_id = int(frame.boxes["track"].max(initial=last_id))
        return frame

    def _create_result(self, sensor: SensorState, scan: QueryScan, frame: LabelledFrame) -> LiveResult:
        frame.boxes["frame"] = scan.pose.frame_index
        frame.boxes["time"] = self.state.clock.frame_time
        return LiveResult(
            frame.point_labels,
            tracks=frame.boxes,
            pose=sensor.pose_estimator.world_from_sensor.copy(),
            lost=not sensor.pose_estimator.is_reliable,
            image_shape=sensor.profile.image_shape,
            level=sensor.profile.level_from_world.copy(),
        )


@lru_cache(maxsize=8)
def _build_empty_model(cell_size: float) -> SvmModel:
    return build_decision_function([], cell_size).model

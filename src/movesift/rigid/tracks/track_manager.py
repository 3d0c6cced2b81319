"""The owner of the tracker's state: every change to a track or a frame state is a method of `TrackManager`.

The other modules of this package compute the values that it commits. The steps of `SequentialEm` call both.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from movesift.geometry.poses import invert_pose, make_pose
from movesift.rigid.labelling.data_term import OUTLIER_TRACK_ID, WORLD_TRACK_ID
from movesift.rigid.labelling.frame_history import FrameHistory, FrameState
from movesift.rigid.tracks.appearance import Appearance
from movesift.rigid.tracks.background_selection import BackgroundReassignment
from movesift.rigid.tracks.camera_tracking import CameraUpdate
from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG, TrackingConfig
from movesift.rigid.tracks.frame_clock import FrameClock, advance_clock
from movesift.rigid.tracks.keyframes import build_keyframe, select_retained_keyframes, transform_keyframe
from movesift.rigid.tracks.labelling_problem import LabellingProblem
from movesift.rigid.tracks.pose_tracking import PoseUpdate, predict_stationary_pose
from movesift.rigid.tracks.proposals import PosesByFrameIndex, Proposal
from movesift.rigid.tracks.reidentification import Relocalisation
from movesift.rigid.tracks.track import Keyframe, PoseRecord, RigidTrack, TrackState
from movesift.rigid.tracks.track_classification import TrackClass, TrackStatistics, is_mostly_truncated
from movesift.runtime.arrays import BodyId, BoolArray, FloatArray, LabelImage, Pose, TrackId, Vector


class TrackManager:
    """The tracks and stored frames of one video.

    Keyframes share arrays and pose dictionaries with their frames (see `FrameState.make_keyframe_state`), so
    corrections of a frame are written in place.

    Attributes:
        removed_tracks: The tracks that were merged or pruned in the current frame.
        arm_appearances: Of the latest non-rigid tracks that continued out of the image.
        reference_start_index: A keyframe with a lower frame index is not compared with a new frame.
        is_forward_pass: Only then are tracks started, revised and classified.
        reassignment_count: How often what was tracked as the world turned out to be a mover.
        has_confirmed_mover: Any track has been confirmed so far.
        correction_count: How often earlier results turned out to be wrong.
    """

    def __init__(self, config: TrackingConfig = DEFAULT_TRACKING_CONFIG) -> None:
        self.config = config
        self.clock = FrameClock()
        self.history = FrameHistory(config.frames.reference_strides)
        self.world_track = RigidTrack(WORLD_TRACK_ID, np.eye(4), config, TrackState.UNINITIALISED)
        self.body_tracks: tuple[RigidTrack, ...] = ()
        self.removed_tracks: tuple[RigidTrack, ...] = ()
        self.arm_appearances: tuple[Appearance, ...] = ()
        self.next_track_id = WORLD_TRACK_ID + 1
        self.reference_start_index = 0
        self.is_forward_pass = True
        self.reassignment_count = 0
        self.has_confirmed_mover = False
        self.correction_count = 0

    # Queries

    def get_active_tracks(self) -> list[RigidTrack]:
        """Return the world, and the bodies that are not lost."""
        return [self.world_track, *(track for track in self.body_tracks if track.is_tracked)]

    def get_stored_frames(self) -> list[FrameState]:
        """Return the frames of the history, and those of the world's keyframes."""
        keyframe_states = (keyframe.frame_state for keyframe in self.world_track.keyframes)
        return [*self.history.frames, *filter(None, keyframe_states)]

    # Frames

    def begin_frame(self, time: float) -> None:
        """Advance the clock to the next frame."""
        self.clock = advance_clock(self.clock, time, self.config.frames)
        self.removed_tracks = ()

    def commit_active_poses(self, frame: FrameState) -> None:
        """Write the current poses of the active tracks to `frame`."""
        frame.camera_from_body.update(
            (track.track_id, track.camera_from_body) for track in self.get_active_tracks()
        )

    def commit_earlier_poses(
        self, track: RigidTrack, frames: Iterable[FrameState], poses: PosesByFrameIndex
    ) -> None:
        """Replace the track's pose in each of `frames`. A frame that is not in `poses` gets none."""
        for frame in frames:
            if frame.index in poses:
                frame.camera_from_body[track.track_id] = poses[frame.index]
            else:
                frame.camera_from_body.pop(track.track_id, None)

    def commit_labels(
        self, frame: FrameState, track_id_image: LabelImage, track_ids: frozenset[TrackId]
    ) -> None:
        """Store the labelling of `frame`. It always accounts for the world."""
        frame.track_id_image = track_id_image
        frame.invalidate_rectified_labels()
        frame.labelled_track_ids = track_ids | {WORLD_TRACK_ID}

    def reassign_pixels(self, frame: FrameState, mask: BoolArray, track_id: TrackId) -> None:
        """Overwrite the labels of `frame` within the (H, W) `mask`."""
        frame.track_id_image[mask] = track_id
        frame.invalidate_rectified_labels()

    def add_track_to_frame(self, track: RigidTrack, frame: FrameState, mask: BoolArray, pose: Pose) -> None:
        """Give `track` the (H, W) `mask` and the pose `camera_from_body` in a frame labelled without it."""
        self.reassign_pixels(frame, mask, track.track_id)
        frame.camera_from_body[track.track_id] = pose
        frame.labelled_track_ids |= {track.track_id}

    def commit_angular_velocity(self, frame: FrameState, angular_velocity: Vector) -> None:
        """Correct the angular velocity of a stored frame, in radians per frame."""
        frame.angular_velocity[:] = angular_velocity

    def store_frame(self, frame: FrameState, shutter_delays: FloatArray) -> None:
        """Add the finished `frame` to the history, and set the (2,) delays that rectify the next one."""
        self.world_track.shutter_delays = shutter_delays
        self.history = self.history.with_frame(frame)

    # Poses

    def commit_pose(self, track: RigidTrack, update: PoseUpdate) -> None:
        """Set the track's state, pose and fit. The pose enters its history only by `record_pose`."""
        track.state, track.camera_from_body, track.fit = update

    def commit_camera(self, update: CameraUpdate) -> None:
        """Set the world's pose, and record it if it was measured."""
        self.commit_pose(self.world_track, update.pose_update)
        if self.world_track.is_tracked:
            self.record_pose(self.world_track)

    def record_pose(self, track: RigidTrack) -> None:
        """Accept the track's current pose as a measurement, from which later poses are predicted."""
        record = PoseRecord(self.clock.time, track.camera_from_body, self.world_track.camera_from_body)
        track.pose_history = (*track.pose_history[-1:], record)
        if not track.is_tracked:
            track.state = TrackState.TRACKED

    def restart_trajectory(self, track: RigidTrack) -> None:
        """Record the track's current pose, and discard its velocity."""
        track.pose_history = ()
        self.record_pose(track)

    def discard_references(self) -> None:
        """Compare no later frame with an earlier one, because the camera's motion in between is a guess."""
        self.reference_start_index = self.clock.frame_index
        for track in self.body_tracks:
            track.initial_poses = {}
        self.history = FrameHistory(self.config.frames.reference_strides)

    def commit_relocalisation(self, relocalisation: Relocalisation) -> None:
        """Resume a lost track."""
        self.commit_pose(relocalisation.track, relocalisation.pose_update)
        self.restart_trajectory(relocalisation.track)

    def mark_lost(self, track: RigidTrack, frame: FrameState) -> None:
        """Withdraw the track's pose in the current `frame`."""
        track.state = TrackState.LOST
        del frame.camera_from_body[track.track_id]

    def reset_initial_poses(self, track: RigidTrack, frame: FrameState) -> None:
        """Measure the track's displacement from `frame` on."""
        track.initial_poses = dict(frame.camera_from_body)

    # Keyframes and statistics

    def add_keyframe(
        self, track: RigidTrack, frame: FrameState, weights: FloatArray, *, replace_all: bool = False
    ) -> bool:
        """Add a keyframe of the pixels with positive (H, W) `weights`. Return False if they are too few."""
        if (keyframe := build_keyframe(track, frame, weights)) is None:
            return False
        retained = [] if replace_all else select_retained_keyframes(track)
        self.commit_keyframes(track, (*retained, keyframe))
        return True

    def commit_keyframes(self, track: RigidTrack, keyframes: tuple[Keyframe, ...]) -> None:
        """Replace the track's keyframes."""
        track.keyframes = keyframes

    def detach_from_parent(self, track: RigidTrack) -> None:
        """Stop comparing `track` with the keyframe of the body that it split from."""
        track.parent_frame_state = None

    def commit_statistics(self, track: RigidTrack, statistics: TrackStatistics) -> None:
        """Replace the track's statistics."""
        track.statistics = statistics
        self.has_confirmed_mover |= track.is_confirmed

    def commit_appearance(self, track: RigidTrack, appearance: Appearance) -> None:
        """Replace the track's colour histograms."""
        track.appearance = appearance

    def assign_body_id(self, track: RigidTrack, body_id: BodyId) -> None:
        """Confirm `track` as the body that the user has named in this frame."""
        track.statistics = replace(
            track.statistics, body_id=body_id, is_force_confirmed=True, missed_frame_count=0
        )

    # The set of tracks

    def add_track(self, track: RigidTrack, replaced_tracks: Iterable[RigidTrack] = ()) -> None:
        """Add a track that was created with `next_track_id`, in place of `replaced_tracks`."""
        assert track.track_id == self.next_track_id
        self.next_track_id += 1
        replaced = set(replaced_tracks)
        self.body_tracks = (*(other for other in self.body_tracks if other not in replaced), track)

    def commit_proposal(self, proposal: Proposal) -> None:
        """Start the proposed track, with its poses in the current and the earlier frames."""
        track, poses, problem = proposal
        frames = filter(None, (problem.frame, *problem.earlier_frames, track.parent_frame_state))
        self.commit_earlier_poses(track, frames, poses)
        previous_poses = next(
            frame.camera_from_body
            for frame in problem.earlier_frames
            if WORLD_TRACK_ID in frame.camera_from_body
        )
        if len(self.world_track.pose_history) > 1 and track.track_id in previous_poses:
            previous_time = self.world_track.pose_history[0].time
            record = PoseRecord(previous_time, previous_poses[track.track_id], previous_poses[WORLD_TRACK_ID])
            track.pose_history = (record,)
        self.record_pose(track)
        self.reset_initial_poses(track, problem.frame)
        mask = problem.map_to_pixels(problem.labels == problem.get_label(track)) > 0
        was_outlier = problem.earlier_frames[0].track_id_image[mask] == OUTLIER_TRACK_ID
        track.is_from_outliers = bool(2 * was_outlier.sum() > len(was_outlier))
        self.add_track(track)

    def merge_tracks(self, duplicate: RigidTrack, original: RigidTrack, frames: Iterable[FrameState]) -> None:
        """Remove `duplicate`, and give its pixels in `frames` to `original`."""
        for frame in frames:
            self.reassign_pixels(frame, frame.track_id_image == duplicate.track_id, original.track_id)
        original.appearance = original.appearance.merge_part(duplicate.appearance)
        self.correction_count += duplicate.is_confirmed
        self._remove_duplicates([duplicate])

    def succeed_track(
        self, successor: RigidTrack, original: RigidTrack, frames: Sequence[FrameState]
    ) -> None:
        """Continue the lost `original` with the keyframes and poses of `successor`, which is removed.

        The rotation in between is unknown, so the body keeps its last orientation in the world.
        """
        pose = predict_stationary_pose(original, self.world_track.camera_from_body)
        pose = make_pose(successor.compute_centroid() - original.compute_centroid(pose)) @ pose
        original_from_successor = invert_pose(pose) @ successor.camera_from_body
        successor_from_original = invert_pose(original_from_successor)
        for frame in frames:
            frame.camera_from_body.pop(original.track_id, None)
            if successor.track_id in frame.camera_from_body:
                frame.camera_from_body[original.track_id] = (
                    frame.camera_from_body[successor.track_id] @ successor_from_original
                )
                frame.labelled_track_ids |= {original.track_id}
        original.keyframes = tuple(
            transform_keyframe(keyframe, original_from_successor) for keyframe in successor.keyframes
        )
        self.commit_pose(original, PoseUpdate(TrackState.TRACKED, pose, successor.fit))
        self.restart_trajectory(original)
        original.statistics = replace(original.statistics, missed_frame_count=0)
        self.merge_tracks(successor, original, frames)

    def retire_track(self, track: RigidTrack, frames: Iterable[FrameState]) -> None:
        """Remove a non-rigid `track`, and make its pixels in `frames` outliers."""
        for frame in frames:
            self.reassign_pixels(frame, frame.track_id_image == track.track_id, OUTLIER_TRACK_ID)
        has_moved = track.statistics.moving_frame_count >= self.config.lifecycle.min_arm_frame_count
        if has_moved and is_mostly_truncated(track.statistics):
            self.arm_appearances = (track.appearance, *self.arm_appearances)[
                : self.config.lifecycle.max_arm_count
            ]
        self._remove_tracks([track])

    def commit_background(self, reassignment: BackgroundReassignment, problem: LabellingProblem) -> None:
        """Give the world the motion of another track. A frame without both poses loses the world's."""
        track, body_from_world, static_surfels, absorbed_tracks = reassignment
        self._remove_duplicates(absorbed_tracks)
        for frame in (problem.frame, *problem.earlier_frames):
            poses = frame.camera_from_body
            if poses.pop(WORLD_TRACK_ID, None) is not None and track.track_id in poses:
                poses[WORLD_TRACK_ID] = poses.pop(track.track_id) @ body_from_world
        world = self.world_track
        world.camera_from_body = track.camera_from_body @ body_from_world
        world.pose_history = tuple(
            PoseRecord(time, pose @ body_from_world, pose @ body_from_world)
            for time, pose, _ in track.pose_history
        )
        self.add_keyframe(world, problem.frame, problem.map_to_pixels(static_surfels), replace_all=True)
        self.reassignment_count += 1
        self.correction_count += 1

    def prune_tracks(self) -> None:
        """Remove rejected tracks, timed-out tracks that are no rigid body, and lost ones beyond the limit.

        Within that limit, named bodies have priority, and then the most recently observed ones.
        """
        config = self.config.lifecycle
        tracks = [track for track in self.body_tracks if track.track_class is not TrackClass.REJECTED]
        recoverable = [
            track
            for track in tracks
            if not track.is_tracked
            and (
                track.track_class is TrackClass.RIGID_BODY
                or track.statistics.missed_frame_count < config.lost_timeout_frames
            )
        ]
        recoverable.sort(
            key=lambda track: (track.statistics.body_id is None, track.statistics.missed_frame_count)
        )
        retained = {track for track in tracks if track.is_tracked}.union(
            recoverable[: config.max_lost_track_count]
        )
        self._remove_tracks([track for track in self.body_tracks if track not in retained])

    def begin_backward_pass(
        self, frame: FrameState, time: float, poses: Mapping[TrackId, Pose], rigid_ids: Set[TrackId]
    ) -> None:
        """Restart at an earlier, labelled `frame` with the rigid bodies. `poses` includes the world's."""
        self.is_forward_pass = False
        self.clock = self.clock._replace(frame_index=frame.index, time=time)
        for track in self.body_tracks:
            if track.track_id not in rigid_ids:
                self.retire_track(track, [frame])
        for track in (self.world_track, *self.body_tracks):
            last = track.pose_history[-1]
            stationary_pose = (
                poses[WORLD_TRACK_ID] @ invert_pose(last.camera_from_world) @ last.camera_from_body
            )
            track.camera_from_body = poses.get(track.track_id, stationary_pose)
            # If `frame` was the last one, the step to it also predicts the first step back.
            track.pose_history = track.pose_history[:-1] if last.time == time else ()
            self.record_pose(track)
            track.state = TrackState.TRACKED if track.track_id in poses else TrackState.LOST
        frame.camera_from_body = dict(poses)
        frame.labelled_track_ids = frozenset(poses)
        self.history = FrameHistory(self.config.frames.reference_strides).with_frame(frame)

    def _remove_duplicates(self, tracks: Iterable[RigidTrack]) -> None:
        for track in tracks:
            track.statistics = replace(track.statistics, is_duplicate=True)
            self._remove_tracks([track])

    def _remove_tracks(self, tracks: list[RigidTrack]) -> None:
        self.body_tracks = tuple(track for track in self.body_tracks if track not in tracks)
        self.removed_tracks += tuple(tracks)

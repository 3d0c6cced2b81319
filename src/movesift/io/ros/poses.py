"""The sensor's poses in a bag, from tf or from a pose topic."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.poses import compute_pose_distance
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.ros import frame_roles
from movesift.io.ros.index import BagIndex
from movesift.io.ros.point_clouds import is_point_cloud
from movesift.io.ros.tf import TransformTree, is_odom_frame, is_world_frame
from movesift.runtime.errors import MovesiftError

_TF_SOURCE_NAME = "tf"


class _PoseSource(NamedTuple):
    """The trajectory of a body in a world frame."""

    name: str  # "tf" or a topic
    tree: TransformTree
    moving_id: str  # The body in `tree`
    body_id: str  # The body in tf, or empty if the messages name none
    world_id: str
    reason: str


def attach_bag_poses(
    recording: Recording, index: BagIndex, frame_id: str, topic: str | None, *, has_extrinsic: bool
) -> Recording:
    """Return `recording` with world_from_sensor poses, if the bag has any. Frames without one are dropped.

    Args:
        frame_id: The frame of the sensor's messages.
        topic: A pose topic. None selects tf, or else the only pose topic that describes the sensor.
        has_extrinsic: The caller applies body_from_sensor, so it is not taken from tf.
    """
    selector = _PoseSelector(recording, index, frame_id, has_extrinsic)
    if topic:
        if topic not in index.pose_streams:
            raise MovesiftError(f"{index.bag}: {topic} has no valid pose. Choose another with --poses.")
        posed = selector.try_source(_make_topic_source(index, topic, "--poses names it"), is_trusted=True)
    else:
        posed = selector.select_tf() or selector.select_topic()
    if posed is None:
        notes = (*recording.notes, *selector.warnings)
        posed = replace(recording, notes=notes).with_selection(f"No poses for '{frame_id}' in tf or a topic")
    for rejection in selector.rejections:
        posed = posed.with_selection(rejection)
    for name, count in index.unreadable_counts.items():
        posed = posed.with_note(f"Unreadable messages that are ignored in {name}: {count}.")
    return posed


class _PoseSelector:
    """Tries pose sources on one recording, and keeps the reasons for which it rejects them."""

    def __init__(self, recording: Recording, index: BagIndex, frame_id: str, has_extrinsic: bool) -> None:
        self.rejections: list[str] = []
        self.warnings: list[str] = []  # They apply only if no source is accepted.
        self._recording = recording
        self._index = index
        self._frame_id = frame_id
        self._has_extrinsic = has_extrinsic
        is_cloud = is_point_cloud(index.bag.topics[next(iter(index.streams))])
        is_world = is_world_frame(frame_id) or any(
            stream.child_id
            and stream.link.parent_id == frame_id
            and self._may_be_world_frame(stream.child_id)
            for stream in index.pose_streams.values()
        )
        self._is_in_world_frame = is_cloud and is_world

    def select_tf(self) -> Recording | None:
        """Return the recording with the poses in tf, or None if it has none for the sensor."""
        tree = self._index.tf_tree
        body_ids = [self._frame_id]
        if self._is_in_world_frame:
            body_ids = frame_roles.find_moving_bodies(tree, self._frame_id)
        recordings = []
        for body_id in body_ids:
            if choice := frame_roles.select_continuous_frame(self._index, body_id):
                source = _PoseSource(_TF_SOURCE_NAME, tree, body_id, body_id, *choice)
                recordings.append(self.try_source(source, is_trusted=not self._is_in_world_frame))
        if len(accepted := [recording for recording in recordings if recording is not None]) > 1:
            self.rejections.append(f"Not tf: any of {', '.join(body_ids)} may carry the sensor")
        return accepted[0] if len(accepted) == 1 else None

    def select_topic(self) -> Recording | None:
        """Return the recording with the poses of the only topic that describes the sensor, if any."""
        index = self._index
        linked_topics = [
            topic
            for topic, stream in index.pose_streams.items()
            if not self._is_in_world_frame
            and frame_roles.is_mounted(index.tf_tree, self._frame_id, stream.child_id)
        ]
        other_topics = [topic for topic in index.pose_streams if topic not in linked_topics]
        for topics, is_linked in ((linked_topics, True), (other_topics, False)):
            reason = (
                "tf links its child frame to the sensor" if is_linked else "the scans do not contradict it"
            )
            accepted = {}
            for topic in topics:
                recording = self.try_source(_make_topic_source(index, topic, reason), is_trusted=is_linked)
                if recording is not None:
                    accepted[topic] = recording
            continuous_topics = [
                name for name in accepted if is_odom_frame(index.pose_streams[name].link.parent_id)
            ]
            if len(choices := continuous_topics or list(accepted)) > 1:
                raise MovesiftError(
                    f"{index.bag}: several topics contain poses: {', '.join(choices)}. "
                    "Choose one with --poses, or pass --poses estimate."
                )
            if choices:
                return accepted[choices[0]]
        return None

    def try_source(self, source: _PoseSource, *, is_trusted: bool) -> Recording | None:
        """Return the recording with the poses of `source`, or None. Unless trusted, the scans must agree."""
        times = self._recording.times
        if cause := self._find_structural_conflict(source, is_trusted):
            self.rejections.append(f"Not {source.name}: {cause}")
            return None
        is_covered = source.tree.is_covered(source.moving_id, times, source.world_id)
        if is_covered.mean() < CONFIG.min_pose_coverage:
            coverage = f"cover the timestamps of only {is_covered.sum()} of {len(times)} frames"
            self.rejections.append(f"Not {source.name}: its poses {coverage}")
            self.warnings.append(
                f"The poses in {source.name} {coverage}, and are ignored. "
                "The first frame defines the world frame instead."
            )
            return None
        recording = self._recording.select_frames(np.flatnonzero(is_covered))
        if dropped_count := np.count_nonzero(~is_covered):
            recording = recording.with_note(
                f"Frames dropped because {source.name} has no pose at their timestamp: {dropped_count}."
            )
        variants = [self._apply_source(recording, source, *mount) for mount in self._list_mounts(source)]
        if is_trusted and len(variants) == 1:
            return variants[0]

        from movesift.io.ros.pose_evidence import Refutation, refute_poses, select_best_aligned

        recording = select_best_aligned(variants)
        if is_trusted or self._has_extrinsic or not (refutation := refute_poses(recording)):
            return recording
        self.rejections.append(f"Not the poses of '{source.moving_id}': {refutation}")
        if refutation is Refutation.MISALIGNED:
            self.warnings.append(
                f"The poses in {source.name} are ignored, because {refutation}. If they are those of the "
                f"sensor's vehicle, pass --poses {source.name} with --extrinsic."
            )
        return None

    def _may_be_world_frame(self, child_id: str) -> bool:
        """Odometry of an object that the sensor tracks has the sensor's frame as its parent, too."""
        base_id = frame_roles.find_base_frame(self._index.tf_tree, self._frame_id)
        return child_id != self._frame_id and not base_id.endswith("base_link")

    def _find_structural_conflict(self, source: _PoseSource, is_trusted: bool) -> str | None:
        tree, frame_id = self._index.tf_tree, self._frame_id
        if not source.tree.is_moving(source.moving_id, source.world_id):
            return "its pose is constant"
        if is_trusted or source.name == _TF_SOURCE_NAME:
            return None
        pose_times = source.tree.links[source.moving_id].trajectory.times
        assert pose_times is not None
        period_s = np.median(np.diff(pose_times))
        frame_period_s = np.median(np.abs(np.diff(self._recording.times))) if len(self._recording) > 1 else 0
        if period_s > max(CONFIG.min_gap_s, CONFIG.max_pose_period_frames * frame_period_s):
            return f"its poses are {period_s:.3g} s apart, as goals are"
        if self._is_in_world_frame:
            is_connected = tree.is_connected(frame_id, source.world_id)
            return None if is_connected else f"tf has no link from '{source.world_id}' to '{frame_id}'"
        if not is_world_frame(source.world_id) and frame_roles.is_mounted(tree, frame_id, source.world_id):
            return f"its poses are relative to '{source.world_id}', which moves with the sensor"
        if source.body_id and tree.is_connected(frame_id, source.body_id):
            return f"'{source.body_id}' is another body in tf"
        return None

    def _list_mounts(self, source: _PoseSource) -> list[tuple[str, str]]:
        """Return the possible pairs of the sensor's frame and the body's, the most likely first."""
        tree, sensor_id, body_id = self._index.tf_tree, self._frame_id, source.body_id
        if self._has_extrinsic:
            return [(sensor_id, sensor_id)]
        if self._is_stored_in_world(source):
            base_ids = [
                link.parent_id for link in tree.links.values() if link.parent_id.endswith("base_link")
            ]
            body_id = body_id or (base_ids[0] if len(set(base_ids)) == 1 else "")
            return [(frame_roles.find_scanner_frame(self._index, body_id), body_id)]
        body_ids = [body_id] if body_id else [frame_roles.find_base_frame(tree, sensor_id), sensor_id]
        return [(sensor_id, name) for name in dict.fromkeys(body_ids)]

    def _is_stored_in_world(self, source: _PoseSource) -> bool:
        if self._is_in_world_frame:
            return source.tree.is_connected(self._frame_id, source.world_id)
        return bool(self._frame_id) and self._frame_id == source.world_id

    def _apply_source(
        self, recording: Recording, source: _PoseSource, sensor_id: str, body_id: str
    ) -> Recording:
        tree, times, world_id = source.tree, recording.times, source.world_id
        description = f"the poses in {source.name}"
        poses = tree.lookup_poses(source.moving_id, times, world_id)
        if source.name == _TF_SOURCE_NAME:
            path = " > ".join(tree.get_path(world_id, source.moving_id))
            recording = recording.with_selection(
                f"Poses from tf, {path}: in '{world_id}', as {source.reason}"
            )
        else:
            recording = recording.with_selection(
                f"Poses from {source.name}, in '{world_id}': {source.reason}"
            )
        if sensor_id != body_id and tree.is_connected(sensor_id, body_id):
            poses = poses @ tree.lookup_poses(sensor_id, times, body_id, extrapolate=False)
            recording = recording.with_selection(
                f"Mount from tf, {' > '.join(tree.get_path(body_id, sensor_id))}"
            )
        elif sensor_id != body_id:
            description += f" (tf has no link from {body_id} to {sensor_id})"
        recording = replace(
            recording, poses=poses, source=recording.source._replace(pose_description=description)
        )

        if self._is_stored_in_world(source):
            world_from_stored = tree.lookup_poses(self._frame_id, times, world_id, extrapolate=False)
            recording = replace(recording, sensor_from_stored=np.linalg.inv(poses) @ world_from_stored)
            recording = recording.with_selection(
                f"The points are already in the world frame '{self._frame_id}'"
            )
        if gap_count := np.count_nonzero(tree.is_in_gap(source.moving_id, times, world_id)):
            recording = recording.with_note(
                f"Frames whose pose is interpolated across a long gap in {source.name}: {gap_count}."
            )
        for name in tree.get_path(source.moving_id, world_id):
            if note := self._index.tf_notes.get(name):
                recording = recording.with_note(note)
        return _place_in_output_frame(recording, tree, world_id)


def _make_topic_source(index: BagIndex, topic: str, reason: str) -> _PoseSource:
    link, child_id = index.pose_streams[topic]
    moving_id = f"/{topic.lstrip('/')}"  # No frame ID begins with a slash.
    return _PoseSource(
        topic, index.tf_tree.with_link(moving_id, link), moving_id, child_id, link.parent_id, reason
    )


def _place_in_output_frame(recording: Recording, tree: TransformTree, world_id: str) -> Recording:
    """Apply a localiser's latest correction to all poses, because its jumps would move the static scene."""
    if (output_id := frame_roles.select_output_frame(tree, world_id)) == world_id:
        return recording
    poses = recording.get_poses_or_identity()
    corrections = tree.lookup_poses(world_id, recording.times, output_id, extrapolate=False)
    placed_poses = corrections[recording.times.argmax()] @ poses
    selection = f"The result is in '{output_id}'"
    if tree.is_moving(world_id, output_id):
        distance_m = compute_pose_distance(placed_poses, corrections @ poses)[0].max()
        selection += (
            f", by its transform to '{world_id}' at the last frame; "
            f"earlier ones would move the sensor by up to {distance_m:.2f} m"
        )
    return replace(recording, poses=placed_poses).with_selection(selection)

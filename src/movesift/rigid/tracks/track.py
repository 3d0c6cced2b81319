"""A rigid track: the static world or a mover, with its pose, keyframes and statistics."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import invert_pose, transform_points_f32
from movesift.geometry.voxels import compute_voxel_keys, dilate_voxels, find_voxels
from movesift.rigid.labelling.data_term import WORLD_TRACK_ID
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.registration.templates import Template, merge_templates
from movesift.rigid.tracks.appearance import NO_APPEARANCE, Appearance
from movesift.rigid.tracks.config import TrackingConfig
from movesift.rigid.tracks.track_classification import (
    TrackClass,
    TrackStatistics,
    classify_track,
    is_confirmed,
    is_established,
    is_mostly_truncated,
)
from movesift.runtime.arrays import BoolArray, FloatArray, Points, Pose, TrackId, Vector

_get_rms_radius = attrgetter("template.rms_radius")


class TrackState(Enum):
    """Whether a track's pose is measured. `TrackClass` says what the track represents."""

    UNINITIALISED = auto()  # The world before its first keyframe
    TRACKED = auto()
    FOLLOWED = auto()  # Located by its colours. Its orientation is the last measured one.
    LOST = auto()  # Its pose is a prediction.


class Keyframe(NamedTuple):
    """A view that later frames are registered to, so that errors do not accumulate frame by frame."""

    template: Template
    body_from_camera: Pose
    frame_state: FrameState | None  # None if the images are not stored
    shutter_delays: FloatArray  # (2,) with which the view was rectified, in frame periods


class PoseRecord(NamedTuple):
    """A measured pose of a track, and the world's at the same time."""

    time: float
    camera_from_body: Pose
    camera_from_world: Pose


class FitSummary(NamedTuple):
    """What a track retains of its successful registrations."""

    mean_quality: float = 0.0  # A running mean; 0 before the first registration
    visible_ratio: float = 1.0  # Of the template's points
    is_keyframe_stale: bool = False  # Much of the template no longer matches the scene.
    degenerate_twists: FloatArray = np.empty((0, 6))  # (K, 6) unconstrained directions, in camera axes
    information: FloatArray | None = None  # (6, 6) of the last registration
    followed_frame_count: int = 0  # Consecutive frames in the state `FOLLOWED`


@dataclass(eq=False)
class RigidTrack:
    """A label with a rigid motion. Only `TrackManager` writes to it; its methods are queries.

    Attributes:
        pose_history: The last two measured poses, oldest first.
        parent_frame_state: A keyframe of the body that this track split from, until it is confirmed.
        initial_poses: `camera_from_body` of all tracks, when this one's mask was first complete.
        shutter_delays: (2,) with which its views are rectified, in frame periods. Zero for a body.
        is_from_outliers: It began on a non-rigid mover, so its pixels are no part of the world if it fails.
    """

    track_id: TrackId
    camera_from_body: Pose
    config: TrackingConfig = field(repr=False)
    state: TrackState = TrackState.TRACKED
    keyframes: tuple[Keyframe, ...] = ()
    fit: FitSummary = field(default_factory=FitSummary)
    pose_history: tuple[PoseRecord, ...] = ()
    parent_frame_state: FrameState | None = None
    initial_poses: dict[TrackId, Pose] = field(default_factory=dict)
    shutter_delays: FloatArray = field(default_factory=lambda: np.zeros(2))
    statistics: TrackStatistics = field(default_factory=TrackStatistics)
    appearance: Appearance = NO_APPEARANCE
    is_from_outliers: bool = False

    @property
    def is_world(self) -> bool:
        """Whether this is the track of the static world."""
        return self.track_id == WORLD_TRACK_ID

    @property
    def is_tracked(self) -> bool:
        """Whether it was located in the current frame."""
        return self.state in (TrackState.TRACKED, TrackState.FOLLOWED)

    @property
    def is_confirmed(self) -> bool:
        """Whether it is accepted as a mover, rigid or not."""
        return is_confirmed(self.statistics, self.config.classification)

    @property
    def track_class(self) -> TrackClass:
        """What it represents, on the evidence so far."""
        return classify_track(self.statistics, self.config.classification)

    @property
    def largest_keyframe(self) -> Keyframe:
        """The keyframe that shows most of it."""
        return max(self.keyframes, key=_get_rms_radius)

    @property
    def largest_template(self) -> Template:
        """The template of `largest_keyframe`."""
        return self.largest_keyframe.template

    @property
    def bounding_radius(self) -> float:
        """The distance from its centroid within which all of it should lie, in metres."""
        return self.config.keyframes.bounding_radii * self.largest_template.rms_radius

    @property
    def is_precise(self) -> bool:
        """Whether its template fits so well that a misfit of other pixels cannot be due to its pose."""
        return (
            self.state is TrackState.TRACKED
            and self.fit.mean_quality > self.config.classification.precise_fit_quality
        )

    @property
    def is_arm_like(self) -> bool:
        """Whether it continues out of the image and fits loosely. It moves exactly as what it holds."""
        return is_mostly_truncated(self.statistics) and not self.is_precise

    @property
    def trusts_appearance(self) -> bool:
        """Whether a foreign colour rules a surfel out. Under a precise pose, a good fit can outweigh it."""
        is_known = is_established(self.statistics, self.config.classification)
        return self.statistics.body_id is not None or (is_known and not self.is_precise)

    @property
    def has_low_visibility(self) -> bool:
        """Whether so little of a body is in view that its pose is unreliable."""
        return not self.is_world and self.fit.visible_ratio < self.config.keyframes.min_visible_ratio

    def get_keyframe_references(self) -> list[FrameState]:
        """Return the frames that a body is compared with in addition to the recent ones."""
        return [frame for frame in (self.keyframes[-1].frame_state, self.parent_frame_state) if frame]

    def compute_centroid(self, camera_from_body: Pose | None = None) -> Vector:
        """Return its (3,) centroid in the camera frame, in metres; by default at its current pose."""
        pose = self.camera_from_body if camera_from_body is None else camera_from_body
        return pose[:3, :3] @ self.largest_template.centroid + pose[:3, 3]

    def compute_displacement(self, pose: Pose, other_pose: Pose) -> float:
        """Return about how far its points move between two poses `camera_from_body`, in metres."""
        template, difference = self.largest_template, (pose - other_pose)[:3]
        translation = math.hypot(*(difference[:, :3] @ template.centroid + difference[:, 3]).tolist())
        chord = math.hypot(*difference[:, :3].ravel().tolist()) / math.sqrt(2)  # Of the rotation's angle
        return translation + chord * template.rms_radius

    def find_points_on_model(self, points: Points, camera_from_body: Pose, focal_length: float) -> BoolArray:
        """Return (N,) which float32 `points`, in the camera frame, lie on its surface at this pose."""
        voxel_size = max(
            abs(self.compute_centroid(camera_from_body)[2]) / focal_length,
            self.largest_template.rms_radius / self.config.keyframes.model_voxels_per_radius,
        )
        keyframes = self.select_keyframes(camera_from_body)
        model_points = np.concatenate([keyframe.template.levels[0][:, :3] for keyframe in keyframes])
        model_keys = compute_voxel_keys(transform_points_f32(camera_from_body, model_points), voxel_size)
        return find_voxels(dilate_voxels(model_keys), compute_voxel_keys(points, voxel_size)) >= 0

    def select_keyframes(self, camera_from_body: Pose) -> list[Keyframe]:
        """Return the keyframe nearest to this view, then the oldest similar one if that is another."""
        distances = self.compute_view_distances(camera_from_body)
        is_similar = distances <= max(self.config.keyframes.anchor_view_distance, float(distances.min()))
        indices = dict.fromkeys((int(distances.argmin()), int(is_similar.argmax())))
        return [self.keyframes[index] for index in indices]

    def build_alignment_template(self, camera_from_body: Pose) -> Template:
        """Return the template to register to a frame in which the pose is near `camera_from_body`."""
        return merge_templates([keyframe.template for keyframe in self.select_keyframes(camera_from_body)])

    def compute_view_distances(self, camera_from_body: Pose) -> FloatArray:
        """Return (K,) the change of viewpoint from each keyframe, in radians.

        A rotation of the camera counts only for the world, since it shows no new side of a body.
        """
        config = self.config.keyframes
        direction, position = invert_pose(camera_from_body)[:3, 2:].T.tolist()
        distances = []
        for template, body_from_camera, frame, delays in self.keyframes:  # Few, so plain floats are faster
            keyframe_direction, keyframe_position = body_from_camera[:3, 2:].T.tolist()
            baseline = math.dist(keyframe_position, position)
            parallax = baseline / math.dist(keyframe_position, template.centroid.tolist())
            if self.is_world:
                angular_speed = math.hypot(*frame.angular_velocity.tolist()) if frame else 0
                distortion = angular_speed * sum(map(abs, (delays - self.shutter_delays).tolist()))
                rotation = math.dist(keyframe_direction, direction)
                distances.append(parallax + rotation + config.shutter_error_weight * distortion)
            else:
                distances.append(parallax * config.body_view_distance_scale)
        return np.array(distances)

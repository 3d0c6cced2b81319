"""The paper's sequential EM: each frame starts from the previous motions, against an earlier reference."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from movesift.geometry.poses import (
    compute_rotation_angle,
    invert_pose,
    make_pose,
    scale_motion,
    transform_points,
)
from movesift.rigid.labelling.data_term import NO_DEPTH_TRACK_ID, OUTLIER_TRACK_ID, WORLD_TRACK_ID
from movesift.rigid.labelling.surfels import POSITION_COLUMNS
from movesift.rigid.paper.config import DEFAULT_PAPER_SEQUENCE_CONFIG, PaperSequenceConfig
from movesift.rigid.paper.em import estimate_motions
from movesift.rigid.paper.registration import register_surfel_maps
from movesift.rigid.paper.surfel_map import SurfelMap, build_surfel_map
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.tracks.estimator import FrameInput, LabelledFrame, MotionEstimator
from movesift.rigid.tracks.reidentification import BodyModel
from movesift.runtime.arrays import BodyId, IntArray, Pose, TrackId, Vector
from movesift.runtime.errors import MovesiftError


class _StoredFrame(NamedTuple):
    surfel_map: SurfelMap
    labels: IntArray  # (S,) of its leaves
    camera_from_body: dict[TrackId, Pose]
    frame_from_previous: dict[TrackId, Pose]  # Each label's motion since the stored frame before it


class PaperSequentialEm(MotionEstimator):
    """The published method, which takes no masks and no models."""

    def __init__(self, config: PaperSequenceConfig = DEFAULT_PAPER_SEQUENCE_CONFIG) -> None:
        self._config = config
        self._history: deque[_StoredFrame] = deque()  # Oldest first
        self._camera_from_body: dict[TrackId, Pose] = {WORLD_TRACK_ID: np.eye(4)}  # In the order of labels
        self._motions: list[Pose] = [np.eye(4)]  # `reference_from_current` of each label
        self._world_from_body: dict[TrackId, Pose] = {}  # The last pose of every label so far

    def process_frame(self, frame_input: FrameInput) -> LabelledFrame:
        """Label the next frame, which has passed `validate_input`."""
        surfel_map = build_surfel_map(frame_input.pyramid, self._config.surfel_map)
        labels: IntArray = np.ones(len(surfel_map.leaf_surfels.pixel_counts), int)
        is_usable = surfel_map.has_enough_points.sum() >= self._config.min_surfel_count
        steps: dict[TrackId, Pose] = {WORLD_TRACK_ID: np.eye(4)}
        if is_usable and self._history:
            steps = self._register_previous_frame(surfel_map, frame_input.motion_prior)
            reference = self._advance_reference()
            initial_motions: list[Pose] = [
                motion @ invert_pose(step) for motion, step in zip(self._motions, steps.values(), strict=True)
            ]
            self._motions, labels, input_indices = estimate_motions(
                surfel_map,
                reference.surfel_map,
                initial_motions,
                self._config.em_iteration_count,
                self._config.em,
            )
            self._update_poses(surfel_map, reference, labels, input_indices, steps)
        if is_usable:
            self._history.append(_StoredFrame(surfel_map, labels, dict(self._camera_from_body), steps))
        return self._build_labelled_frame(surfel_map, labels, is_camera_lost=not is_usable)

    def validate_input(self, frame_input: FrameInput) -> None:
        """Raise MovesiftError for a seed or an exclusion mask."""
        if frame_input.seeds or frame_input.pyramid.exclusion_mask is not None:
            raise _create_unsupported_error("masks")

    def precompute_surfels(self, pyramid: RgbdPyramid) -> None:
        """Do nothing: this method builds another kind of surfel map."""

    def add_model(self, body_id: BodyId, model: BodyModel) -> None:
        """Raise MovesiftError."""
        raise _create_unsupported_error("models")

    def get_user_body_ids(self) -> dict[TrackId, BodyId]:
        """Return no IDs."""
        return {}

    def extract_models(self, body_ids: Mapping[TrackId, BodyId]) -> dict[BodyId, BodyModel]:
        """Return no models."""
        return {}

    def _register_previous_frame(
        self, surfel_map: SurfelMap, motion_prior: Pose | None
    ) -> dict[TrackId, Pose]:
        """Return each label's `current_from_previous`, by registering its segment of the previous frame."""
        previous = self._history[-1]
        steps: dict[TrackId, Pose] = {}
        velocity_change = np.eye(4)  # Of the world in the camera frame, which bodies share
        for label, track_id in enumerate(self._camera_from_body, start=1):
            is_world = track_id == WORLD_TRACK_ID
            last_step = previous.frame_from_previous[track_id]
            guess = motion_prior if is_world and motion_prior is not None else velocity_change @ last_step
            steps[track_id] = register_surfel_maps(
                previous.surfel_map,
                (previous.labels == label).astype(float),
                surfel_map,
                guess,
                coarsest_level=2 if is_world else 1,
                config=self._config.em.registration,
            )
            if is_world:
                velocity_change = steps[track_id] @ invert_pose(last_step)
        return steps

    def _advance_reference(self) -> _StoredFrame:
        """Drop the stored frames that are too old or that the camera has turned away from.

        Return the oldest one left, to which the motions then refer.
        """
        config = self._config
        while len(self._history) > 1 and (
            len(self._history) > config.max_reference_age_frames
            or compute_rotation_angle(self._motions[0], np.eye(4)) > config.max_reference_rotation_rad
        ):
            self._history.popleft()
            steps = self._history[0].frame_from_previous
            self._motions = [
                steps[track_id] @ motion
                for track_id, motion in zip(self._camera_from_body, self._motions, strict=True)
            ]
        return self._history[0]

    def _update_poses(
        self,
        surfel_map: SurfelMap,
        reference: _StoredFrame,
        labels: IntArray,
        input_indices: list[int],
        steps: dict[TrackId, Pose],
    ) -> None:
        """Give each label of the EM result a track ID and a pose, and add new labels to `steps`."""
        reference_from_world = reference.camera_from_body[WORLD_TRACK_ID]
        world_from_camera = invert_pose(reference_from_world) @ self._motions[0]
        previous_ids = list(self._camera_from_body)
        continued_ids = {previous_ids[index] for index in input_indices if index < len(previous_ids)}
        poses: dict[TrackId, Pose] = {}
        for label, (index, motion) in enumerate(zip(input_indices, self._motions, strict=True), start=1):
            positions = surfel_map.leaf_surfels.means[labels == label, POSITION_COLUMNS]
            centroid = positions.sum(axis=0) / max(np.sum(labels == label), 1)
            if index < len(previous_ids):
                track_id = previous_ids[index]
            else:
                candidate_poses = (world_from_camera, invert_pose(reference_from_world) @ motion)
                track_id = self._allocate_track_id(centroid, candidate_poses, continued_ids | poses.keys())
            if track_id in reference.camera_from_body:
                poses[track_id] = invert_pose(motion) @ reference.camera_from_body[track_id]
            elif track_id in self._world_from_body:  # It has been at rest since its label was removed.
                poses[track_id] = invert_pose(motion) @ reference_from_world @ self._world_from_body[track_id]
            else:
                poses[track_id] = make_pose(centroid)
            self._world_from_body[track_id] = world_from_camera @ poses[track_id]
            self._interpolate_missing_poses(track_id, poses[track_id], motion, steps)
        self._camera_from_body = poses

    def _allocate_track_id(
        self, centroid: Vector, world_from_current: Sequence[Pose], used_ids: Collection[TrackId]
    ) -> TrackId:
        """Return the ID of the nearest label that was removed near `centroid`, or else a new one.

        Args:
            world_from_current: Map `centroid` to where it is now, and to where it was in the reference.
        """
        positions = np.vstack([transform_points(pose, centroid[None]) for pose in world_from_current])
        distances = {
            track_id: float(np.linalg.norm(positions - pose[:3, 3], axis=1).min())
            for track_id, pose in self._world_from_body.items()
            if track_id not in used_ids
        }
        if distances and min(distances.values()) < self._config.reuse_distance_per_depth * centroid[2]:
            return min(distances, key=distances.__getitem__)
        return max(self._world_from_body) + 1

    def _interpolate_missing_poses(
        self, track_id: TrackId, pose: Pose, motion: Pose, steps: dict[TrackId, Pose]
    ) -> None:
        """Give a label a pose in each stored frame that lacks one, since those will be references too."""
        step = steps.setdefault(
            track_id, scale_motion(invert_pose(motion), 1 / len(self._history), pose[:3, 3])
        )
        for index, frame in enumerate(self._history):
            frame.frame_from_previous.setdefault(track_id, step)
            if track_id not in frame.camera_from_body:
                fraction = 1 - index / len(self._history)
                frame.camera_from_body[track_id] = scale_motion(motion, fraction, pose[:3, 3]) @ pose

    def _build_labelled_frame(
        self, surfel_map: SurfelMap, labels: IntArray, *, is_camera_lost: bool
    ) -> LabelledFrame:
        surfel_ids = np.array([OUTLIER_TRACK_ID, *self._camera_from_body])[labels]
        image = np.append(surfel_ids, NO_DEPTH_TRACK_ID).astype(np.int32)[surfel_map.leaf_surfels.index_image]
        camera_from_body = dict(self._camera_from_body)
        camera_from_world = camera_from_body.pop(WORLD_TRACK_ID)
        return LabelledFrame(
            image,
            camera_from_world,
            camera_from_world,
            camera_from_body,
            rigid_track_ids=frozenset(camera_from_body),
            degenerate_twists={},
            covariances={},
            is_camera_lost=is_camera_lost,
        )


def _create_unsupported_error(input_name: str) -> MovesiftError:
    return MovesiftError(f"The paper's method takes no {input_name}. Omit the preset.")

"""Online tracking of rigid bodies: each result depends only on the frames so far."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import NON_RIGID_ID, STATIC_BODY_ID, Frame, check_depth_unit, require_increasing_time
from movesift.core.presets import Preset, require_preset
from movesift.geometry.camera import Intrinsics
from movesift.geometry.poses import invert_pose
from movesift.rigid.frame_preprocessing import PreprocessedFrame, preprocess_frame
from movesift.rigid.labelling.data_term import NO_DEPTH_TRACK_ID, WORLD_TRACK_ID
from movesift.rigid.labelling.masks import map_to_mask_values
from movesift.rigid.paper.sequential_em import PaperSequentialEm
from movesift.rigid.sequential_em import SequentialEm
from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG, TrackingConfig
from movesift.rigid.tracks.estimator import FrameInput, LabelledFrame, MotionEstimator
from movesift.rigid.tracks.reidentification import BodyModel, require_models
from movesift.rigid.user_input import SeedPoses, get_next_body_id, parse_seeds
from movesift.runtime.arrays import BodyId, FloatArray, IntArray, LabelImage, Pose, TrackId
from movesift.runtime.errors import MovesiftError
from movesift.runtime.ownership import ReentrantLock, view_read_only

LOST_COVARIANCE = view_read_only(np.diag(np.full(6, np.inf)))
UNKNOWN_COVARIANCE = view_read_only(np.full((6, 6), np.nan))


class PoseEstimate(NamedTuple):
    """A pose with its uncertainty.

    Attributes:
        pose: (4, 4) `world_from_body` or `world_from_camera`. For a lost body, its last measured pose.
        covariance: (6, 6) of a rotation about the pose's origin, in radians, and a translation, in metres,
            in world axes. A body's is relative to the camera. Infinite while lost; NaN under the paper's
            preset.
        tracked: False while it is lost.
    """

    pose: Pose
    covariance: FloatArray
    tracked: bool

    def __repr__(self) -> str:
        return f"<PoseEstimate: {self}>"

    def __str__(self) -> str:
        return "at ({:.3f}, {:.3f}, {:.3f})".format(*self.pose[:3, 3]) if self.tracked else "lost"


class TrackingResult(NamedTuple):
    """The result for one frame.

    Attributes:
        mask: (H, W) uint16: 0 no depth, 1 static world, a body's ID from 2, or 65535 for non-rigid movers.
        camera: (4, 4) `world_from_camera`, in metres.
        bodies: (4, 4) `world_from_body` of each body in view, by its ID.
        unfixed: By ID, with 1 for the camera: (K, 6) unit twists that this frame does not constrain, along
            which no motion is reported. Each is a rotation vector and a translation, in world axes.
        lost: The camera's pose is a prediction, because the frame shows too little of the static world.
        estimates: By ID, with 1 for the camera: every body that has been observed so far, in view or not.
        dropped: In real time, the frame arrived while the tracker was busy, and this repeats the last result.
    """

    time: float
    mask: LabelImage
    camera: Pose
    bodies: dict[BodyId, Pose]
    unfixed: dict[BodyId, FloatArray]
    lost: bool
    estimates: dict[BodyId, PoseEstimate]
    dropped: bool = False

    def in_camera(self, body: BodyId) -> Pose:
        """Return (4, 4) `camera_from_body` of a body in `estimates`. It is free of the camera's drift."""
        if body not in self.estimates:
            raise MovesiftError(f"There is no body {body} so far. The IDs are {list(self.estimates)[1:]}.")
        return invert_pose(self.camera) @ self.estimates[body].pose

    def __repr__(self) -> str:
        descriptions = (
            f"camera {estimate}" if body_id == STATIC_BODY_ID else f"body {body_id} {estimate}"
            for body_id, estimate in self.estimates.items()
        )
        return f"<TrackingResult at {self.time:.3f}: {', '.join(descriptions)}>"


class BodyTracker:
    """Detects and tracks the rigid bodies in RGB-D or depth video. The first frame's pose defines the world.

    Args:
        preset: "paper" runs the published method without extensions.
        models: Bodies to re-identify, by ID: those of a tracker or a result, or from `load_models`.

    Attributes:
        lock: Reentrant. `push` and `models` hold it, so calls from several threads are serialised.
    """

    def __init__(self, *, preset: Preset = "default", models: Mapping[int, BodyModel] | None = None) -> None:
        self.lock = ReentrantLock()
        self._session = TrackingSession(create_estimator(preset), models)

    @property
    def models(self) -> dict[BodyId, BodyModel]:
        """The current model of each body, for `save_models` or another tracker."""
        with self.lock:
            return self._session.extract_models()

    def __repr__(self) -> str:
        previous = self._session.previous_frame
        status = f"at {previous.time:.3f}" if previous else "before its first frame"
        return f"<BodyTracker {status}, with the bodies {sorted(self._session.body_ids.values())}>"

    def push(
        self,
        frame: Frame,
        *,
        seed: ArrayLike | None = None,
        seed_pose: SeedPoses | None = None,
        exclude: ArrayLike | None = None,
    ) -> TrackingResult:
        """Process the next frame. Its pose, if it has one, is a prior on the camera's.

        A rejected call changes nothing. The tracker keeps no array of the arguments or of the result.

        Args:
            seed: (H, W) marks bodies, which have a pose from now on. Values from 2 are their IDs. A mask of
                bools, of 0 and 1, or of 0 and 255 marks one: the known body that it overlaps, or a new one.
            seed_pose: (4, 4) the seeded body's current `camera_from_body`, which defines its frame; or such
                poses by ID. By default that frame is at the body's centre, with the world's axes.
            exclude: (H, W) is non-zero on pixels that belong to no body, such as a gripper. They get 65535.
        """
        with self.lock:
            return _copy_poses(self._session.track_frame(preprocess_frame(frame, exclude), seed, seed_pose))


class _FrameMetadata(NamedTuple):
    time: float
    world_from_camera: Pose | None  # From another sensor
    shape: tuple[int, ...]
    intrinsics: Intrinsics | None


class TrackingSession:
    """Validates a stream of frames for an estimator, and converts its track IDs and poses for the user."""

    def __init__(
        self,
        estimator: MotionEstimator,
        models: Mapping[BodyId, BodyModel] | None = None,
        config: TrackingConfig = DEFAULT_TRACKING_CONFIG,
    ) -> None:
        require_models(models or {})
        for body_id, model in (models or {}).items():
            estimator.add_model(body_id, model)
        self.estimator = estimator
        self.body_ids = estimator.get_user_body_ids()
        self.previous_frame: _FrameMetadata | None = None
        self._config = config
        self._estimates: dict[BodyId, PoseEstimate] = {}
        self._world_from_first_camera: Pose = np.eye(4)
        self._is_unit_checked = False

    def extract_models(self) -> dict[BodyId, BodyModel]:
        """Return the current model of each body."""
        return self.estimator.extract_models(self.body_ids)

    def track_frame(
        self,
        preprocessed: PreprocessedFrame,
        seed: ArrayLike | None = None,
        seed_pose: SeedPoses | None = None,
    ) -> TrackingResult:
        """Return the result for the next frame. It shares arrays with the session."""
        labelled = self.label_frame(preprocessed, seed, seed_pose)
        labelled = labelled._replace(track_id_image=preprocessed.upsample_track_ids(labelled.track_id_image))
        assert self.previous_frame
        camera = self._world_from_first_camera @ invert_pose(labelled.camera_from_world_at_timestamp)
        result = build_tracking_result(
            labelled, self.previous_frame.time, camera, self.body_ids, self._estimates
        )
        self._estimates = result.estimates
        return result

    def label_frame(
        self, preprocessed: PreprocessedFrame, seed: ArrayLike | None, seed_pose: SeedPoses | None
    ) -> LabelledFrame:
        """Return the estimator's result for the next frame. A MovesiftError leaves the state unchanged."""
        frame = preprocessed.frame
        metadata = self._validate_metadata(preprocessed)
        is_unit_checked = self._is_unit_checked or check_depth_unit(frame)
        seeds = parse_seeds(
            seed, seed_pose, metadata.shape, preprocessed.pyramid, self.body_ids, self._config.lifecycle
        )
        frame_input = FrameInput(
            preprocessed.pyramid,
            metadata.time,
            self._compute_motion_prior(frame),
            seeds,
            preprocessed.sampled_surfels,
        )
        self.estimator.validate_input(frame_input)

        # Every check precedes this line, and every change of state follows it.
        self._is_unit_checked = is_unit_checked
        if not self.previous_frame and frame.pose is not None:
            self._world_from_first_camera = frame.pose
        self.previous_frame = metadata
        labelled = self.estimator.process_frame(frame_input)
        if seeds:
            self._adopt_user_body_ids()
        for track_id in sorted(labelled.rigid_track_ids - self.body_ids.keys()):
            self.body_ids[track_id] = get_next_body_id(self.body_ids)
        return labelled

    def _validate_metadata(self, preprocessed: PreprocessedFrame) -> _FrameMetadata:
        frame, previous = preprocessed.frame, self.previous_frame
        default_time = previous.time + 1 if previous else 0.0
        time = default_time if frame.time is None else frame.time
        require_increasing_time(time, previous.time if previous else None)
        if previous and (preprocessed.depth.shape, frame.intrinsics) != (previous.shape, previous.intrinsics):
            raise MovesiftError(
                f"frame at {time}: its size or intrinsics are new. Use a tracker for each camera."
            )
        return _FrameMetadata(time, frame.pose, preprocessed.depth.shape, frame.intrinsics)

    def _compute_motion_prior(self, frame: Frame) -> Pose | None:
        previous = self.previous_frame
        if previous is None or previous.world_from_camera is None or frame.pose is None:
            return None
        return invert_pose(frame.pose) @ previous.world_from_camera

    def _adopt_user_body_ids(self) -> None:
        """A seed takes its ID from any track that had it."""
        user_ids = self.estimator.get_user_body_ids()
        other_ids = {
            track_id: body_id
            for track_id, body_id in self.body_ids.items()
            if body_id not in user_ids.values()
        }
        self.body_ids = other_ids | user_ids


def create_estimator(preset: Preset, config: TrackingConfig = DEFAULT_TRACKING_CONFIG) -> MotionEstimator:
    """Return the method that `preset` names. Raise MovesiftError for an unknown one."""
    require_preset(preset)
    return PaperSequentialEm() if preset == "paper" else SequentialEm(config)


def build_mask_values(body_ids: Mapping[TrackId, BodyId]) -> IntArray:
    """Return the uint16 lookup table for `map_to_mask_values`. A track without an ID gets `NON_RIGID_ID`."""
    value_by_track_id = {NO_DEPTH_TRACK_ID: 0, WORLD_TRACK_ID: STATIC_BODY_ID, **body_ids}
    values = np.full(max(value_by_track_id) + 2, NON_RIGID_ID, np.uint16)
    values[list(value_by_track_id)] = list(value_by_track_id.values())
    return values


def build_tracking_result(
    labelled: LabelledFrame,
    time: float,
    world_from_camera: Pose,
    body_ids: Mapping[TrackId, BodyId],
    previous_estimates: Mapping[BodyId, PoseEstimate],
) -> TrackingResult:
    """Convert `labelled` to body IDs and the world frame. A track without an ID is reported as non-rigid."""
    body_ids = {WORLD_TRACK_ID: STATIC_BODY_ID, **body_ids}

    def key_by_body_id(values: Mapping[TrackId, FloatArray]) -> dict[BodyId, FloatArray]:
        return {body_ids[track_id]: value for track_id, value in values.items() if track_id in body_ids}

    rotation = world_from_camera[:3, :3]
    twist_rotation = np.zeros((6, 6))
    twist_rotation[:3, :3] = twist_rotation[3:, 3:] = rotation
    bodies: dict[BodyId, Pose] = {
        body_id: world_from_camera @ pose
        for body_id, pose in key_by_body_id(labelled.camera_from_body).items()
    }
    degenerate_twists: dict[BodyId, FloatArray] = {
        body_id: (twists.reshape(-1, 3) @ rotation.T).reshape(-1, 6)
        for body_id, twists in key_by_body_id(labelled.degenerate_twists).items()
    }
    covariances = {
        body_id: twist_rotation @ covariance @ twist_rotation.T
        for body_id, covariance in key_by_body_id(labelled.covariances).items()
    }
    estimates = {
        body_id: PoseEstimate(previous.pose, LOST_COVARIANCE, False)
        for body_id, previous in previous_estimates.items()
    }
    for body_id, pose in {STATIC_BODY_ID: world_from_camera, **bodies}.items():
        estimates[body_id] = PoseEstimate(pose, covariances.get(body_id, UNKNOWN_COVARIANCE), True)
    if labelled.is_camera_lost:
        estimates[STATIC_BODY_ID] = PoseEstimate(world_from_camera, LOST_COVARIANCE, False)
    mask = map_to_mask_values(labelled.track_id_image, build_mask_values(body_ids))
    return TrackingResult(
        time, mask, world_from_camera, bodies, degenerate_twists, labelled.is_camera_lost, estimates
    )


def _copy_poses(result: TrackingResult) -> TrackingResult:
    """Return `result` with copies of the arrays that the session retains for lost bodies."""
    estimates = {
        body_id: PoseEstimate(pose.copy(), covariance.copy(), is_tracked)
        for body_id, (pose, covariance, is_tracked) in result.estimates.items()
    }
    bodies = {body_id: pose.copy() for body_id, pose in result.bodies.items()}
    return result._replace(camera=result.camera.copy(), bodies=bodies, estimates=estimates)

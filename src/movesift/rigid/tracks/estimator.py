"""The interface that the default and the paper's sequential EM implement."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.tracks.labelling_problem import SampledSurfels
from movesift.rigid.tracks.reidentification import BodyModel
from movesift.rigid.tracks.seeds import BodySeed
from movesift.runtime.arrays import BodyId, FloatArray, LabelImage, Pose, TrackId


class FrameInput(NamedTuple):
    """One frame, as an estimator takes it.

    Attributes:
        motion_prior: (4, 4) from the previous camera frame to the current one, if another sensor gives it.
        sampled_surfels: The result of `precompute_surfels`, if it was called.
        known_poses: `camera_from_body` from the forward pass, which the backward pass falls back on.
    """

    pyramid: RgbdPyramid
    time: float
    motion_prior: Pose | None = None
    seeds: Sequence[BodySeed] = ()
    sampled_surfels: SampledSurfels | None = None
    known_poses: Mapping[TrackId, Pose] = {}


class LabelledFrame(NamedTuple):
    """An estimator's result for one frame.

    Attributes:
        track_id_image: (H, W) over the pyramid's first level.
        camera_from_world: (4, 4) at the exposure of the middle row.
        camera_from_body: (4, 4) for each confirmed track that is not lost.
        rigid_track_ids: Those of them that are classified as rigid bodies so far.
        degenerate_twists: (K, 6) directions that the frame does not constrain, in camera axes.
        covariances: (6, 6) in camera axes. See `compute_pose_covariance`.
        is_camera_lost: The world's pose is a prediction.
    """

    track_id_image: LabelImage
    camera_from_world: Pose
    camera_from_world_at_timestamp: Pose
    camera_from_body: dict[TrackId, Pose]
    rigid_track_ids: frozenset[TrackId]
    degenerate_twists: dict[TrackId, FloatArray]
    covariances: dict[TrackId, FloatArray]
    is_camera_lost: bool = False


class MotionEstimator(Protocol):
    """Segments successive frames by rigid motion."""

    def add_model(self, body_id: BodyId, model: BodyModel) -> None:
        """Register a body to be re-identified. Raise MovesiftError if that is not supported."""

    def precompute_surfels(self, pyramid: RgbdPyramid) -> SampledSurfels | None:
        """Return `FrameInput.sampled_surfels`, if they are used. This may run ahead on any thread."""

    def validate_input(self, frame_input: FrameInput) -> None:
        """Raise MovesiftError if `process_frame` cannot take `frame_input`. No state changes."""

    def process_frame(self, frame_input: FrameInput) -> LabelledFrame:
        """Label the next frame, which has passed `validate_input`."""

    def get_user_body_ids(self) -> dict[TrackId, BodyId]:
        """Return the IDs that seeds and models gave to the current tracks."""

    def extract_models(self, body_ids: Mapping[TrackId, BodyId]) -> dict[BodyId, BodyModel]:
        """Return the models of the tracks in `body_ids` that can be re-identified."""

"""Sequential EM: track the known motions into a frame, label it, add new motions, and update the tracks."""

from collections.abc import Mapping, Set
from concurrent.futures import Future
from copy import deepcopy

from movesift.rigid.camera_step import CameraStep
from movesift.rigid.labelling.data_term import WORLD_TRACK_ID
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.named_bodies import label_named_bodies
from movesift.rigid.registration.pyramid import RgbdPyramid
from movesift.rigid.registration.rolling_shutter import extrapolate_to_timestamp
from movesift.rigid.surfel_labelling import create_problem, follow_lost_bodies, label_pixels, label_surfels
from movesift.rigid.track_initiation import TrackInitiator
from movesift.rigid.track_revision import revise_tracks
from movesift.rigid.track_update import update_tracks
from movesift.rigid.tracks.camera_tracking import compute_angular_velocity
from movesift.rigid.tracks.config import DEFAULT_TRACKING_CONFIG, TrackingConfig
from movesift.rigid.tracks.estimator import FrameInput, LabelledFrame, MotionEstimator
from movesift.rigid.tracks.labelling_problem import LabellingProblem, SampledSurfels, build_sampled_surfels
from movesift.rigid.tracks.pose_tracking import track_body
from movesift.rigid.tracks.reidentification import BodyModel, create_track_from_model, extract_body_model
from movesift.rigid.tracks.seeds import can_create_body, create_seed_error
from movesift.rigid.tracks.track_classification import TrackClass
from movesift.rigid.tracks.track_manager import TrackManager
from movesift.rigid.tracks.uncertainty import compute_pose_covariance
from movesift.runtime.arrays import BodyId, LabelImage, TrackId
from movesift.runtime.executors import make_completed_future, submit_background


class SequentialEm(MotionEstimator):
    """The default method."""

    def __init__(self, config: TrackingConfig = DEFAULT_TRACKING_CONFIG) -> None:
        self.config = config
        self.track_manager = TrackManager(config)
        self.camera_step = CameraStep(self.track_manager)
        self._initiator = TrackInitiator(self.track_manager)

    def process_frame(self, frame_input: FrameInput) -> LabelledFrame:
        """Label the next frame, which has passed `validate_input`."""
        manager = self.track_manager
        manager.begin_frame(frame_input.time)
        pending_surfels = self._start_surfels(frame_input)
        frame = self.camera_step.track_frame(frame_input.pyramid, frame_input.motion_prior)
        self._track_bodies(frame, frame_input)

        problem = create_problem(manager, frame, pending_surfels.result())
        problem = label_surfels(manager, problem)
        problem = follow_lost_bodies(manager, problem)
        problem = self._initiator.initiate_tracks(problem)
        problem = revise_tracks(manager, self._initiator, problem)
        label_pixels(manager, problem)
        named_tracks = label_named_bodies(manager, problem, frame_input.seeds)

        reported_image = update_tracks(manager, problem, named_tracks)
        self._initiator.retire_non_rigid_tracks([frame, *manager.get_stored_frames()])
        manager.prune_tracks()
        if manager.world_track.is_tracked:
            self.camera_step.calibrate_shutter(frame)
            manager.store_frame(frame, self.camera_step.shutter_estimator.delays)
        return self._build_labelled_frame(problem, reported_image)

    def validate_input(self, frame_input: FrameInput) -> None:
        """Raise MovesiftError for a seed that can neither start a track nor match one. No state changes."""
        small_seeds = [
            seed
            for seed in frame_input.seeds
            if not can_create_body(seed, frame_input.pyramid, self.config.keyframes)
        ]
        for seed in small_seeds:
            if seed.camera_from_body is not None or not seed.candidate_body_ids:
                raise create_seed_error(seed)
        if small_seeds:  # They are valid if they match known bodies, which only the labelled frame shows.
            deepcopy(self).process_frame(frame_input)

    def precompute_surfels(self, pyramid: RgbdPyramid) -> SampledSurfels:
        """Return `FrameInput.sampled_surfels`. This may run ahead on any thread."""
        return build_sampled_surfels(pyramid, self.config.energy)

    def add_model(self, body_id: BodyId, model: BodyModel) -> None:
        """Add a stored body as a lost track."""
        manager = self.track_manager
        manager.add_track(create_track_from_model(model, body_id, manager.next_track_id, self.config))

    def get_user_body_ids(self) -> dict[TrackId, BodyId]:
        """Return the IDs that seeds and models gave to the current tracks."""
        tracks = self.track_manager.body_tracks
        return {track.track_id: track.statistics.body_id for track in tracks if track.statistics.body_id}

    def extract_models(self, body_ids: Mapping[TrackId, BodyId]) -> dict[BodyId, BodyModel]:
        """Return the models of the tracks in `body_ids` that have been observed and not pruned."""
        return {
            body_ids[track.track_id]: extract_body_model(track)
            for track in self.track_manager.body_tracks
            if track.track_id in body_ids and track.statistics.chroma is not None
        }

    def start_backward_pass(
        self, pyramid: RgbdPyramid, time: float, labelled: LabelledFrame, rigid_ids: Set[TrackId]
    ) -> None:
        """Restart at an earlier frame as it was `labelled`, to process the frames before it in reverse."""
        manager = self.track_manager
        frame = FrameState(
            manager.clock.frame_index + 1, pyramid, pyramid, track_id_image=labelled.track_id_image.copy()
        )
        poses = {WORLD_TRACK_ID: labelled.camera_from_world, **labelled.camera_from_body}
        manager.begin_backward_pass(frame, time, poses, rigid_ids)

    def _start_surfels(self, frame_input: FrameInput) -> Future[SampledSurfels]:
        if frame_input.sampled_surfels:
            return make_completed_future(frame_input.sampled_surfels)
        return submit_background(self.precompute_surfels, frame_input.pyramid)

    def _track_bodies(self, frame: FrameState, frame_input: FrameInput) -> None:
        manager = self.track_manager
        camera_from_world = manager.world_track.camera_from_body
        for track in manager.body_tracks:
            known_pose = frame_input.known_poses.get(track.track_id)
            update = track_body(track, frame.pyramid, frame_input.time, camera_from_world, known_pose)
            manager.commit_pose(track, update)

    def _build_labelled_frame(self, problem: LabellingProblem, track_id_image: LabelImage) -> LabelledFrame:
        world = self.track_manager.world_track
        movers = [track for track in self.track_manager.get_active_tracks() if track.is_confirmed]
        tracks = [world, *movers]
        return LabelledFrame(
            track_id_image,
            world.camera_from_body,
            extrapolate_to_timestamp(
                world.camera_from_body,
                compute_angular_velocity(world, self.track_manager.clock),
                world.shutter_delays,
            ),
            camera_from_body={track.track_id: track.camera_from_body for track in movers},
            rigid_track_ids=frozenset(
                track.track_id for track in movers if track.track_class is TrackClass.RIGID_BODY
            ),
            degenerate_twists={
                track.track_id: track.fit.degenerate_twists
                for track in tracks
                if len(track.fit.degenerate_twists)
            },
            covariances={
                track.track_id: compute_pose_covariance(track, problem.focal_length) for track in tracks
            },
            is_camera_lost=not world.is_tracked,
        )

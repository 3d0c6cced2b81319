"""Tracking a recording: forwards, and then backwards over the frames in which bodies were not yet known."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from movesift.core.frame import Frame
from movesift.core.presets import Preset
from movesift.core.recording import Recording
from movesift.geometry.poses import invert_pose, pose_to_twist
from movesift.rigid.config import DEFAULT_VIDEO_CONFIG, VideoConfig
from movesift.rigid.frame_preprocessing import PreprocessedFrame, preprocess_frame
from movesift.rigid.labelling.masks import map_to_mask_values
from movesift.rigid.mask_store import MASK_MEMORY_FRACTION, EncodedImages, MaskStore, RunLengthImage
from movesift.rigid.pass_combination import combine_passes
from movesift.rigid.real_time import simulate_real_time
from movesift.rigid.registration.pyramid import downsample_image
from movesift.rigid.registration.rolling_shutter import extrapolate_to_timestamp
from movesift.rigid.sequential_em import SequentialEm
from movesift.rigid.tracker import (
    TrackingResult,
    TrackingSession,
    build_mask_values,
    build_tracking_result,
    create_estimator,
)
from movesift.rigid.tracks.estimator import FrameInput, MotionEstimator
from movesift.rigid.tracks.reidentification import BodyModel
from movesift.rigid.tracks.track_classification import (
    TrackClass,
    TrackStatistics,
    classify_track,
    is_initiation_candidate,
    is_mostly_truncated,
    is_small_fragment,
)
from movesift.rigid.user_input import SeedPoses, get_next_body_id
from movesift.runtime.arrays import BodyId, IntArray, LabelImage, LazySequence, Pose, TrackId
from movesift.runtime.executors import WorkerPool
from movesift.runtime.spill import SpillList

type StatisticsByTrackId = dict[TrackId, TrackStatistics]
type FrameLoader = Callable[[int], PreprocessedFrame]  # By frame index


class VideoTrackingResult(NamedTuple):
    """The results for all frames of a recording."""

    frames: list[TrackingResult]  # With empty masks
    masks: LazySequence[LabelImage]
    models: dict[BodyId, BodyModel]


class UserInput(NamedTuple):
    """The user's masks, poses and models for a recording. See `BodyTracker`."""

    seed_mask: ArrayLike | None = None  # For the first frame
    seed_pose: SeedPoses | None = None
    exclusion_masks: Sequence[ArrayLike] | None = None  # One for each frame
    models: Mapping[BodyId, BodyModel] | None = None

    def get_seed(self, index: int) -> tuple[ArrayLike | None, SeedPoses | None]:
        """Return the seed mask and the seed pose of frame `index`."""
        return (None, None) if index else (self.seed_mask, self.seed_pose)

    def get_exclusion_mask(self, index: int) -> ArrayLike | None:
        """Return the exclusion mask of frame `index`."""
        return None if self.exclusion_masks is None else self.exclusion_masks[index]


_NO_USER_INPUT = UserInput()


def track_video(
    recording: Recording,
    preset: Preset,
    workers: WorkerPool,
    user_input: UserInput = _NO_USER_INPUT,
    *,
    online: bool,
    real_time: bool = False,
    config: VideoConfig = DEFAULT_VIDEO_CONFIG,
) -> VideoTrackingResult:
    """Track the camera and the rigid bodies through `recording`.

    There is no backward pass with `online` or `real_time`, or in the paper's method.
    """
    with workers.use_background_threads() as threads:
        if real_time:
            return _track_in_real_time(recording, preset, threads, user_input, config)
        if online or preset != "default":
            return _track_online(recording, preset, threads, user_input, config)

        estimator = SequentialEm(config.tracking)
        session = TrackingSession(estimator, user_input.models, config.tracking)
        load_frame = partial(_load_frame, recording, user_input, estimator)
        store = MaskStore(threads.executor)

        frames = threads.map("Tracking", load_frame, range(len(recording)), len(recording))
        statistics, start_index = _run_forward_pass(estimator, session, frames, user_input, store)
        if len(recording) < config.min_confirmation_frame_count:
            start_index = len(recording) - 1
            statistics |= _confirm_on_last_frame(
                estimator, load_frame(start_index), store, statistics, config
            )
        body_ids = assign_body_ids(estimator.get_user_body_ids(), statistics, config)
        if start_index and estimator.track_manager.world_track.keyframes:
            _run_backward_pass(
                estimator, recording, start_index, load_frame, threads, store, body_ids.keys(), config
            )
        store.wait_for_writes()
    return _build_video_result(estimator, recording, store, body_ids)


def assign_body_ids(
    user_ids: Mapping[TrackId, BodyId], statistics: StatisticsByTrackId, config: VideoConfig
) -> dict[TrackId, BodyId]:
    """Return `user_ids`, and new IDs for the tracks whose final `statistics` show a rigid body."""
    rules = config.tracking.classification
    classes = {track_id: classify_track(totals, rules) for track_id, totals in statistics.items()}
    non_rigid_frame_count = sum(
        totals.moving_frame_count
        for track_id, totals in statistics.items()
        if classes[track_id] in (TrackClass.NON_RIGID, TrackClass.UNDECIDED)
    )
    body_ids = dict(user_ids)
    for track_id, totals in statistics.items():
        is_extremity = is_small_fragment(totals, rules) and (
            is_mostly_truncated(totals)
            or non_rigid_frame_count > config.max_non_rigid_frame_ratio * totals.moving_frame_count
        )
        if classes[track_id] is TrackClass.RIGID_BODY and not totals.body_id and not is_extremity:
            body_ids[track_id] = get_next_body_id(body_ids)
    return body_ids


def _load_frame(
    recording: Recording, user_input: UserInput, estimator: MotionEstimator, index: int
) -> PreprocessedFrame:
    preprocessed = preprocess_frame(recording[index], user_input.get_exclusion_mask(index))
    return preprocessed._replace(sampled_surfels=estimator.precompute_surfels(preprocessed.pyramid))


def _track_online(
    recording: Recording, preset: Preset, threads: WorkerPool, user_input: UserInput, config: VideoConfig
) -> VideoTrackingResult:
    session = TrackingSession(create_estimator(preset, config.tracking), user_input.models, config.tracking)
    load_frame = partial(_load_frame, recording, user_input, session.estimator)
    frames = threads.map("Tracking", load_frame, range(len(recording)), len(recording))
    results = (session.track_frame(frame, *user_input.get_seed(index)) for index, frame in enumerate(frames))
    return _collect_results(session, results)


def _track_in_real_time(
    recording: Recording, preset: Preset, threads: WorkerPool, user_input: UserInput, config: VideoConfig
) -> VideoTrackingResult:
    """Neither reading the files nor loading the kernels counts as processing time."""
    session = TrackingSession(create_estimator(preset, config.tracking), user_input.models, config.tracking)
    warm_up_session = TrackingSession(create_estimator(preset, config.tracking))
    for frame in recording[: config.warm_up_frame_count]:
        warm_up_session.track_frame(preprocess_frame(frame))
    del warm_up_session

    def read_frame(index: int) -> tuple[int, Frame, ArrayLike | None]:
        return index, recording[index], user_input.get_exclusion_mask(index)

    def track_frame(job: tuple[int, Frame, ArrayLike | None]) -> TrackingResult:
        index, frame, exclusion_mask = job
        return session.track_frame(preprocess_frame(frame, exclusion_mask), *user_input.get_seed(index))

    jobs = threads.map("Tracking", read_frame, range(len(recording)), len(recording))
    return _collect_results(
        session, simulate_real_time(track_frame, zip(recording.times.tolist(), jobs, strict=True))
    )


def _collect_results(session: TrackingSession, results: Iterable[TrackingResult]) -> VideoTrackingResult:
    frames: list[TrackingResult] = []
    masks = SpillList[RunLengthImage](memory_fraction=MASK_MEMORY_FRACTION)
    for result in results:
        frames.append(result._replace(mask=np.empty((0, 0), np.uint16)))
        masks.append(RunLengthImage.encode_image(result.mask))
    images = EncodedImages(masks, list(range(len(frames))))
    return VideoTrackingResult(
        frames, LazySequence(images.decode_image, len(frames)), session.extract_models()
    )


def _run_forward_pass(
    estimator: SequentialEm,
    session: TrackingSession,
    frames: Iterable[PreprocessedFrame],
    user_input: UserInput,
    store: MaskStore,
) -> tuple[StatisticsByTrackId, int]:
    """Label and store every frame.

    Returns:
        The final statistics of each confirmed track, and the index at which the backward pass must start:
        the last frame in which a track got its class, or earlier results were invalidated.
    """
    manager = estimator.track_manager
    statistics: StatisticsByTrackId = {}
    appearance_indices: dict[TrackId, int] = {}
    previous_track_ids: set[TrackId] = set()
    correction_count, has_shutter_delays, correction_index = 0, False, 0
    for index, frame in enumerate(frames):
        labelled = session.label_frame(frame, *user_input.get_seed(index))
        store.put_frame(index, frame, labelled)
        tracks = (*manager.body_tracks, *manager.removed_tracks)
        statistics |= {track.track_id: track.statistics for track in tracks if track.is_confirmed}
        present_ids = set(labelled.rigid_track_ids)
        appearance_indices |= dict.fromkeys(present_ids - previous_track_ids, index)
        previous_track_ids = present_ids
        if manager.correction_count != correction_count:
            correction_count, correction_index = manager.correction_count, index
        if any(track.track_class is TrackClass.NON_RIGID for track in manager.removed_tracks):
            correction_index = index
        if not has_shutter_delays and estimator.camera_step.shutter_estimator.has_significant_delays:
            has_shutter_delays, correction_index = True, index
    body_indices = (
        index
        for track_id, index in appearance_indices.items()
        if classify_track(statistics[track_id], estimator.config.classification) is TrackClass.RIGID_BODY
    )
    return statistics, max([correction_index, *body_indices])


def _confirm_on_last_frame(
    estimator: SequentialEm,
    last_frame: PreprocessedFrame,
    store: MaskStore,
    statistics: StatisticsByTrackId,
    config: VideoConfig,
) -> StatisticsByTrackId:
    """Confirm the tracks that fit far better than the world, and add them to the last stored frame.

    Returns:
        The statistics of those tracks.
    """
    manager = estimator.track_manager
    tracks = [
        track
        for track in manager.body_tracks
        if (observation := track.statistics.last_observation)
        and is_initiation_candidate(observation, config.tracking.classification)
        and observation.cost_margin * observation.pixel_count**0.5 > config.min_single_frame_significance
    ]
    for track in tracks:
        manager.commit_statistics(track, replace(track.statistics, is_force_confirmed=True))
    if manager.history.frames:  # Its latest image still holds the tentative tracks.
        last_index = len(store.frames) - 1
        labelled, unfiltered_image = store.get_frame(last_index), manager.history.frames[0].track_id_image
        is_confirmed = np.isin(unfiltered_image, [*statistics, *(track.track_id for track in tracks)])
        image = np.where(
            is_confirmed, unfiltered_image, downsample_image(labelled.track_id_image, last_frame.pyramid)
        )
        poses = labelled.camera_from_body | {track.track_id: track.camera_from_body for track in tracks}
        store.put_frame(
            last_index, last_frame, labelled._replace(track_id_image=image, camera_from_body=poses)
        )
    return {track.track_id: track.statistics for track in tracks}


def _run_backward_pass(
    estimator: SequentialEm,
    recording: Recording,
    start_index: int,
    load_frame: FrameLoader,
    threads: WorkerPool,
    store: MaskStore,
    rigid_ids: Set[TrackId],
    config: VideoConfig,
) -> None:
    """Relabel the stored frames before `start_index`, in reverse order."""
    times = recording.times.tolist()
    indices = range(start_index, -1, -1)
    frames = zip(indices, threads.map("Backward pass", load_frame, indices, len(indices)), strict=True)
    _, start_frame = next(frames)
    successor = store.get_frame(start_index)
    start_image = downsample_image(successor.track_id_image, start_frame.pyramid)
    estimator.start_backward_pass(
        start_frame.pyramid, times[start_index], successor._replace(track_id_image=start_image), rigid_ids
    )
    for index, frame in frames:
        forward_result = store.frames[index]
        motion_prior = None
        if not estimator.track_manager.reassignment_count:  # Otherwise the forward poses are a mover's.
            motion_prior = forward_result.camera_from_world @ invert_pose(successor.camera_from_world)
        frame_input = FrameInput(
            frame.pyramid,
            times[index],
            motion_prior,
            sampled_surfels=frame.sampled_surfels,
            known_poses=forward_result.camera_from_body,
        )
        labelled = estimator.process_frame(frame_input)
        if not estimator.track_manager.reassignment_count:
            forward_image = downsample_image(store.get_frame(index).track_id_image, frame.pyramid)
            labelled = combine_passes(
                forward_result._replace(track_id_image=forward_image), labelled, rigid_ids, config
            )
        store.put_frame(index, frame, labelled)
        successor = forward_result


def _build_video_result(
    estimator: SequentialEm, recording: Recording, store: MaskStore, body_ids: Mapping[TrackId, BodyId]
) -> VideoTrackingResult:
    frames: list[TrackingResult] = []
    for index, world_from_camera in enumerate(_compute_camera_poses(estimator, recording, store)):
        time, previous_estimates = float(recording.times[index]), frames[-1].estimates if frames else {}
        frames.append(
            build_tracking_result(store.frames[index], time, world_from_camera, body_ids, previous_estimates)
        )
    masks = LazySequence(partial(_decode_mask, store.get_images(), build_mask_values(body_ids)), len(frames))
    return VideoTrackingResult(frames, masks, estimator.extract_models(body_ids))


def _decode_mask(track_id_images: EncodedImages, mask_values: IntArray, index: int) -> LabelImage:
    return map_to_mask_values(track_id_images.decode_image(index), mask_values)


def _compute_camera_poses(estimator: SequentialEm, recording: Recording, store: MaskStore) -> Iterator[Pose]:
    """Yield `world_from_camera` at each timestamp, in the world that the recording's first pose defines."""
    times = recording.times
    poses = [store.frames[index].camera_from_world for index in range(len(recording))]

    def compute_timestamp_pose(index: int) -> Pose:
        before, after = max(index - 1, 0), min(index + 1, len(poses) - 1)
        rotation = pose_to_twist(poses[after] @ invert_pose(poses[before]), np.zeros(3))[:3]
        angular_velocity = rotation * estimator.track_manager.clock.period / (times[after] - times[before])
        return extrapolate_to_timestamp(
            poses[index], angular_velocity, estimator.camera_step.shutter_estimator.delays
        )

    world_from_tracked_world = recording.get_poses_or_identity()[0] @ compute_timestamp_pose(0)
    for index in range(len(poses)):
        yield world_from_tracked_world @ invert_pose(compute_timestamp_pose(index))

"""Recognising a body that was lost, or that is stored from an earlier run."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.rigid.labelling.surfels import CHROMA_COLUMNS, POSITION_COLUMNS
from movesift.rigid.registration.direct_alignment import RegistrationResult
from movesift.rigid.registration.pyramid import CHROMA_CHANNEL, DEPTH_CHANNEL, RgbdPyramid
from movesift.rigid.tracks.config import TrackingConfig
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.pose_tracking import (
    InitialGuess,
    PoseUpdate,
    find_best_registration,
    relocalise_body,
)
from movesift.rigid.tracks.track import FitSummary, Keyframe, PoseRecord, RigidTrack, TrackState
from movesift.rigid.tracks.track_classification import TrackClass, TrackStatistics
from movesift.runtime.arrays import BodyId, BoolArray, FloatArray, Pose, TrackId, Vector
from movesift.runtime.errors import MovesiftError


class BodyModel(NamedTuple):
    """The data by which a body is re-identified."""

    keyframes: list[Keyframe]  # Without their images
    chroma: FloatArray  # (2,)
    mean_fit_quality: float
    camera_from_body: Pose  # Its last measured pose

    def __repr__(self) -> str:
        return f"<Model of a body from {len(self.keyframes)} views>"


class Relocalisation(NamedTuple):
    """A lost track that was recognised in a moving region."""

    track: RigidTrack
    pose_update: PoseUpdate


class StaticDetection(NamedTuple):
    """A body that was recognised by its shape and colour alone."""

    pose_update: PoseUpdate
    mask: BoolArray  # (H, W) over the pyramid's first level


def require_models(models: object) -> None:
    """Raise MovesiftError unless `models` is a mapping of `BodyModel`."""
    if not isinstance(models, Mapping) or not all(isinstance(model, BodyModel) for model in models.values()):
        raise MovesiftError(
            f"models: got {type(models).__name__}. Give load_models(folder), or .models of a run."
        )


def extract_body_model(track: RigidTrack) -> BodyModel:
    """Return the model of a track that has been observed. It shares no array with `track`."""
    assert track.statistics.chroma is not None
    keyframes = [keyframe._replace(frame_state=None) for keyframe in track.keyframes]
    last_pose = track.pose_history[-1].camera_from_body
    return deepcopy(BodyModel(keyframes, track.statistics.chroma, track.fit.mean_quality, last_pose))


def create_track_from_model(
    model: BodyModel, body_id: BodyId, track_id: TrackId, config: TrackingConfig
) -> RigidTrack:
    """Return a lost, confirmed track. It shares no array with `model`."""
    model = deepcopy(model)
    return RigidTrack(
        track_id,
        model.camera_from_body,
        config,
        TrackState.LOST,
        tuple(model.keyframes),
        FitSummary(model.mean_fit_quality),
        pose_history=(PoseRecord(-np.inf, model.camera_from_body, np.eye(4)),),
        statistics=TrackStatistics(
            is_force_confirmed=True, body_id=body_id, chroma=model.chroma, missed_frame_count=1
        ),
    )


def select_lost_bodies(problem: LabellingProblem, tracks: Iterable[RigidTrack]) -> list[RigidTrack]:
    """Return the rigid bodies among `tracks` that have no surfel."""
    labelled_ids = problem.get_labelled_track_ids()
    return [
        track
        for track in tracks
        if track.track_class is TrackClass.RIGID_BODY and track.track_id not in labelled_ids
    ]


def relocalise_in_region(
    problem: LabellingProblem,
    region: BoolArray,
    tracks: Iterable[RigidTrack],
    min_missed_frame_count: int = 0,
) -> Relocalisation | None:
    """Find the unlabelled rigid body among `tracks` that has the colour and shape of the (S,) `region`."""
    mean_surfel = problem.compute_mean_surfel(region)
    candidates = [
        track
        for track in select_lost_bodies(problem, tracks)
        if track.statistics.missed_frame_count >= min_missed_frame_count
        and has_chroma(track, mean_surfel[CHROMA_COLUMNS])
    ]
    candidates.sort(key=lambda track: track.statistics.missed_frame_count)
    position, camera_from_world = mean_surfel[POSITION_COLUMNS], problem.world_track.camera_from_body
    for track in candidates[: problem.config.reidentification.max_lost_candidate_count]:
        if result := relocalise_body(track, problem.frame.pyramid, position, camera_from_world):
            return Relocalisation(track, _build_detected_pose(track, result, TrackState.TRACKED))
    return None


def is_search_due(track: RigidTrack) -> bool:
    """Whether to search for a named body in this frame. Long-lost bodies take turns, by track ID."""
    interval = track.config.reidentification.search_interval_frames
    missed_count = track.statistics.missed_frame_count
    return missed_count > 0 and (
        track.is_tracked or missed_count < interval or missed_count % interval == track.track_id % interval
    )


def search_static_scene(problem: LabellingProblem, track: RigidTrack) -> StaticDetection | None:
    """Search for a body among the static surfels, at one of the likely positions in each frame."""
    positions = [track.compute_centroid()] if track.is_tracked else _find_likely_positions(problem, track)
    if not positions:
        return None
    return detect_static_body(problem, track, positions[problem.frame.index % len(positions)])


def detect_static_body(
    problem: LabellingProblem, track: RigidTrack, position: Vector
) -> StaticDetection | None:
    """Verify a tracked body at its pose, or search for a lost one around `position` in the camera frame."""
    config, pyramid = problem.config.reidentification, problem.frame.pyramid
    result: RegistrationResult | None
    if track.is_tracked:  # It was registered, but the world kept its pixels.
        result = find_best_registration(track, pyramid, [InitialGuess(track.camera_from_body, 0)])
    else:
        result = relocalise_body(track, pyramid, position, problem.world_track.camera_from_body)
    if result is None or result.inlier_ratio < config.min_static_inlier_ratio:
        return None
    mask = compute_body_mask(track, pyramid, result.camera_from_body)
    noise = pyramid.depth_noise * track.compute_centroid(result.camera_from_body)[2] ** 2
    is_resolved = track.largest_template.rms_radius > config.min_radius_to_noise_ratio * noise
    if mask.sum() < config.min_static_pixel_count or not is_resolved:
        return None
    chroma = pyramid.levels[0].pixels[mask][:, CHROMA_CHANNEL : CHROMA_CHANNEL + 2].mean(axis=0)
    if not has_chroma(track, chroma):
        return None
    return StaticDetection(_build_detected_pose(track, result, track.state), mask)


def compute_body_mask(track: RigidTrack, pyramid: RgbdPyramid, camera_from_body: Pose) -> BoolArray:
    """Return (H, W) the pixels of the first level that lie on the track's surface at this pose."""
    pixels, intrinsics = pyramid.levels[0]
    points = intrinsics.backproject_image(pixels[..., DEPTH_CHANNEL]).reshape(-1, 3)
    return track.find_points_on_model(points, camera_from_body, intrinsics.fx).reshape(pixels.shape[:2])


def has_chroma(track: RigidTrack, chroma: FloatArray) -> bool:
    """Whether the (2,) mean `chroma` of a region is about that of the track."""
    known_chroma, max_distance = track.statistics.chroma, track.config.reidentification.max_chroma_distance
    return known_chroma is not None and bool(np.abs(known_chroma - chroma).sum() < max_distance)


def _build_detected_pose(track: RigidTrack, result: RegistrationResult, state: TrackState) -> PoseUpdate:
    return PoseUpdate(state, result.camera_from_body, track.fit._replace(visible_ratio=result.visible_ratio))


def _find_likely_positions(problem: LabellingProblem, track: RigidTrack) -> list[Vector]:
    """Return the centroids of the smooth static segments that best match the track's size and colour.

    Only colour separates an object from one that it is flush with, so segments of its colour are tried too.
    """
    assert track.statistics.chroma is not None
    surfels, config = problem.surfels, problem.config.reidentification
    is_static = problem.labels == WORLD_LABEL
    chroma_errors = surfels.means[:, CHROMA_COLUMNS] - track.statistics.chroma
    is_similar = np.abs(chroma_errors).sum(axis=1) < config.segment_chroma_factor * config.max_chroma_distance
    expected_area = config.segment_area_factor * track.largest_template.rms_radius**2
    candidates: list[tuple[float, BoolArray]] = []
    for is_included in (is_static, is_static & is_similar):
        segments = label_components(surfels.smooth_edges, is_included)
        surfel_areas = is_included * surfels.pixel_counts * (surfels.means[:, 2] / problem.focal_length) ** 2
        areas = np.bincount(segments, surfel_areas) + 1e-12
        chroma_sums = sum(np.abs(np.bincount(segments, surfel_areas * errors)) for errors in chroma_errors.T)
        mismatches = np.abs(np.log(areas / expected_area)) + chroma_sums / areas / config.max_chroma_distance
        candidates += [
            (mismatches[segment], segments == segment)
            for segment in np.argsort(mismatches)[: config.search_position_count]
            if mismatches[segment] < config.max_segment_mismatch
        ]
    candidates.sort(key=lambda candidate: candidate[0])
    regions = (region for _, region in candidates[: config.search_position_count])
    return [problem.compute_mean_surfel(region)[POSITION_COLUMNS] for region in regions]

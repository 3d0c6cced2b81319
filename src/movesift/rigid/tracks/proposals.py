"""Proposing a new track for a region that no motion explains. It must lower the energy by the label cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from movesift.geometry.graphs import label_components
from movesift.geometry.poses import invert_pose, make_pose, scale_motion
from movesift.rigid.labelling import graph_cut
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.labelling.surfels import POSITION_COLUMNS, Feature
from movesift.rigid.registration.direct_alignment import align_template, remove_degenerate_motion
from movesift.rigid.tracks.appearance import NO_APPEARANCE, compute_saturations, count_colours
from movesift.rigid.tracks.keyframes import build_keyframe
from movesift.rigid.tracks.label_assignment import compute_body_costs
from movesift.rigid.tracks.labelling_problem import WORLD_LABEL, LabellingProblem
from movesift.rigid.tracks.pose_tracking import generate_translated_poses, get_score, search_pose
from movesift.rigid.tracks.static_patches import find_static_patches
from movesift.rigid.tracks.track import RigidTrack, TrackState
from movesift.rigid.tracks.track_classification import is_established, is_initiation_candidate
from movesift.rigid.tracks.track_metrics import compute_track_observation
from movesift.runtime.arrays import BoolArray, Pose, TrackId, Vector

type PosesByFrameIndex = Mapping[int, Pose]  # `camera_from_body` of one track


class SeedRegion(NamedTuple):
    """Connected surfels that may belong to a new body."""

    surfel_mask: BoolArray  # (S,)
    unexplained_px: float
    position: Vector  # (3,) the centroid in the camera frame, in metres
    is_mover: BoolArray  # (S,) the surfels that may move, in this region or beside it


class Proposal(NamedTuple):
    """A new track, for `TrackManager.commit_proposal`."""

    track: RigidTrack
    poses: PosesByFrameIndex  # In the current frame, and in the earlier ones that it was registered to
    problem: LabellingProblem  # Labelled with the new track


def find_seed_regions(
    problem: LabellingProblem, is_non_rigid: BoolArray, max_radius: float = np.inf
) -> Iterator[SeedRegion]:
    """Yield the regions that no track explains, with the most unexplained pixels first.

    A slow body is unexplained only along its edges, so a region includes their smooth segments. Where
    colours differ, as between a hand and what it holds, a region keeps only the most promising one.

    Args:
        is_non_rigid: (S,) the surfels that have been tested, and start no region.
        max_radius: The RMS radius in metres, beyond which a connected mover is skipped.
    """
    surfels, config = problem.surfels, problem.config.proposals
    is_body = problem.labels > WORLD_LABEL
    max_costs = np.where(is_body, config.max_body_cost, config.max_world_cost)
    is_unexplained = (problem.get_assigned_costs() > max_costs) & ~problem.is_excluded
    for track in problem.body_tracks:
        # A whole object that fits loosely needs a new keyframe, and not a rival.
        is_loose = is_established(track.statistics, problem.config.classification) and not track.is_precise
        if track.state is TrackState.FOLLOWED or is_loose:
            is_unexplained &= problem.labels != problem.get_label(track)
    if surfels.pixel_counts @ is_unexplained < config.min_unexplained_px:
        return
    unexplained_counts = is_unexplained * surfels.pixel_counts
    segments = label_components(surfels.smooth_edges, np.maximum(problem.labels, WORLD_LABEL)).astype(np.intp)
    segment_areas = np.bincount(segments, surfels.pixel_counts)
    is_segment_unexplained = (
        np.bincount(segments, unexplained_counts) > config.min_unexplained_fraction * segment_areas
    )
    is_candidate = is_unexplained | (is_segment_unexplained[segments] & ~is_body & ~problem.is_excluded)
    if max_radius < np.inf:
        is_non_rigid = is_non_rigid | _find_large_movers(problem, problem.labels != WORLD_LABEL, max_radius)
    regions = label_components(surfels.edges, is_candidate)
    sizes = np.bincount(regions, unexplained_counts * ~is_non_rigid)
    sizes[np.bincount(regions, surfels.pixel_counts * ~is_non_rigid) < config.min_body_px] = 0
    is_mover = is_candidate | (problem.labels != WORLD_LABEL)
    for index in np.argsort(-sizes)[: np.count_nonzero(sizes >= config.min_unexplained_px)]:
        surfel_mask = _select_dominant_colour(problem, (regions == index) & ~is_non_rigid, is_mover)
        position = problem.compute_mean_surfel(surfel_mask)[POSITION_COLUMNS]
        yield SeedRegion(surfel_mask, float(sizes[index]), position, is_mover)


def _find_large_movers(problem: LabellingProblem, is_mover: BoolArray, min_radius: float) -> BoolArray:
    """Return (S,) the surfels near a region of `is_mover` of over `min_radius`, but for separate objects.

    A separate object is a region that is no fragment, and has other colours.
    """
    surfels, config = problem.surfels, problem.config.proposals
    regions = label_components(surfels.edges, is_mover)
    areas = np.bincount(regions, surfels.pixel_counts * is_mover)
    is_whole = (areas > config.min_whole_mover_px)[regions]
    is_large = np.zeros_like(is_mover)
    for index in np.flatnonzero(areas > config.min_whole_mover_px):
        positions = surfels.positions[:, region := regions == index]
        if (radius := float(np.sqrt(positions.var(axis=1).sum()))) > min_radius:
            (counts,) = count_colours(problem.colour_bins, surfels.pixel_counts, region)
            is_shared = NO_APPEARANCE._replace(body=counts).find_main_colours(problem.colour_bins)
            shared_areas = np.bincount(regions, surfels.pixel_counts * is_shared)
            is_separate = is_whole & (shared_areas < config.max_shared_colour_fraction * areas)[regions]
            is_near = problem.find_surfels_in_sphere(positions.mean(axis=1), config.person_radii * radius)
            is_large |= region | (is_near & ~is_separate)
    return is_large


def _select_dominant_colour(problem: LabellingProblem, region: BoolArray, is_mover: BoolArray) -> BoolArray:
    """Return (S,) the surfels of `region` that have about its most frequent chroma.

    A region that is too large to be a hand and its object, such as a room, is returned whole.
    """
    surfels, config = problem.surfels, problem.config.proposals
    if surfels.positions[:, region].var(axis=1).sum() > problem.config.classification.max_held_radius_m**2:
        return region
    densities = count_colours(problem.colour_bins, surfels.pixel_counts, region)[0].take(problem.colour_bins)
    chroma = compute_saturations(surfels.means[:, Feature.LUMINANCE :])
    distances = np.abs(chroma - chroma[np.argmax(densities * region)]).sum(axis=1)
    is_similar = region & (distances < config.max_seed_chroma_distance)
    parts = label_components(surfels.edges, is_similar)
    is_largest = parts == np.bincount(parts, surfels.pixel_counts * is_similar).argmax()
    # Texture or fingers may separate its parts.
    positions = surfels.positions[:, is_largest]
    radius = problem.config.keyframes.bounding_radii * float(np.sqrt(positions.var(axis=1).sum()))
    is_near = problem.find_surfels_in_sphere(positions.mean(axis=1), radius)
    selected = is_similar & is_near | is_largest
    is_other = (is_mover | region) & ~selected
    return selected | (region & is_near & ~problem.find_arms(is_other, is_near))


def propose_track(
    problem: LabellingProblem, region: SeedRegion, track_id: TrackId, earlier_frames: Sequence[FrameState]
) -> Proposal | None:
    """Run EM for one new label. Return None if it does not save the label cost, or is no candidate.

    Args:
        earlier_frames: Frames with a world pose, latest first.
    """
    config = problem.config.proposals
    parent, references, parent_keyframe = _select_parent(problem, region, earlier_frames)
    camera_from_body = make_body_pose(region.position, problem.world_track.camera_from_body)
    track = RigidTrack(track_id, camera_from_body, problem.config, parent_frame_state=parent_keyframe)
    poses: PosesByFrameIndex = {problem.frame.index: camera_from_body}
    weights = problem.map_to_pixels(region.surfel_mask)
    trial_region, gain = region.surfel_mask, 0.0
    for _ in range(config.em_iteration_count):
        if (keyframe := build_keyframe(track, problem.frame, weights)) is None:
            return None
        track = replace(track, keyframes=(keyframe,), appearance=NO_APPEARANCE)
        track = replace(
            track,
            appearance=problem.measure_appearance(track, trial_region, region.is_mover, ~region.is_mover),
        )
        poses = register_to_earlier_frames(track, parent, problem.frame, references, poses)
        if not references or references[0].index not in poses:
            return None
        previous_gain = gain
        trial, gain = _solve_trial(problem, track, poses)
        if gain < max(config.min_iteration_gain, config.min_gain_growth * previous_gain):
            break
        trial_region = trial.labels == trial.get_label(trial.tracks[-1])
        weights = trial.compute_label_weights(trial.tracks[-1]) * trial.map_to_pixels(trial_region)
    if gain > config.label_cost and _is_last_label_acceptable(trial):
        problem = problem.with_track(track, trial.costs[-1], trial.prior_costs[track_id])
        return Proposal(track, poses, replace(problem, labels=trial.labels))
    return None


def make_body_pose(position: Vector, camera_from_world: Pose) -> Pose:
    """Return `camera_from_body` for a body frame with the world's axes, at `position` in the camera frame."""
    return make_pose(position - camera_from_world[:3, 3]) @ camera_from_world


def register_to_earlier_frames(
    track: RigidTrack,
    parent: RigidTrack,
    frame: FrameState,
    earlier_frames: Sequence[FrameState],
    known_poses: PosesByFrameIndex,
) -> PosesByFrameIndex:
    """The M-step: register `track` to successively earlier frames, until a registration fails.

    Args:
        parent: Has a pose in each of `earlier_frames`. Without a known pose, the initial guesses are that
            `track` is at rest against it, or continues its motion.

    Returns:
        `known_poses` with the registered poses, and without the pose in the frame that failed.
    """
    config, pose_config = track.config.proposals, track.config.pose_tracking
    poses = dict(known_poses)
    camera_from_body = track.camera_from_body
    template = track.build_alignment_template(camera_from_body)
    motion: Pose = np.eye(4)  # Against `parent`, back to the last registered frame, in current camera axes
    motion_age = 0  # Frames
    for earlier in earlier_frames:
        earlier_from_current = earlier.camera_from_body[parent.track_id] @ invert_pose(
            parent.camera_from_body
        )
        age = abs(frame.index - earlier.index)
        stationary_pose = earlier_from_current @ motion @ camera_from_body
        guesses = [stationary_pose, camera_from_body]
        if earlier.index in poses:
            guesses = [poses.pop(earlier.index)]
        elif motion_age:
            continued_motion = scale_motion(motion, age / motion_age, track.compute_centroid())
            guesses.insert(0, earlier_from_current @ continued_motion @ camera_from_body)
        results = [align_template(template, earlier.pyramid, guess) for guess in guesses]
        if not motion_age and max(result.inlier_ratio for result in results) < config.search_inlier_ratio:
            step = pose_config.search_step_per_depth * track.compute_centroid()[2]
            results.append(
                search_pose(track, earlier.pyramid, generate_translated_poses(stationary_pose, step))
            )
        best = max(results, key=get_score)
        if best.inlier_ratio < max(config.min_inlier_ratio, config.min_inlier_fraction * best.visible_ratio):
            break
        poses[earlier.index] = remove_degenerate_motion(best, template, stationary_pose)[0]
        motion = invert_pose(earlier_from_current) @ poses[earlier.index] @ invert_pose(camera_from_body)
        motion_age = age
    return poses


def _select_parent(
    problem: LabellingProblem, region: SeedRegion, earlier_frames: Sequence[FrameState]
) -> tuple[RigidTrack, Sequence[FrameState], FrameState | None]:
    """Return the track that has most of `region`, the frames to register to, and its keyframe among them."""
    mask = region.surfel_mask
    majority_label = int(np.bincount(problem.labels[mask], problem.surfels.pixel_counts[mask]).argmax())
    parent = problem.tracks[max(majority_label - WORLD_LABEL, 0)]
    if parent.is_world:
        return parent, earlier_frames, None
    frames = [
        frame for frame in earlier_frames if frame.is_recent and parent.track_id in frame.camera_from_body
    ]
    keyframe = parent.keyframes[-1].frame_state  # A slow joint shows only against it.
    if keyframe and frames and keyframe.index < frames[-1].index:
        return parent, [*frames, keyframe], keyframe
    return parent, frames, None


def _solve_trial(
    problem: LabellingProblem, track: RigidTrack, poses: PosesByFrameIndex
) -> tuple[LabellingProblem, float]:
    """Return `problem` relabelled with `track`, on copies of the frames that hold `poses`, and the gain."""

    def copy_with_pose(frame: FrameState) -> FrameState:
        if frame.index not in poses:
            return frame
        return replace(frame, camera_from_body=frame.camera_from_body | {track.track_id: poses[frame.index]})

    if track.parent_frame_state:
        track = replace(track, parent_frame_state=copy_with_pose(track.parent_frame_state))
    references = [copy_with_pose(frame) for frame in problem.reference_frames]
    trial = replace(problem, frame=copy_with_pose(problem.frame), reference_frames=references)
    trial = trial.with_track(track, *compute_body_costs(trial, track))
    energy = trial.build_energy()
    labels = graph_cut.minimise_energy(energy, problem.labels, changed_label=trial.get_label(track))
    gain = graph_cut.compute_total_energy(energy, problem.labels) - graph_cut.compute_total_energy(
        energy, labels
    )
    return replace(trial, labels=labels), gain


def _is_last_label_acceptable(trial: LabellingProblem) -> bool:
    observation = compute_track_observation(trial, trial.tracks[-1])
    region = trial.labels == trial.get_label(trial.tracks[-1])
    return (
        observation is not None
        and observation.pixel_count >= trial.config.proposals.min_body_px
        and is_initiation_candidate(observation, trial.config.classification)
        and 2 * float(trial.surfels.pixel_counts @ find_static_patches(trial, region))
        < observation.pixel_count
    )

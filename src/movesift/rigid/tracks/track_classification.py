"""Classifying a track as a rigid body, a part of a non-rigid mover, or a false detection.

Over a few frames, a forearm fits one motion as well as the cup in its hand does. The difference is that the
cup is a whole object, whereas the forearm continues into the hand and out of the image. Each frame in which a
track moves is a vote on that, and a sequential test decides.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from movesift.rigid.tracks.lifecycle_config import ClassificationConfig
from movesift.runtime.arrays import BodyId, FloatArray, TrackId


class TrackClass(Enum):
    """What a track represents, on the evidence so far."""

    TENTATIVE = auto()  # Its motion is not confirmed yet.
    REJECTED = auto()  # It lost its support before it was confirmed.
    DUPLICATE = auto()  # It is a part of another track.
    UNDECIDED = auto()  # It moves, and is reported as non-rigid.
    NON_RIGID = auto()
    RIGID_BODY = auto()


class TrackObservation(NamedTuple):
    """The measurements of a track's label in one frame. Ratios are of the label's boundary length."""

    pixel_count: int
    mean_cost: float  # Per pixel
    cost_margin: float  # The additional cost per pixel under the competing track
    normalised_displacement: float  # Against the competing track, in multiples of the noise
    competing_track_id: TrackId  # The older track that fits these pixels best
    fit_quality: float
    contact_ratio: float  # Adjacent to another mover
    continuation_ratio: float  # Adjacent to another mover of the same colour
    smooth_boundary_ratio: float  # Continuing smoothly into the world
    is_truncated: bool  # By the image border
    has_arm_colours: bool  # Those of a non-rigid mover that continued out of the image
    is_limb: bool  # Elongated, and adjacent to another mover
    rms_radius: float  # Metres
    chroma: FloatArray  # (2,) mean
    is_camera_fixed: bool


@dataclass(frozen=True)
class TrackStatistics:
    """The accumulated observations of a track."""

    last_observation: TrackObservation | None = None
    observation_count: int = 0
    failure_count: int = 0  # Consecutive frames without support
    missed_frame_count: int = 0  # Consecutive frames without an observation
    moving_frame_count: int = 0  # Frames with significant motion
    truncated_frame_count: int = 0
    rigidity: float = 0.0  # The sum of the votes
    max_rigidity: float = 0.0
    max_pixel_count: int = 0
    chroma: FloatArray | None = None  # (2,) of the observation with `max_pixel_count`
    is_duplicate: bool = False
    is_force_confirmed: bool = False  # A rigid body without evidence of motion, such as a seeded one
    body_id: BodyId | None = None  # If the user gave one


def is_supported(observation: TrackObservation, config: ClassificationConfig) -> bool:
    """Whether `observation` justifies keeping its track."""
    return (
        observation.cost_margin > config.min_support_margin
        and observation.mean_cost < config.max_support_cost
        and observation.smooth_boundary_ratio < config.max_support_smooth_ratio
    )


def is_initiation_candidate(observation: TrackObservation, config: ClassificationConfig) -> bool:
    """Whether `observation` justifies starting a track. The margin of a large label is less noisy."""
    is_large = observation.pixel_count > config.large_pixel_count
    has_margin = is_large or observation.cost_margin > config.min_initiation_margin
    return has_margin and is_supported(observation, config)


def has_significant_motion(observation: TrackObservation, config: ClassificationConfig) -> bool:
    """Whether `observation` counts towards confirmation. A smaller margin needs a larger displacement."""
    displacement = min(observation.normalised_displacement, config.max_counted_displacement)
    offset = config.motion_margin_offsets[observation.is_camera_fixed]
    evidence = (observation.cost_margin - offset) * displacement
    return is_supported(observation, config) and displacement > 1 and evidence > config.min_motion_evidence


def compute_rigidity_vote(observation: TrackObservation, config: ClassificationConfig) -> float:
    """Return a positive vote if the label looks like a whole rigid object. Its worst feature decides."""
    min_quality = 0.0
    if observation.rms_radius > config.max_held_radius_m or observation.has_arm_colours:
        min_quality = config.precise_fit_quality
    elif observation.is_truncated:
        min_quality = config.min_truncated_fit_quality
    vote = min(
        (config.max_contact_ratio - observation.contact_ratio) / config.ratio_per_vote,
        (config.max_continuation_ratio - observation.continuation_ratio) / config.ratio_per_vote,
        (config.max_rigid_smooth_ratio - observation.smooth_boundary_ratio) / config.ratio_per_vote,
        # A new track has not been registered yet, so its quality says nothing.
        (observation.fit_quality - min_quality) / config.quality_per_vote if observation.fit_quality else 0,
        -1 if observation.is_limb or (observation.has_arm_colours and observation.is_truncated) else math.inf,
    )
    is_certain = (
        observation.contact_ratio < config.max_isolated_contact_ratio
        and observation.fit_quality > config.precise_fit_quality
    )
    max_vote = config.isolated_vote if is_certain else 1
    return min(max(vote, config.min_vote), config.max_arm_vote if observation.has_arm_colours else max_vote)


def accumulate_miss(statistics: TrackStatistics) -> TrackStatistics:
    """Return `statistics` after a frame in which the track was not observed."""
    return replace(
        statistics,
        last_observation=None,
        failure_count=statistics.failure_count + 1,
        missed_frame_count=statistics.missed_frame_count + 1,
    )


def accumulate_observation(
    statistics: TrackStatistics, observation: TrackObservation, config: ClassificationConfig
) -> TrackStatistics:
    """Return `statistics` after `observation`."""
    is_moving = has_significant_motion(observation, config)
    rigidity = statistics.rigidity + _weigh_vote(statistics, observation, is_moving, config)
    statistics = replace(
        statistics,
        last_observation=observation,
        observation_count=statistics.observation_count + 1,
        failure_count=0 if is_supported(observation, config) else statistics.failure_count + 1,
        missed_frame_count=0,
        moving_frame_count=statistics.moving_frame_count + is_moving,
        truncated_frame_count=statistics.truncated_frame_count + observation.is_truncated,
        rigidity=rigidity,
        max_rigidity=max(statistics.max_rigidity, rigidity),
    )
    if observation.pixel_count > statistics.max_pixel_count:
        return replace(statistics, max_pixel_count=observation.pixel_count, chroma=observation.chroma)
    return statistics


def is_mostly_truncated(statistics: TrackStatistics) -> bool:
    """Whether the track continued out of the image in most frames, as an arm does."""
    return 2 * statistics.truncated_frame_count > statistics.observation_count


def is_established(statistics: TrackStatistics, config: ClassificationConfig) -> bool:
    """Whether the track has been a whole object for so long that whatever touches it is something else."""
    return statistics.max_rigidity >= config.established_rigidity


def classify_track(statistics: TrackStatistics, config: ClassificationConfig) -> TrackClass:
    """Return the class of a track. A body that the user named skips the tests."""
    if statistics.is_duplicate:
        return TrackClass.DUPLICATE
    if statistics.is_force_confirmed:
        return TrackClass.RIGID_BODY
    if not is_confirmed(statistics, config):
        has_failed = statistics.failure_count >= config.rejection_failure_count
        return TrackClass.REJECTED if has_failed else TrackClass.TENTATIVE
    if statistics.rigidity <= -max(config.decisive_rigidity, statistics.max_rigidity / 2):
        return TrackClass.NON_RIGID
    is_rigid = statistics.max_rigidity >= config.decisive_rigidity and statistics.rigidity >= 0
    return TrackClass.RIGID_BODY if is_rigid else TrackClass.UNDECIDED


def is_confirmed(statistics: TrackStatistics, config: ClassificationConfig) -> bool:
    """Whether the track is accepted as a mover, rigid or not."""
    return statistics.moving_frame_count >= config.confirmation_frame_count or statistics.is_force_confirmed


def has_moved(statistics: TrackStatistics, config: ClassificationConfig) -> bool:
    """Whether motion was observed. A body that the user named is confirmed without any."""
    return statistics.moving_frame_count >= config.confirmation_frame_count or (
        statistics.is_force_confirmed and statistics.body_id is None
    )


def is_small_fragment(statistics: TrackStatistics, config: ClassificationConfig) -> bool:
    """Whether the track is so small, and moved so briefly, that it could be a non-rigid mover's foot."""
    return (
        not statistics.is_force_confirmed
        and statistics.max_pixel_count < config.fragment_pixel_count
        and statistics.moving_frame_count < config.fragment_frame_count
    )


def _weigh_vote(
    statistics: TrackStatistics, observation: TrackObservation, is_moving: bool, config: ClassificationConfig
) -> float:
    """Return the frame's vote, or a part of it if the track is hidden, held or at rest."""
    vote = compute_rigidity_vote(observation, config)
    if observation.is_truncated and is_mostly_truncated(statistics):
        if vote < 0 and is_confirmed(statistics, config) and observation.normalised_displacement > 1:
            return vote  # Also if it fits too badly to count as moving
    elif is_established(statistics, config) and not (observation.is_limb or observation.has_arm_colours):
        vote = max(vote, -(observation.rms_radius > config.max_held_radius_m))
    is_hidden = observation.pixel_count < config.min_voting_area_ratio * statistics.max_pixel_count
    if is_hidden and statistics.rigidity > 0:
        return 0
    if is_moving:
        return vote
    if not is_confirmed(statistics, config):
        return 0
    if vote > 0:  # A limb is never put down.
        is_alone = observation.contact_ratio < config.max_isolated_contact_ratio
        return config.rest_weight * (is_alone and is_supported(observation, config))
    return config.rest_weight * vote * (statistics.rigidity <= 0)

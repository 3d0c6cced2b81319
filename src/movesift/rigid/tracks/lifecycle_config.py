"""The thresholds for starting, classifying, merging and ending tracks. `config.py` defines their units."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProposalConfig:
    """Proposing a new track."""

    # A surfel that costs more is unexplained.
    max_world_cost: float = 0.5
    max_body_cost: float = 0.4
    min_unexplained_px: int = 30  # Fewer are noise.
    min_unexplained_fraction: float = (
        0.06  # Of a smooth segment. A slow body is unexplained only at its edges.
    )
    max_seed_chroma_distance: float = 0.6  # L1. Beyond shading and noise, and below skin against paint.
    em_iteration_count: int = 3  # Bounds the time of a proposal.
    label_cost: float = 40.0  # The energy that a new label must save, or noise would get labels
    min_iteration_gain: float = 10.0  # With less saved, further iterations will not reach `label_cost`.
    min_gain_growth: float = 1.1  # Per iteration. Less means convergence.
    # Within this many radii of a person, a mover is a part of them unless it has this area and other colours.
    person_radii: float = 2.5
    min_whole_mover_px: int = 1000
    max_shared_colour_fraction: float = 0.2
    min_body_px: int = 100  # Fewer do not constrain a pose.
    search_inlier_ratio: float = 0.5  # With fewer inliers, the body may have moved far, and is searched for.
    # With fewer inliers, of all points or of the visible ones, the body is not in an earlier frame.
    min_inlier_ratio: float = 0.25
    min_inlier_fraction: float = 0.4


@dataclass(frozen=True)
class RetryConfig:
    """Limiting proposals. A non-rigid mover yields region after region, at a third of a frame's time each."""

    # One attempt is made per frame, or this many with one earlier frame, since a recording may have only two.
    max_initial_attempt_count: int = 6
    max_undecided_track_count: int = 3  # Bounds the time that people take.
    held_timeout_frames: int = 20
    non_rigid_timeout_frames: int = 60  # Then a part is tested again, in case it was a hidden body.
    # While people are about, a mover of their size is tested one part at a time, and at an interval.
    person_radius_m: float = 0.28  # RMS. An arm is smaller.
    person_memory_frames: int = 150
    person_interval_frames: int = 20
    max_burst_count: float = 5  # Several bodies may start to move at once.
    sustained_interval_frames: float = 5  # Bounds the delay in detecting a body beside a non-rigid mover.
    full_cost_px: float = 1500  # A smaller region costs that fraction of a proposal,
    min_cost: float = 0.6  # down to this, since much of its time is fixed.
    new_evidence_factor: float = 1.5  # With this many times the unexplained pixels, an attempt is a new one.
    # Before the position of a failed proposal is tried again
    initial_delay_frames: int = 4
    max_delay_frames: int = 16
    failure_radius_per_depth: float = 0.08  # A nearer region counts as the same position.


@dataclass(frozen=True)
class ObservationConfig:
    """Measuring a label in one frame."""

    min_pixel_count: int = 20  # A smaller label counts as absent.
    steady_fit_quality: float = 0.85  # From here on, even an old keyframe is accurate to a pixel.
    unsteadiness_factor: float = 9  # Noise explains more displacement where even the world fits loosely.
    min_limb_elongation: float = 4.0  # Length in widths
    min_limb_mover_fraction: float = (
        0.5  # Of a limb's area: the other movers must be large enough for a torso.
    )
    limb_neighbourhood: tuple[float, ...] = (1, 1, 2.5)  # Half extents, in deviations along the limb's axis
    max_limb_to_neighbour_ratio: float = 10  # Of areas. A limb is adjacent to another mover.
    joint_contact_weight: float = 0.5  # Of a precise track's contact with another track
    min_arm_similarity: float = 0.75  # Of two histograms. Skin is less similar to a reddish object.
    min_truncation_ratio: float = 0.3  # The label's length along the border, over the root of its area


@dataclass(frozen=True)
class ClassificationConfig:
    """Confirming a track, and distinguishing a rigid body from a non-rigid mover."""

    # Hysteresis: starting a track takes a larger cost margin than keeping it.
    min_initiation_margin: float = 0.15
    large_pixel_count: int = 10_000  # A larger label needs only the margin that keeps it.
    min_support_margin: float = 0.1
    max_support_cost: float = 0.4  # A label that costs more does not explain its pixels.
    max_support_smooth_ratio: float = 0.3  # A shadow continues smoothly into the world; an object does not.
    # The smaller the margin, the farther a track must move: (margin - offset) * displacement > evidence.
    # The offset is the margin that an error in the camera's pose can give: moving, and fixed.
    motion_margin_offsets: tuple[float, float] = (0.12, 0.05)
    max_counted_displacement: float = 6
    min_motion_evidence: float = 0.3
    confirmation_frame_count: int = 3  # With significant motion. Noise rarely lasts as long.
    rejection_failure_count: int = 2  # Consecutive, so that one bad frame does not end a tentative track
    # A track below both could be the foot of a non-rigid mover.
    fragment_pixel_count: int = 600
    fragment_frame_count: int = 20
    # A frame votes against a rigid body if it exceeds one of these.
    max_contact_ratio: float = 0.3  # A hand covers less of the outline of what it holds.
    max_continuation_ratio: float = 0.2
    max_rigid_smooth_ratio: float = 0.2  # More indicates a patch of the world's surface.
    ratio_per_vote: float = 0.06  # Votes are graded, so that no verdict hangs on a threshold.
    quality_per_vote: float = 0.03
    min_vote: float = -2  # So that a few bad frames do not decide
    # A label that is larger, or truncated, may be much of a person, and must fit precisely.
    max_held_radius_m: float = 0.2
    precise_fit_quality: float = 0.86
    min_truncated_fit_quality: float = 0.8
    max_isolated_contact_ratio: float = 0.03
    isolated_vote: float = 3  # For a precise fit that touches no mover
    max_arm_vote: float = 0.25  # For the colours of an arm. A hand can keep its shape for a second.
    decisive_rigidity: float = 9  # Either way. A limb can stay straight for a few frames.
    succession_rigidity: float = 2  # A lost body of its size and colours is the rest of the evidence.
    established_rigidity: float = 18  # From here on, contact with a hand is no vote against a body.
    min_voting_area_ratio: float = 0.5  # Of its largest area. A hand may hide the rest of a body.
    rest_weight: float = 0.5  # Of a vote at rest, where a limb is as rigid as an object


@dataclass(frozen=True)
class BackgroundConfig:
    """Selecting the motion of the static world."""

    max_depth_to_median: float = 4  # So that a few distant surfels do not dominate the area
    min_area_fraction: float = 0.03  # Of the world's area. A smaller track is not worth evaluating.
    min_cost_difference: float = 0.1  # A surfel that fits both motions does not vote.
    min_vote_ratio: float = 1.5  # Hysteresis in favour of the current world
    min_opposing_fraction: float = 0.003  # Of the area. Without opposing votes, the two motions are the same.
    max_static_cost: float = 0.25  # A world surfel that fits the new motion this well stays static.


@dataclass(frozen=True)
class DuplicateConfig:
    """Merging a new track into one with the same motion."""

    max_separation: float = 2  # In sums of bounding radii. Distant tracks are separate objects.
    # A small part, such as a chair's leg, fits many poses, and some a little better than the whole's.
    min_parent_to_part_area_ratio: float = 4
    max_part_margin: float = 0.15
    # Tracks in contact are one body unless the cost margin shows a joint.
    min_contact_ratio: float = 0.05
    max_contact_margin: float = 0.06
    # So are tracks that meet within one surface. Their boundary is measured in roots of the smaller area.
    min_shared_ratio: float = 0.8
    min_shared_to_contact_ratio: float = 2.5  # For another colour. A hand also borders on its arm.
    max_surface_margin: float = 0.3
    max_remnant_area_ratio: float = 0.2  # Of its largest area, once younger tracks have taken the rest
    # A new rigid body succeeds a lost one of about its size and colours.
    min_succession_similarity: float = 0.6
    max_succession_size_ratio: float = 2
    max_succession_overlap_frames: int = 8  # The old track may hold a remnant for this long.
    # A slow joint has this many observations to show a larger margin.
    max_similar_margin: float = 0.05
    joint_timeout_frames: int = 24
    min_common_motion_ratio: float = 3  # Displacement against the world over that against each other


@dataclass(frozen=True)
class ReidentificationConfig:
    """Recognising a lost, seeded or stored body."""

    max_chroma_distance: float = 0.12  # L1. A region of another colour is not worth a registration.
    max_lost_candidate_count: int = 3  # Per region. Bounds the time.
    # Without motion as evidence, this much of a template must match, over this many pixels.
    min_static_inlier_ratio: float = 0.6
    min_static_pixel_count: int = 150
    min_radius_to_noise_ratio: float = 10  # With more depth noise, any wall has the shape of the body.
    search_interval_frames: int = (
        15  # A named body is searched for in this many frames, then once in as many.
    )
    search_position_count: int = 4  # One is tried per search.
    segment_chroma_factor: float = 1.5  # Single surfels vary more in colour than a body's mean.
    segment_area_factor: float = 4  # A body's visible area, in squared RMS radii
    max_segment_mismatch: float = 3  # Log area ratio plus normalised chroma distance
    min_smaller_mask_overlap: float = 0.6  # Of the smaller of a seed and a track's mask
    # Of the larger. A seed with the body's ID may be meant to trim it; one without is a detector's guess.
    min_named_seed_overlap: float = 0.5
    min_unnamed_seed_overlap: float = 0.2


@dataclass(frozen=True)
class LifecycleConfig:
    """Revising and pruning tracks."""

    max_active_track_count: int = 12  # Bounds the time per frame.
    max_lost_track_count: int = 32  # Bounds memory.
    max_arm_count: int = 8  # Remembered by their colours
    min_arm_frame_count: int = 5  # With significant motion. A false track on a table has fewer.
    lost_timeout_frames: int = 12  # For a track that is no rigid body, and so cannot be re-identified
    background_window_frames: int = 12  # Observations in which a new track may turn out to be the world...
    duplicate_window_frames: int = 36  # ...or a known body
    reidentification_interval_frames: int = 3  # Between comparisons with lost bodies, which are slow

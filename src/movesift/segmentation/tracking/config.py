"""The thresholds of stage 2. A cell is `SensorProfile.cell_size`, and a box's length is its longest side."""

from dataclasses import dataclass
from typing import NamedTuple

from movesift.segmentation.tracking.object_config import (
    DisplacementConfig,
    FalseGroundConfig,
    LaneConfig,
    PedestrianConfig,
    StrayReturnConfig,
    VehicleConfig,
)


@dataclass(frozen=True, kw_only=True)
class ClassificationConfig:
    """The `EvidenceClass` of a cluster. A fraction is a sum of scores per sample."""

    # Motion less static sum, so that one sample with one free vote is not dynamic.
    dynamic_min_margin: float = 0.5
    # So that a few stray votes do not make a large, mostly unobserved cluster dynamic.
    dynamic_min_motion_fraction: float = 0.15
    # Below it a cluster was observed too seldom to count as static.
    static_min_fraction: float = 0.3
    # Motion plus absence must exceed this multiple of the static sum plus this fraction: absence is weak.
    likely_dynamic_static_weight: float = 2.0
    likely_dynamic_min_fraction: float = 0.2
    # Free vote margin per sample. Above it a static cluster may be an object that left at some time.
    always_static_max_free_fraction: float = 0.25
    # For the classes that seed or block a track on weak evidence. Smaller clusters are mostly noise.
    min_sample_count: int = 3
    # Motion sum per static sum. An untracked static cluster with more is left to the classifier.
    certain_static_max_motion_ratio: float = 0.3


class AssociationConfig(NamedTuple):
    """Which cluster continues a box. Kernels take this. "Per class" multiplies an `EvidenceClass` value."""

    # Without a match, before a track ends. One of unknown velocity would soon match anything.
    max_missed_frames: int = 10
    max_missed_frames_tentative: int = 2
    max_missed_frames_stationary: int = 50  # A waiting object may be occluded by passing traffic.
    # Matches after the seed from which the velocity counts as known.
    confirmed_match_count: int = 2
    # Matches whose velocity starts the backward search. Later ones no longer describe the seed.
    initial_velocity_match_count: int = 3

    # The horizontal gate: a base for the noise of a box, which grows with time and distance for acceleration.
    gate_cells: float = 2.0
    gate_growth_cells_per_frame: float = 0.3
    gate_growth_speed_fraction: float = 0.25
    # Added for a dynamic cluster: the top speed at first, then the error of a velocity from one match, and
    # then a fraction of the length, since the visible part changes.
    max_speed_cells_per_frame: float = 40.0
    second_match_gate_cells: float = 5.0
    gate_length_fraction: float = 0.2
    # Objects stay on the ground, so this gate does not grow.
    vertical_gate_cells: float = 5.0
    # For a stopped object, which moves only by the noise of its box.
    stationary_gate_cells: float = 2.0
    # Speed per length below which an object counts as waiting.
    stationary_speed_fraction: float = 0.05

    # Growth in one step of a box that is not dynamic. More means that it merged with the background.
    max_growth_cells: float = 3.0
    max_growth_length_fraction: float = 0.5
    # Relative change of size for a static cluster, whose size is all that identifies it.
    max_static_size_change: float = 0.6
    # Costs, in gate radii, that prefer a similar size, evidence of motion, and moving on to stopping.
    size_change_cost: float = 1.5
    reward_per_class: float = 0.1
    stop_cost: float = 0.4

    # Lower bound of the velocity filter's gain, so that it follows acceleration.
    min_velocity_gain: float = 0.5
    # Per match, at each end of a side, so that an occluded part is forgotten slowly.
    shrink_fraction: float = 0.05

    # Between a box and a fragment of the same object, and the growth that the fragment may cause.
    fragment_gap_cells: float = 2.0
    fragment_growth_cells: float = 1.5
    # Added to those per class and length: a fragment that moves is less likely to be background.
    fragment_gap_per_class: float = 0.07
    fragment_growth_per_class: float = 0.1


@dataclass(frozen=True, kw_only=True)
class PartRule:
    """When a chain of clusters is a part of a larger tracked object, as a roof or a wheel is."""

    max_gap_cells: float
    min_size_ratio: float  # In samples, so that two similar objects side by side stay apart
    min_adjacent_fraction: float = 0.7  # Of the clusters. An object that only passes is adjacent in fewer.


@dataclass(frozen=True, kw_only=True)
class InitiationConfig:
    """Which chains of clusters become tracks. A score is evidence per sample, less the penalties."""

    # Translation is evidence in itself, so it needs a far lower score than motion in one position.
    min_translating_score: float = 0.05
    min_non_translating_score: float = 0.35
    # Of the absence sum, for a translating chain. A missing return is weaker evidence than a free vote.
    absence_weight: float = 0.5
    # For what chance gives a chain: divided by the root of its sample count, and by its frame count.
    sample_count_penalty: float = 2.0
    frame_count_penalty: float = 0.1
    # For clusters this far above the ground: leaves, wires and awnings fit between the beams of other scans.
    floating_penalty: float = 0.15
    floating_clearance_cells: float = 8.0

    # Fewer detections line up by chance.
    min_detection_count: int = 4
    # Detections over which translation is tested: few for fast or turning objects, and many for slow ones.
    window_lengths: tuple[int, ...] = (8, 24)
    # Net displacement in a window, and its ratio to the path length. A jittering box has little of either.
    min_displacement_cells: float = 4.0
    min_straightness: float = 0.65
    # Detections per frame in a window. Flicker is detected only intermittently.
    min_detection_rate: float = 0.6
    # Translating windows per window with a cell of motion a detection: long jitter yields some by chance.
    min_translating_window_ratio: float = 0.15

    # A much smaller track may be further from the object that it is merged into.
    part_rule: PartRule = PartRule(max_gap_cells=5.0, min_size_ratio=2.0)
    fragment_rule: PartRule = PartRule(max_gap_cells=15.0, min_size_ratio=5.0)
    # Extend a translating track over the frames in which it stands still.
    include_stationary_intervals: bool = True


@dataclass(frozen=True, kw_only=True)
class StationaryConfig:
    """Which static clusters are a tracked object that stands still."""

    # Of a track's box sizes, taken as the object's. The maximum may include merged neighbours.
    size_quantile: float = 0.9
    # Beyond the end of a trajectory or a gap. An object that starts slowly is detected late.
    search_frames: int = 6
    # The top of the last few boxes must match the cluster's, since it is the part that is least occluded.
    height_detection_count: int = 5
    height_tolerance_cells: float = 2.5
    # Free vote margin per sample: the cluster's position must be empty at some time.
    min_free_fraction: float = 0.4
    # Of its samples, that may remain there per frame while the object is elsewhere.
    max_remaining_fraction: float = 0.1

    # Frames of a trajectory in which static clusters are tested for being background. It bounds the cost.
    background_probe_count: int = 8
    # Around the tested clusters and around the object, for the noise of a box.
    background_search_margin_cells: float = 2.0
    object_margin_cells: float = 1.0
    # Between the corners of two boxes of one background object.
    background_tolerance_cells: float = 2.5
    # Of the probes with the object elsewhere. It is below a half, because background is often occluded.
    min_background_fraction: float = 0.4

    # Free vote margin, per sample and in all, of a cluster that fills a gap. Nothing else identifies it.
    gap_min_free_fraction: float = 0.9
    gap_min_free_votes: int = 100
    # By which it may protrude from the track's boxes, which may be partial.
    gap_margin_cells: float = 5.0


@dataclass(frozen=True, kw_only=True)
class KinematicsConfig:
    """The velocities and flags of finished tracks."""

    # Detections to either side of a finite difference. Fewer give the noise of a box as its velocity.
    velocity_half_window: int = 3
    # Of both corners over that window, for a new heading. Less may be a change of the visible part.
    min_heading_shift_cells: float = 3.0
    # A track that goes further than a limb could is translating.
    min_translation_m: float = 1.0


@dataclass(frozen=True, kw_only=True)
class LimbConfig:
    """What a waving limb and its body look like. Lengths are in metres, since they are a person's."""

    # Intermittent samples, and frames with two or more of them. Fewer are flicker.
    min_sample_count: int = 12
    min_frame_count: int = 3
    # Of the variance of a limb's samples between frames to that within them. Flicker has 1 at most.
    min_f_ratio: float = 1.5
    # A position is vacant if fewer of the frames have a sample in the 3x3x3 voxels around it. Their size is
    # in units of the link distance of clustering, so that such a box holds a sample of any static surface.
    max_occupied_fraction: float = 0.7
    vacancy_voxel_size: float = 0.6
    # From a hand to the far side of the body.
    reach_m: float = 1.3
    # Of the top of a limb. Vegetation moves below it.
    min_limb_height_m: float = 0.7
    # Of the bottom of a limb's intermittent part, which for a raised arm is the hand.
    max_limb_height_m: float = 2.3
    # Flicker stays near a static edge, and has a small extent. A limb has this many samples, and this
    # fraction of them, beyond that distance, and this extent.
    hand_size_m: float = 0.15
    min_protruding_count: int = 6
    min_protruding_fraction: float = 0.1
    min_extent_hands: float = 1.5
    # Of an arm, between its intermittent part and the body.
    max_body_gap_m: float = 0.45

    # Edges of height bands. A wall or a post has points in each, and most people do not.
    height_bands_m: tuple[float, ...] = (1.3, 1.65, 1.9, 2.15)
    # Just below the top of a door frame. A stable sample above it is overhead.
    max_body_height_m: float = 1.98
    # A larger level surface is furniture.
    min_table_area_m2: float = 0.18

    # Of a body's samples at either end of each axis, that its size ignores as outliers.
    size_quantiles: tuple[float, float] = (0.02, 0.98)
    # Stable samples, as a fraction of the body and of this multiple of the limb. Foliage moves all over.
    min_stable_fraction: float = 0.7
    min_body_to_limb_ratio: float = 3.0
    # Furniture and vehicles are wider or lower.
    max_body_width_m: float = 1.2
    max_body_aspect_ratio: float = 0.8
    min_body_height_m: float = 0.9

    # Of a body's or a limb's sample counts over the frames, and their least ratio. Occlusion changes them.
    count_quantiles: tuple[float, float] = (0.15, 0.85)
    min_count_ratio: float = 0.6
    # Of a limb's samples that one frame covers. A real limb leaves one position to reach another.
    max_covered_fraction: float = 0.75


@dataclass(frozen=True, kw_only=True)
class PlaneSearchConfig:
    """The search for vertical planes."""

    # The largest planes are tested, each the best of this many hypotheses. It bounds the time.
    max_plane_count: int = 10
    hypothesis_count: int = 96
    # Half the thickness of a plane: its measured noise, within these limits.
    plane_tolerance_sigmas: float = 3.0
    plane_tolerance_range_cells: tuple[float, float] = (0.5, 2.0)
    # The search ends when fewer samples remain.
    min_sample_count: int = 8


@dataclass(frozen=True, kw_only=True)
class GlassConfig:
    """Which walls have glass: those in which a moving object has a mirror image. Lengths are in metres."""

    # The walls of one frame are tested with the tracks of this many frames around it.
    window_frames: int = 30
    planes: PlaneSearchConfig = PlaneSearchConfig(max_plane_count=6, hypothesis_count=32)
    # Of a frame's static samples. It bounds the time.
    max_sample_count: int = 6000
    # A wall has samples above this height. People do walk in step on both sides of a railing or a hedge.
    min_wall_height_m: float = 2.2
    # Between a wall's samples, where its lintel is out of view. A wider gap is a street, and ends the wall.
    max_pane_width_m: float = 12.0
    # From the wall to the centre of an image, so that it is not its own counterpart.
    min_depth_m: float = 0.7
    # From the reflected centre to the counterpart's box, which bounds the other side of the object.
    match_tolerance_m: float = 0.5
    # An image has a counterpart in this many frames, in this fraction of its clusters, and along this
    # distance. Two objects that pass each other are symmetric only briefly.
    min_frame_count: int = 10
    min_match_fraction: float = 0.7
    min_travel_m: float = 1.0


@dataclass(frozen=True, kw_only=True)
class PanelConfig:
    """The search for sliding panels in the vertical planes of a fixed sensor's scene."""

    planes: PlaneSearchConfig = PlaneSearchConfig()
    # Of the samples in the 3x3 voxels around one, in its frame, to the plane's mean. A corner has 4/9.
    density_voxel_size_cells: float = 1.5
    min_density_ratio: float = 0.3
    # In a frame, for the ends of a strip to be reliable.
    min_strip_sample_count: int = 8
    # Of the width of a strip that is not occluded, for the sampling of its ends.
    width_tolerance_cells: float = 1.5
    # Frames in which a strip has that width: a count, and a fraction of all.
    min_frame_count: int = 5
    min_complete_fraction: float = 0.3
    # Of a strip's centre. Within the width tolerance, occlusion shifts a static strip by half of it.
    min_travel_cells: float = 2.5
    # The same limit for a sparse strip, whose ends shift by a sample spacing with noise alone.
    min_travel_sample_spacings: float = 2.0
    # Of adjacent strips that slide. Single ones do by chance.
    min_height_cells: float = 6.0
    # Of a panel's samples, on no translating track. With fewer it is the side of a tracked vehicle.
    min_stationary_fraction: float = 0.2
    # Of a panel's samples, intermittent or on a translating track. A static wall has none.
    min_evidence_fraction: float = 0.01


@dataclass(frozen=True, kw_only=True)
class PropagationConfig:
    """Which partly static objects are labelled moving as a whole."""

    # Spread over the recording. It bounds time and memory, and is at most 63, for a bit mask of frames.
    accumulated_frame_count: int = 24
    # Of the samples around an intermittent one, or it is flicker. Below half of it, a sample is stable.
    min_intermittent_fraction: float = 0.3
    # Of a region, which is dilated by one voxel to cover the frames that were not accumulated.
    voxel_size_cells: float = 0.75

    # Of a sliding object's centre, beyond the variation of its size. Less is the noise of a box.
    min_slide_cells: float = 2.0
    # Of that centre and the centroid over the frames. A static object's are independent.
    min_centroid_correlation: float = 0.7
    # Between which both are measured over the frames, to ignore outliers.
    slide_quantiles: tuple[float, float] = (0.1, 0.9)
    # In a frame, for a bounding box to be reliable; and such frames, which must also be half of all.
    min_sample_count: int = 25
    min_frame_count: int = 5
    # Of the scene, for a sensor that is not fixed. Poses slip along a wall that is most of the scene.
    max_scene_fraction: float = 1 / 3

    panels: PanelConfig = PanelConfig()
    limbs: LimbConfig = LimbConfig()


@dataclass(frozen=True, kw_only=True)
class TrackingConfig:
    """All of stage 2."""

    link_clusters: bool = True  # `Settings.tracking`. If False, each cluster is labelled by its own evidence.
    classification: ClassificationConfig = ClassificationConfig()
    association: AssociationConfig = AssociationConfig()  # noqa: RUF009 - immutable
    initiation: InitiationConfig = InitiationConfig()
    displacement: DisplacementConfig = DisplacementConfig()  # noqa: RUF009 - immutable
    stationary: StationaryConfig = StationaryConfig()
    kinematics: KinematicsConfig = KinematicsConfig()
    propagation: PropagationConfig = PropagationConfig()
    glass: GlassConfig = GlassConfig()
    false_ground: FalseGroundConfig = FalseGroundConfig()  # noqa: RUF009 - immutable
    pedestrians: PedestrianConfig = PedestrianConfig()  # noqa: RUF009 - immutable
    vehicles: VehicleConfig = VehicleConfig()  # noqa: RUF009 - immutable
    lanes: LaneConfig = LaneConfig()  # noqa: RUF009 - immutable
    stray_returns: StrayReturnConfig = StrayReturnConfig()  # noqa: RUF009 - immutable


DEFAULT_TRACKING_CONFIG = TrackingConfig()

"""The thresholds of multi-object tracking. By default lengths are in cells, and times in frame periods."""

from dataclasses import dataclass
from typing import NamedTuple


class GroupingConfig(NamedTuple):
    """Which clusters can be a vehicle or a person, and which of them are one object."""

    # Outdoors 15 m by 4.6 m, as a bus. The top may be 8 m up, because the distant ground is uncertain.
    max_length_cells: float = 75.0
    max_height_cells: float = 23.0
    max_top_cells: float = 40.0
    # Between a roof and the body below it, where windows return nothing.
    max_gap_cells: float = 2.5
    # Fragments add up to a car at most. A larger object does not grow by more than the gap.
    max_union_cells: float = 28.0


class ObjectTrackerConfig(NamedTuple):
    """The Kalman filter, and the cost of a match."""

    # Of the ends of a box, and of its height, which is not filtered.
    measurement_variance: float = 1.0
    vertical_variance: float = 2.0
    # Added per squared change of size.
    growth_variance_ratio: float = 0.125
    # Outdoors at 10 Hz, standard deviations of 12 m/s and of 3.5 m/s^2.
    initial_velocity_variance: float = 36.0
    acceleration_variance: float = 0.03
    gate_sigmas: float = 3.0
    # For each missed frame, and for a change of the whole size.
    miss_cost: float = 0.3
    size_change_cost: float = 6.0
    # A dearer match is less likely than a new object.
    max_cost: float = 9.0
    # A tracklet survives as many missed frames as it has matches, up to this.
    max_missed_frames: int = 10


@dataclass(frozen=True, kw_only=True)
class PersistenceConfig:
    """The test of whether static structure occupies an object's positions in other frames."""

    # Large enough that two scans of one surface share voxels.
    voxel_size_cells: float = 2.0
    # A block of frames is compared with itself and its neighbours, which bounds the memory.
    block_frames: int = 40
    # Consecutive frames show the same structure.
    frame_stride: int = 2


@dataclass(frozen=True, kw_only=True)
class ShapeConfig:
    """The test of whether a tracklet's samples translate."""

    # Between two detections that are matched, and the largest shift: outdoors at 10 Hz, 10 m/s.
    detection_offset: int = 5
    max_shift_cells: int = 24
    # Consecutive pairs that must agree on one shift.
    window_pair_count: int = 6
    height_tolerance_cells: float = 1.5
    # Of one detection: those that vote, and those that are kept. They bound time and memory.
    max_source_sample_count: int = 48
    max_sample_count: int = 128
    # Of a shift's component across the line of sight to that along it.
    max_transverse_ratio: float = 1.0
    # A changing view of a parked car gains less overlap.
    min_overlap_gain: float = 0.35
    # Means over the detections. A single beam on a static surface keeps its shape as it slides.
    min_sample_count: float = 5.0
    min_height_cells: float = 2.5


@dataclass(frozen=True, kw_only=True)
class DisplacementConfig:
    """Which tracklets move. A score is a displacement in standard deviations of its straight-line fit."""

    # Fewer detections line up by chance.
    min_detection_count: int = 8
    # Detections that are fitted: few for objects that turn or stop, and many for slow ones.
    window_lengths: tuple[int, ...] = (12, 24, 48, 96)
    # Without free space, a high score is needed, and a path without static structure: a wall that is seen
    # through a gap, or a beam that slides along a hedge, also translates.
    min_score: float = 25.0
    max_persistence: float = 0.05
    # With this motion score per sample on an object of this many samples, a far lower score suffices.
    min_supported_score: float = 6.0
    min_motion_fraction: float = 0.1
    min_supported_sample_count: float = 20.0
    # A lower score is tentative. It needs a matching shape and a vacant path, or free space in one window.
    min_tentative_score: float = 3.0
    # The score times the motion score per sample in the best window of `min_detection_count` detections. The
    # prior is added to its samples. A slow car's own fragments raise its persistence.
    min_windowed_evidence: float = 0.35
    window_prior_sample_count: float = 80.0
    max_windowed_persistence: float = 0.25
    # In that score's window: for the noise of a box, plus this fraction of the sensor's step per frame, by
    # which a scan that is not deskewed displaces a static object that the sensor passes.
    min_displacement_cells: float = 3.0
    distortion_step_fraction: float = 0.5
    # A cluster with a higher persistence is background that the object touches.
    max_cluster_persistence: float = 0.6
    # A track this far above the ground, with a higher persistence, is static structure. A distant car may
    # float as high, where the ground is uncertain, but its path is vacant.
    min_floating_clearance_cells: float = 8.0
    max_floating_persistence: float = 0.4
    # Of a track's samples. With more on one moving tracklet, it is a piece of that tracklet's track.
    min_merge_fraction: float = 0.7
    # Moving tracklets with this horizontal diagonal, and mostly this far apart, are not parts of one vehicle.
    min_vehicle_size_cells: float = 12.0
    min_vehicle_gap_cells: float = 5.0
    # Detections to either side of a finite difference. Fewer give the noise of a box as its velocity.
    velocity_half_window: int = 4

    grouping: GroupingConfig = GroupingConfig()  # noqa: RUF009 - immutable
    tracker: ObjectTrackerConfig = ObjectTrackerConfig()  # noqa: RUF009 - immutable
    persistence: PersistenceConfig = PersistenceConfig()
    shape: ShapeConfig = ShapeConfig()


class VehicleConfig(NamedTuple):
    """Which clusters are one vehicle. Lengths are in metres, as a vehicle's are."""

    # At 10 Hz, 3 m/s. A slower box has no reliable heading.
    min_speed_m_per_frame: float = 0.3
    # Of a box's horizontal diagonal. People and cyclists are smaller, and several fit in one footprint.
    min_size_m: float = 2.4
    # Of a tracklet with a reliable velocity, of a track's fast and large clusters, and of a vehicle's frames.
    min_detection_count: int = 5
    # Of a track's samples. In a crowd a few are fast, because boxes jump where groups merge and divide.
    min_fast_fraction: float = 0.2
    # Of the samples of a tracklet or a smaller track, that must be in a footprint for any of them to join it.
    min_tracklet_fraction: float = 0.5

    # A lorry's width with the noise of a box, and a car's length, up to which fragments always add up.
    max_width_m: float = 2.7
    car_length_m: float = 5.0
    # Between the predicted footprint and a match: a base, plus a fraction of the predicted distance.
    # A vehicle brakes, and shows another end after an occlusion, but it does not move sideways.
    along_gate_m: float = 1.5
    along_gate_fraction: float = 0.2
    across_gate_m: float = 0.3
    across_gate_fraction: float = 0.05
    # The limit of the second term, which keeps the gate out of the next lane.
    max_across_error_m: float = 0.6
    # Without a match, before a vehicle ends. It grows with the matches, as the velocity becomes reliable.
    initial_missed_frames: int = 4
    missed_frames_per_match: int = 3
    max_missed_frames: int = 25
    # Of the footprint's sides per match, so that an occluded part is forgotten slowly.
    retained_fraction: float = 0.98
    # The time constants of the velocity. Speed changes faster than direction.
    along_filter_frames: float = 3.0
    across_filter_frames: float = 12.0
    # Towards the velocity of a large match's tracklet. More passes on the noise of partly occluded boxes.
    velocity_gain: float = 0.2
    # A cluster that fits no footprint, such as a mirror or a roof, joins a vehicle within this distance.
    max_fragment_gap_m: float = 1.5


@dataclass(frozen=True, kw_only=True)
class PedestrianConfig:
    """Which tracks are people, and how they are told apart. Lengths are in metres, as a person's are."""

    # In most boxes of a track. Cyclists are faster, and are not split.
    height_range_m: tuple[float, float] = (1.0, 2.4)
    max_speed_m_per_s: float = 3.0
    # The upper half of people, even in a group, falls into connected parts of a torso's width. A car's is one
    # wide part, or at a distance single columns. This fraction of it must have such a width.
    link_distance_m: float = 0.1
    torso_width_range_m: tuple[float, float] = (0.12, 0.95)
    min_torso_fraction: float = 0.5
    # One frame in this many is tested for that.
    probe_stride_frames: int = 4
    # A shorter track is left as it is.
    min_frame_count: int = 8
    # Online, a track is split from this frame on. In its first ones a car is fragments without a velocity.
    online_min_frame_count: int = 3
    # At a lower frame rate, people move further than they are apart.
    max_frame_period_s: float = 0.25
    # Without timestamps: that of most LiDARs.
    assumed_frame_period_s: float = 0.1

    # Of the downsampling, and the unit of length of `tracker`.
    voxel_size_m: float = 0.08
    # Of the mean-shift kernel, which spans one torso; and between the centres of two torsos.
    torso_radius_m: float = 0.33
    min_separation_m: float = 0.38
    # A weaker mode within reach of a torso is its arm.
    min_mode_ratio: float = 0.3
    reach_m: float = 1.0
    # Standard deviations of 11 cm, 1.6 m/s and about 0.7 m/s^2.
    tracker: ObjectTrackerConfig = ObjectTrackerConfig(  # noqa: RUF009 - immutable
        measurement_variance=2.0,
        initial_velocity_variance=4.0,
        acceleration_variance=0.008,
        gate_sigmas=4.0,
        miss_cost=0.0,
    )
    # A person may be occluded for this long. A shorter trajectory is a limb or a reflection.
    max_occlusion_s: float = 2.0
    min_duration_s: float = 0.4
    # To either side of a finite difference. It spans a stride, within which the torso sways.
    velocity_half_window_s: float = 0.5
    min_speed_m_per_s: float = 0.25


@dataclass(frozen=True, kw_only=True)
class LaneConfig:
    """Which tracks are two vehicles side by side. Lengths are in metres, as a vehicle's are."""

    # Of a lorry with its mirrors, and with the error of its heading.
    max_vehicle_width_m: float = 3.2
    # Of the diagonal of each vehicle in plan view. A smaller part is a mirror or a fragment.
    min_vehicle_size_m: float = 1.2
    # Between the two, along their whole length.
    min_gap_m: float = 0.3
    # The directions that are tried around the track's heading, which is that of both vehicles' box.
    max_heading_error_rad: float = 0.25
    heading_count: int = 11
    # Of a track in one frame. It bounds the time.
    max_point_count: int = 600
    # On each side of the gap: a count, and a fraction of those points.
    min_point_count: int = 8
    min_point_fraction: float = 0.03
    # Frames with a gap: a count, and a fraction of those with a wide box. Occlusion makes a gap only briefly.
    min_frame_count: int = 8
    min_frame_fraction: float = 0.5
    # Frames with a gap, to either side of a finite difference.
    velocity_half_window: int = 4


@dataclass(frozen=True, kw_only=True)
class StrayReturnConfig:
    """Which isolated returns are raindrops."""

    # It takes five free votes, and no occupied one. A wire or a twig is hit again in some other scan.
    min_motion_score: float = 0.8
    # Of a cluster. In heavy rain, drops are adjacent by chance.
    max_point_count: int = 3
    # A return this close to a larger cluster of its track is a part of that object, such as a foot.
    max_fragment_gap_m: float = 0.75
    # A drop returns too little light from further away, where a real object may be a single return.
    max_range_m: float = 25.0


@dataclass(frozen=True, kw_only=True)
class FalseGroundConfig:
    """Which ground samples are the bottom of a tracked object."""

    # A larger cluster is near enough for the road around it to be seen.
    max_sample_count: int = 100
    # Around its box, for the bumper below a rear window; and within which a real ring on the road continues.
    footprint_margin_cells: float = 3.0
    surround_margin_cells: float = 10.0

"""The thresholds of online segmentation, and the values in which its stages differ from the batch ones."""

from dataclasses import dataclass

from movesift.segmentation.evidence.config import EvidenceConfig, VoteConfig
from movesift.segmentation.tracking.config import InitiationConfig, TrackingConfig

# An object in a position that was clearly free is moving for as long as those references are kept.
_ONLINE_EVIDENCE_CONFIG = EvidenceConfig(
    votes=VoteConfig(arrival_free_votes=2.0, travelling_arrival_free_votes=3.0)
)
# There are half as many votes, so a lower score starts a track. Past stops can no longer be labelled.
_ONLINE_TRACKING_CONFIG = TrackingConfig(
    initiation=InitiationConfig(min_non_translating_score=0.15, include_stationary_intervals=False)
)


@dataclass(frozen=True, kw_only=True)
class ClockConfig:
    """How the stream's time is measured."""

    # Recent time steps whose median is the frame period, so that a dropped frame does not change it.
    period_window_frames: int = 15
    # A longer step counts as this long, so that a pause in the stream does not age the background.
    max_step_periods: float = 10.0


@dataclass(frozen=True, kw_only=True)
class BackgroundConfig:
    """How long earlier frames serve as the background."""

    # The documented default of `absorb_after`, for frames with timestamps and without.
    absorb_after_s: float = 30.0
    absorb_after_frames: int = 300
    # Spread evenly over that time, so that some reference always precedes a recent arrival.
    keyframe_count: int = 8
    # The last frames of a recording of the empty scene that are used. It bounds the time to start.
    max_initial_frames: int = 40
    # Motion per static score, above which a changed first frame is not of the stored scene.
    max_motion_to_static_ratio: float = 0.5


@dataclass(frozen=True, kw_only=True)
class SensorMotionConfig:
    """When a sensor is tested for motion."""

    # Mean motion score above which the sensor itself may have moved.
    scene_change_score: float = 0.1
    # Between two tests of a stationary sensor, which are costly: normally, and after such a change.
    test_interval_frames: int = 128
    urgent_test_interval_frames: int = 8
    # Recent poses that classify the motion. It bounds the cost per frame.
    pose_window_frames: int = 30
    # A first frame with a smaller ratio of a later frame's points was a part of a sweep. Only frames at the
    # start are compared with it, because the count also changes with the scene.
    min_complete_ratio: float = 0.85
    startup_frames: int = 20


@dataclass(frozen=True, kw_only=True)
class WindowConfig:
    """The tracker over the recent frames."""

    # In which new tracks are sought. A track ends after as many without a match, or without evidence.
    length_frames: int = 10
    # After its own, at which a frame gets further votes. Each costs a comparison.
    revision_offsets_frames: tuple[int, ...] = (1, 2, 4)
    # A seed in the newest frames may be small. Older ones have been tried, so only large ones are retried.
    new_seed_frames: int = 2
    min_new_seed_samples: int = 5
    min_old_seed_samples: int = 40
    # A narrower cluster, such as a pole, fits between the beams of many scans, so its votes prove little.
    min_width_cells: float = 1.0
    # In which a dynamic cluster counts as evidence for its track. Revisions arrive a few frames late.
    evidence_frames: int = 6
    # Of both corners of a box, before its track may take clusters that have no evidence of their own.
    min_translation_cells: float = 2.0
    # Per match, so that a track forgets the size of a neighbour that it once merged with.
    size_decay: float = 0.98
    # The last detections that give a new track's velocity. Earlier ones may precede an acceleration.
    velocity_detection_count: int = 4

    # Over which displacement is scored. A slow car needs most of them.
    displacement_frames: int = 48
    # Per frame. A slower tracklet is not scored, which saves most of the work.
    min_tested_speed_cells: float = 0.1
    # Without free space. It is higher than in batch, where the path is also tested for static structure.
    min_displacement_score: float = 40.0
    # Over the median length of its box. An object that has grown more touches the background.
    max_growth_cells: float = 2.0


@dataclass(frozen=True, kw_only=True)
class OnlineConfig:
    """All of online segmentation."""

    evidence: EvidenceConfig = _ONLINE_EVIDENCE_CONFIG
    tracking: TrackingConfig = _ONLINE_TRACKING_CONFIG
    clock: ClockConfig = ClockConfig()
    background: BackgroundConfig = BackgroundConfig()
    sensor_motion: SensorMotionConfig = SensorMotionConfig()
    window: WindowConfig = WindowConfig()


DEFAULT_ONLINE_CONFIG = OnlineConfig()

"""The thresholds of the review. A cell is `SensorProfile.cell_size`. None affects how an edit is replayed."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReviewConfig:
    """Which frames are sampled, what is suspect, and how suspects are ranked."""

    # A walker moves about its own width between keyframes. A shorter period costs more and adds little.
    keyframe_period_s: float = 0.3
    # Without timestamps: that of most LiDARs.
    assumed_frame_period_s: float = 0.1
    # A short recording is sampled more densely, because fewer keyframes cannot show a trend.
    min_keyframe_count: int = 10
    # Of a window, which bounds the memory. It must be below 56, because each keyframe is one bit of a mask.
    max_keyframe_count: int = 32
    # A denser frame is subsampled, which bounds the time.
    max_frame_point_count: int = 60_000
    # Consecutive keyframes that share one ground model.
    keyframes_per_ground_model: int = 6
    # A lower point is ground. Noise raises the threshold.
    ground_height_cells: float = 1.0
    ground_height_sigmas: float = 3.0

    # Occupancy is compared in tall voxels, because a LiDAR's rings slide up and down static walls.
    occupancy_voxel_cells: tuple[float, float, float] = (2.0, 2.0, 4.0)
    # A position is transient if no keyframe further away than this has a static point there.
    transient_radius_keyframes: int = 3
    # Samples in adjacent voxels of this size are one object.
    link_distance_cells: float = 2.0
    # A trail's confidence is the variance of its position that time explains, to this power. Static structure
    # that comes into view reaches about 0.5, and an object that travels over 0.9.
    trail_exponent: float = 8
    # A trend over fewer keyframes is often a shadow's edge, so the confidence rises up to this count.
    confident_keyframe_count: int = 8
    # A trail that starts higher than this is in a tree's crown or on a facade, and is discounted.
    max_trail_clearance_cells: float = 8
    elevated_trail_confidence: float = 0.1
    # Keyframes that vote on free space, and how many must see through a position. One vote is often noise.
    reference_count: int = 5
    min_free_vote_count: int = 2
    # A connected object is one suspect from this confidence as a trail, or this fraction of vacated points.
    min_whole_object_evidence: float = 0.25
    # Of points that rays pass through at other times. The rest are foliage, fences and glass.
    vacated_confidence: float = 0.4
    # Of static points in the space that a track sweeps. The rest are obstacles that it passes closely.
    remainder_confidence: float = 0.6

    # A track is stationary if its centre stays within this fraction of its horizontal size.
    max_stationary_travel_ratio: float = 0.5
    # Of a stationary track, which may also be a person who waves.
    stationary_track_confidence: float = 0.3
    # Moving points without a track are stationary if time explains less of their position's variance.
    max_stationary_variance_ratio: float = 0.3
    # Of a track at a cut of the recording, per point in that frame. Its labels are usually right.
    truncated_track_confidence: float = 0.1

    # Points of each frame that are looked up in the keyframes.
    alignment_sample_count: int = 3000
    # A frame is misaligned if its overlap is below this fraction of the median of the surrounding frames.
    min_overlap_ratio: float = 0.75
    overlap_median_radius_frames: int = 10
    # Below this median, frames overlap too little for the test, as in a tripod survey.
    min_median_overlap: float = 0.4

    # A suspect with fewer expected wrong points is not worth a question.
    min_score: float = 10
    # Of review.csv, which also bounds the memory on a long recording.
    max_suspect_count: int = 200
    # The first suspects keep the points around them, within this many radii, for their close-ups.
    close_up_count: int = 20
    context_radius_ratio: float = 1.6
    min_context_radius_cells: float = 20
    max_context_point_count: int = 20_000


DEFAULT_REVIEW_CONFIG = ReviewConfig()

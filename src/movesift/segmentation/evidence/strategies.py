"""The ways to compare a frame with its references: by visibility, by occupancy, or by a motion mask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, override

import numpy as np

from movesift.preprocessing.downsampling import Layer, Samples
from movesift.preprocessing.scan_loader import ScanLoader
from movesift.preprocessing.sensor_profile import SensorMotion, SensorProfile
from movesift.runtime.arrays import Indices, IntArray, Points, Vector
from movesift.segmentation.evidence.config import EvidenceConfig
from movesift.segmentation.evidence.occupancy import build_occupancy_hash, classify_occupancy
from movesift.segmentation.evidence.references import FramePose, ReferenceFrame, render_range_images
from movesift.segmentation.evidence.survey import aggregate_survey_votes, find_thin_samples
from movesift.segmentation.evidence.tolerances import estimate_tolerances
from movesift.segmentation.evidence.visibility import VisibilityTolerance, classify_visibility
from movesift.segmentation.evidence.votes import (
    Evidence,
    Vote,
    Votes,
    aggregate_occupancy_votes,
    aggregate_visibility_votes,
)


class QueryScan(NamedTuple):
    """A frame whose samples are voted on."""

    pose: FramePose
    samples: Samples
    sensor_position: Vector  # In the local frame
    strategy: EvidenceStrategy
    get_reference: Callable[
        [], ReferenceFrame
    ]  # The same frame. It may block, so online visibility avoids it.


class EvidenceStrategy(ABC):
    """How the frames of one sensor vote on each other."""

    def __init__(self, profile: SensorProfile) -> None:
        self.profile = profile

    @abstractmethod
    def build_reference(
        self, scans: ScanLoader, index: int, pose: FramePose, config: EvidenceConfig
    ) -> ReferenceFrame:
        """Convert frame `index` of `scans` into a reference with this `pose`."""

    @abstractmethod
    def gather_evidence(
        self, scan: QueryScan, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> tuple[Indices, Evidence]:
        """Return the indices of the samples that may be moving, and the evidence on those."""

    @abstractmethod
    def revise_evidence(
        self,
        evidence: Evidence,
        pose: FramePose,
        points: Points,
        later_reference: ReferenceFrame,
        config: EvidenceConfig,
    ) -> Evidence:
        """Add a later frame's votes on (S, 3) `points` of the frame at `pose`, or return `evidence`."""


def select_evidence_strategy(profile: SensorProfile, *, has_motion_masks: bool) -> EvidenceStrategy:
    """Return the strategy for a sensor. Ray visibility needs the origin of its rays."""
    if not profile.scan_pattern:
        return OccupancyStrategy(profile)
    if profile.is_survey:
        return SurveyStrategy(profile)
    return MotionMaskStrategy(profile) if has_motion_masks else VisibilityStrategy(profile)


class OccupancyStrategy(EvidenceStrategy):
    """Eq. 2 on the samples that are well above the ground."""

    @override
    def build_reference(
        self, scans: ScanLoader, index: int, pose: FramePose, config: EvidenceConfig
    ) -> ReferenceFrame:
        points = scans.get_samples(index).get_elevated_points()
        return ReferenceFrame(
            pose, occupancy=build_occupancy_hash(points, self.profile.cell_size, config.occupancy)
        )

    @override
    def gather_evidence(
        self, scan: QueryScan, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> tuple[Indices, Evidence]:
        references, frame_offsets = _sort_by_offset(references, scan.pose)
        occupancy = scan.get_reference().occupancy
        votes = np.empty((len(references), len(occupancy.box_hashes)), np.uint8)
        for reference, row in zip(references, votes, strict=True):
            classify_occupancy(reference.occupancy, occupancy, row)
        indices = np.flatnonzero(scan.samples.layers == Layer.ELEVATED.value)
        return indices, aggregate_occupancy_votes(votes, frame_offsets, config.votes)

    @override
    def revise_evidence(
        self,
        evidence: Evidence,
        pose: FramePose,
        points: Points,
        later_reference: ReferenceFrame,
        config: EvidenceConfig,
    ) -> Evidence:
        return evidence  # Only rays show the free space behind a receding object.


class VisibilityStrategy(EvidenceStrategy):
    """Ray visibility, from a range image of each scanner."""

    @override
    def build_reference(
        self, scans: ScanLoader, index: int, pose: FramePose, config: EvidenceConfig
    ) -> ReferenceFrame:
        return ReferenceFrame(pose, range_images=render_range_images(scans, index))

    @override
    def gather_evidence(
        self, scan: QueryScan, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> tuple[Indices, Evidence]:
        is_candidate = scan.samples.layers != Layer.GROUND.value
        ground_indices = np.flatnonzero(~is_candidate)
        stride = len(references) // config.visibility.ground_reference_count + 1
        ground_evidence = self._score_samples(scan, ground_indices, references[::stride], config)
        is_candidate[ground_indices] = ground_evidence.motion_score > 0
        indices = np.flatnonzero(is_candidate)
        return indices, self._score_samples(scan, indices, references, config)

    @override
    def revise_evidence(
        self,
        evidence: Evidence,
        pose: FramePose,
        points: Points,
        later_reference: ReferenceFrame,
        config: EvidenceConfig,
    ) -> Evidence:
        votes = np.vstack([evidence.votes, self._cast_votes(pose, points, [later_reference], config)])
        frame_offsets = np.append(evidence.frame_offsets, later_reference.pose.frame_index - pose.frame_index)
        return self._aggregate_votes(votes, frame_offsets, config)

    def _score_samples(
        self, scan: QueryScan, indices: Indices, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> Evidence:
        references, frame_offsets = _sort_by_offset(references, scan.pose)
        votes = self._cast_votes(scan.pose, scan.samples.points.take(indices, axis=0), references, config)
        return self._aggregate_votes(votes, frame_offsets, config)

    def _cast_votes(
        self, pose: FramePose, points: Points, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> Votes:
        """Assume that a fast rotation does not distort the scans, unless the votes contradict each other."""
        visibility = config.visibility
        is_camera = self.profile.is_dense  # Its rolling shutter distorts every frame.
        tolerances = estimate_tolerances(self.profile, pose, references, visibility, is_distorted=is_camera)
        votes = _vote_by_visibility(points, references, tolerances, config)
        rotation = max(frame.interframe_motion[1] for frame in (pose, *(other.pose for other in references)))
        if is_camera or rotation <= visibility.max_distortion_rotation_rad:
            return votes
        free_count = np.count_nonzero(votes == Vote.FREE.value)
        occupied_count = np.count_nonzero(votes == Vote.OCCUPIED.value)
        if free_count <= visibility.max_contradiction_ratio * (free_count + occupied_count):
            return votes
        tolerances = estimate_tolerances(self.profile, pose, references, visibility)
        return _vote_by_visibility(points, references, tolerances, config)

    def _aggregate_votes(self, votes: Votes, frame_offsets: IntArray, config: EvidenceConfig) -> Evidence:
        is_travelling = self.profile.sensor_motion == SensorMotion.TRAVELLING
        return aggregate_visibility_votes(
            votes, frame_offsets, config.votes, is_dense=self.profile.is_dense, is_travelling=is_travelling
        )


class MotionMaskStrategy(VisibilityStrategy):
    """Scores from the masks of the rigid-body tracker, and votes by visibility, for a moving camera.

    The camera's poses are too inaccurate for its fine rays, while the tracker registers each pair of frames
    and uses colour.
    """

    @override
    def gather_evidence(
        self, scan: QueryScan, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> tuple[Indices, Evidence]:
        layers = scan.samples.layers
        indices = np.flatnonzero(layers != Layer.GROUND.value)
        is_masked = layers[indices] == Layer.MASKED.value
        motion_score = is_masked.astype(np.float32)
        return indices, self._score_samples(scan, indices, references, config)._replace(
            motion_score=motion_score,
            static_score=1 - motion_score,
            absence_score=np.zeros_like(motion_score),
            is_intermittent=is_masked,
        )


class SurveyStrategy(VisibilityStrategy):
    """Ray visibility between tripod stations, whose scans are not distorted by the motion between them."""

    @override
    def build_reference(
        self, scans: ScanLoader, index: int, pose: FramePose, config: EvidenceConfig
    ) -> ReferenceFrame:
        points = scans.get_samples(index).get_elevated_points()
        occupancy = build_occupancy_hash(points, self.profile.cell_size, config.survey.occupancy)
        return ReferenceFrame(pose, render_range_images(scans, index), occupancy)

    @override
    def _score_samples(
        self, scan: QueryScan, indices: Indices, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> Evidence:
        references, frame_offsets = _sort_by_offset(references, scan.pose)
        points = scan.samples.points.take(indices, axis=0)
        votes = self._cast_votes(scan.pose, points, references, config)
        is_thin = find_thin_samples(
            points,
            scan.sensor_position,
            scan.get_reference().range_images,
            self.profile.cell_size,
            config.survey,
            config.visibility,
        )
        votes[(votes >= Vote.UNMATCHED.value) & is_thin] = Vote.UNOBSERVED.value
        return self._aggregate_votes(votes, frame_offsets, config)

    @override
    def _cast_votes(
        self, pose: FramePose, points: Points, references: Sequence[ReferenceFrame], config: EvidenceConfig
    ) -> Votes:
        cell_size, survey = self.profile.cell_size, config.survey
        tolerance = VisibilityTolerance(
            survey.range_tolerance_cells * cell_size, survey.lateral_tolerance_cells * cell_size
        )
        votes = _vote_by_visibility(points, references, [tolerance] * len(references), config)
        occupancy = build_occupancy_hash(points, cell_size, survey.occupancy)
        box_votes = np.empty(len(points), np.uint8)
        for reference, row in zip(references, votes, strict=True):
            classify_occupancy(reference.occupancy, occupancy, box_votes)
            row[(row >= Vote.UNMATCHED.value) & (box_votes == Vote.OCCUPIED.value)] = Vote.OCCUPIED.value
        return votes

    @override
    def _aggregate_votes(self, votes: Votes, frame_offsets: IntArray, config: EvidenceConfig) -> Evidence:
        return aggregate_survey_votes(votes, frame_offsets, config.survey)


def _vote_by_visibility(
    points: Points,
    references: Sequence[ReferenceFrame],
    tolerances: Sequence[VisibilityTolerance],
    config: EvidenceConfig,
) -> Votes:
    votes = np.zeros((len(references), len(points)), np.uint8)
    for reference, tolerance, row in zip(references, tolerances, votes, strict=True):
        classify_visibility(reference.range_images, points, tolerance, row, config.visibility)
    return votes


def _sort_by_offset(
    references: Sequence[ReferenceFrame], pose: FramePose
) -> tuple[list[ReferenceFrame], IntArray]:
    """Return the references with the nearest in time first, and their (R,) offsets in frames."""
    ordered = sorted(references, key=lambda reference: abs(reference.pose.frame_index - pose.frame_index))
    return ordered, np.array([reference.pose.frame_index - pose.frame_index for reference in ordered], int)

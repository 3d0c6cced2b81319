"""The step of sequential EM that starts or resumes tracks in regions that no motion explains.

Tracks of seeded bodies start in `named_bodies`, and those of stored models in `SequentialEm.add_model`.
"""

import math
from collections.abc import Sequence

from movesift.geometry.poses import invert_pose, transform_points
from movesift.rigid.labelling.frame_history import FrameState
from movesift.rigid.surfel_labelling import label_surfels, select_registered_frames
from movesift.rigid.tracks.labelling_problem import LabellingProblem
from movesift.rigid.tracks.non_rigid_parts import NonRigidPart, create_part, follow_parts
from movesift.rigid.tracks.proposals import SeedRegion, find_seed_regions, propose_track
from movesift.rigid.tracks.reidentification import relocalise_in_region, select_lost_bodies
from movesift.rigid.tracks.retry_schedule import (
    Attempt,
    add_failure,
    charge_budget,
    is_delayed,
    refill_budget,
)
from movesift.rigid.tracks.track_classification import TrackClass
from movesift.rigid.tracks.track_manager import TrackManager


class TrackInitiator:
    """Tries the largest unexplained regions, and delays those that have recently failed."""

    def __init__(self, manager: TrackManager) -> None:
        self._manager = manager
        self._config = manager.config.retries
        self._failed_attempts: tuple[Attempt, ...] = ()
        self._budget = self._config.max_burst_count
        self._non_rigid_parts: list[NonRigidPart] = []
        self._last_retirement_index = -math.inf
        self._last_proposal_index = -math.inf

    def initiate_tracks(self, problem: LabellingProblem) -> LabellingProblem:
        """Explain each region as a lost body, or else as a new one. Return the relabelled problem."""
        if not problem.reference_frames or not (self._manager.is_forward_pass or self._manager.body_tracks):
            return problem
        manager, config, frame_index = self._manager, self._config, problem.frame.index
        earlier_frames = select_registered_frames(problem)
        self._budget = refill_budget(self._budget, config)
        self._non_rigid_parts, is_non_rigid = follow_parts(problem, self._non_rigid_parts)
        for _ in range(1 if len(earlier_frames) > 1 else config.max_initial_attempt_count):
            can_propose = self._can_propose(problem, len(earlier_frames))
            if not can_propose and not select_lost_bodies(problem, manager.body_tracks):
                break
            regions = find_seed_regions(problem, is_non_rigid, self._get_max_radius(problem))
            if (region := next(filter(self._is_untried, regions), None)) is None:
                break
            if relocalisation := relocalise_in_region(problem, region.surfel_mask, manager.body_tracks):
                manager.commit_relocalisation(relocalisation)
                problem = label_surfels(manager, problem)
                if relocalisation.track.track_id in problem.get_labelled_track_ids():
                    continue
            elif can_propose:
                region_px = float(problem.surfels.pixel_counts @ region.surfel_mask)
                self._budget = charge_budget(self._budget, region_px, config)
                self._last_proposal_index = frame_index
                if proposal := propose_track(problem, region, manager.next_track_id, earlier_frames):
                    manager.commit_proposal(proposal)
                    problem = proposal.problem
                    continue
            elif manager.is_forward_pass:
                break
            self._failed_attempts = add_failure(self._describe_attempt(region), self._failed_attempts, config)
        return problem

    def retire_non_rigid_tracks(self, frames: Sequence[FrameState]) -> None:
        """Replace each non-rigid track by a part, and make its pixels in `frames` outliers."""
        manager = self._manager
        for track in manager.body_tracks:
            if track.track_class is TrackClass.NON_RIGID:
                self._non_rigid_parts.append(create_part(track, manager.clock.frame_index))
                manager.retire_track(track, frames)
                self._last_retirement_index = manager.clock.frame_index
            elif track.track_class is TrackClass.REJECTED and track.is_from_outliers:
                manager.retire_track(track, frames)

    def clear_failed_attempts(self) -> None:
        """Allow every position again, at once, because the world's motion has changed."""
        self._failed_attempts, self._budget = (), self._config.max_burst_count

    def _can_propose(self, problem: LabellingProblem, earlier_frame_count: int) -> bool:
        undecided_count = sum(track.track_class is not TrackClass.RIGID_BODY for track in problem.body_tracks)
        has_capacity = len(problem.body_tracks) < problem.config.lifecycle.max_active_track_count
        is_affordable = self._budget >= 1 and undecided_count < self._config.max_undecided_track_count
        return (
            self._manager.is_forward_pass
            and has_capacity
            and (earlier_frame_count == 1 or (earlier_frame_count > 1 and is_affordable))
        )

    def _get_max_radius(self, problem: LabellingProblem) -> float:
        """Return the RMS radius of the largest mover that may be tested in this frame, in metres."""
        config, index = self._config, problem.frame.index
        is_busy = (
            index
            < max(self._last_proposal_index, self._last_retirement_index) + config.person_interval_frames
        )
        has_people = index < self._last_retirement_index + config.person_memory_frames
        return config.person_radius_m if has_people and is_busy else math.inf

    def _is_untried(self, region: SeedRegion) -> bool:
        return not is_delayed(self._describe_attempt(region), self._failed_attempts, self._config)

    def _describe_attempt(self, region: SeedRegion) -> Attempt:
        world_from_camera = invert_pose(self._manager.world_track.camera_from_body)
        position = transform_points(world_from_camera, region.position[None])[0]
        return Attempt(self._manager.clock.frame_index, position, region.position[2], region.unexplained_px)

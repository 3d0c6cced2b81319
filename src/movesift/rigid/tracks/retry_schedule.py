"""Limiting proposals, so that a non-rigid mover does not use up each frame's time."""

import math
from typing import NamedTuple

from movesift.rigid.tracks.lifecycle_config import RetryConfig
from movesift.runtime.arrays import Vector


class Attempt(NamedTuple):
    """A region that is tried as a new track."""

    frame_index: int
    world_position: Vector  # (3,) metres
    depth: float  # Metres from the camera
    unexplained_px: float
    delay_frames: int = 0  # After its failure, before it is tried again


def refill_budget(budget: float, config: RetryConfig) -> float:
    """Return the number of proposals that may be made one frame later. This is a token bucket."""
    return min(budget + 1 / config.sustained_interval_frames, config.max_burst_count)


def charge_budget(budget: float, region_px: float, config: RetryConfig) -> float:
    """Return the budget after a proposal. One for a small region takes less time, and costs less."""
    return max(budget - min(max(region_px / config.full_cost_px, config.min_cost), 1), 0)


def is_delayed(attempt: Attempt, failures: tuple[Attempt, ...], config: RetryConfig) -> bool:
    """Whether `attempt` must wait, because it would repeat one of `failures`."""
    similar = _select_similar(attempt, failures, config)
    return any(attempt.frame_index < each.frame_index + each.delay_frames for each in similar)


def add_failure(attempt: Attempt, failures: tuple[Attempt, ...], config: RetryConfig) -> tuple[Attempt, ...]:
    """Return the recent `failures`, and `attempt`. Each repetition doubles the delay."""
    oldest_index = attempt.frame_index - 2 * config.max_delay_frames
    recent = tuple(each for each in failures if each.frame_index > oldest_index)
    delays = [2 * each.delay_frames for each in _select_similar(attempt, recent, config)]
    delay = min(max(delays, default=config.initial_delay_frames), config.max_delay_frames)
    return (*recent, attempt._replace(delay_frames=delay))


def _select_similar(attempt: Attempt, failures: tuple[Attempt, ...], config: RetryConfig) -> list[Attempt]:
    """Return the `failures` at the same position, unless `attempt` has much more evidence of motion."""
    return [
        each
        for each in failures
        if math.dist(attempt.world_position, each.world_position)
        <= config.failure_radius_per_depth * attempt.depth
        and attempt.unexplained_px < config.new_evidence_factor * each.unexplained_px
    ]

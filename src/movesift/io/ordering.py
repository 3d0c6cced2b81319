"""Timestamps: the order of frames, and the synchronisation of two streams."""

from dataclasses import replace

import numpy as np

from movesift.core.recording import Recording
from movesift.geometry.poses import compute_path_length
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import Times
from movesift.runtime.errors import MovesiftError


def sort_frames_by_time(recording: Recording, source: object) -> Recording:
    """Return `recording` with strictly increasing times. Without `recording.repair`, only validate them."""
    times = recording.times
    if (np.diff(times) > 0).all() or not recording.repair or not np.isfinite(times).all():
        return recording.with_times(times, source) if recording.has_timestamps else recording
    unique_count = len(np.unique(times))
    if 2 * unique_count < len(times) or not np.ptp(times):
        raise MovesiftError(
            f"{source}: duplicate timestamps: {len(times)} frames have only {unique_count} distinct. "
            "Pass the frame rate with --rate instead."
        )
    return _interpolate_duplicate_times(_reorder_frames(recording, source))


def match_nearest_times(
    times: Times, candidate_times: Times, max_offset_s: float, stream_names: str
) -> list[int | None]:
    """Return for each of `times` the index of the nearest candidate, or None if it is too far.

    Args:
        stream_names: The file and the two streams, for the error that is raised if few times match.
    """
    order = np.argsort(candidate_times, kind="stable")
    midpoints = (candidate_times[order][1:] + candidate_times[order][:-1]) / 2
    nearest = order[np.searchsorted(midpoints, times)]
    is_matched = np.abs(candidate_times[nearest] - times) <= max_offset_s
    if is_matched.mean() < CONFIG.min_matched_fraction:
        raise MovesiftError(
            f"{stream_names} cannot be paired: only {is_matched.sum()} of {len(times)} timestamps match "
            f"within {max_offset_s:.3g} s. Synchronise their clocks, or use only one of them."
        )
    return [index if matched else None for index, matched in zip(nearest.tolist(), is_matched, strict=True)]


def match_colour_frames(depth_times: Times, colour_times: Times, source: object) -> list[int | None]:
    """Return for each depth image the index of the nearest colour image, or None if none is near."""
    period_s = float(np.median(np.diff(np.sort(depth_times)))) if len(depth_times) > 1 else np.inf
    max_offset_s = max(
        CONFIG.min_colour_offset_s, min(CONFIG.colour_offset_periods * period_s, CONFIG.max_colour_offset_s)
    )
    return match_nearest_times(depth_times, colour_times, max_offset_s, f"{source}: depth and colour")


def _reorder_frames(recording: Recording, source: object) -> Recording:
    is_backward_step = np.diff(recording.times) < 0
    if not is_backward_step.any():
        return recording
    first_name = recording.names[int(is_backward_step.argmax()) + 1]
    sorted_recording = recording.select_frames(np.argsort(recording.times, kind="stable"))
    given_length_m = compute_path_length(recording.get_poses_or_identity())
    sorted_length_m = compute_path_length(sorted_recording.get_poses_or_identity())
    if sorted_length_m > CONFIG.max_sorted_path_ratio * given_length_m:
        raise MovesiftError(
            f"{source}: frame {first_name} is earlier than the previous frame, but its pose continues "
            "the trajectory. Correct the timestamps, or pass --rate."
        )
    return sorted_recording.with_note(
        f"Frames were out of timestamp order, and have been sorted. The first is {first_name}."
    )


def _interpolate_duplicate_times(recording: Recording) -> Recording:
    times = recording.times
    is_duplicate = np.diff(times, prepend=-np.inf) == 0
    if not is_duplicate.any():
        return recording
    unique_indices = np.flatnonzero(~is_duplicate)
    end_time = times[-1] + np.median(np.diff(times[unique_indices]))
    times = np.interp(
        np.arange(len(times)), [*unique_indices, len(times)], [*times[unique_indices], end_time]
    )
    return replace(recording, times=times).with_note(
        f"Frames with a duplicate timestamp: {is_duplicate.sum()}. The first is "
        f"{recording.names[int(is_duplicate.argmax())]}. Their timestamps have been interpolated."
    )

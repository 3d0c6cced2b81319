"""Choosing a bounded number of frames that represent a body's motion."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from movesift.core.frame import STATIC_BODY_ID
from movesift.rigid.config import FrameSelectionConfig
from movesift.rigid.tracker import TrackingResult
from movesift.runtime.arrays import BodyId, Indices, Poses


def find_constrained_frames(
    frames: Sequence[TrackingResult], body_id: BodyId, config: FrameSelectionConfig
) -> Indices:
    """Return the frames that measure the pose of a body, or of the camera for `STATIC_BODY_ID`.

    A frame is left out if it has more degenerate directions than the body's shape explains.
    """
    indices = [
        index
        for index, frame in enumerate(frames)
        if not frame.dropped and (not frame.lost if body_id == STATIC_BODY_ID else body_id in frame.bodies)
    ]
    if not indices:
        return np.empty(0, int)
    degenerate_counts = np.array([len(frames[index].unfixed.get(body_id, ())) for index in indices])
    symmetry_count = np.quantile(degenerate_counts, config.symmetry_quantile, method="lower")
    return np.array(indices)[degenerate_counts <= max(symmetry_count, config.min_symmetry_count)]


def select_spread_poses(poses: Poses, max_count: int, config: FrameSelectionConfig) -> Indices:
    """Return the indices of at most `max_count` of (N, 4, 4) poses, spread over both motion and time.

    Spikes, which are far from the running median, are left out.
    """
    if len(poses) < 2:
        return np.arange(len(poses))
    features = (poses[:, :3] * np.r_[[config.lever_arm_m] * 3, 1]).reshape(len(poses), -1)
    padded = np.pad(features, [(config.median_radius_frames,) * 2, (0, 0)], mode="edge")
    medians = np.median(sliding_window_view(padded, 2 * config.median_radius_frames + 1, axis=0), axis=2)
    steps = np.linalg.norm(np.diff(medians, axis=0), axis=1)
    rms_step = np.sqrt(np.mean(steps**2))
    is_spike = (
        np.linalg.norm(features - medians, axis=1) > config.min_spike_steps * rms_step + config.min_spike_m
    )
    indices = np.flatnonzero(~is_spike)
    if len(indices) <= max_count:
        return indices
    # Steps far below the RMS are the jitter of a body at rest, which would add up over a long pause.
    steps = np.maximum(steps - config.jitter_fraction * rms_step, 0) + 1e-12
    progress = np.cumsum([0, *(steps + config.time_weight * steps.mean())])[indices]
    positions = np.interp(np.linspace(0, progress[-1], max_count), progress, np.arange(len(indices)))
    return indices[np.unique(positions.round().astype(int))]

"""`describe`: the properties of an input, and the problems that validation finds in it."""

from dataclasses import replace
from typing import Any

import numpy as np

from movesift.core.fields import split_columns
from movesift.core.frame import Frame
from movesift.core.recording import TOO_FEW_FRAMES_MESSAGE, Recording
from movesift.geometry.poses import compute_path_length
from movesift.io.frame_cache import cache_decoded_frames
from movesift.runtime.errors import MovesiftError
from movesift.runtime.executors import ProgressCallback, open_worker_pool
from movesift.validation.frames import validate_frames
from movesift.validation.pipeline import validate_recording
from movesift.validation.units import find_median_depth, get_depth_scale


def describe(recording: Recording, *, progress: ProgressCallback | None = None) -> dict[str, Any]:
    """Read and validate every frame, and return the content of `movesift info --json`.

    Its key `error` is the message with which a run would fail, or None.
    """
    if not len(recording):
        raise MovesiftError(f"{recording.path or 'describe'}: no frames. Check --frames.")
    recording = cache_decoded_frames(recording)
    first_frame = recording.without_conversions()[0]
    error_message = None
    try:
        with open_worker_pool(None, progress) as workers:
            recording = validate_recording(recording, workers)
            if first_frame.depth is not None:  # To save time, a run leaves this check to the tracker.
                recording = replace(recording, notes=validate_frames(recording, workers).notes)
    except MovesiftError as error:
        error_message = str(error)
    return {
        "input": recording.source.kind,
        "frames": len(recording),
        **_describe_first_frame(first_frame),
        **_describe_trajectory(recording),
        **_describe_images(recording, first_frame),
        "selections": list(recording.source.selections),
        "warnings": [*recording.notes, *([TOO_FEW_FRAMES_MESSAGE] if len(recording) < 2 else [])],
        "error": error_message,
    }


def _describe_first_frame(frame: Frame) -> dict[str, Any]:
    is_finite = np.isfinite(frame.points).all(axis=1) if frame.depth is None else frame.depth.ravel() > 0
    points = frame.points[is_finite]
    bounds = [points.min(axis=0).tolist(), points.max(axis=0).tolist()] if len(points) else None
    return {
        "first_frame": frame.name,
        "first_frame_points": len(frame.points),
        "first_frame_finite_points": len(points),
        "first_frame_bounds": bounds,
        "fields": None if frame.fields is None else list(split_columns(frame.fields)),
    }


def _describe_trajectory(recording: Recording) -> dict[str, Any]:
    times, poses = recording.times, recording.poses
    return {
        "seconds": float(np.ptp(times)) if recording.has_timestamps else None,
        "rate": float(1 / np.median(np.diff(times))) if recording.has_timestamps and len(times) > 1 else None,
        "poses": None if poses is None else recording.source.pose_description,
        "path_length": None if poses is None else compute_path_length(poses),
        "points_in": "world" if recording.is_stored_in_world_frame else "sensor",
    }


def _describe_images(recording: Recording, frame: Frame) -> dict[str, Any]:
    if frame.depth is None or frame.intrinsics is None:
        return {}
    return {
        "image_size": frame.depth.shape[::-1],
        "intrinsics": list(frame.intrinsics),
        "depth_scale": get_depth_scale(recording),
        "median_depth": find_median_depth(recording),
        "colour": frame.colour is not None,
    }

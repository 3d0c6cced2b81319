"""Metrics for rigid bodies: their masks, their poses, and the camera trajectory."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from movesift.core.frame import NON_RIGID_ID, STATIC_BODY_ID
from movesift.geometry.poses import compute_rotation_angle
from movesift.io.images import get_image_size, read_mask
from movesift.io.listing import sort_paths_naturally
from movesift.io.pose_files import read_trajectory
from movesift.metrics.config import DEFAULT_METRICS_CONFIG, MetricsConfig
from movesift.metrics.rounding import round_scores
from movesift.runtime.arrays import BodyId, BoolArray, FloatArray, IntArray, Poses, Times
from movesift.runtime.errors import MovesiftError


class _SampledTrajectory(NamedTuple):
    poses: Poses  # (F, 4, 4) the nearest in time to each frame
    is_valid: BoolArray  # (F,) whether that pose is within `max_time_offset_s`


class _Confusion(NamedTuple):
    pixel_counts: FloatArray  # (frames, true IDs, predicted IDs)
    true_ids: IntArray  # Sorted. The first is STATIC_BODY_ID.
    predicted_ids: IntArray  # Sorted

    @property
    def is_predicted_body(self) -> BoolArray:
        """Whether each of `predicted_ids` is a moving rigid body."""
        return (self.predicted_ids > STATIC_BODY_ID) & (self.predicted_ids != NON_RIGID_ID)


def score_bodies(
    result: Path, truth: Path, config: MetricsConfig = DEFAULT_METRICS_CONFIG
) -> dict[str, float]:
    """Score the `masks/` and `trajectories/` of a result. Ground-truth masks are named by their timestamps.

    Returns:
        `bodies`, the number found; the metrics of `score_camera_trajectory`; `segment_accuracy`, the mean
        IoU of the true segments; `count_error`, the mean error in the number of visible bodies; and for the
        worst body, if there is any, the median `body_error_m` and `body_error_rad`, and `body_error_m_p90`.
    """
    mask_files = sort_paths_naturally(list(truth.glob("masks/*.png")))
    warm_up = config.warm_up_frame_count
    if len(mask_files) <= warm_up or not all(file.stem.replace(".", "", 1).isdigit() for file in mask_files):
        raise MovesiftError(
            f"{truth}: found {len(mask_files)} masks. Expected over {warm_up}, named masks/TIMESTAMP.png, "
            f"because the first {warm_up} are not scored."
        )
    times = np.array([float(file.stem) for file in mask_files])
    camera_scores = score_camera_trajectory(result, truth, times, config)

    confusion = _count_confusion(result, mask_files[warm_up:])
    assignment = _assign_bodies(confusion)
    is_visible = confusion.pixel_counts.sum(axis=2) >= config.min_body_pixel_count  # (frames, true IDs)
    pose_errors = []
    for row, true_id in enumerate(confusion.true_ids):
        has_true_poses = (truth / "trajectories" / f"body_{true_id}.txt").exists()
        if has_true_poses and true_id != STATIC_BODY_ID and is_visible[:, row].any():
            predicted_id = confusion.predicted_ids[assignment[row]] if row in assignment else None
            errors = _compute_pose_errors(result, predicted_id, truth, true_id, times[warm_up:], config)
            pose_errors.append(errors[is_visible[:, row]])
    return round_scores(
        {"bodies": len(list(result.glob("trajectories/body_*.txt")))}
        | camera_scores
        | _score_masks(confusion, assignment, is_visible, config)
        | _summarise_pose_errors(pose_errors)
    )


def score_camera_trajectory(
    result: Path, truth: Path, times: Times, config: MetricsConfig = DEFAULT_METRICS_CONFIG
) -> dict[str, float]:
    """Score `trajectories/camera.txt` at (F,) `times`, in seconds.

    Returns:
        `camera_ate_m`, the RMS absolute trajectory error after rigid alignment, and `camera_error_rad`, the
        median error of the rotation since the first frame.
    """
    predicted = _sample_trajectory(result, "camera", times, config)
    true = _sample_trajectory(truth, "camera", times, config)
    if not predicted.is_valid.all():
        raise MovesiftError(
            f"{result}: no camera pose at time {times[predicted.is_valid.argmin()]:.6f}. "
            "Process all frames, with the timestamps of the ground truth."
        )
    predicted_poses = predicted.poses[true.is_valid]
    true_poses = true.poses[true.is_valid]
    rotation_errors = compute_rotation_angle(
        np.linalg.inv(predicted_poses[0]) @ predicted_poses, np.linalg.inv(true_poses[0]) @ true_poses
    )
    return {
        "camera_ate_m": _compute_ate(predicted_poses[:, :3, 3], true_poses[:, :3, 3]),
        "camera_error_rad": float(np.median(rotation_errors)),
    }


def _sample_trajectory(directory: Path, name: str, times: Times, config: MetricsConfig) -> _SampledTrajectory:
    path = directory / "trajectories" / f"{name}.txt"
    poses, pose_times = read_trajectory(path)
    if pose_times is None:
        raise MovesiftError(f"{path}: the poses have no timestamps. Write them in the TUM format.")
    nearest = np.searchsorted((pose_times[1:] + pose_times[:-1]) / 2, times)
    return _SampledTrajectory(poses[nearest], np.abs(pose_times[nearest] - times) < config.max_time_offset_s)


def _compute_ate(predicted_positions: FloatArray, true_positions: FloatArray) -> float:
    """Return the RMS distance in metres between (F, 3) positions, after Kabsch alignment."""
    predicted = predicted_positions - predicted_positions.mean(axis=0)
    true = true_positions - true_positions.mean(axis=0)
    u, _, vt = np.linalg.svd(predicted.T @ true)
    u[:, 2] *= np.linalg.det(u @ vt)  # Excludes a reflection.
    return np.linalg.norm(predicted @ u @ vt - true) / np.sqrt(len(predicted))


def _count_confusion(result: Path, truth_files: list[Path]) -> _Confusion:
    """Pixels that the ground truth leaves unlabelled or marks as non-rigid are not counted."""
    histograms = []
    for truth_file in truth_files:
        result_file = result / "masks" / truth_file.name
        true, predicted = read_mask(truth_file), read_mask(result_file)
        if true.shape != predicted.shape:
            raise MovesiftError(
                f"{result_file}: the mask is {get_image_size(predicted)}, but the ground truth is "
                f"{get_image_size(true)}. Check that both belong to the same input."
            )
        is_scored = (true > 0) & (true != NON_RIGID_ID)
        pair_codes = true[is_scored].astype(np.uint32) << 16 | predicted[is_scored]
        histograms.append(np.unique(pair_codes, return_counts=True))
    all_codes = np.concatenate([codes for codes, _ in histograms])
    true_ids = np.union1d(all_codes >> 16, [STATIC_BODY_ID])
    predicted_ids = np.union1d(all_codes & 0xFFFF, [STATIC_BODY_ID])
    pixel_counts = np.zeros((len(truth_files), len(true_ids), len(predicted_ids)))
    for matrix, (codes, counts) in zip(pixel_counts, histograms, strict=True):
        matrix[np.searchsorted(true_ids, codes >> 16), np.searchsorted(predicted_ids, codes & 0xFFFF)] = (
            counts
        )
    return _Confusion(pixel_counts, true_ids, predicted_ids)


def _compute_iou(intersections: FloatArray) -> FloatArray:
    """Return the IoU of every pair, from (..., true IDs, predicted IDs) pixel counts."""
    true_areas = intersections.sum(axis=-1)[..., None]
    predicted_areas = intersections.sum(axis=-2)[..., None, :]
    return intersections / np.maximum(true_areas + predicted_areas - intersections, 1)


def _assign_bodies(confusion: _Confusion) -> dict[int, int]:
    """Map rows to columns one to one, maximising the IoU over all frames. Static is mapped to static."""
    is_true_body = confusion.true_ids > STATIC_BODY_ID
    iou = (
        _compute_iou(confusion.pixel_counts.sum(axis=0)) * confusion.is_predicted_body * is_true_body[:, None]
    )
    pairs = zip(*linear_sum_assignment(iou, maximize=True), strict=True)
    static_column = int(np.searchsorted(confusion.predicted_ids, STATIC_BODY_ID))
    return {row: column for row, column in pairs if iou[row, column]} | {0: static_column}


def _score_masks(
    confusion: _Confusion, assignment: dict[int, int], is_visible: BoolArray, config: MetricsConfig
) -> dict[str, float]:
    iou = _compute_iou(confusion.pixel_counts)
    iou_sum = sum(iou[is_visible[:, row], row, column].sum() for row, column in assignment.items())
    predicted_areas = confusion.pixel_counts.sum(axis=1)[:, confusion.is_predicted_body]
    predicted_body_counts = (predicted_areas >= config.min_body_pixel_count).sum(axis=1)
    true_body_counts = is_visible[:, 1:].sum(axis=1)
    return {
        "segment_accuracy": float(iou_sum / is_visible.sum()),
        "count_error": np.abs(predicted_body_counts - true_body_counts).mean(),
    }


def _compute_pose_errors(
    result: Path,
    predicted_id: BodyId | None,
    truth: Path,
    true_id: BodyId,
    times: Times,
    config: MetricsConfig,
) -> FloatArray:
    """Return (F, 2) errors of camera_from_body, in metres and radians."""
    if predicted_id is None:
        return np.full((len(times), 2), config.missing_pose_error)
    predicted, is_valid = _sample_camera_from_body(result, predicted_id, times, config)
    true, _ = _sample_camera_from_body(truth, true_id, times, config)
    first = is_valid.argmax()  # A body's coordinate frame is arbitrary, so both are aligned here.
    predicted = predicted @ np.linalg.inv(predicted[first]) @ true[first]
    translation_errors = np.linalg.norm(predicted[:, :3, 3] - true[:, :3, 3], axis=1)
    errors = np.column_stack([translation_errors, compute_rotation_angle(predicted, true)])
    return np.where(is_valid[:, None], errors, config.missing_pose_error)


def _sample_camera_from_body(
    directory: Path, body_id: BodyId, times: Times, config: MetricsConfig
) -> _SampledTrajectory:
    world_from_body, is_valid = _sample_trajectory(directory, f"body_{body_id}", times, config)
    world_from_camera, _ = _sample_trajectory(directory, "camera", times, config)
    return _SampledTrajectory(np.linalg.inv(world_from_camera) @ world_from_body, is_valid)


def _summarise_pose_errors(errors_by_body: list[FloatArray]) -> dict[str, float]:
    if not errors_by_body:
        return {}
    error_m, error_rad = np.max([np.median(errors, axis=0) for errors in errors_by_body], axis=0)
    return {
        "body_error_m": error_m,
        "body_error_rad": error_rad,
        "body_error_m_p90": max(np.quantile(errors[:, 0], 0.9) for errors in errors_by_body),
    }

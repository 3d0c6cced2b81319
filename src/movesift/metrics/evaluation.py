"""Selecting the metrics for a result directory."""

from pathlib import Path

from movesift.metrics.config import DEFAULT_METRICS_CONFIG, MetricsConfig
from movesift.metrics.label_files import score_label_files
from movesift.metrics.objects import OmissionCallback, ignore_omission
from movesift.metrics.points import score_mask_files
from movesift.runtime.errors import MovesiftError
from movesift.storage.result_reader import ResultReader, is_result_directory


def score_result(
    result: Path,
    truth: Path,
    config: MetricsConfig = DEFAULT_METRICS_CONFIG,
    *,
    input_path: Path | None = None,
    report_omission: OmissionCallback = ignore_omission,
) -> dict[str, float]:
    """Return rigid-body metrics if both directories have masks and camera poses, else per-point metrics.

    Label files also get the object scores. `input_path` and `report_omission` are for `score_label_files`.
    A result that movesift wrote is validated against its manifest. One from another program has none.
    """
    if not result.is_dir():
        raise MovesiftError(f"{result}: no such directory. Pass a result directory.")
    if not is_result_directory(result):
        return _score_files(result, truth, input_path, config, report_omission)
    reader = ResultReader(result)
    reader.verify_checksums()
    scores = _score_files(result, truth, input_path, config, report_omission)
    reader.refresh()  # Raises if the result was replaced meanwhile.
    return scores


def _score_files(
    result: Path,
    truth: Path,
    input_path: Path | None,
    config: MetricsConfig,
    report_omission: OmissionCallback,
) -> dict[str, float]:
    is_segment_result = (result / "tracks.csv").exists()
    if _has_body_files(result) and _has_body_files(truth) and not is_segment_result:
        from movesift.metrics.bodies import score_bodies

        return score_bodies(result, truth, config)
    if any(truth.glob("labels/*.label")):
        return score_label_files(result, truth, input_path, config, report_omission)
    return score_mask_files(result, truth)


def _has_body_files(directory: Path) -> bool:
    return (directory / "masks").exists() and (directory / "trajectories" / "camera.txt").exists()

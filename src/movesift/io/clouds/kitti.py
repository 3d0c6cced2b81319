"""KITTI scans and calibration, and SemanticKITTI labels."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from movesift.core.fields import XYZ, require_point_count
from movesift.core.frame_content import Cloud
from movesift.geometry.poses import validate_poses
from movesift.io.clouds.rows import Columns
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.io.tables import parse_table, read_lines
from movesift.runtime.arrays import AnyArray, IntArray, Points, Pose, Records
from movesift.runtime.errors import MovesiftError

_VALUE_BYTES = 4  # float32 in a scan, uint32 in a label file
_COLUMN_NAMES = (*XYZ, "intensity", "column_5", "column_6", "column_7")
_STANDARD_WIDTH = 4
_CANDIDATE_WIDTHS = (_STANDARD_WIDTH, 3, 5, 6, 7)  # The most likely first
_BLOCK_LENGTH = math.lcm(*_CANDIDATE_WIDTHS)  # This many values are whole rows of every width.
_PROBE_BYTES = 4 * _BLOCK_LENGTH * _VALUE_BYTES
_TR_PREFIX = re.compile(r"[\s\"]*tr\b[\s\":=,;|]*?(?=\"?[-+.\d]|$)", re.IGNORECASE)


class KittiWriter:
    """Writes the input's columns only, because the format cannot declare others."""

    suffix = ".bin"

    def write(self, path: Path, fields: Records, added: Columns) -> None:
        _write_raw(path, fields)


def read_scan(path: Path) -> Cloud:
    """Read float32 rows of x, y, z and intensity. Some data sets have from 3 to 7 columns instead."""
    require_point_count(path.stat().st_size // (_STANDARD_WIDTH * _VALUE_BYTES), path)
    content = _read_raw(path)
    width = _infer_width(content[:_PROBE_BYTES].tobytes())
    rows = _view_as_rows(content, "<f4", width, path, "points")
    dtype = np.dtype([(name, "<f4") for name in _COLUMN_NAMES[:width]])
    return Cloud(rows[:, :3], fields=rows.view(dtype)[:, 0], writer=KittiWriter())


def write_scan(path: Path, points: Points) -> None:
    """Write (N, 3) points with an intensity of zero."""
    _write_raw(path, np.pad(points, ((0, 0), (0, 1))).astype("<f4"))


def read_labels(path: Path) -> NDArray[np.uint32]:
    """Return the (N,) labels of a .label file: the class in the low 16 bits, the instance in the high."""
    return _view_as_rows(_read_raw(path), "<u4", 1, path, "labels")[:, 0]


def write_labels(directory: Path, names: Iterable[str], labels: Iterable[IntArray]) -> None:
    """Create `directory`, and write each frame's (N,) uint32 labels to it as NAME.label."""
    directory.mkdir(parents=True)
    for name, frame_labels in zip(names, labels, strict=True):
        write_frame_labels(directory, name, frame_labels)


def write_frame_labels(directory: Path, name: str, labels: IntArray) -> None:
    """Write one frame's (N,) uint32 labels to `directory` as NAME.label."""
    _write_raw(directory / f"{name}.label", labels)


def read_camera_from_lidar(path: Path) -> Pose | None:
    """Return the (4, 4) transform on the `Tr` line of a calib.txt, or None if it has no such line."""
    prefixes = [_TR_PREFIX.match(line) for line in read_lines(path)]
    if not any(prefixes):
        return None
    # Other lines are blanked, not dropped, so that errors give the right line number.
    lines = [prefix.string[prefix.end() :] if prefix else "" for prefix in prefixes]
    rows = parse_table(lines, path, (12, 16), "12 numbers after 'Tr:'").values
    if (rows != rows[0]).any():
        raise MovesiftError(f"{path}: its {len(rows)} 'Tr' lines differ. Keep only the one for this LiDAR.")
    return validate_poses(rows[0].reshape(1, -1, 4), path)[0]


@lru_cache(256)  # Every stage reads the scan again.
def _infer_width(probe: bytes) -> int:
    """Return the column count that best explains the variance of the values' log magnitudes."""
    values = np.frombuffer(probe, "<f4", len(probe) // _VALUE_BYTES)
    if len(values) < _BLOCK_LENGTH:
        return _STANDARD_WIDTH
    with np.errstate(all="ignore"):
        magnitudes = np.log1p(np.abs(values[: len(values) // _BLOCK_LENGTH * _BLOCK_LENGTH]), dtype=float)
    profile = np.where(np.isfinite(magnitudes), magnitudes, 0).reshape(-1, _BLOCK_LENGTH).sum(axis=0)
    profile -= profile.mean()
    scores = [np.square(profile.reshape(-1, width).sum(axis=0)).sum() * width for width in _CANDIDATE_WIDTHS]
    min_score = max(
        CONFIG.min_relative_width_score * max(scores),
        CONFIG.min_explained_variance_fraction * _BLOCK_LENGTH * (profile @ profile),
    )
    widths = (width for width, score in zip(_CANDIDATE_WIDTHS, scores, strict=True) if score > min_score)
    return next(widths, _STANDARD_WIDTH)


def _read_raw(path: Path) -> NDArray[np.uint8]:
    """Makes fewer system calls than `np.fromfile`. Each one hands the GIL to another thread."""
    content = np.empty(path.stat().st_size, np.uint8)
    with path.open("rb") as file:
        return content[: file.readinto(content.data)]


def _write_raw(path: Path, values: AnyArray) -> None:
    """`ndarray.tofile` does not report a full disk if all its bytes fit in its buffer."""
    path.write_bytes(np.ascontiguousarray(values).data)


def _view_as_rows(content: NDArray[np.uint8], dtype: str, width: int, path: Path, row_noun: str) -> AnyArray:
    row_bytes = _VALUE_BYTES * width
    if len(content) % row_bytes:
        raise MovesiftError(
            f"{path}: {len(content)} bytes is not a whole number of {row_bytes}-byte {row_noun}. "
            "The file is truncated or in another format; copy or export it again."
        )
    return content.view(dtype).reshape(-1, width)

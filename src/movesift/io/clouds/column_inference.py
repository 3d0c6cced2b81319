"""Inferring the meaning of columns from their values, for files without a header."""

import numpy as np

from movesift.core.fields import NORMAL_FIELDS, RGB, XYZ
from movesift.io.config import DEFAULT_READER_CONFIG as CONFIG
from movesift.runtime.arrays import AnyArray, FloatArray

_UNNAMED_PREFIX = "column_"
_PAPER_WIDTH = 7  # The paper's files have the columns x y z nx ny nz t, where t may be unsorted.
_OVERFLOW_LIMIT = 1e100  # Squares of clipped values stay finite.


def infer_column_names(values: AnyArray) -> list[str]:
    """Return names for the columns of (N, K) `values`: x, y, z, then normals, colour, time and intensity.

    A column that is none of these is named `column_K`, counting from 1.
    """
    width = values.shape[1]
    sample = values[:: len(values) // CONFIG.column_sample_row_count + 1].astype(float)
    sample = sample[np.isfinite(sample).all(axis=1)].clip(-_OVERFLOW_LIMIT, _OVERFLOW_LIMIT)
    names = [*XYZ, *(f"{_UNNAMED_PREFIX}{index + 1}" for index in range(3, width))]

    if normal_spans := [span for span in _find_unnamed_triples(names) if _are_normals(sample[:, span])]:
        names[normal_spans[0]] = NORMAL_FIELDS
    if colour_spans := [span for span in _find_unnamed_triples(names) if _are_bytes(sample[:, span])]:
        names[colour_spans[-1]] = RGB  # The last, because an integer intensity comes before the colour.
    has_paper_layout = width == _PAPER_WIDTH and "nx" in names
    for index in [index for index, name in enumerate(names) if name.startswith(_UNNAMED_PREFIX)]:
        if "time" not in names and (
            _is_increasing(sample[:, index]) or (has_paper_layout and _are_frame_indices(values[:, index]))
        ):
            names[index] = "time"
        elif "intensity" not in names:
            names[index] = "intensity"
    return names


def _find_unnamed_triples(names: list[str]) -> list[slice]:
    spans = (slice(start, start + 3) for start in range(3, len(names) - 2))
    return [span for span in spans if all(name.startswith(_UNNAMED_PREFIX) for name in names[span])]


def _are_normals(vectors: FloatArray) -> bool:
    is_unit = np.abs(np.linalg.norm(vectors, axis=1) - 1) < CONFIG.unit_norm_tolerance
    return bool(len(vectors) and is_unit.mean() > CONFIG.min_unit_normal_fraction)


def _are_bytes(values: FloatArray) -> bool:
    return bool(((values % 1 == 0) & (values >= 0) & (values <= 255)).all())


def _is_increasing(column: FloatArray) -> bool:
    return bool(len(column) > 1 and column[-1] > column[0] and (np.diff(column) >= 0).all())


def _are_frame_indices(column: AnyArray) -> bool:
    """Whether the values could label interleaved frames: all finite, and none rare."""
    values, counts = np.unique(column, return_counts=True)
    return bool(
        len(values) > 1
        and np.isfinite(values).all()
        and CONFIG.max_frame_size_ratio * counts.min() > counts.max() >= CONFIG.min_frame_point_count
    )

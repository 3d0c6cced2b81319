"""Naming the columns of a file without a header."""

import numpy as np
import pytest

from movesift.io.clouds.column_inference import infer_column_names

ROW_COUNT = 60
COLUMNS = {
    "normal": np.tile([0, 0.6, 0.8], (ROW_COUNT, 1)),
    "colour": np.tile([200, 100, 50], (ROW_COUNT, 1)),
    "integer": np.arange(ROW_COUNT) * 7 % 31,
    "increasing": np.arange(ROW_COUNT) / 600,
    "frame": np.arange(ROW_COUNT)[::-1] % 3,
}


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ("integer", "intensity"),
        ("increasing integer", "time intensity"),
        ("integer integer", "intensity column_5"),
        ("integer colour", "intensity red green blue"),
        ("colour normal", "red green blue nx ny nz"),
        ("normal frame", "nx ny nz time"),
        ("normal integer", "nx ny nz intensity"),
        ("frame", "intensity"),
    ],
)
def test_columns_are_named_by_their_values(rng, contents, expected):
    values = np.column_stack([rng.normal(size=(ROW_COUNT, 3)), *(COLUMNS[name] for name in contents.split())])
    assert infer_column_names(values) == ["x", "y", "z", *expected.split()]

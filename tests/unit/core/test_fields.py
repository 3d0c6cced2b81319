"""The interpretation of stored fields."""

import numpy as np
import pytest

from movesift.core.fields import RGB, extract_appearance, flatten_columns, pack_columns


@pytest.mark.parametrize(
    "columns",
    [
        {"red": [255], "green": [51], "blue": [0]},
        {"R": [65535], "G": [13107], "B": [0]},
        {"diffuse_red": [1.0], "diffuse_green": [0.2], "diffuse_blue": [0.0]},
        {"rgb": np.array([0xFF3300], "u4").view("f4")},
    ],
)
def test_every_colour_encoding_becomes_8_bit(columns):
    appearance = extract_appearance(
        pack_columns({name: np.array(values) for name, values in columns.items()})
    )
    assert [appearance[name][0] for name in RGB] == [255, 51, 0]


def test_a_vector_column_is_flattened():
    columns = flatten_columns({"a": np.array([1]), "b": np.array([[2, 3]])})
    assert {name: values.tolist() for name, values in columns.items()} == {"a": [1], "b_0": [2], "b_1": [3]}

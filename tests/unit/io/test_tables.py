"""Numeric tables in text files."""

import pytest

from movesift import MovesiftError
from movesift.io.tables import read_table


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2 3e1\n4 5 6",
        "\ufeff1.5,-2,30\r\n4,5,6\r\n",
        "1,5;-2;30\n4;5;6\n;;\n",
        "1,5\t-2\t30\t\n\n4\t5\t6\n",
        '"1,5","-2","30"\n"4","5","6"',
        "Run 7 of 2024\n\nX, Y, Z\n1.5, -2, 30\n4, 5, 6\n",
        "[[ 1.5 -2.  30. ]\n [ 4.   5.   6. ]]",
        "# comment\n  1.5   -2  30 # more\n4 5 6\n\n",
    ],
)
def test_dialect_is_detected(tmp_path, text):
    (tmp_path / "t").write_bytes(text.encode())
    assert read_table(tmp_path / "t", (3,), "three").values.tolist() == [[1.5, -2, 30], [4, 5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"1 2 3\n4 5\n", "line 2"),
        (b"1 x 3\n4 5 6\n", "line 1"),
        (b"#DIV/0!,2,3\n4,5,6\n", "line 1"),
        (b"1 2 3\ntotal\n", "line 2"),
        ("1 2 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(MovesiftError, match=message):
        read_table(tmp_path / "t", (3,), "three")

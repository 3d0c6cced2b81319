"""Parsing of option values."""

import pytest

from movesift import MovesiftError
from movesift.cli.options import parse_frame_slice


@pytest.mark.parametrize(
    ("text", "expected"), [(":", slice(None)), ("-5:", slice(-5, None)), ("0:100:2", slice(0, 100, 2))]
)
def test_a_frame_slice_is_parsed(text, expected):
    assert parse_frame_slice(text) == expected


@pytest.mark.parametrize("text", ["", "5", "a:b", "1.5:", "::0", "::-1", "1:2:3:4"])
def test_an_invalid_frame_slice_is_refused(text):
    with pytest.raises(MovesiftError, match="A:B:STEP"):
        parse_frame_slice(text)

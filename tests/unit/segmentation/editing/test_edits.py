"""The validation of edits."""

import numpy as np
import pytest

from movesift import Answer, Bend, Box, Brush, Flip, Lasso, MovesiftError

ORIGIN = (0, 0, 0)


@pytest.mark.parametrize(
    ("create_edit", "message"),
    [
        (lambda: Box((0, 0), ORIGIN, "static"), "Box: low must be 3 finite numbers"),
        (lambda: Box(ORIGIN, (0, 0, 1e10), "static"), "Box: high"),
        (lambda: Box(ORIGIN, ORIGIN, "static", times=(2, 1)), "times must be in ascending order"),
        (lambda: Bend(ORIGIN, 0, ORIGIN), "radius must be above zero"),
        (lambda: Flip(ORIGIN, np.nan), "time must be a finite number"),
        (lambda: Answer(ORIGIN, 1, "keep"), "Give one of: moving, static"),
        (lambda: Brush([], 1, "keep"), "path must be 1 to 5000 points"),
        (lambda: Brush([ORIGIN] * 5001, 1, "keep"), "path must be 1 to 5000 points"),
        (lambda: Lasso(ORIGIN, [ORIGIN] * 2, "keep"), "outline must be 3 to 5000 points"),
    ],
)
def test_invalid_field_is_named_in_the_error(create_edit, message):
    with pytest.raises(MovesiftError, match=message):
        create_edit()


def test_arrays_become_tuples_and_unix_times_are_accepted():
    edit = Brush(np.ones((1, 3)), np.float32(2), "moving", times=np.array([1.7e9, 1.8e9]))
    assert (edit.path, edit.radius, edit.times) == (((1, 1, 1),), 2, (1.7e9, 1.8e9))
    assert type(edit.radius) is float

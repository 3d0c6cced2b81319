import numpy as np
import pytest

from movesift import MovesiftError
from movesift.geometry.camera import Intrinsics, parse_intrinsics

MATRIX = np.array([[500, 0, 320], [0, 510, 240], [0, 0, 1]])


@pytest.mark.parametrize("values", [(500, 510, 320, 240), MATRIX, np.pad(MATRIX, ((0, 0), (0, 1)))])
def test_intrinsics_are_parsed_from_each_form(values):
    assert parse_intrinsics(values) == (500, 510, 320, 240)


@pytest.mark.parametrize(
    ("values", "message"),
    [((900, 900, 960, 540), "does not fit images of 640x480"), ((525, 320, 525, 240), "order fx,cx,fy,cy")],
)
def test_implausible_intrinsics_are_rejected(values, message):
    with pytest.raises(MovesiftError, match=message):
        Intrinsics(*values).require_image_size((640, 480), "camera")

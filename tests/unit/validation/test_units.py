import numpy as np
import pytest

from movesift import Frame, MovesiftError, Recording
from movesift.validation.units import validate_length_unit


@pytest.fixture
def street_points(short_street_simulation):
    return np.array(short_street_simulation.recording[0].points, float)


def test_distant_returns_do_not_change_the_unit(street_points, rng):
    angles = rng.uniform(0, 2 * np.pi, len(street_points) // 3)
    walls = np.column_stack([250 * np.cos(angles), 250 * np.sin(angles), rng.uniform(0, 30, len(angles))])
    points = np.vstack([street_points, walls])
    recording = validate_length_unit(Recording.from_arrays([points] * 2))
    np.testing.assert_array_equal(recording[0].points, points)
    assert recording.notes == ()


def test_millimetres_are_detected(street_points):
    recording = validate_length_unit(Recording.from_arrays([1000 * street_points] * 2))
    np.testing.assert_allclose(recording[0].points, street_points)


def test_uncertain_unit_is_rejected(street_points, rng):
    for points in (100 * street_points, rng.uniform(-3000, 3000, (5000, 3))):
        with pytest.raises(MovesiftError, match="Set --unit"):
            validate_length_unit(Recording.from_arrays([points] * 2))


@pytest.mark.parametrize(("depth", "expected_m"), [(50.0, 50), (1500.0, 1.5)])
def test_oversized_float_depth_is_read_as_millimetres(depth, expected_m):
    frame = Frame(depth=np.full((48, 64), depth), intrinsics=(50, 50, 32, 24))
    assert validate_length_unit(Recording.from_frames([frame]))[0].depth.max() == pytest.approx(expected_m)

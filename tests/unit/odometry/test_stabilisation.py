import pytest

from movesift.odometry.stabilisation import is_motion_bounded


@pytest.mark.parametrize(
    ("positions_m", "expected"),
    [([0] * 5, True), ([0, 0.3, 0, 0.3, 0], True), ([0, 0.3, 0.6, 0.9, 1.2], False)],
)
def test_jitter_is_bounded_and_steady_travel_is_not(make_scans, positions_m, expected):
    assert is_motion_bounded(make_scans(positions_m)) is expected
